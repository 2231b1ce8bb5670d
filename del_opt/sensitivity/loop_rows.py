"""The partial derivatives of the flow LP's Lagrangian: its cost, its flow rows, and the rows of its confusing loops.

A loop that binds is the least Σ η KL at which its policy gains g. The multiplier of each of the policy's columns,
its *mass*, is proportional to the policy's stationary flow in ψ, and is η λ wherever the column is lifted.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from del_opt._support.arrays import Bools, Floats, Ints
from del_opt._support.factors import solve_m_matrix
from del_opt.constants.engine.master import Lower
from del_opt.constants.separators.travel.policies import LiftedPolicy
from del_opt.divergences.k_inf import k_inf
from del_opt.formulations.network import Network
from del_opt.sensitivity.linear_rows import add_own_laws
from del_opt.sensitivity.partials import CLOSE, Partials, extremes

_SLIGHT = 1e-7  # of a loop's greatest lift: less than this only makes up for rounding


def flow_partials(network: Network, lower: Lower, rates: Floats) -> Partials:
    """Those of Σ η (δ + v(x) − p·v) + Σ μ_c (1 − f_c(η)), at this flow and at the duals of `lower`."""
    partials = Partials.of_cost(network.question, rates, network.columns)
    potential = lower.duals.potential[network.node]
    for pair, rate in zip(network.columns, rates, strict=True):
        entries = partials.entries_of(pair)
        partials.of_entries[entries] -= rate * potential[partials.indices[entries]]

    cuts = lower.cuts
    for model, pair, dual in zip(cuts.models, cuts.lifted, lower.duals.weights, strict=True):
        if dual > 0:
            _add_loop(partials, network, model.only(pair), dual)
    return partials


def _add_loop(partials: Partials, network: Network, loop: LiftedPolicy, dual: float) -> None:
    question = network.question
    anchor_node = network.source[loop.anchors[0]]
    bias = network.bias_under(loop.potential, network.region[anchor_node])
    gaps = network.gaps_under(loop.potential)
    lifted = loop.lifted[gaps[loop.lifted] > _SLIGHT * gaps[loop.lifted].max()]
    policy = loop.route()
    flow = _stationary_flow(_moves(network, replace(loop, lifted=lifted)), anchor_node)
    is_visited = flow > 0
    lifted = lifted[is_visited[network.source[lifted]]]
    unlifted = np.setdiff1d(policy[is_visited], lifted)

    # The loop is the nearest for the rates mass / λ, which must give it an information of 1. That sets the scale.
    lifts = k_inf(question.targets.laws, bias, network.columns[lifted], gaps[lifted])
    implied_rates = flow[network.source[lifted]] / lifts.multiplier
    scale = dual / (implied_rates @ lifts.cost)
    masses = scale * flow

    partials.add_targets(network.columns[policy[is_visited]], -masses[is_visited])
    outside = add_own_laws(partials, bias, network.columns[lifted], scale * implied_rates, lifts)
    partials.of_bias[bias.argmax()] += outside
    for column in unlifted:
        _add_unlifted(partials, bias, network.columns[column], masses[network.source[column]])

    # Where the loop never goes, nothing has settled its potential.
    partials.forget_new_moves(network.columns[policy[is_visited]], ~is_visited[network.node])

    top, _ = extremes(bias)
    if outside and top.sum() > 1:
        names = question.mdp.state_names(np.flatnonzero(top))
        partials.kinks.append(f"the states {names} tie for the greatest bias of a confusing model")
    if _has_tied_routes(network, gaps, unlifted):
        partials.kinks.append("a confusing model has two routes that are equally good")


def _moves(network: Network, loop: LiftedPolicy) -> sparse.csr_array:
    """For each node, the chance in ψ that the policy leads to each other node."""
    policy = loop.route()
    rows = loop.witness(network.columns[loop.anchors[0]]).rows
    lifted_nodes = network.source[loop.lifted]
    keeps_its_law = policy >= 0
    keeps_its_law[lifted_nodes] = False
    kept = sparse.diags_array(keeps_its_law.astype(float)) @ network.exits[policy]

    numbers, states = np.nonzero(rows)
    sources = lifted_nodes[numbers]
    ends = network.node[states]
    chances = rows[numbers, states] * (sources != ends)
    moves = sparse.csr_array(kept + sparse.csr_array((chances, (sources, ends)), shape=kept.shape))
    moves.eliminate_zeros()
    return moves


def _stationary_flow(moves: sparse.csr_array, anchor_node: int) -> Floats:
    """The visits to each node between two to `anchor_node`."""
    flow = np.zeros(moves.shape[0])
    flow[anchor_node] = 1
    others = csgraph.breadth_first_order(moves, anchor_node, return_predecessors=False)[1:]
    if len(others):
        balance = sparse.diags_array(moves.sum(axis=1)[others]) - moves[others][:, others].T
        flow[others] = solve_m_matrix(balance, (moves.T @ flow)[others])
    return flow


def _add_unlifted(partials: Partials, bias: Floats, pair: int, mass: float) -> None:
    """ψ has φ's law here, so its u = r + p·w moves with φ's."""
    laws = partials.question.targets.laws
    entries = partials.entries_of(pair)
    states = partials.indices[entries]
    partials.of_rewards[pair] += mass
    partials.of_entries[entries] += mass * bias[states]
    partials.of_bias[states] += mass * partials.chances[entries]

    # A law on the edge of its range may begin to be lifted as soon as it leaves the edge.
    if laws.freedom.transitions:
        partials.forget_new_moves(np.array([pair]), np.ones(len(bias), dtype=bool))
    if laws.free_rewards[pair] and laws.means[pair] in (laws.reward_model.low, laws.reward_model.high):
        partials.of_rewards[pair] = np.nan


def _has_tied_routes(network: Network, gaps: Floats, unlifted: Ints) -> bool:
    """Whether a column that needs no lift could be replaced by another."""
    question = network.question
    needs_no_lift: Bools = np.abs(gaps) <= CLOSE * (question.mdp.reward_scale + question.plan.span)
    choices = np.bincount(network.source, needs_no_lift, network.n_nodes)
    return bool((choices[network.source[unlifted]] > 1).any())
