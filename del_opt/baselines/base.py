"""What the baselines share: their arguments, their counts, and value iteration."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from del_opt._support.arrays import Bools, Floats, integer
from del_opt._support.compiled import compiled, inner
from del_opt._support.extensible import Extensible
from del_opt._support.size_limits import require_within
from del_opt.agent.arguments import checked_mask, checked_position, checked_step, require_playable
from del_opt.episodic import Episodic
from del_opt.errors import InputError
from del_opt.model.mdp import MDP
from del_opt.model.rewards import RewardModel, checked_reward_model
from del_opt.model.simulator import Path, Simulator


class Counts(NamedTuple):
    """Tables are (S, A), and `moves` is (S, A, S)."""

    available: Bools
    tries: Floats
    wins: Floats
    """The sum of the rewards, rescaled to [0, 1]."""
    moves: Floats
    low: float
    width: float


class Baseline(Extensible, ABC, built_in=True):
    """A learner for bounded rewards. States and actions are positions.

    Args:
        reward_model, available: as for `DEL`. Unless given, `simulate` takes them from its MDP.
        seed: that of its own random numbers. Unless given, `reset` draws one from NumPy's global generator, which
            `simulate` seeds.
    """

    def __init__(
        self,
        n_states: int,
        n_actions: int,
        *,
        reward_model: RewardModel | None = None,
        available: Any = None,
        seed: int | None = None,
    ) -> None:
        shape = (integer(n_states, "n_states"), integer(n_actions, "n_actions"))
        self._declared = {"reward_model": reward_model is not None, "available": available is not None}
        self._seed = None if seed is None else integer(seed, "seed", least=0)
        mask = np.ones(shape, dtype=bool) if available is None else checked_mask(available, shape)
        self._start(mask, checked_reward_model(reward_model), self._seed or 0)

    def reset(self, state: int) -> None:
        """Forget all that was learnt."""
        seed = int(np.random.randint(2**31)) if self._seed is None else self._seed
        self._start(self._counts.available, self._model, seed)

    def play(self, state: int) -> int:
        """The action to take in `state`."""
        return self._choose(checked_position(state, len(self._counts.tries), "state"), self._for_ties.random())

    def update(self, state: int, action: int, reward: float, next_state: int) -> None:
        """Learn from one step."""
        self._learn(*checked_step(self._counts.available, self._model, state, action, reward, next_state))

    def _start(self, available: Bools, model: RewardModel, seed: int) -> None:
        if not model.bounded:
            raise InputError(f"{type(self).__name__} needs bounded rewards, and these are {model}")
        shape = available.shape
        require_within("dense_entries", available.size * len(available), "The baselines keep dense counts.")
        self._model = model
        moves = np.zeros((*shape, len(available)))
        self._counts = Counts(available, np.zeros(shape), np.zeros(shape), moves, float(model.low), float(model.unit))
        self._for_ties, self._for_plans = np.random.default_rng(seed).spawn(2)

    def _meet(self, problem: MDP | Episodic, mdp: MDP) -> None:
        """Take what was not declared from `mdp`, which is played for `problem`."""
        available = self._counts.available
        fits_base = isinstance(problem, Episodic) and available.shape == problem.mdp.available.shape
        if fits_base or (available.shape == mdp.available.shape and not self._declared["available"]):
            available = mdp.available.copy()
        model = self._model if self._declared["reward_model"] else mdp.reward_model
        require_playable(mdp, available, model)
        self._start(available, model, 0)

    @abstractmethod
    def _choose(self, state: int, chance: float) -> int:
        """`chance` is uniform on [0, 1), and breaks ties."""

    def _learn(self, state: int, action: int, reward: float, next_state: int) -> None:
        count(self._counts, state, action, reward, next_state)

    @abstractmethod
    def _follow(self, simulator: Simulator, chance: Floats, path: Path) -> None:
        """`play` and `update` for a whole stretch of steps, in compiled code."""

    def __repr__(self) -> str:
        n_states, n_actions = self._counts.tries.shape
        return f"<{type(self).__name__}: {n_states} states, {n_actions} actions, {self._counts.tries.sum():,.0f} steps>"


@compiled(allocates=False)
def count(counts: Counts, state: int, action: int, reward: float, next_state: int) -> None:
    counts.tries[state, action] += 1
    counts.wins[state, action] += (reward - counts.low) / counts.width
    counts.moves[state, action, next_state] += 1


@compiled(allocates=False)
def any_least(losses: Floats, ties: Floats, available: Bools, chance: float) -> int:
    """A uniform choice among the available actions with the least `losses`, and then the least `ties`."""
    best = -1
    n_equal = 0
    for action in range(len(losses)):
        if not available[action]:
            continue
        if best == -1 or (losses[action], ties[action]) < (losses[best], ties[best]):
            best = action
            n_equal = 0
        n_equal += losses[action] == losses[best] and ties[action] == ties[best]
    left = int(chance * n_equal)
    for action in range(best, len(losses)):
        if available[action] and losses[action] == losses[best] and ties[action] == ties[best]:
            if left == 0:
                return action
            left -= 1
    return best


@inner(allocates=True, fastmath={"reassoc", "contract"})
def sweep(rows: Floats, rewards: Floats, allowed: Bools, bias: Floats, values: Floats) -> tuple[float, float]:
    """One step of value iteration, in place. Returns the span of the change, and its size once the least bias is 0."""
    n_states, n_actions = rewards.shape
    new = np.empty(n_states)
    least = np.inf
    for state in range(n_states):
        new[state] = -np.inf
        for action in range(n_actions):
            ahead = 0.0
            for next_state in range(n_states):
                ahead += rows[state, action, next_state] * bias[next_state]
            values[state, action] = rewards[state, action] + ahead
            if allowed[state, action]:
                new[state] = max(new[state], values[state, action])
        least = min(least, new[state])
    low = np.inf
    high = -np.inf
    for state in range(n_states):
        change = new[state] - least - bias[state]
        low = min(low, change)
        high = max(high, change)
        bias[state] = new[state] - least
    return high - low, max(high, -low)
