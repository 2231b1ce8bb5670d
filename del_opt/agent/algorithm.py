"""The body of Algorithm S1's loop, compiled: choose by the four phases, and count what follows."""

import math
from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Bools, Floats, Ints
from del_opt._support.compiled import compiled
from del_opt.agent.estimation.samples import Samples
from del_opt.model.world import Path, World, draw

PHASES = ("monotonize", "estimate", "exploit", "explore")
MONOTONIZE, ESTIMATE, EXPLOIT, EXPLORE = range(4)


class Advice(NamedTuple):
    """What the last solve found, and when the next one is due. Tables are (S, A)."""

    available: Bools
    optimal: Bools
    """O(x; φ′_t)."""
    enough: bool
    """Whether N_t / γ_t was in F_Φ."""
    quotas: Floats
    """η_t γ_t."""
    borrowed: Floats
    """The samples that each pair's estimate took from its neighbours."""
    patience: float
    due_counts: Ints
    due_step: int


@compiled(inline="always")
def log(value: float) -> float:
    """The paper's logarithm, which is 0 below 1."""
    return math.log(value) if value >= 1 else 0.0


@compiled()
def choose(counts: Ints, advice: Advice, state: int) -> tuple[int, int]:
    """The action and its phase. Each arg min takes the first of several actions with equal counts."""
    available = advice.available
    optimal = advice.optimal
    quotas = advice.quotas
    borrowed = advice.borrowed
    visits = 1
    most_optimal = 0
    least_optimal = least_known = least_wanted = -1
    for action in range(counts.shape[1]):
        if available[state, action]:
            count = counts[state, action]
            visits += count
            if least_known < 0 or (
                count + borrowed[state, action] < counts[state, least_known] + borrowed[state, least_known]
            ):
                least_known = action
            if count <= quotas[state, action] and (least_wanted < 0 or count < counts[state, least_wanted]):
                least_wanted = action
            if optimal[state, action]:
                most_optimal = max(most_optimal, count)
                if least_optimal < 0 or count < counts[state, least_optimal]:
                    least_optimal = action

    if most_optimal < log(visits / advice.patience) ** 2 + 1:
        return least_optimal, MONOTONIZE
    if counts[state, least_known] + borrowed[state, least_known] < log(visits) / (1 + log(log(visits))):
        return least_known, ESTIMATE
    if advice.enough:
        return least_optimal, EXPLOIT
    return least_wanted, EXPLORE


@compiled(inline="always")
def is_due(counts: Ints, advice: Advice, state: int, t: int) -> bool:
    """Whether the time, or a count at this state, has grown enough since the last solve."""
    due = t >= advice.due_step
    for action in range(counts.shape[1]):
        due |= counts[state, action] >= advice.due_counts[state, action]
    return due


@compiled(inline="always")
def record(samples: Samples, state: int, action: int, reward: float, next_state: int) -> None:
    samples.counts[state, action] += 1
    samples.reward_sums[state, action] += reward
    samples.moves[state * samples.counts.shape[1] + action, next_state] += 1


@compiled()
def play_until_due(samples: Samples, advice: Advice, t: int, world: World, chance: Floats, path: Path, at: int) -> int:
    """Fill `path` from position `at`, which is step `t`, until it is full or a solve is due. Returns the position."""
    counts = samples.counts
    for step in range(at, len(path.actions)):
        state = path.states[step]
        if is_due(counts, advice, state, t + step - at):
            return step
        action, phase = choose(counts, advice, state)
        reward, next_state = draw(world, state * counts.shape[1] + action, chance[step, 0], chance[step, 1])
        record(samples, state, action, reward, next_state)
        path.actions[step] = action
        path.phases[step] = phase
        path.rewards[step] = reward
        path.states[step + 1] = next_state
    return len(path.actions)


def first_advice(n_states: int, n_actions: int) -> Advice:
    """Advice that is due at once, and so is never followed."""
    every = np.ones((n_states, n_actions), dtype=bool)
    nothing = np.zeros((n_states, n_actions))
    return Advice(every, every, True, nothing, nothing, 1.0, nothing.astype(np.int64), 0)
