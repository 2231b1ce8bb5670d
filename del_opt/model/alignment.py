"""pandas frames and series as arrays, put in one order by their labels. pandas itself is not imported."""

import sys
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from del_opt._support.arrays import Ints
from del_opt.errors import InputError
from del_opt.model.labels import names_a_cost, spelling

_REWARDS = ("rewards", "R")


def is_labelled(table: Any) -> bool:
    """Whether it is a frame or a series."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(table, pandas.DataFrame | pandas.Series)


def has_labels(table: Any) -> bool:
    """Whether it is a frame or a series, or a list or a dict that holds one."""
    if "pandas" not in sys.modules:
        return False
    if isinstance(table, Mapping):
        return any(map(is_labelled, table.values()))
    if isinstance(table, list | tuple):
        return any(map(is_labelled, table))
    return is_labelled(table)


class Axis:
    """The states or the actions. Their order is that of the declared labels, or else of the first labels met.

    Labels that are just 0, 1, 2, ... in any order are positions, unless the axis itself has those labels.
    """

    def __init__(self, kind: str, declared: Any = None) -> None:
        listed = isinstance(declared, Iterable) and not isinstance(declared, str | bytes | dict | set | frozenset)
        self.kind = kind
        self.declared = list(declared) if listed else declared
        self.met: list[Any] | None = None
        self._texts = list(map(_text, self.declared)) if listed else None

    @property
    def labels(self) -> Any:
        """The declared labels, or else those met; None if there were only positions."""
        return self.met if self.declared is None else self.declared

    def knows(self, found: Iterable[Any]) -> bool:
        """Whether these are the axis's labels, in any order."""
        return self._texts is not None and set(map(_text, found)) == set(self._texts)

    def order(self, found: Iterable[Any], name: str) -> Ints:
        """For each place on the axis, where `found` has it."""
        labels = list(found)
        places = {_text(label): place for place, label in enumerate(labels)}
        if len(places) < len(labels):
            label, times = Counter(map(_text, labels)).most_common(1)[0]
            raise InputError(f"{name} has the {self.kind} {label!r} {times} times")

        positions = [str(position) for position in range(len(labels))]
        if not self.knows(labels) and places.keys() == set(positions):
            return np.array([places[text] for text in positions], dtype=int)

        # Declared labels that the tables never use are new names for theirs.
        if self._texts is None or (self.met is None and places.keys().isdisjoint(self._texts)):
            self._texts = list(places)
        if not self.knows(labels):
            odd = min(places.keys() ^ set(self._texts))
            fault = f"has the unknown {self.kind}" if odd in places else f"lacks the {self.kind}"
            raise InputError(f"{name} {fault} {odd!r}; labelled tables are aligned by label, so they must agree")

        order = np.array([places[text] for text in self._texts], dtype=int)
        if not self.met:
            self.met = [labels[place] for place in order]
        return order


def aligned(table: Any, name: str, *axes: Axis) -> Any:
    """A labelled table as an array along these axes, or along the first ones. Anything else comes back as it is.

    A list or a dict of frames has one for each place on the first axis, and so has a two-level index.
    """
    if not has_labels(table):
        return table
    if is_labelled(table):
        return _aligned_table(table, name, axes)
    if isinstance(table, Mapping):
        given = list(table.values())
        items = [given[place] for place in axes[0].order(table, name)]
    else:
        items = table
    return [aligned(item, name, *axes[1:]) for item in items]


def _aligned_table(table: Any, name: str, axes: tuple[Axis, ...]) -> np.ndarray:
    values = _numbers(table)
    if name in _REWARDS:
        _require_no_costs(table, name)
    indexes = table.axes
    index_spans_two_axes = len(axes) > 1 and table.index.nlevels == 2 and not axes[0].knows(table.index)
    if index_spans_two_axes:
        values, indexes = _unfolded(table, values, name)
    if len(indexes) > len(axes):
        raise InputError(f"{name} has {len(indexes)} labelled axes, where {len(axes)} are expected")

    if len(indexes) == 2:
        rows, columns = indexes
        transposed = not axes[0].knows(rows) and axes[0].knows(columns) and axes[1].knows(rows)
        if transposed:
            values = values.T
            indexes = [columns, rows]
        if values.shape[1] == 1:  # One column is one quantity, whatever it is called.
            return values[axes[0].order(indexes[0], name)]

    orders = [axis.order(index, name) for axis, index in zip(axes, indexes, strict=False)]
    return values[np.ix_(*orders)]


def _require_no_costs(table: Any, name: str) -> None:
    """A series, or a frame with one column, says by its name what it holds."""
    headings = [table.name] if table.ndim == 1 else list(table.columns)
    if len(headings) == 1 and names_a_cost(headings[0]) and (_numbers(table) > 0).any():
        raise InputError(
            f"{name} is called {headings[0]!r}, but would be maximised; pass minus the costs, or rename it to 'reward'"
        )


def in_step(*columns: Any) -> list[Any]:
    """Columns of one table, with those that have the same index in another order put in the order of the first."""
    first = next(filter(is_labelled, columns), None)
    if first is None:
        return list(columns)
    return [column.loc[first.index] if _same_rows(column, first) else column for column in columns]


def _same_rows(column: Any, first: Any) -> bool:
    """Whether the two have the same distinct row labels, in any order."""
    if not is_labelled(column) or len(column) != len(first):
        return False
    return column.index.is_unique and first.index.is_unique and column.index.isin(first.index).all()


def _numbers(table: Any) -> np.ndarray:
    values = table.to_numpy()
    # Nullable and mixed columns come out as objects.
    return np.array(values.tolist()) if values.dtype == object else values


def _unfolded(table: Any, values: np.ndarray, name: str) -> tuple[np.ndarray, list[Any]]:
    """A table with a two-level index, as an array with an axis for each level and 0 where it has no row.

    A missing reward is NaN instead, which is refused unless its pair is unavailable.
    """
    if not table.index.is_unique:
        repeated = table.index[table.index.duplicated()]
        raise InputError(f"{name} has the row {repeated[0]!r} more than once")
    outer_places, outer_labels = table.index.get_level_values(0).factorize()
    inner_places, inner_labels = table.index.get_level_values(1).factorize()
    if min(outer_places.min(initial=0), inner_places.min(initial=0)) < 0:
        raise InputError(f"{name} has a row whose label is missing (NaN)")
    full = np.zeros((len(outer_labels), len(inner_labels), *values.shape[1:]), dtype=values.dtype)
    if name in _REWARDS and values.dtype.kind in "biuf":
        full = np.full_like(full, np.nan, dtype=values.dtype if values.dtype.kind == "f" else float)
    full[outer_places, inner_places] = values
    return full, [outer_labels, inner_labels, *table.axes[1:]]


def _text(label: Any) -> str:
    """A file gives a frame numbers down its side, and the same numbers as text along its top."""
    if isinstance(label, float) and label.is_integer():
        label = int(label)
    return spelling(label)
