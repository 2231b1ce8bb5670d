"""The network of homes and away states as θ moves: whether a step is confusing, and by which loop.

At the step u, under the potential v, the column i passes its target by its *excess*

    e_i(u; v) = lift_i·u − δ_i + Σ_y p_u(y|i) (v(y) − v(n_i)).

A loop gains more than g if the mean of its excesses is positive, whatever v is. So u is not confusing if some v
leaves no excess positive, and the least such v is the value of an optimal stopping problem.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, Ints
from del_opt._support.factors import LU
from del_opt.constants.engine.stopping import Moves, Stopping, optimal_stopping
from del_opt.formulations.directions import Directions
from del_opt.formulations.network import Network
from del_opt.model.validation import FLOAT64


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
        """The least v ≥ floors under which no excess is positive, from a policy that stops."""
        network = self.network
        moves = Moves(self.tails, network.source[self.tails], self.heads, self.chances_at(step))
        ties = network.question.rounding.of_values[network.columns] / 2
        return optimal_stopping(network, moves, rewards, floors, policy, lambda potential: self.noise(potential) + ties)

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
        factors = LU.of_entries(entries, rows, columns)
        rewards = (self.rewards(step) - self.doubts)[loop]
        solution = factors.solve(rewards)
        visits = factors.solve(np.eye(1, len(loop))[0], transposed=True)

        potential = np.zeros(network.n_nodes)
        potential[network.source[loop[1:]]] = solution[1:]
        excesses = rewards + (self.by_column @ (chances * self.rises(potential)))[loop]
        surplus = (excesses - self.noise(potential)[loop]).min()  # The mean is at least this, however v was found.
        slope = visits @ (self.lifts + self.slopes_under(potential))[loop]
        return Gain(float(surplus) if np.isfinite(surplus) else -np.inf, slope)
