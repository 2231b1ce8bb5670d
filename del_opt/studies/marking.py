"""A table's numbers, marked with how to print them: a bound rounded outwards, and an open bracket in full."""

from collections import defaultdict
from collections.abc import Hashable
from decimal import ROUND_CEILING, ROUND_FLOOR
from functools import cache, cached_property
from math import inf, isnan
from typing import Any

import numpy as np
import pandas as pd

from del_opt._support.digits import Bounds, Figure
from del_opt.constants.claims import Kind
from del_opt.constants.figures import Answer
from del_opt.errors import InputError
from del_opt.studies.frames import ANSWER_COLUMNS, Origin, origin_of
from del_opt.studies.layouts import Layout, Place, is_float, label_key
from del_opt.studies.savings import SAVING_BOUNDS

# A saving is proved from below.
_ROUNDINGS: dict[Hashable, str] = {
    **dict.fromkeys(("lower", "saving", "saving_lower"), ROUND_FLOOR),
    **dict.fromkeys(("upper", "saving_upper"), ROUND_CEILING),
}
_NUMBERS = (float, int, np.floating, np.integer)
_RESULTS = (*ANSWER_COLUMNS, "saving", *SAVING_BOUNDS, "seconds")


def marked_cells(table: pd.DataFrame, flat: pd.DataFrame, *, rounds: bool) -> np.ndarray:
    """The cells of `flat`, as in `Layout`, with a `Figure` or `Bounds` in place of each number that needs one.

    Unless the table `rounds`, it is data to be read again, and a value that has its two ends beside it stays a number.
    """
    origin = origin_of(table)
    layout = Layout(table, flat, origin)
    sources = _Sources(origin)
    marked = layout.cells.copy()
    for column, cells in enumerate(layout.cells.T):
        rows = [row for row, cell in enumerate(cells) if _is_number(cell)]
        guessed = sources.column_with(cells[rows])
        for row in rows:
            role = layout.role((row, column)) or guessed
            if role != "value" and not rounds:
                continue
            if role == "value":
                shown = _shown_value(layout, (row, column), sources, rounds)
            else:
                shown = Figure(cells[row], _ROUNDINGS.get(role))
            if isinstance(shown, Bounds) or (rounds and is_float(cells[row])):
                marked[row, column] = shown
    return marked


def _shown_value(layout: Layout, place: Place, sources: "_Sources", rounds: bool) -> Figure | Bounds:
    value = layout.cells[place]
    lower, upper, kind, method = (layout.beside(place, role) for role in Answer._fields[1:])
    kind, method = (text if isinstance(text, str) else None for text in (kind, method))
    if _is_number(lower) and _is_number(upper):
        return Answer(value, lower, upper, kind, method).shown if rounds else Figure(value)

    answers = sources.behind(value, layout.labels(place))
    if not answers and kind in (Kind.PARTIAL_BOUND, Kind.UPPER_ESTIMATE):
        least, most = (value, inf) if kind == Kind.PARTIAL_BOUND else (0.0, value)
        answers = [
            Answer(value, lower if _is_number(lower) else least, upper if _is_number(upper) else most, kind, method)
        ]
    if any(answer.is_open for answer in answers):
        # If several rows fit the cell, this holds for each of them.
        return Bounds(min(answer.lower for answer in answers), max(answer.upper for answer in answers))
    return answers[0].shown if answers else Figure(value)


def _is_number(cell: Any) -> bool:
    return isinstance(cell, _NUMBERS) and not isinstance(cell, bool) and not isnan(cell)


class _Sources:
    """The rows of the studies that a table was made from."""

    def __init__(self, origin: Origin) -> None:
        self._tables = origin.sources
        self._labelling = {name for table in self._tables for name in table.columns} - set(_RESULTS)
        self._by = cache(self._grouped)

    def column_with(self, numbers: np.ndarray) -> str | None:
        """The first of `value`, `lower` and `upper` that has all these numbers, for a column that no label explains."""
        if not all(map(is_float, numbers)):
            return None
        return next((name for name in ANSWER_COLUMNS if self._numbers[name].issuperset(numbers)), None)

    def behind(self, value: float, labels: dict[Hashable, Any]) -> list[Answer]:
        """The answers that a value with these labels may stand for."""
        names = tuple(name for name in labels if name in self._labelling)
        key = tuple(label_key(labels[name]) for name in names)
        found = self._by((*names, "value")).get((*key, value)) or self._by(("value",)).get((value,), [])
        if not found and any(answer.is_open for answer in self._by(names).get(key, [])):
            raise InputError(
                f"the table's {value:g} was computed from the `value` of an open bracket, so it says nothing sure of "
                "K. Compute with `lower` and `upper` instead, and leave the rounding to `digits`."
            )
        return found

    @cached_property
    def _rows(self) -> list[dict[Hashable, Any]]:
        rows = (row for table in self._tables for row in table.to_dict("records"))
        return [row for row in rows if all(_is_number(row[name]) for name in ANSWER_COLUMNS)]

    @cached_property
    def _numbers(self) -> dict[str, set[float]]:
        return {name: {row[name] for row in self._rows} for name in ANSWER_COLUMNS}

    def _grouped(self, names: tuple[Hashable, ...]) -> dict[tuple[Hashable, ...], list[Answer]]:
        groups = defaultdict(list)
        for row in self._rows:
            groups[tuple(label_key(row.get(name)) for name in names)].append(Answer.of_row(row))
        return groups
