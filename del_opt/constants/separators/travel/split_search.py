"""The search for the tight constant of a structure that splits.

Each stage runs if the bracket is still open and the budget affords it:

1. the partial bound's rows, and one potential with a ready-made flow;
2. the flow LP, with the lifts of single columns at every node;
3. cutting planes on all cycles if they can be listed, and on the policies that a local search finds;
4. branch and bound, which brings the upper end down to it and finds what the local search missed.

For any other structure, this searches the larger one with the same known parts and ties.
"""

import numpy as np

from del_opt._support.arrays import Floats
from del_opt._support.budget import Budget
from del_opt.constants.engine.cutting_planes import cutting_planes
from del_opt.constants.engine.master import MasterLP, Upper
from del_opt.constants.engine.potentials import Ways, way_to
from del_opt.constants.engine.work import factor_work, lp_work
from del_opt.constants.proofs.forms import OnePotential
from del_opt.constants.separators.travel import one_potential
from del_opt.constants.separators.travel.home_lifts import offer_home_lifts
from del_opt.constants.separators.travel.policies import LiftedPolicy, cuts_of, single_lifts
from del_opt.formulations.cycles import liftable_cycles
from del_opt.formulations.network import Network

MOST_NODES = 400  # for the dense algebra of the last two stages


class SplitSearch:
    def __init__(self, master: MasterLP, budget: Budget) -> None:
        self.master = master
        self.instance = master.instance
        self.network = master.instance.network
        self.budget = budget
        self.singles: list[LiftedPolicy] = []
        self.ways: Ways = {}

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
            return True

        self.budget.spend(2 * lp_work(network))
        self._offer_potential(master.cheapest(rows), flows.interior)
        left_some_nodes = self._add_single_lifts()
        if not master.cuts:
            self._try_for_zero()
        if master.is_closed:
            return False
        if self.can_refine:
            self._refine()
            return self.budget.is_spent
        if not self.budget.affords(5 * lp_work(network)):
            return True
        potential = one_potential.best_potential(self.instance)
        self._offer_potential(master.cheapest(one_potential.single_lift_rows(network, potential)), potential)
        return left_some_nodes

    @property
    def can_refine(self) -> bool:
        network = self.network
        has_form = network.question.targets.laws.reward_form is not None
        return has_form and network.n_nodes <= MOST_NODES and network.homes.n_regions == 1

    def _offer_potential(self, rates: Floats, potential: Floats) -> None:
        self.master.offer_upper(Upper.of(self.instance, rates, OnePotential(potential)))

    def _add_single_lifts(self) -> bool:
        """It returns whether the budget left some nodes out."""
        network = self.network
        work = 3e3 + 3 * network.exits.nnz + 0.1 * network.question.mdp.kernel.nnz
        if network.n_nodes > MOST_NODES:
            work += 6 * factor_work(network)
        share = self.budget.part(0.4)
        waiting = _spread_out(network)
        while waiting and (share.affords(work) or not self.ways):
            share.spend(work)
            node = waiting.pop()
            way = way_to(network, node)
            if way is None:
                continue
            self.ways[node] = way
            found = single_lifts(network, *way, node)
            if found is not None:
                self.singles.append(found)
        self.master.add(cuts_of(network, self.singles), for_good=True)
        self.master.solve()
        return bool(waiting)

    def _try_for_zero(self) -> None:
        everywhere = np.ones(len(self.network.columns), dtype=bool)
        potential = one_potential.hopeless_potential(self.network, everywhere, self.budget)
        if potential is not None:
            self._offer_potential(np.zeros(len(self.network.columns)), potential)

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
            cutting_planes(CycleSeparator(master, cycles, self.ways), self.budget.with_own_work())
        if master.is_closed:
            return
        search = LocalSearch(master, self.singles, self.ways)
        descent = PolicyDescent(search)
        cutting_planes(descent, self.budget.part(0.3))
        cutting_planes(FlowBranching(search, descent.centre, self.budget), self.budget)


def _spread_out(network: Network) -> list[int]:
    """The nodes, to be taken from the end: the homes, and then away states that are spread evenly among the rest."""
    nodes = np.arange(network.n_nodes)
    is_home = network.homes.home[network.first_states] >= 0
    return np.argsort(is_home + nodes * 0.6180339887 % 1).tolist()
