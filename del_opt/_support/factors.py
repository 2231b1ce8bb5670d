"""LU factors. LAPACK and SuperLU cannot be stopped, so they are not started if they would pass the time limit.

The estimates of their times err low, since to skip a factorisation that would have fitted loses a result.
"""

from math import inf
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse import csgraph, linalg

from del_opt._support.arrays import Floats, Ints, entry_rows
from del_opt._support.cutoff import check_time, seconds_left

_ALWAYS_QUICK = 1_000  # rows


def dense_lu(matrix: Floats) -> tuple[Floats, Ints, int]:
    """LAPACK's factors, its pivots, and whether it met a pivot of 0. It may overwrite `matrix`."""
    check_time(needed=2e-11 * len(matrix) ** 3)
    return lapack.dgetrf(matrix, overwrite_a=True)


def sparse_lu(matrix: sparse.sparray, **options: Any) -> linalg.SuperLU:
    """SciPy's `splu`, which raises `RuntimeError` if the matrix is singular."""
    if seconds_left() < inf and matrix.shape[0] > _ALWAYS_QUICK:
        check_time(needed=1e-6 * matrix.nnz + 6e-11 * _dense_core(matrix) ** 3)
    return linalg.splu(sparse.csc_array(matrix), **options)


def _dense_core(matrix: sparse.sparray) -> int:
    """About how many rows fill in completely: √S on a grid, most of a random graph, and none of a tree."""
    links = sparse.csr_array(abs(matrix) + abs(matrix.T))
    # A hub, such as a start that every state can return to, is eliminated last and fills nothing in.
    ordinary = np.flatnonzero(np.diff(links.indptr) <= 10 * links.shape[0] ** 0.5)
    n_hubs = links.shape[0] - len(ordinary)
    links = links[ordinary][:, ordinary]
    if not links.nnz:
        return n_hubs

    place = np.argsort(csgraph.reverse_cuthill_mckee(links, symmetric_mode=True))
    distances = place[entry_rows(links.indptr)] - place[links.indices]
    n_cycles = max(np.count_nonzero(distances > 0) - len(ordinary), 0)
    return n_hubs + min(int(distances.max()), int(n_cycles))
