"""A structure that is affine in a few parameters: boxes of steps u from φ's own θ (Result 38b).

On a box, the information is at least one plane, and each advantage is at most another. A box on the root's boundary
must have enough information at all of its members, confusing or not, since that is what covers the steps outside.
"""

import numpy as np

from del_opt._support.arrays import Floats
from del_opt._support.entropy import kl_terms
from del_opt.constants.proofs.samples.forms import MOST_FAMILY_STATES, MOST_PARAMETERS, StepTree
from del_opt.constants.proofs.samples.problem import Problem
from del_opt.constants.proofs.samples.trees import leaves_of
from del_opt.constants.proofs.shapes import require, table
from del_opt.constants.proofs.steps import Steps, keeping, survey
from del_opt.model.validation import FLOAT64
from del_opt.structures.family import Family, Limits
from del_opt.structures.in_parameters import is_in_parameters

_WORST_CONDITION = 1e8
_TRIMMINGS = 3


def least_in_family(problem: Problem, rates: Floats, tree: StepTree) -> float:
    """What the tree shows of the information against every confusing member."""
    boxes = StepBoxes(problem, _family(problem, tree.basis), rates)
    corner = np.ones(boxes.size)
    return float(np.min([boxes.bound(*leaf) for leaf in leaves_of(tree.axes, tree.middles, -corner, corner)]))


def _family(problem: Problem, basis: Floats) -> Family:
    """The members that change nothing which is known, in the coordinates of the proof."""
    mdp = problem.mdp
    is_affine = is_in_parameters(problem.setting.structure, mdp)
    require(is_affine and mdp.n_states <= MOST_FAMILY_STATES, "the structure is not affine, or has too many states")
    family, _ = keeping(problem.setting, np.zeros(mdp.available.size, bool), np.zeros(mdp.n_states, bool))
    require(0 < family.n_directions <= MOST_PARAMETERS, "the structure has no parameters, or too many")
    survey(problem.setting, family)

    units = np.abs(family.directions).max(axis=1, initial=1e-300)[:, None]
    wanted = (table(basis, *family.directions.shape) / units).clip(-1e100, 1e100)
    change = np.linalg.lstsq(family.directions / units, wanted)[0]
    most, least = np.linalg.svd(change, compute_uv=False)[[0, -1]]
    require(most < _WORST_CONDITION * least and least > 1e-50, "the basis does not span the steps")
    return family.along(change)


