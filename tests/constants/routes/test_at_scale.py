"""What only large questions reach: short rules for long rows, the guessed basis, deadlines and early refusals."""

import tracemalloc
from itertools import count

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog

import del_opt as do
from del_opt._support import budget
from del_opt._support.cutoff import CLOCK, cut_off_at
from del_opt.divergences import quadrature
from del_opt.divergences.k_inf import k_inf
from del_opt.divergences.laws import Laws
from del_opt.formulations import envelope, pinsker
from del_opt.solvers.covering import solve_covering
from del_opt.solvers.highs import Problem
from del_opt.solvers.square import solve_near_square
from del_opt.structures import lipschitz


def smooth(n_states, n_actions):
    mdp = do.generators.smooth_random_mdp(n_states, n_actions)
    return mdp, do.generators.smooth_random_structures(mdp)["lipschitz"]


@pytest.mark.parametrize("atoms", quadrature._ATOMS)
@pytest.mark.parametrize("concentration", [0.02, 1.0])
@pytest.mark.parametrize("levels", [1, 3, 60])
def test_a_short_rule_never_overstates_k_inf(monkeypatch, atoms, concentration, levels):
    monkeypatch.setattr(quadrature, "_ATOMS", [atoms])
    monkeypatch.setattr(quadrature, "_LONG", 1)
    rng = np.random.default_rng(levels)
    mdp = do.MDP(rng.dirichlet(np.full(60, concentration), (60, 1)), rng.uniform(size=(60, 1)))
    laws, bias = Laws.of(mdp, do.Unstructured.freedom), rng.choice(rng.uniform(0, 3, levels), 60)
    pairs = np.repeat(np.arange(60), 15)
    lifts = np.logspace(-8, 0.5, 60)[pairs] * rng.uniform(size=len(pairs))
    found = quadrature.many_k_inf(laws, bias, pairs, lifts, np.zeros(len(pairs)), np.full(len(pairs), np.nan))
    exact = k_inf(laws, bias, pairs, lifts).cost
    assert (found <= exact).all()
    assert found == pytest.approx(exact, rel=1e-10, abs=0)
    assert (found < exact).mean() > 0.5  # so the rules were used


@pytest.mark.parametrize(("seed", "dense"), [(0, 0), (1, 1), (2, 1)])
def test_the_guessed_basis_leads_to_the_optimum(monkeypatch, seed, dense):
    """Some columns are no row's own, and some are the own of two rows."""
    monkeypatch.setattr("del_opt.solvers.square._DENSE", dense)
    monkeypatch.setattr("del_opt.solvers.square._MOST_NEGATIVE", 1)
    rng = np.random.default_rng(seed)
    own = np.append(np.arange(5, 200), rng.integers(200, size=10))
    matrix = np.maximum(1 - np.abs(own[:, None] - np.arange(200)) / rng.uniform(4, 4.1, (205, 1)), 0) ** 2
    needs = rng.uniform(1, 1.6, 205)
    point, duals = solve_near_square(
        own, budget.UNLIMITED, Problem.covering(np.ones(200), sparse.csr_array(matrix), needs)
    )
    assert min(point.min(), duals.min(), (matrix @ point - needs).min(), (1 - duals @ matrix).min()) > -1e-9
    assert point.sum() == pytest.approx(linprog(np.ones(200), -matrix, -needs).fun, rel=1e-9)


def test_with_no_time_for_its_factors_a_guess_gives_rough_bounds(monkeypatch):
    rng = np.random.default_rng(0)
    costs, weights = rng.lognormal(size=160), np.eye(160) + 0.01 * rng.uniform(size=(160, 160))
    optimum = linprog(costs, -weights, -np.ones(160)).fun
    monkeypatch.setattr(CLOCK, "now", lambda: 0.0)
    with cut_off_at(1e-6, firm=False):
        found = solve_covering(costs, sparse.csr_array(weights), own=np.arange(160), budget=budget.Budget(1e12))
    assert not found.is_closed
    assert found.lower < optimum < found.value


def test_a_poor_guess_at_the_basis_is_given_up():
    rng = np.random.default_rng(0)
    costs, weights = rng.lognormal(size=160), rng.uniform(size=(160, 160)) ** 8
    with pytest.raises(do.SolverError, match="far from"):
        solve_near_square(
            np.arange(160), budget.UNLIMITED, Problem.covering(np.ones(160), sparse.csr_array(weights), np.ones(160))
        )
    found = solve_covering(costs, sparse.csr_array(weights), own=np.arange(160))
    assert found.value == pytest.approx(linprog(costs, -weights, -np.ones(160)).fun, rel=1e-7)


