"""The least information with which one pair j beats π, from below (Results 38 and 39).

Give π's pairs and j multipliers λ that sum to 0, with λ(j) ≥ 0. If j beats π in ψ, and π's value there is V + D, then

    Σ η KL(ψ)  ≥  L(λ, D)  =  Σ λ(i) (δ(i) + D(x_i) − γ p_i·D)  −  Σ surplus_i(λ(i); V + D).

L is concave in D, so on a box it is least at a corner.
"""

from collections.abc import Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Floats, Ints, totals_by
from del_opt.constants.provers.samples import HalfSpace
from del_opt.constants.samples.encloser import Enclosure
from del_opt.constants.samples.problem import Identification
from del_opt.divergences.responses import Responses, responses
from del_opt.model.validation import FLOAT64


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
        self._levels = np.array([each.level - 2 * each.rounding for each in half_spaces])
        for on_atoms, on_means, each in zip(self.atom_slopes, self.mean_slopes, half_spaces, strict=True):
            if on_atoms.size:
                np.add.at(on_atoms, np.searchsorted(self.laws, problem.law_of[each.row_pairs]), each.row_slopes)
            on_means[:] = totals_by(problem.law_of, each.mean_slopes, len(rates))[self.laws]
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
        balanced = np.array(multipliers)
        state = self.pair // self.problem.mdp.n_actions
        balanced[state] = 0
        balanced[state] = -balanced[:count].sum()
        return balanced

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
        everyone = np.arange(n_states)
        paths = np.zeros((n_states, n_states))
        ancestors: Ints = everyone
        for _ in range(n_states):
            paths[ancestors, everyone] = 1
            ancestors = parents[ancestors]
        states = np.flatnonzero(parents != everyone)
        return cls(states, parents[states], paths[states])

    def box_of(self, within: Enclosure) -> tuple[Floats, Floats]:
        return -within.apart[self.parents, self.states], within.apart[self.states, self.parents]


@cache
def corner_sides(n_axes: int) -> np.ndarray:
    """For each corner, whether it is at the upper end of each axis."""
    return np.array(list(product([False, True], repeat=n_axes)))
