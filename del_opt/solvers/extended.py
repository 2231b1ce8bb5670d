"""Solve a linear Pyomo or CVXPY model that a user may have changed, with our scaling and checks."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats
from del_opt._support.cvxpy_internals import conic_solution
from del_opt._support.modelling_lock import one_at_a_time
from del_opt.errors import InputError, SolverError
from del_opt.solvers import highs
from del_opt.solvers.checked import solve_checked

_NOT_LINEAR = "only linear models in continuous variables can be solved here; give others to their own solver"


class Solved(NamedTuple):
    value: float
    rates: Floats
    """The values of `rate`."""
    duals: dict[Any, Any]
    """By the names of the rows, with the signs that the model's own library gives them."""


@one_at_a_time
def solve_extended(model: Any) -> Solved:
    """The solution, which is also loaded into the model."""
    if hasattr(model, "get_problem_data"):
        return _solve_cvxpy(model)
    if hasattr(model, "component_data_objects"):
        return _solve_pyomo(model)
    raise InputError(f"expected a model from to_pyomo() or to_cvxpy(), not {model!r}")


def _solve_pyomo(model: Any) -> Solved:
    import pyomo.environ as pyo

    objectives = list(model.component_data_objects(pyo.Objective, active=True))
    if len(objectives) != 1:
        raise InputError(f"the model must have one active objective, not {len(objectives)}")
    form = _standard_form(model)

    # The form leaves out variables with no cost and no weight, and rows with no variable.
    for rate in model.rate.values():
        if not rate.fixed:
            rate.set_value(rate.lb or 0.0)
    duals = dict.fromkeys(model.component_data_objects(pyo.Constraint, active=True), 0.0)
    if form.columns:
        solution = solve_checked(_problem_of(form))
        for variable, value in zip(form.columns, solution.values.tolist(), strict=True):
            variable.set_value(value, skip_validation=True)
        # The form always minimises, and has two rows for a range.
        sign = 1 if objectives[0].is_minimizing() else -1
        for row, dual in zip(form.rows, solution.duals.tolist(), strict=True):
            duals[row.constraint] += sign * dual

    if isinstance(model.component("dual"), pyo.Suffix):
        model.dual.update(duals)
    rates = np.array([rate.value for rate in model.rate.values()], dtype=float)
    return Solved(float(pyo.value(objectives[0])), rates, _by_name(model, duals))


def _standard_form(model: Any) -> Any:
    from pyomo.common.errors import InfeasibleConstraintException, InvalidExpressionError
    from pyomo.repn.plugins.standard_form import LinearStandardFormCompiler, StandardFormFormat

    try:
        form = LinearStandardFormCompiler().write(model, format=StandardFormFormat.MIXED_STANDARD_FORM)
    except InfeasibleConstraintException as error:
        raise SolverError(f"the model is infeasible: {error}") from error
    except (ValueError, InvalidExpressionError) as error:
        raise InputError(f"{_NOT_LINEAR} ({error})") from error
    if not all(variable.is_continuous() for variable in form.columns):
        raise InputError(_NOT_LINEAR)
    return form


def _problem_of(form: Any) -> highs.Problem:
    senses = np.array([row.bound_type for row in form.rows])
    sides = np.array(form.rhs, dtype=float)
    low, high = np.array([variable.bounds for variable in form.columns], dtype=float).T
    return highs.Problem(
        costs=form.c.toarray().ravel(),
        matrix=sparse.csr_array(form.A),
        row_low=np.where(senses <= 0, sides, -np.inf),
        row_high=np.where(senses >= 0, sides, np.inf),
        low=np.where(np.isnan(low), -np.inf, low),
        high=np.where(np.isnan(high), np.inf, high),
    )


def _by_name(model: Any, duals: dict[Any, float]) -> dict[str, Any]:
    import pyomo.environ as pyo

    named: dict[str, Any] = {}
    for rows in model.component_objects(pyo.Constraint, active=True):
        by_index = {index: duals[row] for index, row in rows.items() if row.active}
        named[rows.name] = by_index if rows.is_indexed() else by_index.get(None, 0.0)
    return named


def _solve_cvxpy(model: Any) -> Solved:
    import cvxpy as cp

    if not model.variables():
        return Solved(float(model.objective.value), np.zeros(0), {})
    if any(parameter.value is None for parameter in model.parameters()):
        raise InputError("a parameter of the problem has no value")
    if not model.is_lp() or model.is_mixed_integer():
        raise InputError(_NOT_LINEAR)
    names = _constraint_names(model)

    # This form has its equalities first, and then rows matrix @ x ≤ sides.
    data, chain, inverses = model.get_problem_data(cp.CLARABEL, ignore_dpp=True)
    sides = data["b"]
    row_low = np.where(np.arange(len(sides)) < data["dims"].zero, sides, -np.inf)
    unbounded = np.full(len(data["c"]), np.inf)
    found = solve_checked(highs.Problem(data["c"], sparse.csr_array(data["A"]), row_low, sides, -unbounded, unbounded))

    # CVXPY rewrites constraints, and symmetric and other such variables, and only its own steps can undo that.
    solution = conic_solution(data, found.values, -found.duals)
    steps = list(zip(chain.reductions, inverses, strict=True))[:-1]
    for step, inverse in reversed(steps):
        solution = step.invert(solution, inverse)
    model.unpack(solution)

    duals = {name: _plain(row.dual_value) for name, row in zip(names, model.constraints, strict=True)}
    return Solved(float(model.objective.value), np.maximum(model.var_dict["rate"].value, 0), duals)


def _constraint_names(model: Any) -> list[str | int]:
    names = [position if row.label is None else row.label for position, row in enumerate(model.constraints)]
    repeated = [name for name, count in Counter(names).items() if count > 1]
    # A label that several constraints share names none of them.
    return [position if name in repeated else name for position, name in enumerate(names)]


def _plain(dual: Any) -> Any:
    """A number for a single row, and otherwise an array of its own."""
    return float(dual) if np.ndim(dual) == 0 else np.array(dual)
