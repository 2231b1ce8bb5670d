"""Any LP, scaled by a guess at its solution. Nothing here is checked: callers mend the answer into a proof."""

from contextlib import suppress
from typing import Any

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, entry_rows
from del_opt._support.cutoff import check_time, seconds_left
from del_opt.errors import SolverError
from del_opt.solvers import highs

_LOOSE = {"primal_feasibility_tolerance": 1e-8, "dual_feasibility_tolerance": 1e-8}
# What to try in turn. A looser answer only leaves more for the caller to mend.
_ATTEMPTS: tuple[dict[str, Any], ...] = (
    highs.FOR_SMALL_ENTRIES,
    {"presolve": "off"},
    _LOOSE,
    {"solver": "ipm", **_LOOSE},
)


def solve_in_units(problem: highs.Problem, units: Floats, solve: highs.Solve | None = None) -> tuple[Floats, Floats]:
    """The solution and its duals, where `units` are about the sizes of the variables."""
    scaled, row_sizes = in_units(problem, units)
    cost_unit = np.abs(scaled.costs).mean() or 1.0
    values, duals = (solve or _through_highspy)(scaled._replace(costs=scaled.costs / cost_unit))
    return values * units, duals * cost_unit / row_sizes


def in_units(problem: highs.Problem, units: Floats) -> tuple[highs.Problem, Floats]:
    """The problem in these units with each row's largest entry 1, and what each row was divided by."""
    matrix = problem.matrix
    rows = entry_rows(matrix.indptr)
    entries = matrix.data * units[matrix.indices]
    sizes = np.zeros(matrix.shape[0])
    np.maximum.at(sizes, rows, np.abs(entries))
    sizes[sizes == 0] = 1
    scaled = highs.Problem(
        problem.costs * units,
        sparse.csr_array((entries / sizes[rows], matrix.indices, matrix.indptr), shape=matrix.shape),
        problem.row_low / sizes,
        problem.row_high / sizes,
        problem.low / units,
        problem.high / units,
    )
    return scaled, sizes


def _through_highspy(problem: highs.Problem) -> tuple[Floats, Floats]:
    for options in _ATTEMPTS[:-1]:
        with suppress(SolverError):
            return highs.solve(problem, time_limit=seconds_left(), **options)
    try:
        return highs.solve(problem, time_limit=seconds_left(), **_ATTEMPTS[-1])
    except SolverError:
        check_time()
        raise
