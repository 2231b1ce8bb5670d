"""The constants of several structures and methods, side by side."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter

from del_opt._support.arrays import Bools, Floats
from del_opt.constants.claims import SAMPLINGS, Kind, symbol_of
from del_opt.errors import InputError
from del_opt.plots.legends import legend_below
from del_opt.plots.style import (
    BRACKETING,
    COLOURS,
    METHODS,
    answers_in,
    axes_or_new,
    bracket_tops,
    open_brackets,
    plain,
    require_rows_of_k,
    short_answer,
)

if TYPE_CHECKING:
    import pandas as pd

_MARKERS = {"exact": "o", "envelope": "s", "pinsker": "^", "partial": "D", "generative": "P", "online": "X"}
_UNITS = {
    "K": "regret / log T",
    "T*": "samples / log(1 / risk)",
    "K or T*": "K: regret / log T;  T*: samples / log(1 / risk)",
}
_BAND: dict[str, Any] = {"linewidth": 7, "alpha": 0.3}
_FILLED = {Kind.EXACT: "K", Kind.PARTIAL_BOUND: "lower bound"}
_HOLLOW = {Kind.UPPER_ESTIMATE: "upper estimate", Kind.UNPROVED: "unproved"}


def constants(table: "pd.DataFrame", ax: Axes | None = None) -> Axes:
    """Draw a table from `compare`, and return the Axes.

    Each structure has a line, with a point for each method. Open brackets are bands, from `lower` to `upper`.
    One with no upper end runs to the edge, and ends in an arrow.
    """
    if not {"structure", "method", "value", "lower", "kind"} <= set(getattr(table, "columns", ())):
        raise InputError("expected the table that `compare` returns")
    require_rows_of_k(table)
    ax = axes_or_new(ax)
    solved = table[table["value"].notna()]
    names = list(dict.fromkeys(table["structure"]))
    methods = [method for method in METHODS if (solved["method"] == method).any()]

    handles = []
    endless = []
    for number, method in enumerate(methods):
        rows = solved[solved["method"] == method]
        offset = 0.22 * (number - (len(methods) - 1) / 2)
        heights = np.array([names.index(name) for name in rows["structure"]]) + offset
        handles.append(_draw_method(ax, method, rows, heights))
        has_no_end = _has_no_upper_end(rows)
        endless.append((method, rows["lower"].to_numpy()[has_no_end], heights[has_no_end]))

    _scale_values(ax, solved)
    ax.margins(x=0.12)
    for method, lowers, heights in endless:
        _draw_to_the_edge(ax, method, lowers, heights)
    ax.set_yticks(range(len(names)), [plain(name) for name in names])
    ax.set_yticks(np.arange(len(names) - 1) + 0.5, minor=True)
    ax.tick_params(axis="y", which="both", length=0)
    ax.grid(axis="y", which="minor", color="0.9")
    ax.set(ylim=(len(names) - 0.5, -0.5), xlabel=_UNITS[symbol_of(table["method"])])

    if handles:
        legend_below(ax, handles, _key(solved))
    return ax


def _key(solved: "pd.DataFrame") -> str:
    """What the marks in this table mean."""
    kinds = set(solved["kind"])
    parts = []
    for mark, meanings in (("filled", _FILLED), ("hollow", _HOLLOW)):
        present = [meaning for kind, meaning in meanings.items() if kind in kinds]
        if present:
            parts.append(f"{mark}: {' or '.join(present)}")
    if open_brackets(solved).any():
        parts.append("band: holds K")
    return "; ".join(parts).replace("K", symbol_of(solved["method"]))


def _has_no_upper_end(rows: "pd.DataFrame") -> Bools:
    return np.array([answer.is_open and answer.upper == np.inf for answer in answers_in(rows)], dtype=bool)


def _draw_to_the_edge(ax: Axes, method: str, lowers: Floats, heights: Floats) -> None:
    """Call it once the scale is settled."""
    if not len(lowers):
        return
    colour = COLOURS[METHODS.index(method)]
    _, edge = ax.set_xlim(ax.get_xlim())
    ax.hlines(heights, lowers, edge, color=colour, **_BAND)
    ax.plot(np.full(len(heights), edge), heights, ">", color=colour, clip_on=False)


def _draw_method(ax: Axes, method: str, rows: "pd.DataFrame", heights: np.ndarray) -> Line2D:
    """Draw one method's values, and return its entry in the legend."""
    colour = COLOURS[METHODS.index(method)]
    marker = _MARKERS[method]
    tops = bracket_tops(rows)
    if method in BRACKETING:
        ax.hlines(heights, rows["lower"], tops, color=colour, **_BAND)
    for height, top, answer in zip(heights, tops, answers_in(rows), strict=True):
        ax.plot(answer.value, height, marker, color=colour, mfc=colour if answer.kind in _FILLED else "white")
        text = short_answer(answer)
        rise = 9 if answer.is_open and answer.upper == np.inf else 0  # above a band that runs to the edge
        ax.annotate(text, (top, height), (6, rise), textcoords="offset points", va="center", fontsize=8)
    face = colour if method in BRACKETING else "white"
    return Line2D(
        [],
        [],
        marker=marker,
        color=colour,
        mfc=face,
        linestyle="",
        label=f"T*, {method}" if method in SAMPLINGS else method,
    )


def _scale_values(ax: Axes, solved: "pd.DataFrame") -> None:
    """Values that span more than a decade get a logarithmic axis, which is linear near 0 if 0 must show."""
    ends = np.concatenate([solved["value"], bracket_tops(solved)])
    positive = ends[ends > 0]
    if not positive.size or positive.max() <= 10 * positive.min():
        return
    bar_ends = solved["lower"][solved["method"].isin(BRACKETING)]
    if (bar_ends > 0).all() and len(positive) == len(ends):
        ax.set_xscale("log")
        _space_log_ticks(ax, positive.max() / positive.min())
    else:
        ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(positive.min())))
        ax.locator_params(axis="x", numticks=4)


def _space_log_ticks(ax: Axes, ratio: float) -> None:
    """Over a decade or two matplotlib also labels its minor ticks, which then run into each other."""
    ax.xaxis.set_minor_formatter(NullFormatter())
    if ratio < 100:
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        ax.xaxis.set_major_formatter("{x:g}")
