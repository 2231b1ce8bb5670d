"""A lower bound for one structure, from the witnesses that were found for another.

The weights of a lower bound stay feasible when some witnesses are left out. So those that the checker accepts as
confusing MDPs of another structure prove the sum of their weights there.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from del_opt._support.budget import UNLIMITED, Budget, in_blocks
from del_opt.constants.proofs.check import DEFAULT_TOL, Check
from del_opt.constants.proofs.policies import policy_flaws
from del_opt.constants.proofs.terms import terms_of
from del_opt.constants.proofs.witnesses import lift_flaw
from del_opt.constants.result import RegretConstant
from del_opt.divergences.witness import Witness
from del_opt.divergences.witness_table import weights_of
from del_opt.errors import DelOptError
from del_opt.structures.base import Structure

_BATCH = 10


def borrowed_lower(found: RegretConstant, structure: Structure, budget: Budget = UNLIMITED) -> float:
    """What the witnesses of `found` prove of K under `structure`, for the same MDP; 0 if nothing."""
    try:
        certificate = replace(found, upper=np.inf).certificate()
        terms = terms_of(certificate, structure, trusted=True)
        accepted = _accepted(Check(certificate, terms.setting, DEFAULT_TOL), budget)
    except DelOptError:
        return 0.0
    if terms.refusals or not accepted:
        return 0.0
    claim = replace(certificate, witnesses=tuple(accepted), lower=float(weights_of(accepted).sum()))
    return 0.0 if Check(claim, terms.setting, DEFAULT_TOL).lower_end() else claim.lower


def _accepted(check: Check, budget: Budget) -> list[Witness]:
    """The heaviest come first. A refusal can be dear, so it gives up after a whole batch of them."""
    witnesses = check.certificate._held
    order = np.argsort(-weights_of(witnesses), kind="stable")
    accepted: list[Witness] = []
    for block in in_blocks(order, _BATCH, budget):
        batch = [witnesses[at] for at in block.tolist()]
        is_sound = [not flaw for flaw in _flaws(check, batch)]
        if not any(is_sound):
            break
        accepted += compress(batch, is_sound)
    return accepted


def _flaws(check: Check, witnesses: Sequence[Witness]) -> list[str]:
    with np.errstate(all="ignore"):  # NaN fails every test.
        if check.certificate.flow is None:
            return [lift_flaw(check.network.setting, each) for each in witnesses]
        return policy_flaws(check.network, witnesses)
