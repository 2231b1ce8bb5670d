"""The confusing MDPs that lift one pair at the home which optimal play reaches from everywhere.

They are those of the partial bound, and need no potential. Nor need their witnesses a policy, which in a large MDP
would take S numbers each.
"""

import numpy as np

from del_opt.constants.engine.cuts import Cuts
from del_opt.constants.engine.master import Lower, MasterLP
from del_opt.constants.engine.potentials import gapless_way_to
from del_opt.constants.engine.relaxation import Duals, within_gaps
from del_opt.constants.separators.travel.policies import LiftedPolicy, cuts_of, lifts_past_targets, single_lifts
from del_opt.constants.vetting import need_no_policy
from del_opt.divergences.witness import Witness
from del_opt.formulations.network import Network
from del_opt.formulations.tilted import table_of_lifts

_MOST_POLICY_ENTRIES = 50_000


def offer_home_lifts(master: MasterLP) -> None:
    """A lower bound with no LP: each lift is paid for by its own gap."""
    network = master.instance.network
    recurrent = network.question.plan.recurrent
    if not recurrent.any():
        return
    home = network.node[recurrent.argmax()]
    level = np.zeros(network.n_nodes)
    lifts = single_lifts(network, level, gapless_way_to(network, home), home)
    if lifts is None:
        return
    # A class of tied columns is paid for by its least gap, on the row with its least divergence.
    classes = network.law_classes[lifts.anchors]
    least_gaps = np.full(len(network.columns), np.inf)
    np.minimum.at(least_gaps, network.law_classes, network.gaps)
    order = np.argsort(lifts.divergences, kind="stable")
    firsts = order[np.unique(classes[order], return_index=True)[1]]
    weights = np.zeros(len(order))
    weights[firsts] = least_gaps[classes[firsts]] / lifts.divergences[firsts]

    cuts = cuts_of(network, [lifts])
    duals = within_gaps(master.instance, cuts.rows, Duals(weights, level))
    if duals is not None:
        master.offer_lower(Lower.of(master.instance, cuts, duals))


def witnesses_without_policy(network: Network, cuts: Cuts, rows: list[int]) -> dict[int, Witness]:
    """By row, those among `rows` that go without one."""
    question = network.question
    models = cuts.models
    found = np.array([row for row in rows if isinstance(models[row], LiftedPolicy) and models[row].is_single], int)
    found = found[np.isin(cuts.lifted[found], question.liftable)]
    if len(found) * question.mdp.n_states <= _MOST_POLICY_ENTRIES:
        return {}

    columns = np.searchsorted(network.columns, cuts.lifted[found])
    region = network.region[network.source[columns[0]]]
    bias, _, lifts = lifts_past_targets(network, np.zeros(network.n_nodes), columns, region)
    within = np.flatnonzero(np.isfinite(lifts.cost))
    found = found[within]
    witnesses = table_of_lifts(question, bias, cuts.lifted[found], lifts.at(within))
    sound = np.flatnonzero(need_no_policy(network, witnesses)).tolist()
    return {int(found[at]): witnesses[at] for at in sound}
