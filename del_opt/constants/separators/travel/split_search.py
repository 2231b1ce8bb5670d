"""The search for the tight constant of a structure that splits.

Each stage runs if the bracket is still open and the budget affords it:

1. the partial bound's rows, and one potential with a ready-made flow;
2. the flow LP, with the lifts of single columns at every node;
3. cutting planes on all cycles if they can be listed, and on the policies that a local search finds;
4. branch and bound, which brings the upper end down to it and finds what the local search missed.

For any other structure, this searches the larger one with the same known parts and ties.
"""

import numpy as np

from del_opt._support.arrays import Floats, Ints
from del_opt.constants.proofs.forms import OnePotential
from del_opt.constants.separators.travel import one_potential
from del_opt.constants.separators.travel.budget import Budget, factor_work, lp_work
from del_opt.constants.separators.travel.ends import Ends, Lower, Upper
from del_opt.constants.separators.travel.flows import Duals, FlowProgrammes, within_gaps
from del_opt.constants.separators.travel.loops import Loops, rows_of, single_lifts
from del_opt.constants.separators.travel.potentials import best_at_each_node, way_to
from del_opt.formulations.network import Network

MOST_NODES = 400  # for the dense algebra of the last two stages


class SplitSearch:
    def __init__(self, network: Network, flows: FlowProgrammes | None, ends: Ends, budget: Budget) -> None:
        self.network = network
        self.flows = flows
        self.ends = ends
        self.budget = budget
        self.singles: list[Loops] = []
        self.ways: dict[int, tuple[Floats, Ints]] = {}
        """For each node, the potential and the policy of the way to it."""

    def run(self) -> bool:
        """Narrow the ends. It returns whether a larger budget would have let it go on."""
        network = self.network
        flows = self.flows
        if not self.ends.lower.cuts:
            offer_doors(network, self.ends)
        if flows is None:
            return False
        rows = one_potential.single_lift_rows(network, flows.interior)
        self._offer_potential(one_potential.cheap_cover(flows, rows), flows.interior)
        if self.ends.closed:
            return False
        if not self.budget.affords(4 * lp_work(network)):
            return True

        self.budget.spend(2 * lp_work(network))
        self._offer_potential(flows.solve(rows)[0], flows.interior)
        vertex, left_some_nodes = self._single_lifts(flows)
        if self.ends.lower.value == 0:
            self._try_for_zero()
        if self.ends.closed:
            return False
        if self.can_refine:
            from del_opt.constants.separators.travel.refinement import refine

            refine(flows, self.singles, self.ways, vertex, self.ends, self.budget)
            return self.budget.is_spent
        if not self.budget.affords(5 * lp_work(network)):
            return True
        potential = one_potential.best_potential(flows)
        self._offer_potential(flows.solve(one_potential.single_lift_rows(network, potential))[0], potential)
        return left_some_nodes

    @property
    def can_refine(self) -> bool:
        network = self.network
        has_form = network.question.targets.laws.reward_form is not None
        return has_form and network.n_nodes <= MOST_NODES and network.homes.n_regions == 1

    def _offer_potential(self, rates: Floats, potential: Floats) -> None:
        self.ends.offer_upper(Upper.of(self.network, rates, OnePotential(potential)))

    def _single_lifts(self, flows: FlowProgrammes) -> tuple[Floats, bool]:
        """The LP's solution, and whether the budget left some nodes out."""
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

        rows = rows_of(network, self.singles)
        vertex, duals = flows.solve(rows)
        self.ends.offer_lower(Lower(tuple(self.singles), rows, duals))
        return vertex, bool(waiting)

    def _try_for_zero(self) -> None:
        everywhere = np.ones(len(self.network.columns), dtype=bool)
        potential = one_potential.hopeless_potential(self.network, everywhere, self.budget)
        if potential is not None:
            self._offer_potential(np.zeros(len(self.network.columns)), potential)


def offer_doors(network: Network, ends: Ends) -> None:
    """The lifts at the home that optimal play reaches from everywhere, each paid for by its own gap."""
    recurrent = network.question.plan.recurrent
    if not recurrent.any():
        return
    home = network.node[recurrent.argmax()]
    level = np.zeros(network.n_nodes)
    doors = single_lifts(network, level, gapless_way_to(network, home), home)
    if doors is None:
        return

    # A class of tied columns is paid for by its least gap, on the row with its least divergence.
    classes = network.law_classes[doors.anchors]
    least_gaps = np.full(len(network.columns), np.inf)
    np.minimum.at(least_gaps, network.law_classes, network.gaps)
    order = np.argsort(doors.divergences, kind="stable")
    firsts = order[np.unique(classes[order], return_index=True)[1]]
    weights = np.zeros(len(order))
    weights[firsts] = least_gaps[classes[firsts]] / doors.divergences[firsts]

    rows = rows_of(network, [doors])
    duals = within_gaps(network, rows, Duals(weights, level))
    if duals is not None:
        ends.offer_lower(Lower((doors,), rows, duals))


def gapless_way_to(network: Network, home: int) -> Ints:
    """For each other node, a column with no gap. Together they cannot circulate, so they lead to this home."""
    policy = best_at_each_node(network, -network.gaps)
    policy[home] = -1
    return policy


def _spread_out(network: Network) -> list[int]:
    """The nodes, to be taken from the end: the homes, and then away states that are spread evenly among the rest."""
    nodes = np.arange(network.n_nodes)
    is_home = network.homes.home[network.first_states] >= 0
    return np.argsort(is_home + nodes * 0.6180339887 % 1).tolist()
