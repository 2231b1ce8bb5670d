"""The tight constant of an MDP in which optimal play leaves some states behind.

    K = min Σ η δ   over η ≥ 0 on the pairs outside X,   subject to
        flow:         as much leaves each away state, and each home, as enters it
        information:  Σ η KL ≥ 1 for each ψ in Φ that equals φ on X and has a gain above g.

X holds the pairs that optimal play can use for ever. `constants/travel/` has the search.
"""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from del_opt._support.arrays import Floats
from del_opt._support.cutoff import OutOfTime
from del_opt._support.size_limits import require_within
from del_opt.constants.bracket import Bracket
from del_opt.constants.certificate import Certificate
from del_opt.constants.claims import Claim, Kind, Status
from del_opt.constants.proofs.forms import FlowProof, UpperProof
from del_opt.constants.routes.base import Effort
from del_opt.constants.routes.travelling import Travelling, flow_certificate, network_of, remarks_on_regions
from del_opt.constants.separators.travel.doors import door_witnesses
from del_opt.constants.separators.travel.ends import Ends, Lower, least_over_regions, written_out
from del_opt.constants.separators.travel.flows import Duals, balancing_cost, within_gaps
from del_opt.constants.separators.travel.search import search
from del_opt.constants.vetting import policy_flaws
from del_opt.divergences.witness import Witness
from del_opt.divergences.witness_table import weighted, weights_of
from del_opt.formulations.network import Network
from del_opt.formulations.programme import LinearProgramme
from del_opt.formulations.question import Question
from del_opt.model.mdp import MDP


class Findings(NamedTuple):
    network: Network
    lower: Lower
    upper_proof: UpperProof | None


class Communicating(Travelling):
    methods: ClassVar[tuple[str, ...]] = ("exact",)

    def solve(self, question: Question, effort: Effort) -> Bracket:
        with effort.cutting_off(self.mdp):
            network = network_of(question)
        ends, status, why = self.search(network, effort)
        lower = ends.lower
        upper = ends.upper
        proved = least_over_regions(network, lower.weights, lower.duals.weights)
        if status is Status.STALLED:
            proved = max(proved, self._partial_bound(network, effort))
        balancing = balancing_cost(network, upper.rates, upper.value) if upper.value < np.inf else 0.0
        if status is Status.SOLVED and upper.value + balancing - proved > 1.01 * effort.tol * proved:
            status = Status.STALLED
            why = "Nearly free cycles have such high rates that double precision cannot balance the flow to `tol`."
        return Bracket(
            lower=min(proved, upper.value),
            upper=upper.value + balancing,
            rates=upper.rates,
            programme=network.programme(lower.weights, lower.lifted(network)),
            duals=lower.duals.weights,
            status=status,
            why=why,
            findings=Findings(network, lower, upper.proof()),
        )

    def search(self, network: Network, effort: Effort) -> tuple[Ends, Status, str]:
        return search(network, self.single_lifts, effort)

    def _partial_bound(self, network: Network, effort: Effort) -> float:
        """The closed form, where it bounds the same K. Under a huge penalty it keeps digits that the search loses."""
        question = network.question
        if not self.structure.splits or network.homes.dropped.any() or not len(question.liftable):
            return 0.0
        route = self.single_lifts
        try:
            return route.with_gap_errors(route.solve(question, effort)).lower
        except OutOfTime:
            return 0.0

    def claim(self, question: Question, found: Bracket) -> Claim:
        network = found.findings.network
        remarks = (*remarks_on_regions(network), *filter(None, [found.why]))
        upper = np.inf if network.homes.has_one_way_home else found.upper
        if found.status is Status.SOLVED:
            return Claim(upper, found.lower, upper, Kind.EXACT, remarks, ())
        return Claim(found.lower, found.lower, upper, Kind.PARTIAL_BOUND, remarks, ())

    def programme(self, question: Question) -> LinearProgramme:
        if not self.structure.splits:
            return super().programme(question)
        return self.solve(question, Effort(tol=1e-4)).programme

    def nearest_after(self, found: Bracket, pair: int, rates: Floats) -> MDP | None:
        """At the states of R it lifts the pair above its target under h. Elsewhere it is the nearest that was found."""
        network, lower, _ = found.findings
        question = network.question
        if pair in question.liftable or pair not in network.columns:
            return self.single_lifts.nearest(question.within_reach, question.checked_suboptimal(pair), rates)
        rows = np.flatnonzero(found.programme.lifted == pair)
        if not len(rows):
            return None
        row = rows[(lower.weights[rows] @ found.rates).argmin()]
        return written_out(network, lower.cuts_at([row])[0]).to_mdp(question.mdp)

    def witnesses(self, found: Bracket, rows: list[int]) -> Sequence[Witness]:
        network, lower, _ = found.findings
        doors = door_witnesses(network, lower, rows)
        others = [row for row in rows if row not in doors]
        require_within("dense_entries", len(others) * self.mdp.n_states, "confusing_model gives one at a time.")
        written = doors | {
            row: written_out(network, cut) for row, cut in zip(others, lower.cuts_at(others), strict=True)
        }
        return [written[row] for row in rows]

    def certificate(self, found: Bracket, witnesses: Sequence[Witness], upper: float) -> Certificate:
        """Written out, the witnesses pass their targets by a margin, so their weights must shrink a little."""
        network, lower, upper_proof = found.findings
        sound = [each for each, flaw in zip(witnesses, policy_flaws(network, witnesses), strict=True) if not flaw]
        weights = network.information(sound)
        duals = within_gaps(network, weights, Duals(weights_of(sound), lower.duals.potential))
        assert duals is not None  # The search has used this potential.
        evidence = weighted(sound, duals.weights)
        value = least_over_regions(network, weights, duals.weights)
        return flow_certificate(network, found, evidence, value, upper, FlowProof(duals.potential, upper_proof))
