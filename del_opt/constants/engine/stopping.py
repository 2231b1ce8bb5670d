"""Optimal stopping on a network, by policy iteration: at each node, play a column or take the node's floor.

The value is the least potential v ≥ floors under which no column has a positive *excess*

    reward_i + Σ_y p(y|i) (v(y) − v(n_i)).

`PolicyIteration` could find it too, but is slower on a few nodes, and shows no loop if the value is infinite.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, Ints, totals_by
from del_opt._support.factors import LU, WITHOUT_PIVOTING
from del_opt.formulations.network import Network
from del_opt.planning.graphs import closed_classes

STOP = -1
_MOST_IMPROVEMENTS = 100
_LEAK = 1e-14  # keeps the value finite for a policy that drifts away from where it stops


class Moves(NamedTuple):
    """The outcomes that lead from a column to another node."""

    columns: Ints
    sources: Ints
    targets: Ints
    chances: Floats

    def played_by(self, policy: Ints) -> "Moves":
        used = (policy[self.sources] == self.columns) & (self.chances > 0)
        return Moves(*(field[used] for field in self))


class Stopping(NamedTuple):
    potential: Floats
    policy: Ints
    """A column or `STOP` for each node."""
    totals: Callable[[Floats], Floats]
    """From what each node pays, to what the policy collects from each node on."""
    loop: Ints | None
    """If the value is infinite, the columns of a closed class that gains."""


def best_at_each_node(network: Network, scores: Floats) -> Ints:
    """The column with the greatest score at each node; −1 at a node with none."""
    order = np.lexsort((scores, network.source))
    best = np.full(network.n_nodes, -1)
    best[network.source[order]] = order
    return best


def optimal_stopping(
    network: Network, moves: Moves, rewards: Floats, floors: Floats, policy: Ints, margins: Callable[[Floats], Floats]
) -> Stopping:
    """It starts from a `policy` that stops in the end. A floor of −inf rules out stopping at that node.

    `margins` gives, for a potential, what each column must gain to count as better.
    """
    may_stop = np.isfinite(floors)
    floors = np.where(may_stop, floors, 0)
    for _ in range(_MOST_IMPROVEMENTS):
        plays = policy != STOP
        played = moves.played_by(policy)
        leaving = totals_by(played.sources, played.chances, network.n_nodes)
        leaks = _LEAK * leaving * may_stop
        totals = _totals_under(played, np.where(plays, leaving + leaks, 1.0))
        potential = totals(np.where(plays, rewards[policy] + leaks * floors, floors))
        found = Stopping(potential, policy, totals, None)

        rises = potential[moves.targets] - potential[moves.sources]
        excesses = rewards + totals_by(moves.columns, moves.chances * rises, len(rewards))
        scores = excesses - margins(potential)
        best = best_at_each_node(network, scores)
        improves = (best >= 0) & (best != policy) & (scores[best] > np.where(plays, excesses[policy], 0))
        stops = plays & may_stop & ~(potential >= floors - 1e-9 * np.abs(floors).max()) & ~improves
        if not (improves | stops).any():
            break

        policy = np.where(improves, best, np.where(stops, STOP, policy))
        if (loop := _closed_class(moves, policy, excesses)) is not None:
            return found._replace(loop=loop)
    return found


def _totals_under(played: Moves, diagonal: Floats) -> Callable[[Floats], Floats]:
    """The transpose is factorised, since its columns are dominant and so LAPACK has no cause to pivot."""
    nodes = np.arange(len(diagonal))
    entries = np.append(diagonal, -played.chances)
    rows = np.append(nodes, played.sources)
    columns = np.append(nodes, played.targets)
    return partial(LU.of_entries(entries, columns, rows, **WITHOUT_PIVOTING).solve, transposed=True)


def _closed_class(moves: Moves, policy: Ints, excesses: Floats) -> Ints | None:
    """The columns of a class that the policy never leaves: of several, the one with the greatest excess."""
    played = moves.played_by(policy)
    shape = (len(policy), len(policy))
    classes = closed_classes(sparse.csr_array((played.chances, (played.sources, played.targets)), shape=shape))
    nodes = np.flatnonzero((classes >= 0) & (policy != STOP))
    if not len(nodes):
        return None
    return policy[classes == classes[nodes[excesses[policy[nodes]].argmax()]]]
