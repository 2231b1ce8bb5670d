"""A local search for the nearest MDP that reaches a goal, for many goals at once along the last axis.

Each step takes the goal's slopes in the rows and the rewards, and tilts φ's laws by a price times those slopes. The
price is raised until the goal itself is just reached. With one free row of one use, the first step is exact.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Floats, Ints
from del_opt._support.budget import Budget
from del_opt._support.cutoff import check_time
from del_opt._support.entropy import kl_terms
from del_opt.constants.separators.tables.linear_rewards import tilted_in_span
from del_opt.constants.separators.tables.prices import search_prices
from del_opt.divergences.box_tilts import Box, per_rate, tilted_rewards, tilted_within
from del_opt.structures.tables import Rates, Tables

_MOST_STEPS = 25


class Point(NamedTuple):
    """ψ, or the slopes at ψ."""

    laws: Floats
    """(values, rows, goals)."""
    means: Floats
    """(groups, goals)."""

    def at(self, places: Ints) -> "Point":
        return Point(self.laws[..., places], self.means[..., places])

    def put(self, places: Ints, other: "Point") -> None:
        self.laws[..., places] = other.laws
        self.means[..., places] = other.means

    def copy(self) -> "Point":
        return Point(self.laws.copy(), self.means.copy())


class Goals(ABC):
    """Ways in which ψ can be confusing."""

    tables: Tables
    rows: Ints
    groups: Ints
    """Those that each goal may change, as (rows, goals) and (groups, goals)."""
    needs: Floats
    """How far φ is from each."""
    work: float
    """That of one goal's `rises`."""

    @abstractmethod
    def rises(self, point: Point, places: Ints) -> Floats:
        """How much nearer these goals are at their points than at φ, less what rounding may account for."""

    @abstractmethod
    def slopes(self, point: Point, places: Ints) -> Point: ...

    def origin(self) -> Point:
        return Point(self.tables.chances.T[:, self.rows], self.tables.rewards.means[self.groups])

    def divergences(self, point: Point, places: Ints) -> tuple[Floats, Floats]:
        """The KL at each row, and at each group."""
        tables = self.tables
        of_rows = kl_terms(tables.chances.T[:, self.rows[:, places]], point.laws).sum(axis=0)
        means = tables.rewards.means[self.groups[:, places]]
        moved = point.means != means
        of_groups = np.zeros(means.shape)
        if moved.any():
            of_groups[moved] = tables.mdp.reward_model.divergence(means[moved], point.means[moved])
        return of_rows, of_groups

    def information(self, point: Point, places: Ints, rates: Rates) -> Floats:
        of_rows, of_groups = self.divergences(point, places)
        from_rows = (rates.rows[self.rows[:, places]] * of_rows).sum(axis=0)
        return from_rows + (rates.groups[self.groups[:, places]] * of_groups).sum(axis=0)


class Nearest(NamedTuple):
    """Each goal's point reaches it, unless the information is inf. It is then as near to it as the search came."""

    point: Point
    information: Floats
    prices: Floats
    shares: Floats
    """The slope of the information in each group's mean, over the price."""

    def at(self, places: Ints) -> "Nearest":
        return Nearest(self.point.at(places), *(each[..., places] for each in self[1:]))

    def put(self, places: Ints, other: "Nearest") -> None:
        self.point.put(places, other.point)
        for own, new in zip(self[1:], other[1:], strict=True):
            own[..., places] = new

    def reweigh(self, goals: Goals, rates: Rates) -> None:
        """Keep the points, and take their information at other rates."""
        found = np.flatnonzero(np.isfinite(self.information))
        information = goals.information(self.point.at(found), found, rates)
        self.prices[found] *= information / self.information[found]
        self.information[found] = information

    @classmethod
    def none(cls, goals: Goals) -> "Nearest":
        return cls(goals.origin(), np.full(len(goals.needs), np.inf), 2 / goals.needs, np.zeros(goals.groups.shape))


