"""Tables as CSV, Markdown and LaTeX, in which text is never read as a formula or as markup."""

import os
import re
from collections.abc import Callable
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from math import isinf
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from del_opt._support.arrays import choice, integer
from del_opt._support.atomic import replacing
from del_opt.errors import InputError

_FORMAT_OF_SUFFIX = {".csv": "csv", ".md": "markdown", ".tex": "latex"}
_OUTWARDS = {"lower": ROUND_FLOOR, "upper": ROUND_CEILING}
_FORMULA = re.compile(r"(?![+-]\d+(\.\d*)?\Z)(\s*[=+\-@]|[\t\r])")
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
    table: pd.DataFrame, path: str | os.PathLike[str] | None = None, *, format: str | None = None, digits: int = 6
) -> str:
    """A DataFrame as text, which is also written to `path` if one is given.

    Args:
        format: "csv", "markdown" or "latex" (which needs booktabs). By default it follows the suffix of
            `path` (.csv, .md, .tex), and is "markdown" without one.
        digits: significant digits in Markdown and LaTeX, where the columns `lower` and `upper` are
            rounded outwards so that they still hold. CSV keeps every digit.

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
    flat = _flattened(table)
    text = _csv(flat) if format == "csv" else (_markdown if format == "markdown" else _latex)(flat, digits)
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
    flat = table.set_axis(headings, axis="columns")
    numbers_rows = table.index.name is None and (pd.api.types.is_integer_dtype(table.index) or table.index.empty)
    flat = flat.reset_index(drop=numbers_rows, allow_duplicates=True)
    return flat.rename(columns=str)


def _csv(table: pd.DataFrame) -> str:
    def inert(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell

    # With both signs in the line ending, the writer quotes a text that holds either.
    lines = table.astype(object).apply(lambda column: pd.Series(map(inert, column), dtype=object))
    return lines.rename(columns=inert).to_csv(index=False, lineterminator="\r\n").replace("\r\n", "\n")


def _markdown(table: pd.DataFrame, digits: int) -> str:
    def escaped(text: str) -> str:
        # An underscore inside a word is not emphasis.
        return re.sub(r"[\\`*\[\]<>|~&$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)

    heading, *rows = _padded(table, digits, escaped, str)
    rule = [
        "-" * (len(cell) - 1) + (":" if right else "-") for cell, right in zip(heading, _numeric(table), strict=True)
    ]
    return "".join(f"| {' | '.join(row)} |\n" for row in (heading, rule, *rows))


def _latex(table: pd.DataFrame, digits: int) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"([-'])(?=\1)", r"\1{}", text.translate(_LATEX))  # no ligatures

    def formula(figure: str) -> str:
        return "$" + re.sub(r"e\+?(-?)0*(\d+)", r" \\times 10^{\1\2}", figure).replace("inf", r"\infty") + "$"

    heading, *rows = (" & ".join(row) + r" \\" for row in _padded(table, digits, escaped, formula))
    columns = "".join("r" if right else "l" for right in _numeric(table))
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", heading, r"\midrule", *rows, r"\bottomrule"]
    return "\n".join([*lines, r"\end{tabular}", ""])


def _numeric(table: pd.DataFrame) -> list[bool]:
    return [dtype.kind in "iuf" for dtype in table.dtypes]


def _padded(
    table: pd.DataFrame, digits: int, as_text: Callable[[str], str], as_number: Callable[[str], str]
) -> list[tuple[str, ...]]:
    """The heading and the rows, each cell on one line and as wide as its column."""

    def shown(cell: Any, heading: str) -> str:
        if pd.isna(cell) is True:
            return ""
        if isinstance(cell, float | np.floating):
            return as_number(_figure(float(cell), digits, _OUTWARDS.get(heading)))
        if isinstance(cell, int | np.integer) and not isinstance(cell, bool):
            return as_number(str(cell))
        return as_text(" ".join(str(cell).splitlines()))

    if not len(table.columns):
        raise InputError("the table has no columns")
    columns = []
    for (heading, column), right in zip(table.items(), _numeric(table), strict=True):
        cells = [shown(cell, heading) for cell in (heading, *column)]
        width = max(3, *map(len, cells))
        columns.append([cell.rjust(width) if right else cell.ljust(width) for cell in cells])
    return list(zip(*columns, strict=True))


def _figure(value: float, digits: int, rounding: str | None) -> str:
    if rounding is not None and not isinf(value):
        # Twelve digits first, so that noise in the last bits moves nothing.
        value = float(Context(prec=digits, rounding=rounding).create_decimal(f"{value:.{max(12, digits)}g}"))
    return f"{value:.{digits}g}"
