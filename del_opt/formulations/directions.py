"""The ways in which θ can move without optimal play noticing, and what each move changes.

A *step* u is a point of the polytope of those moves. The laws are affine in it, so the KL of every pair is convex in
it and grows along each ray from 0, and the value u(x, a) of a pair under a fixed bias is affine in it.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Bools, Floats, Ints, rows_at, totals_by
from del_opt._support.cutoff import check_time
from del_opt._support.entropy import kl_terms
from del_opt._support.thin_matrices import null_space
from del_opt.divergences.witness import Witness
from del_opt.errors import MethodError
from del_opt.model.mdp import MDP
from del_opt.model.outcomes import Outcomes
from del_opt.model.validation import FLOAT64
from del_opt.planning.homes import Homes
from del_opt.solvers.centres import Objective
from del_opt.solvers.polytope import Polytope
from del_opt.structures.base import Structure, scope_of
from del_opt.structures.family import Family, Limits
from del_opt.structures.in_parameters import parametric_in
from del_opt.structures.probing import n_sample_points
from del_opt.structures.sample_points import sample_points

_IDLE_REACH = 1e3  # in steps, for the moves of θ that change no law


class Terms(NamedTuple):
    """The probabilities that move, a coin's sides among them: the pair of each, its value in φ, and its slopes."""

    owners: Ints
    offsets: Floats
    slopes: Floats


