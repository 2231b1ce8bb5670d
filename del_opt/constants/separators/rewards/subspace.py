"""Linear equalities, solved for some of their variables."""

from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import linalg, sparse

from del_opt._support.arrays import Floats, Ints

Matrix: TypeAlias = Floats | sparse.csr_array

_DEPENDENT = 1e-9


class Echelon(NamedTuple):
    """inverse @ matrix[rows] is the identity at `columns`, and those rows imply the others."""

    rows: Ints
    columns: Ints
    inverse: Floats

    @classmethod
    def of(cls, matrix: Floats) -> "Echelon":
        sizes = np.abs(matrix).max(axis=1, initial=0)
        if not sizes.any():
            return cls(np.zeros(0, int), np.zeros(0, int), np.zeros((0, 0)))
        scaled = matrix / np.where(sizes > 0, sizes, 1)[:, None]
        triangle, order = linalg.qr(scaled, mode="r", pivoting=True)
        columns = order[: np.count_nonzero(np.abs(np.diagonal(triangle)) > _DEPENDENT)]
        rows = linalg.qr(scaled[:, columns].T, mode="r", pivoting=True)[1][: len(columns)]
        return cls(rows, columns, without_rounding(np.linalg.inv(scaled[np.ix_(rows, columns)])) / sizes[rows])


def without_rounding(matrix: Floats) -> Floats:
    return np.where(np.abs(matrix) > 1e-14 * np.abs(matrix).max(axis=1, keepdims=True, initial=0), matrix, 0)


def compact(matrix: Floats) -> Matrix:
    """In the form that is the faster to multiply by."""
    return sparse.csr_array(matrix) if matrix.size > 20 * np.count_nonzero(matrix) + 10_000 else matrix
