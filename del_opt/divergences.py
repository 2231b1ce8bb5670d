"""KL divergences between pairs, and K_inf: the least KL that lifts u = r + p·h by a given amount.

With a multiplier λ on the lift, each finite law (the next state, a Bernoulli reward, or their joint law)
is tilted on its own. Let a value v lie at depth d = ceiling − v. Then

    q = p / (t + λ d),   with the least t ≥ 0 for which q sums to at most 1,

and what is missing goes to the ceiling, outside p's support. The lift grows with λ, so one root gives
K_inf. We return the dual value, whose error is of second order in that of the root, and we work with
deviations from the mean throughout, so that a lift of 1e-12 keeps its digits. Each pair is solved in a
unit of its own, a power of two, so that no square leaves the range of floating point.
"""

from math import frexp, ldexp
from typing import NamedTuple

import numpy as np

from del_opt.arrays import Floats, Ints
from del_opt.compiled import compiled
from del_opt.mdp import MDP
from del_opt.rewards import Bernoulli, Gaussian, RewardModel

_SUMS_IN_ANY_ORDER = {"reassoc", "contract"}


class Laws(NamedTuple):
    """The pairs' laws and what an alternative may change in them, in the form that compiled code reads."""

    indptr: Ints
    next_states: Ints
    probabilities: Floats
    """CSR rows, which may hold zeros."""
    outcome_rewards: Floats
    """The reward of each entry under the joint model, and otherwise empty."""
    means: Floats
    """The mean reward of each pair."""
    low: float
    high: float
    """The reward range."""
    width: float
    """The width of the range if Bernoulli rewards may move, and otherwise 0."""
    sigma: float
    """σ if Gaussian rewards may move, and otherwise 0."""
    moves: bool
    """Whether the rows may move."""
    keeps_support: bool


class Lifted(NamedTuple):
    """The cheapest lift for each query."""

    cost: Floats
    """K_inf: 0 for a lift of at most 0, and inf for one that cannot be exceeded."""
    multiplier: Floats
    """λ, the slope of K_inf in the lift."""
    floor: Floats
    """t in q = p / (t + λ d), for the row."""
    reward_lift: Floats
    """The part of the lift that comes from a reward that is independent of the next state."""
    reward_room: Floats
    """How far that leaves a Bernoulli mean below the top of its range."""


def laws_of(mdp: MDP, *, rewards: bool = True, transitions: bool = True, support: bool = True) -> Laws:
    """The laws of `mdp`; the flags say what an alternative is free to change."""
    model, kernel = mdp.reward_model, mdp.kernel
    indptr, next_states, chances, paid = mdp.outcomes or (kernel.indptr, kernel.indices, kernel.data, kernel.data[:0])
    return Laws(
        indptr,
        next_states,
        chances,
        paid,
        means=mdp.rewards.ravel(),
        low=model.low,
        high=model.high,
        width=model.unit if rewards and isinstance(model, Bernoulli) else 0.0,
        sigma=model.sigma if rewards and isinstance(model, Gaussian) else 0.0,
        moves=transitions,
        keeps_support=not support,
    )


def k_inf(
    laws: Laws, bias: Floats, pairs: Ints, lifts: Floats, room_tol: Floats | float = 0.0, rooms: Floats | float = np.nan
) -> Lifted:
    """K_inf(pairs[k]; u + lifts[k]) for each k. Queries on one pair are fastest side by side.

    A lift that can be exceeded by no more than `room_tol` costs inf: K_inf grows only logarithmically
    towards that edge, so rounding would otherwise decide between inf and a modest number. `rooms` says by how
    much each can be exceeded, where the caller knows that to more digits than the lift shows; NaN elsewhere.

    >>> bandit = MDP([[[1.0]]], [[0.5]])
    >>> k_inf(laws_of(bandit), np.zeros(1), np.array([0, 0]), np.array([0.4, 0.5])).cost.round(6)
    array([0.510826,      inf])
    """
    # Fresh writable copies give the compiled function one signature.
    queries = np.empty((3, len(pairs)))
    queries[0], queries[1], queries[2] = lifts, rooms, room_tol
    return Lifted(*_lift_pairs(laws, np.array(bias, dtype=np.float64), np.array(pairs, dtype=np.int64), queries))


