"""The laws of an MDP's pairs, and the KL from them to other laws."""

from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Floats, Ints, entry_rows, totals_by
from del_opt._support.entropy import kl_terms
from del_opt.model.mdp import MDP
from del_opt.model.outcomes import Outcomes
from del_opt.model.rewards import RewardModel
from del_opt.model.rewards.base import Form
from del_opt.structures.base import Freedom


class Laws(NamedTuple):
    """The pairs' laws, and what an alternative may change in them."""

    rows: Outcomes
    """They may hold zeros. Their rewards are empty unless the reward model is joint."""
    means: Floats
    """The mean reward of each pair."""
    reward_model: RewardModel
    freedom: Freedom

    @classmethod
    def of(cls, mdp: MDP, freedom: Freedom) -> "Laws":
        kernel = mdp.kernel
        rows = mdp.outcomes or Outcomes(kernel.indptr, kernel.indices, kernel.data, kernel.data[:0])
        return cls(rows, mdp.rewards.ravel(), mdp.reward_model, freedom)

    @property
    def reward_form(self) -> Form | None:
        """How the rewards can move; None if only their model's methods can say."""
        return self.reward_model.form if self.freedom.rewards else Form()


def pair_divergences(model: RewardModel, rows: Floats, means: Floats, new_rows: Floats, new_means: Floats) -> Floats:
    """KL from φ to ψ at each pair, given dense rows and the means of rewards that are independent of them."""
    return kl_terms(rows, new_rows).sum(axis=-1) + model.divergence(means, new_means)


def joint_divergences(old: Outcomes, pairs: Ints, new: Outcomes) -> Floats:
    """KL from φ's joint law at each of `pairs` to the laws in `new`, which has one for each of them."""
    entries = np.concatenate([np.arange(old.indptr[pair], old.indptr[pair + 1]) for pair in pairs])
    old_owners = np.repeat(np.arange(len(pairs)), np.diff(old.indptr)[pairs])
    old_atoms = np.column_stack([old_owners, old.next_states[entries], old.rewards[entries]])
    new_atoms = np.column_stack([entry_rows(new.indptr), new.next_states, new.rewards])
    atoms, places = np.unique(np.concatenate([old_atoms, new_atoms]) + 0.0, axis=0, return_inverse=True)
    places = places.ravel()
    old_chances = totals_by(places[: len(entries)], old.probabilities[entries], len(atoms))
    new_chances = totals_by(places[len(entries) :], new.probabilities, len(atoms))
    return totals_by(atoms[:, 0].astype(int), kl_terms(old_chances, new_chances), len(pairs))
