"""The rewards and transition probabilities that the agent need not learn, as arrays that compiled code reads."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Bools, Floats, Ints
from del_opt.agent.estimation.samples import Model


class KnownEntries(NamedTuple):
    """Arrays are flat over the pairs x*A + a. A pair's unknown moves lead to the states of its successor set."""

    available: Bools
    means: Floats
    """NaN where the reward has to be learnt."""
    indptr: Ints
    next_states: Ints
    chances: Floats
    """With `indptr` and `next_states`, the known transition probabilities as sparse rows."""
    free_mass: Floats
    """The total probability of the pair's unknown moves."""
    set_of: Ints
    set_starts: Ints
    set_states: Ints
    """With `set_starts`, the successor sets as sparse rows. `set_of` has each pair's row."""
    may_stay: Bools
    """Whether the pair's own state is in its successor set."""
    effective_counts: Floats
    """How many samples of its own would tell as much about the pair as the fit of θ does."""
    bonuses: Floats
    """The exploration bonus: how far the uncertainty in θ could raise the pair's value r + p·w."""

    def known_moves(self, n_states: int) -> sparse.csr_array:
        return sparse.csr_array((self.chances, self.next_states, self.indptr), (len(self.means), n_states))


def with_known_parts(model: Model, known: KnownEntries) -> Model:
    """The estimate with the known entries in place. The unknown moves share what is left of each row."""
    rewards = np.where(np.isnan(known.means), model.rewards.ravel(), known.means).reshape(model.rewards.shape)
    model = replace(model, rewards=where_available(model, rewards, model.rewards))
    if not len(known.chances):
        return model
    fixed = known.known_moves(len(model.available)).toarray()
    free = model.transitions * (fixed == 0)
    free *= (known.free_mass / np.maximum(free.sum(axis=1), 1e-300))[:, None]
    return replace(model, transitions=where_available(model, fixed + free, model.transitions))


def where_available(model: Model, new: Floats, old: Floats) -> Floats:
    return np.where(model.available.reshape(len(old), -1), new, old)
