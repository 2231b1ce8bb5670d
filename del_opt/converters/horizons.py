"""Models whose episodes end, posed with a horizon or a discount. Their ends lead to terminal states."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from del_opt._support.arrays import Bools, Floats, Ints
from del_opt.converters.episodes import EpisodicTable, absorbing_mdp
from del_opt.converters.restarts import restart
from del_opt.episodic.layout import nearest_to_zero
from del_opt.episodic.problem import Episodic
from del_opt.episodic.start import start_law
from del_opt.errors import InputError
from del_opt.model.mdp import MDP, annotated
from del_opt.model.rewards import RewardModel, checked_reward_model
from del_opt.model.validation import Label


class Episodes(NamedTuple):
    """What a caller has said of episodes, with None for what they have not."""

    start: Any = None
    horizon: Any = None
    discount: Any = None
    stationary: bool | None = None

    @property
    def are_posed(self) -> bool:
        """Whether they ask for an `Episodic`. A start alone asks for restarts."""
        return self.horizon is not None or self.discount is not None

    def require_posed_or_plain(self) -> None:
        if self.stationary and not self.are_posed:
            raise InputError("stationary ties the stages of an episode, so give a horizon too")

    def start_law(self, labels: Sequence[Label]) -> Floats:
        if self.start is None:
            raise InputError(f"say where an episode starts: start=STATE or --start STATE, such as {labels[0]!r}")
        return start_law(self.start, labels)

    def applied_to(self, model: MDP | Episodic) -> MDP | Episodic:
        """An `Episodic` with these changes, an MDP's `Episodic`, or the MDP with restarts or as it is."""
        if isinstance(model, Episodic):
            return self._changed(model)
        self.require_posed_or_plain()
        if self.are_posed:
            return self._ending_at(model, self.start_law(model.state_labels), np.zeros(0, dtype=int))
        return model if self.start is None else restart(model, self.start)

    def of_table(self, table: EpisodicTable, reward_model: RewardModel | None, precision: float | None) -> Episodic:
        """The problem whose episodes are also over at the table's ends."""
        law = self.start_law(table.state_labels)
        return self._ending_at(*_terminating_mdp(table, law, checked_reward_model(reward_model), precision))

    def _ending_at(self, mdp: MDP, law: Floats, terminal: Ints) -> Episodic:
        if len(terminal):
            mdp = annotated(mdp, f"An episode is over at {mdp.state_names(terminal)}, and is known to pay no more.")
        return Episodic(
            mdp,
            horizon=self.horizon,
            discount=self.discount,
            start=law,
            stationary=self.stationary or False,
            terminal=[mdp.state_labels[state] for state in terminal],
            _ends_are_meant=bool(len(terminal)),
        )

    def _changed(self, problem: Episodic) -> Episodic:
        length = self if self.are_posed else problem
        keeps_ties = problem.stationary and length.horizon is not None
        return Episodic(
            problem.mdp,
            horizon=length.horizon,
            discount=length.discount,
            start=problem.start if self.start is None else self.start_law(problem.mdp.state_labels),
            stationary=keeps_ties if self.stationary is None else self.stationary,
            terminal=problem.terminal,
            restart_state=None if self.are_posed or self.start is not None else problem.restart_state,
            _ends_are_meant=problem._ends_are_meant,
        )


def _terminating_mdp(
    table: EpisodicTable, start: Floats, reward_model: RewardModel, precision: float | None
) -> tuple[MDP, Floats, Ints]:
    """The MDP on all of the table's states, its start law, and its terminal states, to which the ends lead.

    An end keeps its next state if play never goes on from there. The others lead to one more state, which comes last.
    """
    labels = list(table.state_labels)
    is_terminal = _only_reached_by_ends(table, start)
    next_states = table.next_states
    is_rerouted = table.ends & ~is_terminal[next_states]
    if is_rerouted.any():
        next_states = np.where(is_rerouted, len(labels), next_states)
        labels.append(_new_label(labels))
        is_terminal = np.append(is_terminal, True)
        start = np.append(start, 0)

    # A state with no rows is terminal too.
    is_terminal[np.setdiff1d(np.arange(len(labels)), table.states)] = True
    rerouted = replace(table, state_labels=labels, next_states=next_states)
    mdp = absorbing_mdp(rerouted, nearest_to_zero(reward_model), reward_model, precision)
    return mdp, start, np.flatnonzero(is_terminal)


def _only_reached_by_ends(table: EpisodicTable, start: Floats) -> Bools:
    possible = table.probabilities > 0
    reached = np.zeros(len(start), dtype=bool)
    reached[table.next_states[possible & table.ends]] = True
    return reached & ~table.reachable(start, possible & ~table.ends)


def _new_label(labels: list[Any]) -> Label:
    """Of the same kind as the others, so that a table can still hold them all."""
    if all(isinstance(label, int) for label in labels):
        return max(labels) + 1
    taken = set(map(str, labels))
    label = "end"
    while label in taken:
        label += "'"
    return label
