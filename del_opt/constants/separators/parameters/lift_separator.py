"""The separator of an affine family: for each pair, the nearest step in θ that lifts it above its target.

A query, divided by the least information that it is proved to give, is feasible. The master's rates are positive at
few pairs, so each round's programmes are small.
"""

from collections.abc import Iterator

import numpy as np

from del_opt._support.arrays import Floats
from del_opt._support.budget import Budget
from del_opt.constants.engine.cutting_planes import Separation, Separator, with_floor
from del_opt.constants.engine.master import MasterLP, Upper
from del_opt.constants.proofs.forms import OnePotential
from del_opt.constants.separators.parameters.lifts import Lifts
from del_opt.constants.separators.parameters.steps import cuts_of

WHY_STALLED = "Rounding allows no more, or a pair can only just reach its target. K jumps at such a point."
_SAFETY = 1.0001  # spares a verifier the question whether an information of just 1 is reached


class LiftSeparator(Separator):
    patience = 15

    def __init__(self, master: MasterLP, lifts: Lifts, floor: Floats, proof: OnePotential | None = None) -> None:
        """`floor` are rates that notice every step. With flow rows, the lifts are under the potential of `proof`."""
        super().__init__(master)
        self.lifts = lifts
        self.floor = floor
        self.proof = proof

    def start(self, budget: Budget) -> Iterator[Separation]:
        """One round is made whatever the budget, so that there is an upper bound."""
        if len(self.lifts):
            yield from self.separate(self.floor, budget)
        else:
            yield Separation(upper=Upper.of(self.instance, 0 * self.floor, self.proof))

    def query(self, budget: Budget) -> Floats:
        return with_floor(self.master, self.floor, np.clip(0.05 * self.master.gap, self.master.accuracy / 8, 0.1))

    def separate(self, query: Floats, budget: Budget) -> Iterator[Separation]:
        lifts = self.lifts
        value = self.master.value
        # More information than this would not lower the upper bound.
        enough = self.instance.cost_of(query) / value if value and self.master.cuts else np.inf
        found = lifts.nearest(self.instance.flat(query), self.master.accuracy / 8, enough)
        least = found.lowers.min() / (1.0 if self.proof is None else _SAFETY)

        due = np.flatnonzero(found.lowers < enough)
        weakest = due[np.argsort(found.uppers[due])[: 8 + 4 * lifts.directions.size]]
        cuts = cuts_of(self.instance, (lifts.cut(number, found.steps[number]) for number in weakest))
        yield Separation(cuts, Upper.of(self.instance, query / least, self.proof) if least > 0 else None)

    def is_done(self) -> bool:
        return not self.master.cuts

    def why_stalled(self) -> str:
        return WHY_STALLED

    def work_of_master(self) -> float:
        """With that of the round's own programmes."""
        return super().work_of_master() + 1e4 + 50 * len(self.lifts) * self.lifts.directions.size
