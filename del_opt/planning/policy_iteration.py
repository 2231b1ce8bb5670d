"""Policy iteration for the average reward, on periodic and multichain MDPs too.

A poor policy can have a bias far past double precision (8^S on RiverSwim). So we first optimise with a
discount very near 1, where every policy is well posed, and then finish without it.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Bools, Floats, Ints, entry_rows
from del_opt.errors import SolverError
from del_opt.planning import evaluation, graphs
from del_opt.planning.bellman import advantages, sweep_in_place
from del_opt.planning.evaluation import Chain, Evaluator

_LEAK = 1e-9
_WARM_UP_SWEEPS = 12
_ROUNDING = 16 * float(np.finfo(np.float64).eps)


class UnequalGains(Exception):
    """The closed set `poor` cannot earn what the recurrent class `rich` does."""

    def __init__(self, poor: Ints, poor_gain: float, rich: Ints, rich_gain: float) -> None:
        self.poor = poor
        self.poor_gain = poor_gain
        self.rich = rich
        self.rich_gain = rich_gain


@dataclass
class PolicyIteration:
    """`rewards` is (S, A), −inf at unavailable pairs."""

    kernel: sparse.csr_array
    rewards: Floats
    resolution: Floats | float
    """A smaller improvement at a state is not taken."""
    noise: Floats | None = None
    """(S, A): gains count as equal within their means of this. With none, they always do."""
    evaluate: Evaluator = field(default_factory=Evaluator)

    def __post_init__(self) -> None:
        self.states = np.arange(len(self.rewards))
        self.available = np.isfinite(self.rewards)
        self.most_rounds = 100 + 4 * len(self.states)
        self._reshaped = False
        self._latest: dict[bytes, Chain] = {}

    def reshape(self, rewards: Floats, resolution: Floats) -> None:
        """Go on with the residuals of a solution as rewards."""
        self.rewards = rewards
        self.resolution = resolution
        self._reshaped = True

    def advantages(self, bias: Floats, leak: float = 0.0) -> Floats:
        return advantages(self.kernel.indptr, self.kernel.indices, self.kernel.data, self.rewards, bias, 1 - leak)

    def chain_of(self, policy: Ints) -> Chain:
        if (key := policy.tobytes()) not in self._latest:
            self._latest = {key: Chain(self.kernel[self.states * self.rewards.shape[1] + policy])}
        return self._latest[key]

    def solve(self) -> tuple[float, Floats, Ints]:
        """The optimal gain, a bias and a policy."""
        return self.finish(*self._discounted_solution())

    def finish(self, policy: Ints, guess: Floats) -> tuple[float, Floats, Ints]:
        """Undiscounted policy iteration from `policy`. `guess` is a rough bias."""
        accuracy = 1e-6 if self._reshaped else evaluation.ROUNDING  # a correction needs only a few digits
        seen = set()
        for done in range(self.most_rounds):
            chain = self.chain_of(policy)
            rewards = self.rewards[self.states, policy]
            gains, bias = self.evaluate(chain, rewards, 0.0, guess, accuracy, warm=not (done or self._reshaped))
            if len(gains) > 1 and self.noise is not None:
                doubts = self.evaluate(chain, self.noise[self.states, policy], 0.0, guess, 1e-3, warm=False)[0]
                level = (gains - doubts).max()
                if (poor := gains + doubts < level - np.min(self.resolution)).any():
                    policy = self._leave_poor_classes(policy, poor, gains, level)
                    continue
            seen.add(hash(policy.tobytes()))
            better = self._improved(policy, bias, 0.0)
            # Rounding can make tied policies take turns; the caller checks the residual.
            if hash(better.tobytes()) in seen:
                return float(gains.max()), bias, policy
            policy = better
            if self._reshaped and done and len(gains) == 1:  # Near-ties that the discounted stage could not see.
                further = self._swept(better, gains[0], bias, _LEAK, 40)
                policy = better if hash(further.tobytes()) in seen else further
        raise SolverError(f"policy iteration did not settle in {self.most_rounds} rounds")

    def _discounted_solution(self) -> tuple[Ints, Floats]:
        bias = np.zeros(len(self.states))
        values = self.rewards
        for _ in range(_WARM_UP_SWEEPS):
            best = values[self.states, values.argmax(axis=1)]
            if np.ptp(best) <= 1e-3 * np.min(self.resolution) / _ROUNDING:
                break
            bias += 0.9 * best
            values = self.advantages(bias)
        policy = values.argmax(axis=1)
        seen = set()
        for done in range(self.most_rounds):
            gains, bias = self.evaluate(self.chain_of(policy), self.rewards[self.states, policy], _LEAK, bias)
            seen.add(hash(policy.tobytes()))
            better = self._improved(policy, bias, _LEAK)
            if done >= 3 and (better != policy).any():
                better = self._swept(better, gains[0], bias, _LEAK, min(2 * done, 40))
            if hash(better.tobytes()) in seen:
                break
            policy = better
        return policy, bias

    def _swept(self, policy: Ints, gain: float, bias: Floats, leak: float, sweeps: int) -> Ints:
        """News travels along a chain by one state a round; sweeps, which change `bias`, carry it much further."""
        kernel = self.kernel
        sweep_in_place(kernel.indptr, kernel.indices, kernel.data, self.rewards - gain, bias, leak, sweeps)
        return self._improved(policy, bias, leak)

    def _improved(self, policy: Ints, bias: Floats, leak: float) -> Ints:
        values = self.advantages(bias, leak)
        greedy = values.argmax(axis=1)
        noise = self.resolution + _ROUNDING * (np.abs(self.rewards[self.states, greedy]) + np.abs(bias))
        return np.where(values[self.states, greedy] > values[self.states, policy] + noise, greedy, policy)

    def _leave_poor_classes(self, policy: Ints, poor: Bools, gains: Floats, level: float) -> Ints:
        """A policy under which the states head away from the `poor` classes, to those that earn `level`."""
        chain = self.chain_of(policy)
        at_risk = np.isfinite(graphs.steps_to(chain.moves, (chain.classes >= 0) & poor[chain.classes]))
        steps = graphs.steps_to(graphs.state_graph(self.kernel, self.available), ~at_risk)
        owners = entry_rows(self.kernel.indptr)
        nearer = steps[self.kernel.indices] < steps[owners // self.rewards.shape[1]]
        progress = np.bincount(owners, self.kernel.data * nearer, self.rewards.size).reshape(self.rewards.shape)
        policy = np.where(at_risk, progress.argmax(axis=1), policy)
        trapped = np.isinf(steps)
        if trapped.any():
            gain, doubt, policy[trapped] = self._solve_closed_set(trapped)
            if gain + doubt < level - np.min(self.resolution):
                closed = graphs.closed_classes(graphs.state_graph(self.kernel, self.available))
                stuck = np.flatnonzero(closed == closed[trapped].max())
                raise UnequalGains(stuck, gain, np.flatnonzero(chain.classes == gains.argmax()), gains.max())
        return policy

    def _solve_closed_set(self, inside: Bools) -> tuple[float, float, Ints]:
        """Its optimal gain, the rounding in that, and a policy."""
        assert self.noise is not None
        kernel = self.kernel[np.repeat(inside, self.rewards.shape[1])][:, inside]
        noise = self.noise[inside]
        resolution = np.broadcast_to(self.resolution, inside.shape)[inside]
        part = PolicyIteration(kernel, self.rewards[inside], resolution, noise)
        try:
            gain, bias, policy = part.solve()
        except UnequalGains as error:
            error.poor = self.states[inside][error.poor]
            error.rich = self.states[inside][error.rich]
            raise
        doubts = part.evaluate(part.chain_of(policy), noise[part.states, policy], 0.0, bias, 1e-3, warm=False)[0]
        return gain, float(doubts.min()), policy
