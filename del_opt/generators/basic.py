"""The paper's two clusters, RiverSwim, bandits and random MDPs."""

from typing import Any

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, finite, integer, number
from del_opt._support.size_limits import require_within
from del_opt.errors import InputError
from del_opt.generators.laws import count_of_states, kernel_of_moves
from del_opt.model.mdp import MDP
from del_opt.model.rewards import RewardModel
from del_opt.model.validation import require_size
from del_opt.structures.base import Structure
from del_opt.structures.lipschitz import Lipschitz, least_lipschitz_constants
from del_opt.structures.tied import Tied

_LONGEST_DENSE_RIVER = 1000


def two_cluster(n_states: int = 8, *, epsilon: float = 0.1, noisy: bool = False) -> MDP:
    """The MDP of the paper's experiment: two equal clusters, and the actions "stay" and "move".

    An action lands in the cluster that it aims for with probability 1 − `epsilon`, uniformly within it.
    Moving out of the first cluster pays 1 and all else pays 0; with `noisy`, the means are 0.7 and 0.3.
    """
    clusters = _clusters(n_states)
    require_within("dense_entries", 2 * n_states**2)
    epsilon = number(epsilon, "epsilon", least=0, most=1)

    aims = np.column_stack([clusters, 1 - clusters])
    on_target = aims[:, :, None] == clusters
    transitions = np.where(on_target, 1 - epsilon, epsilon) * 2 / n_states

    rewards = np.full((n_states, 2), 0.3 if noisy else 0.0)
    rewards[clusters == 0, 1] = 0.7 if noisy else 1.0
    return MDP(transitions, rewards, action_labels=["stay", "move"])


