"""Gaps to nearly the last digit, by iterative refinement of the whole optimality equation.

Taking g and the steps of h off the rewards gives an MDP with the same gaps, whose own gain and bias are the
errors of g and h. Its rewards are summed in twice the precision, so solving it gains digits each time.
"""

from dataclasses import dataclass

import numpy as np

from del_opt._support.arrays import Bools, Floats, Ints
from del_opt.model.validation import FLOAT64
from del_opt.planning.bellman import exact_drifts, move_sizes, two_sum
from del_opt.planning.policy_iteration import PolicyIteration

_MOST_ROUNDS = 8
_SETTLED = 1e-11  # of a gap


@dataclass(frozen=True, eq=False)
class Refined:
    """The tables are (S, A)."""

    gain: float
    heights: Floats
    """h, with 0 at a typical state of optimal play, so that a far lower state costs the others no digits."""
    policy: Ints
    recurrent: Bools
    """The closed classes of `policy`."""
    values: Floats
    """r − g + p·h − h(x), which is −δ; −inf at unavailable pairs."""
    steps: Floats
    """The mean of |h(y) − h(x)|."""
    last_digits: Floats
    """What the last digits of the rewards, probabilities and heights that it meets can do to a gap."""
    last_change: Floats
    """A bound on what the last round did to a gap, which is more than the error that it left."""


def refined(
    iteration: PolicyIteration, rewards: Floats, gain: float, bias: Floats, policy: Ints, negligible: float
) -> Refined:
    """Improve a solution of the MDP with these `rewards`. Differences below `negligible` count for nothing."""
    kernel = iteration.kernel
    states = iteration.states
    rows = kernel.indptr, kernel.indices, kernel.data
    available = np.isfinite(rewards)
    paid = np.where(available, rewards, 0)

    def sizes(bias: Floats) -> list[Floats]:
        return [table.reshape(rewards.shape) for table in move_sizes(*rows, bias)]

    def with_optimal_pair(table: Floats) -> Floats:
        """A gap is the difference of two pairs' values."""
        return table + table[states, policy][:, None]

    gains = np.array([gain, 0.0])
    biases = np.array([bias, np.zeros_like(bias)])
    for _ in range(_MOST_ROUNDS):
        biases = _plus(biases, -biases[0, _typical_state(iteration, policy, biases[0])])
        steps, levels = sizes(biases[0])
        # Improvements below the input's last digit would only lead from one tied policy to another.
        resolution = FLOAT64 * (np.abs(paid - gains[0]) + steps)[states, policy] + negligible
        drifts = exact_drifts(*rows, biases, steps.ravel()).reshape(2, *rewards.shape)
        surplus, lost_in_surplus = two_sum(paid, -gains[0])
        residuals, lost_in_sum = two_sum(surplus, drifts[0])
        residuals += (lost_in_surplus + lost_in_sum) + (drifts[1] - gains[1])
        iteration.reshape(np.where(available, residuals, -np.inf), resolution)
        gain_step, bias_step, policy = iteration.finish(policy, biases[0])
        gains = _plus(gains, gain_step)
        biases = _plus(biases, bias_step)
        values = iteration.advantages(bias_step) - gain_step
        last_digits = with_optimal_pair(FLOAT64 * (np.abs(paid) + 2 * steps + 2 * levels) + negligible)
        last_change = with_optimal_pair(sizes(bias_step)[0])
        last_change[states, policy] = 0
        # A policy that is not greedy leaves an error too.
        last_change += np.maximum(values.max(axis=1) - values[states, policy] - 2 * resolution, 0)[:, None]
        if (last_change <= np.maximum(last_digits, _SETTLED * np.abs(values))).all():
            break
    recurrent = iteration.chain_of(policy).classes >= 0
    return Refined(float(gains[0]), biases[0], policy, recurrent, values, steps, last_digits, last_change)


def _plus(parts: Floats, step: Floats | float) -> Floats:
    """Add to numbers that are kept as high and low parts."""
    high, lost = two_sum(parts[0], step)
    return np.array(two_sum(high, lost + parts[1]))


def _typical_state(iteration: PolicyIteration, policy: Ints, bias: Floats) -> int:
    """The state of median h, one step after a uniform start in the policy's closed classes."""
    chain = iteration.chain_of(policy)
    order = np.argsort(-bias)
    moves = chain.moves.data * np.repeat(chain.classes >= 0, np.diff(chain.moves.indptr))
    chances = np.bincount(chain.moves.indices, moves, len(bias))[order].cumsum()
    return int(order[np.searchsorted(chances, 0.4987 * chances[-1])])  # off 1/2, where rounding would choose
