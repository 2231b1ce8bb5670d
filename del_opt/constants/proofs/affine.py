"""Whether a potential that follows the rewards leaves no column a gain at any ψ of too little information (Result 25).

Let Δ be ψ's change of the rewards, and take the potential v + WΔ. With the structure's rows low ≤ DΔ ≤ high, their
multipliers y and z = e_j − (drift of j)·W − Dᵀy, a ψ in which j reaches its target has an information of at least

    (δ_v(j) − cost(y)) / κ  −  Σ_i η(i) Λ_i(z(i) / κ η(i))  −  η(j) Λ_row(w / κ η(j)),   for any κ > 0.

In the last term, which is for j's own next-state law, the bias w is known only to within radii ρ.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, totals_by
from del_opt._support.size_limits import require_within
from del_opt.constants.proofs.forms import AffinePotential, RewardRows
from del_opt.constants.proofs.network import Network
from del_opt.constants.proofs.reward_rows import RewardLimits
from del_opt.constants.proofs.shapes import require, sparse_table, table
from del_opt.model.validation import FLOAT64


def affine_flaws(network: Network, rates: Floats, proof: AffinePotential, tol: float) -> Iterator[str]:
    setting = network.setting
    form = setting.mdp.reward_model.form
    n_columns = len(network.columns)
    require(form is not None, f"it proves nothing about {setting.mdp.reward_model} rewards")
    require(setting.homes.n_regions == 1, "the MDP falls into parts")
    require_within("dense_entries", n_columns * max(n_columns, setting.mdp.n_states))
    potential = table(proof.potential, network.n_nodes)
    slopes = table(proof.slopes, network.n_nodes, n_columns)
    prices = table(proof.prices, n_columns)
    require(bool((prices > 0).all() and (rates > 0).all()), "a price or a rate is not positive")

    limits = RewardLimits(network)
    matrix, low, high = _rows(limits, proof)
    multipliers = sparse_table(*proof.multipliers, (n_columns, len(low)))
    sides = np.where(multipliers.data > 0, high[multipliers.indices], low[multipliers.indices])
    terms = np.where(multipliers.data == 0, 0, multipliers.data * sides)
    costs = sparse.csr_array((terms, multipliers.indices, multipliers.indptr), multipliers.shape).sum(axis=1)
    residuals = np.eye(n_columns) - network.drifts @ slopes - multipliers @ matrix
    blurs = 16 * FLOAT64 * (1 + abs(network.drifts) @ np.abs(slopes) + abs(multipliers) @ abs(matrix).toarray())

    # A surplus is convex, so the worst that rounding can do to a residual is at one end.
    scales = prices[:, None] * rates
    of_rewards = np.maximum(*(_reward_surpluses(network, (residuals + way * blurs) / scales) for way in (1, -1)))
    of_rows = _row_surpluses(network, limits.moving / (prices * rates), potential, _radii(network, slopes, rates))
    rooms = network.least_gaps_under(potential) - costs * (1 + len(low) * FLOAT64)
    shown = rooms / prices - (of_rewards @ rates + rates * of_rows) * (1 + 1e-12)
    for column in np.flatnonzero(~(shown >= 1 - tol)).tolist():
        name = setting.mdp.pair_name(network.columns[column])
        yield f"against lifting {name}, the rates are shown to give {shown[column]:.9g} where 1 is needed"


def _rows(limits: RewardLimits, proof: AffinePotential) -> RewardRows:
    rows = limits.of_edges(proof.edges)
    if not len(proof.sums.counts):
        return rows
    sums = limits.of_sums(sparse_table(*proof.sums, (len(proof.sums.counts), len(limits.region.bound))))
    matrix = sparse.vstack([rows.matrix, sums.matrix], format="csr")
    return RewardRows(matrix, np.append(rows.low, sums.low), np.append(rows.high, sums.high))


def _reward_surpluses(network: Network, slopes: Floats) -> Floats:
    """Λ: the greatest slope·Δ − KL of each column's reward."""
    setting = network.setting
    form = setting.mdp.reward_model.form
    assert form is not None
    slopes = slopes * setting.laws.free_rewards[network.columns]
    if not form.sides:
        return (form.sigma * slopes) ** 2 / 2
    # This is Result 2 for a coin. Any ν above both outcomes' values gives a bound, and this root gives the least.
    wins, misses = (side.chance(setting.laws.means[network.columns]) for side in form.sides)
    steps = np.abs(slopes) * form.width
    to_best = np.where(slopes > 0, wins, misses)
    to_worst = np.where(slopes > 0, misses, wins)
    root = np.sqrt((1 - steps) ** 2 + 4 * steps * to_best)
    shifts = -2 * steps * to_worst / (1 + steps + root)
    shifts = np.maximum(shifts, -1 + 4 * FLOAT64)
    return to_best * _f(shifts) + to_worst * _f(shifts + steps)


