"""One solve of a learner: the steps of Algorithm S1, with the options of its `Settings` and its safeguards between."""

from dataclasses import replace

import numpy as np

from del_opt._support.arrays import Bools, Floats, Ints
from del_opt.agent import algorithm, safeguards
from del_opt.agent.algorithm import Advice
from del_opt.agent.estimation.knowledge import Knowledge
from del_opt.agent.estimation.pooling import pooled
from del_opt.agent.estimation.samples import Model, estimate_model
from del_opt.agent.oracles.protocol import AllocationOracle, Estimate
from del_opt.agent.progress import Progress
from del_opt.agent.settings import Settings
from del_opt.errors import SolverError
from del_opt.model.rewards import RewardModel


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
        self.route = knowledge.checked_route(available, reward_model)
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
        samples = progress.samples
        safeguards.audit(progress, self.knowledge, self.route, self.available, self.reward_model)

        model, oracle = self._model_and_oracle(progress)
        zeta = settings.zeta_at(t)
        threshold = settings.threshold_at(t, model.sizes)
        visits = self._visits(samples.counts, state)
        allowed = algorithm.well_sampled(samples.counts, visits, self.available, settings.patience)
        estimate = algorithm.estimate_at(t, model, samples, allowed, zeta, threshold, progress.policy, progress.memory)
        estimate = self._with_options(estimate)

        progress.oracle_calls += 1
        rates = safeguards.guarded_allocation(oracle, estimate, progress)
        quotas = algorithm.quotas_of(estimate, rates, threshold)
        if settings.top_up:
            _close_met_quotas(quotas, samples.counts)

        return Advice(
            available=self.available,
            optimal=estimate.optimal,
            enough=rates is None,
            quotas=quotas,
            borrowed=model.sizes - samples.counts,
            patience=settings.patience,
            due_counts=samples.counts + np.maximum(1, settings.growth * model.sizes).astype(np.int64),
            due_step=t + max(1, int(settings.growth * t)),
        )

    def _model_and_oracle(self, progress: Progress) -> tuple[Model, AllocationOracle]:
        """φ_t, and the oracle that can be asked about it."""
        samples = progress.samples if self.neighbours is None else pooled(progress.samples, self.neighbours)
        model = estimate_model(
            samples, progress.outcome_counts, self.available, self.reward_model, self.settings.optimism, self.support
        )
        model = self.knowledge.with_known_parts(model)
        if not self.route.fits_estimates:
            return model, self.oracle
        try:
            return self.knowledge.most_likely_member(self.route, model, progress.samples), self.oracle
        except SolverError as error:
            return model, safeguards.fallback(progress, error)

    def _visits(self, counts: Ints, state: int) -> Ints:
        """N_t(x), which counts the present visit. Advice that is kept will be read at each state's next visit."""
        visits = counts.sum(axis=1)
        if self.settings.growth:
            return visits + 1
        visits[state] += 1
        return visits

    def _with_options(self, estimate: Estimate) -> Estimate:
        changes = {}
        if self.settings.trust_leaders:
            changes["optimal"] = estimate.gaps == 0
        if self.settings.top_up:
            changes["paid"] = estimate.attained
        return replace(estimate, **changes) if changes else estimate


def _close_met_quotas(quotas: Floats, counts: Ints) -> None:
    """Rates that start from the counts equal them where nothing is lacking, which must not ask for one more sample."""
    quotas[quotas <= counts * (1 + 1e-9)] = -1
