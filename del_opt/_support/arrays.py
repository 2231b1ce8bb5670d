"""Array types, and the checks that turn users' arguments into them."""

from collections.abc import Collection
from math import isfinite
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from del_opt.errors import InputError

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
AnyArray = TypeVar("AnyArray", bound=np.ndarray)


def read_only(array: AnyArray) -> AnyArray:
    """The same array, which can no longer be written to."""
    array.setflags(write=False)
    return array


def rows_at(table: Floats, rows: Ints | Bools) -> Floats:
    """table[rows], stored by columns, which is several times faster for a long and thin one."""
    return table.T.take(np.flatnonzero(rows) if rows.dtype == bool else rows, axis=1).T


def totals_by(bins: Ints, values: Floats, n_bins: int = 0) -> Floats:
    """The sum of the values in each bin."""
    return np.bincount(bins, values, n_bins).astype(np.float64, copy=False)


def numeric(values: Any, name: str) -> np.ndarray:
    """`values` as an array of real numbers, in the type that they came in."""
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"{name} must be a rectangular array, but its rows differ in length") from error
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers only, with no text or empty entries")
    return array


def finite(values: Any, name: str) -> Floats:
    """A read-only float64 copy of `values`, all finite."""
    array = numeric(values, name).astype(np.float64)
    if not np.isfinite(array).all():
        raise InputError(f"{name} must be finite, but holds {array[~np.isfinite(array)].flat[0]}")
    return read_only(array)


def number(value: Any, name: str, *, above: float = -np.inf, least: float = -np.inf, most: float = np.inf) -> float:
    """`value` as a finite float within the given ends."""
    if not _is_finite_number(value):
        raise InputError(f"{name} must be a finite number, not {value!r}")
    result = float(value)
    if result <= above:
        raise InputError(f"{name} must be above {above:g}, not {result:g}")
    if result < least:
        raise InputError(f"{name} must be at least {least:g}, not {result:g}")
    if result > most:
        raise InputError(f"{name} must be at most {most:g}, not {result:g}")
    return result


def _is_finite_number(value: Any) -> bool:
    if isinstance(value, bool) or not isinstance(value, Real):
        return False
    # The size comes first, since `isfinite` overflows on a huge integer.
    too_large = abs(value) > 1e300  # type: ignore[operator]
    return not too_large and isfinite(value)


def integer(value: Any, name: str, *, least: int = 1) -> int:
    """`value` as an int of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def choice(value: Any, name: str, options: Collection[str]) -> str:
    """`value`, if it is one of the `options`."""
    if not isinstance(value, str) or value not in options:
        raise InputError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}")
    return value


def entry_rows(indptr: Ints) -> Ints:
    """The row of each stored entry of a CSR matrix."""
    lengths = indptr[1:] - indptr[:-1]
    return np.arange(len(lengths)).repeat(lengths)


def ranks_within(groups: Ints) -> Ints:
    """For each entry, how many earlier ones are in its group."""
    order = np.argsort(groups, kind="stable")
    ranks = np.empty(len(groups), dtype=int)
    ranks[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return ranks


def repeats_in_groups(groups: Ints, entries: Ints) -> tuple[Ints, Ints]:
    """Those of `entries` that are not the first of their group, and for each of them the one that is."""
    _, firsts, numbers = np.unique(groups[entries], return_index=True, return_inverse=True)
    leaders = entries[firsts[numbers]]
    follows = entries != leaders
    return entries[follows], leaders[follows]
