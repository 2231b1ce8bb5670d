"""Logs of experience: one row for each step, with the state, the action, the reward and the next state."""

from collections.abc import Collection
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from del_opt._support.arrays import Ints
from del_opt.errors import InputError
from del_opt.files.cells import finite_numbers_in, labels_in
from del_opt.files.columns import Columns, Wanted
from del_opt.files.costs import require_clear_sign
from del_opt.files.cut_offs import require_whole
from del_opt.files.documents import FilePath
from del_opt.files.doubtful_labels import Sign, doubts_about
from del_opt.files.log_columns import (
    counts_in,
    require_all_read,
    require_no_counter,
    require_no_hidden_counts,
    require_no_laws,
)
from del_opt.files.log_ends import Steps, ends_and_cuts
from del_opt.files.sources import opened_table
from del_opt.files.tables import Table
from del_opt.model.labels import spelling
from del_opt.model.validation import Label

_COLUMNS = ("state", "action", "reward", "next_state")


def load_log(
    path: FilePath | pd.DataFrame, *, columns: Columns = None, start: Label | None = None, encoding: str | None = None
) -> pd.DataFrame:
    """Return the log in a .csv or .xlsx file or a DataFrame, as a DataFrame of state, action, reward and next_state.

    Rewards are floats. States are all integers or all text, and so are actions. A step that a `done` column
    marks leads to the state of the next row, where the next episode starts. A log of costs keeps the column `cost`
    in place of `reward`, and one that says how often each row occurred keeps the column `count`. Any other column
    that could change the answer is refused, and so are missing labels and labels that differ only in case.

    Args:
        columns, encoding: as in `load`.
        start: the label of the state at which every episode starts. Steps that are done lead there, and so do
            steps into a state that the log never leaves.
    """
    return checked_log(path, columns=columns, start=start, encoding=encoding)


def checked_log(
    source: Any,
    *,
    columns: Columns = None,
    start: Label | None = None,
    encoding: str | None = None,
    real_states: Collection[Label] = (),
    real_actions: Collection[Label] = (),
) -> pd.DataFrame:
    """`load_log`, for a caller who may vouch for some labels."""
    if not isinstance(source, pd.DataFrame | str | PathLike):
        raise InputError(f"a log must be a DataFrame or the path of a file, not {type(source).__name__}")
    wanted = Wanted.of(_COLUMNS, ("done", "truncated", "count"), columns)
    with opened_table(source, wanted, encoding) as table:
        require_all_read(table, wanted)
        require_whole(table)
        counts = counts_in(table) if "count" in table.columns else None
        if counts is not None:
            table = table.only(counts > 0)
            counts = counts[counts > 0]
        ends, cuts = ends_and_cuts(table)
        # The next state of a step that is done may be left out, or be one that nothing else mentions.
        table = table.with_cells("next_state", ends, table.columns["state"])

        values = finite_numbers_in(table, table.objective)
        require_clear_sign(table, wanted, values)
        state_labels, (states, next_states) = labels_in(table, "state", "next_state")
        action_labels, (actions,) = labels_in(table, "action")
        require_no_laws(table, states * len(action_labels) + actions)
        _require_real(table, "state", state_labels, [states, next_states], real_states)
        _require_real(table, "action", action_labels, [actions], real_actions)
        steps = Steps(table, state_labels, states, next_states, ends, cuts, counts)
        if "done" not in table.columns and not wanted.switches_off("done"):
            steps.require_no_hidden_ends()
        next_states, notes = steps.with_restarts(start)

        found = {
            "state": _values(state_labels)[states],
            "action": _values(action_labels)[actions],
            table.objective: values.astype(np.float64),
            "next_state": _values(state_labels)[next_states],
        }
        log = pd.DataFrame(found)
        if counts is not None:
            log["count"] = counts
            if "count" not in wanted.chosen:
                require_no_counter(table, log)
        elif not wanted.switches_off("count"):
            require_no_hidden_counts(table, log)

    earlier_notes = getattr(source, "attrs", {}).get("del_opt_notes", ())
    notes = [*earlier_notes, *notes]
    if notes:
        log.attrs["del_opt_notes"] = notes
    return log


def _values(labels: list[Label]) -> np.ndarray:
    return np.array(labels, dtype=np.int64 if isinstance(labels[0], int) else object)


def _require_real(table: Table, kind: str, labels: list[Label], columns: list[Ints], real: Collection[Label]) -> None:
    """Refuse a label that may be a gap or a second spelling, since it would split the counts. Nothing else can tell."""
    vouched = set(map(spelling, real))
    for doubt in doubts_about(kind, labels):
        concerned = [at for at in (doubt.position, doubt.twin) if at is not None]
        if doubt.sign is Sign.PATTERN or vouched >= {spelling(labels[at]) for at in concerned}:
            continue
        rarer = min((np.logical_or.reduce([column == at for column in columns]) for at in concerned), key=np.sum)
        raise InputError(
            f"{table.named(rarer)}: {doubt.reason}. `estimate_mdp` and `resample_constant` also take a label as it is "
            f"if {kind}s=[...] lists it."
        )
