"""The changes Δ of the columns' mean rewards that a structure allows, as rows low ≤ D Δ ≤ high.

The rows are the structure's shortest distances, and sums of its region's constraints. Whatever else it says is left
out, so this set holds all of its alternatives.
"""

import numpy as np
from scipy import sparse
from scipy.special import xlog1py

from del_opt._support.arrays import Floats, Ints
from del_opt._support.budget import Budget
from del_opt.constants.proofs.forms import RewardRows
from del_opt.constants.separators.rewards.edges import short_edges
from del_opt.constants.separators.rewards.region import Projection, RewardRegion
from del_opt.constants.separators.rewards.subspace import Echelon, Matrix, compact, without_rounding
from del_opt.constants.vetting import granted_limits
from del_opt.errors import LimitError
from del_opt.formulations.network import Network
from del_opt.structures.lipschitz_nearby import DistanceRows

_MOST_PAIRS = 4_000  # for dense tables of pairs by pairs
_FOUND_ENTRIES_A_COLUMN = 300
_FLAT = 1e-9  # of a row's size: limits as close as this make an equality
_UNMOVED = 3e-3  # of its length: a change that a projection moves less needs no new row


def reward_space(network: Network) -> "RewardSpace | None":
    """None where the structure does not couple the rewards, or the MDP does not suit."""
    question = network.question
    form = question.mdp.reward_model.form
    can_move = form is not None and bool(form.sigma or form.sides) and question.laws.free_rewards[network.columns].any()
    if not can_move or network.homes.n_regions > 1 or question.mdp.available.size > _MOST_PAIRS:
        return None
    try:
        space = RewardSpace(network)
    except LimitError:
        return None
    return space if len(space.low) or space.can_grow else None


