"""On every route, `backend` picks the view of the named model that is solved."""

import cvxpy as cp
import pytest
from pyomo.contrib.solver.solvers.highs import Highs

import del_opt as do
from tests.constants.engine.test_constraints import ROUTES, arms
from tests.parametric_cases import hidden_span
from tests.travelling_cases import case

QUESTIONS = ROUTES | {
    "closed form": lambda: (do.generators.river_swim(3),),
    "cones": arms,
    "pinsker": lambda: (do.generators.bandit([0.9, 0.2, 0.3]), None, "pinsker"),
    "free rewards": lambda: hidden_span(0, do.LinearMixture),
    "travel": lambda: (case("corridor_3"),),
    "envelope with travel": lambda: (case("corridor_3"), None, "envelope"),
}


@pytest.fixture
def solved(monkeypatch):
    """The library and the components' names of each model that reaches HiGHS through Pyomo or CVXPY."""
    seen = []
    in_pyomo = Highs.solve
    in_cvxpy = cp.Problem.solve

    def through_pyomo(solver, model, **options):
        seen.append(("pyomo", {each.name for each in model.component_objects()}, list(model.rate)))
        return in_pyomo(solver, model, **options)

    def through_cvxpy(problem, *arguments, **options):
        seen.append(("cvxpy", {*problem.var_dict, *(row.label for row in problem.constraints)}, None))
        return in_cvxpy(problem, *arguments, **options)

    monkeypatch.setattr(Highs, "solve", through_pyomo)
    monkeypatch.setattr(cp.Problem, "solve", through_cvxpy)
    return seen


@pytest.mark.parametrize("backend", ["pyomo", "cvxpy"])
@pytest.mark.parametrize("name", QUESTIONS)
def test_the_named_model_is_the_one_that_is_solved(name, backend, solved):
    direct = do.regret_constant(*QUESTIONS[name](), tol=1e-2)
    assert not solved
    k = do.regret_constant(*QUESTIONS[name](), tol=1e-2, backend=backend)
    assert (k.status, k.value) == (direct.status, pytest.approx(direct.value, rel=1e-2))
    assert max(k.lower, direct.lower) <= min(k.upper, direct.upper) * (1 + 1e-9)
    assert solved
    for library, names, variables in solved:
        assert library == backend
        assert {"rate", "information"} <= names
        assert ("flow" in names) == (k.programme.flow is not None)
        assert variables in (None, k.programme.variables)


@pytest.mark.parametrize("backend", ["pyomo", "cvxpy"])
def test_flow_rows_and_constraints_keep_their_duals(backend, solved):
    def floor(model):
        return {"floor": sum(model.rate.values()) >= 1e3, "cap": sum(model.rate.values()) <= 1e4}

    direct = do.regret_constant(case("corridor_3"), method="envelope", constraints=floor)
    k = do.regret_constant(case("corridor_3"), method="envelope", constraints=floor, backend=backend)
    assert k.constraint_duals == pytest.approx(direct.constraint_duals)
    assert k.constraint_duals["floor"] > 0

    solved.clear()
    assert k.programme.solve(backend=backend).value == pytest.approx(direct.value)
    assert [library for library, _, _ in solved] == [backend]
