"""A local search for the nearest base MDP in which an exit pair gains on optimal play.

The exit pair's value rises along the sum, over the stages, of each law's visits times the next stage's values. Every
law is tilted along that, just as far as makes the exit pair gain. The visits and the values then change, and the step
is repeated.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from del_opt._support.arrays import Bools, Floats, Ints
from del_opt._support.budget import Budget
from del_opt._support.compiled import compiled, inner
from del_opt._support.entropy import kl_terms
from del_opt.constants.separators.stages.cuts import Change, StageCut
from del_opt.divergences.tilts import PackedLaws, moments, tilt
from del_opt.formulations.stages import Columns, LawRates, OptimisticValues, Setting, Stages

_MARGIN = 1e-7  # of the exit pair's gap
_STEEPEST = 1e9  # tilt, so that no chance is rounded to 0
_RAMP = 1e-4  # of a count's pole: how near to it a steep line takes over, along which a mean of 0 can rise too
_MOST_STEPS = 25


class _Slopes(NamedTuple):
    """Those of the exit pair's value, in each law's mean and in its row."""

    means: Floats
    rows: Floats


class Descent:
    def __init__(self, stages: Stages, budget: Budget) -> None:
        self.stages = stages
        self.budget = budget
        self.model = stages.network.question.mdp.reward_model
        self.rows, self.means = stages.base_laws
        self.free_means, self.free = stages.unknown
        self.positions, self.next_layers = stages.arrivals

    def from_optimistic(
        self, exit_pair: int, rates: LawRates, optimistic: OptimisticValues, masses: Floats, tol: float
    ) -> StageCut | None:
        """Start along the route that an upper estimate takes, whose visits to the columns are `masses`."""
        return self._descend(exit_pair, rates, self._slopes(masses, optimistic.values), tol)

    def at_exit_pair(self, exit_pair: int, rates: LawRates) -> StageCut | None:
        """One step, which changes only the exit pair's own law."""
        masses = np.zeros(len(self.next_layers))
        masses[exit_pair] = 1
        return self._descend(exit_pair, rates, self._slopes(masses, np.zeros(len(self.stages.setting.heights))), 0.0, 1)

    def from_cut(self, cut: StageCut, rates: LawRates, tol: float) -> StageCut | None:
        return self._descend(
            cut.exit_pair, rates, self._slopes_at(cut.change, self.stages.order_for([cut.exit_pair])), tol
        )

    def _descend(
        self, exit_pair: int, rates: LawRates, slopes: _Slopes, tol: float, steps: int = _MOST_STEPS
    ) -> StageCut | None:
        order = self.stages.order_for([exit_pair])
        best = None
        least = np.inf
        strength = 1 / self.stages.network.gaps[exit_pair]
        for step in range(steps):
            change, strength, gains = self._just_gaining(order, rates, slopes, strength)
            cost = self._cost(change, rates) if gains else np.inf
            is_settled = not cost < least * (1 - tol) and (best is not None or step > 2)
            if cost < least:
                best = change
                least = cost
            if is_settled or step + 1 == steps or self.budget.is_spent:
                break
            slopes = self._slopes_at(change, order)
            if not gains:
                strength = 1 / self.stages.network.gaps[exit_pair]
        if best is None:
            return None
        of_means, of_rows = self._divergences(best)
        columns = self.stages.columns
        information = of_means[columns.laws] + of_rows[columns.laws] * self.stages.shows_row
        _, _, choices = self._values(best, order)
        return StageCut(self.stages, exit_pair, best, choices, information, rates, least)

    def _just_gaining(self, order: Ints, rates: LawRates, slopes: _Slopes, guess: float) -> tuple[Change, float, bool]:
        """The least tilt along the slopes under which the exit pair gains, its strength, and whether there is one."""
        network = self.stages.network
        errors = network.question.rounding.gap_errors[network.columns[order]]
        margin = _MARGIN * network.gaps[order[-1]] + 4 * errors.max() * self.positions.shape[0]
        laws = np.flatnonzero((slopes.means > 0) & (self.free_means | self.free.any(axis=1)))
        of_means = np.where(self.free_means, slopes.means / rates.rewards, 0)[laws]
        of_rows = slopes.rows[laws] / np.where(rates.rows > 0, rates.rows, np.inf)[laws, None]
        old = (self.rows[laws], self.free[laws], self.means[laws])

        def tilted(log_strength: float) -> Change:
            strength = np.exp(log_strength)
            pulls = (strength * of_rows, strength * of_means)
            return Change(laws, *_tilted(self.stages.setting.laws, *old, *pulls, network.gaps[order[-1]]))

        def excess(log_strength: float) -> float:
            return self._values(tilted(log_strength), order)[0] - margin

        low = high = np.log(guess)
        stride = 0.1
        gains = excess(high) > 0
        for _ in range(9):
            if gains:
                high = low
                low -= stride
            else:
                low = high
                high += stride
            if (excess(low if gains else high) > 0) != gains:
                root = brentq(excess, low, high, xtol=1e-9) + 2e-9
                found = root if excess(root) > -margin / 4 else high
                return tilted(found), np.exp(found), True
            stride *= 2
        return tilted(low if gains else high), guess, gains

    def _values(self, change: Change, order: Ints) -> tuple[float, Floats, Ints]:
        """What the last of these columns gains in ψ, and the value and the best column of each away state."""
        stages = self.stages
        self.budget.spend(100 + 0.1 * len(order) + 0.03 * change.rows.size)
        places = np.full(stages.n_laws, -1)
        places[change.laws] = np.arange(len(change.laws))
        of_rows = change.rows - self.rows[change.laws]
        changed = np.flatnonzero(of_rows)
        starts = np.searchsorted(changed, of_rows.shape[1] * np.arange(len(of_rows) + 1))
        changes = (starts, changed % of_rows.shape[1], of_rows.ravel()[changed], change.means - self.means[change.laws])
        moves = (self.positions, self.next_layers)
        return _backward(stages.setting, *moves, places, *changes, order)

    def _slopes_at(self, change: Change, order: Ints) -> _Slopes:
        return self._slopes(*self.route(change, order))

    def route(self, change: Change, order: Ints) -> tuple[Floats, Floats]:
        """In ψ, the visits to each column from the last of `order` on, and what each away state gains."""
        _, values, choices = self._values(change, order)
        rows, _ = change.applied_to(self.rows, self.means)
        return _forward(self.stages.columns, self.positions, self.next_layers, rows, choices, order), values

    def _slopes(self, masses: Floats, values: Floats) -> _Slopes:
        stages = self.stages
        n_layers = len(self.positions)
        by_layer = np.bincount(stages.columns.laws * n_layers + self.next_layers, masses, stages.n_laws * n_layers)
        by_layer = by_layer.reshape(-1, n_layers)
        bias = np.append(stages.setting.heights + values, 0)
        self.budget.spend(150 + 0.02 * (self.rows.size + len(masses)))
        return _Slopes(by_layer.sum(axis=1), by_layer @ bias[self.positions])

    def _divergences(self, change: Change) -> tuple[Floats, Floats]:
        of_means = np.zeros(len(self.means))
        of_rows = np.zeros(len(self.means))
        of_means[change.laws] = self.model.divergence(self.means[change.laws], change.means)
        of_rows[change.laws] = kl_terms(self.rows[change.laws], change.rows).sum(axis=1)
        return of_means, of_rows

    def _cost(self, change: Change, rates: LawRates) -> float:
        parts = zip(self._divergences(change), rates, strict=True)
        return sum(float(own[own > 0] @ rate[own > 0]) for own, rate in parts)


