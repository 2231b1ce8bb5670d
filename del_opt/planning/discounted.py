"""The optimal policy for a discounted reward."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from del_opt.model.mdp import MDP
from del_opt.model.rewards import Bernoulli
from del_opt.model.validation import FLOAT32
from del_opt.planning.planner import Plan, plan

GREATEST_DISCOUNT = 1 - 1e-8  # Nearer to 1, the policy's linear equations would leave too few digits.


def discounted_plan(mdp: MDP, discount: float) -> Plan:
    """That of the MDP which restarts with the chance 1 − γ, whose policy and gaps are the discounted ones."""
    model = mdp.reward_model
    pairs = np.flatnonzero(mdp.available)
    restarts = sparse.csr_array((np.full(len(pairs), 1 - discount), (pairs, 0 * pairs)), shape=mdp.kernel.shape)
    restarting = MDP(
        discount * mdp.kernel + restarts,
        mdp.rewards,
        reward_model=Bernoulli(model.low, model.high) if model.is_joint else model,
        precision=mdp.precision,
    )
    solved = plan(restarting)
    # A coarse precision may explain a tie. It may not hide a pair's room to beat the policy.
    return replace(solved, roundings=solved.roundings * min(1, FLOAT32 / mdp.precision))