@dataclass(frozen=True, eq=False)
class Descent:
    goals: Goals
    rates: Rates
    """Positive wherever they can be."""
    accuracy: float
    budget: Budget
    box: Box | None = None

    def improve(self, nearest: Nearest, places: Ints, start: Point, most_steps: int = _MOST_STEPS) -> None:
        """Search for these goals from `start`, and keep in `nearest` whatever is nearer than what it has."""
        last = np.full(len(places), np.inf)
        for step in range(most_steps):
            if not len(places):
                return
            check_time()
            found = self._step(start, places, nearest.prices[places])
            is_better = found.information <= nearest.information[places]
            nearest.put(places[is_better], found.at(np.flatnonzero(is_better)))
            is_as_good = found.information <= nearest.information[places] * (1 + 10 * self.accuracy)
            nearest.shares[:, places[is_as_good]] = found.shares[:, is_as_good]

            # Rows that can stand in for each other would take turns. Half a step stops that.
            is_found = np.isfinite(found.information)
            shares = np.where(is_found & (found.information > last), 0.5, 1)
            start = Point(*(old + shares * (new - old) for old, new in zip(start, found.point, strict=True)))
            with np.errstate(invalid="ignore"):
                has_settled = np.abs(found.information - last) <= self.accuracy * found.information
            going = np.flatnonzero(np.where(is_found, ~has_settled, step < 1))
            places = places[going]
            start = start.at(going)
            last = found.information[going]

    def _step(self, start: Point, places: Ints, guesses: Floats) -> Nearest:
        goals = self.goals
        slopes = goals.slopes(start, places)
        found = Nearest(start.copy(), np.full(len(places), np.inf), guesses.copy(), np.zeros(start.means.shape))
        reaches = np.zeros(len(places), dtype=bool)

        def ratios(prices: Floats, active: Ints) -> tuple[Floats, Floats]:
            """A point that reaches its goal is the nearest so far, since the prices close in from both sides."""
            own = places[active]
            point, shares = self._tilted(slopes.at(active), prices, own)
            result = np.nan_to_num(goals.rises(point, own) / goals.needs[own])
            information = goals.information(point, own, self.rates)
            kept = np.flatnonzero((result >= 1) | ~reaches[active])
            found.put(active[kept], Nearest(point, information, prices, shares).at(kept))
            reaches[active] |= result >= 1
            self.budget.spend(350 + len(active) * (goals.work + 0.15 * (point.laws[..., 0].size + len(point.means))))
            return result, prices * goals.needs[own] / np.maximum(information, 1e-100)

        search_prices(ratios, guesses, min(self.accuracy, 1e-4))
        information = np.where(reaches, found.information, np.inf)
        return found._replace(information=information, prices=np.where(reaches, found.prices, guesses))

    def _tilted(self, slopes: Point, prices: Floats, places: Ints) -> tuple[Point, Floats]:
        tables = self.goals.tables
        rows = self.goals.rows[:, places]
        chances = tables.chances.T[:, rows]
        is_open = tables.is_open.T[:, rows]
        box = Box(np.zeros(chances.shape), is_open.astype(float)) if self.box is None else self.box.at(places)
        tops = slopes.laws.max(axis=0, where=is_open, initial=-np.inf)
        gains = per_rate(prices * np.where(is_open, slopes.laws - tops, 0), self.rates.rows[rows])
        laws = tilted_within(chances, gains, *box)
        laws = np.where(chances > 0, np.maximum(laws, 1e-20 * chances), laws * (laws > 1e-50))
        laws /= laws.sum(axis=0)
        is_unchanged = (np.abs(laws - chances) <= 1e-15 * chances).all(axis=0)
        means, shares = self._tilted_means(slopes.means, prices, self.goals.groups[:, places])
        return Point(np.where(is_unchanged, chances, laws), means), shares

    def _tilted_means(self, slopes: Floats, prices: Floats, groups: Ints) -> tuple[Floats, Floats]:
        tables = self.goals.tables
        model = tables.mdp.reward_model
        means = tables.rewards.means[groups]
        rates = self.rates.groups[groups]
        if not slopes.any():
            return means, slopes
        if tables.rewards.span is None:
            rises, _ = tilted_rewards(model, means, per_rate((prices * slopes)[None], rates)[0])
        else:
            span = tables.rewards.span
            rises, pulls = tilted_in_span(model, span, means[:, :1], rates[:, :1], prices * slopes, self.budget)
            slopes = pulls / prices
        # Either end of the range is infinitely far from a mean that is not there already.
        low = np.minimum(means, np.nextafter(model.low, model.high))
        high = np.maximum(means, np.nextafter(model.high, model.low))
        return (means + rises).clip(low, high), slopes
