"""Classes of pairs that share one law."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from del_opt._support.arrays import Floats, Ints, numeric, read_only, repeats_in_groups
from del_opt._support.size_limits import require_within
from del_opt.errors import InputError, StructureError
from del_opt.model.mdp import MDP
from del_opt.structures.base import Distances, Structure
from del_opt.structures.membership import membership_tol, reward_units
from del_opt.structures.region import EQUAL, Region, differences, reward_coordinates, row_coordinates


@dataclass(frozen=True, eq=False, repr=False)
class Tied(Structure, built_in=True):
    """Pairs with the same integer in `labels`, (S, A), have one reward law and one next-state law."""

    labels: Any

    methods = ("exact", "envelope")
    splits = True

    def __post_init__(self) -> None:
        labels = numeric(self.labels, "labels")
        if labels.ndim != 2 or not _are_integers(labels):
            raise InputError("labels must be an (S, A) array of integers")
        self.__dict__["labels"] = read_only(labels.astype(np.int64))

    def classes(self, n_states: int, n_actions: int) -> Ints:
        if self.labels.shape != (n_states, n_actions):
            raise StructureError(f"Tied has labels of shape {self.labels.shape}, but the MDP is {n_states, n_actions}")
        _, classes = np.unique(self.labels.ravel(), return_inverse=True)
        return classes

    def distances(self, n_states: int, n_actions: int) -> Distances:
        classes = self.classes(n_states, n_actions)
        require_within("lipschitz_pairs", len(classes), "Tied alone has a closed form with no such limit.")
        same = classes[:, None] == classes
        return Distances(rewards=np.where(same, 0, np.inf), transitions=np.where(same, 0, 2.0))

    def _contains(self, other: Structure, mdp: MDP) -> bool:
        if not isinstance(other, Tied):
            return False
        followers, leaders = self._followers(mdp)
        classes = other.classes(mdp.n_states, mdp.n_actions)
        return np.array_equal(classes[followers], classes[leaders])

    def _followers(self, mdp: MDP) -> tuple[Ints, Ints]:
        """The available pairs that are not first in their class, and the first of each one's class."""
        return repeats_in_groups(self.classes(mdp.n_states, mdp.n_actions), np.flatnonzero(mdp.available))

    def _mismatches(self, mdp: MDP, rows: Any, means: Floats) -> Floats:
        followers, leaders = self._followers(mdp)
        of_rewards = np.abs(means[followers] - means[leaders]) / reward_units(mdp, means)[leaders]
        of_transitions = abs(rows[followers] - rows[leaders]).sum(axis=1)
        return np.maximum(of_transitions, of_rewards)

    def region(self, mdp: MDP) -> Region:
        followers, leaders = self._followers(mdp)
        matrix = differences(mdp, _law_coordinates(mdp, followers), _law_coordinates(mdp, leaders))
        return Region.linear(matrix, EQUAL)

    def violation(self, mdp: MDP, rows: Floats, means: Floats) -> float:
        return float(self._mismatches(mdp, rows, means).max(initial=0))

    def check(self, mdp: MDP) -> None:
        mismatches = self._mismatches(mdp, mdp.kernel, mdp.rewards.ravel())
        if mismatches.max(initial=0) > membership_tol(mdp):
            followers, leaders = self._followers(mdp)
            follower = followers[mismatches.argmax()]
            leader = leaders[mismatches.argmax()]
            raise StructureError(
                f"the MDP is not in Tied: {mdp.pair_name(leader)} and {mdp.pair_name(follower)} share the label "
                f"{self.labels.flat[leader]}, but their laws differ by {mismatches.max():.3g}"
            )


def _are_integers(labels: np.ndarray) -> bool:
    fits_int64 = np.abs(labels) < 2**63
    whole = labels == np.round(labels)
    return bool((fits_int64 & whole).all())


def _law_coordinates(mdp: MDP, pairs: Ints) -> Ints:
    return np.concatenate([row_coordinates(mdp, pairs), reward_coordinates(mdp, pairs)])
