"""The separator of a linear structure beside a free half of each law.

The master starts with the sparse rows in which each pair is lifted alone. A row with a step in θ is dense, so only the
lifts that matter to K get one. The others are covered by a little more of their own pair's rate.
"""

from collections.abc import Iterable, Iterator
from itertools import chain, islice

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, Ints, totals_by
from del_opt._support.budget import Budget
from del_opt.constants.engine.cuts import Cuts
from del_opt.constants.engine.cutting_planes import Separation, Separator
from del_opt.constants.engine.master import MasterLP, Upper
from del_opt.constants.separators.parameters.lift_separator import WHY_STALLED
from del_opt.constants.separators.parameters.screening import screened
from del_opt.constants.separators.parameters.shared import SharedLifts, SharedStep
from del_opt.errors import SolverError
from del_opt.formulations.closed_form import movable_lifts

_MOST_ENTRIES = 4e6  # in the LP's dense rows
_TERMS_AT_ONCE = 2e5  # lifts times probabilities, between two looks at the clock


class SharedLiftSeparator(Separator):
    patience = 12

    def __init__(self, master: MasterLP, lifts: SharedLifts) -> None:
        super().__init__(master)
        self.lifts = lifts
        self.costs = self.instance.costs
        self.own_columns = np.searchsorted(self.instance.columns, lifts.pairs)
        self._last_gap = np.inf
        self._distrust = 1.0
        """It grows while the bracket does not shrink, which sends more lifts past the screen."""

    def start(self, budget: Budget) -> Iterator[Separation]:
        lifts = self.lifts
        numbers = np.arange(len(lifts))
        rises, weights = lifts.strict(numbers, lifts.sure_gaps)
        alone = numbers[np.isfinite(weights)]
        no_step = np.zeros(lifts.slopes.shape[1])
        steps = [SharedStep(lifts, number, no_step, rises[number]) for number in alone.tolist()]
        places = (np.arange(len(alone)), self.own_columns[alone])
        rows = sparse.csr_array((weights[alone], places), shape=(len(alone), len(self.costs)))
        rates = self._rates_without_the_span() if len(lifts) else np.zeros(len(self.costs))
        yield Separation(Cuts.of(self.instance, steps, rows), Upper.of(self.instance, rates), for_good=True)

    def query(self, budget: Budget) -> Floats:
        master = self.master
        spare = np.clip(0.05 * master.gap, master.accuracy / 16, 0.1) * (master.value or master.incumbent.value)
        query = master.rates + spare * self.lifts.floor[self.instance.columns]
        # The tangents of a pair's own cost need it to have a rate.
        query[self.own_columns] += 1e-3 * spare / len(self.lifts) / self.costs[self.own_columns]
        return query

    def separate(self, query: Floats, budget: Budget) -> Iterator[Separation]:
        """Make feasible rates near the query, and then the cuts that the master's own rates break."""
        master = self.master
        if master.cuts.rows.nnz > _MOST_ENTRIES:
            raise SolverError(f"the LP has grown past {_MOST_ENTRIES:,.0f} entries; a wider `tol` needs fewer")
        if master.gap > 0.9 * self._last_gap:
            self._distrust *= 10
        self._last_gap = master.gap

        screen = screened(self.lifts, self.instance.flat(query))
        own_costs = self.costs[self.own_columns]
        top_ups = np.maximum(screen.needs - query[self.own_columns], 0)
        allowance = master.accuracy / 4 * master.value
        doubtful = _dearest(own_costs * np.minimum(top_ups, self._distrust * screen.doubts), allowance)
        top_ups[doubtful] = 0
        topped = query + totals_by(self.own_columns, top_ups, len(query))
        least, steps = self._least_information(topped, doubtful, budget)
        if least > 0:
            yield Separation(upper=Upper.of(self.instance, topped / least))

        inside = self.lifts.directions.polytope.inside
        guesses = ((number, inside(screen.steps[number])) for number in _dearest(own_costs * top_ups, allowance))
        yield Separation(self._cuts(chain(steps, guesses), budget))

    def why_stalled(self) -> str:
        return WHY_STALLED

    def _rates_without_the_span(self) -> Floats:
        """Those of the closed form, for a learner that knows only the rest of the structure."""
        lifted, weights = movable_lifts(self.instance.question.targets, None)
        return totals_by(np.searchsorted(self.instance.columns, lifted), 1 / weights, len(self.costs))

    def _least_information(
        self, query: Floats, numbers: Ints, budget: Budget
    ) -> tuple[float, list[tuple[int, Floats]]]:
        """Over these lifts and the screened ones, which get 1; and the nearest step for each that falls short."""
        least = 1.0
        steps: list[tuple[int, Floats]] = []
        rates = self.instance.flat(query)
        n_batches = 1 + int(len(numbers) * len(self.lifts.directions.terms.owners) / _TERMS_AT_ONCE)
        for batch in np.array_split(numbers, min(n_batches, max(len(numbers), 1))):
            if budget.is_spent:
                return 0.0, steps
            found = self.lifts.nearest(rates, batch, self.master.accuracy / 8, enough=1.0)
            least = found.lowers.min(initial=least)
            short = found.lowers < 1
            steps += list(zip(batch[short].tolist(), found.steps[short], strict=True))
        return least, steps

    def _cuts(self, steps: Iterable[tuple[int, Floats]], budget: Budget) -> Cuts:
        models = []
        rows = []
        for number, step in islice(steps, int(_MOST_ENTRIES / len(self.costs)) + 1):
            if budget.is_spent:
                break
            found = self.lifts.cut(number, step)
            if found is not None and found[1] @ self.master.rates < 1:
                models.append(found[0])
                rows.append(found[1])
        return Cuts.of(self.instance, models, rows)


def _dearest(costs: Floats, allowance: float) -> Ints:
    """The fewest entries without which the rest sum to at most `allowance`, the dearest first."""
    order = np.argsort(costs)
    return order[np.cumsum(costs[order]) > allowance][::-1]
