"""Oracles whose rates the agent follows: the library's flows, a user's own rates, and a user's constraints."""

import numpy as np
import pytest

import del_opt as do
from del_opt import generators
from del_opt.agent.estimation.samples import Samples
from tests.reference_cases import case

CORRIDOR = generators.corridor(4, near=0.7, far=0.45)
SHORT = generators.corridor(3, near=0.7, far=0.45)
LINE = do.Lipschitz(np.arange(3), [0, 1], 2, 2, L_reward=0.7, L_reward_action=0.7)


class Spy(do.Oracle):
    def rates(self, estimate):
        self.answer = super().rates(estimate)
        return self.answer

    def enough(self, estimate):
        return False


def far_end(theta):
    return SHORT.transitions, np.where(SHORT.rewards == 0.45, theta[0], SHORT.rewards)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("mdp", "structure", "method"),
    [
        (case("side_room"), None, "exact"),
        (SHORT, LINE, "envelope"),
        (SHORT, None, "pinsker"),
        (SHORT, do.Candidates([SHORT, do.MDP(*far_end([0.9]))]), "exact"),
        slow(SHORT, do.KnownTransitions(), "exact"),
        slow(SHORT, do.KnownSupport(), "exact"),
        slow(SHORT, do.Parametric(far_end, [0.5], (0, 1)), "exact"),
        slow(SHORT, LINE, "exact"),
        slow(SHORT, do.Convex(lambda _, R: [R[4] <= 0.1]), "exact"),
        slow(case("side_room").replace(reward_model=do.Gaussian(0.5)), None, "exact"),
    ],
)
def test_at_the_true_mdp_the_rates_are_the_flow_of_the_regret_constant(mdp, structure, method):
    oracle = Spy(structure, method, known=mdp)
    agent = do.DEL(*mdp.rewards.shape, oracle, reward_model=mdp.reward_model, pooling=False)
    counts = np.full(mdp.rewards.shape, 10**6)
    counts[0] *= 2
    samples = Samples(counts, counts * mdp.rewards, counts.reshape(-1, 1) * mdp.dense_kernel())
    agent._progress.stats = samples.as_statistics()._replace(clock=np.array([300_000, 0]))
    agent.act(0)

    k = do.regret_constant(mdp, structure, method, tol=0.05)
    assert np.array_equal(np.isinf(oracle.answer), np.isinf(k.rates))
    rates = np.nan_to_num(oracle.answer, posinf=0)
    assert (rates * k.plan.gaps).sum() == pytest.approx(k.upper, rel=0.06)
    away = ~np.isinf(k.rates).any(axis=1)
    assert rates.sum(axis=1)[away] == pytest.approx((rates.ravel() @ mdp.dense_kernel())[away], rel=1e-3, abs=1e-6)
    assert rates[away].sum() > 0


class Fixed(do.AllocationOracle):
    def __init__(self, rates):
        self.table = rates

    def enough(self, estimate):
        return (estimate.attained >= self.table).all()

    def rates(self, estimate):
        return self.table


def run_with(oracle, mdp=CORRIDOR, horizon=20_000):
    """The counts, and the threshold (1 + γ)(1 + log T)."""
    agent = do.DEL(*mdp.rewards.shape, oracle, threshold="printed", gamma=0, growth=0.3)
    return do.simulate(mdp, agent, horizon), 1 + np.log(horizon)


def test_rates_of_zero_leave_only_the_forced_minimum():
    run, _ = run_with(Fixed(np.zeros((4, 2))))
    assert run.phase_steps["explore"] == 0
    assert np.sort(run.visits[-1], axis=None)[:-1].sum() < 100  # all but the loop that it has settled on


@pytest.mark.parametrize("pair", [(3, 1), (3, 0), (2, 1)], ids=["stays", "has no gap", "on the way"])
def test_the_agent_travels_to_a_far_pair_as_often_as_its_rate_asks(pair):
    rates = np.zeros((4, 2))
    rates[pair] = 30
    run, threshold = run_with(Fixed(rates))
    visits = run.visits[-1]
    assert 0.97 < visits[pair] / (30 * threshold) < 1.35
    # To come back to a pair that moves on, the agent needs one step in the other direction, and no walk home.
    assert visits[1].sum() < 0.3 * visits[pair]


