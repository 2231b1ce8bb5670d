"""Draws from an MDP. Each step takes two uniform numbers, so a run depends only on its seed and its actions."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from del_opt._support.arrays import Floats, Ints, entry_rows
from del_opt._support.compiled import compiled
from del_opt.model.mdp import MDP


class Simulator(NamedTuple):
    """An MDP in the form that compiled code draws from."""

    indptr: Ints
    next_states: Ints
    cumulative: Floats
    """The running sum of each pair's probabilities."""
    rewards: Floats
    """The mean of each pair or, under the joint model, the reward of each outcome."""
    is_joint: bool
    low: float
    high: float
    sigma: float
    """The standard deviation of a normal reward, and 0 for a Bernoulli one."""


class Path(NamedTuple):
    """A stretch of a run. `states` has one more entry than the others: the state at the end."""

    states: Ints
    actions: Ints
    rewards: Floats
    phases: Ints

    @classmethod
    def starting_at(cls, state: int, length: int) -> "Path":
        return cls(np.full(length + 1, state), np.zeros(length, np.int64), np.zeros(length), np.zeros(length, np.int64))


def simulator_of(mdp: MDP) -> Simulator:
    model = mdp.reward_model
    form = model.form_for("Simulation")
    kernel = mdp.kernel
    indptr, next_states, chances, rewards = mdp.outcomes or (kernel.indptr, kernel.indices, kernel.data, mdp.rewards)
    totals = np.concatenate([[0], np.cumsum(chances)])
    return Simulator(
        indptr=indptr.astype(np.int64),
        next_states=next_states.astype(np.int64),
        cumulative=totals[1:] - totals[indptr[entry_rows(indptr)]],
        rewards=rewards.flatten(),
        is_joint=model.is_joint,
        low=model.low,
        high=model.high,
        sigma=form.sigma,
    )


def chance_for(simulator: Simulator, generator: np.random.Generator, steps: int) -> Floats:
    """The random numbers of some steps, as (steps, 2): one for the next state and one for the reward."""
    chance = generator.random((steps, 2))
    if simulator.sigma:
        chance[:, 1] = ndtri(np.maximum(chance[:, 1], 2.0**-54))
    return chance


@compiled(inline="always")
def drawn_entry(simulator: Simulator, pair: int, for_state: float) -> int:
    """The entry that `draw` takes. Under the joint model, it is a position in `mdp.outcomes` and `mdp.observations`."""
    entry = simulator.indptr[pair]
    last = simulator.indptr[pair + 1] - 1
    while entry < last:
        middle = (entry + last) // 2
        if simulator.cumulative[middle] > for_state:
            last = middle
        else:
            entry = middle + 1
    return entry


@compiled(inline="always")
def draw(simulator: Simulator, pair: int, for_state: float, for_reward: float) -> tuple[float, int]:
    """The reward and the next state."""
    entry = drawn_entry(simulator, pair, for_state)
    if simulator.is_joint:
        reward = simulator.rewards[entry]
    elif simulator.sigma > 0:
        reward = simulator.rewards[pair] + simulator.sigma * for_reward
    else:
        wins = for_reward * (simulator.high - simulator.low) < simulator.rewards[pair] - simulator.low
        reward = simulator.high if wins else simulator.low
    return reward, simulator.next_states[entry]
