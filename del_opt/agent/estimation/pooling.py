"""Estimates that borrow the samples of nearby pairs.

Pair i gives each sample of pair k the weight (1 − ℓ(i, k) / λ)₊, where λ solves

    Σ_k N(k) ℓ(i, k) (λ − ℓ(i, k))₊ = σ².

Of all weighted means, this has the least worst-case squared error over Lipschitz functions, for samples of
variance σ². A pair at distance ℓ lends at most σ² / ℓ² samples, so a pair's own samples win in the end.
"""

from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Floats, Ints
from del_opt._support.compiled import compiled
from del_opt.agent.estimation.samples import Samples

_VARIANCE = 0.25  # of a fair coin


class Neighbours(NamedTuple):
    """For each pair, all pairs from the nearest to the farthest, and how far they are."""

    pairs: Ints
    distances: Floats

    @classmethod
    def sorted_by(cls, distances: Floats) -> "Neighbours":
        order = np.argsort(distances, axis=1, kind="stable")
        return cls(order, np.take_along_axis(distances, order, axis=1))


def pooled(samples: Samples, neighbours: Neighbours) -> Samples:
    """`samples` with what each pair borrows added. Pairs at a distance of 1 or more lend nothing."""
    counts, reward_sums, moves = samples
    sizes, sums, rows = _pool(counts.ravel(), reward_sums.ravel(), moves, *neighbours, _VARIANCE)
    return Samples(sizes.reshape(counts.shape), sums.reshape(counts.shape), rows)


@compiled(light=True)
def _pool(
    counts: Ints, reward_sums: Floats, moves: Floats, pairs: Ints, distances: Floats, variance: float
) -> tuple[Floats, Floats, Floats]:
    sizes = np.zeros(len(counts))
    sums = np.zeros(len(counts))
    rows = np.zeros_like(moves)
    for pair in range(len(counts)):
        reach = 1.0
        first_moment = 0.0
        second_moment = variance
        lenders = 0
        while lenders < len(counts) and distances[pair, lenders] < reach:
            distance = distances[pair, lenders]
            count = counts[pairs[pair, lenders]]
            first_moment += count * distance
            second_moment += count * np.square(distance)
            if first_moment > 0:
                reach = min(1.0, second_moment / first_moment)
            lenders += 1
        for rank in range(lenders):
            lender = pairs[pair, rank]
            weight = 1 - distances[pair, rank] / reach
            if counts[lender] > 0:
                sizes[pair] += weight * counts[lender]
                sums[pair] += weight * reward_sums[lender]
                for state in range(moves.shape[1]):
                    rows[pair, state] += weight * moves[lender, state]
    return sizes, sums, rows
