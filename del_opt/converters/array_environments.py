"""Environments that keep their model in arrays, which do not say where episodes end."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from del_opt._support.arrays import numeric
from del_opt.errors import InputError
from del_opt.model.axes import state_first_order, transposed

_TRANSITIONS = ("P", "T", "transition_matrix", "transitions", "transition_probs", "transition_probabilities")
_REWARDS = ("R", "reward_matrix", "rewards", "reward")


def require_no_arrays(bare: Any) -> None:
    """Refuse such an environment, with the call that converts its arrays."""
    moves = _arrays_among(bare, _TRANSITIONS, axes=(3,))
    has_a_table = "P" not in moves and isinstance(getattr(bare, "P", None), Mapping | list | tuple)
    if not moves or has_a_table or isinstance(bare, np.ndarray):
        return
    name, transitions = next(iter(moves.items()))
    raise InputError(
        f"{type(bare).__name__} keeps its model in arrays, which do not say where episodes end. Convert them with "
        f"{_call(name, transitions, _arrays_among(bare, _REWARDS, axes=(1, 2, 3)))}, and check the order of the axes "
        "and the range of rewards that the learner knows. If episodes do end, pass the result to `restart` or "
        "`Episodic`."
    )


def _arrays_among(bare: Any, names: tuple[str, ...], axes: tuple[int, ...]) -> dict[str, np.ndarray]:
    found = {}
    for name in names:
        value = getattr(bare, name, None)
        with suppress(InputError):
            array = numeric(value, name)
            if array.ndim in axes and array.size:
                found[name] = array
    return found


def _call(name: str, transitions: np.ndarray, rewards: dict[str, np.ndarray]) -> str:
    order = state_first_order(transitions) or (0, 1, 2)
    moves = _spelt(name, order)
    if not rewards:
        return f"MDP({moves}, REWARDS)"

    paid_name, paid = next(iter(rewards.items()))
    n_states, n_actions, _ = transitions.transpose(order).shape
    by_action = paid.shape == (n_actions, n_states) and (n_states != n_actions or order[0] != 0)
    orders = {3: order, 2: (1, 0) if by_action else (0, 1), 1: (0,)}
    low = float(paid.min(initial=0, where=np.isfinite(paid)))
    high = float(paid.max(initial=1, where=np.isfinite(paid)))
    return f"MDP({moves}, {_spelt(paid_name, orders[paid.ndim])}, reward_model=Bernoulli({low!r}, {high!r}))"


def _spelt(name: str, order: tuple[int, ...]) -> str:
    return transposed(f"env.unwrapped.{name}", order)
