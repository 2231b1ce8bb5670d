"""What all the subproblems of a Lipschitz question share: which laws may move, and how near the pairs are."""

from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Bools, Floats, Ints
from del_opt._support.size_limits import require_within
from del_opt.formulations.cones.alternatives import cone_form
from del_opt.formulations.question import Question
from del_opt.model.validation import FLOAT64
from del_opt.structures.lipschitz_nearby import DistanceRows

_SAME_TO_DIGITS = 11
_FEW_PAIRS = 1_000


class NeighbourRewards(NamedTuple):
    """When the first of `pairs` gains t in reward, each must gain t − slack. That is all that the edges ask."""

    pairs: Ints
    slacks: Floats
    cap: float
    """The t at which a reward that may not change would have to rise. It is inf if there is none within reach."""
    parents: Ints
    """For every pair of the MDP that is within reach, the one before it on its path."""
    capping: int
    """The pair that sets the cap."""


class Clusters(NamedTuple):
    """Next states that one variable stands for. A change in its chance is spread over them in fixed shares."""

    of_states: Ints
    shares: Floats
    leaders: Ints
    """The state of greatest h in each."""


class Surroundings:
    """For a question whose structure `has_only_edges`."""

    def __init__(self, question: Question) -> None:
        mdp = question.mdp
        self.reward_form = cone_form(mdp.reward_model, question.structure)
        remedy = "The method 'envelope', or Unstructured(), gives an upper estimate far faster."
        require_within("lipschitz_entries", mdp.available.size * mdp.n_states, remedy)
        self.question = question
        self.distances = DistanceRows(question.structure, *mdp.available.shape, keep=mdp.available.size <= _FEW_PAIRS)
        self.rows = mdp.dense_kernel()
        self.means = mdp.rewards.ravel()
        self.available = mdp.available.ravel()
        self.heights = question.plan.heights
        self.farthest = 1e3 * (np.ptp(self.means) + question.plan.span)
        """How far a normal mean is taken to be able to move, in a proof that a pair cannot pass its target."""

        freedom = question.structure.freedom
        movable = question.plan.suboptimal.ravel()
        self.free_means = movable & freedom.rewards
        self.free_rows = movable[:, None] & freedom.transitions & (freedom.support | (self.rows > 0))
        if question.scope is not None:
            self.free_means &= question.scope.rewards
            self.free_rows &= question.scope.free_entries()
        self.free_rows &= (self.free_rows & (self.rows > 0)).any(axis=1, keepdims=True)  # Zeros cannot move alone.
        self._clusters = self._alike_states()

    def neighbour_rewards(self, pair: int, reach: float) -> NeighbourRewards:
        """The shortest paths from `pair`, where an edge is as long as its reward may rise before the edge binds."""
        unit = self.question.mdp.reward_model.unit
        slacks = np.full(len(self.means), np.inf)
        slacks[pair] = 0
        parents = np.full(len(slacks), pair)
        rounding = 64 * FLOAT64 * (abs(self.means[pair]) + reach)
        fresh = np.array([pair] if self.free_means[pair] else [], dtype=np.int64)
        while len(fresh):
            lengths = unit * self.distances(fresh).rewards - (self.means[fresh, None] - self.means)
            paths = slacks[fresh, None] + np.maximum(lengths, 0)  # What rounding makes φ miss by is forgiven.
            shortest = paths.min(axis=0)
            within = min(reach, slacks.min(initial=np.inf, where=~self.free_means))
            shorter = self.available & (shortest < np.minimum(within, slacks - rounding))
            slacks[shorter] = shortest[shorter]
            parents[shorter] = fresh[paths[:, shorter].argmin(axis=0)]
            fresh = np.flatnonzero(shorter & self.free_means)

        of_pinned = np.where(self.free_means, np.inf, slacks)
        capping = int(of_pinned.argmin())
        cap = float(of_pinned[capping])
        others = np.flatnonzero(slacks < cap)
        pairs = np.append(pair, others[others != pair])
        return NeighbourRewards(pairs, slacks[pairs], cap, parents, capping)

    def clusters(self, nodes: Ints) -> Clusters:
        """Those for the rows of `nodes`. Of the states that none of them leads to, only the best is of any use."""
        unreached = ~self.rows[nodes].any(axis=0)
        if not unreached.any():
            return self._clusters
        free = self.free_rows[nodes]
        moving = free.any(axis=1)
        spare = np.flatnonzero(unreached & (free[moving].all(axis=0) | ~free[0].any()) & free.any(axis=0))
        useless = unreached & ~free.any(axis=0)
        if len(spare) < 2 and not useless.any():
            return self._clusters
        labels = self._clusters.of_states.copy()
        shares = self._clusters.shares.copy()
        if len(spare):
            best = spare[self.heights[spare].argmax()]
            labels[spare] = len(labels)
            shares[spare] = spare == best
        labels[useless] = len(labels) + 1
        return self._clusters_of(labels, shares)

    def _alike_states(self) -> Clusters:
        """States of one h, to which all pairs lead in one proportion, are one state to a nearest model.

        They are told by random projections. A wrong guess costs accuracy, and cannot make either end wrong.
        """
        totals = self.rows.sum(axis=0)
        probes = np.random.default_rng(0).uniform(size=(2, len(self.rows)))
        of_chances = probes @ self.rows / np.where(totals > 0, totals, 1)
        of_heights = (self.heights - self.heights.min()) / (np.ptp(self.heights) or 1)
        signatures = np.vstack([of_heights, of_chances, probes[0] @ self.free_rows / len(self.rows)])
        labels = np.unique(signatures.round(_SAME_TO_DIGITS), axis=1, return_inverse=True)[1].ravel()
        sizes = np.where(totals > 0, totals, 1)
        return self._clusters_of(labels, sizes / np.bincount(labels, sizes)[labels])

    def _clusters_of(self, labels: Ints, shares: Floats) -> Clusters:
        highest_first = np.argsort(-self.heights)
        _, firsts, numbers = np.unique(labels[highest_first], return_index=True, return_inverse=True)
        of_states = np.empty(len(labels), np.int64)
        of_states[highest_first] = numbers
        return Clusters(of_states, shares, highest_first[firsts])

    def by_cluster(self, nodes: Ints, clusters: Clusters) -> tuple[Floats, Bools]:
        """The rows of `nodes` over the clusters, and which of their chances may change."""
        count = len(clusters.leaders)
        places = np.arange(len(nodes))[:, None] * count + clusters.of_states
        chances = np.bincount(places.ravel(), self.rows[nodes].ravel()).reshape(-1, count)
        free = np.bincount(places.ravel(), self.free_rows[nodes].ravel()).reshape(-1, count) > 0
        return chances.astype(np.float64, copy=False), free
