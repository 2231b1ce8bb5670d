"""Whether a witness ψ with no policy is confusing (Result 10).

It must lie in Φ, equal φ on the optimal pairs, have every KL finite, and at a state that optimal play returns to have

    r_ψ(j) + p_ψ(·|j)·h > g + h(x).
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Bools, Floats, Ints, entry_rows
from del_opt.constants.proofs.known_parts import Changes, distances_outside, is_plain
from del_opt.constants.proofs.membership import WITNESS_TOL, distance_from_structure
from del_opt.constants.proofs.setting import Setting
from del_opt.divergences.held_rows import Entries, dense_rows
from del_opt.divergences.witness import Witness
from del_opt.divergences.witness_table import WitnessTable
from del_opt.model.mdp import MDP
from del_opt.model.outcomes import Outcomes
from del_opt.structures.in_parameters import is_partly_in_parameters
from del_opt.structures.membership import reward_units

_ROW_SUM_TOL = 1e-13


def lift_flaw(setting: Setting, witness: Witness) -> str:
    """Why ψ proves nothing, or "" if `lifted` is strictly above its target and ψ is within `WITNESS_TOL` of Φ."""
    mdp = setting.mdp
    if witness.lifted not in setting.liftable:
        return "the pair that it lifts is not a suboptimal one at a state of R"
    if not np.isin(witness.pairs, setting.suboptimal).all() or len(set(witness.pairs)) < len(witness.pairs):
        return "it changes a pair that is optimal or unavailable, or one pair twice"
    if flaw := flaw_in_laws(mdp, witness):
        return flaw
    outside = distance_from_structure(setting, witness)
    if not outside <= WITNESS_TOL:
        return f"it is outside the structure by {outside:.3g}"

    # Where K jumps, a ψ that passes its target only by leaving Φ would prove a wrong lower end.
    unit = reward_units(mdp, witness.means).max(initial=0, where=witness.pairs == witness.lifted)
    gained = 10 * (unit + setting.plan.span) * outside
    if not _excess(setting, witness) > gained + setting.rounding.target_errors[witness.lifted]:
        return "it does not pass its target"
    return ""


def _excess(setting: Setting, witness: Witness) -> float:
    """`Setting.excesses` of the lifted pair. Dense rows are several times as fast for one witness."""
    mdp = setting.mdp
    lifted = witness.lifted
    own = witness.pairs == lifted
    rows = witness.sparse_rows[own].toarray() if isinstance(witness._held, Entries) else witness.rows[own]
    steps = setting.plan.heights - setting.plan.heights[lifted // mdp.n_actions]
    if own.any() and setting.rounding.penalised[lifted]:
        return float((witness.means[own] - setting.plan.gain + rows @ steps).sum())
    lift = witness.means[own] - mdp.rewards.flat[lifted] + (rows - dense_rows(mdp.kernel, np.array([lifted]))) @ steps
    return float(lift.sum() - setting.gaps[lifted])


def flaw_in_laws(mdp: MDP, witness: Witness) -> str:
    """Why ψ is no MDP at a finite KL from φ, or ""."""
    model = mdp.reward_model
    if (witness.outcomes is not None) != model.is_joint:
        return "its laws are not of the MDP's reward model"
    paid = witness.means if witness.outcomes is None else witness.outcomes.rewards
    if witness.outcomes is not None and not (witness.outcomes.probabilities >= 0).all():
        return "an outcome of it has a negative probability"
    if (
        witness.outcomes is not None
        and not _follow_from(witness.outcomes, witness.sparse_rows, witness.means, mdp).all()
    ):
        return "its rows and means are not those of its outcomes"
    rows = witness.sparse_rows if isinstance(witness._held, Entries) else witness.rows
    if (rows < 0).sum() or not (np.abs(rows.sum(axis=1) - 1) <= _ROW_SUM_TOL).all():
        return "a row of it is not a probability law"
    if not ((paid >= model.low) & (paid <= model.high)).all():
        return "a reward of it is out of range"
    if not np.isfinite(witness.divergences(mdp)).all():
        return "it rules out something that the MDP allows"
    return ""


def _follow_from(outcomes: Outcomes, rows: sparse.csr_array, means: Floats, mdp: MDP) -> Bools:
    """For each joint law, whether this row and mean are its own. It pays by the one, and gains by the others."""
    of_rows = abs(outcomes.kernel(mdp.n_states).copy() - rows).sum(axis=1)
    of_means = np.abs(outcomes.mean_rewards() - means) / reward_units(mdp, means)
    return np.maximum(of_rows, of_means) <= _ROW_SUM_TOL


def sound_single_lifts(setting: Setting, witnesses: Sequence[Witness]) -> Bools:
    """Those with no policy that surely have no flaw. The others must be asked one by one."""
    if is_partly_in_parameters(setting.structure, setting.mdp):
        setting = setting.with_theta_known  # Most of its witnesses leave θ as it is.
    is_joint = setting.mdp.reward_model.is_joint
    sound = np.zeros(len(witnesses), dtype=bool)
    if not (witnesses and is_plain(setting.structure)):
        return sound
    if isinstance(witnesses, WitnessTable) and (witnesses.outcomes is not None) == is_joint:
        return _surely_sound(setting, witnesses)
    asked = [
        at
        for at, each in enumerate(witnesses)
        if each.policy is None and each.theta is None and each.observations is None
        if (each.outcomes is not None) == is_joint
    ]
    if asked:
        sound[asked] = _surely_sound(setting, WitnessTable.of([witnesses[at] for at in asked]))
    return sound


def _surely_sound(setting: Setting, table: WitnessTable) -> Bools:
    """Those in which `lift_flaw` would find nothing, and that are exactly inside a structure that `is_plain`."""
    mdp = setting.mdp
    model = mdp.reward_model
    count = len(table.lifted)
    rows = table.rows
    is_suboptimal = setting.plan.suboptimal.ravel()[table.pairs]
    _, firsts = np.unique(table.owners * mdp.available.size + table.pairs, return_index=True)
    is_law = _none_in(rows.indptr, ~(rows.data >= 0)) & (np.abs(rows.sum(axis=1) - 1) <= _ROW_SUM_TOL)
    if table.outcomes is None:
        is_law &= (table.means >= model.low) & (table.means <= model.high)
    else:
        indptr, _, chances, paid = table.outcomes
        is_law &= _none_in(indptr, ~((chances >= 0) & (paid >= model.low) & (paid <= model.high)))
        is_law &= _follow_from(table.outcomes, rows, table.means, mdp)
    with np.errstate(all="ignore"):
        is_lifted = table.pairs == table.lifted[table.owners]
        passes = setting.excesses(table.pairs, rows, table.means) > setting.rounding.target_errors[table.pairs]
        return (
            np.isin(table.lifted, setting.liftable)
            & (np.bincount(table.owners[firsts], minlength=count) == np.diff(table.starts))
            & _none_in(table.starts, ~(is_suboptimal & is_law & np.isfinite(table.divergences(mdp))))
            & (distances_outside(setting, Changes(table.owners, table.pairs, rows, table.means), count) == 0)
            & ~_none_in(table.starts, is_lifted & passes)
        )


def _none_in(starts: Ints, marks: Bools) -> Bools:
    return np.bincount(entry_rows(starts), marks, len(starts) - 1) == 0
