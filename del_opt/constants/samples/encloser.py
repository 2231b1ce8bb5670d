"""How far π's value can move within a given information, and a closed form that follows (Results 36 and 37).

In any MDP ψ, let W = V + D be π's value, and let the *lift* of a pair be ℓ = r_ψ − r + γ (p_ψ − p)·W. Then D, and the
advantage of every pair, are linear in the lifts. If each outcome's worth under W has the variance v and lies at most b
above its mean, Bernstein's inequality gives for every s > 0

    s Σ c ℓ  ≤  Σ η KL + Σ s² c² v / 2 (η − s c b).

A bound on D gives v and b, which give a better bound on D.
"""

from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Floats, Ints
from del_opt._support.cutoff import check_time
from del_opt.constants.proofs.samples import forms
from del_opt.constants.samples.problem import Identification

_MOST_TERMS = 2e6  # differences of two states' values that are bounded on their own, times states
_ALL_DIFFERENCES = 40  # states
_OUTWARDS = 1 + 1e-9


class Enclosure(NamedTuple):
    """It holds D for every ψ that matters. If none is known, its numbers are infinite."""

    low: Floats
    high: Floats
    """These hold D once a suitable constant is added."""
    apart: Floats
    """At [y, z], at least D(y) − D(z)."""

    @classmethod
    def point(cls, n_states: int) -> "Enclosure":
        return cls(np.zeros(n_states), np.zeros(n_states), np.zeros((n_states, n_states)))

    @property
    def size(self) -> float:
        return float((self.high - self.low).sum())


class Spreads(NamedTuple):
    """Of the worth of each law's outcomes, under any value in an enclosure."""

    variances: Floats
    rises: Floats
    falls: Floats
    """How far an outcome that φ allows can be above the mean, and below it."""
    far_rises: Floats
    far_falls: Floats
    """The same for any outcome that ψ may allow."""


def spreads_of(problem: Identification, laws: Ints, within: Enclosure) -> Spreads:
    table = problem.table
    discount = problem.discount
    states = table.states[laws]
    masses = table.chances[laws].sum(axis=1, keepdims=True)
    chances = table.chances[laws] / np.where(masses > 0, masses, 1)
    worths = table.rewards[laws] - table.means[laws, None] + discount * problem.values[states]
    worths -= (chances * worths).sum(axis=1, keepdims=True)
    deviations = np.sqrt((chances * worths**2).sum(axis=1))
    above = worths
    below = -worths

    if not problem.is_convex:
        n_states = problem.mdp.n_states
        places = states + n_states * np.arange(len(laws))[:, None]
        moves = np.bincount(places.ravel(), chances.ravel(), len(laws) * n_states).reshape(-1, n_states)
        by_differences = ((moves @ np.maximum(within.apart, within.apart.T) ** 2) * moves).sum(axis=1) / 2
        by_states = moves @ np.maximum(-within.low, within.high) ** 2
        deviations = deviations + discount * np.sqrt(np.minimum(by_differences, by_states))
        above = above + discount * np.take_along_axis(moves @ within.apart.T, states, axis=1)
        below = below + discount * np.take_along_axis(moves @ within.apart, states, axis=1)

    ranges = [
        side.max(axis=1, initial=0, where=counted)
        for counted in (chances > 0, table.is_free[laws])
        for side in (above, below)
    ]
    variances, *of_rewards = (each * table.free_means[laws] for each in _of_rewards(problem, laws))
    return Spreads(masses[:, 0] * deviations**2 + variances, *map(np.maximum, ranges, of_rewards))


def _of_rewards(problem: Identification, laws: Ints) -> Spreads:
    table = problem.table
    means = table.means[laws]
    if table.width:
        up = table.high - means
        down = means - table.low
        return Spreads(up * down, up * (down > 0), down * (up > 0), up, down)
    none = np.zeros(len(laws))
    return Spreads(
        table.sigma**2 + table.jump * means, np.where(means > 0, table.jump, none), none, table.jump + none, none
    )


class _Sums(NamedTuple):
    """Several sums Σ c ℓ, with a row for each: c² v / η and c b / η for each law, and the greatest far c b / η."""

    variances: Floats
    rises: Floats
    far_rises: Floats

    @classmethod
    def of(cls, weights: Floats, spreads: Spreads, rates: Floats) -> "_Sums":
        each = weights / np.maximum(rates, 1e-300)
        rises = each * np.where(weights > 0, spreads.rises, -spreads.falls)
        far_rises = each * np.where(weights > 0, spreads.far_rises, -spreads.far_falls)
        return cls(each * (weights * spreads.variances), rises, far_rises.max(axis=1))

    def prices_near(self, ideal: Floats) -> list[Floats]:
        """Values of s at which the inequality holds. `ideal` is the best if no outcome is far from the mean."""
        rise = self.rises.max(axis=1) + 1e-300
        most = 1 / (self.far_rises + 1e-300)
        return [np.minimum(price, most) for price in (1 / (1 / ideal + 1.001 * rise), np.minimum(ideal, 0.9 / rise))]

    def surplus(self, prices: Floats) -> Floats:
        return prices * (prices * (self.variances / (1 - prices[:, None] * self.rises)).sum(axis=1)) / 2

    def reach(self, level: float) -> Floats:
        """The most that each sum can be within this information."""
        ideal = np.sqrt(2 * level) / np.sqrt(self.variances.sum(axis=1) + 1e-290)
        first, second = ((level + self.surplus(price)) / price for price in self.prices_near(ideal))
        return np.nan_to_num(np.fmin(first, second) * _OUTWARDS, nan=np.inf, posinf=np.inf)

    def information(self, sizes: Floats) -> Floats:
        """The least information with which each sum reaches its size."""
        ideal = np.minimum(sizes / (self.variances.sum(axis=1) + 1e-300), 1e100 / sizes)
        first, second = (price * sizes - self.surplus(price) for price in self.prices_near(ideal))
        return np.fmax(np.fmax(first, second), 0) / _OUTWARDS


