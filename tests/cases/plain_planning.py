"""The gain, the bias and the gaps of a small MDP, by value iteration."""

from dataclasses import dataclass

import numpy as np

ROUNDING = 1e-9
"""Gaps and lifts up to this are 0. The least real gap in this folder is 1e-5."""


@dataclass(frozen=True)
class Solved:
    """An MDP and its plan. Arrays over pairs are flat, with (x, a) at x * A + a."""

    rows: np.ndarray
    rewards: np.ndarray
    gain: float
    bias: np.ndarray
    gaps: np.ndarray
    recurrent: np.ndarray
    """For each pair, whether every state reaches its state through optimal actions."""

    @property
    def span(self):
        return float(np.ptp(self.bias))

    @property
    def values(self):
        """u = r + p·h."""
        return self.rewards + self.rows @ self.bias

    @property
    def liftable(self):
        """The suboptimal pairs whose rise above their target raises the gain."""
        return np.flatnonzero((self.gaps > 0) & self.recurrent)


def solve(transitions, rewards):
    """`transitions` is (S, A, S), and `rewards` is (S, A)."""
    n_states, n_actions = rewards.shape
    gain, bias = value_iteration(transitions, rewards)
    values = rewards + transitions @ bias
    gaps = values.max(axis=1, keepdims=True) - values
    gaps[gaps <= ROUNDING] = 0
    recurrent = np.repeat(reached_from_everywhere(transitions, gaps == 0), n_actions)
    return Solved(transitions.reshape(-1, n_states), rewards.ravel(), gain, bias, gaps.ravel(), recurrent)


def value_iteration(transitions, rewards):
    """The gain lies between the least and the greatest change. Half steps make a periodic MDP converge too."""
    bias = np.zeros(len(rewards))
    for _ in range(1_000_000):
        change = (rewards + transitions @ bias).max(axis=1) - bias
        if np.ptp(change) <= 1e-14 * (1 + bias.max()):
            return float(change.mean()), bias
        bias = bias + change / 2
        bias -= bias.min()
    raise RuntimeError("value iteration did not converge")


def reached_from_everywhere(transitions, optimal):
    steps = ((transitions > 0) & optimal[:, :, None]).any(axis=1)
    reaches = np.eye(len(steps), dtype=bool)
    for _ in range(len(steps)):
        reaches |= reaches @ steps
    return reaches.all(axis=0)
