"""The rows that a user's `constraints` function writes on the Pyomo master."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.log import LoggingIntercept
from pyomo.repn import generate_standard_repn
from scipy import sparse

from del_opt._support.modelling_lock import one_at_a_time
from del_opt.errors import InfeasibleError, InputError
from del_opt.formulations.constraints import Constraints
from del_opt.formulations.programme import LinearProgramme
from del_opt.formulations.views.linear_pyomo import model_in_numbers

_ONLY_ROWS = (
    "`constraints` may only add linear rows in `model.rate`. For other changes, edit `k.programme.to_pyomo()` and "
    "solve it with `k.programme.solve(model)`."
)


@one_at_a_time
def constraints_on(master: LinearProgramme, write: Callable[[Any], Any]) -> Constraints | None:
    """The rows that `write` returns or adds to the master's model, and the bounds that it sets; None if it has none."""
    model = model_in_numbers(master._names(), master._problem())
    objective = model.component(master.question.objective)
    total = objective.expr
    own_rows = list(model.component_data_objects(pyo.Constraint))
    try:
        returned = _by_name(write(model))
    except KeyError as error:
        kept = " A pair that optimal play uses for ever has none, since its rate is infinite."
        raise InputError(
            f"`constraints` failed: {error.args[0]}. The model has a rate[state, action], by labels, for each pair in "
            f"`model.pairs`.{kept * (master.question.objective == 'regret')}"
        ) from error
    objectives = list(model.component_data_objects(pyo.Objective, active=True))
    has_own_objective = objectives == [objective] and objective.expr is total and objective.is_minimizing()
    if not (has_own_objective and all(row.active for row in own_rows)):
        raise InputError(_ONLY_ROWS)

    known = {id(row) for row in own_rows}
    added = {row.name: row for row in model.component_data_objects(pyo.Constraint, active=True) if id(row) not in known}
    rows = {name: _constraint(name, row) for name, row in returned.items() if not _is_part_of(model, row)}
    rows |= added | _bounds(model)
    return _in_numbers(model, rows) if rows and len(master.columns) else None


def _by_name(returned: Any) -> dict[Any, Any]:
    """The rows of a dict go by their keys, and those of a list by their positions."""
    if returned is None:
        return {}
    if isinstance(returned, Mapping):
        return dict(returned)
    is_one = isinstance(returned, pyo.Component | str) or not isinstance(returned, Iterable)
    return dict(enumerate([returned] if is_one else returned))


def _is_part_of(model: Any, row: Any) -> bool:
    return hasattr(row, "model") and row.model() is model and row.ctype is not pyo.Var


def _constraint(name: Any, row: Any) -> Any:
    if isinstance(row, bool | np.bool_):  # as from a sum with no terms
        row = pyo.Constraint.Feasible if row else pyo.Constraint.Infeasible
    try:
        constraint = row if isinstance(row, pyo.Constraint) else pyo.Constraint(expr=row)
        with LoggingIntercept(module="pyomo.core"):  # It would log the error too.
            constraint.construct()
        constraint.to_bounded_expression(evaluate_bounds=True)
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(
            f"row {name!r} of `constraints` is not one written with <=, >= or ==, such as model.rate[0, 'a'] <= 3"
        ) from error
    return constraint


def _bounds(model: Any) -> dict[str, Any]:
    """A row for each rate that was fixed or bounded."""
    rows = {}
    for rate in model.rate.values():
        if not rate.is_continuous():
            raise InputError(_ONLY_ROWS)
        low, high = (rate.value, rate.value) if rate.fixed else rate.bounds
        rate.unfix()
        if low or high is not None:
            rows[rate.name] = _constraint(rate.name, (low, rate, high))
    return rows


def _in_numbers(model: Any, rows: dict[Any, Any]) -> Constraints:
    column_of = {id(rate): column for column, rate in enumerate(model.rate.values())}
    matrix = sparse.lil_array((len(rows), len(column_of)))
    sides = np.zeros((2, len(rows)))
    for place, (name, row) in enumerate(rows.items()):
        low, body, high = row.to_bounded_expression(evaluate_bounds=True)
        terms = generate_standard_repn(body, quadratic=False)
        if not terms.is_linear() or any(id(rate) not in column_of for rate in terms.linear_vars):
            raise InputError(f"row {name!r} is not such a row: {_ONLY_ROWS}")
        sides[:, place] = [-np.inf if low is None else low, np.inf if high is None else high]
        sides[:, place] -= terms.constant
        if np.isnan(sides[:, place]).any() or not np.isfinite([terms.constant, *terms.linear_coefs]).all():
            raise InputError(f"row {name!r} of `constraints` holds NaN or an infinite coefficient")
        least = -np.inf if min(terms.linear_coefs, default=0) < 0 else 0.0
        most = np.inf if max(terms.linear_coefs, default=0) > 0 else 0.0
        if max(sides[0, place], least) > min(sides[1, place], most):
            raise InfeasibleError(f"the constraints are infeasible: no rates meet row {name!r}")
        matrix[place, [column_of[id(rate)] for rate in terms.linear_vars]] = terms.linear_coefs
    return Constraints(matrix.tocsr(), sides[0], sides[1], tuple(rows))
