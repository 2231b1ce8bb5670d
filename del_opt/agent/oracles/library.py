"""The library's oracle: any structure, by any method that applies to it."""

from del_opt._support.arrays import Floats, choice
from del_opt.agent.estimation.knowledge import Knowledge
from del_opt.agent.oracles.linear_rules import EnvelopeRule, PinskerRule, SeparateRule
from del_opt.agent.oracles.protocol import AllocationOracle, Estimate
from del_opt.model.mdp import MDP, require_mdp
from del_opt.solvers.backends import BACKENDS
from del_opt.structures.base import METHODS, Structure, require_applies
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
        self._rules: dict[tuple[int, ...], AllocationOracle] = {}

    def enough(self, estimate: Estimate) -> bool:
        return not estimate.undecided and self._rule(estimate).enough(estimate)

    def rates(self, estimate: Estimate) -> Floats | None:
        return None if estimate.undecided else self._rule(estimate).rates(estimate)

    def _rule(self, estimate: Estimate) -> AllocationOracle:
        if estimate.gaps.shape not in self._rules:
            self._rules[estimate.gaps.shape] = self._new_rule(estimate)
        return self._rules[estimate.gaps.shape]

    def _new_rule(self, estimate: Estimate) -> AllocationOracle:
        structure = self.knowledge.structure
        pinsker = self.knowledge.method == "pinsker"
        if self.knowledge.needs_member:
            from del_opt.agent.oracles.exact_rules import ConvexRule, FiniteRule

            members = structure.members(estimate.mdp)
            return ConvexRule(structure, self.backend) if members is None else FiniteRule(members, self.backend)
        distances = structure.distances(*estimate.gaps.shape)
        if distances is None:
            return SeparateRule(structure.freedom, pinsker, self.backend)
        if pinsker:
            return PinskerRule(distances, self.backend)
        # Tied pairs are at distance 0, where the envelope is exact.
        return EnvelopeRule(distances, structure.freedom, self.backend)

    def __repr__(self) -> str:
        return f"<Oracle: {self.knowledge.structure.name}, {self.knowledge.method}>"
