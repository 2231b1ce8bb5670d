import cvxpy as cp
import highspy
import numpy as np
import pyomo.environ as pyo
import pytest
from scipy import sparse

import del_opt as do
from del_opt.formulations import backends
from del_opt.solvers.covering import solve_covering
from tests.reference_cases import EXPECTED, case, lipschitz

NAME = "two_cluster_noisy_8"
ENVELOPE = EXPECTED[NAME]["lipschitz_envelope"]


@pytest.fixture
def programme():
    return do.linear_programme(case(NAME, action_labels=["stay", "move"]), lipschitz(NAME), "envelope")


def test_views_solve_on_their_own(programme):
    model = programme.to_pyomo()
    pyo.SolverFactory("appsi_highs").solve(model)
    assert pyo.value(model.regret) == pytest.approx(ENVELOPE)
    assert programme.to_cvxpy().solve(cp.HIGHS) == pytest.approx(ENVELOPE)


def test_both_views_take_a_users_row(programme):
    model, problem = programme.to_pyomo(), programme.to_cvxpy()
    model.extra = pyo.Constraint(expr=model.rate[1, "stay"] >= 40)
    floor = problem.var_dict["rate"][programme.variables.index((1, "stay"))] >= 40
    extended = cp.Problem(problem.objective, [*problem.constraints, floor])
    expected = extended.solve(cp.CLARABEL)
    assert expected > 1.1 * ENVELOPE
    for view in (model, extended):
        found = programme.solve(view)
        assert (found.value, found.rates[1, 0]) == pytest.approx((expected, 40), rel=1e-6)


def test_infeasible_and_nonlinear_rows_are_errors(programme):
    model = programme.to_pyomo()
    model.budget = pyo.Constraint(expr=sum(model.rate.values()) <= 1)
    with pytest.raises(do.SolverError, match="infeasible"):
        programme.solve(model)
    model.budget.set_value(model.rate[1, "stay"] ** 2 <= 1)
    with pytest.raises(do.InputError, match="only linear"):
        programme.solve(model)


@pytest.mark.parametrize("suffix", [".lp", ".mps"])
def test_files_solve_elsewhere(programme, tmp_path, suffix):
    programme.write(tmp_path / f"k{suffix}")
    solver = highspy.Highs()
    solver.silent()
    solver.readModel(str(tmp_path / f"k{suffix}"))
    solver.run()
    assert solver.getObjectiveValue() == pytest.approx(ENVELOPE)
    assert "rate_1_stay" in solver.getLp().col_names_


@pytest.mark.parametrize("backend", backends.BACKENDS)
def test_weights_far_apart_are_not_lost(backend):
    weights = sparse.csr_array([[1e-14, 0, 0], [0, 1e16, 1e15], [0, 0, 2.0]])
    labels = [(0, arm) for arm in range(3)]
    solve = backends.solver_for(backend, lambda: backends.Names(labels, labels))
    assert solve_covering(np.array([1e-7, 1.0, 1.0]), weights, solve).value == pytest.approx(1e7 + 0.5, rel=1e-9)


def test_a_wrong_answer_from_the_solver_is_caught():
    def careless(problem):
        return 0 * problem.costs, 0 * problem.row_low

    with pytest.raises(do.SolverError, match="only known to lie in"):
        solve_covering(np.ones(2), sparse.csr_array([[1.0, 0.9], [0.9, 1.0]]), careless)


@pytest.mark.many_cases
@pytest.mark.parametrize("model", [do.Bernoulli(), do.Bernoulli(-1, 2), do.Gaussian(0.5), do.Joint(0, 1.5)], ids=str)
@pytest.mark.parametrize("name", ["two_cluster_4", "river_swim_6", "periodic_ring"])
def test_the_cone_model_agrees_with_the_closed_form(name, model):
    mdp, structures = case(name, reward_model=model), [do.Unstructured(), do.KnownSupport()]
    if not isinstance(model, do.Joint):
        structures += [
            do.KnownRewards(),
            do.KnownTransitions(),
            *[do.Tied([[0, 1]] * 2 + [[2, 3]] * 2)] * ("two" in name),
        ]
    for structure in structures:
        expected = do.regret_constant(mdp, structure).value
        assert do.cone_model(mdp, structure).solve(cp.CLARABEL) == pytest.approx(expected, rel=1e-4, abs=1e-7)


BALL = do.Convex(lambda P, R: [cp.norm(R - 0.4) <= 0.75, cp.sum(cp.exp(R)) <= 24.6])


@pytest.mark.parametrize("model", [do.Bernoulli(), do.Gaussian(0.5)], ids=str)
@pytest.mark.parametrize("structure", [lipschitz(NAME), lipschitz(NAME) & do.KnownSupport(), BALL], ids=repr)
def test_the_nearest_model_programme_is_one_in_every_view(structure, model):
    mdp = case(NAME, reward_model=model)
    programme = do.nearest_model_programme(mdp, structure, 1, 0, np.arange(1.0, 17).reshape(8, 2))
    found, problem = programme.solve(), programme.to_cvxpy()
    assert problem.solve(cp.CLARABEL) == pytest.approx(found.value, rel=1e-5)
    view = programme.to_pyomo()
    for variables, values in ((view.P, found.model.transitions), (view.R, found.model.rewards)):
        for index, variable in variables.items():
            assert not variable.fixed or variable.value == values[index]
            variable.set_value(values[index])
    assert pyo.value(view.divergence) == pytest.approx(found.value)
    assert view.target.slack() == pytest.approx(0, abs=1e-6)
    if structure is not BALL:
        # With ψ fixed only the helpers are left, so the rows can be met exactly if ψ is in Φ.
        view.divergence.set_value(0)
        view.P.fix()
        view.R.fix()
        for outside in (False, True):
            view.R[0, 0].value -= 0.1 * outside
            ending = pyo.SolverFactory("appsi_highs").solve(view, load_solutions=False).solver.termination_condition
            assert str(ending) == ("infeasible" if outside else "optimal")


def test_a_union_has_a_programme_for_each_part():
    programme = do.nearest_model_programme(do.generators.bandit([0.2, 0.5, 0.8]), do.Unimodal(), 0, 0)
    values = [programme.to_cvxpy(part).solve(cp.CLARABEL) for part in range(programme.parts)]
    assert (len(values), min(values)) == pytest.approx((3, programme.solve().value), rel=1e-5)


def test_a_pair_with_no_confusing_model():
    found = do.nearest_model_programme(case("bandit_3"), do.Convex(lambda P, R: [R <= 0.9]), 0, 0).solve()
    assert (found.value, found.model) == (np.inf, None)
    with pytest.raises(do.InputError, match="is optimal"):
        do.nearest_model_programme(case("bandit_3"), None, 0, 2)


def test_the_cone_model_does_not_pass_the_partial_bound_off_as_k():
    mdp = case("side_room")
    with pytest.raises(do.MethodError, match="method='partial'"):
        do.cone_model(mdp)
    assert do.cone_model(mdp, method="partial").solve(cp.CLARABEL) == pytest.approx(2.458, abs=1e-3)
