"""The linear programmes in CVXPY, in the paper's form. A matrix has a row for each j and a column for each pair i."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from del_opt._support.arrays import Floats, Ints
from del_opt._support.cutoff import check_time, seconds_left
from del_opt._support.modelling_lock import one_at_a_time
from del_opt.errors import SolverError
from del_opt.formulations.backends import Names
from del_opt.formulations.pinsker import f_lip_term, f_un_term
from del_opt.formulations.programme import LinearProgramme, Shape
from del_opt.formulations.views.parameters import LipschitzData, can_be_symbolic, reward_unit
from del_opt.solvers import highs


class Formula(cp.CallbackParam):
    """A function of Parameters, which follows their values and prints as its `text`.

    Written with CVXPY's atoms, the square of a Parameter would make a cone programme of an LP.
    """

    def __init__(self, text: str, function: Callable[..., Floats], *arguments: Any) -> None:
        self._function = function
        self._arguments = arguments
        super().__init__(self._evaluate, self._evaluate().shape, name=text)

    def _evaluate(self) -> Floats:
        return self._function(*(argument.value for argument in self._arguments))

    def parameters(self) -> list[Any]:
        return [self, *self._arguments]


@one_at_a_time
def cvxpy_problem(programme: LinearProgramme) -> Any:
    """min Σ η δ, with the rows of the programme's shape."""
    if not len(programme.columns):
        return cp.Problem(cp.Minimize(0))
    rate = cp.Variable(len(programme.columns), name="rate")
    if can_be_symbolic(programme, "cvxpy_terms"):
        gap = _parameter("gap", programme.costs)
        information = _ROWS[programme.shape](programme, rate, gap)
    else:
        gap = programme.costs
        bound = programme.shape.bound
        information = (bound * programme.weights) @ rate >= bound if len(programme.lifted) else _no_rows(rate)

    linear_rows = _linear_rows(rate, programme._names(), programme._problem())
    return _labelled_problem(gap, rate, information, linear_rows)


class _Rows(NamedTuple):
    """A constraint that stands for these rows of a `highs.Problem`."""

    constraint: Any
    places: Ints
    sign: int
    """It turns CVXPY's dual into the slope of the optimum in the row's side."""


@one_at_a_time
def solve_in_cvxpy(names: Names, problem: highs.Problem) -> tuple[Floats, Floats]:
    """A `highs.Solve`, on the same problem with numbers in place of its Parameters."""
    rate = cp.Variable(len(problem.costs), name="rate")
    needed = np.flatnonzero(problem.row_low[: len(names.rows)] > -np.inf)
    information = problem.matrix[needed] @ rate >= problem.row_low[needed] if len(needed) else _no_rows(rate)
    linear_rows = _linear_rows(rate, names, problem)
    model = _labelled_problem(problem.costs, rate, information, linear_rows)
    try:
        with warnings.catch_warnings(action="ignore"):  # The status says the same.
            model.solve(cp.HIGHS, time_limit=seconds_left(), **highs.TOLERANCES, **highs.FOR_SMALL_ENTRIES)
    except (cp.SolverError, ValueError) as error:  # The second is for a status that CVXPY does not know.
        raise SolverError(f"HiGHS, through CVXPY, failed: {error}") from error
    if model.status != cp.OPTIMAL:
        check_time()
        raise SolverError(f"HiGHS, through CVXPY, found no optimum: {model.status}")

    duals = np.zeros(len(problem.row_low))
    duals[needed] = information.dual_value
    for constraint, places, sign in linear_rows:
        duals[places] += sign * constraint.dual_value
    return rate.value, duals


def _labelled_problem(gap: Any, rate: Any, information: Any, linear_rows: list[_Rows]) -> Any:
    constraints = [information.set_label("information"), (rate >= 0).set_label("nonnegative")]
    return cp.Problem(cp.Minimize(gap @ rate), [*constraints, *(rows.constraint for rows in linear_rows)])


