"""Solve a Pyomo or CVXPY model that a user has extended with linear rows, with our scaling and checks."""

from typing import Any

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, entry_rows
from del_opt._support.modelling_lock import one_at_a_time
from del_opt.errors import InputError, SolverError
from del_opt.solvers import highs
from del_opt.solvers.covering import DUALITY_GAP

_NOT_LINEAR = "only linear models in continuous variables can be solved here; give others to their own solver"


@one_at_a_time
def solve_extended(model: Any) -> tuple[float, Floats]:
    """The optimal value and the values of `rate`, which are also loaded into the model."""
    if hasattr(model, "get_problem_data"):
        return _solve_cvxpy(model)
    if hasattr(model, "component_data_objects"):
        return _solve_pyomo(model)
    raise InputError(f"expected a model from to_pyomo() or to_cvxpy(), not {model!r}")


def _solve_pyomo(model: Any) -> tuple[float, Floats]:
    import pyomo.environ as pyo
    from pyomo.common.errors import InfeasibleConstraintException, InvalidExpressionError
    from pyomo.repn.plugins.standard_form import LinearStandardFormCompiler, StandardFormFormat

    objectives = list(model.component_data_objects(pyo.Objective, active=True))
    if len(objectives) != 1:
        raise InputError(f"the model must have one active objective, not {len(objectives)}")
    try:
        form = LinearStandardFormCompiler().write(model, format=StandardFormFormat.MIXED_STANDARD_FORM)
    except (ValueError, InvalidExpressionError, InfeasibleConstraintException) as error:
        raise InputError(f"{_NOT_LINEAR} ({error})") from error
    if not all(variable.is_continuous() for variable in form.columns):
        raise InputError(_NOT_LINEAR)
    if form.columns:
        senses = np.array([row.bound_type for row in form.rows])
        sides = np.array(form.rhs, dtype=float)
        low, high = np.array([variable.bounds for variable in form.columns], dtype=float).T
        problem = highs.Problem(
            form.c.toarray().ravel(),
            sparse.csr_array(form.A),
            np.where(senses <= 0, sides, -np.inf),
            np.where(senses >= 0, sides, np.inf),
            np.where(np.isnan(low), -np.inf, low),
            np.where(np.isnan(high), np.inf, high),
        )
        for variable, value in zip(form.columns, _solve_checked(problem), strict=True):
            variable.set_value(float(value), skip_validation=True)
    return float(pyo.value(objectives[0])), np.array([rate.value or 0.0 for rate in model.rate.values()])


def _solve_cvxpy(model: Any) -> tuple[float, Floats]:
    import cvxpy as cp
    from cvxpy.reductions.solution import Solution

    if not model.variables():
        return float(model.objective.value), np.zeros(0)
    if not model.is_lp() or model.is_mixed_integer():
        raise InputError(_NOT_LINEAR)
    data, chain, inverses = model.get_problem_data(cp.CLARABEL)
    sides = data["b"]
    free = np.full(len(data["c"]), np.inf)
    row_low = np.where(np.arange(len(sides)) < data["dims"].zero, sides, -np.inf)
    values = _solve_checked(highs.Problem(data["c"], sparse.csr_array(data["A"]), row_low, sides, -free, free))
    # CVXPY rewrites symmetric, diagonal and other such variables, and only its own steps can undo that.
    stuffed = data["param_prob"]
    unused_duals = {constraint.id: np.zeros(constraint.size) for constraint in stuffed.constraints}
    solution = Solution(cp.OPTIMAL, float(data["c"] @ values), {stuffed.x.id: values}, unused_duals, {})
    for step, inverse in reversed(list(zip(chain.reductions, inverses, strict=True))[:-1]):
        solution = step.invert(solution, inverse)
    for variable in model.variables():
        variable.save_value(solution.primal_vars[variable.id])
    return float(model.objective.value), np.maximum(model.var_dict["rate"].value, 0)


def _solve_checked(problem: highs.Problem) -> Floats:
    scaled, units = _scaled(problem)
    x, duals = highs.solve(scaled, small_matrix_value=1e-12)
    x = np.clip(x, scaled.low, scaled.high)
    activity = scaled.matrix @ x
    size = abs(scaled.matrix) @ np.abs(x)
    if (np.maximum(scaled.row_low - activity, activity - scaled.row_high) > 1e-9 + DUALITY_GAP * size).any():
        raise SolverError("the solver's answer breaks a row of the model")
    # The duality gap is the sum of each multiplier times the slack on its side; a missing side needs a zero.
    reduced = scaled.costs - scaled.matrix.T @ duals
    gap = 0.0
    for multipliers, values, low, high in (
        (duals, activity, scaled.row_low, scaled.row_high),
        (reduced, x, scaled.low, scaled.high),
    ):
        slack = np.abs(np.where(multipliers > 0, values - low, high - values))
        gap += np.abs(multipliers) @ np.where(np.isfinite(slack), slack, 1 + np.abs(values))
    if gap > DUALITY_GAP * (np.abs(scaled.costs) @ np.abs(x)) + 1e-12:
        raise SolverError("the solver's answer is not proved optimal: its duality gap is too large")
    return x * units


def _scaled(problem: highs.Problem) -> tuple[highs.Problem, Floats]:
    """The problem with costs, largest row entries and typical right sides near 1, and each variable's unit."""
    matrix = problem.matrix
    units = 1 / np.where(problem.costs == 0, np.abs(problem.costs).max() or 1, np.abs(problem.costs))
    rows = entry_rows(matrix.indptr)
    entries = matrix.data * units[matrix.indices]
    tops = np.zeros(matrix.shape[0])
    np.maximum.at(tops, rows, np.abs(entries))
    tops[tops == 0] = 1
    # Only the rows that x = 0 breaks set the size of the solution.
    pushes = np.concatenate([problem.row_low / tops, -problem.row_high / tops, problem.low / units])
    size = np.sqrt(pushes[pushes > 0].min()) * np.sqrt(pushes.max()) if (pushes > 0).any() else 1.0
    scaled = highs.Problem(
        problem.costs * units,
        sparse.csr_array((entries / tops[rows], matrix.indices, matrix.indptr), shape=matrix.shape),
        problem.row_low / tops / size,
        problem.row_high / tops / size,
        problem.low / units / size,
        problem.high / units / size,
    )
    return scaled, units * size
