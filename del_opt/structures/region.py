"""Convex constraints on an MDP, written down as data.

An MDP with n pairs is the vector x = (P.ravel(), R): n·S probabilities, then n mean rewards.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Bools, Floats, Ints
from del_opt.errors import StructureError
from del_opt.model.mdp import MDP
from del_opt.structures.cvxpy_view import solved_distance

EQUAL = -2
AT_MOST = -1


class Cone(NamedTuple):
    """A cone that is not linear: "soc", "psd", "exp" or "power", with its order or exponent."""

    kind: str
    parameter: float = 0


def coordinates(rows: Floats, means: Floats) -> Floats:
    return np.concatenate([rows.ravel(), means.ravel()])


def reward_coordinates(mdp: MDP, pairs: Ints) -> Ints:
    return mdp.available.size * mdp.n_states + pairs


def row_coordinates(mdp: MDP, pairs: Ints) -> Ints:
    return (pairs[:, None] * mdp.n_states + np.arange(mdp.n_states)).ravel()


def coordinate_count(mdp: MDP) -> int:
    return mdp.available.size * (mdp.n_states + 1)


def differences(mdp: MDP, plus: Ints, minus: Ints) -> sparse.csr_array:
    """The matrix whose row k is x[plus[k]] − x[minus[k]]."""
    count = len(plus)
    return sparse.csr_array(
        (np.tile([1.0, -1.0], count), np.column_stack([plus, minus]).ravel(), 2 * np.arange(count + 1)),
        shape=(count, coordinate_count(mdp)),
    )


@dataclass(frozen=True, eq=False)
class Region:
    """The x for which some helper variables z put bound − matrix·x − helpers·z in the cones."""

    EQUAL = EQUAL
    AT_MOST = AT_MOST

    matrix: sparse.csr_array
    helpers: sparse.csr_array
    bound: Floats
    cone_of: Ints
    """For each row: EQUAL, AT_MOST, or an index into `cones`."""
    cones: tuple[Cone, ...]
    helper_cap: Floats
    """Where finite, z can be taken in [0, cap]. It makes dual bounds exact."""
    helper_start: Floats
    """z at φ, where it is known, and otherwise 0."""

    @classmethod
    def linear(cls, matrix: sparse.csr_array, sense: int, bound: Floats | float = 0.0) -> "Region":
        """matrix·x = bound, or ≤ bound."""
        matrix = matrix if isinstance(matrix, sparse.csr_array) else sparse.csr_array(matrix)
        count = matrix.shape[0]
        none = np.zeros(0)
        return cls(matrix, sparse.csr_array((count, 0)), np.zeros(count) + bound, np.full(count, sense), (), none, none)

    @classmethod
    def everything(cls, mdp: MDP) -> "Region":
        return cls.linear(sparse.csr_array((0, coordinate_count(mdp))), AT_MOST)

    @classmethod
    def intersection(cls, regions: Sequence["Region"]) -> "Region":
        regions = [region for region in regions if len(region.bound)] or regions[:1]
        if len(regions) == 1:
            return regions[0]
        offsets = np.cumsum([0, *(len(region.cones) for region in regions[:-1])])
        cone_of = [r.cone_of + offset * (r.cone_of >= 0) for r, offset in zip(regions, offsets, strict=True)]
        return cls(
            sparse.vstack([region.matrix for region in regions], format="csr"),
            sparse.block_diag([region.helpers for region in regions], format="csr"),
            np.concatenate([region.bound for region in regions]),
            np.concatenate(cone_of),
            tuple(cone for region in regions for cone in region.cones),
            np.concatenate([region.helper_cap for region in regions]),
            np.concatenate([region.helper_start for region in regions]),
        )

    def tidied(self, zeros: bool = True) -> "Region":
        """The same region with no infinite bound and, if `zeros`, with no stored zero, as a mask leaves them."""
        region = self
        idle = (self.cone_of == AT_MOST) & (self.bound == np.inf)
        if idle.any():
            rows = np.flatnonzero(~idle)
            parts = {name: getattr(self, name)[rows] for name in ("matrix", "helpers", "bound", "cone_of")}
            region = replace(self, **parts)
        if not all(np.isfinite(each).all() for each in (region.bound, region.matrix.data, region.helpers.data)):
            raise StructureError("a constraint of the structure holds NaN, or an infinity that is not an idle bound")
        if zeros and not (region.matrix.data.all() and region.helpers.data.all()):
            region = replace(region, matrix=region.matrix.copy(), helpers=region.helpers.copy())
            region.matrix.eliminate_zeros()
            region.helpers.eliminate_zeros()
        return region

    def violation(self, x: Floats, units: Floats | None = None) -> float:
        """How far x is from the farthest row, in its largest coordinate. `units` are the coordinates', or 1."""
        region = self.tidied()
        units = np.ones(len(x)) if units is None else units
        if region.cones or len(region.helper_cap):
            return solved_distance(region, x, units)
        excess = region.matrix @ x - region.bound
        excess = np.where(region.cone_of == EQUAL, np.abs(excess), excess)
        sizes = abs(region.matrix) @ units
        with np.errstate(divide="ignore"):
            return float(np.divide(excess, sizes, out=np.zeros(len(sizes)), where=excess > 0).max(initial=0))


class LazyConstraints(Protocol):
    """A large numbered family of constraints, most of them idle, to be added when they are broken."""

    count: int

    def wanted(self, rows: Floats, means: Floats, active: Bools) -> Ints:
        """Inactive members worth adding at this point; some, if any is broken."""

    def region(self, members: Ints) -> Region: ...
