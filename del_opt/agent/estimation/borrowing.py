"""Samples that a pair borrows from nearby pairs, to lower its upper confidence bound.

A sample of the pair i bounds the pair j from above once the distance ℓ(i, j) is added to it. Any weighted mean of such
samples gives a bound on j: its value, plus the mean distance, plus √(2γ) standard errors. That bound is least for

    weight(i) ∝ (v − u(i) − ℓ(i, j))₊,

which are also the multipliers of the envelope's row for lifting j to the level v. A pair may always use its own
samples alone, so knowing the distances never widens a bound, and distances that say nothing change nothing.

A lender whose u(i) + ℓ(i, j) is below the pair's own estimate has been unlucky, or the pair has been lucky. Its samples
then weigh as much as the pair's own and no more, as in the most likely member of the structure.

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

_ROUNDS = 12
_SETTLED = 0.98  # β is taken as found once a round leaves this share of it.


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


class _Loans(NamedTuple):
    """The weights of one half, as sparse rows. While a pair's row is sought, it has its lenders' ranks and heights."""

    indptr: Ints
    lenders: Ints
    weights: Floats
    distances: Floats
    """Each pair's mean distance to its lenders."""

    @classmethod
    def none(cls, n_pairs: int) -> "_Loans":
        room = n_pairs**2  # Memory that is not touched costs nothing.
        return cls(np.zeros(n_pairs + 1, np.int64), np.empty(room, np.int64), np.empty(room), np.zeros(n_pairs))

    def matrix(self) -> sparse.csr_array:
        used = self.indptr[-1]
        shape = (len(self.distances), len(self.distances))
        return sparse.csr_array((self.weights[:used], self.lenders[:used], self.indptr), shape=shape)


class Borrowed(NamedTuple):
    stats: Statistics
    """Each pair's samples, with those that it borrows."""
    bonuses: Floats
    """What the distance to the lenders could add to its value, in units of reward."""
    nearby: Floats
    """How many samples stand behind its smoothed value, as (S, A)."""
    weights: sparse.csr_array
    """What a sample of each pair adds to each pair's count."""

    def turns(self, actions: Ints) -> Floats:
        """How often each pair is played before its count doubles, if every state plays its action in turn."""
        counts = self.stats.counts
        is_played = np.arange(counts.shape[1]) == actions[:, None]
        return counts / np.maximum(self.weights @ is_played.ravel(), 1).reshape(counts.shape)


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

        loans = _Loans.none(len(counts)), _Loans.none(len(counts))
        if not _find_loans(of_rewards, of_moves, evidence, *loans):
            return None

        by_rewards, by_moves = (each.matrix() for each in loans)
        sizes = np.where(learns, by_rewards @ counts, by_moves @ shared.counts.ravel())
        sums = np.where(learns, by_rewards @ own.reward_sums.ravel(), sizes * np.nan_to_num(known.means))
        room = model.high - sums / np.where(sizes > 0, sizes, 1)
        bonuses = np.minimum(width * loans[0].distances, np.maximum(room, 0)) + span * loans[1].distances
        shape = own.counts.shape
        samples = Samples(sizes.reshape(shape), sums.reshape(shape), by_moves @ moves)
        nearby = np.where(learns, of_rewards.sizes, of_moves.sizes)
        return Borrowed(
            samples.as_statistics(), bonuses, nearby.reshape(shape), by_rewards if learns.any() else by_moves
        )


def _half(
    neighbours: Neighbours, counts: Floats, sums: Floats, squares: Floats, is_learnt: Bools, unit: float
) -> _Half:
    smoothed = pooled(Samples(counts.round().astype(np.int64)[:, None], sums[:, None], squares[:, None]), neighbours)
    sizes, sums, squares = (np.asarray(table, np.float64).ravel() for table in smoothed)
    # One fair coin is thrown in, so that no variance is 0.
    variances = (squares + 0.5) / (sizes + 1) - np.square((sums + 0.5) / (sizes + 1))
    return _Half(*neighbours, counts, sums / np.maximum(sizes, 1e-300), variances, sizes, is_learnt, unit, 1.0)


