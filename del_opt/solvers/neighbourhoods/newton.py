"""Newton's equations for a `Problem`, solved through their structure.

Each local row is a spring whose stiffness is its multiplier over its slack. With z eliminated, the springs of one next
state form a grounded Laplacian on the nodes, and all next states share its pattern. The rewards form a star. Both are
eliminated with no subtraction, so stiffnesses may differ by any factor. A dense system in the coupling rows is left.
"""

from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Floats, Ints
from del_opt._support.compiled import inner
from del_opt.solvers.neighbourhoods.problem import (
    FAST,
    Problem,
    add_coupling_forces,
    apply_coupling,
    local_rows,
    n_coupling,
    variables,
)

_RIGID = 1e100  # the stiffness of a chance that may not change


class Factors(NamedTuple):
    starts: Ints
    neighbours: Ints
    """The lower nodes that each is linked to once all higher ones are eliminated, as sparse rows."""
    link_of: Ints
    """Where two nodes stand in `neighbours`."""
    shares: Floats
    """How much of a force on the higher node each link passes on, for each next state."""
    gives: Floats
    """For each variable, one over its pivot."""
    follows: Floats
    """For each z and t, how much it moves with its edge's difference, or with t(0)."""
    dense: Floats
    """The Cholesky factor of the coupling rows' system."""
    inverse: Floats
    """How each node moves under a force on each, for one next state at a time."""


@inner(allocates=True)
def empty_factors(problem: Problem, n_variables: int) -> Factors:
    nodes, states = problem.free.shape
    link_of = np.zeros((nodes, nodes), np.int64)
    for edge in range(len(problem.edges)):
        link_of[problem.edges[edge, 0], problem.edges[edge, 1]] = 1
    for node in range(nodes - 1, 0, -1):  # Eliminating a node links its neighbours to the highest of them.
        highest = -1
        for other in range(node - 1, -1, -1):
            if link_of[node, other] and highest < 0:
                highest = other
            elif link_of[node, other]:
                link_of[highest, other] = 1

    starts = np.zeros(nodes + 1, np.int64)
    neighbours = np.zeros(nodes * nodes, np.int64)
    count = 0
    for node in range(nodes):
        for other in range(node):
            if link_of[node, other]:
                link_of[node, other] = count
                neighbours[count] = other
                count += 1
        starts[node + 1] = count
    dense = np.zeros((n_coupling(problem), n_coupling(problem)))
    shares = np.zeros((count, states))
    inverse = np.zeros((nodes, nodes))
    return Factors(starts, neighbours, link_of, shares, np.zeros(n_variables), np.zeros(n_variables), dense, inverse)


@inner(fastmath=FAST)
def factorise(problem: Problem, stiffnesses: Floats, factors: Factors, space: Floats) -> None:
    """`stiffnesses` has an entry for each inequality. `space`, to work in, has one for each variable."""
    _eliminate_rows(problem, stiffnesses, factors, space)
    _eliminate_rewards(problem, stiffnesses, factors)
    dense = factors.dense
    for row in range(len(dense)):
        for column in range(len(dense)):
            dense[row, column] = 0.0
    for state in range(len(problem.heights)):
        _invert(factors, variables(problem, factors.gives)[0], state)
        _add_next_state(problem, factors, state, space)

    lift = len(problem.edges)
    dense[lift, lift] += variables(problem, factors.gives)[2][0]
    for row in range(lift + 1):
        dense[row, row] += 1 / stiffnesses[len(stiffnesses) - lift - 1 + row]
        for column in range(lift + 1, len(dense)):
            dense[column, row] = dense[row, column]
    _cholesky(dense)


