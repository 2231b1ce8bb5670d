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
from del_opt._support.deadlines import ShouldStop, awaited, never, soon_after
from del_opt._support.progress import progress_bar
from del_opt.constants.bracket import Bracket
from del_opt.constants.claims import Status
from del_opt.constants.figures import outwards
from del_opt.constants.separators.cones.subproblem import Nearest
from del_opt.constants.separators.cones.subproblems import positive_weights, subproblems_of
from del_opt.divergences.witness import Witness
from del_opt.errors import SolverError
from del_opt.formulations.envelope import envelope_rows
from del_opt.formulations.programme import LinearProgramme
from del_opt.formulations.question import Question
from del_opt.solvers.covering import solve_covering

_VERTEX_SHARE = 0.7
_IDLE_ROUNDS = 8  # after which a slack cut is dropped
_STALLED_ROUNDS = 8
# After so many subproblems, a long round looks whether it can end.
_CHECKPOINTS = frozenset(round(100 * 1.4**step) for step in range(12))
_OVERTIME = 0.06  # the share of the time allowed that each of the last two LPs may take on top


@dataclass
class _Cut:
    witness: Witness
    divergences: Floats
    source: int
    """The number of its subproblem."""
    last_used: int
    """The last round in which it had a dual, or the one before it was found."""


