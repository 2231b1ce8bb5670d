"""An MDP whose episodes end, as one that starts again and so runs for ever."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from del_opt._support.arrays import Floats, Ints, number
from del_opt.converters.episodes import EpisodicTable, bonus_note, continuing_mdp, degeneracy_notes
from del_opt.episodic.start import distinct_positions, require_named_alike, start_law, states_named
from del_opt.episodic.terminal_states import has_own_reward
from del_opt.errors import InputError
from del_opt.model.mdp import MDP, annotated, derived_from, outcome_columns, require_mdp, rescaled_by_label
from del_opt.model.rewards import RewardModel
from del_opt.model.validation import FLOAT64
from del_opt.planning.graphs import absorbing_states

_MOST_NAMED = 12


def restart(
    mdp: MDP,
    start: Any,
    *,
    terminal: Any = None,
    bonus: float | Mapping[Any, float] = 0.0,
    reward_model: RewardModel | None = None,
) -> MDP:
    """Return the MDP in which a step into a terminal state pays its reward, and lands at `start` instead.

    States that play no longer reaches are dropped, and the others keep their labels. States are named by
    label here; an integer that is no label is a position.

    Args:
        start: a state, or a law: {state: probability}, or a list by state.
        terminal: the states at which an episode ends; by default, those that no action leaves.
        bonus: added to the reward of every step that ends an episode; or {state: bonus}, by where it ends. A
            terminal state's own reward is never collected, so one that has any needs its bonus stated, be it 0.
        reward_model: in place of the MDP's, if the bonus needs a wider range.

    >>> ends = MDP([[[0.5, 0.5]], [[0, 1]]], [[0.4], [0]], state_labels=["on the way", "goal"])
    >>> again = restart(ends, "on the way")
    >>> again.state_labels, again.rewards.tolist()
    (('on the way',), [[0.4]])
    """
    require_mdp(mdp)
    ends = absorbing_states(mdp.kernel) if terminal is None else states_named(terminal, mdp.state_labels)
    if terminal is not None:
        require_named_alike(start, terminal, mdp.state_labels)
    stated = _bonuses(bonus, mdp, ends)
    bonuses = np.zeros(mdp.n_states)
    bonuses[ends] = 0 if isinstance(bonus, Mapping) else bonus
    bonuses[list(stated)] = list(stated.values())

    unstated = np.setdiff1d(ends, list(stated)).astype(int)
    _require_no_own_rewards(mdp, unstated, ends)
    return restarted(mdp, start, ends, bonuses=bonuses, reward_model=reward_model)


def restarted(
    mdp: MDP,
    start: Any,
    terminal: Ints,
    *,
    bonuses: Floats | None = None,
    reward_model: RewardModel | None = None,
    where: str = "",
) -> MDP:
    """`restart`, with the terminal states as positions, and a bonus for each state.

    A reader says `where` episodes end in its own terms.
    """
    if not len(terminal):
        raise InputError(
            "no episode ends: every state has a way out. Name the ends with restart(mdp, start, terminal=...)"
        )
    law = start_law(start, mdp.state_labels)
    if law[terminal].any():
        raise InputError(f"an episode cannot start at {mdp.state_names(terminal[law[terminal] > 0])}, where it ends")

    states, actions, next_states, chances, rewards = outcome_columns(mdp)
    ends = np.isin(next_states, terminal)
    bonuses = np.zeros(mdp.n_states) if bonuses is None else bonuses
    table = EpisodicTable(
        state_labels=list(mdp.state_labels),
        action_labels=list(mdp.action_labels),
        states=states,
        actions=actions,
        next_states=next_states,
        probabilities=chances,
        rewards=rewards + bonuses[next_states],
        ends=ends,
        observations=mdp.observations,
    )
    precision = None if bonuses.any() and mdp.precision <= FLOAT64 else mdp.precision
    again, can_end = continuing_mdp(table, law, reward_model or mdp.reward_model, precision)

    starts = mdp.state_names(np.flatnonzero(law))
    ending = where or f"at {mdp.state_names(terminal)}"
    notes = [f"An episode ends {ending}, and restarts at {starts}."]
    kept = np.isin(_texts(mdp), _texts(again))
    dropped = np.setdiff1d(np.flatnonzero(~kept), terminal)
    if dropped.size:
        notes.append(f"The states that play then never reaches were dropped: {mdp.state_names(dropped)}.")
    if bonuses.any():
        notes.append(bonus_note(bonuses[terminal]))
    notes += degeneracy_notes(again, can_end, "pay more for that step, as restart(mdp, start, bonus=...) does")
    again = rescaled_by_label(again, mdp)
    return annotated(derived_from(mdp, again, *notes), restarted=True)


def _texts(mdp: MDP) -> list[str]:
    return list(map(str, mdp.state_labels))


def _bonuses(bonus: Any, mdp: MDP, terminal: Ints) -> dict[int, float]:
    """What is paid on arrival, by the position of each terminal state for which the caller has said so."""
    if isinstance(bonus, Mapping):
        states = distinct_positions(bonus, mdp.state_labels, "bonus")
        strays = np.setdiff1d(states, terminal)
        if strays.size:
            raise InputError(f"bonus names {mdp.state_names(strays)}, where no episode ends")
        return {state: number(paid, "bonus") for state, paid in zip(states.tolist(), bonus.values(), strict=True)}
    paid = number(bonus, "bonus")
    # One bonus for all says nothing of a state whose own reward is another.
    agrees = ((mdp.rewards == paid) | ~mdp.available).all(axis=1)
    return dict.fromkeys(terminal[agrees[terminal]].tolist(), paid)


def _require_no_own_rewards(mdp: MDP, unstated: Ints, terminal: Ints) -> None:
    pays = has_own_reward(mdp)
    if pays[unstated].any():
        paying = terminal[pays[terminal]]
        highest = mdp.rewards.max(axis=1, where=mdp.available, initial=-np.inf)
        bonuses = {mdp.state_labels[state]: float(highest[state]) for state in paying[:_MOST_NAMED]}
        raise InputError(
            f"episodes end at the terminal states {mdp.state_names(paying)}, whose own rewards would never be "
            f"collected. To pay each once, on arrival, pass bonus={bonuses} to `restart`; a bonus of 0 pays nothing."
        )
