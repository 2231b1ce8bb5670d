"""A slow local search with no derivatives, for the confusing MDPs that the descent circles round.

Where a lift sends mass to a new state, the information has a kink, and often its least value lies on it.
"""

import numpy as np
from scipy.optimize import minimize

from del_opt._support.arrays import Bools, Floats, Ints
from del_opt.constants.separators.travel.policies import LiftedPolicy, lifted_policy
from del_opt.formulations.network import Network

MOST_LIFTED = 6
_EVALUATIONS = 60  # for each potential that is free
_IMPOSSIBLE = 1e30


def polished(
    network: Network, rates: Floats, policy: Ints, lifted: Bools, start: Floats
) -> tuple[LiftedPolicy | None, int]:
    """The policy's loop of least information near the potential `start`, and how many evaluations that took.

    Only the potentials of the `lifted` nodes are free. The others are set so that their columns need no lift.
    """
    nodes = np.flatnonzero(lifted)
    plain = policy[~lifted]
    drifts = network.drifts[plain].toarray()
    inverse = np.linalg.pinv(drifts[:, ~lifted])
    start = start - start[nodes[0]]
    scale = network.gaps[policy].max() + np.abs(start[nodes]).max()

    def potential_at(steps: Floats) -> Floats:
        potential = np.zeros(network.n_nodes)
        potential[nodes[1:]] = start[nodes[1:]] + scale * steps
        gaps = network.gaps[plain] + drifts @ potential
        potential[~lifted] = -inverse @ gaps
        margins = 4 * network.errors_under(potential)[plain] + 1e-12 * np.abs(potential).max()
        potential[~lifted] -= inverse @ margins
        return potential

    def loop_at(steps: Floats) -> LiftedPolicy | None:
        return lifted_policy(network, potential_at(steps), policy, int(nodes[0]))

    def information(steps: Floats) -> float:
        loop = loop_at(steps)
        if loop is not None:
            return float(rates[loop.lifted] @ loop.divergences)
        # Past the ceilings, the way down is towards them.
        overshoots = -network.rooms_under(potential_at(steps))[policy[lifted]]
        return _IMPOSSIBLE * (1 + overshoots.clip(0).sum() / scale)

    free = len(nodes) - 1
    if not free:
        return loop_at(np.zeros(0)), 1
    simplex = np.vstack([np.zeros(free), 0.02 * np.eye(free)])
    options = {"initial_simplex": simplex, "maxfev": _EVALUATIONS * free, "xatol": 1e-5, "fatol": 1e-6}
    found = minimize(information, simplex[0], method="Nelder-Mead", options=options)
    return loop_at(found.x), found.nfev + 1
