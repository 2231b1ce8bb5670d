"""The local search for confusing policies, and the separator that runs it from many starts."""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from del_opt._support.arrays import Floats
from del_opt._support.budget import Budget
from del_opt.constants.engine.cuts import Cuts
from del_opt.constants.engine.cutting_planes import VERTEX_SHARE, Separation, Separator
from del_opt.constants.engine.master import MasterLP
from del_opt.constants.engine.potentials import Ways
from del_opt.constants.separators.travel.boxes import Mixture, Task
from del_opt.constants.separators.travel.descent import Iterate, descend
from del_opt.constants.separators.travel.one_potential import positive_centre
from del_opt.constants.separators.travel.pieces import Scratch, columns_of
from del_opt.constants.separators.travel.policies import LiftedPolicy, cuts_of, lifted_policy
from del_opt.constants.separators.travel.polishing import MOST_LIFTED, polished
from del_opt.formulations.groups import Groups

_CAP = 3.0  # on one column's information in a descent, as a multiple of the known information


class LocalSearch:
    """It gathers the confusing MDPs that it finds, until they are taken as cuts."""

    worth_pricing = 1.2
    """A descent gives a cut if its information is below this multiple of the known one."""

    def __init__(self, master: MasterLP, singles: list[LiftedPolicy], ways: Ways) -> None:
        self.master = master
        self.network = network = master.instance.network
        self.ways = ways
        self.groups = Groups.of(network)
        self.columns = columns_of(network, self.groups)
        self._scratch = Scratch.of(self.columns)
        self._mixture = Mixture.of(self.columns)
        is_tied = network.question.classes() is not None
        self._classes = network.law_classes.astype(np.int64) if is_tied else np.zeros(0, np.int64)
        self.step_work = 6 + 0.4 * len(network.columns) + 0.08 * len(self.columns.atoms) + 3e-4 * network.n_nodes**3
        """That of one evaluation of all pieces, with its linear algebra."""
        self.pricing_work = 350 + 0.01 * network.question.mdp.kernel.nnz

        self._singles = cuts_of(network, singles)
        self._found: list[LiftedPolicy] = []
        self._last_iterates: dict[LiftedPolicy, Iterate] = {}
        """Where the descents ended, to start from again."""

    def take_cuts(self) -> Cuts:
        cuts = cuts_of(self.network, self._found)
        self._found = []
        return cuts

    def task(self, rates: Floats, level: float) -> Task:
        return Task(self.columns, self._scratch, self._mixture, self.network.class_totals(rates), level)

    def binding_iterates(self) -> list[Iterate]:
        """Those of the cuts that bind, and of the cuts that the master has not yet seen."""
        live = {*self.master.binding_models(), *self._found}
        self._last_iterates = {found: iterate for found, iterate in self._last_iterates.items() if found in live}
        return list(self._last_iterates.values())

    def binding_starts(self) -> list[Iterate]:
        return [iterate.copy() for iterate in self.binding_iterates()]

    def keep_starts(self) -> None:
        """Leave the binding iterates for a search on a nearby MDP."""
        rows = [np.concatenate([each.policy, each.masses, each.point]) for each in self.binding_iterates()]
        self.master.instance.warm_start.keep("iterates", np.reshape(rows, (-1, 3 * self.network.n_nodes + 1)))

    def warm_starts(self) -> list[Iterate]:
        """Those that such a search has left, if their policies are policies of this network."""
        size = self.network.n_nodes
        rows = self.master.instance.warm_start.recall("iterates", 3 * size + 1)
        starts = []
        for row in () if rows is None else rows.reshape(-1, 3 * size + 1):
            policy = row[:size].astype(np.int64).clip(0, len(self.network.source) - 1)
            if np.array_equal(self.network.source[policy], np.arange(size)):
                starts.append(Iterate(policy, row[size : 2 * size], row[2 * size :]))
        return starts

    def fresh_starts(self, query: Floats) -> Iterator[Iterate]:
        """For the columns whose single lifts cost the least: the way to the column's node, and the column there."""
        network = self.network
        costs = np.full(len(query), 1e3)
        costs[np.searchsorted(network.columns, self._singles.lifted)] = self._singles.rows @ query
        costs[network.leaving == 0] += 1e4  # Their single lifts are most often all that there is to find.
        chosen = np.argsort(costs, kind="stable")[: 40 + 4 * network.n_nodes].tolist()
        return (self._first_iterate(column) for column in chosen if network.source[column] in self.ways)

    def _first_iterate(self, column: int) -> Iterate:
        node = self.network.source[column]
        potential, way = self.ways[node]
        policy = np.where(way < 0, column, way).astype(np.int64)
        masses = np.zeros(len(policy))
        masses[node] = 1
        return Iterate(policy, masses, np.append(potential / self.columns.unit, 1.0), is_fresh=True)

    def descend_from(self, starts: Iterable[Iterate], query: Floats, budget: Budget) -> float:
        """Descend from each start, keep the MDPs that bite, and return the least information among them."""
        scale = max(1.0, min(self.master.least_information(query), 100.0))
        task = self.task(query, _CAP * scale)
        found: dict[bytes, tuple[float, int, Iterate]] = {}
        for iterate in starts:
            if budget.is_spent:
                break
            estimate, anchor = self._descend(task, iterate, budget)
            # Many starts end in one place.
            route = (
                np.where(iterate.masses > 1e-2, iterate.policy, -1).tobytes() + np.round(4 * iterate.masses).tobytes()
            )
            best_there = found[route][0] if route in found else self.worth_pricing * scale
            if estimate < best_there:
                found[route] = (estimate, anchor, iterate._replace(is_fresh=False))

        least = np.inf
        for _, anchor, iterate in found.values():
            loop = lifted_policy(self.network, iterate.point[:-1] * self.columns.unit, iterate.policy, anchor)
            budget.spend(self.pricing_work)
            if loop is not None:
                least = min(least, float(task.rates[loop.lifted] @ loop.divergences))
                self._found.append(loop)
                self._last_iterates[loop] = iterate
        return least

    def _descend(self, task: Task, iterate: Iterate, budget: Budget) -> tuple[float, int]:
        """Improve `iterate`, and return an estimate of its information and its anchor."""
        estimate, anchor, steps = descend(task, self._classes, iterate)
        budget.spend(30 + self.step_work + steps * (2 * self.network.n_nodes + 1e-3 * self.network.n_nodes**3))
        return estimate, anchor

    def polish(self, iterate: Iterate, divergences: Floats, query: Floats, budget: Budget) -> None:
        """Keep the MDP that lies near an obstacle with this policy and these divergences, if it lifts few columns."""
        rates = self.network.class_totals(query)
        own = divergences[iterate.policy] * (iterate.masses > 0)
        paid = own * rates[iterate.policy]
        lifted = (own > 1e-2 * own.max()) | (paid > 1e-3 * paid.max())
        if not (0 < lifted.sum() <= MOST_LIFTED and iterate.point[-1] > 0):
            return
        start = iterate.point[:-1] / iterate.point[-1] * self.columns.unit
        loop, evaluations = polished(self.network, rates, iterate.policy, lifted, start)
        budget.spend(evaluations * self.pricing_work)
        if loop is not None:
            self._found.append(loop)


