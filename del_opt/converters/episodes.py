"""Tables `P[state][action] = [outcome, ...]` of episodic environments, as MDPs that run for ever."""

import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from reprlib import repr as brief
from typing import Any

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Bools, Floats, Ints, finite
from del_opt._support.size_limits import require_within
from del_opt.errors import DelOptWarning, GainError, InputError, SolverError
from del_opt.model.alignment import is_labelled
from del_opt.model.mdp import MDP, annotated
from del_opt.model.outcomes import observations_at
from del_opt.model.rewards import RewardModel
from del_opt.model.validation import NEGATIVE_ZERO, array_of
from del_opt.planning.graphs import end_components, steps_to
from del_opt.planning.planner import plan

# From a state, an action and one of their outcomes to (probability, next state, reward, terminated).
OutcomeReader = Callable[[Any, Any, Any], tuple[Any, Any, Any, Any]]


@dataclass(frozen=True)
class EpisodicTable:
    """One entry for each outcome. States and actions are positions among the labels."""

    state_labels: list[Any]
    action_labels: list[Any]
    states: Ints
    actions: Ints
    next_states: Ints
    """Where the episode ends at no state of the table, the state that is left."""
    probabilities: Floats
    rewards: Floats
    ends: Bools
    observations: np.ndarray | None = None

    def reachable(self, start: Floats, entries: Bools) -> Bools:
        """The states that can be reached from the `start` law through these entries."""
        arrows = (self.next_states[entries], self.states[entries])
        backwards = sparse.csr_array((np.ones(len(arrows[0])), arrows), shape=(len(start), len(start)))
        return np.isfinite(steps_to(backwards, start > 0))


def read_episodic_table(table: Any, read: OutcomeReader, form: str) -> EpisodicTable:
    """`form` says, for messages, what `read` expects of an outcome."""
    by_state = {state: dict(_items(actions, f"P[{state!r}]")) for state, actions in _items(table, "P")}
    state_at = _positions(list(by_state))
    action_at = _positions([action for actions in by_state.values() for action in actions])

    entries = []
    for state, actions in by_state.items():
        for action, outcomes in actions.items():
            place = f"P[{state!r}][{action!r}]"
            for _, outcome in _items(outcomes, place):
                try:
                    chance, target, reward, ends = read(state, action, outcome)
                    chance = _real(chance)
                    reward = _real(reward)
                    ends = _flag(ends)
                    is_moot = (ends or chance == 0) and not (isinstance(target, Hashable) and target in state_at)
                    next_state = state_at[state] if is_moot else state_at.get(target)
                except (TypeError, ValueError, LookupError, OverflowError) as error:
                    raise InputError(f"{place} holds {brief(outcome)}, but needs {form} ({error})") from error
                if next_state is None:
                    raise InputError(f"{place} leads to the state {target!r}, which has no action in P")
                if not (NEGATIVE_ZERO <= chance < np.inf and np.isfinite(reward)):
                    raise InputError(f"{place} has the probability {chance:g} and the reward {reward:g}")
                if chance > 0:
                    entries.append((state_at[state], action_at[action], next_state, chance, reward, ends))
    if not entries:
        raise InputError("the table P has no outcomes")
    columns = [np.array(column) for column in zip(*entries, strict=True)]
    return EpisodicTable(list(state_at), list(action_at), *columns)


def _real(value: Any) -> np.floating:
    """Keeps float32, which sets the MDP's precision."""
    return value if isinstance(value, np.floating) else np.float64(float(value))


def _flag(value: Any) -> bool:
    """`bool` alone would take NaN and the text "False" for true."""
    if value not in (True, False):
        raise ValueError(f"{value!r} is not true or false")
    return bool(value)


def _items(level: Any, name: str) -> Iterator[tuple[Any, Any]]:
    if isinstance(level, Mapping):
        return ((key.item() if isinstance(key, np.generic) else key, value) for key, value in level.items())
    if not isinstance(level, list | tuple):
        raise InputError(f"{name} must be a dict or a list, not {brief(level)}")
    return enumerate(level)


def _positions(keys: list[Any]) -> dict[Any, int]:
    distinct = list(dict.fromkeys(keys))
    ordered = sorted(distinct) if all(isinstance(key, int) for key in distinct) else distinct
    return {key: position for position, key in enumerate(ordered)}


def environment_mdp(table: EpisodicTable, initial: Any, reward_model: RewardModel) -> tuple[MDP, Bools]:
    """`continuing_mdp` for an environment, with notes on what was done."""
    mdp, can_end = continuing_mdp(table, initial_law(initial, table.state_labels), reward_model)
    notes = ["The end of an episode restarts from the initial distribution."] if can_end.any() else []
    count = len(table.state_labels)
    if mdp.n_states < count:
        notes.append(f"Of the table's {count} states, the {mdp.n_states} in which play can continue were kept.")
    return annotated(mdp, *notes, restarted=bool(can_end.any())), can_end


