"""What every method hands back: two ends, with the rates and the duals that prove them."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from del_opt.arrays import Floats
from del_opt.constants.result import Status
from del_opt.formulations.programme import LinearProgramme
from del_opt.formulations.question import Question
from del_opt.formulations.witness import Witness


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


def master_programme(question: Question, cuts: list[Witness], rows: list[Floats]) -> LinearProgramme:
    """The LP with one row for each confusing MDP. Its value is at most K."""
    weights = sparse.csr_array(np.reshape(rows, (len(rows), len(question.suboptimal))))
    return LinearProgramme(question, weights, np.array([cut.lifted for cut in cuts], dtype=int))
