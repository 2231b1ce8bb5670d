"""The cells of a table, by column."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from del_opt._support.arrays import Bools

WITH_APOSTROPHES = 3  # the first version in which an apostrophe keeps a spreadsheet from running a text
_MOST_NAMED = 6


class Remark(NamedTuple):
    """Text that stands beside a table, such as a title or a comment."""

    place: str
    text: str


@dataclass(frozen=True)
class Table:
    """The cells of the wanted columns, as text or, where pandas has parsed them, as numbers."""

    columns: dict[str, np.ndarray]
    places: Any
    """For each row, its line in the file or its index in a DataFrame."""
    headings: dict[str, str]
    """What the table calls each column."""
    others: tuple[pd.Series, ...] = ()
    """The columns that were neither wanted nor switched off, each named by its heading."""
    remarks: tuple[Remark, ...] = ()
    version: int = 1
    unit: str = "line"
    delimiter: str = ","
    open_end: str | None = None
    """The column in which the file ends with no line break, so that its last cell may have been cut short."""
    as_spelt: bool = False
    """Whether Unicode spellings of one label count as different labels."""
    read_as_text: Callable[[str], pd.Series] | None = None
    """Reads a file's column again, as text by line."""

    @property
    def objective(self) -> str:
        """The name of the column that says what a step is worth."""
        return "cost" if "cost" in self.columns else "reward"

    def text_of(self, cell: str) -> str:
        """The text that a cell stands for."""
        return cell.strip().removeprefix("'").strip() if self.version >= WITH_APOSTROPHES else cell.strip()

    def as_written(self, name: str) -> np.ndarray:
        """The cells of a column, with its numbers as the file spells them. A DataFrame's stay numbers."""
        if self.read_as_text is None:
            return self.columns[name]
        return self.read_as_text(name).loc[self.places].to_numpy()

    def place(self, row: int) -> str:
        return f"{self.unit} {self.places[row]}"

    def named(self, marked: Bools) -> str:
        """The places of the first few marked rows."""
        rows = np.flatnonzero(marked)
        places = ", ".join(map(self.place, rows[:_MOST_NAMED]))
        return places if len(rows) <= _MOST_NAMED else f"{places} and {len(rows) - _MOST_NAMED:,} more"

    def only(self, kept: Bools) -> "Table":
        return replace(
            self,
            columns={name: column[kept] for name, column in self.columns.items()},
            places=np.asarray(self.places)[kept],
            others=tuple(column[kept] for column in self.others),
            open_end=self.open_end if kept[-1] else None,
        )

    def with_cells(self, name: str, marked: Bools, cells: Any) -> "Table":
        """The table with these cells in the marked rows of one column."""
        if not marked.any():
            return self
        column = self.columns[name].copy()
        column[marked] = np.broadcast_to(cells, column.shape)[marked]
        return replace(self, columns=self.columns | {name: column})
