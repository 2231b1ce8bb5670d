"""The way to a node of a large network, by value iteration in compiled code. It solves no linear system."""

import numpy as np
from scipy.sparse import csgraph

from del_opt._support.arrays import Floats, Ints
from del_opt._support.budget import Budget
from del_opt._support.compiled import compiled
from del_opt.formulations.network import Network

_MARGIN = 1e-4  # of each column's price, and so of the regret of any loop
_MOST_SWEEPS = 200


class SweptWays:
    def __init__(self, network: Network, prices: Floats) -> None:
        moving = np.flatnonzero(network.leaving)
        self._columns = moving[np.argsort(network.source[moving], kind="stable")]
        self._starts = np.searchsorted(network.source[self._columns], np.arange(network.n_nodes + 1))
        leaving = network.leaving[self._columns]
        exits = network.exits[self._columns]
        self._exits = (
            exits.indptr.astype(np.int64),
            exits.indices.astype(np.int64),
            exits.data / np.repeat(leaving, np.diff(exits.indptr)),
        )
        self._margins = _MARGIN * prices[self._columns] / leaving
        self._costs = network.gaps[self._columns] / leaving + self._margins
        self._backwards = network.graph().T.tocsr()

    def to(self, goal: int, budget: Budget) -> tuple[Floats, Ints] | None:
        """As `way_to`, but for the margin. It is None if the sweeps do not settle."""
        order = csgraph.breadth_first_order(self._backwards, goal, return_predecessors=False).astype(np.int64)
        regrets = np.zeros(len(self._starts) - 1)
        choices = np.full(len(regrets), -1, np.int64)
        sweeps = _sweep(self._starts, *self._exits, self._costs, self._margins, order, regrets, choices)
        budget.spend(300 + (0.02 + 0.003 * sweeps) * len(self._exits[1]))
        if sweeps > _MOST_SWEEPS or not np.isfinite(regrets).all():
            return None
        return -regrets, np.where(choices >= 0, self._columns[choices], -1)


@compiled(error_model="numpy")
def _sweep(
    starts: Ints,
    indptr: Ints,
    targets: Ints,
    chances: Floats,
    costs: Floats,
    margins: Floats,
    order: Ints,
    regrets: Floats,
    choices: Ints,
) -> int:
    """Fill in the regret on the way to the first node of `order`, until no sweep moves any by half of its margin.

    A rare goal takes many trips from the first home. So each node also keeps its chance to be at the goal before it is
    there, and after a sweep the regret of all those trips is solved for.
    """
    goal = order[0]
    before_home = np.zeros(len(regrets))
    before_home[goal] = 1.0
    for sweep in range(1, _MOST_SWEEPS + 1):
        has_settled = True
        rise = 0.0
        for node in order[1:]:
            least = np.inf
            for column in range(starts[node], starts[node + 1]):
                regret = costs[column]
                for entry in range(indptr[column], indptr[column + 1]):
                    regret += chances[entry] * regrets[targets[entry]]
                if regret < least:
                    least = regret
                    choices[node] = column
            if not least < np.inf:
                return _MOST_SWEEPS + 1
            column = choices[node]
            chance = 0.0
            for entry in range(indptr[column], indptr[column + 1]):
                chance += chances[entry] * before_home[targets[entry]]
            has_settled &= abs(least - regrets[node]) <= margins[column] / 2
            if node == 0:
                rise = (least - regrets[node]) / max(chance, 1e-12 if sweep > 1 else 1.0)
            else:
                regrets[node] = least
                before_home[node] = chance
        if has_settled:
            return sweep
        for node in order:
            regrets[node] += rise * (1 - before_home[node])
    return _MOST_SWEEPS + 1
