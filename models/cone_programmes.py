"""Build the exponential-cone programmes, solve them with CVXPY, and add a constraint to each."""

import cvxpy as cp

import del_opt as do

mdp = do.generators.two_cluster(8, noisy=True)
lipschitz = do.generators.two_cluster_structures(8)["lipschitz"]

# K with no structure, as one problem in the rates.
problem = do.cone_model(mdp)
print(f"cone model {problem.solve():.5g}, closed form {do.regret_constant(mdp).value:.5g}")
rate = problem.var_dict["rate"]
print(f"with no rate below 20: {cp.Problem(problem.objective, [*problem.constraints, rate >= 20]).solve():.5g}")

# The confusing MDP that is hardest to rule out at the optimal rates, among those that favour staying at state 4.
programme = do.nearest_model_programme(mdp, lipschitz, 4, "stay", do.regret_constant(mdp, lipschitz).rates)
nearest = programme.to_cvxpy()
print(f"information {nearest.solve():.4g} by CVXPY, {programme.solve().value:.4g} checked")
known = cp.sum(nearest.var_dict["P"][8, :4]) <= 0.12
restricted = cp.Problem(nearest.objective, [*nearest.constraints, known])
print(f"if it leaves its cluster with a chance of at most 0.12: {restricted.solve():.4g}")

programme.to_pyomo().target.pprint()
