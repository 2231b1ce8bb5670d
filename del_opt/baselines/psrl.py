"""Posterior sampling."""

import numpy as np

from del_opt._support.arrays import Bools, Floats
from del_opt._support.compiled import compiled
from del_opt.baselines.base import sweep
from del_opt.baselines.episodes import MOST_SWEEPS, InEpisodes
from del_opt.model.rewards import RewardModel


class PSRL(InEpisodes, built_in=True):
    """Posterior sampling: each episode plays the optimal policy of an MDP drawn from the posterior.

    The priors are uniform: Beta(1, 1) on a mean reward, and Dirichlet(1, …, 1) on a next-state law.
    """

    def _start(self, available: Bools, model: RewardModel, seed: int) -> None:
        super()._start(available, model, seed)
        self._bias = np.zeros(len(available))

    def _plan(self, t: float) -> tuple[Floats, Floats]:
        counts = self._counts
        rewards = self._for_plans.beta(1 + counts.wins, 1 + counts.tries - counts.wins)
        rows = self._for_plans.standard_gamma(1 + counts.moves)
        rows /= rows.sum(axis=2, keepdims=True)
        values = np.zeros(rewards.shape)
        _iterate(rows, rewards, counts.available, self._bias, values, 1 / t)
        return values, counts.tries.copy()


@compiled()
def _iterate(rows: Floats, rewards: Floats, available: Bools, bias: Floats, values: Floats, accuracy: float) -> None:
    for _ in range(MOST_SWEEPS + 2):
        if sweep(rows, rewards, available, bias, values)[0] < accuracy:
            break
