"""An affine family in its parameters, with rows that guard against single lifts."""

from collections.abc import Iterable, Sequence
from time import monotonic
from typing import NamedTuple

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats
from del_opt._support.cutoff import OutOfTime
from del_opt.constants.bracket import Bracket
from del_opt.constants.claims import Claim, Status
from del_opt.constants.routes.base import Effort, Information
from del_opt.constants.routes.convex import ConvexSearch
from del_opt.constants.separators.parameters.cuts import Cut
from del_opt.constants.separators.parameters.guard import Cover, Guard
from del_opt.constants.separators.parameters.lifts import Lifts
from del_opt.constants.separators.parameters.remarks import confirm_affine, doubts_on, why_zero
from del_opt.constants.separators.parameters.shared import SharedCut
from del_opt.constants.separators.parameters.shared_guard import SharedGuard
from del_opt.divergences.witness import Witness
from del_opt.errors import SolverError
from del_opt.formulations.directions import Directions
from del_opt.formulations.programme import LinearProgramme
from del_opt.formulations.question import Question
from del_opt.model.mdp import MDP
from del_opt.model.rewards import RewardModel
from del_opt.solvers import highs
from del_opt.solvers.covering import solve_covering
from del_opt.structures.in_parameters import family_of, is_in_parameters

_LISTED_ENTRIES = 2e6  # Larger cuts are written out only when a result's `witnesses` are asked for.
_QUICK_ENTRIES = 1e5  # A larger LP is stopped at the time limit.


class _Findings(NamedTuple):
    directions: Directions
    cuts: tuple[Cut | SharedCut, ...]


class InParameters(ConvexSearch):
    """A learner's estimate is no member of the family, so its questions go to the cone programmes."""

    def applies(self) -> bool:
        return is_in_parameters(self.structure, self.mdp)

    def require(self, reward_model: RewardModel) -> None:
        """`Directions` refuses a model that it cannot take."""

    def solve(self, question: Question, effort: Effort) -> Bracket:
        if question.stated is None:
            return super().solve(question, effort)
        costs = question.gaps[question.suboptimal]

        def is_late() -> bool:
            return monotonic() >= effort.deadline

        def until_late(costs: Floats, matrix: sparse.csr_array, needs: Floats) -> tuple[Floats, Floats]:
            return highs.solve(highs.Problem.covering(costs, matrix, needs), is_late, presolve="off")

        def cover(rows: sparse.csr_array) -> tuple[Floats, Floats]:
            is_long = effort.backend == "highs" and rows.nnz > max(_QUICK_ENTRIES, rows.shape[0])
            solution = solve_covering(costs, rows, until_late if is_long else effort.backend, any_gap=True)
            return solution.rates, solution.duals

        with effort.cutting_off(self.mdp):
            guard = self._guard(question, cover, effort.tol)
        directions = guard.lifts.directions
        why = "Rounding allows no more, or a pair can only just reach its target. K jumps at such a point."
        try:
            with effort.cutting_off(self.mdp):
                status = guard.run(is_late)
        except OutOfTime:
            status = Status.TIME_LIMIT
        except KeyboardInterrupt:
            if guard.upper == np.inf:
                raise
            status = Status.INTERRUPTED
        except SolverError as error:
            status = Status.TIME_LIMIT if is_late() else Status.STALLED
            why = f"A step failed: {error}."

        cuts = guard.binding
        confirm_affine(question, cuts)
        lifted = np.array([cut.lifted for cut in cuts], dtype=int)
        is_small = len(cuts) * len(directions.moving_pairs) * self.mdp.n_states <= _LISTED_ENTRIES
        return Bracket(
            lower=min(guard.lower, guard.upper),
            upper=guard.upper,
            rates=guard.rates,
            programme=LinearProgramme.of(question, guard.binding_rows, lifted),
            duals=guard.duals,
            cuts=tuple(cut.witness() for cut in cuts) if is_small else None,
            status=status,
            why=why if status is Status.STALLED else "",
            findings=_Findings(directions, cuts),
        )

    def _guard(self, question: Question, cover: Cover, tol: float) -> Guard | SharedGuard:
        lifts = Lifts(question, directions_of(question))
        return Guard(lifts, cover, lifts.floor[question.suboptimal], tol)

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
        return [found.findings.cuts[row].witness() for row in rows]

    def nearest(self, question: Question, pair: int, rates: Floats) -> MDP | None:
        lifts = Lifts(question, directions_of(question), np.intersect1d(question.liftable, pair))
        if not len(lifts):
            return None
        step = lifts.nearest(lifts.noticing(rates, 1e-7), 1e-8).steps[0]
        return lifts.directions.witness(step, pair).to_mdp(question.mdp)

    def information(self, question: Question, rates: Floats, tol: float) -> Iterable[Information]:
        if question.stated is None:
            return super().information(question, rates, tol)
        return information_of(Lifts(question, directions_of(question)), rates, tol)

    def confirms(self, question: Question, lower: float, upper: float, tol: float) -> bool:
        return self.solve(question, Effort(tol / 2)).upper <= upper * (1 + tol)


def information_of(lifts: Lifts, rates: Floats, tol: float) -> list[Information]:
    """What flat rates give against each lift."""
    if not len(lifts):
        return []
    found = lifts.nearest(lifts.noticing(rates, tol / 100), tol / 4, enough=1 - tol)
    return list(map(Information, lifts.pairs, found.lowers, found.uppers))


def directions_of(question: Question) -> Directions:
    """Those that keep every optimal pair."""
    mdp = question.mdp
    family = family_of(question.structure, mdp)
    return Directions.of(mdp, question.structure, family, question.plan.optimal, np.zeros(mdp.n_states, dtype=bool))
