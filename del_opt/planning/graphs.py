"""Reachability on the transition graph. SciPy's routines are used because graphs have millions of edges."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from del_opt._support.arrays import Bools, Ints, entry_rows


def state_graph(kernel: sparse.csr_array, pairs: Bools) -> sparse.csr_array:
    """The (S, S) graph of the moves that the pairs in this (S, A) mask can make."""
    n_states, n_actions = pairs.shape
    lengths = np.diff(kernel.indptr)
    targets = kernel.indices[np.repeat(pairs.ravel(), lengths)]
    indptr = np.concatenate([[0], np.cumsum((lengths.reshape(-1, n_actions) * pairs).sum(axis=1))])
    graph = sparse.csr_array((np.ones(len(targets)), targets, indptr.astype(np.int32)), shape=(n_states, n_states))
    graph.sum_duplicates()  # SciPy's search for strong components can loop for ever on repeated edges
    return graph


def closed_classes(graph: sparse.csr_array) -> Ints:
    """The number of each state's closed communicating class, from 0, or −1 if it is in none."""
    count, labels = csgraph.connected_components(graph, connection="strong")
    if count == 1:
        return labels
    sources = labels[entry_rows(graph.indptr)]
    closed = np.ones(count, dtype=bool)
    closed[sources[sources != labels[graph.indices]]] = False
    return np.where(closed, np.cumsum(closed) - 1, -1)[labels]


def absorbing_states(kernel: sparse.csr_array) -> Ints:
    """The states that no action leaves."""
    n_pairs, n_states = kernel.shape
    sources = entry_rows(kernel.indptr) // (n_pairs // n_states)
    exits = np.bincount(sources[kernel.indices != sources], minlength=n_states)
    return np.flatnonzero(exits == 0)


def steps_to(graph: sparse.csr_array, targets: Bools) -> np.ndarray:
    """The least number of edges from each state to the targets; inf if there is no way."""
    return csgraph.dijkstra(graph.T, indices=np.flatnonzero(targets), unweighted=True, min_only=True)


def end_components(kernel: sparse.csr_array, pairs: Bools) -> Ints:
    """Number the largest sets of states in which these pairs can circulate for ever; −1 outside them."""
    n_actions = pairs.shape[1]
    owners = entry_rows(kernel.indptr)
    pairs = pairs.copy()
    while True:
        _, labels = csgraph.connected_components(state_graph(kernel, pairs), connection="strong")
        leaves = np.zeros(pairs.size, dtype=bool)
        leaves[owners[labels[owners // n_actions] != labels[kernel.indices]]] = True
        if not (leaves & pairs.ravel()).any():
            break
        pairs &= ~leaves.reshape(pairs.shape)
    inside = pairs.any(axis=1)
    numbers = np.full(len(labels), -1)
    numbers[inside] = np.unique(labels[inside], return_inverse=True)[1]
    return numbers
