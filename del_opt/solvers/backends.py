"""Three ways to hand  min costs·x, matrix @ x ≥ needs, x ≥ 0  to HiGHS. Each returns x and the duals, unchecked."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats
from del_opt._support.modelling_lock import one_at_a_time
from del_opt.errors import SolverError
from del_opt.solvers import highs

Backend = Callable[[Floats, sparse.csr_array, Floats], tuple[Floats, Floats]]


@one_at_a_time
def pyomo_model(
    costs: Floats, matrix: sparse.csr_array, needs: Floats, variables: Sequence[Any], rows: Sequence[Any]
) -> Any:
    import pyomo.environ as pyo

    model = pyo.ConcreteModel("exploration_rates")
    model.pairs = pyo.Set(initialize=variables)
    model.alternatives = pyo.Set(initialize=rows)
    model.rate = pyo.Var(model.pairs, domain=pyo.NonNegativeReals)
    rates = list(model.rate.values())
    model.regret = pyo.Objective(expr=pyo.quicksum(c * rate for c, rate in zip(costs.tolist(), rates, strict=True)))
    model.information = pyo.Constraint(model.alternatives)
    for row, label in enumerate(rows):
        model.information[label] = pyomo_row(matrix, row, rates) >= float(needs[row])
    return model


def pyomo_row(matrix: sparse.csr_array, row: int, variables: Sequence[Any]) -> Any:
    entries = slice(matrix.indptr[row], matrix.indptr[row + 1])
    terms = zip(matrix.data[entries].tolist(), matrix.indices[entries], strict=True)
    return sum(weight * variables[column] for weight, column in terms)


@one_at_a_time
def cvxpy_problem(costs: Floats, matrix: sparse.csr_array, needs: Floats) -> Any:
    import cvxpy as cp

    if not len(costs):
        return cp.Problem(cp.Minimize(0))
    rate = cp.Variable(len(costs), name="rate")
    information = matrix @ rate >= needs if len(needs) else cp.sum(rate) >= 0
    return cp.Problem(cp.Minimize(costs @ rate), [information.set_label("information"), rate >= 0])


def _through_highspy(costs: Floats, matrix: sparse.csr_array, needs: Floats) -> tuple[Floats, Floats]:
    # Presolve costs more than it saves on these dense covering rows.
    return highs.solve(highs.Problem.covering(costs, matrix, needs), presolve="off")


@one_at_a_time
def _through_pyomo(costs: Floats, matrix: sparse.csr_array, needs: Floats) -> tuple[Floats, Floats]:
    model = pyomo_model(costs, matrix, needs, range(len(costs)), range(len(needs)))
    from pyomo.contrib.solver.common.factory import SolverFactory
    from pyomo.contrib.solver.common.results import SolutionStatus

    results = SolverFactory("highs").solve(
        model, load_solutions=False, raise_exception_on_nonoptimal_result=False, solver_options=highs.TOLERANCES
    )
    if results.solution_status != SolutionStatus.optimal:
        raise SolverError(f"HiGHS, through Pyomo, found no optimum: {results.termination_condition.name}")
    results.solution_loader.load_vars()
    duals = results.solution_loader.get_duals()
    rates = [rate.value for rate in model.rate.values()]
    return np.array(rates, dtype=float), np.array([duals[row] for row in model.information.values()])


@one_at_a_time
def _through_cvxpy(costs: Floats, matrix: sparse.csr_array, needs: Floats) -> tuple[Floats, Floats]:
    import cvxpy as cp

    problem = cvxpy_problem(costs, matrix, needs)
    try:
        problem.solve(cp.HIGHS, **highs.TOLERANCES)
    except cp.SolverError as error:
        raise SolverError(f"HiGHS, through CVXPY, failed: {error}") from error
    if problem.status != cp.OPTIMAL:
        raise SolverError(f"HiGHS, through CVXPY, found no optimum: {problem.status}")
    return problem.var_dict["rate"].value, problem.constraints[0].dual_value


BACKENDS: dict[str, Backend] = {"highs": _through_highspy, "pyomo": _through_pyomo, "cvxpy": _through_cvxpy}
