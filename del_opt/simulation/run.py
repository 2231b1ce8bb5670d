"""What a simulation records."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from del_opt._support.arrays import Floats, Ints, integer, read_only
from del_opt._support.size_limits import require_within
from del_opt.agent.algorithm import PHASES
from del_opt.errors import InputError
from del_opt.model.simulator import Path
from del_opt.planning.planner import Plan

_LONGEST = 10**15  # floats still count such steps exactly


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """One agent's run. Each array has one entry for each of `steps`, and is cumulative: [-1] is the total.

    Attributes:
        seed: the seed of the run's random numbers.
        steps: the steps t at which the run was recorded. The last is the horizon.
        regret: the realised regret, g t minus the rewards collected.
        pseudo_regret: Σ δ(X_t, A_t).
        visits: N(x, a), as (len(steps), S, A).
        phase_steps: the total steps in each of DEL's phases; empty for other agents.
        phase_regret: the total pseudo-regret of each of DEL's phases; empty for other agents.
        oracle_calls: how often DEL asked its oracle for exploration rates.
        oracle_failures: how many of those calls failed.
        seconds: the processor time that the run took.
    """

    seed: int
    steps: Ints
    regret: Floats
    pseudo_regret: Floats
    visits: Ints
    phase_steps: Mapping[str, int]
    phase_regret: Mapping[str, float]
    oracle_calls: int
    oracle_failures: int
    seconds: float

    def __repr__(self) -> str:
        return f"<Run: {self.steps[-1]:,} steps, pseudo-regret {self.pseudo_regret[-1]:.6g}, seed {self.seed}>"


def checked_horizon(horizon: int) -> int:
    if integer(horizon, "horizon") > _LONGEST:
        raise InputError(f"horizon must be at most {_LONGEST:.0e} steps, which would already take decades")
    return int(horizon)


def recorded_steps(horizon: int, points: int) -> Ints:
    """At most `points` steps that end at `horizon`: half suit a linear axis, and half a logarithmic one."""
    require_within("dense_entries", min(horizon, points), "Record fewer `points`.")
    if horizon <= points:
        return np.arange(1, horizon + 1)
    linear = np.linspace(0, horizon, points - points // 2 + 1)[1:]
    logarithmic = np.geomspace(1, horizon, points // 2)
    steps = np.concatenate([linear, logarithmic]).round().astype(np.int64)
    return np.unique(steps)


class Recorder:
    """Sums up stretches of a run, and keeps the sums at the recorded steps only."""

    def __init__(self, solved: Plan, steps: Ints) -> None:
        require_within("dense_entries", len(steps) * solved.gaps.size, "Record fewer `points`.")
        self.gain = solved.gain
        self.shape = solved.gaps.shape
        self.steps = steps
        self.gaps = np.where(np.isfinite(solved.gaps), solved.gaps, 0).ravel()
        self.by_phase = np.zeros((len(PHASES), len(self.gaps)), np.int64)
        self.visits = np.zeros((len(steps), len(self.gaps)), np.int64)
        self.rewards = np.zeros(len(steps))
        self.done = 0
        self.collected = 0.0

    def add(self, path: Path) -> None:
        pairs = path.states[:-1] * self.shape[1] + path.actions
        n_pairs = len(self.gaps)
        collected = self.collected + np.cumsum(path.rewards)

        in_this_stretch = (self.steps > self.done) & (self.steps <= self.done + len(pairs))
        visits = self.by_phase.sum(axis=0)
        start = 0
        for point in np.flatnonzero(in_this_stretch):
            stop = self.steps[point] - self.done
            visits += np.bincount(pairs[start:stop], minlength=n_pairs)
            self.visits[point] = visits
            self.rewards[point] = collected[stop - 1]
            start = stop

        counts = np.bincount(path.phases * n_pairs + pairs, minlength=self.by_phase.size)
        self.by_phase += counts.reshape(-1, n_pairs)
        self.done += len(pairs)
        self.collected = collected[-1]

    def run(self, seed: int, seconds: float, has_phases: bool, oracle_calls: int, oracle_failures: int) -> Run:
        phases = dict(zip(PHASES, self.by_phase, strict=True)) if has_phases else {}
        return Run(
            seed=seed,
            steps=read_only(self.steps),
            regret=read_only(self.gain * self.steps - self.rewards),
            pseudo_regret=read_only((self.visits * self.gaps).sum(axis=1)),
            visits=read_only(self.visits.reshape(-1, *self.shape)),
            phase_steps={name: int(counts.sum()) for name, counts in phases.items()},
            phase_regret={name: float((counts * self.gaps).sum()) for name, counts in phases.items()},
            oracle_calls=oracle_calls,
            oracle_failures=oracle_failures,
            seconds=seconds,
        )