@compiled(error_model="numpy")
def _lift_pairs(laws: Laws, bias: Floats, pairs: Ints, queries: Floats) -> Floats:
    """The fields of `Lifted` as the rows of one array."""
    result = np.zeros((5, len(pairs)))
    longest = max(1, np.diff(laws.indptr).max())
    chances, depths = np.ones(longest), np.zeros(longest)
    coin, coin_depths = np.array([1.0, 0.0]), np.zeros(2)
    top_bias = bias.max()
    loaded, size, unit = -1, 1, 1.0
    for query, pair in enumerate(pairs):
        lift, room, room_tol = queries[0, query], queries[1, query], queries[2, query]
        if lift <= 0:
            result[2, query] = 1.0
            continue
        if pair != loaded:
            loaded, largest = pair, max(laws.width, laws.sigma)
            if laws.moves:
                size = _load_row(laws, pair, bias, top_bias, chances, depths)
            for atom in range(size):
                largest = max(largest, depths[atom])
            unit = ldexp(1.0, frexp(largest)[1])
            for atom in range(size):
                depths[atom] /= unit
            if laws.width > 0:
                coin[0] = max(0.0, (laws.means[pair] - laws.low) / laws.width)
                coin[1] = max(0.0, (laws.high - laws.means[pair]) / laws.width)
                coin_depths[1] = laws.width / unit
        first, last = int(coin[0] == 0), 1 + int(coin[1] > 0)
        cost, multiplier, floor, reward_lift, reward_room = _cheapest_lift(
            chances[:size], depths[:size], coin[first:last], coin_depths[first:last], (laws.sigma / unit) ** 2,
            lift / unit, room / unit, room_tol / unit,
        )  # fmt: skip
        result[:, query] = cost, multiplier / unit, floor, reward_lift * unit, reward_room * unit
    return result


@compiled(error_model="numpy")
def _load_row(laws: Laws, pair: int, bias: Floats, top_bias: float, chances: Floats, depths: Floats) -> int:
    """Write the pair's support into `chances` and `depths`, the shallowest atom first; return its size."""
    start, stop = laws.indptr[pair], laws.indptr[pair + 1]
    if laws.keeps_support:
        top_bias = -np.inf
        for entry in range(start, stop):
            if laws.probabilities[entry] > 0:
                top_bias = max(top_bias, bias[laws.next_states[entry]])
    joint = len(laws.outcome_rewards) > 0
    size = 0
    for entry in range(start, stop):
        if laws.probabilities[entry] > 0:
            chances[size] = laws.probabilities[entry]
            depths[size] = top_bias - bias[laws.next_states[entry]]
            if joint:
                depths[size] += laws.high - laws.outcome_rewards[entry]
            size += 1
    _shallowest_first(chances[:size], depths[:size])
    return size


@compiled()
def _shallowest_first(chances: Floats, depths: Floats) -> None:
    top = depths.argmin()
    chances[0], chances[top] = chances[top], chances[0]
    depths[0], depths[top] = depths[top], depths[0]


@compiled(error_model="numpy", fastmath=_SUMS_IN_ANY_ORDER)
def _moments(chances: Floats, depths: Floats) -> tuple[float, float]:
    mean = variance = 0.0
    for atom in range(len(chances)):
        mean += chances[atom] * depths[atom]
    for atom in range(len(chances)):
        variance += chances[atom] * (depths[atom] - mean) ** 2
    return mean, variance


