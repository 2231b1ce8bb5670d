"""The checks on what a learner is given."""

from math import isfinite
from numbers import Integral, Real
from typing import Any

import numpy as np

from del_opt._support.arrays import Bools, numeric
from del_opt.errors import InputError
from del_opt.model.mdp import MDP
from del_opt.model.rewards import RewardModel


def checked_mask(available: Any, shape: tuple[int, int]) -> Bools:
    mask = numeric(available, "available")
    if mask.shape != shape or not np.isin(mask, (0, 1)).all():
        raise InputError(f"available must be {shape} booleans")
    if not mask.any(axis=1).all():
        raise InputError(f"state {int(mask.any(axis=1).argmin())} has no available action")
    return mask.astype(bool, order="C")


def checked_position(value: Any, count: int, name: str) -> int:
    if not (isinstance(value, Integral) and 0 <= int(value) < count):
        raise InputError(f"{name} must be a whole number from 0 to {count - 1}, not {value!r}")
    return int(value)


def checked_step(
    available: Bools, model: RewardModel, state: Any, action: Any, reward: Any, next_state: Any
) -> tuple[int, int, float, int]:
    n_states, n_actions = available.shape
    state = checked_position(state, n_states, "state")
    action = checked_position(action, n_actions, "action")
    next_state = checked_position(next_state, n_states, "next_state")
    if not available[state, action]:
        raise InputError(f"action {action} is not available in state {state}")
    if not (isinstance(reward, Real | np.bool_) and isfinite(reward)):
        raise InputError(f"the reward must be a finite number, not {reward!r}")
    if not model.low <= float(reward) <= model.high:
        raise InputError(
            f"the reward {reward} is outside the agent's range ({model}); declare the range with "
            "reward_model=Bernoulli(low, high), or give DEL Gaussian(sigma)"
        )
    return state, action, float(reward), next_state


def require_same_size(mdp: MDP, available: Bools) -> None:
    if mdp.available.shape != available.shape:
        raise InputError(
            f"the agent has {len(available)} states and {available.shape[1]} actions, "
            f"but the MDP has {mdp.n_states} and {mdp.n_actions}"
        )


def require_playable(mdp: MDP, available: Bools, model: RewardModel) -> None:
    """Refuse an MDP that a learner with these actions and this reward model cannot play."""
    require_same_size(mdp, available)
    if (available > mdp.available).any():
        pair = mdp.pair_name(int((available > mdp.available).argmax()))
        raise InputError(f"the agent may play {pair}, which the MDP lacks; pass available=mdp.available")
    if mdp.reward_model.low < model.low or mdp.reward_model.high > model.high:
        raise InputError(f"the MDP's rewards ({mdp.reward_model}) go outside the agent's range ({model})")
