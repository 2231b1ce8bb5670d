"""The nearest-confusing-model programme of one pair under Lipschitz constraints, on the rows of a few neighbours.

Leaving out nodes and edges, and clustering next states, can only lower the least Σ η KL. So the multipliers of this
programme give a lower estimate of f_j, and its solution is a confusing MDP as soon as it breaks no edge of the whole.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from del_opt._support.arrays import Bools, Floats, Ints
from del_opt.divergences.witness import Witness
from del_opt.formulations.cones.half_space import HalfSpace, reward_laws, row_laws
from del_opt.formulations.cones.surroundings import Clusters, NeighbourRewards, Surroundings
from del_opt.model.validation import FLOAT64
from del_opt.solvers.neighbourhoods.path import Iterate
from del_opt.solvers.neighbourhoods.problem import Problem

REACH = 1.1  # gaps: no nearest model raises a reward by more
_FIRST_NODES = 4
_LEAST_BUDGET = 1e-9  # of a typical move: the solver needs an interior, even where ℓ = 0


class Change(NamedTuple):
    """A confusing MDP in few numbers: the new chances of the clusters in some rows, and some new means."""

    old: Floats
    free: Bools
    """φ's rows, and which of their chances may change. All changes share these two."""
    nodes: Ints
    clusters: Clusters
    chances: Floats
    paying: Ints
    means: Floats

    def node_rows(self) -> Floats:
        old = self.old[self.nodes]
        free = self.free[self.nodes]
        spread = np.where(free, self.chances[:, self.clusters.of_states] * self.clusters.shares, 0)
        totals = np.maximum(spread.sum(axis=1, keepdims=True), 1e-300)
        return np.where(free, spread * (old.sum(axis=1, keepdims=True, where=free) / totals), old)

    def rows_of(self, pairs: Ints) -> Floats:
        """`pairs` rise, and hold all the nodes that can move."""
        moving = self.free[self.nodes].any(axis=1)
        rows = self.old[pairs]
        rows[np.searchsorted(pairs, self.nodes[moving])] = self.node_rows()[moving]
        return rows

    def witness(self, old_means: Floats) -> Witness:
        """It makes its rows at each use, since those of all a search's witnesses would not fit in memory."""
        pairs = np.union1d(self.nodes[self.free[self.nodes].any(axis=1)], self.paying)
        means = old_means[pairs]
        means[np.searchsorted(pairs, self.paying)] = self.means
        rows: Any = partial(self.rows_of, pairs)
        return Witness(int(self.nodes[0]), pairs, rows, means)


class Multipliers(NamedTuple):
    """In the MDP's own units."""

    price: float
    """That of the lift."""
    edges: Floats
    """Those of each edge's differences, as (edges, clusters), with a least of 0 in each row."""
    paths: Floats
    """That of the cap, and then those of the neighbours' rewards."""


