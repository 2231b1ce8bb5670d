"""DEL as users hold it: its arguments checked, its progress kept, saved and loaded. algorithm.py has its steps."""

from dataclasses import replace
from typing import Any

import numpy as np

from del_opt._support.arrays import Floats, Ints, integer
from del_opt.agent import algorithm, storage
from del_opt.agent.algorithm import PHASES
from del_opt.agent.arguments import checked_mask, checked_position, checked_step, require_playable, require_same_size
from del_opt.agent.estimation.counts import record
from del_opt.agent.oracles.library import Oracle
from del_opt.agent.oracles.protocol import AllocationOracle
from del_opt.agent.progress import Progress, first_allocation
from del_opt.agent.settings import Settings, settings_of
from del_opt.agent.travel import epochs
from del_opt.agent.travel.policy_iteration import row_buffer
from del_opt.agent.updates import Updater, needs_dense_estimate, require_dense
from del_opt.episodic import Episodic
from del_opt.errors import InputError
from del_opt.files.documents import FilePath
from del_opt.model.mdp import MDP
from del_opt.model.observations import observation_labels
from del_opt.model.rewards import RewardModel, checked_reward_model
from del_opt.model.simulator import Path, Simulator
from del_opt.model.validation import require_size


class DEL:
    """Directed Exploration Learning (Algorithm S1), which explores at the rates that its oracle prescribes.

    States and actions are positions. `phase` is the phase of the last action. For an `Episodic`, give the sizes of its
    base MDP; `simulate` then makes the agent one for the problem's `loop`.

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
        require_size(*shape)
        if not isinstance(oracle, AllocationOracle | None):
            raise InputError(f"oracle must be Oracle(structure, ...) or your own AllocationOracle, not {oracle!r}")
        self.reward_model = _checked_model(reward_model)
        self.oracle = Oracle() if oracle is None else oracle
        if literal:
            options["growth"] = 0.0
        self.settings = settings_of(preset, options)
        if needs_dense_estimate(self.oracle, self.oracle.knowledge, self.settings):
            require_dense(*shape)
        self.available = np.ones(shape, dtype=bool) if available is None else checked_mask(available, shape)
        self.phase: str | None = None
        self._undeclared = {"reward_model": reward_model is None, "available": available is None}
        self._progress = Progress.none(*shape)
        self._updater: Updater | None = None
        self._observations: Ints = np.zeros(0, np.int64)
        """The number of the observation of each outcome of the MDP that is simulated."""
        problem = self.oracle.knowledge.problem
        if problem is not None:
            self._take_on(problem)
        self.oracle.knowledge.require_size(*self.available.shape)

    def act(self, state: int) -> int:
        """The action to take in `state`."""
        state = checked_position(state, self.n_states, "state")
        action, phase = self._choice(state)
        if action == epochs.WAIT:
            self._solve(state)
            action, phase = self._choice(state)
        self.phase = PHASES[phase]
        return action

    def observe(self, state: int, action: int, reward: float, next_state: int, observation: Any = None) -> None:
        """Learn from one step, whoever chose the action. A step that is refused changes nothing.

        `observation` is what else the outcome showed, as in `MDP.observations`. A `Parametric` learns θ from it.
        """
        model = self.reward_model
        state, action, reward, next_state = checked_step(self.available, model, state, action, reward, next_state)
        progress = self._progress
        observation_id = 0 if observation is None else int(self._numbered([observation])[0])
        progress.stats = progress.stats.with_room_for(1)
        record(progress.stats, state, action, reward, next_state, model.is_joint, observation_id)
        if progress.epoch is not None:
            epochs.note_count(progress.stats, progress.epoch, state, action)

    @property
    def steps(self) -> int:
        """How many steps the agent has observed."""
        return self._progress.t - 1

    @property
    def counts(self) -> Ints:
        """N(x, a)."""
        return self._progress.stats.counts.astype(np.int64)

    @property
    def policy(self) -> Ints:
        """For each state, an action that is optimal in the agent's estimate."""
        if self._progress.is_optimistic and self._updater is not None:
            return self._updater.planner.policy(self._progress)
        return np.where(self._progress.allocation.optimal & self.available, self.counts, -1).argmax(axis=1)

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
        progress = self._progress
        if progress.is_optimistic:  # so that `policy` is the same after loading, before the agent has planned again
            optimal = np.arange(self.n_actions) == self.policy[:, None]
            progress = replace(progress, allocation=first_allocation(*optimal.shape)._replace(optimal=optimal))
        saved = storage.Saved(_name_of(self.oracle), self.settings, self.reward_model, self.available, progress)
        storage.write(path, saved)

    @classmethod
    def load(cls, path: FilePath, oracle: AllocationOracle | None = None, **options: Any) -> "DEL":
        """A saved agent, which goes on exactly as the original would.

        A file holds no code, so pass the same `oracle` again, and `zeta` if it was a function. If the agent
        played an `Episodic` and its structure has the base MDP's size, the oracle needs `known=problem`.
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

    def _choice(self, state: int) -> tuple[int, int]:
        """The action and its phase, or WAIT for both if a solve is due."""
        progress = self._progress
        stats = progress.stats
        if progress.is_optimistic and progress.epoch is not None:
            known = self._own_updater().planner.known
            return epochs.choose(stats, known, progress.epoch, state, progress.t, row_buffer(stats, known))
        if algorithm.is_due(stats.counts, progress.allocation, state, progress.t):
            return epochs.WAIT, epochs.WAIT
        return algorithm.choose(stats.counts, progress.allocation, state)

    def _solve(self, state: int) -> None:
        self._own_updater().solve(self._progress, state)

    def _own_updater(self) -> Updater:
        if self._updater is None:
            self._updater = Updater(
                self.oracle, self.oracle.knowledge, self.settings, self.available, self.reward_model
            )
        return self._updater

    def _numbered(self, observations: Any) -> Ints:
        labels = observation_labels(observations, len(observations))
        return self._progress.observation_ids([str(label) for label in labels.tolist()])

    def _take_on(self, problem: Episodic) -> None:
        """Turn an agent that has the size of the base MDP, and has not played yet, into one for the problem's loop."""
        loop = problem.loop
        if self.steps or self.available.shape != problem.mdp.available.shape:
            return
        if self._undeclared["available"] or np.array_equal(self.available, problem.mdp.available):
            self.n_states = loop.n_states
            self.available = loop.available.copy()
            self._progress = Progress.none(*loop.available.shape)
        if self._undeclared["reward_model"]:
            self.reward_model = _checked_model(loop.reward_model)

    def _meet(self, problem: MDP | Episodic) -> None:
        """Learn what a learner may know of `problem`, and refuse one that the agent cannot play."""
        if isinstance(problem, Episodic):
            self._take_on(problem)
        mdp = problem.loop if isinstance(problem, Episodic) else problem
        require_same_size(mdp, self.available)
        fresh = self.steps == 0
        model = _checked_model(mdp.reward_model) if fresh and self._undeclared["reward_model"] else self.reward_model
        available = mdp.available.copy() if fresh and self._undeclared["available"] else self.available
        require_playable(mdp, available, model)
        self.reward_model = model
        self.available = available
        self._updater = Updater(self.oracle, self.oracle.knowledge.on(problem), self.settings, available, model)
        if fresh:
            self._progress = Progress.none(*available.shape)
        self._observations = self._numbered([] if mdp.observations is None else mdp.observations)

    def _follow(self, simulator: Simulator, chance: Floats, path: Path) -> None:
        """`act` and `observe` for a whole stretch of steps, in compiled code between solves."""
        progress = self._progress
        stats = progress.stats = progress.stats.with_room_for(len(path.actions))
        known = self._own_updater().planner.known
        row = row_buffer(stats, known)
        at = 0
        while True:
            stretch = (progress.t, simulator, self._observations, chance, path, at)
            if progress.is_optimistic:
                at = epochs.play(stats, known, progress.epoch, row, *stretch)
            else:
                at = algorithm.play(stats, progress.allocation, *stretch)
            if at == len(path.actions):
                self.phase = PHASES[path.phases[-1]]
                return
            self._solve(int(path.states[at]))

    def __repr__(self) -> str:
        return f"<DEL: {self.n_states} states, {self.n_actions} actions, {_name_of(self.oracle)}, {self.steps:,} steps>"


def _name_of(oracle: AllocationOracle) -> str:
    """A name for the oracle that is the same in every process."""
    return f"{type(oracle).__name__}({oracle.knowledge.name}, {oracle.knowledge.method})"


def _checked_model(reward_model: RewardModel | None) -> RewardModel:
    model = checked_reward_model(reward_model)
    model.form_for("The agent")
    return model
