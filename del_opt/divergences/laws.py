"""The laws of an MDP's pairs, and the KL from them to other laws."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Bools, Floats, Ints, entry_rows, totals_by
from del_opt._support.entropy import kl_terms
from del_opt.errors import MethodError
from del_opt.model.mdp import MDP
from del_opt.model.outcomes import Outcomes
from del_opt.model.rewards import RewardModel
from del_opt.model.rewards.base import Form
from del_opt.structures.base import Freedom
from del_opt.structures.scope import Scope


class Laws(NamedTuple):
    """The pairs' laws, and what an alternative may change in them."""

    rows: Outcomes
    """They may hold zeros. Their rewards are empty unless the reward model is joint."""
    means: Floats
    """The mean reward of each pair."""
    reward_model: RewardModel
    freedom: Freedom
    scope: Scope | None = None
    """As `scope_of` gives it."""

    @classmethod
    def of(cls, mdp: MDP, freedom: Freedom, scope: Scope | None = None) -> "Laws":
        if scope is not None and mdp.reward_model.is_joint:
            scope = _for_joint_laws(mdp, scope)
        kernel = mdp.kernel
        rows = mdp.outcomes or Outcomes(kernel.indptr, kernel.indices, kernel.data, kernel.data[:0])
        return cls(rows, mdp.rewards.ravel(), mdp.reward_model, freedom, scope)

    @property
    def reward_form(self) -> Form | None:
        """How the rewards can move; None if only their model's methods can say."""
        return self.reward_model.tilt_form if self.freedom.rewards else Form()

    @property
    def free_rewards(self) -> Bools:
        """For each pair, whether its reward may change."""
        free = np.full(len(self.means), self.freedom.rewards)
        return free if self.scope is None else free & self.scope.rewards

    def free_chances(self) -> Floats:
        """The probabilities of `rows`, with 0 in place of those that are known."""
        rows = self.rows
        if not self.freedom.transitions:
            return np.zeros(len(rows.probabilities))
        if self.scope is None:
            return rows.probabilities
        return rows.probabilities * self.scope.holds(entry_rows(rows.indptr), rows.next_states)

    def moving_rows(self) -> Bools:
        """For each pair, whether its row can change; under joint rewards, its law."""
        n_pairs = len(self.means)
        n_free = np.bincount(entry_rows(self.rows.indptr)[self.free_chances() > 0], minlength=n_pairs)
        if self.reward_model.is_joint or (self.freedom.support and self.scope is None):
            return n_free > 0
        if self.freedom.support and self.scope is not None:
            return (n_free > 0) & (self.scope.sizes > 1)
        return n_free > 1

    def tops(self, bias: Floats) -> Floats:
        """For each pair, the greatest bias at a state to which it can move mass; −inf if there is none."""
        if not self.freedom.transitions:
            return np.full(len(self.means), -np.inf)
        if self.freedom.support:
            return np.full(len(self.means), bias.max()) if self.scope is None else self.scope.tops(bias)
        tops = np.full(len(self.means), -np.inf)
        free = self.free_chances() > 0
        np.maximum.at(tops, entry_rows(self.rows.indptr)[free], bias[self.rows.next_states[free]])
        return tops


def _for_joint_laws(mdp: MDP, scope: Scope) -> Scope:
    """The scope in which a pair's set holds all of its outcomes if its law is free, and none if it is known.

    A joint law is tilted as a whole, so a scope may leave it free, fix its one next state, or fix it all.
    """
    kernel = mdp.kernel
    pairs = entry_rows(kernel.indptr)
    n_moves = np.diff(kernel.indptr)
    n_free = np.bincount(pairs[scope.holds(pairs, kernel.indices)], minlength=len(n_moves))
    can_move = (n_free > 0) & (scope.sizes > 1)
    fits = np.where(scope.rewards, (n_free == n_moves) | (n_moves == 1), ~can_move)
    if not fits.all():
        raise MethodError(
            f"with joint rewards, a pair's law must be free on a set of next states, or have one known next state, or "
            f"be known in full, and that of {mdp.pair_name(int(fits.argmin()))} is known in part. To ask about "
            "Bernoulli rewards with the same means, which is a different question, replace the reward model."
        )
    stays = np.flatnonzero(scope.rewards & (n_free < n_moves))
    nowhere = sparse.csr_array((1, mdp.n_states), dtype=bool)
    sets = sparse.vstack([scope.sets, kernel[stays].astype(bool), nowhere], format="csr")
    set_of = np.where(scope.rewards, scope.set_of, sets.shape[0] - 1)
    set_of[stays] = scope.sets.shape[0] + np.arange(len(stays))
    return Scope(sets, set_of, scope.rewards)


def pair_divergences(model: RewardModel, rows: Floats, means: Floats, new_rows: Floats, new_means: Floats) -> Floats:
    """KL from φ to ψ at each pair, given dense rows and the means of rewards that are independent of them."""
    return kl_terms(rows, new_rows).sum(axis=-1) + model.divergence(means, new_means)


def joint_divergences(old: Outcomes, pairs: Ints, new: Outcomes) -> Floats:
    """KL from φ's joint law at each of `pairs` to the laws in `new`, which has one for each of them."""
    sizes = old.indptr[pairs + 1] - old.indptr[pairs]
    old_owners = np.arange(len(pairs)).repeat(sizes)
    entries = np.arange(len(old_owners)) + (old.indptr[pairs] - (np.cumsum(sizes) - sizes))[old_owners]
    old_atoms = np.column_stack([old_owners, old.next_states[entries], old.rewards[entries]])
    new_atoms = np.column_stack([entry_rows(new.indptr), new.next_states, new.rewards])
    atoms = np.concatenate([old_atoms, new_atoms])
    order = np.lexsort(atoms.T[::-1])  # far quicker than np.unique along an axis
    is_new = np.append(True, (atoms[order[1:]] != atoms[order[:-1]]).any(axis=1))[: len(order)]
    places = np.empty(len(order), int)
    places[order] = np.cumsum(is_new) - 1
    atoms = atoms[order[is_new]]
    old_chances = totals_by(places[: len(entries)], old.probabilities[entries], len(atoms))
    new_chances = totals_by(places[len(entries) :], new.probabilities, len(atoms))
    return totals_by(atoms[:, 0].astype(int), kl_terms(old_chances, new_chances), len(pairs))
