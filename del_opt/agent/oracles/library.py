"""The library's oracle: the routes of `regret_constant`, asked about the agent's estimate."""

from functools import lru_cache, partial

import numpy as np

from del_opt._support.arrays import Floats, choice
from del_opt.agent.estimation.knowledge import Knowledge
from del_opt.agent.estimation.samples import log_likelihoods
from del_opt.agent.oracles.protocol import AllocationOracle, Estimate
from del_opt.constants.routes import route_for
from del_opt.constants.routes.base import Route
from del_opt.constants.routes.standing import Standing
from del_opt.formulations.rounding import EstimateTolerances, Rounding
from del_opt.formulations.targets import Targets
from del_opt.model.mdp import MDP, require_mdp
from del_opt.solvers.backends import BACKENDS
from del_opt.structures.base import METHODS, Freedom, Structure, require_applies
from del_opt.structures.known import Unstructured


class Oracle(AllocationOracle):
    """The programme of `regret_constant`, asked about the agent's estimate.

    Args:
        structure: `Unstructured()` unless given.
        method: "exact", "envelope", or "pinsker" for the paper's F_un and F_lip. Without a closed form,
            "exact" fits the estimate to the structure and solves cone programmes, which is far slower.
        backend: how the LPs reach HiGHS: "highs", which is warm-started, "pyomo" or "cvxpy".
        known: for `KnownRewards`, `KnownTransitions` and `KnownSupport`, an MDP of which only that part is
            read. `simulate` takes it from the MDP that it runs.
    """

    def __init__(
        self,
        structure: Structure | None = None,
        method: str = "exact",
        backend: str = "highs",
        *,
        known: MDP | None = None,
    ) -> None:
        structure = Unstructured() if structure is None else structure
        require_applies(structure, choice(method, "method", METHODS), None)
        if known is not None:
            require_mdp(known)
        self.knowledge = Knowledge(structure, method, known)
        self.backend = choice(backend, "backend", BACKENDS)
        self._routes: dict[tuple[int, ...], Route] = {}

    def enough(self, estimate: Estimate) -> bool:
        """Whether N / γ_t is in F_Φ."""
        if estimate.undecided:
            return False
        return self._route(estimate).is_met(self._standing(estimate))

    def rates(self, estimate: Estimate) -> Floats | None:
        """The solution of P(δ_t, F_t) as (S, A), or None if F_t is empty."""
        if estimate.undecided:
            return None
        return self._route(estimate).rates_for(self._standing(estimate)).reshape(estimate.gaps.shape)

    def _route(self, estimate: Estimate) -> Route:
        shape = estimate.gaps.shape
        if shape not in self._routes:
            self._routes[shape] = route_for(self.knowledge.structure, self.knowledge.method, estimate.mdp)
        return self._routes[shape]

    def _standing(self, estimate: Estimate) -> Standing:
        return _standing_of(estimate, self.knowledge.structure.freedom, self.backend)

    def __repr__(self) -> str:
        return f"<Oracle: {self.knowledge.structure.name}, {self.knowledge.method}>"


@lru_cache(maxsize=1)  # `enough` and `rates` ask in turn
def _standing_of(estimate: Estimate, freedom: Freedom, backend: str) -> Standing:
    return Standing(
        targets=_targets_of(estimate, freedom),
        zeta=estimate.zeta,
        attained=estimate.attained.ravel(),
        paid=estimate.paid.ravel(),
        estimate=lambda: estimate.mdp,
        evidence_against=partial(_evidence_against, estimate),
        backend=backend,
        memory=estimate.memory,
    )


def _targets_of(estimate: Estimate, freedom: Freedom) -> Targets:
    """A gap of at most ζ is already confusing, so each target is lower by that."""
    span = estimate.span
    gaps = estimate.gaps.ravel()
    lifts = gaps - estimate.zeta
    return Targets(
        laws=estimate.model.laws(freedom),
        bias=estimate.bias,
        span=span,
        gaps=gaps,
        levels=estimate.values.ravel() + lifts,
        lifts=lifts,
        liftable=estimate.suboptimal,
        rounding=Rounding.uniform(EstimateTolerances.of(estimate.model.reward_model, span).room, len(gaps)),
    )


def _evidence_against(estimate: Estimate, models: list[MDP]) -> Floats:
    likelihoods = np.array([log_likelihoods(model, estimate.samples) for model in models])
    likeliest = likelihoods[likelihoods.sum(axis=1).argmax()]
    over_threshold = estimate.attained / np.maximum(estimate.samples.counts, 1)
    return (likeliest - likelihoods) @ over_threshold.ravel()
