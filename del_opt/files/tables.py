"""Finding the header and the rows of a CSV table, as programs and spreadsheets save it."""

import csv
import re
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from operator import itemgetter
from pathlib import Path
from reprlib import repr as brief
from typing import Any

import numpy as np

from del_opt.errors import InputError
from del_opt.files.documents import bare_name, read_text

_DELIMITERS = ",;\t|"
_MOST_TITLE_LINES = 100


@dataclass(frozen=True)
class Table:
    """The cells of the wanted columns, not yet interpreted."""

    columns: dict[str, np.ndarray]
    places: Any
    """For each row, its line in the file or its index in a DataFrame."""
    unit: str = "line"
    delimiter: str = ","

    def place(self, row: int) -> str:
        return f"{self.unit} {self.places[row]}"


def read_table(path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> Table:
    """The named columns as text. Titles above the header, empty rows and other columns are skipped."""
    text = read_text(path)
    top = list(islice(_lines(text), _MOST_TITLE_LINES))
    skipped, delimiter = _find_header(top, required)
    reader = csv.reader(islice(_lines(text), skipped, None), delimiter=delimiter, skipinitialspace=True, strict=True)
    cells: list[str] = []
    lines = array("q")
    ended = 0
    try:
        header = next(reader)
        positions = column_positions(header, required, optional)
        width = max(position for position, name in enumerate(header) if name.strip()) + 1
        _refuse_rows_above(top[:skipped], delimiter, positions["reward"], width)
        wanted, telling, ended = itemgetter(*positions.values()), positions[required[0]], reader.line_num
        for row in reader:
            line, ended = skipped + ended + 1, reader.line_num
            if len(row) != width or not row[telling].strip():
                if not "".join(row).strip():
                    continue
                # Remarks may stand under empty headings, but digits there may be the decimals of the last column.
                beyond = row[len(header) :] if row[width : width + 1] and not row[width].isdigit() else row[width:]
                if len(row) < width or "".join(beyond).strip():
                    raise InputError(_ragged(line, row, width, delimiter))
            cells.extend(wanted(row))
            lines.append(line)
    except csv.Error as error:
        raise InputError(f"line {skipped + ended + 1} is not valid CSV ({error}); check its quotes") from error
    if not lines:
        raise InputError("the table has a header, but no rows")
    columns = np.array(cells, dtype=object).reshape(len(lines), -1).T
    return Table(dict(zip(positions, columns, strict=True)), lines, delimiter=delimiter)


def column_positions(header: Sequence[Any], required: Sequence[str], optional: Sequence[str] = ()) -> dict[str, int]:
    """Where each column is, whatever the case, spaces and punctuation of its name."""
    names, positions = [bare_name(name) for name in header], {}
    for column in (*required, *optional):
        times = names.count(bare_name(column))
        if times > 1:
            raise InputError(f"the column {column!r} appears {times} times; remove or rename all but one")
        if times:
            positions[column] = names.index(bare_name(column))
        elif column in required:
            found = ", ".join(map(brief, header[:12])) or "none"
            raise InputError(
                f"the column {column!r} is missing: the table needs {', '.join(required)}, and has {found}"
            )
    return positions


def _lines(text: str) -> Iterator[str]:
    # Unlike splitlines, this copies one line at a time and leaves form feeds and the like in their cells.
    return (match[0] for match in re.finditer(r".*\n|.+", text))


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True), [])


def _find_header(top: list[str], required: Sequence[str]) -> tuple[int, str]:
    """The number of lines above the first one that names the most columns, and its delimiter."""
    if not "".join(top).strip():
        raise InputError("the file is empty")
    wanted = set(map(bare_name, required))
    trials = [(number, delimiter) for number, line in enumerate(top) if line.strip() for delimiter in _DELIMITERS]
    return max(trials, key=lambda trial: len(wanted.intersection(map(bare_name, _cells(top[trial[0]], trial[1])))))


def _refuse_rows_above(titles: list[str], delimiter: str, reward_position: int, width: int) -> None:
    """Sorting a sheet can move its header down among the rows, which must not pass for titles."""
    for number, line in enumerate(titles, 1):
        row = _cells(line, delimiter)
        if len(row) >= width and re.fullmatch(r"[-+]?[\d.,]+([eE][-+]?\d+)?", row[reward_position].strip()):
            raise InputError(f"line {number} looks like a row of the table, but is above the header")


def _ragged(line: int, row: list[str], width: int, delimiter: str) -> str:
    remedy = "; put decimal commas, and labels with commas, in quotes" * (len(row) > width and delimiter == ",")
    return f"line {line} has {len(row)} cells, but the header has {width}: {brief(delimiter.join(row))}{remedy}"
