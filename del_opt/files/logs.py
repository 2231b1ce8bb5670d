"""Logs of experience: one row for each step, with the state, the action, the reward and the next state."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from del_opt._support.arrays import Bools, Ints
from del_opt.errors import DelOptWarning, InputError
from del_opt.files.cells import flags_in, labels_in, numbers_in, require_finite
from del_opt.files.columns import Columns, Wanted
from del_opt.files.cut_offs import require_whole
from del_opt.files.documents import FilePath
from del_opt.files.sources import opened_table
from del_opt.files.tables import Table
from del_opt.model.labels import lookalikes, spelling
from del_opt.model.validation import Label

_COLUMNS = ("state", "action", "reward", "next_state")
_MISSING = ("na", "n/a", "#n/a", "nan", "<na>", "null", "none")
_MOST_BREAKS = 0.2  # of the steps: time limits break the chain of states now and then, and shuffling does all the time


def load_log(
    path: FilePath | pd.DataFrame, *, columns: Columns = None, start: Label | None = None, encoding: str | None = None
) -> pd.DataFrame:
    """Return the log in a .csv or .xlsx file or a DataFrame, as a DataFrame of state, action, reward and next_state.

    Rewards are floats. States are all integers or all text, and so are actions. A step that a `done` column
    marks leads to the state of the next row, where the next episode starts.

    Args:
        columns, encoding: as in `load`.
        start: the label of the state at which every episode starts. Steps that are done lead there, and so do
            steps into a state that the log never leaves.
    """
    with opened_table(path, Wanted.of(_COLUMNS, ("done",), columns), encoding) as table:
        require_whole(table)
        ends = flags_in(table, "done")
        # The next state of a step that is done may be left out, or be one that nothing else mentions.
        replaced = np.where(ends, table.columns["state"], table.columns["next_state"])
        table = replace(table, columns=table.columns | {"next_state": replaced})
        _require_filled(table)

        (rewards,) = numbers_in(table, "reward")
        require_finite(table, "reward", rewards)
        state_labels, (states, next_states) = labels_in(table, "state", "next_state")
        action_labels, (actions,) = labels_in(table, "action")
        next_states, notes = _with_restarts(table, state_labels, states, next_states, ends, start)

    for kind, labels in (("state", state_labels), ("action", action_labels)):
        doubt = lookalikes(kind, labels, by_value=True) or _gaps_among_numbers(kind, labels)
        if doubt:
            warnings.warn(doubt, DelOptWarning, stacklevel=2)

    found = {
        "state": _values(state_labels)[states],
        "action": _values(action_labels)[actions],
        "reward": rewards,
        "next_state": _values(state_labels)[next_states],
    }
    log = pd.DataFrame(found).astype({"reward": np.float64})
    earlier_notes = getattr(path, "attrs", {}).get("del_opt_notes", ())
    notes = [*earlier_notes, *notes]
    if notes:
        log.attrs["del_opt_notes"] = notes
    return log


def checked_log(log: Any, *, columns: Columns = None, start: Label | None = None) -> pd.DataFrame:
    """A user's own DataFrame, checked and put in the form that `load_log` gives."""
    if not isinstance(log, pd.DataFrame):
        raise InputError(f"a log must be a DataFrame, not {type(log).__name__}; read a CSV file with load_log")
    return load_log(log, columns=columns, start=start)


def _values(labels: list[Label]) -> np.ndarray:
    return np.array(labels, dtype=np.int64 if isinstance(labels[0], int) else object)


def _require_filled(table: Table) -> None:
    is_data_frame = table.unit == "row"
    if not is_data_frame:
        return
    for name in _COLUMNS:
        column = table.columns[name]
        missing = column == "" if column.dtype == object else np.isnan(column)
        if missing.any():
            raise InputError(f"{table.place(int(missing.argmax()))}: the {name} is missing (NaN)")


def _with_restarts(
    table: Table, labels: list[Label], states: Ints, next_states: Ints, ends: Bools, start: Label | None
) -> tuple[Ints, list[str]]:
    """The next states, with the end of each episode leading to the start of another, and a note on that."""
    if start is not None:
        known = {str(labels[state]): state for state in np.unique(states).tolist()}
        if spelling(start) not in known:
            raise InputError(
                f"start must be a state at which the log acts, such as {labels[states[0]]!r}, not {start!r}"
            )
        ends = ends | ~np.isin(next_states, states)
        notes = [f"The log's {ends.sum()} steps that end an episode restart at {start!r}."] if ends.any() else []
        return np.where(ends, known[spelling(start)], next_states), notes

    if not ends.any():
        return next_states, []
    breaks = (next_states[:-1] != states[1:])[~ends[:-1]]
    if breaks.sum() > _MOST_BREAKS * len(breaks):
        raise InputError(
            f"the column {table.headings['done']!r} ends episodes, but the rows are not in the order of play, so they "
            "do not show where the next one starts. Say where they restart with start=STATE."
        )
    note = f"The log's {ends.sum()} steps that end an episode restart at the state of the next row."
    return np.where(ends, np.roll(states, -1), next_states), [note]


def _gaps_among_numbers(kind: str, labels: list[Label]) -> str | None:
    words = [label for label in labels if isinstance(label, str) and not label.removesuffix(".0").isdigit()]
    if len(words) == 1 and len(labels) > 1 and words[0].casefold() in _MISSING:
        return f"{words[0]!r} counts as one more {kind} beside the numbered ones; if it marks a gap, drop those rows"
    return None
