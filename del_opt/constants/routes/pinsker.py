"""The paper's relaxations F_un and F_lip, whose values are upper estimates of K."""

from functools import partial

from del_opt._support.arrays import Floats
from del_opt.constants.bracket import Bracket
from del_opt.constants.engine.search import Options
from del_opt.constants.routes.base import Route
from del_opt.constants.routes.learner import LearnerState
from del_opt.formulations.pinsker import f_lip_weights, f_un_weights, holds_for_free, pinsker_programme, require_bounded
from del_opt.formulations.programme import LinearProgramme
from del_opt.formulations.question import Question
from del_opt.model.rewards import RewardModel


class Pinsker(Route):
    methods = ("pinsker",)
    proves_lower = False

    def applies(self) -> bool:
        return True

    def require(self, reward_model: RewardModel) -> None:
        require_bounded(reward_model)

    def programme(self, question: Question) -> LinearProgramme:
        return pinsker_programme(question)

    def solve(self, question: Question, options: Options) -> Bracket:
        options = options.without_deadline() if self.structure.splits else options
        return Bracket.of_programme(partial(pinsker_programme, question), question, options)

    def is_met(self, learner: LearnerState) -> bool:
        weights = learner.once(self._weights)
        if self.distances is None:
            return bool(learner.meets_own_rows(weights).all())
        return bool((weights @ learner.attained >= 1).all())

    def rates_for(self, learner: LearnerState) -> Floats:
        weights = learner.once(self._weights)
        if self.distances is None:
            return learner.rates_for_own_rows(weights)
        needed = ~holds_for_free(learner.targets, weights)
        return learner.rates_for_rows(weights[needed], learner.targets.liftable[needed])

    def _weights(self, learner: LearnerState) -> Floats:
        if self.distances is None:
            return f_un_weights(learner.targets)
        return f_lip_weights(learner.targets, self.distances)
