"""A table from CSV text. pandas parses the cells; we pick out the lines that are rows, and keep their numbers.

pandas would pad a short row and forgive a stray quote, both in silence, so those are refused before it reads.
"""

import csv
import io
import string
from collections.abc import Iterator
from functools import partial
from reprlib import repr as brief
from typing import NamedTuple

import numpy as np
import pandas as pd

from del_opt._support.arrays import Bools, Ints
from del_opt.errors import InputError
from del_opt.files.columns import NUMERIC, Wanted
from del_opt.files.layouts import Layout, layout_of
from del_opt.files.margins import is_comment, without_footer
from del_opt.files.tables import Remark, Table

# From 3.1 on, pandas parses floats exactly by default, and deprecates this option.
_EXACT_FLOATS = {"float_precision": "round_trip"} if pd.__version__.startswith(("2.", "3.0.")) else {}
_USUAL_FIRST_CHARACTERS = list(f"{string.digits}{string.ascii_letters}-(".encode())


class _Rows(NamedTuple):
    content: bytes
    """The rows alone, with no header, comment or empty line."""
    lines: Ints
    comments: list[Remark]
    last_position: int | None
    """That of the text's last cell; None if the text does not end in a row."""


def parse_table(text: str, wanted: Wanted) -> Table:
    """Titles, comments, a footer and empty rows are no part of the table."""
    layout = layout_of(text, wanted)
    body, footer = without_footer(text, layout)
    rows = _rows_in(body.encode(), layout)
    positions = layout.positions
    unclaimed = wanted.unclaimed(layout.header[: layout.width], positions) if layout.has_header else []

    as_text: dict[int, type] = dict.fromkeys([*positions.values(), *unclaimed], object)
    as_numbers: dict[int, type] = {at: float for name, at in positions.items() if name in NUMERIC}
    try:
        frame = _parsed(rows, layout, as_text | as_numbers)
    except ValueError:  # Cells such as 25%, 1/4 or a typo are for `numbers_in` to read or to refuse.
        frame = _parsed(rows, layout, as_text)

    titles = [Remark(f"line {number}", line) for number, line in enumerate(layout.titles, 1)]
    ends_in_a_cell = not body.endswith(("\n", '"'))
    return Table(
        columns={name: frame[at].to_numpy() for name, at in positions.items()},
        places=rows.lines,
        headings={name: layout.header[at].strip() if layout.has_header else name for name, at in positions.items()},
        others=tuple(frame[at].rename(layout.header[at].strip()) for at in unclaimed),
        remarks=(*titles, *rows.comments, Remark("the footer", footer)),
        delimiter=layout.delimiter,
        open_end=next((name for name, at in positions.items() if ends_in_a_cell and at == rows.last_position), None),
        read_as_text=partial(_column_as_text, rows, layout),
    )


def _parsed(rows: _Rows, layout: Layout, types: dict[int, type]) -> pd.DataFrame:
    """The columns at the positions that `types` lists."""
    return pd.read_csv(
        io.BytesIO(rows.content),
        sep=layout.delimiter,
        decimal="," if layout.delimiter == ";" else ".",
        lineterminator="\n",
        skipinitialspace=True,
        skip_blank_lines=False,
        header=None,
        usecols=list(types),
        dtype=types,
        na_filter=False,  # NA is a label
        **_EXACT_FLOATS,
    )


def _column_as_text(rows: _Rows, layout: Layout, name: str) -> pd.Series:
    at = layout.positions[name]
    return _parsed(rows, layout, {at: object})[at].set_axis(rows.lines)


def _rows_in(content: bytes, layout: Layout) -> _Rows:
    """Most lines are plainly rows, which is seen for all at once. Only the others are split into cells here."""
    codes = np.frombuffer(content, dtype=np.uint8)
    # Line i, counted from 0, is content[edges[i] : edges[i + 1]].
    edges = np.r_[0, np.flatnonzero(codes[:-1] == ord("\n")) + 1, len(codes)]
    top = len(layout.titles)
    in_a_row = np.arange(len(edges) - 1) >= top
    starts_a_row = in_a_row.copy()
    unusual = in_a_row & ~_are_plain_rows(content, edges, layout)
    unusual[top : top + 1] = True

    comments = []
    last_position = layout.width - 1
    for first, end, cells in _records(content, edges, np.flatnonzero(unusual), layout.delimiter):
        if first == top and layout.has_header:
            in_a_row[first:end] = False
        elif is_comment(cells, layout):
            comments.append(Remark(f"line {first + 1}", " ".join(cells)))
            in_a_row[first:end] = False
        elif not "".join(cells).strip():
            in_a_row[first:end] = False
        elif len(cells) != layout.width:
            _require_width(cells, first + 1, layout)
        if end > first + 1:
            starts_a_row[first + 1 : end] = False
        if end == len(in_a_row):
            last_position = len(cells) - 1

    if not in_a_row.any():
        raise InputError("the table has a header, but no rows")
    runs = edges[np.flatnonzero(np.diff(in_a_row, prepend=False, append=False))].reshape(-1, 2)
    rows = b"".join(content[start:stop] for start, stop in runs.tolist())
    return _Rows(rows, np.flatnonzero(in_a_row & starts_a_row) + 1, comments, last_position if in_a_row[-1] else None)


def _are_plain_rows(content: bytes, edges: Ints, layout: Layout) -> Bools:
    """Whether each line starts like a label, has the header's number of cells, and cannot touch a quoted cell."""
    if layout.delimiter == " " and b"  " in content:  # several spaces are one delimiter, so their count misleads
        return np.zeros(len(edges) - 1, dtype=bool)
    codes = np.frombuffer(content, dtype=np.uint8)
    start_well = np.isin(codes[edges[:-1]], _USUAL_FIRST_CHARACTERS)
    delimiters = np.diff(np.searchsorted(np.flatnonzero(codes == ord(layout.delimiter)), edges))
    amid_quotes = (edges[1:] > content.find(b'"')) & (edges[:-1] <= content.rfind(b'"'))
    return start_well & (delimiters == layout.width - 1) & ~amid_quotes


def _records(content: bytes, edges: Ints, lines: Ints, delimiter: str) -> Iterator[tuple[int, int, list[str]]]:
    """The range of lines and the cells of each record that these lines hold. A quoted cell may span several."""
    spans = zip(edges[lines].tolist(), edges[lines + 1].tolist(), strict=True)
    texts = (content[start:stop].decode() for start, stop in spans)
    reader = csv.reader(texts, delimiter=delimiter, skipinitialspace=True, strict=True)
    numbers = lines.tolist()
    done = 0
    try:
        for cells in reader:
            yield numbers[done], numbers[reader.line_num - 1] + 1, cells
            done = reader.line_num
    except csv.Error as error:
        raise InputError(f"line {numbers[done] + 1} is not valid CSV ({error}); check its quotes") from error


def _require_width(cells: list[str], line: int, layout: Layout) -> None:
    width = layout.width
    # Remarks may stand under empty headings, but digits there may be the decimals of the last column.
    has_remark = len(cells) > width and not cells[width].isdigit()
    beyond = cells[len(layout.header) :] if has_remark else cells[width:]
    if len(cells) < width:
        remedy = "; was the file cut off?"
    elif "".join(beyond).strip():
        remedy = "; put decimal commas, and labels with commas, in quotes" if layout.delimiter == "," else ""
    else:
        return
    row = brief(layout.delimiter.join(cells))
    raise InputError(f"line {line} has {len(cells)} cells, but the header has {width}: {row}{remedy}")
