"""The half-space of Result 9a: the lift of one pair and the structure's constraints, added up with multipliers.

In the deviation d = ψ − φ, every ψ in Φ that passes the target of j by e has

    the lift:            r-part + h·(row-part) of d at j  =  δ(j) + e
    a `Region`:          y·(slack − matrix·d − helpers·z) ≥ 0,   for y in its dual cones
    a reward's edge:     d(a) − d(b) ≤ ℓ_r(a, b) − r(a) + r(b)
    a row's edge:        u·(p_ψ(·|a) − p_ψ(·|b)) ≤ (max u − min u) ℓ_p(a, b) / 2,   for any u.

Where rounding puts φ itself just outside a constraint, the constraint gives way.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Bools, Floats, Ints, entry_rows, totals_by
from del_opt._support.size_limits import require_within
from del_opt.constants.proofs.dual_cones import sizes_in_dual_cones
from del_opt.constants.proofs.multipliers import EdgeMultipliers, RowMultipliers
from del_opt.constants.proofs.setting import Setting
from del_opt.constants.proofs.shapes import below, require, sparse_table, table
from del_opt.divergences.held_rows import dense_rows
from del_opt.model.validation import FLOAT64
from del_opt.structures.lipschitz_nearby import DistanceRows
from del_opt.structures.membership import coordinate_units, membership_tol
from del_opt.structures.region import EQUAL, Region, coordinates
from del_opt.structures.scaling import completed_units

CANCELLED = 1e-6
"""Multipliers must cancel to this share of their size on a variable that has no bounds."""


class HalfSpace(NamedTuple):
    """slopes·d ≥ level − rounding + price·e."""

    pair: int
    price: float
    level: float
    rounding: float
    row_pairs: Ints
    chances: Floats
    row_slopes: Floats
    """φ's rows at `row_pairs` and their slopes, which are −inf where a chance may not change."""
    mean_slopes: Floats
    """For every pair; 0 where the mean may not change."""
    mean_sizes: Floats
    """The size of the terms that each of those is the sum of."""

    def times(self, factor: float) -> "HalfSpace":
        names = ("price", "level", "rounding", "row_slopes", "mean_slopes", "mean_sizes")
        return self._replace(**{name: factor * getattr(self, name) for name in names})


def _with_lift(setting: Setting, space: HalfSpace) -> HalfSpace:
    """Add the lift to a sum of constraints, and mark what may not change. `row_pairs` holds the lifted pair."""
    pair = space.pair
    price = space.price
    require(price >= 0, "a lift has a negative multiplier")
    is_lifted = np.arange(len(setting.gaps)) == pair
    heights = setting.plan.heights
    own = space.row_pairs == pair
    row_slopes = space.row_slopes.copy()
    row_slopes[own] += price * (heights - space.chances[own] @ heights)
    require((row_slopes > -np.inf).all(), "a slope is not finite")

    freedom = setting.structure.freedom
    is_movable = setting.mdp.available.ravel() & (setting.gaps > 0)
    is_free = is_movable[space.row_pairs, None] & freedom.transitions & (freedom.support | (space.chances > 0))
    if setting.scope is not None:
        is_free &= setting.scope.free_entries(space.row_pairs)
    return space._replace(
        level=space.level + price * setting.least_gaps[pair],
        rounding=space.rounding + 4 * FLOAT64 * price * setting.gaps[pair],
        row_slopes=np.where(is_free, row_slopes, -np.inf),
        mean_slopes=np.where(is_movable & setting.laws.free_rewards, space.mean_slopes + price * is_lifted, 0),
        mean_sizes=space.mean_sizes + price * is_lifted,
    )


