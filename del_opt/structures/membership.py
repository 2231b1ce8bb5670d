"""How a distance from a structure is measured, and how much of one rounding explains."""

import numpy as np

from del_opt._support.arrays import Floats
from del_opt._support.size_limits import require_within
from del_opt.model.mdp import MDP, precision_of_numbers


def membership_tol(mdp: MDP) -> float:
    """By how much rounding may make an MDP miss a structure that it is in."""
    return max(1e-9, 16 * mdp.precision)


def dense_laws(mdp: MDP) -> tuple[Floats, Floats]:
    """The rows and flat means, as `Structure.violation` takes them. A test makes several arrays of that size."""
    require_within("member_entries", mdp.available.size * mdp.n_states, "Unstructured() gives an upper estimate.")
    return mdp.dense_kernel(), mdp.rewards.ravel()


def reward_units(mdp: MDP, means: Floats) -> Floats:
    """For each of these flat `means`, the difference of rewards that counts as much as a probability of 1.

    It is the MDP's ordinary scale, unless the mean itself is so large that its rounding is more.
    """
    rounding_over_tol = 16 * precision_of_numbers(mdp) / membership_tol(mdp)
    return np.maximum(mdp.reward_scale, np.abs(means.ravel()) * rounding_over_tol)


def coordinate_units(mdp: MDP, means: Floats) -> Floats:
    """The same for each entry of (P.ravel(), R)."""
    return np.concatenate([np.ones(mdp.available.size * mdp.n_states), reward_units(mdp, means)])
