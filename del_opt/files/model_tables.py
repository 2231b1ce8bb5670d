"""Reading a model from a long table, with one row for each outcome of each pair."""

import warnings
from dataclasses import dataclass, replace
from functools import partial
from reprlib import repr as brief
from typing import Any

import numpy as np
import pandas as pd

from del_opt._support.arrays import Bools, Ints, number
from del_opt.converters.episodes import EpisodicTable
from del_opt.converters.horizons import Episodes
from del_opt.converters.restarts import restarted
from del_opt.episodic.problem import Episodic
from del_opt.errors import DelOptWarning, InputError
from del_opt.files.cells import flags_in, labels_in, number_from, numbers_in, observations_in, require_finite
from del_opt.files.columns import Columns, Wanted
from del_opt.files.cut_offs import require_whole
from del_opt.files.documents import bare_name, check_format
from del_opt.files.reward_tables import looked_up_rewards
from del_opt.files.sources import opened_table
from del_opt.files.tables import Table
from del_opt.model.labels import lookalikes
from del_opt.model.mdp import MDP, annotated
from del_opt.model.outcomes import observations_at
from del_opt.model.rewards import RewardModel, reward_model_from
from del_opt.model.validation import NEGATIVE_ZERO, Label, RowSumError
from del_opt.planning.graphs import absorbing_states

COLUMNS = ("state", "action", "next_state", "probability", "reward")
# Settings are columns, not comments, so that they outlive sorting, spreadsheets and pandas.
_SETTINGS = ("reward_model", "del_opt_precision", "del_opt_row_error", "del_opt_notes", "del_opt_version")
BETWEEN_NOTES = " | "
VERSION = 2
_END = " end of an episode "  # no table has this label, since cells are trimmed


@dataclass(frozen=True)
class _Rows:
    """A table's rows, with states and actions as positions among their labels."""

    table: Table
    state_labels: list[Label]
    action_labels: list[Label]
    states: Ints
    actions: Ints
    next_states: Ints
    chances: np.ndarray
    rewards: np.ndarray
    ends: Bools

    @property
    def pairs(self) -> Ints:
        return self.states * len(self.action_labels) + self.actions


def read_model_table(
    source: Any,
    reward_model: RewardModel | None,
    columns: Columns,
    rewards: Any,
    episodes: Episodes,
    outcome: Any,
    encoding: str | None,
) -> MDP | Episodic:
    """The arguments are those of `load`."""
    episodes.require_posed_or_plain()
    with opened_table(source, _wanted(columns, has_rewards=rewards is None), encoding) as whole:
        _check_version(whole)
        if reward_model is None:
            declared = _setting(whole, "reward_model")
            reward_model = reward_model_from(declared) if declared else None
        table, mixture = _one_outcome(whole, outcome)
        precision = _numeric_setting(whole, "del_opt_precision")

        build = partial(_built, reward_model=reward_model, precision=precision, episodes=episodes)
        try:
            mdp, doubts = build(_rows_of(table, rewards, columns, encoding), mixture)
        except RowSumError as error:
            # A saved table may hold labels that differ only in their Unicode spelling, each with its own laws.
            try:
                mdp, doubts = build(_rows_of(replace(table, as_spelt=True), rewards, columns, encoding), mixture)
            except InputError:
                raise error from None

        joined_notes = _setting(whole, "del_opt_notes") or ""
        notes = [note for note in joined_notes.split(BETWEEN_NOTES) if note]
        row_error = number(_numeric_setting(whole, "del_opt_row_error") or 0, "del_opt_row_error", least=0, most=1)

    for doubt in doubts:
        warnings.warn(doubt, DelOptWarning, stacklevel=3)
        notes.append(f"{doubt[0].upper()}{doubt[1:]}.")
    if isinstance(mdp, Episodic):
        return replace(mdp, mdp=annotated(mdp.mdp, *notes, row_error=row_error))
    return annotated(mdp, *notes, row_error=row_error)


