"""The partial derivatives of each binding f_j of an exact Lipschitz solve, from its subproblem's multipliers."""

from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Bools, Floats, Ints, entry_rows
from del_opt.constants.result import RegretConstant
from del_opt.constants.separators.cones.nearby import NearbySubproblem
from del_opt.constants.separators.cones.subproblem import Subproblem
from del_opt.constants.separators.cones.subproblems import AnySubproblem, positive_weights, subproblems_of
from del_opt.divergences.witness import Witness
from del_opt.errors import SolverError
from del_opt.formulations.envelope import envelope_rows
from del_opt.model.rewards.base import Form
from del_opt.sensitivity.partials import Partials
from del_opt.structures.lipschitz_edges import Edges, RewardEdges


class _Pulls(NamedTuple):
    """A subproblem's multipliers, as the slope of f_j in each chance and mean of ψ that is held still."""

    price: float
    """That of the lift."""
    on_rows: Floats
    on_means: Floats
    moving_rows: Bools
    moving_means: Bools
    """The pairs whose rows, and those whose means, the subproblem has as variables."""


def add_cone_rows(partials: Partials, result: RegretConstant, tol: float) -> None:
    question = partials.question
    duals = result.duals.ravel()
    rates = result.rates.ravel()[question.suboptimal]
    lifted, envelope = envelope_rows(question)
    weights = positive_weights(question, rates, tol / 10)
    tight = 1 + 10 * tol
    rows = []
    for subproblem in subproblems_of(
        question, lifted[(envelope @ rates <= tight) | (duals[lifted] > 0)], for_slopes=True
    ):
        dual = duals[subproblem.pair]
        lower, upper, witness, _ = subproblem.solve(weights, tol, enough=np.inf if dual else tight)
        if dual and (witness is None or upper - lower > 1e-4):
            raise SolverError(f"the subproblem of {question.mdp.pair_name(subproblem.pair)} gave no sound multipliers")
        if witness is not None and dual:
            _add_subproblem(partials, subproblem, witness, weights, dual)
        if witness is not None and upper <= tight:
            rows.append(witness.information(question.mdp, question.suboptimal) * rates)
    # The duals are unique if the binding rows are independent on the pairs that are explored.
    if rows and np.linalg.matrix_rank(np.array(rows), tol=10 * tol) < len(rows):
        partials.kinks.append("the programme is degenerate, so its duals may not be unique")


def _add_subproblem(
    partials: Partials, subproblem: AnySubproblem, witness: Witness, weights: Floats, dual: float
) -> None:
    if isinstance(subproblem, NearbySubproblem) and subproblem.fallback is not None and subproblem.fallback.last:
        subproblem = subproblem.fallback
    if isinstance(subproblem, NearbySubproblem):
        pulls = _through_neighbourhood(partials, subproblem, dual)
    else:
        pulls = _through_cones(partials, subproblem, dual)
    space = subproblem.space
    pair = subproblem.pair
    rows = space.rows.copy()
    means = space.means.copy()
    rows[witness.pairs] = witness.rows
    means[witness.pairs] = witness.means

    # Through the lift: r_ψ + p_ψ·h ≥ g + h(x).
    partials.add_targets(np.array([pair]), np.array([-dual * pulls.price]))
    partials.of_bias += dual * pulls.price * rows[pair]
    partials.uses_top |= bool(rows[pair][space.rows[pair] == 0].sum() > 1e-6)

    # A pinned coordinate of ψ moves with φ's, and so pulls on the constraints. A free one changes only its KL.
    free_means = weights * _reward_slopes(space.reward_form, space.means, means)
    partials.of_rewards -= dual * np.where(pulls.moving_means, free_means, pulls.on_means)
    moving = pulls.moving_rows
    of_rows = pulls.on_rows.copy()
    of_free = weights[moving, None] * _log_ratios(space.rows[moving], rows[moving])

    # A known chance in a row that moves takes its mass from the free ones.
    shares = rows[moving] * space.free_rows[moving]
    is_known = ~space.free_rows[moving] & (space.rows[moving] > 0)
    mean_pulls = (shares * of_rows[moving]).sum(axis=1) / np.maximum(shares.sum(axis=1), 1e-300)
    of_rows[moving] = np.where(is_known, of_rows[moving] - mean_pulls[:, None], of_free)
    partials.of_entries -= dual * of_rows[entry_rows(partials.indptr), partials.indices]


