"""Both ends of a certificate on T* (Result 35).

The lower end is weak duality, as for K, with a cost of 1 at every pair. The upper end is the sum of rates that give an
information of 1 against every confusing MDP. Under online sampling they must also be a flow.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from del_opt._support.arrays import Floats, totals_by
from del_opt._support.size_limits import require_within
from del_opt.constants.proofs.balance import balancing_cost, relative_imbalance
from del_opt.constants.proofs.certificate import Certificate
from del_opt.constants.proofs.check import listed_flaws
from del_opt.constants.proofs.constraints import HalfSpace
from del_opt.constants.proofs.network import Network
from del_opt.constants.proofs.samples.bernstein import Range, closed_form, confirmed
from del_opt.constants.proofs.samples.confusing import information_against, witness_flaw
from del_opt.constants.proofs.samples.families import least_in_family
from del_opt.constants.proofs.samples.forms import InformationProof, LiftProof, SampleProof
from del_opt.constants.proofs.samples.lagrangian import Lagrangian, half_space_of
from del_opt.constants.proofs.samples.problem import Problem
from del_opt.constants.proofs.setting import ROUNDING, Setting
from del_opt.constants.proofs.shapes import require, table
from del_opt.constants.proofs.statement import with_constants
from del_opt.constants.proofs.terms import COARSEST
from del_opt.divergences.witness import Witness
from del_opt.divergences.witness_table import information_of, weights_of
from del_opt.errors import InputError, SolverError
from del_opt.model.mdp import MDP
from del_opt.model.validation import FLOAT64
from del_opt.planning.discounted import GREATEST_DISCOUNT, discounted_plan
from del_opt.planning.homes import Homes, regions_of
from del_opt.structures.base import Structure, require_applies
from del_opt.structures.subclasses import in_full


def verdict_on(
    certificate: Certificate, structure: Structure, tol: float, trusted: bool
) -> tuple[str, tuple[str, ...], tuple[str, ...]]:
    """The whole claim in words, what is wrong with it, and what it takes on the certificate's word."""
    proof = certificate.samples
    assert proof is not None
    mdp = certificate.mdp
    if mdp.precision > COARSEST and not trusted:
        mdp = mdp.replace(precision=COARSEST)
    conditions = (f"with the numbers taken to have a precision of only {mdp.precision:.2g}",) * (
        mdp.precision > FLOAT64
    )
    clauses = [
        f"{certificate._bracket} for {' & '.join(map(with_constants, structure.as_parts()))}",
        f"rewards {mdp.reward_model}",
        f"on an MDP with {mdp.n_states} state(s) and {mdp.n_actions} action(s)",
        *[f"with the discount {proof.discount:.10g} and {'online' if proof.is_online else 'generative'} sampling"]
        * (mdp.n_states > 1),
    ]
    claim = ", ".join([*clauses, *conditions])
    if not 0 <= proof.discount <= GREATEST_DISCOUNT:
        return claim, ("its discount is out of range",), conditions
    if certificate.problem is not None or certificate.flow is not None:
        return claim, ("it has parts of a proof on K",), conditions
    try:
        problem = _problem(mdp, in_full(structure), proof)
    except (InputError, SolverError) as error:
        return claim, (str(error),), conditions
    of_lower = listed_flaws(lower_flaws(problem, certificate._held, certificate.lower, proof))
    of_upper = listed_flaws(upper_flaws(problem, certificate.rates.ravel(), certificate.upper, proof, tol))
    return claim, (*of_lower, *of_upper), conditions


def _problem(mdp: MDP, structure: Structure, proof: SampleProof) -> Problem:
    require_within("sample_entries", mdp.available.size * mdp.n_states)
    require_applies(structure, "exact", mdp.reward_model)
    structure.check(mdp)
    problem = Problem(Setting(mdp, structure, discounted_plan(mdp, proof.discount)), proof.discount)
    if not problem.has_one_policy():
        raise InputError("two actions tie for the best at some state, to within rounding")
    if proof.is_online and regions_of(mdp).any():
        raise InputError("online sampling needs an MDP in which every state can reach every other")
    return problem


class _NothingKept(Setting):
    @cached_property
    def homes(self) -> Homes:
        one_region = np.zeros(self.mdp.n_states, int)
        return Homes(kept=np.zeros(self.mdp.available.shape, bool), home=one_region - 1, region=one_region)


def _network(problem: Problem) -> Network:
    """In the terms of K: every pair has the gap 1, none is kept, and each state is a node of its own."""
    setting = problem.setting
    costs = np.where(setting.mdp.available, 1.0, np.inf)
    exact = np.zeros(costs.shape)
    plan = replace(setting.plan, gaps=costs, gap_errors=exact, roundings=exact)
    return Network(_NothingKept(setting.mdp, setting.structure, plan))


