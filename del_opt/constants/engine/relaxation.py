"""The LP with some information rows: solved by the instance's backend, and mended until its answer is a proof."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, Ints, entry_rows
from del_opt._support.budget import UNLIMITED, Budget
from del_opt.constants.engine.infeasibility import require_feasible
from del_opt.constants.engine.instance import Instance
from del_opt.errors import SolverError
from del_opt.formulations.backends import solver_for
from del_opt.formulations.programme import LinearProgramme
from del_opt.model.validation import FLOAT64
from del_opt.solvers.checked import DUALITY_GAP
from del_opt.solvers.scaled import solve_in_units

SOLVER_NOISE = 1e-11  # of a variable's unit
_ARITHMETIC = 200 * FLOAT64  # relative: what rounding can do to a divergence
_RESCALINGS = 3


class Duals(NamedTuple):
    """Σ_c weights(c) KL_c(i) is at most the gap of each column i, under the potential and the multipliers."""

    weights: Floats
    potential: Floats
    """The duals of the flow rows."""
    multipliers: Floats = np.zeros(0)
    """Those of a user's constraints; none stands for all 0."""

    @classmethod
    def none(cls, instance: Instance, n_rows: int = 0) -> "Duals":
        return cls(np.zeros(n_rows), np.zeros(instance.n_nodes))

    def value(self, instance: Instance) -> float:
        """By weak duality, a lower bound on the programme's value."""
        if instance.constraints is None or not len(self.multipliers):
            return float(self.weights.sum())
        of_constraints = instance.constraints.dual_value(self.multipliers)
        return float(self.weights.sum() + of_constraints - _ARITHMETIC * abs(of_constraints))


def solve_relaxation(
    instance: Instance,
    rows: sparse.csr_array,
    lifted: Ints | None = None,
    near: Floats | None = None,
    budget: Budget = UNLIMITED,
) -> tuple[Floats, Duals]:
    """Rates with rows @ η ≥ 1, and feasible duals. `near` is a guess at the sizes of the rates."""
    lifted = instance.columns[rows.indices[rows.indptr[:-1]]] if lifted is None else lifted
    programme = instance.programme(rows, lifted)
    if instance.constraints is not None:
        return _under_constraints(instance, programme, near)
    if not instance.has_flow_rows:
        covering = programme._cover(instance.backend, budget.with_grace(), any_gap=True)
        return covering.rates, Duals(covering.duals, np.zeros(0))
    if not len(lifted):
        return np.zeros(len(instance.columns)), Duals.none(instance)

    # Rates span many orders of magnitude, so each column is measured by its own.
    near = _row_by_row(instance, rows) if near is None else near
    rates, duals = _solved(instance, programme, np.maximum(near, _even_rates(instance, near)))
    return instance.flows.covering(rows, instance.flows.balanced(rates)), duals


def within_gaps(instance: Instance, rows: sparse.csr_array, duals: Duals) -> Duals | None:
    """`duals`, with each row shrunk by as much as its columns are overloaded; None if some gap may be negative."""
    gaps = instance.least_gaps(duals.potential)
    if instance.constraints is not None and len(duals.multipliers):
        by_column = instance.constraints.matrix.T
        gaps = gaps - by_column @ duals.multipliers - 8 * FLOAT64 * (abs(by_column) @ np.abs(duals.multipliers))
    if not (gaps >= 0).all():
        return None
    loads = (1 + _ARITHMETIC) * (rows.T @ duals.weights)
    bearable = np.divide(gaps, loads, out=np.ones(len(gaps)), where=loads > gaps)
    kept = np.ones(rows.shape[0])
    np.minimum.at(kept, entry_rows(rows.indptr), bearable[rows.indices])
    return duals._replace(weights=duals.weights * kept)


def _under_constraints(instance: Instance, programme: LinearProgramme, near: Floats | None) -> tuple[Floats, Duals]:
    """Topping up a short row could break a constraint, so every row must be in the solver's range."""
    rows = programme.weights
    with np.errstate(divide="ignore"):
        alone = 1 / rows.max(axis=0).toarray() if rows.nnz else np.inf

    def units_near(rates: Floats) -> Floats:
        return np.maximum(rates, np.minimum(_even_rates(instance, rates), alone))

    usual = _row_by_row(instance, rows)
    near = usual if near is None else near
    for _ in range(_RESCALINGS):
        units = units_near(near)
        try:
            rates, duals = _solved(instance, programme, units)
        except SolverError:
            require_feasible(programme, units_near(usual))
            raise
        near = rates = np.where(rates > SOLVER_NOISE * units, rates, 0)
        least = (rows @ rates).min(initial=1)
        if (
            min(least, duals.value(instance) / (instance.cost_of(rates) or np.inf)) >= 1 - DUALITY_GAP
            or not rates.any()
        ):
            break
    if not least > 0:
        raise SolverError("the LP's answer gives no information against some confusing MDP")
    return rates / least, duals


def _solved(instance: Instance, programme: LinearProgramme, units: Floats) -> tuple[Floats, Duals]:
    rates, duals = solve_in_units(programme._problem(), units, solver_for(instance.backend, programme._names))
    weights, of_nodes, multipliers = programme._by_kind(duals)
    if instance.constraints is not None:
        multipliers = instance.constraints.with_signs(multipliers)
    return rates, _proved(instance, programme.weights, Duals(weights, -of_nodes, multipliers))


def _proved(instance: Instance, rows: sparse.csr_array, duals: Duals) -> Duals:
    """The best of a few ways to make the solver's duals feasible, with the gaps at their least.

    A column with no gap left can bear no load at all, so the other duals may have to move a little inwards.
    """
    interior = instance.flows.interior if instance.has_flow_rows else np.zeros(0)
    best = Duals.none(instance, rows.shape[0])
    for share in (0, 1e-12, 1e-10, 1e-8, 1e-6, 1e-4, 1e-2):
        potential = (1 - share) * duals.potential + share * interior
        moved = Duals(np.maximum(duals.weights, 0), potential, (1 - share) * duals.multipliers)
        found = within_gaps(instance, rows, moved)
        if found is not None and found.value(instance) > best.value(instance):
            best = found
        if best.value(instance) >= (1 - 10 * share) * duals.value(instance):
            break
    return best


def _row_by_row(instance: Instance, rows: sparse.csr_array) -> Floats:
    """Rates that meet each row by its best column, whatever the linear rows say."""
    prices = instance.prices
    rates = np.zeros(len(prices))
    if rows.shape[0]:
        yields = rows @ sparse.diags_array(1 / prices)
        best = yields.argmax(axis=1)
        np.maximum.at(rates, best, 1 / (yields.max(axis=1).toarray() * prices[best]))
    return rates


def _even_rates(instance: Instance, rates: Floats) -> Floats:
    """Those that share the cost of these equally among the columns."""
    prices = instance.prices
    return (prices @ rates or instance.question.mdp.reward_scale) / len(prices) / prices
