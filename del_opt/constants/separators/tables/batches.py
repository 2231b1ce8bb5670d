"""The lift of one pair under factored dynamics, as a function of its own free rows (Result 30).

With h averaged over the pair's other factors, p·h is linear in the law of each factor. So it is given by a tensor with
one axis for each use of a free row. Pairs whose tensors have one shape are worked on together, along the last axis.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Floats, Ints
from del_opt._support.cutoff import check_time
from del_opt.episodic.factored_structure import tables_of
from del_opt.formulations.question import Question
from del_opt.structures.products import NONE
from del_opt.structures.tables import Tables

_ENTRIES_AT_ONCE = 2**17


class Slot(NamedTuple):
    """The place of one free row in a tensor: it has so many `uses` as axes side by side, each of this `size`."""

    size: int
    uses: int


@dataclass(frozen=True, eq=False)
class Batch:
    slots: tuple[Slot, ...]
    """The first is the one that a bound takes exactly: the largest of those with one use."""
    pairs: Ints
    rows: Ints
    """(slots, pairs)."""
    rises: Floats
    """(tensor, pairs): how much p·h rises if each factor is sure to take these values. It is symmetric in each slot."""
    needs: Floats
    """The least that the gaps can be."""

    def __len__(self) -> int:
        return len(self.pairs)

    def at(self, places: Ints | slice) -> "Batch":
        fields = {name: getattr(self, name)[..., places] for name in ("pairs", "rows", "rises", "needs")}
        return replace(self, **fields)

    @property
    def axes(self) -> list[tuple[int, int]]:
        """The slot and the size of each."""
        return [(place, slot.size) for place, slot in enumerate(self.slots) for _ in range(slot.uses)]


@dataclass(frozen=True, eq=False)
class TableLifts:
    question: Question
    pairs: Ints

    @cached_property
    def tables(self) -> Tables:
        return tables_of(self.question.mdp, self.question.structure, self.question.gaps == 0)

    @cached_property
    def batches(self) -> list[Batch]:
        """They leave out the pairs that cannot pass their targets by more than rounding."""
        by_shape = defaultdict(list)
        for batch in self._by_pattern():
            cannot_pass = self._rooms(batch) <= self.question.rounding.tolerances[batch.pairs]
            by_shape[batch.slots].append(batch.at(np.flatnonzero(~cannot_pass)))
        batches = []
        for slots, parts in sorted(by_shape.items()):
            columns = zip(*((each.pairs, each.rows, each.rises, each.needs) for each in parts), strict=True)
            whole = Batch(slots, *(np.concatenate(column, axis=-1) for column in columns))
            step = 1 + _ENTRIES_AT_ONCE // (len(whole.rises) + self.n_rewards)
            batches += [
                whole.at(np.arange(start, min(start + step, len(whole)))) for start in range(0, len(whole), step)
            ]
        return batches

    @property
    def n_rewards(self) -> int:
        """How many groups' rewards one lift can change."""
        span = self.tables.rewards.span
        return 1 if span is None else len(span)

    @cached_property
    def heights(self) -> Floats:
        """h by layer and tuple of factors. Where no MDP of the structure leads, any value will do."""
        arrivals = self.tables.factoring.arrivals
        heights = self.question.plan.heights
        return np.where(arrivals == NONE, heights.min(), heights[arrivals])

    def _by_pattern(self) -> Iterator[Batch]:
        """A *pattern* has, for each factor, the first factor with the same free row; or NONE if its row is known."""
        labels = self.tables.factoring.labels[self.pairs]
        is_free = np.append(self.tables.is_free, False)[labels]
        patterns = np.where(is_free, (labels[:, :, None] == labels[:, None]).argmax(axis=2), NONE)
        distinct, numbers, counts = np.unique(patterns, axis=0, return_inverse=True, return_counts=True)
        in_order = self.pairs[np.argsort(numbers.ravel(), kind="stable")]
        for pattern, pairs in zip(distinct, np.split(in_order, np.cumsum(counts)[:-1]), strict=False):
            check_time()
            for block in self.tables.factoring.in_blocks(pairs):
                yield self._batch(pattern, block)

    def _batch(self, pattern: Ints, pairs: Ints) -> Batch:
        factoring = self.tables.factoring
        sizes = factoring.sizes
        labels = factoring.labels[pairs]
        needs = self.question.targets.least_gaps[pairs]
        firsts, uses = np.unique(pattern[pattern != NONE], return_counts=True)
        if not len(firsts):
            return Batch((), pairs, labels[:, :0].T, np.zeros((1, len(pairs))), needs)
        order = np.lexsort((-np.array(sizes)[firsts], uses))
        slots = tuple(
            Slot(sizes[first], count) for first, count in zip(firsts[order], uses[order].tolist(), strict=True)
        )
        free = [factor for first in firsts[order] for factor in np.flatnonzero(pattern == first).tolist()]
        known = [factor for factor in np.flatnonzero(pattern == NONE).tolist() if sizes[factor] > 1]

        def mean_over(factors: list[int], values: Floats) -> Floats:
            for factor in factors:
                law = self.tables.chances[labels[:, factor], None, : sizes[factor]]
                values = (law @ values.reshape(len(pairs), sizes[factor], -1))[:, 0]
            return values

        states = np.arange(prod(sizes)).reshape([size for size in sizes if size > 1])
        reordered = states.transpose(np.argsort(np.argsort(known + free))).ravel()
        own_heights = self.question.plan.heights[pairs // self.question.mdp.n_actions]
        steps = mean_over(known, self.heights[:, reordered][factoring.layers[pairs]] - own_heights[:, None])
        rises = factoring.weight * (steps - mean_over(free, steps)).T
        return Batch(slots, pairs, labels[:, firsts[order]].T, _symmetric(rises, slots), needs)

    def rooms(self) -> Floats:
        """The most by which each of `pairs` can pass its target."""
        rooms = np.zeros(len(self.question.gaps))
        for batch in self._by_pattern():
            rooms[batch.pairs] = self._rooms(batch)
        return rooms[self.pairs]

    def _rooms(self, batch: Batch) -> Floats:
        """A function that is linear in each law is greatest where each law is sure of one value."""
        greatest = batch.rises
        for slot, size in batch.axes:
            is_open = self.tables.is_open[batch.rows[slot], :size].T[:, None]
            greatest = np.where(is_open, greatest.reshape(size, -1, len(batch)), -np.inf).max(axis=0)
        return greatest[0] + self.reward_rooms(batch.pairs) - batch.needs

    def reward_rooms(self, pairs: Ints) -> Floats:
        rewards = self.tables.rewards
        groups = rewards.group_of[pairs]
        return np.where(rewards.is_free[groups], self.question.mdp.reward_model.high - rewards.means[groups], 0)


def _symmetric(rises: Floats, slots: tuple[Slot, ...]) -> Floats:
    """The mean over all orders of each slot's axes, which is the same function of the slot's one law."""
    tensor = rises.reshape(*(slot.size for slot in slots for _ in range(slot.uses)), -1)
    start = 0
    for slot in slots:
        for last in range(start + 1, start + slot.uses):
            tensor = sum(tensor.swapaxes(axis, last) for axis in range(start, last + 1)) / (last + 1 - start)  # type: ignore[assignment]
        start += slot.uses
    return np.ascontiguousarray(tensor.reshape(rises.shape))
