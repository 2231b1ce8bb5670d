"""The groups of columns over which boxes range (Result 17).

Each group pays for at most one law. Either its columns are at one node, so that a policy plays only one of them, or
they are a class of tied pairs that lies at several nodes.
"""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from del_opt._support.arrays import Bools, entry_rows
from del_opt.constants.proofs.network import Network


class Groups:
    def __init__(self, network: Network) -> None:
        self.network = network
        classes = network.classes
        _, firsts = np.unique(classes, return_index=True)
        is_elsewhere = network.source != network.source[firsts][classes]
        spans_nodes = (np.bincount(classes, is_elsewhere) > 0)[classes] & ~network.rigid
        labels = np.where(spans_nodes, network.n_nodes + classes, network.source)
        used, self.of_column = np.unique(labels, return_inverse=True)
        self.is_node = used < network.n_nodes
        self.size = len(used)

    def in_reach(self, root: int, allowed: Bools) -> Bools:
        """The allowed columns that a policy can play in a closed class that has mass on the group `root`."""
        network = self.network
        laws = network.setting.laws
        if laws.freedom.transitions and laws.freedom.support and laws.scope is None:
            return allowed
        starts = network.source[allowed & (self.of_column == root)]
        if not len(starts):
            return np.zeros(len(allowed), dtype=bool)
        columns = entry_rows(self._successors.indptr)
        edges = (network.source[columns][allowed[columns]], self._successors.indices[allowed[columns]])
        graph = sparse.csr_array((np.ones(len(edges[0])), edges), shape=(network.n_nodes,) * 2)
        steps = csgraph.dijkstra(graph, indices=starts, unweighted=True, min_only=True)
        return allowed & np.isfinite(steps)[network.source]

    @cached_property
    def _successors(self) -> sparse.csr_array:
        """For each column, the nodes to which it leads in φ or can lead in an alternative."""
        network = self.network
        laws = network.setting.laws
        if laws.scope is None or not laws.freedom.support:
            return network.exits
        states = np.flatnonzero(network.node >= 0)
        shape = (len(network.node), network.n_nodes)
        nodes = sparse.csr_array((np.ones(len(states)), (states, network.node[states])), shape=shape)
        in_scope = (laws.scope.sets @ nodes)[laws.scope.set_of[network.columns]]
        successors = network.exits + sparse.diags_array(1.0 * laws.moving_rows()[network.columns]) @ in_scope
        successors.eliminate_zeros()
        return successors
