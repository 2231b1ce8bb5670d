"""A file that was cut off inside its last number, which leaves a row of the right shape and the wrong value.

Many whole files also end with no line break, so the refusal needs a sign in the table itself.
"""

import re
from reprlib import repr as brief

import numpy as np
import pandas as pd

from del_opt._support.arrays import Ints
from del_opt.errors import InputError
from del_opt.files.tables import Table

_LOOKED_AT = 1000  # cells, which is enough to show how a column is printed
_FULL_PRECISION = 10  # decimals


def require_whole(table: Table, pairs: Ints | None = None) -> None:
    """`pairs` numbers the rows that belong together, in a model."""
    if table.open_end not in ("probability", "reward", "cost"):
        return
    column = table.as_written(table.open_end)
    last = column[-1].strip()
    others = [cell.strip() for cell in column[-_LOOKED_AT:-1]]
    if _stops_short(last, others) or (pairs is not None and _breaks_its_pair(column, pairs)):
        raise InputError(
            f"{table.place(len(column) - 1)} looks cut off: the file ends in the {table.open_end} {brief(last)}, "
            "which is shorter than the others. If it is whole, end the file with a line break."
        )


def _stops_short(last: str, others: list[str]) -> bool:
    ends_mid_number = re.search(r"\d[.,eE+-]$|^[+-]?$", last)
    if ends_mid_number and not any(other[-1:] == last[-1:] for other in others):
        return True
    if len(set(others)) < 3:
        return False

    decimals = [_decimals(other) for other in others]
    fewest = min(decimals)
    most = max(decimals)
    # Every other cell was printed in full, or with one format.
    if fewest >= _FULL_PRECISION:
        is_round = last.strip("-0.,") in ("", "1")
        return _decimals(last) < fewest - 3 and not is_round
    has_one_format = fewest == most and fewest >= 3
    return has_one_format and _decimals(last) < fewest


def _decimals(cell: str) -> int:
    found = re.search(r"[.,](\d*)", cell)
    return len(found[1]) if found else 0


def _breaks_its_pair(column: np.ndarray, pairs: Ints) -> bool:
    """Whether each pair repeats one value, but for the last row, which holds only the start of its pair's."""
    siblings = column[:-1][pairs[:-1] == pairs[-1]]
    last = column[-1].strip()
    whole = siblings[0].strip() if len(siblings) else last
    lost = whole[len(last) :]
    if _decimals(whole):
        lost = lost.strip(".,0")  # 1 is all of 1.0
    if not (whole.startswith(last) and lost):
        return False
    counts = pd.Series(column[:-1]).groupby(pairs[:-1]).agg(["nunique", "size"])
    return bool((counts["nunique"] == 1).all() and (counts["size"] > 1).any())
