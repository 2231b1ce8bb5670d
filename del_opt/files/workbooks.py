"""An .xlsx workbook as CSV text, with each cell as a person sees it."""

import csv
import io
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any
from xml.etree.ElementTree import iterparse
from zipfile import ZipFile

from del_opt._support.size_limits import require_within
from del_opt.errors import DelOptError, InputError
from del_opt.files.cells import NOT_CALCULATED
from del_opt.files.columns import Wanted
from del_opt.files.layouts import cells_of, header_fit, top_lines
from del_opt.files.tables import Remark


def chosen_sheet(path: Path, wanted: Wanted) -> tuple[str, list[Remark]]:
    """The sheet that holds the table, as CSV with a line for each of its rows, and the top of the other sheets."""
    texts = {name: text for name, text in _sheet_texts(path).items() if text.strip()}
    if not texts:
        return "", []
    fits = {name: header_fit(text, wanted) for name, text in texts.items()}
    best = [name for name, fit in fits.items() if fit == max(fits.values())]
    if len(best) > 1 and (wanted.by_position or fits[best[0]] == len(wanted.required)):
        raise InputError(
            f"the sheets {best[0]!r} and {best[1]!r} could each be the table; "
            "choose one, and pass pandas.read_excel(path, sheet_name=...)"
        )
    if "probability" in wanted.required and not wanted.by_position and fits[best[0]] < len(wanted.required):
        _refuse_matrices(texts)
    return texts[best[0]], [Remark(f"the sheet {name!r}", _top_of(texts[name])) for name in texts if name != best[0]]


def _top_of(text: str) -> str:
    """The first lines, and then each cell of the first beside the one below it."""
    lines = top_lines(text)
    columns = zip(*(cells_of(line, ",") for line in lines[:2]), strict=False)
    return "".join(lines) + "\n".join(map(" ".join, columns))


def _refuse_matrices(texts: dict[str, str]) -> None:
    """A square sheet is a matrix, with labels on its top and its side or with none."""
    shapes = {name: (len(text.split("\n")) - 1, cells_of(top_lines(text)[0], ",")) for name, text in texts.items()}
    square = [name for name, (height, top) in shapes.items() if height == len(top) > 1]
    if len(square) < 2:
        return
    corner = shapes[square[0]][1][0]
    labels = "header=None" if corner[:1].isdigit() else "index_col=0"
    raise InputError(
        f"this workbook has one matrix to a sheet ({', '.join(map(repr, square[:12]))}), but `load` reads a long "
        f"table with a row for each outcome. Read it with sheets = pandas.read_excel(path, sheet_name=None, {labels}), "
        "and pass from_mdptoolbox({ACTION: sheets[ACTION], ...}, sheets[REWARDS])."
    )


def _sheet_texts(path: Path) -> dict[str, str]:
    try:
        from openpyxl.reader.excel import ExcelReader

        with ZipFile(path) as archive:
            require_within("text_bytes", sum(entry.file_size for entry in archive.infolist()))
        reader = ExcelReader(path, read_only=True, data_only=True)
        with reader.archive as archive:
            reader.read()
            parts = {sheet.name: link.target for sheet, link in reader.parser.find_sheets()}
            sheets = {sheet.title: sheet for sheet in reader.wb.worksheets}
            return {name: _as_csv(_rows_of(sheet, archive, parts[name])) for name, sheet in sheets.items()}
    except ImportError as error:
        raise DelOptError("reading .xlsx needs the extra `xlsx`: pip install openpyxl") from error
    except (DelOptError, MemoryError, OSError):
        raise
    except Exception as error:  # on damaged bytes, zipfile and the XML parser raise many unrelated types
        raise InputError(f"not a valid .xlsx workbook ({error}); save it again, or save as CSV UTF-8") from error


def _rows_of(sheet: Any, archive: ZipFile, part: str) -> list[list[str]]:
    """Rows of one length. A merged cell fills each of its rows, and an error keeps its code."""
    from openpyxl.utils import coordinate_to_tuple, range_boundaries

    sheet.reset_dimensions()  # some programs write wrong ones
    rows = [_without_empty_end(list(map(_text, row))) for row in sheet.iter_rows(values_only=True)]
    # The quick mode of openpyxl shows neither merged cells nor formulas that have no value, so we read its XML.
    with archive.open(part) as source:
        marks = list(_merges_and_bare_formulas(source))
    for row, column in (coordinate_to_tuple(place) for kind, place in marks if kind == "c"):
        cells = rows[row - 1]
        cells += [""] * (column - len(cells))
        cells[column - 1] = NOT_CALCULATED

    rows = _without_empty_end(rows)
    width = max(map(len, rows), default=0)
    require_within("text_bytes", len(rows) * width)
    rows = [row + [""] * (width - len(row)) for row in rows]
    for left, top, _, bottom in (range_boundaries(place) for kind, place in marks if kind == "mergeCell"):
        for below in rows[top:bottom]:
            if left <= width and any(below):
                below[left - 1] = rows[top - 1][left - 1]
    return rows


def _merges_and_bare_formulas(source: IO[bytes]) -> Iterator[tuple[str, str]]:
    for _, element in iterparse(source):
        kind = element.tag.rpartition("}")[2]
        if kind == "mergeCell":
            yield kind, element.attrib["ref"]
        elif kind == "c" and len(element) and element[0].tag.endswith("}f"):
            is_empty_text = element.get("t") == "str"
            if not element.findtext("{*}v") and not is_empty_text:
                yield kind, element.attrib["r"]
        elif kind == "row":
            element.clear()


def _text(value: Any) -> str:
    if value is None:
        return ""
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _without_empty_end(items: list[Any]) -> list[Any]:
    while items and not items[-1]:
        items.pop()
    return items


def _as_csv(rows: list[list[str]]) -> str:
    stream = io.StringIO()
    csv.writer(stream, lineterminator="\n").writerows(rows)
    return stream.getvalue()
