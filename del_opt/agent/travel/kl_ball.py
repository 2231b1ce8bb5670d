"""The greatest value of a reward and a row within a ball of KL divergence. It is the inverse of K_inf.

One multiplier β tilts both, as in divergences/tilts.py. A learner asks this millions of times, and needs few digits.
"""

import math

import numpy as np

from del_opt._support.arrays import Floats
from del_opt._support.compiled import inner

_ACCURACY = 0.01  # of the divergence that is spent
_NO_SHORTFALL = 1e-12


@inner()
def maximise_in_ball(
    budget: float,
    mean: float,
    count: float,
    is_normal: bool,
    chances: Floats,
    shortfalls: Floats,
    moves: float,
    mass: float,
) -> float:
    """Maximise r′ − mass q·shortfalls, with count KL(r ‖ r′) + moves KL(p ‖ q) ≤ budget. Returns r′.

    q overwrites p in `chances`. If it sums to less than 1, the rest goes to an outcome with no shortfall. The reward is
    Bernoulli on {0, 1}, or normal with σ = 1, or fixed if `mean` is NaN.
    """
    shortfall = 0.0
    square = 0.0
    for place in range(len(chances)):
        shortfall += chances[place] * shortfalls[place]
        square += chances[place] * np.square(shortfalls[place])
    row_moves = shortfall > _NO_SHORTFALL
    reward_moves = _can_rise(mean, is_normal)
    if not (row_moves or reward_moves):
        return mean

    # Start where small changes would use up the budget, unless a jump to the best outcome does so sooner.
    curvature = 1e-30
    multiplier = np.inf
    if row_moves:
        curvature += np.square(mass) * max(square - np.square(shortfall), 0.0) / moves
        multiplier = math.exp(min(budget / moves, 30.0)) * moves / (mass * shortfall)
    if reward_moves and is_normal:
        curvature += 1 / count
    elif reward_moves:
        curvature += mean * (1 - mean) / count
        multiplier = min(multiplier, math.exp(min(budget / count, 30.0)) * count / (1 - mean))
    multiplier = min(multiplier, math.sqrt(2 * budget / curvature))

    # Newton's method in log β.
    new_mean = mean
    floor = 1.0
    on_row = 0.0
    for _ in range(40):
        new_mean, floor, on_row, cost, slope = _tilted_together(
            multiplier, mean, count, is_normal, chances, shortfalls, shortfall, moves, mass
        )
        if abs(cost - budget) <= _ACCURACY * budget or (cost < budget and multiplier > 1e12 * count):
            break
        multiplier *= math.exp(min(max((budget - cost) / max(slope, 1e-300), -3.0), 3.0))

    if row_moves:
        total = 0.0
        for place in range(len(chances)):
            chances[place] /= floor + on_row * shortfalls[place]
            total += chances[place]
        if floor > 0 or total > 1:
            for place in range(len(chances)):
                chances[place] /= total
    return new_mean


@inner()
def lift_at(
    multiplier: float,
    mean: float,
    count: float,
    is_normal: bool,
    chances: Floats,
    shortfalls: Floats,
    moves: float,
    mass: float,
) -> tuple[float, float, float]:
    """The same problem at a given β: how far the value rises, the N KL that this spends, and its slope in log β."""
    shortfall = 0.0
    for place in range(len(chances)):
        shortfall += chances[place] * shortfalls[place]
    new_mean, floor, on_row, cost, slope = _tilted_together(
        multiplier, mean, count, is_normal, chances, shortfalls, shortfall, moves, mass
    )
    lift = 0.0 if np.isnan(mean) else new_mean - mean
    if shortfall > _NO_SHORTFALL:
        total = 0.0
        left = 0.0
        for place in range(len(chances)):
            chance = chances[place] / (floor + on_row * shortfalls[place])
            total += chance
            left += chance * shortfalls[place]
        lift += mass * (shortfall - left / max(total, 1.0))
    return lift, cost, slope


@inner()
def _tilted_together(
    multiplier: float,
    mean: float,
    count: float,
    is_normal: bool,
    chances: Floats,
    shortfalls: Floats,
    shortfall: float,
    moves: float,
    mass: float,
) -> tuple[float, float, float, float, float]:
    """At β = `multiplier`: the new mean, t and λ in q = p / (t + λ d), the N KL of both, and its slope in log β."""
    new_mean = mean
    floor = 1.0
    on_row = 0.0
    cost = 0.0
    slope = 0.0
    if _can_rise(mean, is_normal):
        new_mean, divergence, growth = _tilted_reward(mean, multiplier / count, is_normal)
        cost += count * divergence
        slope += count * growth
    if shortfall > _NO_SHORTFALL:
        on_row = multiplier * mass / moves
        floor, divergence, growth = _tilted_row(chances, shortfalls, shortfall, on_row)
        cost += moves * divergence
        slope += moves * growth
    return new_mean, floor, on_row, cost, slope


@inner()
def _can_rise(mean: float, is_normal: bool) -> bool:
    return not np.isnan(mean) and (is_normal or mean < 1)


@inner()
def _tilted_reward(mean: float, multiplier: float, is_normal: bool) -> tuple[float, float, float]:
    """The new mean, its KL, and that KL's slope in log λ."""
    if is_normal:
        return mean + multiplier, np.square(multiplier) / 2, np.square(multiplier)
    if mean <= 0:
        if multiplier <= 1:
            return 0.0, 0.0, 0.0
        return 1 - 1 / multiplier, math.log(multiplier), 1.0
    misses = 1 - mean
    new_misses = 2 * misses / (1 + multiplier + math.sqrt(np.square(1 - multiplier) + 4 * multiplier * mean))
    new_mean = max(1 - new_misses, mean)
    divergence = mean * math.log(mean / new_mean) + misses * math.log(misses / new_misses)
    return new_mean, divergence, 1 - 1 / (np.square(new_mean) / mean + np.square(new_misses) / misses)


@inner()
def _tilted_row(chances: Floats, shortfalls: Floats, shortfall: float, multiplier: float) -> tuple[float, float, float]:
    """t in q = p / (t + λ d), the KL, and its slope in log λ."""
    floor = max(1 - multiplier * shortfall, 0.0)
    for place in range(len(chances)):
        floor = max(floor, chances[place] - multiplier * shortfalls[place])
    total = 1.0
    weight = 1.0
    for _ in range(50):
        total = 0.0
        weight = 0.0
        for place in range(len(chances)):
            ratio = 1 / (floor + multiplier * shortfalls[place])
            total += chances[place] * ratio
            weight += chances[place] * ratio * ratio
        if total < 1 + 1e-4:
            break
        floor += (total - 1) * total / weight

    divergence = 0.0
    for place in range(len(chances)):
        divergence += chances[place] * math.log(floor + multiplier * shortfalls[place])
    if floor == 0 and total <= 1:
        return floor, divergence, 1.0
    return floor, divergence + math.log(total), 1 - np.square(total) / weight
