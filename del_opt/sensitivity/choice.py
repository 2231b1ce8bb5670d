"""The constant that is differentiated, or the reason why the one that was asked for has no gradient."""

from dataclasses import replace

from del_opt.constants.claims import Status
from del_opt.constants.engine.search import Options
from del_opt.constants.figures import outwards
from del_opt.constants.regret import solved_by
from del_opt.constants.result import RegretConstant
from del_opt.constants.routes import Communicating, InTables, SharedStages, TravellingRelaxation, route_of
from del_opt.constants.routes.base import Route
from del_opt.errors import MethodError, SolverError
from del_opt.formulations.question import Question
from del_opt.sensitivity.partials import lipschitz_in
from del_opt.structures.subclasses import in_full

WIDEST = 1e-4  # relative: a bracket on the tight constant that is no wider gives a gradient, whatever `tol` is
_AWAY = (
    "optimal play leaves some states behind. {} `sweep` shows how the value moves, and method='partial' gives the "
    "gradient of the partial bound, which is not K."
)


def constant_to_differentiate(question: Question, method: str, options: Options) -> tuple[RegretConstant, str]:
    """The result, and a warning if only its lower end can be differentiated."""
    route = route_of(question, method)
    if isinstance(route, TravellingRelaxation):
        raise MethodError(_AWAY.format(f"The method {method!r} has no gradient here."))
    if not isinstance(route, Communicating):
        return _solved(route, question, options), ""

    if isinstance(route, SharedStages):
        tight = _tight_constant(route, question, options)
        return tight, "" if tight.status is Status.SOLVED else _about_lower_end(tight)
    if lipschitz_in(question) is not None:
        raise MethodError(_AWAY.format("K has a gradient here only without a Lipschitz structure."))
    if question.targets.laws.reward_form is None:
        raise MethodError(_AWAY.format("K has a gradient here only for Bernoulli, Gaussian or Poisson rewards."))
    tight = _tight_constant(route, question, options)
    if tight.status is not Status.SOLVED:
        raise SolverError(_AWAY.format(_about_open_bracket(tight)))
    return tight, ""


def constant_in_tables(question: Question, method: str, options: Options) -> RegretConstant:
    """The result of the search in the tables, which keeps its cuts even where a closed form would do."""
    structure = in_full(question.stated)
    if structure.members(question.mdp) is not None or structure.classes(*question.mdp.available.shape) is not None:
        raise MethodError(f"gradient does not cover {structure.name}; `sweep` along a path inside it instead")
    if method == "exact" and not question.plan.recurrent.all():
        raise MethodError(_AWAY.format("K has no gradient here under Factored."))
    question = replace(question, structure=structure).within_reach
    return _solved(InTables(question.structure, question.mdp, question.plan, method), question, options)


def _tight_constant(route: Route, question: Question, options: Options) -> RegretConstant:
    """To `WIDEST` first: a search that aims at a smaller `tol` can run out of effort before it gets that far."""
    rough = _uninterrupted(route, question, options._replace(tol=max(options.tol, WIDEST)))
    if rough.status is not Status.SOLVED or rough.upper - rough.lower <= options.tol * rough.lower:
        return rough
    fine = _uninterrupted(route, question, options)
    return fine if fine.status is Status.SOLVED else rough


def _uninterrupted(route: Route, question: Question, options: Options) -> RegretConstant:
    result = solved_by(route, question, options)
    if result.status is Status.INTERRUPTED:
        raise KeyboardInterrupt
    return result


def _solved(route: Route, question: Question, options: Options) -> RegretConstant:
    result = _uninterrupted(route, question, options)
    if result.status is not Status.SOLVED:
        larger = "`tol` or `time_limit`" if result.status is Status.TIME_LIMIT else "`tol`"
        raise SolverError(f"K was not found to `tol`, so its duals give no gradient; try a larger {larger}")
    return result


def _about_lower_end(tight: RegretConstant) -> str:
    return (
        f"This is the gradient of the lower end of {outwards(tight.lower, tight.upper)}. It is that of K unless the "
        "search has missed a confusing model."
    )


def _about_open_bracket(tight: RegretConstant) -> str:
    remedy = "a larger `time_limit`, in seconds, may close it"
    if tight.status is Status.STALLED:
        remedy = "the notes of `regret_constant` say why"
    return f"The bracket {outwards(tight.lower, tight.upper)} stayed too wide for a gradient; {remedy}."
