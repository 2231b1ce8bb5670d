"""A sweep as lines. They show what each value is, where the optimal policy changes, and what failed."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from del_opt._support.arrays import Floats
from del_opt.constants.claims import SAMPLINGS
from del_opt.plots.legends import legend_label
from del_opt.plots.scales import log_scale
from del_opt.plots.style import BRACKETING, COLOURS, axes_or_new, bracket_tops, open_brackets, plain
from del_opt.plots.sweep_rows import (
    MARKERS,
    MEANINGS,
    POLICY_CHANGES,
    applicable_rows,
    axis_column,
    kinds_in,
    kinds_to_tell_apart,
    legend_of_all,
    other_parameters,
    policy_breaks,
    require_numbers,
    title_of,
    value_names,
    worded_for,
)
from del_opt.studies.cells import FAILED
from del_opt.studies.points import grouping_key, has_neighbours

_DASHES = {
    "exact": "-",
    "envelope": "--",
    "pinsker": ":",
    "partial": "-.",
    "generative": (0, (6, 2)),
    "online": (0, (4, 1, 1, 1, 1, 1)),
}


def lines(
    table: pd.DataFrame,
    x: str | None = None,
    y: str = "value",
    *,
    log_x: bool = False,
    log_y: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Draw column `y` of a sweep against `x`, and return the Axes.

    There is a line for each structure, method and value of the other parameters.
    `x` is the first parameter that varies, unless given. The exact method's bracket is a band. With no upper
    end, it has an arrow and runs off the top. A line breaks over a grey strip where the optimal policy changes, and at
    a failed point, which is a cross on the axis. A logarithmic axis that has a 0 to show, such as K = 0, is linear from
    there to the first power of 10.
    """
    rows = applicable_rows(table)
    x = axis_column(rows, x, [])
    require_numbers(rows, y)
    ax = axes_or_new(ax)

    numeric = rows[x].dtype.kind in "iuf"
    ordered = has_neighbours(x, rows[x])
    groups = _groups(rows, ["structure", *other_parameters(rows, [x])])
    colours = COLOURS if len(groups) <= len(COLOURS) else colormaps["viridis"](np.linspace(0, 0.9, len(groups)))
    size = 5 if rows[x].map(grouping_key).nunique() <= 30 else 3
    several_methods = rows.method.nunique() > 1

    changes = set()
    endless = []
    for (name, group), colour in zip(groups, colours, strict=False):
        for method, line in group.groupby("method", sort=False):
            if numeric:
                line = line.sort_values(x, kind="stable")
                places = line[x].to_numpy()
            else:
                places = np.array([plain(value) for value in line[x]])
            breaks = policy_breaks(line.policy) if ordered else []
            changes |= {(places[before], places[after]) for before, after in breaks}
            parts = [name, str(method)] if several_methods else [name]
            label = legend_label(", ".join(filter(None, parts)))
            style = {"color": colour, "linestyle": _DASHES.get(str(method), "-")}
            cuts = [after for _, after in breaks]
            _draw_line(ax, line, places, y, cuts, label, style, size)
            if y == "value" and method in ("exact", *SAMPLINGS) and np.isinf(line.upper).any():
                endless.append((places, line.lower.where(np.isinf(line.upper)).to_numpy(float), cuts, colour))
    for start, end in sorted(changes):
        ax.axvspan(start, end, color="0.93", linewidth=0, zorder=0, label=POLICY_CHANGES)

    # Empty lines put the markers' meanings in the legend.
    for kind in kinds_to_tell_apart(rows, y):
        ax.plot([], [], MARKERS[kind], color="0.3", markersize=5, label=worded_for(rows, MEANINGS[kind]))
    if y == "value" and (open_brackets(rows) & np.isinf(rows.upper)).any():
        ax.plot([], [], linestyle="", marker=r"$\uparrow$", color="0.3", label="no upper end")
    if (rows.status == FAILED).any():
        ax.plot([], [], "x", color="0.3", label="failed")

    ax.set(xlabel=plain(x), ylabel=title_of(rows, y))
    bracketed = rows[rows.method.isin(BRACKETING) & (y == "value")]
    if log_x and numeric:
        log_scale(ax, "x", rows[x])
    elif rows[x].dtype.kind in "iu" and ax.get_xscale() == "linear":
        ax.locator_params(axis="x", integer=True)
    if log_y:
        log_scale(ax, "y", [*rows[y], *bracketed.lower, *bracket_tops(bracketed)])
    for places, lowers, cuts, colour in endless:
        _, top = ax.set_ylim(ax.get_ylim())
        _draw_band(ax, places, lowers, np.where(np.isnan(lowers), np.nan, top), cuts, colour, strength=0.5)
    band = Patch(color=colours[0], alpha=0.3, linewidth=0, label=worded_for(rows, "bracket that holds K"))
    legend_of_all(ax, [band] * bool(endless or (open_brackets(bracketed) & np.isfinite(bracketed.upper)).any()))
    return ax


