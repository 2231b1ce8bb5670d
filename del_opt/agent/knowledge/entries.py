"""Reading the known entries of an MDP off a structure."""

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Bools, entry_rows, totals_by
from del_opt.agent.estimation.known_entries import KnownEntries
from del_opt.episodic.loop_structure import LoopStructure
from del_opt.episodic.reduction import problem_behind
from del_opt.errors import InputError
from del_opt.model.mdp import MDP
from del_opt.structures.base import Structure
from del_opt.structures.known import Unstructured
from del_opt.structures.known_part import unknown_entries
from del_opt.structures.scope import Scope


def known_entries(structure: Structure, available: Bools, known: MDP | None) -> KnownEntries:
    """`known` holds their values: it is a `known_part`, or the loop of an `KnownProblem`."""
    n_states, n_actions = available.shape
    pairs = np.arange(available.size)
    scope = unknown_entries(structure, available, known)
    if (problem := problem_behind(structure)) is not None:
        scope = scope.intersection(LoopStructure(problem, Unstructured()).scope(n_states, n_actions))
    means = np.full(available.size, np.nan)
    fixed = sparse.csr_array((available.size, n_states))
    free_mass = np.ones(available.size)
    if known is not None:
        means = np.where(scope.rewards, np.nan, known.rewards.ravel())
        kernel = known.kernel
        owners = entry_rows(kernel.indptr)
        chances = kernel.data * ~scope.holds(owners, kernel.indices)
        free_mass = np.maximum(1 - totals_by(owners, chances, available.size), 0) * (scope.sizes > 0)
        fixed = sparse.csr_array((chances, kernel.indices.copy(), kernel.indptr.copy()), kernel.shape)
        fixed.eliminate_zeros()
    elif not (scope.rewards & (scope.sizes > 0))[available.ravel()].all():
        raise InputError(
            f"{structure.name} says that some laws are known, or leaves a pair no move: "
            "pass Oracle(..., known=mdp), of which only the known part is read"
        )
    return KnownEntries(
        available=available.flatten(),
        means=means,
        indptr=fixed.indptr.astype(np.int64),
        next_states=fixed.indices.astype(np.int64),
        chances=fixed.data,
        free_mass=free_mass,
        set_of=scope.set_of.astype(np.int64),
        set_starts=scope.sets.indptr.astype(np.int64),
        set_states=scope.sets.indices.astype(np.int64),
        may_stay=scope.holds(pairs, pairs // n_actions),
        effective_counts=np.zeros(available.size),
        bonuses=np.zeros(available.size),
    )


def successor_sets(known: KnownEntries, n_states: int) -> Scope:
    members = np.ones(len(known.set_states), dtype=bool)
    sets = sparse.csr_array((members, known.set_states, known.set_starts), (len(known.set_starts) - 1, n_states))
    return Scope(sets, known.set_of, np.isnan(known.means))
