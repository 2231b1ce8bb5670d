"""Structures that split by pair or by class: K = Σ δ(j) / K_inf(j; target_j)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from del_opt._support.arrays import Floats, Ints
from del_opt._support.size_limits import require_within
from del_opt.constants.bracket import Bracket
from del_opt.constants.engine.search import Options
from del_opt.constants.routes.envelope import Envelope
from del_opt.divergences.witness import Witness
from del_opt.divergences.witness_table import WitnessTable, weighted, weights_of
from del_opt.errors import MethodError
from del_opt.formulations.closed_form import movable_lifts
from del_opt.formulations.question import Question
from del_opt.formulations.targets import Targets
from del_opt.formulations.tilted import strict_table, tilted_table, tilted_witness
from del_opt.model.mdp import MDP


class ClosedForm(Envelope):
    """Here the envelope is exact: each of its rows is met by one confusing MDP."""

    methods = ("exact", "partial")
    proves_lower = True

    def applies(self) -> bool:
        return self.structure.splits

    def solve(self, question: Question, options: Options) -> Bracket:
        with options.budget.enforced():
            return super().solve(question, options)

    def with_gap_errors(self, found: Bracket) -> Bracket:
        programme = found.programme
        return found.with_gap_errors(_least_over_greatest(programme.question.targets, programme.lifted))

    def cone_problem(self, question: Question) -> Any:
        from del_opt.formulations.views.split_cone import split_cone_problem

        require_within("cone_entries", self.mdp.kernel.nnz, "linear_programme gives the same problem as an LP.")
        return split_cone_problem(self.programme(question))

    def require_nearest_programmes(self) -> None:
        if self.mdp.reward_model.is_joint:
            raise MethodError("joint rewards have no such programme; see a result's confusing_model")

    def nearest(self, question: Question, pair: int, rates: Floats) -> MDP | None:
        movable, _ = movable_lifts(question.targets, question.classes())
        if pair not in movable:
            return None
        return tilted_witness(question, pair).to_mdp(question.mdp)

    def witnesses(self, found: Bracket, rows: list[int]) -> Sequence[Witness]:
        programme = found.programme
        return tilted_table(programme.question, programme.lifted[rows]) if rows else ()

    def evidence(self, question: Question, witnesses: Sequence[Witness]) -> Sequence[Witness]:
        """The nearest MDPs only reach their targets."""
        if not witnesses:
            return ()
        return weighted(strict_table(question, WitnessTable.of(witnesses).lifted), weights_of(witnesses))


def _least_over_greatest(targets: Targets, lifted: Ints) -> Floats:
    """The rows are K_inf at the least lift, where the lower end needs it at the greatest."""
    least = targets.own_lifts_of(lifted)
    errors = targets.rounding.target_errors[lifted]
    greatest = least.cost + 2.1 * errors * least.multiplier
    bent = errors > 1e-3 * least.give
    if bent.any():
        greatest[bent] = np.maximum(targets.lift(lifted[bent], errors[bent]).cost, least.cost[bent])
    return least.cost / greatest
