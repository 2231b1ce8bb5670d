"""The least information with which one pair j beats π, from multipliers (Results 38 and 39).

Let π's pairs and j have multipliers λ that sum to 0, and let the structure lie in the half-space σ·(ψ − φ) ≥ σ₀. Then

    Σ η KL  ≥  L(D)  =  σ₀ + Σ λ(i) (δ(i) + D(x_i) − γ p(·|i)·D) − Σ S_i(V + D).

Each surplus S is at most η Σ p χ(u), where u is an outcome's slope less any number ν, over η, so long as u ≤ 1.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np

from del_opt._support.arrays import Floats, Ints, totals_by
from del_opt.constants.proofs.constraints import HalfSpace
from del_opt.constants.proofs.half_spaces import least_information
from del_opt.constants.proofs.multipliers import RowMultipliers
from del_opt.constants.proofs.samples.bernstein import Range
from del_opt.constants.proofs.samples.forms import MOST_TREE_STATES, LiftProof
from del_opt.constants.proofs.samples.problem import Problem
from del_opt.constants.proofs.samples.trees import leaves_of
from del_opt.constants.proofs.shapes import below, require, table
from del_opt.model.validation import FLOAT64
from del_opt.structures.region import Region

_FARTHEST_HELPER = 1e5  # in its own units: how far one with no bounds is charged for what does not cancel on it
_LEAST_RATE = 1e-100  # At this rate, a finite law's surplus is that at the rate 0, to within 1e-97.
_OUTWARDS = 1 + 1e-12
_CORNERS_AT_ONCE = 2048


def half_space_of(problem: Problem, branch: Region, rows: RowMultipliers) -> HalfSpace:
    assert problem.constraints is not None
    return problem.constraints.sum_of(branch, rows, _FARTHEST_HELPER)


def is_out_of_reach(problem: Problem, pair: int, price: float, space: HalfSpace) -> bool:
    """In a convex problem, whether no laws of finite KL both lie in the half-space and let the pair beat π."""
    laws = problem.laws
    of_lift = price * totals_by(
        np.append(problem.played, pair), np.append(problem.phi.shares[pair], 1), len(laws.means)
    )
    is_free = laws.is_free[space.row_pairs] if laws.is_free.size else False
    both = space._replace(
        price=price,
        level=space.level + price * problem.least_gaps[pair],
        row_slopes=np.where(is_free, space.row_slopes, -np.inf),
        mean_slopes=np.where(laws.free_means, space.mean_slopes + of_lift, 0),
        mean_sizes=space.mean_sizes + np.abs(of_lift),
    )
    return least_information(problem.setting, np.zeros(len(of_lift)), both) == np.inf


class Lagrangian:
    """L for one pair, where `rates` are those of the laws. The half-spaces' multipliers follow the pairs'."""

    def __init__(self, problem: Problem, pair: int, rates: Floats, half_spaces: Sequence[HalfSpace] = ()) -> None:
        self.problem = problem
        self.pair = pair
        self.half_spaces = half_spaces
        self.pairs = np.append(problem.played, pair)
        self.size = len(self.pairs) + len(half_spaces)
        law_of = problem.law_of
        constrained = [np.append(each.row_pairs, np.flatnonzero(each.mean_slopes)) for each in half_spaces]
        self.laws = np.unique(law_of[np.concatenate([self.pairs, *constrained])])
        self.rates = rates[self.laws]
        self.states = problem.laws.states[self.laws]

        self.levels = np.array([each.level - each.rounding for each in half_spaces])
        self.on_atoms = np.zeros((len(half_spaces), *self.states.shape))
        self.on_means = np.zeros((len(half_spaces), len(self.laws)))
        for at, each in enumerate(half_spaces):
            require(np.isfinite(each.row_slopes).all() and np.isfinite(each.mean_slopes).all(), "a slope is not finite")
            self.on_means[at] = totals_by(law_of, each.mean_slopes, len(law_of))[self.laws]
            if self.states.size:
                np.add.at(self.on_atoms[at], np.searchsorted(self.laws, law_of[each.row_pairs]), each.row_slopes)

    def shown_by(self, proof: LiftProof, within: Range, parents: Ints) -> float:
        """At most the information against the MDPs of the enclosure and the half-spaces in which the pair beats π."""
        if self.problem.is_convex:
            return self._where_convex(table(proof.multipliers, 1 + len(self.half_spaces)))
        if not len(proof.axes):
            return self.on_one_box(table(proof.multipliers, 1, self.size), within)

        children, paths = _axes(parents, self.problem.mdp.n_states)
        root = (-within.apart[parents[children], children], within.apart[children, parents[children]])
        leaves = leaves_of(proof.axes, proof.middles, *root)
        multipliers = table(proof.multipliers, len(leaves), self.size)
        is_upper = np.array(list(product([False, True], repeat=len(children))))
        count = _CORNERS_AT_ONCE // len(is_upper)
        least = []
        for first in range(0, len(leaves), count):
            some = slice(first, first + count)
            corners = np.where(is_upper, leaves[some, 1:], leaves[some, :1]).reshape(-1, len(children))
            least.append(self.at(multipliers[some].repeat(len(is_upper), axis=0), corners @ paths).min())
        return float(np.min(least))

    def at(self, multipliers: Floats, changes: Floats) -> Floats:
        """L, for each row of multipliers with its row D."""
        laws = self.problem.laws
        constants, drifts, slopes = self._parts(multipliers, changes)
        surpluses = _surpluses(laws.chances[self.laws], slopes, self.rates).sum(axis=(1, 2))
        return constants + (drifts * changes).sum(axis=1) - _OUTWARDS * surpluses

    def on_one_box(self, multipliers: Floats, within: Range) -> float:
        """Result 39. Each ν is that of a law in which every outcome is split between the two ends of its state."""
        ends = np.array([within.low, within.high])
        constants, drifts, slopes = self._parts(multipliers.repeat(2, axis=0), ends)
        halves = np.tile(self.problem.laws.chances[self.laws] / 2, 2)
        at_ends = np.hsplit(2 * _surpluses(halves, np.hstack(list(slopes)), self.rates), 2)
        surpluses = np.array([totals_by(self.states.ravel(), each.ravel(), ends.shape[1]) for each in at_ends])
        return float(constants.min() + (drifts * ends - _OUTWARDS * surpluses).min(axis=0).sum())

    def _where_convex(self, given: Floats) -> float:
        """With a multiple of the shares as λ, L does not depend on D."""
        problem = self.problem
        multipliers = np.append(given[0] * problem.phi.shares[self.pair], given)
        shown = self.at(multipliers[None], np.zeros((1, problem.mdp.n_states)))[0]
        spaces = (each.times(weight) for each, weight in zip(self.half_spaces, given[1:], strict=True))
        return np.inf if any(is_out_of_reach(problem, self.pair, given[0], each) for each in spaces) else float(shown)

    def _parts(self, multipliers: Floats, changes: Floats) -> tuple[Floats, Floats, Floats]:
        """For each row: the part of L that has no D in it, the factors of D, and the slope of each outcome."""
        problem = self.problem
        phi = problem.phi
        laws = problem.laws
        require((multipliers[:, len(self.pairs) - 1 :] >= 0).all(), "an inequality has a negative multiplier")
        of_pairs, of_spaces = np.hsplit(multipliers.copy(), [len(self.pairs)])
        state = self.pair // problem.mdp.n_actions
        of_pairs[:, state] = 0
        of_pairs[:, state] = -of_pairs.sum(axis=1)
        of_laws = np.zeros((len(multipliers), len(self.laws)))
        np.add.at(of_laws.T, np.searchsorted(self.laws, problem.law_of[self.pairs]), of_pairs.T)

        of_rewards = self._reward_surpluses(of_laws + of_spaces @ self.on_means).sum(axis=1)
        errors = phi.errors[self.pairs] + 16 * FLOAT64 * np.abs(changes).max(axis=1, keepdims=True)
        of_gaps = (of_pairs * phi.residuals[self.pairs] - np.abs(of_pairs) * errors).sum(axis=1)
        constants = of_spaces @ self.levels + of_gaps - _OUTWARDS * of_rewards

        drifts = of_pairs[:, :-1] - problem.discount * of_pairs @ problem.rows[self.pairs]
        drifts[:, state] += of_pairs[:, -1]
        rewards = laws.rewards[self.laws] - laws.means[self.laws, None]
        worths = rewards + problem.discount * (phi.values + changes)[:, self.states]
        slopes = of_laws[:, :, None] * worths + np.tensordot(of_spaces, self.on_atoms, 1)
        return constants, drifts, np.where(laws.is_free[self.laws], slopes, -np.inf)

    def _reward_surpluses(self, slopes: Floats) -> Floats:
        """Those of the rewards that have a law of their own: a coin, a normal law or a count."""
        laws = self.problem.laws
        means = laws.means[self.laws]
        if laws.width:
            sides = np.column_stack([means - laws.low, laws.high - means]) / laws.width
            surpluses = _surpluses(sides, slopes[:, :, None] * [laws.width, 0], self.rates).sum(axis=2)
        elif laws.jump:
            rates = np.maximum(self.rates, _LEAST_RATE)
            u = slopes * laws.jump / rates
            surpluses = np.where(u < 1, rates * means / laws.jump * _chi(u), np.inf)
        else:
            surpluses = (laws.sigma * slopes) ** 2 / self.rates / 2
        return np.where(laws.free_means[self.laws] & (slopes != 0), surpluses, 0)


def _axes(parents: Ints, n_states: int) -> tuple[Ints, Floats]:
    """The states with an axis, which is their D less their parent's; and the matrix that turns a point into D."""
    require(len(parents) == n_states <= MOST_TREE_STATES, "the axes are not those of this MDP")
    states = np.arange(n_states)
    children = np.flatnonzero(below(parents, n_states) != states)
    is_above = np.zeros((n_states, n_states))
    ancestors: Ints = states
    for _ in states:
        is_above[ancestors, states] = 1
        ancestors = parents[ancestors]
    require(len(children) == n_states - 1 and len(set(ancestors)) == 1, "the axes are no tree")
    return children, is_above[children]


