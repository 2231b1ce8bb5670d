"""Compiled Bellman operators on sorted CSR rows. A pair that may not be played has the reward −inf."""

from math import frexp, ldexp
from typing import Any

import numpy as np

from del_opt._support.arrays import Floats, Ints
from del_opt._support.compiled import Light, compiled, inner

_SPLIT = 2.0**27 + 1


@compiled(light=Light(entries=10_000), reorders="data")
def advantages(indptr: Ints, indices: Ints, data: Floats, rewards: Floats, bias: Floats, stay: float) -> Floats:
    """r(x, a) + stay · (p(·|x, a)·h − h(x)), as (S, A).

    Summing differences of h keeps the digits that a large span or a heavy self-loop would cancel.
    """
    n_states, n_actions = rewards.shape
    result = np.empty((n_states, n_actions))
    for state in range(n_states):
        here = bias[state]
        for action in range(n_actions):
            pair = state * n_actions + action
            # Unsigned indices and whole rows spare the checks that would keep the loop from being vectorised.
            start = np.uint64(indptr[pair])
            stop = np.uint64(indptr[pair + 1])
            drift = 0.0
            if stop - start == n_states:
                for there in range(stop - start):
                    drift += data[start + there] * _difference(bias[there], here)
            else:
                for entry in range(start, stop):
                    drift += data[entry] * _difference(bias[np.uint64(indices[entry])], here)
            result[state, action] = rewards[state, action] + stay * drift
    return result


@inner()
def _difference(there: float, here: float) -> float:
    # Compiled apart, so that the subtraction is not moved out of the sum.
    return there - here


@compiled(light=True)
def sweep_in_place(
    indptr: Ints, indices: Ints, data: Floats, rewards: Floats, bias: Floats, leak: float, sweeps: int
) -> None:
    """Gauss-Seidel sweeps of the operator with discount 1 − leak, forwards and backwards in turn."""
    n_states, n_actions = rewards.shape
    for sweep in range(sweeps):
        forwards = sweep % 2 == 1
        for step in range(n_states):
            state = np.uint64(step if forwards else n_states - 1 - step)
            best = -np.inf
            for action in range(n_actions):
                pair = np.int64(state) * n_actions + action
                leaving = 0.0
                onward = 0.0
                for entry in range(np.uint64(indptr[pair]), np.uint64(indptr[pair + 1])):
                    there = np.uint64(indices[entry])
                    if there != state:
                        leaving += data[entry]
                        onward += data[entry] * bias[there]
                # The self-loop is solved for, as if the pair were played until it leaves.
                value = (rewards[state, action] + (1 - leak) * onward) / (leak + (1 - leak) * leaving)
                best = max(best, value)
            bias[state] = best


@compiled(light=Light(entries=10_000), reorders="data")
def move_sizes(indptr: Ints, indices: Ints, data: Floats, bias: Floats) -> tuple[Floats, Floats]:
    """For each pair, the means of |h(y) − h(x)| and of |h(y)| + |h(x)| over its moves from x to another state y.

    Rounding in p acts on the first, and rounding in h on the second.
    """
    n_states = len(bias)
    n_pairs = len(indptr) - 1
    n_actions = n_pairs // n_states
    steps = np.zeros(n_pairs)
    levels = np.zeros(n_pairs)
    for pair in range(n_pairs):
        state = np.uint64(pair // n_actions)
        start = np.uint64(indptr[pair])
        stop = np.uint64(indptr[pair + 1])
        here = bias[state]
        step = 0.0
        level = 0.0
        whole_row = stop - start == n_states
        for at in range(stop - start):
            there = at if whole_row else np.uint64(indices[start + at])
            step += data[start + at] * abs(bias[there] - here)
            level += data[start + at] * (abs(bias[there]) + abs(here)) if there != state else 0.0
        steps[pair] = step
        levels[pair] = level
    return steps, levels


@compiled(light=Light(entries=10_000), reorders="data")
def exact_drifts(indptr: Ints, indices: Ints, data: Floats, bias: Floats, steps: Floats) -> Floats:
    """p·h − h(x) for each pair, in twice the precision. Both h and the result are two rows: high and low parts.

    `steps` is the first result of `move_sizes`.
    """
    high = bias[0]
    low = bias[1]
    n_states = len(high)
    n_pairs = len(indptr) - 1
    n_actions = n_pairs // n_states
    result = np.empty((2, n_pairs))
    for pair in range(n_pairs):
        state = pair // n_actions
        start = np.uint64(indptr[pair])
        stop = np.uint64(indptr[pair + 1])
        total = 0.0
        lost = 0.0
        whole_row = stop - start == n_states
        # Multiples of this number's last digit, and together smaller than it, add up exactly in any order.
        grid = ldexp(1.5, frexp(steps[pair])[1] + 2)
        for at in range(stop - start):
            there = at if whole_row else np.uint64(indices[start + at])
            on_grid, rest = _term(data[start + at], high[there], low[there], high[state], low[state], grid)
            total += on_grid
            lost += rest
        result[0, pair] = total
        result[1, pair] = lost
    return result


@inner()
def _term(
    chance: float, high: float, low: float, from_high: float, from_low: float, grid: float
) -> tuple[float, float]:
    """chance · (a difference of two-part numbers), split at the last digit of `grid`."""
    step, lost_in_step = _two_sum(high, -from_high)
    term, lost_in_term = _two_product(chance, step)
    on_grid = (term + grid) - grid
    low_step = lost_in_step + (low - from_low)
    rest = (term - on_grid) + lost_in_term + chance * low_step
    return on_grid, rest


def two_sum(first: Any, second: Any) -> tuple[Any, Any]:
    """The rounded sum, and exactly what rounding took from it (Knuth)."""
    total = first + second
    part = total - first
    lost = (first - (total - part)) + (second - part)
    return total, lost


_two_sum = inner(inline="always")(two_sum)


@inner(inline="always")
def _two_product(first: float, second: float) -> tuple[float, float]:
    """The same for a product, from halves of 26 bits (Dekker)."""
    first_high = _SPLIT * first - (_SPLIT * first - first)
    first_low = first - first_high
    second_high = _SPLIT * second - (_SPLIT * second - second)
    second_low = second - second_high

    product = first * second
    lost = (first_high * second_high - product) + first_high * second_low + first_low * second_high
    return product, lost + first_low * second_low
