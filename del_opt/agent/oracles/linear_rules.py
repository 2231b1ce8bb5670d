"""The feasible sets that are linear: one row for each pair j with a gap, Σ_i η(i) w(j, i) ≥ 1."""

from functools import lru_cache

import numpy as np

from del_opt._support.arrays import Floats, Ints
from del_opt.agent.oracles.protocol import AllocationOracle, Estimate
from del_opt.agent.oracles.warm_lp import cheapest_cover
from del_opt.divergences.k_inf import Laws, k_inf
from del_opt.formulations.relaxations import drags, envelope_weights, pinsker_weights
from del_opt.structures.base import Distances, Freedom

_KNOTS = 16


@lru_cache(maxsize=1)  # `enough` and `rates` ask in turn
def own_divergences(estimate: Estimate, freedom: Freedom) -> Floats:
    """K_inf of each suboptimal pair at its own target, which ζ lowers."""
    pairs = estimate.suboptimal
    model = estimate.model
    lifts = estimate.gaps.ravel()[pairs] - estimate.zeta
    return k_inf(model.laws(freedom), estimate.bias, pairs, lifts, room_tol(estimate)).cost


def room_tol(estimate: Estimate) -> float:
    """A pair that can pass its target by no more than this cannot pass it."""
    return 1e-12 * (estimate.model.reward_model.scale + estimate.span)


def cheapest_top_up(estimate: Estimate, weights: Floats, needs: Floats, rows: Ints, backend: str) -> Floats:
    """The cheapest rates, as (S, A), with weights @ η ≥ needs. `weights` has a column for every pair.

    A row that no suboptimal pair can help is left out: exploiting is all that can meet it.
    """
    columns = estimate.suboptimal
    rates = np.zeros(estimate.gaps.shape)
    short = (needs > 0) & weights[:, columns].any(axis=1)
    if short.any():
        weights = weights[short] / needs[short, None]
        columns = columns[weights[:, columns].any(axis=0)]
        costs = estimate.gaps.ravel()[columns]
        rates.flat[columns] = cheapest_cover(costs, weights[:, columns], rows[short], columns, backend, estimate.memory)
    return rates


def _allocation(estimate: Estimate, weights: Floats, rows: Ints, backend: str) -> Floats:
    return estimate.paid + cheapest_top_up(estimate, weights, 1 - weights @ estimate.paid.ravel(), rows, backend)


class SeparateRule(AllocationOracle):
    """Each row has one pair: the exact set of a structure that ties no pairs together, or F_un."""

    def __init__(self, freedom: Freedom, pinsker: bool, backend: str) -> None:
        self.freedom = freedom
        self.pinsker = pinsker
        self.backend = backend

    def _weights(self, estimate: Estimate) -> Floats:
        if not self.pinsker:
            return own_divergences(estimate, self.freedom)
        gaps = estimate.gaps.ravel()[estimate.suboptimal]
        return pinsker_weights(gaps, estimate.span, estimate.model.reward_model.unit, 0.0)

    def enough(self, estimate: Estimate) -> bool:
        return bool((estimate.attained.ravel()[estimate.suboptimal] >= 1 / self._weights(estimate)).all())

    def rates(self, estimate: Estimate) -> Floats:
        weights = self._weights(estimate)
        pairs = estimate.suboptimal
        rates = np.zeros(estimate.gaps.shape)
        if self.backend == "highs":
            rates.flat[pairs] = 1 / weights
            return rates
        pairs = pairs[np.isfinite(weights)]
        weights = weights[np.isfinite(weights)]
        rows = weights[:, None] * (pairs[:, None] == np.arange(rates.size))
        return cheapest_top_up(estimate, rows, np.ones(len(pairs)), pairs, self.backend)


