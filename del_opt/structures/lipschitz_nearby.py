"""Distances from a few pairs, and a test of an MDP that changes only those, with no table of all pairs."""

from functools import reduce

import numpy as np

from del_opt._support.arrays import Floats, Ints
from del_opt.model.mdp import MDP
from del_opt.structures.base import Distances, Structure
from del_opt.structures.lipschitz import Lipschitz, limits_from
from del_opt.structures.lipschitz_edges import reward_edge_units
from del_opt.structures.row_excesses import row_excesses

BROKEN = 1e-12  # a smaller excess is rounding
_FEW_ENTRIES = 1_000  # Up to here, the general code is done long before numba could compile the special one.


def _metrics_in(structure: Structure) -> list[Lipschitz]:
    """The parts whose distances can be computed row by row. A subclass may have changed them."""
    return [part for part in structure.as_parts() if isinstance(part, Lipschitz) and part.is_built_in]


def has_only_edges(structure: Structure, mdp: MDP) -> bool:
    """Whether Φ is its distances, its freedom and its scope, on an MDP that is large enough for that to matter."""
    metrics = _metrics_in(structure)
    if not metrics or mdp.available.size * mdp.n_states <= _FEW_ENTRIES:
        return False
    # The classes of a built-in structure are also distances of 0.
    others = [part for part in structure.as_parts() if part not in metrics]
    return all(part.splits and (part.is_built_in or part.classes(*mdp.available.shape) is None) for part in others)


class DistanceRows:
    """Some rows of `structure.distances`, for a structure that `has_any`. With `keep`, all are made at once."""

    def __init__(self, structure: Structure, n_states: int, n_actions: int, *, keep: bool = False) -> None:
        self._shape = (n_states, n_actions)
        self._lipschitz = [] if keep else _metrics_in(structure)
        tables = [part.distances(n_states, n_actions) for part in structure.as_parts() if part not in self._lipschitz]
        self._tables = [table for table in tables if table is not None]
        self.has_any = bool(self._lipschitz or self._tables)

    def __call__(self, pairs: Ints) -> Distances:
        """ℓ from each of `pairs` to every pair."""
        found = [limits_from(part, pairs, *self._shape) for part in self._lipschitz]
        found += [Distances(table.rewards[pairs], table.transitions[pairs]) for table in self._tables]
        if len(found) == 1:
            return found[0]
        return Distances(*(reduce(np.minimum, of_parts) for of_parts in zip(*found, strict=True)))


def edge_violation(mdp: MDP, limits: Distances, pairs: Ints, rows: Floats, means: Floats) -> float:
    """How far the MDP with these laws at `pairs` breaks their `limits`, beyond what φ does at the same edge."""
    old_means = mdp.rewards.ravel()
    new_means = old_means.copy()
    new_means[pairs] = means
    unit = mdp.reward_model.unit
    allowed = np.maximum(limits.rewards, np.abs(old_means[pairs, None] - old_means) / unit)
    units = reward_edge_units(mdp, new_means)
    of_rewards = (np.abs(means[:, None] - new_means) / unit - allowed) / np.maximum(units[pairs, None], units)
    of_transitions = row_excesses(mdp, limits.transitions, pairs, rows)
    return float(max(of_rewards.max(initial=0, where=mdp.available.ravel()), of_transitions.max(initial=0)))
