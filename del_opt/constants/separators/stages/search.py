"""The search: cutting planes from local descents for the lower end, and trees of shares for the upper one."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, Ints
from del_opt.constants.proofs.forms import ShareTrees
from del_opt.constants.separators.stages.cuts import Cut
from del_opt.constants.separators.stages.descent import Descent
from del_opt.constants.separators.stages.trees import Lead, Trees
from del_opt.constants.separators.travel.budget import Budget, lp_work
from del_opt.constants.separators.travel.ends import Ends, Lower, Upper
from del_opt.constants.separators.travel.flows import Duals, FlowProgrammes, within_gaps
from del_opt.constants.separators.travel.one_potential import single_lift_rows
from del_opt.formulations.stages import MOST_SHARE, Hopes, LawRates, Stages

_MIXES = 6  # seeded shares that a round starts from
_MOST_ROUNDS = 100
_SMALL_LP = 2e5  # units of work


@dataclass(frozen=True, eq=False)
class StageLower(Lower):
    flow: Floats
    """The cheapest flow that no descent could refute."""


class StageSearch:
    def __init__(self, flows: FlowProgrammes, ends: Ends, budget: Budget) -> None:
        self.flows = flows
        self.network = flows.network
        self.ends = ends
        self.budget = budget
        self.stages = Stages(flows.network)
        self.descent = Descent(self.stages, budget)
        self.trees = Trees(self.stages, budget)
        self.random = np.random.default_rng(0)
        self.cuts: list[Cut] = []
        self.duals = Lower.none(flows.network).duals
        self.vertex = np.zeros(len(flows.base))
        """The solution of the flow LP with the cuts."""
        self._cutting_ran_out = False

    def run(self) -> bool:
        """Narrow the ends. It returns whether a larger budget would have let it go on."""
        if not len(self.stages.doors):
            self.ends.offer_upper(Upper.of(self.network, self.vertex, ShareTrees(())))
            return False
        if lp_work(self.network) > _SMALL_LP:
            self._offer_without_lp()
            if not self.budget.affords(2 * lp_work(self.network)):
                return True
        inside = self.flows.base
        try:
            inside = self._shutting(self._first_flow())
            base = inside / self._cost(inside)
            while True:
                inside = self._narrow(self._cut(inside), base)
                if self._is_closed or self.budget.is_spent or not self._cutting_ran_out:
                    break
        finally:
            self._offer_lower(inside)
        return self.budget.is_spent

    @property
    def _lower(self) -> float:
        return float(self.duals.weights.sum())

    @property
    def _is_closed(self) -> bool:
        return self.ends.upper.value <= self._lower * (1 + self.ends.tol)

    def _cost(self, rates: Floats) -> float:
        return float(self.flows.prices @ rates)

    def _offer_without_lp(self) -> None:
        """Loose ends, from a multiple of the ready-made flow, and from cuts that the gaps pay for as they are."""
        flows = self.flows
        budget = self.budget
        inside = self._shutting(flows.base)
        rates = self.stages.law_rates(inside / 1e3)
        doors = self._one_for_each_law(self.trees.ranked_doors(rates, self.stages.whole_box())[0])
        share = budget.part(0.1)
        cuts: list[Cut] = []
        for door in doors:
            if share.is_spent and (cuts or budget.is_spent):
                break
            before = budget.spent
            cuts += filter(None, [self.descent.at_door(door, rates)])
            share.spent += budget.spent - before + len(inside) / 100
        if not cuts:
            return
        weights = self._weights(cuts)
        borne = 1 / (weights @ sparse.diags_array(1 / flows.prices)).max(axis=1).toarray()
        if duals := within_gaps(self.network, weights, Duals(borne, flows.interior)):
            self.ends.offer_lower(StageLower(tuple(cuts), weights, duals, inside))

    def _first_flow(self) -> Floats:
        """A positive flow that sees each law as often as its cheapest lift under one potential asks."""
        stages = self.stages
        flows = self.flows
        lifts = single_lift_rows(self.network, flows.interior)
        columns = lifts.indices
        # A lift at the last stage is told by the law's reward, and any other by its row.
        cheapest = np.full((2, stages.n_laws), np.inf)
        np.minimum.at(cheapest, (stages.shows_row[columns].astype(int), stages.columns.laws[columns]), lifts.data)
        cheapest[np.array(stages.known)] = np.inf
        places = (stages.columns.laws, np.arange(len(flows.base)))
        seen = [sparse.csr_array((shows, places)) for shows in (np.ones(len(flows.base)), 1.0 * stages.shows_row)]
        needed = np.flatnonzero(cheapest < np.inf)
        if not len(needed):
            return flows.base
        flow, _ = self._solved(sparse.diags_array(cheapest.flat[needed]) @ sparse.vstack(seen, format="csr")[needed])
        return flow + 0.01 * self._cost(flow) / self._cost(flows.base) * flows.base

    def _shutting(self, flow: Floats) -> Floats:
        """About the least multiple of a positive flow that needs no tree. It is offered as an upper end."""

        def shuts(scale: float) -> bool:
            return not len(self.trees.open_doors(self.stages.law_rates(scale * flow)))

        low = high = 1.0
        stride = 2.0
        while shuts(low) and low > 1e-100:
            high = low
            low /= stride
            stride *= 2
        while not shuts(high):
            if high > 1e100:
                return flow
            low = high
            high *= stride
            stride *= 2
        while high > low * 1.01 and not self.budget.is_spent:
            middle = np.sqrt(low * high)
            if shuts(middle):
                high = middle
            else:
                low = middle
        self.ends.offer_upper(Upper.of(self.network, high * flow, ShareTrees(())))
        return high * flow

    def _cut(self, inside: Floats) -> Floats:
        """Cutting planes, from a positive flow that seems feasible. It returns the cheapest such flow that it meets."""
        share = self.budget.part(0.6)
        self._cutting_ran_out = False
        for _ in range(_MOST_ROUNDS):
            if self._cost(inside) <= self._lower * (1 + self.ends.tol / 3):
                break
            query = 0.7 * self.vertex + 0.3 * inside if self.cuts else inside / 4
            before = self.budget.spent
            found = self._cuts_at(query)
            self.cuts += [cut for cut in found if cut.information @ query < 1 or not self.cuts]
            if not self.cuts:
                break
            self._solve()
            share.spent += self.budget.spent - before
            # A new cut may refute a flow that seemed feasible.
            inside = min(self._meeting_cuts(query), self._meeting_cuts(inside), key=self._cost)
            if share.is_spent:
                self._cutting_ran_out = True
                break
        return inside

    def _meeting_cuts(self, flow: Floats) -> Floats:
        return flow / min(1.0, *(float(cut.information @ flow) for cut in self.cuts))

    def _cuts_at(self, query: Floats) -> list[Cut]:
        return [cut for cut in self._descents(self.stages.law_rates(query)) if cut is not None]

    def _descents(self, rates: LawRates) -> Iterator[Cut | None]:
        """The cheap ones first, for as long as the budget lasts."""
        stages = self.stages
        doors, hopes = self.trees.ranked_doors(rates, stages.whole_box())
        reaches = hopes.lifts[doors] / self.network.gaps[doors]
        alone = self._one_for_each_law(doors[np.argsort(-reaches, kind="stable")][: np.count_nonzero(reaches > 1)])
        yield from (self.descent.at_door(door, rates) for door in self._while_afforded(alone))
        if not stages.columns.is_away.any():  # A door can then gain only by its own law.
            return
        binding = [self.cuts[at] for at in np.flatnonzero(self.duals.weights)]
        yield from (self._descend(lead, rates) for lead in self._while_afforded(self._leads(rates, doors, hopes)))
        yield from (self.descent.from_cut(cut, rates, self.ends.tol / 10) for cut in self._while_afforded(binding))

    def _while_afforded(self, items: Iterable[Any]) -> Iterator[Any]:
        return takewhile(lambda _: not self.budget.is_spent, items)

    def _one_for_each_law(self, doors: Ints) -> list[int]:
        return doors[np.sort(np.unique(self.stages.columns.laws[doors], return_index=True)[1])].tolist()

    def _descend(self, lead: Lead, rates: LawRates) -> Cut | None:
        return self.descent.from_hopes(lead.door, rates, lead.hopes, lead.masses, self.ends.tol / 10)

    def _leads(self, rates: LawRates, doors: Ints, hopes: Hopes) -> Iterator[Lead]:
        """The likeliest door of each law if all laws may change; then that of each law alone, and of a few mixes."""
        stages = self.stages
        yield from (self.trees.lead(door, hopes) for door in self._one_for_each_law(doors[hopes.excesses[doors] > 0]))

        box = stages.whole_box()
        unknown = np.flatnonzero(np.minimum(*rates) < np.inf)
        mixes = (np.flatnonzero(self.random.random(stages.n_laws) < 0.5) for _ in range(_MIXES))
        for laws in (*unknown[:, None], *mixes):
            box[MOST_SHARE] = 0
            box[MOST_SHARE, laws] = 1 / max(len(laws), 1) ** 0.5
            doors, hopes = self.trees.ranked_doors(rates, box)
            if hopes.excesses[doors[0]] > 0:
                yield self.trees.lead(int(doors[0]), hopes)
            if self.budget.is_spent:
                return

    def _weights(self, cuts: list[Cut]) -> sparse.csr_array:
        return sparse.csr_array(np.reshape([cut.information for cut in cuts], (len(cuts), len(self.vertex))))

    def _solved(self, weights: sparse.csr_array) -> tuple[Floats, Duals]:
        self.budget.spend(6e3 + 20 * len(self.vertex) + 2 * weights.nnz)
        return self.flows.solve(weights)

    def _solve(self) -> None:
        weights = self._weights(self.cuts)
        vertex, duals = self._solved(weights)
        # Cuts that are far from binding only slow the LP down.
        kept = np.flatnonzero((duals.weights > 0) | (weights @ vertex < 1.5))
        self.cuts = [self.cuts[at] for at in kept]
        self.duals = duals._replace(weights=duals.weights[kept])
        self.vertex = vertex
        self.ends.report(self._lower, self.ends.upper.value)

    def _narrow(self, inside: Floats, base: Floats) -> Floats:
        """Prove ever smaller multiples of the flow feasible. A lead gives a cut, or shows how far that can go.

        `base` is a flow that sees every law, and costs 1. It returns the flow, which a cut may have changed.
        """
        tol = self.ends.tol
        if self.cuts and not self.budget.is_spent:
            self._shutting(inside + 0.1 * self._cost(inside) * base)
            self._shutting(self.vertex + 0.3 * self._lower * base)
        failed = 0.0
        pace = 2.0
        last_work = np.inf
        while not self.budget.is_spent and not self._is_closed:
            cost = self._cost(inside)
            proved = self.ends.upper.value / cost - 1
            if proved <= max(1.2 * failed, tol / 6):
                break
            slack = max(np.sqrt(proved * failed), proved / pace, tol / 8)
            # Laws that are seldom seen would need many splits.
            flow = inside * (1 + 0.85 * slack) + 0.15 * slack * cost * base
            rates = self.stages.law_rates(flow)
            before = self.budget.spent
            found = self.trees.prove(rates, min(slack / 8, 0.05))
            work = self.budget.spent - before + 1e4
            if isinstance(found, ShareTrees):
                self.ends.offer_upper(Upper.of(self.network, flow, found))
                # The work grows as a power of 1 / slack, and each proof should take a few times that of the last.
                pace = float(np.clip(pace ** (np.log(4) / np.log(max(work / last_work, 2))), 1.1, 4))
                last_work = work
            elif isinstance(found, Lead):
                cut = self._descend(found, rates)
                if cut is None or cut.information @ inside > 1 - slack / 4:
                    failed = slack
                    continue
                self.cuts.append(cut)
                self._solve()
                inside = self._cut(self._meeting_cuts(flow))
                failed = 0.0
        return inside

    def _offer_lower(self, inside: Floats) -> None:
        binding = np.flatnonzero(self.duals.weights)
        cuts = [self.cuts[at] for at in binding]
        duals = self.duals._replace(weights=self.duals.weights[binding])
        self.ends.offer_lower(StageLower(tuple(cuts), self._weights(cuts), duals, inside))