def two_cluster_structures(
    n_states: int = 8, *, L: float = 2.0, width: float = 0.1, seed: int | None = None
) -> dict[str, Structure]:
    """The "lipschitz" and "tied" structures of `two_cluster`.

    The clusters lie in [−width, 0] and [1, 1 + width]: evenly spaced, or at random as in the paper if a
    `seed` is given. The actions lie at 0 and 1.
    """
    clusters = _clusters(n_states)
    width = number(width, "width", least=0)
    if seed is None:
        within = np.tile(np.linspace(0, width, n_states // 2), 2)
    else:
        within = _generator(seed).uniform(0, width, n_states)
    state_points = within + np.where(clusters == 0, -width, 1)
    pair_groups = 2 * clusters[:, None] + [0, 1]
    return {
        "lipschitz": Lipschitz(state_points, [0, 1], L=L, L_action=L),
        "tied": Tied(pair_groups),
    }


def river_swim(n_states: int = 6, *, ergodic: bool = False) -> MDP:
    """RiverSwim: swimming "right" is slow and pays 0.99 at the far end; "left" pays 0.005 at the start.

    Swimming left never fails, unless `ergodic`: then it stays or drifts right with probability 0.0005 each.
    Above 1,000 states the MDP is sparse.
    """
    n_states = count_of_states(n_states, 2)

    # The chances of a step to the left, of none, and of one to the right.
    swimming_right = (0.05, 0.55, 0.4)
    swimming_left = (0.999, 0.0005, 0.0005) if ergodic else (1, 0, 0)
    states = np.arange(n_states)[:, None]
    steps = zip((-1, 0, 1), np.transpose([swimming_right, swimming_left]), strict=True)
    moves = [(np.clip(states + step, 0, n_states - 1), chances) for step, chances in steps]
    kernel = kernel_of_moves((n_states, 2), moves)
    transitions = kernel if n_states > _LONGEST_DENSE_RIVER else kernel.toarray().reshape(n_states, 2, n_states)

    rewards = np.zeros((n_states, 2))
    rewards[-1, 0] = 0.99
    rewards[0, 1] = 0.005
    return MDP(transitions, rewards, action_labels=["right", "left"])


def bandit(means: Any, *, reward_model: RewardModel | None = None) -> MDP:
    """An MDP of one state, with one action for each mean."""
    arms = finite(means, "means")
    if arms.ndim != 1 or arms.size == 0:
        raise InputError("means must be a list with one number for each arm")
    return MDP(np.ones((1, len(arms), 1)), np.asarray(means)[None], reward_model=reward_model)


def random_mdp(n_states: int = 10, n_actions: int = 3, *, successors: int | None = None, seed: int = 0) -> MDP:
    """An MDP with uniform mean rewards, and rows drawn uniformly from the simplex.

    With `successors`, the MDP is sparse: each pair leads to the next state on a ring, which keeps every
    policy irreducible, and to `successors` − 1 random states, which may repeat.
    """
    require_size(integer(n_states, "n_states"), integer(n_actions, "n_actions"))
    rng = _generator(seed)
    n_pairs = n_states * n_actions
    row_length = n_states if successors is None else integer(successors, "successors")
    require_within("dense_entries", n_pairs * row_length, "Fewer `successors` give a sparse MDP.")

    chances = rng.dirichlet(np.ones(row_length), n_pairs)
    rewards = rng.uniform(size=(n_states, n_actions))
    if successors is None:
        return MDP(chances.reshape(n_states, n_actions, n_states), rewards)

    sources = np.arange(n_pairs) // n_actions
    targets = rng.integers(n_states, size=(n_pairs, row_length))
    targets[:, 0] = (sources + 1) % n_states
    indptr = row_length * np.arange(n_pairs + 1)
    kernel = sparse.csr_array((chances.ravel(), targets.ravel(), indptr), shape=(n_pairs, n_states))
    return MDP(kernel, rewards)


def smooth_random_mdp(n_states: int = 10, n_actions: int = 3, *, roughness: float = 1.0, seed: int = 0) -> MDP:
    """An MDP whose rewards and log-probabilities are random waves over states and actions evenly spaced in [0, 1].

    One seed is one smooth function, whatever the grid. `roughness` scales the waves' frequencies.
    """
    n_states = integer(n_states, "n_states")
    n_actions = integer(n_actions, "n_actions")
    require_within("dense_entries", n_states**2 * n_actions)
    rng = _generator(seed)
    roughness = number(roughness, "roughness", least=0)
    states = np.linspace(0, 1, n_states)
    actions = np.linspace(0, 1, n_actions)

    def waves(*axes: Floats) -> Floats:
        grid = np.ix_(*axes)
        total = np.zeros([len(axis) for axis in axes])
        for _ in range(4):
            angle = sum(2.5 * roughness * rng.normal() * axis for axis in grid)
            phase = rng.uniform(0, 2 * np.pi)
            total += np.sin(angle + phase) / 4
        return total

    rewards = 0.5 + 0.45 * waves(states, actions)
    weights = np.exp(1.5 * waves(states, actions, states))
    return MDP(weights / weights.sum(axis=2, keepdims=True), rewards)


def smooth_random_structures(mdp: MDP, *, slack: float = 1.1) -> dict[str, Structure]:
    """The "lipschitz" structure of an MDP on the grid of `smooth_random_mdp`: `slack` times the least constants."""
    state_points = np.linspace(0, 1, mdp.n_states)
    action_points = np.linspace(0, 1, mdp.n_actions)
    least = least_lipschitz_constants(mdp, state_points, action_points)
    slack = number(slack, "slack", least=1)
    lipschitz = Lipschitz(state_points, action_points, L=slack * least.L, L_action=slack * least.L_action)
    return {"lipschitz": lipschitz}


def _clusters(n_states: int) -> np.ndarray:
    """The cluster of each state: 0 for the first half, and 1 for the second."""
    require_size(integer(n_states, "n_states", least=2), 2)
    if n_states % 2:
        raise InputError(f"two equal clusters need an even number of states, not {n_states}")
    return np.arange(n_states) // (n_states // 2)


def _generator(seed: int) -> np.random.Generator:
    return np.random.default_rng(integer(seed, "seed", least=0))
