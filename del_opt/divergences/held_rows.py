"""Rows that a witness holds by their non-zeros, and shows as a dense array."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, Ints, entry_rows, totals_by
from del_opt._support.entropy import kl_terms
from del_opt._support.size_limits import require_within

MOST_DENSE = 2**17  # entries: smaller rows are quicker to work with as they are


class Entries(NamedTuple):
    """Far quicker to make than a SciPy array. Within a row, no state repeats."""

    counts: Ints
    states: Ints
    chances: Floats
    n_states: int

    @classmethod
    def of(cls, rows: Any) -> "Entries":
        if isinstance(rows, Entries):
            return rows
        if not sparse.issparse(rows):
            owners, states = np.nonzero(rows)
            return cls(np.bincount(owners, minlength=len(rows)), states, rows[owners, states], rows.shape[1])
        rows = sparse.csr_array(rows, copy=True)
        rows.sum_duplicates()
        return cls(np.diff(rows.indptr), rows.indices, rows.data, rows.shape[1])

    @classmethod
    def stacked(cls, parts: Sequence["Entries"]) -> "Entries":
        counts, states, chances, n_states = zip(*parts, strict=True)
        return cls(np.concatenate(counts), np.concatenate(states), np.concatenate(chances), max(n_states))

    def array(self) -> sparse.csr_array:
        indptr = np.append(0, np.cumsum(self.counts))
        return sparse.csr_array((self.chances, self.states, indptr), shape=(len(self.counts), self.n_states))


class HeldRows:
    """A dataclass field that takes dense rows, sparse ones or a function that makes them, and reads as dense ones."""

    def __get__(self, owner: Any, kind: type | None = None) -> Any:
        if owner is None:
            return self
        held = owner._held
        if not isinstance(held, Entries):
            return held
        require_within("dense_entries", len(held.counts) * held.n_states, "Use the witness's `sparse_rows`.")
        return held.array().toarray()

    def __set__(self, owner: Any, rows: Any) -> None:
        if not isinstance(rows, Entries) and sparse.issparse(rows):
            rows = rows.toarray() if rows.shape[0] * rows.shape[1] <= MOST_DENSE else Entries.of(rows)
        owner.__dict__["rows"] = rows


def dense_rows(matrix: sparse.csr_array, rows: Ints) -> Floats:
    """`matrix[rows].toarray()` for a matrix with no repeated entries. For a few rows it is several times as fast."""
    if len(rows) * matrix.shape[1] > MOST_DENSE or len(rows) > 100:
        return matrix[rows].toarray()
    dense = np.zeros((len(rows), matrix.shape[1]))
    for row, start, stop in zip(dense, matrix.indptr[rows].tolist(), matrix.indptr[rows + 1].tolist(), strict=True):
        row[matrix.indices[start:stop]] = matrix.data[start:stop]
    return dense


def row_divergences(old: sparse.csr_array, new: sparse.csr_array) -> Floats:
    """KL from each row of `old` to that of `new`."""
    both = (old + 1j * new).tocsr()  # which lines the two up, entry by entry
    return totals_by(entry_rows(both.indptr), kl_terms(both.data.real, both.data.imag), old.shape[0])


def mean_steps(rows: sparse.csr_array, heights: Floats, own_states: Ints) -> Floats:
    """Σ_y row(y) (h(y) − h(x)) for each row, given its x."""
    owners = entry_rows(rows.indptr)
    return totals_by(owners, rows.data * (heights[rows.indices] - heights[own_states[owners]]), rows.shape[0])
