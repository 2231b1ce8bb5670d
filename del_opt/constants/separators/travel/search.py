"""The search for the tight constant, by the kind of structure."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats
from del_opt._support.cutoff import CLOCK, OutOfTime, cut_off_at
from del_opt._support.progress import progress_bar
from del_opt.constants.bracket import Bracket
from del_opt.constants.claims import Status
from del_opt.constants.figures import outwards
from del_opt.constants.proofs.forms import Enumeration, OnePotential
from del_opt.constants.separators.travel.budget import Budget
from del_opt.constants.separators.travel.coupled import CoupledCuts, offer_witnesses
from del_opt.constants.separators.travel.ends import Ends, Lower, Upper, least_over_regions, written_out
from del_opt.constants.separators.travel.flows import FlowProgrammes
from del_opt.constants.separators.travel.loops import Loops
from del_opt.constants.separators.travel.one_potential import best_potential, flow_programmes
from del_opt.constants.separators.travel.split_search import MOST_NODES, SplitSearch, gapless_way_to, offer_doors
from del_opt.constants.vetting import policy_flaw, policy_flaws
from del_opt.divergences.witness import Witness
from del_opt.errors import LimitError, SolverError
from del_opt.formulations.envelope import envelope_programme
from del_opt.formulations.members import confusing_members
from del_opt.formulations.network import Network
from del_opt.formulations.question import Question
from del_opt.formulations.stages import has_shared_stages
from del_opt.model.mdp import MDP
from del_opt.structures.in_parameters import is_partly_in_parameters

if TYPE_CHECKING:
    from del_opt.constants.routes.base import Effort, Route

_MORE_EFFORT = (
    "The bracket is as tight as the default effort allows. To narrow it, pass time_limit=SECONDS (--time-limit)."
)


def search(network: Network, single_lifts: "Route", effort: "Effort") -> tuple[Ends, Status, str]:
    """The two ends, how the search ended, and why the bracket is open if it is."""
    return searched_by(lambda ends, budget: _Search(network, single_lifts, effort, ends, budget).run(), network, effort)


def searched_by(run: Callable[[Ends, Budget], bool], network: Network, effort: "Effort") -> tuple[Ends, Status, str]:
    """The same for any search. `run` returns whether a larger budget would have let it go on."""
    budget = Budget.until(effort.deadline)
    failure = ""
    could_go_on = False
    with progress_bar("Travelling", None, effort.progress) as update:
        ends = Ends(network, effort.tol, lambda lower, upper: update(0, outwards(lower, upper)))
        try:
            with effort.cutting_off(network.question.mdp):
                could_go_on = run(ends, budget)
        except OutOfTime:
            could_go_on = True
        except KeyboardInterrupt:
            return ends, Status.INTERRUPTED, ""
        except SolverError as error:
            failure = f"A step of the search failed: {error}."

    lower = least_over_regions(network, ends.lower.weights, ends.lower.duals.weights)
    if lower > ends.upper.value * (1 + 1e-6):
        raise SolverError(f"the two ends contradict each other ({lower:.9g} > {ends.upper.value:.9g})")
    if ends.upper.value - lower <= effort.tol * lower and not network.homes.has_one_way_home:
        return ends, Status.SOLVED, ""
    if could_go_on:
        return ends, budget.status, _MORE_EFFORT if budget.status is Status.EFFORT_LIMIT else ""
    return ends, Status.STALLED, failure or _why_open(network, ends)


def _why_open(network: Network, ends: Ends) -> str:
    question = network.question
    if network.homes.has_one_way_home or network.homes.n_regions > 1:
        return ""  # The remarks on the regions say it.
    if ends.upper.value == np.inf:
        return "Some states are too hard to reach for double precision to hold a flow, so there is no upper end."
    if has_shared_stages(question.structure):
        return "The upper end lets each stage change a shared law in its own way, so the two ends need not meet."
    if not question.structure.splits:
        return "For a structure that couples pairs, the search has no way to bring the two ends together."
    if question.targets.laws.reward_form is None:
        return f"With {question.mdp.reward_model} rewards, the ends come from single lifts and one potential only."
    if network.n_nodes > MOST_NODES:
        return f"With over {MOST_NODES} homes and away states, the ends come from single lifts and one potential only."
    return "The search could narrow the bracket no further."


class _Search:
    """Each kind's method returns whether a larger budget would have let it go on."""

    def __init__(self, network: Network, single_lifts: "Route", effort: "Effort", ends: Ends, budget: Budget) -> None:
        self.network = network
        self.single_lifts = single_lifts
        self.effort = effort
        self.ends = ends
        self.budget = budget
        self._was_cut_short = False

    def run(self) -> bool:
        network = self.network
        question = network.question
        if not len(network.columns):  # Every pair that can be played is kept.
            self.ends.offer_upper(Upper.of(network, np.zeros(0), OnePotential(np.zeros(network.n_nodes))))
            return False
        if question.structure.splits:  # This needs no flow, so it comes first in case time is short.
            offer_doors(network, self.ends)
        flows = flow_programmes(network, self.effort.backend)
        if question.structure.splits:
            return SplitSearch(network, flows, self.ends, self.budget).run()
        if flows is None:
            raise SolverError("some states are too hard to reach for double precision; method='partial' needs no flow")
        members = question.structure.members(question.mdp)
        if members is None and has_shared_stages(question.structure) and question.laws.reward_form is not None:
            self._bound_by_stages(flows)
        if members is not None and network.homes.n_regions == 1:
            return self._finite(flows, members)

        larger = Ends(network, self.effort.tol, lambda _, upper: self.ends.report(0.0, upper))
        split = SplitSearch(network, flows, larger, self.budget.part(0.4))
        try:
            split.run()
        finally:
            self.ends.offer_upper(larger.upper)
        if members is not None:
            return False
        binding = larger.lower.cuts_at(np.flatnonzero(larger.lower.duals.weights).tolist())
        singles = [each.only(number) for each in split.singles for number in range(len(each.anchors))]
        loops = [each for each in binding if isinstance(each, Loops) and len(each.lifted) > 1]
        return self._coupled(flows, loops + singles)

    def _bound_by_stages(self, flows: FlowProgrammes) -> None:
        """The upper end of a stationary horizon with no further constraints holds under them too."""
        from del_opt.constants.separators.stages.search import StageSearch

        larger = Ends(self.network, self.effort.tol, lambda _, upper: self.ends.report(0.0, upper))
        try:
            StageSearch(flows, larger, self.budget.part(0.3)).run()
        finally:
            self.ends.offer_upper(larger.upper)

    def _finite(self, flows: FlowProgrammes, listed: list[MDP]) -> bool:
        """One row for each member that is confusing. The lower end counts only those that are so beyond doubt."""
        network = self.network
        cutoff = self.effort.cutoff
        found = []
        is_whole = False
        # Even a small MDP may have very many members. The LP needs some of the time.
        with suppress(OutOfTime), cut_off_at(0.7 * cutoff + 0.3 * CLOCK.now(), at_least=0.2):
            for member in confusing_members(network, listed):
                row = member.information(network.question.mdp, network.columns)
                found.append((member, row, not policy_flaw(network, member)))
            is_whole = True

        weights = sparse.csr_array(np.reshape([row for _, row, _ in found], (len(found), len(network.columns))))
        sound = np.flatnonzero([is_sound for _, _, is_sound in found])
        rates, duals = flows.solve(weights[sound])
        self.ends.offer_lower(Lower(tuple(found[at][0] for at in sound), weights[sound], duals))
        if is_whole:
            rates = rates if len(sound) == len(found) else flows.solve(weights)[0]
            self.ends.offer_upper(Upper.of(network, rates, Enumeration()))
        return not is_whole

    def _coupled(self, flows: FlowProgrammes, seeds: list[Loops]) -> bool:
        network = self.network
        if self.ends.closed:
            return False
        potential = best_potential(flows)
        envelope = envelope_programme(network.question_under(potential))
        self.ends.offer_upper(Upper.of(network, flows.solve(envelope.weights)[0], OnePotential(potential)))
        if self.ends.closed:
            return False

        has_free_half = is_partly_in_parameters(network.question.structure, network.question.mdp)
        known = self._with_theta_known(flows) if has_free_half else []
        share = self.budget.part(0.7)
        try:
            cuts = CoupledCuts(flows, self.ends, share)
        except LimitError:
            if not has_free_half:
                raise
            offer_witnesses(flows, self.ends, known + self._partial_witnesses())
        else:
            cuts.run(seeds, known + self._partial_witnesses())
        # The cone programmes of single lifts would charge for the dropped pairs.
        if not (self.ends.closed or network.homes.dropped.any()):
            self._guard_single_lifts(flows, potential)
        return share.is_spent or self._was_cut_short

    def _with_theta_known(self, flows: FlowProgrammes) -> list[Witness]:
        """Confusing MDPs that change only the free half of each law. They need no cone programme."""
        network = replace(self.network, question=self.network.question.with_theta_known)
        smaller = Ends(network, self.effort.tol, lambda lower, _: self.ends.report(lower, self.ends.upper.value))
        own_flows = FlowProgrammes(network, flows.base, flows.interior, self.effort.backend)
        SplitSearch(network, own_flows, smaller, self.budget.part(0.5)).run()
        binding = smaller.lower.cuts_at(np.flatnonzero(smaller.lower.duals.weights).tolist())
        witnesses = [written_out(network, cut) for cut in binding]
        sound = [each for each, flaw in zip(witnesses, policy_flaws(network, witnesses), strict=True) if not flaw]
        offer_witnesses(flows, self.ends, sound)
        return sound

    def _by_single_lifts(self, question: Question, tol: float, share: float) -> Bracket:
        effort = self.effort._replace(tol=tol, deadline=self.budget.part(share).deadline, progress=False)
        found = self.single_lifts.solve(question, effort._replace(work=self.budget.allowed / 2))
        self._was_cut_short |= found.status in (Status.EFFORT_LIMIT, Status.TIME_LIMIT)
        if found.status is Status.INTERRUPTED:
            raise KeyboardInterrupt
        return found

    def _partial_witnesses(self) -> list[Witness]:
        """The confusing MDPs behind the partial bound, each with its policy."""
        network = self.network
        question = network.question
        if not len(question.liftable):
            return []
        found = self._by_single_lifts(question, self.effort.tol, 0.4)
        home = network.node[question.plan.recurrent.argmax()]
        way = gapless_way_to(network, home)
        witnesses = []
        for cut, dual in zip(found.cuts or (), found.duals, strict=True):
            if dual > 0:
                way[home] = np.searchsorted(network.columns, cut.lifted)
                witnesses.append(replace(cut, policy=network.actions_of(way)))
        return [witness for witness in witnesses if not policy_flaw(network, witness)]

    def _guard_single_lifts(self, flows: FlowProgrammes, potential: Floats) -> None:
        """The structure's own rates against single lifts under the potential, and the cheapest flow above them."""
        network = self.network
        # The margin spares a verifier the question whether an information of just 1 is reached.
        needed = 1.001 * self._by_single_lifts(network.question_under(potential), 1e-2, 1.0).rates
        columns = np.flatnonzero(needed)
        shape = (len(columns), len(needed))
        floors = sparse.csr_array((1 / needed[columns], (np.arange(len(columns)), columns)), shape=shape)
        self.ends.offer_upper(Upper.of(network, flows.solve(floors)[0], OnePotential(potential)))
