"""What every route hands back: two bounds, with the rates and the duals that prove them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from del_opt._support.arrays import Floats, entry_rows
from del_opt._support.budget import Budget
from del_opt._support.cutoff import OutOfTime
from del_opt.constants.claims import Status
from del_opt.constants.engine.search import Options, Outcome, solve_whole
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
    multipliers: Floats = field(default_factory=lambda: np.zeros(0))
    """The duals of the programme's `constraints`, whose part of `lower` is not in `duals`."""
    unrefuted: Floats | None = None
    """The cheapest rates against which a local search found no cut. They prove nothing."""

    @classmethod
    def of_search(cls, outcome: Outcome) -> "Bracket":
        master = outcome.master
        lower = master.lower
        return cls(
            lower=min(lower.from_any_start(master.instance), master.upper.value),
            upper=master.upper.value,
            rates=master.upper.rates,
            programme=master.instance.programme(lower.cuts.rows, lower.cuts.lifted),
            duals=lower.duals.weights,
            status=outcome.status,
            why=outcome.why,
            multipliers=lower.duals.multipliers,
            unrefuted=lower.unrefuted,
        )

    @classmethod
    def of_programme(
        cls, write: Callable[[Budget], LinearProgramme], question: Question, options: Options
    ) -> "Bracket":
        """That of an LP that needs no search. If time is short, it may `write` its rows with weights left out."""
        instance = options.instance(question)
        writing = options.budget.with_grace()
        programme = replace(write(writing), constraints=instance.constraints)
        is_whole = not writing.is_spent
        if instance.constraints is None and instance.ray is None:
            solution = programme._cover(options.backend, options.budget.with_grace())
            status = Status.SOLVED if is_whole and solution.is_closed else Status.TIME_LIMIT
            return cls(solution.lower, solution.value, solution.rates, programme, solution.duals, status=status)
        if not is_whole:  # Rows with weights left out could seem infeasible.
            raise OutOfTime
        return replace(cls.of_search(solve_whole(instance, programme, options)), programme=programme)

    def with_gap_errors(self, row_shares: Floats | float = 1.0) -> "Bracket":
        """The bounds that hold for any gaps within their errors.

        The rates already cover the least lifts, and cuts pass the greatest. The costs δ are left, and rows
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
            rates=self.rates * (1 + shares) if programme.constraints is None else self.rates,
            duals=self.duals * kept,
        )
