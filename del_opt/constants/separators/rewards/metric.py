"""The change of the rewards that gains most for its information, by coordinate descent on the rows' multipliers.

At given rates, KL is replaced by a parabola that lies below it. The equalities are met exactly, and each other row
moves Δ only along them. Many problems are solved at once: each is a row of the arrays, which are in Fortran order.
"""

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, Ints
from del_opt._support.compiled import Light, compiled
from del_opt.constants.separators.rewards.space import RewardSpace
from del_opt.constants.separators.rewards.subspace import compact


class Metric:
    def __init__(self, space: RewardSpace, rates: Floats) -> None:
        self.space = space
        self.rates = rates
        self.stiffness = np.divide(rates, space.variances, out=np.zeros(len(rates)), where=space.is_free)
        """Σ η KL is at least Σ stiffness Δ² / 2."""
        self._gives = space.variances / rates
        rows = space.inequalities
        entries = rows.data * self._gives[rows.indices]
        directions = sparse.csr_array((entries, rows.indices, rows.indptr), rows.shape)
        curvatures = np.add.reduceat(entries * rows.data, rows.indptr[:-1]) if rows.nnz else np.zeros(0)
        if space.basis is not None:
            inner = (space.basis.T * self.stiffness) @ space.basis
            inner = inner.toarray() if sparse.issparse(inner) else inner
            self._inverse = compact(np.linalg.inv(inner + np.diag(1e-13 * np.diagonal(inner))))
            directions = sparse.csr_array(self.responses(rows))
            along = (rows * directions).sum(axis=1)
            curvatures = np.where(along > 1e-12 * curvatures, along, np.inf)  # The equalities imply such a row.
        numbers = space.inequality_numbers
        limits = (space.low[numbers].clip(min=-1e300), space.high[numbers])
        self._rows = (numbers, *_as_arrays(rows), *_as_arrays(directions), *limits, 1 / curvatures)
        self.n_entries = rows.nnz + directions.nnz

    def responses(self, slopes: Floats | sparse.csr_array) -> Floats:
        """The Δ with the greatest  slopes·Δ − Σ stiffness Δ² / 2  under the equalities."""
        basis = self.space.basis
        return slopes * self._gives if basis is None else slopes @ basis @ self._inverse @ basis.T

    def start(self, slopes: Floats, multipliers: Floats, prices: Floats) -> tuple[Floats, Floats]:
        """The Δ to sweep from, and the part of the residuals that the parabola does not explain."""
        space = self.space
        residuals = space.residuals(slopes, multipliers)
        changes = space.changes(residuals / prices[:, None] / self.rates)
        if space.basis is None:
            return np.asfortranarray(changes), np.zeros(0)
        pulls = changes * self.stiffness
        remainders = (residuals - prices[:, None] * pulls)[:, space.dependent]
        return np.asfortranarray(self.responses(pulls)), remainders

    def sweep(self, multipliers: Floats, changes: Floats, prices: Floats) -> Floats:
        """Improve both in place, and return what the multipliers cost."""
        return _hildreth(*self._rows, prices, multipliers.T, changes.T)

    def finish(self, slopes: Floats, multipliers: Floats, changes: Floats, prices: Floats, remainders: Floats) -> None:
        """Give the equalities the multipliers that lead to these changes."""
        space = self.space
        if space.basis is not None:
            at = space.dependent
            wanted = remainders + prices[:, None] * changes[:, at] * self.stiffness[at]
            excess = space.residuals(slopes, multipliers)[:, at] - wanted
            multipliers[:, space.equality_numbers] += excess @ space.to_multipliers


def _as_arrays(matrix: sparse.csr_array) -> tuple[Ints, Ints, Floats]:
    return matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), matrix.data


@compiled(light=Light(seconds=1, entries=5_000), error_model="numpy")
def _hildreth(
    numbers: Ints,
    starts: Ints,
    columns: Ints,
    entries: Floats,
    move_starts: Ints,
    move_columns: Ints,
    moves: Floats,
    low: Floats,
    high: Floats,
    reaches: Floats,
    prices: Floats,
    multipliers: Floats,
    changes: Floats,
) -> Floats:
    """One pass over the rows. The problems are the last axis here, so that the inner loops run over them."""
    count = len(prices)
    costs = np.zeros(count)
    values = np.zeros(count)
    shares = 1 / prices
    for row in range(len(numbers)):
        values[:] = 0
        for at in range(starts[row], starts[row + 1]):
            entry = entries[at]
            change = changes[columns[at]]
            for problem in range(count):
                values[problem] += entry * change[problem]
        reach = reaches[row]
        least = low[row]
        most = high[row]
        own = multipliers[numbers[row]]
        for problem in range(count):
            step = prices[problem] * reach
            above = max(own[problem] + (values[problem] - most) * step, 0.0)
            below = min(own[problem] + (values[problem] - least) * step, 0.0)
            costs[problem] += above * most + below * least
            values[problem] = (above + below - own[problem]) * shares[problem]
            own[problem] = above + below
        for at in range(move_starts[row], move_starts[row + 1]):
            move = moves[at]
            change = changes[move_columns[at]]
            for problem in range(count):
                change[problem] -= move * values[problem]
    return costs