@compiled(error_model="numpy")
def _tilted(
    form: PackedLaws, rows: Floats, free: Bools, means: Floats, row_pulls: Floats, mean_pulls: Floats, gap: float
) -> tuple[Floats, Floats]:
    """The laws with the greatest pull·change − KL. A count rises by a further `gap` over the ramp to its pole."""
    new_rows = rows.copy()
    new_means = means.copy()
    chances = np.zeros(max(rows.shape[1], 2))
    depths = np.zeros(len(chances))
    for law in range(len(means)):
        _tilt_into(new_rows[law], free[law], row_pulls[law], chances, depths)
        new_means[law] += mean_pulls[law] * form.sigma**2
        if form.jump > 0:
            pull = mean_pulls[law] * form.jump
            before_ramp = min(pull, 1 - _RAMP)
            new_means[law] = means[law] / (1 - before_ramp) + gap * (pull - before_ramp) / _RAMP
        if form.width > 0 and mean_pulls[law] > 0:
            pull = min(mean_pulls[law] * form.width, _STEEPEST)
            win = (means[law] - form.low) / form.width
            miss = (form.high - means[law]) / form.width
            # The root of pull·q·(1 − q) = q − win, as 1 − q.
            left = 2 * miss / (1 + pull + np.sqrt((1 - pull) ** 2 + 4 * pull * win))
            new_means[law] = max(means[law], form.high - left * form.width)
    return new_rows, new_means


