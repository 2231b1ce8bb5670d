"""The tolerances by which a certificate is judged. It states them itself, so they are limited, and reported."""

from dataclasses import replace
from math import isclose
from typing import NamedTuple

import numpy as np

from del_opt.constants.proofs.certificate import Certificate
from del_opt.constants.proofs.setting import Setting, bellman_flaws
from del_opt.episodic.reduction import posed
from del_opt.errors import GainError, SolverError, StructureError
from del_opt.model.mdp import MDP
from del_opt.model.validation import FLOAT32, FLOAT64
from del_opt.planning.planner import Plan, plan
from del_opt.structures.base import Structure, require_applies
from del_opt.structures.in_parameters import has_spans, with_spans_identified
from del_opt.structures.subclasses import in_full
from del_opt.structures.support import Avoiding

COARSEST = 1e-3  # float16 is just finer
_WIDEST_TIE = 3 * COARSEST  # of the rewards' spread: what rounding that coarse can make of a tie
_REMEDY = "if you accept its tolerances, pass trust_tolerances=True or --trust-tolerances"


class Terms(NamedTuple):
    setting: Setting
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
    mdp = certificate.mdp if trusted or stated <= COARSEST else certificate.mdp.replace(precision=COARSEST)
    whole = in_full(structure)
    require_applies(whole, "exact", mdp.reward_model)
    whole.check(mdp)
    solved = plan(mdp)
    # One number stands for the default, in which each pair has its own tolerance.
    if not isclose(certificate.tie_tol, solved.tie_tol, rel_tol=1e-3):
        solved = plan(mdp, tie_tol=certificate.tie_tol)
    refusals = [*bellman_flaws(mdp, solved), *_range_flaws(mdp, solved)]
    if not trusted and mdp.precision > FLOAT32:
        # A coarse precision may explain a tie, which is reported. It may not hide a pair's room to pass its target.
        solved = replace(solved, roundings=solved.roundings * FLOAT32 / mdp.precision)
    setting = _simplest(Setting(mdp, whole, solved), has_flows=certificate.flow is not None)
    conditions = []
    remedies = []
    if mdp.precision > FLOAT64:
        conditions.append(f"with the numbers taken to have a precision of only {mdp.precision:.2g}")
    if tie := _largest_chosen_tie(setting):
        conditions.append(f"with gaps of up to {tie:.3g} taken as ties")
    if not (trusted or tie <= _widest_tie(mdp)):
        refusals.append(f"it takes a gap of {tie:.3g} for a tie, which is more than rounding explains")
    if mdp.precision < stated:
        remedies.append(f"its precision of {stated:.3g} was read as {COARSEST:g}; {_REMEDY}")
    elif not trusted and (tie > _widest_tie(mdp) or mdp.precision > FLOAT32):
        remedies.append(_REMEDY)
    return Terms(setting, tuple(conditions), tuple(refusals), tuple(remedies))


def _widest_tie(mdp: MDP) -> float:
    """Where all rewards are nearly equal, single precision may still explain their spread."""
    spread = np.ptp(mdp.rewards[mdp.available])
    return _WIDEST_TIE * float(np.clip(spread, _WIDEST_TIE * mdp.reward_scale, mdp.reward_scale))


def _largest_chosen_tie(setting: Setting) -> float:
    """The largest gap that is a tie here, and not by the default tolerances of float64; 0 if there is none."""
    mdp = setting.mdp
    if not setting.plan.largest_tie or (mdp.precision <= FLOAT64 and setting.plan.tie_tol <= setting.plan.rounding):
        return 0.0
    try:
        strict = plan(mdp.replace(precision=FLOAT64))
    except (GainError, SolverError):  # Even the gains are equal only at the stated precision.
        return setting.plan.largest_tie
    return float(strict.gaps.max(initial=0, where=setting.plan.optimal))


def _simplest(setting: Setting, has_flows: bool) -> Setting:
    """The structure with the same confusing MDPs, written so that the checks see all that is known."""
    mdp = setting.mdp
    structure = setting.structure
    homes = setting.homes
    # In an MDP that falls into parts, no learner sees all kept pairs.
    if has_spans(structure, mdp) and homes.n_regions == 1:
        structure = with_spans_identified(structure, mdp, homes.kept & ~homes.dropped[:, None])
    # No alternative may lead to a dropped state. With flows, each check sees to that.
    if homes.dropped.any() and not has_flows:
        structure = structure & Avoiding(homes.dropped)
    return setting if structure is setting.structure else replace(setting, structure=structure)


def _range_flaws(mdp: MDP, solved: Plan) -> list[str]:
    """A divergence is about the square of a gap over the reward model's scale, and must be a number."""
    gaps = solved.gaps[solved.suboptimal] / mdp.reward_model.scale
    if gaps.size and not (gaps.min() >= 1e-60 and max(gaps.max(), solved.span / mdp.reward_model.scale) <= 1e150):
        return ["its divergences would leave the range of double precision"]
    return []
