"""Which axis of a dense array of transitions is the state, which the action and which the next state."""

import numpy as np

from del_opt.errors import InputError

_NEAR_1 = 0.02  # as far as printed rounding can move a sum of probabilities
_NAMES = ("s", "a", "s′")
# Where s, a and s′ are. When S = A, several orders fit, and the more usual one comes first.
_ORDERS = ((0, 1, 2), (1, 0, 2), (0, 2, 1), (2, 1, 0), (1, 2, 0), (2, 0, 1))


def sums_to_1(cube: np.ndarray, axis: int) -> bool:
    """Whether each line along this axis is a law, or all zeros."""
    with np.errstate(over="ignore", invalid="ignore"):
        sums = cube.sum(axis=axis)
    return bool(((np.abs(sums - 1) < _NEAR_1) | (sums == 0)).all())


def state_first_order(cube: np.ndarray) -> tuple[int, ...] | None:
    """The first order of the axes that gives laws of the shape (S, A, S); None if there is none."""
    for order in _ORDERS:
        if cube.shape[order[0]] == cube.shape[order[2]] and sums_to_1(cube, order[2]):
            return order
    return None


def transposed(name: str, order: tuple[int, ...]) -> str:
    """The expression that puts an array's axes in this order."""
    return name if list(order) == sorted(order) else f"{name}.transpose{order}"


def require_next_state_last(cube: np.ndarray, name: str, wanted: tuple[int, ...] = (0, 1, 2)) -> None:
    """Refuse laws that run along the first of the two axes of states. `wanted` is the caller's order of (s, a, s′)."""
    order = state_first_order(cube)
    if order is None or order[0] < order[2]:
        return
    found = ", ".join(_NAMES[order.index(axis)] for axis in range(3))
    raise InputError(
        f"{name} sums to 1 along its axis {order[2]}, so it looks like T[{found}], with the next state before the "
        f"state. Pass {transposed(name, tuple(order[axis] for axis in wanted))}, and do the same to rewards by "
        "transition."
    )
