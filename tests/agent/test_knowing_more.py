"""Cases on which the agent once locked in, or did worse for knowing a true structure."""

from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import minimize

import del_opt as do
from del_opt.agent.estimation.samples import Samples
from del_opt.agent.knowledge.structure import Knowledge

CASES = Path(__file__).parents[1] / "cases" / "agent"


def mean_regret(mdp, oracle, horizon, seeds=3):
    return do.experiment(mdp, do.DEL(*mdp.rewards.shape, oracle), horizon, seeds).summary().pseudo_regret[0]


def lock_and_its_least_constants():
    lock, points = do.load(CASES / "lock.json"), (np.arange(8), np.arange(3))
    least = do.least_lipschitz_constants(lock, *points)
    of_rewards = {"L_reward": least.L_reward, "L_reward_action": least.L_reward_action}
    return lock, do.Lipschitz(*points, least.L_transition, least.L_transition_action, **of_rewards)


def test_an_optimal_pair_is_tried_again_after_ten_unlucky_samples():
    garnet = do.load(CASES / "garnet.json")
    agent = do.DEL(15, 3)
    for next_state in [9] * 8 + [14] * 2:
        agent.observe(6, 1, 0.0, next_state)
    run = do.simulate(garnet, agent, 1_000_000, seed=6)
    late = run.pseudo_regret[-1] - np.interp(500_000, run.steps, run.pseudo_regret)
    assert late < 0.002 * do.plan(garnet).gain * 500_000


@pytest.mark.parametrize("method", ["envelope", "exact"])
def test_distances_that_say_nothing_change_no_step(method):
    tree, empty = do.load(CASES / "tree.json"), do.load_structures(CASES / "tree.json")["lipschitz"]
    informed, plain = (do.simulate(tree, do.DEL(7, 2, each), 5000) for each in (do.Oracle(empty, method), None))
    assert np.array_equal(informed.visits, plain.visits)


@pytest.mark.slow
def test_the_least_lipschitz_constants_cost_nothing_on_the_lock():
    lock, tight = lock_and_its_least_constants()
    assert mean_regret(lock, do.Oracle(tight, "envelope"), 30_000, 6) < 1.1 * mean_regret(lock, None, 30_000, 6)


@pytest.mark.slow
def test_near_states_are_not_each_explored():
    """One wrong try at every fourth state would cost 32."""
    clusters = do.generators.two_cluster(256)
    oracle = do.Oracle(do.generators.two_cluster_structures(256)["lipschitz"], "envelope")
    assert mean_regret(clusters, oracle, 3000, seeds=2) < 15


@pytest.mark.slow
def test_parameters_that_halve_k_lower_the_regret():
    loops = do.load(CASES / "loops.json")
    given = loops.dense_kernel().reshape(5, 2, 5)

    def build(theta):
        rows = np.select([np.isclose(given, 0.9), np.isclose(given, 0.1)], [theta[0], 1 - theta[0]], given)
        return rows, theta[1] * (loops.rewards == 0.4) + theta[2] * (loops.rewards == 0.65)

    informed = mean_regret(loops, do.Oracle(do.Parametric(build, [0.5, 0.5, 0.5], (0, 1))), 10**6)
    assert informed < 0.7 * mean_regret(loops, None, 10**6)


def test_borrowed_samples_give_the_least_upper_bound():
    points, counts = np.array([0, 0.1, 0.25, 0.9]), np.array([3, 20, 400, 50])
    model, available = do.Gaussian(0.5), np.ones((1, 4), dtype=bool)
    mdp = do.generators.bandit(np.zeros(4), reward_model=model)
    knowledge = Knowledge.of(do.Lipschitz([0], points) & do.KnownTransitions(), "envelope", mdp)
    stats = Samples(counts[None], np.zeros((1, 4)), counts[:, None] * 1.0).as_statistics()
    borrowing, known = knowledge.borrowing(available, model), knowledge.known_entries(available)
    found = borrowing.borrowed(stats, stats, known, model, np.zeros(1), np.full(4, 2.0))

    def bound(shares):  # the mean distance, and two standard errors
        return shares @ points + 2 * 0.5 * np.sqrt((shares**2 / counts).sum())

    whole = {"type": "eq", "fun": lambda shares: shares.sum() - 1}
    best = minimize(bound, np.full(4, 0.25), bounds=[(0, 1)] * 4, constraints=whole, tol=1e-14)
    assert found.bonuses[0] + 2 * 0.5 / np.sqrt(found.stats.counts[0, 0]) == pytest.approx(best.fun, rel=0.01)


