"""Which cells of a table are values and which are lower or upper bounds, however the table was reshaped."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from del_opt.studies.frames import Origin
from del_opt.studies.points import grouping_key

_ROLE = re.compile(r"(?<![^\W\d_])(value|lower|upper|saving|kind|method)(?![^\W\d_])", re.IGNORECASE)
_ENDS = {"lower", "upper"}
# The words of their texts are not about the table's numbers.
_PROSE = {"structure", "method", "kind", "status", "reason", "notes", "agent", "state", "action"}

Place = tuple[int, int]


class _Level(NamedTuple):
    """A row of headings, or a column of texts, which may say what the cells are: "lower", or "K upper"."""

    axis: int
    """0 if it has a label for each row, and 1 if for each column."""
    labels: Sequence[Any]
    others: list[Sequence[Any]]
    """The labels that tell its rows or columns apart besides."""
    skipped: set[int]
    """The columns that hold labels."""


class Layout:
    """`flat` is `table` with the levels of its index as its first columns, and one row of headings."""

    def __init__(self, table: pd.DataFrame, flat: pd.DataFrame, origin: Origin) -> None:
        self.cells = flat.to_numpy(dtype=object)
        self._origin = origin
        self._known = {name for source in origin.sources for name in source.columns}
        self._n_index = flat.shape[1] - table.shape[1]
        self._headings = [
            (name, [None] * self._n_index + table.columns.get_level_values(level).tolist())
            for level, name in enumerate(table.columns.names)
        ]
        names = [*table.index.names[: self._n_index], *map(_only, table.columns)]
        self._names = [origin.first_name(name) for name in names]
        # After a pivot, a structure that is called "gain" does not name that column of the study.
        spread = {label_key(cell) for source in origin.sources for cell in source.get(table.columns.name, ())}
        self._names[self._n_index :] = [None if name in spread else name for name in self._names[self._n_index :]]

        none = _Level(1, [None] * flat.shape[1], [], set(range(self._n_index)))
        self._level = max([none, *self._levels()], key=self._evidence)
        self._roles = [self._role_in(label) for label in self._level.labels]
        self._keys = self._numbered_keys()
        self._positions = {pair: at for at, pair in enumerate(zip(self._keys, self._roles, strict=True))}

    def role(self, place: Place) -> Hashable:
        """The column of a study that this cell comes from, or None if nothing tells."""
        column = place[1]
        name = self._names[column]
        if column < self._n_index:
            return self._role_in(name) or "label"
        stated = None if column in self._level.skipped else self._roles[place[self._level.axis]]
        is_parameter = name in self._known and name != "value"
        if stated in _ENDS or is_parameter:
            return stated or name
        return self._origin.pivoted or stated

    def beside(self, place: Place, role: str) -> Any:
        """The cell with this role that belongs with the one at `place`, or None."""
        axis = self._level.axis
        at = self._positions.get((self._keys[place[axis]], role))
        if at is None:
            return self.labels(place).get(role)
        return self.cells[(place[0], at) if axis else (at, place[1])]

    def labels(self, place: Place) -> dict[Hashable, Any]:
        """What the table says of a cell's row and column, such as its structure, by name."""
        row, column = place
        of_row = {name: self.cells[row, at] for at, name in enumerate(self._names) if at != column}
        of_column = {name: labels[column] for name, labels in self._headings}
        return {name: self._origin.first_name(label) for name, label in (of_row | of_column).items()}

    def _levels(self) -> list[_Level]:
        index = set(range(self._n_index))
        levels = []
        for name, labels in self._headings:
            if self._may_name_roles(name):
                levels.append(_Level(1, labels, [other for _, other in self._headings if other is not labels], index))
        for column, name in enumerate(self._names):
            if self._may_name_roles(name) and any(isinstance(cell, str) for cell in self.cells[:, column]):
                keys = index | self._ids_of_a_melt(column)
                others = [self.cells[:, at] for at in sorted(keys - {column})]
                levels.append(_Level(0, self.cells[:, column], others, keys))
        return levels

    def _may_name_roles(self, name: Hashable) -> bool:
        return name not in _PROSE and name not in self._known

    def _ids_of_a_melt(self, variable: int) -> set[int]:
        """They come before the column of variables, unless the numbers do too."""
        numeric = [at for at, column in enumerate(self.cells.T) if any(map(is_float, column))]
        if numeric and numeric[-1] > variable:
            return set(range(variable))
        return set(range(len(self._names))) - set(numeric)

    def _evidence(self, level: _Level) -> tuple[int, int, int]:
        """Most ends first; then bare names ahead of words in a text, and a melt's rows ahead of its heading."""
        texts = {self._origin.first_name(label) for label in level.labels if isinstance(label, str)}
        roles = set(map(self._role_in, texts)) - {None}
        names_columns = level.axis == 0 and bool(texts) and texts <= self._known
        return len(roles & _ENDS), len(texts & _ENDS), 2 if names_columns else int(bool(roles))

    def _role_in(self, label: Any) -> Hashable:
        text = self._origin.first_name(label)
        if not isinstance(text, str):
            return None
        if text in self._known:
            return text
        words = {word.lower() for word in _ROLE.findall(text)}
        telling = words & _ENDS or words
        return telling.pop() if len(telling) == 1 else None

    def _numbered_keys(self) -> list[Hashable]:
        """The same for a value and its ends. Where the labels repeat, the first of each belong together, and so on."""
        seen: Counter[Hashable] = Counter()
        keys: list[Hashable] = []
        for label, role, *others in zip(self._level.labels, self._roles, *self._level.others, strict=True):
            rest = _ROLE.sub("", str(self._origin.first_name(label)))
            key = rest, *map(label_key, others)
            keys.append((key, seen[key, role]))
            seen[key, role] += 1
        return keys


def is_float(cell: Any) -> bool:
    return isinstance(cell, float | np.floating)


def label_key(label: Any) -> Hashable:
    return None if pd.isna(label) is True else grouping_key(label)


def _only(heading: Hashable) -> Hashable:
    """Under several rows of headings, `reset_index` pads a name with empty texts."""
    is_padded = isinstance(heading, tuple) and all(part == "" for part in heading[1:])
    return heading[0] if is_padded else heading  # type: ignore[index]
