"""A lower estimate of the information against a lift, while each free row stays in a box (Result 31).

For any price λ ≥ 0, that information is at least the least of

    Σ rate × KL  −  λ (the rise of the reward and of p·h  −  δ).

A box lies in a simplex, and the rise of p·h is a weighted mean of its values at the corners. The rows are taken out one
at a time. What is left is concave in each remaining row, so it is at least the same weighted mean of its own values at
the corners. Each KL is replaced by a tangent, which is below it wherever it is taken.
"""

from dataclasses import dataclass, fields, replace

import numpy as np

from del_opt._support.arrays import Floats, Ints
from del_opt._support.entropy import kl_terms
from del_opt.constants.separators.tables.batches import Batch, TableLifts
from del_opt.divergences.box_tilts import GREATEST_RATE, Box, per_rate, tilted_rewards, tilted_within
from del_opt.model.rewards import RewardModel
from del_opt.structures.tables import Rates


@dataclass(frozen=True, eq=False)
class Relaxation:
    """Some boxes of lifts of one shape, along the last axis."""

    batch: Batch
    reward_model: RewardModel
    chances: Floats
    rates: Floats
    low: Floats
    edges: Floats
    """The corners of a row's simplex are low + edge × (all on one value)."""
    caps: Floats
    """The most weight that the box lets each corner have."""
    corners: Floats
    """The rise of p·h at each choice of corners."""
    means: Floats
    reward_rates: Floats
    shares: Floats
    """The pair's reward rises by the sum of these times the rises of `means`."""
    reward_rooms: Floats

    @classmethod
    def of(
        cls, lifts: TableLifts, batch: Batch, box: Box, rates: Rates, units: Floats | float, shares: Floats
    ) -> "Relaxation":
        """Information is measured in `units`. `shares` matter only under linear rewards, and need not be right."""
        tables = lifts.tables
        edges = np.maximum(1 - box.low.sum(axis=0), 1e-30)
        corners = batch.rises
        before = 1
        for slot, size in batch.axes:
            corners = corners.reshape(before, size, -1, len(batch))
            corners = (box.low[:size, slot, None] * corners).sum(axis=1, keepdims=True) + edges[slot] * corners
            before *= size
        groups, shares = tables.reward_shares(batch.pairs, rates, shares)
        return cls(
            batch=batch,
            reward_model=tables.mdp.reward_model,
            chances=tables.chances.T[:, batch.rows],
            rates=np.minimum(rates.rows[batch.rows] / units, GREATEST_RATE),
            low=box.low,
            edges=edges,
            caps=np.minimum((box.high - box.low) / edges, 1),
            corners=corners.reshape(batch.rises.shape),
            means=tables.rewards.means[groups],
            reward_rates=rates.groups[groups] / units,
            shares=shares,
            reward_rooms=lifts.reward_rooms(batch.pairs),
        )

    def at(self, places: Ints) -> "Relaxation":
        if len(places) == len(self.batch):
            return self
        arrays = {each.name: getattr(self, each.name)[..., places] for each in fields(self)[2:]}
        return replace(self, batch=self.batch.at(places), **arrays)

    def cannot_pass(self) -> np.ndarray:
        falls = -self.corners
        for slot, size in self.batch.axes:
            falls = _least_mean(falls.reshape(size, -1, len(self.batch)), self.caps[:size, slot, None])
        return self.reward_rooms - falls[0] <= self.batch.needs

    def bounds(self, prices: Floats) -> tuple[Floats, Floats]:
        """The estimates at these prices, and about the rise that attains each. The best price makes that the gap."""
        values = -prices * self.corners
        rises = self.corners
        for slot in range(len(self.batch.slots)):
            values, rises = self._without(slot, values, rises)
        of_rewards, reward_rises = self._of_rewards(prices)
        return values[0] + of_rewards + prices * self.batch.needs, rises[0] + reward_rises

    def _without(self, slot: int, values: Floats, rises: Floats) -> tuple[Floats, Floats]:
        """At each choice of the later rows' corners, the least over this row's box."""
        size, uses = self.batch.slots[slot]
        chances, low, caps = (each[:size, slot, None] for each in (self.chances, self.low, self.caps))
        rate = self.rates[slot]
        edge = self.edges[slot]

        def first_axis(tensor: Floats) -> Floats:
            return tensor.reshape(size, -1, len(self.batch))

        # Where to take the tangent. For a row with one use, this law is the minimiser itself.
        slopes = first_axis(values)
        centre = caps / np.maximum(caps.sum(axis=0), 1e-300)
        for _ in range(uses - 1):
            slopes = first_axis((centre * slopes).sum(axis=0))
        gains = per_rate(uses * (slopes.min(axis=0) - slopes), rate * edge)
        law = np.maximum(tilted_within(chances, gains, low, low + edge * caps), 1e-200 * chances)

        tangents = np.divide(law - chances, law, out=np.ones(law.shape), where=chances > 0)
        at_low = (kl_terms(chances, law) + tangents * (low - law)).sum(axis=0)
        of_one_use = rate * edge * tangents / uses
        for _ in range(uses):
            by_use = (size, -1, *law.shape[1:])
            values = _least_mean(values.reshape(by_use) + of_one_use[:, None], caps[:, None])
            rises = (rises.reshape(by_use) * ((law - low) / edge)[:, None]).sum(axis=0)
        return values[0] + rate * at_low, rises[0]

    def _of_rewards(self, prices: Floats) -> tuple[Floats, Floats]:
        if not self.shares.any():
            return np.zeros(len(prices)), np.zeros(len(prices))
        gains = prices * self.shares
        per_sample = per_rate(gains[None], self.reward_rates)[0]
        rises, least = tilted_rewards(self.reward_model, self.means, per_sample)
        # At a rate of 0, `per_sample` stands for infinity. A bounded reward then goes to the end of its range.
        values = np.divide(gains * least, per_sample, out=np.zeros(gains.shape), where=per_sample != 0)
        return values.sum(axis=0), (self.shares * rises).sum(axis=0)


def _least_mean(values: Floats, caps: Floats) -> Floats:
    """The least weighted mean along the first axis, with no weight above its cap."""
    if len(values) == 2:
        return np.minimum(values[0], values[1])
    order = values.argsort(axis=0)
    values = np.take_along_axis(values, order, axis=0)
    left_over = np.maximum(1 - np.take_along_axis(np.broadcast_to(caps, order.shape), order, axis=0).cumsum(axis=0), 0)
    steps = np.diff(values, axis=0)
    return values[0] + (steps * np.where(left_over[:-1] > 1e-15, left_over[:-1], 0)).sum(axis=0)