@inner()
def _tilt_into(row: Floats, free: Bools, pulls: Floats, chances: Floats, depths: Floats) -> None:
    best_state = -1
    mass = 0.0
    for state in range(len(row)):
        if free[state]:
            mass += row[state]
            if best_state < 0 or (pulls[state], row[state]) > (pulls[best_state], row[best_state]):
                best_state = state
    size = 0
    for state in range(len(row)):
        if free[state] and row[state] > 0:
            chances[size] = row[state] / mass
            depths[size] = pulls[best_state] - pulls[state]
            if depths[size] < depths[0]:  # The shallowest comes first.
                chances[0], chances[size] = chances[size], chances[0]
                depths[0], depths[size] = depths[size], depths[0]
            size += 1
    depth = moments(chances[:size], depths[:size])[0] if size else 0.0
    if depth == 0:
        return
    strength = min(1.0, _STEEPEST / depth)
    floor = tilt(chances[:size], depths[:size], depth, strength).floor
    total = 0.0
    for state in range(len(row)):
        if free[state] and row[state] > 0:
            row[state] /= floor + strength * (pulls[best_state] - pulls[state])
            total += row[state]
    if floor == 0 and total < mass:
        row[best_state] += mass - total
        return
    for state in range(len(row)):
        if free[state]:
            row[state] *= mass / total


@compiled(error_model="numpy")
def _backward(
    setting: Setting,
    positions: Ints,
    next_layers: Ints,
    places: Ints,
    starts: Ints,
    base_states: Ints,
    row_changes: Floats,
    mean_changes: Floats,
    order: Ints,
) -> tuple[float, Floats, Ints]:
    laws, heights, columns, _ = setting
    values = np.zeros(len(heights))
    choices = np.zeros(len(heights), np.int64)
    for state in range(len(heights)):
        choices[state] = -1
    excess = 0.0
    for at in order:
        pair = columns.pairs[at]
        state = columns.states[at]
        excess = -columns.gaps[at]
        for entry in range(laws.indptr[pair], laws.indptr[pair + 1]):
            excess += laws.probabilities[entry] * values[laws.next_states[entry]]
        place = places[columns.laws[at]]
        if place >= 0:
            excess += mean_changes[place]
            for entry in range(starts[place], starts[place + 1]):
                reached = positions[next_layers[at], base_states[entry]]
                if reached >= 0:
                    excess += row_changes[entry] * (heights[reached] - heights[state] + values[reached])
        if columns.is_away[at] and (choices[state] < 0 or excess > values[state]):
            choices[state] = at
            values[state] = excess
    return excess, values, choices


@compiled(error_model="numpy")
def _forward(columns: Columns, positions: Ints, next_layers: Ints, rows: Floats, choices: Ints, order: Ints) -> Floats:
    """The visits to each column, from the last of `order` until play is home."""
    masses = np.zeros(len(columns.pairs))
    masses[order[-1]] = 1
    for at in order[::-1]:
        if masses[at] > 0:
            for base_state in range(positions.shape[1]):
                reached = positions[next_layers[at], base_state]
                if reached >= 0 and choices[reached] >= 0:
                    masses[choices[reached]] += masses[at] * rows[columns.laws[at], base_state]
    return masses
