"""The states that a picture shows, and their cells on a grid. Those of an episodic problem are not its loop's."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from del_opt._support.arrays import Floats, Ints, integer
from del_opt.episodic.problem import Episodic, base_of
from del_opt.errors import InputError
from del_opt.model.mdp import MDP

_COORDINATES = re.compile(r"[(\[]?\s*(-?\d{1,9})\s*,\s*(-?\d{1,9})\s*[)\]]?")
_MOST_SIDE = 300
_FORMS = (
    'grid must be True, False, "stages", (rows, columns), or a cell (row, column) for each state, in a list or by '
    "label in a dict"
)


class Grid(NamedTuple):
    cells: Ints
    """(states, 2): each one's row and column, from 0."""
    row_names: Sequence[Any]
    column_names: Sequence[Any]
    by_stage: bool = False
    """Whether the states are those of a loop, with a row for each base state and a column for each stage."""

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.row_names), len(self.column_names)


def has_stages(problem: MDP | Episodic) -> bool:
    return isinstance(problem, Episodic) and problem.horizon is not None


def summed_over_stages(problem: MDP | Episodic, values: Any) -> Floats:
    """An array by the states of the loop as one by those of the base MDP. A restart state is left out."""
    if not isinstance(problem, Episodic):
        return np.asarray(values, dtype=float)
    is_own = problem.base_states >= 0
    totals = np.zeros((problem.mdp.n_states, *np.shape(values)[1:]))
    np.add.at(totals, problem.base_states[is_own], np.asarray(values)[is_own])
    return totals


def grid_of(problem: MDP | Episodic, grid: Any) -> Grid | None:
    """`grid` is that of `plots.rates`."""
    labels = base_of(problem).state_labels
    if grid is None:
        found = _own_grid(problem)
        return found if found is not None and max(found.shape) <= _MOST_SIDE else None
    if isinstance(grid, bool | np.bool_) and not grid:
        return None

    if isinstance(grid, bool | np.bool_):
        found = _own_grid(problem)
    elif isinstance(grid, str):
        found = _named_grid(problem, grid)
    else:
        found = _given_grid(labels, grid)
    if found is None:
        raise InputError(
            f'grid=True needs labels that give a row and a column, such as "(2, 3)", but one state is {labels[0]!r}: '
            "pass grid=(rows, columns)"
        )
    require_readable(*found.shape, _MOST_SIDE)
    return found


def _own_grid(problem: MDP | Episodic) -> Grid | None:
    return grid_of_labels(base_of(problem).state_labels) or grid_of_stages(problem)


def _named_grid(problem: MDP | Episodic, name: str) -> Grid | None:
    if name != "stages":
        raise InputError(f"{_FORMS}, not {name!r}")
    if not has_stages(problem):
        raise InputError('grid="stages" needs the rates of an Episodic with a horizon')
    return grid_of_stages(problem)


def _given_grid(labels: Sequence[Any], grid: Any) -> Grid:
    listed = in_order(labels, grid, "grid has no cell") if isinstance(grid, Mapping) else grid
    try:
        given = np.array(listed, dtype=float)
    except (TypeError, ValueError):
        raise InputError(_FORMS) from None
    if given.shape == (2,):
        return numbered_grid(labels, grid, _MOST_SIDE)
    is_whole = (np.abs(given) < 1e9) & (given == given.round())
    if given.shape != (len(labels), 2) or not is_whole.all():
        raise InputError(f"{_FORMS}; the MDP has {len(labels)} states")
    if len(np.unique(given, axis=0)) < len(given):
        raise InputError("grid puts two states in the same cell")
    return _around(given.astype(int))


def in_order(labels: Sequence[Any], by_label: Mapping[Any, Any], complaint: str) -> list[Any]:
    for label in labels:
        if label not in by_label:
            raise InputError(f"{complaint} for the state {label!r}")
    return [by_label[label] for label in labels]


def require_readable(rows: int, columns: int, most_side: int) -> None:
    if max(rows, columns) > most_side:
        raise InputError(f"a grid of {rows} by {columns} cannot be read: the longest side is {most_side}")


def numbered_grid(labels: Sequence[Any], shape: Any, most_side: int) -> Grid:
    """Cells are numbered row by row. A converter that drops states keeps those numbers as the labels."""
    rows, columns = (integer(side, "a side of the grid") for side in shape)
    require_readable(rows, columns, most_side)
    labelled = grid_of_labels(labels)
    if labelled is not None and labelled.shape == (rows, columns):
        return labelled

    numbers = {str(cell): cell for cell in range(rows * columns)}
    cells = [numbers.get(str(label), -1) for label in labels]
    if -1 in cells:
        if len(labels) != rows * columns:
            raise InputError(
                f"a grid of {rows} by {columns} needs {rows * columns} states, or labels that number its cells from "
                f"0, row by row; the MDP has {len(labels)} states, and one is {labels[cells.index(-1)]!r}"
            )
        cells = list(range(len(labels)))
    return Grid(np.column_stack(np.divmod(cells, columns)), range(rows), range(columns))


def grid_of_labels(labels: Sequence[Any]) -> Grid | None:
    """For labels such as "(2, 3)" or "2,3", which give a row and a column."""
    if not _COORDINATES.fullmatch(str(labels[0])):
        return None
    matches = [_COORDINATES.fullmatch(str(label)) for label in labels]
    cells = np.array([match.groups() for match in matches if match], dtype=int)
    return _around(cells) if len(np.unique(cells, axis=0)) == len(labels) else None


def grid_of_stages(problem: MDP | Episodic) -> Grid | None:
    if not isinstance(problem, Episodic) or problem.horizon is None:
        return None
    reached, rows = np.unique(problem.base_states, return_inverse=True)
    names = [problem.mdp.state_labels[state] if state >= 0 else "restart" for state in reached.tolist()]
    stages = np.where(problem.stages >= 0, problem.stages, problem.horizon - 1)
    return Grid(np.column_stack([rows, stages]), names, range(problem.horizon), by_stage=True)


def _around(cells: Ints) -> Grid:
    """The least grid that holds these cells."""
    first = cells.min(axis=0)
    rows, columns = map(range, first, cells.max(axis=0) + 1)
    return Grid(cells - first, rows, columns)
