"""K_inf in compiled code, for finite laws and for rewards that are coins, normal or counts.

With a multiplier λ on the lift, each finite law (the next state, a Bernoulli reward, or their joint law)
is tilted on its own. Let a value v lie at depth d = ceiling − v. Then

    q = p / (t + λ d),   with the least t ≥ 0 for which q sums to at most 1,

and what is missing goes to the ceiling, outside p's support. The lift grows with λ, so one root gives
K_inf. We return the dual value, whose error is of second order in that of the root, and we work with
deviations from the mean throughout, so that a lift of 1e-12 keeps its digits. Each pair is solved in a
unit of its own, a power of two, so that no square leaves the range of floating point.

Under a scope only a part of a row, of mass w, is free. It is tilted as the law p / w, and its lift and its KL are
both w times that law's. The ceiling is then the best state of the pair's set.

A reward with no ceiling has a variance σ² and a *jump* w, which is 0 if it is normal, and what one event pays if it is
a Poisson count. It rises by σ² λ / (1 − w λ), which has a pole. So roots are sought in the *pull* λ / (1 − w λ), in
which that lift is linear. The *stretch* is pull / λ, or 1 + w · pull. For all other rewards, the pull is λ.
"""

from math import frexp, ldexp
from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Bools, Floats, Ints
from del_opt._support.compiled import Light, compiled, inner

_FEWEST_EVENTS = 1e-20  # of the KL at stake: a mean count that is as good as 0


class PackedLaws(NamedTuple):
    """`Laws` as plain numbers."""

    indptr: Ints
    next_states: Ints
    probabilities: Floats
    outcome_rewards: Floats
    set_starts: Ints
    set_states: Ints
    set_of: Ints
    free_rewards: Bools
    """These four are the scope, and empty if there is none."""
    means: Floats
    low: float
    high: float
    width: float
    sigma: float
    jump: float
    """These three are those of the rewards' `Form`."""
    moves: bool
    """Whether the rows may move."""
    keeps_support: bool


class _Tilt(NamedTuple):
    floor: float
    drop: float
    """t and 1 − t, since either may be far too small to be found from the other."""
    lift: float
    left: float
    """By how much the mean depth falls, and what is left of it."""
    slope: float
    """That of the lift in λ."""


@compiled(light=Light(seconds=3), error_model="numpy", nogil=True)
def lift_pairs(laws: PackedLaws, bias: Floats, pairs: Ints, queries: Floats) -> Floats:
    """The fields of `Lifted` as the rows of one array. A query is a lift, a room and its tolerance."""
    result = np.zeros((6, len(pairs)))
    tops = set_tops(laws, bias)

    # The laws of the pair that is loaded, in its own unit.
    loaded = -1
    unit = 1.0
    size = 1
    mass = 1.0
    sigma = 0.0
    jump = 0.0
    chances = np.zeros(longest_row(laws))
    depths = np.zeros(len(chances))
    sides = 1
    coin = np.zeros(2)
    coin_depths = np.zeros(2)

    for query in range(len(pairs)):
        pair = pairs[query]
        lift = queries[query, 0]
        room = queries[query, 1]
        room_tol = queries[query, 2]
        if lift <= 0:
            result[2, query] = 1.0  # Nothing is tilted, so the floor is 1.
            continue

        if pair != loaded:
            loaded = pair
            size, mass = load_row(laws, pair, bias, tops, chances, depths)
            sides, sigma, jump = load_reward(laws, pair, coin, coin_depths)
            largest = max(laws.width if _is_reward_free(laws, pair) else 0.0, sigma)
            for atom in range(size):
                largest = max(largest, depths[atom])
            unit = ldexp(1.0, frexp(largest)[1])
            for atom in range(size):
                depths[atom] /= unit
            for side in range(sides):
                coin_depths[side] /= unit

        own_variance = np.square(sigma / unit)
        variance = movable_variance(own_variance, jump / unit, lift / jump) if jump > 0 else own_variance
        cost, multiplier, floor, reward_lift, reward_room, give = _cheapest_lift(
            chances[:size], depths[:size], mass, coin[:sides], coin_depths[:sides], variance, jump / unit,
            lift / unit, room / unit, room_tol / unit,
        )  # fmt: skip
        if variance > own_variance and reward_lift * unit < 1e-15 * lift:  # Short of the pole, a mean of 0 stays 0.
            reward_lift *= own_variance / variance
        result[0, query] = cost
        result[1, query] = multiplier / unit
        result[2, query] = floor
        result[3, query] = reward_lift * unit
        result[4, query] = reward_room * unit
        result[5, query] = give * unit
    return result


