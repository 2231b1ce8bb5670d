"""The Pyomo and CVXPY models: as printed, with changed parameters, and with their duals."""

import pickle
from copy import deepcopy
from dataclasses import replace

import cvxpy as cp
import highspy
import numpy as np
import pyomo.environ as pyo
import pytest
from scipy import sparse
from scipy.optimize import linprog

import del_opt as do
from del_opt.formulations.programme import Flow, LinearProgramme
from tests.reference_cases import EXPECTED, case, lipschitz

NAME = "two_cluster_noisy_8"
LIPSCHITZ = lipschitz(NAME)
KINDS = {
    "unstructured_exact": (None, "exact"),
    "unstructured_pinsker": (None, "pinsker"),
    "lipschitz_pinsker": (LIPSCHITZ, "pinsker"),
    "lipschitz_envelope": (LIPSCHITZ, "envelope"),
}


def programme_of(kind, unit=1.0):
    mdp = case(NAME, action_labels=["stay", "move"])
    return do.linear_programme(
        mdp.replace(rewards=unit * mdp.rewards, reward_model=do.Bernoulli(0, unit)), *KINDS[kind]
    )


def with_rows(problem, *rows):
    return cp.Problem(problem.objective, [*problem.constraints, *rows])


def test_rows_print_as_the_paper_writes_them():
    arms = do.generators.bandit([0.75, 0.5])
    near = do.Lipschitz([0], [0, 1], L=0.3)

    def row(*question):
        model = do.linear_programme(arms, *question).to_pyomo()  # A row loses its names once its model is collected.
        return " ".join(str(model.information[0, 1].expr).split())

    assert row() == "1 <= kl[0,1]*rate[0,1]"
    assert row(near, "envelope") == "1 <= kl[0,1,0,1]*rate[0,1]"
    assert row(None, "pinsker") == "2 <= (gap[0,1]/(span + 1))**2*rate[0,1]"
    assert row(near, "pinsker") == (
        "2 <= max(0, gap[0,1]/(span + 1) - 2*distance[0,1,0,1])**2*rate[0,1]"
        " + max(0, gap[0,1]/(span + 1) - 2*distance[0,0,0,1])**2*optimal_rate[0,0]"
    )
    assert "2.0 <= rate * (gap / (span + 1))**2" in str(do.linear_programme(arms, None, "pinsker").to_cvxpy())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", KINDS)
def test_each_model_has_its_reference_value_under_any_solver(kind):
    programme, expected = programme_of(kind), EXPECTED[NAME][kind]
    model = programme.to_pyomo()
    pyo.SolverFactory("highs").solve(model)
    assert pyo.value(model.regret) == pytest.approx(expected)
    assert programme.to_cvxpy().solve(cp.HIGHS) == pytest.approx(expected)


@pytest.mark.parametrize("unit", [1e-12, 1.0, 1e12])
@pytest.mark.parametrize("kind", KINDS)
def test_duals_prove_the_value_in_any_unit(kind, unit):
    programme, expected = programme_of(kind, unit), unit * EXPECTED[NAME][kind]
    side = 2 if "pinsker" in kind else 1
    for model in (None, programme.to_pyomo(), programme.to_cvxpy()):
        found = programme.solve(model)
        duals = found.duals["information"]
        duals = np.array([duals[row] for row in programme.rows] if isinstance(duals, dict) else duals)
        assert (found.value / expected, side * duals.sum() / expected) == pytest.approx((1, 1))
        assert (side * programme.weights.T @ duals <= programme.costs * (1 + 1e-7)).all()


@pytest.mark.parametrize("method", ["exact", "pinsker"])
def test_weights_that_a_solver_would_drop(method):
    mdp = do.generators.bandit([0.5, 0.5 - 1e-8, 0.1])
    programme = do.linear_programme(mdp, method=method)
    for model in (programme.to_pyomo(), programme.to_cvxpy()):
        assert programme.solve(model).rates[0, 1:] == pytest.approx(programme.solve().rates[0, 1:], rel=1e-6)


def f_lip_by_hand(gaps, span, distances):
    """All three are over all pairs, and a row with weight on an optimal pair is dropped."""
    weights = np.maximum(gaps[:, None] / (span + 1) - 2 * distances, 0) ** 2
    rows = (gaps > 0) & ~weights[:, gaps == 0].any(axis=1)
    return linprog(gaps[gaps > 0], -weights[rows][:, gaps > 0], np.full(rows.sum(), -2)).fun, rows.sum()


