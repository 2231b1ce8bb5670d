"""The greatest lift of a pair that gives no more than some information, if its row and reward are seen unequally.

With the surplus Λ of `tilts`, every multiplier α bounds it by (information + Σ rate·Λ(α / rate)) / α.
"""

from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Floats
from del_opt._support.compiled import inner
from del_opt.divergences.tilts import moments, movable_variance, surplus, surplus_share, tilt


class Side(NamedTuple):
    """A pair's row or its reward, as `load_row` and `load_reward` give them, and the rate at which it is seen."""

    chances: Floats
    depths: Floats
    mass: float
    sigma: float
    jump: float
    rate: float


@inner()
def lift_within(row: Side, reward: Side, information: float, least: float, most: float) -> tuple[float, float, float]:
    """An upper estimate, if the reward gives from `least` to `most` of the information.

    It also returns about what the reward's part is, and the mass that the row moves to its ceiling.
    """
    lift, _, part, stray = _lift(row, reward, information)
    if least <= part <= most or lift == 0 or row.rate == 0 or reward.rate == 0:
        return lift, part, stray
    part = min(max(part, least), most)
    no_reward = Side(reward.chances, reward.depths, reward.mass, reward.sigma, reward.jump, np.inf)
    no_row = Side(row.chances, row.depths, row.mass, row.sigma, row.jump, np.inf)
    of_row, row_price, _, stray = _lift(row, no_reward, (1 - part) * information)
    of_reward, reward_price, _, _ = _lift(no_row, reward, part * information)
    # Both estimates are linear in the information, so their sum is greatest at an end.
    slope = (reward_price - row_price) * information
    apart = of_row + of_reward + max(slope * (least - part), slope * (most - part))
    return (apart if apart < lift else lift), part, stray


@inner()
def _lift(row: Side, reward: Side, information: float) -> tuple[float, float, float, float]:
    """The estimate, its slope in the information, the reward's part, and the mass that the row moves."""
    depth, row_variance = moments(row.chances, row.depths)
    coin_depth, coin_variance = moments(reward.chances, reward.depths)
    variance = reward.sigma**2
    jump = reward.jump
    has_ceiling = reward.sigma + jump == 0
    row_rate = row.rate
    reward_rate = reward.rate
    # What is never seen goes to its ceiling, and what is known stays. Neither needs a multiplier.
    unseen = 0.0
    stray = 0.0
    if row_rate == 0 or row_rate == np.inf:
        stray = row.mass if row_rate == 0 else 0.0
        unseen += stray * depth
        depth = row_variance = 0.0
        row_rate = 1.0
    if reward_rate == 0 or reward_rate == np.inf:
        if reward_rate == 0:
            unseen += coin_depth if has_ceiling else np.inf
        coin_depth = coin_variance = variance = jump = 0.0
        has_ceiling = True
        reward_rate = 1.0
    ceiling = row.mass * depth + coin_depth
    if has_ceiling and ceiling == 0:
        return unseen, 0.0, 0.0, stray
    if information <= 0:
        return unseen, np.inf, 0.0, stray

    variance = movable_variance(variance, jump, information / reward_rate)
    least = ceiling if has_ceiling else np.inf
    price = 0.0
    part = 0.0
    spread = row.mass * (row_variance + depth**2) / row_rate + (coin_variance + coin_depth**2 + variance) / reward_rate
    pull = np.sqrt(2 * information / spread)
    low = 0.0
    high = np.inf
    for attempt in range(60):
        rise = jump * pull / reward_rate
        multiplier = pull / (1 + rise)
        of_row = multiplier / row_rate
        of_reward = multiplier / reward_rate
        moved = tilt(row.chances, row.depths, depth, of_row)
        paid = tilt(reward.chances, reward.depths, coin_depth, of_reward)
        unbounded = pull / reward_rate * variance
        row_surplus = 0.0
        reward_surplus = multiplier * unbounded * surplus_share(rise)
        if depth > 0:
            row_surplus = row_rate * row.mass * surplus(row.chances, row.depths, moved, of_row)
            stray = row.mass * moved.lift / depth
        if coin_depth > 0:
            reward_surplus += reward_rate * surplus(reward.chances, reward.depths, paid, of_reward)
        bound = (information + row_surplus + reward_surplus) / multiplier
        if bound < least:
            least = bound
            price = 1 / multiplier

        lift = row.mass * moved.lift + paid.lift + unbounded
        given = multiplier * lift - row_surplus - reward_surplus
        if given > 0:
            part = min(max((multiplier * (paid.lift + unbounded) - reward_surplus) / given, 0.0), 1.0)
        ratio = given / information
        if abs(ratio - 1) < 1e-3 or (ratio < 1 and bound - lift < 1e-9 * lift):
            break
        if ratio < 1:
            low = pull
        else:
            high = pull
        slope = row.mass * moved.slope / row_rate + (paid.slope + variance * (1 + rise) ** 2) / reward_rate
        growth = multiplier**2 * slope / given / (1 + rise)  # of log KL in the log of the pull
        pull *= min(max(ratio ** (-1 / growth), 1e-2), 1e2) if ratio > 0 and growth > 0 else 4.0
        if high < np.inf and (not low < pull < high or attempt % 4 == 3):
            pull = np.sqrt(max(low, 1e-6 * high) * high)
    return unseen + least, price, part, stray