@compiled(light=True, allocates=False, error_model="numpy")
def _find_loans(of_rewards: _Half, of_moves: _Half, evidence: Floats, rewards: _Loans, moves: _Loans) -> bool:
    """Fill in the loans, and return whether any pair borrows.

    The bound is min over β of β V / 2 + γ / β, for the variance V. So alternate between the weights and β. It starts
    with every lender, where V is least. Then β and the levels only fall, and a lender that is dropped never returns.
    """
    borrows = False
    for pair in range(len(evidence)):
        of_reward = _list_lenders(of_rewards, pair, rewards)
        of_move = _list_lenders(of_moves, pair, moves)
        reward_level = move_level = np.inf
        if 0 < of_reward + of_move < np.inf:  # If no sample tells of one half, the pair must be tried anyway.
            tilt = np.inf
            for _ in range(_ROUNDS):
                last_tilt = tilt
                tilt = math.sqrt(2 * evidence[pair] / (of_reward + of_move))
                if tilt >= _SETTLED * last_tilt:
                    break
                reward_level, of_reward = _level(of_rewards, pair, tilt, rewards)
                move_level, of_move = _level(of_moves, pair, tilt, moves)
        borrows |= _write_weights(of_rewards, pair, reward_level, rewards)
        borrows |= _write_weights(of_moves, pair, move_level, moves)
    return borrows


@inner()
def _list_lenders(half: _Half, pair: int, loans: _Loans) -> float:
    """Start the pair's row with all that can lend, and their heights u(i) + ℓ(i, j). Returns the least variance.

    A lender at the top bounds nothing. But an untried pair takes it, or it could not borrow its other half either.
    """
    end = loans.indptr[pair]
    count = 0.0
    for rank in range(len(half.counts) if half.is_learnt[pair] else 0):
        distance = half.distances[pair, rank]
        if distance >= 1:
            break
        lender = half.lenders[pair, rank]
        height = max(half.values[lender] + distance, half.values[pair])
        if half.counts[lender] > 0 and (height < half.top or distance == 0 or half.counts[pair] == 0):
            loans.lenders[end] = rank
            loans.weights[end] = height
            count += half.counts[lender]
            end += 1
    loans.indptr[pair + 1] = end
    if not half.is_learnt[pair]:
        return 0.0
    return np.square(half.unit) * half.variances[pair] / count if count else np.inf


@inner()
def _level(half: _Half, pair: int, tilt: float, loans: _Loans) -> tuple[float, float]:
    """The level v for β = `tilt`, and the variance there. The lenders above it leave the row.

    It solves Σ N (v − height)₊ = β σ², by Newton's method from above.
    """
    if not half.is_learnt[pair]:
        return np.inf, 0.0
    start = loans.indptr[pair]
    wanted = tilt * half.unit * half.variances[pair]
    level = np.inf
    while True:
        end = start
        count = 0.0
        total = wanted
        squares = 0.0
        for place in range(start, loans.indptr[pair + 1]):
            height = loans.weights[place]
            if height < level:
                lent = half.counts[half.lenders[pair, loans.lenders[place]]]
                count += lent
                total += lent * height
                squares += lent * np.square(level - height)
                loans.lenders[end] = loans.lenders[place]
                loans.weights[end] = height
                end += 1
        if end == start:  # The level was lost in rounding.
            return np.inf, np.inf
        if end == loans.indptr[pair + 1] and level < np.inf:
            return level, np.square(half.unit / wanted) * half.variances[pair] * squares
        loans.indptr[pair + 1] = end
        level = total / count


@inner()
def _write_weights(half: _Half, pair: int, level: float, loans: _Loans) -> bool:
    """Turn the heights into weights, scaled to the effective count. Returns whether another pair lends.

    With no `level`, the pair has its own samples alone.
    """
    start = loans.indptr[pair]
    end = loans.indptr[pair + 1]
    if level == np.inf:
        loans.lenders[start] = pair
        loans.weights[start] = 1.0
        loans.indptr[pair + 1] = start + 1
        return False

    first = 0.0
    second = 0.0
    distance = 0.0
    for place in range(start, end):
        rank = loans.lenders[place]
        lender = loans.lenders[place] = half.lenders[pair, rank]
        weight = level - loans.weights[place]
        first += half.counts[lender] * weight
        second += half.counts[lender] * np.square(weight)
        distance += half.counts[lender] * weight * half.distances[pair, rank]
    for place in range(start, end):
        loans.weights[place] = (level - loans.weights[place]) * first / second
    loans.distances[pair] = distance / first
    return end > start + 1 or loans.lenders[start] != pair
