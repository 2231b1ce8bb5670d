"""The search for the tight constant, by the kind of structure."""

import numpy as np

from del_opt._support.budget import Budget
from del_opt.constants.engine.cutting_planes import cutting_planes
from del_opt.constants.engine.master import MasterLP, Upper
from del_opt.constants.engine.search import for_upper_bound
from del_opt.constants.proofs.forms import Enumeration, OnePotential
from del_opt.constants.separators.members import ListedMembers
from del_opt.constants.separators.travel.coupled_search import WithoutFlows, search_coupled
from del_opt.constants.separators.travel.split_search import SplitSearch
from del_opt.constants.vetting import policy_flaw
from del_opt.formulations.members import confusing_members
from del_opt.formulations.stages import has_shared_stages


def search_with_travel(without_flows: WithoutFlows, master: MasterLP, budget: Budget) -> bool:
    instance = master.instance
    network = instance.network
    question = instance.question
    if not len(network.columns):  # Every pair that can be played is kept.
        master.offer_upper(Upper.of(instance, np.zeros(0), OnePotential(np.zeros(network.n_nodes))))
        return False
    if question.structure.splits:
        return SplitSearch(master, budget).run()

    instance.flows.require()
    members = question.structure.members(question.mdp)
    if members is not None and network.homes.n_regions == 1:
        confusing = confusing_members(network, members)
        listed = ListedMembers(master, confusing, lambda member: not policy_flaw(network, member), Enumeration())
        cutting_planes(listed, budget)
        return False

    if members is None and has_shared_stages(question.structure) and question.laws.reward_form is not None:
        from del_opt.constants.separators.stages.search import StageSearch

        with for_upper_bound(master) as larger:  # a stationary horizon with no further constraints
            StageSearch(larger, budget.part(0.3)).run()
    if members is None:
        return search_coupled(without_flows, master, budget)
    with for_upper_bound(master) as larger:
        SplitSearch(larger, budget.part(0.4)).run()
    return False
