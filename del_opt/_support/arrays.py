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
    array.setflags(write=False)
    return array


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
    if isinstance(value, bool) or not isinstance(value, Real) or abs(value) > 1e300 or not isfinite(value):  # type: ignore[operator]
        raise InputError(f"{name} must be a finite number, not {value!r}")
    result = float(value)
    for broken, rule, end in (
        (result <= above, "above", above),
        (result < least, "at least", least),
        (result > most, "at most", most),
    ):
        if broken:
            raise InputError(f"{name} must be {rule} {end:g}, not {result:g}")
    return result


def integer(value: Any, name: str, *, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def choice(value: Any, name: str, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise InputError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}")
    return value


def entry_rows(indptr: Ints) -> Ints:
    """The row of each stored entry of a CSR matrix."""
    return np.repeat(np.arange(len(indptr) - 1), np.diff(indptr))
