"""The DataFrame of a study. Tables made from it remember its rows, so that a value does not lose its bracket.

pandas drops `attrs` in a pivot, so this takes a subclass. It is the only module that uses pandas's hooks for one.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

ANSWER_COLUMNS = ("value", "lower", "upper")


@dataclass(frozen=True, eq=False)
class Origin:
    """Where a table's numbers come from.

    Attributes:
        sources: the last tables on the way to it that had `value`, `lower` and `upper`.
        pivoted: the column that a pivot spread over the cells, if one did.
        former_names: the first name of each label that was renamed.
    """

    sources: tuple[pd.DataFrame, ...] = ()
    pivoted: Hashable = None
    former_names: dict[Hashable, Hashable] = field(default_factory=dict)

    def first_name(self, label: Hashable) -> Hashable:
        return self.former_names.get(label, label) if isinstance(label, str) else label


def origin_of(table: Any) -> Origin:
    """What a table hands on to those that are made from it."""
    if isinstance(table, pd.DataFrame) and _has_answers(table):
        plain = pd.DataFrame(table)
        labels = [name for name in dict.fromkeys(plain.index.names) if isinstance(name, str) and name not in plain]
        return Origin((plain.reset_index(labels) if labels else plain,))
    return table._origin if isinstance(table, _Remembering) else Origin()


def _has_answers(table: pd.DataFrame) -> bool:
    columns = table.columns
    return columns.nlevels == 1 and columns.is_unique and all(name in columns for name in ANSWER_COLUMNS)


class _Remembering:
    _origin = Origin()

    def __finalize__(self: Any, other: Any, method: str | None = None, **options: Any) -> Any:
        """pandas calls it on each table that it makes from `other`, which for a merge or a concat lists several."""
        super().__finalize__(other, method, **options)  # type: ignore[misc]
        origins = [origin_of(parent) for parent in _parents(other)]
        pivoted = {origin.pivoted for origin in origins}
        names = {new: old for origin in origins for new, old in origin.former_names.items()}
        if method == "rename":
            names |= {new: names.get(old, old) for new, old in _renamed(self, other)}
        sources = {id(source): source for origin in origins for source in origin.sources}
        self._origin = Origin(tuple(sources.values()), pivoted.pop() if len(pivoted) == 1 else None, names)
        return self

    def _spread(self, wide: Any, column: Any) -> Any:
        """`wide`, told that its cells come from this column of ours. Several columns stand in its headings."""
        origin = origin_of(self)
        is_one = isinstance(column, str)
        wide._origin = replace(origin, pivoted=origin.pivoted or (origin.first_name(column) if is_one else None))
        return wide


def _parents(other: Any) -> list[Any]:
    if isinstance(other, pd.DataFrame | pd.Series):
        return [other]
    joined = getattr(other, "input_objs", None) or getattr(other, "objs", None)
    return list(joined or (getattr(other, side) for side in ("left", "right", "obj") if hasattr(other, side)))


def _renamed(after: Any, before: Any) -> Iterator[tuple[Hashable, Hashable]]:
    for new_axis, old_axis in zip(after.axes, before.axes, strict=True):
        for level in range(min(new_axis.nlevels, old_axis.nlevels)):
            pairs = zip(new_axis.get_level_values(level), old_axis.get_level_values(level), strict=True)
            yield from ((new, old) for new, old in pairs if isinstance(new, str) and new != old)


class StudyColumn(_Remembering, pd.Series):
    """A column of a `StudyTable`."""

    _metadata = [*pd.Series._metadata, "_origin"]  # noqa: RUF012

    @property
    def _constructor(self) -> type:
        return StudyColumn

    @property
    def _constructor_expanddim(self) -> type:
        return StudyTable

    def unstack(self, *arguments: Any, **options: Any) -> Any:
        return self._spread(super().unstack(*arguments, **options), self.name)


class StudyTable(_Remembering, pd.DataFrame):
    """A DataFrame in which `export_table` can find the bracket behind each `value`, even after a pivot."""

    _metadata = ["_origin"]  # noqa: RUF012

    @property
    def _constructor(self) -> type:
        return StudyTable

    @property
    def _constructor_sliced(self) -> type:
        return StudyColumn

    def pivot(self, **options: Any) -> Any:
        return self._spread(super().pivot(**options), options.get("values"))

    def pivot_table(self, values: Any = None, *arguments: Any, **options: Any) -> Any:
        return self._spread(super().pivot_table(values, *arguments, **options), values)
