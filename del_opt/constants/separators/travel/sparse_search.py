"""The local search of a large network, by descents that lift only the nodes near one root, and its separator."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from del_opt._support.arrays import Floats
from del_opt._support.budget import Budget
from del_opt.constants.engine.cutting_planes import Separation, Separator
from del_opt.constants.engine.potentials import Ways
from del_opt.constants.engine.rough_master import LEAST_BARRIER, WIDEST_BARRIER, RoughMaster
from del_opt.constants.separators.travel.backups import Backups, backup_work
from del_opt.constants.separators.travel.boxes import Task
from del_opt.constants.separators.travel.descent import Iterate
from del_opt.constants.separators.travel.excursions import descend_near
from del_opt.constants.separators.travel.hub import HUB, sweep_order
from del_opt.constants.separators.travel.local_search import LocalSearch
from del_opt.constants.separators.travel.policies import LiftedPolicy

_BINDING_STARTS = 150  # in one round
_FRESH_STARTS = 150
_NEW_SHARE = 0.5  # that of the master's rates in a query; the rest is the last query
_MOST_ENTRIES = 1e7  # cuts times nodes, since each cut holds a potential and a policy


class SparseSearch(LocalSearch):
    def __init__(self, master: RoughMaster, singles: list[LiftedPolicy], ways: Ways) -> None:
        super().__init__(master, singles, ways)
        network = self.network
        self.rough = master
        self.backups = Backups.of(network, self.columns)
        self.order, has_hub = sweep_order(network, self.columns)
        self.has_hub = has_hub and HUB in ways
        self.pricing_work = 150 + 0.015 * network.question.mdp.kernel.nnz

    def _descend(self, task: Task, iterate: Iterate, budget: Budget) -> tuple[float, int]:
        root = HUB if self.has_hub else int(iterate.masses.argmax())
        if root not in self.ways:
            return np.inf, root
        potential, way = self.ways[root]
        order = self.order if self.has_hub else np.argsort(-potential)
        potential = potential / self.columns.unit
        faint = 2e-3 + 0.6 * self.rough.barrier  # Rough rates need no finer descent.
        estimate, steps, n_backups = descend_near(task, self.backups, iterate, order, root, potential, way, faint)
        budget.spend(60 + 0.01 * steps * len(order) + n_backups * backup_work(self.columns))
        return estimate, root


class SparseDescent(Separator):
    """There are too many starts for one round, so it takes some of the binding cuts and the next few fresh starts."""

    needs_margin = False

    def __init__(self, search: SparseSearch) -> None:
        super().__init__(search.master)
        self.rough = search.rough
        self.search = search
        self.centre = self.master.rates
        """The last query."""
        self._fresh: Iterator[Iterate] = iter(())
        self._random = np.random.default_rng(0)
        self._lowers: list[float] = []
        """The lower bound at the start of each pass through the fresh starts."""

    def query(self, budget: Budget) -> Floats:
        self.centre = _NEW_SHARE * self.master.rates + (1 - _NEW_SHARE) * self.centre
        return self.centre

    def separate(self, query: Floats, budget: Budget) -> Iterator[Separation]:
        search = self.search
        search.worth_pricing = 1 - 2 * self.rough.barrier
        if self.master.n_droppable * self.instance.n_nodes < _MOST_ENTRIES:
            binding = search.binding_iterates()
            chosen = self._random.permutation(len(binding))[:_BINDING_STARTS]
            search.descend_from((binding[place].copy() for place in chosen), query, budget)
        fresh = list(islice(self._fresh, _FRESH_STARTS))
        if len(fresh) < _FRESH_STARTS:
            self._lowers.append(self.master.lower.value)
            self._fresh = search.fresh_starts(query)
            fresh += islice(self._fresh, _FRESH_STARTS - len(fresh))
        search.descend_from(fresh, query, budget)
        cuts = search.take_cuts()

        # The barrier shrinks as the queries come near to being feasible.
        shortfall = 1 - np.quantile(cuts.rows @ query, 0.1) if cuts else 0.0
        self.rough.barrier = float(np.clip(shortfall / 10, LEAST_BARRIER, WIDEST_BARRIER))
        self.rough.add(cuts)
        self.rough.solve(budget=budget)
        yield Separation()

    def is_done(self) -> bool:
        lowers = self._lowers
        return len(lowers) > 4 and lowers[-1] <= lowers[-4] * (1 + 1e-3) and self.rough.barrier < WIDEST_BARRIER
