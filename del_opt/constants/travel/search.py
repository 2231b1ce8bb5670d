"""The search for the tight constant of a structure that splits.

Each stage runs if the bracket is still open and the budget affords it:

1. the partial bound's rows, and one potential with a ready-made flow;
2. the flow LP, with the lifts of single columns at every node;
3. cutting planes on the policies that a local search finds, which settle the lower end;
4. branch and bound, which brings the upper end down to it and finds what the local search missed.
"""

import heapq
from collections.abc import Callable
from functools import partial
from itertools import count

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, Ints
from del_opt.constants.proofs import OnePotential
from del_opt.constants.travel import one_potential
from del_opt.constants.travel.boxes import Mixture, Task
from del_opt.constants.travel.budget import Budget
from del_opt.constants.travel.descent import Walk, descend
from del_opt.constants.travel.ends import Ends, Lower, Upper, cost_of
from del_opt.constants.travel.flows import Duals, FlowProgrammes, positive_flow, within_gaps
from del_opt.constants.travel.loops import Loops, loop_of, rows_of, single_lifts
from del_opt.constants.travel.pieces import Scratch, columns_of
from del_opt.constants.travel.potentials import best_at_each_node, first_interior, way_to
from del_opt.constants.travel.tree import Branch, Tree
from del_opt.formulations.groups import Groups
from del_opt.formulations.network import Network

MOST_NODES = 400  # for the dense algebra of the last two stages
_VERTEX_SHARE = 0.7
_IDLE_ROUNDS = 6


def flow_programmes(network: Network, backend: str) -> FlowProgrammes | None:
    """None if double precision cannot hold a positive flow or a positive potential."""
    base = positive_flow(network)
    start = first_interior(network)
    if base is None or start is None:
        return None
    return FlowProgrammes(network, base, one_potential.usual_potential(network, start), backend)


def lp_work(network: Network, n_rows: int = 0) -> float:
    moving = network.exits.nnz
    return 2e3 + 3 * len(network.columns) + 0.03 * moving * network.n_nodes + 30 * n_rows


class SplitSearch:
    def __init__(self, network: Network, ends: Ends, budget: Budget, backend: str, report: Callable[[], None]) -> None:
        self.network = network
        self.ends = ends
        self.budget = budget
        self.backend = backend
        self.report = report
        self.flows: FlowProgrammes | None = None
        self.singles: list[Loops] = []
        self.ways: dict[int, tuple[Floats, Ints]] = {}
        """For each node, the potential and the policy of the way to it."""

    def run(self) -> None:
        network = self.network
        self._doors()
        self.flows = flows = flow_programmes(network, self.backend)
        if flows is None:
            return
        rows = one_potential.single_lift_rows(network, flows.interior)
        self._offer_potential(one_potential.cheap_cover(flows, rows), flows.interior)
        if self.ends.closed or not self.budget.affords(4 * lp_work(network)):
            return
        self.budget.spend(2 * lp_work(network))
        self._offer_potential(flows.solve(rows)[0], flows.interior)
        self._single_lifts(flows)
        if self.ends.lower.value == 0:
            self._try_for_zero()
        if self.ends.closed:
            return
        has_form = network.question.targets.laws.reward_form is not None
        if has_form and network.n_nodes <= MOST_NODES and network.homes.n_regions == 1:
            Refinement(self, flows).run()
        elif self.budget.affords(4 * lp_work(network)):
            potential = one_potential.best_potential(flows)
            self._offer_potential(flows.solve(one_potential.single_lift_rows(network, potential))[0], potential)

    def _offer_potential(self, rates: Floats, potential: Floats) -> None:
        self.ends.offer_upper(Upper.of(self.network, rates, OnePotential(potential)))
        self.report()

    def _doors(self) -> None:
        """The lifts at the home that optimal play reaches from everywhere, each paid for by its own gap."""
        network = self.network
        recurrent = network.question.plan.recurrent
        if not recurrent.any():
            return
        home = network.node[recurrent.argmax()]
        policy = gapless_way_to(network, home)
        level = np.zeros(network.n_nodes)
        doors = single_lifts(network, level, policy, home)
        if doors is None:
            return
        rows = rows_of(network, [doors])
        # Each class is paid for by its least gap, on the row with its least divergence.
        classes = network.law_classes
        gaps = np.full(len(classes), np.inf)
        np.minimum.at(gaps, classes, network.gaps)
        order = np.argsort(doors.divergences, kind="stable")
        firsts = order[np.unique(classes[doors.anchors[order]], return_index=True)[1]]
        weights = np.zeros(len(order))
        weights[firsts] = gaps[classes[doors.anchors[firsts]]] / doors.divergences[firsts]
        duals = within_gaps(network, rows, Duals(weights, level))
        if duals is not None:
            self.ends.offer_lower(Lower((doors,), rows, duals))

    def _single_lifts(self, flows: FlowProgrammes) -> None:
        network = self.network
        work = 3e3 + 3 * network.exits.nnz + 0.5 * network.question.mdp.kernel.nnz
        share = self.budget.part(0.5)
        for node in _spread_out(network.n_nodes, int((network.homes.home[network.first_states] >= 0).sum())):
            if self.ways and not share.affords(work):
                break
            share.spend(work)
            way = way_to(network, node)
            if way is not None:
                self.ways[node] = way
                found = single_lifts(network, *way, node)
                self.singles += [] if found is None else [found]
        self.budget.spend(share.spent)
        rows = rows_of(network, self.singles)
        self.vertex, duals = flows.solve(rows)
        self.ends.offer_lower(Lower(tuple(self.singles), rows, duals))
        self.report()

    def _try_for_zero(self) -> None:
        potential = one_potential.hopeless_potential(self.network)
        if potential is not None:
            self._offer_potential(np.zeros(len(self.network.columns)), potential)


