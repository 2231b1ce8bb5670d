"""Communicating MDPs on which a learner can lock in, each with a family's seed where it has one."""

from pathlib import Path

import numpy as np

import del_opt as do

CASES = Path(__file__).parents[1] / "tests" / "cases" / "agent"


def case(name):
    return do.load(CASES / f"{name}.json")


def garnet(n_states, n_actions, seed, paying=0.12):
    """Two successors a pair, and a ring among them. Few pairs pay, and those by chance."""
    rng = np.random.default_rng(seed)
    likely, unlikely = rng.integers(n_states, size=(2, n_states, n_actions))
    states = np.arange(n_states)
    unlikely[states, rng.integers(n_actions, size=n_states)] = np.roll(states, -1)
    rows = 0.7 * np.eye(n_states)[likely] + 0.3 * np.eye(n_states)[unlikely]
    pays = rng.permutation(n_states * n_actions).reshape(n_states, n_actions) < paying * n_states * n_actions
    return do.MDP(rows, pays * rng.uniform(0.2, 0.8, pays.shape))


def ring(size, actions=3):
    """Every action moves on along a ring, and pays nothing."""
    return np.eye(size)[np.roll(np.arange(size), -1)][:, None].repeat(actions, axis=1), np.zeros((size, actions))


def hidden_lottery(size=5, chance=0.3):
    """One pair pays 1 for certain, so rewards seem to have no noise. Another pays by chance, against a rival's 0."""
    rows, rewards = ring(size)
    rewards[0, 0] = 1
    rows[2, 1] = 0.5 * rows[2, 1] + 0.5 * np.eye(size)[2]
    rewards[2, 1] = chance
    return do.MDP(rows, rewards)


def shortcut(size=6, chance=0.25):
    """Rewards are certain. One action seems to lose a step, but by chance it skips to the end of the ring."""
    rows, rewards = ring(size)
    rewards[-1] = 1
    rows[0, 1] = chance * np.eye(size)[-1] + (1 - chance) * np.eye(size)[0]
    return do.MDP(rows, rewards)


def far_lottery(length=6, near=0.05, far=0.45):
    """Staying at the start pays `near`. A walk of so many steps ends with one draw that pays `far`."""
    rows, rewards = ring(length, 2)
    rows[:, 1] = np.eye(length)[0]
    rewards[0, 1] = near
    rewards[-1, 0] = far
    return do.MDP(rows, rewards)


def two_cycles(length, worse=0.45, better=0.6):
    """Two cycles through state 0, with certain moves. Every step of a cycle pays the same by chance."""
    size = 2 * length - 1
    rows = np.zeros((size, 2, size))
    rewards = np.zeros((size, 2))
    rows[:, :, 0] = 1
    for action, reward in enumerate((worse, better)):
        states = [0, *range(1 + action * (length - 1), 1 + (action + 1) * (length - 1))]
        actions = [action] + [0] * (length - 1)
        rows[states, actions] = np.eye(size)[np.roll(states, -1)]
        rewards[states, actions] = reward
    return do.MDP(rows, rewards)


def loops_structure():
    """The case "loops", up to its chance of moving on and the rewards of its two cycles."""
    mdp = case("loops")
    given = mdp.dense_kernel().reshape(5, 2, 5)

    def build(theta):
        rows = np.select([np.isclose(given, 0.9), np.isclose(given, 0.1)], [theta[0], 1 - theta[0]], given)
        return rows, theta[1] * np.isclose(mdp.rewards, 0.4) + theta[2] * np.isclose(mdp.rewards, 0.65)

    return do.Parametric(build, [0.9, 0.4, 0.65], bounds=(0, 1))


def lipschitz_on_a_line(mdp, slack=1.0):
    """The least constants for states and actions at whole numbers, times `slack`. Rewards have their own."""
    points = np.arange(mdp.n_states), np.arange(mdp.n_actions)
    least = do.least_lipschitz_constants(mdp, *points)
    of_rewards = {"L_reward": slack * least.L_reward, "L_reward_action": slack * least.L_reward_action}
    return do.Lipschitz(*points, slack * least.L_transition, slack * least.L_transition_action, **of_rewards)


def one_parameter_a_pair(mdp):
    """Linear rewards that say nothing."""
    return do.LinearRewards(np.eye(mdp.rewards.size).reshape(*mdp.rewards.shape, -1))


def hills(size=12):
    """A walk on a line, with certain moves, between a low hill and a higher one."""
    states = np.arange(size)
    rows = np.eye(size)[np.clip(states[:, None] + [-1, 0, 1], 0, size - 1)]
    heights = np.maximum(0.6 - 0.06 * np.abs(states - 1), 0.7 - 0.06 * np.abs(states - size + 2))
    return do.MDP(rows, np.repeat(heights[:, None], 3, axis=1))
