"""A confusing MDP of a stationary horizon, kept as a change to the base MDP until a witness is asked for."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, Ints, entry_rows
from del_opt.divergences.witness import Witness
from del_opt.formulations.stages import LawRates, Stages


class Change(NamedTuple):
    """The base MDP ψ, as the new laws in place of φ's."""

    laws: Ints
    rows: Floats
    means: Floats

    def applied_to(self, rows: Floats, means: Floats) -> tuple[Floats, Floats]:
        """All of ψ's laws, given φ's."""
        rows = rows.copy()
        means = means.copy()
        rows[self.laws] = self.rows
        means[self.laws] = self.means
        return rows, means


class StageCut(NamedTuple):
    stages: Stages
    exit_pair: int
    change: Change
    choices: Ints
    """The column that is played at each away state."""
    information: Floats
    """At each column."""
    rates: LawRates
    cost: float
    """The rates for which it was the nearest, and the information that they give."""

    @property
    def lifted(self) -> int:
        return int(self.stages.columns.pairs[self.exit_pair])

    def witness(self, lifted: int) -> Witness:
        """ψ on the loop, with its policy."""
        network = self.stages.network
        columns = self.stages.columns
        positions, next_layers = self.stages.arrivals
        changed = np.flatnonzero(self.information > 0)
        pairs = columns.pairs[changed]
        own = np.searchsorted(self.change.laws, columns.laws[changed])

        # A column of the last stage keeps its restart.
        shows_row = self.stages.shows_row[changed]
        restarts = sparse.diags_array(1.0 * ~shows_row) @ network.question.mdp.kernel[pairs]
        laws = sparse.diags_array(1.0 * shows_row) @ sparse.csr_array(self.change.rows)[own]
        next_states = positions[next_layers[changed][entry_rows(laws.indptr)], laws.indices]
        rows = restarts + sparse.csr_array((laws.data, next_states, laws.indptr), shape=restarts.shape)

        policy = np.full(network.n_nodes, -1)
        played = np.append(self.choices[self.choices >= 0], self.exit_pair)
        policy[network.source[played]] = played
        return Witness(lifted, pairs, rows, self.change.means[own], policy=network.actions_of(policy))
