"""The indexed minimum empirical divergence rule for ergodic MDPs."""

import math
from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Bools, Floats
from del_opt._support.compiled import compiled, inner
from del_opt.baselines.base import Baseline, Counts, any_least, count, sweep
from del_opt.model.rewards import RewardModel
from del_opt.model.simulator import Path, Simulator, draw

_MOST_SWEEPS = 3000
_ACCURACY = 1e-3


class _Model(NamedTuple):
    """The estimate, which starts from one sample that pays 1/2 and leads anywhere."""

    rewards: Floats
    rows: Floats
    skeleton: Bools
    """The well-sampled pairs."""
    bias: Floats
    values: Floats
    indices: Floats
    """Room for those of one state."""


class IMEDRL(Baseline, built_in=True):
    """IMED-RL: it plays the action with the least N K_inf + log N, under the bias of the well-sampled actions.

    It is made for ergodic MDPs, and does not travel. A reward inside the range counts as a mix of the two ends.
    """

    def _start(self, available: Bools, model: RewardModel, seed: int) -> None:
        super()._start(available, model, seed)
        n_states, n_actions = shape = available.shape
        rows = np.full((*shape, n_states), 1 / n_states)
        empty = (np.zeros(n_states), np.zeros(shape), np.zeros(n_actions))
        self._estimate = _Model(np.full(shape, 0.5), rows, available.copy(), *empty)

    def _choose(self, state: int, chance: float) -> int:
        return _choose(self._counts, self._estimate, state, chance)

    def _learn(self, state: int, action: int, reward: float, next_state: int) -> None:
        _learn(self._counts, self._estimate, state, action, reward, next_state)

    def _follow(self, simulator: Simulator, chance: Floats, path: Path) -> None:
        _play(self._counts, self._estimate, simulator, chance, self._for_ties.random(len(chance)), path)


@compiled()
def _play(counts: Counts, model: _Model, simulator: Simulator, chance: Floats, for_ties: Floats, path: Path) -> None:
    for step in range(len(chance)):
        state = path.states[step]
        action = _choose(counts, model, state, for_ties[step])
        reward, next_state = draw(simulator, state * counts.tries.shape[1] + action, chance[step, 0], chance[step, 1])
        _learn(counts, model, state, action, reward, next_state)
        path.actions[step] = action
        path.rewards[step] = reward
        path.states[step + 1] = next_state


@compiled(allocates=False)
def _learn(counts: Counts, model: _Model, state: int, action: int, reward: float, next_state: int) -> None:
    count(counts, state, action, reward, next_state)
    n_states, n_actions = counts.tries.shape
    samples = counts.tries[state, action] + 1
    model.rewards[state, action] = (counts.wins[state, action] + 0.5) / samples
    for other in range(n_states):
        model.rows[state, action, other] = (counts.moves[state, action, other] + 1 / n_states) / samples
    most = 0.0
    for other in range(n_actions):
        most = max(most, counts.tries[state, other])
    for other in range(n_actions):
        is_well_sampled = counts.tries[state, other] >= math.log(most) ** 2
        model.skeleton[state, other] = is_well_sampled and counts.available[state, other]


@compiled(error_model="numpy")
def _choose(counts: Counts, model: _Model, state: int, chance: float) -> int:
    tries = counts.tries[state]
    available = counts.available[state]
    least_tried = any_least(tries, tries, available, chance)
    if tries[least_tried] == 0:
        return least_tried

    for _ in range(_MOST_SWEEPS):
        if sweep(model.rows, model.rewards, model.skeleton, model.bias, model.values)[1] < _ACCURACY:
            break
    values = model.values[state]
    leader = least_tried
    top = 1.0
    for action in range(len(tries)):
        values[action] = model.rewards[state, action]
        for next_state in range(len(model.bias)):
            values[action] += model.rows[state, action, next_state] * model.bias[next_state]
            top = max(top, 1 + model.bias[next_state])
    for action in range(len(tries)):
        if available[action] and values[action] > values[leader]:
            leader = action

    for action in range(len(tries)):
        n = tries[action]
        model.indices[action] = math.log(max(n, 1))
        if not (available[action] and values[action] < values[leader]):
            continue
        if math.log(n) + n * math.log(top) > math.log(tries[leader]):  # The divergence is at least log(top).
            model.indices[action] = np.inf
        else:
            wins = counts.wins[state, action]
            paid = ((n - wins) / (n + 1), 1 / (n + 1), wins / (n + 1))
            model.indices[action] += n * _divergence(model.rows[state, action], paid, model.bias, values[leader], top)
    return any_least(model.indices, model.indices, available, chance)


@inner()
def _divergence(row: Floats, paid: tuple[float, float, float], bias: Floats, best: float, top: float) -> float:
    """The greatest mean of log(top − (v − best) x) over x, where v is a reward of 0, 1/2 or 1 plus a bias."""
    low = 0.0
    high = top / (top - best) - 0.01
    x = high
    for _ in range(60):
        slope = 0.0
        curvature = 0.0
        for side in range(3):
            for next_state in range(len(row)):
                excess = side / 2 + bias[next_state] - best
                ratio = excess / (top - excess * x)
                slope -= paid[side] * row[next_state] * ratio
                curvature += paid[side] * row[next_state] * ratio * ratio
        if slope > 0:
            low = x
        else:
            high = x
        if high - low < 1e-5 or slope * slope < 1e-12 * curvature:
            break
        newton = x + slope / curvature
        x = newton if low < newton < high and x < 0.9 * top / (top - best) else (low + high) / 2
    total = 0.0
    for side in range(3):
        for next_state in range(len(row)):
            total += paid[side] * row[next_state] * math.log(top - (side / 2 + bias[next_state] - best) * x)
    return total
