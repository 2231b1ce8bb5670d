"""Covering LPs, min costs·η with weights @ η ≥ 1: scaled, solved, and checked on the unscaled data."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, Ints, choice, entry_rows
from del_opt.errors import SolverError
from del_opt.solvers.backends import BACKENDS, Backend

DUALITY_GAP = 1e-7
_NEGLIGIBLE = 2e-9  # HiGHS reads entries up to 1e-9 as 0


class Covering(NamedTuple):
    """`rates` and `duals` are both feasible, so `lower` ≤ the optimum ≤ `value`."""

    value: float
    lower: float
    rates: Floats
    duals: Floats


def solve_covering(
    costs: Floats, weights: sparse.csr_array, backend: str | Backend = "highs", *, any_gap: bool = False
) -> Covering:
    """Costs are positive, weights are not negative, and every row has a positive weight.

    A duality gap above `DUALITY_GAP` is an error, unless the caller needs only valid ends and takes `any_gap`.
    """
    solve = backend if callable(backend) else BACKENDS[choice(backend, "backend", BACKENDS)]
    n_rows, n_columns = weights.shape
    if n_rows == 0:
        return Covering(0.0, 0.0, np.zeros(n_columns), np.zeros(0))
    rows = entry_rows(weights.indptr)
    columns = weights.indices
    yields = weights.data / costs[columns]
    best = _best_entries(yields, rows, weights.indptr)
    prices = 1 / yields[best]  # what each row would cost alone

    def repaired(rates: Floats, duals: Floats) -> Covering:
        rates = np.maximum(rates, 0)
        duals = np.maximum(duals, 0)
        short = np.maximum(1 - weights @ rates, 0)
        np.add.at(rates, columns[best], short / weights.data[best])
        duals /= max(1.0, (np.bincount(columns, yields * duals[rows], n_columns)).max())
        value = float(costs @ rates)
        return Covering(value, min(value, float(duals.sum())), rates, duals)

    if backend == "highs" and np.bincount(columns).max() == 1:
        return repaired(np.zeros(n_columns), prices)  # the rows share no variable
    scaled = yields * prices[rows]
    kept = scaled > _NEGLIGIBLE
    indptr = np.concatenate([[0], np.cumsum(np.bincount(rows[kept], minlength=n_rows))])
    matrix = sparse.csr_array((scaled[kept], columns[kept], indptr), shape=weights.shape)
    failure = ""
    loose = []
    # The variables become regrets, in a unit that keeps both the cheapest and the dearest row in range if it can.
    for unit in (max(np.sqrt(prices.min()) * np.sqrt(prices.max()), prices.max() / 1e6), prices.max()):
        try:
            regrets, duals = solve(np.ones(n_columns), matrix, prices / unit)
        except SolverError as error:
            failure = str(error)
            continue
        solution = repaired(regrets * unit / costs, duals * prices)
        if solution.value - solution.lower <= DUALITY_GAP * solution.value:
            return solution
        loose.append(solution)
        failure = f"the solver's answer is only known to lie in [{solution.lower:.9g}, {solution.value:.9g}]"
    if any_gap and loose:
        return min(loose, key=lambda each: each.value - each.lower)
    raise SolverError(f"the linear programme was not solved: {failure}")


def _best_entries(yields: Floats, rows: Ints, indptr: Ints) -> Ints:
    """The first entry of the greatest yield in each row."""
    if not np.isfinite(yields).all() or np.bincount(rows, yields > 0, len(indptr) - 1).min() == 0:
        raise SolverError("a row of the programme has no positive finite weight: a gap is too small for its square")
    tops = np.flatnonzero(yields == np.maximum.reduceat(yields, indptr[:-1])[rows])
    return tops[np.searchsorted(rows[tops], np.arange(len(indptr) - 1))]
