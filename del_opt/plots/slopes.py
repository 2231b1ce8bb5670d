"""The gradient of K: which rewards and moves it depends on."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from scipy import sparse

from del_opt._support.arrays import Floats, Ints, choice, entry_rows, integer
from del_opt.episodic.problem import base_of
from del_opt.errors import InputError
from del_opt.model.mdp import MDP
from del_opt.plots.legends import legend_below
from del_opt.plots.places import grid_of
from del_opt.plots.style import COLOURS, axes_or_new, plain
from del_opt.plots.tiles import Tiles
from del_opt.sensitivity.gradients import Gradient

_DERIVATIVES = {"reward": "dK/dr", "transition": "dK/dp"}


def influence(found: Gradient, ax: Axes | None = None, *, of: str = "reward", top: int = 10, grid: Any = False) -> Axes:
    """Draw dK/dr or dK/dp for the `top` pairs whose "reward" or "transition" moves K the most, and return the Axes.

    A pair's dK/dp is the steepest among the moves that it makes. Moves of probability 0 are left out, and so are pairs
    with only one move. With a `grid`, as in `plots.rates`, every pair gets a colour in place of the bars.
    """
    if not isinstance(found, Gradient):
        raise InputError(f"expected the result of gradient, not {type(found).__name__}")
    of = choice(of, "of", _DERIVATIVES)
    top = integer(top, "top")
    mdp = base_of(found.constant.problem)
    cells = grid_of(mdp, grid)
    if of == "reward":
        slopes = np.where(mdp.available, found.rewards, np.nan).ravel()
        next_states = None
    else:
        slopes, next_states = _steepest_moves(mdp, found.transitions)

    ax = axes_or_new(ax)
    title = _DERIVATIVES[of] + ("" if found.differentiable else " (K is not differentiable here)")
    if np.isnan(slopes).all():
        ax.text(0.5, 0.5, "every move is certain" if mdp.kernel.data.min() == 1 else "no slope is known", ha="center")
        ax.set(xlabel=title, xticks=[], yticks=[])
    elif cells is None:
        pairs = np.argsort(-np.abs(slopes), kind="stable")[: min(top, np.count_nonzero(~np.isnan(slopes)))]
        _draw_bars(ax, slopes[pairs], [_name(mdp, pair, next_states) for pair in pairs.tolist()])
        ax.set(xlabel=title, ylabel="state, action")
    else:
        _draw_tiles(Tiles(ax, mdp, cells), slopes.reshape(mdp.available.shape), title)
    return ax


def _steepest_moves(mdp: MDP, transitions: Any) -> tuple[Floats, Ints]:
    """For each pair, the slope of the greatest size within its support, or NaN, and the next state that has it."""
    kernel = mdp.kernel
    owners = entry_rows(kernel.indptr)
    table = transitions.reshape(kernel.shape)
    entries = (sparse.csr_array(table) if sparse.issparse(table) else table)[owners, kernel.indices]
    order = np.lexsort((-np.abs(entries), owners))  # NaN comes last
    uncertain = np.diff(kernel.indptr) > 1
    steepest = order[kernel.indptr[:-1][uncertain]]

    slopes = np.full(len(uncertain), np.nan)
    slopes[uncertain] = entries[steepest]
    next_states = np.zeros(len(uncertain), dtype=int)
    next_states[uncertain] = kernel.indices[steepest]
    return slopes, next_states


def _name(mdp: MDP, pair: int, next_states: Ints | None) -> str:
    state, action = mdp.pair_labels(pair)
    arrival = "" if next_states is None else f" → {mdp.state_labels[next_states[pair]]}"
    return plain(f"{state}, {action}{arrival}")


def _longest(slopes: Floats) -> float:
    return float(np.abs(slopes[np.isfinite(slopes)]).max(initial=0)) or 1.0


def _draw_bars(ax: Axes, slopes: Floats, names: list[str]) -> None:
    reach = 1.1 * _longest(slopes)  # An infinite slope gets a bar a little longer than the others.
    colours = [COLOURS[1] if slope > 0 else COLOURS[0] for slope in slopes]
    bars = ax.barh(range(len(slopes)), np.clip(slopes, -reach, reach), color=colours)
    ax.bar_label(bars, [_slope_text(slope) for slope in slopes], padding=3, fontsize=8)
    ax.set_yticks(range(len(slopes)), names)
    ax.axvline(0, color="0.3", linewidth=0.8)
    ax.use_sticky_edges = False
    ax.margins(x=0.25)
    ax.locator_params(axis="x", nbins=5)
    ax.set_ylim(len(slopes) - 0.4, -0.6)


def _slope_text(slope: float) -> str:
    rounded = float(f"{slope:.3g}")  # printed again, so that 1230 has no exponent
    return f"{rounded:g}".replace("inf", "∞").replace("-", "−")


def _draw_tiles(tiles: Tiles, slopes: Floats, title: str) -> None:
    available = tiles.mdp.available
    tiles.fill(available & np.isnan(slopes), "0.75", "no slope")
    tiles.fill(~available, "0.1", "unavailable")
    reach = _longest(slopes)
    drawn = tiles.colour(slopes, np.isfinite(slopes), norm=Normalize(-reach, reach), cmap="RdBu_r")
    tiles.fill(slopes == np.inf, COLOURS[4], "+∞")
    tiles.fill(slopes == -np.inf, COLOURS[2], "−∞")
    tiles.colour_bar(drawn, title.replace(" (", "\n("))
    tiles.frame()
    legend_below(tiles.ax, tiles.entries, tiles.key)
