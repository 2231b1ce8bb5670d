"""Confusing MDPs that are given by a potential and a policy.

Take any potential, and any column at each node. Lift each of those columns just past its target under the potential.
Wherever that policy then circulates, it gains more than g. So every such choice gives a true row of the flow LP,
however it was found. Most columns of a good choice need no lift.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, Ints
from del_opt.constants.engine.cuts import Cuts
from del_opt.divergences.k_inf import Lifted, k_inf
from del_opt.divergences.witness import Witness
from del_opt.formulations.network import Network
from del_opt.formulations.tilted import witness_of_lifts
from del_opt.model.validation import FLOAT64

_MARGIN = 1e-9  # of each divergence: by how much a witness passes its target


@dataclass(frozen=True, eq=False)
class LiftedPolicy:
    """Confusing MDPs that share a potential and a policy, but for the column at one node: their anchor."""

    network: Network
    potential: Floats
    policy: Ints
    """A column for each node; −1 in other regions."""
    anchors: Ints
    lifted: Ints
    """For each anchor in turn, a column of each law that it changes. Several anchors change one law each."""
    divergences: Floats

    @property
    def lengths(self) -> Ints:
        """How many laws each of the MDPs changes."""
        return np.full(len(self.anchors), len(self.lifted) // len(self.anchors))

    @cached_property
    def is_single(self) -> bool:
        """Whether each MDP only lifts its anchor above its target under h."""
        return np.array_equal(self.anchors, self.lifted) and not self.potential.any()

    def only(self, pair: int) -> "LiftedPolicy":
        """The one MDP whose anchor is this pair."""
        if len(self.anchors) == 1:
            return self
        one = self.network.columns[self.anchors] == pair
        return replace(self, anchors=self.anchors[one], lifted=self.lifted[one], divergences=self.divergences[one])

    def route(self) -> Ints:
        """The policy of the first of the MDPs."""
        policy = self.policy.copy()
        policy[self.network.source[self.anchors[0]]] = self.anchors[0]
        return policy

    def witness(self, lifted: int) -> Witness:
        network = self.network
        one = self.only(lifted)
        region = network.region[network.source[one.anchors[0]]]
        bias, least, lifts = lifts_past_targets(network, one.potential, one.lifted, region)
        if not np.isfinite(lifts.cost).all():  # The margin is past the ceiling, so a certificate may leave this out.
            lifts = least
        witness = witness_of_lifts(network.question, bias, lifted, network.columns[one.lifted], lifts)
        return witness._with(policy=network.actions_of(one.route()))


def single_lifts(network: Network, potential: Floats, policy: Ints, node: int) -> LiftedPolicy | None:
    """The MDPs that lift one column at `node`, given a policy that needs no lift to come back there."""
    needs = needs_under(network, potential)
    if (needs[policy[policy >= 0]] > 0).any():
        return None
    anchors = np.flatnonzero((network.source == node) & ~network.rigid & (needs > 0))
    costs = _lifts(network, potential, anchors, needs[anchors], network.region[node]).cost
    possible = np.isfinite(costs) & (costs > 0)
    if not possible.any():
        return None
    return LiftedPolicy(network, potential, policy, anchors[possible], anchors[possible], costs[possible])


def lifted_policy(network: Network, potential: Floats, policy: Ints, node: int) -> LiftedPolicy | None:
    """The MDP that lifts every column of the policy that needs it; None if one of them cannot be lifted so far."""
    needs = needs_under(network, potential)
    # Of tied columns, the one that needs the most lifts the others.
    needy = policy[needs[policy] > 0]
    neediest_first = needy[np.argsort(-needs[needy])]
    lifted = neediest_first[np.unique(network.law_classes[neediest_first], return_index=True)[1]]
    if not len(lifted) or network.rigid[lifted].any():
        return None
    costs = _lifts(network, potential, lifted, needs[lifted], network.region[node]).cost
    if not (np.isfinite(costs).all() and costs.any()):
        return None
    return LiftedPolicy(network, potential, policy, policy[[node]], lifted, costs)


def cuts_of(network: Network, found: list[LiftedPolicy]) -> Cuts:
    """One for each of their MDPs."""
    classes = network.law_classes
    lengths = np.concatenate([[0], *(each.lengths for each in found)])
    lifted = np.concatenate([np.zeros(0, int), *(each.lifted for each in found)])
    divergences = np.concatenate([np.zeros(0), *(each.divergences for each in found)])
    shape = (len(lengths) - 1, len(classes))
    by_class = sparse.csr_array((divergences, classes[lifted], np.cumsum(lengths)), shape=shape)
    members = sparse.csr_array((np.ones(len(classes)), (classes, np.arange(len(classes)))), shape=(len(classes),) * 2)
    anchors = np.concatenate([np.zeros(0, int), *(each.anchors for each in found)])
    models = tuple(chain.from_iterable([each] * len(each.anchors) for each in found))
    return Cuts(by_class @ members, network.columns[anchors], models)


def lifts_past_targets(
    network: Network, potential: Floats, columns: Ints, region: int
) -> tuple[Floats, Lifted, Lifted]:
    """The bias, the lifts that the columns need under it, and those with a margin."""
    question = network.question
    bias = network.bias_under(potential, region)
    pairs = network.columns[columns]
    needs = needs_under(network, potential)[columns]
    least = _lifts(network, potential, columns, needs, region)
    # Enough to outlast the rounding of the new laws.
    rounding = 8 * FLOAT64 * (np.abs(question.mdp.rewards.ravel()[pairs]) + abs(question.plan.gain) + np.ptp(bias))
    beyond = np.maximum(_MARGIN * least.cost / least.multiplier, rounding)
    return bias, least, k_inf(question.targets.laws, bias, pairs, needs + beyond)


def needs_under(network: Network, potential: Floats) -> Floats:
    """How far each column must rise at the most."""
    return network.gaps_under(potential) + network.errors_under(potential)


def _lifts(network: Network, potential: Floats, columns: Ints, lifts: Floats, region: int) -> Lifted:
    question = network.question
    pairs = network.columns[columns]
    tolerances = question.rounding.of_values[pairs] + 4 * network.errors_under(potential)[columns]
    return k_inf(question.targets.laws, network.bias_under(potential, region), pairs, lifts, tolerances)
