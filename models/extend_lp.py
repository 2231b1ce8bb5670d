"""Build each LP, print one, change a parameter, add a row of your own in Pyomo and in CVXPY, and write it to a file."""

import cvxpy as cp
import pyomo.environ as pyo

import del_opt as do

mdp = do.generators.two_cluster(8, noisy=True)
lipschitz = do.generators.two_cluster_structures(8)["lipschitz"]

programmes = {
    "no structure, exact": do.linear_programme(mdp),
    "F_un": do.linear_programme(mdp, method="pinsker"),
    "F_lip": do.linear_programme(mdp, lipschitz, "pinsker"),
    "envelope": do.linear_programme(mdp, lipschitz, "envelope"),
    "master LP of the exact search": do.regret_constant(mdp, lipschitz).programme,
}
for name, programme in programmes.items():
    print(f"{name}: {len(programme.rows)} rows, value {programme.solve().value:.6g}")

envelope = programmes["envelope"]
model = envelope.to_pyomo()
model.regret.pprint()
model.information[0, "stay"].pprint()

# What if no pair may be tried more than 12 log T times?
model.cap = pyo.Constraint(model.pairs, rule=lambda model, state, action: model.rate[state, action] <= 12)
found = envelope.solve(model)
print(f"Pyomo, with a cap: {found.value:.6g}; one more unit of it would save {-sum(found.duals['cap'].values()):.3g}")

# And if a mistake at state 0 cost twice as much?
model.gap[0, "stay"] *= 2
print(f"with a dearer pair: {envelope.solve(model).value:.6g}")

problem = envelope.to_cvxpy()
capped = cp.Problem(problem.objective, [*problem.constraints, problem.var_dict["rate"] <= 12])
print(f"CVXPY, with a cap: {envelope.solve(capped).value:.6g}")

envelope.write("envelope.lp")
