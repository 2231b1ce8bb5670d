"""The regret constant K_Φ(φ) and the exploration rates η*.

Every uniformly good learner that knows φ to lie in Φ has liminf regret / log T ≥ K_Φ(φ), where

    K_Φ(φ) = min Σ η(x, a) δ(x, a)   subject to   Σ η(x, a) KL(x, a) ≥ 1 for every confusing ψ in Φ.

ψ is confusing when it equals φ on the optimal pairs and some other pair j passes its target:
r_ψ(j) + p_ψ(·|j)·h > g + h(x_j). That is so if optimal play reaches every state. Otherwise η must also be a flow,
and ψ may change a whole route; `routes/communicating.py` has that case.
"""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from del_opt._support.arrays import choice, number, read_only
from del_opt._support.budget import OVERTIME, Budget
from del_opt._support.cutoff import OutOfTime
from del_opt.constants.bracket import Bracket
from del_opt.constants.claims import Claim, Kind, Status
from del_opt.constants.engine.search import Options, require_function
from del_opt.constants.notes import NEAR_TIE, doubts_about, remarks_on, under_constraints
from del_opt.constants.onset import doubts_on_rare_states
from del_opt.constants.result import RegretConstant
from del_opt.constants.routes import route_of
from del_opt.constants.routes.base import Route
from del_opt.constants.unplanned import NOTE, Unplanned
from del_opt.episodic import Episodic, posed
from del_opt.episodic.wording import remarks_on_problem
from del_opt.errors import DelOptWarning, SolverError
from del_opt.formulations.backends import BACKENDS
from del_opt.formulations.programme import LinearProgramme
from del_opt.formulations.question import Question
from del_opt.model.mdp import MDP
from del_opt.planning.diagnosis import diagnosis_of
from del_opt.planning.planner import plan
from del_opt.structures.base import Structure
from del_opt.structures.subclasses import in_full


def regret_constant(
    mdp: MDP | Episodic,
    structure: Structure | None = None,
    method: str = "exact",
    *,
    tol: float = 1e-4,
    time_limit: float | None = None,
    backend: str = "highs",
    tie_tol: float | None = None,
    progress: bool | None = None,
    constraints: Callable[[Any], Any] | None = None,
) -> RegretConstant:
    """How much regret, times log T, any learner that knows `structure` must pay on `mdp`.

    Returns a `RegretConstant` for the paper's lower bound: K_Φ(φ) = min Σ η δ, subject to Σ η KL ≥ 1 for every
    confusing ψ in Φ. It has the value, the rates η*, and two proved ends.

    Args:
        mdp: an `MDP`, or an `Episodic`, whose result is on its `loop`.
        structure: `Unstructured()` unless given. That of an `Episodic` is stated on its base MDP.
        method: "exact" brackets K_Φ. "envelope" and "pinsker" (the paper's F_un and F_lip) are faster
            LPs whose values are upper estimates of K_Φ, and not lower bounds on regret.
            "partial" is the fast bound from the states that optimal play returns to; if that is all, it is K_Φ.
        tol: the exact method's search stops when upper − lower ≤ tol · lower.
        time_limit: seconds after which it returns the bracket that it has, as that search does on Ctrl-C.
            They include the set-up, so on a large MDP a short limit may prove only 0 ≤ K.
            Where optimal play leaves some states behind, it also replaces the search's fixed options.
        backend: the view of the model that is handed to HiGHS: "highs", "pyomo" or "cvxpy".
        tie_tol: gaps at or below this are ties; see `plan`.
        progress: whether to show the search's progress; by default, if it is long and on a terminal.
        constraints: a function that takes the Pyomo master and returns linear rows in `model.rate[state, action]`,
            as a list or a dict by name. The result is then the least cost under those rows, and is not K. Its
            `constraint_duals` are theirs. If no rates meet them, it raises an `InfeasibleError`.

    With one state, it is the Lai–Robbins constant, here 0.4 / kl(0.5, 0.9):

    >>> k = regret_constant(MDP([[[1.0], [1.0]]], [[0.9, 0.5]]))
    >>> round(k.value, 6), k.rates.round(4).tolist(), str(k.kind)
    (0.783046, [[inf, 1.9576]], 'exact')

    With a floor of 5 on the second arm, the cost is 5 × 0.4, and each unit of the floor adds that arm's gap:

    >>> k = regret_constant(k.mdp, constraints=lambda model: {"floor": model.rate[0, 1] >= 5})
    >>> round(k.value, 6), round(k.constraint_duals["floor"], 6), str(k.kind)
    (2.0, 0.4, 'constrained')
    """
    budget = Budget.of_seconds(np.inf if time_limit is None else number(time_limit, "time_limit", least=0))
    options = Options(number(tol, "tol", above=0), choice(backend, "backend", BACKENDS), budget, progress, constraints)
    require_function(constraints)
    try:
        if isinstance(mdp, Episodic):
            with budget.for_size((mdp.horizon or 1) * mdp.mdp.kernel.nnz).enforced():
                _ = mdp.loop
        loop, known = posed(mdp, structure)
        writing_up = min(1e-6 * loop.available.size, 0.8 * OVERTIME)  # seconds that a large result takes
        budget = replace(budget.for_size(loop.kernel.nnz), cutoff=budget.cutoff - writing_up)
        with budget.enforced():
            question = Question.checked(loop, known, method, tie_tol)
            route = route_of(question, method)
    except OutOfTime:
        return Unplanned.of(method, partial(_planned_only, mdp, structure, method, tie_tol))
    return solved_by(route, question, options._replace(budget=budget))