def gapless_way_to(network: Network, home: int) -> Ints:
    """For each other node, a column with no gap. Together they cannot circulate, so they lead to a home."""
    policy = best_at_each_node(network, -network.gaps)
    policy[home] = -1
    return policy


def _spread_out(n_nodes: int, n_homes: int) -> list[int]:
    """The homes, and then the away states in an order whose every start is spread evenly among them."""
    away = np.arange(n_homes, n_nodes)
    return [*range(n_homes), *away[np.argsort(away * 0.6180339887 % 1)].tolist()]


class Refinement:
    """The last two stages."""

    def __init__(self, search: SplitSearch, flows: FlowProgrammes) -> None:
        self.search = search
        self.flows = flows
        self.network = network = search.network
        self.ends = search.ends
        self.budget = search.budget
        self.groups = Groups.of(network)
        self.columns = columns_of(network, self.groups)
        self.scratch = Scratch.of(self.columns)
        self.mixture = Mixture.of(self.columns)
        is_tied = network.question.classes() is not None
        self.classes = network.law_classes.astype(np.int64) if is_tied else np.zeros(0, np.int64)
        self.step_work = 4 + 0.25 * len(network.columns) + 0.06 * len(self.columns.nodes) + 3e-4 * network.n_nodes**3
        self.single_rows = rows_of(network, search.singles)
        self.loops: dict[Loops, int] = {}
        """With the number of rounds for which each has been slack."""
        self.walks: dict[Loops, Walk] = {}
        self.rows = self.single_rows
        self.guides = []
        self.vertex = search.vertex
        self.centre = self._scaled(self.ends.upper.rates + 1e-3 * self._scaled(flows.base))
        """The positive flow that seems best so far."""

    def _scaled(self, rates: Floats) -> Floats:
        size = self.ends.lower.value or 1e-3 * self.ends.upper.value
        return rates * size / (self.flows.prices @ rates)

    def run(self) -> None:
        self._local_rounds(self.budget.part(0.5))
        self._tree_rounds()

    def _task(self, rates: Floats, level: float) -> Task:
        return Task(self.columns, self.scratch, self.mixture, self.network.class_rates(rates), level)

    # The lower end.

    def _local_rounds(self, share: Budget) -> None:
        started = self.budget.spent
        best = np.inf
        everywhere = True
        for _ in range(200):
            query = _VERTEX_SHARE * self.vertex + (1 - _VERTEX_SHARE) * self.centre
            task = self._task(query, 3.0)
            starts = [self._copy(walk) for walk in self.walks.values()]
            least = self._add_loops(task, query, starts + (self._seeds(query) if everywhere else []), share)
            least = min(least, (self.rows @ query).min(initial=np.inf), 1e3)
            estimate = self.flows.prices @ query / least
            self.centre = query / least if estimate < best or everywhere else (query + self.centre) / 2
            best = estimate if everywhere else min(best, estimate)
            self._tighten(query)
            share.spent = self.budget.spent - started
            settled = best <= self.ends.lower.value * (1 + self.ends.tol / 4)
            if DEBUG: print("local", _, self.ends.lower.value, estimate, len(self.loops), everywhere, self.budget.spent)
            if self.ends.closed or share.is_spent or (settled and everywhere):
                return
            everywhere = settled or _ in (0, 2, 6)

    def _seeds(self, query: Floats) -> list[Walk]:
        """For each column, the way to its node and that column there, unless a single lift already costs far more."""
        network = self.network
        promise = np.full(len(query), 1e3)
        anchors = np.concatenate([np.zeros(0, int), *(each.anchors for each in self.search.singles)])
        promise[anchors] = self.single_rows @ query
        promise[network.leaving == 0] += 1e4
        seeds = []
        for column in np.argsort(promise, kind="stable")[: 40 + 4 * network.n_nodes].tolist():
            node = network.source[column]
            if node in self.search.ways:
                potential, policy = self.search.ways[node]
                policy = policy.copy()
                policy[node] = column
                seeds.append(self._walk(policy, node, potential))
        return seeds

    def _walk(self, policy: Ints, node: int, potential: Floats) -> Walk:
        """The policy with its flow under φ's own laws."""
        network = self.network
        system = -network.drifts[policy].toarray().T
        system[node] = np.arange(network.n_nodes) == node
        with np.errstate(all="ignore"):
            masses = np.abs(np.linalg.lstsq(system, system[node])[0])
        masses[masses < 1e-12 * masses.max()] = 0
        masses[node] = max(masses[node], 1e-12)
        self.budget.spend(150 + 2e-3 * network.n_nodes**3)
        return Walk(policy.astype(np.int64), masses / masses.max(), np.append(potential / self.columns.unit, 1.0))

    @staticmethod
    def _copy(walk: Walk) -> Walk:
        return Walk(walk.policy.copy(), walk.masses.copy(), walk.point.copy())

    def _add_loops(self, task: Task, query: Floats, starts: list[Walk], budget: Budget) -> float:
        """Descend from each start, keep what the rows do not know yet, and return the least information found."""
        found: dict[bytes, tuple[float, int, Walk]] = {}
        for walk in starts:
            if budget.is_spent or self.budget.is_spent:
                break
            estimate, anchor, steps = descend(task, self.classes, walk)
            self.budget.spend(30 + steps * self.step_work)
            route = np.where(walk.masses > 1e-2, walk.policy, -1).tobytes() + np.round(walk.masses * 4).tobytes()
            if estimate < min(1.2, found.get(route, (np.inf,))[0]):
                found[route] = (estimate, anchor, walk)

        least = np.inf
        for _, anchor, walk in found.values():
            loop = loop_of(self.network, walk.point[:-1] * self.columns.unit, walk.policy, anchor)
            self.budget.spend(400 + 0.02 * self.network.question.mdp.kernel.nnz)
            if loop is not None:
                least = min(least, float(task.rates[loop.lifted] @ loop.divergences))
                self.loops[loop] = 0
                self.walks[loop] = walk
        return least

    def _tighten(self, near: Floats) -> None:
        """Solve the flow LP on all the rows, and forget the loops that have long been slack."""
        loops = list(self.loops)
        self.rows = sparse.vstack([self.single_rows, rows_of(self.network, loops)], format="csr")
        self.budget.spend(lp_work(self.network, len(loops)))
        self.vertex, duals = self.flows.solve(self.rows, near)
        self.ends.offer_lower(Lower((*self.search.singles, *loops), self.rows, duals))
        for loop, dual in zip(loops, duals.weights[self.single_rows.shape[0] :], strict=True):
            self.loops[loop] = 0 if dual > 0 else self.loops[loop] + 1
            if self.loops[loop] > 1:
                self.walks.pop(loop, None)
            if self.loops[loop] > _IDLE_ROUNDS:
                del self.loops[loop]
        self.search.report()

    # The upper end.

    def _tree_rounds(self) -> None:
        t = 4 / np.median(self.flows.prices)
        tree = Tree(self.groups, t * np.append(self.flows.interior, self.columns.unit))
        query = self.centre
        stalled = 0
        while not (self.ends.closed or self.budget.is_spent) and stalled < 25:
            width = self.ends.upper.value - self.ends.lower.value
            short = self._tree_round(tree, query)
            stalled = stalled + 1 if self.ends.upper.value - self.ends.lower.value > 0.9999 * width else 0
            if self.ends.closed or self.budget.is_spent:
                return
            near = 0.9 * self.vertex + 0.1 * query
            self._add_loops(self._task(near, 3.0), near, [self._copy(walk) for walk in self.walks.values()], self.budget)
            self._tighten(query)
            query = self._next_query(tree, query, short)

    def _tree_round(self, tree: Tree, query: Floats) -> list[Branch]:
        """Prove as much information for `query` as one round's effort allows. It returns the leaves that fall short."""
        ends = self.ends
        cost = cost_of(self.network, query)
        width = min(ends.upper.value / ends.lower.value - 1, 2.0) if ends.lower.value else 2.0
        slack = max(0.9 * ends.tol, width * ASP)
        known = (self.rows @ query).min(initial=np.inf)
        level = min(cost / ends.lower.value / (1 + slack) if ends.lower.value else 10.0, known / (1 + slack / 4))
        task = self._task(query, level)
        finest = slack / 20 / self.groups.size
        order = count()
        short: list[tuple[float, int, Branch]] = []
        stuck = []

        def solve(leaf: Branch) -> None:
            evaluations = leaf.solve(task, finest)
            STAT[0] += 1; STAT[1] += evaluations
            self.budget.spend(25 + evaluations * self.step_work)
            if leaf.bound < task.level:
                heapq.heappush(short, (leaf.bound, next(order), leaf))

        for leaf in tree.leaves:
            if self.budget.is_spent:
                return []
            solve(leaf)
        n0 = len(short); b0 = short[0][0] if short else level
        for splits in range(int(20 + GROW * len(tree.leaves))):
            if not short or short[0][0] >= task.level or self.budget.is_spent:
                break
            leaf = heapq.heappop(short)[2]
            starts = self._walk_from(leaf)
            children = tree.split(leaf)
            if splits < 4 or splits % 16 == 0 or not children:
                found = self._add_loops(self._task(query, 3 * level), query, starts, self.budget)
                task = task._replace(level=min(task.level, found / (1 + slack / 4)))
            self.budget.spend(60)
            stuck += [] if children else [leaf]
            for child in children:
                solve(child)

        proved = min(task.level, *(leaf.bound for leaf in tree.leaves))
        if DEBUG: print("tree", len(tree.leaves), f"L {ends.lower.value:.6g} U {ends.upper.value:.6g} cost {cost:.6g} known {known:.5f} level {level:.5f} {task.level:.5f} first {b0:.5f} proved {proved:.5f} short {n0} {len(short)} stuck {len(stuck)} evals {STAT[1]/STAT[0]:.1f} work {self.budget.spent:.3g}")
        if proved > 0 and cost / proved < ends.upper.value:
            proof = partial(tree.proof, tree.snapshot(), 1 / proved, self.columns.unit)
            ends.offer_upper(Upper(cost / proved, query / proved, proof))
            self.search.report()
        return [*stuck, *(leaf for _, _, leaf in sorted(short))]

    def _walk_from(self, leaf: Branch) -> list[Walk]:
        """The policy that the leaf's obstacle is nearest to."""
        assert leaf.obstacle is not None
        network = self.network
        masses = np.bincount(network.source, leaf.obstacle.masses, network.n_nodes)
        node = int(masses.argmax())
        if node not in self.search.ways:
            return []
        visited = masses > 1e-3 * masses.max()
        policy = np.where(visited, best_at_each_node(network, leaf.obstacle.masses), self.search.ways[node][1])
        return [Walk(policy.astype(np.int64), masses * visited, leaf.point.copy())]

    def _next_query(self, tree: Tree, query: Floats, short: list[Branch]) -> Floats:
        """Between the best flow so far and the best one for the tree's obstacles, taken as rows."""
        newest = []
        for leaf in short[: 50 + 3 * len(query)]:
            assert leaf.obstacle is not None
            row = self.network.class_rates(leaf.obstacle.information)
            if row @ query > 0:
                newest.append((leaf, row * max(leaf.bound, 0.05) / (row @ query)))
        self.guides = [*self.guides[-AGE:], newest]
        live = [row for of_round in self.guides for leaf, row in of_round if leaf in tree.leaves]
        guides = sparse.csr_array(np.reshape(live, (len(live), len(query))))
        self.budget.spend(lp_work(self.network, len(live)))
        vertex, _ = self.flows.solve(sparse.vstack([self.rows, guides], format="csr"), query)
        best = self.ends.upper.rates
        if not best.all():
            best = query
        return MIX * vertex + (1 - MIX) * (BEST * best + (1 - BEST) * query)

    guides: dict = {}


import os
DEBUG = os.environ.get("DEBUG")
ASP = float(os.environ.get("ASP", 0.4)); GROW = float(os.environ.get("GROW", 0.3)); MIX = float(os.environ.get("MIX", 0.6)); BEST = float(os.environ.get("BEST", 0.5))
STAT = [0, 0]
AGE = int(os.environ.get('AGE', 3))
