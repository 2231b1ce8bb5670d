"""The mean rewards within a span that have the least Σ rate × KL less a linear gain, by Newton's method."""

import numpy as np

from del_opt._support.arrays import Floats
from del_opt._support.budget import Budget
from del_opt.model.rewards import RewardModel

_LEAST_CHANCE = 1e-14  # which keeps a mean at the end of its range from leaving it by more
_LEAST_RATE = 1e-7  # of the least positive one, for the rewards that no play shows
_MOST_STEPS = 80


def tilted_in_span(
    model: RewardModel, span: Floats, means: Floats, rates: Floats, gains: Floats, budget: Budget
) -> tuple[Floats, Floats]:
    """The rises of the means for each column of `gains`, and the slopes of Σ rate × KL there."""
    rates = np.where(rates > 0, rates, _LEAST_RATE * rates.min(initial=1.0, where=rates > 0))
    sigma = model.tilt_form.sigma if model.tilt_form else 0.0
    sides = [(np.maximum(side.chance(means), _LEAST_CHANCE), side.width) for side in model.kl_sides]
    squares = (span[:, :, None] * span[:, None]).reshape(len(span), -1)
    size = span.shape[1]
    rises = np.zeros(gains.shape)
    for _ in range(_MOST_STEPS):
        budget.spend(100 + gains.size * (0.05 + 1e-3 * size**2))
        slopes = rises / sigma / sigma if sigma else np.zeros(gains.shape)
        bends = np.full(gains.shape, sigma**-2.0 if sigma else 0.0)
        for chances, width in sides:
            new = np.maximum(chances + rises / width, 1e-17 * chances)
            slopes += rises / width / new / width
            bends += chances / np.square(new * width)
        slopes *= rates
        bends *= rates

        hessians = (bends.T @ squares).reshape(-1, size, size)
        hessians += np.eye(size) * (1e-14 * hessians + 1e-300)
        steps = span @ np.linalg.solve(hessians, ((gains - slopes).T @ span)[..., None])[..., 0].T
        # No step takes a chance to less than a tenth of what it was, or to more than a thousand times 1.
        stretch = np.ones(gains.shape[1])
        for chances, width in sides:
            new = np.maximum(chances + rises / width, 1e-17 * chances)
            stretch = np.maximum(stretch, (-steps / width / new / 0.9).max(axis=0))
            stretch = np.maximum(stretch, (steps / width / (1 + new) / 1e3).max(axis=0))
        rises += steps / stretch
        is_small = (bends * np.square(steps)).sum(axis=0) <= 1e-16 * np.abs((gains * rises).sum(axis=0))
        if sigma or (is_small | (stretch > 1e12) | (np.abs(rises).max(axis=0) > 1e60 * model.scale)).all():
            break
    return rises, slopes + bends * steps
