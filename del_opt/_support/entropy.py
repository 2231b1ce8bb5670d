"""The terms of a relative entropy, with their digits kept."""

import numpy as np

from del_opt._support.arrays import Floats

_LEAST_CHANCE = 1e-300


def kl_terms(old: Floats, new: Floats) -> Floats:
    """p log(p / q) − p + q, entry by entry, accurate when q is near p. Over a law they sum to KL(p ‖ q)."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        x = (new - old) / old
        # Each term is p (x − log(1 + x)). Near x = 0 the two cancel, and far from it 1 + x has lost its digits.
        series = 1 / 2 - x * (1 / 3 - x * (1 / 4 - x * (1 / 5 - x * (1 / 6 - x * (1 / 7 - x * (1 / 8 - x / 9))))))
        logs = np.where((x > -0.99) & (x < 1e100), np.log1p(x), np.log(new) - np.log(old))
        terms = np.where(np.abs(x) < 0.01, old * x * x * series, new - old - old * logs)
    return np.where(old == 0, new, terms)


def floored_log(chances: Floats) -> Floats:
    """The logarithm, finite at 0 so that a count of 0 cancels it."""
    return np.log(np.maximum(chances, _LEAST_CHANCE))
