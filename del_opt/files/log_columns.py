"""The columns of a log beyond its four: how often each row occurred, and those that must not go unread."""

from dataclasses import replace

import numpy as np
import pandas as pd

from del_opt._support.arrays import Ints
from del_opt.errors import InputError
from del_opt.files import roles
from del_opt.files.cells import finite_numbers_in, texts_of, values_of
from del_opt.files.columns import Wanted, how_to_ignore, how_to_name
from del_opt.files.other_columns import Role, require_no_other, unread
from del_opt.files.tables import Table
from del_opt.model.labels import words_of

_MOST_STEPS = 2**53  # as far as floats count
_ROUNDING = 0.02  # of a sum of printed probabilities
_SAMPLE = 100
_INDEX_WORDS = {"t", "id", "index", "step", "time", "episode", "run", "seed"}
_POSING = "A log gives an MDP; to pose that problem, pass the estimate's `.mdp` to `Episodic`."
_REWARD_MODEL = Role(
    "reward_model", "declare the reward model", "Pass that to `estimate_mdp` as reward_model.", names="rewardmodel"
)


def require_all_read(table: Table, wanted: Wanted) -> None:
    has_ends = "done" in table.columns
    time_limits = replace(roles.TIME_LIMITS, remedy="If so, pass {name:truncated}.")
    suspected = [
        roles.PROBABILITIES,
        roles.ends_in(table),
        time_limits if has_ends else roles.FIRST_STEPS,
        roles.COUNTS,
        replace(roles.AVAILABLE, remedy="Drop the rows that do not count.", names="available isavailable"),
        replace(roles.UNAVAILABLE, remedy="Drop the rows that do not count."),
        replace(roles.DISCOUNT, remedy=f"{_POSING} If 0 ends an episode, mark those steps in a column `done`."),
        replace(roles.HORIZON, remedy=_POSING),
        roles.DURATIONS,
        roles.MODELS,
        _REWARD_MODEL,
        *roles.objectives_under(wanted),
    ]
    require_no_other(table, wanted, suspected)


def require_no_laws(table: Table, pairs: Ints) -> None:
    """Refuse a column that sums to 1 for each pair, whatever it is called."""
    for column in table.others:
        top = values_of(texts_of(column.iloc[:_SAMPLE]))
        if ((top >= 0) & (top <= 1)).all() and (top % 1).any():
            sums = pd.Series(values_of(texts_of(column))).groupby(pairs).sum()
            if np.allclose(sums[sums > 0], 1, rtol=0, atol=_ROUNDING):
                raise unread(str(column.name), roles.PROBABILITIES.meaning, roles.PROBABILITIES.remedy)


def require_no_hidden_counts(table: Table, log: pd.DataFrame) -> None:
    """Refuse a column of whole numbers, by any name, in a log whose rewards repeat and whose rows never do."""
    candidates = [column for column in table.others if _may_count(column)]
    if candidates and 2 * log[table.objective].nunique() <= len(log) and not log.duplicated().any():
        raise unread(str(candidates[0].name), f"{roles.COUNTS.meaning}, since no row repeats", roles.COUNTS.remedy)


def _may_count(column: pd.Series) -> bool:
    top = values_of(texts_of(column.iloc[:_SAMPLE]))
    are_whole = np.isfinite(top).all() and (top >= 1).all() and not (top % 1).any()
    numbers_the_steps = (np.diff(top) > 0).all() or not _INDEX_WORDS.isdisjoint(words_of(column.name))
    return bool(are_whole and np.ptp(top) > 0 and not numbers_the_steps)


def counts_in(table: Table) -> Ints:
    counts = finite_numbers_in(table, "count")
    faulty = (counts < 0) | (counts % 1 != 0) | (counts > _MOST_STEPS / len(counts))
    if faulty.any():
        raise InputError(
            f"{table.named(faulty)}: the {table.headings['count']} {counts[faulty.argmax()]:g} is no number of steps. "
            "Rows can be counted, but not weighted; if these are probabilities, read the table with `load`."
        )
    if not counts.any():
        raise InputError("the log has no steps, since every count is 0")
    return counts.astype(np.int64)


def require_no_counter(table: Table, log: pd.DataFrame) -> None:
    """A column `count` may number the steps, or each pair's visits. It then goes up by one, while steps repeat."""
    counts = log["count"]
    rises = (counts.diff() == 1) | (counts.groupby([log.state, log.action]).diff() == 1)
    if rises.mean() > 0.5 and log.drop(columns="count").duplicated().any():
        heading = table.headings["count"]
        raise InputError(
            f"the column {heading!r} goes up by one, so it may number the steps; if it does, pass "
            f"{how_to_ignore(heading)}. If it says how often each row occurred, pass {how_to_name('count', heading)}"
        )
