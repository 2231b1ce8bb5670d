"""A programme as the text of an LP or MPS file.

HiGHS's own writer drops small coefficients, keeps 15 digits, and does not notice a full disk.
"""

import re
from collections.abc import Callable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from del_opt._support.arrays import entry_rows
from del_opt.errors import InputError
from del_opt.solvers.highs import Problem

Lines = Callable[[Problem, list[str], list[str], str], Iterator[str]]
"""From a problem in variables ≥ 0 with rows ≥ or =, and the names of its variables and rows, to a file's lines."""

# In powers of 2. Solvers read coefficients up to 1e-9 as 0, and refuse those from 1e15 on.
_LEAST_EXPONENT = -26
_WIDEST_ROW = 70
# Beyond these, they take a number for infinity, or a row for one that 0 meets.
_INFINITE = 1e20
_LEAST_SIDE = 1e-6


def file_format(path: str | PathLike[str]) -> Lines:
    """The format that a file's suffix stands for."""
    try:
        return {".lp": _lp_lines, ".mps": _mps_lines}[Path(path).suffix]
    except KeyError:
        raise InputError(f"a programme is written as .lp or .mps, not as {Path(path).name!r}") from None


def file_names(stem: str, labels: list[Any]) -> list[str]:
    """Names that LP and MPS readers accept, numbered if dropping characters made two alike."""
    names = [re.sub(r"[^A-Za-z0-9]", "_", "_".join(map(str, (stem, *label))))[:200] for label in labels]
    if len(set(names)) == len(names):
        return names
    return [f"{name}_{at}" for at, name in enumerate(names)]


def in_readers_range(problem: Problem) -> Problem:
    """The same problem, with each row's largest coefficient near 1, or as far above as its small ones need."""
    matrix = problem.matrix.copy()
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    rows = entry_rows(matrix.indptr)
    _, exponents = np.frexp(matrix.data)
    _, greatest = np.frexp(abs(matrix).max(axis=1).toarray() if matrix.nnz else problem.row_low)

    # No factor saves a coefficient that lies further below the largest than this.
    within_reach = exponents >= greatest[rows] - _WIDEST_ROW
    least = greatest.copy()
    np.minimum.at(least, rows[within_reach], exponents[within_reach])
    shifts = np.maximum(-greatest, _LEAST_EXPONENT - least)
    # A right side far below 1 would pass for 0 within a solver's tolerance.
    shifts = np.maximum(shifts, np.minimum(0, _LEAST_EXPONENT + _WIDEST_ROW - greatest))

    matrix.data = np.ldexp(matrix.data, shifts[rows])
    sides = np.ldexp(problem.row_low, shifts)
    if max(sides.max(initial=0), problem.costs.max(initial=0)) >= _INFINITE or (sides[sides > 0] < _LEAST_SIDE).any():
        raise InputError(
            "the programme is not written, since solvers would read another LP from the file: its gaps or rates are "
            "beyond their range. Check the units of the rewards and their model, or use the programme's own solve()."
        )
    return problem._replace(matrix=matrix, row_low=sides, row_high=np.ldexp(problem.row_high, shifts))


def _lp_lines(problem: Problem, variables: list[str], rows: list[str], objective: str) -> Iterator[str]:
    """A term to a line, since some readers limit a line's length."""
    yield from ("min", f" {objective}:")
    yield from (f"  {cost:+} {name}" for cost, name in zip(problem.costs.tolist(), variables, strict=True))
    yield "st"
    for row, (name, side) in enumerate(zip(rows, problem.row_low.tolist(), strict=True)):
        yield f" {name}:"
        terms = _entries(problem.matrix, row) or [(0, 0.0)] * bool(variables)
        yield from (f"  {weight:+} {variables[column]}" for column, weight in terms)
        yield f"  {'=' if side == problem.row_high[row] else '>='} {side}"
    yield "end"


def _mps_lines(problem: Problem, variables: list[str], rows: list[str], objective: str) -> Iterator[str]:
    """In the free format, whose fields may be of any length."""
    yield from (f"NAME {objective}", "ROWS", f" N {objective}")
    senses = np.where(problem.row_low == problem.row_high, "E", "G")
    yield from (f" {sense} {name}" for sense, name in zip(senses, rows, strict=True))
    yield "COLUMNS"
    by_column = problem.matrix.T.tocsr()
    for column, (name, cost) in enumerate(zip(variables, problem.costs.tolist(), strict=True)):
        yield f" {name} {objective} {cost}"
        yield from (f" {name} {rows[row]} {weight}" for row, weight in _entries(by_column, column))
    yield "RHS"
    yield from (f" sides {name} {side}" for name, side in zip(rows, problem.row_low.tolist(), strict=True) if side)
    yield "ENDATA"


def _entries(matrix: sparse.csr_array, row: int) -> list[tuple[int, float]]:
    own = slice(*matrix.indptr[row : row + 2])
    return list(zip(matrix.indices[own].tolist(), matrix.data[own].tolist(), strict=True))
