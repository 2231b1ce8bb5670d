"""The share of K that a structure saves, 1 − K_Φ / K with no structure, as far as two brackets prove it."""

from collections.abc import Iterable
from math import inf, isnan, nan

from del_opt.constants.claims import SAMPLINGS, Kind
from del_opt.studies.stored_rows import Row

SAVING_BOUNDS = ("saving_lower", "saving_upper")


def baseline_of(row: Row, unstructured: Iterable[Row]) -> Row | None:
    """Of the rows of no structure, the exact one for the same quantity."""
    method = row["method"] if row["method"] in SAMPLINGS else "exact"
    return next((each for each in unstructured if each["method"] == method), None)


def saving_bounds(row: Row, baseline: Row | None, is_unstructured: bool) -> dict[str, float]:
    """`baseline` is the exact row of no structure. Without its bracket, or if its K is 0, both bounds are NaN."""
    if baseline is None or isnan(row["lower"]) or not baseline["upper"] > 0:
        bounds = (nan, nan)
    elif is_unstructured:
        bounds = (0.0, 0.0)
    else:
        least = 1 - row["upper"] / baseline["lower"] if row["upper"] < baseline["lower"] else 0.0
        bounds = (least, max(least, 1 - row["lower"] / baseline["upper"]))
    return dict(zip(SAVING_BOUNDS, bounds, strict=True))


def proved_saving(row: Row, baseline: Row | None, is_unstructured: bool) -> float:
    """The lower bound, or NaN if the brackets leave open whether anything is saved."""
    if baseline is None or not (baseline["lower"] > 0 and row["upper"] < inf):
        return nan
    least = saving_bounds(row, baseline, is_unstructured)["saving_lower"]
    # Inside an open bracket for no structure, even an exact K may be a saving.
    are_closed = row["kind"] == Kind.EXACT and baseline["kind"] != Kind.PARTIAL_BOUND
    return least if least > 0 or is_unstructured or are_closed else nan
