"""Which of a store's rows still answer a sweep, and what takes the place of the others.

A row with no `version` comes from a del_opt that had no flows. Its method "exact" is today's "partial", and where
optimal play leaves some states behind, its relaxations prove nothing. Rows before version 3 have no `details`, so
they serve only where the numbers of the question show that it is the same.
"""

from collections.abc import Iterable
from typing import Any

from del_opt.constants.claims import Kind, Status
from del_opt.studies.cells import FAILED

Row = dict[str, Any]
ROW_VERSION = 3
_BOOKKEEPING = ("version", "time_limits", "earlier", "details", "discounted_policy")
_CUT_SHORT = (Status.EFFORT_LIMIT, Status.TIME_LIMIT)
_RELABELLED = "An earlier del_opt stored this row under the method 'exact', which was then what 'partial' is now."


def is_outdated(row: Row) -> bool:
    """Whether an earlier del_opt stored it, and its method now means another number."""
    return "version" not in row and row["kind"] in (Kind.PARTIAL_BOUND, Kind.UNPROVED)


def is_settled(row: Row, time_limit: float | None) -> bool:
    """Whether solving it again with this limit is of no use."""
    if row["status"] == FAILED or is_outdated(row):
        return False
    if row["status"] not in _CUT_SHORT:
        return True
    tried = row["time_limits"]
    if time_limit is None:
        return None in tried
    return any(limit is not None and limit >= time_limit for limit in tried)


def latest_rows(rows: Iterable[Row]) -> list[Row]:
    """The last row of each structure and method, among those that were stored for one point."""
    latest = {}
    for row in rows:
        latest[row["structure"], row["method"]] = row
        if "version" not in row and row["method"] == "exact":
            latest[row["structure"], "partial"] = _as_partial(row)
    return list(latest.values())


def _as_partial(row: Row) -> Row:
    notes = joined(_RELABELLED, row["notes"]) if is_outdated(row) else row["notes"]
    return row | {"method": "partial", "version": ROW_VERSION, "notes": notes}


def renewed(stored: Row | None, solved: Row, time_limit: float | None) -> Row:
    """The row to keep, now that its cell was solved with this limit."""
    row = solved | {"version": ROW_VERSION, "time_limits": [time_limit]}
    if stored is None:
        return row
    if is_outdated(stored):
        return row | {"earlier": {"value": stored["value"], "kind": stored["kind"]}}
    if "earlier" in stored:
        row["earlier"] = stored["earlier"]
    if stored["status"] == FAILED:
        return row

    # A search starts afresh, so a short one can end behind the stored one.
    if row["status"] == FAILED:
        row = stored | {"notes": joined(stored["notes"], f"A further search failed: {row['reason']}")}
    elif row["status"] != Status.SOLVED and _openness(stored) < _openness(row):
        row = stored
    return row | {"time_limits": [*stored["time_limits"], time_limit]}


def _openness(row: Row) -> tuple[float, float]:
    """A key that puts the narrower bracket first. Of two with no upper bound, that is the one that starts higher."""
    return row["upper"] - row["lower"], -row["lower"]


def shown(row: Row) -> Row:
    """The row as a table has it."""
    columns = {name: value for name, value in row.items() if name not in _BOOKKEEPING}
    if "earlier" in row:
        earlier = row["earlier"]
        remark = f"An earlier del_opt stored {earlier['value']!r} here ({earlier['kind']})."
        columns["notes"] = joined(row["notes"], remark)
    return columns


def joined(*notes: str) -> str:
    return " ".join(filter(None, notes))
