"""Boxes of small laws, and the law in a box that has the least rate × KL less a linear gain.

The values of a law run along the first axis, and the other axes broadcast.
"""

from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Bools, Floats, Ints
from del_opt._support.entropy import kl_terms
from del_opt.model.rewards import RewardModel
from del_opt.model.validation import FLOAT64

GREATEST_RATE = 1e22  # Above it, the last digit of a chance would be worth much information.
_STEEPEST = 1e100
_LEAST_CHANCE = 1e-100  # in place of 0, so that mass can still go where the gain is greatest
_FEWEST_EVENTS = 1e-8  # in place of a mean count of 0, which would rise only at one slope
_MOST_STEPS = 60


class Box(NamedTuple):
    """The least and the most that each chance can be, as (values, rows, ...)."""

    low: Floats
    high: Floats

    def at(self, places: Ints | int) -> "Box":
        return Box(self.low[..., places], self.high[..., places])

    def trimmed(self) -> "Box":
        """To what laws can reach, since they sum to 1."""
        low = np.maximum(self.low, self.high - (self.high.sum(axis=0) - 1) - 2 * FLOAT64)
        high = np.minimum(self.high, self.low + (1 - self.low.sum(axis=0)) + 2 * FLOAT64)
        return Box(np.minimum(low, self.high), np.maximum(high, self.low))

    def halves(self, place: int, middle: float) -> tuple["Box", "Box"]:
        """Below and above `middle`, in the chance at this flat place of one pair's box."""
        high = self.high.copy()
        low = self.low.copy()
        high.flat[place] = low.flat[place] = min(max(middle, low.flat[place]), high.flat[place])
        return Box(self.low, high).trimmed(), Box(low, self.high).trimmed()


def box_around(chances: Floats, is_open: Bools, rates: Floats) -> Box:
    """It holds every law with rate × KL ≤ 1, as one value's own kl(p, q) is at most the law's KL."""
    others = np.maximum(chances.sum(axis=0) - chances, 0)
    rates = np.minimum(rates, GREATEST_RATE)
    beyond = np.full(chances.shape, 8.0)  # log log(p / q), by bisection
    for step in 24 / 2.0 ** np.arange(12):
        falls = -chances * np.expm1(-np.exp(beyond - step))
        divergences = chances * np.exp(beyond - step) - others * np.log1p(falls / np.maximum(others, 1e-300))
        beyond -= step * (rates * (divergences - 1e-15 * falls) > 1)
    return Box(chances * np.exp(-np.exp(beyond)), is_open.astype(float)).trimmed()


def per_rate(gains: Floats, rates: Floats) -> Floats:
    """gains / rates, finite even at a rate of 0."""
    return gains / np.maximum(rates, np.abs(gains).max(axis=0) / _STEEPEST + 1e-300)


def tilted_within(chances: Floats, gains: Floats, low: Floats, high: Floats) -> Floats:
    """The law q from `low` to `high` with the least KL(p ‖ q) − gains·q. It is p / (t − gains), clipped."""
    if len(chances) == 2:
        coin = _tilted_coin(chances[0], chances[1], gains[0] - gains[1])
        return np.stack(coin).clip(low, high)
    chances = np.maximum(chances, _LEAST_CHANCE)
    is_capped = np.broadcast_to(high <= low, gains.shape)
    for _ in range(len(chances)):  # Capping some values raises all the others, so they stay capped.
        laws = _tilted_above(chances * ~is_capped, gains, np.where(is_capped, high, low))
        is_over = (laws > high) & ~is_capped
        if not is_over.any():
            break
        is_capped = is_capped | is_over
    return laws


def _tilted_coin(wins: Floats, misses: Floats, gains: Floats) -> tuple[Floats, Floats]:
    """The roots of q − p = gain × q (1 − q), each in the form that has no cancellation."""
    steps = np.abs(gains)
    rising = np.where(gains > 0, wins, misses)
    falling = np.where(gains > 0, misses, wins)
    root = np.sqrt(np.square(1 - steps) + 4 * steps * rising)
    risen = np.where(steps < 1, 2 * rising, steps - 1 + root) / np.where(steps < 1, 1 - steps + root, 2 * steps)
    fallen = 2 * falling / (1 + steps + root)
    return np.where(gains > 0, risen, fallen), np.where(gains > 0, fallen, risen)


def _tilted_above(chances: Floats, gains: Floats, low: Floats) -> Floats:
    """max(low, p / (t + depth)) that sums to 1. Newton's method on 1 / sum rises to the root without passing it."""
    tops = gains.max(axis=0, initial=-_STEEPEST, where=chances > 0)
    depths = np.where(chances > 0, tops - gains, 1.0)
    floors = np.maximum((chances - depths).max(axis=0), _LEAST_CHANCE)
    for _ in range(_MOST_STEPS):
        tilted = chances / (floors + depths)
        free = np.where(tilted > low, tilted, 0)
        masses = free.sum(axis=0)
        rooms = np.maximum(1 - np.where(tilted > low, 0, low).sum(axis=0), 1e-300)
        if (masses - rooms <= 2e-15).all():
            break
        slopes = np.maximum((free / (floors + depths)).sum(axis=0), 1e-300)
        floors = floors + np.minimum(np.maximum(masses - rooms, 0) / slopes * masses, _STEEPEST * rooms) / rooms
    return np.maximum(tilted, low)


def tilted_rewards(model: RewardModel, means: Floats, gains: Floats) -> tuple[Floats, Floats]:
    """The rise of each mean that has the least KL − gain × rise, and that least value, which may be −inf."""
    form = model.tilt_form
    assert form is not None
    if form.sigma:
        rises = form.sigma * (form.sigma * gains)
        return rises, -gains * rises / 2
    if form.jump:
        steps = gains * form.jump
        is_finite = steps < 1
        steps = np.where(is_finite, steps, 0)
        rises = np.maximum(means, _FEWEST_EVENTS * (steps > 0)) * steps / (1 - steps)
        least = -kl_terms(means, means * (1 - steps)) / form.jump
        return np.where(is_finite, rises, _STEEPEST), np.where(is_finite, least, -np.inf)
    wins, misses = (side.chance(means) for side in form.sides)
    new_wins, new_misses = _tilted_coin(wins, misses, gains * form.width)
    rises = gains * form.width * new_wins * new_misses * form.width
    return rises, np.minimum(kl_terms(wins, new_wins) + kl_terms(misses, new_misses) - gains * rises, 0)
