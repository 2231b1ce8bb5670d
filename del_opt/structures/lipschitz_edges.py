"""The Lipschitz constraints between two pairs, as families that a solver adds when they are broken."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Bools, Floats, Ints
from del_opt._support.compiled import compiled
from del_opt.model.mdp import MDP
from del_opt.structures.membership import membership_tol, reward_units
from del_opt.structures.region import AT_MOST, EQUAL, Region, differences, reward_coordinates, row_coordinates

_BROKEN = 1e-12
_NEAREST = 4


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
    """The edges (first, second) between pairs that can bind and do not follow from shorter ones."""

    def __init__(self, mdp: MDP, limits: Floats, idle_from: float, units: Floats) -> None:
        self.mdp = mdp
        self.base = mdp.dense_kernel(), mdp.rewards.ravel()
        both = np.outer(mdp.available, mdp.available)
        limits = np.where(both & (limits < idle_from), limits, np.inf)
        self.first, self.second = np.nonzero(_essential(limits))
        self.count = len(self.first)
        self.limits = limits[self.first, self.second]
        self.units = np.maximum(units[self.first], units[self.second])
        # Where rounding puts φ just outside an edge, the edge gives way.
        own = self.lengths(*self.base)
        within_rounding = own <= self.limits + membership_tol(mdp) * self.units
        grazed = (own > self.limits) & within_rounding & (self.limits > 0)
        self.limits[grazed] = own[grazed]
        self.allowed = np.where(within_rounding, np.maximum(own, self.limits), self.limits)

    def lengths(self, rows: Floats, means: Floats) -> Floats:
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
        # A chain of short edges would break one link a solve, so take the links that a stretch implies too.
        pulled = self.stretched(rows, means)
        links = np.flatnonzero(pulled[self.first] & pulled[self.second] & ~active)
        return np.union1d(self._best_at_each_pair(broken, -excess), self._best_at_each_pair(links, self.limits))

    def _best_at_each_pair(self, edges: Ints, keys: Floats) -> Ints:
        ends = np.concatenate([self.first[edges], self.second[edges]])
        edges = np.tile(edges, 2)
        order = np.lexsort((keys[edges], ends))
        ranks = np.arange(len(order)) - np.searchsorted(ends[order], ends[order])
        return edges[order][ranks < _NEAREST]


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
        first, second = (reward_coordinates(self.mdp, ends[members]) for ends in (self.first, self.second))
        matrix = differences(self.mdp, first, second) / self.mdp.reward_model.unit
        limits = self.limits[members]
        apart = limits > 0
        both_ways = sparse.vstack([matrix[apart], -matrix[apart]], format="csr")
        return Region.intersection(
            [Region.linear(both_ways, AT_MOST, np.tile(limits[apart], 2)), Region.linear(matrix[~apart], EQUAL)]
        )

    def limit_prices(self, members: Ints, multipliers: Floats) -> tuple[Floats, int]:
        apart = self.limits[members] > 0
        prices = np.zeros(len(members))
        prices[apart] = multipliers[: 2 * apart.sum()].reshape(2, -1).sum(axis=0)
        return prices, len(members) + apart.sum()


class TransitionEdges(Edges):
    def __init__(self, mdp: MDP, limits: Floats) -> None:
        self.all_limits = limits
        super().__init__(mdp, limits, widest_distances(mdp).transitions, np.ones(len(limits)))

    def lengths(self, rows: Floats, means: Floats) -> Floats:
        return _l1_lengths(np.array(rows), self.first, self.second)

    def stretched(self, rows: Floats, means: Floats) -> Bools:
        available = self.mdp.available.ravel()
        first, second = np.nonzero(np.triu(np.outer(available, available) & (self.all_limits < 2), 1))
        too_far = _l1_lengths(np.array(rows), first, second) > self.all_limits[first, second] + _BROKEN
        return np.bincount(np.concatenate([first[too_far], second[too_far]]), minlength=len(rows)) > 0

    def region(self, members: Ints) -> Region:
        """Two laws differ in L1 by twice their positive differences, which the helper variables bound."""
        apart = self.limits[members] > 0
        excess, same = (
            differences(self.mdp, *(row_coordinates(self.mdp, ends[some]) for ends in (self.first, self.second)))
            for some in (members[apart], members[~apart])
        )
        halves = self.limits[members[apart]] / 2
        size = excess.shape[0]
        n_states = self.mdp.n_states
        minus_identity = -sparse.eye_array(size, format="csr")
        totals = sparse.csr_array(
            (np.ones(size), np.arange(size), n_states * np.arange(len(halves) + 1)), shape=(len(halves), size)
        )
        bounded = Region(
            sparse.vstack([excess, sparse.csr_array((size + len(halves), excess.shape[1]))], format="csr"),
            sparse.vstack([minus_identity, minus_identity, totals], format="csr"),
            np.concatenate([np.zeros(2 * size), halves]),
            np.full(2 * size + len(halves), AT_MOST),
            (),
            np.repeat(halves, n_states),
            np.maximum(self.base[0][self.first[members[apart]]] - self.base[0][self.second[members[apart]]], 0).ravel(),
        )
        return Region.intersection([bounded, Region.linear(same, EQUAL)])

    def limit_prices(self, members: Ints, multipliers: Floats) -> tuple[Floats, int]:
        apart = self.limits[members] > 0
        prices = np.zeros(len(members))
        n_states = self.mdp.n_states
        prices[apart] = multipliers[2 * n_states * apart.sum() :][: apart.sum()] / 2
        return prices, n_states * len(members) + (n_states + 1) * apart.sum()


@compiled()
def _essential(limits: Floats) -> Bools:
    """The finite edges i < j that no two strictly shorter ones imply. At ℓ = 0 equal ones would in a circle."""
    essential = np.zeros(limits.shape, dtype=np.bool_)
    for i in range(len(limits)):
        for j in range(i + 1, len(limits)):
            direct = limits[i, j]
            essential[i, j] = np.isfinite(direct)
            for k in range(len(limits) if essential[i, j] else 0):
                if max(limits[i, k], limits[j, k]) < direct and limits[i, k] + limits[j, k] <= direct * (1 + 1e-14):
                    essential[i, j] = False
                    break
    return essential


@compiled(fastmath={"reassoc"})
def _l1_lengths(rows: Floats, first: Ints, second: Ints) -> Floats:
    lengths = np.zeros(len(first))
    for edge in range(len(first)):
        for state in range(rows.shape[1]):
            lengths[edge] += abs(rows[first[edge], state] - rows[second[edge], state])
    return lengths
