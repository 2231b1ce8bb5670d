"""When the optimistic plan gives way to the rates of the library's oracle.

The plan is far faster, and meets the rows of a structure that splits by pair. Where a structure links pairs, a cheap
pair can tell of a dear one, and only the programme finds that. The agent must never lose by knowing the structure, so
it takes the rates only where they clearly pay.
"""

from dataclasses import dataclass, replace

import numpy as np

from del_opt._support.arrays import Floats
from del_opt.agent.algorithm import forced_minimum, quotas_of
from del_opt.agent.oracles.library import Oracle
from del_opt.agent.oracles.protocol import AllocationOracle, Estimate
from del_opt.agent.progress import Progress
from del_opt.agent.settings import Settings
from del_opt.agent.travel.planner import OptimisticPlanner

_DECLINED = "declined"  # in the memory: the last step at which the rates were too dear
_FOR_GOOD = "handed over"
_WAIT = 1.5  # Solving is costly, so t grows by this factor before rates that were too dear are looked at again.
_SLIGHT_SHARE = 0.1
_EARLY_SAVING = 0.5  # An eased plan pays well under the unstructured rates, so the structure must halve those.
_LATE_SAVING = 0.7  # The rounds pay about the unstructured K log t, which is under 1.5 K log t down to this share.
_STEPS_A_SOLVE = 100  # times the square of the number of pairs


@dataclass(frozen=True, eq=False)
class HandOver:
    settings: Settings
    planner: OptimisticPlanner
    plan_suffices: bool
    """Whether the plan can use all of the structure."""

    def is_due(self, progress: Progress) -> bool:
        """Whether to look at the rates now."""
        if progress.t < _WAIT * progress.memory.get(_DECLINED, [0])[0]:
            return False
        if not self.plan_suffices or _FOR_GOOD in progress.memory:
            return True
        # Of the structures that the plan can use, only a fitted θ has been seen to need the programme.
        first_step = max(self.planner.schedule.first, _STEPS_A_SOLVE * self.planner.available.size**2)
        return bool(self.planner.fitters) and progress.t >= first_step and _is_exploring(progress)

    def accepts(self, estimate: Estimate, quotas: Floats, oracle: AllocationOracle) -> bool:
        """Whether to follow the `quotas` that `oracle` has set."""
        memory = estimate.memory
        if _FOR_GOOD in memory or (not self.plan_suffices and self._is_cheap(estimate, quotas)):
            return True
        if self._pays_in_the_long_run(estimate, oracle):
            memory[_FOR_GOOD] = np.ones(1)
            return True
        self.decline(memory, estimate.t)
        return False

    def decline(self, memory: dict[str, np.ndarray], t: int) -> None:
        memory[_DECLINED] = np.array([t])

    def _is_cheap(self, estimate: Estimate, quotas: Floats) -> bool:
        """They must add little to the regret so far, or clearly save on what a learner with no structure would pay."""
        counts = estimate.samples.counts
        total = _regret_of(np.maximum(quotas, counts), estimate)
        if total <= (1 + _SLIGHT_SHARE) * _regret_of(counts, estimate):
            return True
        rates = Oracle().rates(replace(estimate, _travel=None))
        unstructured = quotas_of(estimate, rates, self.settings.threshold_at(estimate.t, estimate.model.sizes))
        return total <= _EARLY_SAVING * _regret_of(np.maximum(unstructured, counts), estimate) < np.inf

    def _pays_in_the_long_run(self, estimate: Estimate, oracle: AllocationOracle) -> bool:
        """The structure must clearly lower K. A plan that uses it must also have cost more than the rates would."""
        if estimate.t < self.planner.schedule.first:
            return False
        assert isinstance(oracle, Oracle)
        rates = Oracle.rates(oracle, estimate)  # A subclass has so far given the library's answers.
        if rates is None:
            return False
        counts = estimate.samples.counts
        threshold = self.settings.threshold_at(estimate.t, estimate.model.sizes)
        forced = [[forced_minimum(float(visits))] for visits in counts.sum(axis=1)]
        from_the_start = np.maximum(quotas_of(estimate, rates, threshold), forced)
        if self.plan_suffices and _regret_of(counts, estimate) < _regret_of(from_the_start, estimate):
            return False
        unstructured = Oracle().rates(replace(estimate, memory={}))
        if unstructured is None:
            return False
        return _regret_of(rates, estimate) < _LATE_SAVING * _regret_of(unstructured, estimate)


def _regret_of(plays: np.ndarray, estimate: Estimate) -> float:
    pairs = estimate.suboptimal
    return float(plays.flat[pairs] @ estimate.gaps.flat[pairs])


def _is_exploring(progress: Progress) -> bool:
    """Whether the plan's epoch has ended on a pair that is not the most played at its state."""
    if progress.epoch is None:
        return False
    counts = progress.stats.counts
    return bool(((counts >= progress.epoch.due_counts) & (counts < counts.max(axis=1, keepdims=True))).any())