@pytest.mark.parametrize(("shrink", "span", "rows"), [(3.0, 2.0, 8), (0.3, 0.1, 8), (0.055, 0.0, 4), (1e-3, 0.0, 0)])
def test_f_lip_follows_its_parameters(shrink, span, rows):
    programme = programme_of("lipschitz_pinsker")
    gaps = programme.question.plan.gaps.ravel() * np.repeat([0.8, 1.5], 8)
    expected, needed = f_lip_by_hand(gaps, span, shrink * LIPSCHITZ.distances(8, 2).rewards)
    assert needed == rows

    model, problem = programme.to_pyomo(), programme.to_cvxpy()
    programme.solve(model), programme.solve(problem), problem.solve(cp.HIGHS)  # Nothing stale may stay.
    model.span = span
    for pair, gap in zip(programme.variables, gaps[gaps > 0], strict=True):
        model.gap[pair] = gap
    for distance in model.distance.values():
        distance.value *= shrink
    problem.param_dict["span"].value = span
    problem.param_dict["gap"].value = gaps[gaps > 0]
    problem.param_dict["distance"].value = shrink * problem.param_dict["distance"].value
    found = [programme.solve(model).value, programme.solve(problem).value, problem.solve(cp.HIGHS)]
    assert found == pytest.approx([expected] * 3)
    assert min(row.lslack() for row in model.information.values()) > -1e-7


def test_a_row_that_held_for_free_comes_back():
    # The poor state has one good action, and its bad one is at the same point as an optimal pair elsewhere.
    rows = np.full((2, 3, 2), 0.5)
    mdp = do.MDP(rows, [[0.9, 0.2, 0], [0, 0.2, 0.2]], available=[[1, 1, 0], [0, 1, 1]])
    programme = do.linear_programme(mdp, do.Lipschitz([0, 0], [0, 1, 1], L=1), "pinsker")
    assert (programme.rows, programme.solve().value) == ([], 0)
    model, problem = programme.to_pyomo(), programme.to_cvxpy()
    assert programme.solve(model).value == programme.solve(problem).value == 0
    for index in model.distance:
        model.distance[index] = float(index[:2] != index[2:])
    problem.param_dict["distance"].value = np.array([[0.0, 1, 1, 1]])
    for view in (model, problem):
        assert programme.solve(view).value == pytest.approx(do.paper_bounds(mdp).unstructured)


def test_f_un_follows_its_parameters():
    programme = programme_of("unstructured_pinsker")
    gaps = np.linspace(1e-6, 0.5, 8)
    model, problem = programme.to_pyomo(), programme.to_cvxpy()
    model.span = 3
    model.gap.store_values(dict(zip(programme.variables, gaps, strict=True)))
    problem.param_dict["span"].value = 3
    problem.param_dict["gap"].value = gaps
    for view in (model, problem):
        assert programme.solve(view).value == pytest.approx((2 * 4**2 / gaps).sum())


@pytest.mark.parametrize("kind", ["unstructured_exact", "lipschitz_envelope"])
def test_kl_weights_are_parameters_and_the_span_is_not(kind):
    programme = programme_of(kind)
    model, problem = programme.to_pyomo(), programme.to_cvxpy()
    for weight in model.kl.values():
        weight.value *= 4
    problem.param_dict["kl"].value = 4 * problem.param_dict["kl"].value
    for view in (model, problem):
        assert programme.solve(view).value == pytest.approx(EXPECTED[NAME][kind] / 4)
    with pytest.raises(TypeError, match="immutable"):
        model.span = 2


def test_a_copy_of_a_problem_has_its_own_parameters():
    programme = programme_of("lipschitz_pinsker")
    problem = programme.to_cvxpy()
    for copy in (deepcopy(problem), pickle.loads(pickle.dumps(problem))):
        copy.param_dict["span"].value = 5
        assert programme.solve(copy).value > 2 * programme.solve(problem).value
    assert programme.solve(problem).value == pytest.approx(EXPECTED[NAME]["lipschitz_pinsker"])


@pytest.mark.parametrize("scale", [1e-12, 1.0, 1e12])
def test_a_users_dual_is_the_slope_in_its_right_side(scale):
    programme = programme_of("lipschitz_envelope")
    pair = programme.variables[programme.solve().rates.ravel()[programme.columns].argmax()]

    def in_pyomo(budget, floor):
        model = programme.to_pyomo()
        model.budget = pyo.Constraint(expr=scale * model.rate[pair] <= scale * budget)
        model.extra = pyo.Block()
        model.extra.between = pyo.Constraint(model.pairs, rule=lambda _, *i: (floor, model.rate[i], 1e3))
        model.off = pyo.Constraint(expr=model.rate[pair] >= 1e6)
        model.off.deactivate()
        return programme.solve(model)

    found = in_pyomo(3, 2)
    by_budget, by_floor = ((in_pyomo(*moved).value - found.value) / 1e-3 for moved in ((3.001, 2), (3, 2.001)))
    assert by_budget < 0 < by_floor
    assert list(found.duals) == ["information", "budget", "extra.between"]
    assert found.duals["budget"] * scale == pytest.approx(by_budget)
    assert sum(found.duals["extra.between"].values()) == pytest.approx(by_floor)

    problem = programme.to_cvxpy()
    rate = problem.var_dict["rate"]
    budget = (scale * rate[programme.variables.index(pair)] <= scale * 3).set_label("budget")
    duals = programme.solve(with_rows(problem, budget, rate >= 2)).duals
    assert (duals["budget"] * scale, duals[3].sum()) == pytest.approx((-by_budget, by_floor))
    assert budget.dual_value == duals["budget"]
    assert isinstance(duals["budget"], float)


