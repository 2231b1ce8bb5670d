"""Policy iteration on MDPs that take many steps to cross, such as grids, corridors and queues.

It starts from `ShortestPaths`, goes on in rough rounds, and preconditions each system with `IncompleteElimination`.
So neither the number of rounds nor the cost of a round for each state grows much with the size.
"""

import numpy as np

from del_opt._support.arrays import Floats, Ints
from del_opt.errors import SolverError
from del_opt.planning.linear_systems import PreconditionedSystems
from del_opt.planning.policy_iteration import LEAK, PolicyIteration, Start
from del_opt.planning.shortest_paths import ShortestPaths
from del_opt.planning.target_guess import guess_target

_LEAST_STATES = 2_000
_MOST_ROUNDS = 60
_SWEEPS = 4
_NEARLY_OPTIMAL = 1e-10  # of the numbers that a state meets; refinement does the rest
_NEARLY_CORRECTED = 1e-5


class LongIteration(PolicyIteration):
    """It raises `SolverError` after a few dozen rounds, where `PolicyIteration` may still succeed."""

    def __init__(self, plain: PolicyIteration, paths: ShortestPaths) -> None:
        super().__init__(plain.kernel, plain.rewards, plain.resolution, plain.noise)
        self._paths = paths
        self._systems = PreconditionedSystems()
        self._most_rounds = _MOST_ROUNDS

    @classmethod
    def in_place_of(cls, plain: PolicyIteration, start: Start) -> "LongIteration | None":
        """None unless the MDP is large and long."""
        if len(plain.states) < _LEAST_STATES or not start.is_slow:
            return None
        paths = ShortestPaths(plain.kernel, np.isfinite(plain.rewards), start.bias)
        return cls(plain, paths) if paths.is_long else None

    def solve(self, start: Start) -> tuple[float, Floats, Ints]:
        target, policy = guess_target(self.kernel, self.rewards, start.policy, start.bias)
        self._paths.aim_at(target)
        return self.finish(*self._approach(self._paths, policy))

    def _approach(self, paths: ShortestPaths, policy: Ints) -> tuple[Ints, Floats]:
        """A nearly optimal policy for the discount 1 − `LEAK`, and its bias."""
        spread = np.ptp(self.rewards.max(axis=1))
        policy = paths.redirected(policy)
        bias = -paths.steps
        warm = False
        for _ in range(2 * _MOST_ROUNDS):
            rewards = self.rewards[self.states, policy]
            gain, bias, error = self._evaluator_of(policy).rough_gain_and_bias(rewards, bias, LEAK, warm)
            if paths.moves_on(bias, spread):
                policy = paths.redirected(self._improved(policy, bias, LEAK))
                bias = -paths.steps
                warm = False
                continue

            better = self._swept(policy, gain, bias, _SWEEPS)
            if warm and (error <= _NEARLY_OPTIMAL * np.ptp(bias) or (better == policy).all()):
                return policy, bias
            policy = better
            warm = True
        raise SolverError("the rough rounds of policy iteration did not settle")

    def _next_policy(self, policy: Ints, gains: Floats, bias: Floats, rounds_done: int, seen: set[int]) -> Ints:
        """The same policy unless some state gains clearly; but then every state that gains at all changes.

        With one threshold for both, changes creep across a region of near-ties by one state a round, and the errors of
        an iterative solve keep them going.
        """
        share = _NEARLY_CORRECTED if self._correcting else _NEARLY_OPTIMAL
        greedy, improvements, sizes = self._improvements(policy, bias, 0.0)
        if (improvements <= 2 * self.resolution + share * sizes).all():
            return policy
        if self._correcting and len(gains) == 1:
            swept = bias.copy()
            self._sweep(gains[0], swept, _SWEEPS)
            greedy, improvements, sizes = self._improvements(policy, swept, LEAK)
        return np.where(improvements > self.resolution / 8 + share / 1e4 * sizes, greedy, policy)
