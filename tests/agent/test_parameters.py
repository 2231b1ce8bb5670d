"""Agents that know the model up to θ."""

import numpy as np
import pytest
from scipy.optimize import minimize

import del_opt as do
from del_opt import generators


def learner(mdp, structure=None, **options):
    return do.DEL(*mdp.rewards.shape, do.Oracle(structure), growth=0.3, **options)


def fitted_theta(agent):
    ((fitter, fit),) = agent._updater.planner.fits(agent._progress)
    return fitter.family.theta_at(fit.step)


QUEUE = generators.service_rate_control(14)
RATES = generators.service_rate_control_structures(14)["parametric"]


def as_mixture(rates):
    """The same transitions from four queues: one in which nothing happens, and one for each rate."""
    shape = (14, 2, 14)
    corners = [rates.build(theta)[0].toarray().reshape(shape) for theta in np.vstack([np.zeros(3), np.eye(3)])]
    return do.LinearMixture(np.stack(corners)) & do.KnownRewards()


@pytest.mark.parametrize("structure", [RATES, as_mixture(RATES)], ids=["parametric", "mixture"])
def test_knowing_the_form_of_a_queue_saves_most_of_the_regret(structure):
    informed, plain = (do.simulate(QUEUE, learner(QUEUE, each), 10_000) for each in (structure, None))
    assert informed.oracle_failures == 0
    assert informed.pseudo_regret[-1] < plain.pseudo_regret[-1] / 5


def test_the_fit_is_the_likeliest_theta_and_ignores_the_theta_that_was_given():
    elsewhere = do.Parametric(RATES.build, [0.1, 0.8, 0.2], RATES.bounds)
    agents = [learner(QUEUE, each, reward_model=QUEUE.reward_model) for each in (RATES, elsewhere)]
    moves = np.random.default_rng(0).multinomial(300, QUEUE.dense_kernel())
    for agent in agents:
        for (pair, next_state), count in np.ndenumerate(moves):
            for _ in range(count):
                agent.observe(*divmod(pair, 2), QUEUE.rewards.flat[pair], next_state)
        agent.act(0)

    def loss(theta):
        return -moves[moves > 0] @ np.log(RATES.build(theta)[0].toarray()[moves > 0])

    likeliest = minimize(loss, RATES.theta, method="Nelder-Mead", options={"xatol": 1e-5}).x
    assert fitted_theta(agents[0]) == pytest.approx(likeliest, abs=1e-3)
    assert fitted_theta(agents[1]) == pytest.approx(fitted_theta(agents[0]), abs=1e-4)


@pytest.mark.parametrize("censored", [False, True])
def test_a_shop_learns_the_demand_beyond_its_shelf_only_if_it_sees_it(censored):
    options = {"demand": [0.1, 0.2, 0.1, 0.55, 0.05], "censored": censored}
    shop = generators.inventory(2, **options)
    agent = learner(shop, generators.inventory_structures(2, **options)["parametric"])
    do.simulate(shop, agent, 4000)
    beyond = [0.7 / 3] * 3 if censored else options["demand"][2:]
    assert fitted_theta(agent) == pytest.approx([0.1, 0.2, *beyond], abs=0.03)
    assert agent.contradiction is None


def test_observations_pass_through_gymnasium_and_a_saved_file(tmp_path):
    pytest.importorskip("gymnasium")
    shop, structure = generators.inventory(2), generators.inventory_structures(2)["parametric"]
    whole, first = learner(shop, structure), learner(shop, structure)
    do.simulate(shop, whole, 300, seed=1)
    do.run_in_gymnasium(do.to_gymnasium(shop), first, 100, seed=1)
    first.save(tmp_path / "agent.npz")
    resumed = do.DEL.load(tmp_path / "agent.npz", do.Oracle(structure))
    do.simulate(shop, resumed, 200, seed=1)
    assert np.array_equal(resumed.counts, whole.counts)
    assert fitted_theta(resumed) == pytest.approx(fitted_theta(whole))


def test_a_parameter_that_only_a_poor_looking_action_shows_is_explored():
    def build(theta):
        return np.ones((1, 3, 1)), np.array([[0.5, theta[0], theta[0] / 2]])

    mdp = do.MDP(*build([0.65]))
    for seed in range(4):
        agent = learner(mdp, do.Parametric(build, [0.65], bounds=(0, 1)))
        assert do.simulate(mdp, agent, 5000, seed).visits[-1, 0, 1] > 4000


def test_warns_when_no_theta_explains_the_samples():
    other = generators.two_cluster(14, noisy=True).replace(reward_model=do.Bernoulli(-1, 1))
    with pytest.warns(do.DelOptWarning, match="no member makes them likely"):
        do.simulate(other, learner(other, RATES), 300)
