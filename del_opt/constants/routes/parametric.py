"""An affine family in its parameters, with rows that cover single lifts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Floats
from del_opt.constants.bracket import Bracket
from del_opt.constants.claims import Claim
from del_opt.constants.engine.cuts import Cuts
from del_opt.constants.engine.cutting_planes import Separator
from del_opt.constants.engine.master import MasterLP
from del_opt.constants.engine.search import Options, run_separator
from del_opt.constants.routes.convex import ConvexSearch
from del_opt.constants.separators.parameters.lift_separator import LiftSeparator
from del_opt.constants.separators.parameters.lifts import Lifts
from del_opt.constants.separators.parameters.remarks import confirm_affine, doubts_on, why_zero
from del_opt.divergences.witness import Witness
from del_opt.formulations.directions import Directions
from del_opt.formulations.question import Question
from del_opt.model.mdp import MDP
from del_opt.model.rewards import RewardModel
from del_opt.structures.in_parameters import family_of, is_in_parameters

_LISTED_ENTRIES = 2e6  # Larger cuts are written out only when a result's `witnesses` are asked for.


class _Findings(NamedTuple):
    directions: Directions
    cuts: Cuts


class InParameters(ConvexSearch):
    """A learner's estimate is no member of the family, so its questions go to the cone programmes."""

    def applies(self) -> bool:
        return is_in_parameters(self.structure, self.mdp)

    def require(self, reward_model: RewardModel) -> None:
        """`Directions` refuses a model that it cannot take."""

    def solve(self, question: Question, options: Options) -> Bracket:
        if question.stated is None:
            return super().solve(question, options)
        with options.budget.enforced():
            directions = directions_of(question)
            outcome = run_separator(question, options, lambda master, _: self.separator(master, directions))
        outcome.master.lower = outcome.master.lower.binding()
        cuts = outcome.master.lower.cuts
        confirm_affine(question, cuts.models)
        is_small = len(cuts) * len(directions.moving_pairs) * self.mdp.n_states <= _LISTED_ENTRIES
        listed = cuts.witnesses() if is_small else None
        return replace(Bracket.of_search(outcome), cuts=listed, findings=_Findings(directions, cuts))

    def separator(self, master: MasterLP, directions: Directions) -> Separator:
        lifts = Lifts(master.instance.question, directions)
        return LiftSeparator(master, lifts, lifts.floor[master.instance.columns])

    def claim(self, question: Question, found: Bracket) -> Claim:
        claim = super().claim(question, found)
        if found.findings is None:  # The time ran out in the set-up.
            return claim
        directions = found.findings.directions
        remarks = why_zero(question, directions) if claim.upper == 0 and len(question.suboptimal) else ()
        return claim._replace(remarks=(*claim.remarks, *remarks), doubts=(*claim.doubts, *doubts_on(directions)))

    def witnesses(self, found: Bracket, rows: list[int]) -> Sequence[Witness]:
        if found.cuts is not None:
            return super().witnesses(found, rows)
        return [found.findings.cuts.witness(row) for row in rows]

    def nearest(self, question: Question, pair: int, rates: Floats) -> MDP | None:
        lifts = Lifts(question, directions_of(question), np.intersect1d(question.liftable, pair))
        if not len(lifts):
            return None
        step = lifts.nearest(lifts.noticing(rates, 1e-7), 1e-8).steps[0]
        return lifts.directions.witness(step, pair).to_mdp(question.mdp)


def directions_of(question: Question) -> Directions:
    """Those that keep every optimal pair."""
    mdp = question.mdp
    family = family_of(question.structure, mdp)
    return Directions.of(mdp, question.structure, family, question.plan.optimal, np.zeros(mdp.n_states, dtype=bool))
