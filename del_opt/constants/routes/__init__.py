"""The ways to K, and the one place where the way is chosen."""

from del_opt.constants.routes.base import Route
from del_opt.constants.routes.closed_form import ClosedForm
from del_opt.constants.routes.communicating import Communicating
from del_opt.constants.routes.convex import ConvexSearch
from del_opt.constants.routes.envelope import Envelope
from del_opt.constants.routes.factored import InTables, TravellingInTables
from del_opt.constants.routes.finite import Finite
from del_opt.constants.routes.identified import IdentifiedSpans
from del_opt.constants.routes.parametric import InParameters
from del_opt.constants.routes.parametric_travel import Curved, TravellingInParameters
from del_opt.constants.routes.partly_parametric import PartlyInParameters
from del_opt.constants.routes.pinsker import Pinsker
from del_opt.constants.routes.stages import SharedStages
from del_opt.constants.routes.travelling_relaxation import TravellingRelaxation
from del_opt.errors import MethodError
from del_opt.formulations.question import Question
from del_opt.model.mdp import MDP
from del_opt.planning.planner import Plan
from del_opt.structures.base import Structure

# The first that serves the method, and applies, is taken.
ROUTES: list[type[Route]] = [
    Curved,
    TravellingInParameters,
    SharedStages,
    TravellingInTables,
    Communicating,
    TravellingRelaxation,
    IdentifiedSpans,
    ClosedForm,
    Finite,
    InTables,
    InParameters,
    PartlyInParameters,
    ConvexSearch,
    Envelope,
    Pinsker,
]


def route_for(structure: Structure, method: str, mdp: MDP, solved: Plan | None = None) -> Route:
    """The route for this method. A learner has no plan to give."""
    for kind in ROUTES:
        route = kind(structure, mdp, solved, method)
        if method in kind.methods and route.applies():
            return route
    raise MethodError(f"the method {method!r} does not apply to {structure.name}")


def route_of(question: Question, method: str) -> Route:
    return route_for(question.structure, method, question.mdp, question.plan)


def single_lift_route(question: Question, method: str = "exact") -> Route:
    """The route whose rows cover lifting one pair above its target, with no flow rows."""
    return route_for(question.structure, method, question.mdp)
