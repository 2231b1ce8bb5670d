"""The paper's F_un in plain Pyomo: min Σ η δ subject to η(j) (δ(j) / (H + 1))² ≥ 2 for each suboptimal pair j."""

import numpy as np
import pyomo.environ as pyo

import del_opt as do

mdp = do.generators.two_cluster(4, noisy=True)
plan = do.plan(mdp)

model = pyo.ConcreteModel("F_un")
model.pairs = pyo.Set(initialize=[tuple(pair) for pair in np.argwhere(plan.suboptimal).tolist()])
model.gap = pyo.Param(model.pairs, initialize={j: plan.gaps[j] for j in model.pairs}, mutable=True)
model.span = pyo.Param(initialize=plan.span, mutable=True)
model.rate = pyo.Var(model.pairs, domain=pyo.NonNegativeReals)
model.regret = pyo.Objective(expr=sum(model.gap[i] * model.rate[i] for i in model.pairs))


@model.Constraint(model.pairs)
def information(model, *j):
    return model.rate[j] * (model.gap[j] / (model.span + 1)) ** 2 >= 2


pyo.SolverFactory("highs").solve(model)
model.information.pprint()
library = do.regret_constant(mdp, method="pinsker")
print(f"K_un = {pyo.value(model.regret):.6g}; regret_constant gives {library.value:.6g}")
