"""A structure that is affine in a few parameters: boxes of steps from φ's own θ (Result 38b).

On a box, the information is at least a tangent plane, since it is convex. Each advantage is at most another plane,
found with a value that follows the step. The least of the first where the second is positive bounds the box. No
confusing MDP that matters lies outside the root, if the information is large enough on the root's boundary.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Floats
from del_opt._support.entropy import kl_terms
from del_opt.constants.proofs.samples.forms import MOST_FAMILY_STATES, MOST_PARAMETERS
from del_opt.constants.samples.problem import Identification
from del_opt.errors import MethodError
from del_opt.formulations.directions import Directions, held_still
from del_opt.model.validation import FLOAT64
from del_opt.solvers.centres import Objective
from del_opt.structures.family import Family, Limits
from del_opt.structures.in_parameters import family_of, is_in_parameters

_TRIMMINGS = 3


def family_in(problem: Identification) -> Family | None:
    """The members that change nothing which is known; None unless they are such a family."""
    mdp = problem.mdp
    if mdp.n_states > MOST_FAMILY_STATES or not is_in_parameters(problem.structure, mdp):
        return None
    family = family_of(problem.structure, mdp)
    try:
        held = held_still(
            mdp, problem.structure, family, np.zeros(mdp.available.size, bool), np.zeros(mdp.n_states, bool)
        )
    except MethodError:  # It cannot tell which members keep what another structure knows.
        return None
    family = family.keeping(mdp, *held)[0].holding(*held)
    if not 0 < family.n_directions <= MOST_PARAMETERS:
        return None
    Directions(mdp, family).survey(problem.structure)
    return family


class Expansion(NamedTuple):
    """At a step, with a last axis for the rivals."""

    advantages: Floats
    slopes: Floats
    bends: Floats
    """The terms of the second order, under a value that is linear in the step."""
    misses: Floats
    """For each two directions, the span of what that value then misses in π's equations."""
    shares: Floats
    """Their sizes, with a row for each rival."""
    errors: Floats
    """Rounding, in the advantages and then for each direction."""


class BoxBound(NamedTuple):
    value: float
    low: Floats
    high: Floats
    """What the limits leave of the box."""
    point: Floats
    """A member in or near it."""
    rival: int
    """The position of the one that has the least bound."""
    losses: Floats
    """About what the bound owes to the width of each axis."""


