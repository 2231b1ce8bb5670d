"""The least information with which one pair j beats π, from below (Results 38 and 39).

Give π's pairs and j multipliers λ that sum to 0, with λ(j) ≥ 0. If j beats π in ψ, and π's value there is V + D, then

    Σ η KL(ψ)  ≥  L(λ, D)  =  Σ λ(i) (δ(i) + D(x_i) − γ p_i·D)  −  Σ surplus_i(λ(i); V + D).

L is concave in D, so on a box it is least at a corner.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Floats, Ints, totals_by
from del_opt.constants.proofs.constraints import HalfSpace
from del_opt.constants.proofs.half_spaces import least_information
from del_opt.constants.proofs.samples.enclosure import Enclosure
from del_opt.constants.proofs.samples.forms import LiftProof
from del_opt.constants.proofs.samples.problem import Identification
from del_opt.constants.proofs.shapes import below, require, table
from del_opt.divergences.responses import Responses, responses
from del_opt.model.validation import FLOAT64

MOST_STATES = 10  # in a tree, whose boxes have 2^(S − 1) corners


class Lagrangian(NamedTuple):
    """L at each of several D, less its rounding."""

    values: Floats
    slopes: Floats
    """In each multiplier."""
    responses: Responses


class Lifting:
    """L for one pair, where `rates` are those of the laws.

    Each of `half_spaces` holds the structure, and has a multiplier of its own after those of the pairs. It adds its
    level to L, and its slopes to those of the laws.
    """

    def __init__(
        self, problem: Identification, pair: int, rates: Floats, half_spaces: Sequence[HalfSpace] = ()
    ) -> None:
        self.problem = problem
        self.pair = pair
        self.law_rates = rates
        self.half_spaces = half_spaces
        self.pairs = problem.with_policy(pair)
        constrained = [np.append(each.row_pairs, np.flatnonzero(each.mean_slopes)) for each in half_spaces]
        self.laws, places = np.unique(problem.law_of[np.concatenate([self.pairs, *constrained])], return_inverse=True)
        self.law_at = places[: len(self.pairs)]
        self.rates = rates[self.laws]
        self._residuals = problem.residuals[self.pairs]
        self._errors = problem.errors[self.pairs]
        self._drifts = np.zeros((len(self.pairs), problem.mdp.n_states))
        if not problem.is_convex:
            self._drifts = problem.drifts(self.pairs, problem.rows[self.pairs])

        self.atom_slopes = np.zeros((len(half_spaces), len(self.laws), problem.table.chances.shape[1]))
        self.mean_slopes = np.zeros((len(half_spaces), len(self.laws)))
        self._levels = np.array([each.level - 4 * each.rounding for each in half_spaces])
        for on_atoms, on_means, each in zip(self.atom_slopes, self.mean_slopes, half_spaces, strict=True):
            if on_atoms.size:
                np.add.at(on_atoms, np.searchsorted(self.laws, problem.law_of[each.row_pairs]), each.row_slopes)
            on_means[:] = totals_by(problem.law_of, each.mean_slopes, len(rates))[self.laws]
        require(np.isfinite(self.atom_slopes).all() and np.isfinite(self.mean_slopes).all(), "a slope is not finite")
        self._no_offsets = (self.atom_slopes.sum(axis=0), self.mean_slopes.sum(axis=0))

    @property
    def size(self) -> int:
        """The number of its multipliers."""
        return len(self.pairs) + len(self.half_spaces)

    @np.errstate(all="ignore")
    def at(self, multipliers: Floats, changes: Floats) -> Lagrangian:
        """`changes` has a row for each D."""
        problem = self.problem
        table = problem.table
        of_pairs = multipliers[: len(self.pairs)]
        worths = problem.discount * (problem.values + changes)
        found = responses(table, self.laws, self.rates, self._by_law(of_pairs), worths, self._offsets(multipliers))
        gaps = self._residuals + changes @ self._drifts.T
        values = gaps @ of_pairs - found.surpluses.sum(axis=1) * (1 + 1e-14) + self._constant(multipliers, changes)
        slopes = gaps - found.lifts[:, self.law_at]
        if self.half_spaces:
            of_rows = np.tensordot(found.chances - table.chances[self.laws], self.atom_slopes, ([1, 2], [1, 2]))
            of_means = self.mean_slopes @ (found.means - table.means[self.laws])
            slopes = np.hstack([slopes, self._levels - of_rows - of_means])
        return Lagrangian(values, slopes, found)

    def _by_law(self, of_pairs: Floats) -> Floats:
        return totals_by(self.law_at, of_pairs, len(self.laws))

    def _offsets(self, multipliers: Floats) -> tuple[Floats, Floats]:
        if not self.half_spaces:
            return self._no_offsets
        weights = multipliers[len(self.pairs) :]
        return np.tensordot(weights, self.atom_slopes, 1), weights @ self.mean_slopes

    def _constant(self, multipliers: Floats, changes: Floats) -> float:
        """The levels of the half-spaces, less the rounding of L."""
        count = len(self.pairs)
        rounding = np.abs(multipliers[:count]) @ (self._errors + 32 * FLOAT64 * np.abs(changes).max())
        return float(multipliers[count:] @ self._levels - rounding)

    def balanced(self, multipliers: Floats) -> Floats:
        """With that of π's pair at j's state set so that those of the pairs sum to 0."""
        count = len(self.pairs)
        require((multipliers[count - 1 :] >= 0).all(), "an inequality has a negative multiplier")
        balanced = np.array(multipliers)
        state = self.pair // self.problem.mdp.n_actions
        balanced[state] = 0
        balanced[state] = -balanced[:count].sum()
        return balanced

    def proved(self, proof: LiftProof, within: Enclosure, parents: Ints) -> float:
        """What the proof shows of the MDPs in the enclosure."""
        if self.problem.is_convex:
            require(len(self.half_spaces) <= 1, "a convex problem has one half-space to a branch")
            return self.where_convex(*table(proof.multipliers, 1 + len(self.half_spaces)))
        if not np.isfinite(within.apart).all():
            return 0.0
        if not len(proof.axes):
            return self.on_enclosure(table(proof.multipliers, self.size), within)
        axes = Axes.of(parents, self.problem.mdp.n_states)
        leaves = list(leaves_of(proof.axes, proof.middles, *axes.box_of(within)))
        by_leaf = table(proof.multipliers, len(leaves), self.size)
        least = [
            self.at(self.balanced(each), axes.corners(*leaf)).values.min()
            for each, leaf in zip(by_leaf, leaves, strict=True)
        ]
        return float(np.min(least))

    @np.errstate(all="ignore")
    def where_convex(self, price: float, weight: float = 1.0) -> float:
        """With multipliers in proportion to the shares, L does not depend on D."""
        require(price >= 0 and weight >= 0, "an inequality has a negative multiplier")
        problem = self.problem
        multipliers = price * problem.shares_of(self.pair)
        if not self.half_spaces:
            return float(self.at(multipliers, np.zeros((1, problem.mdp.n_states))).values[0])

        # This form can also show that the structure has no such MDP at all.
        space = self.half_spaces[0].times(weight)
        of_lift = totals_by(self.pairs, multipliers, len(problem.means))
        is_free = problem.table.is_free[space.row_pairs] if problem.table.is_free.size else False
        space = space._replace(
            price=price,
            level=space.level + price * (problem.gaps - problem.gap_errors)[self.pair],
            row_slopes=np.where(is_free, space.row_slopes, -np.inf),
            mean_slopes=np.where(problem.table.free_means, space.mean_slopes + of_lift, 0),
            mean_sizes=space.mean_sizes + np.abs(of_lift),
        )
        sizes = np.bincount(problem.law_of, minlength=len(problem.law_of))[problem.law_of]
        return least_information(problem.setting, self.law_rates[problem.law_of] / sizes, space)

    @np.errstate(all="ignore")
    def on_enclosure(self, multipliers: Floats, within: Enclosure) -> float:
        """Result 39. Once each law's normaliser is fixed, L is a sum over the states, and needs no corners."""
        problem = self.problem
        n_states = problem.mdp.n_states
        multipliers = self.balanced(multipliers)
        of_pairs = multipliers[: len(self.pairs)]
        ends = np.concatenate([within.low, within.high])

        # The normalisers are those of laws in which each atom is split between the two ends of its state.
        whole = problem.table
        halves = whole._replace(
            is_free=np.tile(whole.is_free[self.laws], 2),
            chances=np.tile(whole.chances[self.laws] / 2, 2),
            states=np.hstack([whole.states[self.laws], whole.states[self.laws] + n_states]),
            rewards=np.tile(whole.rewards[self.laws], 2),
            means=whole.means[self.laws],
            free_means=whole.free_means[self.laws],
        )
        worths = problem.discount * (np.tile(problem.values, 2) + ends)
        on_atoms, on_means = self._offsets(multipliers)
        offsets = (np.tile(on_atoms, 2), on_means)
        laws = np.arange(len(self.laws))
        found = responses(halves, laws, self.rates, self._by_law(of_pairs), worths[None], offsets)

        of_rewards = found.surpluses.sum() - found.terms.sum()
        of_rows = 2 * totals_by(halves.states.ravel(), found.terms.ravel(), 2 * n_states)
        by_state = (np.tile(of_pairs @ self._drifts, 2) * ends - of_rows).reshape(2, n_states).min(axis=0)
        constant = self._constant(multipliers, ends) - 1e-13 * found.surpluses.sum()
        return float(constant + of_pairs @ self._residuals - of_rewards + by_state.sum())


