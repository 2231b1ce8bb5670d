"""The linear programmes in Pyomo, in the paper's form. Throughout, j is a row and i a pair, each a tuple of labels.

The components' own docs are ASCII, so that `pprint` works on any console.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.gc_manager import PauseGC
from pyomo.contrib.solver.common.factory import SolverFactory
from pyomo.contrib.solver.common.results import SolutionStatus
from pyomo.core.expr.numeric_expr import NPV_MaxExpression
from scipy import sparse

from del_opt._support.arrays import Floats, entry_rows
from del_opt._support.cutoff import check_time, seconds_left
from del_opt._support.modelling_lock import one_at_a_time
from del_opt.errors import SolverError
from del_opt.formulations.backends import Names
from del_opt.formulations.pinsker import f_lip_term, f_un_term
from del_opt.formulations.programme import LinearProgramme, Shape
from del_opt.formulations.views.parameters import LipschitzData, can_be_symbolic, reward_unit
from del_opt.solvers import highs


@one_at_a_time
def pyomo_model(programme: LinearProgramme) -> Any:
    """min Σ η δ, with the rows of the programme's shape."""
    # Only F_lip has more terms as symbols than as numbers.
    symbolic = programme.shape is not Shape.F_LIP or can_be_symbolic(programme, "pyomo_terms")
    names = programme._names()
    problem = programme._problem()
    model = _with_objective(names, problem, mutable=symbolic)
    add_information = _ROWS[programme.shape] if symbolic else _add_numbers
    with PauseGC():  # which would otherwise take most of the time
        add_information(model, programme)
    _add_linear_rows(model, names, problem)
    return model


def model_in_numbers(names: Names, problem: highs.Problem) -> Any:
    """The same model, with the numbers of `problem` in place of mutable parameters."""
    model = _with_objective(names, problem, mutable=False)
    with PauseGC():
        _rows(model, names.rows)
        _fill(model, model.information, problem, 0)
    _add_linear_rows(model, names, problem)
    return model


@one_at_a_time
def solve_in_pyomo(names: Names, problem: highs.Problem) -> tuple[Floats, Floats]:
    """A `highs.Solve`."""
    model = model_in_numbers(names, problem)
    results = SolverFactory("highs").solve(
        model,
        load_solutions=False,
        raise_exception_on_nonoptimal_result=False,
        solver_options={**highs.TOLERANCES, **highs.FOR_SMALL_ENTRIES, "time_limit": seconds_left()},
    )
    if results.solution_status != SolutionStatus.optimal:
        check_time()
        raise SolverError(f"HiGHS, through Pyomo, found no optimum: {results.termination_condition.name}")
    results.solution_loader.load_vars()
    duals = results.solution_loader.get_duals()
    rows = model.component_data_objects(pyo.Constraint)
    return np.array([rate.value or 0.0 for rate in model.rate.values()]), np.array([duals[row] for row in rows])


def pyomo_row(matrix: sparse.csr_array, row: int, variables: Sequence[Any]) -> Any:
    entries = slice(matrix.indptr[row], matrix.indptr[row + 1])
    terms = zip(matrix.data[entries].tolist(), matrix.indices[entries], strict=True)
    return sum(weight * variables[column] for weight, column in terms)


def _with_objective(names: Names, problem: highs.Problem, *, mutable: bool) -> Any:
    gaps = dict(zip(names.variables, problem.costs.tolist(), strict=True))
    model = pyo.ConcreteModel("exploration_rates")
    model.pairs = _set(list(gaps), "the pairs to explore")
    model.gap = _param(gaps, "delta", model.pairs, mutable=mutable)
    model.rate = pyo.Var(model.pairs, domain=pyo.NonNegativeReals, doc="eta")
    total = pyo.quicksum(model.gap[i] * model.rate[i] for i in model.pairs)
    model.add_component(names.objective, pyo.Objective(expr=total))
    return model


def _add_linear_rows(model: Any, names: Names, problem: highs.Problem) -> None:
    first_row = len(names.rows)
    for component, labels in (("flow", names.nodes), ("constraints", names.constraints)):
        if labels is not None:
            model.add_component(component, pyo.Constraint(labels))
            _fill(model, model.component(component), problem, first_row)
            first_row += len(labels)


def _fill(model: Any, rows: Any, problem: highs.Problem, first_row: int) -> None:
    """Give `rows` those of `problem`, from this one on."""
    rates = list(model.rate.values())
    for row, label in enumerate(rows.index_set(), first_row):
        body = pyomo_row(problem.matrix, row, rates)
        low = float(problem.row_low[row])
        high = float(problem.row_high[row])
        if isinstance(body, int) or (low, high) == (-np.inf, np.inf):
            rows[label] = pyo.Constraint.Feasible
        else:
            rows[label] = body == (low or 0) if low == high else (low, body, high)


