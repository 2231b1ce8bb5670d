"""The search's coordinates for θ in the checker's terms, and the planes of Result 19 at the search's points."""

from functools import cache

import numpy as np
from scipy.optimize import linprog, nnls

from del_opt._support.arrays import Bools, Floats, Ints
from del_opt._support.thin_matrices import null_space
from del_opt.constants.proofs.multipliers import ParameterProof, Plane
from del_opt.constants.proofs.setting import Setting
from del_opt.constants.proofs.shapes import Damaged
from del_opt.constants.proofs.steps import Steps, Terms, keeping
from del_opt.formulations.directions import Directions
from del_opt.structures.family import Limits


def coordinates_of(directions: Directions, setting: Setting, kept: Bools, dropped: Bools) -> ParameterProof:
    """A proof with no planes yet, whose steps are those of `directions`."""
    mdp = setting.mdp
    family = directions.family
    proof = ParameterProof(family.directions.ravel())
    if directions.size:
        idle, _ = null_space(np.vstack([family.slopes, family.mean_slopes / mdp.reward_scale]), 1e-13)
        proof = proof._replace(idle=idle.T.ravel())
    whole, _ = keeping(setting, kept, dropped)
    if whole.n_directions == family.n_directions:
        return proof
    equalities, weights = _equalities(Steps(mdp, whole, np.zeros((0, whole.n_directions))).limits)
    return proof._replace(equalities=equalities, equality_weights=weights)


def _equalities(limits: Limits) -> tuple[Ints, Floats]:
    """The tight limits that cancel under positive weights, and those weights."""
    lengths = np.abs(limits.matrix).max(axis=1)
    tight = np.flatnonzero((limits.offsets <= 1e-13 * lengths) & (lengths > 0))
    rows, firsts = np.unique(limits.matrix[tight] / lengths[tight, None], axis=0, return_index=True)
    # Each weight is a part up to 1, whose sum is made greatest, and a part with no bound.
    count = len(rows)
    costs = np.append(-np.ones(count), np.zeros(count))
    ranges = [(0, 1)] * count + [(0, None)] * count
    found = linprog(costs, A_eq=np.hstack([rows.T, rows.T]), b_eq=np.zeros(rows.shape[1]), bounds=ranges)
    weights = found.x.reshape(2, count).sum(axis=0) if found.success else np.zeros(count)
    return tight[firsts[weights > 0.5]], weights[weights > 0.5]


class PlaneMaker:
    def __init__(self, directions: Directions, steps: Steps, terms: Terms) -> None:
        self.polytope = directions.polytope
        self.steps = steps
        self.terms = terms
        self._number_of = cache(self._nearest_limit)

    def numbers_of(self, limits: Limits) -> Ints:
        """The checker's number for each of the polytope's limits, which are scaled and sorted."""
        return np.array([self._number_of(*row) for row in np.column_stack(limits).tolist()], dtype=np.int64)

    def _nearest_limit(self, offset: float, *slope: float) -> int:
        offsets, slopes = self.steps.limits
        lengths = np.abs(slopes).max(axis=1)
        apart = np.abs(slopes / lengths[:, None] - slope).max(axis=1) + np.abs(offsets / lengths - offset) / (
            1 + offset
        )
        return int(np.nanargmin(apart))

    def of_limits(self, normal: Floats) -> Plane | None:
        """The plane that bounds normal·u by the limits alone, from the duals of that LP."""
        self.polytope.farthest(normal)  # which finds the limits that matter
        offsets, slopes = self.polytope.working
        if not len(offsets):
            return None
        size = np.abs(normal).max()
        found = linprog(offsets, A_eq=-slopes.T, b_eq=normal / size, options={"dual_feasibility_tolerance": 1e-10})
        return self._plane(normal, np.zeros(0), size * found.x) if found.success else None

    def tangent(self, normal: Floats, point: Floats, accuracy: float, price: float | None = None) -> Plane | None:
        """The plane at a step that is nearest beyond normal·u = 1, to `accuracy`. Its normal is price·normal.

        The multipliers are fitted so that they cancel the gradient, and so that limits with slack get little.
        """
        try:
            multipliers, curvatures = self.terms.tangent(point)
        except Damaged:
            return None
        slopes = self.terms.slopes
        whitening = _whitening((slopes.T * curvatures) @ slopes)
        offsets, rows = self.polytope.working
        slacks = np.abs(offsets + rows @ point)
        gradient = -multipliers @ slopes
        if price is None:
            rows = np.vstack([rows, normal])
            slacks = np.append(slacks, 0.0)
        else:
            gradient = gradient - price * normal
        system = np.vstack([(rows @ whitening).T, np.diag(slacks / np.sqrt(accuracy))])
        if not (np.isfinite(system).all() and np.isfinite(gradient @ whitening).all()):
            return None
        values = np.zeros(len(rows))
        if len(rows):
            scales = np.maximum(np.abs(system).max(axis=0), 1e-300)
            values = fitted_weights(system / scales, np.append(gradient @ whitening, values)) / scales
        price = float(values[-1]) if price is None else price
        return self._plane(price * normal, point, values[: len(offsets)]) if price > 0 else None

    def _plane(self, normal: Floats, point: Floats, values: Floats) -> Plane:
        """`values` are the multipliers of the polytope's working limits."""
        used = values > 1e-13 * np.abs(normal).max()
        offsets, slopes = self.polytope.working
        numbers = self.numbers_of(Limits(offsets[used], slopes[used]))
        return Plane(normal, point, numbers, values[used] / np.abs(self.steps.limits.matrix[numbers]).max(axis=1))


def _whitening(hessian: Floats) -> Floats:
    """W with W Wᵀ about the inverse. A direction with no curvature gets a great weight."""
    diagonal = np.diagonal(hessian)
    scales = np.sqrt(np.maximum(diagonal, 1e-20 * diagonal.max() or 1e-8))
    eigenvalues, axes = np.linalg.eigh(np.nan_to_num(hessian / scales / scales[:, None], posinf=0, neginf=0))
    return axes / np.sqrt(np.maximum(eigenvalues, 1e-12)) / scales[:, None]


def fitted_weights(columns: Floats, total: Floats) -> Floats:
    """The weights ≥ 0 under which the columns come nearest to `total`; all 0 if they are not found."""
    try:
        return nnls(columns, total, maxiter=30 * columns.shape[1])[0]
    except RuntimeError:
        return np.zeros(columns.shape[1])
