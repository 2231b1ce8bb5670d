"""A confusing MDP as a step in θ, which is written out only if someone asks for it."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, Ints
from del_opt.divergences.witness import Witness
from del_opt.formulations.directions import Directions
from del_opt.formulations.network import Network


class Cut(NamedTuple):
    directions: Directions
    step: Floats
    row: Floats
    """Its KL at each of the LP's columns."""
    lifted: int
    loop: Ints | None = None
    """Where the learner must travel, the columns of a closed class that gains more than g."""

    def witness(self, network: Network | None = None) -> Witness:
        if network is None or self.loop is None:
            return self.directions.witness(self.step, self.lifted)
        policy = np.full(network.n_nodes, -1)
        policy[network.source[self.loop]] = self.loop
        return self.directions.witness(self.step, self.lifted, network.actions_of(policy))


def rows_of(cuts: list[Cut] | tuple[Cut, ...], n_columns: int) -> sparse.csr_array:
    return sparse.csr_array(np.reshape([cut.row for cut in cuts], (len(cuts), n_columns)))
