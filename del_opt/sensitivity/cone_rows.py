"""The partial derivatives of each binding f_j of an exact Lipschitz solve, from its subproblem's multipliers."""

import numpy as np

from del_opt._support.arrays import Floats
from del_opt.constants.result import RegretConstant
from del_opt.constants.search.subproblem import Subproblem, positive_weights, subproblems_of
from del_opt.errors import SolverError
from del_opt.formulations.relaxations import envelope_rows
from del_opt.formulations.witness import Witness
from del_opt.model.rewards import Gaussian
from del_opt.sensitivity.partials import Partials
from del_opt.structures.lipschitz_edges import Edges


def add_cone_rows(partials: Partials, result: RegretConstant, tol: float) -> None:
    question = partials.question
    duals = result.duals.ravel()
    rates = result.rates.ravel()[question.suboptimal]
    lifted, envelope = envelope_rows(question)
    weights = positive_weights(question, rates, tol / 10)
    tight = 1 + 10 * tol
    rows = []
    for subproblem in subproblems_of(question, lifted[(envelope @ rates <= tight) | (duals[lifted] > 0)]):
        dual = duals[subproblem.pair]
        lower, upper, witness = subproblem.solve(weights, tol, enough=np.inf if dual else tight)
        if dual and (witness is None or upper - lower > 1e-4):
            raise SolverError(f"the subproblem of {question.mdp.pair_name(subproblem.pair)} gave no sound multipliers")
        if witness is not None and dual:
            _add_subproblem(partials, subproblem, witness, weights, dual)
        if witness is not None and upper <= tight:
            rows.append(witness.information(question) * rates)
    # The duals are unique if the binding rows are independent on the pairs that are explored.
    if rows and np.linalg.matrix_rank(np.array(rows), tol=10 * tol) < len(rows):
        partials.kinks.append("the programme is degenerate, so its duals may not be unique")


def _add_subproblem(partials: Partials, subproblem: Subproblem, witness: Witness, weights: Floats, dual: float) -> None:
    assert subproblem.last is not None
    space = subproblem.space
    programme, solution, members = subproblem.last
    mdp = space.mdp
    pair = subproblem.pair
    source = programme.part.source
    multipliers = np.zeros(len(source.bound))
    multipliers[programme.part.source_rows], price = programme.multipliers(solution)
    rows, means = witness.arrays(mdp)
    partials.add_targets(np.array([pair]), np.array([-dual * price]))
    partials.of_bias += dual * price * rows[pair]
    # A pinned coordinate of ψ moves with φ's; a free one changes only its KL.
    pinned = source.matrix.T @ multipliers
    of_rows = pinned[: rows.size].reshape(rows.shape)
    of_means = pinned[rows.size :]
    of_rows[pair] -= price * subproblem.lift.bias
    of_means[pair] -= price
    model = mdp.reward_model
    if isinstance(model, Gaussian):
        free_means = (space.means - means) / model.sigma / model.sigma
    else:
        wins, misses = (
            (sign * (space.means - end), sign * (means - end)) for sign, end in ((1, model.low), (-1, model.high))
        )
        free_means = (_log_ratios(*wins) - _log_ratios(*misses)) / model.unit
    linked = np.isin(space.block, space.block[programme.part.places])
    of_rows = np.where(
        linked[: rows.size].reshape(rows.shape), weights[:, None] * _log_ratios(space.rows, rows), of_rows
    )
    partials.of_rewards -= dual * np.where(linked[rows.size :], weights * free_means, of_means)
    partials.of_entries -= dual * of_rows[np.repeat(np.arange(len(rows)), np.diff(partials.indptr)), partials.indices]
    start = len(space.base.bound) + len(subproblem.branch.bound)
    for kind, (family, edges) in enumerate(zip(space.families, members, strict=True)):
        assert isinstance(family, Edges)
        prices, used = family.limit_prices(edges, multipliers[start:])
        start += used
        partials.add_distances(family.first[edges], family.second[edges], *np.outer(np.eye(2)[kind], dual * prices))
        ends = bool(kind and prices.sum() > 1e-6 * price)
        partials.uses_top = partials.uses_top or ends
        partials.uses_bottom = partials.uses_bottom or ends
    partials.uses_top |= bool(rows[pair][space.rows[pair] == 0].sum() > 1e-6)


def _log_ratios(old: Floats, new: Floats) -> Floats:
    """∂KL/∂p, up to a constant. At p = 0 it may be infinite, and the solver's point does not tell."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(old > 0, np.log(old / new), np.nan)
