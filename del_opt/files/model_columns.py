"""The columns of a model's table beyond its five: which model to read, and those that must not go unread."""

from reprlib import repr as brief
from typing import Any

import numpy as np
import pandas as pd

from del_opt._support.arrays import Floats, Ints
from del_opt.converters.horizons import Episodes
from del_opt.errors import InputError
from del_opt.files import roles
from del_opt.files.cells import texts_of, values_of
from del_opt.files.columns import Wanted, how_to_ignore
from del_opt.files.documents import bare_name
from del_opt.files.doubtful_labels import is_gap
from del_opt.files.model_rows import Rows
from del_opt.files.other_columns import Role, all_equal, require_no_other, sample_of, unread
from del_opt.files.tables import Table
from del_opt.model.rewards import RewardModel

_ROUNDING = 0.01  # of a probability that is printed with two decimals
_TRUTH_VALUES = {"true", "false"}


def criterion_roles(episodes: Episodes, reward_model: RewardModel | None) -> list[Role]:
    """A column that states the question is harmless where the caller asks that same question."""
    return [
        roles.DISCOUNT.accepting(all_equal(episodes.discount)),
        roles.HORIZON.accepting(all_equal(episodes.horizon)),
        roles.NOISE.accepting(all_equal(getattr(reward_model, "sigma", None))),
        roles.DURATIONS,
    ]


def require_all_read(rows: Rows, wanted: Wanted, criterion: list[Role]) -> None:
    table = rows.table
    counts = Role(
        "count",
        "weigh the rows otherwise than their probabilities do",
        "Put the weights into the probabilities.",
        names=roles.COUNTS.names.removeprefix("0 "),
        words=roles.COUNTS.words,
        is_harmless=lambda values: _agree_with_probabilities(values, rows),
    )
    flags = [roles.ends_in(table), roles.TIME_LIMITS, roles.AVAILABLE, roles.UNAVAILABLE]
    require_no_other(table, wanted, [*flags, counts, *criterion, *roles.objectives_under(wanted)])

    for column in table.others:
        heading = str(column.name)
        sample = sample_of(column)
        is_known = any(role.fits(heading, sample) for role in flags) or bare_name(heading) in ("done", "dones")
        if not is_known and _is_true_and_false(column, sample) and not _marks_known_ends(column, rows):
            raise unread(
                heading,
                "end episodes or switch actions off, since it holds true and false",
                "If so, pass {name:done}, or {name:available}.",
            )


def _is_true_and_false(column: pd.Series, sample: set[str]) -> bool:
    is_boolean = column.dtype.kind == "b" or set() < sample <= _TRUTH_VALUES
    return is_boolean and len(set(texts_of(column))) > 1


def _marks_known_ends(column: pd.Series, rows: Rows) -> bool:
    """Whether it is true at just those steps that the table shows to be last ones anyway."""
    are_last = rows.ends if rows.ends.any() else rows.absorbing[rows.next_states]
    are_marked = values_of(texts_of(column)) == 1
    return bool((are_marked == are_last)[~rows.absorbing[rows.states]].all())


def _agree_with_probabilities(counts: Floats, rows: Rows) -> bool:
    """Whether each pair has one count, or counts from which its probabilities follow."""
    by_pair = pd.Series(counts).groupby(rows.pairs)
    shares = (counts / by_pair.transform("sum")).fillna(0)
    return bool((by_pair.nunique() <= 1).all() or np.allclose(shares, rows.probabilities, rtol=0, atol=_ROUNDING))


def one_model(table: Table, outcome: Any) -> Table:
    """Tables for robust MDPs hold several models, which an index tells apart. Returns the chosen one, if any."""
    if "outcome" not in table.columns:
        if outcome is not None:
            raise InputError(
                "there is no column such as `idoutcome` to choose by; name it with columns={'outcome': ...}"
            )
        return table

    heading = table.headings["outcome"]
    codes, texts = _indices(table)
    values = list(filter(None, texts))
    if outcome is None:
        if len(values) > 1 and "id" in bare_name(heading):
            raise InputError(several_models(table))
        return table

    chosen = str(outcome).removesuffix(".0")
    if chosen not in values:
        raise InputError(f"the column {heading!r} has no {outcome!r}, but {brief(values)}")
    are_gaps = np.array([is_gap(text) and text != chosen for text in texts])[codes]
    if are_gaps.any():
        raise InputError(f"{table.named(are_gaps)}: the {heading} is missing; fill it in, or drop those rows")
    return table.only(np.isin(texts, [chosen, ""])[codes])


def _indices(table: Table) -> tuple[Ints, list[str]]:
    """Each row's position among the distinct values of the index."""
    codes, spellings = pd.factorize(table.columns["outcome"])
    merged, texts = pd.factorize(np.array([text.strip().removesuffix(".0") for text in spellings], dtype=object))
    return merged[codes], texts.tolist()


def several_models(table: Table) -> str | None:
    """The doubt, if the index has several values."""
    values = list(filter(None, _indices(table)[1])) if "outcome" in table.columns else []
    if len(values) <= 1:
        return None
    heading = table.headings["outcome"]
    return (
        f"the column {heading!r} has {len(values)} values, and may tell several models apart. Choose one, as with "
        f"outcome={values[0]!r} or --outcome {values[0]}, or sum them with {how_to_ignore('outcome')}"
    )


def require_one_model(rows: Rows) -> None:
    """A column named just `outcome` may be a remark, such as "success". Refuse it if its values are whole models.

    They are if each has whole laws, or has every pair with the same weight.
    """
    doubt = several_models(rows.table)
    if doubt is None:
        return
    codes, _ = _indices(rows.table)
    possible = rows.probabilities > 0
    weights = pd.Series(rows.probabilities[possible]).groupby([codes[possible], rows.pairs[possible]]).sum()
    by_value = weights.groupby(level=0)
    have_every_pair = (by_value.size() == len(np.unique(rows.pairs[possible]))).all()
    are_weighted = have_every_pair and (by_value.max() - by_value.min() <= _ROUNDING).all()
    # A remark on certain moves has whole laws too.
    are_whole = (weights >= 1 - _ROUNDING).all() and len(weights) < possible.sum()
    if are_weighted or are_whole or bare_name(rows.table.headings["outcome"]) == "model":
        raise InputError(doubt)
