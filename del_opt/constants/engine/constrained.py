"""The master LP under a user's constraints.

With none, rates that give an information of 0.9 are feasible once they are divided by 0.9. That may break a cap. So
the queries for an upper bound stay a margin inside the constraints, and the bound itself is the cheapest point that
meets them and lies above a mix of rates that are proved informative. Such a mix is informative too, since the least
information is concave and rises with every rate.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats
from del_opt.constants.engine.instance import Instance
from del_opt.constants.engine.master import MasterLP, Report, Upper
from del_opt.constants.engine.ray import RayMaster
from del_opt.constants.engine.relaxation import SOLVER_NOISE, solve_relaxation
from del_opt.errors import InfeasibleError, SolverError
from del_opt.solvers import highs
from del_opt.solvers.scaled import solve_in_units

ROW_TOL = 1e-8  # relative: how well reported rates meet a constraint
_NO_INFORMATION = 1e-9
_WIDEST_MARGIN = 0.5
_SPARE_POINTS = 30


def master_for(instance: Instance, tol: float, report: Report = lambda lower, upper: None) -> MasterLP:
    if instance.ray is not None:
        return RayMaster(instance, tol, report)
    return (MasterLP if instance.constraints is None else ConstrainedMaster)(instance, tol, report)


class ConstrainedMaster(MasterLP):
    def __init__(self, instance: Instance, tol: float, report: Report) -> None:
        super().__init__(instance, tol, report)
        assert instance.constraints is not None
        self.constraints = instance.constraints
        self._margin: float | None = None
        """None until an upper bound is aimed at."""
        self._aimed_value = 0.0
        self._informative: list[Floats] = []
        self._cheapest_informative = self.upper
        self._has_new_cuts = True  # The constraints may cost something with no cut at all.

        # Separators need positive rates. This one tells next to nothing of any MDP within the spread of the values.
        question = instance.question
        spread = question.spread / question.mdp.reward_model.scale
        self._negligible = _NO_INFORMATION / max(1.0, spread**2)

    def offer_upper(self, upper: Upper) -> None:
        """`upper` need not meet the constraints."""
        if upper.value == np.inf:
            return
        if not self.is_solved:
            self.solve()
        self._cheapest_informative = min(self._cheapest_informative, upper, key=lambda each: each.value)
        self._informative.append(np.where(upper.rates > self._negligible, upper.rates, 0))
        for rates in (self._informative[-1], self._above_a_mix()):
            if rates is not None and self._is_feasible(rates):
                super().offer_upper(self._priced(rates))

    @property
    def value(self) -> float:
        return self.lower.value if self.aimed_at is self.instance else self._aimed_value

    @property
    def gap(self) -> float:
        return super().gap if self._margin is None else min(super().gap, self._margin)

    @property
    def accuracy(self) -> float:
        """The queries are off the optimum by the margin anyway."""
        return self.tol / 2 if self._margin is None else min(self._margin / 2, 0.01)

    @property
    def incumbent(self) -> Upper:
        return self.upper if self.upper.value < np.inf else self._cheapest_informative

    def aim(self, *, with_margin: bool) -> None:
        """The margin shrinks until it leaves the LP a solution, which costs well under the upper bound."""
        if not self.is_solved or (self.aimed_at is not self.instance and not with_margin):
            self.solve(self.rates)
        self.aimed_at = self.instance
        if not with_margin:
            return
        most = self.lower.value + (self.upper.value - self.lower.value) / 4
        least_margin = self.tol / 100
        self._margin = max(min(self._margin or _WIDEST_MARGIN, super().gap / 4), least_margin)
        while True:
            tightened = replace(self.instance, constraints=self.constraints.tightened(self._margin))
            rates = _solution(tightened, self.cuts.rows, self.rates if self.rates.any() else None)
            if rates is not None and self.instance.cost_of(rates) <= most:
                self.aimed_at = tightened
                self._aimed_value = self.instance.cost_of(rates)
                self.rates = rates
                return
            if self._margin <= least_margin:
                return
            self._margin /= 4

    def admissible(self, rates: Floats) -> Floats:
        """The least relative change, summed over the columns, that meets the linear rows."""
        least = self._negligible / 100
        rates = np.maximum(rates, least)
        linear = self._linear_rows(self.aimed_at)
        each = sparse.eye_array(len(rates), format="csr")
        at_rates = linear.matrix @ rates
        change = highs.Problem(  # in the rises, and then the falls
            costs=np.tile(1 / rates, 2),
            matrix=linear.matrix @ sparse.hstack([each, -each], format="csr"),
            row_low=linear.row_low - at_rates,
            row_high=linear.row_high - at_rates,
            low=np.zeros(2 * len(rates)),
            high=np.append(linear.high, rates),
        )
        try:
            rises, falls = np.split(solve_in_units(change, np.tile(rates, 2))[0], 2)
        except SolverError:
            return np.maximum(self.rates, least)
        moved = rates + rises - falls
        return np.where(moved > SOLVER_NOISE * rates, moved, 0).clip(min=least)

    def cheapest(self, rows: sparse.csr_array, near: Floats | None = None) -> Floats:
        """Other rows may ask for more than the constraints allow, and are then solved without them."""
        rates = _solution(self.aimed_at, rows, near)
        return (
            solve_relaxation(replace(self.instance, constraints=None), rows, near=near)[0] if rates is None else rates
        )

    def _linear_rows(self, instance: Instance) -> highs.Problem:
        return instance.programme(sparse.csr_array((0, len(self.rates))), np.zeros(0, int))._problem()

    def _above_a_mix(self) -> Floats | None:
        """The cheapest rates that meet the linear rows, among mixes of the informative ones plus any further rates."""
        points = np.array(self._informative)
        linear = self._linear_rows(self.instance)
        to_rates = sparse.hstack([sparse.csr_array(points.T), sparse.eye_array(points.shape[1])], format="csr")
        is_share = np.arange(to_rates.shape[1]) < len(points)
        problem = highs.Problem.covering(linear.costs @ to_rates, sparse.csr_array(1.0 * is_share[None]), np.ones(1))
        problem = problem.with_rows(linear.matrix @ to_rates, linear.row_low, linear.row_high)
        sizes = np.maximum(np.maximum(points[-1], self.rates), self._negligible)
        units = np.append(np.ones(len(points)), sizes)
        try:
            amounts, _ = solve_in_units(problem, units)
        except SolverError:
            return None
        amounts[amounts <= SOLVER_NOISE * units] = 0
        shares = amounts[is_share]
        is_recent = np.arange(len(points)) >= len(points) - _SPARE_POINTS
        self._informative = list(points[is_recent | (shares > 0)])
        return to_rates @ amounts / min(shares.sum(), 1.0)

    def _is_feasible(self, rates: Floats) -> bool:
        """What is left of an imbalance is paid for in the end, by `balancing_cost`."""
        if self.instance.has_flow_rows:
            drifts = self.instance.network.drifts
            if np.abs(drifts.T @ rates).sum() > ROW_TOL * (abs(drifts).T @ rates).sum():
                return False
        return self.constraints.hold_for(rates, ROW_TOL)

    def _priced(self, rates: Floats) -> Upper:
        """The last digits by which rates miss a constraint are charged at its dual."""
        upper = Upper.of(self.instance, rates)
        multipliers = self.lower.duals.multipliers
        owed = np.abs(multipliers) @ self.constraints.breaches(rates) if len(multipliers) else 0.0
        return replace(upper, value=upper.value + float(owed))


def _solution(instance: Instance, rows: sparse.csr_array, near: Floats | None) -> Floats | None:
    try:
        return solve_relaxation(instance, rows, near=near)[0]
    except (InfeasibleError, SolverError):
        return None
