"""The confusing steps that a search with flows has met, and the lower end that they prove."""

from collections.abc import Iterable

import numpy as np

from del_opt._support.arrays import Floats
from del_opt.constants.separators.parameters.cuts import Cut, rows_of
from del_opt.constants.separators.travel.budget import Budget, lp_work
from del_opt.constants.separators.travel.ends import Ends, Lower
from del_opt.constants.separators.travel.flows import FlowProgrammes

_MOST_SLACK_CUTS = 60


class Pool:
    def __init__(self, flows: FlowProgrammes, ends: Ends, budget: Budget) -> None:
        self.flows = flows
        self.ends = ends
        self.budget = budget
        self.cuts: list[Cut] = []
        self.vertex = np.zeros(len(flows.network.columns))
        """The cheapest flow that gives an information of 1 against each."""

    def add(self, cuts: Iterable[Cut | None]) -> None:
        new = [cut for cut in cuts if cut is not None]
        if not new:
            return
        self.cuts += new
        self.budget.spend(lp_work(self.flows.network, len(self.cuts)))
        rows = rows_of(self.cuts, len(self.vertex))
        self.vertex, duals = self.flows.solve(rows, self.vertex if self.vertex.any() else None)
        binding = np.flatnonzero(duals.weights)
        kept = tuple(self.cuts[at] for at in binding)
        self.ends.offer_lower(Lower(kept, rows[binding], duals._replace(weights=duals.weights[binding])))
        self.cuts = self.nearest(self.vertex, len(binding) + _MOST_SLACK_CUTS)

    def nearest(self, rates: Floats, count: int) -> list[Cut]:
        """Those against which the rates give the least."""
        return sorted(self.cuts, key=lambda cut: cut.row @ rates)[:count]

    def varied(self, rates: Floats, count: int) -> list[Cut]:
        """The nearest cut of each loop, unless it is far from binding."""
        by_loop: dict[bytes, Cut] = {}
        for cut in self.nearest(rates, len(self.cuts)):
            if cut.loop is not None and cut.row @ self.vertex < 3:
                by_loop.setdefault(cut.loop.tobytes(), cut)
        return list(by_loop.values())[:count]

    def query(self, floor: Floats, share: float) -> Floats:
        """The vertex, with this share of its cost spent on `floor` besides."""
        if not self.cuts:
            return floor
        prices = self.flows.prices
        return self.vertex + share * floor * (prices @ self.vertex) / (prices @ floor)
