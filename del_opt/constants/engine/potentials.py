"""Potentials: those that price the way to one node, and those under which every column has a positive gap."""

import warnings
from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from del_opt._support.arrays import Floats, Ints, entry_rows, ranks_within, totals_by
from del_opt._support.cutoff import check_time
from del_opt._support.factors import solve_m_matrix
from del_opt.constants.engine.stopping import STOP, Moves, best_at_each_node, optimal_stopping
from del_opt.constants.engine.work import factors_cheaply
from del_opt.errors import GainError, SolverError
from del_opt.formulations.network import Network
from del_opt.model.mdp import MDP
from del_opt.model.rewards import Gaussian
from del_opt.planning.planner import plan

Ways = dict[int, tuple[Floats, Ints]]
"""For some nodes, the potential and the policy of the `way_to` each."""


def way_to(network: Network, goal: int) -> tuple[Floats, Ints] | None:
    """Minus the least regret on the way from each node to `goal`, and a column for each node that attains it.

    The potential errs low, so that those columns surely have no gap under it. Nodes of other regions get the column
    −1, and so does the goal. It is None if the way is too long for double precision.
    """
    steps = csgraph.shortest_path(network.graph().T, unweighted=True, indices=goal)
    on_the_way = np.isfinite(steps) & (steps > 0)
    potential = np.zeros(network.n_nodes)
    if not on_the_way.any():
        return potential, np.full(network.n_nodes, STOP)

    def margins(potential: Floats) -> Floats:
        return 4 * network.errors_under(potential) + 1e-13 * np.abs(potential).max()

    # The search starts from the columns that are likeliest to come nearer.
    exits = network.exits
    columns = entry_rows(exits.indptr)
    moves = Moves(columns, network.source[columns], exits.indices, exits.data)
    nearer = totals_by(columns, moves.chances * (steps[moves.targets] < steps[moves.sources]), exits.shape[0])
    policy = np.where(on_the_way, best_at_each_node(network, nearer), STOP)
    rewards = np.where(on_the_way[network.source], -network.gaps, -np.inf)
    with np.errstate(invalid="ignore", over="ignore"):
        found = optimal_stopping(network, moves, rewards, np.where(on_the_way, -np.inf, 0), policy, margins)
        policy = found.policy
        potential = found.totals(np.where(on_the_way, (rewards - margins(found.potential))[policy], 0))
    return (potential, policy) if np.isfinite(potential).all() else None


def gapless_way_to(network: Network, home: int) -> Ints:
    """For each other node, a column with no gap. Together they cannot circulate, so they lead to this home."""
    policy = best_at_each_node(network, -network.gaps)
    policy[home] = -1
    return policy


def first_interior(network: Network) -> Floats | None:
    """Some potential under which every column has a positive gap; None if double precision cannot hold one.

    The columns with no gap form no loop. So the longest expected run of them falls by at least 1 along each, and a
    small multiple of it gives them a gap while it takes at most half of any other.
    """
    gapless = np.flatnonzero(network.gaps == 0)
    if not len(gapless):
        return np.zeros(network.n_nodes)
    try:
        runs = _longest_runs(network, gapless)
    except (SolverError, GainError):
        return None
    rises = -(network.drifts @ runs)
    losing = (rises > 0) & (network.gaps > 0)
    step = (network.gaps[losing] / rises[losing]).min(initial=network.question.mdp.reward_scale) / 2
    potential = step * runs
    return potential if network.is_interior(potential) else None


def _longest_runs(network: Network, columns: Ints) -> Floats:
    """The most moves that play can expect to make from each node with these columns, as the bias of an MDP."""
    nodes = network.source[columns]
    actions = 1 + ranks_within(nodes)  # Action 0 stops.
    exits = network.exits[columns]
    rows = entry_rows(exits.indptr)
    end = network.n_nodes
    everyone = np.arange(end + 1)
    moves = MDP.from_outcomes(
        states=np.concatenate([everyone, nodes[rows]]),
        actions=np.concatenate([np.zeros(end + 1, int), actions[rows]]),
        next_states=np.concatenate([np.full(end + 1, end), exits.indices]),
        probabilities=np.concatenate([np.ones(end + 1), exits.data / network.leaving[columns][rows]]),
        rewards=np.concatenate([np.zeros(end + 1), 1 / network.leaving[columns][rows]]),
        n_states=end + 1,
        n_actions=int(actions.max()) + 1,
        reward_model=Gaussian(),
    )
    return plan(moves).bias[:end]


