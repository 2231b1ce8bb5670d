"""Samples that a pair borrows from nearby pairs, to lower its upper confidence bound.

A sample of the pair i bounds the pair j from above once the distance ℓ(i, j) is added to it. Any weighted mean of such
samples gives a bound on j: its value, plus the mean distance, plus √(2γ) standard errors. That bound is least for

    weight(i) ∝ (v − u(i) − ℓ(i, j))₊,

which are also the multipliers of the envelope's row for lifting j to the level v. A pair may always use its own
samples alone, so knowing the distances never widens a bound, and distances that say nothing change nothing.

Rewards and moves have their own distances, and so their own weights.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Bools, Floats, Ints
from del_opt._support.compiled import compiled, inner
from del_opt.agent.estimation.counts import Statistics
from del_opt.agent.estimation.known_entries import KnownEntries
from del_opt.agent.estimation.pooling import Neighbours, pooled
from del_opt.agent.estimation.samples import Samples
from del_opt.model.rewards import RewardModel

_ROUNDS = 7


class _Half(NamedTuple):
    """The reward's part of each pair's value u, or the move's. Values and distances are in multiples of `unit`."""

    lenders: Ints
    distances: Floats
    counts: Floats
    values: Floats
    """Smoothed. With raw means, a pair would borrow from just those neighbours that were unlucky."""
    variances: Floats
    sizes: Floats
    """How many samples stand behind those two."""
    is_learnt: Bools
    unit: float
    top: float
    """No value is above it."""


class Borrowed(NamedTuple):
    stats: Statistics
    """Each pair's samples, with those that it borrows."""
    bonuses: Floats
    """What the distance to the lenders could add to its value, in units of reward."""
    nearby: Floats
    """How many samples stand behind its smoothed value, as (S, A)."""


class Borrowing(NamedTuple):
    """The pairs by their distance in rewards, and in moves."""

    by_rewards: Neighbours
    by_moves: Neighbours

    def smoothed(self, own: Statistics, shared: Statistics) -> Statistics:
        """The samples behind the best estimates, which are not those behind the least bounds."""
        of_rewards = pooled(Samples.of(own), self.by_rewards)
        return of_rewards._replace(moves=pooled(Samples.of(shared), self.by_moves).moves).as_statistics()

    def borrowed(
        self,
        own: Statistics,
        shared: Statistics,
        known: KnownEntries,
        model: RewardModel,
        bias: Floats,
        evidence: Floats,
    ) -> Borrowed | None:
        """The samples behind the least bounds at this `evidence`; None if no pair borrows.

        Rewards come from the pairs' `own` samples, and moves from the `shared` ones. `bias` is in units of reward.
        """
        width = model.sample_width
        low = model.low if model.bounded else 0.0
        counts = own.counts.ravel()
        paid = (own.reward_sums.ravel() - low * counts) / width
        # The second moment is that of a coin. A normal reward is as noisy as a fair one.
        learns = np.isnan(known.means) & known.available
        of_rewards = _half(self.by_rewards, counts, paid, paid, learns, width)
        if not model.bounded:
            of_rewards = of_rewards._replace(variances=np.full(len(counts), 0.25), top=np.inf)

        moves = shared.moves()
        span = max(float(np.ptp(bias)), 1e-6 * width)
        heights = (bias - bias.min()) / span
        moments = ((moves * heights).sum(axis=1), (moves * np.square(heights)).sum(axis=1))
        of_moves = _half(self.by_moves, moves.sum(axis=1), *moments, (known.free_mass > 0) & known.available, span)

        weights = np.zeros((2, len(counts), len(counts)))
        distances = np.zeros((2, len(counts)))
        _find_weights(of_rewards, of_moves, evidence, weights, distances)
        if np.count_nonzero(weights) == np.count_nonzero(weights.diagonal(axis1=1, axis2=2)):
            return None

        by_rewards, by_moves = map(sparse.csr_array, weights)
        sizes = np.where(learns, by_rewards @ counts, by_moves @ shared.counts.ravel())
        sums = np.where(learns, by_rewards @ own.reward_sums.ravel(), sizes * np.nan_to_num(known.means))
        room = model.high - sums / np.where(sizes > 0, sizes, 1)
        bonuses = np.minimum(width * distances[0], np.maximum(room, 0)) + span * distances[1]
        shape = own.counts.shape
        samples = Samples(sizes.reshape(shape), sums.reshape(shape), by_moves @ moves)
        nearby = np.where(learns, of_rewards.sizes, of_moves.sizes)
        return Borrowed(samples.as_statistics(), bonuses, nearby.reshape(shape))


