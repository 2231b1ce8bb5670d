"""LU factors, dense or sparse, behind one interface.

LAPACK and SuperLU cannot be stopped, so they are not started if they would pass the time limit. The estimates of their
times err low, since to skip a factorisation that would have fitted loses a result.
"""

from contextlib import suppress
from math import inf
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse import csgraph, linalg

from del_opt._support.arrays import Floats, Ints, entry_rows, totals_by
from del_opt._support.cutoff import check_time, seconds_left

WITHOUT_PIVOTING: dict[str, Any] = {
    "permc_spec": "MMD_AT_PLUS_A",
    "diag_pivot_thresh": 0.0,
    "options": {"SymmetricMode": True},
}
_ALWAYS_DENSE = 120  # rows
_ALWAYS_QUICK = 1_000


class LU:
    """The factors of an array, which they may overwrite, or of a sparse matrix, with these options of `splu`.

    If the matrix `is_singular`, every solution is NaN.
    """

    def __init__(self, matrix: Floats | sparse.sparray, **options: Any) -> None:
        self._sparse = None
        if isinstance(matrix, np.ndarray):
            check_time(needed=2e-11 * len(matrix) ** 3)
            self._dense, self._pivots, zero_pivot = lapack.dgetrf(matrix, overwrite_a=True)
            self.is_singular = bool(zero_pivot)
            return
        if seconds_left() < inf and matrix.shape[0] > _ALWAYS_QUICK:
            check_time(needed=1e-6 * matrix.nnz + 6e-11 * _dense_core(matrix) ** 3)
        with suppress(RuntimeError):
            self._sparse = linalg.splu(sparse.csc_array(matrix), **options)
        self.is_singular = self._sparse is None

    @classmethod
    def of_entries(cls, entries: Floats, rows: Ints, columns: Ints, **options: Any) -> "LU":
        """Entries at the same place add up. A small matrix is held as an array, which is quicker to build."""
        size = int(rows.max()) + 1
        if size <= _ALWAYS_DENSE:
            return cls(totals_by(rows * size + columns, entries, size * size).reshape(size, size))
        return cls(sparse.csc_array((entries, (rows, columns)), shape=(size, size)), **options)

    def solve(self, sides: Floats, *, transposed: bool = False) -> Floats:
        if self.is_singular:
            return np.full(sides.shape, np.nan)
        if self._sparse is not None:
            return self._sparse.solve(sides, "T" if transposed else "N")
        return lapack.dgetrs(self._dense, self._pivots, sides, trans=int(transposed))[0]


def solve_m_matrix(matrix: sparse.sparray, sides: Floats) -> Floats:
    """With no pivoting, the elimination of such a matrix keeps the digits of small entries. NaN if it is singular."""
    return LU(matrix, **WITHOUT_PIVOTING).solve(sides)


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
    n_cycles = max(int(np.count_nonzero(distances > 0)) - len(ordinary), 0)
    return n_hubs + min(int(distances.max()), n_cycles)
