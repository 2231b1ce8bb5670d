"""The versions of the CSV format. From version 3 on, an apostrophe keeps a spreadsheet from running a text."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from del_opt.files.cells import numeric_setting
from del_opt.files.documents import check_format
from del_opt.files.tables import Table

WITH_OBSERVATIONS = 2
WITH_LITERAL_LABELS = 3
_TEXTS = ("state", "action", "next_state", "observations", "del_opt_notes")
_NEEDS_APOSTROPHE = re.compile(r"(?!-\d+(\.\d+)?$)\s*['=+\-@＝＋－＠]")


def version_of(table: Table) -> float:
    version = numeric_setting(table, "del_opt_version")
    return 1 if version is None else version


def in_current_version(table: Table) -> Table:
    """The table with its texts as they were meant. A newer version is refused."""
    version = version_of(table)
    written = int(version) if version % 1 == 0 else version
    check_format({"format": "csv", "version": written}, "csv", WITH_LITERAL_LABELS)
    if version < WITH_LITERAL_LABELS:
        return table
    meant = {name: _without_apostrophes(table.columns[name]) for name in _TEXTS if name in table.columns}
    return replace(table, columns=table.columns | meant)


def _without_apostrophes(cells: np.ndarray) -> np.ndarray:
    codes, texts = pd.factorize(cells)
    return np.array([text.strip().removeprefix("'") for text in texts], dtype=object)[codes]


def could_run(cell: object) -> bool:
    """Whether a spreadsheet would take the cell for a formula. A negative number is none."""
    return as_text(cell) != cell and not str(cell).startswith("'")


def as_text(cell: object) -> object:
    """The cell as version 3 writes it."""
    return f"'{cell}" if isinstance(cell, str) and _NEEDS_APOSTROPHE.match(cell) else cell
