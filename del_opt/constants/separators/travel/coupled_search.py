"""The search for the tight constant of a convex structure that couples pairs, or of a union of them.

Constraints on the rewards have separators of their own, which scale well. The cone programmes take any
constraint, under one potential at a time. The larger structure that splits gives them their starts, and its upper
bound holds here too.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats
from del_opt._support.budget import Budget
from del_opt.constants.bracket import Bracket
from del_opt.constants.claims import Status
from del_opt.constants.engine.constrained import master_for
from del_opt.constants.engine.cuts import Cuts
from del_opt.constants.engine.cutting_planes import cutting_planes
from del_opt.constants.engine.master import MasterLP, Upper
from del_opt.constants.engine.potentials import gapless_way_to
from del_opt.constants.engine.search import Options, for_upper_bound
from del_opt.constants.proofs.forms import OnePotential
from del_opt.constants.separators.rewards.search import RewardSearch
from del_opt.constants.separators.rewards.space import reward_space
from del_opt.constants.separators.travel.coupled import CoupledSeparator
from del_opt.constants.separators.travel.one_potential import best_potential
from del_opt.constants.separators.travel.policies import LiftedPolicy
from del_opt.constants.separators.travel.split_search import SplitSearch
from del_opt.constants.vetting import policy_flaws
from del_opt.divergences.witness import Witness
from del_opt.errors import LimitError
from del_opt.formulations.envelope import envelope_programme
from del_opt.formulations.question import Question
from del_opt.structures.in_parameters import is_partly_in_parameters

WithoutFlows = Callable[[Question, Options], Bracket]
"""The solve of the structure's programme with no flow rows."""


def search_coupled(without_flows: WithoutFlows, master: MasterLP, budget: Budget) -> bool:
    network = master.instance.network
    question = network.question
    space = reward_space(network)
    if space is None:
        seeds = _search_larger(master, budget.part(0.4))
        return _ConeSearch(without_flows, master, budget).run(seeds)

    is_union = len(question.structure.branches(question.mdp, int(network.columns[0]), False)) > 1
    says_more = is_union or space.couples_moves
    rewards = RewardSearch(master, space, has_time=budget.has_deadline)
    first = budget.part(0.25 if says_more else 0.5)
    # With no time limit, this turn comes on top of the others' work.
    rewards.run(first if budget.has_deadline else budget.with_own_work(2 * (first.allowed - first.spent)))
    seeds = _search_larger(master, budget.part(0.4))
    could_go_on = False
    with suppress(LimitError):
        if says_more:
            could_go_on = _ConeSearch(without_flows, master, budget.part(0.9)).run(seeds)
        elif space.moving.any():  # Some confusing MDPs may do better to change their moves.
            could_go_on = _ConeSearch(without_flows, master, budget.part(0.4)).raise_lower(seeds)
    rewards.run(budget)
    return could_go_on or not rewards.is_done


def _search_larger(master: MasterLP, budget: Budget) -> list[LiftedPolicy]:
    """It returns the binding MDPs that lift several pairs, and then all single lifts."""
    if master.is_closed:
        return []

    def stop_if_useless(lower: float, upper: float) -> None:
        master.report(master.lower.value, min(upper, master.upper.value))
        if lower >= master.upper.value and larger.cuts:
            budget.cancel()

    with for_upper_bound(master) as larger:
        larger.report = stop_if_useless
        split = SplitSearch(larger, budget)
        split.run()
    binding = larger.lower.binding().cuts
    columns = split.network.columns
    rows = zip(binding.models, binding.lifted.tolist(), strict=True)
    found = [model.only(pair) for model, pair in rows if isinstance(model, LiftedPolicy)]
    singles = [each.only(pair) for each in split.singles.found for pair in columns[each.anchors]]
    return [each for each in found if len(each.lifted) > 1 or not singles] + singles


class _ConeSearch:
    def __init__(self, without_flows: WithoutFlows, master: MasterLP, budget: Budget) -> None:
        self.without_flows = without_flows
        self.master = master
        self.instance = master.instance
        self.network = master.instance.network
        self.budget = budget
        self._was_cut_short = False

    def run(self, seeds: list[LiftedPolicy]) -> bool:
        master = self.master
        network = self.network
        if master.is_closed:
            return False
        potential = best_potential(self.instance)
        self._offer_cover(envelope_programme(network.question_under(potential)).weights, potential)
        could_go_on = self.raise_lower(seeds)
        # The cone programmes of single lifts would charge for the dropped pairs.
        if not (master.is_closed or network.homes.dropped.any()):
            self._cover_single_lifts(potential)
        return could_go_on or self._was_cut_short

    def raise_lower(self, seeds: list[LiftedPolicy]) -> bool:
        master = self.master
        question = self.network.question
        if master.is_closed:
            return False
        has_free_half = is_partly_in_parameters(question.structure, question.mdp)
        if has_free_half:
            self._add(self._with_theta_known())

        share = self.budget.part(0.7)
        try:
            separator = CoupledSeparator(master, seeds, share)
        except LimitError:
            if not has_free_half:  # Otherwise the cuts with θ known serve, which need no cone programme.
                raise
            separator = None
        self._add(self._partial_witnesses())
        if separator is not None:
            cutting_planes(separator, share)
        return share.is_spent or self._was_cut_short

    def _add(self, witnesses: list[Witness]) -> None:
        flaws = policy_flaws(self.network, witnesses)
        sound = [each for each, flaw in zip(witnesses, flaws, strict=True) if not flaw]
        self.master.add(Cuts.of_witnesses(self.instance, sound))
        self.master.solve()

    def _offer_cover(self, rows: sparse.csr_array, potential: Floats) -> None:
        self.master.offer_upper(Upper.of(self.instance, self.master.cheapest(rows), OnePotential(potential)))

    def _with_theta_known(self) -> list[Witness]:
        """Confusing MDPs that change only the free half of each law."""
        master = self.master
        instance = replace(self.instance, question=self.instance.question.with_theta_known)
        smaller = master_for(instance, master.tol, lambda lower, _: master.report(lower, master.upper.value))
        SplitSearch(smaller, self.budget.part(0.5)).run()
        return list(smaller.lower.binding().cuts.witnesses())

    def _by_single_lifts(self, question: Question, tol: float, share: float) -> Bracket:
        budget = self.budget.part(share).with_own_work(self.budget.allowed / 2)
        found = self.without_flows(question, Options(tol, self.instance.backend, budget))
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
        found = self._by_single_lifts(question.within_reach, self.master.tol, 0.4)
        home = network.node[question.plan.recurrent.argmax()]
        way = gapless_way_to(network, home)
        witnesses = []
        for cut, dual in zip(found.cuts or (), found.duals, strict=True):
            if dual > 0:
                way[home] = np.searchsorted(network.columns, cut.lifted)
                witnesses.append(replace(cut, policy=network.actions_of(way)))
        return witnesses

    def _cover_single_lifts(self, potential: Floats) -> None:
        """The structure's own rates against single lifts under the potential, and the cheapest flow above them."""
        # The margin spares a verifier the question whether an information of just 1 is reached.
        needed = 1.001 * self._by_single_lifts(self.network.question_under(potential), 1e-2, 1.0).rates
        columns = np.flatnonzero(needed)
        shape = (len(columns), len(needed))
        self._offer_cover(sparse.csr_array((1 / needed[columns], (np.arange(len(columns)), columns)), shape), potential)
