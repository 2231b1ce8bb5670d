"""Continuous tasks on a grid. Their rewards are one smooth function, however fine the grid."""

from typing import Any

import numpy as np

from del_opt._support.arrays import Floats, Ints, integer, number
from del_opt.generators.grids import DIRECTIONS, neighbours, slippery_moves
from del_opt.generators.laws import checked_slip, kernel_of_moves
from del_opt.model.mdp import MDP
from del_opt.model.rewards import Bernoulli, RewardModel, checked_reward_model
from del_opt.model.validation import require_size
from del_opt.structures.base import Structure
from del_opt.structures.known import KnownTransitions
from del_opt.structures.lipschitz import Lipschitz

# Places in the puddle world are (down, across) in the unit square, with the goal at the top right.
_GOAL = np.array([0.0, 1.0])
_GOAL_REWARD = 0.8
_SLOPES = np.array([0.15, 0.25])  # They differ, so that no two routes tie.
_PUDDLES = np.array([[[0.25, 0.1], [0.25, 0.45]], [[0.2, 0.45], [0.6, 0.45]]])  # each from one end to the other
_DEPTH = 0.3

_POSITIONS = (-1.2, 0.5)
_TOP_SPEED = 0.07
_VALLEY = -np.pi / 6
_PUSHES = {"left": -1, "coast": 0, "right": 1}
_TICKS = 10  # One tick would seldom leave its cell.
_LEAST_PAY = 0.1
_CLIMB_PAY = 0.8
_CLIMB_POWER = 4
_FUEL = 0.05


def puddle_world(
    size: int = 6, *, slip: float = 0.1, radius: float = 0.15, reward_model: RewardModel | None = None
) -> MDP:
    """The unit square as `size` × `size` cells, labelled "(row, column)", with the goal at the top right.

    The actions are "up", "right", "down", "left" and "stay". A move goes to one side or the other with the chance
    `slip`, and stays if that side is a wall. A move straight into a wall is unavailable.

    A cell pays the same for every action. The mean is 0.8 at the goal, and falls by 0.15 down the square and by 0.25
    across it. At the distance d from the nearer of two puddles, it is less by 0.3 exp(−d² / 2 `radius`²). So optimal
    play goes to the goal and stays, and a learner must travel to explore. Rewards are Bernoulli unless given.

    The idea is from Boyan and Moore ("Generalization in reinforcement learning", 1995), whose task ends at the goal.
    """
    size = _checked_size(size, len(DIRECTIONS) + 1)
    (slip,) = checked_slip(slip)
    states = np.arange(size**2)[:, None]
    ahead = neighbours(np.full((size, size), "."))
    available = np.column_stack([ahead != states, np.ones(size**2, dtype=bool)])
    moves = [(np.hstack([targets, states]), chance * available) for targets, chance in slippery_moves(ahead, slip)]

    places = _unit_square(size)
    wetness = np.exp(-0.5 * (_distances_to_puddles(places) / number(radius, "radius", above=0)) ** 2)
    means = _GOAL_REWARD - np.abs(places - _GOAL) @ _SLOPES - _DEPTH * wetness
    return MDP(
        kernel_of_moves(available.shape, moves),
        means[:, None] * available,
        reward_model=_model_or_default(reward_model),
        state_labels=_cell_labels(size),
        action_labels=[*DIRECTIONS, "stay"],
    )


def puddle_world_structures(
    size: int = 6, *, slip: float = 0.1, radius: float = 0.15, reward_model: RewardModel | None = None
) -> dict[str, Structure]:
    """The "known-moves" and "lipschitz" structures of `puddle_world` with the same arguments.

    Under "lipschitz" the moves are known too, a cell pays the same for every action, and the mean changes by at most
    L per unit of distance. L is the slope of the ground plus that of a puddle's edge, 1.5 by default, at every size.
    """
    n_actions = len(DIRECTIONS) + 1
    checked_slip(slip)
    steepest_edge = _DEPTH / (number(radius, "radius", above=0) * np.exp(0.5))
    by_state = float(np.linalg.norm(_SLOPES)) + steepest_edge
    return _known_moves(_checked_size(size, n_actions), np.arange(n_actions), by_state, 0.0, reward_model)


