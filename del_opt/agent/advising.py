"""One solve of a learner: the steps of Algorithm S1, with the options of its `Settings` and its safeguards between."""

from dataclasses import replace

import numpy as np

from del_opt._support.arrays import Bools, Floats, Ints
from del_opt._support.size_limits import require_within
from del_opt.agent import algorithm, safeguards
from del_opt.agent.algorithm import NO_TRIP, Advice
from del_opt.agent.estimation.knowledge import Knowledge, with_known_parts
from del_opt.agent.estimation.pooling import pooled
from del_opt.agent.estimation.samples import Model, Samples, estimate_model
from del_opt.agent.oracles.library import Oracle
from del_opt.agent.oracles.protocol import AllocationOracle, Estimate, OracleFailure, as_oracle_failure
from del_opt.agent.progress import Progress
from del_opt.agent.settings import Settings
from del_opt.agent.travel.navigator import Navigator
from del_opt.agent.travel.parameters import with_fits
from del_opt.model.rewards import RewardModel


def steers_directly(oracle: AllocationOracle, knowledge: Knowledge, settings: Settings) -> bool:
    """Whether the potential alone meets the oracle's rows, so that no dense estimate need be shown to it."""
    is_ours = isinstance(oracle, Oracle) and oracle.is_unchanged
    return is_ours and settings.travel and settings.zeta == 0 and knowledge.is_pair_by_pair


def require_dense(n_states: int, n_actions: int) -> None:
    remedy = "The agent keeps a dense estimate for this oracle and preset. With the defaults it is sparse."
    require_within("dense_entries", n_states * n_actions * n_states, remedy)


class Adviser:
    """Turns a learner's progress into its next `Advice` or `Course`."""

    def __init__(
        self,
        oracle: AllocationOracle,
        knowledge: Knowledge,
        settings: Settings,
        available: Bools,
        reward_model: RewardModel,
    ) -> None:
        knowledge.require_fits(available, reward_model)
        self.oracle = oracle.knowing(knowledge) if isinstance(oracle, Oracle) else oracle
        self.knowledge = knowledge
        self.settings = settings
        self.available = available
        self.reward_model = reward_model
        self.is_direct = steers_directly(oracle, knowledge, settings)
        if not self.is_direct:
            require_dense(*available.shape)
            self.route = knowledge.checked_route(available, reward_model)
            self.support = knowledge.support(available)
            self.neighbours = knowledge.neighbours(available, reward_model) if settings.pooling else None
        self.navigator = Navigator(knowledge, settings, available, reward_model)

    def solve(self, progress: Progress, state: int) -> None:
        """Give `progress` what it is to follow from now on."""
        seek_member = not (self.is_direct or self.navigator.fitters) and self.route.fits_estimates
        safeguards.audit(progress, self.knowledge.structure, self.navigator, seek_member)
        progress.oracle_calls += 1
        advice = None if self.is_direct else self._guarded_advice(progress, state)
        if advice is None:
            progress.course = self.navigator.course(progress)
        else:
            progress.advice = advice
        progress.is_on_course = advice is None

    def _guarded_advice(self, progress: Progress, state: int) -> Advice | None:
        """If our solver fails, the unstructured rates, which for an agent that travels are a course and no advice."""
        try:
            return self._advice(progress, state, self.oracle, self.route.fits_estimates)
        except OracleFailure as failure:
            safeguards.count_failure(progress, failure)
        if self.settings.travel and self.settings.zeta == 0:
            return None
        return self._advice(progress, state, Oracle(), in_structure=False)

    def _advice(self, progress: Progress, state: int, oracle: AllocationOracle, in_structure: bool) -> Advice:
        settings = self.settings
        t = progress.t
        samples = Samples.of(progress.tally)
        lent = samples if self.neighbours is None else pooled(samples, self.neighbours)
        model = estimate_model(
            lent, progress.tally.seen, self.available, self.reward_model, settings.optimism, self.support
        )
        model = with_known_parts(model, self.navigator.givens)
        if in_structure:
            model = self._most_likely_member(progress, model, samples)

        zeta = settings.zeta_at(t)
        threshold = settings.threshold_at(t, model.sizes)
        visits = self._visits(samples.counts, state)
        allowed = algorithm.well_sampled(samples.counts, visits, self.available, settings.patience)
        estimate = algorithm.estimate_at(t, model, samples, allowed, zeta, threshold, progress.policy, progress.memory)
        estimate = self._with_options(estimate)

        rates = safeguards.checked_allocation(oracle, estimate)
        quotas = algorithm.quotas_of(estimate, rates, threshold)
        if settings.top_up:
            _close_met_quotas(quotas, samples.counts)

        trips = np.full(len(self.available), NO_TRIP)
        if settings.travel:
            away = _away(lent, estimate.optimal)
            if away.any() or self.navigator.left_behind(model.sizes).any():
                trips = self.navigator.trips(progress, progress.tally if lent is samples else lent.as_tally(), away)
        return Advice(
            available=self.available,
            optimal=estimate.optimal,
            enough=rates is None,
            quotas=quotas,
            borrowed=model.sizes - samples.counts,
            patience=settings.patience,
            trips=trips,
            due_counts=samples.counts + np.maximum(1, settings.growth * model.sizes).astype(np.int64),
            due_step=t + max(1, int(settings.growth * t)),
        )

    def _most_likely_member(self, progress: Progress, model: Model, samples: Samples) -> Model:
        givens = self.navigator.givens
        if self.navigator.fitters and self.knowledge.is_pair_by_pair:
            return with_known_parts(model, with_fits(givens, self.navigator.fits(progress), progress.t))
        with as_oracle_failure():
            return self.knowledge.most_likely_member(self.route, model, samples, givens)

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


def _away(samples: Samples, optimal: Bools) -> Bools:
    """The states to which optimal actions have never led from the most visited one."""
    moves = samples.moves.reshape(*optimal.shape, -1)
    away = np.ones(len(optimal), dtype=bool)
    newest = np.array([samples.counts.sum(axis=1).argmax()])
    while len(newest):
        away[newest] = False
        newest = np.flatnonzero(away & moves[newest][optimal[newest]].any(axis=0))
    return away


def _close_met_quotas(quotas: Floats, counts: Ints) -> None:
    """Rates that start from the counts equal them where nothing is lacking, which must not ask for one more sample."""
    quotas[quotas <= counts * (1 + 1e-9)] = -1
