"""The states of a loop, and which pair of the base MDP each of its pairs shows.

A *layer* is a stage. Under a discount there is one layer, which leads to itself, and then the restart state.
A horizon has a restart state too if its start law is wide.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from del_opt._support.arrays import Bools, Floats, Ints, read_only
from del_opt._support.cutoff import check_time
from del_opt.model.mdp import MDP
from del_opt.model.rewards import RewardModel
from del_opt.planning.graphs import state_graph

NONE = -1


@dataclass(frozen=True, eq=False)
class Layout:
    """Pairs are flat indices x*A + a, in the loop as in the base MDP."""

    base_available: Bools
    start: Floats
    is_terminal: Bools
    reached: Bools
    """(layers, S): the states that some policy can be at."""
    discount: float | None
    restart_reward: float | None
    """What the restart state pays, or None. No gap depends on it, since all policies visit that state as often."""

    @classmethod
    def of(
        cls, mdp: MDP, start: Floats, is_terminal: Bools, horizon: int | None, discount: float | None, restarts: bool
    ) -> "Layout":
        stays = sparse.diags_array(is_terminal.astype(float))
        graph = sparse.csr_array(state_graph(mdp.kernel, mdp.available & ~is_terminal[:, None]) + stays)
        if discount:
            steps = csgraph.dijkstra(graph, indices=np.flatnonzero(start), unweighted=True, min_only=True)
            reached = np.isfinite(steps)[None]
        else:
            reached = _reached_by_stage(graph, start > 0, horizon or 1)
        paid = None
        if restarts:
            paid = nearest_to_zero(mdp.reward_model) if horizon is None else _gain(mdp, start, is_terminal, horizon)
        return cls(mdp.available, start, is_terminal, reached, discount, paid)

    def unpaid(self, mdp: MDP) -> "Layout":
        """The layout that a learner sees. Its restart state does not pay the gain, which would reveal it."""
        return replace(self, restart_reward=nearest_to_zero(mdp.reward_model)) if self.has_restart_state else self

    @property
    def has_restart_state(self) -> bool:
        return self.restart_reward is not None

    @property
    def n_layers(self) -> int:
        return len(self.reached)

    @property
    def n_states(self) -> int:
        return len(self.base_states)

    @property
    def n_actions(self) -> int:
        return self.base_available.shape[1]

    @property
    def row_weight(self) -> float:
        """A row of the loop is this times the base MDP's row."""
        return 1.0 if self.discount is None else self.discount

    @cached_property
    def positions(self) -> Ints:
        """(layers, S): the state of the loop, or NONE."""
        numbers = np.cumsum(self.reached).reshape(self.reached.shape) - 1
        return np.where(self.reached, numbers, NONE)

    @cached_property
    def layers(self) -> Ints:
        """Each state's layer; NONE at the restart state."""
        return self._with_restart(np.nonzero(self.reached)[0])

    @cached_property
    def base_states(self) -> Ints:
        return self._with_restart(np.nonzero(self.reached)[1])

    @cached_property
    def next_layers(self) -> Ints:
        """The layer to which the base MDP's moves lead from each state; NONE if the restart is certain."""
        if self.discount is None:
            return np.where((self.layers != NONE) & (self.layers + 1 < self.n_layers), self.layers + 1, NONE)
        return self.layers if self.discount else np.full(self.n_states, NONE)

    @cached_property
    def is_live(self) -> Bools:
        """The states at which an episode is under way. At the others there is one action, and all is known."""
        return (self.base_states != NONE) & ~self.is_terminal[self.base_states]

    @cached_property
    def base_pairs(self) -> Ints:
        """For each pair of the loop, the base pair whose reward it shows, or NONE."""
        pairs = self.base_states[:, None] * self.n_actions + np.arange(self.n_actions)
        return np.where(self.is_live[:, None] & self.base_available[self.base_states], pairs, NONE).ravel()

    @cached_property
    def shows_row(self) -> Bools:
        """For each pair of the loop, whether it shows its base pair's next state too."""
        return (self.base_pairs != NONE) & (self.pair_next_layers != NONE)

    @cached_property
    def pair_layers(self) -> Ints:
        return self.layers.repeat(self.n_actions)

    @cached_property
    def pair_next_layers(self) -> Ints:
        return self.next_layers.repeat(self.n_actions)

    def _with_restart(self, values: Ints) -> Ints:
        return read_only(np.append(values, NONE) if self.has_restart_state else values.copy())


def nearest_to_zero(model: RewardModel) -> float:
    return float(np.clip(0.0, model.low, model.high))


def _gain(mdp: MDP, start: Floats, is_terminal: Bools, horizon: int) -> float:
    """The best return, over the horizon. A restart that pays this leaves the loop's gain as it is without one."""
    values = np.zeros(mdp.n_states)
    for _ in range(horizon):
        check_time()
        by_action = mdp.rewards + (mdp.kernel @ values).reshape(mdp.rewards.shape)
        values = np.where(is_terminal, 0, by_action.max(axis=1, where=mdp.available, initial=-np.inf))
    return float(np.clip(start @ values / horizon, mdp.reward_model.low, mdp.reward_model.high))


def _reached_by_stage(graph: sparse.csr_array, first: Bools, horizon: int) -> Bools:
    """Once a set of states comes again, the stages repeat."""
    arrivals = sparse.csr_array(graph.T)
    stage_of: dict[bytes, int] = {}
    sets: list[Bools] = []
    current = first
    while len(sets) < horizon and current.tobytes() not in stage_of:
        stage_of[current.tobytes()] = len(sets)
        sets.append(current)
        current = arrivals @ current > 0

    stages = np.arange(horizon)
    if len(sets) < horizon:
        repeats_from = stage_of[current.tobytes()]
        period = len(sets) - repeats_from
        stages[repeats_from:] = repeats_from + (stages[repeats_from:] - repeats_from) % period
    return np.array(sets)[stages]