class PolicyDescent(Separator):
    """A column with no rate could change for free, so each query lies between the master's flow and `centre`."""

    needs_margin = False
    most_rounds = 200

    def __init__(self, search: LocalSearch) -> None:
        super().__init__(search.master)
        self.search = search
        self.centre = positive_centre(self.master)
        """The positive flow that seems best."""
        self.unrefuted: Floats | None = None
        """The cheapest flow against which the descents found no cut, since the last fresh starts."""
        self._cheapest = np.inf
        """What it would cost if no descent has missed a confusing MDP, since the last fresh starts."""
        self._was_fresh = False
        self._round = 0

    def start(self, budget: Budget) -> Iterator[Separation]:
        """The cuts that bound on a nearby MDP, found again at its rates."""
        if starts := self.search.warm_starts():
            self.search.descend_from(starts, self.centre, budget)
            yield Separation(self.search.take_cuts())

    def query(self, budget: Budget) -> Floats:
        return VERTEX_SHARE * self.master.rates + (1 - VERTEX_SHARE) * self.centre

    def separate(self, query: Floats, budget: Budget) -> Iterator[Separation]:
        search = self.search
        starts: Iterable[Iterate] = search.binding_starts()
        self._was_fresh = self._has_settled or self._round in (0, 1, 3, 7)
        self._round += 1
        if self._was_fresh:
            starts = chain(starts, search.fresh_starts(query))
            self._cheapest = np.inf
        information = min(search.descend_from(starts, query, budget), self.master.least_information(query), 1e3)
        cost = float(self.instance.prices @ query) / information
        self.centre = query / information if cost < self._cheapest else (query + self.centre) / 2
        if cost < self._cheapest:
            self.unrefuted = self.centre
            self._cheapest = cost
        yield Separation(search.take_cuts())

    def is_done(self) -> bool:
        return self._has_settled and self._was_fresh

    @property
    def _has_settled(self) -> bool:
        """Well within the tolerance where a tree is likely to close the bracket, and roughly where it is not."""
        accuracy = self.master.accuracy / 4
        if self.instance.n_nodes > 8:
            accuracy = max(accuracy, 1e-3)
        return self._cheapest <= self.master.value * (1 + accuracy)
