"""How far changes to a few pairs take an MDP out of a structure that says only what is known and what is tied.

It reads the changed rows alone, where the structure's own `violation` takes all of ψ as dense arrays.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Bools, Floats, Ints, entry_rows
from del_opt.constants.proofs.setting import Setting
from del_opt.episodic.loop_structure import LoopStructure
from del_opt.structures.base import Structure
from del_opt.structures.in_parameters import Identified
from del_opt.structures.known import KnownRewards, KnownSupport, KnownTransitions, Unstructured
from del_opt.structures.membership import reward_units
from del_opt.structures.support import Avoiding, Support
from del_opt.structures.tied import Tied

_PLAIN = (Unstructured, KnownRewards, KnownTransitions, KnownSupport, Support, Avoiding, Tied, Identified)


class Changes(NamedTuple):
    """New laws for some pairs, in each of several MDPs."""

    owners: Ints
    """The number of the MDP that has each law."""
    pairs: Ints
    rows: sparse.csr_array
    means: Floats


def is_plain(structure: Structure) -> bool:
    """A user's subclass is not, since it may say more than its known parts and ties."""
    base = structure.base if type(structure) is LoopStructure else structure
    return all(type(part) in _PLAIN for part in base.as_parts())


def distances_outside(setting: Setting, changes: Changes, count: int) -> Floats:
    """For each of `count` MDPs, in a structure that `is_plain`. What rounding does to φ's own ties is not forgiven."""
    mdp = setting.mdp
    freedom = setting.structure.freedom
    pairs = changes.pairs
    old = mdp.kernel[pairs]
    moved = abs(changes.rows - old).tocsr()
    lifts = np.abs(changes.means - mdp.rewards.ravel()[pairs]) / reward_units(mdp, changes.means)

    laws = entry_rows(moved.indptr)
    is_free = np.full(moved.nnz, freedom.transitions)
    if not freedom.support and moved.nnz:
        is_free &= old[laws, moved.indices] > 0
    if setting.scope is not None:
        is_free &= setting.scope.holds(pairs[laws], moved.indices)
    by_law = np.where(setting.laws.free_rewards[pairs], 0, lifts)
    np.maximum.at(by_law, laws[~is_free], moved.data[~is_free])
    by_law = np.maximum(by_law, _broken_ties(setting, changes, lifts > 0, moved.sum(axis=1) > 0))

    distances = np.zeros(count)
    np.maximum.at(distances, changes.owners, by_law)
    return distances


def _broken_ties(setting: Setting, changes: Changes, has_new_mean: Bools, has_new_row: Bools) -> Floats:
    """For each law, how far it is from the first of its group in the same MDP; inf if another was left as it was."""
    mdp = setting.mdp
    structure = setting.structure
    groups = setting.classes
    shows_reward = shows_row = mdp.available.ravel()
    rows = changes.rows
    if isinstance(structure, LoopStructure):
        layout = structure.problem.layout
        groups = structure.groups
        shows_row = layout.shows_row
        if layout.discount is None:  # One law leads to different states of the loop at different stages.
            rows = sparse.csr_array((rows.data, layout.base_states[rows.indices], rows.indptr), shape=rows.shape)
    apart = np.zeros(len(changes.pairs))
    if groups is None:
        return apart

    groups = np.unique(groups, return_inverse=True)[1]
    means = sparse.csr_array(changes.means[:, None])
    units = reward_units(mdp, changes.means)
    kinds = ((shows_reward, has_new_mean, means, units), (shows_row, has_new_row, rows, np.ones(len(apart))))
    for shows, is_new, values, unit in kinds:
        listed = np.flatnonzero(shows[changes.pairs])
        own_groups = groups[changes.pairs[listed]]
        keys = changes.owners[listed] * len(groups) + own_groups
        _, firsts, numbers, sizes = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
        differences = abs(values[listed] - values[listed[firsts[numbers]]]).sum(axis=1) / unit[listed]
        differences[sizes[numbers] < np.bincount(groups, shows)[own_groups]] = np.inf
        is_touched = np.bincount(numbers, is_new[listed])[numbers] > 0
        apart[listed[is_touched]] += differences[is_touched]
    return apart