def _surpluses(chances: Floats, slopes: Floats, rates: Floats) -> Floats:
    """η p χ(u) for each outcome of some finite laws. A slope of −inf marks one whose chance cannot change.

    `top` is the greatest u of a law. Any value up to 1 gives a bound, and Newton's method only looks for the best.
    """
    rates = np.maximum(rates, _LEAST_RATE)[:, None]
    depths = np.where(chances > 0, slopes.max(axis=-1, keepdims=True, initial=-np.inf) - slopes, 0) / rates
    masses = np.maximum(chances.sum(axis=-1, keepdims=True), 1e-300)
    top = np.minimum((chances * depths).sum(axis=-1, keepdims=True) / masses, 1 - FLOAT64)
    for _ in range(60):
        u = top - depths
        tilted = chances / masses / (1 - u)
        excess = np.maximum((tilted * u).sum(axis=-1, keepdims=True), 0)
        steps = excess * (1 + excess) / ((tilted / (1 - u)).sum(axis=-1, keepdims=True) + 1e-300)
        top = top - steps
        if not (steps > np.maximum(1e-9 * np.minimum(top, 1 - top), FLOAT64 * top)).any():
            break
    return rates * chances * _chi(top - depths)


def _chi(u: Floats) -> Floats:
    """−log(1 − u) − u."""
    return np.where(np.abs(u) < 1e-3, u**2 * (1 / 2 + u * (1 / 3 + u * (1 / 4 + u / 5))), -np.log1p(-u) - u)
