"""Covering LPs, min costs·η with weights @ η ≥ 1: scaled, solved, and checked on the unscaled data."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, Ints, entry_rows
from del_opt._support.budget import UNLIMITED, Budget
from del_opt._support.cutoff import OutOfTime
from del_opt.errors import SolverError
from del_opt.solvers import highs
from del_opt.solvers.checked import DUALITY_GAP
from del_opt.solvers.square import solve_near_square

_NEGLIGIBLE = 2e-9  # HiGHS reads entries up to 1e-9 as 0
_MANY_ROWS = 150  # from which a guess at the basis pays


class Covering(NamedTuple):
    """`rates` and `duals` are both feasible, so `lower` ≤ the optimum ≤ `value`."""

    value: float
    lower: float
    rates: Floats
    duals: Floats
    potentials: Floats = np.zeros(0)
    """The duals of the flow rows, if there are any."""
    multipliers: Floats = np.zeros(0)
    """Those of a user's constraints."""

    @property
    def is_closed(self) -> bool:
        return self.value - self.lower <= DUALITY_GAP * self.value


def solve_covering(
    costs: Floats,
    weights: sparse.csr_array,
    solve: highs.Solve | None = None,
    *,
    any_gap: bool = False,
    own: Ints | None = None,
    budget: Budget = UNLIMITED,
) -> Covering:
    """Costs are positive, weights are not negative, and every row has a positive weight.

    With no `solve`, it takes the quickest way through highspy, for which `own` guesses the column that meets each row.
    A duality gap above `DUALITY_GAP` is an error, unless the caller needs only valid bounds and takes `any_gap`.
    If the budget runs out, it returns the bounds that it has.
    """
    n_rows, n_columns = weights.shape
    if n_rows == 0:
        return Covering(0.0, 0.0, np.zeros(n_columns), np.zeros(0))

    rows = entry_rows(weights.indptr)
    columns = weights.indices
    yields = weights.data / costs[columns]
    best = _best_entries(yields, rows, weights.indptr)
    prices = 1 / yields[best]  # what each row would cost alone

    def mended(rates: Floats, duals: Floats) -> Covering:
        """Top each row up by its best pair, and shrink the duals until no pair is overloaded."""
        rates = np.maximum(rates, 0)
        shortfalls = np.maximum(1 - weights @ rates, 0)
        np.add.at(rates, columns[best], shortfalls / weights.data[best])
        value = float(costs @ rates)

        duals = np.maximum(duals, 0)
        loads = np.bincount(columns, yields * duals[rows], n_columns)
        if loads.max() > 1 + _NEGLIGIBLE:  # Rows that touch no overloaded pair need not give way.
            duals /= np.maximum.reduceat(loads[columns], weights.indptr[:-1]).clip(min=1)
        else:
            duals /= max(1.0, loads.max())
        return Covering(value, min(value, float(duals.sum())), rates, duals)

    rows_share_a_variable = np.bincount(columns).max() > 1
    if solve is None and not rows_share_a_variable:
        return mended(np.zeros(n_columns), prices)

    scaled = yields * prices[rows]
    kept = scaled > _NEGLIGIBLE
    indptr = np.concatenate([[0], np.cumsum(np.bincount(rows[kept], minlength=n_rows))])
    matrix = sparse.csr_array((scaled[kept], columns[kept], indptr), shape=weights.shape)

    # The variables become regrets, in a unit that keeps both the cheapest and the dearest row in range if it can.
    middle = max(np.sqrt(prices.min()) * np.sqrt(prices.max()), prices.max() / 1e6)
    ordinary = solve or partial(_through_highspy, budget)
    attempts = [(ordinary, middle), (ordinary, prices.max())]
    if solve is None and own is not None and n_rows >= _MANY_ROWS:
        hasty = partial(highs.solve, budget=budget, **highs.FOR_DENSE_ROWS)
        attempts[:0] = [(partial(solve_near_square, own, budget), middle), (hasty, middle)]
    failure = ""
    loose = []
    is_late = False
    for attempt, unit in attempts:
        if budget.is_spent:
            break
        try:
            regrets, duals = attempt(highs.Problem.covering(np.ones(n_columns), matrix, prices / unit))
        except OutOfTime:
            if not budget.has_deadline:  # Then the caller expects the optimum.
                raise
            is_late = True  # The later attempts would take longer still.
            break
        except SolverError as error:
            failure = str(error)
            continue
        solution = mended(regrets * unit / costs, duals * prices)
        if solution.is_closed:
            return solution
        loose.append(solution)
        failure = f"the solver's answer is only known to lie in [{solution.lower:.9g}, {solution.value:.9g}]"
    is_late = is_late or budget.is_spent
    if is_late:
        loose.append(mended(*_rough_answer(weights, yields, mended(np.zeros(n_columns), prices).rates, prices)))
    if (any_gap or is_late) and loose:
        cheapest = min(loose, key=lambda each: each.value)
        surest = max(loose, key=lambda each: each.lower)
        return cheapest._replace(lower=min(surest.lower, cheapest.value), duals=surest.duals)
    raise SolverError(f"the linear programme was not solved: {failure}")


def _through_highspy(budget: Budget, problem: highs.Problem) -> tuple[Floats, Floats]:
    # Presolve costs more than it saves on these dense rows, and so does a callback that has no deadline to watch.
    return highs.solve(problem, budget if budget.has_deadline else None, presolve="off")


def _rough_answer(weights: sparse.csr_array, yields: Floats, rates: Floats, duals: Floats) -> tuple[Floats, Floats]:
    """Feasible `rates`, each lowered as far as all its rows allow; and each dual lowered as far as its columns need."""
    rows = entry_rows(weights.indptr)
    least = np.full(len(rates), np.inf)
    np.minimum.at(least, weights.indices, (weights @ rates)[rows])
    loads = np.bincount(weights.indices, yields * duals[rows], len(rates))
    return rates / least, duals / np.maximum.reduceat(loads[weights.indices], weights.indptr[:-1])


def _best_entries(yields: Floats, rows: Ints, indptr: Ints) -> Ints:
    """The first entry of the greatest yield in each row."""
    n_rows = len(indptr) - 1
    if not np.isfinite(yields).all() or np.bincount(rows, yields > 0, n_rows).min() == 0:
        raise SolverError("a row of the programme has no positive finite weight: a gap is too small for its square")
    greatest = np.maximum.reduceat(yields, indptr[:-1])
    tops = np.flatnonzero(yields == greatest[rows])
    return tops[np.searchsorted(rows[tops], np.arange(n_rows))]