class PinskerRule(AllocationOracle):
    """F_lip."""

    def __init__(self, distances: Distances, backend: str) -> None:
        self.apart = np.maximum(*distances)
        self.backend = backend

    def _weights(self, estimate: Estimate) -> Floats:
        rows = estimate.suboptimal
        unit = estimate.model.reward_model.unit
        weights = pinsker_weights(estimate.gaps.ravel()[rows, None], estimate.span, unit, self.apart[rows])
        return weights * estimate.model.available.ravel()

    def enough(self, estimate: Estimate) -> bool:
        return bool((self._weights(estimate) @ estimate.attained.ravel() >= 1).all())

    def rates(self, estimate: Estimate) -> Floats:
        weights = self._weights(estimate)
        needed = ~weights[:, estimate.gaps.ravel() == 0].any(axis=1)  # η is inf where δ is 0
        return _allocation(estimate, weights[needed], estimate.suboptimal[needed], self.backend)


class EnvelopeRule(AllocationOracle):
    """F_env, in which an optimal pair weighs as much as its count.

    The estimate is rarely in Φ. With η = ∞ on optimal pairs, noise there would drop rows for good.
    """

    def __init__(self, distances: Distances, freedom: Freedom, backend: str) -> None:
        self.distances = distances
        self.freedom = freedom
        self.backend = backend

    def _weights(self, estimate: Estimate, rows: Ints, columns: Ints) -> Floats:
        model = estimate.model
        values = estimate.values.ravel()
        tol = room_tol(estimate)
        targets = values[rows] + estimate.gaps.ravel()[rows] - estimate.zeta
        near = Distances(*(each[rows][:, columns] for each in self.distances))
        lifts = targets[:, None] - values[columns] - drags(near, estimate.span, model.reward_model.unit)
        lifts[lifts <= tol] = 0
        laws = model.laws(self.freedom)
        own = np.nonzero(rows[:, None] == columns)
        crowded = np.count_nonzero(lifts, axis=0) > 2 * _KNOTS
        weights = envelope_weights(laws, estimate.bias, lifts * ~crowded, columns, tol)
        if crowded.any():
            weights[:, crowded] = _tangent_weights(laws, estimate.bias, lifts[:, crowded], columns[crowded], tol)
            weights[own] = own_divergences(estimate, self.freedom)[np.searchsorted(estimate.suboptimal, rows[own[0]])]
        return weights

    @lru_cache(maxsize=1)  # noqa: B019
    def _short_rows(self, estimate: Estimate) -> Ints:
        """The rows that the counts do not meet. Most pairs have no count, or meet their rows alone."""
        attained = estimate.attained.ravel()
        rows = estimate.suboptimal
        rows = rows[attained[rows] < 1 / own_divergences(estimate, self.freedom)]
        tried = np.flatnonzero(attained)
        return rows[self._weights(estimate, rows, tried) @ attained[tried] < 1] if len(rows) else rows

    def enough(self, estimate: Estimate) -> bool:
        return not len(self._short_rows(estimate))

    def rates(self, estimate: Estimate) -> Floats:
        topping_up = np.array_equal(estimate.paid, estimate.attained)
        rows = self._short_rows(estimate) if topping_up else estimate.suboptimal
        columns = np.flatnonzero(estimate.model.available)
        weights = np.zeros((len(rows), estimate.gaps.size))
        weights[:, columns] = self._weights(estimate, rows, columns)
        possible = np.isfinite(weights).all(axis=1)
        return _allocation(estimate, weights[possible], rows[possible], self.backend)


def _tangent_weights(laws: Laws, bias: Floats, lifts: Floats, columns: Ints, tol: float) -> Floats:
    """`envelope_weights` from each pair's tangents at a few lifts.

    K_inf is convex, so no weight is too large. Where it is quadratic, one falls short by at most 0.1% of the
    pair's largest.
    """
    spacing = lifts.max(axis=0) / _KNOTS
    knots = spacing[:, None] * np.arange(1, _KNOTS + 1)
    at_knots = k_inf(laws, bias, np.repeat(columns, _KNOTS), knots.ravel(), tol)
    nearest = np.maximum(np.rint(lifts / spacing).astype(np.int64) - 1, 0) + _KNOTS * np.arange(len(columns))
    with np.errstate(invalid="ignore"):
        weights = at_knots.cost[nearest] + at_knots.multiplier[nearest] * (lifts - knots.ravel()[nearest])
    past_a_ceiling = ~np.isfinite(weights)
    return np.where(past_a_ceiling, envelope_weights(laws, bias, lifts * past_a_ceiling, columns, tol), weights.clip(0))
