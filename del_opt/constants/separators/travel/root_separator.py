"""The separator that proves an upper bound by a potential for each class of roots (Result 26).

Each round finds the potentials for one query, and so a bound for each column. All bounds must reach 1, at the least
cost. So each has a *weight*, its multiplier, which rises while it falls short. Two things follow the weighted bounds:

- a column's limit rises if that adds more to its own bound than it takes from the others;
- the bounds depend on the rates nearly as −Σ needs / η does, so the next query is the flow with the least
  Σ η δ + Σ needs / η.

No step need be exact, since the rates are divided by the least bound.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csgraph

from del_opt._support.arrays import Bools, Floats
from del_opt._support.budget import Budget
from del_opt._support.cutoff import check_time
from del_opt.constants.engine.cutting_planes import Separation, Separator
from del_opt.constants.engine.master import Upper
from del_opt.constants.engine.potentials import flattest, for_needs
from del_opt.constants.engine.work import newton_work
from del_opt.constants.proofs.forms import RootPotentials
from del_opt.constants.separators.travel.backups import Backups, backup_work
from del_opt.constants.separators.travel.boxes import Task
from del_opt.constants.separators.travel.hub import sweep_order
from del_opt.constants.separators.travel.local_search import LocalSearch
from del_opt.constants.separators.travel.roots import HOME, Sweeps, flows_from, settle
from del_opt.model.validation import FLOAT64

_PRESSURE = 8.0  # the slope of a weight's logarithm in its bound's shortfall
_BLUR = 0.05  # of a bound, as are the margins
_MARGINS = (1e-3, 1e-2)
_LEAST_BOUND = 0.05  # dividing by less would magnify the rounding


class _Round(NamedTuple):
    """Each field has an entry for each column."""

    bounds: Floats
    own_information: Floats
    """What the column itself pays in its bound."""
    weights: Floats
    """With the pressure of the shortfall."""
    by_rate: Floats
    by_limit: Floats
    """The slope of the weighted bounds in its rate, and what they lose through it as its limit's logarithm rises."""