@inner()
def longest_row(laws: PackedLaws) -> int:
    """NumPy's own functions take seconds to compile, where loops such as this take no time."""
    longest = 1
    for pair in range(len(laws.indptr) - 1):
        longest = max(longest, laws.indptr[pair + 1] - laws.indptr[pair])
    return longest


@inner(allocates=True)
def set_tops(laws: PackedLaws, bias: Floats) -> Floats:
    """The greatest bias in each of the scope's sets. With no scope, there is one set of all states."""
    has_scope = len(laws.set_of) > 0
    tops = np.zeros(len(laws.set_starts) - 1 if has_scope else 1)
    for number in range(len(tops)):
        top = -np.inf
        if has_scope:
            for place in range(laws.set_starts[number], laws.set_starts[number + 1]):
                top = max(top, bias[laws.set_states[place]])
        else:
            for state in range(len(bias)):
                top = max(top, bias[state])
        tops[number] = top
    return tops


@inner()
def _is_in_set(laws: PackedLaws, pair: int, state: int) -> bool:
    """By bisection."""
    low = laws.set_starts[laws.set_of[pair]]
    high = laws.set_starts[laws.set_of[pair] + 1]
    while low < high:
        middle = (low + high) // 2
        if laws.set_states[middle] == state:
            return True
        if laws.set_states[middle] < state:
            low = middle + 1
        else:
            high = middle
    return False


@inner()
def load_row(
    laws: PackedLaws, pair: int, bias: Floats, tops: Floats, chances: Floats, depths: Floats
) -> tuple[int, float]:
    """Write the free part of the pair's row, as a law, into `chances` and `depths`, the shallowest atom first.

    Return its size and its mass. If nothing is free, it is one atom at the ceiling.
    """
    has_scope = len(laws.set_of) > 0
    joint = len(laws.outcome_rewards) > 0
    start = laws.indptr[pair]
    stop = laws.indptr[pair + 1]
    if not laws.moves or (joint and has_scope and not laws.free_rewards[pair]):
        stop = start

    # A joint law has all of its next states in its set, or has just one. Its rewards are free either way.
    top = -np.inf
    mass = 0.0
    is_whole = True
    is_in_set = True
    size = 0
    for entry in range(start, stop):
        if laws.probabilities[entry] > 0:
            is_in_set = not has_scope or _is_in_set(laws, pair, laws.next_states[entry])
            if is_in_set or joint:
                top = max(top, bias[laws.next_states[entry]])
                mass += laws.probabilities[entry]
            else:
                is_whole = False
    if is_whole:
        mass = 1.0
    if not laws.keeps_support and (is_in_set or not joint):
        top = tops[laws.set_of[pair] if has_scope else 0]

    for entry in range(start, stop):
        if laws.probabilities[entry] > 0 and (is_whole or _is_in_set(laws, pair, laws.next_states[entry])):
            chances[size] = laws.probabilities[entry] / mass
            depths[size] = top - bias[laws.next_states[entry]]
            if joint:
                depths[size] += laws.high - laws.outcome_rewards[entry]
            size += 1
    if size == 0:
        chances[0] = 1.0
        depths[0] = 0.0
        return 1, 1.0
    _shallowest_first(chances[:size], depths[:size])
    return size, mass


@inner()
def _is_reward_free(laws: PackedLaws, pair: int) -> bool:
    return len(laws.set_of) == 0 or laws.free_rewards[pair]


@inner()
def load_reward(laws: PackedLaws, pair: int, coin: Floats, depths: Floats) -> tuple[int, float, float]:
    """Write the sides of the pair's coin that can come up, the win first; return their number, σ and the jump.

    A reward that is known, or is no coin, is one side at the ceiling.
    """
    coin[0] = 1.0
    depths[0] = 0.0
    if not _is_reward_free(laws, pair):
        return 1, 0.0, 0.0
    if laws.jump > 0:
        return 1, np.sqrt(laws.means[pair] * laws.jump), laws.jump
    if laws.width == 0:
        return 1, laws.sigma, 0.0
    sides = 0
    win = (laws.means[pair] - laws.low) / laws.width
    miss = (laws.high - laws.means[pair]) / laws.width
    if win > 0:
        coin[sides] = win
        sides += 1
    if miss > 0:
        coin[sides] = miss
        depths[sides] = laws.width
        sides += 1
    return sides, laws.sigma, 0.0


@inner()
def movable_variance(variance: float, jump: float, divergence: float) -> float:
    """A count of mean 0 moves only at the pole. One a hair above has a finite pull, and no smaller a surplus."""
    return max(variance, _FEWEST_EVENTS * divergence * jump * jump) if jump > 0 else variance


