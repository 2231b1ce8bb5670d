"""The master of an audit, whose only variable is a multiple s of given counts N.

The least s for which s N meets every information row is 1 over the least Σ N KL. So the same separators that bracket
K bracket that evidence. The counts need not be a flow, and no LP is solved.
"""

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats
from del_opt._support.budget import UNLIMITED, Budget
from del_opt.constants.engine.cuts import Cuts
from del_opt.constants.engine.instance import Instance
from del_opt.constants.engine.master import Lower, MasterLP, Report, Upper
from del_opt.constants.engine.relaxation import Duals

_NO_EVIDENCE = 1e-6


class RayMaster(MasterLP):
    def __init__(self, instance: Instance, tol: float, report: Report) -> None:
        super().__init__(instance, tol, report)
        assert instance.ray is not None
        self.counts = instance.ray[instance.columns]

    def offer_lower(self, lower: Lower) -> None:
        """Only its cuts count, since its duals are those of the LP over all rates."""
        super().offer_lower(self._lower_from(lower.cuts))

    def offer_upper(self, upper: Upper) -> None:
        """Rates that are at least as high as informative ones are informative too."""
        if upper.value < np.inf:
            super().offer_upper(Upper.of(self.instance, self.counts * (upper.rates / self.counts).max(initial=0)))

    @property
    def is_closed(self) -> bool:
        return super().is_closed or _NO_EVIDENCE * self.lower.value > self.instance.cost_of(self.counts)

    def solve(self, near: Floats | None = None, budget: Budget = UNLIMITED) -> None:
        lower = self._lower_from(self.cuts)
        self.rates = self.cheapest(self.cuts.rows)
        self._weights = lower.duals.weights
        self._has_new_cuts = False
        super().offer_lower(lower)

    def admissible(self, rates: Floats) -> Floats:
        return self.counts * self.instance.cost_of(rates) / self.instance.cost_of(self.counts)

    def cheapest(self, rows: sparse.csr_array, near: Floats | None = None) -> Floats:
        return self.counts / (rows @ self.counts).min(initial=np.inf)

    def _lower_from(self, cuts: Cuts) -> Lower:
        duals = Duals.none(self.instance, len(cuts))
        if cuts:
            duals.weights[(cuts.rows @ self.counts).argmin()] = self.instance.cost_of(self.cheapest(cuts.rows))
        return Lower.of(self.instance, cuts, duals)
