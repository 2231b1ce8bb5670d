"""The two ends of a certificate for the tight constant."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from del_opt._support.arrays import Floats, entry_rows, totals_by
from del_opt.constants.engine.flows import balancing_cost
from del_opt.constants.proofs.forms import BoxTree, FlowProof, OnePotential, ShareTrees
from del_opt.constants.vetting import policy_flaws
from del_opt.divergences.witness import Witness
from del_opt.formulations.closed_form import closed_form_programme
from del_opt.formulations.envelope import envelope_programme
from del_opt.formulations.members import confusing_members
from del_opt.formulations.network import Network
from del_opt.formulations.question import Question
from del_opt.structures.in_parameters import is_in_parameters

_ROUNDING = 1e-9

# Given the question under a potential and flat rates: what is wrong with them against single lifts.
SingleLiftCheck = Callable[[Question, Floats], Iterable[str]]


def lower_flaws(network: Network, witnesses: Sequence[Witness], proof: FlowProof, lower: float) -> Iterator[str]:
    """Weak duality: under the proof's potential, the weighted KLs load no column with more than its gap."""
    question = network.question
    if len(proof.duals) != network.n_nodes:
        yield "the duals of the flow rows are not one for each node"
        return
    flaws = policy_flaws(network, witnesses)
    flaws = [
        flaw if each.weight >= 0 else "its weight is negative" for each, flaw in zip(witnesses, flaws, strict=True)
    ]
    yield from (f"witness {at} proves nothing: {flaw}" for at, flaw in enumerate(flaws) if flaw)
    sound = [each for each, flaw in zip(witnesses, flaws, strict=True) if not flaw]
    weights = np.array([each.weight for each in sound])
    information = network.information(sound)
    loads = information.T @ weights

    # A witness counts for a region if it changes nothing outside it.
    rows = entry_rows(information.indptr)
    touched = np.unique(rows * network.homes.n_regions + network.region[network.source[information.indices]])
    rows, regions = np.divmod(touched, network.homes.n_regions)
    totals = totals_by(regions, weights[rows] * (np.bincount(rows)[rows] == 1), network.homes.n_regions)

    gaps = network.gaps_under(proof.duals) - network.errors_under(proof.duals)
    overloaded = ~(loads <= gaps * (1 + _ROUNDING))
    if overloaded.any():
        name = question.mdp.pair_name(network.columns[overloaded.argmax()])
        yield f"the weights are not feasible: they load {name} with more than its gap"
    # Play may start in any region, and then pays only for that one.
    if not any(flaws) and not lower <= totals.min() * (1 + _ROUNDING):
        yield f"the weights sum to {totals.min():.9g}, which is below the lower end"


def upper_flaws(
    network: Network, table: Floats, proof: FlowProof, upper: float, tol: float, single_lifts: SingleLiftCheck
) -> Iterator[str]:
    """The rates are a flow that costs no more than the end, and gives an information of 1."""
    rates = table.ravel()[network.columns]
    cost = float(rates @ network.gaps)
    if proof.upper is None or network.homes.has_one_way_home:
        yield "it has no proof of an upper end"
    elif not (rates >= 0).all():
        yield "a rate is negative"
    elif not network.imbalance(rates) <= _ROUNDING:
        yield f"the rates are not a flow: some state's outflow and inflow differ by {network.imbalance(rates):.3g}"
    elif not cost * (1 - _ROUNDING) <= upper:
        yield f"the rates cost {cost:.9g}, which is above the upper end"
    elif not (balanced := cost + balancing_cost(network, rates, cost)) <= upper * (1 + tol):
        yield f"the rates leave some trips unpaid: with those they may cost {balanced:.9g}, above the upper end"
    elif isinstance(proof.upper, BoxTree):
        from del_opt.constants.proofs.boxes import box_flaws

        yield from box_flaws(network, rates, proof.upper, tol)
    elif isinstance(proof.upper, ShareTrees):
        from del_opt.constants.proofs.shares import share_flaws

        yield from share_flaws(network, rates, proof.upper, tol)
    elif isinstance(proof.upper, OnePotential):
        yield from _potential_flaws(network, rates, proof.upper.potential, tol, single_lifts)
    elif _is_in_theta(network):
        from del_opt.constants.proofs.parameters import parameter_flaws

        yield from parameter_flaws(network, rates, proof.upper, tol)
    else:
        yield from _member_flaws(network, rates, tol)


def _is_in_theta(network: Network) -> bool:
    return network.homes.n_regions == 1 and is_in_parameters(network.question.structure, network.question.mdp)


def _potential_flaws(
    network: Network, rates: Floats, potential: Floats, tol: float, single_lifts: SingleLiftCheck
) -> Iterator[str]:
    # A potential far larger than the gaps would hide them in its rounding.
    if len(potential) != network.n_nodes:
        yield "the potential is not one number for each node"
        return
    if network.cannot_pass(potential).all():
        return
    if not network.is_interior(potential):
        yield "some pair has no gap under the potential"
        return
    question = network.question_under(potential)
    if (closed_form_programme(question).weights @ rates >= 1 - tol).all():
        return
    if _is_in_theta(network):
        from del_opt.constants.proofs.parameters import parameter_flaws

        yield from parameter_flaws(network, rates, OnePotential(potential), tol)
        return
    if not question.structure.splits and (envelope_programme(question).weights @ rates >= 1 - tol).all():
        return
    if network.homes.dropped.any():  # The cone programmes would charge for the dropped pairs.
        yield "under the potential, the rates do not guard against every lift"
        return
    yield from single_lifts(question, network.flat(rates))


def _member_flaws(network: Network, rates: Floats, tol: float) -> Iterator[str]:
    question = network.question
    members = question.structure.members(question.mdp)
    if members is None:
        from del_opt.constants.proofs.cycles import cycle_flaws

        yield from cycle_flaws(network, rates, tol)
        return
    for member in confusing_members(network, members):
        given = member.information(question.mdp, network.columns) @ rates
        if not given >= 1 - tol:
            yield f"against one member, the rates give {given:.9g} where 1 is needed"
