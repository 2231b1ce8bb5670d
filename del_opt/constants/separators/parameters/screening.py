"""A closed form for most of the lifts that θ shares in, from the Fisher information H of the rates.

Let r² = u·H u, and let no probability change by more than the share κ r of itself. Since x − log(1 + x) is at least
x² / (2 (1 + |x|)), the information of the step u is at least r² / (2 (1 + κ r)). Where many pairs are explored, κ is
small and so is θ's share of each lift, and this bound is all but exact.
"""

from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Floats
from del_opt.constants.separators.parameters.shared import SharedLifts
from del_opt.solvers.centres import Objective

_MOST_CHANGE = 1.0  # A term with a greater κ would spoil the bound for all. It is left out, which only lowers H.
_SAFETY = 1 + 1e-6  # for the rounding of H's inverse


class Screened(NamedTuple):
    """One entry, or row, for each lift."""

    needs: Floats
    """A rate of the pair itself that is proved to be enough, with the others' as they are; inf if none is known."""
    doubts: Floats
    """A guess at how much of that is more than enough."""
    steps: Floats
    """A guess at the nearest step."""


def screened(lifts: SharedLifts, rates: Floats) -> Screened:
    needs = np.full(len(lifts), np.inf)
    doubts = np.full(len(lifts), np.inf)
    steps = np.zeros(lifts.slopes.shape)
    whitening, change = _whitening(lifts.directions.objective(rates)) if lifts.directions.size else (None, 0.0)
    cost = lifts.alone.cost
    can_reach = np.isfinite(cost)
    is_alone = can_reach & ~lifts.slopes.any(axis=1)
    if whitening is not None:
        whitened = lifts.slopes @ whitening
        lengths = _SAFETY * np.hypot.reduce(whitened, axis=1, initial=0)  # A square of rewards may underflow.
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            # By the tangent of c at δ, with the slope m: f ≥ η c − the conjugate of the bound above, at η m ‖s‖.
            pulls = lifts.alone.multiplier * lengths / cost
            extras = _least_extras(pulls, change)
            known = can_reach & np.isfinite(extras)
            needs[known] = ((1 + extras) / cost)[known]
            doubts[known] = (extras * (2 * extras + 2 * change * pulls) / cost)[known]
            steps[known] = (needs * lifts.alone.multiplier)[known, None] * (whitened[known] @ whitening.T)

            # Even with its own half at the ceiling for nothing, a pair may need too long a step.
            least = np.maximum(lifts.gaps - lifts.ceilings, 0) / lengths
            is_far = least**2 >= 2 * (1 + change * least)
        needs[is_far] = doubts[is_far] = 0
    needs[is_alone] = 1 / cost[is_alone]
    doubts[is_alone] = 0
    return Screened(needs, doubts, steps)


def _least_extras(pulls: Floats, change: float) -> Floats:
    """An x with x ≥ the conjugate at (1 + x)·pull, and barely so; NaN if none is found."""

    def conjugate(extras: Floats) -> Floats:
        slopes = (1 + extras) * pulls
        return 2 * (slopes / (1 + np.sqrt(1 - 2 * change * slopes))) ** 2

    extras = np.zeros(len(pulls))
    for _ in range(20):
        extras = conjugate(extras) * _SAFETY**2
    return np.where(conjugate(extras) <= extras, extras, np.nan)


def _whitening(objective: Objective) -> tuple[Floats | None, float]:
    """W with H⁻¹ = W Wᵀ, or None if H is near singular; and κ."""
    weights, offsets, slopes, quadratic = objective
    shares = slopes / np.where(offsets > 0, offsets, np.inf)[:, None]
    masses = weights * offsets
    for _ in range(4):
        fisher = quadratic + (shares.T * masses) @ shares
        scales = np.sqrt(np.diagonal(fisher))
        if not (np.isfinite(fisher).all() and scales.all()):
            break
        sizes, axes = np.linalg.eigh(fisher / scales / scales[:, None])
        if sizes[0] < 1e-8:
            break
        whitening = axes / np.sqrt(sizes) / scales[:, None]
        changes = np.where(masses > 0, np.linalg.norm(shares @ whitening, axis=1), 0)
        if changes.max(initial=0) <= _MOST_CHANGE:
            return whitening, _SAFETY * float(changes.max(initial=0))
        masses = np.where(changes > _MOST_CHANGE / 2, 0, masses)
    return None, np.inf
