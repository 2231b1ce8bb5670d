"""A *hub* is a node that every loop passes, whatever the alternative: the home of a horizon, for one."""

from graphlib import TopologicalSorter

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from del_opt._support.arrays import Ints
from del_opt.constants.separators.travel.pieces import Columns
from del_opt.formulations.network import Network

HUB = 0  # the first home


def sweep_order(network: Network, columns: Columns) -> tuple[Ints, bool]:
    """The nodes, most of them after those to which they lead, and whether the first home is a hub."""
    stages = _stage_order(network, columns)
    if stages is None:
        return np.argsort(-network.question.plan.heights[network.first_states]), False
    return stages, True


def _stage_order(network: Network, columns: Columns) -> Ints | None:
    """The nodes, each after all to which it can lead, with the hub last; None if the first home is no hub."""
    n_nodes = network.n_nodes
    table = columns.table
    set_sizes = np.diff(columns.set_starts)
    size = n_nodes + len(set_sizes)
    # A set is a vertex of its own, between the columns that can reach it and its nodes.
    is_free = (table.n_free > 0) & (len(set_sizes) > 0)
    tails = [np.repeat(table.source, table.stop - table.start), table.source[is_free]]
    heads = [columns.atoms.node, n_nodes + table.set[is_free]]
    tail = np.concatenate([*tails, np.repeat(np.arange(n_nodes, size), set_sizes)])
    head = np.concatenate([*heads, columns.successors.node])
    is_away = head != HUB
    graph = sparse.csr_array((np.ones(is_away.sum()), (tail[is_away], head[is_away])), shape=(size, size))
    if graph.diagonal().any() or csgraph.connected_components(graph, connection="strong")[0] < size:
        return None
    order = np.fromiter(TopologicalSorter(dict(enumerate(graph.tolil().rows))).static_order(), np.int64)
    return np.append(order[(order < n_nodes) & (order != HUB)], HUB)
