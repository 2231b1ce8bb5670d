"""Gridworlds from a text map."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order

from del_opt._support.arrays import Floats, Ints, number
from del_opt._support.size_limits import require_within
from del_opt.errors import InputError
from del_opt.generators.laws import Arrays, checked_slip, kernel_of_moves, unknown_slip
from del_opt.generators.maps import GOAL, START, WALL, read_map
from del_opt.model.mdp import MDP, annotated
from del_opt.model.validation import require_size
from del_opt.structures.base import Structure

_TWO_ROOMS = """
    S..#...
    ...#...
    .......
    ...#...
    ...#..G
"""
DIRECTIONS = {"up": (-1, 0), "right": (0, 1), "down": (1, 0), "left": (0, -1)}


def rooms(layout: Any = _TWO_ROOMS, *, slip: float = 0.1, step_reward: float = 0.01, goal_reward: float = 0.99) -> MDP:
    """A gridworld with the actions "up", "right", "down" and "left". States are labelled "(row, column)".

    `layout` is the text of a map, or a list of its rows: # (or X or W) is a wall, . (or _ or a space) is floor, S is
    a start and G a goal. Rows may be indented alike, and may have one space between all their cells. There is wall
    around the map and after a short row. Cells that cannot be reached are left out, with a note.

    With the chance `slip` a step goes to one side or the other, and a step into a wall stays. It pays `step_reward`.
    At a goal, any action pays `goal_reward` and leads to a start, drawn uniformly.

    Rooms with doors are from Sutton, Precup and Singh ("Between MDPs and semi-MDPs", 1999), who have four, and whose
    steps also slip backwards. Our default map has two rooms, and the numbers are ours.
    """
    world = _Rooms.checked(layout, step_reward, goal_reward)
    cells = world.cells()
    labels = [f"({row}, {column})" for row, column in np.argwhere(cells != WALL).tolist()]
    mdp = MDP(*world(checked_slip(slip)), state_labels=labels, action_labels=list(DIRECTIONS))
    if not world.left_out:
        return mdp
    return annotated(mdp, f"Cells of the map that cannot be reached from a start are left out: {world.left_out:,}.")


def rooms_structures(
    layout: Any = _TWO_ROOMS, *, slip: float = 0.1, step_reward: float = 0.01, goal_reward: float = 0.99
) -> dict[str, Structure]:
    """The "parametric" structure of `rooms` with the same arguments: all is known but θ = (slip,)."""
    return unknown_slip(_Rooms.checked(layout, step_reward, goal_reward), slip)


@dataclass(frozen=True)
class _Rooms:
    """The gridworld as a function of θ = (slip,). `rows` is the map, with wall on the cells that are `left_out`."""

    rows: tuple[str, ...]
    left_out: int
    step_reward: float
    goal_reward: float

    @classmethod
    def checked(cls, layout: Any, step_reward: Any, goal_reward: Any) -> "_Rooms":
        step_reward = number(step_reward, "step_reward", least=0, most=1)
        goal_reward = number(goal_reward, "goal_reward", least=0, most=1)
        cells = read_map(layout)
        is_open = cells != WALL
        marks = cells[is_open]
        require_size(len(marks), len(DIRECTIONS))
        require_within("dense_entries", len(DIRECTIONS) * int(np.sum(marks == START)) * int(np.sum(marks == GOAL)))

        reached = _reached(cells)
        if GOAL not in marks[reached]:
            raise InputError("no goal of the map can be reached from a start; steps are not diagonal")
        cells[is_open] = np.where(reached, marks, WALL)
        return cls(tuple(map("".join, cells.tolist())), int(np.sum(~reached)), step_reward, goal_reward)

    def cells(self) -> np.ndarray:
        return np.array(self.rows).view("U1").reshape(len(self.rows), -1)

    def __call__(self, theta: Floats) -> Arrays:
        (slip,) = theta
        cells = self.cells()
        marks = cells[cells != WALL]
        at_goal = np.repeat(marks[:, None] == GOAL, len(DIRECTIONS), axis=1)

        moves = [(targets, chance * ~at_goal) for targets, chance in slippery_moves(neighbours(cells), slip)]
        walking = kernel_of_moves(at_goal.shape, moves)

        starts = (marks == START) / np.sum(marks == START)
        restarting = sparse.csr_array(at_goal.reshape(-1, 1) * 1.0) @ sparse.csr_array(starts[None])
        return walking + restarting, np.where(at_goal, self.goal_reward, self.step_reward)


def slippery_moves(ahead: Ints, slip: float) -> list[tuple[Ints, float]]:
    """The steps `ahead` and those to either side, each with its chance."""
    turns = [(0, 1 - slip), (1, slip / 2), (-1, slip / 2)]
    return [(np.roll(ahead, turn, axis=1), chance) for turn, chance in turns]


def neighbours(cells: np.ndarray) -> Ints:
    """(S, 4): the state that each step aims for. The open cells are numbered row by row."""
    is_open = np.pad(cells != WALL, 1)
    rows, columns = np.nonzero(is_open)
    states = np.arange(len(rows))
    numbers = np.full(is_open.shape, -1)
    numbers[rows, columns] = states
    ahead = np.column_stack([numbers[rows + down, columns + right] for down, right in DIRECTIONS.values()])
    return np.where(ahead < 0, states[:, None], ahead)


def _reached(cells: np.ndarray) -> np.ndarray:
    """Whether each open cell can be reached from a start. No path leads through a goal."""
    marks = cells[cells != WALL]
    starts = np.flatnonzero(marks == START)
    walkers = np.flatnonzero(marks != GOAL)
    # The first start stands for all of them.
    sources = np.r_[walkers.repeat(len(DIRECTIONS)), np.full_like(starts, starts[0])]
    targets = np.r_[neighbours(cells)[walkers].ravel(), starts]
    graph = sparse.csr_matrix((np.ones(len(sources)), (sources, targets)), shape=(len(marks), len(marks)))
    return np.isin(np.arange(len(marks)), breadth_first_order(graph, starts[0], return_predecessors=False))
