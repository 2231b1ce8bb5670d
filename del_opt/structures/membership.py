"""How a distance from a structure is measured, and how much of one rounding explains."""

import numpy as np

from del_opt.arrays import Floats
from del_opt.mdp import MDP


def membership_tol(mdp: MDP) -> float:
    """By how much rounding may make an MDP miss a structure that it is in."""
    return max(1e-9, 16 * mdp.precision)


def reward_units(mdp: MDP) -> Floats:
    """For each pair, the difference of rewards that counts as much as a probability of 1.

    It is the MDP's ordinary scale, unless the pair's own reward is so large that its rounding is more.
    """
    return np.maximum(mdp.reward_scale, np.abs(mdp.rewards.ravel()) * (16 * mdp.precision / membership_tol(mdp)))


def coordinate_units(mdp: MDP) -> Floats:
    """The same for each entry of (P.ravel(), R)."""
    return np.concatenate([np.ones(mdp.available.size * mdp.n_states), reward_units(mdp)])
