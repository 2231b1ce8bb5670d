"""The cheapest rates that guard against every single lift, by cutting planes in θ.

The LP over the confusing MDPs met so far gives the lower end. Its rates, divided by the least information that they
are proved to give, are feasible. They are positive at few pairs, so each round's programmes are small.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, totals_by
from del_opt.constants.claims import Status
from del_opt.constants.separators.parameters.cuts import Cut, rows_of
from del_opt.constants.separators.parameters.lifts import Lifts

# Given rows: the cheapest rates that meet them, and feasible duals.
Cover = Callable[[sparse.csr_array], tuple[Floats, Floats]]

_IDLE_ROUNDS = 8  # after which a slack cut is dropped
_STALLED_ROUNDS = 15


class Guard:
    """Rates are those of the question's suboptimal pairs. `floor` notices every step, and `cover` allows it."""

    def __init__(self, lifts: Lifts, cover: Cover, floor: Floats, tol: float) -> None:
        self.lifts = lifts
        self.cover = cover
        self.floor = floor
        self.tol = tol
        self.costs = lifts.question.gaps[lifts.question.suboptimal]
        self.rates = np.zeros(len(floor))
        self.upper = np.inf if len(lifts) else 0.0
        self.binding: tuple[Cut, ...] = ()
        self.duals = np.zeros(0)
        self._cuts: list[Cut] = []
        self._idle = np.zeros(0, dtype=int)

    @property
    def lower(self) -> float:
        return float(self.duals.sum())

    @property
    def binding_rows(self) -> sparse.csr_array:
        return rows_of(self.binding, len(self.costs))

    def run(self, should_stop: Callable[[], bool]) -> Status:
        """One round is always made, so that there is an upper end."""
        query = self.floor
        widths: list[float] = []
        while (width := self.upper - self.lower) > self.tol * self.lower:
            if widths and should_stop():
                return Status.TIME_LIMIT
            if len(widths) >= _STALLED_ROUNDS and not width < 0.99 * widths[-_STALLED_ROUNDS]:
                return Status.STALLED
            widths.append(width)
            self._ask(query)
            if not self._cuts:
                return Status.STALLED
            vertex = self._solve_master()
            share = np.clip(0.05 * (1 - self.lower / self.upper), self.tol / 8, 0.1)
            query = vertex + share * self.floor * (self.costs @ vertex) / (self.costs @ self.floor)
        return Status.SOLVED

    def _ask(self, query: Floats) -> None:
        lifts = self.lifts
        question = lifts.question
        # More information than this would not lower the upper end.
        enough = float(self.costs @ query) / self.lower if self.lower else np.inf
        found = lifts.nearest(totals_by(question.suboptimal, query, len(question.gaps)), self.tol / 8, enough)
        least = found.lowers.min()
        if self.costs @ query < least * self.upper:
            self.rates = query / least
            self.upper = float(self.costs @ self.rates)

        due = np.flatnonzero(found.lowers < enough)
        weakest = due[np.argsort(found.uppers[due])[: 8 + 4 * lifts.directions.size]]
        new = [cut for number in weakest if (cut := lifts.cut(number, found.steps[number])) is not None]
        self._cuts += new
        self._idle = np.append(self._idle, np.zeros(len(new), dtype=int))

    def _solve_master(self) -> Floats:
        vertex, duals = self.cover(rows_of(self._cuts, len(self.costs)))
        if duals.sum() >= self.lower:
            self.binding = tuple(cut for cut, dual in zip(self._cuts, duals, strict=True) if dual > 0)
            self.duals = duals[duals > 0]
        idle = np.where(duals > 0, 0, self._idle + 1)
        self._cuts = [cut for cut, rounds in zip(self._cuts, idle, strict=True) if rounds < _IDLE_ROUNDS]
        self._idle = idle[idle < _IDLE_ROUNDS]
        return vertex
