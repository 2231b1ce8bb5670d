"""Playing an optimistic plan for one epoch, which lasts until time or a count has grown by a set share."""

from typing import NamedTuple

from del_opt._support.arrays import Floats, Ints
from del_opt._support.compiled import compiled, inner
from del_opt.agent.algorithm import ESTIMATE, EXPLOIT, EXPLORE
from del_opt.agent.estimation.counts import SHORT_RUN, Statistics, record
from del_opt.agent.estimation.known_entries import KnownEntries
from del_opt.agent.travel.confidence import Confidence
from del_opt.agent.travel.optimistic_laws import Row
from del_opt.agent.travel.policy_iteration import OptimisticPlan, update_state
from del_opt.model.simulator import Path, Simulator, draw, drawn_entry

WAIT = -1


class Epoch(NamedTuple):
    """The plan that is being played, and when the next one is due."""

    plan: OptimisticPlan
    confidence: Confidence
    growth: float
    due_counts: Floats
    due_step: Ints
    """One number, which is set to 0 once a count has reached `due_counts`."""
    earliest_step: int
    """A solve that is due waits for this step, to spread its cost. Until then, only single states are updated."""


@compiled(light=SHORT_RUN, allocates=False, error_model="numpy")
def choose(stats: Statistics, known: KnownEntries, epoch: Epoch, state: int, t: int, row: Row) -> tuple[int, int]:
    """A_t and its phase, or WAIT for both if a solve must come first."""
    if t >= epoch.due_step[0]:
        if t >= epoch.earliest_step:
            return WAIT, WAIT
        if _postpone(stats, epoch, state):
            update_state(stats, known, epoch.confidence, epoch.plan, state, row)
    action = epoch.plan.actions[state]
    return action, _phase(stats.counts, state, action)


@inner()
def _phase(counts: Floats, state: int, action: int) -> int:
    if counts[state, action] == 0:
        return ESTIMATE
    for other in range(counts.shape[1]):
        if counts[state, other] > counts[state, action]:
            return EXPLORE
    return EXPLOIT


@inner()
def _postpone(stats: Statistics, epoch: Epoch, state: int) -> bool:
    """Raise the `due_counts` that were reached at this state, and return whether there were any."""
    was_due = False
    for action in range(stats.counts.shape[1]):
        count = stats.counts[state, action]
        if count >= epoch.due_counts[state, action]:
            epoch.due_counts[state, action] = count + max(1, int(epoch.growth * count))
            was_due = True
    return was_due


@compiled(inline="always")
def note_count(stats: Statistics, epoch: Epoch, state: int, action: int) -> None:
    if stats.counts[state, action] >= epoch.due_counts[state, action]:
        epoch.due_step[0] = 0


@compiled(light=SHORT_RUN, allocates=False)
def play(
    stats: Statistics,
    known: KnownEntries,
    epoch: Epoch,
    row: Row,
    t: int,
    simulator: Simulator,
    observations: Ints,
    chance: Floats,
    path: Path,
    at: int,
) -> int:
    """Fill `path` from position `at`, which is step `t`, until it is full or a solve is due. Returns the position.

    `observations` has the number of each outcome's observation, and is empty if the simulator has none.
    """
    for step in range(at, len(path.actions)):
        state = path.states[step]
        # A call to `choose` copies all its arguments, which takes far longer than a step.
        now = t + step - at
        if now >= epoch.due_step[0] and choose(stats, known, epoch, state, now, row)[0] == WAIT:
            return step
        action = epoch.plan.actions[state]
        path.phases[step] = _phase(stats.counts, state, action)
        pair = state * stats.counts.shape[1] + action
        reward, next_state = draw(simulator, pair, chance[step, 0], chance[step, 1])
        observation_id = observations[drawn_entry(simulator, pair, chance[step, 0])] if len(observations) else 0
        record(stats, state, action, reward, next_state, simulator.is_joint, observation_id)
        note_count(stats, epoch, state, action)

        path.actions[step] = action
        path.rewards[step] = reward
        path.states[step + 1] = next_state
    return len(path.actions)
