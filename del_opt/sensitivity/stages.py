"""The slopes of a stationary horizon's constant, from the Lagrangian of its flow LP.

A cut that binds is the least Σ η KL at which its exit pair gains. Each column on the way from the exit pair has a
multiplier, its *mass*, in proportion to its visits in ψ. What ψ changes is held still, and the rest of ψ moves with φ.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, entry_rows
from del_opt._support.budget import Budget
from del_opt.constants.engine.master import Lower
from del_opt.constants.result import RegretConstant
from del_opt.constants.separators.stages.cuts import StageCut
from del_opt.constants.separators.stages.descent import Descent
from del_opt.episodic.layout import NONE
from del_opt.episodic.problem import Episodic
from del_opt.errors import SolverError
from del_opt.formulations.network import Network
from del_opt.sensitivity.flow_optima import FlowOptima
from del_opt.sensitivity.partials import Partials, Slopes
from del_opt.sensitivity.tight import DISTINCT, ties

_SETTLED = 1e-3  # relative: how near the lower end the best flow must be that no descent could refute


def stage_slopes(result: RegretConstant) -> Slopes:
    """Those of the lower end, which is K if the bracket has closed."""
    assert result._found is not None
    assert isinstance(result.problem, Episodic)
    network, lower, _ = result._found[1].findings
    flow = np.zeros(len(network.columns)) if lower.unrefuted is None else lower.unrefuted
    if not min(network.gaps @ flow, result.upper) <= result.lower * (1 + _SETTLED):
        raise SolverError("the lower end was still rising, so its duals give no gradient; try a larger `time_limit`")
    partials = _partials(network, lower, flow)
    kinks = list(ties(network))
    if result.lower > 0:
        kinks += _degeneracy(result.problem, network, lower, flow)
    return Slopes(partials, *partials.totals(), kinks)


def _partials(network: Network, lower: Lower, flow: Floats) -> Partials:
    """Those of Σ η (δ + v(x) − p·v) + Σ μ_c (1 − f_c(η))."""
    partials = Partials.of_cost(network.question, flow, network.columns)
    potential = lower.duals.potential[network.node]
    partials.of_entries -= network.flat(flow)[entry_rows(partials.indptr)] * potential[partials.indices]
    for cut, dual in zip(lower.cuts.models, lower.duals.weights.tolist(), strict=True):
        if dual > 0:
            _add_cut(partials, cut, dual)
    return partials


def _add_cut(partials: Partials, cut: StageCut, dual: float) -> None:
    stages = cut.stages
    network = stages.network
    mdp = network.question.mdp
    laws = stages.columns.laws
    positions, next_layers = stages.arrivals
    old_rows, old_means = stages.base_laws
    rows, means = cut.change.applied_to(old_rows, old_means)
    moved = rows - old_rows
    lifts = means - old_means
    visits, values = Descent(stages, Budget()).route(cut.change, stages.order_for([cut.exit_pair]))
    bias = stages.setting.heights + values
    next_biases = np.append(bias, 0)[positions].T

    # The cut is the nearest for its own rates, scaled so that they give it 1. Along the change, KL has the slope λ.
    reward_rates, row_rates = (np.where(rates < np.inf, rates, 0) for rates in cut.rates)
    form = stages.setting.laws
    variances = (means - form.low) * (form.high - means) if form.width else form.sigma**2 + form.jump * means
    of_means = np.divide(lifts, variances, out=np.zeros(len(lifts)), where=lifts > 0)
    of_rows = np.divide(moved**2, rows, out=np.zeros(rows.shape), where=rows > 0).sum(axis=1)
    exit_pair_lift = visits @ (lifts[laws] + (moved @ next_biases)[laws, next_layers])
    multiplier = (reward_rates @ (of_means * lifts) + row_rates @ of_rows) / exit_pair_lift
    price = dual / cut.cost
    masses = price * multiplier * visits

    # Through the targets, and the bias at the states to which ψ leads.
    partials.add_targets(network.columns, -masses)
    by_layer = np.zeros((len(positions), stages.n_laws))
    np.add.at(by_layer, (next_layers, laws), masses)
    partials.of_bias += mdp.kernel.T @ network.flat(masses)
    partials.of_bias[positions[positions != NONE]] += (by_layer @ moved)[positions != NONE]

    # A law's KL is put at its first pair, since only the sum over the stages counts.
    lifted = np.flatnonzero(lifts > 0)
    of_kl = mdp.reward_model.k_inf_slope(old_means[lifted], lifts[lifted], of_means[lifted])
    partials.of_rewards[stages.first_pairs[lifted]] -= price * reward_rates[lifted] * of_kl
    partials.of_rewards[network.columns] += masses * (lifts[laws] == 0)

    # More mass on a free entry is spread as ψ spreads the rest of it.
    free = stages.unknown[1] & moved.any(axis=1, keepdims=True)
    spread = (rows * free) @ next_biases / np.maximum((rows * free).sum(axis=1, keepdims=True), 1e-300)
    pairs = entry_rows(partials.indptr)
    entries = np.flatnonzero(np.isin(pairs, network.columns) & (partials.chances > 0))
    columns = np.searchsorted(network.columns, pairs[entries])
    own = (laws[columns], stages.structure.problem.base_states[partials.indices[entries]])
    is_free = free[own] & stages.shows_row[columns]
    reached = np.where(is_free, spread[laws[columns], next_layers[columns]], bias[partials.indices[entries]])
    partials.of_entries[entries] += masses[columns] * reached
    first = is_free & (pairs[entries] == stages.first_pairs[laws[columns]])
    own = (own[0][first], own[1][first])
    partials.of_entries[entries[first]] -= price * row_rates[own[0]] * np.log(old_rows[own] / rows[own])


def _degeneracy(problem: Episodic, network: Network, lower: Lower, flow: Floats) -> Iterator[str]:
    """Flows that differ only in the stage at which they see a law give the base MDP the same slopes."""
    optima = FlowOptima(network, lower, flow)
    try:
        by_flows = [_on_base(problem, _partials(network, lower, each)) for each in optima.flows()]
        by_duals = [_on_base(problem, _partials(network, each, flow)) for each in optima.duals()]
    except SolverError as error:
        yield str(error)
        return
    if any(np.ptp(slopes, axis=0).max() > DISTINCT * np.abs(slopes).max() for slopes in (by_flows, by_duals)):
        yield "the flow LP is degenerate, so its rates or its duals may not be unique"


def _on_base(problem: Episodic, partials: Partials) -> Floats:
    """The slopes of the rewards and of the moves that are made, each times its own size."""
    mdp = problem.mdp
    of_rewards, of_entries = partials.totals()
    table = sparse.csr_array((of_entries, partials.indices, partials.indptr), problem.loop.kernel.shape)
    of_rewards, of_moves = problem.on_base(of_rewards, table)
    of_moves = of_moves.reshape(mdp.kernel.shape)[entry_rows(mdp.kernel.indptr), mdp.kernel.indices]
    both = np.append(of_rewards * mdp.reward_scale, of_moves * mdp.kernel.data)
    return np.where(np.isfinite(both), both, 0)
