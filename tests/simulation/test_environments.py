import warnings

import numpy as np
import pytest

import del_opt as do
from del_opt import generators

gymnasium = pytest.importorskip("gymnasium")
spaces = gymnasium.spaces


@pytest.mark.parametrize(
    "mdp",
    [
        generators.river_swim(),
        generators.bandit([0.1, 2.0], reward_model=do.Gaussian()),
        generators.random_mdp(3, 2, successors=2).replace(reward_model=do.Joint(), available=[[1, 0], [0, 1], [1, 1]]),
    ],
)
def test_any_mdp_passes_check_env_and_runs_as_in_simulate(mdp):
    from gymnasium.utils.env_checker import check_env

    with warnings.catch_warnings(action="error"):
        check_env(do.to_gymnasium(mdp))
    inside, outside = do.DEL(*mdp.rewards.shape), do.DEL(*mdp.rewards.shape)
    run = do.simulate(mdp, inside, 500, seed=2)
    played = do.run_in_gymnasium(do.to_gymnasium(mdp), outside, 500, seed=2)
    assert np.array_equal(inside.counts, outside.counts)
    assert played.rewards == pytest.approx(do.plan(mdp).gain * run.steps - run.regret)


def test_learns_frozen_lake():
    run = do.run_in_gymnasium(gymnasium.make("FrozenLake-v1", is_slippery=False), do.DEL(16, 4), 6000)
    half = np.searchsorted(run.steps, 3000)
    assert (run.rewards[-1] - run.rewards[half]) / 3000 > 0.75 / 6  # the shortest path has six steps


class Matching(gymnasium.Env):
    """Pays 1 for one action, whatever the state. Episodes are cut off after each step."""

    def __init__(self, space):
        self.observation_space = self.action_space = space
        space.seed(0)
        self.best = spaces.flatten(space, space.sample())

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        paid = np.array_equal(spaces.flatten(self.action_space, action), self.best)
        return self.observation_space.sample(), float(paid), False, True, {}


@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(4, start=-2),
        spaces.MultiDiscrete([2, 2], start=[1, 5]),
        spaces.MultiBinary(2),
        spaces.Tuple([spaces.Discrete(2), spaces.Dict(a=spaces.Discrete(2, start=3))]),
    ],
)
def test_runs_on_any_discrete_spaces(space):
    agent = do.DEL(4, 4)
    run = do.run_in_gymnasium(Matching(space), agent, 400)
    assert run.rewards[-1] > 320
    assert run.episodes[-1] == 400
    assert agent.counts.sum(axis=1).min() > 50


@pytest.mark.parametrize(
    ("name", "shape", "message"),
    [
        ("CartPole-v1", (4, 2), "discrete spaces"),
        ("FrozenLake-v1", (4, 2), r"DEL\(16, 4\)"),
        ("CliffWalking-v1", (48, 4), "outside the agent's range"),
    ],
)
def test_an_environment_that_does_not_fit_is_refused(name, shape, message):
    with pytest.raises(do.InputError, match=message):
        do.run_in_gymnasium(gymnasium.make(name), do.DEL(*shape), 10)
