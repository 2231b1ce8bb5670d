"""Where the learner must travel: a local search for tables and rewards under which some policy gains more than g.

A *route* plays one column at each node. It is confusing if the trip from its first column back to that column's node
gains on optimal play. A changed row moves every pair that uses it, so the whole trip is valued anew at each point.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Floats, Ints, totals_by
from del_opt._support.budget import Budget
from del_opt.constants.engine.cutting_planes import VERTEX_SHARE, Separation, Separator, with_floor
from del_opt.constants.engine.master import MasterLP
from del_opt.constants.engine.potentials import gapless_way_to, way_to
from del_opt.constants.engine.work import factor_work
from del_opt.constants.separators.tables.changes import Changes, changes_of, cuts_of, written_out_errors
from del_opt.constants.separators.tables.descent import Descent, Goals, Nearest, Point
from del_opt.constants.vetting import policy_flaw
from del_opt.episodic.factored_structure import tables_of
from del_opt.formulations.network import Network
from del_opt.structures.products import NONE, conditional_means, products
from del_opt.structures.tables import Rates, Tables

_ENTRIES_AT_ONCE = 2**19
_LEAK = 1e-13  # keeps the value finite for a policy that never comes back
_CUTS_A_ROUND = 40
_FULL_ROUND = 6  # Every so many rounds, all routes are searched, and not only the nearest.


class _Moves(NamedTuple):
    """Some columns in ψ, as (goals, columns, ...)."""

    laws: Floats
    """Those of the factors, for each of those in turn."""
    excesses: Floats
    drifts: Floats


class RouteGoals(Goals):
    def __init__(self, network: Network, tables: Tables, firsts: Ints, policies: Ints) -> None:
        """`policies` has a column for each route and node, with the route's first column among them."""
        self.network = network
        self.tables = tables
        self.firsts = firsts
        self.policies = policies
        free_rows = np.flatnonzero(tables.is_free)
        free_groups = np.flatnonzero(tables.rewards.is_free)
        self.rows = free_rows[:, None].repeat(len(firsts), axis=1)
        self.groups = free_groups[:, None].repeat(len(firsts), axis=1)

        factoring = tables.factoring
        self._labels = factoring.labels[network.columns]
        self._groups = tables.rewards.group_of[network.columns]
        self._layers = factoring.layers[network.columns]
        self._chances = np.vstack([tables.chances, 0 * tables.chances[:1]])  # The last serves the label NONE.
        self._nodes = np.where(factoring.arrivals == NONE, 0, network.node[factoring.arrivals].clip(min=0))
        self._heights = network.question.plan.heights[factoring.arrivals]
        question = network.question
        errors = 2 * question.rounding.gap_errors + written_out_errors(tables, question.plan.span)
        self._gaps = network.gaps * (1 + 1e-9) + errors[network.columns]
        self.work = network.n_nodes * (
            0.03 * self._nodes.shape[1] + 0.5 * len(factoring.sizes) + 2e-4 * network.n_nodes**2
        )
        every = np.arange(len(firsts))
        self.needs = np.abs(self._values(self._moves(self.origin(), policies), every)[1])

    def rises(self, point: Point, places: Ints) -> Floats:
        return self.needs[places] + self._values(self._moves(point, self.policies[places]), places)[1]

    def slopes(self, point: Point, places: Ints) -> Point:
        columns = self.policies[places]
        moves = self._moves(point, columns)
        values, _ = self._values(moves, places)
        system, is_first = self._system(moves, places)
        visits = np.linalg.solve(system.transpose(0, 2, 1), 1.0 * is_first[..., None])[..., 0].clip(min=0)

        factoring = self.tables.factoring
        goals = np.arange(len(places))[:, None]
        layers = self._layers[columns]
        bias = self._heights[layers] + values[goals[..., None], self._nodes[layers]]
        by_use = conditional_means(bias.reshape(columns.size, -1), moves.laws, factoring.sizes)
        of_rows = np.zeros((len(places), *self._chances.shape))
        weighted = factoring.weight * visits[..., None, None] * by_use.reshape(*columns.shape, *by_use.shape[1:])
        np.add.at(of_rows, (goals[..., None], self._labels[columns]), weighted)
        of_groups = np.zeros((len(places), len(self.tables.rewards.means)))
        np.add.at(of_groups, (goals, self._groups[columns]), visits)
        return Point(of_rows[:, self.rows[:, 0]].T, of_groups[:, self.groups[:, 0]].T)

    def improved_policies(self, point: Point, places: Ints) -> Ints:
        """One step of policy iteration in each ψ, at all nodes but the first."""
        network = self.network
        policies = self.policies[places]
        values, _ = self._values(self._moves(point, policies), places)
        moves = self._moves(point, np.tile(np.arange(len(network.columns)), (len(places), 1)))
        scores = moves.excesses - (moves.drifts @ values[..., None])[..., 0]
        goals = np.arange(len(places))
        for node in range(network.n_nodes):
            own = np.flatnonzero(network.source == node)
            best = own[scores[:, own].argmax(axis=1)]
            gains = scores[goals, best] - scores[goals, policies[:, node]]
            improves = (gains > 1e-9 * self.needs[places]) & (network.source[self.firsts[places]] != node)
            policies[improves, node] = best[improves]
        return policies

    def _moves(self, point: Point, columns: Ints) -> _Moves:
        tables = self.tables
        factoring = tables.factoring
        count = len(columns)
        goals = np.arange(count)[:, None]
        chances = np.tile(self._chances, (count, 1, 1))
        chances[:, self.rows[:, 0]] = point.laws.T
        rises = np.zeros((count, len(tables.rewards.means)))
        rises[:, self.groups[:, 0]] = point.means.T - tables.rewards.means[self.groups[:, 0]]

        labels = self._labels[columns]
        laws = chances[goals[..., None], labels].reshape(columns.size, len(factoring.sizes), -1)
        old = products(self._chances[labels].reshape(laws.shape), factoring.sizes)
        shifts = factoring.weight * (products(laws, factoring.sizes) - old)
        layers = self._layers[columns].ravel()
        lifts = (shifts * self._heights[layers]).sum(axis=1).reshape(columns.shape) + rises[
            goals, self._groups[columns]
        ]
        n_nodes = self.network.n_nodes
        places = np.arange(columns.size)[:, None] * n_nodes + self._nodes[layers]
        arrivals = totals_by(places.ravel(), shifts.ravel(), columns.size * n_nodes).reshape(-1, n_nodes)
        drifts = self.network.drifts[columns.ravel()].toarray() - arrivals
        return _Moves(laws, lifts - self._gaps[columns], drifts.reshape(*columns.shape, n_nodes))

    def _system(self, moves: _Moves, places: Ints) -> tuple[Floats, np.ndarray]:
        """The first node has the value 0, so its unknown stands for the gain of the trip."""
        n_nodes = self.network.n_nodes
        is_first = self.network.source[self.firsts[places], None] == np.arange(n_nodes)
        return np.where(is_first[:, None], np.eye(n_nodes), moves.drifts + _LEAK * np.eye(n_nodes)), is_first

    def _values(self, moves: _Moves, places: Ints) -> tuple[Floats, Floats]:
        """What is gained from each node until the first is reached, and on the whole trip."""
        system, is_first = self._system(moves, places)
        values = np.linalg.solve(system, moves.excesses[..., None])[..., 0]
        return np.where(is_first, 0, values), values[is_first]


