"""The regret constant K_Φ(φ) and the exploration rates η*.

Every uniformly good learner that knows φ to lie in Φ has liminf regret / log T ≥ K_Φ(φ), where

    K_Φ(φ) = min Σ η(x, a) δ(x, a)   subject to   Σ η(x, a) KL(x, a) ≥ 1 for every confusing ψ in Φ.

ψ is confusing when it equals φ on the optimal pairs and some other pair j passes its target:
r_ψ(j) + p_ψ(·|j)·h > g + h(x_j).
"""

import warnings
from dataclasses import replace
from time import monotonic

import numpy as np

from del_opt._support.arrays import choice, number, read_only
from del_opt.constants.bracket import Bracket
from del_opt.constants.result import Kind, RegretConstant, Status
from del_opt.constants.routes.finite import finite_bracket
from del_opt.constants.search.cutting_planes import CuttingPlanes
from del_opt.errors import DelOptWarning, MethodError, SolverError
from del_opt.formulations.programme import LinearProgramme
from del_opt.formulations.question import Question
from del_opt.formulations.relaxations import envelope_programme, pinsker_programme, split_programme
from del_opt.model.mdp import MDP
from del_opt.planning.diagnosis import Case, diagnosis_of
from del_opt.planning.ties import ordinary_spread
from del_opt.solvers.backends import BACKENDS
from del_opt.structures.base import Structure

_PROGRAMMES = {"exact": split_programme, "envelope": envelope_programme, "pinsker": pinsker_programme}
_NEAR_TIE = 1e-6  # of the rewards' size


def regret_constant(
    mdp: MDP,
    structure: Structure | None = None,
    method: str = "exact",
    *,
    tol: float = 1e-4,
    time_limit: float | None = None,
    backend: str = "highs",
    tie_tol: float | None = None,
    progress: bool | None = None,
) -> RegretConstant:
    """How much regret, times log T, any learner that knows `structure` must pay on `mdp`.

    Args:
        structure: `Unstructured()` unless given.
        method: "exact" brackets K_Φ. "envelope" and "pinsker" (the paper's F_un and F_lip) are faster
            LPs whose values are upper estimates of K_Φ, and not lower bounds on regret.
        tol: the exact method's search stops when upper − lower ≤ tol · lower.
        time_limit: seconds after which that search returns the bracket that it has, as it does on Ctrl-C.
        backend: how the LPs reach HiGHS: "highs", "pyomo" or "cvxpy".
        tie_tol: gaps at or below this are ties; see `plan`.
        progress: whether to show the search's progress; by default, if it is long and on a terminal.

    With one state, it is the Lai–Robbins constant, here 0.4 / kl(0.5, 0.9):

    >>> k = regret_constant(MDP([[[1.0], [1.0]]], [[0.9, 0.5]]))
    >>> round(k.value, 6), k.rates.round(4).tolist(), str(k.kind)
    (0.783046, [[inf, 1.9576]], 'exact')
    """
    deadline = np.inf if time_limit is None else monotonic() + number(time_limit, "time_limit", least=0)
    tol = number(tol, "tol", above=0)
    backend = choice(backend, "backend", BACKENDS)
    question = Question.checked(mdp, structure, method, tie_tol)
    if method != "exact" or question.structure.splits:
        found = Bracket.of(_PROGRAMMES[method](question), backend)
    elif (members := question.structure.members(mdp)) is not None:
        found = finite_bracket(question, members, backend)
    else:
        found = CuttingPlanes(question, tol, deadline, backend).run(progress)
    return _result(question, method, _with_rounding(found, method, tol))


def linear_programme(
    mdp: MDP, structure: Structure | None = None, method: str = "exact", *, tie_tol: float | None = None
) -> LinearProgramme:
    """The LP behind `regret_constant`, unsolved, to inspect, extend or write to a file."""
    question = Question.checked(mdp, structure, method, tie_tol)
    if method == "exact" and not question.structure.splits:
        raise MethodError(
            f"the exact LP of {question.structure.name} is found by a search: use regret_constant(...).programme"
        )
    return _PROGRAMMES[method](question)


