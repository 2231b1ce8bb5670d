"""The master of a large network, whose LP is solved only roughly.

Thousands of cuts that each follow a long route fill in any factorisation, and one exact solve takes a minute. Here
primal and dual steps take turns, and only the flow rows are factorised:

    each cut's weight rises if the rates give it less than 1, and falls if they give it more;
    each rate rises if the weights load its column with more than its gap, and falls if with less;
    the potential under which the gaps are taken is the one that keeps the rates a flow.

A small barrier keeps all rates positive, so that they make a good query. Any weights prove a lower bound, once they are
shrunk to within the gaps.
"""

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Bools, Floats
from del_opt._support.budget import UNLIMITED, Budget
from del_opt._support.cutoff import check_time
from del_opt.constants.engine.instance import Instance
from del_opt.constants.engine.master import Lower, MasterLP, Report
from del_opt.constants.engine.potentials import for_needs, newton_step
from del_opt.constants.engine.relaxation import Duals, within_gaps
from del_opt.constants.engine.work import newton_work
from del_opt.errors import SolverError

LEAST_BARRIER = 1e-3
WIDEST_BARRIER = 0.03
_STEPS = 20  # in one solve
_NEW_WEIGHT = 0.1  # of the mean weight, as are the next two
_BINDING_WEIGHT = 0.03
_LEAST_WEIGHT = 1e-4


class RoughMaster(MasterLP):
    """Its `rates` nearly balance, and nearly meet the cuts. It takes no constraints of a user."""

    idle_rounds = 2

    def __init__(self, instance: Instance, tol: float, report: Report) -> None:
        super().__init__(instance, tol, report)
        self.barrier = WIDEST_BARRIER
        """The share of the cost that goes to keeping the rates positive. The lower bound loses about as much."""
        self._potential = instance.flows.interior

    def start_from(self, solved: MasterLP) -> None:
        """Take over the cuts of a master on the same flows, for good, and start near its solution."""
        self.add(solved.cuts, for_good=True)
        self._weights = solved._weights.copy()
        self.rates = solved.rates

    def solve(self, near: Floats | None = None, budget: Budget = UNLIMITED) -> None:
        rows = self.cuts.rows
        n_steps = _STEPS if self._weights.any() else 2 * _STEPS
        if not self.rates.all():
            self._spread_rates()
        if not self.cuts:
            return
        if not self._weights.any():
            self.rates = self.rates / np.median(rows @ self.rates)
            self._weights += self.instance.prices @ self.rates / len(self._weights)
        self._weights[self._weights == 0] = _NEW_WEIGHT * self._weights.mean()
        by_column = rows.T.tocsr()
        for step in range(n_steps):
            check_time()
            weights = self._step(rows, by_column)
            if step % 5 == 4:
                self._offer(weights)
        budget.spend(n_steps * (newton_work(self.instance.network) + 0.01 * rows.nnz))
        self._has_new_cuts = False

    def tighten(self, budget: Budget) -> None:
        """Win back what the barrier takes from the lower bound. The rates stay as they are, to go on from."""
        before = self.barrier, self.rates, self._weights, self._potential
        self.barrier = max(self.barrier / 8, LEAST_BARRIER)
        self.solve(budget=budget)
        self.barrier, self.rates, self._weights, self._potential = before

    @property
    def is_binding(self) -> Bools:
        is_heavy = self._weights > _BINDING_WEIGHT * self._weights.sum() / max(len(self._weights), 1)
        return is_heavy | (self.cuts.rows @ self.rates < 1.02)

    def _spread_rates(self) -> None:
        """Mix them with a flow that spends about the same on each column."""
        prices = self.instance.prices
        even, _, _ = for_needs(self.instance.network, 1 / prices, self._potential)
        cost = prices @ self.rates or self.instance.question.mdp.reward_scale * len(prices)
        self.rates = 0.7 * self.rates + 0.3 * even * cost / (prices @ even)

    def _step(self, rows: sparse.csr_array, by_column: sparse.csr_array) -> Floats:
        """The rates answer to weights that are one step ahead, or the two would circle. It returns those weights."""
        network = self.instance.network
        drifts = network.drifts
        rates = self.rates
        total = self._weights.sum()
        factors = (rows @ rates).clip(0.5, 2) ** -0.5
        self._weights = np.maximum(self._weights * factors, _LEAST_WEIGHT * total / len(factors))
        ahead = self._weights * factors
        loads = by_column @ ahead + self.barrier * total / len(rates) / rates

        gaps = network.gaps_under(self._potential)
        scales = np.maximum(loads, gaps)
        bends = drifts.T @ sparse.diags_array(rates / scales) @ drifts
        self._potential = self._potential + newton_step(bends, drifts.T @ (rates * (1 + (loads - gaps) / scales)))
        if not np.isfinite(self._potential).all():
            raise SolverError("the rates of the flow LP could not be balanced")
        self.rates = rates * np.exp(((loads - network.gaps_under(self._potential)) / scales).clip(-1, 1))
        return ahead

    def _offer(self, weights: Floats) -> None:
        # Each cut with a weight is a witness to write out and check, so the lightest are left out.
        ordered = np.sort(weights)
        lightest = ordered[np.searchsorted(np.cumsum(ordered), self.barrier / 10 * weights.sum())]
        kept = np.where(weights >= lightest, weights, 0)
        duals = within_gaps(self.instance, self.cuts.rows, Duals(kept, self._potential))
        if duals is not None:
            self.offer_lower(Lower.of(self.instance, self.cuts, duals))
