"""Structures that say which parts of each pair's law are known."""

from dataclasses import dataclass

from del_opt._support.arrays import Floats
from del_opt.model.mdp import MDP
from del_opt.structures.base import METHODS, Freedom, Structure, scope_violation


class PairByPair(Structure, built_in=True):
    """A structure that links no two pairs, so that `freedom` and `scope` say all."""

    methods: tuple[str, ...] = ("exact", "envelope")
    splits = True
    couples_states = False
    _takes_any_scope = True

    def violation(self, mdp: MDP, rows: Floats, means: Floats) -> float:
        # Only a user's subclass has a region, and testing even an empty one takes dense arrays.
        measure = Structure.violation if self.defines("region") else scope_violation
        return max(self.freedom.violation(mdp, rows, means), measure(self, mdp, rows, means))

    def check(self, mdp: MDP) -> None:
        """What is known is read off φ, so φ is a member unless a subclass says more."""
        if self.defines("region"):
            super().check(mdp)


@dataclass(frozen=True, repr=False)
class Unstructured(PairByPair, built_in=True):
    """The learner knows only the reward model."""

    methods = METHODS
    takes_joint_rewards = True


@dataclass(frozen=True, repr=False)
class KnownRewards(PairByPair, built_in=True):
    """The learner knows every mean reward (the setting of Burnetas and Katehakis)."""

    freedom = Freedom(rewards=False)


@dataclass(frozen=True, repr=False)
class KnownTransitions(PairByPair, built_in=True):
    """The learner knows every transition probability."""

    freedom = Freedom(transitions=False)


@dataclass(frozen=True, repr=False)
class KnownSupport(PairByPair, built_in=True):
    """The learner knows which next states each pair can lead to."""

    freedom = Freedom(support=False)
    takes_joint_rewards = True

    def _contains(self, other: Structure, mdp: MDP) -> bool:
        return other.freedom.keeps_support