@dataclass(frozen=True, eq=False)
class Directions:
    mdp: MDP
    family: Family
    """Around φ, with no slope at anything that must stay."""
    firmness: float = np.inf
    """The least relative change in the kept laws by which a direction was ruled out."""

    @classmethod
    def of(cls, mdp: MDP, structure: Structure, family: Family, kept: Bools, dropped: Bools) -> "Directions":
        """Those that leave the `kept` pairs as they are, lead to no `dropped` state, and obey the other structures."""
        outcomes, pairs = held_still(mdp, structure, family, kept, dropped)
        family, firmness = family.keeping(mdp, outcomes, pairs)
        found = cls(mdp, family.holding(outcomes, pairs), firmness)
        if found.size and len(found.polytope.equalities):
            basis, _ = null_space(found.polytope.equalities, family.noise)
            found = replace(found, family=found.family.along(basis).holding(outcomes, pairs))
        found.survey(structure)
        return found

    def survey(self, structure: Structure) -> None:
        """The upper end, and above all K = 0, rests on `build` being affine along these very directions."""
        parametric = parametric_in(structure)
        if parametric is not None and parametric.affine and self.family.n_directions:
            steps = sample_points(self.family.limits(self.mdp), n_sample_points(self.family) // 2)
            parametric.survey(self.mdp, [self.family.theta_at(step) for step in steps])

    @classmethod
    def at_home(cls, mdp: MDP, structure: Structure, family: Family, homes: Homes) -> "Directions":
        """Those of the tight constant. What optimal play could see at dropped states, it never does."""
        return cls.of(mdp, structure, family, homes.kept & ~homes.dropped[:, None], homes.dropped)

    @cached_property
    def size(self) -> int:
        """How many coordinates a step has; 0 if none changes a law."""
        family = self.family
        return family.n_directions if family.slopes.any() or family.mean_slopes.any() else 0

    @cached_property
    def polytope(self) -> Polytope:
        family = self.family
        idle, _ = null_space(np.vstack([family.slopes, family.mean_slopes / self.mdp.reward_scale]), 1e-13)
        caps = Limits(np.full(2 * idle.shape[1], _IDLE_REACH), np.vstack([idle.T, -idle.T]))
        return Polytope(Limits.joined(family.limits(self.mdp), caps))

    @cached_property
    def terms(self) -> Terms:
        check_time()
        family = self.family
        moving = np.flatnonzero(family.slopes.any(axis=1))
        parts = [Terms(family.owners[moving], family.laws.probabilities[moving], rows_at(family.slopes, moving))]
        paid = self._paid
        for side in self.mdp.reward_model.kl_sides if len(paid) else ():
            parts.append(Terms(paid, side.chance(family.means[paid]), family.mean_slopes[paid] / side.width))
        return Terms(*map(np.concatenate, zip(*parts, strict=True)))

    @cached_property
    def _paid(self) -> Ints:
        """The pairs with a reward that has a law of its own, and moves."""
        return np.flatnonzero(self.family.mean_slopes.any(axis=1) & (not self.mdp.reward_model.is_joint))

    @cached_property
    def _normal(self) -> Terms:
        """The means of normal rewards that move, in units of σ."""
        form = self.mdp.reward_model.form
        sigma = form.sigma if form else 0.0
        paid = self._paid if sigma else self._paid[:0]
        return Terms(paid, np.zeros(len(paid)), self.family.mean_slopes[paid] / (sigma or 1))

    def divergences(self, step: Floats) -> Floats:
        """KL from φ at every pair."""
        check_time()
        owners, offsets, slopes = self.terms
        n_pairs = len(self.family.means)
        of_chances = totals_by(owners, kl_terms(offsets, np.maximum(offsets + slopes @ step, 0)), n_pairs)
        return of_chances + totals_by(self._normal.owners, (self._normal.slopes @ step) ** 2 / 2, n_pairs)

    def objective(self, rates: Floats) -> Objective:
        """Σ η KL, for flat rates."""
        check_time()
        owners, offsets, slopes = self.terms
        used = np.flatnonzero(rates[owners])
        normal = self._normal
        quadratic = (normal.slopes.T * rates[normal.owners]) @ normal.slopes
        return Objective(rates[owners[used]], offsets[used], slopes[used], quadratic)

    def telling_pairs(self, prices: Floats) -> Ints:
        """A few cheap pairs that between them notice every step. `prices` is flat, and inf at pairs with no rate."""
        owners = np.concatenate([self.terms.owners, self._normal.owners])
        slopes = np.vstack([self.terms.slopes, self._normal.slopes]) / np.sqrt(prices[owners])[:, None]
        slopes /= np.maximum(np.abs(slopes).max(axis=0), 1e-300)
        chosen = []
        for _ in range(self.size):  # Each time, the term that sees the most of what the chosen ones miss.
            check_time()
            lengths = np.einsum("ij,ij->i", slopes, slopes)
            best = int(lengths.argmax())
            chosen.append(best)
            slopes = slopes - np.outer(slopes[best] / max(lengths[best], 1e-300), slopes @ slopes[best]).T
        pairs = np.unique(owners[chosen])
        return pairs[np.isfinite(prices[pairs])]

    def noticing_rates(self, gaps: Floats) -> Floats:
        """Flat rates that notice every step, at a cost of 1."""
        if not self.size:
            return np.zeros(len(gaps))
        pairs = self.telling_pairs(np.where(gaps > 0, gaps, np.inf))
        return totals_by(pairs, 1 / gaps[pairs] / len(pairs), len(gaps))

    def lift_slopes(self, bias: Floats) -> Floats:
        """The slopes of r + p·bias at every pair, with an exact 0 where the terms cancel to rounding."""
        check_time()
        family = self.family
        there = bias[family.laws.next_states]
        here = bias[family.owners // self.mdp.n_actions]
        found = family.mean_slopes + family.by_pair(there - here) @ family.slopes
        sizes = np.abs(family.mean_slopes) + family.by_pair(np.abs(there) + np.abs(here)) @ np.abs(family.slopes)
        return np.where(np.abs(found) > 64 * FLOAT64 * sizes, found, 0)

    @cached_property
    def moving_pairs(self) -> Ints:
        return np.union1d(self.terms.owners, self._paid)

    def witness(self, step: Floats, lifted: int, policy: Ints | None = None) -> Witness:
        """The MDP at `step`, written out."""
        mdp = self.mdp
        family = self.family
        pairs = self.moving_pairs
        chances = np.maximum(family.laws.probabilities + family.slopes @ step, 0)
        listed = np.isin(family.owners, pairs) & (chances > 0)
        indptr = np.append(0, np.cumsum(np.bincount(family.owners[listed], minlength=len(family.means))[pairs]))
        laws = Outcomes(indptr, family.laws.next_states[listed], chances[listed], np.zeros(0))
        if mdp.reward_model.is_joint:
            found = Witness.of_outcomes(lifted, pairs, laws._replace(rewards=family.laws.rewards[listed]), mdp.n_states)
            seen = None if family.observations is None else np.array(family.observations[listed].tolist())
            found = found._with(observations=seen)
        else:
            rows = sparse.csr_array((laws.probabilities, laws.next_states, indptr), shape=(len(pairs), mdp.n_states))
            means = family.means[pairs] + family.mean_slopes[pairs] @ step
            found = Witness(lifted, pairs, rows, means.clip(mdp.reward_model.low, mdp.reward_model.high))
        return found._with(policy=policy, theta=family.theta_at(step))


def held_still(mdp: MDP, structure: Structure, family: Family, kept: Bools, dropped: Bools) -> tuple[Bools, Bools]:
    """The outcomes whose probabilities a confusing MDP must leave alone, and the pairs whose mean rewards."""
    freedom = structure.freedom
    owners = family.owners
    next_states = family.laws.next_states
    pairs = kept.ravel() | (not freedom.rewards)
    outcomes = kept.ravel()[owners] | (dropped[next_states] & ~dropped[owners // mdp.n_actions])

    is_known = np.full(len(owners), not freedom.transitions)
    is_new = family.laws.probabilities == 0
    if mdp.reward_model.is_joint and is_new.any():  # Another outcome may make the same move.
        is_new[is_new] = mdp.kernel[owners[is_new], next_states[is_new]] == 0
    if not freedom.support:
        is_known |= is_new
    scope = scope_of(structure, mdp.available)
    if scope is not None:
        is_known |= ~scope.holds(owners, next_states)
        pairs = pairs | ~scope.rewards
    if mdp.reward_model.is_joint and family.slopes[is_known & ~is_new & ~outcomes].any():
        raise MethodError("θ moves joint laws that another structure holds in part; leave that part out of `build`")
    return outcomes | is_known, pairs
