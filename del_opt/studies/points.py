"""The points of a sweep: which there are, and where the optimal policy changes."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import pairwise, product
from math import prod
from numbers import Real
from typing import Any

import pandas as pd

from del_opt._support.size_limits import listed_within, require_within
from del_opt.errors import InputError
from del_opt.studies.cells import BLANK_ROW
from del_opt.studies.fingerprints import described

Point = dict[str, Any]
# A parameter named reward_model takes the place of that column.
_RESERVED = ("structure", "method", *(name for name in BLANK_ROW if name != "reward_model"), "policy", "policy_change")


def listed_points(points: Any) -> list[Point]:
    """A grid, a list of points or a DataFrame, as a list of points with the same parameters."""
    if isinstance(points, pd.DataFrame):
        points = points.to_dict("records")
    elif isinstance(points, Mapping):
        points = _grid_points(points)
    listed = listed_within("tasks", points) if _is_axis(points) else None
    if listed is None or not all(isinstance(point, Mapping) for point in listed):
        raise InputError("points must be a grid such as {'L': [1, 2]}, or a list such as [{'L': 1}, {'L': 2}]")
    if not listed:
        raise InputError("there are no points to sweep: the list, or an axis of the grid, is empty")

    names = listed[0].keys()
    for name in names:
        if not isinstance(name, str) or name in _RESERVED:
            raise InputError(f"a parameter cannot be named {name!r}: use a text other than {', '.join(_RESERVED)}")
    for place, point in enumerate(listed):
        if point.keys() != names:
            raise InputError(f"point {place} has the parameters {list(point)}, but point 0 has {list(names)}")
    return [{name: point[name] for name in names} for point in listed]


def _grid_points(grid: Mapping[str, Any]) -> list[Point]:
    axes = [listed_within("tasks", axis) if _is_axis(axis) else [axis] for axis in grid.values()]
    require_within("tasks", prod(map(len, axes)))
    return [dict(zip(grid, values, strict=True)) for values in product(*axes)]


def _is_axis(values: Any) -> bool:
    if not isinstance(values, Iterable) or isinstance(values, str | Mapping):
        return False
    return getattr(values, "ndim", 1) > 0  # an array with no axis is one value


def policies_differ(first: str, second: str) -> bool:
    """Policies of MDPs that differ in size cannot be compared."""
    same_size = first.partition(":")[0] == second.partition(":")[0]
    return same_size and first != second


def policy_changes(points: list[Point], policies: list[str]) -> list[bool]:
    """Whether each point's optimal policy differs from a neighbour's. Points without a policy are passed over."""
    changes = [False] * len(points)
    for line in _lines(points):
        for first, second in pairwise(place for place in line if policies[place]):
            if policies_differ(policies[first], policies[second]):
                changes[first] = True
                changes[second] = True
    return changes


def _lines(points: list[Point]) -> list[list[int]]:
    """The runs of points along which one numeric parameter rises, and the rest are fixed."""
    columns = {name: [point[name] for point in points] for name in points[0]}
    ordered = [name for name, column in columns.items() if has_neighbours(name, column)]
    keys = {name: list(map(grouping_key, column)) for name, column in columns.items()}

    def runs(fixed: Iterable[str]) -> list[list[int]]:
        found = defaultdict(list)
        held = [keys[name] for name in fixed]
        for place in range(len(points)):
            found[tuple(column[place] for column in held)].append(place)
        return [run for run in found.values() if len(run) > 1]

    lines = []
    for name in ordered:
        for run in runs(fixed=columns.keys() - {name}):
            lines.append(sorted(run, key=columns[name].__getitem__))
    if ordered and not lines:
        # Points in which several parameters always move together are a path, in the order given.
        return runs(fixed=columns.keys() - ordered)
    return lines


def has_neighbours(name: str, values: Iterable[Any]) -> bool:
    """Whether nearby values of a parameter give nearby MDPs, as far as can be told: numbers do, but for seeds."""
    return name != "seed" and all(isinstance(value, Real) and not isinstance(value, bool) for value in values)


def grouping_key(value: Any) -> Any:
    try:
        hash(value)
    except TypeError:
        return described(value)
    return value