@inner()
def pull_of(multiplier: float, jump: float) -> float:
    """It is inf from the pole on."""
    if jump == 0:
        return multiplier
    return multiplier / (1 - jump * multiplier) if jump * multiplier < 1 else np.inf


@inner()
def surplus_share(rise: float) -> float:
    """The surplus of a reward with no ceiling, over λ · lift. The `rise` is w · pull: a count's lift over its mean."""
    if rise < 0.01:
        return 1 / 2 - rise * (
            1 / 6 - rise * (1 / 12 - rise * (1 / 20 - rise * (1 / 30 - rise * (1 / 42 - rise / 56))))
        )
    return ((1 + 1 / rise) * np.log1p(rise) - 1) / rise


@inner()
def _shallowest_first(chances: Floats, depths: Floats) -> None:
    top = 0
    for atom in range(len(depths)):
        if depths[atom] < depths[top]:
            top = atom
    chances[0], chances[top] = chances[top], chances[0]
    depths[0], depths[top] = depths[top], depths[0]


@inner(reorders="chances")
def moments(chances: Floats, depths: Floats) -> tuple[float, float]:
    mean = variance = 0.0
    for atom in range(len(chances)):
        mean += chances[atom] * (depths[atom] - depths[0])  # so that equal depths have exactly that mean
    mean += depths[0]
    for atom in range(len(chances)):
        variance += chances[atom] * np.square(depths[atom] - mean)
    return mean, variance


@inner()
def _cheapest_lift(
    chances: Floats,
    depths: Floats,
    mass: float,
    coin: Floats,
    coin_depths: Floats,
    variance: float,
    jump: float,
    lift: float,
    room: float,
    room_tol: float,
) -> tuple[float, float, float, float, float, float]:
    """The fields of `Lifted` for a row of this `mass`, a coin and a reward with no ceiling. Any may be rigid.

    `room` is the depth of the row and the coin less the lift, and no depth is above 1.
    """
    depth, row_variance = moments(chances, depths)
    coin_depth, coin_variance = moments(coin, coin_depths)
    if np.isnan(room):
        room = mass * depth + coin_depth - lift
    if variance == 0 and room <= room_tol:
        return np.inf, np.inf, 0.0, 0.0, 0.0, 0.0
    # Near the ceiling, the depth that is left has the digits that the lift lacks.
    deep = abs(room) < lift

    # Find the pull that gives the lift, within a bracket.
    low = min(lift / 8 / max(variance, 1.0), 0.25)
    high = lift / variance if variance > 0 else 2 / room
    pull = min(max(lift / (mass * row_variance + coin_variance + variance), low), high)
    previous = np.inf
    for _ in range(200):
        stretch = 1 + jump * pull
        multiplier = pull / stretch
        row = tilt(chances, depths, depth, multiplier)
        side = tilt(coin, coin_depths, coin_depth, multiplier)
        unbounded = pull * variance
        if deep:
            missing = mass * row.left + side.left - room - unbounded
            size = abs(room) + unbounded
        else:
            missing = lift - mass * row.lift - side.lift - unbounded
            size = lift
        slope = (mass * row.slope + side.slope) / (stretch * stretch) + variance
        # The second test is on what the dual could still gain, which matters where the lift is flat in λ.
        if abs(missing) <= 1e-11 * size and np.square(missing / size) <= max(1e-17 * pull * slope / size, 1e-30):
            break
        if missing > 0:
            low = pull
        else:
            high = pull
        if high - low <= 5e-16 * high:
            if pull == low:  # The lift jumps between neighbouring floats, and the lower one loses least.
                break
            pull = low
            continue
        # Newton's step on lift / room, which is near linear in λ both at 0 and at the ceiling.
        step = missing / slope * (1 + missing / room if variance == 0 else 1)
        if low < pull + step < high and abs(missing) < 0.4 * previous:
            pull = pull + step
            previous = abs(missing)
        else:
            pull = np.sqrt(low) * np.sqrt(high)
            previous = np.inf

    share = surplus_share(jump * pull)
    if deep:
        cost = mass * _deep_dual(chances, depths, row, multiplier) + _deep_dual(coin, coin_depths, side, multiplier)
        cost -= multiplier * (room + unbounded * share)
    else:
        cost = multiplier * (lift - unbounded * share)
        cost -= mass * surplus(chances, depths, row, multiplier) + surplus(coin, coin_depths, side, multiplier)
    return cost, multiplier, row.floor, side.lift + unbounded, side.left, pull * stretch * slope