def lower_flaws(problem: Problem, witnesses: Sequence[Witness], lower: float, proof: SampleProof) -> Iterator[str]:
    mdp = problem.mdp
    weights = weights_of(witnesses)
    is_sound = True
    for at, witness in enumerate(witnesses):
        if flaw := witness_flaw(problem, witness) if weights[at] >= 0 else "its weight is negative":
            is_sound = False
            yield f"witness {at} proves nothing: {flaw}"
    if not is_sound:
        return

    network = _network(problem)
    costs = network.least_gaps_under(table(proof.duals, mdp.n_states)) if proof.is_online else network.gaps
    overloaded = ~((information_of(mdp, witnesses).T @ weights)[network.columns] <= costs * (1 + ROUNDING))
    if overloaded.any():
        name = mdp.pair_name(network.columns[overloaded.argmax()])
        yield f"the weights are not feasible: they load {name} with more than its cost"
    if not lower <= weights.sum() * (1 + ROUNDING):
        yield f"the weights sum to {weights.sum():.9g}, which is below the lower end"


def upper_flaws(problem: Problem, rates: Floats, upper: float, proof: SampleProof, tol: float) -> Iterator[str]:
    """`rates` is flat over all pairs."""
    if upper == np.inf:
        return
    rates = np.where(problem.mdp.available.ravel(), rates, 0)
    network = _network(problem)
    flow = rates[network.columns]
    if proof.information is None:
        yield "it has no proof of an upper end"
    elif not (rates >= 0).all():
        yield "a rate is negative"
    elif not rates.sum() * (1 - ROUNDING) <= upper:
        yield f"the rates sum to {rates.sum():.9g}, which is above the upper end"
    elif proof.is_online and not (imbalance := relative_imbalance(network, flow)) <= ROUNDING:
        yield f"the rates are not a flow: some state's outflow and inflow differ by {imbalance:.3g}"
    elif proof.is_online and not rates.sum() + balancing_cost(network, flow, proof.links) <= upper * (1 + tol):
        yield "the rates leave some trips unpaid, with which they may sum to more than the upper end"
    else:
        yield from information_flaws(problem, rates, proof.information, tol)


def information_flaws(problem: Problem, rates: Floats, proof: InformationProof, tol: float) -> Iterator[str]:
    for where, shown in _informations(problem, rates, proof, 1 - tol):
        if not shown >= 1 - tol:
            yield f"{where}, the rates are shown to give {shown:.9g} where 1 is needed"


def _informations(
    problem: Problem, rates: Floats, proof: InformationProof, needed: float
) -> Iterator[tuple[str, float]]:
    """A bound for each of some sets, which between them hold every confusing MDP with less than is needed."""
    if not len(problem.rivals):
        return
    if problem.members is not None:
        yield from (("against one member", information_against(problem, each, rates)) for each in problem.members)
        return
    if proof.steps is not None:
        yield "in one box of θ", least_in_family(problem, rates, proof.steps)
        return

    rates = totals_by(problem.law_of, rates, len(rates))
    within = Range.point(problem.mdp.n_states)
    if not problem.is_convex:
        require(proof.enclosure is not None, "it has no enclosure of the policy's value")
        assert proof.enclosure is not None
        within = confirmed(problem, rates, proof.enclosure, needed)
    lifts = defaultdict(list)
    for lift in proof.lifts:
        lifts[lift.pair].append(lift)
    for pair, shown in zip(problem.rivals.tolist(), closed_form(problem, rates, within).tolist(), strict=True):
        if not shown >= needed:
            shown = max(shown, _by_multipliers(problem, rates, within, proof, lifts[pair]))
        yield f"against {problem.mdp.pair_name(pair)}", shown


def _by_multipliers(
    problem: Problem, rates: Floats, within: Range, proof: InformationProof, lifts: list[LiftProof]
) -> float:
    """For one pair: the best of what holds in any structure, and the least over the branches of this one."""

    def shown(lift: LiftProof, half_spaces: Sequence[HalfSpace] = ()) -> float:
        lagrangian = Lagrangian(problem, lift.pair, rates, half_spaces)
        return float(np.fmax(lagrangian.shown_by(lift, within, proof.parents), 0))

    best = max((shown(lift) for lift in lifts if not lift.constraints), default=0.0)
    constrained = [lift for lift in lifts if lift.constraints]
    if not constrained:
        return best
    require(problem.constraints is not None, "the structure has no constraints for its multipliers")
    assert problem.constraints is not None
    branches = problem.constraints.branches(lifts[0].pair, proof.whole_branches)
    by_branch = np.zeros(len(branches))
    for lift in constrained:
        branch = lift.constraints[0].branch
        require(0 <= branch < len(branches), "the structure has no such branch")
        require(all(rows.pair == lift.pair for rows in lift.constraints), "some multipliers are for another pair")
        found = shown(lift, [half_space_of(problem, branches[branch], rows) for rows in lift.constraints])
        by_branch[branch] = max(by_branch[branch], found)
    return max(best, by_branch.min())
