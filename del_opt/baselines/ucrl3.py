"""Optimism with time-uniform confidence intervals for each reward and each probability."""

import math

import numpy as np

from del_opt._support.arrays import Floats, Ints
from del_opt._support.compiled import compiled, inner
from del_opt.baselines.base import Counts, sweep
from del_opt.baselines.episodes import MOST_SWEEPS, InEpisodes

_RISK = 0.05  # δ
_PEELING = 1.12
_LAZY_SWEEPS = 5


class UCRL3(InEpisodes, built_in=True):
    """UCRL3 in its lazy form, with δ = 0.05: each episode plays the best MDP within the confidence intervals."""

    def _plan(self, t: float) -> tuple[Floats, Floats]:
        return optimistic_values(self._counts, t), -self._counts.tries


def optimistic_values(counts: Counts, t: float) -> Floats:
    """Extended value iteration from a bias of 0. After a few sweeps, it holds its rows for several at a time."""
    rewards = np.ones(counts.tries.shape)
    lows, highs, rows = np.zeros((3, *counts.moves.shape))
    _find_intervals(counts, rewards, lows, highs)
    bias = np.zeros(len(rewards))
    values = np.zeros(rewards.shape)
    _iterate(counts, rewards, lows, highs, rows, bias, values, 1 / t)
    return values


@compiled(error_model="numpy")
def _iterate(
    counts: Counts,
    rewards: Floats,
    lows: Floats,
    highs: Floats,
    rows: Floats,
    bias: Floats,
    values: Floats,
    accuracy: float,
) -> None:
    order = np.empty(len(bias), np.int64)
    sweeps = 0
    change = np.inf
    while sweeps <= MOST_SWEEPS and change >= accuracy:
        _sort_falling(bias, order)
        for state in range(len(bias)):
            for action in range(rewards.shape[1]):
                at = (state, action)
                _fill_row(counts.moves[at], lows[at], highs[at], order, rows[at])
        for _ in range(1 if sweeps < _LAZY_SWEEPS else _LAZY_SWEEPS):
            change = sweep(rows, rewards, counts.available, bias, values)[0]
            sweeps += 1


@inner()
def _sort_falling(bias: Floats, order: Ints) -> None:
    """Of equal states, the last comes first. numba's own sort takes seconds to compile."""
    for state in range(len(bias)):
        place = state
        while place > 0 and bias[order[place - 1]] <= bias[state]:
            order[place] = order[place - 1]
            place -= 1
        order[place] = state


@inner()
def _fill_row(moves: Floats, lows: Floats, highs: Floats, order: Ints, row: Floats) -> None:
    """The mass that the lower ends leave goes to the best state, and then to the best of those that were seen."""
    left = 1.0
    for state in range(len(row)):
        row[state] = lows[state]
        left -= lows[state]
    for state in order:
        if left <= 1e-8:
            break
        if state == order[0] or moves[state] > 0:
            added = min(left, highs[state] - row[state])
            row[state] += added
            left -= added


@compiled(allocates=False, error_model="numpy")
def _find_intervals(counts: Counts, rewards: Floats, lows: Floats, highs: Floats) -> None:
    n_states, n_actions = rewards.shape
    risk = _RISK / (n_states * n_actions * (3 + 3 * n_states))
    for state in range(n_states):
        for action in range(n_actions):
            n = counts.tries[state, action]
            if_unseen = _interval_end(0.0, n, risk, 1.0) if n > 0 else 1.0
            for next_state in range(n_states):
                at = (state, action, next_state)
                highs[at] = if_unseen
                if counts.moves[at] > 0:
                    seen = counts.moves[at] / n
                    highs[at] = _interval_end(seen, n, risk, 1.0)
                    lows[at] = max(_interval_end(seen, n, risk, 0.0), 0.5 ** (1 / n) if seen == 1 else 0.0)
            if n > 0:
                mean = min(counts.wins[state, action] / n, 1.0)
                bernstein = math.sqrt(2 * mean * (1 - mean) * _peeled(n, risk)) + 7 * _peeled(n, risk) / 3
                hoeffding = math.sqrt((1 + 1 / n) * math.log(math.sqrt(n + 1) / risk) / (2 * n))
                rewards[state, action] = min(1.0, mean + min(bernstein, hoeffding))


@inner()
def _peeled(n: float, risk: float) -> float:
    levels = math.log(n * _PEELING) * math.log(n * _PEELING**2) / math.log(_PEELING) ** 2
    return _PEELING * math.log(levels / risk) / n


@inner()
def _interval_end(seen: float, n: float, risk: float, towards: float) -> float:
    """The end of a probability's interval that lies `towards` 0 or 1, by bisection to 1e-4."""
    peeled = _peeled(n, risk)
    laplace = 2 * (1 + 1 / n) * math.log(2 * math.sqrt(n + 1) / risk) / n
    inside = seen
    outside = towards
    while abs(outside - inside) > 1e-4:
        middle = (inside + outside) / 2
        if _holds(middle, seen, peeled, laplace):
            inside = middle
        else:
            outside = middle
    return outside if _holds(outside, seen, peeled, laplace) else inside


@inner()
def _holds(chance: float, seen: float, peeled: float, laplace: float) -> bool:
    """Whether `chance` is within both a Bernstein and a sub-Gaussian bound of the frequency that was `seen`."""
    if chance == 0.5 or (chance > 0.5 and chance >= seen):
        proxy = chance * (1 - chance)
    else:
        proxy = (0.5 - chance) / math.log(1 / chance - 1) if 0 < chance < 1 else 0.0
    bernstein = math.sqrt(2 * chance * (1 - chance) * peeled) + peeled / 3
    return abs(chance - seen) <= min(bernstein, math.sqrt(proxy * laplace))
