"""The optimistic law of one pair: the inner maximum of extended value iteration.

Given a bias w, it has the greatest value u = r + p·w among the laws with N KL ≤ γ_t from the empirical one. So u stays
below g + w(x) exactly when the pair meets the lower bound's constraint N K_inf ≥ γ_t for that level.

Rewards are measured from the bottom of the reward model's range, in units of its scale.
"""

from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Floats, Ints
from del_opt._support.compiled import inner
from del_opt.agent.estimation.counts import END, Statistics
from del_opt.agent.estimation.known_entries import KnownEntries
from del_opt.agent.travel.confidence import (
    Confidence,
    exit_probability,
    jump_share,
    prior_weight,
    reset_probability,
    threshold,
)
from del_opt.agent.travel.kl_ball import lift_at, maximise_in_ball

NOWHERE = -1


class Row(NamedTuple):
    """A buffer for one pair's law. If the chances sum to less than 1, the rest leads to the state with bias 0."""

    states: Ints
    chances: Floats
    shortfalls: Floats
    """How far each outcome's value is below the best that the pair could have."""


@inner()
def _visits(stats: Statistics, state: int) -> float:
    visits = 0.0
    for action in range(stats.counts.shape[1]):
        visits += stats.counts[state, action]
    return visits


@inner()
def optimistic_law(
    stats: Statistics,
    known: KnownEntries,
    confidence: Confidence,
    bias: Floats,
    best_successors: Ints,
    pair: int,
    row: Row,
) -> tuple[float, float, int]:
    """Write the pair's optimistic transitions into `row`. Returns its value, its reward and the row's length.

    `best_successors` has, for each pair, the visited and the unvisited state of greatest bias that it may lead to.
    """
    state, action = divmod(pair, stats.counts.shape[1])
    count = stats.counts[state, action]
    reward, size = _learnt_part(stats, known, confidence, bias, best_successors[pair], pair, row)
    for place in range(size):
        row.chances[place] *= known.free_mass[pair]
    for entry in range(known.indptr[pair], known.indptr[pair + 1]):
        row.states[size] = known.next_states[entry]
        row.chances[size] = known.chances[entry]
        size += 1

    effective_counts = known.effective_counts[pair] if known.effective_counts[pair] and _visits(stats, state) else 0.0
    kept = 1 - reset_probability(confidence, max(count, effective_counts))
    reward += known.bonuses[pair] / confidence.scale
    value = reward
    for place in range(size):
        row.chances[place] *= kept
        value += row.chances[place] * bias[row.states[place]]
    return value, reward, size


@inner()
def tilted_value(
    stats: Statistics,
    known: KnownEntries,
    confidence: Confidence,
    bias: Floats,
    top: int,
    pair: int,
    multiplier: float,
    row: Row,
) -> tuple[float, float, float]:
    """The pair's u once its empirical law is tilted by `multiplier`, the N KL that this spends, and that cost's slope.

    `top` is the state of greatest bias that it may lead to. An untried pair is at its best for nothing.
    """
    state, action = divmod(pair, stats.counts.shape[1])
    count = stats.counts[state, action]
    learns_reward = np.isnan(known.means[pair])
    if learns_reward and count == 0:
        value = confidence.top_reward
    else:
        value = stats.reward_sums[state, action] / count if learns_reward else known.means[pair]
        value = (value - confidence.low) / confidence.scale
    as_one = _moves_as_one(known, confidence, pair)
    mean = value if learns_reward and count > 0 and not as_one else np.nan
    for entry in range(known.indptr[pair], known.indptr[pair + 1]):
        value += known.chances[entry] * bias[known.next_states[entry]]

    size, moves = _empirical_law(stats, known, confidence, pair, as_one, row)
    mass = known.free_mass[pair]
    if top == NOWHERE:
        top = row.states[0] if size else state
    ceiling = bias[top]
    for place in range(size):
        ceiling = max(ceiling, bias[row.states[place]])
    value += mass * ceiling
    for place in range(size):
        row.shortfalls[place] += ceiling - bias[row.states[place]]
        value -= mass * row.chances[place] * (ceiling - bias[row.states[place]])
    chances = row.chances[:size]
    lift, cost, slope = lift_at(multiplier, mean, count, confidence.is_normal, chances, row.shortfalls, moves, mass)
    return value + lift, cost, slope