def _radii(network: Network, slopes: Floats, rates: Floats) -> Floats:
    """For each column and node y, at least |(WΔ)(y) − p·WΔ| while Σ η KL ≤ 1, by Cauchy and Schwarz."""
    setting = network.setting
    form = setting.mdp.reward_model.form
    assert form is not None
    variances = np.full(len(rates), form.sigma**2)
    if form.sides:  # The second derivative of a coin's KL is never below the inverse of this.
        chances = [np.maximum(side.chance(setting.laws.means[network.columns]), 0) for side in form.sides]
        variances = form.width**2 / np.cbrt(chances).sum(axis=0) ** 3
    scaled = slopes * np.sqrt(2 * variances * setting.laws.free_rewards[network.columns] / rates)
    centres = scaled[network.source] - network.drifts @ scaled
    sizes = (centres**2).sum(axis=1)[:, None] + (scaled**2).sum(axis=1)
    return np.sqrt(np.maximum(sizes - 2 * centres @ scaled.T, 0) + 2 * len(rates) * FLOAT64 * sizes)


def _row_surpluses(network: Network, alphas: Floats, potential: Floats, radii: Floats) -> Floats:
    """Σ_y p(y) max_± f(ν − α (w(y) ± ρ(y))), at about the best ν ≥ α max (w + ρ)."""
    setting = network.setting
    rows = setting.mdp.kernel[network.columns]
    if not alphas.any():
        return np.zeros(len(alphas))
    allowed = rows.toarray() > 0
    if setting.structure.freedom.support:
        allowed |= (network.node >= 0) & (
            True if setting.scope is None else setting.scope.free_entries(network.columns)
        )
    bias = network.bias_under(potential)
    radii = radii[:, network.node] + 4 * FLOAT64 * np.abs(bias).max()
    tops = np.where(allowed, bias + radii, -np.inf).max(axis=1)

    owners = np.repeat(np.arange(len(alphas)), np.diff(rows.indptr))
    own_radii = radii[owners, rows.indices]
    ends = [alphas[owners] * (tops[owners] - bias[rows.indices] + way * own_radii).clip(min=0) for way in (-1, 1)]

    def at(shifts: Floats) -> tuple[Floats, Floats]:
        """The bound at ν = α·top + 1 + shift, and its slope."""
        near, far = (shifts[owners] + depths for depths in ends)
        offsets = np.where(_f(near) > _f(far), near, far)
        return totals_by(owners, rows.data * _f(offsets)), totals_by(owners, rows.data * offsets / (1 + offsets))

    low = np.maximum(-np.maximum.reduceat(ends[1], rows.indptr[:-1]), -1)
    high = np.zeros(len(alphas))
    for _ in range(45):
        middle = (low + high) / 2
        falls = at(middle)[1] < 0
        low = np.where(falls, middle, low)
        high = np.where(falls, high, middle)
    return at(high)[0]


def _f(offsets: Floats) -> Floats:
    """x − 1 − log x, given x − 1."""
    return offsets - np.log1p(offsets)