class CuttingPlanes:
    def __init__(
        self, question: Question, tol: float, deadline: float, backend: str, is_over: ShouldStop = never
    ) -> None:
        self.question = question
        self.tol = tol
        self.deadline = deadline
        self.backend = backend
        self.costs = question.gaps[question.suboptimal]
        self._grace = _OVERTIME * (deadline - monotonic())
        self._is_over = is_over
        lifted, envelope = envelope_rows(question, soon_after(deadline, is_over=is_over))
        self.subproblems = subproblems_of(question, lifted, soon_after(deadline, is_over=is_over))
        pairs = np.array([each.pair for each in self.subproblems], dtype=np.int64)
        self.envelope = envelope[np.searchsorted(lifted, pairs)]
        self.own_columns = np.searchsorted(question.suboptimal, pairs)
        self.cuts: list[_Cut] = []
        self.queries: list[Floats] = []
        self.information: list[Floats] = []
        """For each query, a lower estimate of every f_j."""
        self.vertex = np.zeros(len(self.costs))
        self.ended = False
        self._work_left = np.inf
        rates = self._inner_rates()
        self.best = Bracket(0.0, float(self.costs @ rates), rates, self._master(), np.zeros(0), ())

    def run(self, progress: bool | None, work: float) -> Bracket:
        """The bracket, once it is within `tol` or the search must end."""
        self._work_left = work
        # joblib sets OMP_NUM_THREADS in its workers, so a parallel study does not oversubscribe.
        threads = int(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0] or cpu_count())
        pool = ThreadPoolExecutor(max(1, threads))
        with progress_bar("Cutting planes", None, progress) as update:
            try:
                status, why = self._search(pool, update)
            except KeyboardInterrupt:
                status = Status.INTERRUPTED
                why = ""
            except SolverError as error:
                status = Status.STALLED
                why = f"A step failed: {error}."
            finally:
                self.ended = True
                pool.shutdown(wait=False, cancel_futures=True)
        found = self.best
        if found.lower > found.upper * (1 + 1e-6):
            raise SolverError(
                f"the two ends contradict each other ({found.lower:.9g} > {found.upper:.9g}): the structure's "
                "constraints are too badly scaled for the cone solver"
            )
        return replace(found, upper=max(found.lower, found.upper), status=status, why=why)

    def _should_stop(self) -> bool:
        return self.ended or monotonic() >= self.deadline

    def _is_closed(self) -> bool:
        return self.best.upper - self.best.lower <= self.tol * self.best.lower

    def _search(self, pool: ThreadPoolExecutor, update: Callable[..., None]) -> tuple[Status, str]:
        widths: list[float] = []

        def report(done: int, count: int) -> None:
            ends = outwards(self.best.lower, self.best.upper)
            update(0, f"Round {len(widths)}: {ends}, subproblem {done} of {count}")

        while not self._is_closed():
            width = self.best.upper - self.best.lower
            if self._should_stop():
                return Status.TIME_LIMIT, ""
            if self._work_left < 0:
                return Status.EFFORT_LIMIT, ""
            if len(widths) >= _STALLED_ROUNDS and width > 0.99 * widths[-_STALLED_ROUNDS]:
                return Status.STALLED, self._why_stalled()
            widths.append(width)
            self._round(pool, report)
        return Status.SOLVED, ""

    def _round(self, pool: ThreadPoolExecutor, report: Callable[[int, int], None]) -> None:
        lower = self.best.lower
        looseness = max(self.tol, min(1 - lower / self.best.upper, 1e-2))
        point = self.best.rates
        is_first = not self.cuts
        if not is_first:
            point = _VERTEX_SHARE * self.vertex + (1 - _VERTEX_SHARE) * point
        weights = positive_weights(self.question, point, looseness / 10)
        query = weights[self.question.suboptimal]
        # More information than this would not lower the upper end.
        enough = min(1.05, float(self.costs @ query) / lower) if lower else 1.05
        information, due = self._estimates(weights, enough, looseness)

        context = copy_context()  # which holds the size limits

        def solve(number: int) -> Nearest:
            if self._should_stop():
                return Nearest(0.0)
            return context.copy().run(
                self.subproblems[number].solve,
                weights,
                self.tol / 3,
                enough=np.inf if is_first else enough,
                should_stop=self._should_stop,
            )

        self.queries.append(query)
        self.information.append(information)
        work_before = [each.work for each in self.subproblems]
        futures = [pool.submit(solve, number) for number in due]
        is_tight = False
        try:
            for done, (number, future) in enumerate(zip(due, futures, strict=True)):
                found = awaited(future, self._should_stop)
                if found is None:
                    break
                information[number] = max(information[number], found.lower)
                if found.witness is not None and found.divergences is not None:
                    self.cuts.append(_Cut(found.witness, found.divergences, number, len(self.queries) - 1))
                report(done + 1, len(due))
                is_tight = False
                self._work_left -= self.subproblems[number].work - work_before[number]
                if self._work_left < 0:
                    break
                if done in _CHECKPOINTS and done < 0.8 * len(due) and not self._should_stop():
                    self._tighten()
                    is_tight = True
                    if self._is_closed() or self._should_stop():
                        break
        except KeyboardInterrupt:
            self.ended = True
            raise
        finally:
            for future in futures:
                future.cancel()
            if not is_tight:
                self._tighten()

    def _estimates(self, weights: Floats, enough: float, looseness: float) -> tuple[Floats, list[int]]:
        """A lower estimate of every f_j with no solve, and the subproblems for which that is not good enough."""
        query = weights[self.question.suboptimal]
        by_cuts = np.full(len(self.subproblems), np.inf)  # upper estimates
        for cut in self.cuts:
            by_cuts[cut.source] = min(by_cuts[cut.source], float(cut.divergences @ weights[cut.witness.pairs]))

        information = self.envelope @ query
        regrets = (self.costs * query)[self.own_columns]
        due = []
        for number in np.argsort(-regrets, kind="stable").tolist():  # If time runs out, the dearest are done.
            if information[number] < enough and not self._should_stop():
                information[number] = max(information[number], self.subproblems[number].estimate(weights))
            if information[number] < min(enough, by_cuts[number] * (1 - looseness / 4)):
                due.append(number)
        return information, due

    def _tighten(self) -> None:
        rates = self._inner_rates()
        if self.costs @ rates < self.best.upper:
            self.best = replace(self.best, upper=float(self.costs @ rates), rates=rates)
        programme = self._master()
        master = programme._cover(self.backend, self._overtime(), any_gap=True)
        self.vertex = master.rates
        if master.lower >= self.best.lower:
            witnesses = tuple(cut.witness for cut in self.cuts)
            self.best = replace(self.best, lower=master.lower, programme=programme, duals=master.duals, cuts=witnesses)
        for cut, dual in zip(self.cuts, master.duals, strict=True):
            if dual > 0:
                cut.last_used = len(self.queries)
        self.cuts = [cut for cut in self.cuts if len(self.queries) - cut.last_used < _IDLE_ROUNDS]

    def _overtime(self) -> ShouldStop:
        return soon_after(self.deadline, self._grace, self._is_over)

    def _master(self) -> LinearProgramme:
        """The LP with one row for each confusing MDP. Its value is at most K."""
        suboptimal = self.question.suboptimal
        lifted = np.array([cut.witness.lifted for cut in self.cuts], dtype=np.int64)
        pairs = np.concatenate([lifted[:0], *(cut.witness.pairs for cut in self.cuts)])
        divergences = np.concatenate([np.zeros(0), *(cut.divergences for cut in self.cuts)])
        starts = np.cumsum([0, *(len(cut.divergences) for cut in self.cuts)])
        rows = sparse.csr_array(
            (divergences, np.searchsorted(suboptimal, pairs), starts), (len(lifted), len(suboptimal))
        )
        rows.eliminate_zeros()
        return LinearProgramme.of(self.question, rows, lifted)

    def _inner_rates(self) -> Floats:
        """The cheapest feasible mix of single pairs and of the queries so far."""
        live = np.flatnonzero([not each.empty for each in self.subproblems])
        queries = np.reshape(self.queries, (len(self.queries), len(self.costs)))
        information = np.reshape(self.information, (len(queries), len(self.subproblems))).T.clip(max=1e6)
        columns = sparse.hstack([self.envelope, sparse.csr_array(information)], format="csr")[live]
        prices = np.append(self.costs, queries @ self.costs)
        own = None if len(queries) else self.own_columns[live]
        mix = solve_covering(prices, columns, any_gap=True, own=own, should_stop=self._overtime()).rates
        mixed = mix[: len(self.costs)] + mix[len(self.costs) :] @ queries
        # The LP may have had no time, and the last query is feasible alone once it is scaled.
        least = information[live, -1].min() if len(queries) and len(live) else 0.0
        return queries[-1] / least if least > 0 and prices[-1] / least < self.costs @ mixed else mixed

    def _why_stalled(self) -> str:
        undecided = [each.pair for each in self.subproblems if each.undecided]
        if not undecided:
            return "The cone solver's accuracy allows no more; ask for a larger `tol`."
        return (
            f"{self.question.mdp.pair_name(undecided[0])} can just reach its target, and the solver cannot tell "
            "whether it can pass it. K jumps there, so that pair counts towards the upper end only."
        )
