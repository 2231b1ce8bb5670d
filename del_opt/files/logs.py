"""Logs of experience: one row for each step, with the state, the action, the reward and the next state."""

import unicodedata
import warnings
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from del_opt.arrays import Floats
from del_opt.errors import DelOptWarning, InputError
from del_opt.files.cells import labels_in, numbers_in, require_finite
from del_opt.files.documents import FilePath, reading
from del_opt.files.tables import Table, column_positions, read_table

_COLUMNS = ("state", "action", "reward", "next_state")
_MISSING = ("na", "n/a", "#n/a", "nan", "<na>", "null", "none")


def load_log(path: FilePath) -> pd.DataFrame:
    """The CSV log at `path`, with the columns state, action, reward and next_state.

    Rewards are floats. States are all integers or all text, and so are actions.
    """
    with reading(path) as source:
        table = read_table(source, _COLUMNS)
        return _log_of(table, *numbers_in(table, "reward"))


def checked_log(log: Any) -> pd.DataFrame:
    """A user's own DataFrame, checked and put in the form that `load_log` gives."""
    if not isinstance(log, pd.DataFrame):
        raise InputError(f"a log must be a DataFrame, not {type(log).__name__}; read a CSV file with load_log")
    columns = {name: log.iloc[:, at] for name, at in column_positions(list(log.columns), _COLUMNS).items()}
    if log.empty:
        raise InputError("the log has no rows")
    table = Table({}, log.index, unit="row")
    for name, column in columns.items():
        if column.isna().any():
            raise InputError(f"{table.place(int(column.isna().argmax()))}: the {name} is missing (NaN)")
    if columns["reward"].dtype.kind in "biuf":
        rewards = columns.pop("reward").to_numpy(dtype=np.float64)
        texts = {name: _as_text(column) for name, column in columns.items()}
        return _log_of(replace(table, columns=texts | {"reward": rewards}), rewards)
    table = replace(table, columns={name: _as_text(column) for name, column in columns.items()})
    return _log_of(table, *numbers_in(table, "reward"))


def _as_text(column: pd.Series) -> np.ndarray:
    if column.dtype.kind not in "biuf":
        return np.array([str(cell) for cell in column.tolist()], dtype=object)
    codes, values = pd.factorize(column)
    texts = (str(int(value) if value % 1 == 0 else value) for value in values.tolist())
    return np.array(list(texts), dtype=object)[codes]


def _log_of(table: Table, rewards: Floats) -> pd.DataFrame:
    require_finite(table, "reward", rewards)
    columns = {"reward": rewards}
    for names in (("state", "next_state"), ("action",)):
        labels, positions = labels_in(table, *names)
        texts = [label for label in labels if isinstance(label, str)]
        if doubt := _lookalikes(names[0], texts) or _gaps_among_numbers(names[0], texts):
            warnings.warn(doubt, DelOptWarning, stacklevel=3)
        values = np.array(labels, dtype=np.int64 if isinstance(labels[0], int) else object)
        columns |= {name: values[at] for name, at in zip(names, positions, strict=True)}
    return pd.DataFrame({name: columns[name] for name in _COLUMNS})


def _lookalikes(kind: str, labels: list[str]) -> str | None:
    """In a model, a second spelling of a label breaks a sum. In a log it would split the counts unnoticed."""
    seen: dict[object, str] = {}
    for label in labels:
        meaning: object = " ".join(unicodedata.normalize("NFKC", label).casefold().split()).rstrip(".")
        with suppress(ValueError):
            meaning = float(label)
        if seen.setdefault(meaning, label) != label:
            return f"the {kind}s {seen[meaning]!r} and {label!r} count as two; if they are one, spell them alike"
    return None


def _gaps_among_numbers(kind: str, labels: list[str]) -> str | None:
    words = [label for label in labels if not label.removesuffix(".0").isdigit()]
    if len(words) == 1 < len(labels) and words[0].casefold() in _MISSING:
        return f"{words[0]!r} counts as one more {kind} beside the numbered ones; if it marks a gap, drop those rows"
    return None
