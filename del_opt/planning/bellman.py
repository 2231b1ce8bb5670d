"""Compiled Bellman operators on sorted CSR rows. A pair that may not be played has the reward −inf."""

import numpy as np

from del_opt.arrays import Floats, Ints
from del_opt.compiled import compiled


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