def of_edges(setting: Setting, distances: DistanceRows, proof: EdgeMultipliers) -> HalfSpace:
    mdp = setting.mdp
    means = mdp.rewards.ravel()
    weights = table(proof.reward_values, len(proof.reward_values))
    require((weights >= 0).all(), "an edge has a negative multiplier")
    firsts, seconds, limits = _edges(setting, distances, proof.reward_edges, len(weights))
    slacks = np.maximum(mdp.reward_model.unit * limits[0] - (means[firsts] - means[seconds]), 0)
    outflows = totals_by(firsts, weights, len(means))
    inflows = totals_by(seconds, weights, len(means))
    level = -weights @ slacks
    sizes = weights @ (slacks + setting.gaps[proof.pair])

    firsts, seconds, limits = _edges(setting, distances, proof.row_edges, len(proof.counts))
    vectors = sparse_table(proof.counts, proof.states, proof.values, (len(firsts), mdp.n_states)).toarray()
    row_pairs = np.unique(np.concatenate([[proof.pair], firsts, seconds]))
    firsts, seconds = np.searchsorted(row_pairs, [firsts, seconds])
    chances = dense_rows(mdp.kernel, row_pairs)
    differences = chances[firsts] - chances[seconds]
    budgets = np.maximum(limits[1] / 2, np.maximum(differences, 0).sum(axis=1))
    row_slopes = np.zeros(chances.shape)
    np.subtract.at(row_slopes, firsts, vectors)
    np.add.at(row_slopes, seconds, vectors)
    level -= np.ptp(vectors, axis=1) @ budgets - np.vdot(vectors, differences)
    sizes += np.abs(vectors).max(axis=1).sum()

    of_rows = (row_pairs, chances, row_slopes)
    rounding = 8 * FLOAT64 * sizes
    return _with_lift(
        setting, HalfSpace(proof.pair, proof.price, level, rounding, *of_rows, inflows - outflows, inflows + outflows)
    )


def _edges(setting: Setting, distances: DistanceRows, edges: Ints, count: int) -> tuple[Ints, Ints, Floats]:
    """Their first pairs, their second ones, and their ℓ_r and ℓ_p as two rows."""
    require(len(edges) == 2 * count, "a list has the wrong length")
    require(setting.mdp.available.flat[below(edges, len(setting.gaps))].all(), "an edge has an unavailable pair")
    firsts, seconds = edges.reshape(count, 2).T
    distinct, places = np.unique(firsts, return_inverse=True)
    return firsts, seconds, np.array([each[places, seconds] for each in distances(distinct)])


