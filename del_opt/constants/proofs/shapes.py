"""A proof's lists as arrays that fit the question. Those that do not fit raise `Damaged`."""

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, Ints


class Damaged(Exception):
    """The numbers are no proof of their form."""


def require(holds: bool | np.bool_, otherwise: str) -> None:
    if not holds:
        raise Damaged(otherwise)


def table(values: Floats, *shape: int) -> Floats:
    require(np.size(values) == np.prod(shape), "a list has the wrong length")
    require(np.isfinite(values).all(), "a number is not finite")
    return np.reshape(values, shape)


def below(indices: Ints, count: int) -> Ints:
    require(((indices >= 0) & (indices < count)).all(), "an index is out of range")
    return indices


def sparse_table(counts: Ints, columns: Ints, values: Floats, shape: tuple[int, int]) -> sparse.csr_array:
    """The rows that have so many of the `columns` and `values` as `counts` says."""
    require(len(counts) == shape[0] and below(counts, len(columns) + 1).sum() == len(columns), "counts do not add up")
    starts = np.append(0, np.cumsum(counts))
    return sparse.csr_array((table(values, len(columns)), below(columns, shape[1]), starts), shape=shape)
