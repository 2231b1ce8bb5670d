"""HiGHS, through highspy."""

from collections.abc import Callable
from typing import Any, NamedTuple

import highspy
import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats
from del_opt._support.budget import Budget
from del_opt._support.signals import stopping_on_ctrl_c
from del_opt.errors import SolverError

TOLERANCES = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
FOR_SMALL_ENTRIES: dict[str, Any] = {"small_matrix_value": 1e-12}
# For rows that are scaled already. They trade stability for speed, so the caller must have another way.
FOR_DENSE_ROWS: dict[str, Any] = {
    "presolve": "off",
    "simplex_scale_strategy": 0,
    "simplex_dual_edge_weight_strategy": 1,
    "factor_pivot_threshold": 0.001,
}


class Problem(NamedTuple):
    """min costs·x subject to row_low ≤ matrix @ x ≤ row_high and low ≤ x ≤ high."""

    costs: Floats
    matrix: sparse.csr_array
    row_low: Floats
    row_high: Floats
    low: Floats
    high: Floats

    @classmethod
    def covering(cls, costs: Floats, matrix: sparse.csr_array, needs: Floats) -> "Problem":
        return cls(costs, matrix, needs, np.full(len(needs), np.inf), np.zeros(len(costs)), np.full(len(costs), np.inf))

    def with_rows(self, matrix: sparse.csr_array, low: Floats, high: Floats) -> "Problem":
        return self._replace(
            matrix=sparse.vstack([self.matrix, matrix], format="csr"),
            row_low=np.append(self.row_low, low),
            row_high=np.append(self.row_high, high),
        )


Solve = Callable[[Problem], tuple[Floats, Floats]]
"""A way to HiGHS. It returns x and, for each row, the slope of the optimum in the side that binds; both unchecked."""


def new_solver() -> Any:
    solver = highspy.Highs()
    for option, value in {"output_flag": False, **TOLERANCES}.items():
        solver.setOptionValue(option, value)
    return solver


def load(solver: Any, problem: Problem) -> None:
    matrix = problem.matrix
    status = solver.passModel(
        matrix.shape[1], matrix.shape[0], matrix.nnz, highspy.MatrixFormat.kRowwise, highspy.ObjSense.kMinimize, 0.0,
        problem.costs, problem.low, problem.high, problem.row_low, problem.row_high,
        matrix.indptr[:-1], matrix.indices, matrix.data, np.zeros(matrix.shape[1], dtype=np.int32),
    )  # fmt: skip
    if status == highspy.HighsStatus.kError:
        raise SolverError("HiGHS refused the programme: a coefficient is not finite or is too large")


def add_columns(solver: Any, costs: Floats, most: float, matrix: sparse.csc_array) -> None:
    """Variables from 0 to `most`."""
    bounds = np.zeros(len(costs)), np.full(len(costs), most)
    solver.addCols(len(costs), costs, *bounds, matrix.nnz, matrix.indptr[:-1], matrix.indices, matrix.data)


def add_rows(solver: Any, needs: Floats, matrix: sparse.csr_array) -> None:
    """The rows matrix @ x ≥ needs."""
    no_bounds = np.full(len(needs), np.inf)
    solver.addRows(len(needs), needs, no_bounds, matrix.nnz, matrix.indptr[:-1], matrix.indices, matrix.data)


def run(solver: Any, budget: Budget | None = None, *, nearly: bool = False) -> tuple[Floats, Floats]:
    """The solution of the loaded problem and its row duals, unchecked. It may be one that only `nearly` passes."""
    if budget is None:
        solver.run()
    else:
        with stopping_on_ctrl_c(lambda: budget.is_spent) as stop:
            solver.cbSimplexInterrupt.subscribe(lambda event: event.interrupt(stop()))
            solver.run()
            solver.cbSimplexInterrupt.clear()
    status = solver.getModelStatus()
    is_near = nearly and status == highspy.HighsModelStatus.kUnknown
    if status != highspy.HighsModelStatus.kOptimal and not is_near:
        raise SolverError(f"HiGHS found no optimum: {solver.modelStatusToString(status).lower()}")
    solution = solver.getSolution()
    return np.array(solution.col_value), np.array(solution.row_dual)


def solve(problem: Problem, budget: Budget | None = None, **options: Any) -> tuple[Floats, Floats]:
    solver = new_solver()
    for option, value in options.items():
        solver.setOptionValue(option, value)
    load(solver, problem)
    return run(solver, budget)
