"""Structures that are not convex, but unions of convex sets."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from math import prod

import numpy as np

from del_opt._support.arrays import Floats, Ints
from del_opt._support.cutoff import check_time
from del_opt._support.size_limits import require_within
from del_opt.errors import InputError, StructureError
from del_opt.model.mdp import MDP
from del_opt.structures.base import Structure
from del_opt.structures.membership import membership_tol, reward_units
from del_opt.structures.region import AT_MOST, Region, differences, reward_coordinates


@dataclass(frozen=True, eq=False, repr=False)
class Candidates(Structure, built_in=True):
    """The learner knows that the MDP is one of `models`, which must include the true one."""

    models: Sequence[MDP]

    def __post_init__(self) -> None:
        models = tuple(self.models) if isinstance(self.models, Sequence) else ()
        if not models or not all(isinstance(model, MDP) for model in models):
            raise InputError("Candidates needs a list of one or more MDPs")
        self.__dict__["models"] = models

    def members(self, mdp: MDP) -> list[MDP]:
        for number, model in enumerate(self.models):
            if not np.array_equal(model.available, mdp.available):
                raise StructureError(f"candidate {number} does not have the MDP's states and available actions")
            if model.reward_model != mdp.reward_model:
                raise StructureError(
                    f"candidate {number} has rewards {model.reward_model}, but the MDP has {mdp.reward_model}"
                )
        return list(self.models)

    def violation(self, mdp: MDP, rows: Floats, means: Floats) -> float:
        units = reward_units(mdp, means)

        def distance_to(model: MDP) -> float:
            of_transitions = np.abs(model.dense_kernel() - rows).max()
            of_rewards = np.abs((model.rewards.ravel() - means) / units).max()
            return float(max(of_transitions, of_rewards))

        return min(map(distance_to, self.members(mdp)))

    def check(self, mdp: MDP) -> None:
        units = reward_units(mdp, mdp.rewards)
        least = np.inf
        for model in self.members(mdp):
            check_time()
            of_rewards = np.abs((model.rewards - mdp.rewards).ravel() / units).max()
            if of_rewards < least:
                least = min(least, max(of_rewards, abs(model.kernel - mdp.kernel).max()))
            if least <= membership_tol(mdp):
                return
        raise StructureError(
            f"the MDP is not among the Candidates (the nearest differs by {least:.3g}); add it to the list"
        )


@dataclass(frozen=True, repr=False)
class Unimodal(Structure, built_in=True):
    """At each state the mean reward rises and then falls along the available actions; the peak is unknown."""

    couples_states = False

    def branches(self, mdp: MDP, pair: int, coupled: bool) -> list[Region]:
        states = range(mdp.n_states) if coupled else [pair // mdp.n_actions]
        by_state = [_pairs_at(mdp, state) for state in states]
        chains = [pairs for pairs in by_state if len(pairs) > 2]  # two rewards are always unimodal
        if not chains:
            return [Region.everything(mdp)]

        remedy = "With a structure that ties states together, Unimodal has a part for every choice of peaks."
        require_within("union_parts", prod(map(len, chains)), remedy if coupled else "")
        choices = [[_peak_at(mdp, pairs, peak) for peak in range(len(pairs))] for pairs in chains]
        return [Region.intersection(chosen) for chosen in product(*choices)]

    def _dips(self, mdp: MDP, means: Floats) -> Floats:
        """How far each reward lies below both a reward before it and one after it."""
        rewards = np.where(mdp.available, means.reshape(mdp.available.shape), -np.inf)
        before = np.maximum.accumulate(rewards, axis=1)
        after = np.maximum.accumulate(rewards[:, ::-1], axis=1)[:, ::-1]
        dips = np.minimum(before, after) - means.reshape(rewards.shape)
        return np.where(mdp.available, dips, 0) / reward_units(mdp, means).reshape(dips.shape)

    def violation(self, mdp: MDP, rows: Floats, means: Floats) -> float:
        return float(self._dips(mdp, means).max())

    def check(self, mdp: MDP) -> None:
        dips = self._dips(mdp, mdp.rewards)
        if dips.max() > membership_tol(mdp):
            raise StructureError(
                f"the MDP is not in Unimodal: {mdp.pair_name(int(dips.argmax()))} pays less than an action "
                "before it and one after it"
            )


def _pairs_at(mdp: MDP, state: int) -> Ints:
    return state * mdp.n_actions + np.flatnonzero(mdp.available[state])


def _peak_at(mdp: MDP, pairs: Ints, peak: int) -> Region:
    """The rewards of `pairs` rise up to the position `peak`, and fall after it."""
    places = reward_coordinates(mdp, pairs)
    lower = np.concatenate([places[:peak], places[peak + 1 :]])
    higher = np.concatenate([places[1 : peak + 1], places[peak:-1]])
    return Region.linear(differences(mdp, lower, higher) / mdp.reward_scale, AT_MOST)
