"""The tight constant of an affine family, where optimal play leaves some states behind.

1. If no step can lift a column under an interior potential, K = 0.
2. Cutting planes on the steps that a local search finds give the lower end.
3. Branch and bound proves their rates feasible, or finds a step that the search missed.
4. Where θ is too long for that, the upper end comes from guarding against single lifts under the potential.
"""

from functools import cached_property

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats
from del_opt.constants.proofs.forms import Enumeration, OnePotential
from del_opt.constants.separators.parameters.boxes import MOST_DIMENSIONS, Boxes
from del_opt.constants.separators.parameters.cuts import Cut
from del_opt.constants.separators.parameters.descent import Descent
from del_opt.constants.separators.parameters.guard import Guard
from del_opt.constants.separators.parameters.lifts import Lifts
from del_opt.constants.separators.parameters.pool import Pool
from del_opt.constants.separators.parameters.traffic import Traffic
from del_opt.constants.separators.travel.budget import Budget, lp_work
from del_opt.constants.separators.travel.ends import Ends, Upper
from del_opt.constants.separators.travel.flows import FlowProgrammes
from del_opt.formulations.directions import Directions
from del_opt.formulations.network import Network

_ROUNDS = 200
_ROUGH_WIDTHS = {1: (), 2: (0.05,)}  # by the length of a step: the brackets to prove first, in case effort runs out


def is_hopeless(network: Network, directions: Directions, budget: Budget) -> bool:
    """Whether it can be proved, with no flow, that no step at all is confusing."""
    if directions.size > MOST_DIMENSIONS:
        return False
    traffic = Traffic(network, directions)
    return Boxes(traffic, np.zeros(len(network.columns)), 1.0).run(Descent(traffic).policy, budget).proved


class AffineSearch:
    def __init__(self, flows: FlowProgrammes, directions: Directions, ends: Ends, budget: Budget) -> None:
        self.flows = flows
        self.network = flows.network
        self.directions = directions
        self.ends = ends
        self.budget = budget
        self.pool = Pool(flows, ends, budget)
        self.traffic = Traffic(self.network, directions)
        self.descent = Descent(self.traffic)
        self.lifts = Lifts(self.network.question_under(flows.interior), directions)
        self._descent_work = 2e4 + 40 * len(self.traffic.tails)

    def run(self) -> bool:
        """Narrow the ends, and return whether a larger budget would have let it go on."""
        network = self.network
        if not len(self.lifts):
            self.ends.offer_upper(Upper.of(network, np.zeros(len(network.columns)), OnePotential(self.flows.interior)))
            return False
        can_branch = self.directions.size <= MOST_DIMENSIONS
        if not can_branch:
            self._guard_single_lifts(self.budget.part(0.3))
        self._converge(self._seeds(self.floor))
        self._converge(self._seeds(self.pool.query(self.floor, 0.01)))
        if not can_branch:
            return self.budget.is_spent
        share = self.budget.part(0.85)
        self._branch(share)
        if not self.ends.upper.value <= 1.05 * self.ends.lower.value:
            self._guard_single_lifts(self.budget)
        return share.is_spent

    @cached_property
    def floor(self) -> Floats:
        """A cheap flow that notices every step."""
        network = self.network
        prices = np.full(network.question.gaps.size, np.inf)
        prices[network.columns] = self.flows.prices
        telling = np.searchsorted(network.columns, self.directions.telling_pairs(prices))
        shape = (len(telling), len(network.columns))
        rows = sparse.csr_array((self.flows.prices[telling], (np.arange(len(telling)), telling)), shape=shape)
        return self.flows.solve(rows)[0]

    def _seeds(self, rates: Floats) -> list[Cut | None]:
        """Every confusing step lifts some column under the potential, so try the rays through the cheapest lifts."""
        found = self.lifts.nearest(self.network.flat(rates), 1e-3)
        seeds: list[Cut | None] = []
        for number in np.argsort(found.uppers)[: 8 + 2 * self.directions.size]:
            if seeds and self.budget.is_spent:
                break
            self.budget.spend(self._descent_work / 2)
            seeds.append(self.descent.along(found.steps[number]) or self.descent.along(self.lifts.starts[number]))
        return seeds

    def _converge(self, seeds: list[Cut | None]) -> None:
        """Cutting planes, until the local search finds no step that the LP's rates are short against."""
        pool = self.pool
        pool.add(seeds)
        if self.directions.size == 1:  # A ray has one first confusing step.
            return
        tol = self.ends.tol
        shortfall = 1.0
        for _ in range(_ROUNDS):
            rates = pool.query(self.floor, max(tol / 8, shortfall / 20))
            objective = self.directions.objective(self.network.flat(rates))
            found = []
            for cut in pool.varied(rates, 8 + 2 * self.directions.size):
                if self.budget.is_spent:
                    break
                self.budget.spend(self._descent_work)
                found.append(self.descent.improved(cut, objective, max(tol / 16, shortfall / 100)))
            was_rough = shortfall > 2.5 * tol
            shortfall = 1 - min((float(cut.row @ pool.vertex) for cut in found), default=1.0)
            pool.add([cut for cut in found if cut.row @ pool.vertex < 1 - tol / 16])
            if not found or (shortfall <= tol / 4 and not was_rough):
                return

    def _branch(self, budget: Budget) -> None:
        """Prove ever narrower brackets."""
        tol = self.ends.tol
        rough = _ROUGH_WIDTHS.get(self.directions.size, (1.0, 0.1, 0.01))
        widths = [*(width for width in rough if width > 5 * tol), tol]
        for _ in range(_ROUNDS):
            if not widths or self.ends.closed:
                return
            rates = self.pool.query(self.floor, widths[0] / 8) if self.pool.cuts else self.pool.vertex
            level = 1 / (1 + 0.7 * widths[0])
            verdict = Boxes(self.traffic, rates, level).run(self.descent.policy, budget)
            if verdict.proved:
                self.ends.offer_upper(Upper.of(self.network, rates / level, Enumeration()))
                widths.pop(0)
            elif verdict.step is not None and verdict.loop is not None:
                self._converge([self.descent.drawn_in(verdict.step, verdict.loop)])
            else:
                return

    def _guard_single_lifts(self, budget: Budget) -> None:
        def cover(rows: sparse.csr_array) -> tuple[Floats, Floats]:
            budget.spend(lp_work(self.network, rows.shape[0]) + 1e4 + 50 * len(self.lifts) * self.directions.size)
            rates, duals = self.flows.solve(rows)
            return rates, duals.weights

        guard = Guard(self.lifts, cover, self.floor, 1e-2)
        guard.run(lambda: budget.is_spent)
        if guard.upper < np.inf:
            # The margin spares a verifier the question whether an information of just 1 is reached.
            self.ends.offer_upper(Upper.of(self.network, 1.0001 * guard.rates, OnePotential(self.flows.interior)))
