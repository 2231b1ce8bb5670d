"""The exploration rates of a result, pair by pair."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm

from del_opt._support.arrays import Bools, Floats
from del_opt.constants.claims import Kind
from del_opt.constants.result import RegretConstant
from del_opt.constants.samples.result import SampleComplexity
from del_opt.episodic.problem import base_of
from del_opt.errors import InputError
from del_opt.model.mdp import MDP
from del_opt.plots.legends import legend_below
from del_opt.plots.places import grid_of, has_stages, summed_over_stages
from del_opt.plots.scales import plain_log_ticks
from del_opt.plots.style import axes_or_new, rates_name
from del_opt.plots.tiles import Tiles

_MOST_ACTIONS_IN_A_CELL = 6


def rates(result: RegretConstant | SampleComplexity, ax: Axes | None = None, *, grid: Any = None) -> Axes:
    """Draw the rates η* of all pairs on a logarithmic scale, and return the Axes.

    For the result of `sample_complexity`, it draws each pair's share of the samples.

    Args:
        grid: where the states go, with each cell split among the actions. True takes the rows and columns from labels
            such as "(2, 3)", or else the stages of a horizon. "stages" gives a column to each stage. (rows, columns)
            has cells that the states' labels, or else their order, number row by row. A list, or a dict by label, gives
            each state's (row, column). False draws a map of states by actions. The default is True where that works and
            there are at most six actions. Unless the columns are stages, an episode's rates are summed over its stages.
    """
    if not isinstance(result, RegretConstant | SampleComplexity):
        raise InputError(f"expected the result of regret_constant or sample_complexity, not {type(result).__name__}")
    problem = result.problem if isinstance(result, RegretConstant) else result.mdp
    if grid is None and result.mdp.n_actions > _MOST_ACTIONS_IN_A_CELL:
        grid = False
    cells = grid_of(problem, grid)
    if isinstance(result, SampleComplexity):
        return _draw_weights(Tiles(axes_or_new(ax), result.mdp, cells), result)

    explored, free = _explored_and_free(result)
    shown = np.where(explored, result.rates, 0)
    available = result.mdp.available
    name = rates_name(result)
    if cells is None or not cells.by_stage:
        shown = summed_over_stages(problem, shown)
        explored = shown > 0
        free = (summed_over_stages(problem, free) > 0) & ~explored
        available = summed_over_stages(problem, available) > 0
        name += ", over all stages" * has_stages(problem)

    tiles = Tiles(axes_or_new(ax), base_of(problem), cells)
    tiles.fill(free, "0.75", "optimal" if result.programme.flow is None else "optimal for ever")
    tiles.fill(available & ~free & ~explored, "1.0", "not explored")
    tiles.fill(~available, "0.1", "unavailable" if isinstance(problem, MDP) else "unavailable or not reached")
    if explored.any():
        _draw_explored(tiles, shown, explored, f"{name}: visits / log T")
    tiles.frame()
    legend_below(tiles.ax, tiles.entries, tiles.key)
    return tiles.ax


def _draw_weights(tiles: Tiles, result: SampleComplexity) -> Axes:
    weights = result.weights
    available = result.mdp.available
    sampled = weights > 1e-4 / weights.size  # The search leaves a trace everywhere.
    tiles.fill(available & ~sampled, "1.0", "hardly sampled")
    tiles.fill(~available, "0.1", "unavailable")
    if sampled.any():
        whose = {Kind.EXACT: "", Kind.CONSTRAINED: ", constrained"}.get(result.kind, ", at the upper end")
        _draw_explored(tiles, weights, sampled, f"share of the samples{whose}")
    tiles.frame()
    legend_below(tiles.ax, tiles.entries, tiles.key)
    return tiles.ax


def _explored_and_free(result: RegretConstant) -> tuple[Bools, Bools]:
    # The exact search leaves a trace of exploration everywhere, which would stretch the scale.
    explored = result.plan.suboptimal & (result.shares > 1e-4 / result.rates.size)
    if result.programme.flow is None:
        return explored, result.plan.optimal
    # A flow also counts the pairs that cost nothing, unless optimal play can use them for ever.
    free = np.isinf(result.rates)
    least = result.rates[explored].min() if explored.any() else 0
    return explored | (result.plan.optimal & ~free & (result.rates > 1e-4 * least)), free


def _draw_explored(tiles: Tiles, rates: Floats, explored: Bools, name: str) -> None:
    low = rates[explored].min()
    high = rates[explored].max()
    drawn = tiles.colour(rates, explored, norm=LogNorm(low / 1.2, high * 1.2), cmap="viridis")
    bar = tiles.colour_bar(drawn, name)
    plain_log_ticks(bar.ax.yaxis)
