"""Compiled Bellman operators on sorted CSR rows. A pair that may not be played has the reward −inf."""

from typing import Any

import numpy as np

from del_opt.arrays import Floats, Ints
from del_opt.compiled import compiled

_SPLIT = 2.0**27 + 1


@compiled(fastmath={"reassoc"})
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
            start, stop, drift = np.uint64(indptr[pair]), np.uint64(indptr[pair + 1]), 0.0
            if stop - start == n_states:
                for there in range(stop - start):
                    drift += data[start + there] * _difference(bias[there], here)
            else:
                for entry in range(start, stop):
                    drift += data[entry] * _difference(bias[np.uint64(indices[entry])], here)
            result[state, action] = rewards[state, action] + stay * drift
    return result


@compiled()
def _difference(there: float, here: float) -> float:
    # Compiled without fastmath, so that the subtraction is not moved out of the sum.
    return there - here


@compiled()
def sweep_in_place(
    indptr: Ints, indices: Ints, data: Floats, rewards: Floats, bias: Floats, leak: float, sweeps: int
) -> None:
    """Gauss-Seidel sweeps of the operator with discount 1 − leak, forwards and backwards in turn."""
    n_states, n_actions = rewards.shape
    for sweep in range(sweeps):
        for step in range(n_states):
            state = step if sweep % 2 else n_states - 1 - step
            best = -np.inf
            for action in range(n_actions):
                pair = state * n_actions + action
                leaving = onward = 0.0
                for entry in range(indptr[pair], indptr[pair + 1]):
                    if indices[entry] != state:
                        leaving += data[entry]
                        onward += data[entry] * bias[indices[entry]]
                best = max(best, (rewards[state, action] + (1 - leak) * onward) / (leak + (1 - leak) * leaving))
            bias[state] = best


@compiled()
def move_sizes(indptr: Ints, indices: Ints, data: Floats, bias: Floats) -> tuple[Floats, Floats]:
    """For each pair, the means of |h(y) − h(x)| and of |h(y)| + |h(x)| over its moves from x to another state y.

    Rounding in p acts on the first, and rounding in h on the second.
    """
    n_pairs = len(indptr) - 1
    steps, levels = np.zeros(n_pairs), np.zeros(n_pairs)
    for pair in range(n_pairs):
        state = pair // (n_pairs // len(bias))
        here, step, level = bias[state], 0.0, 0.0
        for entry in range(np.uint64(indptr[pair]), np.uint64(indptr[pair + 1])):
            there = bias[np.uint64(indices[entry])]
            step += data[entry] * abs(there - here)
            level += data[entry] * (abs(there) + abs(here)) * (indices[entry] != state)
        steps[pair], levels[pair] = step, level
    return steps, levels


@compiled()
def exact_advantages(indptr: Ints, indices: Ints, data: Floats, rewards: Floats, gain: Floats, bias: Floats) -> Floats:
    """r − g + p·h − h(x) as (S, A), summed in twice the precision. g and h are (2,) and (2, S): high and low parts."""
    n_states, n_actions = rewards.shape
    result = np.full((n_states, n_actions), -np.inf)
    high, low = bias[0], bias[1]
    for state in range(n_states):
        for action in range(n_actions):
            if rewards[state, action] == -np.inf:
                continue
            pair = state * n_actions + action
            total, lost = _two_sum(rewards[state, action], -gain[0])
            for entry in range(np.uint64(indptr[pair]), np.uint64(indptr[pair + 1])):
                there = np.uint64(indices[entry])
                step, lost_in_step = _two_sum(high[there], -high[state])
                term, lost_in_term = _two_product(data[entry], step)
                total, lost_in_total = _two_sum(total, term)
                lost += lost_in_total + lost_in_term + data[entry] * (lost_in_step + (low[there] - low[state]))
            result[state, action] = total + (lost - gain[1])
    return result


def two_sum(first: Any, second: Any) -> tuple[Any, Any]:
    """The rounded sum, and exactly what rounding took from it (Knuth)."""
    total = first + second
    part = total - first
    return total, (first - (total - part)) + (second - part)


_two_sum = compiled(inline="always")(two_sum)


@compiled(inline="always")
def _two_product(first: float, second: float) -> tuple[float, float]:
    """The same for a product, from halves of 26 bits (Dekker)."""
    first_high, second_high = _SPLIT * first - (_SPLIT * first - first), _SPLIT * second - (_SPLIT * second - second)
    first_low, second_low = first - first_high, second - second_high
    product = first * second
    lost = (first_high * second_high - product) + first_high * second_low + first_low * second_high
    return product, lost + first_low * second_low
