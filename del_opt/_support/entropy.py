"""The terms of a relative entropy, with their digits kept."""

import numpy as np

from del_opt._support.arrays import Floats

_LEAST_CHANCE = 1e-300


def kl_terms(old: Floats, new: Floats) -> Floats:
    """p log(p / q) − p + q, entry by entry, accurate when q is near p. Over a law they sum to KL(p ‖ q)."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        x = (new - old) / old
        near = old * x * x * (1 / 2 - x * (1 / 3 - x * (1 / 4 - x / 5)))
        far = new - old + old * (np.log(old) - np.log(new))
    return np.where(old == 0, new, np.where(np.abs(x) < 1e-3, near, far))


def floored_log(chances: Floats) -> Floats:
    """The logarithm, finite at 0 so that a count of 0 cancels it."""
    return np.log(np.maximum(chances, _LEAST_CHANCE))