class Encloser:
    """The rounds of Result 36, for the MDPs against which the rates give at most `level`."""

    def __init__(self, problem: Identification, rates: Floats, level: float) -> None:
        self.problem = problem
        self.level = level
        self.laws, self._law_at = np.unique(problem.law_of[problem.played], return_inverse=True)
        self.rates = problem.law_rates(rates)
        self._slack = (np.abs(problem.residuals) + problem.errors)[problem.played]
        self._lifts = (0.0, 0.0)
        """How far one lift under V can rise, and fall."""
        self.enclosure = Enclosure.point(problem.mdp.n_states)
        if not problem.is_convex:
            self.enclosure = self._first()

    def for_proof(self) -> forms.Enclosure | None:
        low, high, apart = self.enclosure
        if self.problem.is_convex or not np.isfinite(apart).all():
            return None
        return forms.Enclosure(self.problem.visits, low, high, apart.ravel(), *self._lifts)

    @np.errstate(all="ignore")
    def _first(self) -> Enclosure:
        """D is a discounted sum of the lifts under V itself, and a value is such a sum of rewards."""
        problem = self.problem
        horizon = 1 / (1 - problem.discount)
        alone = Spreads(*(each[:, None] for each in spreads_of(problem, self.laws, self.enclosure)))
        rates = self.rates[self.laws, None]
        up, down = (_Sums.of(sign * np.ones(rates.shape), alone, rates).reach(self.level).max() for sign in (1, -1))
        self._lifts = (float(min(up, 1e300)), float(min(down, 1e300)))
        means = problem.means[problem.played]
        is_free = problem.question.laws.free_rewards[problem.played]
        rewards = np.where(is_free, problem.table.high, means).max() - np.where(is_free, problem.table.low, means).min()
        by_range = _OUTWARDS * (rewards + 2 * self._slack.max()) * horizon - (problem.values[:, None] - problem.values)
        apart = _OUTWARDS * np.minimum((up + down + 2 * self._slack.max()) * horizon, by_range)
        np.fill_diagonal(apart, 0)
        return Enclosure(-problem.visits @ apart, apart @ problem.visits, apart)

    @np.errstate(all="ignore")
    def narrow(self) -> None:
        problem = self.problem
        old = self.enclosure
        if problem.is_convex or not np.isfinite(old.apart).all():
            return
        check_time()
        spreads = spreads_of(problem, self.laws, old)

        def reach(weights: Floats) -> Floats:
            sums = _Sums.of(self._by_law(weights), spreads, self.rates[self.laws])
            return sums.reach(self.level) + np.abs(weights) @ self._slack

        influence = problem.influence
        centred = influence - problem.visits @ influence
        low = np.maximum(old.low, -reach(-centred))
        high = np.minimum(old.high, reach(centred))
        apart = np.minimum(old.apart, high[:, None] - low)
        firsts, seconds = _neighbours(problem)
        apart[firsts, seconds] = np.minimum(apart[firsts, seconds], reach(influence[firsts] - influence[seconds]))
        self.enclosure = Enclosure(low, high, apart)

    @np.errstate(all="ignore")
    def information(self, pairs: Ints) -> Floats:
        """Result 37: at most the information against each pair, among the MDPs of the enclosure."""
        problem = self.problem
        if not np.isfinite(self.enclosure.apart).all():
            return np.zeros(len(pairs))
        laws, weights, spreads = self.terms(pairs)
        sums = _Sums.of(weights, spreads, self.rates[laws])
        return sums.information((problem.gaps - problem.gap_errors)[pairs])

    def terms(self, pairs: Ints) -> tuple[Ints, Floats, Spreads]:
        """For each pair, a row of the laws that its advantage depends on, with their shares and their spreads."""
        problem = self.problem
        own = problem.law_of[pairs]
        is_shared = own[:, None] == self.laws
        weights = np.column_stack([self._by_law(problem.shares[pairs]) + is_shared, ~is_shared.any(axis=1)])
        laws = np.column_stack([np.tile(self.laws, (len(pairs), 1)), own])
        distinct, places = np.unique(np.append(self.laws, own), return_inverse=True)
        place_of = np.zeros(len(self.rates), int)
        place_of[distinct[places]] = places
        return laws, weights, Spreads(*(each[place_of[laws]] for each in spreads_of(problem, distinct, self.enclosure)))

    def _by_law(self, weights: Floats) -> Floats:
        """Tied pairs have one lift."""
        order = np.argsort(self._law_at, kind="stable")
        return np.add.reduceat(weights[:, order], np.searchsorted(self._law_at[order], range(len(self.laws))), axis=1)


def _neighbours(problem: Identification) -> tuple[Ints, Ints]:
    """The states that meet in one of π's rows, or all of them if they are few; none if they are too many."""
    n_states = problem.mdp.n_states
    meet = np.ones((n_states, n_states), dtype=bool)
    if n_states > _ALL_DIFFERENCES:
        rows = problem.mdp.kernel[problem.played]
        meet = (rows.T @ rows).toarray() > 0
    np.fill_diagonal(meet, False)
    firsts, seconds = np.nonzero(meet & (meet.sum() * n_states <= _MOST_TERMS))
    return firsts, seconds
