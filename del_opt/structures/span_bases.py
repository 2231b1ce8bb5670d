"""Bases for the span of some columns, which keep their digits beside a penalty and where columns are nearly alike.

K jumps where the rank of the optimal pairs' rows changes, so rounding in a basis must not make equal rows differ.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg

from del_opt._support.arrays import Floats, Ints
from del_opt._support.cutoff import check_time
from del_opt._support.thin_matrices import product_of, triangle_of
from del_opt.planning.bellman import two_sum

NOISE = 1e-11
"""A weight up to this may be rounding in the columns. The routes in θ draw the same line."""

_DEPENDENT = 1e-12  # A column that the others give to within this share of its size adds nothing.
_APART = 1e-3  # Columns that all differ by this share lose few digits in plain arithmetic.
_OWN_ROUNDING = 1e-18  # of a weight, in twice the precision
_ORDINARY_ROUNDING = 1e-14  # in units


class Basis(NamedTuple):
    """`vectors` are the columns times `steps`. The greatest entry of each is about one unit."""

    steps: Floats
    vectors: Floats


class Span:
    """That of these columns. `units` says what counts as 1 in each row."""

    def __init__(self, columns: Floats, units: Floats) -> None:
        self.columns = columns
        self.units = units
        scaled = columns / units[:, None]
        lengths = np.abs(scaled).max(axis=0)
        lengths[lengths == 0] = 1
        scaled /= lengths
        square = triangle_of(scaled)
        triangle, order = linalg.qr(square, mode="r", pivoting=True)
        sizes = np.abs(np.diagonal(triangle))
        rank = np.count_nonzero(sizes > _DEPENDENT * sizes[0])
        independent = np.sort(order[:rank])
        self._are_apart = not rank or sizes[rank - 1] > _APART * sizes[0]
        self._single_steps = np.diag(1 / lengths)[:, independent]
        self._square = square[:, independent]

    def basis(self) -> Basis:
        """The independent columns, unless they are so alike that a small difference would hide a large change."""
        if self._are_apart:
            return Basis(self._single_steps, product_of(self.columns, self._single_steps))
        return self.pivoted()[0]

    def pivoted(self) -> tuple[Basis, Ints]:
        """The basis in which each vector is one unit at its own pivot row and 0 at the others', and those rows."""
        if not self._square.size:
            return self.basis(), np.zeros(0, np.int64)
        units = self.units[:, None]
        steps = self._single_steps @ np.linalg.inv(np.linalg.qr(self._square).R)
        orthonormal = self.columns @ steps / units
        # Ties go to the earlier row on every machine, since a certificate numbers the rows that are left.
        preferences = np.linspace(1.01, 1, len(units))
        pivots = linalg.qr(orthonormal.T * preferences, mode="r", pivoting=True)[1][: steps.shape[1]]
        steps = steps @ np.linalg.inv(orthonormal[pivots])

        # The steps are rounded, but their exact product with the columns lies in the span, and is nearly the basis.
        nearly = _exact_product(self.columns, steps) / units
        correction = np.linalg.inv(nearly[pivots])
        weights = nearly @ correction
        steps = steps @ correction

        terms = np.abs(self.columns) / units
        terms += np.abs(weights) @ terms[pivots]
        weights[np.abs(weights) <= np.clip(_DEPENDENT * terms @ np.abs(steps), _OWN_ROUNDING, NOISE)] = 0
        weights[pivots] = np.eye(len(pivots))
        return Basis(steps, weights * units), pivots

    def distance(self, values: Floats, roundings: Floats | float = 0.0) -> float:
        """How far, in units, the farthest of the values is from a nearby member, beyond its own rounding."""
        vectors, inverse = self._in_units
        values = values / self.units
        roundings = roundings / self.units

        def from_member(weights: Floats) -> float:
            return float((np.abs(values - vectors @ weights) - roundings).max(initial=0))

        weights = inverse @ values
        plain = from_member(weights + inverse @ (values - vectors @ weights))
        if plain <= _ORDINARY_ROUNDING or roundings.max() <= _ORDINARY_ROUNDING:
            return plain
        # A plain fit spreads the rounding of a huge value over the others.
        leeways = np.maximum(1, roundings / _ORDINARY_ROUNDING)
        return min(plain, from_member(fitted(vectors / leeways[:, None], values / leeways)))

    @cached_property
    def _in_units(self) -> tuple[Floats, Floats]:
        """The basis, and its pseudo-inverse."""
        vectors = self.basis().vectors / self.units[:, None]
        return vectors, np.linalg.pinv(vectors).astype(np.float64, copy=False)


def fitted(columns: Floats, values: Floats) -> Floats:
    """The weights of least squares. A second pass takes out the rounding that a huge value spreads over all rows."""
    weights = np.zeros(columns.shape[1])
    for _ in range(2):
        triangle = triangle_of(np.vstack([columns.T, values - columns @ weights]).T)
        weights += np.linalg.lstsq(triangle[:, :-1], triangle[:, -1], rcond=1e-13)[0]
    return weights


def _exact_product(left: Floats, right: Floats) -> Floats:
    """left @ right as if in twice the precision, by the dot product of Ogita, Rump and Oishi."""
    total = np.zeros((len(left), right.shape[1]))
    lost = np.zeros(total.shape)
    for column, row in zip(left.T, right, strict=True):
        check_time()
        used = np.flatnonzero(column)
        high, low = _halves(column[used, None])
        row_high, row_low = _halves(row)
        term = column[used, None] * row
        lost_in_term = (high * row_high - term) + high * row_low + low * row_high + low * row_low
        total[used], lost_in_sum = two_sum(total[used], term)
        lost[used] += lost_in_term + lost_in_sum
    return total + lost


def _halves(numbers: Floats) -> tuple[Floats, Floats]:
    """Two parts of at most 26 bits each, so that their products are exact."""
    fractions, exponents = np.frexp(numbers)
    high = np.ldexp(np.round(fractions * 2**26), exponents - 26)
    return high, numbers - high
