"""What a structure's region says of the rewards, as sums of its constraints that hold nothing else.

Equalities and the simplest inequalities are known from the start. The others are found as they are needed: the
multipliers of a projection on the region give a sum for each group of constraints that share a cone or a helper.
"""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from del_opt._support.arrays import Bools, Floats, Ints, entry_rows, totals_by
from del_opt._support.budget import Budget
from del_opt._support.size_limits import require_within
from del_opt.constants.proofs.forms import RewardRows
from del_opt.constants.separators.rewards.subspace import Echelon, without_rounding
from del_opt.formulations.network import Network
from del_opt.solvers import conic
from del_opt.structures.region import AT_MOST, EQUAL, Region, coordinates, reward_coordinates
from del_opt.structures.scaling import completed_units, row_sizes

_FIRST_ROWS_A_COLUMN = 40  # With more, they too are found as they are needed.
_IDLE = 1e-4  # of the strongest group's pull on the rewards


class Projection(NamedTuple):
    deviation: Floats
    """Of every pair's reward."""
    sums: sparse.csr_array
    """The multipliers of each group that holds it back."""


class RewardRegion:
    def __init__(self, network: Network, region: Region) -> None:
        self.network = network
        question = network.question
        mdp = question.mdp
        require_within("cone_entries", mdp.available.size * mdp.n_states)
        at_phi = region.matrix @ coordinates(mdp.dense_kernel(), mdp.rewards) + region.helpers @ region.helper_start
        self.region = region = replace(region, bound=region.bound - at_phi)
        """On deviations from φ."""
        is_dropped = np.repeat(network.homes.dropped, mdp.n_actions) & mdp.available.ravel()
        is_column = network.flat(np.ones(len(network.columns))) > 0
        self.pairs = np.flatnonzero((is_column | is_dropped) & question.laws.free_rewards)
        """Those whose rewards can change. They are the first variables, and the helpers follow."""
        n_chances = mdp.available.size * mdp.n_states
        self.matrix = sparse.hstack([region.matrix[:, n_chances + self.pairs], region.helpers], format="csr")
        self.is_column = np.append(is_column[self.pairs], np.zeros(region.helpers.shape[1], dtype=bool))
        self.moving_rows = question.laws.moving_rows() & ~self._held_rows()
        can_move = self.moving_rows & (is_column | is_dropped)
        self.holds_moves = abs(region.matrix[:, :n_chances]) @ np.repeat(can_move, mdp.n_states) > 0

        self.groups = self._groups()
        telling = self.groups[abs(self.matrix) @ self.is_column > 0]
        self.rows = np.flatnonzero(np.isin(self.groups, telling))
        """Those that bear on the columns' rewards."""
        self.rows = self.rows[np.argsort(region.cone_of[self.rows], kind="stable")]
        usable = self.rows[~self.holds_moves[self.rows]]
        self._equalities = usable[region.cone_of[usable] == EQUAL]
        self._inequalities = self._eliminated_inequalities(usable)
        covered = np.union1d(self._equalities, self._inequalities.indices)
        self.has_more = len(usable) > len(covered)
        """Whether a projection can find sums beyond the first."""

    def first_sums(self) -> sparse.csr_array:
        return sparse.vstack([self._inequalities, self._eliminated_equalities()], format="csr")

    def rows_of(self, sums: sparse.csr_array) -> RewardRows:
        """With all else taken to cancel."""
        region = self.region
        levels = sums @ region.bound
        is_equality = abs(sums) @ (region.cone_of != EQUAL) == 0
        matrix = sums @ region.matrix[:, reward_coordinates(self.network.question.mdp, self.network.columns)]
        return RewardRows(matrix, np.where(is_equality, levels.clip(max=0), -np.inf), levels.clip(min=0))

    def _held_rows(self) -> Bools:
        """The pairs each of whose chances has an equality to itself, as under a family that moves only rewards."""
        region = self.region
        mdp = self.network.question.mdp
        is_alone = (np.diff(region.matrix.indptr) == 1) & (np.diff(region.helpers.indptr) == 0)
        is_held = abs(region.matrix).T @ (is_alone & (region.cone_of == EQUAL)) > 0
        return is_held[: -mdp.available.size].reshape(-1, mdp.n_states).all(axis=1)

    def _eliminated_inequalities(self, usable: Ints) -> sparse.csr_array:
        """The plain rows, and by Fourier and Motzkin those that share one other variable, as |x| ≤ 1 does."""
        others = self.matrix[:, ~self.is_column]
        is_simple = np.isin(np.arange(len(self.groups)), usable) & (self.region.cone_of == AT_MOST)
        is_simple &= np.diff(others.indptr) <= 1
        rows = np.flatnonzero(~np.isin(self.groups, self.groups[~is_simple]))
        each = sparse.eye_array(len(self.groups), format="csr")
        plain = rows[np.diff(others.indptr)[rows] == 0]
        above, below = ((sign * others[rows]).maximum(0) for sign in (1, -1))
        most = _FIRST_ROWS_A_COLUMN * len(self.network.columns)
        if len(plain) + (above != 0).sum(axis=0) @ (below != 0).sum(axis=0) > most:
            return each[:0]
        firsts, seconds = rows[np.array((above @ below.T).nonzero())]
        scaled = sparse.diags_array(1 / np.where(np.diff(others.indptr), abs(others).sum(axis=1), 1), format="csr")
        return sparse.vstack([each[plain], scaled[firsts] + scaled[seconds]], format="csr")

    def _eliminated_equalities(self) -> sparse.csr_array:
        each = sparse.eye_array(len(self.groups), format="csr")
        others = self.matrix[self._equalities][:, ~self.is_column]
        is_mixed = np.diff(others.indptr) > 0
        mixed = self._equalities[is_mixed]
        block = others[is_mixed][:, np.unique(others.indices)].toarray()
        block /= np.abs(block).max(axis=0, initial=0)
        pivots = Echelon.of(block)
        rest = np.setdiff1d(np.arange(len(mixed)), pivots.rows)
        weights = sparse.csr_array(without_rounding(block[np.ix_(rest, pivots.columns)] @ pivots.inverse))
        eliminated = each[mixed[rest]] - weights @ each[mixed[pivots.rows]]
        return sparse.vstack([each[self._equalities[~is_mixed]], eliminated], format="csr")

    def project(self, target: Floats, weights: Floats, others: RewardRows, budget: Budget) -> Projection | None:
        """The least Σ weights (Δ − target)² with φ's moves, under the region and the upper limits of `others`."""
        region = self.region
        model = self.network.question.mdp.reward_model
        means = self.network.question.mdp.rewards.ravel()[self.pairs]
        columns = np.searchsorted(self.network.columns, self.pairs[self.is_column[: len(self.pairs)]])
        spread = sparse.eye_array(len(self.is_column), format="csr")[self.is_column]
        aims = target[columns] @ spread
        curvatures = weights[columns] @ spread
        size = np.sqrt(curvatures @ aims**2)

        # A reward stays short of the end of its range, where its KL is infinite.
        rewards = sparse.eye_array(len(means), len(aims), format="csr")
        ranges = 0.999 * np.concatenate([model.high - means, means - model.low])
        limits = np.concatenate([others.high, ranges])
        has_limit = np.isfinite(limits)
        linear = sparse.vstack([others.matrix[:, columns] @ spread, rewards, -rewards], format="csr")[has_limit]
        matrix = sparse.vstack([linear, self._own_matrix], format="csr")
        bound = np.append(limits[has_limit], region.bound[self.rows])
        cone_of = np.append(np.full(linear.shape[0], AT_MOST), region.cone_of[self.rows])

        units = np.minimum(size / np.sqrt(weights[columns]), 10 * np.abs(aims).max()) @ spread
        units = completed_units(matrix, bound, cone_of, units)
        sizes = row_sizes(matrix, bound, cone_of, units)
        sizes[sizes == 0] = 1
        used = np.flatnonzero(self.is_column | (np.bincount(matrix.indices, minlength=len(units)) > 0))
        scaled = (sparse.diags_array(1 / sizes) @ matrix @ sparse.diags_array(units)).tocsc()[:, used]
        objective = (curvatures * units**2 / size**2)[used], -(curvatures * aims * units / size**2)[used]
        problem = conic.Problem(*objective, scaled, bound / sizes, cone_of, region.cones)
        budget.spend(problem.work)
        solution = conic.solve(problem, budget)
        if solution.values is None:
            return None
        values = units * totals_by(used, solution.values, len(units))
        multipliers = (solution.duals / sizes)[linear.shape[0] :]
        deviation = totals_by(self.pairs, values[: len(means)], self.network.question.mdp.available.size)
        return Projection(deviation, self._sums_of(multipliers, units))

    def _sums_of(self, multipliers: Floats, units: Floats) -> sparse.csr_array:
        rows = self.rows
        groups = np.unique(self.groups[rows], return_inverse=True)[1]
        sums = sparse.csr_array((multipliers, (groups, rows)), shape=(groups.max() + 1, len(self.groups)))
        pulls = abs(sums @ self.matrix) @ (units * self.is_column)
        is_new = abs(sums) @ (self.region.cone_of != EQUAL) > 0
        chosen = np.flatnonzero(is_new & (pulls > _IDLE * pulls.max()))
        return sparse.diags_array(1 / pulls[chosen]) @ sums[chosen]

    @cached_property
    def _own_matrix(self) -> sparse.csr_array:
        return self.matrix[self.rows]

    def _groups(self) -> Ints:
        """For each row, a number that it shares with those of its cone, or with which it shares a variable not in Δ."""
        region = self.region
        links = self.matrix[:, ~self.is_column]
        n_rows, n_links = links.shape
        in_cones = np.flatnonzero(region.cone_of >= 0)
        tails = np.append(entry_rows(links.indptr), in_cones)
        heads = n_rows + np.append(links.indices, n_links + region.cone_of[in_cones])
        size = n_rows + n_links + len(region.cones)
        graph = sparse.csr_array((np.ones(len(tails)), (tails, heads)), shape=(size, size))
        return csgraph.connected_components(graph, directed=False)[1][:n_rows]
