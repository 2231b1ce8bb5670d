"""The envelope in plain Pyomo: min Σ η δ subject to, for each suboptimal pair j = (x, a),

    Σ_i η(i) K_inf(i; g + h(x) − (1 + H/2) ℓ(i, j)) ≥ 1.

Optimal pairs have rates too, which cost nothing. On this MDP every weight is finite.
"""

from itertools import product

import pyomo.environ as pyo
from exact_unstructured import k_inf

import del_opt as do

mdp = do.generators.two_cluster(8, noisy=True)
lipschitz = do.generators.two_cluster_structures(8)["lipschitz"]
plan = do.plan(mdp)
distances = lipschitz.distances(mdp.n_states, mdp.n_actions).transitions


def weight(i, j):
    distance = (1 + plan.span / 2) * distances[mdp.pair_index(*i), mdp.pair_index(*j)]
    return k_inf(mdp, plan.bias, i, plan.gain + plan.bias[j[0]] - distance)


model = pyo.ConcreteModel("envelope")
model.pairs = pyo.Set(initialize=list(product(range(mdp.n_states), range(mdp.n_actions))))
model.suboptimal = pyo.Set(initialize=[j for j in model.pairs if plan.gaps[j] > 0])
model.rate = pyo.Var(model.pairs, domain=pyo.NonNegativeReals)
model.regret = pyo.Objective(expr=sum(plan.gaps[i] * model.rate[i] for i in model.pairs))


@model.Constraint(model.suboptimal)
def information(model, *j):
    return sum(model.rate[i] * weight(i, j) for i in model.pairs) >= 1


pyo.SolverFactory("highs").solve(model)
model.information.pprint()
library = do.regret_constant(mdp, lipschitz, "envelope")
print(f"K_env = {pyo.value(model.regret):.5g}; regret_constant gives {library.value:.5g}")