def _linear_rows(rate: Any, names: Names, problem: highs.Problem) -> list[_Rows]:
    """The flow rows, and a user's constraints by their sides."""
    matrix = problem.matrix
    found = []
    nodes = len(names.rows) + np.arange(len(names.nodes or ()))
    if len(nodes):
        found.append(_Rows((matrix[nodes] @ rate == 0).set_label("flow"), nodes, -1))
    own = np.arange(len(names.rows) + len(nodes), len(problem.row_low))
    if len(at := own[problem.row_low[own] > -np.inf]):
        found.append(_Rows((matrix[at] @ rate >= problem.row_low[at]).set_label("at_least"), at, 1))
    if len(at := own[problem.row_high[own] < np.inf]):
        found.append(_Rows((matrix[at] @ rate <= problem.row_high[at]).set_label("at_most"), at, -1))
    return found


def _f_un(programme: LinearProgramme, rate: Any, gap: Any) -> Any:
    """η(j) (δ(j) / (H + 1))² ≥ 2."""
    if not len(programme.lifted):
        return _no_rows(rate)
    unit = reward_unit(programme)
    span = _parameter("span", programme.question.plan.span)
    weights = Formula(f"(gap / (span + {unit}))**2", partial(f_un_term, unit=unit), gap, span)
    return _entries(cp.multiply(rate, weights), _places(programme, programme.lifted)) >= 2


def _f_lip(programme: LinearProgramme, rate: Any, gap: Any) -> Any:
    """Σ_i η(i) [δ(j) / (H + 1) − 2 ℓ(i, j)]₊² ≥ 2. The columns of `distance` are `rate`, then `optimal_rate`."""
    lifted, distances = LipschitzData.of(programme)
    if not len(lifted):
        return _no_rows(rate)
    unit = reward_unit(programme)
    optimal = programme.question.targets.optimal
    span = _parameter("span", programme.question.plan.span)
    distance = _parameter("distance", distances[:, np.concatenate([programme.columns, optimal])])
    # The paper's η = ∞ on optimal pairs: their rates cost nothing.
    optimal_rate = cp.Variable(len(optimal), name="optimal_rate", nonneg=True)

    terms = partial(_f_lip_terms, _places(programme, lifted), unit)
    weights = Formula(f"pos(gap / (span + {unit}) - 2 * distance)**2", terms, gap, span, distance)
    return weights @ cp.hstack([rate, optimal_rate]) >= 2


def _f_lip_terms(rows: Ints, unit: float, gap: Floats, span: float, distance: Floats) -> Floats:
    return f_lip_term(gap[rows, None], span, unit, distance)


def _own_kl(programme: LinearProgramme, rate: Any, gap: Any) -> Any:
    """η(j) K_inf(j; target_j) ≥ 1."""
    if not len(programme.lifted):
        return _no_rows(rate)
    kl = _parameter("kl", programme.weights.data)
    return cp.multiply(_entries(rate, _places(programme, programme.lifted)), kl) >= 1


def _kl(programme: LinearProgramme, rate: Any, gap: Any) -> Any:
    """Σ_i η(i) kl(i, j) ≥ 1: the envelope, tied pairs, or one row for each confusing MDP."""
    if not len(programme.lifted):
        return _no_rows(rate)
    return _parameter("kl", programme.weights.toarray()) @ rate >= 1


_ROWS = {Shape.F_UN: _f_un, Shape.F_LIP: _f_lip, Shape.OWN_KL: _own_kl, Shape.KL: _kl}


def _no_rows(rate: Any) -> Any:
    """CVXPY has no empty constraint, so this is one that always holds."""
    return cp.sum(rate) >= 0


def _parameter(name: str, value: Floats | float) -> Any:
    return cp.Parameter(np.shape(value), name=name, value=np.array(value), nonneg=True)


def _places(programme: LinearProgramme, pairs: Ints) -> Ints:
    """Where these pairs stand among the variables."""
    return np.searchsorted(programme.columns, pairs)


def _entries(vector: Any, places: Ints) -> Any:
    """vector[places], which prints as plain `vector` if that is all of it."""
    return vector if np.array_equal(places, np.arange(vector.size)) else vector[places]