def solved_by(route: Route, question: Question, options: Options) -> RegretConstant:
    route.require(question.mdp.reward_model)
    with options.budget.lenient():
        try:
            found = route.solve(question, options)
        except OutOfTime:
            return _nothing_found(question, route.method)
        found = _with_rounding(route, found, options.tol)
        claim = route.claim(question, found)
        if found.programme.constraints is not None:
            claim = under_constraints(claim, found)
        return _result(question, route.method, claim, found, route)


def _planned_only(
    mdp: MDP | Episodic, structure: Structure | None, method: str, tie_tol: float | None
) -> RegretConstant:
    """0 ≤ K holds in any structure, so the test of membership, which may be what took so long, is left out."""
    loop, known = posed(mdp, structure)
    return _nothing_found(Question(loop, in_full(known), plan(loop, tie_tol=tie_tol), known), method)


def _nothing_found(question: Question, method: str) -> RegretConstant:
    """0 ≤ K, from a programme with no rows."""
    programme = LinearProgramme.of(question, sparse.csr_array((0, len(question.suboptimal))), np.zeros(0, int))
    rates = np.zeros(len(programme.columns))
    found = Bracket(0.0, np.inf, rates, programme, np.zeros(0), (), Status.TIME_LIMIT, NOTE)
    return _result(question, method, Claim(0.0, 0.0, np.inf, Kind.PARTIAL_BOUND, (NOTE,), ()), found, None)


def _with_rounding(route: Route, found: Bracket, tol: float) -> Bracket:
    """The bracket with the gaps' own rounding in it, which near-ties can make wider than `tol`."""
    widened = route.with_gap_errors(found)
    if widened is found:  # The route has allowed for it already.
        return found
    if not np.isfinite(widened.upper) and (found.upper < np.inf or found.status is Status.SOLVED):
        raise SolverError("K is beyond the range of double precision; check the units of the rewards and their model")
    width = widened.upper - widened.lower
    added = width - (found.upper - found.lower)
    missed = width > tol * widened.lower and added > max(tol / 100, NEAR_TIE) * widened.lower
    if route.proves_lower and found.status is Status.SOLVED and missed:
        why = "The gaps that matter are too near their own rounding; if they are ties, set `tie_tol` above them."
        return replace(widened, status=Status.STALLED, why=why)
    return widened


def _result(question: Question, method: str, claim: Claim, found: Bracket, route: Route | None) -> RegretConstant:
    on_rare_states = doubts_on_rare_states(question, found, is_relaxed=route is not None and not route.proves_lower)
    doubts = (*doubts_about(question, found), *claim.doubts, *on_rare_states)
    for doubt in doubts:
        warnings.warn(doubt, DelOptWarning, stacklevel=4)
    return RegretConstant(
        value=claim.value,
        lower=claim.lower,
        upper=claim.upper,
        kind=claim.kind,
        status=found.status,
        method=method,
        rates=read_only(found.programme.rates_table(found.rates)),
        diagnosis=diagnosis_of(question.mdp, question.plan),
        notes=(
            *question.mdp.notes,
            *remarks_on_problem(question.stated),
            *claim.remarks,
            *remarks_on(question, found),
            *doubts,
        ),
        programme=found.programme,
        row_duals=read_only(found.duals),
        cuts=found.cuts,
        _found=None if route is None else (route, found),
    )
