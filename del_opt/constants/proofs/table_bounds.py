"""One pair's lift under factored dynamics, and a bound on its information in a box of rows (Results 30 to 32).

For any price λ ≥ 0, the information is at least the least of Σ rate × KL − λ (the rise of r + p·h − δ). The last axis
of every array here runs over boxes.
"""

from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Floats, Ints, totals_by
from del_opt._support.entropy import kl_terms
from del_opt.constants.proofs.setting import Setting
from del_opt.divergences.box_tilts import Box, per_rate, tilted_rewards, tilted_within
from del_opt.model.rewards import RewardModel
from del_opt.structures.products import NONE
from del_opt.structures.tables import Tables


class Lift(NamedTuple):
    pair: int
    gap: float
    rows: Ints
    """Its free rows: those with fewer uses first, then those with more values, then by their first factors."""
    uses: list[int]
    rises: Floats
    """With an axis for each use of each row: the rise of p·h if those factors are sure of these values."""
    reward_room: float
    room: float
    """At least the most by which it can pass its target."""


def lift_of(setting: Setting, tables: Tables, pair: int) -> Lift:
    factoring = tables.factoring
    heights = setting.plan.heights
    factors = [factor for factor, size in enumerate(factoring.sizes) if size > 1 and factoring.labels[pair, 0] != NONE]
    labels = factoring.labels[pair, factors].tolist()
    free = [label for label in dict.fromkeys(labels) if tables.is_open[label].any()]
    free.sort(key=lambda label: (labels.count(label), -factoring.row_sizes[label]))
    uses = [labels.count(label) for label in free]

    rises = np.zeros(())
    if free:
        states = factoring.arrivals[factoring.layers[pair]]  # No MDP of the structure leads to a state that is NONE.
        steps = np.where(states == NONE, heights.min(), heights[states]) - heights[pair // setting.mdp.n_actions]
        kept = [axis for label in free for axis, own in enumerate(labels) if own == label]
        order = kept + [axis for axis in range(len(labels)) if axis not in kept]
        mean = steps = factoring.weight * steps.reshape(factoring.row_sizes[labels]).transpose(order)
        for axis in reversed(order):
            mean = mean @ tables.chances[labels[axis], : mean.shape[-1]]
            steps = steps if axis in kept else mean
        rises = _symmetric(steps - mean, uses)

    greatest = rises
    for label in np.repeat(free, uses).tolist():
        greatest = greatest[tables.is_open[label, : len(greatest)]].max(axis=0)
    group = tables.rewards.group_of[pair]
    reward_room = setting.mdp.reward_model.high - tables.rewards.means[group] if tables.rewards.is_free[group] else 0.0
    gap = setting.least_gaps[pair]
    return Lift(pair, gap, np.array(free, int), uses, rises, reward_room, float(greatest + reward_room - gap))


def _symmetric(rises: Floats, uses: list[int]) -> Floats:
    """The uses of one row have one law, so entries that differ only in their order may be replaced by their mean."""
    if max(uses) == 1:
        return rises
    values = np.indices(rises.shape).reshape(rises.ndim, -1)
    in_order = np.vstack([np.sort(each, axis=0) for each in np.split(values, np.cumsum(uses)[:-1])])
    kinds = np.ravel_multi_index(tuple(in_order), rises.shape)
    return (totals_by(kinds, rises.ravel())[kinds] / np.bincount(kinds)[kinds]).reshape(rises.shape)


def of_rows(lift: Lift, tables: Floats, rates: Floats, box: Box, prices: Floats) -> tuple[Floats, Floats]:
    """In each box, at most the least of Σ rate × KL − λ × the rise of p·h, and at least the greatest such rise.

    A law in a box is a weighted mean of the corners low + edge × (all on one value), with no weight above its cap.
    """
    count = len(prices)
    edges = np.maximum(1 - box.low.sum(axis=0), 1e-30)
    caps = np.minimum((box.high - box.low) / edges, 1)
    slots = np.repeat(np.arange(len(lift.rows)), lift.uses).tolist()

    corners = np.multiply.outer(lift.rises, np.ones(count))
    for axis, slot in enumerate(slots):
        first = corners.swapaxes(0, axis)
        at_low = (_along_first(box.low[: len(first), slot], first) * first).sum(axis=0)
        corners = (at_low + edges[slot] * first).swapaxes(0, axis)
    falls = -corners
    for slot in slots:
        falls = _least_mean(falls, caps[: len(falls), slot])

    values = -prices * corners
    for slot, (row, uses) in enumerate(zip(lift.rows.tolist(), lift.uses, strict=True)):
        size = len(values)
        later = values.shape[uses:]
        values = values.reshape(*[size] * uses, -1, count)
        chances = tables[row, :size, None, None]
        low = box.low[:size, slot, None]
        cap = caps[:size, slot, None]

        # Any law will do to take the tangent at. This one is about the best.
        slopes = values
        for _ in range(uses - 1):
            slopes = (_along_first(cap[:, 0] / np.maximum(cap[:, 0].sum(axis=0), 1e-300), slopes) * slopes).sum(axis=0)
        gains = per_rate(uses * (slopes.min(axis=0) - slopes), rates[row] * edges[slot])
        law = np.maximum(tilted_within(chances, gains, low, low + edges[slot] * cap), 1e-200 * chances)

        gradient = np.divide(law - chances, law, out=np.ones(law.shape), where=chances > 0)
        tangent_at_low = (kl_terms(chances, law) + gradient * (low - law)).sum(axis=0)
        for left in reversed(range(uses)):
            beyond_low = (rates[row] * edges[slot] * gradient / uses).reshape(size, *[1] * left, -1, count)
            values = _least_mean(values + beyond_low, cap[:, 0])
        values = (values + rates[row] * tangent_at_low).reshape(later)
    return values, -falls


def _along_first(weights: Floats, values: Floats) -> Floats:
    return weights.reshape(len(weights), *[1] * (values.ndim - 2), -1)


def _least_mean(values: Floats, caps: Floats) -> Floats:
    """Along the first axis. The least values take all the weight that their caps allow."""
    if len(values) == 2:
        return values.min(axis=0)
    order = values.argsort(axis=0)
    rising = np.take_along_axis(values, order, axis=0)
    taken = np.take_along_axis(np.broadcast_to(_along_first(caps, values), values.shape), order, axis=0).cumsum(axis=0)
    return rising[0] + (np.diff(rising, axis=0) * np.where(taken[:-1] < 1 - 1e-15, 1 - taken[:-1], 0)).sum(axis=0)


def of_rewards(model: RewardModel, means: Floats, rates: Floats, shares: Floats, prices: Floats) -> Floats:
    """The least of Σ rate × KL − λ Σ share × rise over the groups' means."""
    if not shares.any():
        return np.zeros(len(prices))
    gains = prices * shares
    per_sample = per_rate(gains[None], rates)[0]  # At a rate of 0 it stands for infinity.
    _, least = tilted_rewards(model, means, per_sample)
    return np.divide(gains * least, per_sample, out=np.zeros(gains.shape), where=per_sample != 0).sum(axis=0)
