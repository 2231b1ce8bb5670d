"""The work of the steps of a search with flows, in the units of a `Budget`."""

from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse import csgraph

from del_opt._support.arrays import entry_rows
from del_opt._support.cutoff import check_time
from del_opt.formulations.network import Network

DEFAULT_WORK = 4e6
"""What such a search may take if it has no time limit."""

MANY_NODES = 60  # beyond which sweeps are quicker than dense algebra
MOST_DENSE_NODES = 400  # beyond which there is no dense algebra over the nodes

_FACTOR_WORK: WeakKeyDictionary[Network, float] = WeakKeyDictionary()


def lp_work(network: Network, n_rows: int = 0) -> float:
    """That of a flow LP with so many rows beyond those of single lifts."""
    return 3e3 + 6 * len(network.columns) + 0.03 * network.exits.nnz * network.n_nodes + 30 * n_rows


def factor_work(network: Network) -> float:
    """That of an LU over the nodes, from the width of its band. It is small on a grid, and cubic on a random graph."""
    if network not in _FACTOR_WORK:
        _FACTOR_WORK[network] = _work_in_band(network)
    return _FACTOR_WORK[network]


def newton_work(network: Network) -> float:
    """That of one step on the potential, with its matrix."""
    return 1300 + 0.1 * network.drifts.nnz + factor_work(network)


def _work_in_band(network: Network) -> float:
    links = network.graph()
    links = (links + links.T).tocsr()
    # A hub, such as a start that every state can return to, is eliminated last and fills nothing in.
    ordinary = np.flatnonzero(np.diff(links.indptr) <= 10 * network.n_nodes**0.5)
    links = links[ordinary][:, ordinary]
    if not links.nnz:
        return network.n_nodes + 4e-4 * (network.n_nodes - len(ordinary)) ** 3
    check_time()
    place = np.argsort(csgraph.reverse_cuthill_mckee(links, symmetric_mode=True))
    rows = entry_rows(links.indptr)
    widths = np.zeros(len(ordinary))
    np.maximum.at(widths, rows, place[rows] - place[links.indices])
    return network.n_nodes + 4e-4 * float(widths @ widths + (network.n_nodes - len(ordinary)) ** 3)


def factors_cheaply(network: Network) -> bool:
    return network.n_nodes <= MOST_DENSE_NODES or factor_work(network) <= 1e4
