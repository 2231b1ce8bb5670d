"""What every route hands back: two ends, with the rates and the duals that prove them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, entry_rows
from del_opt._support.deadlines import ShouldStop, never, soon_after
from del_opt.constants.claims import Status
from del_opt.divergences.witness import Witness
from del_opt.formulations.programme import LinearProgramme
from del_opt.formulations.question import Question
from del_opt.model.validation import FLOAT64

_ARITHMETIC = 256 * FLOAT64  # relative: what rounding can do to a divergence and to the sums over pairs


@dataclass(frozen=True, eq=False)
class Bracket:
    lower: float
    upper: float
    rates: Floats
    """Feasible rates of the programme's columns, which cost `upper`."""
    programme: LinearProgramme
    duals: Floats
    """Feasible duals of `programme`, which sum to `lower`."""
    cuts: tuple[Witness, ...] | None = None
    """The confusing MDP behind each row, where the rows are made from those."""
    status: Status = Status.SOLVED
    why: str = ""
    """The reason for a status that needs one."""
    findings: Any = None
    """Whatever else the route needs later, for witnesses and certificates."""

    @classmethod
    def of(cls, programme: LinearProgramme, backend: str, cuts: tuple[Witness, ...] | None = None) -> "Bracket":
        solution = programme.cover(backend)
        return cls(solution.lower, solution.value, solution.rates, programme, solution.duals, cuts)

    @classmethod
    def in_time(
        cls, write: Callable[[ShouldStop], LinearProgramme], backend: str, deadline: float, is_over: ShouldStop = never
    ) -> "Bracket":
        """That of a relaxation, which may `write` its rows with weights left out, and may solve them roughly."""
        should_stop = soon_after(deadline, is_over=is_over)
        programme = write(should_stop)
        is_whole = not should_stop()
        solution = programme._cover(backend, soon_after(deadline, is_over=is_over))
        status = Status.SOLVED if is_whole and solution.is_closed else Status.TIME_LIMIT
        return cls(solution.lower, solution.value, solution.rates, programme, solution.duals, status=status)

    def with_gap_errors(self, row_shares: Floats | float = 1.0) -> "Bracket":
        """The ends that hold for any gaps within their errors.

        The rates already guard against the least lifts, and cuts pass the greatest. The costs δ are left, and rows
        that are not cuts, of whose duals only `row_shares` can be kept.
        """
        programme = self.programme
        costs = programme.costs
        errors = programme.question.rounding.gap_errors[programme.columns]
        shares = np.divide(errors, costs, out=np.zeros(len(costs)), where=costs > 0) + _ARITHMETIC

        worst_in_row = np.zeros(len(self.duals))
        np.maximum.at(worst_in_row, entry_rows(programme.weights.indptr), shares[programme.weights.indices])
        kept = (1 - worst_in_row) * row_shares
        return replace(
            self,
            lower=max(0.0, self.lower - float(self.duals @ (1 - kept))),
            upper=self.upper + float(costs @ (self.rates * shares)),
            rates=self.rates * (1 + shares),
            duals=self.duals * kept,
        )


def master_programme(question: Question, cuts: list[Witness], rows: list[Floats]) -> LinearProgramme:
    """The LP with one row for each confusing MDP. Its value is at most K."""
    weights = sparse.csr_array(np.reshape(rows, (len(rows), len(question.suboptimal))))
    return LinearProgramme.of(question, weights, np.array([cut.lifted for cut in cuts], dtype=int))
