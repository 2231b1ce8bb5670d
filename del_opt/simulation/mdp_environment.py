"""The class behind `to_gymnasium`. It stands alone, since Gymnasium is an extra."""

from typing import Any

import gymnasium
import numpy as np

from del_opt.episodic import Episodic
from del_opt.errors import InputError
from del_opt.model.mdp import MDP
from del_opt.model.simulator import chance_for, draw, drawn_entry, simulator_of
from del_opt.simulation.simulate import first_state, played


class MDPEnvironment(gymnasium.Env):
    def __init__(self, mdp: MDP | Episodic, start: int, render_mode: str | None = None) -> None:
        if render_mode is not None:
            raise InputError(f"an MDP has no picture, so render_mode must be None, not {render_mode!r}")
        self.problem = mdp
        self.mdp = mdp = played(mdp)
        self.start = start
        self.state = start
        self.observation_space = gymnasium.spaces.Discrete(mdp.n_states)
        self.action_space = gymnasium.spaces.Discrete(mdp.n_actions)
        self._simulator = simulator_of(mdp)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self.state = self.start or first_state(self.problem, self.np_random)
        return self.state, self._info()

    def step(self, action: Any) -> tuple[int, float, bool, bool, dict[str, Any]]:
        mdp = self.mdp
        if not self.action_space.contains(action):
            raise InputError(f"action must be a whole number from 0 to {mdp.n_actions - 1}, not {action!r}")
        shown = {}
        if mdp.available[self.state, int(action)]:
            chance = chance_for(self._simulator, self.np_random, 1)[0]
            pair = self.state * mdp.n_actions + int(action)
            reward, self.state = draw(self._simulator, pair, *chance)
            if mdp.observations is not None:
                shown["observation"] = mdp.observations[drawn_entry(self._simulator, pair, chance[0])].item()
        else:
            reward = float(mdp.rewards[mdp.available].min())
        return self.state, reward, False, False, self._info() | shown

    def render(self) -> None:
        return None

    def _info(self) -> dict[str, Any]:
        return {"action_mask": self.mdp.available[self.state].astype(np.int8)}
