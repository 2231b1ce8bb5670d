"""Small factored MDPs, and a direct search over their tables that shares no code with the package's."""

from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy.optimize import linprog, minimize
from scipy.special import expit, logit, rel_entr, softmax

import del_opt as do


class Case(NamedTuple):
    mdp: do.MDP
    structure: do.Factored
    tables: dict[int, np.ndarray]

    def kernel(self, tables):
        """Of the MDP with these rows in place of its own."""
        tables = self.tables | tables
        labels = self.structure.labels
        rows = [reduce(np.kron, [tables[label] for label in own]) for own in labels.reshape(-1, labels.shape[2])]
        return np.reshape(rows, self.mdp.transitions.shape)


def random_case(seed, sizes=(2, 2), n_actions=2, n_rows=12, *, shared=False, zeros=0.0):
    """Each factor draws its labels from `n_rows`: its own, or the same ones for all if they are `shared`."""
    random = np.random.default_rng(seed)
    shape = (int(np.prod(sizes)), n_actions)
    labels = random.integers(n_rows, size=(*shape, len(sizes))) + (not shared) * n_rows * np.arange(len(sizes))
    tables = {}
    for factor, size in enumerate(sizes):
        for label in np.unique(labels[..., factor]).tolist():
            row = random.dirichlet(np.ones(size))
            row[(random.random(size) < zeros) & (row < row.max())] = 0
            tables[label] = row / row.sum()
    blank = do.MDP(np.full((*shape, shape[0]), 1 / shape[0]), random.uniform(0.1, 0.9, shape))
    case = Case(blank, do.Factored(sizes, labels), tables)
    return case._replace(mdp=blank.replace(transitions=case.kernel({})))


def in_one_table(mdp):
    """With one factor, and a row for each pair."""
    return mdp, do.Factored([mdp.n_states], np.arange(mdp.available.size).reshape(*mdp.available.shape, 1))


def best_gain(kernel, rewards):
    """By the linear programme over stationary flows."""
    n_states, n_actions = rewards.shape
    balance = np.eye(n_states).repeat(n_actions, axis=1) - kernel.reshape(-1, n_states).T
    rows = np.vstack([balance, np.ones(rewards.size)])
    return -linprog(-rewards.ravel(), A_eq=rows, b_eq=np.eye(n_states + 1)[-1]).fun


def direct_constant(case, free_rewards, n_starts=3, tol=2e-4):
    """Kelley's method, in which SLSQP finds each cut from several starts. The KLs are those of the whole rows."""
    mdp = case.mdp
    plan = do.plan(mdp)
    labels = case.structure.labels
    known = set(labels[plan.optimal].ravel().tolist())
    costs = plan.gaps[plan.suboptimal]
    random = np.random.default_rng(0)

    def cuts_against(state, action, rates):
        own = sorted(set(labels[state, action].tolist()) - known)
        ends = np.cumsum([0, *(len(case.tables[label]) for label in own)])
        users = np.nonzero(np.isin(labels, own).any(axis=2))

        def changed(point):
            tables = case.tables | {label: softmax(point[ends[at] : ends[at + 1]]) for at, label in enumerate(own)}
            return tables, expit(point[-1]) if free_rewards else mdp.rewards[state, action]

        def row(tables, x, a):
            return reduce(np.multiply.outer, [tables[label] for label in labels[x, a]]).ravel()

        def divergences(point):
            tables, mean = changed(point)
            found = np.zeros(mdp.rewards.shape)
            found[users] = [
                rel_entr(mdp.transitions[x, a], row(tables, x, a)).sum() for x, a in zip(*users, strict=True)
            ]
            old = mdp.rewards[state, action]
            found[state, action] += rel_entr(old, mean) + rel_entr(1 - old, 1 - mean)
            return found[plan.suboptimal]

        def excess(point):
            tables, mean = changed(point)
            return mean + row(tables, state, action) @ plan.bias - plan.gain - plan.bias[state]

        origin = np.concatenate([*(np.log(case.tables[label]) for label in own), [logit(mdp.rewards[state, action])]])
        for start in range(n_starts):
            found = minimize(
                lambda point: rates @ divergences(point),
                origin + 2 * start * random.normal(size=len(origin)),
                method="SLSQP",
                bounds=[(-20, 20)] * len(origin),
                constraints={"type": "ineq", "fun": excess},
                tol=1e-9,
            )
            if excess(found.x) > -1e-7:
                yield divergences(found.x)

    cuts = []
    rates = 1 / costs
    value = 0.0
    pairs = [pair for pair in zip(*np.nonzero(plan.suboptimal), strict=True) if list(cuts_against(*pair, rates))]
    for _ in range(40):
        new = [cut for pair in pairs for cut in cuts_against(*pair, rates + 1e-6 * rates.max())]
        if not new or (cuts and min(cut @ rates for cut in new) >= 1 - tol):
            return value
        cuts += new
        solution = linprog(costs, A_ub=-np.array(cuts), b_ub=-np.ones(len(cuts)))
        rates, value = solution.x, solution.fun
    raise AssertionError("the direct search did not settle")
