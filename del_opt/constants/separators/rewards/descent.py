"""A local search among confusing MDPs that change only rewards, for many starts at once.

With φ's moves, a policy's stationary flow m is known, and the policy gains g once m·Δ ≥ m·δ. The nearest such Δ is a
convex programme. Under that Δ another policy may gain more, and so need less. The two steps take turns.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, Ints, entry_rows, totals_by
from del_opt._support.factors import solve_m_matrix
from del_opt.constants.separators.rewards.metric import Metric
from del_opt.constants.separators.rewards.space import RewardSpace
from del_opt.planning.graphs import closed_classes

_AIM = 1.001  # of m·δ: the rest is given back once Δ is exactly inside the structure
_LINEARISATIONS = 4
_SWEEPS = 8


class Routes(NamedTuple):
    """Each field has a row for each start."""

    flows: Floats
    """m, on the columns."""
    potentials: Floats
    multipliers: Floats
    pulls: Floats
    """The multiplier of m·Δ ≥ m·δ."""

    def at(self, rows: Ints) -> "Routes":
        return Routes(*(field[rows] for field in self))

    @classmethod
    def joined(cls, parts: list["Routes"]) -> "Routes":
        return cls(*(np.asfortranarray(np.concatenate(field)) for field in zip(*parts, strict=True)))


class RewardDescent:
    def __init__(self, space: RewardSpace) -> None:
        self.space = space
        self.network = network = space.network
        self._by_node = np.argsort(network.source, kind="stable")
        self._node_starts = np.searchsorted(network.source[self._by_node], np.arange(network.n_nodes))
        self._n_sweeps = int(10 + 5 * network.n_nodes**0.5)

    def work(self, n_starts: int, metric: Metric) -> float:
        """That of one step for so many starts."""
        n_columns = len(self.network.columns)
        of_rewards = _LINEARISATIONS * (_SWEEPS * 0.0006 * metric.n_entries + 0.06 * n_columns)
        return 4e3 + 40 * self._n_sweeps + n_starts * (of_rewards + 0.006 * n_columns * self._n_sweeps + 30)

    def starts(self, changes: Floats) -> Routes:
        """The best policies under these changes."""
        count = len(changes)
        blank = Routes(
            changes, np.zeros((count, self.network.n_nodes)), np.zeros((count, len(self.space.low))), np.zeros(count)
        )
        return self.improved(self.improved(blank, changes), changes)

    def improved(self, routes: Routes, changes: Floats) -> Routes:
        """The same starts, with the flows of the policies that value iteration leads to under these changes."""
        network = self.network
        order = self._by_node
        rewards = (changes - network.gaps).T[order]
        drifts = network.drifts[order]
        potentials = routes.potentials.T.copy()
        for _ in range(self._n_sweeps):
            excesses = rewards - drifts @ potentials
            best = np.maximum.reduceat(excesses, self._node_starts)
            potentials += 0.8 * (best - best[0])  # The short step keeps a cycle from going round for ever.
        is_best = excesses == best[network.source[order]]
        policies = np.maximum.reduceat(np.where(is_best, order[:, None], -1), self._node_starts)
        return routes._replace(flows=self._best_flows(policies.T, changes), potentials=potentials.T)

    def nearest(self, routes: Routes, metric: Metric) -> Floats:
        """About the Δ of least information for each flow. The multipliers are improved in place."""
        flows, _, multipliers, pulls = routes
        flows = np.asfortranarray(flows)
        gives = np.asfortranarray(metric.responses(flows))
        curvatures = np.maximum((flows * gives).sum(axis=1), 1e-300)
        ones = np.ones(len(flows))
        for _ in range(_LINEARISATIONS):
            changes, remainders = metric.start(pulls[:, None] * flows, multipliers, ones)
            for _ in range(_SWEEPS):
                rises = np.maximum((_AIM - np.einsum("ki,ki->k", flows, changes)) / curvatures, -pulls)
                pulls += rises
                changes += rises[:, None] * gives
                metric.sweep(multipliers, changes, ones)
            metric.finish(pulls[:, None] * flows, multipliers, changes, ones, remainders)
        return changes

    def _best_flows(self, policies: Ints, changes: Floats) -> Floats:
        """Of each policy's closed classes, the stationary flow with the greatest m·Δ, scaled to m·δ = 1."""
        network = self.network
        count, n_nodes = policies.shape
        columns = policies.ravel()
        owners = np.repeat(np.arange(count), n_nodes)
        exits = network.exits[columns]
        heads = exits.indices + n_nodes * owners[entry_rows(exits.indptr)]
        chain = sparse.csr_array((exits.data, heads, exits.indptr), shape=(len(columns),) * 2)
        classes = closed_classes(chain)
        members = np.flatnonzero(classes >= 0)
        _, firsts, labels = np.unique(classes[members], return_index=True, return_inverse=True)

        # The visits between two to the first node of each class.
        anchors = members[firsts]
        others = np.setdiff1d(members, anchors)
        visits = np.ones(len(columns))
        if len(others):
            balance = sparse.diags_array(network.leaving[columns[others]]) - chain[others][:, others].T
            visits[others] = solve_m_matrix(balance, chain[anchors][:, others].sum(axis=0))
        masses = visits[members] / totals_by(labels, visits[members] * network.gaps[columns[members]])[labels]
        ratios = totals_by(labels, masses * changes[owners[members], columns[members]])
        best = np.zeros(count, dtype=int)
        order = np.argsort(ratios, kind="stable")
        best[owners[anchors[order]]] = order
        chosen = labels == best[owners[members]]
        flows = np.zeros(changes.shape)
        flows[owners[members[chosen]], columns[members[chosen]]] = masses[chosen]
        return np.nan_to_num(flows, posinf=0)
