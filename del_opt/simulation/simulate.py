"""One agent on one MDP."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from time import process_time
from typing import Any

import numpy as np

from del_opt._support.arrays import Floats, integer
from del_opt._support.progress import progress_bar
from del_opt.agent.learner import DEL
from del_opt.baselines.base import Baseline
from del_opt.episodic import Episodic
from del_opt.errors import InputError
from del_opt.model.mdp import MDP, require_mdp
from del_opt.model.simulator import Path, Simulator, chance_for, draw, simulator_of
from del_opt.planning.planner import plan
from del_opt.simulation.run import Recorder, Run, checked_horizon, recorded_steps

_STRETCH = 8192


def simulate(
    mdp: MDP | Episodic,
    agent: Any,
    horizon: int,
    seed: int = 0,
    *,
    start: int | None = None,
    points: int = 200,
    progress: bool | None = None,
) -> Run:
    """Let `agent` learn in `mdp` for `horizon` steps, and return the `Run`: its regret and its visits over time.

    A `DEL` that has already learnt goes on from where it stopped, in the same seed's random numbers, so two runs
    of 500 steps are one of 1,000. The result covers the new steps only.

    An `Episodic` is played as its `loop`, so states are the loop's, and `horizon` counts steps and not episodes.

    Args:
        agent: a `DEL`, one of `baselines`, or anything else with `reset(state)`, `play(state)` and
            `update(state, action, reward, next_state)`.
        start: the first state. Unless given, it is where the agent stopped, or drawn as an episode's is, or 0.
        points: at how many steps, at most, to record the totals.
        progress: whether to show a bar; by default, if the run is long and on a terminal.

    >>> run = simulate(MDP([[[1.0], [1.0]]], [[1.0, 0.0]]), DEL(1, 2), horizon=1000)
    >>> int(run.steps[-1]), bool(run.pseudo_regret[-1] == run.visits[-1, 0, 1] < 10)
    (1000, True)
    """
    problem = mdp
    mdp = played(problem)
    require_agent(agent)
    horizon = checked_horizon(horizon)
    seed = integer(seed, "seed", least=0)
    if start is not None and integer(start, "start", least=0) >= mdp.n_states:
        raise InputError(f"start must be a state from 0 to {mdp.n_states - 1}, not {start}")
    simulator = simulator_of(mdp)
    recorder = Recorder(plan(mdp), recorded_steps(horizon, integer(points, "points")))
    began = process_time()
    with _global_generators_seeded(seed), progress_bar("Steps", horizon, progress) as update:
        if start is None and not (isinstance(agent, DEL) and agent.steps):
            start = first_state(problem, np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(2,))))
        player = _OurAgent(agent, problem, start) if isinstance(agent, DEL) else _Outsider(agent, problem, start)
        bits = np.random.PCG64(seed).advance(2 * player.earlier_steps)
        state = player.start
        while recorder.done < horizon:
            path = Path.starting_at(state, min(_STRETCH, horizon - recorder.done))
            player.follow(simulator, chance_for(simulator, np.random.Generator(bits), len(path.actions)), path)
            recorder.add(path)
            state = int(path.states[-1])
            update(len(path.actions))
    return recorder.run(seed, process_time() - began, player.has_phases, *player.oracle_record())


def played(problem: MDP | Episodic) -> MDP:
    """The MDP in which an agent takes its steps."""
    if isinstance(problem, Episodic):
        return problem.played_loop
    require_mdp(problem)
    return problem


def first_state(problem: MDP | Episodic, generator: np.random.Generator) -> int:
    if not isinstance(problem, Episodic):
        return 0
    return int(problem.layout.positions[0, generator.choice(len(problem.start), p=problem.start)])


def is_agent(agent: Any) -> bool:
    outsider = all(callable(getattr(agent, name, None)) for name in ("reset", "play", "update"))
    return isinstance(agent, DEL) or (outsider and not isinstance(agent, type))


def require_agent(agent: Any) -> None:
    if not is_agent(agent):
        raise InputError(f"expected a DEL, or an agent with reset, play and update, not {agent!r}")


class _OurAgent:
    """A DEL, which plays in compiled code and may have played before."""

    has_phases = True

    def __init__(self, agent: DEL, problem: MDP | Episodic, start: int | None) -> None:
        agent._meet(problem)
        self.agent = agent
        self.follow = agent._follow
        self.start = (agent._progress.state or 0) if start is None else start
        self.earlier_steps = agent.steps
        self._earlier_calls = agent.oracle_calls
        self._earlier_failures = agent.oracle_failures

    def oracle_record(self) -> tuple[int, int]:
        """The calls and the failures of this run."""
        return self.agent.oracle_calls - self._earlier_calls, self.agent.oracle_failures - self._earlier_failures


class _Outsider:
    """Any agent with reset, play and update."""

    has_phases = False
    earlier_steps = 0

    def __init__(self, agent: Any, problem: MDP | Episodic, start: int | None) -> None:
        self.agent = agent
        self.mdp = played(problem)
        self.start = start or 0
        if isinstance(agent, Baseline):
            agent._meet(problem, self.mdp)
        agent.reset(self.start)

    def follow(self, simulator: Simulator, chance: Floats, path: Path) -> None:
        agent = self.agent
        if isinstance(agent, Baseline) and not agent.defines("play", "update"):
            agent._follow(simulator, chance, path)
            return
        n_actions = self.mdp.n_actions
        allowed = self.mdp.available.tolist()
        state = int(path.states[0])
        for step, (for_state, for_reward) in enumerate(chance.tolist()):
            action = agent.play(state)
            if not (isinstance(action, Integral) and 0 <= int(action) < n_actions and allowed[state][action]):
                raise InputError(f"the agent played {action!r}, which is not an available action of state {state}")
            reward, next_state = draw(simulator, state * n_actions + int(action), for_state, for_reward)
            agent.update(state, action, reward, next_state)
            path.actions[step] = action
            path.rewards[step] = reward
            path.states[step + 1] = next_state
            state = next_state

    def oracle_record(self) -> tuple[int, int]:
        return 0, 0


@contextmanager
def _global_generators_seeded(seed: int) -> Iterator[None]:
    """Outside agents often draw from the global generators: seed them for the run, and then put them back."""
    of_numpy = np.random.get_state()
    of_python = random.getstate()
    own_stream = np.random.SeedSequence(seed, spawn_key=(1,)).generate_state(4)
    np.random.seed(own_stream)
    random.seed(own_stream.tobytes())
    try:
        yield
    finally:
        np.random.set_state(of_numpy)
        random.setstate(of_python)
