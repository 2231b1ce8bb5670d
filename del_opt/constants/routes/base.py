"""What a route must answer: everything that depends on how K is found."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from del_opt._support.arrays import Floats
from del_opt.constants.bracket import Bracket
from del_opt.constants.claims import Claim, Kind, Status, kind_of
from del_opt.constants.engine.search import Options
from del_opt.constants.notes import stalled_doubts
from del_opt.constants.proofs.certificate import Certificate
from del_opt.constants.provers.weights import certificate_of
from del_opt.constants.routes.learner import LearnerState
from del_opt.divergences.witness import Witness
from del_opt.errors import MethodError
from del_opt.formulations.programme import LinearProgramme
from del_opt.formulations.question import Question
from del_opt.model.mdp import MDP
from del_opt.model.rewards import RewardModel
from del_opt.planning.diagnosis import partial_explanation
from del_opt.planning.planner import Plan
from del_opt.structures.base import Distances, Structure

LEARNER_ACCURACY = 0.02  # far below the noise in the rates of any estimate


class Information(NamedTuple):
    """Two ends for the least Σ η KL over the confusing MDPs that lift one pair."""

    pair: int
    least: float
    most: float


@dataclass(frozen=True, eq=False)
class Route(ABC):
    """One way to K for the MDPs of a structure.

    A new exact route gives `applies`, `solve`, `nearest` and `information`. With the cuts in its bracket it then has
    witnesses, certificates and an oracle for the agent. The other methods are there to refine those.
    """

    structure: Structure
    mdp: MDP
    """φ, or for a learner any estimate of it."""
    plan: Plan | None
    """None for a learner, and for rows that cover only single lifts, wherever optimal play goes."""
    method: str

    methods: ClassVar[tuple[str, ...]] = ("exact", "partial")
    """Those of `regret_constant` that it serves."""
    proves_lower: ClassVar[bool] = True
    fits_estimates: ClassVar[bool] = False
    """Whether its rows make sense only for an MDP in Φ, so that a learner must call `most_likely`."""

    @abstractmethod
    def applies(self) -> bool:
        """Whether this is the way for the structure and the MDP."""

    def require(self, reward_model: RewardModel) -> None:  # noqa: B027
        """Raise a `MethodError` for a reward model that the route cannot take."""

    # Solving.

    @abstractmethod
    def solve(self, question: Question, options: Options) -> Bracket:
        """Two ends for the programme's value, with the gaps taken as they are."""

    def with_gap_errors(self, found: Bracket) -> Bracket:
        """The ends that hold for any gaps within their errors."""
        return found.with_gap_errors()

    def bounds_from_above(self, question: Question) -> bool:
        """Whether feasible rates cost at least K. They do if the rows leave out no confusing MDP."""
        return bool(question.plan.recurrent.all())

    def claim(self, question: Question, found: Bracket) -> Claim:
        """What the bracket says about K."""
        if found.upper == np.inf:
            return Claim(found.lower, found.lower, np.inf, Kind.PARTIAL_BOUND, tuple(filter(None, [found.why])), ())
        proves_upper = self.bounds_from_above(question)
        closed = self.proves_lower and found.status is Status.SOLVED
        return Claim(
            value=found.upper,
            lower=found.lower if self.proves_lower else 0.0,
            upper=found.upper if proves_upper else np.inf,
            kind=kind_of(is_lower_bound=closed, is_upper_bound=proves_upper),
            remarks=() if proves_upper else (partial_explanation(question.mdp, question.plan),),
            doubts=stalled_doubts(found),
        )

    # The explicit models.

    def programme(self, question: Question) -> LinearProgramme:
        """The LP, if it can be written down before it is solved."""
        raise MethodError(
            f"the exact LP of {self.structure.name} is found by a search: use regret_constant(...).programme"
        )

    def cone_problem(self, question: Question) -> Any:
        """K as one CVXPY problem."""
        raise MethodError(f"{self.structure.name} has one cone programme for each pair: use nearest_model_programme")

    def require_nearest_programmes(self) -> None:  # noqa: B027
        """Raise a `MethodError` unless the nearest confusing MDP is the solution of a cone programme."""

    # Confusing MDPs.

    def nearest_after(self, found: Bracket, pair: int, rates: Floats) -> MDP | None:
        """`nearest`, for a route that needs what its solve found."""
        question = found.programme.question
        return self.nearest(question, question.checked_suboptimal(pair), rates)

    def nearest(self, question: Question, pair: int, rates: Floats) -> MDP | None:
        """The MDP in Φ with the least Σ rates·KL in which `pair` reaches its target. `rates` is flat over all pairs."""
        raise self._finds_no_models()

    def witnesses(self, found: Bracket, rows: list[int]) -> Sequence[Witness]:
        """The confusing MDP behind each of these rows of the bracket's programme."""
        if found.cuts is None:
            raise self._finds_no_models()
        return [found.cuts[row] for row in rows]

    # Evidence.

    def certificate(self, found: Bracket, witnesses: Sequence[Witness], upper: float) -> Certificate:
        """The evidence for the bracket, given its weighted witnesses and its proved upper end."""
        question = found.programme.question
        evidence = self.evidence(question, witnesses)
        return certificate_of(question, evidence, upper, found.programme.rates_table(found.rates))

    def evidence(self, question: Question, witnesses: Sequence[Witness]) -> Sequence[Witness]:
        """`witnesses` as a certificate needs them: strictly confusing."""
        return witnesses

    # A learner's questions.

    def most_likely(
        self, estimate: MDP, counts: Floats, log_likelihood: Callable[[MDP], float]
    ) -> tuple[Floats, Floats]:
        """The dense rows and the means of the member of Φ that fits the samples best. `counts` is flat and positive."""
        return estimate.dense_kernel(), estimate.rewards

    def information(self, question: Question, rates: Floats, tol: float) -> Iterable[Information]:
        """What `rates`, flat over all pairs, give against each lift. Lifts shown to get 1 − tol may be left out."""
        raise self._finds_no_models()

    def is_met(self, learner: LearnerState) -> bool:
        """Whether the rates that a learner has attained are feasible."""
        found = self.information(learner.question(self.structure), learner.attained, LEARNER_ACCURACY)
        return all(each.least >= 1 for each in found)

    def rates_for(self, learner: LearnerState) -> Floats:
        """The rates that a learner should reach, flat."""
        question = learner.question(self.structure)
        found = self.solve(question, Options(LEARNER_ACCURACY, learner.backend))
        if found.status is Status.INTERRUPTED:
            raise KeyboardInterrupt
        return found.programme.rates_table(found.rates).ravel()

    def topped_up(self, learner: LearnerState, flow: Floats) -> Floats:
        """The flat `flow` of the fitted member, raised if that fit overstates the evidence of the samples.

        The fit of a convex structure does not.
        """
        return flow

    @cached_property
    def distances(self) -> Distances | None:
        """The structure's ℓ, kept from one of a learner's questions to the next."""
        return self.structure.distances(self.mdp.n_states, self.mdp.n_actions)

    def _finds_no_models(self) -> MethodError:
        return MethodError(f"the method {self.method!r} finds no confusing models; use method='exact'")