@dataclass(frozen=True, eq=False)
class Constraints:
    """A structure's regions, on deviations: the `bound` of each is its slack at φ."""

    setting: Setting

    @cached_property
    def _rows(self) -> Floats:
        mdp = self.setting.mdp
        require_within("cone_entries", mdp.available.size * mdp.n_states)
        return mdp.dense_kernel()

    @cached_property
    def _origin(self) -> Floats:
        return coordinates(self._rows, self.setting.mdp.rewards)

    @cached_property
    def stated(self) -> Region:
        return self.setting.structure.region(self.setting.mdp)

    @cached_property
    def base(self) -> Region:
        return self._centred(self.stated)

    @cached_property
    def _families(self) -> list:
        return self.setting.structure.lazy_constraints(self.setting.mdp)

    def branches(self, pair: int, whole: bool = False) -> list[Region]:
        """φ need not be in a branch, so only rounding is forgiven there. `whole` ones constrain every state."""
        mdp = self.setting.mdp
        parts = self.setting.structure.branches(mdp, pair, whole or self.setting.structure.couples_states)
        return [self._centred(part, membership_tol(mdp)) for part in parts]

    def _centred(self, region: Region, forgiven: float | None = None) -> Region:
        mdp = self.setting.mdp
        region = region.tidied()
        slack = region.bound - region.matrix @ self._origin - region.helpers @ region.helper_start
        misses = np.where(region.cone_of == EQUAL, np.abs(slack), -slack)
        gives_way = (misses > 0) & (region.cone_of < 0) & (abs(region.helpers) @ np.isinf(region.helper_cap) == 0)
        if forgiven is not None:
            gives_way &= misses <= forgiven * (abs(region.matrix) @ coordinate_units(mdp, mdp.rewards))
        return replace(region, bound=np.where(gives_way, 0, slack))

    @cached_property
    def held(self) -> Bools:
        """The coordinates that one row holds still: an equality on one alone, or no room for chances of 0 to rise."""
        region = self.base
        matrix = region.matrix
        lengths = np.diff(matrix.indptr)
        rows = entry_rows(matrix.indptr)
        is_tight = (region.bound == 0) & (region.cone_of < 0) & (np.diff(region.helpers.indptr) == 0)
        at_zero = (self._origin[matrix.indices] == 0) & (matrix.indices < self._rows.size)
        only_rises = np.bincount(rows, at_zero & (matrix.data > 0), len(lengths)) == lengths
        only_falls = np.bincount(rows, at_zero & (matrix.data < 0), len(lengths)) == lengths
        holds = is_tight & (only_rises | ((region.cone_of == EQUAL) & (only_falls | (lengths == 1))))
        return np.bincount(matrix.indices[holds[rows]], minlength=len(self._origin)) > 0

    def held_by_kind(self) -> tuple[Bools, Bools]:
        """Those of `held` among the rows, and those among the means."""
        return self._split(self.held)

    def half_space(self, branch: Region, proof: RowMultipliers) -> HalfSpace:
        space = _with_lift(self.setting, self.sum_of(branch, proof))
        held_rows, held_means = self.held_by_kind()
        space.row_slopes[held_rows[space.row_pairs]] = -np.inf
        space.mean_slopes[held_means] = 0
        return space

    def sum_of(self, branch: Region, proof: RowMultipliers, farthest: float = 1.0) -> HalfSpace:
        """The constraints alone, with no lift. A helper with no bounds is charged for moving by `farthest` units."""
        require(len(proof.members) in (0, len(self._families)), "the structure has other lazy constraints")
        listed = zip(self._families, proof.members, strict=False)
        lazy = [self._centred(one.region(below(members, one.count))) for one, members in listed if len(members)]
        region = Region.intersection([self.base, branch, *lazy])
        count = len(region.bound)
        multipliers = totals_by(below(proof.rows, count), table(proof.values, len(proof.rows)), count)
        sizes = sizes_in_dual_cones(region, multipliers)
        units = self._units(region, proof.pair)
        level = -float(multipliers @ region.bound) + self._of_helpers(
            region, multipliers, sizes, units, proof, farthest
        )
        # Pinned coordinates count too: a row's small entries may carry the rounding of its large ones.
        of_coordinates, of_helpers = np.split(units, [len(self._origin)])
        row_sizes = np.abs(region.bound) + abs(region.matrix) @ of_coordinates + abs(region.helpers) @ of_helpers
        rounding = 2 * FLOAT64 * np.abs(multipliers) @ row_sizes

        row_slopes, mean_slopes = self._split(-(region.matrix.T @ multipliers))
        row_pairs = np.union1d(np.flatnonzero(row_slopes.any(axis=1)), [proof.pair])
        of_rows = (row_pairs, self._rows[row_pairs], row_slopes[row_pairs])
        mean_sizes = self._split(abs(region.matrix).T @ sizes)[1]
        return HalfSpace(proof.pair, proof.price, level, rounding, *of_rows, mean_slopes, mean_sizes)

    def _split(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those of the rows, and those of the means."""
        return values[: self._rows.size].reshape(self._rows.shape), values[self._rows.size :]

    def _units(self, region: Region, pair: int) -> Floats:
        """About how far each coordinate, and then each helper, moves when the pair is lifted to its target."""
        model = self.setting.mdp.reward_model
        gap = self.setting.gaps[pair]
        reward_unit = model.unit if model.bounded else max(model.scale, gap)
        step = min(1.0, gap / (self.setting.plan.span + reward_unit))
        units = np.repeat([step, step * reward_unit], [self._rows.size, len(self._rows)])
        units = np.append(units, np.where(np.isinf(region.helper_cap), 0, step))
        if units.all():
            return units
        matrix = sparse.hstack([region.matrix, region.helpers], format="csr")
        return completed_units(matrix, region.bound, region.cone_of, units)

    def _of_helpers(
        self, region: Region, multipliers: Floats, sizes: Floats, units: Floats, proof: RowMultipliers, farthest: float
    ) -> float:
        """The least of y·helpers·z. On a helper with no bounds the multipliers must cancel, and the rest is charged."""
        if not len(region.helper_cap):
            return 0.0
        pulls = region.helpers.T @ multipliers
        is_capped = np.isfinite(region.helper_cap)
        low = -region.helper_start[is_capped]
        high = np.maximum(region.helper_cap[is_capped] + low, 0)
        of_capped = np.minimum(pulls[is_capped] * low, pulls[is_capped] * high).sum()

        left_over = np.where(is_capped, 0, np.abs(pulls))
        charge = left_over @ units[len(self._origin) :]
        # Multipliers that cancel each other could pad their own size, so the whole inequality's is a yardstick too.
        whole = proof.price * self.setting.gaps[proof.pair] + abs(multipliers @ region.bound)
        cancel = (left_over <= CANCELLED * (abs(region.helpers).T @ sizes)).all() and charge <= CANCELLED * whole
        return float(of_capped - farthest * charge) if cancel else -np.inf
