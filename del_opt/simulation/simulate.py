"""One agent on one MDP."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from numbers import Integral
from time import process_time
from typing import Any

import numpy as np

from del_opt._support.arrays import Floats, integer
from del_opt._support.progress import progress_bar
from del_opt.agent.learner import DEL
from del_opt.errors import InputError
from del_opt.model.mdp import MDP, require_mdp
from del_opt.model.world import Path, World, chance_for, draw, world_of
from del_opt.planning.planner import plan
from del_opt.simulation.run import Recorder, Run, checked_horizon, recorded_steps

_STRETCH = 8192


def simulate(
    mdp: MDP,
    agent: Any,
    horizon: int,
    seed: int = 0,
    *,
    start: int | None = None,
    points: int = 200,
    progress: bool | None = None,
) -> Run:
    """Let `agent` learn in `mdp` for `horizon` steps.

    A `DEL` that has already learnt goes on from where it stopped, in the same seed's random numbers, so two runs
    of 500 steps are one of 1,000. The result covers the new steps only.

    Args:
        agent: a `DEL`, or anything with `reset(state)`, `play(state)` and `update(state, action, reward, next_state)`.
        start: the first state; 0 unless given, or where the agent stopped.
        points: at how many steps, at most, to record the totals.
        progress: whether to show a bar; by default, if the run is long and on a terminal.

    >>> run = simulate(MDP([[[1.0], [1.0]]], [[1.0, 0.0]]), DEL(1, 2), horizon=1000)
    >>> int(run.steps[-1]), bool(run.pseudo_regret[-1] == run.visits[-1, 0, 1] < 10)
    (1000, True)
    """
    require_mdp(mdp)
    require_agent(agent)
    horizon = checked_horizon(horizon)
    seed = integer(seed, "seed", least=0)
    if start is not None and integer(start, "start", least=0) >= mdp.n_states:
        raise InputError(f"start must be a state from 0 to {mdp.n_states - 1}, not {start}")
    world = world_of(mdp)
    recorder = Recorder(plan(mdp), recorded_steps(horizon, integer(points, "points")))
    bits = np.random.PCG64(seed)
    state = start or 0
    began = process_time()
    ours = isinstance(agent, DEL)
    with _global_generators_seeded(seed), progress_bar("Steps", horizon, progress) as update:
        if ours:
            agent._meet(mdp)
            bits.advance(2 * agent.steps)
            state = (agent._progress.state or 0) if start is None else start
            calls = agent.oracle_calls
            failures = agent.oracle_failures
        else:
            agent.reset(state)
        follow = agent._follow if ours else partial(_follow_outsider, agent, mdp)
        while recorder.done < horizon:
            path = Path.starting_at(state, min(_STRETCH, horizon - recorder.done))
            follow(world, chance_for(world, np.random.Generator(bits), len(path.actions)), path)
            recorder.add(path)
            state = int(path.states[-1])
            update(len(path.actions))
    calls, failures = (agent.oracle_calls - calls, agent.oracle_failures - failures) if ours else (0, 0)
    return recorder.run(seed, process_time() - began, ours, calls, failures)


def is_agent(agent: Any) -> bool:
    outsider = all(callable(getattr(agent, name, None)) for name in ("reset", "play", "update"))
    return isinstance(agent, DEL) or (outsider and not isinstance(agent, type))


def require_agent(agent: Any) -> None:
    if not is_agent(agent):
        raise InputError(f"expected a DEL, or an agent with reset, play and update, not {agent!r}")


def _follow_outsider(agent: Any, mdp: MDP, world: World, chance: Floats, path: Path) -> None:
    state = int(path.states[0])
    allowed = mdp.available.tolist()
    for step, (for_state, for_reward) in enumerate(chance.tolist()):
        action = agent.play(state)
        if not (isinstance(action, Integral) and 0 <= int(action) < mdp.n_actions and allowed[state][action]):
            raise InputError(f"the agent played {action!r}, which is not an available action of state {state}")
        reward, next_state = draw(world, state * mdp.n_actions + int(action), for_state, for_reward)
        agent.update(state, action, reward, next_state)
        path.actions[step] = action
        path.rewards[step] = reward
        path.states[step + 1] = next_state
        state = next_state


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
