"""The last two stages of the search: cutting planes with a local search, and then with branch and bound."""

import heapq
from collections import deque
from functools import partial
from itertools import count

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, Ints
from del_opt.constants.separators.travel.budget import Budget, lp_work
from del_opt.constants.separators.travel.cycle_rounds import CycleRounds
from del_opt.constants.separators.travel.descent import Walk
from del_opt.constants.separators.travel.ends import Ends, Upper, cost_of
from del_opt.constants.separators.travel.flows import FlowProgrammes
from del_opt.constants.separators.travel.loops import Loops
from del_opt.constants.separators.travel.master import Master
from del_opt.constants.separators.travel.potentials import best_at_each_node
from del_opt.constants.separators.travel.tree import Branch, Tree
from del_opt.formulations.cycles import liftable_cycles

_VERTEX_SHARE = 0.7
_STEP = 0.6  # the share of the LP's flow in the next query of the tree
_AMBITION = 0.4  # the share of the bracket's width that one round of the tree tries to leave
_GROWTH = 0.3  # of the number of leaves, in one round
_GUIDE_ROUNDS = 4
_STALLED_ROUNDS = 25


def refine(
    flows: FlowProgrammes,
    singles: list[Loops],
    ways: dict[int, tuple[Floats, Ints]],
    vertex: Floats,
    ends: Ends,
    budget: Budget,
) -> None:
    """Narrow the ends until they close, stall, or use up the budget. `vertex` solves the LP of the `singles`."""
    master = Master(flows, singles, ways, ends)
    cycles = None if budget.is_spent or flows.network.question.classes() is not None else liftable_cycles(flows.network)
    if cycles is not None and len(cycles.lengths):
        vertex = CycleRounds(master, cycles).run(vertex, budget)
        if ends.closed:
            return
    vertex, query = _local_rounds(master, vertex, budget.part(0.3))
    TreeRounds(master, budget).run(vertex, query)


def _local_rounds(master: Master, vertex: Floats, budget: Budget) -> tuple[Floats, Floats]:
    """It returns the LP's last flow, and the positive flow that seems best.

    A column with no rate could change for free, so each query lies between those two.
    """
    ends = master.ends
    prices = master.flows.prices
    centre = master.positive_centre()

    # Settle well within the tolerance where the tree is likely to close, and roughly where it is not.
    accuracy = ends.tol / 4 if master.network.n_nodes <= 8 else max(ends.tol / 4, 1e-3)
    cheapest = np.inf
    start_afresh = True
    for number in range(200):
        query = _VERTEX_SHARE * vertex + (1 - _VERTEX_SHARE) * centre
        starts = master.binding_walks()
        if start_afresh:
            starts += master.first_walks(query)
            cheapest = np.inf
        information = min(master.descend_from(starts, query, budget), master.known_information(query), 1e3)
        cost = float(prices @ query) / information
        centre = query / information if cost < cheapest else (query + centre) / 2
        cheapest = min(cheapest, cost)

        vertex = master.solve(query, budget)
        settled = cheapest <= ends.lower.value * (1 + accuracy)
        if ends.closed or budget.is_spent or (settled and start_afresh):
            break
        start_afresh = settled or number in (0, 2, 6)
    return vertex, centre


