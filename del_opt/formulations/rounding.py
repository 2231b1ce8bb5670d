"""By how much each pair can pass its target, and how much of that rounding can hide.

A pair's room is its ceiling less its target. Found as the distance to the ceiling less the gap, it has the gap's
rounding. For a pair with a large penalty that is all of it, though neither end depends on the penalty.
"""

from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Bools, Floats
from del_opt.model.mdp import MDP
from del_opt.model.validation import FLOAT64
from del_opt.planning.bellman import advantages
from del_opt.planning.planner import Plan
from del_opt.structures.base import Freedom

_PENALTY = 1e3  # times the rounding of the state's other pairs


class Rooms(NamedTuple):
    """Each has one entry for each pair."""

    penalised: Bools
    known: Floats
    """The room of a penalised pair, from its ceiling and its target; NaN at the others."""
    tolerances: Floats
    """A pair that can pass its target by no more than this cannot pass it."""
    errors: Floats
    """How far the true target can be from the one that we measure against."""


def rooms_of(mdp: MDP, solved: Plan, freedom: Freedom) -> Rooms:
    roundings = solved.roundings
    heights = solved.heights[:, None]
    of_state = roundings.min(axis=1, keepdims=True, initial=np.inf, where=mdp.available)
    penalised = solved.suboptimal & (roundings > _PENALTY * of_state)
    tables: list[np.ndarray] = [penalised, np.full(roundings.shape, np.nan), roundings, solved.gap_errors]
    if penalised.any():
        # A Gaussian mean has no ceiling, so `k_inf` takes the room that there is without it.
        capped = freedom.rewards and np.isfinite(mdp.reward_model.high)
        best_reward = np.full(roundings.shape, mdp.reward_model.high) if capped else mdp.rewards
        best_step = _best_steps(mdp, solved.heights, freedom)
        # Only what cannot change brings its rounding with it.
        sizes = abs(solved.gain) + np.abs(mdp.rewards) * (not capped) + np.abs(best_step)
        penalised &= 8 * mdp.precision * sizes < roundings / 4
        direct = (
            (best_reward - solved.gain) + best_step,
            of_state + 8 * mdp.precision * sizes + 32 * FLOAT64 * np.abs(heights),
            4 * FLOAT64 * (sizes + 2 * np.abs(heights)),
        )
        tables[1:] = (np.where(penalised, new, old) for new, old in zip(direct, tables[1:], strict=True))
    return Rooms(*(table.ravel() for table in tables))


def _best_steps(mdp: MDP, heights: Floats, freedom: Freedom) -> Floats:
    """The most that p·h − h(x) can be made, as (S, A)."""
    kernel = mdp.kernel
    shape = mdp.available.shape
    if not freedom.transitions:
        return advantages(kernel.indptr, kernel.indices, kernel.data, np.zeros(shape), heights, 1.0)
    tops = np.full(shape, heights.max())
    if not freedom.support:
        tops[mdp.available] = np.maximum.reduceat(heights[kernel.indices], kernel.indptr[:-1][mdp.available.ravel()])
    return tops - heights[:, None]