@pytest.mark.parametrize("own_count", [30, 30_000])
def test_an_unlucky_neighbour_lends_no_more_weight_than_its_samples(own_count):
    """The two means are further apart than the structure allows. The likeliest member pools them at that distance."""
    counts, means = np.array([own_count, 13]), np.array([0.8, 0.1])
    model, available = do.Gaussian(0.5), np.ones((1, 2), dtype=bool)
    mdp = do.generators.bandit([0.8, 0.5], reward_model=model)
    knowledge = Knowledge.of(do.Lipschitz([0], [0, 0.4]) & do.KnownTransitions(), "envelope", mdp)
    stats = Samples(counts[None], (counts * means)[None], counts[:, None] * 1.0).as_statistics()
    borrowing, known = knowledge.borrowing(available, model), knowledge.known_entries(available)
    found = borrowing.borrowed(stats, stats, known, model, np.zeros(1), np.full(2, 2.0))

    value = found.stats.reward_sums[0, 0] / found.stats.counts[0, 0] + found.bonuses[0]
    assert value == pytest.approx(counts @ (means + np.array([0, 0.4])) / counts.sum())


@pytest.mark.slow
def test_the_rates_take_over_where_a_poor_arm_tells_of_a_close_one():
    """Optimism would go on with the third arm for tens of thousands of steps. The second shows the same for less."""
    features = np.array([[0.8, 0], [0.1, 0.7], [0.79, 0.02]])
    arms = do.generators.bandit(features @ [1, 0.2])
    linear = do.LinearRewards(features[None])
    assert do.regret_constant(arms, linear).rates[0, 2] < 0.01 * do.regret_constant(arms).rates[0, 2]

    agent = do.DEL(1, 3, do.Oracle(linear))
    for arm, count in enumerate([100_000, 8, 15_000]):  # with no luck either way
        for step in range(count):
            agent.observe(0, arm, float(step < count * arms.rewards[0, arm]), 0)
    do.simulate(arms, agent, 5_000_000)
    assert agent.counts[0, 1] > 12
    assert agent.counts[0, 2] < 20_000


@pytest.mark.slow
def test_parameters_that_optimal_play_shows_need_no_programme():
    queue = do.generators.admission_control(6)
    agent = do.DEL(6, 2, do.Oracle(do.generators.admission_control_structures(6)["parametric"]))
    assert do.simulate(queue, agent, 300_000).pseudo_regret[-1] < 10
    assert agent._progress.is_optimistic


def test_samples_between_two_candidates_are_not_counted_as_those_of_the_wrong_one():
    """Three payments in fourteen favour 0.1 over 0.6 by 3.5 of evidence, where fourteen typical ones would give 7.7."""
    corridor = do.generators.corridor(3, near=0.6, far=0.4)
    wrong = corridor.replace(rewards=np.where(corridor.rewards == 0.6, 0.1, corridor.rewards))
    agent = do.DEL(3, 2, do.Oracle(do.Candidates([corridor, wrong])), growth=0.3)
    for step in range(14):
        agent.observe(0, 0, float(step < 3), 0)
    do.simulate(corridor, agent, 100_000)
    assert agent.policy[0] == 0


@pytest.mark.slow
def test_a_distant_neighbours_many_samples_do_not_lengthen_a_try():
    """A poor action at the far end of the lock costs 2 a step, and a few tries of its own refute it."""
    lock, tight = lock_and_its_least_constants()
    runs = do.experiment(lock, do.DEL(8, 3, do.Oracle(tight)), 80_000, 60).runs["DEL"]
    assert max(run.pseudo_regret[-1] for run in runs) < 400
