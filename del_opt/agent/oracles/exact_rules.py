"""The exact feasible sets of structures with no closed form. The estimate is the most likely member of Φ."""

import numpy as np

from del_opt._support.arrays import Floats, Ints
from del_opt.agent.estimation.knowledge import log_likelihoods
from del_opt.agent.oracles.linear_rules import cheapest_top_up, own_divergences, room_tol
from del_opt.agent.oracles.protocol import AllocationOracle, Estimate
from del_opt.constants.result import Status
from del_opt.constants.search.cutting_planes import CuttingPlanes
from del_opt.constants.search.subproblem import subproblems_of
from del_opt.divergences.k_inf import pair_divergences
from del_opt.formulations.question import Question
from del_opt.formulations.relaxations import envelope_rows
from del_opt.model.mdp import MDP
from del_opt.planning.planner import Plan
from del_opt.structures.base import Structure

_ACCURACY = 0.02  # far below the noise in the rates of any estimate
_LEAST_RATE = 1e-4  # the cone programmes need positive weights
_MOST_DIVERGENCE = 10.0  # in place of inf: a sample that can refute a model may still fail to


class ConvexRule(AllocationOracle):
    """A convex structure or a union of them: a cone programme tests each row, and cutting planes find the rates."""

    def __init__(self, structure: Structure, backend: str) -> None:
        self.structure = structure
        self.backend = backend

    def _question(self, estimate: Estimate) -> Question:
        gaps = np.where(estimate.gaps > 0, estimate.gaps - estimate.zeta, 0)
        tol = 1e3 * room_tol(estimate)
        solved = Plan(
            gain=float(np.mean(estimate.values[np.arange(len(gaps)), gaps.argmin(axis=1)] - estimate.bias)),
            bias=estimate.bias,
            gaps=gaps,
            policy=gaps.argmin(axis=1),
            residual=0.0,
            tie_tol=tol,
            rounding=tol,
            largest_tie=0.0,
            recurrent=np.ones(len(gaps), dtype=bool),
            optimal_classes=1,
        )
        return Question(estimate.mdp, self.structure, solved)

    def enough(self, estimate: Estimate) -> bool:
        attained = estimate.attained.ravel()
        pairs = estimate.suboptimal
        if (attained[pairs] >= 1 / own_divergences(estimate, self.structure.freedom)).all():
            return True
        question = self._question(estimate)
        lifted, envelope = envelope_rows(question)
        evidence = envelope @ attained[pairs]
        weakest_first = lifted[np.argsort(evidence)[: np.count_nonzero(evidence < 1)]]
        weights = np.maximum(attained, _LEAST_RATE)
        return all(
            each.solve(weights, _ACCURACY, enough=1.0).lower >= 1 for each in subproblems_of(question, weakest_first)
        )

    def rates(self, estimate: Estimate) -> Floats:
        question = self._question(estimate)
        found = CuttingPlanes(question, _ACCURACY, np.inf, self.backend).run(False)
        if found.status is Status.INTERRUPTED:
            raise KeyboardInterrupt
        return question.rates_table(found.rates)


class FiniteRule(AllocationOracle):
    """A list of models: one row for each member in which a suboptimal pair is at least as good as an optimal one.

    The evidence against a member is the log-likelihood ratio that the samples really gave, and not its mean.
    """

    def __init__(self, members: list[MDP], backend: str) -> None:
        self.members = members
        self.backend = backend

    def _shortfalls(self, estimate: Estimate) -> tuple[Ints, Floats]:
        """The confusing members that are not yet ruled out, and the evidence that each lacks."""
        likelihoods = np.array([log_likelihoods(member, estimate.samples) for member in self.members])
        weights = (estimate.attained / np.maximum(estimate.samples.counts, 1)).ravel()
        lacking = 1 - (likelihoods[likelihoods.sum(axis=1).argmax()] - likelihoods) @ weights
        short = np.flatnonzero((lacking > 0) & [self._confuses(member, estimate) for member in self.members])
        return short, lacking[short]

    def _confuses(self, member: MDP, estimate: Estimate) -> bool:
        values = member.rewards + (member.kernel @ estimate.bias).reshape(member.rewards.shape)
        targets = values.min(axis=1, where=estimate.gaps == 0, initial=np.inf, keepdims=True) - estimate.zeta
        return bool((values > targets + room_tol(estimate)).ravel()[estimate.suboptimal].any())

    def enough(self, estimate: Estimate) -> bool:
        return not len(self._shortfalls(estimate)[0])

    def rates(self, estimate: Estimate) -> Floats:
        short, lacking = self._shortfalls(estimate)
        model = estimate.model
        weights = np.zeros((len(short), estimate.gaps.size))
        for row, member in enumerate(self.members[number] for number in short):
            old = (model.transitions, model.rewards.ravel())
            new = (member.dense_kernel(), member.rewards.ravel())
            weights[row] = np.fmin(pair_divergences(model.reward_model, *old, *new), _MOST_DIVERGENCE)
        weights[weights < 1e-12] = 0
        return estimate.attained + cheapest_top_up(estimate, weights, lacking, short, self.backend)