def _half(
    neighbours: Neighbours, counts: Floats, sums: Floats, squares: Floats, is_learnt: Bools, unit: float
) -> _Half:
    smoothed = pooled(Samples(counts.round().astype(np.int64)[:, None], sums[:, None], squares[:, None]), neighbours)
    sizes, sums, squares = (np.asarray(table, np.float64).ravel() for table in smoothed)
    # One fair coin is thrown in, so that no variance is 0.
    variances = (squares + 0.5) / (sizes + 1) - np.square((sums + 0.5) / (sizes + 1))
    return _Half(*neighbours, counts, sums / np.maximum(sizes, 1e-300), variances, sizes, is_learnt, unit, 1.0)


@compiled(light=True, error_model="numpy")
def _find_weights(of_rewards: _Half, of_moves: _Half, evidence: Floats, weights: Floats, distances: Floats) -> None:
    """The bound is min over β of β V / 2 + γ / β, for the variance V. So alternate between the weights and β."""
    for pair in range(len(evidence)):
        tilt = 1e-9 / (of_rewards.unit + of_moves.unit)
        variance = 0.0
        for _ in range(_ROUNDS):
            of_reward, distances[0, pair] = _lend(of_rewards, pair, tilt, weights[0, pair])
            of_move, distances[1, pair] = _lend(of_moves, pair, tilt, weights[1, pair])
            variance = of_reward + of_move
            if not 0 < variance < np.inf:
                break
            tilt = math.sqrt(2 * evidence[pair] / variance)
        if variance == np.inf:  # No sample tells of one half, so the pair must be tried anyway.
            for half in range(2):
                distances[half, pair] = 0.0
                for lender in range(len(evidence)):
                    weights[half, pair, lender] = 1.0 if lender == pair else 0.0


@inner()
def _height(half: _Half, pair: int, rank: int) -> float:
    """u(i) + ℓ(i, j) for the lender of this rank, or inf if it has nothing to lend."""
    lender = half.lenders[pair, rank]
    height = half.values[lender] + half.distances[pair, rank]
    is_useful = height < half.top or half.distances[pair, rank] == 0
    return height if is_useful and half.counts[lender] > 0 else np.inf


@inner()
def _lend(half: _Half, pair: int, tilt: float, weights: Floats) -> tuple[float, float]:
    """Write the weights for β = `tilt`, scaled to the effective count. Returns the variance and mean distance."""
    if not half.is_learnt[pair]:
        weights[pair] = 1.0
        return 0.0, 0.0
    n_lenders = 0
    while n_lenders < len(weights) and half.distances[pair, n_lenders] < 1:
        n_lenders += 1

    # The level solves Σ N (v − height)₊ = β σ², by Newton's method from above.
    wanted = tilt * half.unit * half.variances[pair]
    level = np.inf
    while True:
        count = 0.0
        total = wanted
        for rank in range(n_lenders):
            height = _height(half, pair, rank)
            if height < level:
                count += half.counts[half.lenders[pair, rank]]
                total += half.counts[half.lenders[pair, rank]] * height
        if count == 0:
            return np.inf, 0.0
        if not total / count < level:
            break
        level = total / count

    first = 0.0
    second = 0.0
    distance = 0.0
    for rank in range(n_lenders):
        lender = half.lenders[pair, rank]
        weights[lender] = max(level - _height(half, pair, rank), 0.0)
        first += half.counts[lender] * weights[lender]
        second += half.counts[lender] * np.square(weights[lender])
        distance += half.counts[lender] * weights[lender] * half.distances[pair, rank]
    for rank in range(n_lenders):
        weights[half.lenders[pair, rank]] *= first / second
    return np.square(half.unit) * half.variances[pair] * second / np.square(first), distance / first
