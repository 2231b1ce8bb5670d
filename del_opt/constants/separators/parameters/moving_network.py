"""The network of homes and away states as θ moves: whether a step is confusing, and by which loop.

At the step u, under the potential v, the column i passes its target by its *excess*

    e_i(u; v) = lift_i·u − δ_i + Σ_y p_u(y|i) (v(y) − v(n_i)).

A loop gains more than g if the mean of its excesses is positive, whatever v is. So u is not confusing if some v
leaves no excess positive, and the least such v is the value of an optimal stopping problem.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import splu

from del_opt._support.arrays import Floats, Ints, totals_by
from del_opt.constants.engine.potentials import best_at_each_node
from del_opt.formulations.directions import Directions
from del_opt.formulations.network import Network
from del_opt.model.validation import FLOAT64
from del_opt.planning.graphs import closed_classes

STOP = -1
_DENSE_NODES = 120
_IMPROVEMENTS = 60
_LEAK = 1e-14  # keeps the value finite for a policy that drifts away from where it stops

# Given right sides, and whether to transpose.
_Solve = Callable[[Floats, bool], Floats]


class Stopping(NamedTuple):
    potential: Floats
    policy: Ints
    """A column or `STOP` for each node."""
    solve: _Solve
    """With the policy's equations."""
    loop: Ints | None
    """If the value is infinite, the columns of a closed class that gains."""


class Gain(NamedTuple):
    surplus: float
    """Over g, less all that rounding could explain."""
    slope: Floats


