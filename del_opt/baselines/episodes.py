"""Learners that keep one policy until the count of a pair has doubled."""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Bools, Floats
from del_opt._support.compiled import compiled
from del_opt.baselines.base import Baseline, Counts, any_least, count
from del_opt.model.rewards import RewardModel
from del_opt.model.simulator import Path, Simulator, draw

MOST_SWEEPS = 1000


class _Policy(NamedTuple):
    losses: Floats
    ties: Floats
    due: Floats
    """The episode ends when a pair with this count is to be played."""


class InEpisodes(Baseline, built_in=True):
    @abstractmethod
    def _plan(self, t: float) -> tuple[Floats, Floats]:
        """The value of each pair, and a number that is least for the action to prefer among equals."""

    def _start(self, available: Bools, model: RewardModel, seed: int) -> None:
        super()._start(available, model, seed)
        self._policy = _Policy(*np.zeros((3, *available.shape)))

    def _new_episode(self) -> None:
        tries = self._counts.tries
        values, ties = self._plan(tries.sum() + 1)
        self._policy = _Policy(-values, ties, tries + np.maximum(tries, 1))

    def _choose(self, state: int, chance: float) -> int:
        while True:
            losses, ties, due = self._policy
            action = any_least(losses[state], ties[state], self._counts.available[state], chance)
            if self._counts.tries[state, action] < due[state, action]:
                return action
            self._new_episode()

    def _follow(self, simulator: Simulator, chance: Floats, path: Path) -> None:
        for_ties = self._for_ties.random(len(chance))
        at = 0
        while (at := _play(self._counts, self._policy, simulator, chance, for_ties, path, at)) < len(chance):
            self._new_episode()


@compiled(allocates=False)
def _play(
    counts: Counts, policy: _Policy, simulator: Simulator, chance: Floats, for_ties: Floats, path: Path, at: int
) -> int:
    """Fill `path` from position `at` until it is full or the episode ends. Returns the position."""
    for step in range(at, len(chance)):
        state = path.states[step]
        action = any_least(policy.losses[state], policy.ties[state], counts.available[state], for_ties[step])
        if counts.tries[state, action] >= policy.due[state, action]:
            return step
        reward, next_state = draw(simulator, state * counts.tries.shape[1] + action, chance[step, 0], chance[step, 1])
        count(counts, state, action, reward, next_state)
        path.actions[step] = action
        path.rewards[step] = reward
        path.states[step + 1] = next_state
    return len(chance)
