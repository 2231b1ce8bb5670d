"""The envelope: one LP of K_inf weights, whose value is an upper estimate of K."""

from functools import partial
from typing import ClassVar

import numpy as np

from del_opt._support.arrays import Floats, Ints
from del_opt.constants.bracket import Bracket
from del_opt.constants.engine.search import Options
from del_opt.constants.routes.base import Route
from del_opt.constants.routes.learner import LearnerState
from del_opt.formulations.closed_form import closed_form_programme
from del_opt.formulations.envelope import envelope_programme, envelope_weights
from del_opt.formulations.programme import LinearProgramme
from del_opt.formulations.question import Question


class Envelope(Route):
    """For a learner, an optimal pair weighs as much as its count.

    Its estimate is rarely in Φ. With η = ∞ on optimal pairs, noise there would drop rows for good.
    """

    methods: ClassVar[tuple[str, ...]] = ("envelope",)
    proves_lower = False

    def applies(self) -> bool:
        return True

    def programme(self, question: Question) -> LinearProgramme:
        if self.structure.splits:  # The same rows, found with no table of distances.
            return closed_form_programme(question)
        return envelope_programme(question)

    def solve(self, question: Question, options: Options) -> Bracket:
        if self.structure.splits:
            return Bracket.of_programme(lambda _: self.programme(question), question, options.without_deadline())
        return Bracket.of_programme(partial(envelope_programme, question), question, options)

    def is_met(self, learner: LearnerState) -> bool:
        return not len(learner.once(self._short_rows))

    def rates_for(self, learner: LearnerState) -> Floats:
        targets = learner.targets
        if self.distances is None:
            return learner.rates_for_own_rows(targets.own_lifts.cost)
        topping_up = np.array_equal(learner.paid, learner.attained)
        rows = learner.once(self._short_rows) if topping_up else targets.liftable
        available = np.flatnonzero(np.isfinite(targets.gaps))
        weights = np.zeros((len(rows), len(targets.gaps)))
        weights[:, available] = envelope_weights(targets, self.distances, rows, available, by_tangents=True)
        possible = np.isfinite(weights).all(axis=1)
        return learner.rates_for_rows(weights[possible], rows[possible])

    def _short_rows(self, learner: LearnerState) -> Ints:
        """The rows that the counts do not meet. Most pairs have no count, or meet their rows alone."""
        targets = learner.targets
        rows = targets.liftable[~learner.meets_own_rows(targets.own_lifts.cost)]
        if self.distances is None or not len(rows):
            return rows
        tried = np.flatnonzero(learner.attained)
        weights = envelope_weights(targets, self.distances, rows, tried, by_tangents=True)
        return rows[weights @ learner.attained[tried] < 1]
