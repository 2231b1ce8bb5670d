"""Where the states of an MDP go in a picture."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import pdist

from del_opt._support.arrays import Floats
from del_opt.episodic.problem import Episodic, base_of
from del_opt.errors import InputError
from del_opt.model.mdp import MDP
from del_opt.planning.graphs import state_graph
from del_opt.plots.places import Grid, grid_of_labels, grid_of_stages, in_order, numbered_grid

_MOST_LAID_OUT = 100
_MOST_PLACED = 400
_MOST_SIDE = 50
_FORMS = "positions must be a grid's (rows, columns), or a point (x, y) for each state, in a list or by label in a dict"


class Layout(NamedTuple):
    points: Floats
    """(S, 2), in units of the least distance between two states."""
    grid: tuple[int, int] | None = None
    """Rows and columns, if the points are (column, −row)."""
    by_stage: bool = False
    """Whether the points are those of a loop's states, with a column for each stage, and not of its base MDP's."""


def layout_of(problem: MDP | Episodic, positions: Any) -> Layout:
    """`positions` is that of `plots.flow`."""
    mdp = base_of(problem)
    if mdp.n_states > _MOST_PLACED:
        raise _too_many(mdp)
    if positions is None:
        return _if_readable(grid_of_labels(mdp.state_labels)) or _by_stage(problem) or _graph_layout(mdp)
    if isinstance(positions, Mapping):
        positions = in_order(mdp.state_labels, positions, "positions has no point")
    try:
        given = np.array(positions, dtype=float)
    except (TypeError, ValueError):
        raise InputError(_FORMS) from None
    if given.shape == (2,):
        return _of_grid(numbered_grid(mdp.state_labels, positions, _MOST_SIDE))
    if given.shape != (mdp.n_states, 2) or not np.isfinite(given).all():
        raise InputError(f"{_FORMS}; the MDP has {mdp.n_states} states")
    if len(np.unique(given, axis=0)) < len(given):
        raise InputError("positions puts two states at the same point")
    return Layout(given / _spacing(given))


def _too_many(mdp: MDP) -> InputError:
    return InputError(
        f"a picture of {mdp.n_states:,} states cannot be read: the most is {_MOST_LAID_OUT}, or {_MOST_PLACED} with "
        "`positions` (--grid). plots.rates (--plot) and to_frame (--table) show the flow of any MDP."
    )


def _if_readable(grid: Grid | None) -> Layout | None:
    if grid is None or max(grid.shape) > _MOST_SIDE:
        return None
    return _of_grid(grid)


def _of_grid(grid: Grid) -> Layout:
    return Layout(grid.cells[:, ::-1] * [1.0, -1.0], grid.shape, grid.by_stage)


def _by_stage(problem: MDP | Episodic) -> Layout | None:
    grid = grid_of_stages(problem)
    return _if_readable(grid) if grid is not None and len(grid.cells) <= _MOST_PLACED else None


def _graph_layout(mdp: MDP) -> Layout:
    """Distances follow the graph's, unless it is dense or a circle leaves much more room, as it does for a chain."""
    import networkx as nx

    if mdp.n_states > _MOST_LAID_OUT:
        raise _too_many(mdp)
    angles = np.pi - 2 * np.pi * np.arange(mdp.n_states) / mdp.n_states
    points = np.column_stack([np.cos(angles), np.sin(angles)])
    graph = nx.from_scipy_sparse_array(state_graph(mdp.kernel, mdp.available))
    is_sparse = graph.number_of_edges() - nx.number_of_selfloops(graph) <= 3 * mdp.n_states
    if mdp.n_states > 3 and is_sparse and nx.is_connected(graph):
        # From the circle alone a grid stays folded. A little of it parts the states that the scaling puts together.
        start = _scaled(nx.floyd_warshall_numpy(graph, weight=None)) + 0.1 * points
        placed = nx.kamada_kawai_layout(graph, pos=dict(enumerate(start)), weight=None)
        relaxed = np.array([placed[state] for state in range(mdp.n_states)])
        if _room(relaxed) > 0.6 * _room(points):
            points = relaxed
    return Layout(points / _spacing(points))


def _scaled(distances: Floats) -> Floats:
    """Classical multidimensional scaling: points in the plane with about these distances, widest from left to right."""
    centring = np.eye(len(distances)) - 1 / len(distances)
    spreads, directions = np.linalg.eigh(-centring @ distances**2 @ centring / 2)
    widest = [-1, -2]
    return directions[:, widest] * np.sqrt(spreads[widest].clip(0))


def _spacing(points: Floats) -> float:
    return float(pdist(points).min()) if len(points) > 1 else 1.0


def _room(points: Floats) -> float:
    return _spacing(points) / float(np.ptp(points, axis=0).max())
