"""What a result says about θ."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from del_opt._support.cutoff import OutOfTime, optional
from del_opt.constants.separators.parameters.steps import Step
from del_opt.errors import SolverError
from del_opt.formulations.directions import Directions
from del_opt.formulations.question import Question
from del_opt.planning.evaluation import adjoint
from del_opt.structures.in_parameters import family_of, parametric_in

_BARELY = 1e-6
_RARE = 1e-6


def why_zero(question: Question, directions: Directions) -> tuple[str, ...]:
    why = (
        "K is 0 because optimal play identifies θ: no other member of the structure has the same laws at the pairs "
        "that optimal play uses, so a learner sees all that it needs while it exploits."
    )
    if directions.size:
        why = (
            f"K is 0 because optimal play identifies θ as far as it matters: it leaves θ {directions.size} free "
            "direction(s), but within the bounds none of them makes another policy better."
        )
    late = (
        f"Part of θ shows only at states where optimal play spends under {_RARE:g} of its steps, so a shorter run "
        "may pay far more than K says."
    )
    with suppress(SolverError, OutOfTime), optional():  # K stands without this remark.
        if _needs_rare_states(question, directions):
            return why, late
    return (why,)


def _needs_rare_states(question: Question, directions: Directions) -> bool:
    mdp = question.mdp
    if not question.plan.recurrent.any() or (question.plan.optimal.sum(axis=1) > 1)[question.plan.recurrent].any():
        return False
    played = np.arange(mdp.n_states) * mdp.n_actions + question.plan.policy
    visits = np.abs(adjoint(mdp.kernel[played], 1.0, np.zeros(mdp.n_states)))
    order = np.argsort(visits)
    is_common = np.ones(mdp.n_states, dtype=bool)
    is_common[order[np.cumsum(visits[order]) < _RARE]] = False
    if (is_common | ~question.plan.recurrent).all():
        return False
    kept = question.plan.optimal & is_common[:, None]
    family = family_of(question.structure, mdp)
    return Directions.of(mdp, question.structure, family, kept, np.zeros_like(is_common)).size > directions.size


def doubts_on(directions: Directions) -> tuple[str, ...]:
    if directions.firmness >= _BARELY:
        return ()
    return (
        "Optimal play only barely identifies θ: a large change of it moves the optimal pairs' laws by as little as "
        f"{directions.firmness:.2g}. K takes that as seen, which needs a very long run, and jumps if it is rounding.",
    )


def confirm_affine(question: Question, cuts: Iterable[object]) -> None:
    """The lower end rests on these θ, so `build` is asked for each."""
    structure = parametric_in(question.structure)
    if structure is not None and structure.affine:
        for cut in (each for each in cuts if isinstance(each, Step)):
            structure.confirm(question.mdp, cut.directions.family.theta_at(cut.step))
