"""The envelope and the paper's relaxations where exploring means travelling: one potential, and flow rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Floats
from del_opt._support.cutoff import OutOfTime
from del_opt.constants.bracket import Bracket
from del_opt.constants.certificate import Certificate
from del_opt.constants.claims import Claim, Kind, Status
from del_opt.constants.proofs.forms import FlowProof, OnePotential
from del_opt.constants.routes.base import Effort
from del_opt.constants.routes.travelling import Travelling, flow_certificate, network_of, remarks_on_regions
from del_opt.constants.separators.travel.budget import DEFAULT_WORK, lp_work
from del_opt.constants.separators.travel.ends import cost_of
from del_opt.constants.separators.travel.flows import FlowProgrammes, balancing_cost
from del_opt.constants.separators.travel.one_potential import best_potential, cheap_cover, flow_programmes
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
        flows = _flows(question, "highs")
        if flows is None:
            return self.single_lifts.programme(question)
        return self._programme_under(flows.network, _potential(flows))

    def _programme_under(self, network: Network, potential: Floats) -> LinearProgramme:
        return replace(self.single_lifts.programme(network.question_under(potential)), flow=network.flow)

    def solve(self, question: Question, effort: Effort) -> Bracket:
        with effort.cutting_off(self.mdp):
            return self._solve(question, effort)

    def _solve(self, question: Question, effort: Effort) -> Bracket:
        flows = _flows(question, effort.backend)
        if flows is None:
            return self.single_lifts.solve(question, effort).with_gap_errors()
        network = flows.network
        potential = _potential(flows)
        programme = self._programme_under(network, potential)

        rates = cheap_cover(flows, programme.weights)
        duals = np.zeros(len(programme.lifted))
        status = Status.SOLVED
        is_least = lp_work(network) <= DEFAULT_WORK
        if is_least:
            try:
                rates, (duals, _) = flows.solve(programme.weights)
            except SolverError:
                is_least = False
            except OutOfTime:
                is_least = False
                status = Status.TIME_LIMIT
        findings = _Findings(network, potential, is_least)
        cost = cost_of(network, rates)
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


def _flows(question: Question, backend: str) -> FlowProgrammes | None:
    network = network_of(question)
    return None if network.homes.has_one_way_home else flow_programmes(network, backend)


def _potential(flows: FlowProgrammes) -> Floats:
    return best_potential(flows) if 8 * lp_work(flows.network) <= DEFAULT_WORK else flows.interior
