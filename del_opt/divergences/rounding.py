"""What rounding can hide, for a plan and for the agent's estimate. Every programme takes its tolerances from here.

A pair's room is its ceiling less its target. Found as the distance to the ceiling less the gap, it has the gap's
rounding. For a pair with a large penalty that is all of it, though neither end depends on the penalty.
"""

from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Bools, Floats, entry_rows, totals_by
from del_opt.divergences.laws import Laws
from del_opt.model.mdp import MDP, precision_of_numbers
from del_opt.model.rewards import RewardModel
from del_opt.model.validation import FLOAT64
from del_opt.planning.bellman import advantages
from del_opt.planning.planner import Plan
from del_opt.structures.base import Freedom
from del_opt.structures.scope import Scope

_PENALTY = 1e3  # times the rounding of the state's other pairs


class Rounding(NamedTuple):
    """Each has one entry for each pair."""

    of_values: Floats
    """What rounding can add to the pair's u. A smaller lift is none."""
    gap_errors: Floats
    """How far the gap can be from the true one."""
    target_errors: Floats
    """How far the true target can be from the one that we measure against."""
    tolerances: Floats
    """A pair that can pass its target by no more than this cannot pass it."""
    penalised: Bools
    rooms: Floats
    """The room of a penalised pair, from its ceiling and its target; NaN at the others."""

    @classmethod
    def uniform(cls, tolerance: float, n_pairs: int) -> "Rounding":
        """One tolerance for all pairs, and gaps that are taken as they are."""
        tolerances = np.full(n_pairs, tolerance)
        no_errors = np.zeros(n_pairs)
        return cls(tolerances, no_errors, no_errors, tolerances, np.zeros(n_pairs, bool), np.full(n_pairs, np.nan))

    @classmethod
    def of_plan(cls, mdp: MDP, solved: Plan, freedom: Freedom, scope: Scope | None = None) -> "Rounding":
        roundings = solved.roundings
        of_state = roundings.min(axis=1, keepdims=True, initial=np.inf, where=mdp.available)
        ordinary = cls(
            of_values=roundings.ravel(),
            gap_errors=solved.gap_errors.ravel(),
            target_errors=solved.gap_errors.ravel(),
            tolerances=roundings.ravel(),
            penalised=np.zeros(roundings.size, bool),
            rooms=np.full(roundings.size, np.nan),
        )
        penalised = solved.suboptimal & (roundings > _PENALTY * of_state)
        reads_rooms = mdp.reward_model.form is not None or not freedom.rewards
        if not (reads_rooms and penalised.any()):
            return ordinary

        # A Gaussian mean has no ceiling, so `k_inf` takes the room that there is without it.
        laws = Laws.of(mdp, freedom, scope)
        capped = laws.free_rewards.reshape(roundings.shape) & np.isfinite(mdp.reward_model.high)
        best_reward = np.where(capped, mdp.reward_model.high, mdp.rewards)
        best_step = _best_steps(mdp, solved.heights, laws)
        # Only what cannot change brings its rounding with it.
        of_reward = np.where(capped, 0.0, np.abs(mdp.rewards))
        sizes = abs(solved.gain) + of_reward + np.abs(best_step)
        precision = precision_of_numbers(mdp)
        penalised &= 8 * precision * sizes < roundings / 4

        heights = np.abs(solved.heights[:, None])
        rooms = (best_reward - solved.gain) + best_step
        tolerances = of_state + 8 * precision * sizes + 32 * FLOAT64 * heights
        errors = 4 * FLOAT64 * (sizes + 2 * heights)
        return ordinary._replace(
            target_errors=np.where(penalised, errors, solved.gap_errors).ravel(),
            tolerances=np.where(penalised, tolerances, roundings).ravel(),
            penalised=penalised.ravel(),
            rooms=np.where(penalised, rooms, np.nan).ravel(),
        )


class EstimateTolerances(NamedTuple):
    """The agent's planner is neither exact nor refined, so its tolerances are the same for all pairs."""

    tie: float
    """A gap up to this is none."""
    room: float
    """For `Rounding.uniform`."""
    cone_room: float
    """The same for the cone solver, which is less accurate."""

    @classmethod
    def of(cls, reward_model: RewardModel, span: float) -> "EstimateTolerances":
        room = 1e-12 * (reward_model.scale + span)
        return cls(tie=1e-6 * reward_model.scale + 1e-13 * span, room=room, cone_room=1e3 * room)


def _best_steps(mdp: MDP, heights: Floats, laws: Laws) -> Floats:
    """The most that p·h − h(x) can be made, as (S, A): every free outcome goes to its pair's top."""
    kernel = mdp.kernel
    shape = mdp.available.shape
    if not laws.freedom.transitions:
        return advantages(kernel.indptr, kernel.indices, kernel.data, np.zeros(shape), heights, 1.0)
    tops = laws.tops(heights)
    if laws.scope is None:
        return np.where(mdp.available, tops.reshape(shape) - heights[:, None], 0)
    pairs = entry_rows(laws.rows.indptr)
    ends = np.where(laws.free_chances() > 0, tops[pairs], heights[laws.rows.next_states])
    steps = laws.rows.probabilities * (ends - heights[pairs // mdp.n_actions])
    return totals_by(pairs, steps, len(tops)).reshape(shape)
