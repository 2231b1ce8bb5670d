"""The separator that branches on the flows of confusing policies, for a structure that splits.

Each round proves what it can for one query, with a tree that is kept and grows. Where a box falls short, the local
search starts from its obstacle, which finds the confusing MDPs that it had missed.
"""

from collections import deque
from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats
from del_opt._support.budget import Budget
from del_opt.constants.engine.branch_and_bound import Branching, Node, branch_and_bound
from del_opt.constants.engine.cutting_planes import Separation, Separator
from del_opt.constants.engine.master import Upper
from del_opt.constants.engine.stopping import best_at_each_node
from del_opt.constants.engine.work import lp_work
from del_opt.constants.separators.travel.descent import Iterate
from del_opt.constants.separators.travel.local_search import LocalSearch
from del_opt.constants.separators.travel.tree import FlowBox, FlowTree

_STEP = 0.5  # the share of the LP's flow in the next query
_AMBITION = 0.4  # the share of the bracket's width that one round tries to leave
_GROWTH = 0.3  # of the number of leaves, in one round
_GUIDE_ROUNDS = 4


class FlowBranching(Separator):
    patience = 25
    least_progress = 1e-4

    def __init__(self, search: LocalSearch, first_query: Floats, budget: Budget) -> None:
        super().__init__(search.master)
        self.search = search
        self.network = search.network
        flows = self.instance.flows
        t = 4 / np.median(flows.prices)
        self.tree = FlowTree(self.network, search.groups, t * np.append(flows.interior, search.columns.unit), budget)
        self._query = first_query
        self._short: list[Node[FlowBox]] | None = None
        """The leaves that fell short in the last round, the worst first."""
        self._guides: deque[list[tuple[Node[FlowBox], Floats]]] = deque(maxlen=_GUIDE_ROUNDS)
        """For the last few rounds, their obstacles as rows."""
        self._earlier_lower = 0.0
        self._flat_rounds = 0
        """For how many rounds the lower bound has not risen."""
        self._last_work = 0.0

    def query(self, budget: Budget) -> Floats:
        """A step towards the flow that is cheapest if the leaves' obstacles are rows too."""
        query = self._query
        if self._short is None:
            return query
        newest = []
        for leaf in self._short[: 50 + 3 * len(query)]:
            assert leaf.box.obstacle is not None
            row = self.network.class_totals(leaf.box.obstacle.information)
            if row @ query > 0:
                newest.append((leaf, row * max(leaf.bound, 0.05) / (row @ query)))
        self._guides.append(newest)
        live = [row for of_round in self._guides for leaf, row in of_round if leaf in self.tree.leaves]
        guides = sparse.csr_array(np.reshape(live, (len(live), len(query))))
        budget.spend(lp_work(self.network, len(live)))
        vertex = self.master.cheapest(sparse.vstack([self.master.cuts.rows, guides], format="csr"), query)

        # The flow of the upper bound is safe, and is left out only while it is far too dear to learn from.
        upper = self.master.upper
        is_near = upper.value < 10 * self.instance.cost_of(query)
        anchor = (query + upper.rates) / 2 if is_near else query
        return _STEP * vertex + (1 - _STEP) * anchor

    def separate(self, query: Floats, budget: Budget) -> Iterator[Separation]:
        master = self.master
        search = self.search
        tree = self.tree
        self._query = query
        cost = self.instance.cost_of(query)
        branching = _Round(search, tree, query, *self._aim(cost, master.least_information(query)), budget)
        # A new query must bound every leaf again, so the last of the budget is better spent on this one.
        most_splits = int(20 + _GROWTH * len(tree.leaves)) if budget.affords(2.5 * self._last_work) else np.inf
        before = budget.spent
        self._short = branch_and_bound(tree, branching, budget, most_splits)
        self._last_work = budget.spent - before
        proved = min(branching.level, tree.bound)
        if proved > 0 and cost / proved < master.upper.value:
            proof = partial(tree.proof, tree.snapshot(), 1 / proved, search.columns.unit)
            yield Separation(upper=Upper(cost / proved, query / proved, proof))

        is_flat = master.lower.value <= self._earlier_lower * (1 + master.tol / 10)
        self._flat_rounds = self._flat_rounds + 1 if is_flat else 0
        if not budget.is_spent:
            search.descend_from(search.binding_starts(), 0.9 * master.rates + 0.1 * query, budget)
            if self._short and self._flat_rounds.bit_count() == 1:  # It is slow, so ever more seldom.
                self._polish(self._short[0], query, budget)
        self._earlier_lower = master.lower.value
        yield Separation(search.take_cuts())

    def _aim(self, cost: float, known: float) -> tuple[float, float]:
        """How wide a bracket to aim for, and the information that a flow of this cost must then be shown to give."""
        master = self.master
        width = 2.0 if master.gap > 2 / 3 else master.gap / (1 - master.gap)
        slack = max(0.9 * master.accuracy, _AMBITION * width)
        wanted = cost / master.value / (1 + slack) if master.value else 10.0
        return slack, min(wanted, known / (1 + slack / 4))

    def _polish(self, leaf: Node[FlowBox], query: Floats, budget: Budget) -> None:
        """A box that falls short of all known rows may hold a confusing MDP that the descent cannot find."""
        if leaf.bound < self.master.least_information(query) * (1 - self.master.accuracy / 4):
            assert leaf.box.obstacle is not None
            for start in _starts_in(leaf.box, self.search):
                self.search.polish(start, leaf.box.obstacle.information, query, budget)


class _Round(Branching[FlowBox]):
    def __init__(
        self, search: LocalSearch, tree: FlowTree, query: Floats, slack: float, level: float, budget: Budget
    ) -> None:
        self.search = search
        self.tree = tree
        self.query = query
        self.slack = slack
        self.level = level
        self.budget = budget
        self._task = search.task(query, level)
        self._n_splits = 0

    def bound(self, box: FlowBox) -> float:
        bound, evaluations = box.bound(self._task, finest=self.slack / 20 / self.search.groups.size)
        self.budget.spend(25 + evaluations * self.search.step_work)
        return bound

    def branch(self, leaf: Node[FlowBox]) -> list[FlowBox]:
        starts = _starts_in(leaf.box, self.search)
        parts = self.tree.split(leaf)
        self.budget.spend(100)
        # The obstacle may be near a true confusing MDP, and then no tree can prove more than that allows.
        if self._n_splits < 4 or self._n_splits % 16 == 0 or not parts:
            information = self.search.descend_from(starts, self.query, self.budget)
            self.level = min(self.level, information / (1 + self.slack / 4))
            self._task = self._task._replace(level=self.level)
        self._n_splits += 1
        return parts


def _starts_in(box: FlowBox, search: LocalSearch) -> list[Iterate]:
    """The policy that is nearest to the box's obstacle."""
    assert box.obstacle is not None
    network = search.network
    masses = np.bincount(network.source, box.obstacle.masses, network.n_nodes)
    node = int(masses.argmax())
    if node not in search.ways:
        return []
    visited = masses > 1e-3 * masses.max()
    _, way = search.ways[node]
    policy = np.where(visited, best_at_each_node(network, box.obstacle.masses), way)
    return [Iterate(policy.astype(np.int64), masses * visited, box.point.copy())]