class Axes(NamedTuple):
    """A box bounds D(state) − D(parent) for each state but the root of a tree."""

    states: Ints
    parents: Ints
    paths: Floats
    """A point of the box, times this, is D."""

    @classmethod
    def of(cls, parents: Ints, n_states: int) -> "Axes":
        """The root is its own parent."""
        require(len(parents) == n_states <= MOST_STATES, "the axes are not those of this MDP")
        everyone = np.arange(n_states)
        paths = np.zeros((n_states, n_states))
        ancestors: Ints = everyone
        for _ in range(n_states):
            paths[ancestors, everyone] = 1
            ancestors = below(parents, n_states)[ancestors]
        states = np.flatnonzero(parents != everyone)
        require(len(states) == n_states - 1 and (parents[ancestors] == ancestors).all(), "the axes are no tree")
        return cls(states, parents[states], paths[states])

    def box_of(self, within: Enclosure) -> tuple[Floats, Floats]:
        return -within.apart[self.parents, self.states], within.apart[self.states, self.parents]

    def corners(self, low: Floats, high: Floats) -> Floats:
        """D at each."""
        return np.where(corner_sides(len(low)), high, low) @ self.paths


@cache
def corner_sides(n_axes: int) -> np.ndarray:
    """For each corner, whether it is at the upper end of each axis."""
    return np.array(list(product([False, True], repeat=n_axes)))


def leaves_of(axes: Ints, splits: Floats, low: Floats, high: Floats) -> Iterator[tuple[Floats, Floats]]:
    """Whatever the places of the splits are, the leaves cover the box."""
    axes = below(axes, len(low) + 1)
    middles = iter(table(splits, int(np.count_nonzero(axes))))
    waiting = [(low, high)]
    for axis in axes.tolist():
        require(bool(waiting), "a tree goes on after its last leaf")
        low, high = waiting.pop()
        if axis:
            middle = next(middles)
            is_split = np.arange(len(low)) == axis - 1
            waiting += [(np.where(is_split, middle, low), high), (low, np.where(is_split, middle, high))]
        else:
            yield low, high
    require(not waiting, "a tree ends before its last leaf")
