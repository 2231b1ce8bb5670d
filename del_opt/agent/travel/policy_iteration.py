"""Extended policy iteration: the gain g and the bias w of the best MDP that the samples do not rule out.

    g + w(x) = max_a max { r′ + p′·w : N(x, a) KL ≤ γ_t }

While every pair has enough samples, the policy is that of the estimate. Otherwise it leads to the pairs that lack
samples by the cheapest route. It leaves out any pair that costs more to reach than it could gain.
"""

from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Floats, Ints
from del_opt._support.compiled import compiled, inner
from del_opt.agent.estimation.counts import SHORT_RUN, Statistics
from del_opt.agent.estimation.known_entries import KnownEntries
from del_opt.agent.travel.confidence import Confidence
from del_opt.agent.travel.evaluation import Chain, evaluate
from del_opt.agent.travel.optimistic_laws import NOWHERE, Row, optimistic_law

_ROUNDS = 30
_TIE = 1e-9
_EXTRA = 3  # entries of an optimistic row beyond those that were seen or are known


class OptimisticPlan(NamedTuple):
    """The policy, the bias and the gain of the optimistic MDP."""

    actions: Ints
    bias: Floats
    gain: float
    best_successors: Ints
    """For each pair, the visited and the unvisited state of greatest bias that it may lead to, as (S*A, 2)."""


def optimistic_plan(
    stats: Statistics,
    known: KnownEntries,
    confidence: Confidence,
    reference: int,
    guess: Floats,
    gain: float,
    tolerance: float,
) -> OptimisticPlan:
    """The iteration starts from the bias `guess` and from `gain`. The bias is 0 at the `reference` state."""
    n_states = len(guess)
    bias = guess - guess[reference]
    actions = np.zeros(n_states, np.int64)
    best_successors = np.empty((stats.counts.size, 2), np.int64)
    room = int(stats.used[0]) + len(known.chances) + _EXTRA * n_states
    chain = Chain(np.zeros(n_states + 1, np.int64), np.empty(room, np.int64), np.empty(room), np.empty(n_states))
    row = row_buffer(stats, known)
    for _ in range(_ROUNDS):
        if _improve(stats, known, confidence, bias, gain, best_successors, row, actions, chain) <= tolerance:
            break
        gain = evaluate(chain, reference, bias, gain, tolerance / 2)
    return OptimisticPlan(actions, bias, gain, best_successors)


def optimistic_values(stats: Statistics, known: KnownEntries, confidence: Confidence, bias: Floats) -> Floats:
    """r′ + p′·w of each pair's optimistic law for this bias, flat; 0 at unavailable pairs."""
    values = np.zeros(stats.counts.size)
    _fill_values(stats, known, confidence, bias, np.empty((len(values), 2), np.int64), row_buffer(stats, known), values)
    return values


def row_buffer(stats: Statistics, known: KnownEntries) -> Row:
    """A buffer for any row that `stats` has room for. Memory that is not touched costs nothing."""
    room = len(stats.links) + len(known.chances) + _EXTRA
    return Row(np.empty(room, np.int64), np.empty(room), np.empty(2 * room))


@inner(allocates=True)
def find_best_successors(stats: Statistics, known: KnownEntries, bias: Floats, best_successors: Ints) -> None:
    n_states, n_actions = stats.counts.shape
    kinds = np.ones(n_states, np.int64)
    for state in range(n_states):
        for action in range(n_actions):
            if stats.counts[state, action] > 0:
                kinds[state] = 0
    of_sets = np.full((len(known.set_starts) - 1, 2), NOWHERE)
    for number in range(len(of_sets)):
        for place in range(known.set_starts[number], known.set_starts[number + 1]):
            state = known.set_states[place]
            best = of_sets[number, kinds[state]]
            if best == NOWHERE or bias[state] > bias[best] + _TIE:
                of_sets[number, kinds[state]] = state
    for pair in range(len(best_successors)):
        for kind in range(2):
            best_successors[pair, kind] = of_sets[known.set_of[pair], kind]


@compiled(light=SHORT_RUN, error_model="numpy")
def _improve(
    stats: Statistics,
    known: KnownEntries,
    confidence: Confidence,
    bias: Floats,
    gain: float,
    best_successors: Ints,
    row: Row,
    actions: Ints,
    chain: Chain,
) -> float:
    """Write each state's greedy action and its optimistic law. Returns the greatest Bellman residual."""
    n_states, n_actions = stats.counts.shape
    find_best_successors(stats, known, bias, best_successors)
    residual = 0.0
    for state in range(n_states):
        best = -np.inf
        start = chain.indptr[state]
        for action in range(n_actions):
            if not known.available[state * n_actions + action]:
                continue
            value, reward, size = optimistic_law(
                stats, known, confidence, bias, best_successors, state * n_actions + action, row
            )
            if value > best + _TIE:
                best = value
                actions[state] = action
                chain.rewards[state] = reward
                chain.indptr[state + 1] = start + size
                for place in range(size):
                    chain.next_states[start + place] = row.states[place]
                    chain.chances[start + place] = row.chances[place]
        residual = max(residual, abs(best - gain - bias[state]))
    return residual


@compiled(light=SHORT_RUN, error_model="numpy")
def _fill_values(
    stats: Statistics,
    known: KnownEntries,
    confidence: Confidence,
    bias: Floats,
    best_successors: Ints,
    row: Row,
    values: Floats,
) -> None:
    find_best_successors(stats, known, bias, best_successors)
    for pair in range(len(values)):
        if known.available[pair]:
            values[pair] = optimistic_law(stats, known, confidence, bias, best_successors, pair, row)[0]


@inner()
def update_state(
    stats: Statistics, known: KnownEntries, confidence: Confidence, plan: OptimisticPlan, state: int, row: Row
) -> None:
    """Bring one state's action and bias up to date with the samples, while the rest of the plan stands."""
    n_actions = stats.counts.shape[1]
    best = -np.inf
    for action in range(n_actions):
        if known.available[state * n_actions + action]:
            value = optimistic_law(
                stats, known, confidence, plan.bias, plan.best_successors, state * n_actions + action, row
            )[0]
            if value > best + _TIE:
                best = value
                plan.actions[state] = action
    plan.bias[state] = best - plan.gain
