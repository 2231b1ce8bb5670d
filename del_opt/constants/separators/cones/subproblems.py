"""The subproblems of a question, each with the solver that suits its structure."""

from functools import cache

import numpy as np

from del_opt._support.arrays import Floats, Ints
from del_opt._support.budget import UNLIMITED, Budget
from del_opt.constants.separators.cones.nearby import NearbySubproblem
from del_opt.constants.separators.cones.subproblem import Nearest, Subproblem
from del_opt.divergences.witness import Witness
from del_opt.errors import LimitError, SolverError
from del_opt.formulations.cones.alternatives import Alternatives
from del_opt.formulations.cones.surroundings import Surroundings
from del_opt.formulations.envelope import envelope_rows
from del_opt.formulations.question import Question
from del_opt.structures.lipschitz_nearby import has_only_edges
from del_opt.structures.region import Region

AnySubproblem = Subproblem | NearbySubproblem


def subproblems_of(
    question: Question, pairs: Ints, budget: Budget = UNLIMITED, *, for_slopes: bool = False
) -> list[AnySubproblem]:
    """One for each of `pairs` and each convex part of Φ. The pairs must be able to pass their targets alone.

    Once it must stop, a pair gets one for the constraints that all parts share, whose lower estimates hold for each.
    """
    if not len(pairs):
        return []
    if not has_only_edges(question.structure, question.mdp):
        space = Alternatives(question.mdp, question.structure, question.gaps == 0)
        shared = [Region.everything(question.mdp)]
        return [
            Subproblem(question, space, int(pair), branch)
            for pair in pairs
            for branch in (shared if budget.is_spent else space.branches(pair))
        ]

    @cache
    def alternatives() -> Alternatives | None:
        try:
            return Alternatives(question.mdp, question.structure, question.gaps == 0)
        except LimitError:
            return None

    def general(pair: int) -> Subproblem | None:
        space = alternatives()
        return None if space is None else Subproblem(question, space, pair, space.branches(pair)[0])

    surroundings = Surroundings(question)
    return [NearbySubproblem(surroundings, int(pair), general, for_slopes) for pair in pairs]


def positive_weights(question: Question, rates: Floats, floor: float) -> Floats:
    """The suboptimal pairs' rates, flat, and raised where needed by a share `floor` of their cost.

    A pair of rate 0 would move for free, and the solver would leave it anywhere.
    """
    weights = np.ones(len(question.gaps))
    costs = question.gaps[question.suboptimal]
    weights[question.suboptimal] = np.maximum(rates, floor * (costs @ rates or 1) / max(1, len(costs)) / costs)
    return weights


def nearest_witness(question: Question, pair: int, rates: Floats, tol: float) -> Witness | None:
    """The confusing MDP with the least Σ rates·KL that lifts `pair`, to `tol`, over all parts of Φ."""
    lifted, envelope = envelope_rows(question)
    if pair not in lifted:
        return None
    # The envelope's estimate shows the size of the answer.
    size = (envelope @ positive_weights(question, rates, 0.01)[question.suboptimal])[lifted == pair][0]
    weights = positive_weights(question, rates, tol / 100) / size
    found = [Nearest(np.inf), *(each.solve(weights, tol) for each in subproblems_of(question, np.array([pair])))]
    lower = min(each.lower for each in found)
    best = min(found, key=lambda each: each.upper)
    if lower < np.inf and not best.upper - lower <= 10 * tol * max(1, lower):
        raise SolverError(
            f"the nearest confusing model of {question.mdp.pair_name(pair)} was not found: its divergence is only "
            f"known to lie in [{lower * size:.7g}, {best.upper * size:.7g}]"
        )
    return best.witness
