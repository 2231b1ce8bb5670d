"""Where optimal play can stay for ever, and where a learner can travel from there."""

from dataclasses import dataclass

import numpy as np

from del_opt._support.arrays import Bools, Ints, entry_rows
from del_opt.model.mdp import MDP
from del_opt.planning import graphs
from del_opt.planning.planner import Plan


@dataclass(frozen=True, eq=False)
class Homes:
    """Homes and regions are numbered from 0 in the order of their first states."""

    kept: Bools
    """X, as (S, A): the pairs with no gap that optimal play can use for ever."""
    home: Ints
    """For each state, its end component of X; −1 at an away state."""
    region: Ints
    """For each state, its closed communicating class under all actions; −1 if play can leave it for good."""

    @classmethod
    def of(cls, mdp: MDP, solved: Plan) -> "Homes":
        if solved.recurrent.all():
            one = np.zeros(mdp.n_states, dtype=int)
            return cls(solved.optimal, one, one)
        kernel = mdp.kernel
        home = _in_order(graphs.end_components(kernel, solved.optimal))
        pairs = entry_rows(kernel.indptr)
        leaves = np.bincount(pairs, home[pairs // mdp.n_actions] != home[kernel.indices], mdp.available.size) > 0
        kept = solved.optimal & (home >= 0)[:, None] & ~leaves.reshape(mdp.available.shape)
        return cls(kept, home, regions_of(mdp))

    @property
    def n_homes(self) -> int:
        return int(self.home.max()) + 1

    @property
    def n_regions(self) -> int:
        return int(self.region.max()) + 1

    @property
    def dropped(self) -> Bools:
        """The states that play leaves for good. Unless `has_one_way_home`, no home leads to them."""
        return self.region < 0

    @property
    def has_one_way_home(self) -> bool:
        """Whether some home can be left for another with no way back."""
        return bool((self.dropped & (self.home >= 0)).any())


def regions_of(mdp: MDP) -> Ints:
    """`Homes.region`, which needs no plan."""
    return _in_order(graphs.closed_classes(graphs.state_graph(mdp.kernel, mdp.available)))


def _in_order(labels: Ints) -> Ints:
    """The same groups, numbered by their first members. −1 stays."""
    inside = labels >= 0
    _, firsts, numbers = np.unique(labels[inside], return_index=True, return_inverse=True)
    ordered = np.full(len(labels), -1)
    ordered[inside] = firsts.argsort().argsort()[numbers]
    return ordered
