"""Following an oracle's rates where optimal play does not go.

Algorithm S1 explores only where it happens to be. A *destination* is a state that lacks samples, and that optimal play
does not visit often enough to take them. The agent goes there by the route of least regret. All of this is said
through the quotas η γ_t: on the way, the route's action takes the place of the optimal ones.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Bools, Floats, Ints
from del_opt.agent.estimation.replanning import LEAST_STEP_COST, regrets_to
from del_opt.agent.oracles.protocol import Estimate, Travel

CLOSED = -1.0
"""The quota of a pair that is not to be played."""


class Trip(NamedTuple):
    quotas: Floats
    destinations: Ints
    """The pairs x*A + a that the trip is for."""


def trip_for(estimate: Estimate, travel: Travel, asked: Floats, quotas: Floats, growth: float) -> Trip:
    """`asked` is η γ_t as the oracle gave it. In `quotas`, it is inf at all pairs with no gap."""
    counts = estimate.samples.counts
    is_free = estimate.gaps == 0
    needed = np.where(is_free, np.where(asked < estimate.t, asked, 0), quotas) * estimate.model.available
    is_sought = ~travel.reachable & ((asked > 0) & ~(is_free & np.isinf(asked))).any(axis=1)
    if is_sought.any():
        needed = np.maximum(needed, sqrt(estimate.t) * travel.may_lead_to(is_sought).reshape(counts.shape))
        quotas = np.where(counts < needed, np.maximum(quotas, needed), quotas)

    lacks = (counts < needed) & travel.reachable[:, None]
    visits = counts.sum(axis=1)
    is_rare = visits < np.minimum(2 * np.where(lacks, needed, 0).sum(axis=1), visits.mean() / 2)
    lacks &= (travel.away | is_rare)[:, None]
    if not lacks.any():
        return Trip(quotas, np.zeros(0, np.int64))

    # The least played pairs come first, as in Algorithm S1, so that no pair's need can starve the others.
    most = 2 * counts[lacks].min() + 1
    lacks &= counts <= most
    # A trip is costly, so take enough to last for a while.
    goals = np.minimum(np.ceil((1 + growth) * needed), 2 * most)
    is_destination = np.asarray(lacks.any(axis=1))
    step_cost = (np.minimum(needed - counts, estimate.t)[lacks] @ estimate.gaps[lacks]) / estimate.t
    route = _route(estimate, travel, is_destination, step_cost)

    quotas = np.where(is_free | is_destination[:, None], CLOSED, quotas)
    quotas[lacks] = goals[lacks] - 1
    on_the_way = np.flatnonzero(~is_destination)
    quotas[on_the_way, route[on_the_way]] = np.inf
    return Trip(quotas, np.flatnonzero(lacks))


def _route(estimate: Estimate, travel: Travel, is_destination: Bools, step_cost: float) -> Ints:
    """The policy that reaches a destination at the least regret, if each step costs `step_cost` besides.

    That cost is what the lacking samples would lose a step if they were spread over the next t steps. It decides
    between waiting for optimal play to arrive, which is free, and a quicker way.
    """
    model = estimate.model
    scale = model.reward_model.scale
    step_cost += max(scale / estimate.t, LEAST_STEP_COST * (scale + estimate.span))
    policy = np.zeros(len(model.available), np.int64)
    regrets_to(is_destination, travel.moves, estimate.gaps + step_cost, model.available, policy)
    return policy