class Neighbourhood:
    """`nodes` are the pairs whose rows it holds, the lifted one first. `edges` join places in `nodes`, higher first."""

    def __init__(self, space: Surroundings, rewards: NeighbourRewards, nodes: Ints, edges: Ints) -> None:
        self.space = space
        self.rewards = rewards
        self.nodes = nodes
        self.edges = edges
        self.limits = space.distances(nodes).transitions
        """ℓ_p from each node to every pair."""
        self.clusters = space.clusters(nodes)
        self.chances, self.free = space.by_cluster(nodes, self.clusters)

        pair = nodes[0]
        self._gap = float(space.question.gaps[pair])
        self._steps = space.heights[self.clusters.leaders] - space.rows[pair] @ space.heights
        self._differences = self.chances[edges[:, 0]] - self.chances[edges[:, 1]]
        self._excesses = np.maximum(self._differences, 0)
        # Where rounding puts φ just outside an edge, the edge gives way.
        self._budgets = np.maximum(self.limits[edges[:, 0], nodes[edges[:, 1]]] / 2, self._excesses.sum(axis=1))

        form = space.reward_form
        self._unit = form.width or max(form.sigma, self._gap)
        sides = [side.chance(space.means[rewards.pairs]) for side in form.sides]
        self._sides = np.concatenate(sides) if sides else np.ones(2 * len(rewards.pairs))

    def posed(self, weights: Floats, margin: float) -> tuple[Problem, Iterate]:
        """The programme with the lift raised by `margin`, and a point to start from: φ, moved off its bounds."""
        rewards = self.rewards
        sigma = self.space.reward_form.sigma
        of_nodes = weights[self.nodes]
        of_rewards = weights[rewards.pairs]
        n_edges, n_clusters = self._differences.shape
        move = min(1.0, self._gap / (np.ptp(self._steps) + self._unit))

        chances = np.where(self.free, self.chances, 1).ravel()
        paths = np.append(min(rewards.cap, 2 * REACH * self._gap), rewards.slacks[1:]) / self._unit
        lift = -(self._gap + margin) / self._unit
        no_bounds = np.zeros(self._differences.size)
        budgets = np.maximum(self._budgets, _LEAST_BUDGET * move)
        constants = np.concatenate(
            [chances, -self._differences.ravel(), no_bounds, self._sides, paths, budgets, [lift]]
        )
        logarithms = np.zeros(len(constants))
        logarithms[: len(chances)] = chances * np.repeat(of_nodes, n_clusters)
        first_side = len(chances) + 2 * len(no_bounds)
        logarithms[first_side : first_side + len(self._sides)] = self._sides * np.tile(of_rewards, 2)
        curvatures = of_rewards * (self._unit / sigma) ** 2 if sigma else np.zeros(len(of_rewards))
        problem = Problem(
            self.free, self.edges, self._steps / self._unit, float(not sigma), curvatures, constants, logarithms
        )

        # The rows with an entry for each cluster share one move, and one part of the duality gap.
        by_cluster = move / n_clusters
        bounds = self._excesses.ravel() + by_cluster
        point = np.concatenate([np.zeros(len(chances)), bounds, np.zeros(len(of_rewards))])
        slacks = constants.copy()
        slacks[len(chances) : first_side] += np.tile(bounds, 2)
        slacks[-1 - n_edges : -1] -= self._excesses.sum(axis=1)
        least = np.full(len(slacks), move)
        least[:first_side] = by_cluster
        slacks = np.where(logarithms > least / move, slacks, np.maximum(slacks, least))
        products = np.maximum(logarithms, least / move)
        return problem, Iterate(point, slacks, np.append(products / slacks, -of_nodes))

    def multipliers(self, solved: Iterate) -> Multipliers:
        first_edge = self.chances.size
        edges = solved.multipliers[first_edge : first_edge + self._differences.size].reshape(self._differences.shape)
        first_budget = len(solved.slacks) - 1 - len(self.edges)
        paths = solved.multipliers[first_budget - len(self.rewards.pairs) : first_budget] / self._unit
        if self.rewards.cap == np.inf:  # The cap was only there to keep the solver near.
            paths[0] = 0
        price = float(solved.multipliers[len(solved.slacks) - 1] / self._unit)
        return Multipliers(price, edges - edges.min(axis=1, keepdims=True), paths)

    def slopes(self, multipliers: Multipliers) -> tuple[Floats, Floats]:
        """How the lift, the edges and the paths pull on each node's clusters, and on each neighbour's reward."""
        price, edges, paths = multipliers
        slopes = np.zeros(self.chances.shape)
        slopes[0] = price * self._steps
        np.subtract.at(slopes, self.edges[:, 0], edges)
        np.add.at(slopes, self.edges[:, 1], edges)
        return slopes, np.append(price - paths.sum(), paths[1:])

    def half_space(self, multipliers: Multipliers) -> HalfSpace:
        """Those rows, added up. An edge's differences x have u·x ≤ max(u)·ℓ/2 for any u ≥ 0."""
        price, edges, paths = multipliers
        space = self.space
        rewards = self.rewards
        slopes, reward_slopes = self.slopes(multipliers)
        tops = edges.max(axis=1)
        of_edges = tops @ self._budgets - np.vdot(edges, self._differences)
        of_paths = paths @ rewards.slacks + (paths[0] and paths[0] * rewards.cap)
        means = space.means[rewards.pairs]
        sizes = price * self._gap + tops.sum() + paths.sum() * (np.abs(means).max() + self._gap)
        # Each cluster counts at its greatest h, which is a lift already.
        rounded_up = space.heights[self.clusters.leaders][self.clusters.of_states] - space.heights
        least_gap = space.question.targets.least_gaps[self.nodes[0]] - space.rows[self.nodes[0]] @ rounded_up
        level = price * least_gap - of_edges - of_paths - 8 * FLOAT64 * sizes

        moving = self.free.any(axis=1)
        of_rows = row_laws(self.nodes[moving], self.chances[moving], np.where(self.free, slopes, -np.inf)[moving])
        paying = space.free_means[rewards.pairs]
        of_rewards = reward_laws(space.reward_form, rewards.pairs[paying], means[paying], reward_slopes[paying])
        return HalfSpace(of_rows, of_rewards, float(level), price)

    def change(self, solved: Iterate, margin: float) -> Change:
        """The solver's rows, with the least rewards that its lifted one allows.

        Giving back half the margin steps towards φ, and so inside the edges that the solver has only just met.
        """
        rewards = self.rewards
        kept = 1 - margin / 2 / (self._gap + margin)
        rise = kept * min(solved.point[-len(rewards.pairs)] * self._unit, rewards.cap)
        rising = rewards.slacks < rise
        paying = rewards.pairs[rising]
        highest = self.space.question.mdp.reward_model.high
        means = np.minimum(self.space.means[paying] + (rise - rewards.slacks[rising]), highest)

        found = solved.slacks[: self.chances.size].reshape(self.chances.shape)
        chances = np.where(self.free, kept * found + (1 - kept) * self.chances, self.chances)
        # Nodes at one point all take the row of the least free of them.
        leaders = np.where(self.limits[:, self.nodes] == 0, self.free.sum(axis=1), np.inf).argmin(axis=1)
        return Change(self.space.rows, self.space.free_rows, self.nodes, self.clusters, chances[leaders], paying, means)

    def grown(self, stretches: Floats) -> "Neighbourhood":
        """With more of the edges whose `stretches`, from each node to every pair, are positive.

        Each node gets its most strained edge, which no two shorter ones imply. The nearest pairs that are pulled on
        from outside become nodes, at most as many as there are, since the first solves overstate how far the pull goes.
        """
        strains = stretches / np.maximum(self.limits, 1e-300)
        inside = strains[:, self.nodes]
        inside = np.maximum(inside, inside.T)
        strained = np.flatnonzero(inside.any(axis=1))
        edges = [self.edges, np.column_stack([strained, inside[strained].argmax(axis=1)])]

        strains[:, self.nodes] = 0
        pulled = np.flatnonzero(strains.any(axis=0))
        radii = self.limits[0]
        pulled = pulled[np.argsort(radii[pulled], kind="stable")[: max(_FIRST_NODES, len(self.nodes))]]
        nodes = np.append(self.nodes, pulled)
        if len(pulled):
            # A new node is linked to the nearest earlier one on its way from the lifted pair.
            places = np.arange(len(self.nodes), len(nodes))
            limits = self.space.distances(pulled).transitions[:, nodes]
            on_the_way = (radii[nodes] + limits <= radii[pulled, None] * (1 + 1e-9)) & (
                np.arange(len(nodes)) < places[:, None]
            )
            edges.append(np.column_stack([places, np.where(on_the_way, limits, np.inf).argmin(axis=1)]))

        ends = np.concatenate(edges)
        numbers = np.unique(ends.max(axis=1) * len(nodes) + ends.min(axis=1))
        return Neighbourhood(self.space, self.rewards, nodes, np.column_stack(np.divmod(numbers, len(nodes))))