def _through_cones(partials: Partials, subproblem: Subproblem, dual: float) -> _Pulls:
    """Add what goes through the Lipschitz constraints, and return the rest."""
    assert subproblem.last is not None
    space = subproblem.space
    programme, solution, members = subproblem.last
    part = programme.part
    multipliers = np.zeros(len(part.source.bound))
    multipliers[part.source_rows], price = programme.multipliers(solution)

    start = len(space.base.bound) + len(subproblem.branch.bound)  # Their rows come last.
    for family, edges in zip(space.families, members, strict=True):
        assert isinstance(family, Edges)
        prices, used = family.limit_prices(edges, multipliers[start:])
        start += used
        ends = (family.first[edges], family.second[edges])
        if isinstance(family, RewardEdges):
            partials.add_distances(*ends, of_rewards=dual * prices, of_transitions=np.zeros(len(prices)))
        else:
            _add_transition_edges(partials, ends, dual * prices, dual * price)

    on_rows, on_means = np.split(part.source.matrix.T @ multipliers, [space.rows.size])
    on_rows = on_rows.reshape(space.rows.shape)
    on_rows[subproblem.pair] -= price * subproblem.lift.bias
    on_means[subproblem.pair] -= price
    moving_rows, moving_means = np.isin(np.arange(2 * len(on_means)), space.block[part.places]).reshape(2, -1)
    return _Pulls(price, on_rows, on_means, moving_rows, moving_means)


def _through_neighbourhood(partials: Partials, subproblem: NearbySubproblem, dual: float) -> _Pulls:
    """The same for the other solver, in which the multiplier of a neighbour's reward runs along its whole path."""
    assert subproblem.last is not None
    space = subproblem.space
    near, multipliers = subproblem.last
    rewards = near.rewards
    price, edges, paths = multipliers

    ends = near.nodes[near.edges[:, 0]], near.nodes[near.edges[:, 1]]
    apart = near.limits[near.edges[:, 0], ends[1]] > 0
    _add_transition_edges(partials, ends, dual * apart * edges.max(axis=1) / 2, dual * price)
    neighbours = np.append(rewards.capping, rewards.pairs[1:])
    flows = np.zeros(len(space.means))
    while (neighbours != subproblem.pair).any():
        np.add.at(flows, neighbours, paths * (neighbours != subproblem.pair))
        neighbours = rewards.parents[neighbours]
    used = np.flatnonzero(flows)
    prices = dual * flows[used] * space.question.mdp.reward_model.unit
    partials.add_distances(rewards.parents[used], used, of_rewards=prices, of_transitions=np.zeros(len(used)))

    row_slopes, reward_slopes = near.slopes(multipliers)
    on_rows = np.zeros(space.rows.shape)
    on_rows[near.nodes] = -row_slopes[:, near.clusters.of_states]
    on_rows[subproblem.pair] += price * (space.heights[near.clusters.leaders][near.clusters.of_states] - space.heights)
    on_means = np.zeros(len(space.means))
    on_means[rewards.pairs] = -reward_slopes
    on_means[rewards.capping] -= paths[0]
    pairs = np.arange(len(on_means))
    moving_rows = np.isin(pairs, near.nodes[near.free.any(axis=1)])
    return _Pulls(price, on_rows, on_means, moving_rows, np.isin(pairs, rewards.pairs) & space.free_means)


def _add_transition_edges(partials: Partials, ends: tuple[Ints, Ints], prices: Floats, lift_price: float) -> None:
    partials.add_distances(*ends, of_rewards=np.zeros(len(prices)), of_transitions=prices)
    if prices.sum() > 1e-6 * lift_price:  # Mass moves between the states of least and greatest h.
        partials.uses_top = partials.uses_bottom = True


def _reward_slopes(form: Form, means: Floats, new_means: Floats) -> Floats:
    """∂KL/∂r, with ψ's rewards held."""
    slopes = np.zeros(len(means))
    for side in form.sides:
        slopes += _log_ratios(side.chance(means), side.chance(new_means)) / side.width
    if form.sigma:
        slopes += (means - new_means) / form.sigma / form.sigma
    return slopes


def _log_ratios(old: Floats, new: Floats) -> Floats:
    """∂KL/∂p, up to a constant. At p = 0 it may be infinite, and the solver's point does not tell."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(old > 0, np.log(old / new), np.nan)
