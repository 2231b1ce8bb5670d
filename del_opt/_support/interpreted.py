"""Running a compiled loop as plain Python, with the same result to the last bit.

Both do the same IEEE operations in the same order, provided that the loop keeps to three rules, which the tests check:

- it writes x * x or np.square(x), since Python's x ** 2 rounds otherwise;
- it adds up with a loop, since NumPy's sums and products of arrays are taken in another order;
- of NumPy's functions that round, it calls only `sqrt` and those of `_NUMPY`.
"""

import dis
import math
from collections.abc import Callable, Iterator
from functools import cache
from types import CellType, FunctionType, SimpleNamespace
from typing import Any

import numpy as np


class NeedsMachineCode(Exception):
    """Plain Python cannot give what the compiled loop would. No argument was changed."""


def interpret(function: FunctionType, arguments: tuple[Any, ...]) -> Any:
    """Like a compiled call, it is never left half done, even by Ctrl-C."""
    before = [(array, array.copy()) for array in arrays_in(arguments) if array.flags.writeable]
    tables: list[tuple[np.ndarray, np.ndarray]] = []
    try:
        with np.errstate(all="ignore"):
            result = _in_python(function)(*_numpy_values(arguments, tables))
        for table, records in tables:
            rows = [tuple(vars(record).values()) for record in records.flat]
            table[...] = np.array(rows, table.dtype).reshape(table.shape)
    except BaseException as error:
        for array, old in before:
            array[...] = old
        if isinstance(error, ArithmeticError | ValueError):  # Python's own floats raise where compiled ones give inf.
            raise NeedsMachineCode from error
        raise
    return _python_values(result)


def arrays_in(value: Any) -> Iterator[np.ndarray]:
    if isinstance(value, np.ndarray):
        yield value
    elif isinstance(value, tuple):
        for part in value:
            yield from arrays_in(part)


def _numpy_values(value: Any, tables: list[tuple[np.ndarray, np.ndarray]]) -> Any:
    """NumPy's floats divide by 0 as compiled ones do. Its records are slow to read, so objects stand in for them."""
    if isinstance(value, float):
        return np.float64(value)
    if isinstance(value, tuple):
        return _like(value, [_numpy_values(part, tables) for part in value])
    if isinstance(value, np.ndarray) and (names := value.dtype.names):
        fields = [np.asarray(value)[name].ravel() for name in names]
        rows = [SimpleNamespace(**dict(zip(names, row, strict=True))) for row in zip(*fields, strict=True)]
        records = np.array(rows, dtype=object).reshape(value.shape)
        tables.append((value, records))
        return records
    return value


def _python_values(value: Any) -> Any:
    if isinstance(value, tuple):
        return _like(value, [_python_values(part) for part in value])
    return value.item() if isinstance(value, np.generic) else value


def _like(original: tuple[Any, ...], parts: list[Any]) -> tuple[Any, ...]:
    return tuple(parts) if type(original) is tuple else type(original)(*parts)


@cache
def _in_python(function: FunctionType) -> FunctionType:
    """The function, with the compiled ones that it calls in Python too."""
    names = function.__globals__
    loaded = {step.argval for step in dis.get_instructions(function) if step.opname == "LOAD_GLOBAL"}
    used = {name: _stand_in(names[name]) for name in loaded & names.keys()}
    cells = tuple(CellType(_stand_in(cell.cell_contents)) for cell in function.__closure__ or ())
    return FunctionType(function.__code__, names | used, argdefs=function.__defaults__, closure=cells)


def _stand_in(value: Any) -> Any:
    if value is np:
        return _NUMPY
    if not hasattr(value, "py_func"):
        return value
    return _refuse if value.targetoptions["fastmath"] else _in_python(value.py_func)


def _refuse(*_: Any) -> None:
    """Only the compiler knows in which order it takes the sums of a `fastmath` function."""
    raise NeedsMachineCode


def _as_in_c(of_math: Callable[[float], float], of_numpy: np.ufunc) -> Callable[[float], np.float64]:
    """Compiled code calls the C library, as `math` does. On some processors NumPy has routines of its own."""

    def function(value: float) -> np.float64:
        try:
            return np.float64(of_math(value))
        except (ValueError, OverflowError):  # The result is not finite.
            return of_numpy(value)

    return function


_NUMPY = SimpleNamespace(**vars(np))
_NUMPY.square = lambda value: value * value  # NumPy's own is slow on one number.
_NUMPY.exp = _as_in_c(math.exp, np.exp)
_NUMPY.log = _as_in_c(math.log, np.log)
_NUMPY.log1p = _as_in_c(math.log1p, np.log1p)
