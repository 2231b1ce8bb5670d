"""The exact constant of a convex structure, or a union of them, by cutting planes.

With f_j(η) the least Σ η KL over Δ_j, K is the least cost of rates with every f_j ≥ 1. Two LPs bracket it:

- the master LP has one row for each confusing MDP met, and its value is at most K;
- f_j is concave and homogeneous, so f_j(Σ θ_k η_k) ≥ Σ θ_k f_j(η_k). The inner LP mixes the rates queried so
  far with single pairs, which the envelope prices. Its solution is feasible, and its value is at least K.

Each round queries a point between the two solutions, and solves only the subproblems that may bind there.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass, replace
from time import monotonic

import numpy as np
from joblib import cpu_count
from scipy import sparse

from del_opt._support.arrays import Floats
from del_opt._support.progress import progress_bar
from del_opt.constants.bracket import Bracket, master_programme
from del_opt.constants.claims import Status, outwards
from del_opt.constants.search.subproblem import Nearest, Subproblem, positive_weights, subproblems_of
from del_opt.errors import SolverError
from del_opt.formulations.envelope import envelope_rows
from del_opt.formulations.question import Question
from del_opt.formulations.witness import Witness
from del_opt.solvers.covering import solve_covering

_VERTEX_SHARE = 0.7
_IDLE_ROUNDS = 8  # after which a slack cut is dropped
_STALLED_ROUNDS = 8


@dataclass
class _Cut:
    witness: Witness
    row: Floats
    source: Subproblem
    idle: int = 0


class CuttingPlanes:
    def __init__(self, question: Question, tol: float, deadline: float, backend: str) -> None:
        self.question = question
        self.tol = tol
        self.deadline = deadline
        self.backend = backend
        self.costs = question.gaps[question.suboptimal]
        lifted, envelope = envelope_rows(question)
        self.subproblems = subproblems_of(question, lifted)
        self.envelope = envelope[np.searchsorted(lifted, [each.pair for each in self.subproblems])]
        self.cuts: list[_Cut] = []
        self.queries: list[Floats] = []
        self.information: list[Floats] = []
        """For each query, a lower estimate of every f_j."""
        self.vertex = np.zeros(len(self.costs))
        self.interrupted = False
        rates = self._inner_rates()
        self.best = Bracket(0.0, float(self.costs @ rates), rates, master_programme(question, [], []), np.zeros(0), ())

    def run(self, progress: bool | None) -> Bracket:
        """The bracket, once it is within `tol` or the search must end."""
        # joblib sets OMP_NUM_THREADS in its workers, so a parallel study does not oversubscribe.
        threads = int(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0] or cpu_count())
        with ThreadPoolExecutor(max(1, threads)) as pool, progress_bar("Cutting planes", None, progress) as update:
            try:
                status, why = self._search(pool, update)
            except KeyboardInterrupt:
                self.interrupted = True
                status = Status.INTERRUPTED
                why = ""
            except SolverError as error:
                status = Status.STALLED
                why = f"A step failed: {error}."
        found = self.best
        if found.lower > found.upper * (1 + 1e-6):
            raise SolverError(
                f"the two ends contradict each other ({found.lower:.9g} > {found.upper:.9g}): the structure's "
                "constraints are too badly scaled for the cone solver"
            )
        return replace(found, upper=max(found.lower, found.upper), status=status, why=why)

    def _should_stop(self) -> bool:
        return self.interrupted or monotonic() >= self.deadline

    def _search(self, pool: ThreadPoolExecutor, update: Callable[..., None]) -> tuple[Status, str]:
        widths: list[float] = []

        def report(done: int, count: int) -> None:
            ends = outwards(self.best.lower, self.best.upper)
            update(0, f"Round {len(widths)}: {ends}, subproblem {done} of {count}")

        while (width := self.best.upper - self.best.lower) > self.tol * self.best.lower:
            if self._should_stop():
                return Status.TIME_LIMIT, ""
            if len(widths) >= _STALLED_ROUNDS and width > 0.99 * widths[-_STALLED_ROUNDS]:
                return Status.STALLED, self._why_stalled()
            widths.append(width)
            self._round(pool, report)
        return Status.SOLVED, ""

    def _round(self, pool: ThreadPoolExecutor, report: Callable[[int, int], None]) -> None:
        lower = self.best.lower
        looseness = max(self.tol, min(1 - lower / self.best.upper, 1e-2))
        point = self.best.rates
        if self.cuts:
            point = _VERTEX_SHARE * self.vertex + (1 - _VERTEX_SHARE) * point
        weights = positive_weights(self.question, point, looseness / 10)
        query = weights[self.question.suboptimal]
        # More information than this would not lower the upper end.
        enough = min(1.05, float(self.costs @ query) / lower) if lower else 1.05
        information, due = self._estimates(weights, enough, looseness)

        context = copy_context()  # which holds the size limits

        def solve(number: int) -> Nearest:
            return context.copy().run(
                self.subproblems[number].solve,
                weights,
                self.tol / 3,
                enough=enough if self.cuts else np.inf,
                should_stop=self._should_stop,
            )

        new_cuts = []
        try:
            for done, (number, found) in enumerate(zip(due, pool.map(solve, due), strict=True)):
                information[number] = max(information[number], found.lower)
                if found.witness is not None:
                    row = found.witness.information(self.question)
                    new_cuts.append(_Cut(found.witness, row, self.subproblems[number]))
                report(done + 1, len(due))
        except KeyboardInterrupt:
            self.interrupted = True
            raise
        finally:
            self.cuts += new_cuts
            self.queries.append(query)
            self.information.append(np.minimum(information, 1e6))
            self._tighten()

    def _estimates(self, weights: Floats, enough: float, looseness: float) -> tuple[Floats, list[int]]:
        """A lower estimate of every f_j with no solve, and the subproblems for which that is not good enough."""
        query = weights[self.question.suboptimal]
        by_cuts = dict.fromkeys(self.subproblems, np.inf)  # upper estimates
        for cut in self.cuts:
            by_cuts[cut.source] = min(by_cuts[cut.source], float(cut.row @ query))

        information = self.envelope @ query
        due = []
        for number, subproblem in enumerate(self.subproblems):
            if information[number] < enough:
                information[number] = max(information[number], subproblem.estimate(weights))
            if information[number] < min(enough, by_cuts[subproblem] * (1 - looseness / 4)):
                due.append(number)
        return information, due

    def _tighten(self) -> None:
        rates = self._inner_rates()
        if self.costs @ rates < self.best.upper:
            self.best = replace(self.best, upper=float(self.costs @ rates), rates=rates)
        witnesses = [cut.witness for cut in self.cuts]
        programme = master_programme(self.question, witnesses, [cut.row for cut in self.cuts])
        master = solve_covering(self.costs, programme.weights, self.backend, any_gap=True)
        self.vertex = master.rates
        if master.lower >= self.best.lower:
            self.best = replace(
                self.best, lower=master.lower, programme=programme, duals=master.duals, cuts=tuple(witnesses)
            )
        for cut, dual in zip(self.cuts, master.duals, strict=True):
            cut.idle = 0 if dual > 0 else cut.idle + 1
        self.cuts = [cut for cut in self.cuts if cut.idle < _IDLE_ROUNDS]

    def _inner_rates(self) -> Floats:
        """The cheapest feasible mix of single pairs and of the queries so far."""
        live = [not each.empty for each in self.subproblems]
        queries = np.reshape(self.queries, (len(self.queries), len(self.costs)))
        columns = np.column_stack([self.envelope, *self.information])[live]
        prices = np.append(self.costs, queries @ self.costs)
        mix = solve_covering(prices, sparse.csr_array(columns), any_gap=True).rates
        return mix[: len(self.costs)] + mix[len(self.costs) :] @ queries

    def _why_stalled(self) -> str:
        undecided = [each.pair for each in self.subproblems if each.room == 0 and not each.empty]
        if not undecided:
            return "The cone solver's accuracy allows no more; ask for a larger `tol`."
        return (
            f"{self.question.mdp.pair_name(undecided[0])} can just reach its target, and the solver cannot tell "
            "whether it can pass it. K jumps there, so that pair counts towards the upper end only."
        )
