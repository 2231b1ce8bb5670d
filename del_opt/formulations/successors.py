"""The sets of states to which columns can send mass, seen by node.

A potential shifts a whole node, so only the greatest h of a set within each node can be the set's greatest w.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, Ints, entry_rows


class BestSuccessors(NamedTuple):
    """No two sets are alike, and none holds a dropped state."""

    set_of: Ints
    """For each column."""
    starts: Ints
    """Where each set's `nodes` and `heights` start, and where the last one's stop."""
    nodes: Ints
    heights: Floats

    @classmethod
    def of(cls, sets: sparse.csr_array, set_of: Ints, node: Ints, heights: Floats) -> "BestSuccessors":
        """`node` and `heights` are those of the states."""
        counted = node[sets.indices] >= 0
        states = sets.indices[counted]
        n_nodes = node.max() + 1
        keys, places = np.unique(entry_rows(sets.indptr)[counted] * n_nodes + node[states], return_inverse=True)
        tops = np.full(len(keys), -np.inf)
        np.maximum.at(tops, places, heights[states])
        owners, nodes = np.divmod(keys, n_nodes)
        starts = np.searchsorted(owners, np.arange(sets.shape[0] + 1))

        numbers: dict[bytes, int] = {}
        contents = (nodes[start:stop].tobytes() + tops[start:stop].tobytes() for start, stop in pairwise(starts))
        renumbered = np.array([numbers.setdefault(each, len(numbers)) for each in contents], dtype=np.int64)
        firsts = np.unique(renumbered, return_index=True)[1]
        kept = np.isin(owners, firsts)
        return cls(renumbered[set_of], np.append(0, np.cumsum(np.diff(starts)[firsts])), nodes[kept], tops[kept])

    @property
    def n_sets(self) -> int:
        return len(self.starts) - 1
