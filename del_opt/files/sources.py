"""Where a table comes from: a text file, a workbook or a DataFrame."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from del_opt.errors import InputError
from del_opt.files.cells import texts_of
from del_opt.files.columns import NUMERIC, Wanted
from del_opt.files.csv_tables import parse_table
from del_opt.files.documents import read_text, reading
from del_opt.files.table_versions import with_version
from del_opt.files.tables import Remark, Table
from del_opt.files.workbooks import chosen_sheet


@contextmanager
def opened_table(source: Any, wanted: Wanted, encoding: str | None) -> Iterator[Table]:
    """The table in a file or a DataFrame. Errors in the block name the file."""
    if isinstance(source, pd.DataFrame):
        yield with_version(_frame_table(source, wanted))
        return
    with reading(source) as path:
        yield with_version(_file_table(path, wanted, encoding))


def _file_table(path: Path, wanted: Wanted, encoding: str | None) -> Table:
    if path.suffix.lower() != ".xlsx":
        return parse_table(read_text(path, encoding), wanted)
    text, other_sheets = chosen_sheet(path, wanted)
    table = parse_table(text, wanted)
    return replace(table, remarks=(*table.remarks, *other_sheets))


def _frame_table(frame: pd.DataFrame, wanted: Wanted) -> Table:
    places = frame.index
    remarks = tuple(Remark("the frame's attrs", f"{key}={value}") for key, value in frame.attrs.items())
    if wanted.count is None and not wanted.by_position and any(name is not None for name in frame.index.names):
        named = [name for name in frame.index.names if name is not None and name not in frame.columns]
        frame = frame.reset_index(named)
    header = list(frame.columns)
    positions = wanted.positions(header)
    if frame.empty:
        raise InputError("the table has no rows")
    columns = {name: _cells(frame.iloc[:, at], name in NUMERIC) for name, at in positions.items()}
    headings = {name: str(header[at]) for name, at in positions.items()}
    others = tuple(frame.iloc[:, at].rename(str(header[at])) for at in wanted.unclaimed(header, positions))
    return Table(columns, places, headings, others, remarks, unit="row")


def _cells(column: pd.Series, numeric: bool) -> np.ndarray:
    """Numbers stay numbers where they are wanted, float32 included. All else is text."""
    if not (numeric and column.dtype.kind in "biuf"):
        return texts_of(column)
    narrow = column.dtype.kind == "f" and column.dtype.itemsize < 8
    itemsize = column.dtype.itemsize if narrow else 8
    return column.to_numpy(dtype=f"f{itemsize}", na_value=np.nan)
