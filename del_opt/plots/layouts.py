"""Where the states of an MDP go in a picture."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import pdist

from del_opt._support.arrays import Floats, integer
from del_opt.errors import InputError
from del_opt.model.mdp import MDP
from del_opt.planning.graphs import state_graph

_MOST_LAID_OUT = 100
_MOST_PLACED = 400
_MOST_SIDE = 50
_COORDINATES = re.compile(r"[(\[]?\s*(-?\d{1,9})\s*,\s*(-?\d{1,9})\s*[)\]]?")
_FORMS = "positions must be a grid's (rows, columns), or a point (x, y) for each state, in a list or by label in a dict"


class Layout(NamedTuple):
    points: Floats
    """(S, 2), in units of the least distance between two states."""
    grid: tuple[int, int] | None = None
    """Rows and columns, if the points are (column, −row)."""


def layout_of(mdp: MDP, positions: Any) -> Layout:
    """`positions` is that of `plots.flow`."""
    if mdp.n_states > _MOST_PLACED:
        raise _too_many(mdp)
    if positions is None:
        return _grid_of_labels(mdp) or _graph_layout(mdp)
    if isinstance(positions, Mapping):
        positions = _in_order(mdp, positions)
    try:
        given = np.array(positions, dtype=float)
    except (TypeError, ValueError):
        raise InputError(_FORMS) from None
    if given.shape == (2,):
        rows, columns = (integer(side, "a side of the grid") for side in positions)
        return _numbered_grid(mdp, rows, columns)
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


def _in_order(mdp: MDP, positions: Mapping[Any, Any]) -> list[Any]:
    for label in mdp.state_labels:
        if label not in positions:
            raise InputError(f"positions has no point for the state {label!r}")
    return [positions[label] for label in mdp.state_labels]


def _numbered_grid(mdp: MDP, rows: int, columns: int) -> Layout:
    """Cells are numbered row by row. A converter that drops states keeps those numbers as the labels."""
    if max(rows, columns) > _MOST_SIDE:
        raise InputError(f"a grid of {rows} by {columns} cannot be read: the longest side is {_MOST_SIDE}")
    numbers = {str(cell): cell for cell in range(rows * columns)}
    cells = [numbers.get(str(label), -1) for label in mdp.state_labels]
    if -1 in cells:
        if mdp.n_states != rows * columns:
            raise InputError(
                f"a grid of {rows} by {columns} needs {rows * columns} states, or labels that number its cells from "
                f"0, row by row; the MDP has {mdp.n_states} states, and one is {mdp.state_labels[cells.index(-1)]!r}"
            )
        cells = list(range(mdp.n_states))
    return _on_grid(np.column_stack(np.divmod(cells, columns)), rows, columns)


def _grid_of_labels(mdp: MDP) -> Layout | None:
    """For labels such as "(2, 3)" or "2,3", which give a row and a column."""
    matches = [_COORDINATES.fullmatch(str(label)) for label in mdp.state_labels]
    cells = np.array([match.groups() for match in matches if match], dtype=int).reshape(-1, 2)
    if len(np.unique(cells, axis=0)) < mdp.n_states:
        return None
    cells -= cells.min(axis=0)
    rows, columns = (cells.max(axis=0) + 1).tolist()
    return _on_grid(cells, rows, columns) if max(rows, columns) <= _MOST_SIDE else None


def _on_grid(cells: np.ndarray, rows: int, columns: int) -> Layout:
    return Layout(np.column_stack([cells[:, 1], -cells[:, 0]]).astype(float), (rows, columns))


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