def mountain_car(size: int = 8, *, reward_model: RewardModel | None = None) -> MDP:
    """A car too weak to drive straight up a hill, on `size` positions and `size` speeds, labelled "(position, speed)".

    Positions run from −1.2 to 0.5 and speeds from −0.07 to 0.07. The actions "left", "coast" and "right" push with
    a = −1, 0 and 1 for ten ticks, each of which adds 0.001 a − 0.0025 cos(3 x) to the speed. The car then goes to the
    four states around it, with the weights of bilinear interpolation. From the last position it restarts, at rest in
    the valley.

    A step pays 0.1 + 0.8 u⁴ on average, where u runs from 0 at the first position to 1 at the last, and 0.05 less with
    a push. Rewards are Bernoulli unless given.

    The dynamics are after Moore ("Efficient memory-based learning for robot control", 1990). The rewards are ours.
    """
    size = _checked_size(size, len(_PUSHES))
    progress, pace = _unit_square(size).T[:, :, None]
    pushes = np.array([*_PUSHES.values()])
    positions, speeds = _driven(np.interp(progress, (0, 1), _POSITIONS), _TOP_SPEED * (2 * pace - 1), pushes)
    positions = np.where(progress == 1, _VALLEY, positions)
    speeds = np.where(progress == 1, 0.0, speeds)

    moves = [
        (row * size + column, row_weight * column_weight)
        for row, row_weight in _grid_points_around(positions, _POSITIONS, size)
        for column, column_weight in _grid_points_around(speeds, (-_TOP_SPEED, _TOP_SPEED), size)
    ]
    return MDP(
        kernel_of_moves(positions.shape, moves),
        _LEAST_PAY + _CLIMB_PAY * progress**_CLIMB_POWER - _FUEL * np.abs(pushes),
        reward_model=_model_or_default(reward_model),
        state_labels=_cell_labels(size),
        action_labels=list(_PUSHES),
    )


def mountain_car_structures(size: int = 8, *, reward_model: RewardModel | None = None) -> dict[str, Structure]:
    """The "known-moves" and "lipschitz" structures of `mountain_car` with the same arguments.

    Under "lipschitz" the moves are known too. With the states in the unit square, the mean changes by at most 3.2 per
    unit of distance, and by 0.1 per unit of push.
    """
    size = _checked_size(size, len(_PUSHES))
    return _known_moves(size, np.array([*_PUSHES.values()]), _CLIMB_PAY * _CLIMB_POWER, 2 * _FUEL, reward_model)


def _known_moves(
    size: int, action_points: Ints, by_state: float, by_action: float, reward_model: RewardModel | None
) -> dict[str, Structure]:
    """Two laws are at most 2 apart, so the constants for the transitions restrict nothing."""
    unit = _model_or_default(reward_model).unit
    smooth_rewards = Lipschitz(
        _unit_square(size),
        action_points,
        L=2 * size,
        L_action=2,
        L_reward=by_state / unit,
        L_reward_action=by_action / unit,
    )
    return {"known-moves": KnownTransitions(), "lipschitz": KnownTransitions() & smooth_rewards}


def _distances_to_puddles(places: Floats) -> Floats:
    """Each puddle lies along an axis, so clipping finds its nearest point."""
    nearest = np.clip(places[:, None], _PUDDLES[:, 0], _PUDDLES[:, 1])
    return np.linalg.norm(places[:, None] - nearest, axis=2).min(axis=1)


def _driven(positions: Floats, speeds: Floats, pushes: Ints) -> tuple[Floats, Floats]:
    """Where a step takes the car. The wall on the left stops it."""
    for _ in range(_TICKS):
        speeds = np.clip(speeds + 0.001 * pushes - 0.0025 * np.cos(3 * positions), -_TOP_SPEED, _TOP_SPEED)
        positions = np.clip(positions + speeds, *_POSITIONS)
        speeds = np.where(positions == _POSITIONS[0], 0.0, speeds)
    return positions, speeds


def _grid_points_around(values: Floats, bounds: tuple[float, float], size: int) -> list[tuple[Ints, Floats]]:
    """The grid point below each value and the one above it, each with its weight."""
    places = np.interp(values, bounds, (0, size - 1)).round(12)  # A chance of 1e-16 would be a move that exists.
    below = np.minimum(places.astype(np.int64), size - 2)
    return [(below, below + 1 - places), (below + 1, places - below)]


def _unit_square(size: int) -> Floats:
    """(size², 2): the cells' places, row by row."""
    return np.column_stack(np.divmod(np.arange(size**2), size)) / (size - 1)


def _cell_labels(size: int) -> list[str]:
    return [f"({row}, {column})" for row in range(size) for column in range(size)]


def _checked_size(size: Any, n_actions: int) -> int:
    count = integer(size, "size", least=2)
    require_size(count**2, n_actions)
    return count


def _model_or_default(reward_model: RewardModel | None) -> RewardModel:
    return Bernoulli() if reward_model is None else checked_reward_model(reward_model)