def test_a_search_for_a_state_that_cannot_be_reached_stays_within_the_root_of_t():
    rows = np.eye(3)[[[0, 1], [0, 1], [0, 0]]]
    run, _ = run_with(Fixed(np.array([[0, 0], [0, 0], [5.0, 0]])), do.MDP(rows, [[0.9, 0.1], [0.1, 0.1], [0, 0]]))
    assert 100 < run.visits[-1, 1, 1] < 1.5 * np.sqrt(20_000)


@pytest.mark.slow
def test_with_no_optimism_the_visits_follow_the_flow():
    run = do.simulate(SHORT, do.DEL(3, 2, optimism=0, threshold="printed", gamma=0), 300_000)
    k = do.regret_constant(SHORT, tol=0.02)
    assert 0.5 < run.pseudo_regret[-1] / (k.upper * np.log(300_000)) < 2
    assert 0.6 < do.audit(SHORT, run, tol=0.05).lower / np.log(300_000) < 2


ARMS = generators.bandit([0.9, 0.5, 0.1]).replace(action_labels=["a", "b", "c"])


def test_a_floor_and_a_cap_are_obeyed_even_where_the_cap_is_infeasible():
    oracle = do.Oracle(constraints=lambda model: [model.rate[0, "c"] >= 20, model.rate[0, "b"] <= 0.5])
    run, threshold = run_with(oracle, ARMS, 3000)
    assert run.visits[-1, 0, 2] == pytest.approx(20 * threshold, rel=0.05)
    assert run.visits[-1, 0, 1] <= 0.5 * threshold + 1
    assert run.oracle_failures == 0


@pytest.mark.slow
def test_a_floor_on_a_far_pair_is_part_of_the_flow():
    far = SHORT.pair_labels(5)
    run, threshold = run_with(do.Oracle(constraints=lambda model: model.rate[far] >= 60), SHORT, 10_000)
    assert 0.97 < run.visits[-1, 2, 1] / (60 * threshold) < 1.35


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        ([], "must be a function"),
        (lambda model: model.rate[0, "z"] <= 1, "`constraints` failed"),
        (lambda model: [model.rate[0, "c"] <= 1, model.rate[0, "c"] >= 2], "infeasible"),
    ],
)
def test_bad_constraints_are_refused(constraints, message):
    with pytest.raises(do.InputError, match=message):
        run_with(do.Oracle(constraints=constraints), ARMS, 200)


def test_an_agent_that_is_saved_on_a_trip_continues_identically(tmp_path):
    oracle = Fixed(np.array([[0, 0]] * 3 + [[0, 30.0]]))
    whole, first = (do.DEL(4, 2, oracle) for _ in range(2))
    do.simulate(CORRIDOR, whole, 400)
    while not len(first._progress.allocation.destinations):
        do.simulate(CORRIDOR, first, 1)
    first.save(tmp_path / "agent.npz")
    resumed = do.DEL.load(tmp_path / "agent.npz", oracle)
    do.simulate(CORRIDOR, resumed, 400 - first.steps)
    assert np.array_equal(resumed.counts, whole.counts)


@pytest.mark.parametrize(
    "structure", [None, slow(do.Lipschitz(np.arange(4), [0, 1], 2, 2, L_reward=0.6, L_reward_action=0.6))]
)
def test_an_agent_that_is_saved_between_two_searches_continues_identically(structure, tmp_path):
    whole, first = (do.DEL(4, 2, do.Oracle(structure), optimism=0, growth=0.3) for _ in range(2))
    do.simulate(CORRIDOR, whole, 3000)
    do.simulate(CORRIDOR, first, 700)
    assert sum("warm start" in name for name in first._progress.memory) > 1
    first.save(tmp_path / "agent.npz")
    resumed = do.DEL.load(tmp_path / "agent.npz", do.Oracle(structure))
    do.simulate(CORRIDOR, resumed, 2300)
    assert np.array_equal(resumed._progress.memory["flow"], whole._progress.memory["flow"])
