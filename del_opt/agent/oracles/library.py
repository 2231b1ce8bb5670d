"""The library's oracle: the routes of `regret_constant`, asked about the agent's estimate."""

from collections.abc import Callable
from copy import copy
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np

from del_opt._support.arrays import Bools, Floats, choice
from del_opt.agent.estimation.samples import log_likelihoods
from del_opt.agent.knowledge.structure import Knowledge
from del_opt.agent.oracles.programme import Programme
from del_opt.agent.oracles.protocol import AllocationOracle, Estimate, as_oracle_failure
from del_opt.constants.routes import route_for
from del_opt.constants.routes.base import Route
from del_opt.constants.routes.learner import LearnerState
from del_opt.divergences.laws import Laws
from del_opt.divergences.rounding import EstimateTolerances, Rounding
from del_opt.episodic import Episodic
from del_opt.errors import InputError
from del_opt.formulations.backends import BACKENDS
from del_opt.formulations.targets import Targets
from del_opt.model.mdp import MDP
from del_opt.structures.base import METHODS, Structure, require_applies, scope_of
from del_opt.structures.known import Unstructured


class Oracle(AllocationOracle, built_in=True):
    """The programme of `regret_constant`, asked about the agent's estimate.

    If the agent travels, and optimal play on the estimate leaves some states behind, the rates are a flow.

    Args:
        structure: `Unstructured()` unless given.
        method: "exact", "envelope", or "pinsker" for the paper's F_un and F_lip. Without a closed form,
            "exact" fits the estimate to the structure and solves cone programmes, which is far slower.
        backend: how the LPs reach HiGHS: "highs", which is warm-started, "pyomo" or "cvxpy".
        known: for `KnownRewards`, `KnownTransitions` and `KnownSupport`, an MDP of which only that part is
            read; or an `Episodic`, whose stages and restarts are known. `simulate` takes it from what it runs.
        constraints: as in `regret_constant`. The agent then follows the rates under those rows. Pairs have the labels
            of `known`, or else their positions.
    """

    def __init__(
        self,
        structure: Structure | None = None,
        method: str = "exact",
        backend: str = "highs",
        *,
        known: MDP | Episodic | None = None,
        constraints: Callable[[Any], Any] | None = None,
    ) -> None:
        if not (constraints is None or callable(constraints)):
            raise InputError("constraints must be a function of the model, such as lambda m: [m.rate[0, 1] <= 3]")
        structure = Unstructured() if structure is None else structure
        require_applies(structure, choice(method, "method", METHODS), None)
        self.knowledge = Knowledge.of(structure, method, known)
        self.backend = choice(backend, "backend", BACKENDS)
        self._constraints = constraints
        self._solves_lower_bound = constraints is None
        self._routes: dict[tuple[int, ...], Route] = {}

    def enough(self, estimate: Estimate) -> bool:
        """Whether N / γ_t is in F_Φ."""
        return _answers_for(estimate, self).enough

    def rates(self, estimate: Estimate) -> Floats | None:
        """The solution of P(δ_t, F_t) as (S, A), or None if F_t is empty."""
        return copy(_answers_for(estimate, self).rates)

    def _is_standard(self, estimate: Estimate, rates: Floats | None) -> bool:
        standard = _answers_for(estimate, self)
        if rates is None or standard.enough:
            return rates is None and standard.enough
        return not rates.any() if standard.rates is None else np.array_equal(rates, standard.rates)

    def knowing(self, knowledge: Knowledge) -> "Oracle":
        """This oracle, or a copy for the structure that an episodic problem has made of its own."""
        if knowledge.structure is self.knowledge.structure:
            return self
        changed = copy(self)
        changed.knowledge = knowledge
        changed._routes = {}
        return changed

    def _route(self, estimate: Estimate) -> Route:
        shape = estimate.gaps.shape
        if shape not in self._routes:
            self._routes[shape] = route_for(self.knowledge.usable, self.knowledge.method, estimate.mdp)
        return self._routes[shape]

    def __repr__(self) -> str:
        return f"<Oracle: {self.knowledge.name}, {self.knowledge.method}>"