class RootSweeps(Separator):
    """With as many classes as nodes it is the tightest. With one, it is the bound of a single potential."""

    needs_margin = False
    patience = 25

    def __init__(self, search: LocalSearch, rates: Floats, n_classes: int) -> None:
        """`rates` are positive, and near those that are needed."""
        super().__init__(search.master)
        self.search = search
        self.network = network = search.network
        columns = search.columns
        self._sweeps = Sweeps.of(columns, Backups.of(network, columns), sweep_order(network, columns)[0])
        self._heights = network.question.plan.heights[network.first_states] / search.columns.unit

        # Nodes that follow each other in a search from the home are near, and so go to different classes.
        order = csgraph.breadth_first_order(network.graph(), HOME, directed=False, return_predecessors=False)
        self._classes = np.argsort(order) % n_classes
        self._columns = [np.flatnonzero(self._classes[network.source] == number) for number in range(n_classes)]
        self._has_single_roots = n_classes == network.n_nodes
        self._points = self._first_points(n_classes)

        self._highest_limit = 1e-9 / FLOAT64 / max(1.0, network.question.plan.span / search.columns.unit)
        self._limits = np.minimum(1.5 / self._loop_regrets(), self._highest_limit)
        costs = rates * self.instance.prices
        self._weights = costs + costs.mean()
        self._needs = rates * costs
        self._flow_potential = self.instance.flows.interior
        self._margin = max(_MARGINS)
        self._n_rounds = 0

    @staticmethod
    def work_of_class(search: LocalSearch) -> float:
        """About that of one potential in one round."""
        return 200 + 3 * backup_work(search.columns) * len(search.network.columns)

    def _first_points(self, n_classes: int) -> Floats:
        """A root keeps its first potential, but for a constant that its class shares."""
        unit = self.search.columns.unit
        points = np.tile(np.append(flattest(self.network, self.instance.flows.interior) / unit, 1.0), (n_classes, 1))
        if self._has_single_roots:
            for node, (potential, _) in self.search.ways.items():
                points[self._classes[node], :-1] = potential / unit
        return points

    def _loop_regrets(self) -> Floats:
        """For each column, that of playing it and coming back; a guess where the way back is not known."""
        network = self.network
        prices = self.instance.prices
        backups = self._sweeps.backups
        regrets = np.maximum(prices, np.median(prices))
        for node, (potential, _) in self.search.ways.items():
            check_time()
            own = backups.by_node[backups.starts[node] : backups.starts[node + 1]]
            regrets[own] = np.maximum(network.gaps[own] + network.drifts[own] @ potential, prices[own])
        return regrets / self.search.columns.unit

    def query(self, budget: Budget) -> Floats:
        rates, self._flow_potential, steps = for_needs(self.network, self._needs, self._flow_potential)
        budget.spend((steps + 3) * newton_work(self.network))
        return self.instance.flows.balanced(rates)

    def separate(self, query: Floats, budget: Budget) -> Iterator[Separation]:
        found = self._bound_all(query, budget)
        self._n_rounds += 1
        if found is None:  # Some loop that avoids the roots pays for itself, or the budget is spent.
            self._needs *= 1.5
            self._limits = 0.8 * self._limits
            return
        least = min(found.bounds.min(), 1.0) * (1 - 1e-7)
        cost = self.instance.cost_of(query)
        if least > _LEAST_BOUND and cost / least < self.master.upper.value:
            unit = self.search.columns.unit
            proof = partial(RootPotentials, self._limits / (least * unit), self._points[:, :-1] * unit)
            yield Separation(upper=Upper(cost / least, query / least, proof))
        self._margin = float(np.clip((1 - least) / 20, *_MARGINS))
        self._follow(found, query, cost)

    def _bound_all(self, query: Floats, budget: Budget) -> _Round | None:
        """None if some potential does not settle."""
        sweeps = self._sweeps
        limits = self._limits
        source = self.network.source
        task = self.search.task(query, 1.0)._replace(rates=query)  # The proof takes no account of ties.
        sweeps.start_again(limits, self._margin / limits, _BLUR / limits)
        tolerances = np.zeros(self.network.n_nodes)
        np.maximum.at(tolerances, source, 3 * self._margin / limits)
        savings = sweeps.backups.table["saving"]
        divergences = sweeps.backups.table["divergence"]
        values = sweeps.table["most"]
        old_first = self._points[0, :-1].copy()

        found = _Round(*np.zeros((len(_Round._fields), len(query))))
        for number, (point, own) in enumerate(zip(self._points, self._columns, strict=True)):
            is_root = self._classes == number
            if number and self._n_rounds and self._has_single_roots:
                self._move_with_first(point[:-1], old_first, is_root, tolerances)
            if budget.is_spent or not self._settle(task, is_root, point, budget):
                return None
            found.bounds[own] = limits[own] * (point[source[own]] - values[own])
            found.own_information[own] = query[own] * divergences[own]
            found.weights[own] = self._weights[own] * np.exp((_PRESSURE * (1 - found.bounds[own])).clip(-4, 3))
            flows = flows_from(task.columns, sweeps, is_root, point, found.weights * limits)
            found.by_rate[:] += flows * savings
            found.by_limit[:] += flows * divergences
        return found._replace(by_limit=found.by_limit * query / limits)

    def _settle(self, task: Task, is_root: Bools, point: Floats, budget: Budget) -> bool:
        before = point.copy()
        has_settled, n_visits, n_backups = settle(task, self._sweeps, is_root, point)
        budget.spend(150 + 0.05 * len(task.rates) + 0.1 * n_visits + backup_work(task.columns) * n_backups)
        if not has_settled:
            point[:] = before
        return has_settled

    def _move_with_first(self, potential: Floats, old_first: Floats, is_root: Bools, tolerances: Floats) -> None:
        """Far from its root, a potential is the first one plus a constant. Keeping it so saves most backups.

        The two agree at the home if most loops pass it, and otherwise in their greatest w.
        """
        first = self._points[0, :-1]
        old_top = (old_first + self._heights).max()
        differences = potential - old_first
        at_top = (potential + self._heights).max() - old_top
        like_home = np.abs(differences - differences[HOME]) < tolerances
        like_top = np.abs(differences - at_top) < tolerances
        if like_top.sum() > like_home.sum():
            at_root = potential[is_root] + (first + self._heights).max() - old_top
            potential[:] = first + np.where(like_top, at_top, differences)
            potential[is_root] = at_root
        else:
            potential[:] = first + np.where(like_home, differences[HOME], differences)

    def _follow(self, found: _Round, query: Floats, cost: float) -> None:
        """Move the limits, the weights and the needs."""
        least_weight = 1e-2 * self._weights.mean()
        bounds = np.maximum(found.bounds, 0.2)
        gains = found.weights * bounds
        losses = found.by_limit + least_weight * bounds**2 / 2  # so that a limit which harms none stays finite
        stiffness = 2 + _PRESSURE * (1 - found.own_information / bounds).clip(0, 1)
        of_all = np.log(gains.sum() / losses.sum())  # If all limits move together, the pressure does not resist.
        steps = (0.7 * ((np.log(gains / losses) - of_all) / stiffness + of_all / 3)).clip(-0.5, 0.5)
        self._limits = np.minimum(self._limits * np.exp(steps), self._highest_limit)

        # At the optimum, the slopes in the rates are the gaps under some potential.
        scale = cost / (found.by_rate @ query or cost)
        self._weights = scale * np.maximum(self._weights**0.85 * found.weights**0.15, least_weight)
        wanted = scale * found.by_rate * query**2 + 0.02 * cost / len(query) * query
        step = 0.3 / (1 + self._n_rounds / 50)
        self._needs += step * (np.minimum(wanted, 8 * self._needs) - self._needs)

        mean_bound = np.average(found.bounds.clip(0.5, 2), weights=self._weights)
        self._needs /= mean_bound**2
        self._weights /= mean_bound
