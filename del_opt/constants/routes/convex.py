"""A convex structure, or a union of them: cutting planes, with a cone programme for each pair."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from del_opt._support.arrays import Floats
from del_opt.constants.bracket import Bracket
from del_opt.constants.engine.search import Options, run_separator
from del_opt.constants.routes.base import LEARNER_ACCURACY, Route
from del_opt.constants.routes.learner import LearnerState
from del_opt.constants.separators.cones.projection import nearest_member
from del_opt.constants.separators.cones.separator import ConeSeparator
from del_opt.constants.separators.cones.subproblems import nearest_witness, subproblems_of
from del_opt.formulations.cones.alternatives import cone_form
from del_opt.formulations.envelope import envelope_rows
from del_opt.formulations.question import Question
from del_opt.model.mdp import MDP
from del_opt.model.rewards import RewardModel

_USUAL_TOL = 1e-4
_LEAST_RATE = 1e-4  # the cone programmes need positive weights


class ConvexSearch(Route):
    fits_estimates = True

    def applies(self) -> bool:
        return True

    def require(self, reward_model: RewardModel) -> None:
        cone_form(reward_model, self.structure)

    def solve(self, question: Question, options: Options) -> Bracket:
        outcome = run_separator(question, options, ConeSeparator)
        return replace(Bracket.of_search(outcome), cuts=outcome.master.lower.cuts.witnesses())

    def nearest(self, question: Question, pair: int, rates: Floats) -> MDP | None:
        witness = nearest_witness(question, pair, rates[question.suboptimal], 1e-6)
        return None if witness is None else witness.to_mdp(question.mdp)

    def most_likely(
        self, estimate: MDP, counts: Floats, log_likelihood: Callable[[MDP], float]
    ) -> tuple[Floats, Floats]:
        return nearest_member(estimate, self.structure, counts)

    def is_met(self, learner: LearnerState) -> bool:
        """The cheap tests come first, and then the cone programme that is most likely to fail."""
        if learner.meets_own_rows(learner.targets.own_lifts.cost).all():
            return True
        question = learner.question(self.structure)
        lifted, envelope = envelope_rows(question)
        evidence = envelope @ learner.attained[question.suboptimal]
        weakest_first = lifted[np.argsort(evidence)[: np.count_nonzero(evidence < 1)]]
        weights = np.maximum(learner.attained, _LEAST_RATE)
        subproblems = subproblems_of(question, weakest_first)
        return all(each.solve(weights, LEARNER_ACCURACY, enough=1.0).lower >= 1 for each in subproblems)
