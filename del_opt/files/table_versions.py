"""The versions of the CSV format.

Version 2 adds observations. From version 3 on, an apostrophe keeps a spreadsheet from running a text. In version 3
every label is real, however doubtful it looks; in version 4, only if the column `del_opt_labels` says "literal".
Version 4 also adds `del_opt_restarted`.
"""

import re
from dataclasses import replace

from del_opt.files.cells import numeric_setting, setting
from del_opt.files.documents import check_format
from del_opt.files.tables import WITH_APOSTROPHES, Table

VERSION = 4
WITH_RESTARTED = 4
LITERAL = "literal"
_FORMULA = re.compile(r"(?![+-]\d+(\.\d*)?\Z)(\s*[=+\-@＝＋－＠]|[\t\r])")


def with_version(table: Table) -> Table:
    """The table with the version that it states. A newer version is refused."""
    stated = numeric_setting(table, "del_opt_version")
    version = 1 if stated is None else stated
    check_format({"format": "csv", "version": int(version) if version % 1 == 0 else version}, "csv", VERSION)
    return replace(table, version=int(version))


def has_literal_labels(table: Table) -> bool:
    return table.version == WITH_APOSTROPHES or setting(table, "del_opt_labels") == LITERAL


def is_formula(text: str) -> bool:
    """Whether a spreadsheet would run this cell. A signed number is no formula."""
    return bool(_FORMULA.match(text))


def with_apostrophe(text: str) -> str:
    """The text as a model's table holds it. A spreadsheet would also drop the sign of +1."""
    return f"'{text}" if is_formula(text) or text.lstrip().startswith(("'", "+")) else text
