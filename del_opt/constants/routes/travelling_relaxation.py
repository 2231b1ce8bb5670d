"""The envelope and the paper's relaxations where exploring means travelling: one potential, and flow rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Floats
from del_opt._support.cutoff import OutOfTime
from del_opt.constants.bracket import Bracket
from del_opt.constants.claims import Claim, Kind, Status
from del_opt.constants.engine.flows import Flows, balancing_cost
from del_opt.constants.engine.instance import Instance
from del_opt.constants.engine.relaxation import solve_relaxation
from del_opt.constants.engine.search import Options, solve_whole
from del_opt.constants.engine.work import DEFAULT_WORK, lp_work
from del_opt.constants.proofs.certificate import Certificate
from del_opt.constants.proofs.forms import FlowProof, OnePotential
from del_opt.constants.routes.travelling import Travelling, flow_certificate, network_of, remarks_on_regions
from del_opt.constants.separators.travel.one_potential import best_potential, cheap_cover
from del_opt.divergences.witness import Witness
from del_opt.errors import SolverError
from del_opt.formulations.network import Network
from del_opt.formulations.programme import LinearProgramme
from del_opt.formulations.question import Question


class _Findings(NamedTuple):
    network: Network
    potential: Floats
    is_least: bool
    """Whether the flow solves the LP, or only meets its rows."""


class TravellingRelaxation(Travelling):
    """Where no flow can prove an upper end, it gives the value of the rows under h, which proves nothing."""

    methods = ("envelope", "pinsker")
    proves_lower = False

    def programme(self, question: Question) -> LinearProgramme:
        flows = _flows(question)
        if flows is None:
            return self.single_lifts.programme(question)
        return self._programme_under(flows.network, _potential(Instance(question, flow_rows=flows)))

    def _programme_under(self, network: Network, potential: Floats) -> LinearProgramme:
        return replace(self.single_lifts.programme(network.question_under(potential)), flow=network.flow)

    def solve(self, question: Question, options: Options) -> Bracket:
        with options.budget.enforced():
            return self._solve(question, options)

    def _solve(self, question: Question, options: Options) -> Bracket:
        flows = _flows(question)
        if flows is None:
            return self.single_lifts.solve(question, options).with_gap_errors()
        network = flows.network
        instance = options.instance(question, flows)
        potential = _potential(instance)
        programme = replace(self._programme_under(network, potential), constraints=instance.constraints)
        if instance.constraints is not None:
            found = Bracket.of_search(solve_whole(instance, programme, options))
            return replace(found, lower=0.0, programme=programme, findings=_Findings(network, potential, True))

        rates = cheap_cover(flows, programme.weights)
        duals = np.zeros(len(programme.lifted))
        status = Status.SOLVED
        is_least = lp_work(network) <= DEFAULT_WORK
        if is_least:
            try:
                rates, (duals, *_) = solve_relaxation(instance, programme.weights, programme.lifted)
            except SolverError:
                is_least = False
            except OutOfTime:
                is_least = False
                status = Status.TIME_LIMIT
        findings = _Findings(network, potential, is_least)
        cost = instance.cost_of(rates)
        upper = cost + balancing_cost(network, rates, cost)
        return Bracket(0.0, upper, rates, programme, duals, status=status, findings=findings)

    def claim(self, question: Question, found: Bracket) -> Claim:
        if found.findings is None:
            return super().claim(question, found)
        remarks = remarks_on_regions(found.findings.network)
        if not found.findings.is_least:
            remarks.append("The flow LP was too large to solve, so the rates meet its rows but are not its cheapest.")
        return Claim(found.upper, 0.0, found.upper, Kind.UPPER_ESTIMATE, tuple(remarks), ())

    def certificate(self, found: Bracket, witnesses: Sequence[Witness], upper: float) -> Certificate:
        if found.findings is None:
            return super().certificate(found, witnesses, upper)
        network, potential, _ = found.findings
        return flow_certificate(network, found, (), 0.0, upper, FlowProof(potential, OnePotential(potential)))


def _flows(question: Question) -> Flows | None:
    flows = Flows(network_of(question))
    return flows if not flows.network.homes.has_one_way_home and flows.exist else None


def _potential(instance: Instance) -> Floats:
    return best_potential(instance) if 8 * lp_work(instance.network) <= DEFAULT_WORK else instance.flows.interior
