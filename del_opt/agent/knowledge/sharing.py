"""Samples that pairs have in common because they have one law: tied pairs, and the stages of a stationary problem."""

from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Bools, Ints, entry_rows, totals_by
from del_opt.agent.estimation.counts import SeenOutcomes, Statistics
from del_opt.episodic.layout import NONE
from del_opt.episodic.loop_structure import LoopStructure
from del_opt.structures.base import Structure


class Sharing(NamedTuple):
    """The pairs of a group have one law, once each next state of a loop is read as its state in the base MDP."""

    groups: Ints
    shows_row: Bools
    next_layers: Ints
    """These three are flat over pairs."""
    places: Ints
    """For each state, its state in the base MDP."""
    states: Ints
    """For each stage and base state, the state of the loop."""

    @classmethod
    def of(cls, structure: Structure, available: Bools) -> "Sharing | None":
        if isinstance(structure, LoopStructure) and structure.links_stages:
            layout = structure.problem.layout
            alone = structure.groups.max() + 1 + np.arange(available.size)
            groups = np.where(structure.groups == NONE, alone, structure.groups)
            return cls(groups, layout.shows_row, layout.pair_next_layers, layout.base_states, layout.positions)
        classes = structure.classes(*available.shape)
        if classes is None:
            return None
        states = np.arange(len(available))
        return cls(classes, available.ravel(), np.zeros(available.size, np.int64), states, states[None])

    def shared(self, stats: Statistics, available: Bools) -> Statistics:
        """The statistics in which each pair has all the samples of its group."""
        counts, reward_sums = (
            totals_by(self.groups, table.ravel())[self.groups].reshape(table.shape) * available
            for table in (stats.counts, stats.reward_sums)
        )
        own = stats.seen.taken(self.shows_row[stats.seen.pairs])
        rewards, reward_numbers = np.unique(own.rewards, return_inverse=True)
        sizes = (self.groups.max() + 1, self.states.shape[1], max(len(rewards), 1))
        keys = np.ravel_multi_index((self.groups[own.pairs], self.places[own.next_states], reward_numbers), sizes)
        keys, merged = np.unique(keys, return_inverse=True)
        groups, places, reward_numbers = np.unravel_index(keys, sizes)
        weights = totals_by(merged, own.weights, len(keys))

        # Each pair gets a copy of its group's outcomes.
        starts = np.searchsorted(groups, self.groups)
        lengths = (np.searchsorted(groups, self.groups, side="right") - starts) * self.shows_row
        indptr = np.append(0, np.cumsum(lengths))
        pairs = entry_rows(indptr).astype(np.int64)
        sources = starts[pairs] + np.arange(len(pairs)) - indptr[pairs]
        next_states = self.states[self.next_layers[pairs], places[sources]]
        copies = SeenOutcomes(
            pairs, next_states, rewards[reward_numbers[sources]], np.zeros_like(pairs), weights[sources]
        )
        return Statistics.of(counts, reward_sums, copies.taken(next_states != NONE))
