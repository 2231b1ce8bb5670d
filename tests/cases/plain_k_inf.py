"""K_inf, the least KL at one pair that raises r + p·h by `lift`, by direct searches along a line.

The package tilts the reward and the next state with one multiplier. Here the outer search is over the reward's
part of the lift, and the inner one prices the rest.
"""

import numpy as np
from scipy.optimize import minimize_scalar

from tests.cases.plain_planning import ROUNDING


def least(function, low, high):
    """The minimum of a convex function on [low, high]. SciPy's search never tries the two ends."""
    inside = minimize_scalar(function, bounds=(low, high), method="bounded", options={"xatol": 1e-12 * (high - low)})
    return min(inside.fun, function(low), function(high))


def bernoulli_cost(mean, lift):
    """kl(mean, mean + lift), in a form that keeps its digits at a small lift."""
    if lift <= 0:
        return 0.0
    if lift >= 1 - mean:
        return np.inf
    of_wins = mean * np.log1p(lift / mean) if mean > 0 else 0.0
    return -of_wins - (1 - mean) * np.log1p(-lift / (1 - mean))


def next_state_cost(row, bias, lift):
    """The least KL(row ‖ q) with q·bias ≥ v = row·bias + lift.

    By duality it is the most of E log(1 − θ (h − v) / (max h − v)) over θ in [0, 1].
    """
    level = row @ bias + lift
    if lift <= 0:
        return 0.0
    if level >= bias.max():
        return np.inf
    chances = row[row > 0]
    excesses = (bias[row > 0] - level) / (bias.max() - level)
    with np.errstate(divide="ignore"):
        return -least(lambda theta: -chances @ np.log1p(-theta * excesses), 0, 1)


def k_inf(row, mean, bias, lift, *, sigma=None, known=None):
    """Rewards are Bernoulli, or Gaussian if `sigma` is given. `known` may be "rewards" or "transitions"."""
    if lift <= ROUNDING:
        return 0.0
    reward_room = 0.0 if known == "rewards" else np.inf if sigma else 1 - mean
    row_room = 0.0 if known == "transitions" else bias.max() - row @ bias
    if lift >= reward_room + row_room - ROUNDING:
        return np.inf

    def reward_cost(part):
        return part**2 / (2 * sigma**2) if sigma else bernoulli_cost(mean, part)

    if row_room <= ROUNDING:
        return reward_cost(lift)
    if reward_room <= ROUNDING:
        return next_state_cost(row, bias, lift)
    return least(
        lambda part: reward_cost(part) + next_state_cost(row, bias, lift - part),
        max(0.0, lift - row_room),
        min(lift, reward_room),
    )