class TreeRounds:
    """Each round proves what it can for one flow, with a tree that is kept and grows."""

    def __init__(self, master: Master, budget: Budget) -> None:
        self.master = master
        self.network = master.network
        self.ends = master.ends
        self.budget = budget
        flows = master.flows
        t = 4 / np.median(flows.prices)
        self.tree = Tree(self.network, master.groups, t * np.append(flows.interior, master.columns.unit), budget)
        self.guides: deque[list[tuple[Branch, Floats]]] = deque(maxlen=_GUIDE_ROUNDS)
        """For the last few rounds, the obstacles of the leaves that fell short, as rows."""

    def run(self, vertex: Floats, query: Floats) -> None:
        master = self.master
        ends = self.ends
        stalled = 0
        earlier_lower = 0.0
        while not self._is_over() and stalled < _STALLED_ROUNDS:
            width = ends.upper.value - ends.lower.value
            short = self._round(query)
            if self._is_over():
                return
            master.descend_from(master.binding_walks(), 0.9 * vertex + 0.1 * query, self.budget)
            if stalled or ends.lower.value <= earlier_lower * (1 + ends.tol / 10):
                self._polish_worst(short, query)
            earlier_lower = ends.lower.value
            vertex = master.solve(query, self.budget)
            query = self._next_query(query, short)
            stalled = stalled + 1 if ends.upper.value - ends.lower.value > 0.9999 * width else 0

    def _polish_worst(self, short: list[Branch], query: Floats) -> None:
        """A box that falls short of all known rows may hold a confusing MDP that the descent cannot find."""
        if not short or short[0].bound >= self.master.known_information(query) * (1 - self.ends.tol / 4):
            return
        obstacle = short[0].obstacle
        assert obstacle is not None
        for walk in self._walks_from(short[0]):
            self.master.polish(walk, obstacle.information, query, self.budget)

    def _is_over(self) -> bool:
        return self.ends.closed or self.budget.is_spent

    def _round(self, query: Floats) -> list[Branch]:
        """Split the worst leaves, and offer the upper end. It returns the leaves that fall short, the worst first."""
        master = self.master
        tree = self.tree
        cost = cost_of(self.network, query)
        slack, level = self._aim(cost, master.known_information(query))
        task = master.task(query, level)
        order = count()
        short: list[tuple[float, int, Branch]] = []
        stuck = []

        def solve(leaf: Branch) -> None:
            evaluations = leaf.solve(task, finest=slack / 20 / master.groups.size)
            self.budget.spend(25 + evaluations * master.step_work)
            if leaf.bound < task.level:
                heapq.heappush(short, (leaf.bound, next(order), leaf))

        for leaf in tree.leaves:
            if self.budget.is_spent:
                return []
            solve(leaf)
        for splits in range(int(20 + _GROWTH * len(tree.leaves))):
            if not short or short[0][0] >= task.level or self.budget.is_spent:
                break
            leaf = heapq.heappop(short)[2]
            starts = self._walks_from(leaf)
            children = tree.split(leaf)
            self.budget.spend(100)
            if not children and leaf.hopeless is None:
                stuck.append(leaf)
            # The obstacle may be near a true confusing MDP, and then no tree can prove more than that allows.
            if splits < 4 or splits % 16 == 0 or not children:
                information = master.descend_from(starts, query, self.budget)
                task = task._replace(level=min(task.level, information / (1 + slack / 4)))
            for child in children:
                solve(child)

        proved = min(task.level, *(leaf.bound for leaf in tree.leaves))
        if proved > 0 and cost / proved < self.ends.upper.value:
            proof = partial(tree.proof, tree.snapshot(), 1 / proved, master.columns.unit)
            self.ends.offer_upper(Upper(cost / proved, query / proved, proof))
        return [*stuck, *(leaf for _, _, leaf in sorted(short))]

    def _aim(self, cost: float, known: float) -> tuple[float, float]:
        """How wide a bracket to aim for, and the information that a flow of this cost must then be shown to give."""
        ends = self.ends
        lower = ends.lower.value
        width = min(ends.upper.value / lower - 1, 2.0) if lower else 2.0
        slack = max(0.9 * ends.tol, _AMBITION * width)
        wanted = cost / lower / (1 + slack) if lower else 10.0
        return slack, min(wanted, known / (1 + slack / 4))

    def _walks_from(self, leaf: Branch) -> list[Walk]:
        """The policy that is nearest to the leaf's obstacle."""
        assert leaf.obstacle is not None
        network = self.network
        masses = np.bincount(network.source, leaf.obstacle.masses, network.n_nodes)
        node = int(masses.argmax())
        if node not in self.master.ways:
            return []
        visited = masses > 1e-3 * masses.max()
        _, way = self.master.ways[node]
        policy = np.where(visited, best_at_each_node(network, leaf.obstacle.masses), way)
        return [Walk(policy.astype(np.int64), masses * visited, leaf.point.copy())]

    def _next_query(self, query: Floats, short: list[Branch]) -> Floats:
        """A step towards the flow that is cheapest if the leaves' obstacles are rows too."""
        newest = []
        for leaf in short[: 50 + 3 * len(query)]:
            assert leaf.obstacle is not None
            row = self.network.class_totals(leaf.obstacle.information)
            if row @ query > 0:
                newest.append((leaf, row * max(leaf.bound, 0.05) / (row @ query)))
        self.guides.append(newest)
        live = [row for of_round in self.guides for leaf, row in of_round if leaf in self.tree.leaves]
        guides = sparse.csr_array(np.reshape(live, (len(live), len(query))))
        self.budget.spend(lp_work(self.network, len(live)))
        vertex, _ = self.master.flows.solve(sparse.vstack([self.master.rows, guides], format="csr"), query)

        # The flow of the upper end is safe, and is left out only while it is far too dear to learn from.
        upper = self.ends.upper
        is_near = upper.value < 10 * cost_of(self.network, query)
        anchor = (query + upper.rates) / 2 if is_near else query
        return _STEP * vertex + (1 - _STEP) * anchor
