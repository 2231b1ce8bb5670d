"""The searches with flows in θ, and the upper end of a larger structure where they leave the bracket open."""

from del_opt.constants.proofs.forms import Enumeration
from del_opt.constants.separators.parameters.chart import work_of_tangent
from del_opt.constants.separators.parameters.curved import CurvedSearch
from del_opt.constants.separators.parameters.travel import AffineSearch, is_hopeless
from del_opt.constants.separators.travel.budget import Budget
from del_opt.constants.separators.travel.ends import Ends, Upper
from del_opt.constants.separators.travel.flows import FlowProgrammes
from del_opt.constants.separators.travel.one_potential import flow_programmes
from del_opt.constants.separators.travel.split_search import SplitSearch
from del_opt.errors import SolverError
from del_opt.formulations.directions import Directions
from del_opt.formulations.network import Network
from del_opt.structures.parametric import Parametric

_TOO_STIFF = "some states are too hard to reach for double precision; method='partial' needs no flow"


def search_affine(network: Network, directions: Directions, backend: str, ends: Ends, budget: Budget) -> bool:
    """Narrow the ends, and return whether a larger budget would have let it go on."""
    nothing = Upper.of(network, 0 * network.gaps, Enumeration())
    if not directions.size:
        ends.offer_upper(nothing)
        return False
    flows = flow_programmes(network, backend)
    if flows is None:
        if not is_hopeless(network, directions, budget):
            raise SolverError(_TOO_STIFF)
        ends.offer_upper(nothing)
        return False

    could_go_on = AffineSearch(flows, directions, ends, budget.part(0.85)).run()
    if not ends.upper.value <= 1.05 * ends.lower.value:
        _offer_larger(flows, ends, budget)
    return could_go_on


def search_curved(network: Network, structure: Parametric, backend: str, ends: Ends, budget: Budget) -> bool:
    flows = flow_programmes(network, backend)
    if flows is None:
        raise SolverError("some states are too hard to reach for double precision")
    _offer_larger(flows, ends, budget.part(0.2))
    if ends.closed:
        return False
    if not budget.affords(work_of_tangent(network, structure)):
        return True
    CurvedSearch(flows, structure, ends, budget).run()
    return budget.is_spent


def _offer_larger(flows: FlowProgrammes, ends: Ends, budget: Budget) -> None:
    """The upper end for a learner that knows the rest of the structure, but not the form of the laws."""
    larger = Ends(flows.network, ends.tol, lambda _, upper: ends.report(ends.lower.value, upper))
    try:
        SplitSearch(flows.network, flows, larger, budget).run()
    finally:
        ends.offer_upper(larger.upper)
