"""Any LP: scaled for HiGHS, solved, and checked for feasibility and duality gap."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Bools, Floats, entry_rows
from del_opt.errors import SolverError
from del_opt.solvers import highs

DUALITY_GAP = 1e-7


class Solution(NamedTuple):
    values: Floats
    duals: Floats
    """For each row, the slope of the optimum in whichever of its sides binds."""


def solve_checked(problem: highs.Problem, solve: highs.Solve | None = None) -> Solution:
    """The solution, in the units in which the problem is written."""
    free = _free_entries(problem)
    scaled, variable_units, row_sizes = _scaled(_without_free_rows(problem, free))
    values, duals = solve(scaled) if solve else highs.solve(scaled, **highs.FOR_SMALL_ENTRIES)
    values = np.clip(values, scaled.low, scaled.high)
    _require_feasible(scaled, values)
    _require_optimal(scaled, values, duals)
    return Solution(_with_free_rows_met(problem, free, values * variable_units), duals / row_sizes)


def _free_entries(problem: highs.Problem) -> Bools:
    """The matrix entries of variables that cost nothing, and whose rise without bound only helps every row.

    Such a variable meets its rows however small its weights are, where a solver would drop them.
    """
    matrix = problem.matrix
    rows = entry_rows(matrix.indptr)
    meets_a_side = np.where(matrix.data > 0, problem.row_high[rows] < np.inf, problem.row_low[rows] > -np.inf)
    held_back = np.bincount(matrix.indices, meets_a_side & (matrix.data != 0), len(problem.costs)) > 0
    is_free = (problem.costs == 0) & (problem.high == np.inf) & ~held_back
    return is_free[matrix.indices] & (matrix.data != 0)


def _without_free_rows(problem: highs.Problem, free: Bools) -> highs.Problem:
    freed = np.bincount(entry_rows(problem.matrix.indptr), free, len(problem.row_low)) > 0
    return problem._replace(
        row_low=np.where(freed, -np.inf, problem.row_low), row_high=np.where(freed, np.inf, problem.row_high)
    )


def _with_free_rows_met(problem: highs.Problem, free: Bools, values: Floats) -> Floats:
    matrix = problem.matrix
    activity = matrix @ values
    shortfalls = np.maximum(np.maximum(problem.row_low - activity, activity - problem.row_high), 0)
    rises = np.zeros(len(values))
    np.maximum.at(rises, matrix.indices[free], shortfalls[entry_rows(matrix.indptr)[free]] / np.abs(matrix.data[free]))
    return values + rises


def _scaled(problem: highs.Problem) -> tuple[highs.Problem, Floats, Floats]:
    """The problem with costs, largest row entries and typical right sides near 1.

    It comes with each variable's unit, and with what each row was divided by.
    """
    matrix = problem.matrix
    costs = np.abs(problem.costs)
    units = 1 / np.where(costs == 0, costs.max() or 1, costs)

    rows = entry_rows(matrix.indptr)
    entries = matrix.data * units[matrix.indices]
    tops = np.zeros(matrix.shape[0])
    np.maximum.at(tops, rows, np.abs(entries))
    tops[tops == 0] = 1

    # Only the rows that x = 0 breaks set the size of the solution.
    pushes = np.concatenate([problem.row_low / tops, -problem.row_high / tops, problem.low / units])
    pushes = pushes[pushes > 0]
    size = np.sqrt(pushes.min()) * np.sqrt(pushes.max()) if pushes.size else 1.0
    scaled = highs.Problem(
        problem.costs * units,
        sparse.csr_array((entries / tops[rows], matrix.indices, matrix.indptr), shape=matrix.shape),
        problem.row_low / tops / size,
        problem.row_high / tops / size,
        problem.low / units / size,
        problem.high / units / size,
    )
    return scaled, units * size, tops


def _require_feasible(problem: highs.Problem, values: Floats) -> None:
    activity = problem.matrix @ values
    sizes = abs(problem.matrix) @ np.abs(values)
    breaches = np.maximum(problem.row_low - activity, activity - problem.row_high)
    if (breaches > 1e-9 + DUALITY_GAP * sizes).any():
        raise SolverError("the solver's answer breaks a row of the model")


def _require_optimal(problem: highs.Problem, values: Floats, duals: Floats) -> None:
    reduced_costs = problem.costs - problem.matrix.T @ duals
    of_rows = _complementarity(duals, problem.matrix @ values, problem.row_low, problem.row_high)
    of_bounds = _complementarity(reduced_costs, values, problem.low, problem.high)
    if of_rows + of_bounds > DUALITY_GAP * (np.abs(problem.costs) @ np.abs(values)) + 1e-12:
        raise SolverError("the solver's answer is not proved optimal: its duality gap is too large")


def _complementarity(multipliers: Floats, values: Floats, low: Floats, high: Floats) -> float:
    """A part of the duality gap: each multiplier times the slack on its side. A missing side needs a zero."""
    slacks = np.abs(np.where(multipliers > 0, values - low, high - values))
    return float(np.abs(multipliers) @ np.where(np.isfinite(slacks), slacks, 1 + np.abs(values)))
