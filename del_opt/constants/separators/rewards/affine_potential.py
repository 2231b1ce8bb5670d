"""Rates together with a potential that follows the alternative: v + WΔ, where Δ is its change of the rewards.

Under it, the column j passes its target by  c_j·Δ − b_j  and what its own law gains, where b_j is its gap under v and
c_j = e_j − (drift of j)·W. Take multipliers y_j of the structure's rows and a *price* κ_j of information, and let
z_j = c_j − Dᵀy_j. By Result 25, j stays below its target at every ψ of too little information if

    κ_j + cost(y_j) + κ_j Σ_i η(i) Λ_i(z_j(i) / κ_j η(i)) + κ_j η(j) surplus_j  ≤  b_j.

The least Σ η δ under these rows is sought by the exponential method of multipliers. Their multipliers, the *weights*,
are a flow. Given those, each of y, v, W and η has a cheap step. No step is trusted: `bound` judges any point.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from del_opt._support.arrays import Floats
from del_opt.constants.engine.flows import Flows
from del_opt.constants.engine.warm_start import WarmStart
from del_opt.constants.proofs.forms import AffinePotential, SparseTable
from del_opt.constants.separators.rewards.metric import Metric
from del_opt.constants.separators.rewards.moves import Moves, Tilt, scatter
from del_opt.constants.separators.rewards.space import RewardSpace
from del_opt.errors import SolverError
from del_opt.model.validation import FLOAT64

_STEP = 0.5  # of the weights, the prices and the rates towards their best values
_SWEEPS = 3
_MEMORY = 8  # The mean point rests on about the last 1 / _MEMORY of the steps.
_COOLING = 200  # steps after which the floors and the smoothing have halved
# At first, as shares of their typical sizes. Each keeps the steps steady, and costs a little of the bound.
_PRICE_FLOOR = 0.5
_WEIGHT_FLOOR = 0.02
_RATE_FLOOR = 0.03
_TOP_BLUR = 0.4


class Point(NamedTuple):
    rates: Floats
    potential: Floats
    slopes: Floats
    """W, with a row for each node."""
    multipliers: Floats
    """y, with a row for each column."""
    prices: Floats


class _Worst(NamedTuple):
    """For each column, the alternative that its row covers most narrowly."""

    changes: Floats
    divergences: Floats
    tilt: Tilt | None
    lifts: Floats
    information: Floats


class AffineSearch:
    def __init__(self, space: RewardSpace, flows: Flows) -> None:
        self.space = space
        self.flows = flows
        self.network = network = space.network
        self.moves = Moves(network, space.moving) if space.moving.any() else None
        n_columns = len(network.columns)
        variance = space.variances[space.is_free].mean()
        rates = flows.base * (2 * variance / flows.prices).sum() / (flows.base @ flows.prices)
        prices = np.sqrt(variance / rates / 2)
        multipliers = np.zeros((n_columns, len(space.low)), order="F")
        self.point = Point(rates, flows.interior, np.zeros((network.n_nodes, n_columns)), multipliers, prices)
        self.mean = Point(*(np.zeros(field.shape, order="F") for field in self.point))._replace(rates=rates.copy())
        """That of the recent points, which circle round the optimum."""
        self.weights = rates * flows.prices / prices
        self.worst_changes = np.zeros((n_columns, n_columns))
        """The Δ that each column's row was last judged by."""
        self.n_steps = 0
        self._earlier_steps = 0
        self._dual_gaps = flows.prices
        self._scale = 1.0
        self.n_entries = Metric(space, rates).n_entries

    @property
    def work_of_step(self) -> float:
        n_columns = len(self.weights)
        by_entry = (0.1 if self.space.form.sides else 0.03) + (0 if self.space.basis is None else 0.04)
        of_rewards = n_columns * (0.002 * self.n_entries + by_entry * n_columns)
        return 900 + of_rewards + (0 if self.moves is None else 4e3 + 0.6 * n_columns * self.network.n_nodes)

    def keep(self, warm_start: WarmStart) -> None:
        """The multipliers are left out: their rows are found anew, and a few sweeps bring them back."""
        point = self.point
        warm_start.keep("affine columns", np.array([point.rates, point.prices, self.weights]))
        warm_start.keep("affine slopes", point.slopes)
        warm_start.keep("affine potential", point.potential)
        warm_start.keep("affine steps", np.array([self._earlier_steps + self.n_steps]))

    def resume(self, warm_start: WarmStart) -> None:
        """Go on from where a search on a nearby MDP has stopped, if one has."""
        n_nodes, n_columns = self.point.slopes.shape
        of_columns = warm_start.recall("affine columns", n_columns)
        slopes = warm_start.recall("affine slopes", n_columns)
        potential = warm_start.recall("affine potential", n_nodes)
        steps = warm_start.recall("affine steps", 1)
        if of_columns is None or slopes is None or potential is None or steps is None:
            return
        rates = self.flows.near(of_columns[0])
        if rates is not None and slopes.shape == self.point.slopes.shape:
            self.point = Point(rates, potential, slopes, self.point.multipliers, of_columns[1])
            self.mean = self.mean._replace(rates=rates.copy())
            self.weights = of_columns[2]
            self._earlier_steps = min(max(int(steps[0]), 0), 2 * _COOLING)  # The new optimum is some way off.

    def step(self) -> None:
        space = self.space
        self._take_new_rows()
        rates, _, slopes, multipliers, prices = self.point
        cooling = 1 / (1 + (self._earlier_steps + self.n_steps) / _COOLING)
        typical_price = self.weights @ prices / self.weights.sum()
        blur = _TOP_BLUR * cooling * typical_price

        reaches = self._reaches(self.point)
        metric = Metric(space, rates)
        changes, remainders = metric.start(reaches, multipliers, prices)
        for _ in range(_SWEEPS):
            costs = metric.sweep(multipliers, changes, prices)
        metric.finish(reaches, multipliers, changes, prices, remainders)
        self.n_entries = metric.n_entries
        self.n_steps += 1
        share = min(1.0, _MEMORY / self.n_steps)
        for mean, new in zip(self.mean, self.point, strict=True):
            _move_towards(mean, new, share)

        radii = self._radii(self.point)
        worst = self._worst(self.point, space.residuals(reaches, multipliers), radii, blur)
        self.worst_changes = worst.changes
        roots = np.sqrt(worst.information)
        least_price = _PRICE_FLOOR * cooling**0.5 * typical_price
        best_prices = np.maximum(prices * roots.clip(0.5, 2), least_price)
        # The left side of each row, less what its best price would save if it were quadratic.
        needs = worst.lifts + prices * (1 - worst.information) + costs
        needs -= prices * (roots - 1) ** 2 * (best_prices > least_price)

        self.weights += _WEIGHT_FLOOR * cooling * self.weights.mean()
        potential, tilt = self._potential_step(needs, worst.tilt, radii, blur)
        rise, yields = self._slopes_step(worst._replace(tilt=tilt), radii + 0.05 * typical_price, metric)
        best_rates = self._best_rates(yields, _RATE_FLOOR * cooling)
        prices = prices * (best_prices / prices) ** _STEP
        self.point = Point(rates + _STEP * (best_rates - rates), potential, slopes + rise, multipliers, prices)

    def bound(self) -> tuple[Floats, AffinePotential] | None:
        """The least multiple of the mean rates that the mean point proves feasible, with its proof."""
        space = self.space
        network = self.network
        self._take_new_rows()
        # The radii shrink as the rates grow, so the rates are judged a little below their last proved scale.
        point = self.mean._replace(rates=self._scale * self.flows.balanced(self.mean.rates))
        # The mean keeps a trace of every old multiplier.
        is_felt = np.abs(point.multipliers) * space.row_sizes > 1e-5 * self._least_slopes(point)
        point = point._replace(multipliers=np.where(is_felt, point.multipliers, 0))
        residuals = space.residuals(self._reaches(point), point.multipliers)
        radii = self._radii(point)
        rooms = network.gaps_under(point.potential) - network.errors_under(point.potential)
        rooms -= (1 + 1e-12) * space.cost_of(point.multipliers)
        reach = np.sqrt(2 * space.variances / point.rates)
        rooms -= 32 * FLOAT64 * (np.abs(point.multipliers) @ (abs(space.matrix) @ reach) + reach)

        # Each column's information is concave in 1 / κ. Its best κ has a lift that just fills the room.
        prices = point.prices
        best = np.zeros(len(prices))
        best_prices = prices
        low = prices / 1e3
        high = prices * 1e3
        for _ in range(4 if self.moves is None else 7):
            worst = self._worst(point._replace(prices=prices), residuals, radii)
            proved = worst.information + (rooms - worst.lifts) / prices
            best_prices = np.where(proved > best, prices, best_prices)
            best = np.fmax(best, proved)
            low = np.where(worst.lifts > rooms, prices, low)
            high = np.where(worst.lifts > rooms, high, prices)
            guesses = prices * (worst.lifts / np.maximum(rooms, 1e-300)).clip(0.1, 10)
            prices = np.where((low < guesses) & (guesses < high), guesses, np.sqrt(low * high))

        least = best.min() * (1 - 1e-8)
        if self.moves is not None:
            self._scale = float(np.clip(0.998 * self._scale / max(least, 0.5), 0.5, 1.0))
            least = min(least, 1.0)
        if not least > 0:
            return None
        return point.rates / least, self._proof(point._replace(prices=best_prices * least))

    def _proof(self, point: Point) -> AffinePotential:
        """With only the rows that it uses."""
        space = self.space
        used = np.flatnonzero(point.multipliers.any(axis=0))
        n_edges = len(space.edges)
        return AffinePotential(
            potential=point.potential.copy(),
            slopes=point.slopes.flatten(),
            prices=point.prices,
            edges=space.edges[used[used < n_edges]].ravel(),
            sums=SparseTable.of(space.sums[used[used >= n_edges] - n_edges]),
            multipliers=SparseTable.of(sparse.csr_array(point.multipliers[:, used])),
        )

    def _take_new_rows(self) -> None:
        self.point = self.point._replace(multipliers=self.space.padded(self.point.multipliers))
        self.mean = self.mean._replace(multipliers=self.space.padded(self.mean.multipliers))

    def _least_slopes(self, point: Point) -> Floats:
        """For each column, a slope on the worst known reward that would cost it all of its information."""
        return point.prices[:, None] / np.sqrt(self.space.variances / point.rates).max()

    def _reaches(self, point: Point) -> Floats:
        """c: how each column's excess depends on Δ."""
        reaches = np.asfortranarray(-(self.network.drifts @ point.slopes))
        np.einsum("ii->i", reaches)[:] += 1
        return reaches

    def _radii(self, point: Point) -> Floats:
        if self.moves is None:
            return np.zeros(0)
        return self.moves.radii(point.slopes, self.space.variances / point.rates)

    def _worst(self, point: Point, residuals: Floats, radii: Floats, blur: float = 0.0) -> _Worst:
        rates = point.rates
        changes = self.space.changes(residuals / point.prices[:, None] / rates)
        divergences = self.space.divergences(changes)
        lifts = np.einsum("ji,ji->j", residuals, changes)
        information = divergences @ rates
        tilt = None
        if self.moves is not None:
            tilt = self.moves.tilt(1 / (point.prices * rates), point.potential, radii, blur)
            lifts += point.prices * rates * (tilt.surplus + tilt.divergence)
            information += rates * tilt.divergence
        return _Worst(changes, divergences, tilt, lifts, information)

    def _potential_step(
        self, needs: Floats, tilt: Tilt | None, radii: Floats, blur: float
    ) -> tuple[Floats, Tilt | None]:
        """Newton's method on Σ weight · exp(breach), whose least point makes the new weights a flow."""
        moves = self.moves
        rates, potential, _, _, prices = self.point
        drifts = self._dense_drifts
        scales = prices / _STEP
        old_weights = self.weights
        multipliers = 1 / (prices * rates)
        rest = needs - self.network.gaps - (0 if tilt is None else tilt.surplus / multipliers)

        def penalty(potential: Floats, tilt: Tilt | None) -> tuple[float, Floats, Floats]:
            breaches = (rest + (0 if tilt is None else tilt.surplus / multipliers) - drifts @ potential) / scales
            beyond = np.maximum(breaches - 1, 0)  # From here on, the exponential goes on as a parabola.
            grown = old_weights * np.exp(breaches - beyond)
            return float(scales * grown @ (1 + beyond + beyond**2 / 2)), grown * (1 + beyond), grown / scales

        value, self.weights, curvatures = penalty(potential, tilt)
        for _ in range(4):
            if moves is None or tilt is None:
                outflows = drifts
                bends = self._normal_matrix(curvatures)
            else:
                outflows = drifts - moves.shifts(tilt)
                bends = (outflows.T * curvatures) @ outflows + moves.bends(tilt, self.weights, multipliers, blur)
            step = _solve_grounded(bends, outflows.T @ self.weights)
            for cuts in range(12):
                trial = potential + step / 3**cuts
                trial_tilt = None if moves is None else moves.tilt(multipliers, trial, radii, blur)
                found = penalty(trial, trial_tilt)
                if found[0] <= value:
                    potential = trial
                    tilt = trial_tilt
                    value, self.weights, curvatures = found
                    break
            if np.abs(outflows @ step / scales).max() < 0.1:
                break
        return potential, tilt

    def _slopes_step(self, worst: _Worst, radii: Floats, metric: Metric) -> tuple[Floats, Floats]:
        """The change of W by least squares; and for each column, what a unit of its rate saves of the weighted rows."""
        rates, _, slopes, _, prices = self.point
        space = self.space
        weights = self.weights
        normal = self._normal_matrix(weights / prices)
        pulls = ((self._dense_drifts.T * weights) @ worst.changes) * metric.stiffness
        yields = (weights * prices) @ worst.divergences
        if self.moves is not None and worst.tilt is not None:
            of_radii = scatter(weights[:, None] * self.moves.moved_mass(worst.tilt) / radii, self.moves.by_node)
            pushes = of_radii @ slopes
            normal += 2 * of_radii
            pulls -= 2 * pushes
            yields += weights * prices * worst.tilt.divergence
            yields += space.variances * np.maximum((slopes * pushes).sum(axis=0), 0) / rates**2
        return _solve_grounded(normal, pulls), yields

    def _best_rates(self, yields: Floats, floor: float) -> Floats:
        """The flow with the least Σ δ η + demand / η, by Newton's method on its dual potential."""
        network = self.network
        rates = self.point.rates
        least_rates = floor * (network.gaps @ rates) / len(rates) / self.flows.prices
        demands = rates**2 * yields + least_rates**2 * self.flows.prices
        drifts = self._dense_drifts
        gaps = self._dual_gaps
        for _ in range(6):
            best = np.sqrt(demands / gaps)
            changes = drifts @ _solve_grounded(self._normal_matrix(best / gaps / 2), best @ drifts) / gaps
            gaps = self._dual_gaps = gaps * (1 + changes / max(1, -changes.min() / 0.7))
            if np.abs(changes).max() < 1e-2:
                break
        return np.sqrt(demands / gaps)

    def _normal_matrix(self, weights: Floats) -> Floats:
        drifts = self._dense_drifts
        return (drifts.T * weights) @ drifts

    @cached_property
    def _dense_drifts(self) -> Floats:
        return self.network.drifts.toarray()


def _solve_grounded(matrix: Floats, sides: Floats) -> Floats:
    """With 0 at the first node, since a constant adds nothing to a potential."""
    found = np.zeros(sides.shape)
    if len(matrix) > 1:
        inner = matrix[1:, 1:] + np.diag(1e-9 * np.diagonal(matrix)[1:])
        _, found[1:], failure = lapack.dposv(inner, sides[1:])
        if failure or not np.isfinite(found).all():
            raise SolverError("the potential that follows the rewards has lost its digits")
    return found


def _move_towards(mean: Floats, new: Floats, share: float) -> None:
    """In place, and with no temporary array of their size."""
    mean -= new
    mean *= 1 - share
    mean += new
