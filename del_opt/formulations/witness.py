"""Confusing MDPs, kept as their differences from φ."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, Ints, entry_rows
from del_opt._support.modelling_lock import MODELLING
from del_opt._support.size_limits import require_within
from del_opt.divergences.k_inf import pair_divergences
from del_opt.formulations.question import Question
from del_opt.model.mdp import MDP
from del_opt.structures.known import Unstructured
from del_opt.structures.membership import reward_units

WITNESS_TOL = 1e-8


@dataclass(frozen=True, eq=False)
class Witness:
    """An MDP ψ that equals φ except at `pairs`, and in which `lifted` reaches its target. Pairs are x*A + a."""

    lifted: int
    pairs: Ints
    rows: Floats
    """The next-state laws of `pairs`."""
    means: Floats
    """Their mean rewards."""
    weight: float = 0.0
    """The dual weight of ψ's row: its share of the lower end."""

    @classmethod
    def between(cls, lifted: int, old: tuple[Floats, Floats], rows: Floats, means: Floats) -> "Witness":
        pairs = np.flatnonzero((rows != old[0]).any(axis=1) | (means != old[1]))
        return cls(lifted, pairs, rows[pairs], means[pairs])

    def arrays(self, mdp: MDP) -> tuple[Floats, Floats]:
        """All of ψ, as dense rows (S*A, S) and means (S*A,)."""
        rows = mdp.dense_kernel()
        means = mdp.rewards.flatten()
        rows[self.pairs] = self.rows
        means[self.pairs] = self.means
        return rows, means

    def divergences(self, mdp: MDP) -> Floats:
        """KL from φ to ψ at each of `pairs`."""
        old_rows = mdp.kernel[self.pairs].toarray()
        old_means = mdp.rewards.ravel()[self.pairs]
        return pair_divergences(mdp.reward_model, old_rows, old_means, self.rows, self.means)

    def information(self, question: Question) -> Floats:
        """The same at each suboptimal pair: ψ's row in the master LP."""
        row = np.zeros(question.gaps.size)
        row[self.pairs] = self.divergences(question.mdp)
        return row[question.suboptimal]

    def excess(self, question: Question) -> float:
        """By how much `lifted` passes its target in ψ."""
        mdp = question.mdp
        solved = question.plan
        own = self.pairs == self.lifted
        steps = solved.heights - solved.heights[self.lifted // mdp.n_actions]
        if own.any() and question.rooms.penalised[self.lifted]:
            return float((self.means[own] - solved.gain + self.rows[own] @ steps).sum())
        lifts = self.means[own] - mdp.rewards.flat[self.lifted]
        lifts = lifts + (self.rows[own] - mdp.kernel[[self.lifted]].toarray()) @ steps
        return float(lifts.sum() - question.gaps[self.lifted])

    def flaw(self, question: Question) -> str:
        """Why ψ proves nothing, or "" if it is strictly confusing and within `WITNESS_TOL` of Φ."""
        mdp = question.mdp
        model = question.mdp.reward_model
        if self.lifted not in question.liftable:
            return "the pair that it lifts is not a suboptimal one at a state of R"
        if not np.isin(self.pairs, question.suboptimal).all() or len(set(self.pairs)) < len(self.pairs):
            return "it changes a pair that is optimal or unavailable, or one pair twice"
        if not ((self.rows >= 0).all() and (np.abs(self.rows.sum(axis=1) - 1) <= 1e-13).all()):
            return "a row of it is not a probability law"
        if not ((self.means >= model.low) & (self.means <= model.high)).all():
            return "a reward of it is out of range"
        if not np.isfinite(self.divergences(mdp)).all():
            return "it rules out something that the MDP allows"
        outside = 0.0
        if not isinstance(question.structure, Unstructured):  # which spares a large MDP the dense arrays
            with MODELLING:  # a user's structure may call CVXPY
                outside = max(question.structure.violation(mdp, *self.arrays(mdp)) - question.own_violation, 0.0)
        if not outside <= WITNESS_TOL:
            return f"it is outside the structure by {outside:.3g}"
        # Where K jumps, a ψ that passes its target only by leaving Φ would prove a wrong lower end.
        unit = reward_units(mdp, self.means).max(initial=0, where=self.pairs == self.lifted)
        gained = 10 * (unit + question.plan.span) * outside
        if not self.excess(question) > gained + question.rooms.errors[self.lifted]:
            return "it does not pass its target"
        return ""

    def to_mdp(self, mdp: MDP) -> MDP:
        """ψ as an MDP, given φ."""
        order = np.arange(mdp.available.size)
        order[self.pairs] = len(order) + np.arange(len(self.pairs))
        kernel = sparse.vstack([mdp.kernel, sparse.csr_array(self.rows)], format="csr")[order]
        means = np.concatenate([mdp.rewards.ravel(), self.means])[order].reshape(mdp.available.shape)
        transitions = kernel if mdp.is_sparse else kernel.toarray().reshape(*means.shape, -1)
        return mdp.replace(transitions=transitions, rewards=means)


def tilted_witness(question: Question, pair: int, beyond: float = 0.0) -> Witness:
    """The nearest ψ of a structure that splits in which `pair` ends `beyond` above its target."""
    mdp = question.mdp
    targets, chances, _, mean = _tilted_law(question, pair, beyond)
    classes = question.structure.classes(mdp.n_states, mdp.n_actions)
    pairs = np.array([pair]) if classes is None else np.flatnonzero((classes == classes[pair]) & mdp.available.ravel())
    require_within("dense_entries", len(pairs) * mdp.n_states)
    row = np.bincount(targets, chances, mdp.n_states)
    return Witness(pair, pairs, np.tile(row, (len(pairs), 1)), np.full(len(pairs), mean))


def strict_witness(question: Question, pair: int) -> Witness:
    """`tilted_witness` a hair past the target: as little as is sure to outlast rounding."""
    lift = question.own_lifts_of(pair)
    error = question.rooms.errors[pair]
    # A billionth of the divergence, which near the top of the range is far less than a billionth of the gap.
    beyond = max(float(1e-9 * lift.cost / lift.multiplier), 1.5 * error)
    witness = tilted_witness(question, pair, beyond)
    while not witness.excess(question) > error and np.isfinite(question.lift(np.array([pair]), 2 * beyond).cost[0]):
        beyond *= 2
        witness = tilted_witness(question, pair, beyond)
    return witness


def tilted_joint_model(question: Question, pair: int) -> MDP:
    """The nearest ψ under joint rewards in which `pair` reaches its target."""
    mdp = question.mdp
    assert mdp.outcomes is not None
    owners = entry_rows(mdp.outcomes.indptr)
    new = _tilted_law(question, pair, 0.0)[:3]
    pairs = np.concatenate([owners[owners != pair], np.full(len(new[0]), pair)])
    columns = (np.concatenate([old[owners != pair], own]) for old, own in zip(mdp.outcomes[1:], new, strict=True))
    return MDP.from_outcomes(
        *np.divmod(pairs, mdp.n_actions),
        *columns,
        n_states=mdp.n_states,
        n_actions=mdp.n_actions,
        reward_model=mdp.reward_model,
        state_labels=mdp.state_labels,
        action_labels=mdp.action_labels,
    )


def _tilted_law(question: Question, pair: int, beyond: float) -> tuple[Ints, Floats, Floats, float]:
    """Next states, their chances and their joint rewards, and the mean of an independent reward."""
    laws = question.laws
    bias = question.plan.heights
    lift = question.lift(np.array([pair]), beyond)
    own = slice(laws.indptr[pair], laws.indptr[pair + 1])
    targets = laws.next_states[own]
    chances = laws.probabilities[own]
    paid = laws.outcome_rewards[own]
    if laws.moves:
        top = targets[bias[targets].argmax()] if laws.keeps_support else bias.argmax()
        depths = bias[top] - bias[targets] + (laws.high - paid if len(paid) else 0)
        chances = chances / (lift.floor[0] + lift.multiplier[0] * depths)
        if lift.floor[0] == 0:
            targets = np.append(targets, top)
            paid = np.append(paid, laws.high)
            chances = np.append(chances, max(0.0, 1 - chances.sum()))
        chances = chances / chances.sum()
    mean = min(laws.high, laws.means[pair] + lift.reward_lift[0])
    if laws.width and 0 < lift.reward_room[0] < 1e3 * lift.reward_lift[0]:  # The top itself is infinitely far.
        mean = min(laws.high - lift.reward_room[0], np.nextafter(laws.high, laws.low))
    if laws.sigma and lift.reward_lift[0] > 1e6 * question.mdp.reward_scale:  # The sum has lost its digits.
        steps = bias[targets] - bias[pair // question.mdp.n_actions]
        mean = question.plan.gain + beyond - chances @ steps
    return targets, chances, paid, mean
