"""The search for the constant of a horizon whose stages share their laws."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats
from del_opt._support.budget import Budget
from del_opt.constants.engine.cutting_planes import cutting_planes
from del_opt.constants.engine.master import Lower, MasterLP, Upper
from del_opt.constants.engine.relaxation import Duals, within_gaps
from del_opt.constants.engine.work import lp_work
from del_opt.constants.proofs.forms import ShareTrees
from del_opt.constants.separators.stages.cuts import StageCut
from del_opt.constants.separators.stages.descent import Descent
from del_opt.constants.separators.stages.separators import (
    ShareBranching,
    StageDescent,
    cuts_of,
    one_for_each_law,
    stage_lp_work,
    without_trees,
)
from del_opt.constants.separators.stages.trees import Trees
from del_opt.constants.separators.travel.one_potential import single_lift_rows
from del_opt.formulations.stages import Stages

_SMALL_LP = 2e5  # units of work


class StageSearch:
    def __init__(self, master: MasterLP, budget: Budget) -> None:
        self.master = master
        self.instance = master.instance
        self.budget = budget
        self.stages = Stages(master.instance.network)
        self.trees = Trees(self.stages, budget)

    def run(self) -> bool:
        """Narrow the bounds. It returns whether a larger budget would have let it go on."""
        master = self.master
        instance = self.instance
        if not len(self.stages.exit_pairs):
            master.offer_upper(Upper.of(instance, np.zeros(len(instance.columns)), ShareTrees(())))
            return False
        if lp_work(instance.network) > _SMALL_LP:
            self._offer_without_lp()
            if not self.budget.affords(2 * lp_work(instance.network)):
                return True

        inside = self._feasible_multiple(self._first_flow())
        descent = StageDescent(master, self.trees, inside)
        can_go_on = True
        try:
            while can_go_on and not (master.is_closed or self.budget.is_spent):
                branching = ShareBranching(descent, inside / (instance.prices @ inside))
                earlier = master.upper.value
                descent.run()
                cutting_planes(branching, self.budget)
                has_new_margin = instance.constraints is not None and master.upper.value < earlier
                can_go_on = descent.ran_out or has_new_margin
        finally:
            master.lower = replace(master.lower.binding(), unrefuted=descent.inside)
        return self.budget.is_spent

    def _feasible_multiple(self, flow: Floats) -> Floats:
        upper = without_trees(self.instance, self.trees, flow)
        self.master.offer_upper(upper)
        return upper.rates if upper.value < np.inf else flow

    def _offer_without_lp(self) -> None:
        """Loose bounds, from a multiple of the ready-made flow, and from cuts that the gaps pay for as they are."""
        flows = self.instance.flows
        stages = self.stages
        inside = self._feasible_multiple(flows.base)
        rates = stages.law_rates(inside / 1e3)
        descent = Descent(stages, self.budget)
        share = self.budget.part(0.1)
        found: list[StageCut] = []
        for exit_pair in one_for_each_law(stages, self.trees.ranked_exit_pairs(rates, stages.whole_box())[0]):
            if share.is_spent and (found or self.budget.is_spent):
                break
            found += filter(None, [descent.at_exit_pair(exit_pair, rates)])
            share.allowed -= len(inside) / 100  # for its dense row
        if not found:
            return
        cuts = cuts_of(self.instance, found)
        borne = 1 / (cuts.rows @ sparse.diags_array(1 / flows.prices)).max(axis=1).toarray()
        if duals := within_gaps(self.instance, cuts.rows, Duals(borne, flows.interior)):
            self.master.offer_lower(replace(Lower.of(self.instance, cuts, duals), unrefuted=inside))

    def _first_flow(self) -> Floats:
        """A positive flow that sees each law as often as its cheapest lift under one potential asks."""
        stages = self.stages
        flows = self.instance.flows
        lifts = single_lift_rows(self.instance.network, flows.interior)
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
        rows = sparse.diags_array(cheapest.flat[needed]) @ sparse.vstack(seen, format="csr")[needed]
        self.budget.spend(stage_lp_work(rows))
        flow = self.master.cheapest(rows)
        return flow + 0.01 * (flows.prices @ flow) / (flows.prices @ flows.base) * flows.base
