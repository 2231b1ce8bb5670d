"""A model as a long CSV table, with one row for each outcome of each pair."""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import astuple
from itertools import chain, repeat
from pathlib import Path
from reprlib import repr as brief

import numpy as np
import pandas as pd

from del_opt.arrays import number
from del_opt.atomic import replacing
from del_opt.errors import InputError
from del_opt.files.cells import in_order, labels_from, labels_in, number_from, numbers_in, require_finite
from del_opt.files.dicts import needs_precision, outcome_columns
from del_opt.files.documents import check_format
from del_opt.files.tables import Table, read_table
from del_opt.mdp import MDP, annotated
from del_opt.rewards import Bernoulli, RewardModel, reward_model_from
from del_opt.validation import NEGATIVE_ZERO, Label, RowSumError

_COLUMNS = ("state", "action", "next_state", "probability", "reward")
# Settings are columns, not comments, so that they outlive sorting, spreadsheets and pandas.
_SETTINGS = ("reward_model", "del_opt_precision", "del_opt_row_error", "del_opt_notes", "del_opt_version")
_BETWEEN_NOTES = " | "
_VERSION = 1


def read_model_table(path: Path, reward_model: RewardModel | None) -> MDP:
    table = read_table(path, _COLUMNS, _SETTINGS)
    if (version := _numeric_setting(table, "del_opt_version")) is not None:
        check_format({"format": "csv", "version": int(version) if version.is_integer() else version}, "csv", _VERSION)
    if reward_model is None and (declared := _setting(table, "reward_model")):
        reward_model = reward_model_from(declared)
    state_labels, (states, next_states) = labels_in(table, "state", "next_state")
    action_labels, (actions,) = labels_in(table, "action")
    chances, rewards = numbers_in(table, "probability", "reward")
    require_finite(table, "probability", chances)
    require_finite(table, "reward", np.where(chances == 0, 0, rewards))
    if (chances < NEGATIVE_ZERO).any():
        row = int(np.argmax(chances < NEGATIVE_ZERO))
        raise InputError(
            f"{table.place(row)}: the probability from (state {state_labels[states[row]]!r}, action "
            f"{action_labels[actions[row]]!r}) is {chances[row]:g}; it must not be negative"
        )
    if (dead_ends := ~np.isin(next_states, states)).any():
        row = int(dead_ends.argmax())
        raise InputError(
            f"{table.place(row)}: the next state {state_labels[next_states[row]]!r} has no action, since no row starts "
            "from it. Mend its spelling, or give a terminal state an action that stays there or restarts."
        )
    try:
        mdp = MDP.from_outcomes(
            *(states, actions, next_states, chances, rewards),
            n_states=len(state_labels),
            n_actions=len(action_labels),
            state_labels=state_labels,
            action_labels=action_labels,
            reward_model=reward_model,
            precision=_numeric_setting(table, "del_opt_precision"),
        )
    except RowSumError as error:
        rows = np.flatnonzero(states * len(action_labels) + actions == error.pair)
        raise InputError(f"{error}; {_where(table, rows, next_states[rows])}") from None
    notes = filter(None, (_setting(table, "del_opt_notes") or "").split(_BETWEEN_NOTES))
    row_error = number(_numeric_setting(table, "del_opt_row_error") or 0, "del_opt_row_error", least=0, most=1)
    return annotated(mdp, *notes, row_error=row_error)


def _where(table: Table, rows: np.ndarray, next_states: np.ndarray) -> str:
    """The lines of a pair whose sum is wrong, and the one that repeats another, if any."""
    repeats = np.flatnonzero(pd.Series(next_states).duplicated())
    if repeats.size:
        first = rows[np.argmax(next_states == next_states[repeats[0]])]
        return f"{table.place(rows[repeats[0]])} repeats the next state of {table.place(first)}"
    return "see " + ", ".join(map(table.place, rows[:6])) + (" and more" if len(rows) > 6 else "")


def _setting(table: Table, name: str) -> str | None:
    """The one value in a column of settings, whose other cells may be empty."""
    values = sorted({cell.strip() for cell in set(table.columns.get(name, ()))} - {""})
    if len(values) > 1:
        raise InputError(f"the column {name!r} must hold one value, but has {brief(values[0])} and {brief(values[1])}")
    return values[0] if values else None


def _numeric_setting(table: Table, name: str) -> float | None:
    text = _setting(table, name)
    try:
        return None if text is None else number_from(text)
    except (ValueError, ZeroDivisionError):
        raise InputError(f"the column {name!r} must hold a number, not {brief(text)}") from None


def write_model_table(path: Path, mdp: MDP) -> None:
    for kind, labels in (("state", mdp.state_labels), ("action", mdp.action_labels)):
        _require_readable(kind, labels)
    settings: dict[str, Iterator[object]] = {}
    if mdp.reward_model != Bernoulli():
        numbers = ",".join(map(repr, astuple(mdp.reward_model)))
        settings["reward_model"] = repeat(f"{type(mdp.reward_model).__name__.lower()}:{numbers}")
    if needs_precision(mdp):
        settings["del_opt_precision"] = repeat(mdp.precision)
    if mdp.row_error:
        settings["del_opt_row_error"] = repeat(mdp.row_error)
    if mdp.notes:
        settings["del_opt_notes"] = chain([_BETWEEN_NOTES.join(mdp.notes)], repeat(""))
    # Zero rows for the first state's unavailable actions put every action on record, in its place.
    absent = np.flatnonzero(~mdp.available[0])
    nothing = np.zeros_like(absent)
    columns = [
        np.concatenate(both)
        for both in zip((nothing, absent, nothing, nothing, nothing), outcome_columns(mdp), strict=True)
    ]
    order = np.lexsort((columns[1], columns[0]))
    states, actions, next_states, chances, rewards = (column[order] for column in columns)
    state_labels, action_labels = (np.array(labels, dtype=object) for labels in (mdp.state_labels, mdp.action_labels))
    cells = state_labels[states], action_labels[actions], state_labels[next_states], chances.tolist(), rewards.tolist()
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow([*_COLUMNS, *settings])
        writer.writerows(zip(*cells, *settings.values(), strict=False))


def _require_readable(kind: str, labels: Sequence[Label]) -> None:
    texts = [str(label).strip() for label in labels]
    if not all(text and text.isprintable() for text in texts) or in_order(labels_from([texts])[0]) != list(labels):
        raise InputError(
            f"a CSV table cannot keep the {kind} labels {brief(labels)}: it trims spaces, reads whole numbers as "
            "integers only if all labels are, and sorts numbers. Save as .json or .npz."
        )
