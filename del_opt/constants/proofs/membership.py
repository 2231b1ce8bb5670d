"""How far a witness ψ is outside Φ, in probability or in ordinary rewards.

The structure's own `violation` says it. That takes all of ψ as dense arrays, so on a large MDP the changed laws are
tried first. Those tests may overstate the distance, and never understate it.
"""

from dataclasses import replace

import numpy as np

from del_opt._support.modelling_lock import MODELLING
from del_opt.constants.proofs.known_parts import Changes, distances_outside, is_plain
from del_opt.constants.proofs.setting import Setting
from del_opt.divergences.held_rows import MOST_DENSE
from del_opt.divergences.witness import Witness
from del_opt.structures.base import Intersection, scope_violation
from del_opt.structures.in_parameters import is_partly_in_parameters, parametric_in
from del_opt.structures.known import Unstructured
from del_opt.structures.linear import LinearRewards
from del_opt.structures.lipschitz_nearby import BROKEN, DistanceRows, edge_violation, has_only_edges
from del_opt.structures.membership import membership_tol
from del_opt.structures.parametric import Parametric

WITNESS_TOL = 1e-8


def distance_from_structure(setting: Setting, witness: Witness) -> float:
    """How far ψ is outside Φ, beyond what rounding does to φ itself."""
    if isinstance(setting.structure, Unstructured):  # which spares a large MDP the dense arrays
        return 0.0
    mdp = setting.mdp
    is_large = mdp.available.size * mdp.n_states > MOST_DENSE
    if is_large and is_plain(setting.structure):
        distance = _distance_by_changes(setting, witness)
        if not WITNESS_TOL < distance <= 4 * membership_tol(mdp):  # Else φ's own rounding may explain it.
            return distance
    if is_large and (near := _distance_by_span(setting, witness)) <= WITNESS_TOL:
        return near
    parametric = parametric_in(setting.structure)
    if parametric is not None and (witness.theta is not None or witness.outcomes is not None):
        return _distance_by_theta(setting, witness, parametric)
    if has_only_edges(setting.structure, setting.mdp) and (near := _distance_by_edges(setting, witness)) <= BROKEN:
        return near
    with MODELLING:  # a user's structure may call CVXPY
        violation = setting.structure.violation(setting.mdp, *witness.arrays(setting.mdp))
        return max(violation - setting.own_violation, 0.0)


def _distance_by_changes(setting: Setting, witness: Witness) -> float:
    """From the laws at `pairs` alone, in a structure that `is_plain`."""
    changes = Changes(np.zeros(len(witness.pairs), int), witness.pairs, witness.sparse_rows, witness.means)
    return float(distances_outside(setting, changes, 1)[0])


def _distance_by_span(setting: Setting, witness: Witness) -> float:
    """With no dense arrays, for linear rewards or for a mixture whose θ stays. It may overstate, even as inf."""
    mdp = setting.mdp
    parts = setting.structure.as_parts()
    spans = [part for part in parts if isinstance(part, LinearRewards)]
    if spans:
        others = [part for part in parts if not isinstance(part, LinearRewards)]
        rest = replace(setting, structure=Intersection((Unstructured(), *others)))
    else:
        rest = setting.with_theta_known if is_partly_in_parameters(setting.structure, mdp) else setting
    if not is_plain(rest.structure):
        return np.inf
    means = mdp.rewards.flatten()
    means[witness.pairs] = witness.means
    return max([_distance_by_changes(rest, witness), *(span.misfit(mdp, means) for span in spans)])


def _distance_by_edges(setting: Setting, witness: Witness) -> float:
    """From the edges at `pairs` alone. It forgives each edge only φ's own excess there, so it may overstate."""
    mdp = setting.mdp
    limits = DistanceRows(setting.structure, mdp.n_states, mdp.n_actions)(witness.pairs)
    others = [part for part in setting.structure.as_parts() if part.splits]
    of_others = [part.violation(mdp, *witness.arrays(mdp)) for part in others]
    return max([edge_violation(mdp, limits, witness.pairs, witness.rows, witness.means), *of_others])


def _distance_by_theta(setting: Setting, witness: Witness, parametric: Parametric) -> float:
    """Only θ can show that a joint law, or that of a `build` which is not affine, is a member's."""
    mdp = setting.mdp
    if witness.theta is None:
        return np.inf
    distances = [parametric.distance(mdp, witness.to_mdp(mdp), witness.theta)]
    others = [part for part in setting.structure.as_parts() if part is not parametric]
    if others or setting.scope is not None:
        arrays = witness.arrays(mdp)
        distances.append(scope_violation(setting.structure, mdp, *arrays))
        with MODELLING:
            distances += [part.violation(mdp, *arrays) for part in others]
    return max(distances)