@inner()
def _moves_as_one(known: KnownEntries, confidence: Confidence, pair: int) -> bool:
    """A joint law moves as a whole. Otherwise the reward has a law of its own."""
    return confidence.is_joint and np.isnan(known.means[pair]) and known.free_mass[pair] > 1 - 1e-9


@inner()
def _learnt_part(
    stats: Statistics,
    known: KnownEntries,
    confidence: Confidence,
    bias: Floats,
    best_successors: Ints,
    pair: int,
    row: Row,
) -> tuple[float, int]:
    """Write the optimistic law of the unknown moves into `row`. Returns the optimistic reward and the law's length."""
    state, action = divmod(pair, stats.counts.shape[1])
    count = stats.counts[state, action]
    is_optimistic = confidence.is_optimistic
    learns_reward = np.isnan(known.means[pair])
    if not learns_reward:
        reward = (known.means[pair] - confidence.low) / confidence.scale
    elif count == 0:
        reward = confidence.top_reward if is_optimistic else -confidence.horizon
    else:
        reward = (stats.reward_sums[state, action] / count - confidence.low) / confidence.scale

    as_one = _moves_as_one(known, confidence, pair)
    size, moves = _empirical_law(stats, known, confidence, pair, as_one, row)
    if count > 0 and is_optimistic:
        share = prior_weight(confidence, count) if learns_reward else 0.0
        if as_one:
            reward, size = _tilted(stats, known, confidence, bias, best_successors[0], pair, np.nan, size, moves, row)
            reward += share * (confidence.top_reward - reward)
        else:
            reward += share * (confidence.top_reward - reward)
            mean = reward if learns_reward else np.nan
            tilted, size = _tilted(stats, known, confidence, bias, best_successors[0], pair, mean, size, moves, row)
            reward = tilted if learns_reward else reward

    if known.free_mass[pair] == 0:
        return reward, 0
    if size == 0:
        row.states[0] = _untried_successor(bias, best_successors, is_optimistic)
        row.chances[0] = 1.0
        return reward, 1
    if confidence.rare_exits and best_successors[1] != NOWHERE:
        size = _with_exit(bias, best_successors[1], exit_probability(confidence, moves), size, row)
    return reward, size


@inner()
def _untried_successor(bias: Floats, best_successors: Ints, is_optimistic: bool) -> int:
    """Where a pair with no samples is taken to lead: to the best visited state or, with optimism, the best of all."""
    if best_successors[0] == NOWHERE or best_successors[1] == NOWHERE:
        return max(best_successors[0], best_successors[1])
    return (
        best_successors[1]
        if is_optimistic and bias[best_successors[1]] > bias[best_successors[0]]
        else best_successors[0]
    )


@inner()
def _with_exit(bias: Floats, unseen: int, chance: float, size: int, row: Row) -> int:
    """Give the `unseen` state this chance in the row, if that raises the pair's value. Returns the new length."""
    ahead = 0.0
    for place in range(size):
        ahead += row.chances[place] * bias[row.states[place]]
    if bias[unseen] <= ahead:
        return size
    for place in range(size):
        row.chances[place] *= 1 - chance
    row.states[size] = unseen
    row.chances[size] = chance
    return size + 1


