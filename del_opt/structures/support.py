"""The moves that may exist."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Bools, Floats, entry_rows, numeric, read_only
from del_opt.errors import InputError, StructureError
from del_opt.model.mdp import MDP
from del_opt.structures.base import Structure
from del_opt.structures.known import PairByPair
from del_opt.structures.region import AT_MOST, Region, coordinate_count
from del_opt.structures.scope import Scope


@dataclass(frozen=True, eq=False, repr=False)
class Support(PairByPair, built_in=True):
    """The learner knows that a move has probability 0 wherever `mask` is False.

    The mask may allow moves that the MDP does not make, and the learner does not know which those are.

    Attributes:
        mask: given as (S, A, S) booleans or as sparse (S*A, S), and kept as the latter.
    """

    mask: Any

    takes_joint_rewards = True
    _takes_any_scope = False

    def __post_init__(self) -> None:
        self.__dict__["mask"] = _sparse_mask(self.mask)

    def scope(self, n_states: int, n_actions: int) -> Scope:
        n_pairs = n_states * n_actions
        if self.mask.shape != (n_pairs, n_states):
            own_pairs, own_states = self.mask.shape
            raise StructureError(
                f"Support has a mask for {own_states} states and {own_pairs // own_states} actions, "
                f"but the MDP has {n_states} and {n_actions}"
            )
        return Scope(self.mask, np.arange(n_pairs), np.ones(n_pairs, dtype=bool))

    def region(self, mdp: MDP) -> Region:
        """Each pair's forbidden moves add up to at most 0."""
        forbidden = ~self._own_scope(mdp).free_entries()
        places = np.flatnonzero(forbidden)
        counts = forbidden.sum(axis=1)
        row_starts = np.append(0, np.cumsum(counts[counts > 0]))
        shape = (len(row_starts) - 1, coordinate_count(mdp))
        return Region.linear(sparse.csr_array((np.ones(len(places)), places, row_starts), shape=shape), AT_MOST)

    def violation(self, mdp: MDP, rows: Floats, means: Floats) -> float:
        return float(rows.max(initial=0, where=~self._own_scope(mdp).free_entries()))

    def check(self, mdp: MDP) -> None:
        """However rare a forbidden move is, it is no rounding error: the MDP makes it."""
        kernel = mdp.kernel
        pairs = entry_rows(kernel.indptr)
        outside = np.flatnonzero(self.forbidden_moves(mdp))
        if not len(outside):
            return
        entry = outside[kernel.data[outside].argmax()]
        others = f" It forbids {len(outside)} of the MDP's moves in all." if len(outside) > 1 else ""
        raise StructureError(
            f"the MDP is not in {self.name}: {mdp.pair_name(pairs[entry])} leads to state "
            f"{mdp.state_labels[kernel.indices[entry]]!r} with probability {kernel.data[entry]:.3g}, "
            f"and the mask forbids that move.{others}"
        )

    def forbidden_moves(self, mdp: MDP) -> Bools:
        return ~self.allows(mdp)

    def _contains(self, other: Structure, mdp: MDP) -> bool:
        if isinstance(other, Support):
            return other.mask.shape == self.mask.shape and not (other.mask > self.mask).nnz
        return other.freedom.keeps_support and bool(self.allows(mdp).all())

    def allows(self, mdp: MDP) -> Bools:
        """For each entry of `mdp.kernel`, whether the mask has that move."""
        return self._own_scope(mdp).holds(entry_rows(mdp.kernel.indptr), mdp.kernel.indices)

    def _own_scope(self, mdp: MDP) -> Scope:
        """That of the mask, whatever a subclass makes of `scope`."""
        return Support.scope(self, mdp.n_states, mdp.n_actions)


@dataclass(frozen=True, eq=False, repr=False)
class Avoiding(PairByPair, built_in=True):
    """The learner knows that the `dropped` states cannot be reached from the others."""

    dropped: Bools

    takes_joint_rewards = True

    def scope(self, n_states: int, n_actions: int) -> Scope:
        sets = sparse.csr_array(np.array([~self.dropped, np.ones(n_states, dtype=bool)]))
        return Scope(sets, self.dropped.repeat(n_actions).astype(np.int64), np.ones(n_states * n_actions, dtype=bool))


def _sparse_mask(given: Any) -> sparse.csr_array:
    """A read-only copy as sorted booleans, (S*A, S)."""
    mask = given if sparse.issparse(given) else numeric(given, "mask")
    shape = mask.shape
    if mask.ndim == 3 and shape[0] == shape[2]:
        mask = mask.reshape((shape[0] * shape[1], shape[2]))
    if mask.ndim != 2 or 0 in shape or mask.shape[0] % mask.shape[1]:
        raise InputError(f"mask must have the shape (S, A, S), or (S*A, S) if it is sparse, not {shape}")

    # Booleans are taken before repeated entries are added up.
    entries = sparse.coo_array(mask.astype(np.float32) if mask.dtype == np.float16 else mask)
    is_boolean = (entries.data == 0) | (entries.data == 1)
    if not is_boolean.all():
        raise InputError(
            f"mask must hold only True and False, or 1 and 0, but holds {entries.data[~is_boolean][0]}. "
            "For the moves of an array of probabilities, use probabilities > 0."
        )
    mask = sparse.csr_array(entries.astype(bool), copy=True)
    mask.sum_duplicates()
    mask.eliminate_zeros()
    for part in (mask.data, mask.indices, mask.indptr):
        read_only(part)
    return mask
