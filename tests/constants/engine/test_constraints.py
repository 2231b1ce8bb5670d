"""`regret_constant(..., constraints=...)`, against programmes that are written out by hand."""

import json
from itertools import pairwise

import cvxpy as cp
import highspy
import numpy as np
import pyomo.environ as pyo
import pytest
from scipy.optimize import linprog

import del_opt as do
from tests.constants.separators.parameters.test_affine import through_cones
from tests.parametric_cases import hidden_family, hidden_span
from tests.travelling_cases import case, certain, net_inflow

MEANS = np.array([0.9, 0.2, 0.3, 0.45])
POINTS = np.array([0, 0.8, 0.7, 0.5])


def arms(unit=1.0):
    mdp = do.generators.bandit(MEANS).replace(
        rewards=unit * MEANS[None], reward_model=do.Gaussian(unit), action_labels=list("abcd")
    )
    return mdp, do.Lipschitz(state_points=[0], action_points=POINTS, L=unit, L_action=unit)


def lipschitz_bandit(rows, sides):
    """Lifting an arm to the best mean lifts each other one to that, less their distance."""
    lifts = np.maximum(MEANS[0] - np.abs(POINTS[1:, None] - POINTS[1:]) - MEANS[1:], 0)
    return linprog(MEANS[0] - MEANS[1:], np.vstack([-(lifts**2) / 2, rows]), np.append(-np.ones(3), sides))


def assert_brackets(k, value):
    assert (k.kind, k.status) == ("constrained", "solved")
    assert k.lower <= value * (1 + 1e-7)
    assert value <= k.upper * (1 + 1e-7)
    assert k.upper <= k.lower * (1 + 1.01e-4)


ROWS = {
    "a cap": ([[0, 1, 0]], [1.0]),
    "a forbidden arm": ([[0, 1, 0]], [0.0]),
    "a floor": ([[-1, 0, 0]], [-20.0]),
    "a ratio and a slack cap": ([[0, -3, 1], [1, 1, 1]], [0.0, 1e3]),
}


@pytest.mark.parametrize("name", ROWS)
@pytest.mark.parametrize(("unit", "row_unit"), [(1, 1), (1e-12, 1e9), (1e12, 1e-9)])
def test_the_search_runs_under_the_rows(name, unit, row_unit):
    rows, sides = map(np.array, ROWS[name])

    def written(model):
        sums = [
            sum(row_unit * weight * model.rate[0, arm] for weight, arm in zip(row, "bcd", strict=True)) for row in rows
        ]
        return [total <= row_unit * side for total, side in zip(sums, sides, strict=True)]

    k = do.regret_constant(*arms(unit), constraints=written)
    expected = lipschitz_bandit(rows, sides)
    assert_brackets(k, unit * expected.fun)
    assert (rows @ k.rates[0, 1:] <= sides + 1e-8 * np.abs(rows) @ k.rates[0, 1:]).all()
    duals = np.array(list(k.constraint_duals.values())) * row_unit / unit
    assert duals == pytest.approx(expected.ineqlin.marginals[3:], rel=1e-2, abs=1e-9)


def test_a_row_calls_for_cuts_that_the_plain_search_never_needed():
    family = hidden_family(0, 2)
    plain = do.regret_constant(family.mdp, family.structure)
    pair = plain.mdp.pair_labels(plain.regrets.argmax())
    model = plain.programme.to_pyomo()
    model.forbidden = pyo.Constraint(expr=model.rate[pair] == 0)

    def forbidden(model):
        return [model.rate[pair] == 0]

    k = do.regret_constant(family.mdp, family.structure, constraints=forbidden)
    by_cones = do.regret_constant(family.mdp, through_cones(family.structure), constraints=forbidden)
    assert k.rates[pair] == by_cones.rates[pair] == 0
    assert k.value == pytest.approx(by_cones.value, rel=3e-4)
    assert k.lower > 1.01 * plain.programme.solve(model).value