@compiled(error_model="numpy")
def _cheapest_lift(
    chances: Floats,
    depths: Floats,
    coin: Floats,
    coin_depths: Floats,
    variance: float,
    lift: float,
    room: float,
    room_tol: float,
) -> tuple[float, float, float, float, float]:
    """The fields of `Lifted` for one row, one coin and one Gaussian reward, any of which may be rigid."""
    depth, row_variance = _moments(chances, depths)
    coin_depth, coin_variance = _moments(coin, coin_depths)
    if variance > 0:
        room = np.inf
    elif np.isnan(room):
        room = depth + coin_depth - lift
    if room <= room_tol:
        return np.inf, np.inf, 0.0, 0.0, 0.0
    low, high = 0.0, lift / variance if variance > 0 else 2 / room
    multiplier = min(lift / (row_variance + coin_variance + variance), high)
    for _ in range(200):
        floor, row_lift, row_slope = _tilt(chances, depths, depth, multiplier)
        coin_floor, coin_lift, coin_slope = _tilt(coin, coin_depths, coin_depth, multiplier)
        coin_room = _depth_left(coin_depth, coin_floor, coin_lift, multiplier)
        if room < lift:  # Near the ceiling, what is left has the digits that the lift lacks.
            missing = _depth_left(depth, floor, row_lift, multiplier) + coin_room - room
        else:
            missing = lift - row_lift - coin_lift - multiplier * variance
        if missing > 0:
            low = multiplier
        else:
            high = multiplier
        if abs(missing) <= 1e-11 * min(lift, room) or high - low <= 1e-15 * high:
            break
        # Newton's step on lift / room, which is near linear in λ both at 0 and at the ceiling.
        step = missing / (row_slope + coin_slope + variance) * (1 + missing / room)
        if low < multiplier + step < high:
            multiplier += step
        else:
            multiplier = np.sqrt(low * high) if low > 0 else high / 4
    if room < lift:
        cost = _deep_dual(chances, depths, floor, multiplier) + _deep_dual(coin, coin_depths, coin_floor, multiplier)
        cost -= multiplier * room
    else:
        cost = multiplier * (lift - multiplier * variance / 2)
        cost -= _surplus(chances, depths, depth, floor, row_lift, multiplier)
        cost -= _surplus(coin, coin_depths, coin_depth, coin_floor, coin_lift, multiplier)
    return cost, multiplier, floor, coin_lift + multiplier * variance, coin_room


@compiled(error_model="numpy")
def _depth_left(depth: float, floor: float, lift: float, multiplier: float) -> float:
    """The mean depth under the tilted law, in whichever of its two forms does not cancel."""
    return (1 - floor) / multiplier if multiplier * depth > 1 else depth - lift


@compiled(error_model="numpy")
def _tilt(chances: Floats, depths: Floats, depth: float, multiplier: float) -> tuple[float, float, float]:
    """The floor t, the lift, and the lift's slope in λ, for one law of mean depth `depth`."""
    if depth == 0:
        return 1.0, 0.0, 0.0
    # Start left of the root, where Newton's method on 1 / Σq rises to it without overshooting.
    floor, lift = 1 - multiplier * depth, 0.0
    least = max(0.0, chances[0] - multiplier * depths[0], 1e-150 if depths[0] == 0 else 0.0)
    if floor < least:
        floor, lift = least, (least - floor) / multiplier
    slope = 0.0
    for _ in range(100):
        new_depth = _depth_left(depth, floor, lift, multiplier)
        spread, weight, weighted_spread = _tilt_sums(chances, depths, new_depth, floor, multiplier)
        excess = multiplier * spread - lift  # (Σq − 1) / λ, with no cancellation at small λ
        if multiplier * depth > 1:
            excess = (_tilted_mass(chances, depths, floor, multiplier) - 1) / multiplier
        if floor == 0 and excess <= 0:
            return 0.0, lift, 1 / multiplier**2
        slope = weighted_spread / weight
        if excess <= 1e-14 * min(lift, 1 / multiplier):
            break
        step = excess * (1 + multiplier * excess) / weight
        floor, lift = floor + multiplier * step, lift + step
    return floor, lift, slope


