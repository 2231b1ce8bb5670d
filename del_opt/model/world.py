"""Draws from an MDP. Each step takes two uniform numbers, so a run depends only on its seed and its actions."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from del_opt._support.arrays import Floats, Ints, entry_rows
from del_opt._support.compiled import compiled
from del_opt.model.mdp import MDP
from del_opt.model.rewards import Bernoulli, Gaussian

_BERNOULLI, _GAUSSIAN, _JOINT = range(3)


class World(NamedTuple):
    """An MDP in the form that compiled code draws from."""

    indptr: Ints
    next_states: Ints
    cumulative: Floats
    """The running sum of each pair's probabilities."""
    rewards: Floats
    """The mean of each pair or, under the joint model, the reward of each outcome."""
    kind: int
    low: float
    high: float
    sigma: float


class Path(NamedTuple):
    """A stretch of a run. `states` has one more entry than the others: the state at the end."""

    states: Ints
    actions: Ints
    rewards: Floats
    phases: Ints

    @classmethod
    def starting_at(cls, state: int, length: int) -> "Path":
        return cls(np.full(length + 1, state), np.zeros(length, np.int64), np.zeros(length), np.zeros(length, np.int64))


def world_of(mdp: MDP) -> World:
    model = mdp.reward_model
    kernel = mdp.kernel
    indptr, next_states, chances, rewards = mdp.outcomes or (kernel.indptr, kernel.indices, kernel.data, mdp.rewards)
    totals = np.concatenate([[0], np.cumsum(chances)])
    return World(
        indptr.astype(np.int64),
        next_states.astype(np.int64),
        totals[1:] - totals[indptr[entry_rows(indptr)]],
        rewards.flatten(),
        _BERNOULLI if isinstance(model, Bernoulli) else _GAUSSIAN if isinstance(model, Gaussian) else _JOINT,
        model.low,
        model.high,
        model.sigma if isinstance(model, Gaussian) else 0.0,
    )


def chance_for(world: World, generator: np.random.Generator, steps: int) -> Floats:
    """The random numbers of some steps, as (steps, 2): one for the next state and one for the reward."""
    chance = generator.random((steps, 2))
    if world.kind == _GAUSSIAN:
        chance[:, 1] = ndtri(np.maximum(chance[:, 1], 2.0**-54))
    return chance


@compiled(inline="always")
def draw(world: World, pair: int, for_state: float, for_reward: float) -> tuple[float, int]:
    """The reward and the next state."""
    entry = world.indptr[pair]
    last = world.indptr[pair + 1] - 1
    while entry < last:
        middle = (entry + last) // 2
        if world.cumulative[middle] > for_state:
            last = middle
        else:
            entry = middle + 1
    if world.kind == _JOINT:
        reward = world.rewards[entry]
    elif world.kind == _GAUSSIAN:
        reward = world.rewards[pair] + world.sigma * for_reward
    else:
        reward = world.high if for_reward * (world.high - world.low) < world.rewards[pair] - world.low else world.low
    return reward, world.next_states[entry]