def _add_f_un(model: Any, programme: LinearProgramme) -> None:
    """η(j) (δ(j) / (H + 1))² ≥ 2."""
    unit = reward_unit(programme)
    model.span = _param(programme.question.plan.span, "H")
    for j in _rows(model, programme.rows):
        model.information[j] = model.rate[j] * f_un_term(model.gap[j], model.span, unit) >= 2


def _add_f_lip(model: Any, programme: LinearProgramme) -> None:
    """Σ_i η(i) [δ(j) / (H + 1) − 2 ℓ(i, j)]₊² ≥ 2."""
    mdp = programme.question.mdp
    unit = reward_unit(programme)
    optimal = programme.question.targets.optimal
    lifted, table = LipschitzData.of(programme)
    rows = [mdp.pair_labels(pair) for pair in lifted]
    distances = {
        (*mdp.pair_labels(pair), *j): distance
        for pair in sorted([*programme.columns, *optimal])
        for j, distance in zip(rows, table[:, pair].tolist(), strict=True)
    }

    model.span = _param(programme.question.plan.span, "H")
    model.terms = _set(list(distances), "each pair i with each row j", dimen=4)
    model.distance = _param(distances, "l(i, j)", model.terms)
    # The paper's η = ∞ on optimal pairs: their rates cost nothing.
    model.optimal_pairs = _set([mdp.pair_labels(pair) for pair in optimal], "the pairs with no gap")
    model.optimal_rate = pyo.Var(model.optimal_pairs, domain=pyo.NonNegativeReals, initialize=0, doc="eta")

    rates = [*model.rate.items(), *model.optimal_rate.items()]
    for j in _rows(model, rows):
        gap = model.gap[j]
        terms = [rate * f_lip_term(gap, model.span, unit, model.distance[i, j], _positive_part) for i, rate in rates]
        model.information[j] = pyo.quicksum(terms) >= 2


def _add_own_kl(model: Any, programme: LinearProgramme) -> None:
    """η(j) K_inf(j; target_j) ≥ 1."""
    _add_fixed_span(model, programme)
    rows = _rows(model, programme.rows)
    model.kl = _param(dict(zip(rows, programme.weights.data.tolist(), strict=True)), "K_inf", model.alternatives)
    for j in rows:
        model.information[j] = model.rate[j] * model.kl[j] >= 1


def _add_kl(model: Any, programme: LinearProgramme) -> None:
    """Σ_i η(i) kl(i, j) ≥ 1: the envelope, tied pairs, or one row for each confusing MDP."""
    _add_fixed_span(model, programme)
    rows = _rows(model, programme.rows)
    pairs_in: dict[tuple, list[tuple]] = {j: [] for j in rows}
    weights = {}
    for i, j, weight in _entries(programme):
        pairs_in[j].append(i)
        weights[*i, *j] = weight

    model.terms = _set(list(weights), "each pair i with each row j in which it has weight", dimen=4)
    model.kl = _param(weights, "the KL at i of the alternative j", model.terms)
    for j in rows:
        model.information[j] = pyo.quicksum(model.rate[i] * model.kl[i, j] for i in pairs_in[j]) >= 1


def _add_numbers(model: Any, programme: LinearProgramme) -> None:
    _add_fixed_span(model, programme)
    bound = programme.shape.bound
    sides = np.full(len(_rows(model, programme.rows)), bound)
    _fill(model, model.information, highs.Problem.covering(programme.costs, bound * programme.weights, sides), 0)


_ROWS = {Shape.F_UN: _add_f_un, Shape.F_LIP: _add_f_lip, Shape.OWN_KL: _add_own_kl, Shape.KL: _add_kl}


def _rows(model: Any, labels: list[Any]) -> list[Any]:
    """Declare the rows, which are then filled in one by one, and return their labels."""
    model.alternatives = _set(labels, "the pairs whose lifts are covered")
    model.information = pyo.Constraint(model.alternatives)
    return labels


def _add_fixed_span(model: Any, programme: LinearProgramme) -> None:
    """These weights are not formulas in H. Setting it is an error, where it would otherwise do nothing."""
    model.span = _param(programme.question.plan.span, "H", mutable=False)


def _entries(programme: LinearProgramme) -> Iterator[tuple[tuple, tuple, float]]:
    """(i, j, weight) for each weight that is not 0."""
    pairs = programme.variables
    rows = programme.rows
    weights = programme.weights
    for row, column, weight in zip(entry_rows(weights.indptr), weights.indices, weights.data.tolist(), strict=True):
        yield pairs[column], rows[row], weight


def _set(members: list[Any], doc: str, dimen: int = 2) -> Any:
    """`dimen` is for a set with no members."""
    return pyo.Set(initialize=members, dimen=len(members[0]) if members else dimen, doc=doc)


def _param(values: Any, doc: str, *index: Any, mutable: bool = True) -> Any:
    return pyo.Param(*index, initialize=values, domain=pyo.NonNegativeReals, mutable=mutable, doc=doc)


def _positive_part(expression: Any) -> Any:
    return NPV_MaxExpression((0, expression))
