"""Finding the header and the delimiter of a CSV table, as programs and spreadsheets save it."""

import csv
import re
from itertools import islice
from typing import NamedTuple

from del_opt.errors import InputError
from del_opt.files.columns import NUMERIC, Wanted

DELIMITERS = ",;\t| "
_MOST_TITLE_LINES = 100
_NUMBER = re.compile(r"\s*[-+−]?[.,]?\d[\d.,/]*([eE][-+]?\d+)?\s*%?\s*")


class Layout(NamedTuple):
    titles: list[str]
    """The lines above the table."""
    delimiter: str
    header: list[str]
    """The cells of the table's first line, which is a row unless `has_header`."""
    has_header: bool
    positions: dict[str, int]
    width: int
    """How many cells a row must have."""


def layout_of(text: str, wanted: Wanted) -> Layout:
    top = top_lines(text)
    skipped, delimiter = _find_header(top, wanted)
    header = cells_of(top[skipped], delimiter)
    if not wanted.by_position:
        header = _over_its_cells(header, top[skipped + 1 :], delimiter)
    width = max((position for position, name in enumerate(header) if name.strip()), default=0) + 1
    positions = wanted.positions(header[: max(width, wanted.count or 0)])
    width = max(width, max(positions.values()) + 1)

    numeric = [positions[name] for name in NUMERIC if name in positions]
    starts_with_a_row = wanted.by_position and any(_NUMBER.fullmatch(header[at]) for at in numeric)
    _refuse_rows_above(top[:skipped], delimiter, numeric, width)
    return Layout(top[:skipped], delimiter, header, not starts_with_a_row, positions, width)


def header_fit(text: str, wanted: Wanted) -> int:
    """How many of the required columns the table's header names."""
    trials = (cells_of(line, delimiter) for line in top_lines(text) for delimiter in DELIMITERS)
    return max(map(wanted.matches, trials), default=0)


def top_lines(text: str) -> list[str]:
    # Unlike splitlines, this copies no more than it needs, and leaves form feeds and the like in their cells.
    return [line[0] for line in islice(re.finditer(r".*\n|.+", text), _MOST_TITLE_LINES)]


def cells_of(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True), [])


def _over_its_cells(header: list[str], below: list[str], delimiter: str) -> list[str]:
    """R writes no heading over its row names, and NumPy puts a # before the first heading."""
    lines = [line for line in below if line.strip() and not line.startswith("#")]
    rows = [cells_of(line, delimiter) for line in lines]
    surplus = {len(row) - len(header) for row in rows}
    if surplus == {-1} and header[0] == "#":
        return header[1:]
    if surplus != {1} or not all(row[-1].strip() for row in rows):
        return header
    are_quoted = all(line.startswith('"') for line in lines)
    are_names = are_quoted or all(row[0].isdigit() for row in rows)
    are_distinct = len({row[0] for row in rows}) == len(rows)
    # Between commas, the cell too many may be the decimals of the last column instead.
    may_be_decimals = delimiter == "," and all(row[-1].isdigit() for row in rows) and not are_quoted
    return ["", *header] if are_names and are_distinct and not may_be_decimals else header


def _find_header(top: list[str], wanted: Wanted) -> tuple[int, str]:
    """The number of lines above the header, or above the first row if there is none, and the delimiter."""
    if not "".join(top).strip():
        raise InputError("the file is empty")
    trials = {
        (number, delimiter): cells_of(line, delimiter)
        for number, line in enumerate(top)
        if line.strip()
        for delimiter in DELIMITERS
    }

    def as_header(trial: tuple[int, str]) -> tuple[int, bool]:
        cells = trials[trial]
        spaced = trial[1] == " "
        found = wanted.matches(cells)
        # Labels such as `s` and `a` make a row look like part of a header, and words do the same for a title.
        doubtful = found < len(wanted.required) and (spaced or any(map(_NUMBER.fullmatch, cells)))
        named = 0 if doubtful else found
        wide_enough = len(cells) >= len(wanted.required) and not spaced
        return named, wide_enough

    def as_first_row(trial: tuple[int, str]) -> tuple[bool, bool, int]:
        cells = trials[trial]
        number, delimiter = trial
        filled = sum(bool(cell.strip()) for cell in cells) >= len(wanted.required)
        is_row = filled and (delimiter != " " or any(map(_NUMBER.fullmatch, cells)))
        # Between semicolons or tabs, commas are decimal marks.
        outranks_commas = delimiter in ";\t|"
        return is_row, outranks_commas, -number

    return max(trials, key=as_first_row if wanted.by_position else as_header)


def _refuse_rows_above(titles: list[str], delimiter: str, numeric: list[int], width: int) -> None:
    """Sorting a sheet can move its header down among the rows, which must not pass for titles.

    A row has a number in the last `numeric` column or, in a table with none, something in every cell.
    """
    for number, line in enumerate(titles, 1):
        row = cells_of(line, delimiter)
        if len(row) < width:
            continue
        if _NUMBER.fullmatch(row[numeric[-1]]) if numeric else all(map(str.strip, row[:width])):
            raise InputError(f"line {number} looks like a row of the table, but is above the header")
