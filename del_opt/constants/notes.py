"""What a reader of a result should know: remarks on its question, and doubts that are also warnings."""

import numpy as np

from del_opt.constants.bracket import Bracket
from del_opt.constants.claims import Claim, Kind, Status
from del_opt.constants.figures import outwards
from del_opt.formulations.question import Question
from del_opt.planning.ties import ordinary_spread

NEAR_TIE = 1e-6  # of the rewards' size


def remarks_on(question: Question, found: Bracket) -> list[str]:
    return [*_on_ties(question), *_on_the_range(question, found)]


def doubts_about(question: Question, found: Bracket) -> list[str]:
    return _on_near_ties(question, found) if 0 < found.upper < np.inf else []


def under_constraints(claim: Claim, found: Bracket) -> Claim:
    """What a route claims of K holds for the value under a user's constraints."""
    remarks = list(claim.remarks)
    if claim.kind is Kind.UPPER_ESTIMATE and found.status is Status.SOLVED:
        remarks.append("The value is only an upper estimate of the least cost under the constraints.")
    if found.upper == np.inf and found.status is not Status.INTERRUPTED:
        remarks.append("No rates were proved to give enough information under the constraints. They may be infeasible.")
    return claim._replace(kind=Kind.CONSTRAINED, remarks=tuple(remarks))


def stalled_doubts(found: Bracket) -> tuple[str, ...]:
    if found.status is not Status.STALLED or not found.upper:
        return ()
    bracket = outwards(found.lower, found.upper, is_k=found.programme.constraints is None)
    return (f"The bracket {bracket} holds, but stalled above `tol`. {found.why}",)


def _on_ties(question: Question) -> list[str]:
    solved = question.plan
    if solved.largest_tie <= 1e-13 * (abs(solved.gain) + question.mdp.reward_scale):
        return []
    return [f"Gaps of up to {solved.largest_tie:.3g} were taken as ties; `tie_tol` decides that."]


def _on_the_range(question: Question, found: Bracket) -> list[str]:
    """K = 0 is a valid answer, but one that a range chosen to just hold the rewards gives by accident."""
    if found.upper != 0 or not question.structure.freedom.rewards or not len(question.liftable):
        return []
    mdp = question.mdp
    model = mdp.reward_model
    at_the_top = mdp.rewards[mdp.available].max() >= model.high - question.plan.rounding
    if not (at_the_top and np.isinf(question.targets.own_lifts.cost).all()):
        return []
    return [
        f"K is 0 because the best reward is at the top of the declared range [{model.low:g}, {model.high:g}]: "
        "a learner that sees it knows that no action can do better. If rewards could be higher, declare a wider range."
    ]


def _on_near_ties(question: Question, found: Bracket) -> list[str]:
    mdp = question.mdp
    solved = question.plan
    played = solved.recurrent if solved.recurrent.any() else ~solved.recurrent
    size = ordinary_spread(mdp, solved.gain, solved.policy, played)
    if mdp.row_error > 0:  # Printed probabilities that had to be rescaled may hide ties far above the tolerance.
        size += np.ptp(solved.heights[played])

    pairs = found.programme.columns
    gaps = question.gaps[pairs]
    is_near = gaps <= np.maximum(max(NEAR_TIE, mdp.row_error) * size, 100 * question.rounding.of_values[pairs])
    regrets = np.where(is_near, found.rates * gaps, 0)
    if not regrets.sum() > found.upper / 2:
        return []
    worst = regrets.argmax()
    return [
        f"Near-ties make up {regrets.sum() / found.upper:.0%} of the value: "
        f"{mdp.pair_name(pairs[worst])} has a gap of only {gaps[worst]:.3g}. "
        "If it is a tie that rounding broke, set `tie_tol` above that gap."
    ]
