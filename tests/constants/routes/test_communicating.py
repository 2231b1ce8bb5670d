"""The tight constant where optimal play leaves states behind, against values that are found in other ways."""

from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
from scipy.optimize import linprog

import del_opt as do
from benchmarks.communicating import STRUCTURES, brute_force_brackets, seeded_question, shortcut_home
from del_opt.constants.engine import work
from tests.travelling_cases import EXPECTED, case, certain, dense, net_inflow

SIGMA = 0.5


@pytest.fixture
def little_effort(monkeypatch):
    monkeypatch.setattr(work, "DEFAULT_WORK", 3e5)


@pytest.mark.many_cases
@pytest.mark.parametrize(
    ("name", "knows"), [(name, key) for name in EXPECTED for key in STRUCTURES if key in EXPECTED[name]]
)
def test_few_away_states_close_on_the_expected_value(name, knows):
    mdp = case(name)
    k = do.regret_constant(mdp, STRUCTURES[knows])
    assert k.kind == "exact"
    assert k.upper <= k.lower * (1 + 1e-4)
    assert k.value == pytest.approx(EXPECTED[name][knows], rel=1e-3)
    assert k.lower >= do.regret_constant(mdp, STRUCTURES[knows], "partial").lower
    assert np.abs(net_inflow(mdp, k.rates)[~k.plan.recurrent]).max() < 1e-9
    assert k.rates[k.plan.suboptimal] @ k.plan.gaps[k.plan.suboptimal] == pytest.approx(k.upper, rel=1e-6)
    assert do.verify(k.certificate())


@pytest.mark.many_cases
@pytest.mark.parametrize("name", [name for name in EXPECTED if "unstructured_at_least" in EXPECTED[name]])
def test_larger_cases_have_finite_brackets_even_with_little_effort(name, little_effort):
    k = do.regret_constant(case(name))
    assert EXPECTED[name]["unstructured_at_least"] * (1 - 1e-5) <= k.upper < np.inf
    assert k.lower >= 0.99 * EXPECTED[name]["unstructured_single_pairs"]
    assert do.verify(k.certificate())


@pytest.mark.many_cases
@pytest.mark.parametrize("seed", [*range(20), 48])
def test_the_bracket_holds_the_brute_force_under_any_labels(seed, little_effort):
    lower, upper = brute_force_brackets()[seed]
    for relabel in (False, True):
        k = do.regret_constant(*seeded_question(seed, relabel=relabel))
        assert k.upper >= lower * (1 - 1e-6)
        assert k.lower <= upper * (1 + 1e-3)
        assert k.upper <= 1.05 * k.lower


@pytest.mark.parametrize("seed", [75, 82, 273])
def test_a_confusing_mdp_that_the_descent_misses_is_still_found(seed):
    k = do.regret_constant(*seeded_question(seed))
    assert k.kind == "exact"
    assert k.value == pytest.approx(brute_force_brackets()[seed][0], rel=3e-4)


def by_cycles(next_states, rewards):
    """Known certain moves, Gaussian rewards, and a best cycle that is one self-loop.

    A cycle C that falls short of the gain by D in all is told apart if Σ_C 1/η ≤ D² / 2σ².
    """
    import cvxpy as cp

    graph = nx.DiGraph()
    for (state, action), end in np.ndenumerate(next_states):
        graph.add_edge(state, end, pair=state * next_states.shape[1] + action)
    shortfalls = rewards.max() - rewards.ravel()
    rates = cp.Variable(rewards.size)
    leaving = np.repeat(np.eye(len(rewards)), rewards.shape[1], axis=0)
    rows = [(np.eye(len(rewards))[next_states.ravel()] - leaving).T @ rates == 0, rates >= 0]
    for cycle in nx.simple_cycles(graph):
        pairs = [graph.edges[edge]["pair"] for edge in nx.utils.pairwise(cycle, cyclic=True)]
        if shortfalls[pairs].any():
            rows.append(cp.sum(cp.inv_pos(rates[pairs])) <= shortfalls[pairs].sum() ** 2 / (2 * SIGMA**2))
    return cp.Problem(cp.Minimize(shortfalls @ rates), rows).solve(solver=cp.CLARABEL)


@pytest.mark.parametrize("n_states", [3, 5])
def test_known_certain_moves_agree_with_a_programme_over_all_cycles(n_states):
    next_states = np.tile(np.arange(n_states), (n_states, 1))
    rewards = np.random.default_rng(n_states).uniform(0, 0.7, next_states.shape)
    rewards[0, 0] = 1
    k = do.regret_constant(certain(next_states, rewards, do.Gaussian(SIGMA)), do.KnownTransitions())
    assert k.kind == "exact"
    assert k.value == pytest.approx(by_cycles(next_states, rewards), rel=2e-4)


