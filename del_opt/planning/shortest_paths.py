"""A policy that heads for the best place that is known, for MDPs that take many steps to cross.

A greedy policy settles into thousands of local loops. Policy iteration opens those one after another, in a number of
rounds that grows with the distance. From a policy that already leads everywhere to the best loop, it has only local
changes left to make.
"""

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Bools, Floats, Ints
from del_opt.planning import graphs

_NEAR = 6  # steps from the target, within which a policy is taken to know better
_LONG = 20  # steps


class ShortestPaths:
    """The ways to the target, which is the state of the greatest bias.

    Attributes:
        steps: the least number of steps from each state to the target. Where there is no way, it is more than any.
    """

    def __init__(self, kernel: sparse.csr_array, available: Bools, bias: Floats) -> None:
        self._kernel = kernel
        self._available = available
        self._moves = graphs.state_graph(kernel, available)
        self._tried: set[int] = set()
        self.aim_at(int(bias.argmax()))

    @property
    def is_long(self) -> bool:
        """Whether some state is many steps away, as on a grid and never on a random graph."""
        return bool(self.steps[self._has_way].max() >= _LONG)

    def moves_on(self, bias: Floats, spread: float) -> bool:
        """Take a new target if it is worth the journey from the old one, at a cost of `spread` a step."""
        target = int(bias.argmax())
        steps = self.steps[target]
        if target in self._tried:  # A redirected policy can be poor enough to make two targets take turns.
            return False
        if steps <= _NEAR or bias[target] - bias[self._target] <= spread * steps:
            return False
        self._tried.add(target)
        self.aim_at(target)
        return True

    def redirected(self, policy: Ints) -> Ints:
        """The policy near the target, and elsewhere the action after which the fewest steps are left on average."""
        steps_left = (self._kernel @ self.steps).reshape(self._available.shape)
        onwards = np.where(self._available, steps_left, np.inf).argmin(axis=1)
        return np.where(self._has_way & (self.steps > _NEAR), onwards, policy)

    def aim_at(self, target: int) -> None:
        self._target = target
        n_states = len(self._available)
        steps = graphs.steps_to(self._moves, np.arange(n_states) == target)
        self._has_way = np.isfinite(steps)
        self.steps = np.minimum(steps, n_states)