class StepBoxes:
    def __init__(self, problem: Problem, family: Family, rates: Floats) -> None:
        self.problem = problem
        self.size = family.n_directions
        steps = Steps(problem.mdp, family, np.zeros((0, self.size)))
        self.limits = Limits.joined(steps.limits).tidied()
        self.terms = steps.terms(rates)

        # Each of these has a last axis for the directions.
        self.row_slopes = np.zeros((*problem.rows.shape, self.size))
        np.add.at(self.row_slopes, (family.owners, family.laws.next_states), family.slopes)
        self.variations = np.abs(self.row_slopes).sum(axis=1) / 2
        self.lifts = family.mean_slopes + problem.discount * problem.phi.values @ self.row_slopes

    def bound(self, low: Floats, high: Floats) -> float:
        """At most the information against the confusing members in a box."""
        for _ in range(_TRIMMINGS):
            low, high = self._trimmed(low, high)
            if (low > high).any():
                return np.inf
        centre = (low + high) / 2
        half = (high - low) / 2
        at_centre, normal = self._plane_below_information(centre, half)
        at_any_member = at_centre - np.abs(normal) @ half
        if low.min() <= -1 or high.max() >= 1:
            return float(at_any_member)

        # Any price ≥ 0 on the advantage gives a bound. The best is 0, or one that cancels an entry of the normal.
        tops, slopes = self._planes_above_advantages(centre, half)
        prices = np.nan_to_num(normal / slopes, posinf=0).clip(min=0)
        left_over = np.abs(normal - prices[:, :, None] * slopes[:, None]) @ half
        by_rival = np.maximum((at_centre - prices * tops[:, None] - left_over).max(axis=1), at_any_member)
        cannot_beat = tops + np.abs(slopes) @ half <= 0
        return float(by_rival.min(initial=np.inf, where=~cannot_beat))

    def _trimmed(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """Each limit bounds each coordinate, when the others are where they leave it the most room."""
        offsets, matrix = self.limits
        best = np.maximum(matrix * low, matrix * high)
        slacks = offsets + best.sum(axis=1) + 1e-13 * (offsets + np.abs(best).sum(axis=1))
        rooms = slacks[:, None] / np.abs(matrix)
        below_high = rooms.min(axis=0, initial=np.inf, where=matrix > 0)
        above_low = rooms.min(axis=0, initial=np.inf, where=matrix < 0)
        return np.maximum(low, high - below_high), np.minimum(high, low + above_low)

    def _plane_below_information(self, centre: Floats, half: Floats) -> tuple[float, Floats]:
        """Its value at the centre, and its normal. Each term's tangent keeps away from a chance of 0."""
        terms = self.terms
        chances = terms.chances
        changes = terms.slopes @ centre
        greatest = chances + changes + np.abs(terms.slopes) @ half
        touched = np.max([chances + changes, greatest / 2, 1e-12 * chances + 1e-100], axis=0)
        rises = (touched - chances) / touched
        values = kl_terms(chances, touched) + rises * (chances - touched + changes)
        values = np.where(terms.is_normal, changes**2 / 2, values)
        normal = (terms.weights * np.where(terms.is_normal, changes, rises)) @ terms.slopes
        return float(terms.weights @ (values - 1e-13 * np.abs(values))), normal

    def _planes_above_advantages(self, centre: Floats, half: Floats) -> tuple[Floats, Floats]:
        """For each rival, its value at the centre, and its slopes."""
        problem = self.problem
        discount = problem.discount
        played = problem.played
        member = centre * min(1.0, self.limits.reach(centre))  # u₀
        reach = half + np.abs(centre - member)
        equations = problem.equations(np.arange(len(problem.rows)), problem.rows + self.row_slopes @ member)
        inverse = np.linalg.inv(equations[played])
        shares = -equations @ inverse

        # With h = u − u₀, W₁ is V + change + changes h, and A₁ is advantages + slopes h + h·bends h.
        excesses = self.lifts @ member - problem.phi.residuals
        change = inverse @ excesses[played]
        advantages = excesses - equations @ change
        lifts = self.lifts + discount * problem.values_in(change) @ self.row_slopes
        changes = inverse @ lifts[played]
        slopes = lifts - equations @ changes
        bends = discount * problem.values_in(changes).T @ self.row_slopes
        bends = (bends + bends.transpose(0, 2, 1)) / 2

        shared_bends = bends + np.tensordot(shares, bends[played], 1)
        worst_bends = np.where(np.eye(self.size, dtype=bool), np.maximum(shared_bends, 0), np.abs(shared_bends))
        variations = self.variations @ reach
        span = np.ptp(bends[played], axis=0) @ reach @ reach
        of_value = discount * (variations + np.abs(shares) @ variations[played]) * span / (1 - discount)

        # What π's equations miss by rounding can move an advantage by twice the horizon times as much.
        missed = np.abs(advantages[played]).max() + np.abs(slopes[played]).max(axis=0) @ reach
        sizes = np.abs(change).max() + np.abs(changes).max(axis=0) @ reach
        errors = problem.phi.errors + np.abs(shares) @ problem.phi.errors[played]
        errors += 2 * (missed + 8 * FLOAT64 * sizes) / (1 - discount)
        tops = advantages + slopes @ (centre - member) + worst_bends @ reach @ reach + of_value + errors
        return tops[problem.rivals], slopes[problem.rivals]
