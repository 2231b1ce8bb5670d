"""One update of a learner's policy, after which it plays until the next is due.

An update either runs the costly lines of Algorithm S1, with the options of `Settings`, and gives an `Allocation`; or
it plans optimistically, and gives an `Epoch`. The plan stands in for the library's own oracle until `hand_over.py`
prefers the rates. Any other oracle governs from its first answer that is not the library's.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from del_opt._support.arrays import Bools, Floats, Ints
from del_opt._support.size_limits import require_within
from del_opt.agent import algorithm, safeguards
from del_opt.agent.algorithm import Allocation
from del_opt.agent.estimation.known_entries import with_known_parts
from del_opt.agent.estimation.pooling import Neighbours, pooled
from del_opt.agent.estimation.samples import Model, Samples, estimate_model
from del_opt.agent.hand_over import HandOver
from del_opt.agent.knowledge.structure import Knowledge
from del_opt.agent.oracles.library import Oracle
from del_opt.agent.oracles.protocol import AllocationOracle, Estimate, OracleFailure, Travel, as_oracle_failure
from del_opt.agent.progress import Progress
from del_opt.agent.settings import Settings
from del_opt.agent.travel.bonuses import with_fits
from del_opt.agent.travel.planner import OptimisticPlanner
from del_opt.agent.travel.trips import CLOSED, trip_for
from del_opt.constants.routes.base import Route
from del_opt.errors import LimitError, MethodError
from del_opt.model.mdp import MDP
from del_opt.model.rewards import RewardModel

_DEPARTED = "departed"  # in the memory, once a subclass of the library's oracle has given an answer of its own
_SOLVER_NOISE = 1e-5  # in a probability that a cone programme has fitted


def can_plan_optimistically(oracle: AllocationOracle, knowledge: Knowledge, settings: Settings) -> bool:
    is_standard = oracle._solves_lower_bound and knowledge.method != "pinsker"
    return is_standard and settings.travel and settings.zeta == 0 and settings.optimism > 0


def plan_suffices(oracle: AllocationOracle, knowledge: Knowledge, settings: Settings) -> bool:
    """Whether the optimistic plan can use all of the structure."""
    is_pooled = settings.pooling and (knowledge.has_only_distances or knowledge.has_only_tables)
    uses_all = knowledge.is_pair_by_pair or is_pooled
    return uses_all and can_plan_optimistically(oracle, knowledge, settings)


def needs_dense_estimate(oracle: AllocationOracle, knowledge: Knowledge, settings: Settings) -> bool:
    """Whether the oracle must be shown an `Estimate`. Only a user's methods can depart from the lower bound's rates."""
    return oracle.defines("enough", "rates") or not plan_suffices(oracle, knowledge, settings)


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
        self.plan_suffices = plan_suffices(oracle, knowledge, settings)
        self.always_asks = not self.can_plan or oracle.defines("enough", "rates")
        if needs_dense_estimate(oracle, knowledge, settings):
            require_dense(*available.shape)
            _ = self.route  # It refuses a structure that does not fit.
        self.planner = OptimisticPlanner(knowledge, settings, available, reward_model)
        self.hand_over = HandOver(settings, self.planner, self.plan_suffices)

    @cached_property
    def route(self) -> Route:
        return self.knowledge.checked_route(self.available, self.reward_model)

    @cached_property
    def support(self) -> Bools | None:
        return self.knowledge.support(self.available)

    @cached_property
    def neighbours(self) -> Neighbours | None:
        return self.knowledge.neighbours(self.available, self.reward_model) if self.settings.pooling else None

    def solve(self, progress: Progress, state: int) -> None:
        """Give `progress` what it is to follow from now on."""
        seek_member = not (self.plan_suffices or self.planner.fitters) and self.route.fits_estimates
        safeguards.check_structure(progress, self.knowledge, self.planner, seek_member)
        is_asked = self.always_asks or self.hand_over.is_due(progress)
        allocation = self._asked(progress, state) if is_asked else None
        progress.oracle_calls += 1
        if allocation is None:
            progress.epoch = self.planner.epoch(progress)
        else:
            progress.allocation = allocation
        progress.is_optimistic = allocation is None

    def _asked(self, progress: Progress, state: int) -> Allocation | None:
        """The allocation from the oracle's rates, or None if an optimistic plan is to stand in for them."""
        try:
            return self._from_rates(progress, state)
        except (OracleFailure, MethodError, LimitError) as failure:
            if self.plan_suffices and not self.always_asks:  # The rates were only a chance to do better.
                self.hand_over.decline(progress.memory, progress.t)
                return None
            if not isinstance(failure, OracleFailure):
                raise
            safeguards.count_failure(progress, failure)
        # The unstructured rates suffice for any structure.
        if self.settings.travel and self.settings.zeta == 0:
            return None
        estimate = replace(self._estimate(progress, state, in_structure=False), memory={})
        return self._allocation(estimate, safeguards.checked_rates(Oracle(), estimate))

    def _from_rates(self, progress: Progress, state: int) -> Allocation | None:
        estimate = self._estimate(progress, state, self.route.fits_estimates)
        rates = safeguards.checked_rates(self.oracle, estimate)
        if self.can_plan and _DEPARTED not in progress.memory and not self.oracle._is_standard(estimate, rates):
            progress.memory[_DEPARTED] = np.ones(1)
        if not self.can_plan or _DEPARTED in progress.memory:
            return self._allocation(estimate, rates)
        if not self.hand_over.is_due(progress):
            return None
        allocation = self._allocation(estimate, rates)
        return allocation if self.hand_over.accepts(estimate, allocation.quotas, self.oracle) else None

    def _estimate(self, progress: Progress, state: int, in_structure: bool) -> Estimate:
        """φ_t, with the bias and the gaps of its restriction to C_t."""
        settings = self.settings
        t = progress.t
        samples = Samples.of(progress.stats)
        shared = samples if self.neighbours is None else pooled(samples, self.neighbours)
        model = self._model(progress, shared, self.support)
        if in_structure:
            model = self._most_likely_member(progress, model, samples)

        zeta = settings.zeta_at(t)
        threshold = settings.threshold_at(t, model.sizes)
        visits = self._visits(samples.counts, state)
        allowed = algorithm.well_sampled(samples.counts, visits, self.available, settings.patience)
        estimate = algorithm.estimate_at(t, model, samples, allowed, zeta, threshold, progress.policy, progress.memory)
        estimate = replace(self._with_options(estimate), _known=self.knowledge.known)
        if not settings.travel:
            return estimate
        return replace(estimate, _travel=self._travel(progress, state, estimate, shared, in_structure))

    def _model(self, progress: Progress, shared: Samples, support: Bools | None) -> Model:
        optimism = self.settings.optimism
        model = estimate_model(shared, progress.stats.seen, self.available, self.reward_model, optimism, support)
        return with_known_parts(model, self.planner.known)

    def _travel(
        self, progress: Progress, state: int, estimate: Estimate, shared: Samples, in_structure: bool
    ) -> Travel:
        """An untried pair may still lead anywhere, and a known support needs no sample to be believed."""
        is_available = self.available.reshape(-1, 1)
        possible = np.ones(shared.moves.shape, dtype=bool) if self.support is None else self.support
        is_seen = shared.moves > 0
        keeps_all = ~is_seen.any(axis=1, keepdims=True) | (not self.knowledge.structure.freedom.support)
        model = self._model(progress, shared, is_seen | (possible & keeps_all))

        def mdp() -> MDP:
            if not in_structure:
                return model.to_mdp()
            member = self._most_likely_member(progress, model, estimate.samples)
            if self.planner.fitters:
                return member.to_mdp()
            rows = member.transitions * ((member.transitions > _SOLVER_NOISE) | (model.transitions > 0))
            return replace(member, transitions=rows / rows.sum(axis=1, keepdims=True)).to_mdp()

        leads = (model.transitions > 0).reshape(*self.available.shape, -1)
        most_visited = int(estimate.samples.counts.sum(axis=1).argmax())
        away = ~_reached(leads, estimate.optimal, most_visited)
        return Travel(model.transitions, mdp, away, _reached(leads, self.available, state), possible & is_available)

    def _allocation(self, estimate: Estimate, rates: Floats | None) -> Allocation:
        settings = self.settings
        t = estimate.t
        counts = estimate.samples.counts
        sizes = estimate.model.sizes
        threshold = settings.threshold_at(t, sizes)
        quotas = algorithm.quotas_of(estimate, rates, threshold)
        if settings.top_up:
            _close_met_quotas(quotas, counts)
        due_counts = counts + np.maximum(1, settings.growth * sizes).astype(np.int64)
        destinations: Ints = np.zeros(0, np.int64)
        if rates is not None and estimate._travel is not None:
            quotas, destinations = trip_for(estimate, estimate._travel, rates * threshold, quotas, settings.growth)
            due_counts.flat[destinations] = quotas.flat[destinations] + 1
        return Allocation(
            available=self.available,
            optimal=estimate.optimal,
            enough=rates is None,
            quotas=quotas,
            borrowed=sizes - counts,
            patience=settings.patience,
            destinations=destinations,
            due_counts=due_counts,
            due_step=t + max(1, int(settings.growth * t)),
        )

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


def _reached(leads: Bools, played: Bools, start: int) -> Bools:
    """The states to which these pairs lead from `start`. `leads` is (S, A, S)."""
    reached = np.zeros(len(played), dtype=bool)
    newest = np.array([start])
    while len(newest):
        reached[newest] = True
        newest = np.flatnonzero(~reached & leads[newest][played[newest]].any(axis=0))
    return reached


def _close_met_quotas(quotas: Floats, counts: Ints) -> None:
    """With `top_up`, a pair that lacks nothing has its count as its quota. That must not ask for one more sample."""
    quotas[quotas <= counts * (1 + 1e-9)] = CLOSED
