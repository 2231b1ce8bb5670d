"""What a structure tells a learner of the true MDP. A learner is given this, and never the MDP itself."""

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Bools, Floats, entry_rows, totals_by
from del_opt._support.thin_matrices import null_space
from del_opt.errors import StructureError
from del_opt.model.mdp import MDP
from del_opt.model.rewards import RewardModel
from del_opt.structures.base import Structure, scope_of
from del_opt.structures.family import Limits, mdp_like
from del_opt.structures.membership import membership_tol, reward_units
from del_opt.structures.parametric import Parametric
from del_opt.structures.scope import Scope


def unknown_entries(structure: Structure, available: Bools, mdp: MDP | None) -> Scope:
    """The structure's `freedom` and `scope` in one. Only a known support is read from `mdp`."""
    freedom = structure.freedom
    sets = sparse.csr_array(np.full((1, len(available)), freedom.transitions))
    scope = Scope(sets, np.zeros(available.size, np.int64), np.full(available.size, freedom.rewards))
    if mdp is not None and freedom.transitions and not freedom.support:
        scope = scope._replace(sets=mdp.kernel > 0, set_of=np.arange(available.size)).tidied(*available.shape)
    stated = scope_of(structure, available)
    return scope if stated is None else scope.intersection(stated)


def known_part(mdp: MDP, structure: Structure, unknown: Scope) -> MDP:
    """An MDP with the entries of `mdp` that are not `unknown`, and placeholders that do not depend on the others."""
    kernel = mdp.kernel
    n_pairs = mdp.available.size
    owners = entry_rows(kernel.indptr)
    # A structure that rules out a move of the MDP is wrong, and must not reveal the chance that the move has.
    is_forbidden = structure.forbidden_moves(mdp)
    is_known = ~unknown.holds(owners, kernel.indices) & ~is_forbidden
    has_set = unknown.sizes > 0
    if (is_forbidden & ~has_set[owners]).any():
        pair = owners[is_forbidden & ~has_set[owners]][0]
        raise StructureError(f"the MDP is not in {structure.name}, which leaves {mdp.pair_name(pair)} no law")

    free_mass = np.maximum(1 - totals_by(owners, kernel.data * is_known, n_pairs), 0)
    free_pairs = np.flatnonzero(has_set & mdp.available.ravel())
    if structure.freedom.support:
        pairs = free_pairs
        next_states = unknown.sets.indices[unknown.sets.indptr[unknown.set_of[pairs]]]
    else:
        sets = unknown.sets[unknown.set_of[free_pairs]]
        pairs = free_pairs[entry_rows(sets.indptr)]
        next_states = sets.indices
    placeholders = free_mass[pairs] / np.bincount(pairs)[pairs]

    places = (np.append(owners[is_known], pairs), np.append(kernel.indices[is_known], next_states))
    return MDP(
        sparse.csr_array((np.append(kernel.data[is_known], placeholders), places), kernel.shape),
        np.where(unknown.rewards, _any_reward(mdp.reward_model), mdp.rewards.ravel()),
        reward_model=mdp.reward_model,
        state_labels=mdp.state_labels,
        action_labels=mdp.action_labels,
    )


def stand_in(available: Bools, reward_model: RewardModel) -> MDP:
    """A placeholder MDP, from which a family reads the available actions and the reward model."""
    states, actions = np.nonzero(available)
    ones = np.ones(len(states))
    return MDP.from_outcomes(
        *(states, actions, states, ones, _any_reward(reward_model) * ones),
        observations=ones if reward_model.is_joint else None,
        n_states=len(available),
        n_actions=available.shape[1],
        reward_model=reward_model,
    )


def member_that_agrees(parametric: Parametric, known: MDP, unknown: Scope) -> MDP:
    """The member deepest within the limits among those that agree with `known` outside the `unknown` entries."""
    family = parametric.members_like(stand_in(known.available, known.reward_model))
    outcomes = ~unknown.holds(family.owners, family.laws.next_states)
    pairs = ~unknown.rewards & known.available.ravel()
    chances = known.kernel[family.owners, family.laws.next_states]
    means = known.rewards.ravel()

    units = reward_units(known, means)[pairs]
    slopes = np.vstack([family.slopes[outcomes], family.mean_slopes[pairs] / units[:, None]])
    changes = np.append((chances - family.laws.probabilities)[outcomes], (means - family.means)[pairs] / units)
    step: Floats = np.linalg.lstsq(slopes, changes, rcond=1e-12)[0].astype(np.float64)
    if np.abs(slopes @ step - changes).max(initial=0) > membership_tol(known) + family.noise:
        raise StructureError(f"no member of {parametric.name} has what the learner is said to know of the MDP")

    basis, _ = null_space(slopes, family.noise)
    limits = family.limits(known)
    left = Limits(limits.offsets + limits.matrix @ step, limits.matrix).along(basis)
    member = family.moved(step + basis @ left.tightest().innermost())
    laws = member.laws._replace(probabilities=np.where(outcomes, chances, member.laws.probabilities).clip(min=0))
    shows_more = member.observations is not None and any(each is not None for each in member.observations)
    return mdp_like(known, laws, member.observations if shows_more else None, np.where(pairs, means, member.means))


def _any_reward(model: RewardModel) -> float:
    return (model.low + model.high) / 2 if model.bounded else model.scale
