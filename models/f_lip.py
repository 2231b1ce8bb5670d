"""The paper's F_lip in plain Pyomo: min Σ η δ subject to, for each suboptimal pair j,

    Σ_i η(i) [δ(j) / (H + 1) − 2 ℓ(i, j)]₊² ≥ 2,   where   ℓ(i, j) = L |x − x′| + L′ |a − a′|.

Optimal pairs have rates too. Those cost nothing, which is the paper's η = ∞.
"""

from itertools import product

import pyomo.environ as pyo

import del_opt as do

mdp = do.generators.two_cluster(4)
lipschitz = do.generators.two_cluster_structures(4)["lipschitz"]
plan = do.plan(mdp)


def distance(i, j):
    by_state, by_action = lipschitz.constants["transitions"]
    states = abs(lipschitz.state_points[i[0]] - lipschitz.state_points[j[0]])
    actions = abs(lipschitz.action_points[i[1]] - lipschitz.action_points[j[1]])
    return by_state * states + by_action * actions


model = pyo.ConcreteModel("F_lip")
model.pairs = pyo.Set(initialize=list(product(range(mdp.n_states), range(mdp.n_actions))))
model.suboptimal = pyo.Set(initialize=[j for j in model.pairs if plan.gaps[j] > 0])
model.rate = pyo.Var(model.pairs, domain=pyo.NonNegativeReals)
model.regret = pyo.Objective(expr=sum(plan.gaps[i] * model.rate[i] for i in model.pairs))


@model.Constraint(model.suboptimal)
def information(model, *j):
    reach = plan.gaps[j] / (plan.span + 1)
    return sum(model.rate[i] * max(0, reach - 2 * distance(i, j)) ** 2 for i in model.pairs) >= 2


pyo.SolverFactory("highs").solve(model)
model.information.pprint()
library = do.regret_constant(mdp, lipschitz, "pinsker")
print(f"K_lip = {pyo.value(model.regret):.6g}; regret_constant gives {library.value:.6g}")
