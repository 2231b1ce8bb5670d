from types import SimpleNamespace

import numpy as np
import pytest

import del_opt as do
from del_opt import generators
from del_opt.baselines import IMEDRL, PSRL, UCRL3

KINDS = [PSRL, pytest.param(UCRL3, marks=pytest.mark.slow), pytest.param(IMEDRL, marks=pytest.mark.slow)]


@pytest.mark.parametrize("kind", KINDS)
def test_the_compiled_loop_is_play_and_update(kind):
    mdp, agent = generators.river_swim(4), kind(4, 2)
    by_hand = SimpleNamespace(reset=agent.reset, play=agent.play, update=agent.update)
    runs = [do.simulate(mdp, each, 1500, seed) for each, seed in ((kind(4, 2), 1), (by_hand, 1), (kind(4, 2), 2))]
    assert np.array_equal(runs[0].visits, runs[1].visits)
    assert not np.array_equal(runs[0].visits, runs[2].visits)


@pytest.mark.parametrize("kind", KINDS)
def test_it_learns_on_any_range_and_plays_only_what_is_available(kind):
    rows = np.random.default_rng(0).dirichlet(np.full(3, 5), (3, 3))
    rewards = 5 * np.array([[0.9, 0.1, 0.2], [0.1, 0.2, 0.9], [1.0, 0.9, 0.1]]) - 2
    mdp = do.MDP(rows, rewards, reward_model=do.Bernoulli(-2, 3), available=[[1, 1, 1], [1, 0, 1], [0, 1, 1]])
    visits = do.simulate(mdp, kind(3, 3), 20_000).visits[-1]
    assert not visits[~mdp.available].any()
    assert visits[[0, 1, 2], [0, 2, 1]].sum() > 18_000


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "published"), [(IMEDRL, 57), (PSRL, 56), (UCRL3, 1750)])
def test_the_regret_is_that_of_the_published_learner(kind, published):
    """The figures are of statisticalrl-learners 2.2507."""
    found = do.experiment(generators.two_cluster(16), kind(16, 2), 50_000, seeds=4).summary().pseudo_regret[0]
    assert found == pytest.approx(published, rel=0.2)


def test_it_takes_the_sizes_of_the_base_mdp_in_episodes():
    problem = do.Episodic(generators.river_swim(3), horizon=2, start=0)
    assert do.simulate(problem, PSRL(3, 2), 50).visits.shape[1:] == problem.loop.rewards.shape


def test_a_subclass_is_obeyed():
    class Stubborn(PSRL):
        def play(self, state):
            return 1

    assert do.simulate(generators.bandit([0.9, 0.1]), Stubborn(1, 2), 50).visits[-1].tolist() == [[0, 50]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: do.simulate(generators.bandit([0, 1], reward_model=do.Gaussian()), PSRL(1, 2), 5), "bounded rewards"),
        (lambda: do.simulate(generators.river_swim(4), UCRL3(3, 2), 5), "has 3 states"),
        (lambda: IMEDRL(2, 2).update(0, 0, 1.5, 0), "outside the agent's range"),
        (lambda: PSRL(2, 2).play(2), "state must"),
        (lambda: PSRL(0, 2), "n_states"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(do.InputError, match=message):
        call()
