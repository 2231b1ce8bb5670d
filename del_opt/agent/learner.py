"""DEL as users hold it: its arguments checked, its progress kept, saved and loaded. algorithm.py has its steps."""

from dataclasses import replace
from math import isfinite
from numbers import Integral, Real
from typing import Any

import numpy as np

from del_opt._support.arrays import Bools, Floats, Ints, integer, numeric
from del_opt._support.size_limits import require_within
from del_opt.agent import algorithm, storage
from del_opt.agent.advising import Adviser
from del_opt.agent.algorithm import PHASES
from del_opt.agent.estimation.samples import record
from del_opt.agent.oracles.library import Oracle
from del_opt.agent.oracles.protocol import AllocationOracle
from del_opt.agent.progress import Progress, first_advice
from del_opt.agent.settings import Settings, settings_of
from del_opt.errors import InputError
from del_opt.files.documents import FilePath
from del_opt.model.mdp import MDP
from del_opt.model.rewards import RewardModel, checked_reward_model
from del_opt.model.world import Path, World


class DEL:
    """Directed Exploration Learning (Algorithm S1), which explores at the rates that its oracle prescribes.

    States and actions are positions. `phase` is the phase of the last action.

    Args:
        oracle: `Oracle()`, exact and unstructured, unless given.
        preset: "practical", "paper" (Algorithm S1 as printed), "experiment" (section B), or a `Settings`.
        reward_model, available: as for `MDP`. Unless given, `simulate` takes them from its MDP; otherwise
            rewards lie in [0, 1] and every action is available.
        literal: plan and solve at every step, as the pseudo-code does. It is short for `growth=0`.
        options: fields of `Settings` to change in the preset, such as `gamma` and `zeta`.

    >>> agent = DEL(1, 2)
    >>> for _ in range(100):
    ...     action = agent.act(0)
    ...     agent.observe(0, action, float(action == 1), 0)
    >>> agent.policy.tolist(), agent.phase
    ([1], 'exploit')
    """

    def __init__(
        self,
        n_states: int,
        n_actions: int,
        oracle: AllocationOracle | None = None,
        preset: str | Settings = "practical",
        *,
        reward_model: RewardModel | None = None,
        available: Any = None,
        literal: bool = False,
        **options: Any,
    ) -> None:
        self.n_states = integer(n_states, "n_states")
        self.n_actions = integer(n_actions, "n_actions")
        shape = (self.n_states, self.n_actions)
        require_within("dense_entries", n_states * n_actions * n_states, "The agent keeps a dense estimate.")
        if not isinstance(oracle, AllocationOracle | None):
            raise InputError(f"oracle must be Oracle(structure, ...) or your own AllocationOracle, not {oracle!r}")
        self.reward_model = _checked_model(reward_model)
        self.oracle = Oracle() if oracle is None else oracle
        if literal:
            options["growth"] = 0.0
        self.settings = settings_of(preset, options)
        self.available = np.ones(shape, dtype=bool) if available is None else _checked_mask(available, shape)
        self.phase: str | None = None
        self._undeclared = {"reward_model": reward_model is None, "available": available is None}
        self._progress = Progress.none(*shape)
        self._adviser: Adviser | None = None
        self.oracle.knowledge.structure.distances(*shape)  # refuses a structure of another size at once

    def act(self, state: int) -> int:
        """The action to take in `state`."""
        state = self._position(state, self.n_states, "state")
        progress = self._progress
        if algorithm.is_due(progress.samples.counts, progress.advice, state, progress.t):
            self._solve(state)
        action, phase = algorithm.choose(progress.samples.counts, progress.advice, state)
        self.phase = PHASES[phase]
        return action

    def observe(self, state: int, action: int, reward: float, next_state: int) -> None:
        """Learn from one step, whoever chose the action. A step that is refused changes nothing."""
        state = self._position(state, self.n_states, "state")
        action = self._position(action, self.n_actions, "action")
        next_state = self._position(next_state, self.n_states, "next_state")
        model = self.reward_model
        if not self.available[state, action]:
            raise InputError(f"action {action} is not available in state {state}")
        if not (isinstance(reward, Real | np.bool_) and isfinite(reward)):
            raise InputError(f"the reward must be a finite number, not {reward!r}")
        if not model.low <= reward <= model.high:
            raise InputError(
                f"the reward {reward} is outside the agent's range ({model}); declare the range with "
                "DEL(..., reward_model=Bernoulli(low, high)), or use Gaussian(sigma)"
            )
        progress = self._progress
        record(progress.samples, state, action, float(reward), next_state)
        if model.is_joint:
            progress.outcome_counts[state * self.n_actions + action, next_state, float(reward)] += 1
        progress.t = progress.t + 1
        progress.state = next_state

    @property
    def steps(self) -> int:
        """How many steps the agent has observed."""
        return self._progress.t - 1

    @property
    def counts(self) -> Ints:
        """N(x, a)."""
        return self._progress.samples.counts.copy()

    @property
    def policy(self) -> Ints:
        """For each state, the most played of the actions that the last solve found optimal."""
        return np.where(self._progress.advice.optimal & self.available, self.counts, -1).argmax(axis=1)

    @property
    def oracle_calls(self) -> int:
        """How many solves the agent has made."""
        return self._progress.oracle_calls

    @property
    def oracle_failures(self) -> int:
        """In how many of them the unstructured rates stood in for those of its oracle."""
        return self._progress.oracle_failures

    @property
    def contradiction(self) -> str | None:
        """How the samples contradict the oracle's structure, if they were found to."""
        return self._progress.contradiction

    def save(self, path: FilePath) -> None:
        """Write all that the agent has learnt to an NPZ file."""
        saved = storage.Saved(_name_of(self.oracle), self.settings, self.reward_model, self.available, self._progress)
        storage.write(path, saved)

    @classmethod
    def load(cls, path: FilePath, oracle: AllocationOracle | None = None, **options: Any) -> "DEL":
        """A saved agent, which goes on exactly as the original would.

        A file holds no code, so pass the same `oracle` again, and `zeta` if it was a function.
        """
        saved = storage.read(path, options)
        declared: dict[str, Any] = {"reward_model": saved.reward_model, "available": saved.available}
        agent = cls(len(saved.available), saved.available.shape[1], oracle, saved.settings, **declared)
        if _name_of(agent.oracle) != saved.oracle:
            raise InputError(
                f"{path} was saved with {saved.oracle}, not {_name_of(agent.oracle)}: pass that as `oracle`"
            )
        agent._progress = saved.progress
        return agent

    def _solve(self, state: int) -> None:
        if self._adviser is None:
            self._adviser = self._new_adviser(None)
        self._progress.advice = self._adviser.advice(self._progress, state)

    def _new_adviser(self, mdp: MDP | None) -> Adviser:
        knowledge = self.oracle.knowledge
        if knowledge.known is None and not all(knowledge.structure.freedom):
            knowledge = replace(knowledge, known=mdp)
        return Adviser(self.oracle, knowledge, self.settings, self.available, self.reward_model)

    def _meet(self, mdp: MDP) -> None:
        """Learn what a learner may know of `mdp`, and refuse one that the agent cannot play."""
        if mdp.available.shape != self.available.shape:
            raise InputError(
                f"the agent has {self.n_states} states and {self.n_actions} actions, "
                f"but the MDP has {mdp.n_states} and {mdp.n_actions}"
            )
        fresh = self.steps == 0
        model = _checked_model(mdp.reward_model) if fresh and self._undeclared["reward_model"] else self.reward_model
        available = mdp.available.copy() if fresh and self._undeclared["available"] else self.available
        if (available > mdp.available).any():
            pair = mdp.pair_name(int((available > mdp.available).argmax()))
            raise InputError(f"the agent may play {pair}, which the MDP lacks; pass available=mdp.available")
        if mdp.reward_model.low < model.low or mdp.reward_model.high > model.high:
            raise InputError(f"the MDP's rewards ({mdp.reward_model}) go outside the agent's range ({model})")
        self.reward_model = model
        self.available = available
        self._adviser = self._new_adviser(mdp)
        if fresh:
            self._progress.advice = first_advice(*available.shape)

    def _follow(self, world: World, chance: Floats, path: Path) -> None:
        """`act` and `observe` for a whole stretch, in compiled code between solves."""
        progress = self._progress
        at = 0
        while True:
            stop = algorithm.play(progress.samples, progress.advice, progress.t, world, chance, path, at)
            if self.reward_model.is_joint:
                pairs = path.states[at:stop] * self.n_actions + path.actions[at:stop]
                columns = (pairs, path.states[at + 1 : stop + 1], path.rewards[at:stop])
                progress.outcome_counts.update(zip(*(column.tolist() for column in columns), strict=True))
            progress.t = progress.t + stop - at
            progress.state = int(path.states[stop])
            at = stop
            if at == len(path.actions):
                self.phase = PHASES[path.phases[-1]]
                return
            self._solve(progress.state)

    @staticmethod
    def _position(value: Any, count: int, name: str) -> int:
        if not (isinstance(value, Integral) and 0 <= int(value) < count):
            raise InputError(f"{name} must be a whole number from 0 to {count - 1}, not {value!r}")
        return int(value)

    def __repr__(self) -> str:
        return f"<DEL: {self.n_states} states, {self.n_actions} actions, {_name_of(self.oracle)}, {self.steps:,} steps>"


def _name_of(oracle: AllocationOracle) -> str:
    """A name for the oracle that is the same in every process."""
    return f"{type(oracle).__name__}({oracle.knowledge.structure.name}, {oracle.knowledge.method})"


def _checked_model(reward_model: RewardModel | None) -> RewardModel:
    model = checked_reward_model(reward_model)
    model.form_for("The agent")
    return model


def _checked_mask(available: Any, shape: tuple[int, int]) -> Bools:
    mask = numeric(available, "available")
    if mask.shape != shape or not np.isin(mask, (0, 1)).all():
        raise InputError(f"available must be {shape} booleans")
    if not mask.any(axis=1).all():
        raise InputError(f"state {int(mask.any(axis=1).argmin())} has no available action")
    return mask.astype(bool, order="C")
