"""The master of an audit, whose only variable is a multiple s of given counts N.

The least s for which s N meets every information row is 1 over the least Σ N KL. So the same separators that bracket
K bracket that evidence. The counts need not be a flow, and no LP is solved.

Separators need positive rates, so their queries give each untried pair a trace of a sample. What they prove then rests
on that trace, and the upper end's rates keep it. Rates that are proved without it have 0 there.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats
from del_opt._support.budget import UNLIMITED, Budget
from del_opt.constants.engine.cuts import Cuts
from del_opt.constants.engine.instance import Instance
from del_opt.constants.engine.master import Lower, MasterLP, Report, Upper
from del_opt.constants.engine.relaxation import Duals

_NO_EVIDENCE = 1e-6
_TRACE = 1e-9  # of the least count


class RayMaster(MasterLP):
    def __init__(self, instance: Instance, tol: float, report: Report) -> None:
        super().__init__(instance, tol, report)
        assert instance.ray is not None
        self.true_counts = instance.ray[instance.columns]
        self.is_untried = self.true_counts == 0
        trace = _TRACE * self.true_counts.min(where=~self.is_untried, initial=1.0)
        self.counts = np.where(self.is_untried, trace, self.true_counts)

    def offer_lower(self, lower: Lower) -> None:
        """Only its cuts count, since its duals are those of the LP over all rates."""
        super().offer_lower(self._lower_from(lower.cuts))

    def offer_upper(self, upper: Upper) -> None:
        """Rates that are at least as high as informative ones are informative too."""
        if upper.value < np.inf:
            multiple = (upper.rates / self.counts).max(initial=0)
            on_ray = Upper.of(self.instance, multiple * self.counts)
            if not upper.rates[self.is_untried].any():
                on_ray = replace(on_ray, rates=multiple * self.true_counts)
            super().offer_upper(on_ray)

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
        least, with_traces = ((rows @ counts).min(initial=np.inf) for counts in (self.true_counts, self.counts))
        return self.true_counts / least if least >= (1 - self.tol / 2) * with_traces else self.counts / with_traces

    def _lower_from(self, cuts: Cuts) -> Lower:
        duals = Duals.none(self.instance, len(cuts))
        if cuts:
            evidence = cuts.rows @ self.counts
            duals.weights[evidence.argmin()] = self.instance.cost_of(self.counts) / evidence.min()
        return Lower.of(self.instance, cuts, duals)
