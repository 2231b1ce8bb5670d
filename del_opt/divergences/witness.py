"""Confusing MDPs, kept as their differences from φ."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, Ints, entry_rows
from del_opt.divergences.held_rows import Entries, HeldRows, dense_rows, row_divergences
from del_opt.divergences.laws import joint_divergences, pair_divergences
from del_opt.model.mdp import MDP, outcome_columns
from del_opt.model.outcomes import Outcomes


@dataclass(frozen=True, eq=False)
class Witness:
    """A confusing MDP ψ, which equals φ except at `pairs`. Pairs are flat indices x*A + a.

    Attributes:
        lifted: the pair that reaches its target in ψ; with a `policy`, the one on its route that pays the most.
        pairs: the pairs that ψ changes.
        rows: their next-state laws in ψ, as a dense array. That of a large MDP is made anew at each use.
        means: their mean rewards in ψ.
        weight: the dual weight μ of ψ's row: its share of the lower end.
        policy: for each state, an action of a policy that gains more than g in ψ. None stands for optimal play
            with `lifted` in its own state.
        outcomes: under joint rewards, the whole laws of `pairs` in ψ, and otherwise None.
        theta: under a `Parametric` structure, the θ of ψ, and otherwise None.
        observations: what each of `outcomes` shows, if ψ changes the law of that; otherwise None.
    """

    lifted: int
    pairs: Ints
    rows: Floats
    means: Floats
    weight: float = 0.0
    policy: Ints | None = None
    outcomes: Outcomes | None = None
    theta: Floats | None = None
    observations: np.ndarray | None = None

    @classmethod
    def of_outcomes(cls, lifted: int, pairs: Ints, outcomes: Outcomes, n_states: int) -> "Witness":
        """The witness in which `pairs` have these joint laws."""
        return cls(lifted, pairs, outcomes.kernel(n_states), outcomes.mean_rewards(), outcomes=outcomes)

    @classmethod
    def between(cls, lifted: int, old: tuple[Floats, Floats], rows: Floats, means: Floats) -> "Witness":
        """The witness with these dense rows and flat means, given those of φ as `old`."""
        old_rows, old_means = old
        pairs = np.flatnonzero((rows != old_rows).any(axis=1) | (means != old_means))
        return cls(lifted, pairs, rows[pairs], means[pairs])

    @property
    def sparse_rows(self) -> sparse.csr_array:
        """`rows`, by their non-zeros."""
        return Entries.of(self._held).array()

    @property
    def _held(self) -> Floats | Entries:
        held = self.__dict__["rows"]
        return held() if callable(held) else held

    def _with(self, **fields: Any) -> "Witness":
        """`dataclasses.replace`, which would make the rows dense."""
        copy = object.__new__(type(self))
        copy.__dict__.update(self.__dict__, **fields)
        return copy

    def arrays(self, mdp: MDP) -> tuple[Floats, Floats]:
        """All of ψ, as dense rows (S*A, S) and means (S*A,)."""
        rows = mdp.dense_kernel()
        means = mdp.rewards.flatten()
        rows[self.pairs] = self.rows
        means[self.pairs] = self.means
        return rows, means

    def divergences(self, mdp: MDP) -> Floats:
        """KL from φ to ψ at each of `pairs`."""
        if mdp.outcomes is not None and self.outcomes is not None:
            old, new = self._told_apart(mdp.outcomes, self.outcomes, mdp.observations)
            return joint_divergences(old, self.pairs, new)
        old_means = mdp.rewards.ravel()[self.pairs]
        if isinstance(self.__dict__["rows"], Entries):
            of_means = mdp.reward_model.divergence(old_means, self.means)
            return row_divergences(mdp.kernel[self.pairs], self.sparse_rows) + of_means
        return pair_divergences(mdp.reward_model, dense_rows(mdp.kernel, self.pairs), old_means, self.rows, self.means)

    def _told_apart(self, old: Outcomes, new: Outcomes, seen: np.ndarray | None) -> tuple[Outcomes, Outcomes]:
        """The laws, with a number for each (reward, observation) in place of the reward if ψ has observations."""
        if seen is None or self.observations is None:
            return old, new
        _, labels = np.unique(np.append(seen.astype(str), self.observations.astype(str)), return_inverse=True)
        _, sights = np.unique(np.append(old.rewards, new.rewards) + 1j * labels, return_inverse=True)
        of_old, of_new = np.split(sights.astype(np.float64), [len(seen)])
        return old._replace(rewards=of_old), new._replace(rewards=of_new)

    def information(self, mdp: MDP, columns: Ints) -> Floats:
        """The same at each of `columns`: ψ's row in an LP."""
        row = np.zeros(mdp.available.size)
        row[self.pairs] = self.divergences(mdp)
        return row[columns]

    def to_mdp(self, mdp: MDP) -> MDP:
        """ψ as an MDP, given φ."""
        if self.outcomes is not None:
            return self._joint_mdp(mdp, self.outcomes)
        # ψ's laws are stacked below φ's, and `order` picks each pair's own.
        order = np.arange(mdp.available.size)
        order[self.pairs] = len(order) + np.arange(len(self.pairs))
        kernel = sparse.vstack([mdp.kernel, self.sparse_rows], format="csr")[order]
        means = np.concatenate([mdp.rewards.ravel(), self.means])[order].reshape(mdp.available.shape)
        transitions = kernel if mdp.is_sparse else kernel.toarray().reshape(*means.shape, -1)
        return mdp.replace(transitions=transitions, rewards=means)

    def _joint_mdp(self, mdp: MDP, laws: Outcomes) -> MDP:
        old = outcome_columns(mdp)
        unchanged = ~np.isin(old[0] * mdp.n_actions + old[1], self.pairs)
        new = (*np.divmod(self.pairs[entry_rows(laws.indptr)], mdp.n_actions), *laws[1:])
        seen = None
        if mdp.observations is not None and self.observations is not None:
            seen = [*mdp.observations[unchanged].tolist(), *self.observations.tolist()]
        return MDP.from_outcomes(
            *(np.concatenate([column[unchanged], added]) for column, added in zip(old, new, strict=True)),
            n_states=mdp.n_states,
            n_actions=mdp.n_actions,
            observations=seen,
            reward_model=mdp.reward_model,
            state_labels=mdp.state_labels,
            action_labels=mdp.action_labels,
        )


Witness.rows = HeldRows()  # type: ignore[assignment]
