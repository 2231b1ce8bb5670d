"""One agent on one MDP."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from time import process_time
from typing import Any

import numpy as np

from del_opt.agent.run import Recorder, Run, recorded_steps
from del_opt.agent.world import Path, World, chance_for, draw, world_of
from del_opt.arrays import Floats, integer
from del_opt.errors import InputError
from del_opt.mdp import MDP, require_mdp
from del_opt.planning.planner import plan
from del_opt.progress import progress_bar

_STRETCH = 8192


def simulate(mdp: MDP, agent: Any, horizon: int, seed: int = 0, *, start=None, points: int = 200, progress=None) -> Run:
    world, recorder = world_of(mdp), Recorder(plan(mdp), recorded_steps(horizon, points))
    state, generator, began = 0, np.random.default_rng(seed), process_time()
    with _global_generators_seeded(seed):
        agent.reset(state)
        while recorder.done < horizon:
            path = Path.starting_at(state, min(_STRETCH, horizon - recorder.done))
            _follow_outsider(agent, mdp, world, chance_for(world, generator, len(path.actions)), path)
            recorder.add(path)
            state = int(path.states[-1])
    return recorder.run(seed, process_time() - began, False, 0, 0)


def _follow_outsider(agent: Any, mdp: MDP, world: World, chance: Floats, path: Path) -> None:
    state, allowed = int(path.states[0]), mdp.available.tolist()
    for step, (for_state, for_reward) in enumerate(chance.tolist()):
        action = agent.play(state)
        if not (isinstance(action, Integral) and 0 <= action < mdp.n_actions and allowed[state][action]):
            raise InputError(f"the agent played {action!r}, which is not an available action of state {state}")
        reward, next_state = draw(world, state * mdp.n_actions + int(action), for_state, for_reward)
        agent.update(state, action, reward, next_state)
        path.actions[step], path.rewards[step], path.states[step + 1] = action, reward, next_state
        state = next_state


@contextmanager
def _global_generators_seeded(seed: int) -> Iterator[None]:
    """Outside agents often draw from the global generators: seed them for the run, and then put them back."""
    of_numpy, of_python = np.random.get_state(), random.getstate()
    own_stream = np.random.SeedSequence(seed, spawn_key=(1,)).generate_state(4)
    np.random.seed(own_stream)
    random.seed(own_stream.tobytes())
    try:
        yield
    finally:
        np.random.set_state(of_numpy)
        random.setstate(of_python)
