"""Structures that say which parts of each pair's law are known."""

from dataclasses import dataclass

import numpy as np

from del_opt.arrays import Floats
from del_opt.mdp import MDP
from del_opt.structures.base import METHODS, Freedom, Structure


class PairByPair(Structure):
    methods: tuple[str, ...] = ("exact", "envelope")
    splits = True
    couples_states = False

    def violation(self, mdp: MDP, rows: Floats, means: Floats) -> float:
        if not self.freedom.rewards:
            return float(np.abs(means - mdp.rewards.ravel()).max() / mdp.reward_model.unit)
        if not self.freedom.transitions:
            return float(np.abs(rows - mdp.dense_kernel()).max())
        if not self.freedom.support:
            return float(rows[mdp.dense_kernel() == 0].max(initial=0))
        return 0.0

    def check(self, mdp: MDP) -> None:
        """What is known is read off φ, so φ is always a member."""


@dataclass(frozen=True, repr=False)
class Unstructured(PairByPair):
    """The learner knows only the reward model."""

    methods = METHODS
    takes_joint_rewards = True


@dataclass(frozen=True, repr=False)
class KnownRewards(PairByPair):
    """The learner knows every mean reward (the setting of Burnetas and Katehakis)."""

    freedom = Freedom(rewards=False)


@dataclass(frozen=True, repr=False)
class KnownTransitions(PairByPair):
    """The learner knows every transition probability."""

    freedom = Freedom(transitions=False)


@dataclass(frozen=True, repr=False)
class KnownSupport(PairByPair):
    """The learner knows which next states each pair can lead to."""

    freedom = Freedom(support=False)
    takes_joint_rewards = True
