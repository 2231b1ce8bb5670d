"""The slopes of the tight constant of an MDP with away states, and the places where it has none."""

from collections.abc import Iterator

import numpy as np

from del_opt._support.arrays import Floats
from del_opt.constants.engine.master import Lower
from del_opt.constants.result import RegretConstant
from del_opt.errors import SolverError
from del_opt.formulations.network import Network
from del_opt.sensitivity.flow_optima import FlowOptima
from del_opt.sensitivity.loop_rows import flow_partials
from del_opt.sensitivity.partials import CLOSE, Partials, Slopes

DISTINCT = 0.03  # of the greatest slope: optimal solutions whose slopes differ by more make a kink
_UNVISITED = 1e-3  # of K: a node with so little flow may have none at the optimum


def tight_slopes(result: RegretConstant) -> Slopes:
    """`result` is that of a structure that splits, with a bracket that has closed."""
    assert result._found is not None
    _, bracket = result._found
    network = bracket.findings.network
    lower = bracket.findings.lower
    partials = flow_partials(network, lower, bracket.rates)
    _forget_changes_of_network(partials, network, bracket.rates, lower.value)
    of_rewards, of_entries = partials.totals()

    kinks = [*ties(network), *_vanishing_loops(network), *dict.fromkeys(partials.kinks)]
    if network.homes.n_homes > 1:
        # The least change to optimal play leaves one home, and another programme.
        for pair in np.flatnonzero(network.question.plan.optimal).tolist():
            of_rewards[pair] = np.nan
            of_entries[partials.entries_of(pair)] = np.nan
    elif lower.value > 0:
        kinks += _degeneracy(network, lower, bracket.rates)
    return Slopes(partials, of_rewards, of_entries, kinks)


def _forget_changes_of_network(partials: Partials, network: Network, rates: Floats, value: float) -> None:
    """The moves of probability 0 that would change the programme itself, and not only its numbers."""
    question = network.question
    homes = network.homes
    freedom = question.structure.freedom
    partials.forget_new_moves(np.flatnonzero(homes.kept), homes.home < 0)
    partials.forget_new_moves(np.flatnonzero(question.mdp.available), homes.dropped)
    if freedom.transitions and not freedom.support:  # A confusing model could use the new move at once.
        partials.forget_new_moves(network.columns, np.ones(question.mdp.n_states, dtype=bool))

    # A node with no flow has no one dual potential.
    flows = np.bincount(network.source, rates * network.leaving, network.n_nodes)
    is_unvisited = flows * question.mdp.reward_scale < _UNVISITED * value
    for node in range(network.n_nodes):
        is_unsettled = (is_unvisited[network.node] | is_unvisited[node]) & (network.node != node)
        partials.forget_new_moves(network.columns[network.source == node], is_unsettled)


def ties(network: Network) -> Iterator[str]:
    """A tie at an away state is none of these: K depends on h only at home."""
    mdp = network.question.mdp
    tied = np.flatnonzero(network.homes.kept.sum(axis=1) > 1)
    if tied.size:
        yield f"optimal actions are tied at the states {mdp.state_names(tied)}, and K blows up if a tie is broken"
    if network.homes.n_homes > 1:
        yield "several classes of states are optimal"


def _vanishing_loops(network: Network) -> Iterator[str]:
    """A column that can just reach g, by staying where it is or as a way out of home, may gain or lose a row."""
    question = network.question
    mdp = question.mdp
    freedom = question.structure.freedom
    close = CLOSE * (mdp.reward_scale + question.plan.span)
    pairs = network.columns
    best_rewards = np.where(question.laws.free_rewards[pairs], mdp.reward_model.high, mdp.rewards.ravel()[pairs])
    may_stay = True if question.scope is None else question.scope.holds(pairs, pairs // mdp.n_actions)
    can_stay = (network.leaving == 0) | (may_stay & (freedom.transitions and freedom.support))
    is_at_home = network.source < network.homes.n_homes
    by_staying = can_stay & (np.abs(best_rewards - question.plan.gain) <= close)
    by_leaving = is_at_home & (np.abs(network.rooms_under(np.zeros(network.n_nodes))) <= close)
    on_the_point = network.columns[by_staying | by_leaving]
    if on_the_point.size:
        yield f"{mdp.pair_name(on_the_point[0])} is on the point of having a confusing model, or losing it"


def _degeneracy(network: Network, lower: Lower, rates: Floats) -> Iterator[str]:
    optima = FlowOptima(network, lower, rates)
    try:
        by_flows = [flow_partials(network, lower, flow) for flow in optima.flows()]
        by_duals = [flow_partials(network, duals, rates) for duals in optima.duals()]
    except SolverError as error:
        yield str(error)
        return
    if _differ(*by_flows) or _differ(*by_duals):
        yield "the flow LP is degenerate, so its rates or its duals may not be unique"


def _differ(first: Partials, second: Partials) -> bool:
    """In the slopes of the rewards, or in those of the moves that have a positive probability."""
    slopes = []
    for partials in (first, second):
        of_rewards, of_entries = partials.totals()
        of_moves = of_entries[partials.chances > 0] * partials.chances[partials.chances > 0]
        both = np.append(of_rewards * partials.question.mdp.reward_scale, of_moves)
        slopes.append(np.where(np.isfinite(both), both, 0))
    return bool(np.abs(slopes[0] - slopes[1]).max() > DISTINCT * np.abs(slopes).max())