class RewardSpace:
    def __init__(self, network: Network) -> None:
        self.network = network
        question = network.question
        mdp = question.mdp
        self.model = mdp.reward_model
        self.form = self.model.form_for("A search among rewards")
        self.all_means = mdp.rewards.ravel()
        self.means = self.all_means[network.columns]
        self.is_free = question.laws.free_rewards[network.columns]
        is_dropped = np.repeat(network.homes.dropped, mdp.n_actions)
        is_fixed = network.flow.kept.ravel() | ~(question.laws.free_rewards | is_dropped)
        self.fixed = np.flatnonzero(mdp.available.ravel() & is_fixed)
        """The pairs whose rewards cannot change."""
        self.variances = self.is_free * self.form.sigma**2
        """V, with KL ≥ Δ² / 2V for every change."""
        if self.form.sides:
            self._wins, self._misses = (np.maximum(side.chance(self.means), 0) for side in self.form.sides)
            self.variances = self.is_free * self.form.width**2 / (np.cbrt(self._wins) + np.cbrt(self._misses)) ** 3

        region = question.structure.region(mdp).tidied()
        self.region = RewardRegion(network, region) if len(region.bound) else None
        self.moving = (question.laws.moving_rows() if self.region is None else self.region.moving_rows)[network.columns]
        """The columns whose next-state laws can change."""
        rows = DistanceRows(question.structure, *mdp.available.shape)
        self.distances = None
        self.edges: Ints = np.zeros((0, 2), np.int64)
        self.couples_moves = False
        """Whether the structure seems to constrain the moves too. It only guides the effort."""
        if rows.has_any:
            limits = rows(np.arange(len(self.all_means)))
            self.distances = self.model.unit * limits.rewards
            free = network.columns[self.is_free]
            self.edges = short_edges(self.distances, self.all_means, free, self.fixed, self.model.high - self.model.low)
            among_moving = limits.transitions[network.columns[self.moving]][:, mdp.available.ravel()]
            self.couples_moves = bool(np.count_nonzero(among_moving < 2) > len(among_moving))
        self._of_edges = self._rows_of_edges()
        self._set_rows(self._of_edges)

        self.sums = sparse.csr_array((0, 0))
        """The multipliers of the region's constraints, for each row after the edges."""
        self._seen: set[bytes] = set()
        if self.region is not None:
            self.couples_moves |= bool(self.region.holds_moves.any())
            self.sums = sparse.csr_array((0, len(self.region.groups)))
            self._add(self.region, self.region.first_sums())
        self._first_entries = self.matrix.nnz
        self._solve_equalities()

    # The rows.

    @property
    def can_grow(self) -> bool:
        has_room = self.matrix.nnz < self._first_entries + _FOUND_ENTRIES_A_COLUMN * len(self.means)
        return self.region is not None and self.region.has_more and has_room

    def projected(self, change: Floats, rates: Floats, budget: Budget, flow: Floats | None = None) -> Floats | None:
        """The nearest deviation of all rewards that the region allows, with flow·Δ ≥ 1 if a flow is given.

        The rows that hold it back are added, if there is room.
        """
        if self.region is None or not len(self.region.rows) or not change.any():
            return None
        edges = self._of_edges
        of_flow = sparse.csr_array(np.zeros((0, len(change))) if flow is None else -flow[None])
        limits = np.concatenate([edges.high, -edges.low, -np.ones(of_flow.shape[0])])
        others = RewardRows(sparse.vstack([edges.matrix, -edges.matrix, of_flow], format="csr"), limits, limits)
        weights = rates / np.where(self.is_free, self.variances, 1)
        found: Projection | None = self.region.project(change, weights, others, budget)
        if found is None:
            return None
        moved = found.deviation[self.network.columns] - change
        if self.can_grow and weights @ moved**2 > _UNMOVED**2 * weights @ change**2:
            self._add(self.region, found.sums)
            self._list_inequalities()
        return found.deviation

    def padded(self, multipliers: Floats) -> Floats:
        """With zeros for the rows that have been added since."""
        missing = len(self.low) - multipliers.shape[1]
        return np.asfortranarray(np.pad(multipliers, ((0, 0), (0, missing)))) if missing else multipliers

    def cost_of(self, multipliers: Floats) -> Floats:
        """The most that y·DΔ can be, for each row y of `multipliers`."""
        return multipliers.clip(min=0) @ self.high + multipliers.clip(max=0) @ np.nan_to_num(self.low, neginf=0)

    def residuals(self, slopes: Floats, multipliers: Floats) -> Floats:
        """slopes − Dᵀy for each row of both, in Fortran order."""
        residuals = (self._transposed @ multipliers.T).T
        return np.subtract(slopes, residuals, out=residuals)

    def _rows_of_edges(self) -> RewardRows:
        firsts, seconds = self.edges.T
        entries = (np.tile([1.0, -1.0], len(firsts)), self.edges.flatten(), 2 * np.arange(len(firsts) + 1))
        matrix = sparse.csr_array(entries, (len(firsts), len(self.all_means)))
        limits = np.zeros(0) if self.distances is None else self.distances[firsts, seconds]
        apart = matrix @ self.all_means
        return RewardRows(matrix[:, self.network.columns], (-limits - apart).clip(max=0), (limits - apart).clip(min=0))

    def _set_rows(self, rows: RewardRows) -> None:
        self.matrix = rows.matrix @ sparse.diags_array(1.0 * self.is_free)
        self.matrix.sum_duplicates()
        self.low = rows.low
        self.high = rows.high
        self.row_sizes = abs(self.matrix).max(axis=1).toarray() if len(self.low) else np.zeros(0)
        self._transposed = compact(self.matrix.T.toarray()) if self.matrix.nnz > 9 * len(self.low) else self.matrix.T

    def _add(self, region: RewardRegion, sums: sparse.csr_array) -> None:
        """Those of these sums that give a row which is of some use, and not nearly one that is there."""
        sums.sum_duplicates()
        rows = region.rows_of(sums)
        low, high = granted_limits(self.network, sums)  # The checker charges for what does not cancel.
        rows = rows._replace(low=np.minimum(rows.low, low), high=np.maximum(rows.high, high))
        new = []
        for number in np.flatnonzero(np.isfinite(rows.high) & (abs(rows.matrix) @ self.is_free > 0)).tolist():
            own = slice(*rows.matrix.indptr[number : number + 2])
            entries = np.append(rows.matrix.data[own], rows.high[number] / self.network.question.mdp.reward_scale)
            rounded = np.round(1e4 * entries / np.abs(entries[:-1]).max()) + 0.0
            key = np.append(rounded, rows.matrix.indices[own]).tobytes()
            if key not in self._seen or rows.low[number] > -np.inf:
                self._seen.add(key)
                new.append(number)
        self.sums = sparse.vstack([self.sums, sums[new]], format="csr")
        matrix = sparse.vstack([self.matrix, rows.matrix[new]], format="csr")
        self._set_rows(RewardRows(matrix, np.append(self.low, rows.low[new]), np.append(self.high, rows.high[new])))

    def _solve_equalities(self) -> None:
        scale = self.network.question.mdp.reward_scale
        flat = np.flatnonzero(self.high - self.low <= _FLAT * scale * self.row_sizes)
        self._flat = flat
        dense = self.matrix[flat].toarray()
        pivots = Echelon.of(dense)
        self.equality_numbers = flat[pivots.rows]
        self.dependent = pivots.columns
        """The columns whose changes follow from those of the others."""
        self.to_multipliers = compact(pivots.inverse)
        self.basis: Matrix | None = None
        """The changes that meet the equalities are its combinations; None if there are no equalities."""
        self.independent = np.setdiff1d(np.flatnonzero(self.is_free), self.dependent)
        if len(self.dependent):
            basis = np.eye(len(self.means))[:, self.independent]
            basis[self.dependent] = -without_rounding(pivots.inverse @ dense[pivots.rows])[:, self.independent]
            self.basis = compact(basis)
        self._list_inequalities()

    def _list_inequalities(self) -> None:
        self.inequality_numbers = np.setdiff1d(np.flatnonzero(self.row_sizes), self._flat)
        self.inequalities = self.matrix[self.inequality_numbers]

    # The divergences.

    def changes(self, slopes: Floats) -> Floats:
        """The Δ at which each column's KL has these slopes. The columns are the last axis."""
        if not self.form.sides:
            return slopes * self.variances
        step = slopes * (self.form.width * self.is_free)
        middle = 1 - step * (self._misses - self._wins)
        root = np.sqrt(np.maximum((1 - step) ** 2 + 4 * step * self._wins, 0))
        with np.errstate(divide="ignore", invalid="ignore"):  # Each form of the root keeps its digits on one side.
            rises = np.where(
                middle > 0, 2 * step * self._wins * self._misses / (middle + root), (root - middle) / (2 * step)
            )
        return self.form.width * rises.clip(-self._wins * (1 - 1e-15), self._misses * (1 - 1e-15))

    def divergences(self, changes: Floats) -> Floats:
        if not self.form.sides:
            return changes**2 / (2 * self.form.sigma**2)
        rises = changes / self.form.width
        wins = np.maximum(self._wins, 1e-300)
        misses = np.maximum(self._misses, 1e-300)
        return np.maximum(-xlog1py(self._wins, rises / wins) - xlog1py(self._misses, -rises / misses), 0)