@dataclass(frozen=True, eq=False)
class Members:
    problem: Identification
    family: Family

    @cached_property
    def directions(self) -> Directions:
        return Directions(self.problem.mdp, self.family)

    @cached_property
    def limits(self) -> Limits:
        return self.family.limits(self.problem.mdp).tidied()

    @cached_property
    def row_slopes(self) -> Floats:
        """For each direction, as dense rows."""
        family = self.family
        slopes = np.zeros((*self.problem.rows.shape, family.n_directions))
        np.add.at(slopes, (family.owners, family.laws.next_states), family.slopes)
        return np.ascontiguousarray(np.moveaxis(slopes, 2, 0))

    @cached_property
    def _lifts(self) -> Floats:
        return self.family.mean_slopes.T + self.problem.discount * self.row_slopes @ self.problem.values

    @cached_property
    def _moves(self) -> Floats:
        """The slopes of each row's total variation."""
        return np.abs(self.row_slopes).sum(axis=2) / 2

    def expansion(self, step: Floats) -> Expansion:
        problem = self.problem
        played = problem.played
        rivals = problem.rivals
        is_value = np.arange(problem.mdp.n_states) != problem.anchor
        rows = problem.rows + np.tensordot(step, self.row_slopes, 1)
        equations = problem.equations(np.arange(len(rows)), rows)
        inverse = np.linalg.inv(equations[played])
        shares = -equations[rivals] @ inverse

        excesses = step @ self._lifts - problem.residuals
        solution = inverse @ excesses[played]
        lifts = self._lifts + problem.discount * self.row_slopes @ (solution * is_value)
        solutions = lifts[:, played] @ inverse.T
        advantages = excesses - equations @ solution
        slopes = lifts - solutions @ equations.T
        seconds = problem.discount * np.moveaxis(self.row_slopes @ (solutions * is_value).T, 2, 0)
        seconds = (seconds + seconds.transpose(1, 0, 2)) / 2

        # What π's equations miss by rounding can move an advantage by twice the horizon times as much.
        left_over = np.abs(np.vstack([advantages, slopes])[:, played]).max(axis=1)
        sizes = np.abs(np.vstack([solution, solutions])).max(axis=1)
        of_solves = 2 * (left_over + 16 * FLOAT64 * sizes) / (1 - problem.discount)
        errors = np.repeat(of_solves[:, None], len(rivals), axis=1)
        errors[0] += problem.errors[rivals] + np.abs(shares) @ problem.errors[played]
        bends = seconds[:, :, rivals] + seconds[:, :, played] @ shares.T
        misses = np.ptp(seconds[:, :, played], axis=2)
        return Expansion(advantages[rivals], slopes[:, rivals], bends, misses, np.abs(shares), errors)

    @np.errstate(all="ignore")
    def bound(self, terms: Objective, low: Floats, high: Floats) -> BoxBound:
        """At most the information against the confusing members in a box of the root, which is from −1 to 1."""
        low, high = self._trimmed(low, high)
        if (low > high).any():
            return BoxBound(np.inf, low, high, low, 0, low)
        centre = (low + high) / 2
        half = (high - low) / 2
        at_centre, normal, bends = _tangent(terms, centre, half)
        point = centre * min(1.0, self.limits.reach(centre))
        alone = float(at_centre - np.abs(normal) @ half)
        if low.min() <= -1 or high.max() >= 1:
            return BoxBound(alone, low, high, point, 0, bends * half**2 + half)

        problem = self.problem
        there = self.expansion(point)
        reach = half + np.abs(centre - point)
        squares = np.outer(reach, reach)
        is_square = np.eye(len(reach), dtype=bool)[:, :, None]
        of_bends = np.where(is_square, np.maximum(there.bends, 0), np.abs(there.bends)) * squares[:, :, None]
        moves = problem.discount * reach[:, None] * self._moves
        of_shares = moves[:, problem.rivals] + moves[:, problem.played] @ there.shares.T
        of_misses = (there.misses * squares).sum(axis=1) / (1 - problem.discount)
        rest = of_bends.sum(axis=(0, 1)) + of_shares.sum(axis=0) * of_misses.sum() + np.append(1, reach) @ there.errors
        tops = there.advantages + (centre - point) @ there.slopes + rest

        # The best multiplier of the advantage cancels one entry of the normal.
        prices = np.nan_to_num(normal[:, None] / there.slopes, posinf=0).clip(min=0)
        by_price = at_centre - prices * tops - np.abs(normal - prices[:, :, None] * there.slopes.T) @ half
        bounds = np.where(tops + half @ np.abs(there.slopes) <= 0, np.inf, np.maximum(by_price.max(axis=0), alone))
        rival = int(bounds.argmin())
        by_axis = of_bends[:, :, rival].sum(axis=1) + of_shares[:, rival] * of_misses.sum() / 3
        by_axis += of_shares[:, rival].sum() * of_misses * 2 / 3
        losses = bends * half**2 / 2 + by_axis / problem.gaps[problem.rivals[rival]]
        return BoxBound(float(bounds[rival]), low, high, point, rival, losses)

    def _trimmed(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """A box within this one that holds all its members. If it has none, some `low` is above its `high`."""
        offsets, matrix = self.limits
        for _ in range(_TRIMMINGS if len(offsets) else 0):
            most = np.maximum(matrix * low, matrix * high)
            slacks = offsets + most.sum(axis=1) + 1e-13 * (offsets + np.abs(most).sum(axis=1))
            rooms = slacks[:, None] / np.abs(matrix)
            new_low = np.maximum(low, high - rooms.min(axis=0, initial=np.inf, where=matrix > 0))
            high = np.minimum(high, low + rooms.min(axis=0, initial=np.inf, where=matrix < 0))
            low = new_low
            if (low > high).any():
                break
        return low, high


def _tangent(terms: Objective, centre: Floats, half: Floats) -> tuple[float, Floats, Floats]:
    """A plane below the information: its value at the centre, its normal, and the curvature along each axis.

    Each term has its own tangent, which is at the centre unless its chance nears 0 in the box.
    """
    weights, chances, slopes, quadratic = terms
    changes = slopes @ centre
    greatest = chances + changes + np.abs(slopes) @ half
    touched = np.maximum(chances + changes, np.maximum(greatest / 2, 1e-12 * chances + 1e-100))
    rises = (touched - chances) / touched
    values = kl_terms(chances, touched) + rises * (chances - touched + changes)
    at_centre = weights @ (values - 1e-13 * np.abs(values)) + centre @ quadratic @ centre / 2
    bends = (weights * chances / touched**2) @ slopes**2 + quadratic.diagonal()
    return float(at_centre), (weights * rises) @ slopes + quadratic @ centre, bends
