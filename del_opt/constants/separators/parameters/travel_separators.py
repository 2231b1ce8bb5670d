"""The separators of an affine family, where optimal play leaves some states behind."""

from collections.abc import Iterator

import numpy as np

from del_opt._support.arrays import Floats
from del_opt._support.budget import Budget
from del_opt.constants.engine.cutting_planes import Separation, Separator, cutting_planes, with_floor
from del_opt.constants.engine.master import MasterLP, Upper
from del_opt.constants.proofs.forms import Enumeration
from del_opt.constants.separators.parameters.boxes import StepBoxes
from del_opt.constants.separators.parameters.descent import Descent
from del_opt.constants.separators.parameters.lifts import Lifts
from del_opt.constants.separators.parameters.steps import SPARED_STEPS, Step, cuts_of, nearest_of_each_loop

_ROUGH_WIDTHS = {1: (), 2: (0.05,)}  # by the length of a step: the brackets to prove first, in case effort runs out


class StepDescent(Separator):
    """A local search from the nearest cut of each loop."""

    needs_margin = False
    most_rounds = 200
    spared_cuts = SPARED_STEPS

    def __init__(self, master: MasterLP, descent: Descent, floor: Floats, seeds: list[Step | None]) -> None:
        """`floor` is a flow that notices every step."""
        super().__init__(master)
        self.descent = descent
        self.directions = descent.moving.directions
        self.floor = floor
        self.seeds = seeds
        self._shortfall = 1.0
        self._has_settled = self.directions.size == 1  # A ray has one first confusing step.

    def start(self, budget: Budget) -> Iterator[Separation]:
        yield Separation(cuts_of(self.instance, self.seeds))

    def query(self, budget: Budget) -> Floats:
        return with_floor(self.master, self.floor, max(self.master.accuracy / 8, self._shortfall / 20))

    def separate(self, query: Floats, budget: Budget) -> Iterator[Separation]:
        tol = self.master.accuracy
        vertex = self.master.rates
        objective = self.directions.objective(self.instance.flat(query))
        found = []
        for step in nearest_of_each_loop(self.master, query, 8 + 2 * self.directions.size):
            if budget.is_spent:
                break
            budget.spend(self.descent.work)
            found.append(self.descent.improved(step, objective, max(tol / 16, self._shortfall / 100)))
        was_rough = self._shortfall > 2.5 * tol
        self._shortfall = 1 - min((float(step.row @ vertex) for step in found), default=1.0)
        self._has_settled = not found or (self._shortfall <= tol / 4 and not was_rough)
        yield Separation(cuts_of(self.instance, (step for step in found if step.row @ vertex < 1 - tol / 16)))

    def is_done(self) -> bool:
        return self._has_settled


class StepBranching(Separator):
    """Branch and bound proves ever narrower brackets, or finds a step that the local search has missed."""

    most_rounds = 200
    spared_cuts = SPARED_STEPS

    def __init__(self, master: MasterLP, descent: Descent, floor: Floats) -> None:
        super().__init__(master)
        self.descent = descent
        self.floor = floor
        rough = _ROUGH_WIDTHS.get(descent.moving.directions.size, (1.0, 0.1, 0.01))
        self._rough_widths = [width for width in rough if width > 5 * master.tol]
        self._can_go_on = True

    @property
    def _width(self) -> float:
        return self._rough_widths[0] if self._rough_widths else self.master.accuracy

    def query(self, budget: Budget) -> Floats:
        """With no cut, rates of 0 may do."""
        return with_floor(self.master, self.floor, self._width / 8) if self.master.cuts else self.master.rates

    def separate(self, query: Floats, budget: Budget) -> Iterator[Separation]:
        level = 1 / (1 + 0.7 * self._width)
        verdict = StepBoxes(self.descent.moving, query, level).run(self.descent.policy, budget)
        if verdict.proved:
            earlier = self.master.upper.value
            yield Separation(upper=Upper.of(self.instance, query / level, Enumeration()))
            self._can_go_on = bool(self._rough_widths) or self.master.upper.value < earlier
            self._rough_widths = self._rough_widths[1:]
        elif verdict.step is not None and verdict.loop is not None:
            missed = self.descent.drawn_in(verdict.step, verdict.loop)
            cutting_planes(StepDescent(self.master, self.descent, self.floor, [missed]), budget)
        else:
            self._can_go_on = False

    def is_done(self) -> bool:
        return not self._can_go_on


def steps_along_lifts(descent: Descent, lifts: Lifts, rates: Floats, budget: Budget) -> list[Step | None]:
    """Every confusing step lifts some column under a potential, so try the rays through the cheapest such lifts."""
    found = lifts.nearest(descent.moving.network.flat(rates), 1e-3)
    steps: list[Step | None] = []
    for number in np.argsort(found.uppers)[: 8 + 2 * lifts.directions.size]:
        if steps and budget.is_spent:
            break
        budget.spend(descent.work / 2)
        steps.append(descent.along(found.steps[number]) or descent.along(lifts.starts[number]))
    return steps
