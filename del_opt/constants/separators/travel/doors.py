"""The witnesses of a large MDP that lift one door under h. They need no policy, which would take S numbers each."""

import numpy as np

from del_opt.constants.separators.travel.ends import Lower
from del_opt.constants.separators.travel.loops import Loops, lifts_past_targets
from del_opt.constants.vetting import need_no_policy
from del_opt.divergences.witness import Witness
from del_opt.formulations.network import Network
from del_opt.formulations.tilted import table_of_lifts

_MOST_POLICY_ENTRIES = 50_000


def door_witnesses(network: Network, lower: Lower, rows: list[int]) -> dict[int, Witness]:
    """By row, those among `rows` that go without a policy."""
    question = network.question
    lifts_under_h = [
        np.full(len(cut.anchors), np.array_equal(cut.anchors, cut.lifted) and not cut.potential.any())
        if isinstance(cut, Loops)
        else [False]
        for cut in lower.cuts
    ]
    pairs = lower.lifted(network)
    is_door = np.concatenate([np.zeros(0, bool), *lifts_under_h]) & np.isin(pairs, question.liftable)
    doors = np.intersect1d(rows, np.flatnonzero(is_door)).astype(int)
    if len(doors) * question.mdp.n_states <= _MOST_POLICY_ENTRIES:
        return {}

    columns = np.searchsorted(network.columns, pairs[doors])
    region = network.region[network.source[columns[0]]]
    bias, _, lifts = lifts_past_targets(network, np.zeros(network.n_nodes), columns, region)
    within = np.flatnonzero(np.isfinite(lifts.cost))
    doors = doors[within]
    witnesses = table_of_lifts(question, bias, pairs[doors], lifts.at(within))
    sound = np.flatnonzero(need_no_policy(network, witnesses)).tolist()
    return {int(doors[at]): witnesses[at] for at in sound}
