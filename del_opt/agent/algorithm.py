"""Algorithm S1, DEL(γ). The functions follow the order of the paper's pseudo-code. At each step t, in the state x:

    C_t(x) = {a : N(x, a) ≥ log² N(x)}                                                  `well_sampled`
    φ′_t = φ_t restricted to C_t, with its bias h′_t and the gaps δ_t                   `estimate_at`

    if   every optimal action has N(x, a) < log² N(x) + 1:            monotonize        `choose`
    elif some action has N(x, a) < log N(x) / (1 + log log N(x)):     estimate
    elif N / γ_t is in F_Φ:                                           exploit
    else:
        η_t solves P(δ_t, F_t), or is 0 if F_t is empty                                 `solved_rates`
        η_t = ∞ where δ_t = 0                                                           `quotas_of`
        explore, among the actions with N(x, a) ≤ η_t(x, a) γ_t

    play the action, observe the reward and the next state, and update φ_t              `play`

The structure Φ enters only through the oracle, which tests F_Φ and solves P. `Settings` has ζ_t and γ_t. Planning and
solving are costly, so their results are kept as an `Allocation` until the next solve `is_due`.

Three things here are not in the paper, and do nothing under its presets: `patience` is then 1, `borrowed` is 0, and
there are no `destinations`.
"""

import math
from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Bools, Floats, Ints
from del_opt._support.compiled import compiled
from del_opt.agent.estimation.counts import SHORT_RUN, Statistics, record
from del_opt.agent.estimation.replanning import replan
from del_opt.agent.estimation.samples import Model, Samples
from del_opt.agent.oracles.protocol import AllocationOracle, Estimate
from del_opt.divergences.rounding import EstimateTolerances
from del_opt.model.simulator import Path, Simulator, draw, drawn_entry

PHASES = ("monotonize", "estimate", "exploit", "explore")
MONOTONIZE, ESTIMATE, EXPLOIT, EXPLORE = range(4)


class Allocation(NamedTuple):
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
    destinations: Ints
    """The pairs x*A + a to which the agent is travelling."""
    due_counts: Ints
    """The next solve is due once a destination, or a pair at the present state, has this count, or at `due_step`."""
    due_step: int


@compiled(inline="always")
def log(value: float) -> float:
    """The paper's logarithm, which is 0 below 1."""
    return math.log(value) if value >= 1 else 0.0


@compiled(inline="always")
def forced_minimum(visits: float) -> float:
    """How often the estimate phase plays each action of a state with so many visits."""
    return log(visits) / (1 + log(log(visits)))


def well_sampled(counts: Ints, visits: Ints, available: Bools, patience: float) -> Bools:
    """C_t(x), given N_t(x, a) and N_t(x)."""
    needed = np.log(np.maximum(visits / patience, 1)) ** 2
    # The most played action always belongs: DEL's own play sees to that, but play that it only observes may not.
    needed = np.minimum(needed, counts.max(axis=1))
    return available & (counts >= needed[:, None])


def estimate_at(
    t: int,
    model: Model,
    samples: Samples,
    allowed: Bools,
    zeta: float,
    threshold: Floats | float,
    policy: Ints,
    memory: dict[str, np.ndarray],
) -> Estimate:
    """h′_t, δ_t and O(x; φ′_t), where φ′_t is `model` restricted to the `allowed` actions C_t. `threshold` is γ_t."""
    bias, values = replan(model.transitions, model.rewards, allowed, policy)
    best = values.max(axis=1, where=allowed, initial=-np.inf, keepdims=True)
    gaps = best - values

    tie = EstimateTolerances.of(model.reward_model, bias.max()).tie
    optimal = allowed & (gaps <= tie)
    gaps[gaps <= zeta + tie] = 0
    gaps[~model.available] = np.inf

    attained = samples.counts / threshold
    paid = attained * (gaps == 0)
    return Estimate(t, model, samples, attained, paid, bias, values, gaps, optimal, zeta, memory)


@compiled(light=SHORT_RUN)
def choose(counts: Floats, allocation: Allocation, state: int) -> tuple[int, int]:
    """A_t and its phase. Each phase plays the least played of the actions that it allows."""
    # One pass finds what the four phases ask for. Each arg min takes the first of several equal actions.
    visits = 1.0  # N_t(x) counts the present visit.
    most_on_optimal = 0.0
    least_optimal = least_known = least_wanted = -1
    fewest_optimal = fewest_known = fewest_wanted = np.inf
    for action in range(counts.shape[1]):
        if not allocation.available[state, action]:
            continue
        count = counts[state, action]
        known = count + allocation.borrowed[state, action]
        visits += count
        if allocation.optimal[state, action]:
            most_on_optimal = max(most_on_optimal, count)
            if count < fewest_optimal:
                least_optimal = action
                fewest_optimal = count
        if known < fewest_known:
            least_known = action
            fewest_known = known
        if count <= allocation.quotas[state, action] and count < fewest_wanted:
            least_wanted = action
            fewest_wanted = count

    if most_on_optimal < np.square(log(visits / allocation.patience)) + 1:
        return least_optimal, MONOTONIZE
    if fewest_known < forced_minimum(visits):
        return least_known, ESTIMATE
    if allocation.enough:
        return least_optimal, EXPLOIT
    return (least_optimal if least_wanted == -1 else least_wanted), EXPLORE


def solved_rates(oracle: AllocationOracle, estimate: Estimate) -> Floats | None:
    """None if N / γ_t is in F_Φ. Otherwise η_t, the solution of P(δ_t, F_t), which is 0 if F_t is empty."""
    if oracle.enough(estimate):
        return None
    rates = oracle.rates(estimate)
    return np.zeros(estimate.gaps.shape) if rates is None else rates


def quotas_of(estimate: Estimate, rates: Floats | None, threshold: Floats | float) -> Floats:
    """η_t γ_t, with η_t = ∞ where δ_t = 0."""
    quotas = 0.0 if rates is None else rates * threshold
    return np.where(estimate.gaps == 0, np.inf, quotas)


@compiled(light=SHORT_RUN)
def play(
    stats: Statistics,
    allocation: Allocation,
    t: int,
    simulator: Simulator,
    observations: Ints,
    chance: Floats,
    path: Path,
    at: int,
) -> int:
    """Fill `path` from position `at`, which is step `t`, until it is full or a solve is due. Returns the position."""
    counts = stats.counts
    for step in range(at, len(path.actions)):
        state = path.states[step]
        if is_due(counts, allocation, state, t + step - at):
            return step
        action, phase = choose(counts, allocation, state)
        pair = state * counts.shape[1] + action
        reward, next_state = draw(simulator, pair, chance[step, 0], chance[step, 1])
        observation_id = observations[drawn_entry(simulator, pair, chance[step, 0])] if len(observations) else 0
        record(stats, state, action, reward, next_state, simulator.is_joint, observation_id)

        path.actions[step] = action
        path.phases[step] = phase
        path.rewards[step] = reward
        path.states[step + 1] = next_state
    return len(path.actions)


@compiled(inline="always")
def is_due(counts: Floats, allocation: Allocation, state: int, t: int) -> bool:
    """Whether the time, or a count at this state, has grown enough since the last solve. In the paper it always has."""
    due = t >= allocation.due_step
    for action in range(counts.shape[1]):
        due |= counts[state, action] >= allocation.due_counts[state, action]
    for pair in allocation.destinations:
        there, action = divmod(pair, counts.shape[1])
        due |= counts[there, action] >= allocation.due_counts[there, action]
    return due
