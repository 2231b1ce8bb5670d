"""The cells of a table by column, and how they are read from CSV text."""

import csv
from array import array
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from operator import itemgetter
from reprlib import repr as brief
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from del_opt._support.arrays import Bools
from del_opt.errors import InputError
from del_opt.files.columns import Wanted
from del_opt.files.layouts import Layout, layout_of, lines_of
from del_opt.files.margins import is_comment, without_footer

_MOST_NAMED = 6


class Remark(NamedTuple):
    """Text that stands beside a table, such as a title or a comment."""

    place: str
    text: str


@dataclass(frozen=True)
class Table:
    """The cells of the wanted columns, not yet interpreted: text, or a DataFrame's own numbers."""

    columns: dict[str, np.ndarray]
    places: Any
    """For each row, its line in the file or its index in a DataFrame."""
    headings: dict[str, str]
    """What the table calls each column."""
    others: tuple[pd.Series, ...] = ()
    """The columns that were neither wanted nor switched off, each named by its heading."""
    remarks: tuple[Remark, ...] = ()
    unit: str = "line"
    delimiter: str = ","
    open_end: str | None = None
    """The column in which the file ends with no line break, so that its last cell may have been cut short."""
    as_spelt: bool = False
    """Whether Unicode spellings of one label count as different labels."""

    @property
    def objective(self) -> str:
        """The name of the column that says what a step is worth."""
        return "cost" if "cost" in self.columns else "reward"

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


def parse_table(text: str, wanted: Wanted) -> Table:
    """The columns as text. Titles, comments, a footer and empty rows are no part of them."""
    layout = layout_of(text, wanted)
    body, footer = without_footer(text, layout)
    unclaimed = wanted.unclaimed(layout.header[: layout.width], layout.positions) if layout.has_header else []
    rows = _read_rows(body, layout, [*layout.positions.values(), *unclaimed])
    if not rows.lines:
        raise InputError("the table has a header, but no rows")

    by_column = np.array(rows.cells, dtype=object).reshape(len(rows.lines), -1).T
    columns = dict(zip(layout.positions, by_column, strict=False))
    headings = {name: layout.header[at].strip() if layout.has_header else name for name, at in layout.positions.items()}
    others = tuple(
        pd.Series(cells, name=layout.header[at].strip(), dtype=object, copy=False)
        for at, cells in zip(unclaimed, by_column[len(columns) :], strict=False)
    )
    titles = [Remark(f"line {number}", line) for number, line in enumerate(layout.titles, 1)]
    remarks = (*titles, *rows.comments, Remark("the footer", footer))

    open_end = None
    if not body.endswith(("\n", '"')):
        open_end = next((name for name, at in layout.positions.items() if at == rows.last_position), None)
    return Table(columns, rows.lines, headings, others, remarks, delimiter=layout.delimiter, open_end=open_end)


class _Rows(NamedTuple):
    cells: list[str]
    """Those of all rows, in one list."""
    lines: Sequence[int]
    comments: list[Remark]
    last_position: int | None
    """That of the file's last cell; None if the file does not end in a row."""


def _read_rows(text: str, layout: Layout, positions: list[int]) -> _Rows:
    """The cells at these positions. A row can be empty only if the first of them is."""
    skipped = len(layout.titles)
    width = layout.width
    table_lines = islice(lines_of(text), skipped, None)
    reader = csv.reader(table_lines, delimiter=layout.delimiter, skipinitialspace=True, strict=True)
    # The extra position makes a tuple even of one column.
    picked = itemgetter(*positions, 0)
    telling = positions[0]
    may_have_comments = "#" in text

    cells: list[str] = []
    lines = array("q")
    comments = []
    ended = 0
    try:
        if layout.has_header:
            next(reader)
        ended = reader.line_num
        for row in reader:
            line = skipped + ended + 1
            ended = reader.line_num
            if may_have_comments and is_comment(row, layout):
                comments.append(Remark(f"line {line}", " ".join(row)))
                continue
            if len(row) != width or not row[telling].strip():
                if not "".join(row).strip():
                    continue
                _require_width(row, line, layout)
            cells.extend(picked(row))
            lines.append(line)
    except csv.Error as error:
        raise InputError(f"line {skipped + ended + 1} is not valid CSV ({error}); check its quotes") from error

    ends_in_a_row = len(lines) > 0 and lines[-1] == line
    return _Rows(cells, lines, comments, len(row) - 1 if ends_in_a_row else None)


def _require_width(row: list[str], line: int, layout: Layout) -> None:
    width = layout.width
    # Remarks may stand under empty headings, but digits there may be the decimals of the last column.
    has_remark = len(row) > width and not row[width].isdigit()
    beyond = row[len(layout.header) :] if has_remark else row[width:]
    if len(row) < width or "".join(beyond).strip():
        raise InputError(_ragged(line, row, width, layout.delimiter))


def _ragged(line: int, row: list[str], width: int, delimiter: str) -> str:
    remedy = ""
    if len(row) < width:
        remedy = "; was the file cut off?"
    elif len(row) > width and delimiter == ",":
        remedy = "; put decimal commas, and labels with commas, in quotes"
    return f"line {line} has {len(row)} cells, but the header has {width}: {brief(delimiter.join(row))}{remedy}"
