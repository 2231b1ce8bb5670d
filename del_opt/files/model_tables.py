"""Reading a model from a long table, with one row for each outcome of each pair."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from del_opt._support.arrays import number
from del_opt.converters.horizons import Episodes
from del_opt.episodic.problem import Episodic, base_of
from del_opt.errors import DelOptWarning, InputError
from del_opt.files.cells import numeric_setting, setting
from del_opt.files.columns import Columns, Wanted
from del_opt.files.costs import COST_NOTE, model_of_negated
from del_opt.files.model_columns import criterion_roles, one_model, require_all_read, require_one_model, several_models
from del_opt.files.model_ends import problem_of
from del_opt.files.model_labels import LabelDoubts
from del_opt.files.model_rows import Rows, rows_of
from del_opt.files.other_columns import Role
from del_opt.files.restart_notes import notes_tell_of_restarts
from del_opt.files.reward_tables import RewardTable
from del_opt.files.sources import opened_table
from del_opt.files.table_versions import WITH_RESTARTED
from del_opt.model.mdp import MDP, annotated, with_rescaled_labels
from del_opt.model.rewards import RewardModel, reward_model_from
from del_opt.model.validation import RowSumError

COLUMNS = ("state", "action", "next_state", "probability", "reward")
# Settings are columns, not comments, so that they outlive sorting, spreadsheets and pandas.
_SETTINGS = (
    "reward_model",
    "del_opt_labels",
    "del_opt_precision",
    "del_opt_row_error",
    "del_opt_rescaled",
    "del_opt_restarted",
    "del_opt_notes",
)
BETWEEN_NOTES = " | "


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
    wanted = _wanted(columns, has_rewards=rewards is None)
    with opened_table(source, wanted, encoding) as whole:
        if reward_model is None:
            declared = setting(whole, "reward_model")
            reward_model = reward_model_from(declared) if declared else None
        table = one_model(whole, outcome)
        criterion = criterion_roles(episodes, reward_model)
        separate = None if rewards is None else RewardTable(rewards, wanted, criterion, encoding)
        precision = numeric_setting(whole, "del_opt_precision")

        build = partial(_built, wanted, criterion, reward_model, precision, episodes)
        try:
            problem, added_notes = build(rows_of(table, wanted, separate))
        except RowSumError as error:
            # A saved table may hold labels that differ only in their Unicode spelling, each with its own laws.
            try:
                problem, added_notes = build(rows_of(replace(table, as_spelt=True), wanted, separate))
            except InputError:
                raise error from None

        joined_notes = whole.text_of(setting(whole, "del_opt_notes") or "")
        notes = [note for note in joined_notes.split(BETWEEN_NOTES) if note] + added_notes
        row_error = number(numeric_setting(whole, "del_opt_row_error") or 0, "del_opt_row_error", least=0, most=1)
        restarted = bool(numeric_setting(whole, "del_opt_restarted"))
        if whole.version < WITH_RESTARTED:
            restarted = notes_tell_of_restarts(notes)

    if isinstance(problem, Episodic):
        return replace(problem, mdp=annotated(problem.mdp, *notes, row_error=row_error, restarted=restarted))
    return annotated(problem, *notes, row_error=row_error, restarted=restarted)


def _wanted(columns: Columns, has_rewards: bool) -> Wanted:
    optional = ("done", "available", "outcome", "observations", *_SETTINGS)
    if has_rewards:
        return replace(Wanted.of(COLUMNS, optional, columns), advice=_advice)
    # `columns` then serves the table of rewards too.
    wanted = Wanted.of(COLUMNS[:-1], ("reward", *optional), columns)
    return replace(wanted, leniently=True, advice=_advice)


def _advice(missing: list[str]) -> str:
    if missing == ["probability"]:
        return (
            "With a row for each step and no probabilities, it is a log and no model: in Python, call "
            "estimate_mdp(path) for its MDP, or resample_constant(path) for its constant. If it is a model: {naming}"
        )
    if "reward" in missing:
        return "{naming} If rewards are in a table of their own, pass rewards=PATH or --reward-table PATH."
    return ""


def _built(
    wanted: Wanted,
    criterion: list[Role],
    reward_model: RewardModel | None,
    precision: float | None,
    episodes: Episodes,
    rows: Rows,
) -> tuple[MDP | Episodic, list[str]]:
    """The problem, and notes on it. A refusal repeats the doubts about the table, since one may be its cause."""
    require_all_read(rows, wanted, criterion)
    if rows.are_costs:
        is_over_early = episodes.are_posed and (rows.ends.any() or rows.dead_ends.size > 0)
        costs = 0 - rows.rewards[rows.probabilities > 0]
        # An episode that is over costs 0.
        reward_model = model_of_negated(np.append(costs, costs.dtype.type(0)) if is_over_early else costs, reward_model)

    require_one_model(rows)
    labels = LabelDoubts(rows)
    # With no start, a state that has no rows is refused below, where its line is named as a next state.
    if episodes.start is not None or not rows.dead_ends.size:
        labels.require_real()
    try:
        problem = problem_of(rows, reward_model, precision, episodes)
    except InputError as error:
        if isinstance(error, RowSumError):
            error.args = (f"{error}; {_where(rows, error.pair)}",)
        doubts = filter(None, [several_models(rows.table), *labels.reasons])
        error.args = ("; note that ".join([str(error), *doubts]),)
        raise
    notes = [COST_NOTE] * rows.are_costs
    for remark in labels.remarks:
        warnings.warn(remark, DelOptWarning, stacklevel=4)
        notes.append(f"{remark[0].upper()}{remark[1:]}.")
    return _with_rescaled_rows(problem, rows), notes


def _with_rescaled_rows(problem: MDP | Episodic, rows: Rows) -> MDP | Episodic:
    """`save` marks the lines of rescaled rows with the precision of all other numbers."""
    precision = numeric_setting(rows.table, "del_opt_rescaled")
    if precision is None:
        return problem
    if isinstance(problem, Episodic):
        return replace(problem, mdp=base_of(_with_rescaled_rows(problem.mdp, rows)))
    lines = np.flatnonzero([cell.strip() != "" for cell in rows.table.columns["del_opt_rescaled"]])
    labels = ((rows.state_labels[rows.states[line]], rows.action_labels[rows.actions[line]]) for line in lines)
    return with_rescaled_labels(problem, labels, number(precision, "del_opt_rescaled", above=0))


def _where(rows: Rows, pair: int) -> str:
    """The lines of a pair whose sum is wrong, or the one that repeats another, if any."""
    own = np.flatnonzero(rows.pairs == pair)
    next_states = rows.next_states[own]
    repeats = np.flatnonzero(pd.Series(next_states).duplicated())
    if not repeats.size:
        return f"see {rows.table.named(rows.pairs == pair)}"
    first = own[np.argmax(next_states == next_states[repeats[0]])]
    return f"{rows.table.place(own[repeats[0]])} repeats the next state of {rows.table.place(first)}"
