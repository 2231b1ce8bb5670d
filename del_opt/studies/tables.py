"""Tables as CSV, Markdown and LaTeX, in which text is not read as a formula or as markup unless asked."""

import csv
import io
import os
import re
from collections.abc import Callable, Iterable
from itertools import accumulate
from numbers import Number
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tabulate import SEPARATING_LINE, DataRow, Line, TableFormat, tabulate

from del_opt._support.arrays import choice, integer
from del_opt._support.atomic import replacing
from del_opt._support.digits import Bounds, Figure
from del_opt.errors import InputError
from del_opt.files.table_versions import is_formula
from del_opt.studies.marking import marked_cells

_FORMAT_OF_SUFFIX = {".csv": "csv", ".md": "markdown", ".tex": "latex"}
# An underscore inside a word is not emphasis.
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$]|(?<![^\W_])_|_(?![^\W_])")
# As in Pandoc, a formula has no space just inside its dollar signs, and no digit just after them.
_MATH = re.compile(r"((?<![\\$])\$(?!\s)(?:\\.|[^\\$])+(?<!\s)\$(?![\d$]))")
_LATEX_SIGN = re.compile(r"\\.|.")
_LATEX = str.maketrans(
    {sign: "\\" + sign for sign in "&%$#_{}"}
    | {sign: f"{{{sign}}}" for sign in "[*`"}  # these would join the line break or the sign before them
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


def export_table(
    table: pd.DataFrame,
    path: str | os.PathLike[str] | None = None,
    *,
    format: str | None = None,
    digits: int = 6,
    math: bool = False,
) -> str:
    """Return a DataFrame as text, which is also written to `path` if one is given.

    Args:
        format: "csv", "markdown" or "latex" (which needs booktabs). By default it follows the suffix of
            `path` (.csv, .md, .tex), and is "markdown" without one.
        digits: significant digits in Markdown and LaTeX. `lower` and `upper` are rounded outwards, so that they still
            hold, however the table was reshaped. CSV keeps every digit.
        math: in LaTeX, pass formulas between dollar signs in headings and cells through as they are, and escape only
            the text around them. Prices such as "$5 or $6" stay text. LaTeX runs what is in a formula, so use it for
            labels that you trust. The other formats ignore it.

    A `value` whose bracket is open is written as "[lower, upper]", also after a pivot of a table from `sweep` or
    `compare`. Only in CSV, and with both ends beside it, does it stay a number.

    In CSV, a text that a spreadsheet would run as a formula gets a leading apostrophe.

    >>> print(export_table(pd.DataFrame({"label": ["=1+1"], "value": [-0.5]}), format="csv"), end="")
    label,value
    '=1+1,-0.5
    """
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"expected a DataFrame, not {type(table).__name__}; results have a to_frame() method")
    if format is None:
        format = "markdown" if path is None else table_format(path)
    format = choice(format, "format", _FORMAT_OF_SUFFIX.values())
    digits = integer(digits, "digits")
    if not isinstance(math, bool | np.bool_):
        raise InputError(f"math must be True or False, not {math!r}")
    flat = _flattened(table)
    cells = marked_cells(table, flat, rounds=format != "csv")

    if format == "csv":
        text = _csv(flat, cells)
    elif format == "markdown":
        columns = _shown_columns(flat, cells, digits, as_text=_markdown_text, as_number=str)
        text = _tabulated(columns, _alignments(flat), "pipe")
    else:
        as_text = _latex_with_math if math else _latex_text
        columns = _shown_columns(flat, cells, digits, as_text=as_text, as_number=_latex_number)
        text = _tabulated(columns, _alignments(flat), _booktabs(_alignments(flat)))
    if path is not None:
        with replacing(path) as temporary:
            temporary.write_text(text, encoding="utf-8", newline="")
    return text


def table_format(path: str | os.PathLike[str]) -> str:
    """The format that a file's suffix stands for."""
    try:
        return _FORMAT_OF_SUFFIX[Path(path).suffix.lower()]
    except KeyError:
        raise InputError(f"cannot save a table as {Path(path).name!r}; use the suffix .csv, .md or .tex") from None


