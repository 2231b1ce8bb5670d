"""The solve in Algorithm S1's loop: estimate φ_t, plan on its well-sampled actions, and ask the oracle."""

import warnings
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from del_opt._support.arrays import Bools, Floats, Ints
from del_opt.agent.algorithm import Advice
from del_opt.agent.estimation.contradiction import contradiction
from del_opt.agent.estimation.knowledge import Knowledge
from del_opt.agent.estimation.pooling import pooled
from del_opt.agent.estimation.replanning import replan
from del_opt.agent.estimation.samples import Model, Samples, estimate_model
from del_opt.agent.oracles.library import Oracle
from del_opt.agent.oracles.protocol import AllocationOracle, Estimate
from del_opt.agent.settings import Settings
from del_opt.errors import DelOptWarning, LimitError, SolverError
from del_opt.model.rewards import RewardModel

TIE = 1e-6  # of the reward range, or of σ
_UNSTRUCTURED = Oracle()


@dataclass
class Progress:
    """All that a learner has gathered, and so all that a saved one needs."""

    samples: Samples
    advice: Advice
    policy: Ints
    """Where the planner starts."""
    t: int = 1
    state: int | None = None
    """Where the last step ended."""
    outcome_counts: Counter[tuple[int, int, float]] = field(default_factory=Counter)
    """How often each (pair, next state, reward) was seen, under the joint reward model."""
    memory: dict[str, np.ndarray] = field(default_factory=dict)
    oracle_calls: int = 0
    oracle_failures: int = 0
    next_audit: int = 64
    """The step at which the samples are next held against the structure."""
    contradiction: str | None = None


class Adviser:
    """Turns a learner's progress into its next `Advice`."""

    def __init__(
        self,
        oracle: AllocationOracle,
        knowledge: Knowledge,
        settings: Settings,
        available: Bools,
        reward_model: RewardModel,
    ) -> None:
        knowledge.check(available, reward_model)
        self.oracle = oracle
        self.knowledge = knowledge
        self.settings = settings
        self.available = available
        self.reward_model = reward_model
        self.support = knowledge.support()
        self.neighbours = knowledge.neighbours(available, reward_model) if settings.pooling else None

    def advice(self, progress: Progress, state: int) -> Advice:
        settings = self.settings
        t = progress.t
        counts = progress.samples.counts
        self._audit(progress)
        model = self._model(progress)
        oracle = self.oracle
        if self.knowledge.needs_member:
            try:
                model = self.knowledge.nearest_member(model, progress.samples)
            except SolverError as error:
                oracle = _fallback(progress, error)
        threshold = settings.threshold_at(t, model.sizes)
        estimate = self._estimate(progress, state, model, threshold)
        progress.oracle_calls += 1
        try:
            rates = _rates_if_short(oracle, estimate)
        except (LimitError, MemoryError):
            raise
        except Exception as error:  # a user's oracle may raise anything, and the run is still worth finishing
            rates = _rates_if_short(_fallback(progress, error), estimate)

        quotas = np.zeros(counts.shape) if rates is None else rates * threshold
        if settings.top_up:
            quotas[quotas <= counts * (1 + 1e-9)] = -1
        quotas[estimate.gaps == 0] = np.inf
        return Advice(
            available=self.available,
            optimal=estimate.optimal,
            enough=rates is None,
            quotas=quotas,
            borrowed=model.sizes - counts,
            patience=settings.patience,
            due_counts=counts + np.maximum(1, settings.growth * model.sizes).astype(np.int64),
            due_step=t + max(1, int(settings.growth * t)),
        )

    def _model(self, progress: Progress) -> Model:
        samples = progress.samples if self.neighbours is None else pooled(progress.samples, self.neighbours)
        model = estimate_model(
            samples, progress.outcome_counts, self.available, self.reward_model, self.settings.optimism, self.support
        )
        return self.knowledge.with_known_parts(model)

    def _estimate(self, progress: Progress, state: int, model: Model, threshold: Floats | float) -> Estimate:
        settings = self.settings
        counts = progress.samples.counts
        visits = counts.sum(axis=1, keepdims=True)
        # N_t(x) counts the present visit. Advice that is kept will be read at each state's next visit.
        visits[slice(None) if settings.growth else state] += 1
        # C_t(x). The most played action always belongs: DEL's own play sees to that, but observed play may not.
        needed = np.minimum(np.log(np.maximum(visits / settings.patience, 1)) ** 2, counts.max(axis=1, keepdims=True))
        well_sampled = self.available & (counts >= needed)
        bias, values = replan(model.transitions, model.rewards, well_sampled, progress.policy)

        gaps = values.max(axis=1, where=well_sampled, initial=-np.inf, keepdims=True) - values
        tie = TIE * self.reward_model.scale + 1e-13 * bias.max()
        zeta = settings.zeta_at(progress.t)
        optimal = well_sampled & (gaps <= tie)
        gaps[gaps <= zeta + tie] = 0
        gaps[~self.available] = np.inf
        if settings.trust_leaders:
            optimal = gaps == 0
        attained = counts / threshold
        paid = attained if settings.top_up else attained * (gaps == 0)
        return Estimate(
            progress.t, model, progress.samples, attained, paid, bias, values, gaps, optimal, zeta, progress.memory
        )

    def _audit(self, progress: Progress) -> None:
        if progress.t < progress.next_audit or progress.contradiction:
            return
        progress.next_audit = progress.t + progress.t // 2
        progress.contradiction = contradiction(self.knowledge, progress.samples, self.available, self.reward_model)
        if progress.contradiction:
            warnings.warn(
                f"The samples contradict {self.knowledge.structure.name} at step {progress.t:,}: "
                f"{progress.contradiction}. An agent that trusts a wrong structure can stop exploring too soon.",
                DelOptWarning,
                stacklevel=2,
            )


def _rates_if_short(oracle: AllocationOracle, estimate: Estimate) -> Floats | None:
    """None if the counts are enough, and otherwise checked rates, which are 0 if the feasible set is empty."""
    if oracle.enough(estimate):
        return None
    rates = oracle.rates(estimate)
    rates = np.zeros(estimate.gaps.shape) if rates is None else np.asarray(rates, dtype=np.float64)
    if rates.shape != estimate.gaps.shape or not (rates >= 0).all():
        raise SolverError(f"rates must be {estimate.gaps.shape} numbers, none of them negative or NaN")
    return rates


def _fallback(progress: Progress, error: Exception) -> AllocationOracle:
    """Count a failure, and give the oracle whose rates suffice for any structure."""
    progress.oracle_failures += 1
    if progress.oracle_failures == 1:
        warnings.warn(
            f"The oracle failed at step {progress.t:,} ({type(error).__name__}: {error}). Whenever it does, the "
            "agent takes the unstructured rates, and counts that in `oracle_failures`.",
            DelOptWarning,
            stacklevel=2,
        )
    return _UNSTRUCTURED