def test_a_cap_on_a_trip():
    """With known moves and Gaussian rewards, a cycle with the total gap D needs Σ 1 / η ≤ D² / 2."""
    mdp = certain([[0, 1], [0, 2], [0, 2]], [[0.8, 0.2], [0.2, 0.2], [0.2, 0.5]], do.Gaussian(1))
    out, back, on, far_back, stay = rates = [cp.Variable() for _ in range(5)]
    cycles = [([out, back], 1.2), ([out, on, far_back], 1.8), ([stay], 0.3)]
    rows = [sum(map(cp.inv_pos, cycle)) <= gap**2 / 2 for cycle, gap in cycles]
    rows += [out == back + on, on == far_back]
    cost = cp.Minimize(0.6 * sum(rates[:4]) + 0.3 * stay)
    cp.Problem(cost, rows).solve(cp.CLARABEL)
    cap = 0.9 * back.value
    capped = back <= cap
    expected = cp.Problem(cost, [*rows, capped]).solve(cp.CLARABEL)

    for structure in (do.KnownTransitions(), do.KnownSupport()):
        k = do.regret_constant(mdp, structure, constraints=lambda model: {"cap": model.rate[1, 0] <= cap})
        assert k.value == pytest.approx(expected, rel=2e-4)
        assert k.rates[1, 0] <= cap * (1 + 1e-8)
        assert k.constraint_duals["cap"] == pytest.approx(-capped.dual_value, rel=0.1)


def of_family(*arguments):
    family = hidden_family(*arguments)
    return family.mdp, family.structure


def with_two_members():
    mdp = do.generators.bandit([0.9, 0.2, 0.3])
    return mdp, do.Candidates([mdp, do.generators.bandit([0.9, 0.95, 0.6])])


ROUTES = {
    "members": with_two_members,
    "envelope": lambda: (*arms(), "envelope"),
    "theta": lambda: of_family(1, 4),
    "theta with travel": lambda: of_family(1, 1, True),
    "stages": lambda: (do.Episodic(do.generators.random_mdp(3, 2, seed=0), horizon=3, start=0, stationary=True),),
}


@pytest.mark.parametrize("name", ROUTES)
def test_the_value_is_convex_in_a_cap_and_has_its_dual_for_a_slope(name):
    question = ROUTES[name]()
    plain = do.regret_constant(*question)
    dearest = plain.regrets.argmax()
    pair = plain.mdp.pair_labels(dearest)
    caps = plain.rates.flat[dearest] * np.array([0, 0.5, 2])
    found = [do.regret_constant(*question, constraints=lambda m, cap=cap: m.rate[pair] <= cap) for cap in caps]
    assert {k.status for k in found} == {"solved"}
    assert all(k.rates.flat[dearest] <= cap * (1 + 1e-8) for k, cap in zip(found, caps, strict=True))
    assert found[2].value == pytest.approx(plain.value, rel=2e-4)
    for (tight, loose), step in zip(pairwise(found), np.diff(caps), strict=True):
        slope = (loose.value - tight.value) / step
        assert 1.01 * tight.constraint_duals[0] <= slope <= 0.99 * loose.constraint_duals[0]
        assert slope < 0


@pytest.mark.parametrize(
    "question",
    [
        lambda: (case("corridor_3"),),
        lambda: hidden_span(0, do.LinearMixture),
        lambda: (case("corridor_3"), None, "envelope"),
    ],
)
def test_a_floor_is_paid_for(question):
    plain = do.regret_constant(*question())
    dearest = plain.regrets.argmax()
    floor = 2 * plain.rates.flat[dearest]
    k = do.regret_constant(*question(), constraints=lambda model: [model.rate[plain.mdp.pair_labels(dearest)] >= floor])
    assert k.status == "solved"
    assert k.rates.flat[dearest] == pytest.approx(floor, rel=1e-3)
    assert plain.upper < k.value <= 2 * plain.upper * (1 + 2e-4)
    if k.programme.flow is not None:
        assert net_inflow(k.mdp, k.rates)[~k.plan.recurrent] == pytest.approx(0, abs=1e-7 * floor)


def test_rows_cost_something_where_k_is_0():
    mdp = do.generators.bandit([0.9, 0.5])
    k = do.regret_constant(mdp, do.KnownRewards(), constraints=lambda model: model.rate[0, 1] >= 5)
    assert_brackets(k, 2.0)


