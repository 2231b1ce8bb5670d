"""What the plots of a sweep read from its table: the axes, the kinds of value, and where the policy changes."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from del_opt.constants.claims import SAMPLINGS, Kind, symbol_of
from del_opt.errors import InputError
from del_opt.plots.legends import legend_below
from del_opt.plots.style import open_brackets, plain, require_rows_of_k
from del_opt.studies.cells import NOT_APPLICABLE
from del_opt.studies.points import grouping_key, policies_differ

_NEEDED = ("structure", "method", "value", "lower", "upper", "kind", "status", "policy")
# A triangle points to where K lies.
MARKERS = {Kind.EXACT: "o", Kind.UPPER_ESTIMATE: "v", Kind.PARTIAL_BOUND: "^", Kind.UNPROVED: "s"}
MEANINGS = {
    Kind.EXACT: "regret constant K",
    Kind.UPPER_ESTIMATE: "upper estimate of K",
    Kind.PARTIAL_BOUND: "partial bound on K",
    Kind.UNPROVED: "value that proves nothing about K",
}
POLICY_CHANGES = "optimal policy changes"


def applicable_rows(table: pd.DataFrame) -> pd.DataFrame:
    if not isinstance(table, pd.DataFrame) or not set(_NEEDED) <= set(table.columns):
        raise InputError(f"expected the table of a sweep, with the columns {', '.join(_NEEDED)}")
    require_rows_of_k(table)
    rows = table[table.status != NOT_APPLICABLE].reset_index(drop=True)
    if rows.empty:
        raise InputError("there is nothing to plot: the table has no row whose method applies")
    return rows.fillna({"structure": "", "policy": ""})  # empty texts come back from a CSV as NaN


def other_parameters(rows: pd.DataFrame, axes: list[Any]) -> list[str]:
    """The parameters that vary, other than those that `axes` decide."""
    names = list(rows.columns[: list(rows.columns).index("structure")])
    keys = rows[list(dict.fromkeys(names + axes))].map(grouping_key)

    def count(columns: list[str]) -> int:
        """How many combinations of values these columns have."""
        codes = [keys[name].factorize()[0] for name in columns]
        return len(set(zip(*codes, strict=True))) or 1

    return [name for name in names if count([*axes, name]) > count(axes)]


def axis_column(rows: pd.DataFrame, name: str | None, taken: list[str | None]) -> str:
    if name is None:
        free = [one for one in other_parameters(rows, []) if one not in taken]
        if not free:
            raise InputError("too few parameters vary in this table; name the columns to plot")
        return free[0]
    if name not in rows.columns:
        raise InputError(f"the table has no column {name!r}; it has {', '.join(map(str, rows.columns))}")
    return name


def require_numbers(rows: pd.DataFrame, name: str) -> None:
    if rows[axis_column(rows, name, [])].dtype.kind not in "iuf":
        raise InputError(f"the column {name!r} does not hold numbers")


def value_names(values: Sequence[Any]) -> list[str]:
    """The values of a parameter as texts, with as many digits as tell them apart."""
    numbers = {value for value in values if isinstance(value, float) and np.isfinite(value)}
    digits = next(count for count in range(4, 18) if len({f"{each:.{count}g}" for each in numbers}) == len(numbers))
    return [f"{value:.{digits}g}" if isinstance(value, float) else plain(value) for value in values]


def policy_breaks(policies: Iterable[str]) -> list[tuple[int, int]]:
    known = [(place, policy) for place, policy in enumerate(policies) if policy]
    return [(before, after) for (before, old), (after, new) in pairwise(known) if policies_differ(old, new)]


def kinds_in(rows: pd.DataFrame) -> list[Kind]:
    return [kind for kind in Kind if (rows.kind == kind).any()]


def kinds_to_tell_apart(rows: pd.DataFrame, column: str) -> list[Kind]:
    """Only `value` has kinds, and a single kind is named in the title."""
    kinds = kinds_in(rows) if column == "value" else []
    return kinds if len(kinds) > 1 else []


def worded_for(rows: pd.DataFrame, text: str) -> str:
    """A text about K, for rows that may be of T*."""
    symbol = symbol_of(rows.method)
    names = {"K": MEANINGS[Kind.EXACT], "T*": "sample complexity T*"}
    return names.get(symbol, symbol) if text == names["K"] else text.replace("K", symbol)


def title_of(rows: pd.DataFrame, column: str) -> str:
    kinds = kinds_in(rows)
    return worded_for(rows, _title_of_values(rows, kinds)) if column == "value" and kinds else plain(column)


def _title_of_values(rows: pd.DataFrame, kinds: list[Kind]) -> str:
    if open_brackets(rows).any() and np.isfinite(rows.upper).any() and set(rows.method) <= {"exact", *SAMPLINGS}:
        return "K, or the ends of its bracket"
    if kinds == [Kind.EXACT, Kind.UPPER_ESTIMATE]:
        return "K, or an upper estimate of it"
    if len(kinds) > 1 and Kind.UNPROVED not in kinds:
        return "K, or a bound on it"
    return MEANINGS[kinds[0]] if len(kinds) == 1 else "value of the programme"


def legend_of_all(ax: Axes, extra: Sequence[Artist] = ()) -> None:
    drawn = [*ax.lines, *ax.collections, *ax.patches]
    labelled, _ = ax.get_legend_handles_labels()
    legend_below(ax, [*(artist for artist in drawn if artist in labelled), *extra])