class MovingNetwork:
    def __init__(self, network: Network, directions: Directions) -> None:
        self.network = network
        self.directions = directions
        question = network.question
        family = directions.family
        column_of = np.full(len(family.means), -1)
        column_of[network.columns] = np.arange(len(network.columns))
        tails = column_of[family.owners]
        heads = network.node[family.laws.next_states]
        is_possible = (family.laws.probabilities > 0) | family.slopes.any(axis=1)
        is_move = is_possible & (tails >= 0) & (heads != network.source[tails])

        # The outcomes that lead from a column to another node.
        self.tails = tails[is_move]
        self.heads = heads[is_move]
        self.chances = family.laws.probabilities[is_move]
        self.slopes = family.slopes[is_move]
        shape = (len(network.columns), len(self.tails))
        self.by_column = sparse.csr_array((np.ones(shape[1]), (self.tails, np.arange(shape[1]))), shape=shape)
        self.can_leave = self.by_column.sum(axis=1) > 0

        self.lifts = directions.lift_slopes(question.plan.heights)[network.columns]
        unit = question.mdp.reward_scale + question.plan.span
        self.doubts = 3 * question.rounding.gap_errors[network.columns] + 64 * FLOAT64 * unit + 1e-12 * network.gaps
        heights = question.plan.heights[network.first_states]
        self.floors = heights.min() - heights - unit
        """What stopping pays. Any would do; with these, play stops at the first home and at states far from it."""
        self.floors[0] = 0

    def chances_at(self, step: Floats) -> Floats:
        return np.maximum(self.chances + self.slopes @ step, 0)

    def rises(self, potential: Floats) -> Floats:
        """Along each move."""
        return potential[self.heads] - potential[self.network.source[self.tails]]

    def rewards(self, step: Floats) -> Floats:
        """The excesses under v = 0."""
        return self.lifts @ step - self.network.gaps

    def slopes_under(self, potential: Floats) -> Floats:
        """What a potential adds to the slopes of the excesses."""
        return self.by_column @ (self.slopes * self.rises(potential)[:, None])

    def noise(self, potential: Floats) -> Floats:
        """What rounding in a potential can add to each excess."""
        sizes = np.abs(potential)
        reached = np.zeros(len(self.can_leave))
        np.maximum.at(reached, self.tails, sizes[self.heads])
        return 16 * FLOAT64 * (sizes[self.network.source] + reached) * self.can_leave

    def stopping(self, step: Floats, rewards: Floats, floors: Floats, policy: Ints) -> Stopping:
        """The least v ≥ floors under which no excess is positive, by policy iteration from a policy that stops."""
        network = self.network
        chances = self.chances_at(step)
        for _ in range(_IMPROVEMENTS):
            solve, leaving = self._equations(policy, chances)
            plays = policy != STOP
            potential = solve(np.where(plays, rewards[policy] + _LEAK * leaving * floors, floors), False)
            excesses = rewards + self.by_column @ (chances * self.rises(potential))
            scores = excesses - self.noise(potential) - network.question.rounding.of_values[network.columns] / 2
            best = best_at_each_node(network, scores)
            improves = (best >= 0) & (best != policy) & (scores[best] > np.where(plays, excesses[policy], 0))
            stops = plays & ~(potential >= floors - 1e-9 * np.abs(floors).max()) & ~improves
            if not (improves | stops).any():
                break
            better = np.where(improves, best, np.where(stops, STOP, policy))
            if (loop := self._closed_class(better, chances, excesses)) is not None:
                return Stopping(potential, policy, solve, loop)
            policy = better
        return Stopping(potential, policy, solve, None)

    def _equations(self, policy: Ints, chances: Floats) -> tuple[_Solve, Floats]:
        sources = self.network.source[self.tails]
        used = policy[sources] == self.tails
        leaving = totals_by(sources[used], chances[used], len(policy))
        diagonal = np.where(policy == STOP, 1.0, leaving * (1 + _LEAK))
        nodes = np.arange(len(policy))
        entries = np.append(diagonal, -chances[used])
        return _factors(entries, np.append(nodes, sources[used]), np.append(nodes, self.heads[used])), leaving

    def _closed_class(self, policy: Ints, chances: Floats, excesses: Floats) -> Ints | None:
        """The columns of a class that the policy never leaves: of several, the one with the greatest excess."""
        sources = self.network.source[self.tails]
        used = (policy[sources] == self.tails) & (chances > 0)
        shape = (len(policy), len(policy))
        classes = closed_classes(sparse.csr_array((chances[used], (sources[used], self.heads[used])), shape=shape))
        nodes = np.flatnonzero((classes >= 0) & (policy != STOP))
        if not len(nodes):
            return None
        return policy[classes == classes[nodes[excesses[policy[nodes]].argmax()]]]

    def gain(self, loop: Ints, step: Floats) -> Gain:
        """That of a closed class, from its equations ρ + v(n) = e(u; 0) + p·v with v = 0 at its first node."""
        network = self.network
        places = np.full(network.n_nodes, -1)
        places[network.source[loop]] = np.arange(len(loop))
        chances = self.chances_at(step)
        used = np.isin(self.tails, loop) & (chances > 0)
        tails = places[network.source[self.tails[used]]]
        heads = places[self.heads[used]]
        if (heads < 0).any():
            return Gain(-np.inf, np.zeros(len(step)))

        # The first unknown is ρ, in place of v.
        rows = np.concatenate([tails, tails, np.arange(len(loop))])
        columns = np.concatenate([tails, heads, np.zeros(len(loop), dtype=int)])
        entries = np.concatenate([chances[used] * (tails > 0), -chances[used] * (heads > 0), np.ones(len(loop))])
        solve = _factors(entries, rows, columns)
        rewards = (self.rewards(step) - self.doubts)[loop]
        solution = solve(rewards, False)
        visits = solve(np.eye(1, len(loop))[0], True)

        potential = np.zeros(network.n_nodes)
        potential[network.source[loop[1:]]] = solution[1:]
        excesses = rewards + (self.by_column @ (chances * self.rises(potential)))[loop]
        surplus = (excesses - self.noise(potential)[loop]).min()  # The mean is at least this, however v was found.
        slope = visits @ (self.lifts + self.slopes_under(potential))[loop]
        return Gain(float(surplus) if np.isfinite(surplus) else -np.inf, slope)


def _factors(entries: Floats, rows: Ints, columns: Ints) -> _Solve:
    """A singular matrix gives NaN."""
    size = rows.max() + 1
    if size <= _DENSE_NODES:
        matrix = totals_by(rows * size + columns, entries, size * size).reshape(size, size)
        factors, pivots, _ = linalg.lapack.dgetrf(matrix)
        return lambda sides, transposed: linalg.lapack.dgetrs(factors, pivots, sides, trans=int(transposed))[0]
    try:
        found = splu(sparse.csc_array((entries, (rows, columns)), shape=(size, size)))
    except RuntimeError:
        return lambda sides, _: np.full(sides.shape, np.nan)
    return lambda sides, transposed: found.solve(sides, "T" if transposed else "N")