class TableDescent(Separator):
    needs_margin = False
    patience = 2 * _FULL_ROUND
    spared_cuts = 200

    def __init__(self, master: MasterLP) -> None:
        super().__init__(master)
        self.network = network = self.instance.network
        question = network.question
        self.tables = tables_of(question.mdp, question.structure, network.flow.kept.ravel())
        self._routes: list[tuple[RouteGoals, Nearest]] = []
        self._waiting = self._all_routes()
        self._query = self.instance.flows.base
        self._round = 0
        self._quiet_rounds = 0

    def _all_routes(self) -> Iterator[RouteGoals]:
        """For each column, the route that comes back to its node with the least regret."""
        network = self.network
        size = len(network.columns) * (self.tables.factoring.arrivals.shape[1] + network.n_nodes)
        in_order = np.argsort(network.gaps, kind="stable")
        ways: dict[int, Ints] = {}
        for firsts in np.array_split(in_order, min(len(in_order), 1 + len(in_order) * size // _ENTRIES_AT_ONCE)):
            nodes = network.source[firsts]
            for node in set(nodes.tolist()) - set(ways):
                way = way_to(network, node)
                anywhere = gapless_way_to(network, node)
                ways[node] = anywhere if way is None else np.where(way[1] >= 0, way[1], anywhere)
            policies = np.array([ways[node] for node in nodes.tolist()])
            policies[np.arange(len(firsts)), nodes] = firsts
            yield RouteGoals(network, self.tables, firsts, policies)

    def query(self, budget: Budget) -> Floats:
        prices = self.instance.prices
        vertex = with_floor(self.master, self.instance.flows.base, 1e-4)
        before = self._query * (prices @ vertex) / (prices @ self._query)
        self._query = VERTEX_SHARE * vertex + (1 - VERTEX_SHARE) * before
        return self._query

    def separate(self, query: Floats, budget: Budget) -> Iterator[Separation]:
        rates = self.tables.rates(self.instance.flat(query))
        is_full = self._round % _FULL_ROUND == 0 or self._quiet_rounds > 0
        self._round += 1
        searching = budget.part(0.3)
        for goals, nearest in self._routes:
            self._search(goals, nearest, rates, np.inf if is_full else 1.5, searching)
        while not searching.is_spent and (goals := next(self._waiting, None)) is not None:  # type: ignore[assignment]
            searching.spend(min(len(goals.firsts), self.network.n_nodes) * (2e3 + factor_work(self.network)))
            self._routes.append((goals, Nearest.none(goals)))
            self._search(*self._routes[-1], rates, np.inf, searching)
        cuts = cuts_of(self.instance, list(self._violated(budget)))
        self._quiet_rounds = 0 if cuts else self._quiet_rounds + 1
        yield Separation(cuts)

    def _search(self, goals: RouteGoals, nearest: Nearest, rates: Rates, within: float, budget: Budget) -> None:
        nearest.reweigh(goals, rates)
        due = np.flatnonzero(nearest.information <= within)
        descent = Descent(goals, rates, self.master.accuracy / 10, budget)
        for _ in range(3):
            if budget.is_spent or not len(due):
                return
            descent.improve(nearest, due, nearest.point.at(due), 4)
            budget.spend(len(due) * goals.work * len(self.network.columns) / self.network.n_nodes)
            policies = goals.improved_policies(nearest.point.at(due), due)
            has_changed = (policies != goals.policies[due]).any(axis=1)
            goals.policies[due] = policies
            due = due[has_changed]

    def _violated(self, budget: Budget) -> Iterator[Changes]:
        """The nearest that cut off the master's rates, as far as the checker accepts them."""
        network = self.network
        at_vertex = self.tables.rates(self.instance.flat(self.master.rates))
        found = []
        for goals, nearest in self._routes:
            places = np.flatnonzero(np.isfinite(nearest.information))
            places = places[
                goals.information(nearest.point.at(places), places, at_vertex) < 1 - self.master.accuracy / 4
            ]
            found += [(nearest.information[place], goals, nearest, place) for place in places.tolist()]
        found.sort(key=lambda each: each[0])
        last = 0.0
        n_cuts = 0
        for information, goals, nearest, place in found:
            if n_cuts == _CUTS_A_ROUND or (n_cuts and budget.is_spent):
                return
            if information <= last * (1 + 1e-9):  # Routes often end at one MDP.
                continue
            [changes] = changes_of(goals, nearest.point, np.array([place]), network.columns[goals.firsts[[place]]])
            changes = replace(changes, policy=network.actions_of(goals.policies[place]))
            budget.spend(5e3 + 0.03 * network.question.mdp.available.size * network.question.mdp.n_states)
            if policy_flaw(network, changes.witness(changes.lifted)):
                nearest.information[place] = np.inf
            else:
                last = information
                n_cuts += 1
                yield changes

    def is_done(self) -> bool:
        return self._quiet_rounds >= 3