def _wanted(columns: Columns, has_rewards: bool) -> Wanted:
    optional = ("done", "outcome", "observations", *_SETTINGS)
    if has_rewards:
        return Wanted.of(COLUMNS, optional, columns)
    # `columns` then serves the table of rewards too.
    wanted = Wanted.of(COLUMNS[:-1], ("reward", *optional), columns)
    return replace(wanted, leniently=True)


def _check_version(table: Table) -> None:
    version = _numeric_setting(table, "del_opt_version")
    if version is not None:
        written = int(version) if version.is_integer() else version
        check_format({"format": "csv", "version": written}, "csv", VERSION)


def _one_outcome(table: Table, outcome: Any) -> tuple[Table, str | None]:
    """Tables for robust MDPs hold several models, which an index tells apart. Returns one, and any doubt."""
    if "outcome" not in table.columns:
        if outcome is not None:
            raise InputError(
                "there is no column such as `idoutcome` to choose by; name it with columns={'outcome': ...}"
            )
        return table, None

    heading = table.headings["outcome"]
    codes, spellings = pd.factorize(table.columns["outcome"])
    texts = [text.strip().removesuffix(".0") for text in spellings]
    values = list(filter(None, dict.fromkeys(texts)))
    if outcome is not None:
        chosen = str(outcome).removesuffix(".0")
        if chosen not in values:
            raise InputError(f"the column {heading!r} has no {outcome!r}, but {brief(values)}")
        return table.only(np.isin(texts, [chosen, ""])[codes]), None
    if len(values) <= 1:
        return table, None

    doubt = (
        f"the column {heading!r} has {len(values)} values, and may tell several models apart. Choose one, as with "
        f"outcome={values[0]!r} or --outcome {values[0]}, or sum them with columns={{'outcome': None}} or "
        "--columns outcome="
    )
    if "id" in bare_name(heading):
        raise InputError(doubt)
    # A column named just `outcome` may be a remark, such as "success".
    return table, f"all rows were summed, though {doubt}"


def _rows_of(table: Table, separate_rewards: Any, columns: Columns, encoding: str | None) -> _Rows:
    ends = flags_in(table, "done")
    if ends.any():  # Where an episode ends, the next state may be left out.
        blank = ends & (np.char.strip(table.columns["next_state"].astype(str)) == "")
        filled = np.where(blank, table.columns["state"], table.columns["next_state"])
        table = replace(table, columns=table.columns | {"next_state": filled})

    state_labels, (states, next_states) = labels_in(table, "state", "next_state")
    action_labels, (actions,) = labels_in(table, "action")
    pairs = states * len(action_labels) + actions if table.open_end == "reward" else None
    require_whole(table, pairs)

    numeric = ("probability", "reward") if separate_rewards is None else ("probability",)
    numbers = numbers_in(table, *numeric)
    chances = numbers[0]
    require_finite(table, "probability", chances)
    if (chances < NEGATIVE_ZERO).any():
        row = int(np.argmax(chances < NEGATIVE_ZERO))
        raise InputError(
            f"{table.place(row)}: the probability from (state {state_labels[states[row]]!r}, action "
            f"{action_labels[actions[row]]!r}) is {chances[row]:g}; it must not be negative"
        )

    if separate_rewards is None:
        rewards = numbers[1]
        require_finite(table, "reward", np.where(chances == 0, 0, rewards))
    else:
        keys = {
            "state": (state_labels, states),
            "action": (action_labels, actions),
            "next_state": (state_labels, next_states),
        }
        rewards = looked_up_rewards(separate_rewards, columns, keys, chances > 0, encoding)
    return _Rows(table, state_labels, action_labels, states, actions, next_states, chances, rewards, ends)


def _built(rows: _Rows, mixture: str | None, **options: Any) -> tuple[MDP | Episodic, list[str]]:
    """The MDP, and the doubts about it. A refusal repeats them, since one may be its cause."""
    found = mixture, lookalikes("state", rows.state_labels), lookalikes("action", rows.action_labels)
    doubts = list(filter(None, found))
    try:
        return _mdp_of(rows, **options), doubts
    except InputError as error:
        if isinstance(error, RowSumError):
            own = np.flatnonzero(rows.pairs == error.pair)
            error.args = (f"{error}; {_where(rows.table, own, rows.next_states[own])}",)
        error.args = ("; note that ".join([str(error), *doubts]),)
        raise