@inner()
def tilt(chances: Floats, depths: Floats, depth: float, multiplier: float) -> _Tilt:
    """One law of mean depth `depth`, with its shallowest atom first, under the multiplier λ."""
    if depth == 0:
        return _Tilt(1.0, 0.0, 0.0, 0.0, 0.0)
    # Start left of the root, where Newton's method on 1 / Σq rises to it without overshooting.
    least = max(0.0, chances[0] - multiplier * depths[0], 1e-150 if depths[0] == 0 else 0.0)
    floor = 1 - multiplier * depth
    drop = multiplier * depth
    if floor < least:
        floor = least
        drop = 1 - least
    for _ in range(100):
        excess, moved, weight, spread, weighted_spread, left = _tilt_sums(chances, depths, floor, drop, multiplier)
        if floor == 0 and excess <= 0:
            return _Tilt(0.0, 1.0, depth - 1 / multiplier, 1 / multiplier, 1 / np.square(multiplier))
        step = excess * (1 + excess) / weight
        if abs(excess) <= 1e-14 * moved or abs(step) <= 2e-16 * min(floor, abs(drop)):
            break
        if drop - step < 0.5:
            floor = 1 - (drop - step)
            drop = drop - step
        else:
            floor = max(floor + step, floor / 2)
            drop = 1 - floor
    return _Tilt(floor, drop, spread / multiplier, left, weighted_spread / weight / multiplier / multiplier)


@inner(reorders="chances")
def _tilt_sums(
    chances: Floats, depths: Floats, floor: float, drop: float, multiplier: float
) -> tuple[float, float, float, float, float, float]:
    """With x = p / q − 1: the sums of q times −x, which is Σq − 1, |x|, 1 / (1 + x), x², x² / (1 + x) and d."""
    excess = moved = weight = spread = weighted_spread = left = 0.0
    for atom in range(len(chances)):
        x = multiplier * depths[atom] - drop
        ratio = 1 / (floor + multiplier * depths[atom])
        tilted = chances[atom] * ratio
        change = tilted * x
        excess -= change
        moved += abs(change)
        weight += tilted * ratio
        spread += change * x
        weighted_spread += change * (ratio * x)
        left += tilted * depths[atom]
    return excess, moved, weight, spread, weighted_spread, left


@inner()
def surplus(chances: Floats, depths: Floats, tilt: _Tilt, multiplier: float) -> float:
    """max over q of λ · lift − KL: the mean of x − log(1 + x), where 1 + x = t + λ d."""
    total = 0.0
    for atom in range(len(chances)):
        x = multiplier * depths[atom] - tilt.drop
        if abs(x) < 0.01:
            series = 1 / 2 - x * (1 / 3 - x * (1 / 4 - x * (1 / 5 - x * (1 / 6 - x * (1 / 7 - x * (1 / 8 - x / 9))))))
            total += chances[atom] * x * x * series
        else:
            total += chances[atom] * (x - _log_ratio(x, tilt.floor + multiplier * depths[atom]))
    return total


@inner()
def _deep_dual(chances: Floats, depths: Floats, tilt: _Tilt, multiplier: float) -> float:
    """min over q of KL + λ · depth, the form of the dual that keeps its digits near the ceiling."""
    total = tilt.drop
    for atom in range(len(chances)):
        scaled = multiplier * depths[atom]
        total += chances[atom] * _log_ratio(scaled - tilt.drop, tilt.floor + scaled)
    return total


@inner()
def _log_ratio(x: float, one_plus_x: float) -> float:
    return np.log1p(x) if abs(x) < 0.5 else np.log(one_plus_x)


@compiled(light=True, error_model="numpy")
def surpluses(laws: Floats, values: Floats) -> Floats:
    """For each dense row p of `laws`, max over laws q of values·(q − p) − KL(p ‖ q). A value may be −inf."""
    result = np.zeros(len(laws))
    chances = np.zeros(laws.shape[1])
    depths = np.zeros(laws.shape[1])
    for row in range(len(laws)):
        top = -np.inf
        for atom in range(len(chances)):
            top = max(top, values[row, atom])
        size = 0
        for atom in range(len(chances)):
            if laws[row, atom] > 0:
                chances[size] = laws[row, atom]
                depths[size] = top - values[row, atom]
                size += 1
        _shallowest_first(chances[:size], depths[:size])
        depth, _ = moments(chances[:size], depths[:size])
        result[row] = surplus(chances[:size], depths[:size], tilt(chances[:size], depths[:size], depth, 1.0), 1.0)
    return result
