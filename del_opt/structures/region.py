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
    entries = np.tile([1.0, -1.0], count)
    columns = np.column_stack([plus, minus]).ravel()
    row_starts = 2 * np.arange(count + 1)
    return sparse.csr_array((entries, columns, row_starts), shape=(count, coordinate_count(mdp)))


@dataclass(frozen=True, eq=False)
class Region:
    """The x for which some helper variables z put bound − matrix·x − helpers·z in the cones.

    x = (P.ravel(), R) stands for an MDP. For linear constraints, use `Region.linear`.

    Attributes:
        matrix: the coefficients of x, as a sparse row for each row of the constraints.
        helpers: the coefficients of z, with the same rows.
        bound: the constant of each row.
        cone_of: for each row, `Region.EQUAL`, `Region.AT_MOST`, or an index into `cones`.
        cones: the cones that are not linear.
        helper_cap: where finite, z can be taken in [0, cap]. It makes dual bounds exact.
        helper_start: z at φ, where it is known, and otherwise 0.
    """

    EQUAL = EQUAL
    AT_MOST = AT_MOST

    matrix: sparse.csr_array
    helpers: sparse.csr_array
    bound: Floats
    cone_of: Ints
    cones: tuple[Cone, ...]
    helper_cap: Floats
    helper_start: Floats

    @classmethod
    def linear(cls, matrix: sparse.csr_array, sense: int, bound: Floats | float = 0.0) -> "Region":
        """Return the region matrix·x = bound if `sense` is `Region.EQUAL`, or ≤ bound if it is `Region.AT_MOST`."""
        matrix = matrix if isinstance(matrix, sparse.csr_array) else sparse.csr_array(matrix)
        count = matrix.shape[0]
        no_helpers = np.zeros(0)
        return cls(
            matrix=matrix,
            helpers=sparse.csr_array((count, 0)),
            bound=np.zeros(count) + bound,
            cone_of=np.full(count, sense),
            cones=(),
            helper_cap=no_helpers,
            helper_start=no_helpers,
        )

    @classmethod
    def everything(cls, mdp: MDP) -> "Region":
        """Return the region with no constraint, for MDPs of this size."""
        return cls.linear(sparse.csr_array((0, coordinate_count(mdp))), AT_MOST)

    @classmethod
    def intersection(cls, regions: Sequence["Region"]) -> "Region":
        """Return the region in which all of `regions` hold. Each keeps its own helper variables."""
        regions = [region for region in regions if len(region.bound)] or regions[:1]
        if len(regions) == 1:
            return regions[0]

        cones: list[Cone] = []
        cone_of = []
        for region in regions:
            in_a_cone = region.cone_of >= 0
            cone_of.append(region.cone_of + np.where(in_a_cone, len(cones), 0))
            cones.extend(region.cones)
        return cls(
            matrix=sparse.vstack([region.matrix for region in regions], format="csr"),
            helpers=sparse.block_diag([region.helpers for region in regions], format="csr"),
            bound=np.concatenate([region.bound for region in regions]),
            cone_of=np.concatenate(cone_of),
            cones=tuple(cones),
            helper_cap=np.concatenate([region.helper_cap for region in regions]),
            helper_start=np.concatenate([region.helper_start for region in regions]),
        )

    def tidied(self, zeros: bool = True) -> "Region":
        """Return the same region with no infinite bound and, if `zeros`, with no stored zero, as a mask leaves them."""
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
        """Return how far x is from the farthest row, in its largest coordinate; 0 inside the region.

        `units` are those of the coordinates, and 1 unless given.
        """
        region = self.tidied()
        units = np.ones(len(x)) if units is None else units
        if region.cones or len(region.helper_cap):
            return solved_distance(region, x, units)

        excess = region.matrix @ x - region.bound
        excess = np.where(region.cone_of == EQUAL, np.abs(excess), excess)
        sizes = abs(region.matrix) @ units
        with np.errstate(divide="ignore"):
            distances = np.divide(excess, sizes, out=np.zeros(len(sizes)), where=excess > 0)
        return float(distances.max(initial=0))


class LazyConstraints(Protocol):
    """A large numbered family of constraints, most of them idle, to be added when they are broken."""

    count: int

    def wanted(self, rows: Floats, means: Floats, active: Bools) -> Ints:
        """Inactive members worth adding at this point; some, if any is broken."""

    def region(self, members: Ints) -> Region:
        """The constraints with these numbers."""
