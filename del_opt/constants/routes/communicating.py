"""The tight constant of an MDP in which optimal play leaves some states behind.

    K = min Σ η δ   over η ≥ 0 on the pairs outside X,   subject to
        flow:         as much leaves each away state, and each home, as enters it
        information:  Σ η KL ≥ 1 for each ψ in Φ that equals φ on X and has a gain above g.

X holds the pairs that optimal play can use for ever. `separators/travel/` has the search.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, NamedTuple

import numpy as np

from del_opt._support.arrays import Floats
from del_opt._support.budget import Budget
from del_opt._support.cutoff import OutOfTime
from del_opt._support.size_limits import require_within
from del_opt.constants.bracket import Bracket
from del_opt.constants.claims import Claim, Kind, Status
from del_opt.constants.engine.cuts import Cuts
from del_opt.constants.engine.flows import Flows, balancing_cost
from del_opt.constants.engine.instance import Instance
from del_opt.constants.engine.master import Lower, MasterLP
from del_opt.constants.engine.relaxation import Duals, within_gaps
from del_opt.constants.engine.search import Options, Outcome, run_search
from del_opt.constants.proofs.certificate import Certificate
from del_opt.constants.proofs.forms import FlowProof, UpperProof
from del_opt.constants.routes.travelling import Travelling, flow_certificate, network_of, remarks_on_regions
from del_opt.constants.separators.travel.home_lifts import witnesses_without_policy
from del_opt.constants.separators.travel.search import search_with_travel
from del_opt.constants.vetting import policy_flaws
from del_opt.divergences.witness import Witness
from del_opt.divergences.witness_table import weighted, weights_of
from del_opt.formulations.network import Network
from del_opt.formulations.programme import LinearProgramme
from del_opt.formulations.question import Question
from del_opt.formulations.stages import has_shared_stages
from del_opt.model.mdp import MDP


class Findings(NamedTuple):
    network: Network
    lower: Lower
    upper_proof: UpperProof | None


class Communicating(Travelling):
    methods: ClassVar[tuple[str, ...]] = ("exact",)

    def solve(self, question: Question, options: Options) -> Bracket:
        with options.budget.enforced():
            network = network_of(question)

        def search(master: MasterLP, budget: Budget) -> bool:
            with budget.enforced():
                return self.search(master, budget)

        outcome = run_search(options.instance(question, Flows(network)), options, search)
        if network.homes.has_one_way_home and outcome.status is Status.SOLVED:
            outcome = outcome._replace(status=Status.STALLED)
        master = outcome.master
        found = Bracket.of_search(self.concluded(outcome))
        if found.status is Status.STALLED:
            partial_bound = self._partial_bound(network, options._replace(constraints=None))
            found = replace(found, lower=min(max(found.lower, partial_bound), found.upper))
        if found.upper < np.inf:
            found = replace(found, upper=found.upper + balancing_cost(network, found.rates, found.upper))
        if found.status is Status.SOLVED and found.upper - found.lower > 1.01 * options.tol * found.lower:
            why = "Nearly free cycles have such high rates that double precision cannot balance the flow to `tol`."
            found = replace(found, status=Status.STALLED, why=why)
        return replace(found, findings=Findings(network, master.lower, master.upper.proof()))

    def search(self, master: MasterLP, budget: Budget) -> bool:
        """Narrow the master's bounds, and return whether a larger budget would have let it go on."""
        return search_with_travel(self.single_lifts.solve, master, budget)

    def concluded(self, outcome: Outcome) -> Outcome:
        """The outcome as it is reported, with the reason why the bracket is open."""
        return outcome.if_stalled(self._why_open(outcome.master))

    def _why_open(self, master: MasterLP) -> str:
        network = master.instance.network
        question = network.question
        if network.homes.has_one_way_home or network.homes.n_regions > 1:
            return ""  # The remarks on the regions say it.
        if master.incumbent.value == np.inf:
            return "Some states are too hard to reach for double precision to hold a flow, so there is no upper end."
        if has_shared_stages(question.structure):
            return "The upper end lets each stage change a shared law in its own way, so the two ends need not meet."
        if not question.structure.splits:
            return "For a structure that couples pairs, the upper end rests on a relaxation, so the ends need not meet."
        if question.targets.laws.reward_form is None:
            return f"With {question.mdp.reward_model} rewards, the ends come from single lifts and one potential only."
        return "The search could narrow the bracket no further."

    def _partial_bound(self, network: Network, options: Options) -> float:
        """The closed form, where it bounds the same K. Under a huge penalty it keeps digits that the search loses."""
        question = network.question
        if not self.structure.splits or network.homes.dropped.any() or not len(question.liftable):
            return 0.0
        route = self.single_lifts
        try:
            return route.with_gap_errors(route.solve(question, options)).lower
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
        return self.solve(question, Options(tol=1e-4)).programme

    def nearest_after(self, found: Bracket, pair: int, rates: Floats) -> MDP | None:
        """At the states of R it lifts the pair above its target under h. Elsewhere it is the nearest that was found."""
        network, lower, _ = found.findings
        question = network.question
        if pair in question.liftable or pair not in network.columns:
            return self.single_lifts.nearest(question.within_reach, question.checked_suboptimal(pair), rates)
        rows = np.flatnonzero(found.programme.lifted == pair)
        if not len(rows):
            return None
        row = rows[(lower.cuts.rows[rows] @ found.rates).argmin()]
        return lower.cuts.witness(row).to_mdp(question.mdp)

    def witnesses(self, found: Bracket, rows: list[int]) -> Sequence[Witness]:
        network, lower, _ = found.findings
        short = witnesses_without_policy(network, lower.cuts, rows)
        n_policies = len(rows) - len(short)
        require_within("dense_entries", n_policies * self.mdp.n_states, "confusing_model gives one at a time.")
        return [short[row] if row in short else lower.cuts.witness(row) for row in rows]

    def certificate(self, found: Bracket, witnesses: Sequence[Witness], upper: float) -> Certificate:
        """Written out, the witnesses pass their targets by a margin, so their weights must shrink a little."""
        network, lower, upper_proof = found.findings
        sound = [each for each, flaw in zip(witnesses, policy_flaws(network, witnesses), strict=True) if not flaw]
        instance = Instance(network.question, flow_rows=Flows(network))
        cuts = Cuts.of_witnesses(instance, sound)
        duals = within_gaps(instance, cuts.rows, Duals(weights_of(sound), lower.duals.potential))
        assert duals is not None  # The search has used this potential.
        evidence = weighted(sound, duals.weights)
        value = Lower.of(instance, cuts, duals).from_any_start(instance)
        return flow_certificate(network, found, evidence, value, upper, FlowProof(duals.potential, upper_proof))