@compiled(error_model="numpy", fastmath=_SUMS_IN_ANY_ORDER)
def _tilt_sums(
    chances: Floats, depths: Floats, new_depth: float, floor: float, multiplier: float
) -> tuple[float, float, float]:
    spread = weight = weighted_spread = 0.0
    for atom in range(len(chances)):
        ratio = 1 / (floor + multiplier * depths[atom])
        tilted, square = chances[atom] * ratio, (new_depth - depths[atom]) ** 2
        spread += tilted * square
        weight += tilted * ratio
        weighted_spread += tilted * ratio * square
    return spread, weight, weighted_spread


@compiled(error_model="numpy", fastmath=_SUMS_IN_ANY_ORDER)
def _tilted_mass(chances: Floats, depths: Floats, floor: float, multiplier: float) -> float:
    mass = 0.0
    for atom in range(len(chances)):
        mass += chances[atom] / (floor + multiplier * depths[atom])
    return mass


@compiled(error_model="numpy")
def _surplus(chances: Floats, depths: Floats, depth: float, floor: float, lift: float, multiplier: float) -> float:
    """max over q of λ · lift − KL: the mean of x − log(1 + x), where 1 + x = t + λ d."""
    total = 0.0
    for atom in range(len(chances)):
        x = multiplier * (depths[atom] - depth + lift)
        if abs(x) < 0.01:
            series = 1 / 2 - x * (1 / 3 - x * (1 / 4 - x * (1 / 5 - x * (1 / 6 - x * (1 / 7 - x / 8)))))
            total += chances[atom] * x * x * series
        else:
            total += chances[atom] * (x - np.log(floor + multiplier * depths[atom]))
    return total


@compiled(error_model="numpy")
def _deep_dual(chances: Floats, depths: Floats, floor: float, multiplier: float) -> float:
    """min over q of KL + λ · depth, the form of the dual that keeps its digits near the ceiling."""
    total = 1 - floor
    for atom in range(len(chances)):
        total += chances[atom] * np.log(floor + multiplier * depths[atom])
    return total


@compiled(error_model="numpy")
def surpluses(laws: Floats, values: Floats) -> Floats:
    """For each dense row p of `laws`, max over laws q of values·(q − p) − KL(p ‖ q). A value may be −inf."""
    result = np.zeros(len(laws))
    for row in range(len(laws)):
        support = laws[row] > 0
        chances, depths = laws[row][support], values[row].max() - values[row][support]
        _shallowest_first(chances, depths)
        depth, _ = _moments(chances, depths)
        floor, lift, _ = _tilt(chances, depths, depth, 1.0)
        result[row] = _surplus(chances, depths, depth, floor, lift, 1.0)
    return result


def kl_terms(old: Floats, new: Floats) -> Floats:
    """p log(p / q) − p + q, entry by entry, accurate when q is near p. Over a law they sum to KL(p ‖ q)."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        x = (new - old) / old
        near = old * x * x * (1 / 2 - x * (1 / 3 - x * (1 / 4 - x / 5)))
        far = new - old + old * (np.log(old) - np.log(new))
    return np.where(old == 0, new, np.where(np.abs(x) < 1e-3, near, far))


def pair_divergences(model: RewardModel, rows: Floats, means: Floats, new_rows: Floats, new_means: Floats) -> Floats:
    """KL from φ to ψ at each pair, given dense rows and mean rewards under Bernoulli or Gaussian rewards."""
    if isinstance(model, Gaussian):
        of_reward = ((means - new_means) / model.sigma) ** 2 / 2
    else:
        wins = kl_terms(means - model.low, new_means - model.low)
        of_reward = (wins + kl_terms(model.high - means, model.high - new_means)) / model.unit
    return kl_terms(rows, new_rows).sum(axis=-1) + of_reward
