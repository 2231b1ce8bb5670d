"""The separator that lifts one column, at a node to which a policy comes back with no other change."""

from collections.abc import Iterator

import numpy as np

from del_opt._support.arrays import Floats, Ints
from del_opt._support.budget import Budget
from del_opt.constants.engine.cutting_planes import Separation, Separator
from del_opt.constants.engine.master import MasterLP
from del_opt.constants.engine.potentials import Ways, way_to
from del_opt.constants.engine.swept_ways import SweptWays
from del_opt.constants.engine.work import MANY_NODES, MOST_DENSE_NODES, factor_work
from del_opt.constants.separators.travel.policies import LiftedPolicy, cuts_of, single_lifts
from del_opt.formulations.network import Network


class SingleLifts(Separator):
    """These MDPs do not depend on the rates, so it needs no query."""

    def __init__(self, master: MasterLP) -> None:
        super().__init__(master)
        self.found: list[LiftedPolicy] = []
        self.ways: Ways = {}
        self.waiting = _spread_out(self.instance.network)
        """The nodes that it has not come to."""

    def start(self, budget: Budget) -> Iterator[Separation]:
        network = self.instance.network
        swept = SweptWays(network, self.instance.flows.prices) if network.n_nodes > MANY_NODES else None
        work = 0.0
        while self.waiting and (budget.affords(work) or not self.ways):
            before = budget.spent
            node = self.waiting.pop()
            way = (swept and swept.to(node, budget)) or self._exact_way_to(node, budget)
            if way is not None:
                self.ways[node] = way
                self.found += filter(None, [single_lifts(network, *way, node)])
            work = budget.spent - before
        yield Separation(cuts_of(network, self.found), for_good=True)

    def _exact_way_to(self, node: int, budget: Budget) -> tuple[Floats, Ints] | None:
        network = self.instance.network
        budget.spend(3e3 + 3 * network.exits.nnz + 0.1 * network.question.mdp.kernel.nnz)
        if network.n_nodes > MOST_DENSE_NODES:
            budget.spend(6 * factor_work(network))
        return way_to(network, node)

    def is_done(self) -> bool:
        return True

    def work_of_master(self) -> float:
        """The search has paid for it in advance."""
        return 0.0


def _spread_out(network: Network) -> list[int]:
    """The nodes, to be taken from the end: the homes, and then away states that are spread evenly among the rest."""
    nodes = np.arange(network.n_nodes)
    is_home = network.homes.home[network.first_states] >= 0
    return np.argsort(is_home + nodes * 0.6180339887 % 1).tolist()
