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


def random_tree(seed):
    """Two to four choices lead to one draw of a reward, and then back to the root."""
    rng = np.random.default_rng(seed)
    size = 2 ** rng.integers(2, 5) - 1
    children = 2 * np.arange(size)[:, None] + [1, 2]
    is_leaf = children >= size
    return do.MDP(np.eye(size)[np.where(is_leaf, 0, children)], is_leaf * rng.uniform(0.2, 0.8, is_leaf.shape))


def random_graph(seed):
    """Each pair has one successor, and may slip and stay. All pairs pay by chance, or about a third of them do."""
    rng = np.random.default_rng(seed)
    n_states, n_actions = rng.integers(6, 20), rng.integers(2, 4)
    states = np.arange(n_states)
    successors = rng.integers(n_states, size=(n_states, n_actions))
    successors[states, rng.integers(n_actions, size=n_states)] = np.roll(states, -1)
    slip = rng.choice([0, 0.1, 0.3])
    pays = rng.random(successors.shape) < rng.choice([0.3, 1])
    pays[0, 0] = True
    rows = (1 - slip) * np.eye(n_states)[successors] + slip * np.eye(n_states)[:, None]
    return do.MDP(rows, pays * rng.uniform(0.05, 0.95, pays.shape))


def random_grid(seed):
    """A grid of 3 x 3 to 5 x 5, which may be slippery. Three of its cells pay by chance."""
    rng = np.random.default_rng(seed)
    width = rng.integers(3, 6)
    cells = np.column_stack(np.divmod(np.arange(width**2), width))
    reached = np.clip(cells[:, None] + [(0, 1), (1, 0), (0, -1), (-1, 0)], 0, width - 1) @ [width, 1]
    aimed = np.eye(width**2)[reached]
    slip = rng.choice([0, 0.1, 0.25])
    rewards = np.zeros(reached.shape)
    rewards[rng.choice(np.arange(1, width**2), 3, replace=False)] = rng.uniform(0.2, 1, (3, 1))
    return do.MDP((1 - slip) * aimed + slip * aimed.mean(axis=1, keepdims=True), rewards)


def random_river(seed):
    """A RiverSwim with a random current, whose two ends pay nearly the same."""
    rng = np.random.default_rng(seed)
    size = rng.integers(5, 14)
    left, here, right = (np.eye(size)[np.clip(np.arange(size) + step, 0, size - 1)] for step in (-1, 0, 1))
    forward = rng.uniform(0.3, 0.8)
    back = rng.uniform(0, 0.5) * forward * (1 - forward)
    rewards = np.zeros((size, 2))
    rewards[0, 0] = rng.uniform(0.1, 0.5)
    rewards[-1, 1] = rewards[0, 0] * rng.uniform(1.4, 2)
    return do.MDP(np.stack([left, forward * right + back * left + (1 - forward - back) * here], axis=1), rewards)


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


def one_parameter_a_value(mdp):
    """Linear rewards which say that pairs with equal means have them, and which pairs pay nothing."""
    return do.LinearRewards((mdp.rewards[..., None] == np.setdiff1d(mdp.rewards, 0)).astype(float))


def linear_walk(seed, size=5):
    """A slippery walk on a line, whose rewards are linear in four random features."""
    rng = np.random.default_rng(seed)
    aimed = np.eye(size)[np.clip(np.arange(size)[:, None] + [-1, 0, 1], 0, size - 1)]
    features = rng.dirichlet(np.full(4, 0.4), (size, 3))
    mdp = do.MDP(0.9 * aimed + 0.1 * np.eye(size)[:, None], features @ rng.uniform(0.1, 0.9, 4))
    return mdp, do.LinearRewards(features)


def one_reward_changed(mdp):
    """The MDP itself, and those in which one of its mean rewards is 0.1 or 0.95 wherever it stands."""
    values = [(old, new) for old in np.unique(mdp.rewards)[1:] for new in (0.1, 0.95)]
    return do.Candidates(
        [mdp, *(mdp.replace(rewards=np.where(mdp.rewards == old, new, mdp.rewards)) for old, new in values)]
    )


def hills(size=12):
    """A walk on a line, with certain moves, between a low hill and a higher one."""
    states = np.arange(size)
    rows = np.eye(size)[np.clip(states[:, None] + [-1, 0, 1], 0, size - 1)]
    heights = np.maximum(0.6 - 0.06 * np.abs(states - 1), 0.7 - 0.06 * np.abs(states - size + 2))
    return do.MDP(rows, np.repeat(heights[:, None], 3, axis=1))