def central(network: Network, start: Floats, reach: float) -> Floats:
    """The potential with the least Σ 1 / δ + Σ v² / 2·reach³, by Newton's method from an interior one.

    The first sum is the cost of the rates 1 / δ². The second keeps w from growing: an alternative can move mass to
    the state of greatest w, so a high one makes every lift cheap. The least point does not depend on any order.
    """
    moving = np.flatnonzero(network.leaving)
    drifts = network.drifts[moving]
    own_gaps = network.gaps[moving] / reach
    is_small = factors_cheaply(network)

    def cost(point: Floats) -> float:
        gaps = own_gaps + drifts @ point
        return float((1 / gaps).sum() + point @ point / 2) if (gaps > 0).all() else np.inf

    point = start / reach
    most_steps = 80 if is_small else min(8, 1 + 400_000 // max(drifts.nnz, 1))
    n_bends = min(np.square(np.diff(drifts.indptr), dtype=float).sum(), len(point) ** 2)
    for _ in range(most_steps):
        check_time(needed=1.5e-7 * n_bends)
        gaps = own_gaps + drifts @ point
        slopes = point - drifts.T @ gaps**-2
        bends = drifts.T @ sparse.diags_array(2 / gaps**3) @ drifts + sparse.eye_array(len(point))
        step = -newton_step(bends, slopes, is_small)
        if not -slopes @ step > 1e-14 * cost(point):
            break
        point = _along(cost, point, step)
    found = point * reach
    return found if network.is_interior(found) else start


def flattest(network: Network, interior: Floats) -> Floats:
    """An interior potential whose w is equal at as many nodes as may be, so that moving mass anew gains little."""
    prices = network.gaps_under(interior)
    potential = -network.question.plan.heights[network.first_states]
    for _ in range(100):
        check_time()
        gaps = network.gaps_under(potential)
        if (gaps >= 0.1 * prices).all():
            return potential
        rises = np.zeros(network.n_nodes)
        np.maximum.at(rises, network.source, 0.2 * prices - gaps)
        potential = potential + rises
    share = 0.9 / max((1 - network.gaps_under(potential) / prices).max(), 0.9)
    return share * potential + (1 - share) * interior


def for_needs(network: Network, needs: Floats, start: Floats) -> tuple[Floats, Floats, int]:
    """Nearly the flow with the least Σ η δ + Σ needs / η, its potential, and how many of Newton's steps that took.

    It is η = √(needs / δ), under the interior potential with the greatest Σ √(needs δ).
    """
    drifts = network.drifts

    def cost(potential: Floats) -> float:
        gaps = network.gaps_under(potential)
        return -2 * float(np.sqrt(needs * gaps).sum()) if (gaps > 0).all() else np.inf

    potential = start
    for steps in range(1, 31):  # noqa: B007
        check_time()
        gaps = network.gaps_under(potential)
        rates = np.sqrt(needs / gaps)
        if network.imbalance(rates) <= 1e-2:
            break
        bends = drifts.T @ sparse.diags_array(rates / (2 * gaps)) @ drifts
        potential = _along(cost, potential, newton_step(bends, drifts.T @ rates))
    return rates, potential, steps


def newton_step(matrix: sparse.sparray, sides: Floats, is_small: bool = True) -> Floats:
    """The matrix is over the nodes, and positive semidefinite. If it is not small, the step is only a rough one."""
    scales = sparse.diags_array(matrix.diagonal() ** -0.5)
    scaled = scales @ matrix @ scales + 1e-13 * sparse.eye_array(len(sides))
    if is_small:
        return scales @ solve_m_matrix(scaled, scales @ sides)
    with warnings.catch_warnings(action="ignore"):  # Any step that descends will do.
        return scales @ linalg.cg(scaled, scales @ sides, rtol=1e-3, maxiter=40, callback=check_time)[0]


def _along(cost: Callable[[Floats], float], point: Floats, step: Floats) -> Floats:
    """A lower point on this line. Near a gap of 0, Newton's step is far too short, so it doubles while that helps."""
    here = cost(point)
    length = 1.0
    while length > 1e-12 and not cost(point + length * step) < here:
        length /= 2
    while length >= 1 and cost(point + 2 * length * step) < cost(point + length * step):
        length *= 2
    return point + length * step if length > 1e-12 else point
