"""Plots of constants, rates and gradients."""

from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator, NullFormatter

from del_opt._support.arrays import Bools, Floats, choice, integer
from del_opt.constants.claims import Kind
from del_opt.constants.result import RegretConstant
from del_opt.errors import InputError
from del_opt.plots.style import COLOURS, axes_or_new, bracket_tops, plain, rates_name, short_bracket
from del_opt.sensitivity.gradients import Gradient
from del_opt.structures.base import ALL_METHODS

if TYPE_CHECKING:
    import pandas as pd

_LEGEND: dict[str, Any] = {
    "loc": "lower center",
    "bbox_to_anchor": (0.5, 1),
    "ncols": 3,
    "frameon": False,
    "fontsize": 8,
}
_MARKERS = {"exact": "o", "envelope": "s", "pinsker": "^", "partial": "D"}
_BRACKETING = ("exact", "partial")
_FILLED = {Kind.EXACT: "K", Kind.PARTIAL_BOUND: "lower bound"}
_HOLLOW = {Kind.UPPER_ESTIMATE: "upper estimate", Kind.UNPROVED: "unproved"}


def constants(table: "pd.DataFrame", ax: Axes | None = None) -> Axes:
    """Draw a table from `compare`, and return the Axes.

    Each structure has a line, with a point for each method. Open brackets are bars, from `lower` to `upper`.
    """
    if not {"structure", "method", "value", "lower", "kind"} <= set(getattr(table, "columns", ())):
        raise InputError("expected the table that `compare` returns")
    ax = axes_or_new(ax)
    solved = table[table["value"].notna()]
    names = list(dict.fromkeys(table["structure"]))
    methods = [method for method in ALL_METHODS if (solved["method"] == method).any()]

    handles = []
    for number, method in enumerate(methods):
        rows = solved[solved["method"] == method]
        offset = 0.22 * (number - (len(methods) - 1) / 2)
        heights = np.array([names.index(name) for name in rows["structure"]]) + offset
        handles.append(_draw_method(ax, method, rows, heights))

    _scale_values(ax, solved)
    ax.margins(x=0.12)
    ax.set_yticks(range(len(names)), [plain(name) for name in names])
    ax.set_yticks(np.arange(len(names) - 1) + 0.5, minor=True)
    ax.tick_params(axis="y", which="both", length=0)
    ax.grid(axis="y", which="minor", color="0.9")
    ax.set(ylim=(len(names) - 0.5, -0.5), xlabel="regret / log T")

    if handles:
        ax.legend(handles=handles, title=_key(solved), title_fontsize=8, **_LEGEND | {"ncols": len(handles)})
    return ax


def _key(solved: "pd.DataFrame") -> str:
    """What the marks in this table mean."""
    kinds = set(solved["kind"])
    parts = []
    for mark, meanings in (("filled", _FILLED), ("hollow", _HOLLOW)):
        present = [meaning for kind, meaning in meanings.items() if kind in kinds]
        if present:
            parts.append(f"{mark}: {' or '.join(present)}")
    if (bracket_tops(solved) > solved["value"]).any():
        parts.append("bar: holds K")
    return "; ".join(parts)


def _draw_method(ax: Axes, method: str, rows: "pd.DataFrame", heights: np.ndarray) -> Line2D:
    """Draw one method's values, and return its entry in the legend."""
    colour = COLOURS[ALL_METHODS.index(method)]
    marker = _MARKERS[method]
    tops = bracket_tops(rows)
    if method in _BRACKETING:
        ax.hlines(heights, rows["lower"], tops, color=colour, linewidth=2)
    for height, value, top, kind in zip(heights, rows["value"], tops, rows["kind"], strict=True):
        ax.plot(value, height, marker, color=colour, markerfacecolor=colour if kind in _FILLED else "white")
        text = _value_text(value, top, kind)
        ax.annotate(text, (top, height), (6, 0), textcoords="offset points", va="center", fontsize=8)
    face = colour if method in _BRACKETING else "white"
    return Line2D([], [], marker=marker, color=colour, mfc=face, linestyle="", label=method)


def _value_text(value: float, top: float, kind: str) -> str:
    if kind != Kind.PARTIAL_BOUND:
        return f"{value:.4g}"
    return short_bracket(value, top) if top > value else short_bracket(value, np.inf)


def _scale_values(ax: Axes, solved: "pd.DataFrame") -> None:
    """Values that span more than a decade get a logarithmic axis, which is linear near 0 if 0 must show."""
    ends = np.concatenate([solved["value"], bracket_tops(solved)])
    positive = ends[ends > 0]
    if not positive.size or positive.max() <= 10 * positive.min():
        return
    bar_ends = solved["lower"][solved["method"].isin(_BRACKETING)]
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


