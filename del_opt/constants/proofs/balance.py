"""What rates owe for not being quite a flow (Result 24).

Let d(n) be the outflow less the inflow of the node n. Take any rates f ≥ 0, of cost C and imbalance d_f. Give a move
that they make at the rate f(x, y) the length 1 / f(x, y), and let R(n) be the distance from a fixed node. Then

    the cost of balancing the rates  ≤  C Σ |d| R / (1 − Σ |d_f| R),   if the divisor is positive.
"""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from del_opt._support.arrays import Floats, entry_rows
from del_opt.constants.proofs.network import Network
from del_opt.constants.proofs.shapes import require, table
from del_opt.model.validation import FLOAT64


def relative_imbalance(network: Network, rates: Floats) -> float:
    """The largest difference between a node's outflow and inflow, as a share of their sum."""
    through = abs(network.drifts).T @ rates
    differences = np.abs(network.drifts.T @ rates)
    return float(np.divide(differences, through, out=np.zeros(len(through)), where=through > 0).max())


def balancing_cost(network: Network, rates: Floats, links: Floats) -> float:
    """The bound with f as the rates themselves, or as those plus `links` at the same cost if that gives less."""
    owed = _bound(network, rates, rates)
    if not len(links):
        return owed
    linked = rates + table(links, len(rates)) * (rates @ network.gaps) / (links @ network.gaps)
    require((linked >= 0).all(), "a link is negative")
    return min(owed, _bound(network, rates, linked))


def _bound(network: Network, rates: Floats, linked: Floats) -> float:
    imbalances = _imbalances(network, rates)
    if not imbalances.any():
        return 0.0
    distances = _distances(network, linked)
    own_share = _weighed(_imbalances(network, linked), distances)
    if not own_share < 0.5:
        return np.inf
    return float(linked @ network.gaps) * _weighed(imbalances, distances) / (1 - own_share)


def _imbalances(network: Network, rates: Floats) -> Floats:
    """|d|, with what rounding could hide of it."""
    return np.abs(network.drifts.T @ rates) + 4 * FLOAT64 * (abs(network.drifts).T @ rates)


def _distances(network: Network, rates: Floats) -> Floats:
    """R, from the busiest node of each region."""
    exits = network.exits
    columns = entry_rows(exits.indptr)
    moves = (network.source[columns], exits.indices)
    graph = sparse.csr_array((rates[columns] * exits.data, moves), shape=(network.n_nodes,) * 2)
    graph.data[graph.data < 1e-300] = 0
    graph.eliminate_zeros()
    busiest_first = np.argsort(-graph.sum(axis=1), kind="stable")
    starts = busiest_first[np.unique(network.region[busiest_first], return_index=True)[1]]
    graph.data = 1 / graph.data
    return csgraph.dijkstra(graph, directed=False, indices=starts, min_only=True)


def _weighed(imbalances: Floats, distances: Floats) -> float:
    return float(imbalances[imbalances != 0] @ distances[imbalances != 0])
