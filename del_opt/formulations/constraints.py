"""A user's own linear rows on the rates, as numbers."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, Ints


class Constraints(NamedTuple):
    """low ≤ matrix @ η ≤ high. A *multiplier* is a row's dual: positive where `low` binds, negative at `high`."""

    matrix: sparse.csr_array
    low: Floats
    high: Floats
    names: tuple[Any, ...]

    def by_name(self, values: Floats) -> dict[Any, float]:
        return dict(zip(self.names, (values + 0.0).tolist(), strict=True))

    def with_signs(self, multipliers: Floats) -> Floats:
        """`multipliers`, with 0 for any that rests on a side that its row lacks."""
        return np.where(np.isfinite(np.where(multipliers > 0, self.low, self.high)), multipliers, 0.0)

    def dual_value(self, multipliers: Floats) -> float:
        """What they add to the dual objective."""
        multipliers = self.with_signs(multipliers)
        binds = multipliers != 0
        return float(multipliers[binds] @ np.where(multipliers > 0, self.low, self.high)[binds])

    def breaches(self, rates: Floats) -> Floats:
        """By how much the rates miss each row."""
        values = self.matrix @ rates
        return np.maximum(np.maximum(self.low - values, values - self.high), 0)

    def hold_for(self, rates: Floats, tol: float) -> bool:
        """To within this share of the size of each row's terms."""
        return bool((self.breaches(rates) <= tol * (abs(self.matrix) @ rates)).all())

    def tightened(self, margin: float) -> "Constraints":
        """Rows whose solutions can grow by the share `margin` before they pass a side of these."""
        high = np.where(self.high > 0, self.high / (1 + margin), self.high)
        low = np.where(self.low < 0, self.low / (1 + margin), self.low)
        # The other side of a narrow range must give way.
        return self._replace(
            low=np.where(self.high > 0, np.minimum(low, high), low),
            high=np.where(self.low < 0, np.maximum(low, high), high),
        )

    def among_all(self, columns: Ints, n_pairs: int) -> "Constraints":
        """These rows on the rates of `columns`, as rows on those of all pairs."""
        matrix = self.matrix
        shape = (matrix.shape[0], n_pairs)
        return self._replace(matrix=sparse.csr_array((matrix.data, columns[matrix.indices], matrix.indptr), shape))

    def on_columns(self, columns: Ints) -> "Constraints | None":
        """The reverse, for a learner; None if no row is left.

        Any other pair is played without end, which meets any floor on it. That is no exploring, so no cap counts it.
        """
        others = self.matrix[:, np.setdiff1d(np.arange(self.matrix.shape[1]), columns)]
        low = np.where((others > 0).sum(axis=1), -np.inf, self.low)
        high = np.where((others < 0).sum(axis=1), np.inf, self.high)
        matrix = self.matrix[:, columns]
        rows = np.flatnonzero((np.isfinite(low) | np.isfinite(high)) & (np.diff(matrix.indptr) > 0))
        names = tuple(self.names[row] for row in rows.tolist())
        return Constraints(matrix[rows], low[rows], high[rows], names) if len(rows) else None

    def one_sided(self) -> "Constraints":
        """The same, as rows ≥ and rows =."""
        is_equal = self.low == self.high
        floors = np.flatnonzero(self.low > -np.inf)
        caps = np.flatnonzero((self.high < np.inf) & ~is_equal)
        return Constraints(
            sparse.vstack([self.matrix[floors], -self.matrix[caps]], format="csr"),
            np.append(self.low[floors], -self.high[caps]),
            np.append(np.where(is_equal, self.high, np.inf)[floors], np.full(len(caps), np.inf)),
            tuple(self.names[row] for row in (*floors, *caps)),
        )