def _mdp_of(
    rows: _Rows, reward_model: RewardModel | None, precision: float | None, episodes: Episodes
) -> MDP | Episodic:
    if episodes.are_posed:
        columns = (rows.states, rows.actions, rows.next_states, rows.chances, rows.rewards, rows.ends)
        table = EpisodicTable(rows.state_labels, rows.action_labels, *columns, observations_in(rows.table))
        return episodes.of_table(table, reward_model, precision)

    start = episodes.start
    n_states = len(rows.state_labels)
    dead_ends = np.setdiff1d(np.arange(n_states), rows.states)
    if start is None:
        _require_no_episodes(rows, dead_ends)

    # For now, the states at which episodes end stay where they are, and so does one more for the rows that are done.
    terminal = np.append(dead_ends, n_states) if rows.ends.any() else dead_ends
    mdp = _absorbed_at(terminal, rows, reward_model, precision)
    if start is None:
        return mdp
    if not rows.ends.any():
        return restarted(mdp, start, absorbing_states(mdp.kernel))

    where = f"with a row that is {rows.table.headings['done']!r}"
    reached = np.intersect1d(dead_ends, rows.next_states[~rows.ends])
    if reached.size:
        where += f", or at {mdp.state_names(reached)}"
    return restarted(mdp, start, terminal, where=where)


def _require_no_episodes(rows: _Rows, dead_ends: Ints) -> None:
    labels = rows.state_labels
    table = rows.table
    if rows.ends.any():
        raise InputError(
            f"the column {table.headings['done']!r} ends episodes, so say where they restart: start=STATE or "
            f"--start STATE, such as {labels[rows.states[0]]!r}. To ignore the column, pass columns={{'done': None}} "
            "or --columns done="
        )
    if dead_ends.size:
        row = int(np.isin(rows.next_states, dead_ends).argmax())
        raise InputError(
            f"{table.place(row)}: the next state {labels[rows.next_states[row]]!r} has no action, since no row starts "
            "from it. Mend its spelling or, if episodes end there, say where they restart: start=STATE or "
            "--start STATE."
        )


def _absorbed_at(terminal: Ints, rows: _Rows, reward_model: RewardModel | None, precision: float | None) -> MDP:
    """The table's MDP, with one action that stays put at each terminal state."""
    labels = rows.state_labels
    stays = np.ones(len(terminal), dtype=rows.chances.dtype)
    some_valid_reward = rows.rewards[rows.chances.argmax()]
    columns = (
        np.append(rows.states, terminal),
        np.append(rows.actions, np.zeros_like(terminal)),
        np.append(np.where(rows.ends, len(labels), rows.next_states), terminal),
        np.append(rows.chances, stays),
        np.append(rows.rewards, np.full(len(terminal), some_valid_reward)),
    )
    all_labels = [*labels, _END] if rows.ends.any() else labels
    entries = np.append(np.arange(len(rows.states)), np.zeros_like(terminal))
    return MDP.from_outcomes(
        *columns,
        observations=observations_at(observations_in(rows.table), entries),
        n_states=len(all_labels),
        n_actions=len(rows.action_labels),
        state_labels=all_labels,
        action_labels=rows.action_labels,
        reward_model=reward_model,
        precision=precision,
    )


def _where(table: Table, rows: np.ndarray, next_states: np.ndarray) -> str:
    """The lines of a pair whose sum is wrong, and the one that repeats another, if any."""
    repeats = np.flatnonzero(pd.Series(next_states).duplicated())
    if repeats.size:
        first = rows[np.argmax(next_states == next_states[repeats[0]])]
        return f"{table.place(rows[repeats[0]])} repeats the next state of {table.place(first)}"
    places = ", ".join(map(table.place, rows[:6]))
    return f"see {places} and more" if len(rows) > 6 else f"see {places}"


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
