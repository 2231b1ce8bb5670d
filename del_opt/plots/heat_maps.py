"""A sweep over two parameters, as coloured cells."""

from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection, QuadMesh
from matplotlib.colors import ListedColormap, LogNorm, Normalize
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.patheffects import withStroke

from del_opt.constants.claims import Kind
from del_opt.errors import InputError
from del_opt.plots.scales import plain_log_ticks
from del_opt.plots.style import COLOURS, axes_or_new, open_brackets, plain, short_bracket
from del_opt.plots.sweep_rows import (
    MARKERS,
    MEANINGS,
    POLICY_CHANGES,
    applicable_rows,
    axis_column,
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

_MOST_CELLS_WITH_TEXT = (6, 10)  # across and down
_NO_UPPER_END: dict[str, Any] = {"facecolor": "white", "edgecolor": "0.5", "hatch": "////", "linewidth": 0}


def heat_map(
    table: pd.DataFrame,
    x: str | None = None,
    y: str | None = None,
    colour: str = "value",
    *,
    log: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Draw column `colour` of a sweep over two parameters, for one structure and one method, and return the Axes.

    `x` and `y` are the first parameters that vary, unless given. Each value of a parameter gets a cell of
    the same size. Borders show where the optimal policy changes, and crosses the points that failed.
    `log` spaces the colours by ratios; zeros are then white. A cell whose bracket is open is split: its lower half has
    the colour of `lower`, and its upper half that of `upper`.
    """
    rows = applicable_rows(table)
    x = axis_column(rows, x, [y])
    y = axis_column(rows, y, [x])
    require_numbers(rows, colour)
    columns, x_names = _cells(rows[x])
    levels, y_names = _cells(rows[y])
    if len(set(zip(columns, levels, strict=True))) < len(rows):
        others = [name for name in ("structure", "method") if rows[name].nunique() > 1]
        others += other_parameters(rows, [x, y])
        raise InputError(
            f"a heat map needs one row for each ({x}, {y}); first select one value of {', '.join(others) or 'each'}, "
            "as in table[table.method == 'exact']"
        )

    values = np.full((len(y_names), len(x_names)), np.nan)
    is_open = open_brackets(rows) & (colour == "value")
    values[levels, columns] = rows[colour].where(~is_open, rows.lower)
    policies = np.full(values.shape, "", object)
    policies[levels, columns] = rows.policy

    ax = axes_or_new(ax)
    ax.spines[:].set_visible(True)
    mesh = _draw_colours(ax, values, rows.upper[is_open].to_numpy(float), log, title_of(rows, colour))
    entries = _draw_brackets(ax, mesh, rows[is_open], np.column_stack([columns, levels])[is_open])
    _draw_borders(ax, policies, along_x=has_neighbours(x, rows[x]), along_y=has_neighbours(y, rows[y]))
    _mark_cells(ax, rows[~is_open], colour, columns[~is_open], levels[~is_open])

    for axis, title, names in ((ax.xaxis, x, x_names), (ax.yaxis, y, y_names)):
        step = ceil(len(names) / 8)
        axis.set_ticks(np.arange(len(names))[::step] + 0.5, names[::step])
        axis.set_label_text(plain(title))
    if log and (values == 0).any():
        entries.append(Patch(facecolor="white", edgecolor="0.4", label="0"))
    legend_of_all(ax, entries)
    return ax


def _draw_colours(ax: Axes, values: np.ndarray, uppers: np.ndarray, log: bool, title: str) -> QuadMesh:
    """The scale of colours takes in the `uppers` of open brackets too."""

    def drawable(numbers: np.ndarray) -> np.ma.MaskedArray:
        return np.ma.masked_where(~np.isfinite(numbers) | (log & (numbers <= 0)), numbers)

    spanned = drawable(np.append(values, uppers))
    norm = LogNorm() if log and spanned.count() else Normalize()
    norm.autoscale_None(spanned)
    mesh = ax.pcolormesh(drawable(values), norm=norm, cmap=colormaps["viridis"].with_extremes(bad="0.88"))
    if log and (values == 0).any():
        ax.pcolormesh(np.ma.masked_where(values != 0, values), cmap=ListedColormap(["white"]))
    if spanned.count():
        bar = ax.figure.colorbar(mesh, ax=ax, label=title)
        if isinstance(norm, LogNorm):
            plain_log_ticks(bar.ax.yaxis)
    return mesh


def _draw_brackets(ax: Axes, mesh: QuadMesh, rows: pd.DataFrame, corners: np.ndarray) -> list[Artist]:
    """The upper halves of these cells, and their ends as texts if there is room. Returns the legend's entries."""
    if rows.empty:
        return []
    halves = corners[:, None] + np.array([[0, 0.5], [1, 0.5], [1, 1], [0, 1]])
    uppers = rows.upper.to_numpy(float)
    capped = np.isfinite(uppers)
    entries: list[Artist] = [
        Line2D([], [], color="0.4", linewidth=0.8, label="split: lower end below, upper end above")
    ]
    if capped.any():
        colours = {"array": uppers[capped], "norm": mesh.norm, "cmap": mesh.cmap}
        ax.add_collection(PolyCollection(list(halves[capped]), linewidths=0, **colours))
    if not capped.all():
        ax.add_collection(PolyCollection(list(halves[~capped]), **_NO_UPPER_END))
        entries.append(Patch(label="no upper end", **_NO_UPPER_END))
    ax.add_collection(LineCollection(list(halves[:, :2]), colors="0.6", linewidths=0.8))

    across_and_down = np.asarray(mesh.get_coordinates())[-1, -1]
    if (across_and_down <= _MOST_CELLS_WITH_TEXT).all():
        box = {"facecolor": "white", "linewidth": 0, "pad": 1}
        for (x, y), lower, upper in zip(corners + 0.5, rows.lower, uppers, strict=True):
            ax.text(x, y, short_bracket(lower, upper, 3), ha="center", va="center", fontsize=7, bbox=box)
    return entries


def _draw_borders(ax: Axes, policies: np.ndarray, along_x: bool, along_y: bool) -> None:
    """A line between neighbouring cells whose optimal policies differ."""
    borders = []
    if along_x:
        for level, line in enumerate(policies):
            borders += [[(after, level), (after, level + 1)] for _, after in policy_breaks(line)]
    if along_y:
        for column, line in enumerate(policies.T):
            borders += [[(column, after), (column + 1, after)] for _, after in policy_breaks(line)]
    if borders:
        ax.add_collection(LineCollection(borders, colors=COLOURS[1], capstyle="round", lw=2, label=POLICY_CHANGES))


def _mark_cells(ax: Axes, rows: pd.DataFrame, colour: str, columns: np.ndarray, levels: np.ndarray) -> None:
    """Markers on the cells that failed and, among several kinds of value, on those that are not exact."""
    inexact = [kind for kind in kinds_to_tell_apart(rows, colour) if kind != Kind.EXACT]
    marks = [(rows.kind == kind, MARKERS[kind], worded_for(rows, MEANINGS[kind])) for kind in inexact]
    marks.append((rows.status == FAILED, "x", "failed"))
    for chosen, marker, label in marks:
        if chosen.any():
            style: dict[str, Any] = {"markersize": 4, "path_effects": [withStroke(linewidth=2, foreground="white")]}
            ax.plot(columns[chosen] + 0.5, levels[chosen] + 0.5, marker, color="black", label=label, **style)


def _cells(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Each row's place along an axis, and the names of the places."""
    places, values = column.map(grouping_key).factorize(sort=column.dtype.kind in "iuf", use_na_sentinel=False)
    return places, value_names(values.tolist())
