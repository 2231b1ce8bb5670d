"""One update of a learner's policy, after which it plays until the next is due.

An update either runs the costly lines of Algorithm S1, with the options of `Settings`, and gives an `Allocation`; or
it plans optimistically, and gives an `Epoch`. The optimistic plan meets the same constraints as the lower bound's
rates, and also weighs the cost of travel. So it stands in for those rates wherever it can, for as long as they are
what the oracle answers.
"""

from dataclasses import replace

import numpy as np

from del_opt._support.arrays import Bools, Floats, Ints
from del_opt._support.size_limits import require_within
from del_opt.agent import algorithm, safeguards
from del_opt.agent.algorithm import NO_ACTION, Allocation
from del_opt.agent.estimation.known_entries import with_known_parts
from del_opt.agent.estimation.pooling import pooled
from del_opt.agent.estimation.samples import Model, Samples, estimate_model
from del_opt.agent.knowledge.structure import Knowledge
from del_opt.agent.oracles.library import Oracle
from del_opt.agent.oracles.protocol import AllocationOracle, Estimate, OracleFailure, as_oracle_failure
from del_opt.agent.progress import Progress
from del_opt.agent.settings import Settings
from del_opt.agent.travel.bonuses import with_fits
from del_opt.agent.travel.planner import OptimisticPlanner
from del_opt.model.rewards import RewardModel


def can_plan_optimistically(oracle: AllocationOracle, knowledge: Knowledge, settings: Settings) -> bool:
    return oracle._solves_lower_bound and knowledge.is_pair_by_pair and settings.travel and settings.zeta == 0


def needs_dense_estimate(oracle: AllocationOracle, knowledge: Knowledge, settings: Settings) -> bool:
    """Whether the oracle must be shown an `Estimate`. Only a user's methods can depart from the lower bound's rates."""
    return oracle.defines("enough", "rates") or not can_plan_optimistically(oracle, knowledge, settings)


def require_dense(n_states: int, n_actions: int) -> None:
    remedy = "The agent keeps a dense estimate for this oracle and preset. With the defaults it is sparse."
    require_within("dense_entries", n_states * n_actions * n_states, remedy)


class Updater:
    """Turns a learner's progress into its next `Allocation` or `Epoch`."""

    def __init__(
        self,
        oracle: AllocationOracle,
        knowledge: Knowledge,
        settings: Settings,
        available: Bools,
        reward_model: RewardModel,
    ) -> None:
        knowledge.require_fits(available, reward_model)
        self.oracle = oracle.knowing(knowledge)
        self.knowledge = knowledge
        self.settings = settings
        self.available = available
        self.reward_model = reward_model
        self.can_plan = can_plan_optimistically(oracle, knowledge, settings)
        self.asks_oracle = needs_dense_estimate(oracle, knowledge, settings)
        if self.asks_oracle:
            require_dense(*available.shape)
            self.route = knowledge.checked_route(available, reward_model)
            self.support = knowledge.support(available)
            self.neighbours = knowledge.neighbours(available, reward_model) if settings.pooling else None
        self.planner = OptimisticPlanner(knowledge, settings, available, reward_model)

    def solve(self, progress: Progress, state: int) -> None:
        """Give `progress` what it is to follow from now on."""
        seek_member = not (self.can_plan or self.planner.fitters) and self.route.fits_estimates
        safeguards.audit(progress, self.knowledge, self.planner, seek_member)
        allocation = self._asked(progress, state) if self.asks_oracle else None
        progress.oracle_calls += 1
        if allocation is None:
            progress.epoch = self.planner.epoch(progress)
        else:
            progress.allocation = allocation
        progress.is_optimistic = allocation is None

    def _asked(self, progress: Progress, state: int) -> Allocation | None:
        """The allocation from the oracle's rates, or None if an optimistic plan is to stand in for them."""
        samples = Samples.of(progress.stats)
        shared = samples if self.neighbours is None else pooled(samples, self.neighbours)
        try:
            estimate = self._estimate(progress, state, samples, shared, self.route.fits_estimates)
            rates = safeguards.checked_rates(self.oracle, estimate)
            was_standard = progress.is_optimistic or not progress.oracle_calls
            if self.can_plan and was_standard and self.oracle._is_standard(estimate, rates):
                return None
        except OracleFailure as failure:
            # The unstructured rates suffice for any structure.
            safeguards.count_failure(progress, failure)
            if self.settings.travel and self.settings.zeta == 0:
                return None
            estimate = self._estimate(progress, state, samples, shared, in_structure=False)
            rates = safeguards.checked_rates(Oracle(), estimate)
        return self._allocation(progress, estimate, shared, rates)

    def _estimate(
        self, progress: Progress, state: int, samples: Samples, shared: Samples, in_structure: bool
    ) -> Estimate:
        """φ_t, with the bias and the gaps of its restriction to C_t. `shared` adds the neighbours' samples."""
        settings = self.settings
        t = progress.t
        model = estimate_model(
            shared, progress.stats.seen, self.available, self.reward_model, settings.optimism, self.support
        )
        model = with_known_parts(model, self.planner.known)
        if in_structure:
            model = self._most_likely_member(progress, model, samples)

        zeta = settings.zeta_at(t)
        threshold = settings.threshold_at(t, model.sizes)
        visits = self._visits(samples.counts, state)
        allowed = algorithm.well_sampled(samples.counts, visits, self.available, settings.patience)
        estimate = algorithm.estimate_at(t, model, samples, allowed, zeta, threshold, progress.policy, progress.memory)
        return self._with_options(estimate)

    def _allocation(self, progress: Progress, estimate: Estimate, shared: Samples, rates: Floats | None) -> Allocation:
        settings = self.settings
        t = progress.t
        counts = estimate.samples.counts
        sizes = estimate.model.sizes
        quotas = algorithm.quotas_of(estimate, rates, settings.threshold_at(t, sizes))
        if settings.top_up:
            _close_met_quotas(quotas, counts)
        return Allocation(
            available=self.available,
            optimal=estimate.optimal,
            enough=rates is None,
            quotas=quotas,
            borrowed=sizes - counts,
            patience=settings.patience,
            travel_actions=self._travel_actions(progress, estimate, shared),
            due_counts=counts + np.maximum(1, settings.growth * sizes).astype(np.int64),
            due_step=t + max(1, int(settings.growth * t)),
        )

    def _travel_actions(self, progress: Progress, estimate: Estimate, shared: Samples) -> Ints:
        if self.settings.travel:
            away = _away(shared, estimate.optimal)
            if away.any() or self.planner.seldom_visited(estimate.model.sizes).any():
                stats = progress.stats if self.neighbours is None else shared.as_statistics()
                return self.planner.travel_actions(progress, stats, away)
        return np.full(len(self.available), NO_ACTION)

    def _most_likely_member(self, progress: Progress, model: Model, samples: Samples) -> Model:
        known = self.planner.known
        if self.planner.fitters and self.knowledge.is_pair_by_pair:
            return with_known_parts(model, with_fits(known, self.planner.fits(progress), progress.t))
        with as_oracle_failure():
            return self.knowledge.most_likely_member(self.route, model, samples, known)

    def _visits(self, counts: Ints, state: int) -> Ints:
        """N_t(x), which counts the present visit. An allocation that is kept is read at each state's next visit."""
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
    """With `top_up`, a pair that lacks nothing has its count as its quota. That must not ask for one more sample."""
    quotas[quotas <= counts * (1 + 1e-9)] = -1