@pytest.mark.slow
@pytest.mark.parametrize("model", [do.Gaussian(SIGMA), do.Bernoulli()], ids=repr)
def test_thousands_of_cycles_close_and_their_proof_needs_every_rate(model):
    rng = np.random.default_rng(0)
    next_states = np.column_stack([np.roll(np.arange(20), -1), rng.integers(20, size=(20, 2))])
    rewards = rng.uniform(0.05, 0.7, next_states.shape)
    next_states[0, 1] = 0
    rewards[0, 1] = 0.9
    k = do.regret_constant(certain(next_states, rewards, model), do.KnownTransitions())
    assert k.kind == "exact"
    certificate = k.certificate()
    assert do.verify(certificate)
    assert "against one cycle" in do.verify(replace(certificate, rates=0.999 * certificate.rates)).failures[0]


@pytest.mark.parametrize("n_homes", [2, 3])
def test_a_ring_of_homes_has_the_closed_form(n_homes):
    """Each step of the ring has the same rate η, and η D² / (2σ² n) ≥ 1 for its shortfall D."""
    steps = np.linspace(0.2, 0.5, n_homes)
    next_states = [[state, (state + 1) % n_homes] for state in range(n_homes)]
    mdp = certain(next_states, [[1, step] for step in steps], do.Gaussian(SIGMA))
    k = do.regret_constant(mdp, do.KnownTransitions())
    assert k.kind == "exact"
    assert k.value == pytest.approx(2 * SIGMA**2 * n_homes / (1 - steps).sum(), rel=2e-4)
    assert do.verify(k.certificate())


@pytest.mark.parametrize(("unit", "shift"), [(1e-12, 0), (1e12, 0), (1, 1e3)])
def test_the_constant_follows_the_unit_of_the_rewards(unit, shift):
    mdp = case("corridor_3")
    model = do.Bernoulli(unit * shift, unit * (1 + shift))
    k = do.regret_constant(do.MDP(dense(mdp), unit * (mdp.rewards + shift), reward_model=model))
    assert k.kind == "exact"
    assert k.value / unit == pytest.approx(EXPECTED["corridor_3"]["unstructured"], rel=1e-3)


def test_a_state_that_cannot_be_reached_changes_nothing():
    mdp = case("side_room")
    n_states, n_actions = mdp.rewards.shape
    transitions = np.zeros((n_states + 1, n_actions, n_states + 1))
    transitions[:-1, :, :-1] = dense(mdp)
    transitions[-1, :, 0] = 1
    k = do.regret_constant(do.MDP(transitions, np.vstack([mdp.rewards, np.full(n_actions, 0.01)])))
    assert k.value == pytest.approx(EXPECTED["side_room"]["unstructured"], rel=1e-3)
    assert "cannot be reached" in " ".join(k.notes)


def test_the_default_effort_is_deterministic_and_says_how_to_ask_for_more(little_effort):
    first, second = (do.regret_constant(case("six_arms")) for _ in range(2))
    assert (first.lower, first.upper) == (second.lower, second.upper)
    assert first.kind == "partial bound"
    assert first.value == first.lower
    assert first.status is do.Status.EFFORT_LIMIT
    assert "time_limit" in " ".join(first.notes)


@pytest.mark.parametrize("seconds", [1e-6, 0.3])
def test_any_time_limit_leaves_a_true_bracket(seconds):
    mdp = case("six_arms")
    k = do.regret_constant(mdp, time_limit=seconds)
    assert k.status is do.Status.TIME_LIMIT
    assert k.lower >= do.regret_constant(mdp, method="partial").lower * (1 - 1e-9)
    assert EXPECTED["six_arms"]["unstructured_at_least"] <= k.upper < np.inf
    assert do.verify(k.certificate())


def test_a_large_sparse_model_has_a_finite_upper_end():
    k = do.regret_constant(shortcut_home(2000))
    assert 0 < k.lower <= k.upper < np.inf


def test_the_explicit_programme_gives_the_lower_end():
    k = do.regret_constant(case("corridor_3"))
    programme = k.programme
    flow = programme.flow.matrix.toarray()
    weights = programme.weights.toarray()
    direct = linprog(programme.costs, -weights, -np.ones(len(weights)), flow, np.zeros(len(flow)))
    assert direct.fun == pytest.approx(k.lower, rel=1e-6)
    for model in (programme.to_pyomo(), programme.to_cvxpy()):
        assert programme.solve(model).value == pytest.approx(k.lower, rel=1e-6)
    assert len(programme.to_pyomo().flow) == len(flow)


def test_a_witness_gains_more_than_the_optimum_on_its_route():
    mdp = case("corridor_3")
    k = do.regret_constant(mdp)
    witnesses = k.certificate().witnesses
    assert max(len(witness.pairs) for witness in witnesses) > 1
    for witness in witnesses:
        rows, means = witness.arrays(mdp)
        played = np.arange(mdp.n_states) * mdp.n_actions + witness.policy
        long_run = np.linalg.matrix_power((rows[played] + np.eye(mdp.n_states)) / 2, 2**14)
        assert (long_run @ means[played]).max() > k.plan.gain
