"""Rewards that are counts."""

from dataclasses import dataclass

import numpy as np

from del_opt._support.arrays import Floats
from del_opt._support.entropy import kl_terms
from del_opt.model.rewards.base import Form, RewardModel, Side


@dataclass(frozen=True)
class Poisson(RewardModel):
    """Each reward is a Poisson count, independently of the next state.

    Its KL is r log(r / r′) − r + r′. It works with every structure that splits, with the envelope, `Candidates` and
    `Parametric`. The cone programmes, the paper's relaxations and the agent refuse it.
    """

    low = 0.0

    def divergence(self, means: Floats, new_means: Floats) -> Floats:
        return kl_terms(means, new_means)

    def divergence_slope(self, means: Floats, lifts: Floats) -> Floats:
        return lifts / (means + lifts)

    def k_inf_slope(self, means: Floats, lifts: Floats, multipliers: Floats) -> Floats:
        """log(r / r′), which is also log(1 − λ). Only the second form holds at r = 0."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(means + lifts > 0, -np.log1p(lifts / means), np.log1p(-np.minimum(multipliers, 1)))

    @property
    def tilt_form(self) -> Form:
        return Form(jump=1.0)

    @property
    def kl_sides(self) -> tuple[Side, ...]:
        return (Side(zero_at=0.0, width=1.0),)

    def range_remedy(self, low: float, high: float) -> str:
        return "A mean count cannot be negative; for costs, use Bernoulli(low, high) or Gaussian(sigma)."
