"""What rates owe for not being quite a flow.

A small imbalance can stand for a dear trip, if nearly free cycles beside it have huge rates. By LP duality, the
cheapest rates that restore the balance cost the most of Σ imbalance(n) v(n), over the potentials v that leave no gap
negative. Any flow f limits how far v can differ across a move x → y that it makes at the rate f(x, y):

    |v(x) − v(y)| ≤ cost(f) / f(x, y).

So v(n) is bounded by the length of a shortest path to n. This is Result 24 of docs/proofs/travel.md.
"""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from del_opt._support.arrays import Floats, entry_rows
from del_opt.formulations.network import Network
from del_opt.model.validation import FLOAT64


def cost_of_balancing(network: Network, rates: Floats, flow: Floats | None = None) -> float:
    """At least the cost of what must be added to `rates` to make them a flow.

    The bound is best if the rates link all the nodes well. A positive `flow` helps where they do not.
    """
    imbalances = _imbalances(network, rates)
    if not imbalances.any():
        return 0.0
    links = rates if flow is None else rates + flow * (rates @ network.gaps) / (flow @ network.gaps)
    distances = _distances(network, links)
    own_share = _weighed(_imbalances(network, links), distances)  # `links` need not quite balance either.
    if not own_share < 0.5:
        return np.inf
    return float(links @ network.gaps) * _weighed(imbalances, distances) / (1 - own_share)


def _imbalances(network: Network, rates: Floats) -> Floats:
    """Each node's difference of outflow and inflow, with what rounding could hide of it."""
    return np.abs(network.drifts.T @ rates) + 4 * FLOAT64 * (abs(network.drifts).T @ rates)


def _distances(network: Network, rates: Floats) -> Floats:
    """From the busiest node of each region, where a move that is made at the rate f has the length 1 / f."""
    exits = network.exits
    columns = entry_rows(exits.indptr)
    moves = (network.source[columns], exits.indices)
    graph = sparse.csr_array((rates[columns] * exits.data, moves), shape=(network.n_nodes,) * 2)
    graph.data[graph.data < 1e-300] = 0
    graph.eliminate_zeros()
    busiest_first = np.argsort(-graph.sum(axis=1), kind="stable")
    anchors = busiest_first[np.unique(network.region[busiest_first], return_index=True)[1]]
    graph.data = 1 / graph.data
    return csgraph.dijkstra(graph, directed=False, indices=anchors, min_only=True)


def _weighed(imbalances: Floats, distances: Floats) -> float:
    return float(imbalances[imbalances != 0] @ distances[imbalances != 0])
