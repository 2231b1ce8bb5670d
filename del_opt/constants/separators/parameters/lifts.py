"""The steps that lift one pair above its target. Those of the pair j are a half-space, normal_j·u > 1."""

from functools import cached_property

import numpy as np
from scipy import spatial

from del_opt._support.arrays import Floats, Ints, totals_by
from del_opt.constants.separators.parameters.steps import Step
from del_opt.formulations.directions import Directions
from del_opt.formulations.question import Question
from del_opt.model.validation import FLOAT64
from del_opt.solvers.centres import Least, Objective, least_beyond
from del_opt.solvers.polytope import Polytope
from del_opt.structures.family import Limits

OFF_THE_EDGE = 1 - 1e-10
"""A cut's step is shrunk by this, since a chance that it all but removes could round to 0 in the witness."""

_MOST_HULL_DIMENSIONS = 4


class Lifts:
    """Those that θ has room for, less those that rates cover whenever they cover the others."""

    def __init__(self, question: Question, directions: Directions, among: Ints | None = None) -> None:
        self.question = question
        self.directions = directions
        rounding = question.rounding
        pairs = question.liftable if among is None else among
        slopes = directions.lift_slopes(question.plan.heights)[pairs, : directions.size]
        least_gaps = question.gaps[pairs] - rounding.gap_errors[pairs]
        normals = slopes / least_gaps[:, None]

        chosen = corners(normals)
        self.starts = normals[chosen]
        if len(chosen):
            slacks = (rounding.of_values + rounding.gap_errors)[pairs] / least_gaps + 256 * FLOAT64
            can_pass, starts = directions.polytope.beyond(normals[chosen], slacks[chosen])
            chosen = chosen[can_pass]
            self.starts = starts[can_pass]
        self.pairs = pairs[chosen]
        self.normals = normals[chosen]

        self._gaps = least_gaps[chosen]
        self._sure_heights = 1 + rounding_margins(question, self.pairs) / self._gaps + 1e-13

    def __len__(self) -> int:
        return len(self.pairs)

    @cached_property
    def floor(self) -> Floats:
        """Flat rates that notice every step, at a cost of 1."""
        gaps = self.question.gaps
        return self.directions.noticing_rates(gaps) if len(self) else np.zeros(len(gaps))

    def noticing(self, rates: Floats, share: float) -> Floats:
        """The flat rates of the suboptimal pairs, with this share of their cost spent on `floor` besides."""
        pairs = self.question.suboptimal
        cost = rates[pairs] @ self.question.gaps[pairs]
        return totals_by(pairs, rates[pairs], len(rates)) + self.floor * (share * cost or 1e-100)

    def nearest(self, rates: Floats, accuracy: float, enough: float = np.inf) -> Least:
        """For each lift, two ends for the least Σ η KL, given flat rates."""
        objective = self.directions.objective(rates)
        return nearest_in(self.directions.polytope, objective, self.normals, self.starts, accuracy, enough)

    def cut(self, number: int, step: Floats) -> Step | None:
        """The MDP near `step` that passes this lift's target beyond doubt; None if there is no room for one."""
        step = step * OFF_THE_EDGE
        height = self.normals[number] @ step
        gap = self._gaps[number]
        needed = self._sure_heights[number] + step_margin(self.question, gap, step) / gap
        if height < needed:
            start = self.starts[number]
            top = self.normals[number] @ start
            if top <= needed:
                return None
            step = step + (needed - height) / (top - height) * (start - step)
        row = self.directions.divergences(step)[self.question.suboptimal]
        return Step(self.directions, step, row, int(self.pairs[number])) if np.isfinite(row).all() else None


def rounding_margins(question: Question, pairs: Ints) -> Floats:
    """How far a lift must pass each pair's gap for rounding to leave no doubt."""
    return 3 * question.rounding.gap_errors[pairs] + 64 * FLOAT64 * (question.mdp.reward_scale + question.plan.span)


def step_margin(question: Question, gap: float, step: Floats) -> float:
    """Rounding puts a moved θ a little outside Φ, which a verifier charges to the lift. This much more pays for it."""
    outside = max(2e-12, 2e-14 * np.abs(step).max())  # Beside a penalty, a step can be long.
    return min(1e-6 * gap, outside * (question.mdp.reward_scale + question.plan.span) + 2e-12 * gap)


def nearest_in(
    polytope: Polytope, objective: Objective, normals: Floats, starts: Floats, accuracy: float, enough: float = np.inf
) -> Least:
    """`least_beyond`, in the whole polytope. A step that has `enough` information may lie outside it.

    Steps may have more coordinates than the polytope, which does not limit those.
    """
    size = polytope.size

    def limits() -> Limits:
        offsets, matrix = polytope.working
        return Limits(offsets, np.pad(matrix, ((0, 0), (0, normals.shape[1] - size))))

    found = least_beyond(objective, limits(), normals, starts, accuracy, enough)
    due = np.flatnonzero(found.lowers < enough)
    while len(due):
        due = due[[not polytope.holds(step) for step in found.steps[due, :size]]]
        if not sum(polytope.learns_from(step) for step in found.steps[due, :size]):
            break
        again = least_beyond(objective, limits(), normals[due], starts[due], accuracy, enough)
        for whole, part in zip(found, again, strict=True):
            whole[due] = part
        due = due[again.lowers < enough]
    return found


def corners(normals: Floats) -> Ints:
    """The rows that are not between the others and 0. The normals that given rates cover are a convex set."""
    rows = np.flatnonzero(normals.any(axis=1))
    if len(rows) <= 2:
        return rows
    rows = rows[np.sort(np.unique(normals[rows], axis=0, return_index=True)[1])]
    points = normals[rows] / np.maximum(np.abs(normals).max(axis=0), 1e-300)
    rank = np.linalg.matrix_rank(points / np.abs(points).max(axis=1, keepdims=True), tol=1e-13)
    even, sizes, _ = np.linalg.svd(points, full_matrices=False)
    if rank == 1:
        ends = np.array([even[:, 0].argmin(), even[:, 0].argmax()])
        return rows[ends[even[ends, 0] * [-1, 1] > 0]]
    if rank > _MOST_HULL_DIMENSIONS or len(rows) <= 4 * rank or sizes[rank - 1] < 1e-6 * sizes[0]:
        return rows
    try:
        corners = spatial.ConvexHull(np.vstack([even[:, :rank], np.zeros(rank)])).vertices
    except spatial.QhullError:
        return rows
    return rows[np.sort(corners[corners < len(rows)])]
