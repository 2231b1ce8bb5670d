"""The search for the tight constant of a structure that splits.

Each stage runs if the bracket is still open and the budget affords it:

1. the partial bound's rows, and one potential with a ready-made flow;
2. the flow LP, with the lifts of single columns at every node;
3. cutting planes on all cycles if they can be listed, and on the policies that a local search finds;
4. branch and bound, which brings the upper end down to it and finds what the local search missed.

The last two use dense algebra over the nodes. With many nodes `sweeping.py` comes before them, or in their place.
With few, its upper bound is tried if the tree leaves the bracket wide.

For any other structure, this searches the larger one with the same known parts and ties.
"""

from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from del_opt._support.arrays import Floats
from del_opt._support.budget import Budget
from del_opt.constants.engine.cutting_planes import cutting_planes
from del_opt.constants.engine.master import MasterLP, Upper
from del_opt.constants.engine.work import DEFAULT_WORK, MANY_NODES, MOST_DENSE_NODES, lp_work, newton_work
from del_opt.constants.proofs.forms import OnePotential
from del_opt.constants.separators.travel import one_potential
from del_opt.constants.separators.travel.home_lifts import offer_home_lifts
from del_opt.constants.separators.travel.single_lifts import SingleLifts
from del_opt.errors import SolverError
from del_opt.formulations.cycles import liftable_cycles

if TYPE_CHECKING:
    from del_opt.constants.separators.travel.local_search import LocalSearch

_WIDE_GAP = 0.02
_SPARE_SHARE = 0.05  # of the default effort: what sweeps get after a tree has spent it
_FEWEST_STEPS = 200  # on the potential, for which a search by sweeps is worth starting


class SplitSearch:
    def __init__(self, master: MasterLP, budget: Budget) -> None:
        self.master = master
        self.instance = master.instance
        self.network = master.instance.network
        self.budget = budget
        self.singles = SingleLifts(master)
        self._unrefuted: Floats | None = None

    def run(self) -> bool:
        """Narrow the bounds. It returns whether a larger budget would have let it go on."""
        master = self.master
        network = self.network
        offer_home_lifts(master)  # This needs no flow, so it comes first in case time is short.
        flows = self.instance.flows
        if not flows.exist:
            return False
        rows = one_potential.single_lift_rows(network, flows.interior)
        self._offer_potential(one_potential.cheap_cover(flows, rows), flows.interior)
        if master.is_closed:
            return False
        if not self.budget.affords(4 * lp_work(network)):
            if self.can_sweep:
                self._sweep()
            return True

        self.budget.spend(2 * lp_work(network))
        try:
            self._offer_potential(master.cheapest(rows), flows.interior)
            cutting_planes(self.singles, self.budget.part(0.4))
        except SolverError:  # Sweeps need no exact LP.
            if self.can_sweep and self._sweep():
                return True
            raise
        if not master.cuts:
            self._try_for_zero()
        if master.is_closed:
            return False
        if self.can_refine and network.n_nodes <= MOST_DENSE_NODES:
            self._refine()
            master.lower = replace(master.lower, unrefuted=self._unrefuted)
            return self.budget.is_spent

        upper = master.upper
        could_go_on = self._sweep() if self.can_sweep else self.can_refine or bool(self.singles.waiting)
        if master.upper is not upper:
            return could_go_on
        if not self.budget.affords(5 * lp_work(network)):
            return True
        potential = one_potential.best_potential(self.instance)
        self._offer_potential(master.cheapest(one_potential.single_lift_rows(network, potential)), potential)
        return could_go_on

    @property
    def can_refine(self) -> bool:
        network = self.network
        has_form = network.question.targets.laws.reward_form is not None
        return has_form and network.homes.n_regions == 1

    @property
    def can_sweep(self) -> bool:
        network = self.network
        is_large = self.can_refine and network.n_nodes > MANY_NODES
        return is_large and self.budget.affords(_FEWEST_STEPS * newton_work(network))

    def _offer_potential(self, rates: Floats, potential: Floats) -> None:
        self.master.offer_upper(Upper.of(self.instance, rates, OnePotential(potential)))

    def _try_for_zero(self) -> None:
        everywhere = np.ones(len(self.network.columns), dtype=bool)
        potential = one_potential.gainless_potential(self.network, everywhere, self.budget)
        if potential is not None:
            self._offer_potential(np.zeros(len(self.network.columns)), potential)

    def _sweep(self) -> bool:
        from del_opt.constants.separators.travel.sweeping import sweep

        return sweep(self.master, self.singles, self.budget)

    def _refine(self) -> None:
        # These take a while to load, and many MDPs close without them.
        from del_opt.constants.separators.travel.box_separator import FlowBranching
        from del_opt.constants.separators.travel.cycles import CycleSeparator
        from del_opt.constants.separators.travel.local_search import LocalSearch, PolicyDescent

        master = self.master
        is_tied = self.network.question.classes() is not None
        cycles = None if self.budget.is_spent or is_tied else liftable_cycles(self.network)
        if cycles is not None and len(cycles.lengths):
            # Its rounds are few, so only a time limit cuts them short.
            cutting_planes(CycleSeparator(master, cycles, self.singles.ways), self.budget.with_own_work())
        if self.can_sweep and not (master.is_closed or is_tied):  # Sweeps make little use of ties.
            self._sweep()
        if master.is_closed:
            return
        search = LocalSearch(master, self.singles.found, self.singles.ways)
        descent = PolicyDescent(search)
        cutting_planes(descent, self.budget.part(0.3))
        search.keep_starts()
        if descent.unrefuted is not None:
            self.instance.warm_start.keep("flow", descent.unrefuted)
            self._unrefuted = descent.unrefuted
        branching = FlowBranching(search, descent.centre, self.budget)
        if is_tied or master.instance.constraints is not None or self.network.n_nodes > MANY_NODES:
            cutting_planes(branching, self.budget)
            return

        # Most small trees close the bracket within the default effort. If this one does not, sweeps may do better.
        has_time = self.budget.has_deadline
        cutting_planes(branching, self.budget.with_own_work(DEFAULT_WORK) if has_time else self.budget)
        if master.gap > _WIDE_GAP:
            spare = self.budget.part(0.3) if has_time else self.budget.with_own_work(_SPARE_SHARE * self.budget.allowed)
            self._sweep_roots(search, descent.centre, spare)
        if has_time:
            cutting_planes(branching, self.budget)

    def _sweep_roots(self, search: "LocalSearch", rates: Floats, budget: Budget) -> None:
        from del_opt.constants.separators.travel.root_separator import RootSweeps

        n_nodes = self.network.n_nodes
        if budget.affords(8 * (n_nodes * RootSweeps.work_of_class(search) + 5 * newton_work(self.network))):
            with suppress(SolverError):
                cutting_planes(RootSweeps(search, 2 * rates, n_nodes), budget)
