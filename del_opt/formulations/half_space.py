"""Lower estimates of f_j(η), the least Σ η KL over Δ_j, that do not rest on the cone solver's accuracy.

Any multipliers in the dual cones add the constraints of Δ_j up to one inequality, slopes·d ≥ level. The
least Σ η KL on that half-space splits pair by pair and has a closed-form dual. Poor multipliers give a
poor estimate, never a wrong one, and the half-space stays valid at every η.
"""

from dataclasses import dataclass

import numpy as np

from del_opt._support.arrays import Floats, Ints
from del_opt.divergences.k_inf import surpluses
from del_opt.formulations.alternatives import Alternatives
from del_opt.model.rewards import Gaussian


@dataclass(frozen=True, eq=False)
class _Laws:
    """Finite laws of some pairs, and the slope on each atom: −inf where no mass may go."""

    pairs: Ints
    chances: Floats
    slopes: Floats

    def surplus(self, weights: Floats, scale: float) -> float:
        own = weights[self.pairs]
        return float(own @ surpluses(self.chances, self.slopes * (scale / own)[:, None]))

    def reach(self) -> float:
        depths = self.slopes.max(axis=1, keepdims=True) - np.where(self.chances > 0, self.slopes, 0)
        return float((self.chances * depths).sum())


class HalfSpace:
    """Every ψ that passes its target by e has slopes·d[places] ≥ level + price·e."""

    def __init__(self, space: Alternatives, places: Ints, slopes: Floats, level: float, price: float) -> None:
        self.level = level
        self.price = price
        model = space.mdp.reward_model
        n_entries = space.rows.size
        of_rows = places < n_entries
        pairs, states = np.divmod(places[of_rows], space.mdp.n_states)
        pairs, at = np.unique(pairs, return_inverse=True)
        table = np.full((len(pairs), space.mdp.n_states), -np.inf)
        table[at, states] = slopes[of_rows]
        self._laws = [_Laws(pairs, space.rows[pairs], table)]
        pairs = places[~of_rows] - n_entries
        slopes = slopes[~of_rows]
        if isinstance(model, Gaussian):
            self._normal = pairs, slopes, model.sigma
        else:
            self._normal = pairs[:0], slopes[:0], 0.0
            chances = np.column_stack([space.means[pairs] - model.low, model.high - space.means[pairs]]) / model.unit
            self._laws.append(_Laws(pairs, chances, np.column_stack([slopes * model.unit, 0 * slopes])))

    def information(self, weights: Floats, scale: float = 1.0) -> float:
        """At most the least Σ weights·KL on the half-space, for any `scale` ≥ 0. The weights are positive."""
        pairs, slopes, sigma = self._normal
        surplus = ((scale * sigma * slopes) ** 2 / weights[pairs]).sum() / 2
        found = scale * self.level - surplus - sum(laws.surplus(weights, scale) for laws in self._laws)
        return float(found) if np.isfinite(found) else -np.inf

    def best_information(self, weights: Floats) -> float:
        """`information` near its best scale, for weights other than those that the multipliers came from."""
        scale = 1.0
        best = 0.0
        for _ in range(6):
            below, here, above = (self.information(weights, scale * factor) for factor in (0.99, 1, 1.01))
            best = max(best, here)
            bend = 2 * here - below - above
            if not np.isfinite(bend) or abs(above - below) <= 0.02 * bend:
                break
            scale *= np.clip(1 + 0.005 * (above - below) / max(bend, 1e-300), 0.2, 5)
        return max(best, self.information(weights, scale))

    def is_empty(self, room_tol: float, farthest: float) -> bool:
        """Whether no ψ passes its target by more than `room_tol`. Gaussian means move by at most `farthest`."""
        reach = sum(laws.reach() for laws in self._laws) + farthest * np.abs(self._normal[1]).sum()
        return bool(reach < self.level + self.price * room_tol)