@pytest.mark.parametrize(
    ("question", "rows", "message"),
    [
        (lambda: arms()[:1], lambda m: {"cap": m.rate[0, "c"] <= 3}, r"under row\(s\) 'cap'.*action 'c'"),
        (arms, lambda m: [sum(m.rate.values()) <= 1], "cannot rule out"),
        (arms, lambda m: [m.rate[0, "b"] >= 9, m.rate[0, "c"] <= 99, m.rate[0, "b"] <= 8], r"meet row\(s\) 0, 2$"),
        (arms, lambda m: [m.rate[0, "b"] <= -1e-20], "no rates meet"),
        (arms, lambda m: [sum([]) >= 1], "no rates meet row 0"),
        (lambda: (case("corridor_3"),), lambda m: [m.rate[next(iter(m.pairs))] == 0], "cannot rule out"),
    ],
)
def test_infeasible_rows_are_named(question, rows, message):
    with pytest.raises(do.InfeasibleError, match=message):
        do.regret_constant(*question(), constraints=rows)


def new_variable(model):
    model.extra = pyo.Var()
    return [model.rate[0, "b"] <= model.extra]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (lambda m: [m.rate[0, "a"] <= 3], "optimal play uses for ever has none"),
        (lambda m: [m.rate[0, "b"] ** 2 <= 3], "only add linear rows"),
        (lambda m: [m.rate[0, "b"] < 3], "written with <=, >= or =="),
        (lambda m: [m.rate[0, "b"] - 3], "written with <=, >= or =="),
        (lambda m: "rate <= 3", "written with <=, >= or =="),
        (lambda m: [m.rate[0, "b"] <= np.nan], "row 0"),
        (lambda m: m.regret.deactivate(), "only add linear rows"),
        (new_variable, "only add linear rows"),
        ([], "must be a function"),
    ],
)
def test_what_is_no_linear_row_is_refused(rows, message):
    with pytest.raises(do.InputError, match=message):
        do.regret_constant(*arms(), constraints=rows)


def by_component(model):
    model.cap = pyo.Constraint(expr=model.rate[0, "c"] <= 1)


@pytest.mark.parametrize(
    ("rows", "name"),
    [
        (by_component, "cap"),
        (lambda m: by_component(m) or [m.cap], "cap"),
        (lambda m: m.rate[0, "c"].setub(1), "rate[0,c]"),
        (lambda m: m.rate[0, "c"].fix(1), "rate[0,c]"),
        (lambda m: (m.rate[0, arm] <= 1 for arm in "c"), 0),
        (lambda m: [pyo.inequality(0.5, m.rate[0, "c"], 1)], 0),
    ],
)
def test_a_row_may_be_written_in_any_of_pyomos_ways(rows, name):
    k = do.regret_constant(*arms(), "envelope", constraints=rows)
    expected = lipschitz_bandit([[0, 1, 0]], [1])
    assert k.value == pytest.approx(expected.fun)
    assert k.constraint_duals == {name: pytest.approx(expected.ineqlin.marginals[3])}


def test_no_rows_leave_k():
    assert do.regret_constant(*arms(), constraints=lambda model: []).kind == "exact"


def test_the_result_is_not_offered_as_k(tmp_path):
    k = do.regret_constant(*arms(), constraints=lambda m: {"cap": m.rate[0, "c"] <= 1, "both": m.rate[0, "b"] == 7})
    assert "under your constraints, and not K" in str(k)
    assert "<= K <=" not in f"{k} {k!r}"
    assert json.loads(k.to_json())["constraint_duals"] == k.constraint_duals
    with pytest.raises(do.MethodError, match="constraints"):
        k.certificate()

    programme = k.programme
    for found in (programme.solve(), programme.solve(programme.to_pyomo()), programme.solve(programme.to_cvxpy())):
        assert found.value == pytest.approx(k.lower, rel=1e-6)
    assert programme.solve().duals["constraints"] == pytest.approx(k.constraint_duals, rel=1e-5)
    programme.write(tmp_path / "k.lp")
    solver = highspy.Highs()
    solver.silent()
    solver.readModel(str(tmp_path / "k.lp"))
    solver.run()
    assert solver.getObjectiveValue() == pytest.approx(k.lower, rel=1e-6)
