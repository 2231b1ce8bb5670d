"""The rows of a model's table, as labels and numbers."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from del_opt._support.arrays import Bools, Ints
from del_opt.errors import InputError
from del_opt.files.cells import flags_in, labels_in, numbers_in, require_finite, values_of
from del_opt.files.columns import Wanted
from del_opt.files.costs import require_clear_sign
from del_opt.files.cut_offs import require_whole
from del_opt.files.doubtful_labels import is_gap
from del_opt.files.reward_tables import RewardTable
from del_opt.files.tables import Table
from del_opt.model.validation import NEGATIVE_ZERO, Label


@dataclass(frozen=True)
class Rows:
    """States and actions are positions among their labels."""

    table: Table
    state_labels: list[Label]
    action_labels: list[Label]
    states: Ints
    actions: Ints
    next_states: Ints
    probabilities: np.ndarray
    rewards: np.ndarray
    """Minus the costs, if `are_costs`."""
    are_costs: bool
    ends: Bools

    @property
    def pairs(self) -> Ints:
        return self.states * len(self.action_labels) + self.actions

    @property
    def dead_ends(self) -> Ints:
        """The states that have no rows."""
        return np.flatnonzero(np.bincount(self.states, minlength=len(self.state_labels)) == 0)

    @property
    def absorbing(self) -> Bools:
        """Whether no row leaves each state."""
        moves = (self.probabilities > 0) & (self.next_states != self.states)
        return np.bincount(self.states[moves], minlength=len(self.state_labels)) == 0

    def reached_by(self, marked: Bools | bool = True) -> Bools:
        """Whether each state is reached from another by one of the marked rows."""
        moves = marked & (self.probabilities > 0) & (self.next_states != self.states)
        return np.bincount(self.next_states[moves], minlength=len(self.state_labels)) > 0


def rows_of(given: Table, wanted: Wanted, separate: RewardTable | None) -> Rows:
    available = flags_in(given, "available", unmarked=True)
    table = _switched_off(given, ~available)
    ends = flags_in(table, "done") & available
    if ends.any():  # Where an episode ends, the next state may be left out.
        codes, cells = pd.factorize(table.columns["next_state"])
        is_left_out = np.array([not cell.strip() or is_gap(cell.strip()) for cell in cells])[codes]
        table = table.with_cells("next_state", ends & is_left_out, table.columns["state"])

    state_labels, (states, next_states) = labels_in(table, "state", "next_state")
    action_labels, (actions,) = labels_in(table, "action")
    pairs = states * len(action_labels) + actions
    require_whole(given, pairs if table.open_end == table.objective else None)
    _require_whole_pairs(given, pairs, available)

    probabilities, *listed = numbers_in(table, "probability", *([] if separate else [table.objective]))
    require_finite(table, "probability", probabilities)
    if (probabilities < NEGATIVE_ZERO).any():
        row = int(np.argmax(probabilities < NEGATIVE_ZERO))
        raise InputError(
            f"{table.place(row)}: the probability from (state {state_labels[states[row]]!r}, action "
            f"{action_labels[actions[row]]!r}) is {probabilities[row]:g}; it must not be negative"
        )

    if separate:
        keys = {
            "state": (state_labels, states),
            "action": (action_labels, actions),
            "next_state": (state_labels, next_states),
        }
        values, are_costs = separate.looked_up(table, keys, probabilities > 0)
    else:
        (values,) = listed
        require_finite(table, table.objective, np.where(probabilities == 0, 0, values))
        require_clear_sign(table, wanted, values)
        are_costs = table.objective == "cost"
    rewards = 0 - values if are_costs else values
    return Rows(
        table, state_labels, action_labels, states, actions, next_states, probabilities, rewards, are_costs, ends
    )


def _switched_off(table: Table, unavailable: Bools) -> Table:
    """The rows of an unavailable action keep their state and their action, whatever else they hold."""
    table = table.with_cells("next_state", unavailable, table.columns["state"])
    for name in {"probability", table.objective} & table.columns.keys():
        table = table.with_cells(name, unavailable, "0" if table.columns[name].dtype == object else 0)
    return table


def _require_whole_pairs(table: Table, pairs: Ints, available: Bools) -> None:
    if available.all():
        return
    clashes = ~available & np.isin(pairs, pairs[available]) & (values_of(table.columns["probability"]) > 0)
    if clashes.any():
        raise InputError(
            f"{table.named(clashes)}: the column {table.headings['available']!r} is false here, and true in other "
            "rows of the same state and action; give all rows of a pair one value"
        )