def _with_rounding(found: Bracket, method: str, tol: float) -> Bracket:
    """The bracket with the gaps' own rounding in it, which near-ties can make wider than `tol`."""
    widened = found.with_gap_errors()
    if not np.isfinite(widened.upper):
        raise SolverError("K is beyond the range of double precision; check the units of the rewards and their model")
    width = widened.upper - widened.lower
    added = width - (found.upper - found.lower)
    missed = width > tol * widened.lower and added > max(tol / 100, _NEAR_TIE) * widened.lower
    if method == "exact" and found.status is Status.SOLVED and missed:
        why = "The gaps that matter are too near their own rounding; if they are ties, set `tie_tol` above them."
        return replace(widened, status=Status.STALLED, why=why)
    return widened


def _result(question: Question, method: str, found: Bracket) -> RegretConstant:
    diagnosis = diagnosis_of(question.mdp, question.plan)
    whole = diagnosis.case is Case.ALL_RECURRENT
    closed = method == "exact" and found.status is Status.SOLVED
    kind = (Kind.EXACT if closed else Kind.UPPER_ESTIMATE) if whole else Kind.PARTIAL_BOUND if closed else Kind.UNPROVED
    remarks = [*([] if whole else [diagnosis.explanation]), *_tie_notes(question), *_range_notes(question, found)]
    doubts = _doubts(question, found)
    for doubt in doubts:
        warnings.warn(doubt, DelOptWarning, stacklevel=3)
    return RegretConstant(
        value=found.upper,
        lower=found.lower if method == "exact" else 0.0,
        upper=found.upper if whole else np.inf,
        kind=kind,
        status=found.status,
        method=method,
        rates=read_only(question.rates_table(found.rates)),
        diagnosis=diagnosis,
        notes=(*question.mdp.notes, *remarks, *doubts),
        programme=found.programme,
        row_duals=read_only(found.duals),
        cuts=found.cuts,
    )


def _tie_notes(question: Question) -> list[str]:
    solved = question.plan
    if solved.largest_tie <= 1e-13 * (abs(solved.gain) + question.mdp.reward_scale):
        return []
    return [f"Gaps of up to {solved.largest_tie:.3g} were taken as ties; `tie_tol` decides that."]


def _range_notes(question: Question, found: Bracket) -> list[str]:
    """K = 0 is a valid answer, but one that a range chosen to just hold the rewards gives by accident."""
    if found.upper != 0 or not question.structure.freedom.rewards:
        return []
    mdp = question.mdp
    model = question.mdp.reward_model
    at_the_top = mdp.rewards[mdp.available].max() >= model.high - question.plan.rounding
    all_blocked = len(question.liftable) and np.isinf(question.own_lifts.cost).all()
    if not (at_the_top and all_blocked):
        return []
    return [
        f"K is 0 because the best reward is at the top of the declared range [{model.low:g}, {model.high:g}]: "
        "a learner that sees it knows that no action can do better. If rewards could be higher, declare a wider range."
    ]


def _doubts(question: Question, found: Bracket) -> list[str]:
    doubts = []
    mdp = question.mdp
    gaps = question.gaps[question.suboptimal]
    solved = question.plan
    if not found.upper:
        return []
    spread = ordinary_spread(mdp, solved.gain, solved.policy, solved.recurrent)
    # Printed probabilities that had to be rescaled may hide ties far above the tolerance.
    near = max(_NEAR_TIE, mdp.row_error) * (spread + np.ptp(solved.heights[solved.recurrent]) * (mdp.row_error > 0))
    regrets = np.where(gaps <= np.maximum(near, 100 * solved.roundings[solved.suboptimal]), found.rates * gaps, 0)
    if regrets.sum() > found.upper / 2:
        worst = regrets.argmax()
        doubts.append(
            f"Near-ties make up {regrets.sum() / found.upper:.0%} of the value: "
            f"{mdp.pair_name(question.suboptimal[worst])} has a gap of only {gaps[worst]:.3g}. "
            "If it is a tie that rounding broke, set `tie_tol` above that gap."
        )
    if found.status is Status.STALLED:
        doubts.append(f"The bracket [{found.lower:.7g}, {found.upper:.7g}] holds, but stalled above `tol`. {found.why}")
    return doubts
