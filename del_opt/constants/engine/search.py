"""A whole search: its separators in turn on one master, and how it ended."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, NamedTuple

from del_opt._support.arrays import Floats
from del_opt._support.budget import UNLIMITED, Budget
from del_opt._support.cutoff import OutOfTime
from del_opt._support.progress import progress_bar
from del_opt.constants.claims import Status
from del_opt.constants.engine import work
from del_opt.constants.engine.constrained import master_for
from del_opt.constants.engine.cuts import Cuts
from del_opt.constants.engine.cutting_planes import Separator, cutting_planes
from del_opt.constants.engine.flows import Flows
from del_opt.constants.engine.instance import Instance
from del_opt.constants.engine.master import MasterLP, Upper
from del_opt.constants.engine.warm_start import COLD, WarmStart
from del_opt.constants.figures import outwards
from del_opt.errors import InfeasibleError, InputError, SolverError
from del_opt.formulations.constraints import Constraints
from del_opt.formulations.programme import LinearProgramme
from del_opt.formulations.question import Question

_MORE_EFFORT = (
    "The bracket is as tight as the default effort allows. To narrow it, pass time_limit=SECONDS (--time-limit)."
)

Search = Callable[[MasterLP, Budget], bool]
"""It narrows the master's bounds, and returns whether a larger budget would have let it go on."""


class Options(NamedTuple):
    """How to solve, as `regret_constant` was told."""

    tol: float
    backend: str = "highs"
    budget: Budget = UNLIMITED
    progress: bool | None = False
    constraints: Callable[[Any], Any] | Constraints | None = None
    ray: Floats | None = None
    warm_start: WarmStart = COLD

    def without_deadline(self) -> "Options":
        """For a solve that has no rough answer to give."""
        return self._replace(budget=UNLIMITED)

    def instance(self, question: Question, flows: Flows | None = None) -> Instance:
        instance = Instance(question, self.backend, flows, ray=self.ray)
        instance = replace(instance, warm_start=self.warm_start.for_columns(instance.columns))
        return instance.with_rows_of(self.constraints)


def require_function(constraints: Any) -> None:
    if not (constraints is None or callable(constraints)):
        raise InputError("constraints must be a function of the model, such as lambda model: [model.rate[0, 'a'] <= 3]")


class Outcome(NamedTuple):
    master: MasterLP
    status: Status
    why: str = ""
    """The reason for the status, if the engine knows one: the effort ran out, or a step failed."""

    def if_stalled(self, why: str) -> "Outcome":
        """With this reason, if the search stalled and no step failed."""
        return self._replace(why=self.why or why) if self.status is Status.STALLED else self


def run_search(instance: Instance, options: Options, search: Search) -> Outcome:
    """However the search ends, the master keeps the bounds that it has proved."""
    budget = options.budget
    if instance.has_flow_rows and not budget.has_deadline:
        budget = budget.with_own_work(min(work.DEFAULT_WORK, budget.allowed))
    failure = ""
    is_k = instance.constraints is None and instance.question.objective == "regret"
    with progress_bar("Cutting planes", None, options.progress) as update:
        master = master_for(instance, options.tol, lambda *bounds: update(0, outwards(*bounds, is_k=is_k)))
        try:
            could_go_on = search(master, budget)
        except OutOfTime:
            could_go_on = True
        except KeyboardInterrupt:
            return Outcome(master, Status.INTERRUPTED)
        except SolverError as error:
            could_go_on = budget.has_deadline and budget.is_spent
            failure = f"A step of the search failed: {error}."

    lower = master.lower.from_any_start(instance)
    upper = master.upper.value
    if lower > upper * (1 + 1e-6):
        raise SolverError(
            f"the two bounds contradict each other ({lower:.9g} > {upper:.9g}); the structure's constraints may be "
            "too badly scaled for the solvers"
        )
    if upper - lower <= options.tol * lower:
        return Outcome(master, Status.SOLVED)
    if not could_go_on:
        return Outcome(master, Status.STALLED, failure)
    return (
        Outcome(master, Status.TIME_LIMIT)
        if budget.has_deadline
        else Outcome(master, Status.EFFORT_LIMIT, _MORE_EFFORT)
    )


def run_separator(question: Question, options: Options, make: Callable[[MasterLP, Budget], Separator]) -> Outcome:
    """The search that is one separator's cutting planes, with no flow rows."""
    made: list[Separator] = []

    def search(master: MasterLP, budget: Budget) -> bool:
        made.append(make(master, budget))
        cutting_planes(made[0], budget)
        return budget.is_spent

    outcome = run_search(options.instance(question), options, search)
    return outcome.if_stalled(made[0].why_stalled()) if made else outcome


def solve_whole(instance: Instance, programme: LinearProgramme, options: Options) -> Outcome:
    """The search in which the programme has every row from the start."""

    def search(master: MasterLP, budget: Budget) -> bool:
        master.add(Cuts(programme.weights, programme.lifted, (None,) * len(programme.lifted)))
        master.solve()
        master.offer_upper(Upper.of(instance, master.rates))
        return False

    return run_search(instance, options._replace(progress=False), search)


@contextmanager
def for_upper_bound(master: MasterLP, tol: float | None = None) -> Iterator[MasterLP]:
    """A master for a search among more MDPs than the confusing ones. Only its upper bound holds for `master` too."""
    larger = master_for(master.instance, tol or master.tol, lambda _, upper: master.report(master.lower.value, upper))
    try:
        with suppress(InfeasibleError):
            yield larger
    finally:
        master.offer_upper(larger.incumbent)