def _flattened(table: pd.DataFrame) -> pd.DataFrame:
    """One row of headings, and the index as columns unless it only numbers the rows."""
    headings = [" ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name) for name in table.columns]
    flat = pd.DataFrame(table).set_axis(headings, axis="columns")
    numbers_rows = table.index.name is None and (pd.api.types.is_integer_dtype(table.index) or table.index.empty)
    flat = flat.reset_index(drop=numbers_rows, allow_duplicates=True)
    return flat.rename(columns=str)


def _csv(table: pd.DataFrame, cells: np.ndarray) -> str:
    def written(cell: Any) -> Any:
        if isinstance(cell, Bounds):
            return f"[{float(cell.lower)}, {float(cell.upper)}]"
        if pd.isna(cell) is True:
            return ""
        return f"'{cell}" if not isinstance(cell, Number) and is_formula(str(cell)) else cell

    def line(row: Iterable[Any]) -> str:
        # With both signs in its line ending, the writer quotes a text that holds either.
        text = io.StringIO()
        csv.writer(text).writerow(map(written, row))
        return text.getvalue().removesuffix("\r\n") + "\n"

    return "".join(map(line, [table.columns, *cells]))


def _tabulated(columns: list[list[str]], alignments: list[str], style: str | TableFormat) -> str:
    headings, *rows = zip(*columns, strict=True)
    text = tabulate(
        rows,
        headings,
        tablefmt=style,
        colalign=alignments,
        disable_numparse=True,  # "007" is a label, and numbers are rounded already
        preserve_whitespace=True,
    )
    return text + "\n"


def _booktabs(alignments: list[str]) -> TableFormat:
    """Like tabulate's "latex_booktabs", but for cells that are escaped already and may hold formulas."""
    letters = "".join(alignment[0] for alignment in alignments)
    row = DataRow("", " & ", r" \\")
    return TableFormat(
        lineabove=Line(f"\\begin{{tabular}}{{{letters}}}\n\\toprule", "", "", ""),
        linebelowheader=Line(r"\midrule", "", "", ""),
        linebetweenrows=None,
        linebelow=Line("\\bottomrule\n\\end{tabular}", "", "", ""),
        headerrow=row,
        datarow=row,
        padding=0,
        with_header_hide=None,
    )


def _markdown_text(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text)


def _latex_text(text: str) -> str:
    return re.sub(r"([-'])(?=\1)", r"\1{}", text.translate(_LATEX))  # no ligatures


def _latex_with_math(text: str) -> str:
    parts = _MATH.split(text)  # The formulas are at the odd places.
    return "".join(_latex_formula(part) if place % 2 else _latex_text(part) for place, part in enumerate(parts))


def _latex_formula(formula: str) -> str:
    """Signs that would end the cell or the line are escaped, and a formula whose braces do not match stays text."""
    signs = _LATEX_SIGN.findall(formula)
    depths = list(accumulate((sign == "{") - (sign == "}") for sign in signs))
    if min(depths) < 0 or depths[-1] or r"\\" in signs:
        return _latex_text(formula)
    return "".join(f"\\{sign}" if sign in "%#&" else sign for sign in signs)


def _latex_number(figure: str) -> str:
    formula = re.sub(r"e\+?(-?)0*(\d+)", r" \\times 10^{\1\2}", figure)
    formula = formula.replace("inf", r"\infty")
    return f"${formula}$"


def _alignments(table: pd.DataFrame) -> list[str]:
    return ["right" if dtype.kind in "iuf" else "left" for dtype in table.dtypes]


def _shown_columns(
    table: pd.DataFrame, cells: np.ndarray, digits: int, as_text: Callable[[str], str], as_number: Callable[[str], str]
) -> list[list[str]]:
    """Each column as texts of one line, beginning with its heading."""

    def shown(cell: Any) -> str:
        if isinstance(cell, Bounds):
            return as_number("[{}, {}]".format(*cell.texts(digits)))
        if isinstance(cell, Figure):
            return as_number(cell.text(digits))
        if pd.isna(cell) is True:
            return ""
        if isinstance(cell, int | np.integer) and not isinstance(cell, bool):
            return as_number(str(cell))
        line = " ".join(str(cell).splitlines())
        # tabulate would draw a rule in place of a row that holds this control character.
        return as_text(line.replace(SEPARATING_LINE, "\N{REPLACEMENT CHARACTER}"))

    if not len(table.columns):
        raise InputError("the table has no columns")
    return [
        [shown(cell) for cell in (heading, *column)] for heading, column in zip(table.columns, cells.T, strict=True)
    ]