@inner(fastmath=FAST)
def _invert(factors: Factors, node_gives: Floats, state: int) -> None:
    """Write the `inverse` of one next state's Laplacian."""
    inverse = factors.inverse
    nodes = len(inverse)
    for node in range(nodes):
        own = inverse[node]
        for other in range(node):
            own[other] = 0.0
        own[node] = node_gives[node, state]
        for link in range(factors.starts[node], factors.starts[node + 1]):
            share = factors.shares[link, state]
            lower = inverse[factors.neighbours[link]]
            for other in range(node):
                own[other] += share * lower[other]
        for link in range(factors.starts[node], factors.starts[node + 1]):
            own[node] += factors.shares[link, state] * own[factors.neighbours[link]]
        for other in range(node):
            inverse[other, node] = own[other]


@inner(fastmath=FAST)
def _add_next_state(problem: Problem, factors: Factors, state: int, moves: Floats) -> None:
    """Add how the coupling rows yield to each other through `state`. Terms with the totals go above the diagonal."""
    inverse = factors.inverse
    dense = factors.dense
    edges = problem.edges
    nodes = len(inverse)
    lift = len(edges)
    height = problem.heights[state]
    bound_gives = variables(problem, factors.gives)[1]
    follows = moves[nodes : nodes + lift]
    of_all_states = variables(problem, factors.follows)[1]
    for edge in range(lift):
        follows[edge] = of_all_states[edge, state]
        first = inverse[edges[edge, 0]]
        second = inverse[edges[edge, 1]]
        with_totals = dense[edge, lift + 1 :]
        follow = follows[edge]
        for node in range(nodes):
            moves[node] = follow * (second[node] - first[node])
        for node in range(nodes):
            with_totals[node] += moves[node]
        with_edges = dense[edge]
        for other in range(edge + 1):
            with_edges[other] += follows[other] * (
                moves[np.uint64(edges[other, 1])] - moves[np.uint64(edges[other, 0])]
            )
        with_edges[edge] += bound_gives[edge, state]
        dense[lift, edge] += height * moves[0]

    dense[lift, lift] += height**2 * inverse[0, 0]
    for node in range(nodes):
        dense[lift, lift + 1 + node] += height * inverse[0, node]
        with_totals = dense[lift + 1 + node, lift + 1 :]
        own = inverse[node]
        for other in range(node + 1):
            with_totals[other] += own[other]


@inner(fastmath=FAST)
def solve(problem: Problem, factors: Factors, forces: Floats, needs: Floats, step: Floats, prices: Floats) -> None:
    """Write the `step` under `forces` and the coupling rows' `prices`, at which those rows change by `needs`."""
    for place in range(len(step)):
        step[place] = forces[place]
    _yield_to(problem, factors, step)
    apply_coupling(problem, step, prices)
    dense = factors.dense
    for row in range(len(prices)):
        left = needs[row] - prices[row]
        for other in range(row):
            left -= dense[row, other] * prices[other]
        prices[row] = left / dense[row, row]
    for row in range(len(prices) - 1, -1, -1):
        price = prices[row] / dense[row, row]
        prices[row] = price
        for other in range(row):
            prices[other] -= dense[row, other] * price

    for place in range(len(step)):
        step[place] = forces[place]
    add_coupling_forces(problem, prices, step)
    _yield_to(problem, factors, step)


@inner(fastmath=FAST)
def _eliminate_rows(problem: Problem, stiffnesses: Floats, factors: Factors, space: Floats) -> None:
    chances, above, positive, _, _, _ = local_rows(problem, stiffnesses)
    node_gives, bound_gives, _ = variables(problem, factors.gives)
    follows = variables(problem, factors.follows)[1]
    grounds = variables(problem, space)[0]
    links = factors.shares  # They hold stiffnesses until their higher node is eliminated.
    nodes, states = chances.shape
    for link in range(len(links)):
        for state in range(states):
            links[link, state] = 0.0
    for node in range(nodes):
        for state in range(states):
            grounds[node, state] = chances[node, state] if problem.free[node, state] else _RIGID
    for edge in range(len(above)):
        link = factors.link_of[problem.edges[edge, 0], problem.edges[edge, 1]]
        for state in range(states):
            bound_gives[edge, state] = 1 / (above[edge, state] + positive[edge, state])
            follows[edge, state] = above[edge, state] * bound_gives[edge, state]
            links[link, state] = follows[edge, state] * positive[edge, state]

    for node in range(nodes - 1, -1, -1):
        start = factors.starts[node]
        stop = factors.starts[node + 1]
        gives = node_gives[node]
        for state in range(states):
            pivot = grounds[node, state]
            for link in range(start, stop):
                pivot += links[link, state]
            gives[state] = 1 / pivot
        for link in range(stop - 1, start - 1, -1):
            neighbour = factors.neighbours[link]
            for state in range(states):
                links[link, state] *= gives[state]
                grounds[neighbour, state] += links[link, state] * grounds[node, state]
            for lower in range(start, link):
                filled = factors.link_of[neighbour, factors.neighbours[lower]]
                for state in range(states):
                    links[filled, state] += links[link, state] * links[lower, state]


