"""The separator of a convex structure, or of a union of them: one cone programme for each pair and convex part.

With f_j(η) the least Σ η KL over Δ_j, rates are feasible if every f_j ≥ 1. Each f_j is concave and homogeneous, so
f_j(Σ θ_k η_k) ≥ Σ θ_k f_j(η_k). The upper bound is therefore the cheapest feasible mix of the rates queried so far
and of single pairs, which the envelope prices. A round solves only the subproblems that may bind at its query.
"""

import os
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

import numpy as np
from joblib import cpu_count
from scipy import sparse

from del_opt._support.arrays import Floats
from del_opt._support.budget import Budget
from del_opt.constants.engine.cuts import Cuts
from del_opt.constants.engine.cutting_planes import VERTEX_SHARE, Separation, Separator
from del_opt.constants.engine.master import MasterLP, Upper
from del_opt.constants.separators.cones.subproblem import Nearest
from del_opt.constants.separators.cones.subproblems import positive_weights, subproblems_of
from del_opt.divergences.witness import Witness
from del_opt.formulations.envelope import envelope_rows
from del_opt.solvers.covering import solve_covering

# After so many subproblems, a long round lets the master see whether it can end.
_CHECKPOINTS = frozenset(round(100 * 1.4**step) for step in range(12))


class ConeSeparator(Separator):
    patience = 8

    def __init__(self, master: MasterLP, budget: Budget) -> None:
        super().__init__(master)
        self.question = question = self.instance.question
        self.costs = self.instance.costs
        lifted, envelope = envelope_rows(question, budget.with_grace())
        self.subproblems = subproblems_of(question, lifted, budget.with_grace())
        pairs = np.array([each.pair for each in self.subproblems], dtype=np.int64)
        self.envelope = envelope[np.searchsorted(lifted, pairs)]
        self.own_columns = np.searchsorted(question.suboptimal, pairs)
        self.queries: list[Floats] = []
        self.information: list[Floats] = []
        """For each query, a lower estimate of every f_j."""
        self._sources: dict[Witness, int] = {}
        """The subproblem of each cut."""

    def start(self, budget: Budget) -> Iterator[Separation]:
        yield Separation(upper=Upper.of(self.instance, self._cheapest_mix(budget)))

    def query(self, budget: Budget) -> Floats:
        master = self.master
        point = master.incumbent.rates
        if master.cuts:
            point = VERTEX_SHARE * master.rates + (1 - VERTEX_SHARE) * point
        return positive_weights(self.question, point, self._looseness / 10)[self.question.suboptimal]

    def separate(self, query: Floats, budget: Budget) -> Iterator[Separation]:
        master = self.master
        weights = np.ones(len(self.question.gaps))
        weights[self.question.suboptimal] = query
        # More information than this would not lower the upper bound.
        enough = min(1.05, float(self.costs @ query) / master.value) if master.value else 1.05
        information, due = self._estimates(weights, enough, budget)
        self.queries.append(query)
        self.information.append(information)

        found: list[Nearest] = []
        try:
            answers = self._solved(due, weights, enough if master.cuts else np.inf, budget)
            for done, (number, nearest) in enumerate(answers):
                information[number] = max(information[number], nearest.lower)
                if nearest.witness is not None:
                    self._sources[nearest.witness] = number
                    found.append(nearest)
                if done in _CHECKPOINTS and done < 0.8 * len(due) and not budget.is_spent:
                    yield from self._findings(found, budget)
                    found = []
        except KeyboardInterrupt:
            yield from self._findings(found, budget)
            raise
        finally:
            answers.close()
        yield from self._findings(found, budget)

    def why_stalled(self) -> str:
        undecided = [each.pair for each in self.subproblems if each.undecided]
        if not undecided:
            return "The cone solver's accuracy allows no more; ask for a larger `tol`."
        return (
            f"{self.question.mdp.pair_name(undecided[0])} can just reach its target, and the solver cannot tell "
            "whether it can pass it. K jumps there, so that pair counts towards the upper end only."
        )

    @property
    def _looseness(self) -> float:
        return max(self.master.accuracy, min(self.master.gap, 1e-2))

    def _estimates(self, weights: Floats, enough: float, budget: Budget) -> tuple[Floats, list[int]]:
        """A lower estimate of every f_j with no solve, and the subproblems for which that is not good enough."""
        query = weights[self.question.suboptimal]
        cuts = self.master.cuts
        self._sources = {witness: self._sources[witness] for witness in cuts.models}
        by_cuts = np.full(len(self.subproblems), np.inf)  # upper estimates
        np.minimum.at(by_cuts, np.array(list(self._sources.values()), dtype=int), cuts.rows @ query)
        wanted = np.minimum(enough, by_cuts * (1 - self._looseness / 4))

        information = self.envelope @ query
        regrets = (self.costs * query)[self.own_columns]
        due = []
        for number in np.argsort(-regrets, kind="stable").tolist():  # If time runs out, the dearest are done.
            if information[number] < enough and not budget.is_spent:
                information[number] = max(information[number], self.subproblems[number].estimate(weights))
            if information[number] < wanted[number]:
                due.append(number)
        return information, due

    def _solved(
        self, due: list[int], weights: Floats, enough: float, budget: Budget
    ) -> Generator[tuple[int, Nearest], None, None]:
        """The subproblems' answers in turn, from a pool of threads. Their work is counted in that order too."""
        in_time = budget.with_own_work()
        context = copy_context()  # which holds the size limits
        accuracy = self.master.accuracy / 3

        def solve(number: int) -> tuple[Nearest, float]:
            subproblem = self.subproblems[number]
            if in_time.is_spent:
                return Nearest(0.0), 0.0
            before = subproblem.work
            nearest = context.copy().run(subproblem.solve, weights, accuracy, enough=enough, budget=in_time)
            return nearest, subproblem.work - before

        # joblib sets OMP_NUM_THREADS in its workers, so a parallel study does not oversubscribe.
        threads = int(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0] or cpu_count())
        pool = ThreadPoolExecutor(max(1, threads))
        try:
            for number, (nearest, work) in zip(due, pool.map(solve, due), strict=True):
                budget.spend(work)
                yield number, nearest
                if budget.is_spent:
                    return
        finally:
            in_time.cancel()
            pool.shutdown(cancel_futures=True)

    def _findings(self, found: list[Nearest], budget: Budget) -> Iterator[Separation]:
        # The last query is feasible alone once it is scaled, which serves where the LP of the mix has had no time.
        least = self.information[-1][self._live].min(initial=1e6)
        if least > 0:
            yield Separation(upper=Upper.of(self.instance, self.queries[-1] / least))
        yield Separation(self._cuts(found), Upper.of(self.instance, self._cheapest_mix(budget)))

    def _cuts(self, found: list[Nearest]) -> Cuts:
        witnesses = [each.witness for each in found if each.witness is not None]
        pairs = np.concatenate([np.zeros(0, int), *(witness.pairs for witness in witnesses)])
        divergences = np.concatenate([np.zeros(0), *(each.divergences for each in found)])
        starts = np.cumsum([0, *(len(witness.pairs) for witness in witnesses)])
        columns = np.searchsorted(self.question.suboptimal, pairs)
        rows = sparse.csr_array((divergences, columns, starts), (len(found), len(self.costs)))
        rows.eliminate_zeros()
        return Cuts.of(self.instance, witnesses, rows)

    @property
    def _live(self) -> np.ndarray:
        return np.flatnonzero([not each.empty for each in self.subproblems])

    def _cheapest_mix(self, budget: Budget) -> Floats:
        live = self._live
        queries = np.reshape(self.queries, (len(self.queries), len(self.costs)))
        information = np.reshape(self.information, (len(queries), len(self.subproblems))).T.clip(max=1e6)
        columns = sparse.hstack([self.envelope, sparse.csr_array(information)], format="csr")[live]
        prices = np.append(self.costs, queries @ self.costs)
        own = None if len(queries) else self.own_columns[live]
        mix = solve_covering(prices, columns, any_gap=True, own=own, budget=budget.with_grace()).rates
        return mix[: len(self.costs)] + mix[len(self.costs) :] @ queries
