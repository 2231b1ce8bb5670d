"""K with no structure in plain Pyomo: min Σ η δ subject to η(j) K_inf(j; g + h(x)) ≥ 1 for suboptimal j = (x, a)."""

import cvxpy as cp
import numpy as np
import pyomo.environ as pyo

import del_opt as do


def k_inf(mdp, bias, pair, target):
    """The least KL at one pair that lifts its u = r + p·h to `target`, for Bernoulli rewards."""
    row = mdp.transitions[pair]
    mean = mdp.rewards[pair]
    if mean + row @ bias >= target:
        return 0.0
    new_row = cp.Variable(mdp.n_states, nonneg=True)
    new_mean = cp.Variable(bounds=[0, 1])
    of_row = cp.sum(cp.rel_entr(row, new_row))
    of_reward = cp.rel_entr(mean, new_mean) + cp.rel_entr(1 - mean, 1 - new_mean)
    lifted = [cp.sum(new_row) == 1, new_mean + new_row @ bias >= target]
    return cp.Problem(cp.Minimize(of_row + of_reward), lifted).solve(cp.CLARABEL)


if __name__ == "__main__":
    mdp = do.generators.two_cluster(4, noisy=True)
    plan = do.plan(mdp)
    pairs = [tuple(pair) for pair in np.argwhere(plan.suboptimal).tolist()]
    weights = {j: k_inf(mdp, plan.bias, j, plan.gain + plan.bias[j[0]]) for j in pairs}

    model = pyo.ConcreteModel("exact, with no structure")
    model.pairs = pyo.Set(initialize=pairs)
    model.gap = pyo.Param(model.pairs, initialize={j: plan.gaps[j] for j in pairs}, mutable=True)
    model.kl = pyo.Param(model.pairs, initialize=weights, mutable=True)
    model.rate = pyo.Var(model.pairs, domain=pyo.NonNegativeReals)
    model.regret = pyo.Objective(expr=sum(model.gap[i] * model.rate[i] for i in model.pairs))
    model.information = pyo.Constraint(model.pairs, rule=lambda model, *j: model.rate[j] * model.kl[j] >= 1)

    pyo.SolverFactory("highs").solve(model)
    model.information.pprint()
    print(f"K = {pyo.value(model.regret):.5g}; regret_constant gives {do.regret_constant(mdp).value:.5g}")