@inner()
def _eliminate_rewards(problem: Problem, stiffnesses: Floats, factors: Factors) -> None:
    _, _, _, wins, misses, paths = local_rows(problem, stiffnesses)
    gives = variables(problem, factors.gives)[2]
    follows = variables(problem, factors.follows)[2]
    passed_on = 0.0
    for reward in range(len(gives) - 1, -1, -1):
        ground = problem.curvatures[reward] + problem.coin * (wins[reward] + misses[reward])
        gives[reward] = 1 / (ground + paths[reward] + (passed_on if reward == 0 else 0.0))
        follows[reward] = paths[reward] * gives[reward]
        passed_on += follows[reward] * ground


@inner(fastmath=FAST)
def _yield_to(problem: Problem, factors: Factors, forces: Floats) -> None:
    """Replace `forces` by the step that the local springs take under them."""
    changes, bounds, rises = variables(problem, forces)
    node_gives, bound_gives, reward_gives = variables(problem, factors.gives)
    _, follows, reward_follows = variables(problem, factors.follows)
    shares = factors.shares
    nodes, states = changes.shape
    for edge in range(len(bounds)):
        first = problem.edges[edge, 0]
        second = problem.edges[edge, 1]
        for state in range(states):
            changes[first, state] += follows[edge, state] * bounds[edge, state]
        for state in range(states):
            changes[second, state] -= follows[edge, state] * bounds[edge, state]
    for node in range(nodes - 1, 0, -1):
        for link in range(factors.starts[node], factors.starts[node + 1]):
            neighbour = factors.neighbours[link]
            for state in range(states):
                changes[neighbour, state] += shares[link, state] * changes[node, state]
    for node in range(nodes):
        for state in range(states):
            changes[node, state] *= node_gives[node, state]
        for link in range(factors.starts[node], factors.starts[node + 1]):
            neighbour = factors.neighbours[link]
            for state in range(states):
                changes[node, state] += shares[link, state] * changes[neighbour, state]
    for edge in range(len(bounds)):
        first = problem.edges[edge, 0]
        second = problem.edges[edge, 1]
        for state in range(states):
            difference = changes[first, state] - changes[second, state]
            bounds[edge, state] = bound_gives[edge, state] * bounds[edge, state] + follows[edge, state] * difference

    force = rises[0]
    for reward in range(1, len(rises)):
        force += reward_follows[reward] * rises[reward]
    rise = force * reward_gives[0]
    for reward in range(1, len(rises)):
        rises[reward] = reward_gives[reward] * rises[reward] + reward_follows[reward] * rise
    rises[0] = rise


@inner(fastmath=FAST)
def _cholesky(matrix: Floats) -> None:
    """In place, from the lower triangle. A row that rounding makes dependent on the others gets no price."""
    for row in range(len(matrix)):
        for column in range(row + 1):
            known = 0.0
            for earlier in range(column):
                known += matrix[row, earlier] * matrix[column, earlier]
            left = matrix[row, column] - known
            if column < row:
                matrix[row, column] = left / matrix[column, column]
            else:
                matrix[row, row] = np.sqrt(left) if left > 1e-15 * known else _RIGID