def _draw_line(
    ax: Axes, line: pd.DataFrame, places: np.ndarray, y: str, cuts: list[int], label: str, style: dict, size: int
) -> None:
    colour = style["color"]
    ax.plot(np.insert(places, cuts, places[cuts]), _broken(line[y], cuts), label=label, **style)
    if y == "value" and line.method.iloc[0] in BRACKETING:
        # A band through a point with no upper end would seem to give it one.
        capped = np.isfinite(line.upper.to_numpy(float))
        tops = np.where(capped, line.upper, np.nan) if capped.any() else bracket_tops(line)
        _draw_band(ax, places, line.lower.to_numpy(float), tops, cuts, colour)
        _draw_arrows(ax, places[~capped], line.lower[~capped], colour)
    for kind in kinds_in(line):
        shown = (line.kind == kind).to_numpy()
        marker = MARKERS[kind] if y == "value" else "o"
        ax.plot(places[shown], line[y][shown], marker, color=colour, markersize=size)
    failed = places[(line.status == FAILED).to_numpy()]
    if failed.size:
        ax.plot(failed, np.full(failed.size, 0.02), "x", color=colour, transform=ax.get_xaxis_transform())


def _draw_band(
    ax: Axes, places: np.ndarray, lowers: Floats, tops: Floats, cuts: list[int], colour: Any, strength: float = 1.0
) -> None:
    """It breaks at the `cuts`, and where `tops` is NaN. A point with no neighbour in it gets a short band."""
    spread = np.insert(places, cuts, places[cuts])
    ax.fill_between(spread, _broken(lowers, cuts), _broken(tops, cuts), color=colour, alpha=0.2 * strength, linewidth=0)
    gaps = [cut + earlier for earlier, cut in enumerate(cuts)]
    in_band = np.pad(np.isfinite(_broken(tops, cuts)), 1)
    is_alone = np.delete(~in_band[:-2] & ~in_band[2:], gaps)
    ax.vlines(places, lowers, tops, color=colour, alpha=0.3 * strength, linewidth=np.where(is_alone, 7, 0.8))


def _broken(values: Any, cuts: list[int]) -> Floats:
    return np.insert(np.asarray(values, dtype=float), cuts, np.nan)


def _draw_arrows(ax: Axes, places: np.ndarray, lowers: pd.Series, colour: Any) -> None:
    """Upwards from each lower end that has no upper one."""
    arrow = {"arrowstyle": "<-", "color": colour, "linewidth": 0.8, "shrinkA": 0}
    for place, lower in zip(places, lowers, strict=True):
        if np.isfinite(lower):
            ax.annotate("", (place, lower), (0, 16), textcoords="offset points", arrowprops=arrow)


def _groups(rows: pd.DataFrame, names: list[str]) -> list[tuple[str, pd.DataFrame]]:
    """The rows for each value of these columns, with a label."""
    codes = [rows[name].map(grouping_key).factorize()[0] for name in names]
    groups = [group for _, group in rows.groupby(codes, sort=False)]
    parts = []
    for name in names:
        values = value_names([group[name].iloc[0] for group in groups])
        parts.append(values if name == "structure" else [f"{plain(name)} = {value}" for value in values])
    return list(zip(map(", ".join, zip(*parts, strict=True)), groups, strict=True))