def test_duals_that_overload_some_pairs_are_made_feasible():
    rng = np.random.default_rng(0)
    weights = sparse.csr_array(np.eye(40) + rng.uniform(size=(40, 40)) * (rng.uniform(size=(40, 40)) < 0.05))

    def careless(problem):
        solved = linprog(problem.costs, -problem.matrix, -problem.row_low)
        return solved.x, -solved.ineqlin.marginals * np.where(np.arange(40) < 3, 2, 1)

    found = solve_covering(np.ones(40), weights, careless, any_gap=True)
    assert (found.duals @ weights <= 1 + 1e-12).all()
    assert 0.8 * found.value < found.lower <= found.value


def test_an_lp_with_no_time_still_has_two_ends():
    rng = np.random.default_rng(0)
    costs, weights = rng.lognormal(size=30), rng.lognormal(0, 2, (40, 30))
    found = solve_covering(costs, sparse.csr_array(weights), budget=budget.Budget(deadline=0))
    assert (weights @ found.rates >= 1 - 1e-12).all()
    assert (found.duals @ weights <= costs * (1 + 1e-12)).all()
    assert 0 < found.lower < linprog(costs, -weights, -np.ones(40)).fun < found.value


@pytest.mark.parametrize("method", ["envelope", "pinsker"])
@pytest.mark.parametrize("looks", [0, 3, 9])
def test_a_relaxation_that_is_cut_short_gives_feasible_rates(monkeypatch, method, looks):
    question = do.generators.two_cluster(16, noisy=True), do.generators.two_cluster_structures(16)["lipschitz"]
    whole = do.regret_constant(*question, method)
    assert do.regret_constant(*question, method, time_limit=0).status is do.Status.SOLVED

    monkeypatch.setattr(envelope, "_BLOCK", 32)
    monkeypatch.setattr(pinsker, "_BLOCK", 32)
    clock = count(1e12, budget._LEAST_GRACE / (looks + 0.5))
    monkeypatch.setattr(budget, "monotonic", lambda: next(clock))
    found = do.regret_constant(*question, method, time_limit=0)
    assert (found.status, found.kind) == (do.Status.TIME_LIMIT, do.Kind.UPPER_ESTIMATE)
    assert (whole.programme.weights @ found.rates.flat[whole.programme.columns] >= 1 - 1e-9).all()
    assert whole.value < found.upper <= do.regret_constant(question[0], None, method).upper * (1 + 1e-9)


@pytest.mark.parametrize("kind", ["rewards", "transitions"])
def test_membership_is_the_same_row_by_row(monkeypatch, kind):
    mdp, structure = smooth(12, 3)
    points = structure.state_points, structure.action_points
    least = do.least_lipschitz_constants(mdp, *points)
    monkeypatch.setattr(lipschitz, "_QUICK_TO_COMPARE", 0)
    monkeypatch.setattr(lipschitz, "_MOST_TO_TABULATE", 0)

    def shrunk(by):
        of_rows, of_rewards = (by, 1) if kind == "transitions" else (1, by)
        return do.Lipschitz(*points, of_rows * least.L_transition, least.L_action, L_reward=of_rewards * least.L_reward)

    shrunk(1).check(mdp)
    with pytest.raises(do.StructureError, match=f"the {kind} of"):
        shrunk(1 - 1e-6).check(mdp)


@pytest.mark.parametrize("states", [np.arange(12), np.arange(12) // 2, np.random.default_rng(0).uniform(size=(12, 2))])
def test_the_least_constants_are_the_same_row_by_row(monkeypatch, states):
    mdp = do.generators.smooth_random_mdp(12, 3)
    expected = do.least_lipschitz_constants(mdp, states, [0, 1, 3], alpha=0.7)
    monkeypatch.setattr(lipschitz, "_MOST_TO_TABULATE", 0)
    monkeypatch.setattr(lipschitz, "_BLOCK", 200)
    found = do.least_lipschitz_constants(mdp, states, [0, 1, 3], alpha=0.7)
    assert vars(found) == pytest.approx(vars(expected), rel=1e-12)


class Anything(do.Structure):
    pass


def test_a_refusal_comes_before_the_memory_is_taken():
    mdp = do.generators.random_mdp(7_000, 4, successors=2)
    for structure in (
        do.Convex(lambda P, R: []),
        Anything(),
        do.Lipschitz(range(7_000), range(4)),
    ):
        tracemalloc.start()
        with pytest.raises(do.LimitError):
            do.regret_constant(mdp, structure)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 1e8
