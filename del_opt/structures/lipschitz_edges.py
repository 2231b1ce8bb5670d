"""The Lipschitz constraints between two pairs, as families that a solver adds when they are broken."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Bools, Floats, Ints, ranks_within
from del_opt._support.compiled import compiled
from del_opt.model.mdp import MDP
from del_opt.structures.membership import membership_tol, reward_units
from del_opt.structures.region import AT_MOST, EQUAL, Region, differences, reward_coordinates, row_coordinates

_BROKEN = 1e-12  # a smaller excess is rounding
_NEAREST = 4  # edges to add at each pair in one round


def reward_edge_units(mdp: MDP, means: Floats) -> Floats:
    """`reward_units`, in the units of the Lipschitz constants."""
    return reward_units(mdp, means) / mdp.reward_model.unit


class Widest(NamedTuple):
    rewards: float
    transitions: float


def widest_distances(mdp: MDP) -> Widest:
    """How far apart any two laws can be. An ℓ of this size or more restricts nothing."""
    return Widest(rewards=1.0 if mdp.reward_model.bounded else np.inf, transitions=2.0)


class Edges:
    """The constraints between two pairs (first, second) that can bind, and that do not follow from shorter ones."""

    def __init__(self, mdp: MDP, limits: Floats, idle_from: float, units: Floats) -> None:
        self.mdp = mdp
        self.base = mdp.dense_kernel(), mdp.rewards.ravel()
        both = np.outer(mdp.available, mdp.available)
        limits = np.where(both & (limits < idle_from), limits, np.inf)
        self.first, self.second = np.nonzero(_essential(limits))
        self.count = len(self.first)
        self.limits = limits[self.first, self.second]
        self.units = np.maximum(units[self.first], units[self.second])

        # Where rounding puts φ just beyond a limit, the limit is raised to hold it.
        own = self.lengths(*self.base)
        within_rounding = own <= self.limits + membership_tol(mdp) * self.units
        grazed = (own > self.limits) & within_rounding & (self.limits > 0)
        self.limits[grazed] = own[grazed]
        self.allowed = np.where(within_rounding, np.maximum(own, self.limits), self.limits)

    def lengths(self, rows: Floats, means: Floats) -> Floats:
        """How far apart ψ puts the two ends of each edge."""
        raise NotImplementedError

    def stretched(self, rows: Floats, means: Floats) -> Bools:
        """The pairs that are too far from some pair that has moved."""
        raise NotImplementedError

    def limit_prices(self, members: Ints, multipliers: Floats) -> tuple[Floats, int]:
        """The multiplier of each member's ℓ, given those of the rows of `region` and after; and the rows' count."""
        raise NotImplementedError

    def wanted(self, rows: Floats, means: Floats, active: Bools) -> Ints:
        excess = np.where(active, 0, self.lengths(rows, means) - self.allowed)
        broken = np.flatnonzero(excess > _BROKEN * self.units)
        if not broken.size:
            return broken
        # Along a chain of short edges, each solve would break only the next one. So add the edges between all
        # pairs that are too far from another.
        pulled = self.stretched(rows, means)
        links = np.flatnonzero(pulled[self.first] & pulled[self.second] & ~active)
        most_broken = self._best_at_each_pair(broken, -excess)
        shortest_links = self._best_at_each_pair(links, self.limits)
        return np.union1d(most_broken, shortest_links)

    def _best_at_each_pair(self, edges: Ints, keys: Floats) -> Ints:
        """Of the edges that end at each pair, the few with the least keys."""
        ends = np.concatenate([self.first[edges], self.second[edges]])
        edges = np.tile(edges, 2)
        order = np.lexsort((keys[edges], ends))
        return edges[order][ranks_within(ends[order]) < _NEAREST]


class RewardEdges(Edges):
    def __init__(self, mdp: MDP, limits: Floats) -> None:
        self.all_limits = limits
        super().__init__(mdp, limits, widest_distances(mdp).rewards, reward_edge_units(mdp, mdp.rewards))

    def lengths(self, rows: Floats, means: Floats) -> Floats:
        return np.abs(means[self.first] - means[self.second]) / self.mdp.reward_model.unit

    def stretched(self, rows: Floats, means: Floats) -> Bools:
        allowed = self.all_limits + _BROKEN * reward_edge_units(self.mdp, means)
        too_far = np.abs(means[:, None] - means) / self.mdp.reward_model.unit > allowed
        return too_far[self.mdp.available.ravel()].sum(axis=0) > 0

    def region(self, members: Ints) -> Region:
        """−ℓ ≤ r(first) − r(second) ≤ ℓ, which is one equality where ℓ = 0."""
        first = reward_coordinates(self.mdp, self.first[members])
        second = reward_coordinates(self.mdp, self.second[members])
        matrix = differences(self.mdp, first, second) / self.mdp.reward_model.unit
        limits = self.limits[members]
        apart = limits > 0
        both_ways = sparse.vstack([matrix[apart], -matrix[apart]], format="csr")
        bounded = Region.linear(both_ways, AT_MOST, np.tile(limits[apart], 2))
        equal = Region.linear(matrix[~apart], EQUAL)
        return Region.intersection([bounded, equal])

    def limit_prices(self, members: Ints, multipliers: Floats) -> tuple[Floats, int]:
        apart = self.limits[members] > 0
        n_apart = apart.sum()
        both_ways = multipliers[: 2 * n_apart].reshape(2, -1)
        prices = np.zeros(len(members))
        prices[apart] = both_ways.sum(axis=0)
        return prices, len(members) + n_apart


class TransitionEdges(Edges):
    def __init__(self, mdp: MDP, limits: Floats) -> None:
        self.all_limits = limits
        super().__init__(mdp, limits, widest_distances(mdp).transitions, np.ones(len(limits)))

    def lengths(self, rows: Floats, means: Floats) -> Floats:
        return _l1_lengths(np.array(rows), self.first, self.second)

    def stretched(self, rows: Floats, means: Floats) -> Bools:
        available = self.mdp.available.ravel()
        can_bind = np.outer(available, available) & (self.all_limits < 2)
        first, second = np.nonzero(np.triu(can_bind, 1))
        too_far = _l1_lengths(np.array(rows), first, second) > self.all_limits[first, second] + _BROKEN
        return np.bincount(np.concatenate([first[too_far], second[too_far]]), minlength=len(rows)) > 0

    def region(self, members: Ints) -> Region:
        """‖p(·|first) − p(·|second)‖₁ ≤ ℓ, which makes the two laws equal where ℓ = 0."""
        apart = self.limits[members] > 0
        bounded = self._within_limits(members[apart])
        equal = Region.linear(self._differences(members[~apart]), EQUAL)
        return Region.intersection([bounded, equal])

    def _differences(self, edges: Ints) -> sparse.csr_array:
        """A row p(y|first) − p(y|second) for each edge and next state y."""
        first = row_coordinates(self.mdp, self.first[edges])
        second = row_coordinates(self.mdp, self.second[edges])
        return differences(self.mdp, first, second)

    def _within_limits(self, edges: Ints) -> Region:
        """Two laws differ in L1 by twice their positive differences, which the helper variables z bound.

        The three blocks of rows are p(y|first) − p(y|second) ≤ z(y), then 0 ≤ z(y), then Σ z(y) ≤ ℓ/2.
        """
        n_states = self.mdp.n_states
        n_edges = len(edges)
        n_helpers = n_edges * n_states
        halves = self.limits[edges] / 2

        excess = self._differences(edges)
        no_coordinates = sparse.csr_array((n_helpers + n_edges, excess.shape[1]))
        minus_identity = -sparse.eye_array(n_helpers, format="csr")
        row_starts = n_states * np.arange(n_edges + 1)
        totals = sparse.csr_array((np.ones(n_helpers), np.arange(n_helpers), row_starts), shape=(n_edges, n_helpers))

        own_rows, _ = self.base
        own_excess = own_rows[self.first[edges]] - own_rows[self.second[edges]]
        return Region(
            matrix=sparse.vstack([excess, no_coordinates], format="csr"),
            helpers=sparse.vstack([minus_identity, minus_identity, totals], format="csr"),
            bound=np.concatenate([np.zeros(2 * n_helpers), halves]),
            cone_of=np.full(2 * n_helpers + n_edges, AT_MOST),
            cones=(),
            helper_cap=np.repeat(halves, n_states),
            helper_start=np.maximum(own_excess, 0).ravel(),
        )

    def limit_prices(self, members: Ints, multipliers: Floats) -> tuple[Floats, int]:
        n_states = self.mdp.n_states
        apart = self.limits[members] > 0
        n_apart = apart.sum()
        first_total = 2 * n_states * n_apart  # only the rows Σ z(y) ≤ ℓ/2 hold ℓ
        prices = np.zeros(len(members))
        prices[apart] = multipliers[first_total : first_total + n_apart] / 2
        return prices, n_states * len(members) + (n_states + 1) * n_apart


@compiled(light=True)
def _essential(limits: Floats) -> Bools:
    """The finite edges i < j that no two strictly shorter ones imply. Edges of length 0 would imply each other."""
    essential = np.zeros(limits.shape, dtype=np.bool_)
    for i in range(len(limits)):
        for j in range(i + 1, len(limits)):
            direct = limits[i, j]
            if not np.isfinite(direct):
                continue
            essential[i, j] = True
            for k in range(len(limits)):
                if max(limits[i, k], limits[j, k]) < direct and limits[i, k] + limits[j, k] <= direct * (1 + 1e-14):
                    essential[i, j] = False
                    break
    return essential


@compiled(light=True, reorders="rows")
def _l1_lengths(rows: Floats, first: Ints, second: Ints) -> Floats:
    lengths = np.zeros(len(first))
    for edge in range(len(first)):
        for state in range(rows.shape[1]):
            lengths[edge] += abs(rows[first[edge], state] - rows[second[edge], state])
    return lengths