@inner()
def _empirical_law(
    stats: Statistics, known: KnownEntries, confidence: Confidence, pair: int, as_one: bool, row: Row
) -> tuple[int, float]:
    """Write the empirical law of the unknown moves into `row`. Returns its length and its number of samples.

    If rewards and moves change `as_one`, each shortfall starts at the distance of the outcome's reward from the top.
    """
    if known.free_mass[pair] == 0:
        return 0, 0.0
    seen = stats.outcomes
    size = 0
    moves = 0.0
    entry = stats.first[pair]
    while entry != END:
        is_known = False
        for place in range(known.indptr[pair], known.indptr[pair + 1]):
            is_known |= known.next_states[place] == seen.next_states[entry]
        if not is_known:
            row.states[size] = seen.next_states[entry]
            row.chances[size] = seen.weights[entry]
            row.shortfalls[size] = 1 - (seen.rewards[entry] - confidence.low) / confidence.scale if as_one else 0.0
            moves += seen.weights[entry]
            size += 1
        entry = stats.links[entry]
    for place in range(size):
        row.chances[place] /= moves
    return size, moves


@inner()
def _best_neighbour(stats: Statistics, bias: Floats, state: int, near: int, top: int) -> int:
    """The best state, from `near` up to `top`, to which any action has led from here. An unseen move may go there."""
    n_actions = stats.counts.shape[1]
    for pair in range(state * n_actions, (state + 1) * n_actions):
        entry = stats.first[pair]
        while entry != END:
            if bias[near] < bias[stats.outcomes.next_states[entry]] <= bias[top]:
                near = stats.outcomes.next_states[entry]
            entry = stats.links[entry]
    return near


@inner()
def _tilted(
    stats: Statistics,
    known: KnownEntries,
    confidence: Confidence,
    bias: Floats,
    top: int,
    pair: int,
    mean: float,
    size: int,
    moves: float,
    row: Row,
) -> tuple[float, int]:
    """Move the law in `row`, and a reward with this `mean` unless that is NaN, to the best point of their KL ball.

    Returns the new mean, which for NaN is that of the rewards in the row, and the row's new length.
    """
    state, action = divmod(pair, stats.counts.shape[1])
    count = stats.counts[state, action]
    visits = _visits(stats, state)
    staying = 0.0
    near = state if known.may_stay[pair] or size == 0 else row.states[0]
    for place in range(size):
        staying += row.chances[place] * (row.states[place] == state)
        if bias[row.states[place]] > bias[near]:
            near = row.states[place]
    for entry in range(known.indptr[pair], known.indptr[pair + 1]):
        staying += known.chances[entry] * (known.next_states[entry] == state)

    if top == NOWHERE or bias[top] < bias[near]:
        top = near
    if bias[near] < bias[top]:
        near = _best_neighbour(stats, bias, state, near, top)
    # With borrowed samples, the reward can rest on more of them than the moves do.
    tries = min(count, moves / known.free_mass[pair]) if size else count
    far = 1.0 if confidence.radii[pair] else jump_share(confidence, tries, visits)
    ceiling = bias[near] + far * (bias[top] - bias[near])

    rooms = row.shortfalls[size : 2 * size]
    for place in range(size):
        rooms[place] = row.shortfalls[place]
        row.shortfalls[place] += ceiling - bias[row.states[place]]
    budget = threshold(confidence, tries, visits, min(staying, 1.0), stats.reward_sums[state, action] / count)
    new_mean = maximise_in_ball(
        max(budget, confidence.radii[pair]),
        mean,
        count,
        confidence.is_normal,
        row.chances[:size],
        row.shortfalls[:size],
        moves,
        known.free_mass[pair],
    )
    if size == 0:
        return new_mean, 0

    missing = 1.0
    paid = 1.0
    for place in range(size):
        missing -= row.chances[place]
        paid -= row.chances[place] * rooms[place]
    if missing > 1e-12:
        row.states[size] = top
        row.chances[size] = missing * far
        row.states[size + 1] = near
        row.chances[size + 1] = missing * (1 - far)
        size += 2
    return (paid if np.isnan(mean) else new_mean), size
