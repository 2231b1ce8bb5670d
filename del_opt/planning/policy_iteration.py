"""Policy iteration for the average reward, on periodic and multichain MDPs too.

A poor policy can have a bias far past double precision (8^S on RiverSwim). So we first optimise with a
discount very near 1, where every policy is well posed, and then finish without it.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from del_opt.arrays import Bools, Floats, Ints, entry_rows
from del_opt.errors import SolverError
from del_opt.planning import graphs
from del_opt.planning.bellman import advantages, sweep_in_place
from del_opt.planning.evaluation import Evaluator

_LEAK = 1e-9
_WARM_UP_SWEEPS = 12
_ROUNDING = 16 * np.finfo(np.float64).eps


class UnequalGains(Exception):
    """The closed set `poor` cannot earn what the recurrent class `rich` does."""

    def __init__(self, poor: Ints, poor_gain: float, rich: Ints, rich_gain: float) -> None:
        self.poor, self.poor_gain, self.rich, self.rich_gain = poor, poor_gain, rich, rich_gain


@dataclass
class PolicyIteration:
    """`rewards` is (S, A), −inf at unavailable pairs. Gains within `gain_tol` count as equal."""

    kernel: sparse.csr_array
    rewards: Floats
    gain_tol: float
    evaluate: Evaluator = field(default_factory=Evaluator)

    def __post_init__(self) -> None:
        self.states = np.arange(len(self.rewards))
        self.available = np.isfinite(self.rewards)
        self.scale = np.abs(self.rewards[self.available]).max()
        self.most_rounds = 100 + 4 * len(self.states)

    def advantages(self, bias: Floats, leak: float = 0.0) -> Floats:
        return advantages(self.kernel.indptr, self.kernel.indices, self.kernel.data, self.rewards, bias, 1 - leak)

    def solve(self) -> tuple[float, Floats, Ints]:
        """The optimal gain, a bias and a policy."""
        return self.finish(self._discounted_policy())

    def finish(self, policy: Ints) -> tuple[float, Floats, Ints]:
        """Undiscounted policy iteration from `policy`."""
        seen = set()
        for _ in range(self.most_rounds):
            chain, rewards = self._follow(policy)
            classes = graphs.closed_classes(chain)
            gains, bias = self.evaluate(chain, rewards, classes, 0.0, rewards)
            if np.ptp(gains) > self.gain_tol:
                policy = self._leave_poor_classes(policy, chain, classes, gains)
                continue
            seen.add(hash(policy.tobytes()))
            better = self._improved(policy, bias, 0.0)
            # Rounding can make tied policies take turns; the caller checks the residual.
            if hash(better.tobytes()) in seen:
                return float(gains.max()), bias, policy
            policy = better
        raise SolverError(f"policy iteration did not settle in {self.most_rounds} rounds")

    def _discounted_policy(self) -> Ints:
        bias = np.zeros(len(self.states))
        values = self.rewards
        for _ in range(_WARM_UP_SWEEPS):
            best = values[self.states, values.argmax(axis=1)]
            if np.ptp(best) <= 1e-3 * self.scale:
                break
            bias += 0.9 * best
            values = self.advantages(bias)
        policy = values.argmax(axis=1)
        one_class = np.zeros(len(self.states), dtype=int)
        seen = set()
        for done in range(self.most_rounds):
            gains, bias = self.evaluate(*self._follow(policy), one_class, _LEAK, bias)
            seen.add(hash(policy.tobytes()))
            better = self._improved(policy, bias, _LEAK)
            if done >= 3 and (better != policy).any():
                # News travels along a chain by one state a round; sweeps carry it much further.
                kernel, centred = self.kernel, self.rewards - gains[0]
                sweep_in_place(kernel.indptr, kernel.indices, kernel.data, centred, bias, _LEAK, min(2 * done, 40))
                better = self._improved(better, bias, _LEAK)
            if hash(better.tobytes()) in seen:
                break
            policy = better
        return policy

    def _follow(self, policy: Ints) -> tuple[sparse.csr_array, Floats]:
        return self.kernel[self.states * self.rewards.shape[1] + policy], self.rewards[self.states, policy]

    def _improved(self, policy: Ints, bias: Floats, leak: float) -> Ints:
        values = self.advantages(bias, leak)
        noise = _ROUNDING * (self.scale + np.abs(bias))
        greedy = values.argmax(axis=1)
        return np.where(values[self.states, greedy] > values[self.states, policy] + noise, greedy, policy)

    def _leave_poor_classes(self, policy: Ints, chain: sparse.csr_array, classes: Ints, gains: Floats) -> Ints:
        """A policy under which the states head for the classes of the greatest gain."""
        rich = (classes >= 0) & (gains[classes] >= gains.max() - self.gain_tol)
        at_risk = np.isfinite(graphs.steps_to(chain, (classes >= 0) & ~rich))
        steps = graphs.steps_to(graphs.state_graph(self.kernel, self.available), ~at_risk)
        owners = entry_rows(self.kernel.indptr)
        nearer = steps[self.kernel.indices] < steps[owners // self.rewards.shape[1]]
        progress = np.bincount(owners, self.kernel.data * nearer, self.rewards.size).reshape(self.rewards.shape)
        policy = np.where(at_risk, progress.argmax(axis=1), policy)
        trapped = np.isinf(steps)
        if trapped.any():
            gain, policy[trapped] = self._solve_closed_set(trapped)
            if gain < gains.max() - self.gain_tol:
                closed = graphs.closed_classes(graphs.state_graph(self.kernel, self.available))
                poor = np.flatnonzero(closed == closed[trapped].max())
                raise UnequalGains(poor, gain, np.flatnonzero(classes == gains.argmax()), gains.max())
        return policy

    def _solve_closed_set(self, inside: Bools) -> tuple[float, Ints]:
        kernel = self.kernel[np.repeat(inside, self.rewards.shape[1])][:, inside]
        try:
            gain, _, policy = PolicyIteration(kernel, self.rewards[inside], self.gain_tol).solve()
        except UnequalGains as error:
            error.poor, error.rich = self.states[inside][error.poor], self.states[inside][error.rich]
            raise
        return gain, policy
