"""The alternatives to φ within a structure, as constraints on their deviation d = x − x(φ).

In deviations a gap of 1e-6 keeps its digits, and the pairs that nothing pulls drop out of the problem.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from del_opt._support.arrays import Bools, Floats, Ints, entry_rows
from del_opt._support.size_limits import require_within
from del_opt.model.mdp import MDP
from del_opt.structures.base import Structure
from del_opt.structures.membership import coordinate_units, membership_tol
from del_opt.structures.region import AT_MOST, EQUAL, Cone, Region, coordinates


@dataclass(frozen=True, eq=False)
class Slice:
    """The constraints that bear on one pair: slack − matrix·(d[places], z) lies in the cones."""

    places: Ints
    matrix: sparse.csr_array
    slack: Floats
    cone_of: Ints
    cones: tuple[Cone, ...]
    helper_low: Floats
    helper_high: Floats
    source: Region
    source_rows: Ints
    """The whole that it was cut from, and where each row stood in that."""
    contradicted: bool
    """Whether a constraint on pinned coordinates alone fails, which leaves no alternative."""


class Alternatives:
    """The MDPs of a structure that equal `mdp` at the `pinned` pairs.

    If `mdp` is a `member`, whatever rounding makes it miss the structure by is forgiven.
    """

    def __init__(self, mdp: MDP, structure: Structure, pinned: Bools, *, member: bool = True) -> None:
        remedy = "The method 'envelope', or Unstructured(), gives an upper estimate far faster."
        require_within("cone_pairs", mdp.available.size, remedy)
        require_within("cone_entries", mdp.available.size * mdp.n_states, remedy)
        self.mdp = mdp
        self.structure = structure
        self.member = member
        self.rows = mdp.dense_kernel()
        self.means = mdp.rewards.flatten()
        self.origin = coordinates(self.rows, self.means)
        self.units = coordinate_units(mdp, self.means)
        movable = mdp.available.ravel() & ~pinned
        freedom = structure.freedom
        self.base = self.centred(structure.region(mdp))
        held = self._held_by(self.base)
        self.free_rows = movable[:, None] & freedom.transitions & (freedom.support | (self.rows > 0))
        self.free_rows &= ~held[: self.rows.size].reshape(self.rows.shape)
        self.free_rows &= self.free_rows.sum(axis=1, keepdims=True) > 1
        self.free = np.concatenate([self.free_rows.ravel(), movable & freedom.rewards & ~held[self.rows.size :]])
        pairs = np.arange(len(self.means))
        # A pair's row moves as one block, and its reward as another.
        self.block = np.concatenate([np.repeat(pairs, mdp.n_states), len(pairs) + pairs])
        self.families = structure.lazy_constraints(mdp)

    def centred(self, region: Region, forgiven: float | None = None) -> Region:
        """`region` on deviations. Linear rows that a member misses give way, if by no more than `forgiven`."""
        region = region.tidied()
        slack = region.bound - region.matrix @ self.origin - region.helpers @ region.helper_start
        known = (region.cone_of < 0) & (abs(region.helpers) @ np.isinf(region.helper_cap) == 0)
        missed = np.where(region.cone_of == EQUAL, np.abs(slack), -slack)
        if forgiven is not None:
            known &= missed <= forgiven * (abs(region.matrix) @ self.units)
        slack[known & self.member & (missed > 0)] = 0
        return replace(region, bound=slack)

    def _held_by(self, region: Region) -> Bools:
        """The coordinates that a centred region holds still, as a mask or a known entry does.

        A solver would let them stray a little, and gain by it what the structure does not allow.
        """
        matrix = region.matrix
        lengths = np.diff(region.matrix.indptr)
        rows = entry_rows(matrix.indptr)
        equal = region.cone_of == EQUAL
        tight = (region.bound == 0) & (region.cone_of < 0) & (np.diff(region.helpers.indptr) == 0)
        at_zero = (self.origin[matrix.indices] == 0) & (matrix.indices < self.rows.size)
        rising, falling = (np.bincount(rows, at_zero & (sign * matrix.data > 0), len(lengths)) for sign in (1, -1))
        holds = tight & ((rising == lengths) | (equal & ((falling == lengths) | (lengths == 1))))
        return np.bincount(matrix.indices[holds[rows]], minlength=len(self.origin)) > 0

    def branches(self, pair: int) -> list[Region]:
        parts = self.structure.branches(self.mdp, pair, self.structure.couples_states)
        centred = (self.centred(part, membership_tol(self.mdp)) for part in parts)
        return [part for part in centred if not self._forces_a_certainty(part)]

    def _forces_a_certainty(self, region: Region) -> bool:
        """Whether the linear rows push a chance or a reward to the end of its range, at an infinite KL.

        A solver would stop just short of the end, at a modest KL. It takes a part that φ is not in.
        """
        plain = (region.cone_of == AT_MOST) & (np.diff(region.helpers.indptr) == 0)
        if not (region.bound[plain] < 0).any():
            return False
        matrix = region.matrix[plain]
        slack = region.bound[plain]
        model = self.mdp.reward_model
        low, high = (np.repeat(ends, [self.rows.size, len(self.means)]) for ends in ([0, model.low], [1, model.high]))
        rows = entry_rows(matrix.indptr)
        places = matrix.indices
        loose = self.free.copy()
        moves = np.where(matrix.data > 0, low[places], high[places]) - self.origin[places]
        while True:
            least = np.bincount(rows, np.where(loose[places], matrix.data * moves, 0), len(slack))
            forced = loose[places] & (least >= slack - 1e-12 * np.abs(slack))[rows]
            if not forced.any() or moves[forced].any():
                return bool(forced.any())
            loose[places[forced]] = False

    def lazy_regions(self, active: Sequence[Bools]) -> list[Region]:
        return [self.centred(one.region(np.flatnonzero(on))) for one, on in zip(self.families, active, strict=True)]

    def activate(self, deviation: Floats, active: Sequence[Bools]) -> bool:
        """Switch on the lazy constraints that this alternative calls for; say whether there were any."""
        rows, means = self.arrays(deviation)
        wanted = [family.wanted(rows, means, on) for family, on in zip(self.families, active, strict=True)]
        for members, on in zip(wanted, active, strict=True):
            on[members] = True
        return any(map(len, wanted))

    def arrays(self, deviation: Floats) -> tuple[Floats, Floats]:
        """The alternative as rows and means, mended so that rows are laws and means are in range."""
        of_rows = deviation[: self.rows.size].reshape(self.rows.shape)
        of_means = deviation[self.rows.size :]
        rows = np.maximum(self.rows + of_rows, 0)
        moved = of_rows.any(axis=1)
        rows[moved] /= np.maximum(rows[moved].sum(axis=1, keepdims=True), 1e-300)
        model = self.mdp.reward_model
        return rows, np.where(of_means == 0, self.means, np.clip(self.means + of_means, model.low, model.high))

    def slice(self, regions: Sequence[Region], pair: int | None) -> Slice:
        """The part of centred `regions` that is linked to `pair`, or to a row that φ breaks; with no pair, all."""
        region = Region.intersection(regions)
        n_rows = len(region.bound)
        n_blocks = 2 * len(self.means)
        n_helpers = len(region.helper_cap)
        matrix = region.matrix
        helpers = region.helpers
        moving = self.free[matrix.indices] & (matrix.data != 0)
        in_cones = np.flatnonzero(region.cone_of >= 0)
        # One graph on the rows, then the blocks, the helpers and the cones.
        tails = np.concatenate([entry_rows(matrix.indptr)[moving], entry_rows(helpers.indptr), in_cones])
        heads = n_rows + np.concatenate(
            [
                self.block[matrix.indices[moving]],
                n_blocks + helpers.indices,
                n_blocks + n_helpers + region.cone_of[in_cones],
            ]
        )
        size = n_rows + n_blocks + n_helpers + len(region.cones)
        labels = csgraph.connected_components(
            sparse.csr_array((np.ones(len(tails)), (tails, heads)), shape=(size, size)), directed=False
        )[1]
        linked = np.bincount(tails, minlength=n_rows) > 0
        broken = (np.diff(helpers.indptr) == 0) & (
            ((region.cone_of == EQUAL) & (region.bound != 0)) | ((region.cone_of == AT_MOST) & (region.bound < 0))
        )
        if pair is None:
            seeds = n_rows + np.arange(n_blocks)
        else:
            seeds = np.concatenate([n_rows + np.array([pair, len(self.means) + pair]), np.flatnonzero(broken)])
        kept = np.isin(labels, labels[seeds])
        rows = np.flatnonzero(kept[:n_rows] & linked)
        rows = rows[np.argsort(region.cone_of[rows], kind="stable")]
        places = np.flatnonzero(self.free & kept[n_rows + self.block])
        used = np.flatnonzero(kept[n_rows + n_blocks :][:n_helpers])
        cap = region.helper_cap[used]
        start = region.helper_start[used]
        return Slice(
            places,
            sparse.hstack([matrix[rows][:, places], helpers[rows][:, used]], format="csr"),
            region.bound[rows],
            region.cone_of[rows],
            region.cones,
            np.where(np.isinf(cap), -np.inf, -start),
            np.maximum(cap - start, 0),
            region,
            rows,
            bool((broken & ~linked).any()),
        )
