"""The regret constants of a `Solved` MDP, each written as docs/mathematics.md states it."""

import numpy as np
from scipy.optimize import linprog

from benchmarks.baselines import lipschitz_constraints
from tests.cases.plain_k_inf import k_inf
from tests.cases.plain_planning import ROUNDING
from tests.cases.plain_search import bracket


def closed_form(mdp, **options):
    """Σ δ / K_inf, with the options of `k_inf`."""
    return sum(mdp.gaps[j] / k_inf(mdp.rows[j], mdp.rewards[j], mdp.bias, mdp.gaps[j], **options) for j in mdp.liftable)


def unstructured_pinsker(mdp):
    return sum(2 * (mdp.span + 1) ** 2 / mdp.gaps[j] for j in mdp.liftable)


def lipschitz_distances(state_points, action_points, L, L_action, alpha, alpha_action):
    """ℓ between every two pairs, for points on a line."""
    pairs = [(x, a) for x in state_points for a in action_points]
    return np.array(
        [[L * abs(x - y) ** alpha + L_action * abs(a - b) ** alpha_action for y, b in pairs] for x, a in pairs]
    )


def lipschitz_pinsker(mdp, distances):
    margins = mdp.gaps[mdp.liftable, None] / (mdp.span + 1) - 2 * distances[mdp.liftable]
    return cheapest_rates(mdp, np.where(margins > ROUNDING, margins**2 / 2, 0))


def lipschitz_envelope(mdp, distances):
    values = mdp.values
    weights = []
    for j in mdp.liftable:
        lifts = values[j] + mdp.gaps[j] - (1 + mdp.span / 2) * distances[j] - values
        weights.append([k_inf(mdp.rows[i], mdp.rewards[i], mdp.bias, lift) for i, lift in enumerate(lifts)])
    return cheapest_rates(mdp, np.array(weights))


def cheapest_rates(mdp, weights):
    """min Σ η δ subject to weights @ η ≥ 1. An infinite weight, or one on an optimal pair, meets its row for free."""
    optimal = mdp.gaps == 0
    needed = np.isfinite(weights).all(axis=1) & (weights[:, optimal] == 0).all(axis=1)
    if not needed.any():
        return 0.0
    tolerances = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
    found = linprog(mdp.gaps[~optimal], -weights[needed][:, ~optimal], -np.ones(needed.sum()), options=tolerances)
    if not found.success:
        raise RuntimeError(found.message)
    return found.fun


def lipschitz_bracket(mdp, distances):
    return bracket(mdp, lipschitz_constraints(distances))


def tied_bracket(mdp, labels):
    labels = np.ravel(labels).tolist()
    firsts = [labels.index(label) for label in labels]
    return bracket(mdp, lambda rows, means: [rows == rows[firsts], means == means[firsts]])
