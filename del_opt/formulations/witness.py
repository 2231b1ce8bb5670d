"""Confusing MDPs, kept as their differences from φ."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Bools, Floats, Ints, entry_rows
from del_opt._support.modelling_lock import MODELLING
from del_opt.divergences.laws import joint_divergences, pair_divergences
from del_opt.formulations.held_rows import MOST_DENSE, Entries, HeldRows, dense_rows, row_divergences
from del_opt.formulations.known_parts import Changes, distances_outside, is_plain
from del_opt.formulations.question import Question
from del_opt.model.mdp import MDP, outcome_columns
from del_opt.model.outcomes import Outcomes
from del_opt.structures.base import Intersection, scope_violation
from del_opt.structures.family import parts_of
from del_opt.structures.in_parameters import is_partly_in_parameters, parametric_in
from del_opt.structures.known import Unstructured
from del_opt.structures.linear import LinearRewards
from del_opt.structures.lipschitz_nearby import BROKEN, DistanceRows, edge_violation, has_only_edges
from del_opt.structures.membership import membership_tol, reward_units
from del_opt.structures.parametric import Parametric

WITNESS_TOL = 1e-8
ROW_SUM_TOL = 1e-13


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

    def information(self, question: Question, columns: Ints | None = None) -> Floats:
        """The same at each of `columns`, by default the suboptimal pairs: ψ's row in an LP."""
        row = np.zeros(question.gaps.size)
        row[self.pairs] = self.divergences(question.mdp)
        return row[question.suboptimal if columns is None else columns]

    def excess(self, question: Question) -> float:
        """By how much `lifted` passes its target in ψ: r_ψ + p_ψ·h − g − h(x)."""
        mdp = question.mdp
        heights = question.plan.heights
        steps = heights - heights[self.lifted // mdp.n_actions]
        own = self.pairs == self.lifted
        row = self.sparse_rows[own].toarray() if isinstance(self._held, Entries) else self.rows[own]
        if own.any() and question.rounding.penalised[self.lifted]:  # A difference from φ would have no digits.
            return float((self.means[own] - question.plan.gain + row @ steps).sum())
        of_reward = self.means[own] - mdp.rewards.flat[self.lifted]
        of_row = (row - dense_rows(mdp.kernel, np.array([self.lifted]))) @ steps
        return float((of_reward + of_row).sum() - question.gaps[self.lifted])

    def flaw(self, question: Question) -> str:
        """Why ψ proves nothing, or "" if `lifted` is strictly above its target and ψ is within `WITNESS_TOL` of Φ."""
        mdp = question.mdp
        if self.lifted not in question.liftable:
            return "the pair that it lifts is not a suboptimal one at a state of R"
        if not np.isin(self.pairs, question.suboptimal).all() or len(set(self.pairs)) < len(self.pairs):
            return "it changes a pair that is optimal or unavailable, or one pair twice"
        if flaw := self.flaw_in_laws(mdp):
            return flaw
        outside = self.distance_from_structure(question)
        if not outside <= WITNESS_TOL:
            return f"it is outside the structure by {outside:.3g}"

        # Where K jumps, a ψ that passes its target only by leaving Φ would prove a wrong lower end.
        unit = reward_units(mdp, self.means).max(initial=0, where=self.pairs == self.lifted)
        gained = 10 * (unit + question.plan.span) * outside
        if not self.excess(question) > gained + question.rounding.target_errors[self.lifted]:
            return "it does not pass its target"
        return ""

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

    def flaw_in_laws(self, mdp: MDP) -> str:
        """Why ψ is no MDP at a finite KL from φ, or ""."""
        model = mdp.reward_model
        if (self.outcomes is not None) != model.is_joint:
            return "its laws are not of the MDP's reward model"
        paid = self.means if self.outcomes is None else self.outcomes.rewards
        if self.outcomes is not None and not (self.outcomes.probabilities >= 0).all():
            return "an outcome of it has a negative probability"
        if self.outcomes is not None and not follow_from(self.outcomes, self.sparse_rows, self.means, mdp).all():
            return "its rows and means are not those of its outcomes"
        rows = self.sparse_rows if isinstance(self._held, Entries) else self.rows
        if (rows < 0).sum() or not (np.abs(rows.sum(axis=1) - 1) <= ROW_SUM_TOL).all():
            return "a row of it is not a probability law"
        if not ((paid >= model.low) & (paid <= model.high)).all():
            return "a reward of it is out of range"
        if not np.isfinite(self.divergences(mdp)).all():
            return "it rules out something that the MDP allows"
        return ""

    def distance_from_structure(self, question: Question) -> float:
        """How far ψ is outside Φ, beyond what rounding does to φ itself."""
        if isinstance(question.structure, Unstructured):  # which spares a large MDP the dense arrays
            return 0.0
        mdp = question.mdp
        is_large = mdp.available.size * mdp.n_states > MOST_DENSE
        if is_large and is_plain(question.structure):
            distance = self._distance_by_changes(question)
            if not WITNESS_TOL < distance <= 4 * membership_tol(mdp):  # Else φ's own rounding may explain it.
                return distance
        if is_large and (near := self._distance_by_span(question)) <= WITNESS_TOL:
            return near
        parametric = parametric_in(question.structure)
        if parametric is not None and (self.theta is not None or self.outcomes is not None):
            return self._distance_by_theta(question, parametric)
        if has_only_edges(question.structure, question.mdp) and (near := self._distance_by_edges(question)) <= BROKEN:
            return near
        with MODELLING:  # a user's structure may call CVXPY
            violation = question.structure.violation(question.mdp, *self.arrays(question.mdp))
            return max(violation - question.own_violation, 0.0)

    def _distance_by_changes(self, question: Question) -> float:
        """From the laws at `pairs` alone, in a structure that `is_plain`."""
        changes = Changes(np.zeros(len(self.pairs), int), self.pairs, self.sparse_rows, self.means)
        return float(distances_outside(question, changes, 1)[0])

    def _distance_by_span(self, question: Question) -> float:
        """With no dense arrays, for linear rewards or for a mixture whose θ stays. It may overstate, even as inf."""
        mdp = question.mdp
        parts = parts_of(question.structure)
        spans = [part for part in parts if isinstance(part, LinearRewards)]
        if spans:
            others = [part for part in parts if not isinstance(part, LinearRewards)]
            rest = replace(question, structure=Intersection((Unstructured(), *others)))
        else:
            rest = question.with_theta_known if is_partly_in_parameters(question.structure, mdp) else question
        if not is_plain(rest.structure):
            return np.inf
        means = mdp.rewards.flatten()
        means[self.pairs] = self.means
        return max([self._distance_by_changes(rest), *(span.misfit(mdp, means) for span in spans)])

    def _distance_by_edges(self, question: Question) -> float:
        """From the edges at `pairs` alone. It forgives each edge only φ's own excess there, so it may overstate."""
        mdp = question.mdp
        limits = DistanceRows(question.structure, mdp.n_states, mdp.n_actions)(self.pairs)
        others = [part for part in parts_of(question.structure) if part.splits]
        of_others = [part.violation(mdp, *self.arrays(mdp)) for part in others]
        return max([edge_violation(mdp, limits, self.pairs, self.rows, self.means), *of_others])

    def _distance_by_theta(self, question: Question, parametric: Parametric) -> float:
        """Only θ can show that a joint law, or that of a `build` which is not affine, is a member's."""
        mdp = question.mdp
        if self.theta is None:
            return np.inf
        distances = [parametric.distance(mdp, self.to_mdp(mdp), self.theta)]
        others = [part for part in parts_of(question.structure) if part is not parametric]
        if others or question.scope is not None:
            arrays = self.arrays(mdp)
            distances.append(scope_violation(question.structure, mdp, *arrays))
            with MODELLING:
                distances += [part.violation(mdp, *arrays) for part in others]
        return max(distances)


def follow_from(outcomes: Outcomes, rows: sparse.csr_array, means: Floats, mdp: MDP) -> Bools:
    """For each joint law, whether this row and mean are its own. It pays by the one, and gains by the others."""
    of_rows = abs(outcomes.kernel(mdp.n_states).copy() - rows).sum(axis=1)
    of_means = np.abs(outcomes.mean_rewards() - means) / reward_units(mdp, means)
    return np.maximum(of_rows, of_means) <= ROW_SUM_TOL


Witness.rows = HeldRows()  # type: ignore[assignment]
