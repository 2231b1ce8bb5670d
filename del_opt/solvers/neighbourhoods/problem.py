"""The nearest confusing MDP under Lipschitz constraints, as linear rows with a weighted logarithm on some slacks.

Node 0 is the lifted pair. The variables are the change d(i, y) in each chance, a bound z(e, y) on the positive part of
each edge's difference, and the rise t(k) of each neighbour's reward. With an edge e = (a, b), the rows are

    chances   p(i, y) + d(i, y) ≥ 0                       budgets   ℓ(e)/2 − Σ_y z(e, y) ≥ 0
    above     z(e, y) − (p + d)(a, y) + (p + d)(b, y) ≥ 0   lift      t(0) + h·d(0) − gap ≥ 0
    positive  z(e, y) ≥ 0                                 totals    Σ_y d(i, y) = 0
    wins      r(k) + t(k) ≥ 0
    misses    1 − r(k) − t(k) ≥ 0
    paths     slack(k) − t(0) + t(k) ≥ 0, and for k = 0 a cap on t(0).

Those on the left are local: each has one next state, or only rewards. Those on the right couple them.
Up to a constant, Σ η KL is −Σ weight·log(slack) over the chances, wins and misses, plus ½ Σ curvature·t² if rewards
are normal.
"""

from typing import NamedTuple

from del_opt._support.arrays import Bools, Floats, Ints
from del_opt._support.compiled import inner

FAST = {"reassoc", "contract"}


class Problem(NamedTuple):
    free: Bools
    """Which chances may change, as (nodes, next states)."""
    edges: Ints
    """(a, b) with a > b."""
    heights: Floats
    """h."""
    coin: float
    """1 if rewards are coins. With 0, the wins and misses are idle."""
    curvatures: Floats
    constants: Floats
    weights: Floats
    """These two have an entry for each row, in the order above."""


@inner()
def n_variables(problem: Problem) -> int:
    nodes, states = problem.free.shape
    return (nodes + len(problem.edges)) * states + len(problem.curvatures)


@inner()
def n_coupling(problem: Problem) -> int:
    return len(problem.edges) + 1 + len(problem.free)


@inner()
def variables(problem: Problem, flat: Floats) -> tuple[Floats, Floats, Floats]:
    """Views of d, z and t."""
    nodes, states = problem.free.shape
    tables = nodes + len(problem.edges)
    table = flat[: tables * states].reshape(tables, states)
    return table[:nodes], table[nodes:], flat[tables * states :]


@inner()
def local_rows(problem: Problem, flat: Floats) -> tuple[Floats, Floats, Floats, Floats, Floats, Floats]:
    """Views of the chances, above, positive, wins, misses and paths."""
    nodes, states = problem.free.shape
    edges = len(problem.edges)
    tables = nodes + 2 * edges
    table = flat[: tables * states].reshape(tables, states)
    count = len(problem.curvatures)
    rest = flat[tables * states :]
    wins = rest[:count]
    misses = rest[count : 2 * count]
    paths = rest[2 * count : 3 * count]
    return table[:nodes], table[nodes : nodes + edges], table[nodes + edges :], wins, misses, paths


@inner(fastmath=FAST)
def apply_local(problem: Problem, point: Floats, result: Floats) -> None:
    """Write the local rows at `point`, without their constants."""
    changes, bounds, rises = variables(problem, point)
    chances, above, positive, wins, misses, paths = local_rows(problem, result)
    for node in range(len(changes)):
        for state in range(changes.shape[1]):
            chances[node, state] = changes[node, state]
    for edge in range(len(bounds)):
        first = changes[problem.edges[edge, 0]]
        second = changes[problem.edges[edge, 1]]
        for state in range(len(first)):
            above[edge, state] = bounds[edge, state] - first[state] + second[state]
            positive[edge, state] = bounds[edge, state]
    for reward in range(len(rises)):
        wins[reward] = problem.coin * rises[reward]
        misses[reward] = -wins[reward]
        paths[reward] = rises[reward] - rises[0]
    paths[0] = -rises[0]


@inner(fastmath=FAST)
def local_forces(problem: Problem, multipliers: Floats, forces: Floats) -> None:
    """The transpose of `apply_local`."""
    on_changes, on_bounds, on_rises = variables(problem, forces)
    chances, above, positive, wins, misses, paths = local_rows(problem, multipliers)
    for node in range(len(on_changes)):
        for state in range(on_changes.shape[1]):
            on_changes[node, state] = chances[node, state]
    for edge in range(len(on_bounds)):
        first = on_changes[problem.edges[edge, 0]]
        second = on_changes[problem.edges[edge, 1]]
        for state in range(len(first)):
            on_bounds[edge, state] = above[edge, state] + positive[edge, state]
            first[state] -= above[edge, state]
            second[state] += above[edge, state]
    on_rises[0] = problem.coin * (wins[0] - misses[0]) - paths[0]
    for reward in range(1, len(on_rises)):
        on_rises[reward] = problem.coin * (wins[reward] - misses[reward]) + paths[reward]
        on_rises[0] -= paths[reward]


@inner(fastmath=FAST)
def apply_coupling(problem: Problem, point: Floats, result: Floats) -> None:
    """Write the budgets, the lift and the totals at `point`, without their constants."""
    changes, bounds, rises = variables(problem, point)
    edges, states = bounds.shape
    for edge in range(edges):
        total = 0.0
        for state in range(states):
            total += bounds[edge, state]
        result[edge] = -total
    lift = rises[0]
    for state in range(states):
        lift += problem.heights[state] * changes[0, state]
    result[edges] = lift
    for node in range(len(changes)):
        total = 0.0
        for state in range(states):
            total += changes[node, state]
        result[edges + 1 + node] = total


@inner(fastmath=FAST)
def add_coupling_forces(problem: Problem, multipliers: Floats, forces: Floats) -> None:
    """The transpose of `apply_coupling`, added to `forces`."""
    on_changes, on_bounds, on_rises = variables(problem, forces)
    edges, states = on_bounds.shape
    for edge in range(edges):
        price = multipliers[edge]
        if price != 0:
            for state in range(states):
                on_bounds[edge, state] -= price
    price = multipliers[edges]
    on_rises[0] += price
    for state in range(states):
        on_changes[0, state] += price * problem.heights[state]
    for node in range(len(on_changes)):
        price = multipliers[edges + 1 + node]
        if price != 0:
            for state in range(states):
                on_changes[node, state] += price
