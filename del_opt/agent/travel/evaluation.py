"""The gain and the bias of an optimistic chain: g + h = r + P h, with h = 0 at the anchor.

What a row lacks of 1 leads to the anchor, so there is one solution. In the system, the anchor's column holds g.
A run evaluates thousands of chains to a few digits, so the loops are compiled, and start from the last solution.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, Ints, entry_rows
from del_opt._support.compiled import Light, compiled, inner
from del_opt._support.factors import LU
from del_opt.planning.elimination import gain_and_bias

_MOST_DENSE = 64  # states
_ITERATIONS = 40


class Chain(NamedTuple):
    indptr: Ints
    next_states: Ints
    chances: Floats
    rewards: Floats


def evaluate(chain: Chain, anchor: int, bias: Floats, gain: float, tolerance: float) -> float:
    """Overwrite `bias`, and return the gain. Both are also the first guess."""
    bias[anchor] = gain
    if len(bias) <= _MOST_DENSE:
        _eliminate(chain, anchor, bias)
    elif not _iterate(chain, anchor, bias, tolerance):
        bias[:] = _factorise(chain, anchor)
    gain = float(bias[anchor])
    bias[anchor] = 0
    return gain


@compiled(light=Light(seconds=1, entries=20_000), error_model="numpy")
def _eliminate(chain: Chain, anchor: int, solution: Floats) -> None:
    size = len(solution)
    moves = np.zeros((size, size))
    for state in range(size):
        lacking = 1.0
        for entry in range(chain.indptr[state], chain.indptr[state + 1]):
            moves[state, chain.next_states[entry]] += chain.chances[entry]
            lacking -= chain.chances[entry]
        moves[state, anchor] += lacking
    gain = gain_and_bias(moves, anchor, chain.rewards.copy(), solution)
    solution[anchor] = gain


@inner(fastmath={"reassoc", "contract"})
def _apply(chain: Chain, anchor: int, vector: Floats, image: Floats) -> None:
    gain = vector[anchor]
    vector[anchor] = 0
    for state in range(len(vector)):
        ahead = 0.0
        for entry in range(chain.indptr[state], chain.indptr[state + 1]):
            ahead += chain.chances[entry] * vector[chain.next_states[entry]]
        image[state] = gain + vector[state] - ahead
    vector[anchor] = gain


@inner()
def _dot(first: Floats, second: Floats) -> float:
    """BLAS rounds according to its number of threads, and a run must not depend on the number of workers."""
    total = 0.0
    for place in range(len(first)):
        total += first[place] * second[place]
    return total


@compiled(error_model="numpy")
def _iterate(chain: Chain, anchor: int, solution: Floats, tolerance: float) -> bool:
    """BiCGSTAB, and whether it got there. It does where the chain mixes fast, which is where factors would be dense."""
    size = len(solution)
    work = np.zeros((5, size))
    residual = work[0]
    shadow = work[1]
    direction = work[2]
    image = work[3]
    turned = work[4]
    _apply(chain, anchor, solution, image)
    for state in range(size):
        residual[state] = shadow[state] = direction[state] = chain.rewards[state] - image[state]
    overlap = _dot(shadow, residual)
    for _ in range(_ITERATIONS):
        if not _dot(residual, residual) > tolerance**2:
            break
        _apply(chain, anchor, direction, image)
        step = overlap / _dot(shadow, image)
        for state in range(size):
            residual[state] -= step * image[state]
        _apply(chain, anchor, residual, turned)
        smoothing = _dot(turned, residual) / max(_dot(turned, turned), 1e-300)
        for state in range(size):
            solution[state] += step * direction[state] + smoothing * residual[state]
            residual[state] -= smoothing * turned[state]
        previous = overlap
        overlap = _dot(shadow, residual)
        carried = overlap / previous * step / smoothing
        for state in range(size):
            direction[state] = residual[state] + carried * (direction[state] - smoothing * image[state])

    _apply(chain, anchor, solution, image)
    for state in range(size):
        residual[state] = chain.rewards[state] - image[state]
    return _dot(residual, residual) <= 4 * tolerance**2


def _factorise(chain: Chain, anchor: int) -> Floats:
    states = np.arange(len(chain.rewards))
    used = chain.indptr[-1]
    rows = np.concatenate([entry_rows(chain.indptr), states])
    columns = np.concatenate([chain.next_states[:used], states])
    entries = np.concatenate([-chain.chances[:used], np.ones(len(states))]) * (columns != anchor)
    places = (np.concatenate([rows, states]), np.concatenate([columns, np.full(len(states), anchor)]))
    system = sparse.csc_array((np.concatenate([entries, np.ones(len(states))]), places))
    return LU(system).solve(chain.rewards)
