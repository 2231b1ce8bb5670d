"""K under `LinearRewards` with normal rewards, by plain cutting planes on a span that is found in exact arithmetic."""

from fractions import Fraction

import numpy as np
from scipy.optimize import brentq, linprog

import del_opt as do

exact = np.vectorize(Fraction, otypes=[object])


def orthogonal(vectors):
    found = []
    for vector in vectors:
        for earlier in found:
            vector = vector - earlier * (vector @ earlier) / (earlier @ earlier)
        if vector.any():
            found.append(vector)
    return found


def unseen_changes(features, gaps):
    """As columns, the changes of the suboptimal rewards over √δ that leave the optimal ones alone."""
    features = exact(features)
    seen = orthogonal(features[gaps == 0])
    unseen = orthogonal([*seen, *exact(np.eye(features.shape[1]))])[len(seen) :]
    changes = orthogonal([features[gaps > 0] @ step * exact(gaps[gaps > 0] ** -0.5) for step in unseen])
    return np.array([change / abs(change).max() for change in changes], dtype=float).T


def tilted(law, bias, price):
    """The lift and the KL of the law that this price of a lift buys. The law must have full support."""
    depths = price * (bias.max() - bias)
    level = brentq(lambda level: (law / (level + depths)).sum() - 1, 1e-14, 1 + 1e-9, xtol=1e-15)
    moved = law / (level + depths)
    return (moved - law) @ bias, law @ np.log(law / moved)


def constant(mdp, features, free_moves):
    """To 2e-4 or an absolute 1e-6, for an ergodic MDP. The variables are the regrets η δ."""
    plan = do.plan(mdp)
    gaps = plan.gaps.ravel()
    changes = unseen_changes(features, gaps)
    laws = mdp.dense_kernel()[gaps > 0]
    gaps = gaps[gaps > 0]
    variance = mdp.reward_model.sigma**2

    def cut(pair, regrets):
        cheapest = changes @ np.linalg.solve(changes.T @ (regrets[:, None] * changes), changes[pair])

        def own(log_price):
            return tilted(laws[pair], plan.bias, np.exp(log_price)) if free_moves else (0.0, 0.0)

        def excess(log_price):
            return own(log_price)[0] + np.exp(log_price) * regrets[pair] * variance * cheapest[pair] - gaps[pair]

        if excess(25) < 0:
            return None
        lift, divergence = own(brentq(excess, -25, 25))
        shares = cheapest / cheapest[pair] if cheapest[pair] > 1e-25 else 0 * cheapest
        row = (shares * (gaps[pair] - lift)) ** 2 / (2 * variance * gaps[pair])
        row[pair] += divergence / gaps[pair]
        return row

    regrets = best = np.ones(len(gaps))
    upper = np.inf
    rows = []
    for _ in range(200):
        found = [row for pair in range(len(gaps)) if (row := cut(pair, regrets)) is not None]
        least = min(row @ regrets for row in found)
        if regrets.sum() / least < upper:
            best = regrets / least
            upper = best.sum()
        rows += [np.minimum(row, 1e7) for row in found if row @ regrets < max(2 * least, 1)]
        relaxed = linprog(np.ones(len(gaps)), -np.array(rows), -np.ones(len(rows)))
        if upper - relaxed.fun < 2e-4 * upper:
            return upper
        regrets = 0.6 * relaxed.x + 0.4 * best + 1e-7
    raise AssertionError("the reference did not converge")