def continuing_mdp(
    table: EpisodicTable, start: Floats, reward_model: RewardModel, precision: float | None = None
) -> tuple[MDP, Bools]:
    """The MDP on the reachable states that restarts when an episode ends, and its pairs that can end one."""
    starts = np.flatnonzero(start)
    ending = np.flatnonzero(table.ends)
    require_within("dense_entries", len(starts) * len(ending), "An `initial` law on fewer states needs fewer.")
    onward = np.flatnonzero(~table.ends)

    reachable = table.reachable(start, ~table.ends)
    onward = onward[reachable[table.states[onward]]]
    ending = ending[reachable[table.states[ending]]]

    # An outcome that ends an episode becomes one outcome for each start.
    entries = np.concatenate([onward, np.repeat(ending, len(starts))])
    restarts = np.tile(starts, len(ending))
    positions = np.cumsum(reachable) - 1
    chances = table.probabilities[entries]
    chances[len(onward) :] *= start[restarts]
    mdp = MDP.from_outcomes(
        positions[table.states[entries]],
        table.actions[entries],
        positions[np.concatenate([table.next_states[onward], restarts])],
        chances,
        table.rewards[entries],
        n_states=int(reachable.sum()),
        n_actions=len(table.action_labels),
        state_labels=[table.state_labels[state] for state in np.flatnonzero(reachable)],
        action_labels=table.action_labels,
        observations=observations_at(table.observations, entries),
        reward_model=reward_model,
        precision=precision,
    )
    can_end = np.zeros(mdp.available.shape, dtype=bool)
    can_end[positions[table.states[ending]], table.actions[ending]] = True
    return mdp, can_end


def absorbing_mdp(table: EpisodicTable, idle_reward: float, model: RewardModel | None, precision: float | None) -> MDP:
    """The table's MDP, in which a state with no rows gets one action, which stays there and pays `idle_reward`."""
    rowless = np.flatnonzero(np.bincount(table.states, minlength=len(table.state_labels)) == 0)
    entries = np.append(np.arange(len(table.states)), np.full(len(rowless), table.probabilities.argmax()))
    return MDP.from_outcomes(
        np.append(table.states, rowless),
        np.append(table.actions, np.zeros_like(rowless)),
        np.append(table.next_states, rowless),
        np.append(table.probabilities, np.ones(len(rowless), dtype=table.probabilities.dtype)),
        np.append(table.rewards, np.full(len(rowless), idle_reward, dtype=table.rewards.dtype)),
        observations=observations_at(table.observations, entries),
        n_states=len(table.state_labels),
        n_actions=len(table.action_labels),
        state_labels=table.state_labels,
        action_labels=table.action_labels,
        reward_model=model,
        precision=precision,
    )


def bonus_note(bonuses: Any) -> str:
    """`bonuses` is one number, or one for each way in which an episode ends."""
    lowest = np.min(bonuses)
    highest = np.max(bonuses)
    size = f"{lowest:g}" if lowest == highest else f"{lowest:g} to {highest:g}"
    return f"A bonus of {size} is paid at the end of each episode."


def degeneracy_notes(mdp: MDP, can_end: Bools, remedy: str) -> list[str]:
    """A note, and a warning, if play does as well by never ending an episode."""
    if not can_end.any():
        return []
    try:
        optimal_and_endless = plan(mdp).optimal & ~can_end
    except (GainError, SolverError):  # whoever plans on the MDP gets these errors, which do not stop a conversion
        return []
    can_stay_for_ever = end_components(mdp.kernel, optimal_and_endless) >= 0
    if not can_stay_for_ever.any():
        return []
    note = (
        "This MDP is degenerate: play that never ends an episode earns the best average reward, so the goal "
        f"is worth nothing. To reward the end of an episode, {remedy}."
    )
    warnings.warn(note, DelOptWarning, stacklevel=3)
    return [note]


def initial_law(initial: Any, labels: list[Any]) -> Floats:
    if initial is None:
        raise InputError("the initial distribution is unknown; pass initial={state: probability}, or a list by state")
    if is_labelled(initial) and list(initial.index) != list(range(len(labels))):
        initial = initial.to_dict()
    if isinstance(initial, Mapping):
        unknown = initial.keys() - set(labels)
        if unknown:
            raise InputError(f"the initial distribution names {unknown.pop()!r}, which is not a state of P")
        initial = [initial.get(label, 0) for label in labels]

    law = finite(array_of(initial, "the initial distribution"), "the initial distribution")
    if law.shape != (len(labels),):
        raise InputError(f"the initial distribution has the shape {law.shape}, but there are {len(labels)} states")
    if law.min() < 0 or abs(law.sum() - 1) > 1e-6:
        raise InputError(
            f"the initial distribution is not a law: its least entry is {law.min():g}, its sum {law.sum():g}"
        )
    return law / law.sum()
