"""The multipliers of a certificate's upper end, by the solvers that suit its structure."""

from dataclasses import replace

import numpy as np

from del_opt._support.arrays import Floats
from del_opt.constants.engine.flows import positive_flow
from del_opt.constants.proofs.balance import balancing_cost
from del_opt.constants.proofs.certificate import Certificate
from del_opt.constants.proofs.check import DEFAULT_TOL, Check
from del_opt.constants.proofs.forms import Enumeration, OnePotential
from del_opt.constants.proofs.lifts import Lifts, lifts_of, unsettled
from del_opt.constants.proofs.multipliers import Multipliers
from del_opt.constants.proofs.setting import Setting
from del_opt.constants.proofs.shapes import Damaged
from del_opt.constants.proofs.upper import leaves_every_gap
from del_opt.constants.provers.half_spaces import with_half_spaces
from del_opt.constants.provers.planes import lifts_in_parameters
from del_opt.constants.provers.rounding import rounded_witnesses
from del_opt.constants.provers.step_boxes import boxes_in_parameters
from del_opt.constants.provers.table_trees import trees_for
from del_opt.constants.vetting import restated
from del_opt.episodic.factored_structure import is_solved_in_tables
from del_opt.errors import SolverError
from del_opt.formulations.network import Network
from del_opt.formulations.question import Question
from del_opt.structures.in_parameters import is_in_parameters, is_partly_in_parameters


def with_multipliers(certificate: Certificate, question: Question) -> Certificate:
    check = Check(certificate, restated(question).setting, DEFAULT_TOL)
    witnesses = certificate._held
    if certificate.flow is None:
        witnesses = rounded_witnesses(check.network.setting, witnesses)
    return replace(certificate, witnesses=witnesses, multipliers=multipliers_for(check))


def multipliers_for(check: Check) -> Multipliers:
    """As many as can be found. Where the claim is false, they prove too little."""
    try:
        with np.errstate(all="ignore"):  # The rates may be anyone's.
            return _multipliers(check)
    except (SolverError, Damaged):
        return Multipliers()


def _multipliers(check: Check) -> Multipliers:
    network = check.network
    setting = network.setting
    flow = check.certificate.flow
    rates = check.rates
    found = Multipliers()
    if check.certificate.upper == np.inf or not ((rates >= 0).all() and np.isfinite(rates @ network.gaps)):
        return found
    if flow is None:
        needs_none = setting.structure.splits or not setting.plan.recurrent.all()
        return found if needs_none else _against_lifts(lifts_of(network, rates, None, check.tol), found)

    found = found._replace(links=_links(check))
    if isinstance(flow.upper, Enumeration) and is_in_parameters(setting.structure, setting.mdp):
        return found._replace(parameters=boxes_in_parameters(network, _network(setting), rates, check.tol))
    if isinstance(flow.upper, OnePotential) and not setting.structure.splits:
        potential = flow.upper.potential
        is_usable = len(potential) == network.n_nodes and leaves_every_gap(network, potential)
        if is_usable and not network.cannot_pass(potential).all():
            return _against_lifts(lifts_of(network, rates, potential, check.tol), found)
    return found


def _against_lifts(lifts: Lifts, found: Multipliers) -> Multipliers:
    setting = lifts.setting
    structure = setting.structure
    mdp = setting.mdp
    if not len(lifts.pairs):
        return found
    question = _question(setting)
    if is_solved_in_tables(structure, mdp):
        return found._replace(tables=trees_for(lifts, question))
    if is_in_parameters(structure, mdp):
        return found._replace(parameters=lifts_in_parameters(lifts, question))
    if is_partly_in_parameters(structure, mdp):
        found = found._replace(parameters=lifts_in_parameters(lifts, question))
        lifts = unsettled(lifts, found)
    if structure.members(mdp) is not None or mdp.reward_model.form is None or not setting.plan.recurrent.all():
        return found
    return with_half_spaces(found, lifts, question)


def _links(check: Check) -> Floats:
    """A positive flow, if the bound on the cost of balancing needs one."""
    none = np.zeros(0)
    cost = check.rates @ check.network.gaps
    if cost + balancing_cost(check.network, check.rates, none) <= check.certificate.upper * (1 + check.tol / 100):
        return none
    flow = positive_flow(_network(check.network.setting))
    return none if flow is None else flow


def _question(setting: Setting) -> Question:
    return Question(setting.mdp, setting.structure, setting.plan, setting.structure)


def _network(setting: Setting) -> Network:
    return Network.of(_question(setting), setting.homes)
