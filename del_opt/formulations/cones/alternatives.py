"""The alternatives to φ within a structure, as constraints on their deviation d = x − x(φ).

In deviations a gap of 1e-6 keeps its digits, and the pairs that nothing pulls drop out of the problem.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from del_opt._support.arrays import Bools, Floats, Ints, entry_rows, totals_by
from del_opt._support.size_limits import require_within
from del_opt.model.mdp import MDP
from del_opt.model.rewards.base import Form, RewardModel
from del_opt.structures.base import Structure, scope_of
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
    contradictions: Ints
    """The rows of the whole that are on pinned coordinates alone, and fail."""

    @property
    def contradicted(self) -> bool:
        """Whether there is no alternative."""
        return len(self.contradictions) > 0


class _Groups(NamedTuple):
    """A number for each row, block and helper. Those with different numbers have nothing to do with each other."""

    of_rows: Ints
    of_blocks: Ints
    of_helpers: Ints
    can_move: Bools
    """For each row, whether it is linked to anything."""


def cone_form(model: RewardModel, structure: Structure) -> Form:
    """The rewards as cone programmes take them, or a refusal."""
    remedy = "The method 'envelope'" if "envelope" in structure.methods else "Unstructured()"
    return model.form_for(f"The cone programme of {structure.name}", f"{remedy} gives an upper estimate of its K.")


class Alternatives:
    """The MDPs of a structure that equal `mdp` at the `pinned` pairs.

    If `mdp` is a `member`, whatever rounding makes it miss the structure by is forgiven. No pair of another state may
    lead to a state that is `shut`.
    """

    def __init__(
        self, mdp: MDP, structure: Structure, pinned: Bools, *, member: bool = True, shut: Bools | None = None
    ) -> None:
        self.reward_form = cone_form(mdp.reward_model, structure)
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
        # A pair's row moves as one block, and its reward as another.
        pairs = np.arange(len(self.means))
        self.block = np.concatenate([np.repeat(pairs, mdp.n_states), len(pairs) + pairs])

        self.base = self.centred(structure.region(mdp))
        self.families = structure.lazy_constraints(mdp)

        movable = mdp.available.ravel() & ~pinned
        freedom = structure.freedom
        held = self._held_by(self.base)
        self.free_rows = movable[:, None] & freedom.transitions & (freedom.support | (self.rows > 0))
        self.free_rows &= ~held[: self.rows.size].reshape(self.rows.shape)
        scope = scope_of(structure, mdp.available)
        if scope is not None:
            self.free_rows &= scope.free_entries()
        if shut is not None:
            self.free_rows &= ~shut | np.repeat(shut, mdp.n_actions)[:, None]
        self.free_rows &= self.free_rows.sum(axis=1, keepdims=True) > 1  # One entry of a law cannot move alone.
        self.free_rows &= (self.free_rows & (self.rows > 0)).any(axis=1, keepdims=True)  # Nor can zeros alone.
        free_means = movable & freedom.rewards & ~held[self.rows.size :]
        if scope is not None:
            free_means &= scope.rewards
        self.free = np.concatenate([self.free_rows.ravel(), free_means])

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
        only_rises = np.bincount(rows, at_zero & (matrix.data > 0), len(lengths)) == lengths
        only_falls = np.bincount(rows, at_zero & (matrix.data < 0), len(lengths)) == lengths
        holds = tight & (only_rises | (equal & (only_falls | (lengths == 1))))
        return np.bincount(matrix.indices[holds[rows]], minlength=len(self.origin)) > 0

    def all_branches(self, pair: int) -> list[Region]:
        parts = self.structure.branches(self.mdp, pair, self.structure.couples_states)
        return [self.centred(part, membership_tol(self.mdp)) for part in parts]

    def branches(self, pair: int) -> list[Region]:
        """Those that may hold an alternative of finite KL."""
        return [part for part in self.all_branches(pair) if self.forcing_a_certainty(part) is None]

    def forcing_a_certainty(self, region: Region) -> Floats | None:
        """Multipliers of linear rows that push a chance or a reward to the end of its range, at an infinite KL.

        A solver would stop just short of the end, at a modest KL. It takes a part that φ is not in.
        """
        plain = (region.cone_of == AT_MOST) & (np.diff(region.helpers.indptr) == 0)
        if not (region.bound[plain] < 0).any():
            return None
        matrix = region.matrix[plain]
        slack = region.bound[plain]
        model = self.mdp.reward_model
        sizes = [self.rows.size, len(self.means)]
        low = np.repeat([0, model.low], sizes)
        high = np.repeat([1, model.high], sizes)
        rows = entry_rows(matrix.indptr)
        places = matrix.indices
        loose = self.free.copy()
        moves = np.where(matrix.data > 0, low[places], high[places]) - self.origin[places]
        rounds = []
        while True:
            least = np.bincount(rows, np.where(loose[places], matrix.data * moves, 0), len(slack))
            forced = loose[places] & (least >= slack - 1e-12 * np.abs(slack))[rows]
            if not forced.any():
                return None
            if moves[forced].any():
                break
            rounds.append(forced)
            loose[places[forced]] = False

        # A row that holds a coordinate at its end must outweigh the later rows that pull on it.
        weights = np.zeros(len(slack))
        weights[rows[np.flatnonzero(forced & (moves != 0))[0]]] = 1
        for held in reversed(rounds):
            pulls = (abs(matrix).T @ weights)[places[held]]
            np.maximum.at(weights, rows[held], 2 * pulls / np.abs(matrix.data[held]))
        return totals_by(np.flatnonzero(plain), weights, len(plain))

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
        # What is known stays as it is, so the free entries keep their own total.
        known = np.where(self.free_rows, 0, self.rows)[moved]
        free = np.where(self.free_rows, rows, 0)[moved]
        totals = np.where(known.any(axis=1), (self.rows[moved] - known).sum(axis=1), 1)
        rows[moved] = known + free / np.maximum(free.sum(axis=1) / np.maximum(totals, 1e-300), 1e-300)[:, None]
        model = self.mdp.reward_model
        return rows, np.where(of_means == 0, self.means, np.clip(self.means + of_means, model.low, model.high))

    def slice(self, regions: Sequence[Region], pair: int | Ints | None) -> Slice:
        """The part of centred `regions` that is linked to these pairs, or to a row that φ breaks; with none, all."""
        region = Region.intersection(regions)
        groups = self._groups(region)
        broken = _broken_rows(region)
        if pair is None:
            seeds = groups.of_blocks
        else:
            seeds = np.concatenate([groups.of_blocks[np.append(pair, len(self.means) + pair)], groups.of_rows[broken]])

        rows = np.flatnonzero(np.isin(groups.of_rows, seeds) & groups.can_move)
        rows = rows[np.argsort(region.cone_of[rows], kind="stable")]
        places = np.flatnonzero(self.free & np.isin(groups.of_blocks, seeds)[self.block])
        helpers = np.flatnonzero(np.isin(groups.of_helpers, seeds))
        cap = region.helper_cap[helpers]
        start = region.helper_start[helpers]
        return Slice(
            places=places,
            matrix=sparse.hstack([region.matrix[rows][:, places], region.helpers[rows][:, helpers]], format="csr"),
            slack=region.bound[rows],
            cone_of=region.cone_of[rows],
            cones=region.cones,
            helper_low=np.where(np.isinf(cap), -np.inf, -start),
            helper_high=np.maximum(cap - start, 0),
            source=region,
            source_rows=rows,
            contradictions=np.flatnonzero(broken & ~groups.can_move),
        )

    def _groups(self, region: Region) -> _Groups:
        """The components of one graph, in which a row is linked to its free blocks, its helpers and its cone."""
        first_block = len(region.bound)
        first_helper = first_block + 2 * len(self.means)
        first_cone = first_helper + len(region.helper_cap)
        size = first_cone + len(region.cones)

        matrix = region.matrix
        moving = self.free[matrix.indices] & (matrix.data != 0)
        in_cones = np.flatnonzero(region.cone_of >= 0)
        tails = np.concatenate([entry_rows(matrix.indptr)[moving], entry_rows(region.helpers.indptr), in_cones])
        heads = np.concatenate(
            [
                first_block + self.block[matrix.indices[moving]],
                first_helper + region.helpers.indices,
                first_cone + region.cone_of[in_cones],
            ]
        )
        graph = sparse.csr_array((np.ones(len(tails)), (tails, heads)), shape=(size, size))
        _, labels = csgraph.connected_components(graph, directed=False)
        return _Groups(
            of_rows=labels[:first_block],
            of_blocks=labels[first_block:first_helper],
            of_helpers=labels[first_helper:first_cone],
            can_move=np.bincount(tails, minlength=first_block) > 0,
        )


def _broken_rows(region: Region) -> Bools:
    """The linear rows of a centred region that φ breaks, whatever the helpers."""
    missed_equality = (region.cone_of == EQUAL) & (region.bound != 0)
    missed_inequality = (region.cone_of == AT_MOST) & (region.bound < 0)
    return (np.diff(region.helpers.indptr) == 0) & (missed_equality | missed_inequality)
