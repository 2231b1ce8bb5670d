"""A finite structure: one LP row for each member that is confusing."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from del_opt._support.arrays import Bools, Floats, Ints
from del_opt.constants.bracket import Bracket
from del_opt.constants.engine.search import Options, run_separator
from del_opt.constants.routes.base import Route
from del_opt.constants.routes.learner import LearnerState
from del_opt.constants.separators.members import ListedMembers
from del_opt.divergences.held_rows import mean_steps
from del_opt.divergences.laws import pair_divergences
from del_opt.divergences.witness import Witness
from del_opt.errors import MethodError
from del_opt.formulations.excesses import excess
from del_opt.formulations.members import changes_in
from del_opt.formulations.question import Question
from del_opt.formulations.targets import Targets
from del_opt.model.mdp import MDP

_MOST_DIVERGENCE = 10.0  # for a learner, in place of inf: a sample that can refute a model may still fail to
_NEARLY_MET = 0.9
_NOT_ALL_SEEN = "`time_limit` passed before every model was looked at, so there is no upper end."


class Finite(Route):
    """For a learner, the evidence against a member is the log-likelihood ratio that the samples really gave."""

    fits_estimates = True

    @cached_property
    def members(self) -> list[MDP] | None:
        return self.structure.members(self.mdp)

    def applies(self) -> bool:
        return self.members is not None

    def solve(self, question: Question, options: Options) -> Bracket:
        members = self._confusing(question)
        outcome = run_separator(
            question, options._replace(progress=False), lambda master, _: ListedMembers(master, members)
        )
        found = replace(Bracket.of_search(outcome), cuts=outcome.master.lower.cuts.witnesses())
        return replace(found, why=_NOT_ALL_SEEN) if found.upper == np.inf and not found.why else found

    def require_nearest_programmes(self) -> None:
        raise MethodError("finite structures have no such programme; see a result's confusing_model")

    def nearest(self, question: Question, pair: int, rates: Floats) -> MDP | None:
        if pair not in question.liftable:
            return None
        members = [replace(cut, lifted=pair) for cut in self._confusing(question)]
        lifting = [member for member in members if excess(question, member) > question.rounding.tolerances[pair]]
        if not lifting:
            return None
        return min(lifting, key=lambda member: _information(question, member, rates)).to_mdp(question.mdp)

    def _confusing(self, question: Question) -> Iterator[Witness]:
        """The members that equal φ on the optimal pairs, allow all that it allows, and pass some target."""
        mdp = question.mdp
        targets = question.targets
        if not len(targets.liftable):
            return
        is_optimal = targets.gaps == 0
        for member in self.members or ():
            changes = changes_in(member, mdp, is_optimal)
            if changes is None:
                continue
            # These are the member's own numbers, since a difference from a penalty would keep none of their digits.
            advantages = np.full(len(is_optimal), -np.inf)
            steps = mean_steps(changes.rows, targets.bias, changes.pairs // mdp.n_actions)
            advantages[changes.pairs] = changes.means + steps
            excesses = _excesses(targets, advantages - question.plan.gain)
            if excesses.max() > 0:
                witness = Witness(int(targets.liftable[excesses.argmax()]), *changes)
                if np.isfinite(witness.divergences(mdp)).all():
                    yield witness

    def most_likely(
        self, estimate: MDP, counts: Floats, log_likelihood: Callable[[MDP], float]
    ) -> tuple[Floats, Floats]:
        best = max(self.structure.members(estimate) or (), key=log_likelihood)
        return best.dense_kernel(), best.rewards

    def is_met(self, learner: LearnerState) -> bool:
        members, _ = learner.once(self._not_ruled_out)
        return not len(members)

    def rates_for(self, learner: LearnerState) -> Floats:
        numbers, lacking = learner.once(self._not_ruled_out)
        return learner.attained + learner.top_up(self._divergences(learner, numbers), lacking, numbers)

    def topped_up(self, learner: LearnerState, flow: Floats) -> Floats:
        """Samples that lie between two members tell them apart less than those of either would."""
        numbers, lacking = learner.once(self._not_ruled_out)
        explored = np.where(np.isfinite(flow), flow, 0)
        information = self._divergences(learner, numbers) @ explored
        is_a_row = information >= _NEARLY_MET  # The others need no flow, or optimal play rules them out.
        if not is_a_row.any():
            return flow
        more = (lacking[is_a_row] / information[is_a_row]).max() * explored
        return np.where(more > 0, np.maximum(flow, learner.attained + more), flow)

    def _divergences(self, learner: LearnerState, numbers: Ints) -> Floats:
        """The KL of each pair from the estimate to each of these members."""
        assert self.members is not None
        estimate = learner.estimate()
        old = (estimate.dense_kernel(), estimate.rewards.ravel())
        weights = np.zeros((len(numbers), len(learner.attained)))
        for row, number in enumerate(numbers):
            member = self.members[number]
            divergences = pair_divergences(estimate.reward_model, *old, member.dense_kernel(), member.rewards.ravel())
            weights[row] = np.fmin(divergences, _MOST_DIVERGENCE)
        weights[weights < 1e-12] = 0
        return weights

    def _not_ruled_out(self, learner: LearnerState) -> tuple[Ints, Floats]:
        """The numbers of the members that still confuse a learner, and the evidence that it lacks against each."""
        assert self.members is not None
        lacking = 1 - learner.evidence_against(self.members)
        confusing: Bools = np.array([_confuses(learner, member) for member in self.members])
        numbers = np.flatnonzero((lacking > 0) & confusing)
        return numbers, lacking[numbers]


def _excesses(targets: Targets, above_targets: Floats) -> Floats:
    """By how much more than rounding each liftable pair passes its target."""
    return (above_targets - targets.rounding.tolerances)[targets.liftable]


def _confuses(learner: LearnerState, member: MDP) -> bool:
    """A member need not equal the estimate on its optimal pairs, so the member's own values there set the targets."""
    targets = learner.targets
    shape = member.available.shape
    advantages = targets.advantages(member.dense_kernel(), member.rewards.ravel()).reshape(shape)
    of_optimal = advantages.min(axis=1, where=targets.gaps.reshape(shape) == 0, initial=np.inf, keepdims=True)
    return bool((_excesses(targets, (advantages - of_optimal + learner.zeta).ravel()) > 0).any())


def _information(question: Question, member: Witness, rates: Floats) -> float:
    return float(member.information(question.mdp, question.suboptimal) @ rates[question.suboptimal])