class _Answers:
    """The library's answers for one estimate. Each is computed when it is first asked for, and only once."""

    def __init__(self, estimate: Estimate, oracle: Oracle) -> None:
        self.estimate = estimate
        self.oracle = oracle

    @cached_property
    def learner(self) -> LearnerState:
        return _learner_state_of(self.estimate, self.oracle)

    @cached_property
    def enough(self) -> bool:
        estimate = self.estimate
        if estimate.undecided or self.unvisited.any():
            return False
        with as_oracle_failure():
            if (rates := self.under_linear_rows) is None:
                return self.oracle._route(estimate).is_met(self.learner)
        return bool((estimate.attained >= rates)[np.isfinite(rates) | (estimate.gaps > 0)].all())

    @cached_property
    def rates(self) -> Floats | None:
        estimate = self.estimate
        if estimate.undecided:
            return None
        with as_oracle_failure():
            if (rates := self.under_linear_rows) is None:
                rates = self.oracle._route(estimate).rates_for(self.learner).reshape(estimate.gaps.shape)
        return np.where(self.unvisited[:, None] & estimate.model.available, 1.0, rates)

    @cached_property
    def under_linear_rows(self) -> Floats | None:
        """The rates with flow rows and the user's constraints; None if there are neither."""
        estimate = self.estimate
        oracle = self.oracle
        programme = Programme(oracle.knowledge.usable, oracle.knowledge.method, oracle.backend, oracle._constraints)
        flow = None if estimate._travel is None else programme.flow(estimate, estimate._travel)
        if flow is not None and programme.constraints is None:
            return oracle._route(estimate).topped_up(self.learner, flow.ravel()).reshape(flow.shape)
        if flow is not None or programme.constraints is None:
            return flow
        return programme.solved(estimate, self.learner.question(programme.structure), oracle._route(estimate))

    @cached_property
    def unvisited(self) -> Bools:
        """The states yet to be found. Unless the structure tells their laws, one may hide a better loop."""
        estimate = self.estimate
        states = estimate.model.sizes.sum(axis=1) == 0
        travel = estimate._travel
        if travel is None or not states.any():
            return np.zeros_like(states)
        knowledge = self.oracle.knowledge
        is_told = knowledge.has_parameters or knowledge.structure.members(estimate.mdp) is not None
        return states & travel.possible.any(axis=0) & (not is_told or knowledge.usable is not knowledge.structure)


_answers_for = lru_cache(maxsize=1)(_Answers)


def _learner_state_of(estimate: Estimate, oracle: Oracle) -> LearnerState:
    return LearnerState(
        targets=_targets_of(estimate, oracle.knowledge.usable),
        zeta=estimate.zeta,
        attained=estimate.attained.ravel(),
        paid=estimate.paid.ravel(),
        estimate=lambda: estimate.mdp,
        evidence_against=partial(_evidence_against, estimate),
        backend=oracle.backend,
        memory=estimate.memory,
    )


def _targets_of(estimate: Estimate, structure: Structure) -> Targets:
    """A gap of at most ζ is already confusing, so each target is lower by that."""
    model = estimate.model
    scope = scope_of(structure, model.available)
    span = estimate.span
    gaps = estimate.gaps.ravel()
    lifts = gaps - estimate.zeta
    return Targets(
        laws=Laws(model.as_outcomes(), model.rewards.ravel(), model.reward_model, structure.freedom, scope),
        bias=estimate.bias,
        span=span,
        gaps=gaps,
        levels=estimate.values.ravel() + lifts,
        lifts=lifts,
        liftable=estimate.suboptimal,
        rounding=Rounding.uniform(EstimateTolerances.of(model.reward_model, span).room, len(gaps)),
    )


def _evidence_against(estimate: Estimate, models: list[MDP]) -> Floats:
    """The threshold is not eased: the true model may be one of these, and is ruled out with a chance near exp(−γ_t)."""
    likelihoods = np.array([log_likelihoods(model, estimate.samples) for model in models])
    likeliest = likelihoods[likelihoods.sum(axis=1).argmax()]
    counts = np.maximum(estimate.samples.counts, 1)
    over_threshold = np.minimum(estimate.attained / counts, 1 / np.log1p(estimate.t / counts))
    return (likeliest - likelihoods) @ over_threshold.ravel()
