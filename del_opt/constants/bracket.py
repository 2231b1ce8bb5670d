"""What every method hands back: two ends, with the rates and the duals that prove them."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, Ints, entry_rows
from del_opt.constants.result import Status
from del_opt.formulations.programme import LinearProgramme
from del_opt.formulations.question import Question
from del_opt.formulations.witness import Witness
from del_opt.model.validation import FLOAT64

_ARITHMETIC = 256 * FLOAT64  # relative: what rounding can do to a divergence and to the sums over pairs


@dataclass(frozen=True, eq=False)
class Bracket:
    lower: float
    upper: float
    rates: Floats
    """Feasible rates of the suboptimal pairs, which cost `upper`."""
    programme: LinearProgramme
    duals: Floats
    """Feasible duals of `programme`, which sum to `lower`."""
    cuts: tuple[Witness, ...] | None = None
    status: Status = Status.SOLVED
    why: str = ""

    @classmethod
    def of(cls, programme: LinearProgramme, backend: str, cuts: tuple[Witness, ...] | None = None) -> "Bracket":
        solution = programme.cover(backend)
        return cls(solution.lower, solution.value, solution.rates, programme, solution.duals, cuts)

    def with_gap_errors(self) -> "Bracket":
        """The ends that hold for any gaps within their errors.

        The rates already guard against the least lifts, and cuts pass the greatest. The costs δ are left.
        """
        question = self.programme.question
        weights = self.programme.weights
        costs = self.programme.costs
        shares = question.gap_errors[question.suboptimal] / costs + _ARITHMETIC
        worst = np.zeros(len(self.duals))
        np.maximum.at(worst, entry_rows(weights.indptr), shares[weights.indices])
        kept = 1 - worst
        if self.cuts is None and question.structure.splits:
            kept *= _least_over_greatest(question, self.programme.lifted)
        return replace(
            self,
            lower=max(0.0, self.lower - float(self.duals @ (1 - kept))),
            upper=self.upper + float(costs @ (self.rates * shares)),
            rates=self.rates * (1 + shares),
            duals=self.duals * kept,
        )


def _least_over_greatest(question: Question, lifted: Ints) -> Floats:
    """A closed form's rows are K_inf at the least lift, where the lower end needs it at the greatest."""
    least = question.own_lifts_of(lifted)
    errors = question.rooms.errors[lifted]
    greatest = least.cost + 2.1 * errors * least.multiplier
    bent = errors > 1e-3 * least.give
    if bent.any():
        greatest[bent] = np.maximum(question.lift(lifted[bent], errors[bent]).cost, least.cost[bent])
    return least.cost / greatest


def master_programme(question: Question, cuts: list[Witness], rows: list[Floats]) -> LinearProgramme:
    """The LP with one row for each confusing MDP. Its value is at most K."""
    weights = sparse.csr_array(np.reshape(rows, (len(rows), len(question.suboptimal))))
    return LinearProgramme(question, weights, np.array([cut.lifted for cut in cuts], dtype=int))
