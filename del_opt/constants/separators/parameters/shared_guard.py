"""The cheapest rates that guard against every lift that θ shares in, by cutting planes.

The LP starts with the sparse rows in which each pair is lifted alone. A row with a step is dense, so only the lifts
that matter to K get one. The others are guarded by a little more of their own pair's rate.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, Ints, totals_by
from del_opt._support.cutoff import OutOfTime
from del_opt.constants.claims import Status
from del_opt.constants.separators.parameters.guard import Cover
from del_opt.constants.separators.parameters.screening import Screened, screened
from del_opt.constants.separators.parameters.shared import SharedCut, SharedLifts
from del_opt.errors import SolverError

_STALLED_ROUNDS = 12
_IDLE_ROUNDS = 8
_MOST_ENTRIES = 4e6  # in the LP's dense rows
_TERMS_AT_ONCE = 2e5  # lifts times probabilities, between two looks at the clock


class SharedGuard:
    """Rates are those of the question's suboptimal pairs. It starts from rates that are known to be feasible."""

    def __init__(self, lifts: SharedLifts, cover: Cover, tol: float, feasible: Floats) -> None:
        self.lifts = lifts
        self.cover = cover
        self.tol = tol
        self.columns = lifts.question.suboptimal
        self.costs = lifts.question.gaps[self.columns]
        self.own_columns = np.searchsorted(self.columns, lifts.pairs)
        self.rates = feasible if len(lifts) else 0 * feasible
        self.binding: tuple[SharedCut, ...] = ()
        self.binding_rows = sparse.csr_array((0, len(self.costs)))
        self.duals = np.zeros(0)

        numbers = np.arange(len(lifts))
        rises, weights = lifts.strict(numbers, lifts.sure_gaps)
        alone = numbers[np.isfinite(weights)]
        no_step = np.zeros(lifts.slopes.shape[1])
        self._cuts = [SharedCut(lifts, number, no_step, rises[number]) for number in alone.tolist()]
        places = (np.arange(len(alone)), self.own_columns[alone])
        self._rows = sparse.csr_array((weights[alone], places), shape=(len(alone), len(self.costs)))
        self._idle = np.zeros(len(alone), dtype=int)
        self._n_alone = len(alone)
        self._distrust = 1.0
        """It grows while the bracket does not shrink, which sends more lifts past the screen."""

    @property
    def lower(self) -> float:
        return float(self.duals.sum())

    @property
    def upper(self) -> float:
        return float(self.costs @ self.rates)

    def run(self, should_stop: Callable[[], bool]) -> Status:
        widths: list[float] = []
        with suppress(OutOfTime):
            vertex = self._solve_master()
            while (width := self.upper - self.lower) > self.tol * self.lower:
                if len(widths) >= _STALLED_ROUNDS and not width < 0.99 * widths[-_STALLED_ROUNDS]:
                    return Status.STALLED
                if self._rows.nnz > _MOST_ENTRIES:
                    raise SolverError(f"the LP has grown past {_MOST_ENTRIES:,.0f} entries; a wider `tol` needs fewer")
                if widths and width > 0.9 * widths[-1]:
                    self._distrust *= 10
                widths.append(width)
                self._ask(vertex, should_stop)
                vertex = self._solve_master()
        return Status.SOLVED if self.upper - self.lower <= self.tol * self.lower else Status.TIME_LIMIT

    def _ask(self, vertex: Floats, should_stop: Callable[[], bool]) -> None:
        """Make feasible rates near the LP's, and add the cuts that those of the LP break."""
        _check_clock(should_stop)
        lifts = self.lifts
        share = np.clip(0.05 * (1 - self.lower / self.upper), self.tol / 16, 0.1)
        spare = share * (self.lower or self.upper)
        query = vertex + spare * lifts.floor[self.columns]
        # The tangents of a pair's own cost need it to have a rate.
        query[self.own_columns] += 1e-3 * spare / len(lifts) / self.costs[self.own_columns]
        screen = screened(lifts, self._flat(query))

        own_costs = self.costs[self.own_columns]
        top_ups = np.maximum(screen.needs - query[self.own_columns], 0)
        allowance = self.tol / 4 * self.lower
        doubtful = _dearest(own_costs * np.minimum(top_ups, self._distrust * screen.doubts), allowance)
        top_ups[doubtful] = 0
        due = _dearest(own_costs * top_ups, allowance)
        topped = query + totals_by(self.own_columns, top_ups, len(query))

        least, steps = self._least_information(topped, doubtful, should_stop)
        if self.costs @ topped < least * self.upper:
            self.rates = topped / least
        if self.upper - self.lower > self.tol * self.lower:
            self._add_cuts(chain(steps, self._guesses(screen, due)), vertex, should_stop)

    def _least_information(
        self, query: Floats, numbers: Ints, should_stop: Callable[[], bool]
    ) -> tuple[float, list[tuple[int, Floats]]]:
        """Over these lifts and the screened ones, which get 1; and the nearest step for each that falls short."""
        least = 1.0
        steps = []
        rates = self._flat(query)
        n_batches = 1 + int(len(numbers) * len(self.lifts.directions.terms.owners) / _TERMS_AT_ONCE)
        for batch in np.array_split(numbers, min(n_batches, max(len(numbers), 1))):
            _check_clock(should_stop)
            found = self.lifts.nearest(rates, batch, self.tol / 8, enough=1.0)
            least = found.lowers.min(initial=least)
            short = found.lowers < 1
            steps += list(zip(batch[short].tolist(), found.steps[short], strict=True))
        return least, steps

    def _guesses(self, screen: Screened, numbers: Ints) -> Iterator[tuple[int, Floats]]:
        for number in numbers.tolist():
            yield number, self.lifts.directions.polytope.inside(screen.steps[number])

    def _add_cuts(self, steps: Iterable[tuple[int, Floats]], vertex: Floats, should_stop: Callable[[], bool]) -> None:
        rows = []
        for number, step in islice(steps, int(_MOST_ENTRIES / len(self.costs)) + 1):
            if should_stop():
                break
            found = self.lifts.cut(number, step)
            if found is not None and found[1] @ vertex < 1:
                self._cuts.append(found[0])
                rows.append(sparse.csr_array(found[1][None]))
        self._rows = sparse.vstack([self._rows, *rows], format="csr")
        self._idle = np.append(self._idle, np.zeros(len(rows), dtype=int))

    def _solve_master(self) -> Floats:
        vertex, duals = self.cover(self._rows)
        if duals.sum() >= self.lower:
            binds = np.flatnonzero(duals > 0)
            self.binding = tuple(self._cuts[row] for row in binds)
            self.binding_rows = self._rows[binds]
            self.duals = duals[binds]
        idle = np.where(duals > 0, 0, self._idle + 1)
        idle[: self._n_alone] = 0
        kept = np.flatnonzero(idle < _IDLE_ROUNDS)
        self._cuts = [self._cuts[row] for row in kept]
        self._rows = self._rows[kept]
        self._idle = idle[kept]
        return vertex

    def _flat(self, rates: Floats) -> Floats:
        return totals_by(self.columns, rates, len(self.lifts.question.gaps))


def _check_clock(should_stop: Callable[[], bool]) -> None:
    if should_stop():
        raise OutOfTime


def _dearest(costs: Floats, allowance: float) -> Ints:
    """The fewest entries without which the rest sum to at most `allowance`, the dearest first."""
    order = np.argsort(costs)
    return order[np.cumsum(costs[order]) > allowance][::-1]
