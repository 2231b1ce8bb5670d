"""The tolerances by which a certificate is judged. It states them itself, so they are limited, and reported."""

from dataclasses import replace
from math import isclose
from typing import NamedTuple

import numpy as np

from del_opt.constants.certificate import Certificate
from del_opt.episodic.reduction import posed
from del_opt.errors import GainError, SolverError, StructureError
from del_opt.formulations.question import Question
from del_opt.model.mdp import MDP
from del_opt.model.validation import FLOAT32, FLOAT64
from del_opt.planning.planner import plan
from del_opt.structures.base import Structure

_COARSEST = 1e-3  # float16 is just finer
_WIDEST_TIE = 3 * _COARSEST  # of the rewards' spread: what rounding that coarse can make of a tie
_REMEDY = "if you accept its tolerances, pass trust_tolerances=True or --trust-tolerances"


class Terms(NamedTuple):
    question: Question
    conditions: tuple[str, ...]
    """What the question takes on the certificate's word."""
    refusals: tuple[str, ...]
    remedies: tuple[str, ...]
    """What to add to a verdict that is negative."""


def terms_of(certificate: Certificate, structure: Structure, trusted: bool) -> Terms:
    if certificate.problem is not None:
        loop, structure = posed(certificate.problem, structure)
        if loop != certificate.mdp:
            raise StructureError("its MDP is not the loop of its episodic problem")
    stated = certificate.mdp.precision
    mdp = certificate.mdp if trusted or stated <= _COARSEST else certificate.mdp.replace(precision=_COARSEST)
    question = Question.checked(mdp, structure, "exact", None)
    # One number stands for the default, in which each pair has its own tolerance.
    if not isclose(certificate.tie_tol, question.plan.tie_tol, rel_tol=1e-3):
        question = question.with_ties_up_to(certificate.tie_tol)
    if not trusted and mdp.precision > FLOAT32:
        # A coarse precision may explain a tie, which is reported. It may not hide a pair's room to pass its target.
        roundings = question.plan.roundings * FLOAT32 / mdp.precision
        question = replace(question, plan=replace(question.plan, roundings=roundings))
    if certificate.flow is None:
        question = question.within_reach
    conditions = []
    refusals = []
    remedies = []
    if mdp.precision > FLOAT64:
        conditions.append(f"with the numbers taken to have a precision of only {mdp.precision:.2g}")
    if tie := _largest_chosen_tie(question):
        conditions.append(f"with gaps of up to {tie:.3g} taken as ties")
    if not (trusted or tie <= _widest_tie(mdp)):
        refusals.append(f"it takes a gap of {tie:.3g} for a tie, which is more than rounding explains")
    if mdp.precision < stated:
        remedies.append(f"its precision of {stated:.3g} was read as {_COARSEST:g}; {_REMEDY}")
    elif refusals or (mdp.precision > FLOAT32 and not trusted):
        remedies.append(_REMEDY)
    return Terms(question, tuple(conditions), tuple(refusals), tuple(remedies))


def _widest_tie(mdp: MDP) -> float:
    """Where all rewards are nearly equal, single precision may still explain their spread."""
    spread = np.ptp(mdp.rewards[mdp.available])
    return _WIDEST_TIE * float(np.clip(spread, _WIDEST_TIE * mdp.reward_scale, mdp.reward_scale))


def _largest_chosen_tie(question: Question) -> float:
    """The largest gap that is a tie here, and not by the default tolerances of float64; 0 if there is none."""
    mdp = question.mdp
    if not question.plan.largest_tie or (mdp.precision <= FLOAT64 and question.plan.tie_tol <= question.plan.rounding):
        return 0.0
    try:
        strict = plan(mdp.replace(precision=FLOAT64))
    except (GainError, SolverError):  # Even the gains are equal only at the stated precision.
        return question.plan.largest_tie
    return float(strict.gaps.max(initial=0, where=question.plan.optimal))
