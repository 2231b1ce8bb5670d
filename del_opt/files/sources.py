"""Where a table comes from: a text file, a workbook or a DataFrame."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
import pandas as pd

from del_opt._support.size_limits import require_within
from del_opt.errors import DelOptError, InputError
from del_opt.files.columns import Wanted
from del_opt.files.documents import read_text, reading
from del_opt.files.tables import Table, header_fit, parse_table

_NUMERIC = ("probability", "reward")


@contextmanager
def opened_table(source: Any, wanted: Wanted, encoding: str | None) -> Iterator[Table]:
    """The table in a file or a DataFrame. Errors in the block name the file."""
    if isinstance(source, pd.DataFrame):
        yield _frame_table(source, wanted)
        return
    with reading(source) as path:
        text = _sheet_text(path, wanted) if path.suffix.lower() == ".xlsx" else read_text(path, encoding)
        yield parse_table(text, wanted)


def _frame_table(frame: pd.DataFrame, wanted: Wanted) -> Table:
    places = frame.index
    if wanted.count is None and not wanted.by_position and any(name is not None for name in frame.index.names):
        named = [name for name in frame.index.names if name is not None and name not in frame.columns]
        frame = frame.reset_index(named)
    header = list(frame.columns)
    positions = wanted.positions(header)
    if frame.empty:
        raise InputError("the table has no rows")
    columns = {name: _cells(frame.iloc[:, at], name in _NUMERIC) for name, at in positions.items()}
    headings = {name: str(header[at]) for name, at in positions.items()}
    return Table(columns, places, headings, unit="row")


def _cells(column: pd.Series, numeric: bool) -> np.ndarray:
    """Numbers stay numbers where they are wanted, float32 included. All else is text, which is empty if missing."""
    of_numbers = column.dtype.kind in "biuf"
    if of_numbers and numeric:
        narrow = column.dtype.kind == "f" and column.dtype.itemsize < 8
        itemsize = column.dtype.itemsize if narrow else 8
        return column.to_numpy(dtype=f"f{itemsize}", na_value=np.nan)
    if not of_numbers:
        return np.where(column.isna(), "", np.array([str(cell) for cell in column.tolist()], dtype=object))
    codes, values = pd.factorize(column)
    texts = (str(int(value) if value % 1 == 0 else value) for value in values.tolist())
    return np.array([*texts, ""], dtype=object)[codes]  # a missing value has the code −1


def _sheet_text(path: Path, wanted: Wanted) -> str:
    """The sheet that holds the table, as CSV with a line for each of its rows."""
    try:
        with ZipFile(path) as archive:
            require_within("text_bytes", sum(entry.file_size for entry in archive.infolist()))
        sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="openpyxl")
    except ImportError as error:
        raise DelOptError("reading .xlsx needs the extra `xlsx`: pip install openpyxl") from error
    except (DelOptError, MemoryError, OSError):
        raise
    except Exception as error:  # on damaged bytes, zipfile and the XML parser raise many unrelated types
        raise InputError(f"not a valid .xlsx workbook ({error}); save it again, or save as CSV UTF-8") from error

    texts = {name: sheet.to_csv(header=False, index=False, lineterminator="\n") for name, sheet in sheets.items()}
    fits = {name: header_fit(text, wanted) for name, text in texts.items() if text.strip()}
    best = [name for name, fit in fits.items() if fit == max(fits.values())]
    if len(best) > 1 and (wanted.by_position or fits[best[0]] == len(wanted.required)):
        raise InputError(
            f"the sheets {best[0]!r} and {best[1]!r} could each be the table; "
            "choose one, and pass pandas.read_excel(path, sheet_name=...)"
        )
    return texts[best[0]] if best else ""
