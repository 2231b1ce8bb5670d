"""The flow LP on the confusing MDPs found so far, and the local search that finds more."""

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, Ints
from del_opt.constants.separators.travel.boxes import Mixture, Task
from del_opt.constants.separators.travel.budget import Budget, lp_work
from del_opt.constants.separators.travel.descent import Walk, descend
from del_opt.constants.separators.travel.ends import Ends, Lower
from del_opt.constants.separators.travel.flows import FlowProgrammes
from del_opt.constants.separators.travel.loops import Loops, loop_of, rows_of
from del_opt.constants.separators.travel.pieces import Scratch, columns_of
from del_opt.constants.separators.travel.polishing import MOST_LIFTED, polished
from del_opt.formulations.groups import Groups

_IDLE_ROUNDS = 6  # after which a slack row is dropped
_CAP = 3.0  # on one column's information in a descent, as a multiple of the known information


class Master:
    def __init__(
        self, flows: FlowProgrammes, singles: list[Loops], ways: dict[int, tuple[Floats, Ints]], ends: Ends
    ) -> None:
        self.flows = flows
        self.network = network = flows.network
        self.singles = singles
        self.ways = ways
        self.ends = ends

        self.groups = Groups.of(network)
        self.columns = columns_of(network, self.groups)
        self._scratch = Scratch.of(self.columns)
        self._mixture = Mixture.of(self.columns)
        is_tied = network.question.classes() is not None
        self._classes = network.law_classes.astype(np.int64) if is_tied else np.zeros(0, np.int64)
        self.step_work = 6 + 0.4 * len(network.columns) + 0.08 * len(self.columns.atoms) + 3e-4 * network.n_nodes**3
        """That of one evaluation of all pieces, with its linear algebra."""

        self._single_rows = rows_of(network, singles)
        self.rows = self._single_rows
        self._idle: dict[Loops, int] = {}
        """For each loop, the number of rounds for which its row has been slack."""
        self._walks: dict[Loops, Walk] = {}
        """Those of the loops that bind, to descend from again."""
        self._first_walks: dict[int, Walk] = {}

    def task(self, rates: Floats, level: float) -> Task:
        return Task(self.columns, self._scratch, self._mixture, self.network.class_totals(rates), level)

    def known_information(self, rates: Floats) -> float:
        """The least that the rates give against the rows, which is at least the true one."""
        return float((self.rows @ rates).min(initial=np.inf))

    def binding_walks(self) -> list[Walk]:
        return [walk.copy() for walk in self._walks.values()]

    def first_walks(self, query: Floats) -> list[Walk]:
        """For the columns whose single lifts cost the least: the way to the column's node, and the column there."""
        network = self.network
        costs = np.full(len(query), 1e3)
        anchors = np.concatenate([np.zeros(0, int), *(each.anchors for each in self.singles)])
        costs[anchors] = self._single_rows @ query
        costs[network.leaving == 0] += 1e4  # Their single lifts are most often all that there is to find.
        chosen = np.argsort(costs, kind="stable")[: 40 + 4 * network.n_nodes].tolist()
        for column in chosen:
            if column not in self._first_walks and network.source[column] in self.ways:
                self._first_walks[column] = self._first_walk(column)
        return [self._first_walks[column].copy() for column in chosen if column in self._first_walks]

    def _first_walk(self, column: int) -> Walk:
        node = self.network.source[column]
        potential, way = self.ways[node]
        policy = np.where(way < 0, column, way).astype(np.int64)
        masses = np.zeros(len(policy))
        masses[node] = 1
        return Walk(policy, masses, np.append(potential / self.columns.unit, 1.0), is_fresh=True)

    def descend_from(self, starts: list[Walk], query: Floats, budget: Budget) -> float:
        """Descend from each start, add the loops that bite, and return the least information among them."""
        scale = max(1.0, min(self.known_information(query), 100.0))
        task = self.task(query, _CAP * scale)
        found: dict[bytes, tuple[float, int, Walk]] = {}
        for walk in starts:
            if budget.is_spent:
                break
            estimate, anchor, steps = descend(task, self._classes, walk)
            budget.spend(30 + self.step_work + steps * (2 * self.network.n_nodes + 1e-3 * self.network.n_nodes**3))
            # Many starts end in one place.
            route = np.where(walk.masses > 1e-2, walk.policy, -1).tobytes() + np.round(4 * walk.masses).tobytes()
            best_there = found[route][0] if route in found else 1.2 * scale
            if estimate < best_there:
                found[route] = (estimate, anchor, walk._replace(is_fresh=False))

        least = np.inf
        for _, anchor, walk in found.values():
            loop = loop_of(self.network, walk.point[:-1] * self.columns.unit, walk.policy, anchor)
            budget.spend(350 + 0.01 * self.network.question.mdp.kernel.nnz)
            if loop is not None:
                least = min(least, float(task.rates[loop.lifted] @ loop.divergences))
                self._idle[loop] = 0
                self._walks[loop] = walk
        return least

    def polish(self, walk: Walk, divergences: Floats, query: Floats, budget: Budget) -> None:
        """Add the loop that lies near an obstacle with this policy and these divergences, if it lifts few columns."""
        rates = self.network.class_totals(query)
        own = divergences[walk.policy] * (walk.masses > 0)
        paid = own * rates[walk.policy]
        lifted = (own > 1e-2 * own.max()) | (paid > 1e-3 * paid.max())
        if not (0 < lifted.sum() <= MOST_LIFTED and walk.point[-1] > 0):
            return
        start = walk.point[:-1] / walk.point[-1] * self.columns.unit
        loop, evaluations = polished(self.network, rates, walk.policy, lifted, start)
        budget.spend(evaluations * (350 + 0.01 * self.network.question.mdp.kernel.nnz))
        self.add(loop)

    def add(self, loop: Loops | None) -> None:
        if loop is not None:
            self._idle[loop] = 0

    def positive_centre(self) -> Floats:
        """A flow like that of the upper end, with a rate on every column, that costs about the lower end."""
        ends = self.ends
        prices = self.flows.prices
        base = self.flows.base
        centre = ends.upper.rates / (prices @ ends.upper.rates) + 1e-3 * base / (prices @ base)
        return centre * (ends.lower.value or 1e-3 * ends.upper.value)

    def solve(self, near: Floats, budget: Budget) -> Floats:
        """Solve the LP for the lower end, forget the rows that have long been slack, and return its flow."""
        loops = list(self._idle)
        self.rows = sparse.vstack([self._single_rows, rows_of(self.network, loops)], format="csr")
        budget.spend(lp_work(self.network, len(loops)))
        vertex, duals = self.flows.solve(self.rows, near)
        self.ends.offer_lower(Lower((*self.singles, *loops), self.rows, duals))
        for loop, dual in zip(loops, duals.weights[self._single_rows.shape[0] :], strict=True):
            self._idle[loop] = 0 if dual > 0 else self._idle[loop] + 1
            if self._idle[loop]:
                self._walks.pop(loop, None)
            if self._idle[loop] > _IDLE_ROUNDS:
                del self._idle[loop]
        return vertex
