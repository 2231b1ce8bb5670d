"""A guess of where optimal play settles in a long MDP, from value iteration on its most promising states alone.

Each wrong guess costs policy iteration several rounds over all states.
"""

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, Ints, entry_rows
from del_opt._support.cutoff import check_time
from del_opt.planning.bellman import advantages

_SEEDS = 300  # states
_REACH = 3  # steps from them
_MOST_SHARE = 0.1  # of the states
_SWEEPS = 150


def guess_target(kernel: sparse.csr_array, rewards: Floats, policy: Ints, bias: Floats) -> tuple[int, Ints]:
    """The state from which a long run pays the most, and `policy` with better actions around the best states."""
    states = _surroundings(kernel, rewards.shape[1], bias)
    rows, paid = _confined(kernel, rewards, bias, states)
    heights = bias[states]
    for _ in range(_SWEEPS):
        check_time()
        values = advantages(rows.indptr, rows.indices, rows.data, paid, heights, 1.0)
        actions = values.argmax(axis=1)
        heights += 0.9 * values[np.arange(len(states)), actions]
    policy = policy.copy()
    policy[states] = actions
    return int(states[heights.argmax()]), policy


def _surroundings(kernel: sparse.csr_array, n_actions: int, bias: Floats) -> Ints:
    count = min(_SEEDS, 1 + len(bias) // 100)
    states = np.argpartition(-bias, count)[:count]
    for _ in range(_REACH):
        wider = np.union1d(states, kernel[_pairs_at(states, n_actions)].indices)
        if len(wider) > _MOST_SHARE * len(bias):
            break
        states = wider
    return states


def _confined(kernel: sparse.csr_array, rewards: Floats, bias: Floats, states: Ints) -> tuple[sparse.csr_array, Floats]:
    """The MDP on `states`, in which a move out of them stays put, and pays the bias that it would have gained."""
    n_actions = rewards.shape[1]
    places = np.full(len(bias), -1, dtype=kernel.indices.dtype)
    places[states] = np.arange(len(states))
    rows = kernel[_pairs_at(states, n_actions)]
    pairs = entry_rows(rows.indptr)
    sources = states[pairs // n_actions]
    leaves = places[rows.indices] < 0
    gained = np.bincount(pairs, leaves * rows.data * (bias[rows.indices] - bias[sources]), rows.shape[0])
    targets = places[np.where(leaves, sources, rows.indices)]
    confined = sparse.csr_array((rows.data, targets, rows.indptr), shape=(rows.shape[0], len(states)))
    confined.sum_duplicates()
    return confined, rewards[states] + gained.reshape(-1, n_actions)


def _pairs_at(states: Ints, n_actions: int) -> Ints:
    return (states[:, None] * n_actions + np.arange(n_actions)).ravel()