def test_duals_have_the_signs_of_each_librarys_own():
    programme = programme_of("lipschitz_envelope")
    model = programme.to_pyomo()
    model.dual = pyo.Suffix(direction=pyo.Suffix.IMPORT)
    model.pin = pyo.Constraint(expr=model.rate[0, "stay"] - model.rate[1, "stay"] == 70)
    model.regret.deactivate()
    model.saving = pyo.Objective(expr=5 - model.regret.expr, sense=pyo.maximize)
    pyo.SolverFactory("highs").solve(model)
    theirs = model.dual[model.pin]
    model.dual.clear()
    assert programme.solve(model).duals["pin"] == model.dual[model.pin] == pytest.approx(theirs)
    assert theirs < 0

    problem = programme.to_cvxpy()
    table = cp.reshape(problem.var_dict["rate"], (2, 4), order="C")
    rows = [table[0, 0] - table[0, 1] == 70, table >= 20 + np.arange(8).reshape(2, 4)]
    for extended in (with_rows(problem, *rows), cp.Problem(cp.Maximize(-problem.objective.expr), rows)):
        extended.solve(cp.HIGHS)
        theirs = [np.array(row.dual_value) for row in rows]
        ours = list(programme.solve(extended).duals.values())[-2:]
        assert all(map(np.allclose, ours, theirs))
        assert theirs[0] != 0


def test_a_gap_of_zero_in_f_un_is_infeasible():
    programme = programme_of("unstructured_pinsker")
    model = programme.to_pyomo()
    model.gap[0, "stay"] = 0
    with pytest.raises(do.SolverError, match="infeasible"):
        programme.solve(model)


def test_past_the_limit_a_model_holds_numbers_that_cannot_be_changed():
    programme = programme_of("lipschitz_pinsker")
    with do.limits(pyomo_terms=100, cvxpy_terms=100), pytest.warns(do.DelOptWarning, match="_terms=") as caught:
        model, problem = programme.to_pyomo(), programme.to_cvxpy()
    assert {warning.filename for warning in caught} == {__file__}
    assert (model.gap.mutable, model.span.mutable, problem.parameters()) == (False, False, [])
    for view in (model, problem):
        assert programme.solve(view).value == pytest.approx(EXPECTED[NAME]["lipschitz_pinsker"])


@pytest.mark.parametrize("method", ["exact", "pinsker"])
@pytest.mark.parametrize("means", [[0.5], [0.5, 1.0]])
def test_models_with_no_variables_or_no_rows(means, method):
    mdp = do.generators.bandit(means)
    for structure in (None, do.Lipschitz([0], range(len(means)))):
        chosen = "envelope" if structure and method == "exact" else method
        programme = do.linear_programme(mdp, structure, chosen)
        for view in (programme.to_pyomo(), programme.to_cvxpy()):
            assert programme.solve(view).value == pytest.approx(do.regret_constant(mdp, structure, chosen).value)


def test_rates_on_any_pair_with_flow_rows_and_costs_of_zero(tmp_path):
    mdp = case("side_room")
    question = do.linear_programme(mdp).question
    away = np.flatnonzero(~question.plan.recurrent)
    columns = np.flatnonzero(question.plan.suboptimal | ~question.plan.recurrent[:, None])
    balance = ((columns[:, None] // mdp.n_actions == away) - mdp.dense_kernel()[columns][:, away]).T
    weights = np.diag(np.linspace(0.4, 0.1, len(columns)))
    flow = Flow(sparse.csr_array(balance), tuple(away.tolist()), question.plan.optimal)
    programme = LinearProgramme(question, sparse.csr_array(weights), columns, columns, flow=flow)
    assert not programme.costs.all()

    expected = linprog(programme.costs, -weights, -np.ones(len(weights)), balance, np.zeros(len(away)))
    assert expected.fun > 1.1 * replace(programme, flow=None).solve().value
    for model in (None, programme.to_pyomo(), programme.to_cvxpy()):
        found = programme.solve(model)
        assert found.value == pytest.approx(expected.fun)
        assert balance @ found.rates.ravel()[columns] == pytest.approx(0, abs=1e-9)
    assert list(programme.solve().duals["flow"].values()) == pytest.approx(expected.eqlin.marginals)

    programme.write(tmp_path / "flow.lp")
    solver = highspy.Highs()
    solver.silent()
    solver.readModel(str(tmp_path / "flow.lp"))
    solver.run()
    assert solver.getObjectiveValue() == pytest.approx(expected.fun)