def rates(result: RegretConstant, ax: Axes | None = None) -> Axes:
    """Draw the rates η* as a map of states by actions on a logarithmic scale, and return the Axes."""
    if not isinstance(result, RegretConstant):
        raise InputError(f"expected the result of regret_constant, not {type(result).__name__}")
    ax = axes_or_new(ax)
    mdp = result.mdp

    # The exact search leaves a trace of exploration everywhere, which would stretch the scale.
    explored = result.plan.suboptimal & (result.shares > 1e-4 / result.rates.size)
    free = result.plan.optimal
    free_name = "optimal"
    if result.programme.flow is not None:
        # A flow also counts the pairs that cost nothing, unless optimal play can use them for ever.
        free = np.isinf(result.rates)
        free_name = "optimal for ever"
        least = result.rates[explored].min() if explored.any() else 0
        explored |= result.plan.optimal & ~free & (result.rates > 1e-4 * least)
    greys = {free_name: "0.75", "not explored": "white", "unavailable": "0.2"}
    masks = [free, mdp.available & ~free & ~explored, ~mdp.available]
    shades = np.select(masks, [0.75, 1.0, 0.2], 1.0)
    ax.imshow(shades.T, cmap="gray", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    if explored.any():
        _draw_explored(ax, result.rates, explored, rates_name(result))

    for axis, labels in ((ax.xaxis, mdp.state_labels), (ax.yaxis, mdp.action_labels)):
        places = range(0, len(labels), ceil(len(labels) / 12))
        axis.set_ticks(places, [plain(labels[place]) for place in places])
    if max(len(label.get_text()) for label in ax.get_xticklabels()) > 3:
        ax.tick_params(axis="x", labelrotation=90)
    ax.set(xlabel="state", ylabel="action")

    present = [each for each, mask in zip(greys.items(), masks, strict=True) if mask.any()]
    handles = [Patch(facecolor=shade, edgecolor="0.4", label=name) for name, shade in present]
    ax.legend(handles=handles, **_LEGEND)
    return ax


def _draw_explored(ax: Axes, rates: Floats, explored: Bools, name: str) -> None:
    low = rates[explored].min()
    high = rates[explored].max()
    shown = np.ma.array(rates, mask=~explored).T
    norm = LogNorm(low / 1.2, high * 1.2)
    image = ax.imshow(shown, norm=norm, cmap="viridis", aspect="auto", interpolation="nearest")
    bar = ax.figure.colorbar(image, ax=ax, label=f"{name}: visits / log T")
    if high < 10 * low:  # too narrow for ticks at the powers of 10
        ticks = np.geomspace(low / 1.2, high * 1.2, 5)
        bar.set_ticks(list(ticks), labels=[f"{tick:.3g}" for tick in ticks])
        bar.minorticks_off()


def influence(found: Gradient, ax: Axes | None = None, *, of: str = "reward", top: int = 10) -> Axes:
    """Draw dK/dr or dK/dp for the `top` pairs whose "reward" or "transition" moves K the most, and return the Axes."""
    if not isinstance(found, Gradient):
        raise InputError(f"expected the result of gradient, not {type(found).__name__}")
    table = found.to_frame().dropna(subset=choice(of, "of", ("reward", "transition")))
    table = table.sort_values(of, key=abs, ascending=False, kind="stable").head(integer(top, "top"))
    ax = axes_or_new(ax)

    # An infinite slope gets a bar a little longer than the others.
    slopes = table[of].to_numpy()
    longest = 1.1 * np.abs(slopes[np.isfinite(slopes)]).max(initial=0) or 1.0
    colours = [COLOURS[1] if slope > 0 else COLOURS[0] for slope in slopes]
    bars = ax.barh(range(len(table)), np.clip(slopes, -longest, longest), color=colours)
    ax.bar_label(bars, [_slope_text(slope) for slope in slopes], padding=3, fontsize=8)

    names = []
    for row in table.astype(object).itertuples():
        pair = f"{row.state}, {row.action}"
        names.append(f"{pair} → {row.next_state}" if of == "transition" else pair)
    ax.set_yticks(range(len(table)), [plain(name) for name in names])

    ax.axvline(0, color="0.3", linewidth=0.8)
    ax.use_sticky_edges = False
    ax.margins(x=0.25)
    ax.locator_params(axis="x", nbins=5)
    derivative = "dK/dr" if of == "reward" else "dK/dp"
    caveat = "" if found.differentiable else " (K is not differentiable here)"
    ax.set(xlabel=derivative + caveat, ylabel="state, action", ylim=(len(table) - 0.4, -0.6))
    return ax


def _slope_text(slope: float) -> str:
    rounded = float(f"{slope:.3g}")  # printed again, so that 1230 has no exponent
    return f"{rounded:g}".replace("inf", "∞").replace("-", "−")
