"""The alternatives of a structure that is affine in θ, as *steps* u from φ's own θ (Result 19).

A step keeps the laws of the kept pairs, and meets some *limits*, offset + slope·u ≥ 0. Each probability that moves is
a term w kl(p, p + s·u) of Σ η KL(u), where w is its pair's rate. For any multipliers y ≥ −w, and λ ≥ 0 on the limits,

    Σ η KL(u) ≥ normal·u − constant,   with   normal = −Σ y s − Σ λ slope,   constant = Σ p kl(w, w + y) + Σ λ offset.

A normal reward is a term w (s·u)² / 2, whose part of the constant is y² / 2w.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Bools, Floats, Ints
from del_opt._support.entropy import kl_terms
from del_opt._support.thin_matrices import null_space
from del_opt.constants.proofs.multipliers import ParameterProof, Plane
from del_opt.constants.proofs.setting import Setting
from del_opt.constants.proofs.shapes import below, require, table
from del_opt.model.mdp import MDP
from del_opt.model.validation import FLOAT64
from del_opt.structures.family import Family, Limits
from del_opt.structures.in_parameters import family_of, parametric_in
from del_opt.structures.probing import n_sample_points
from del_opt.structures.sample_points import sample_points

_IDLE_REACH = 1e3  # in steps: how far θ is followed in a direction that changes no law
_MOST_STRETCH = 30  # by a proof's own basis: the tolerances take a step of length 1 to be a large change
_CORRECTIONS = 3


class Terms(NamedTuple):
    """w, p and s of each term. The last `n_normal` are normal rewards, in units of σ."""

    weights: Floats
    chances: Floats
    slopes: Floats
    n_normal: int

    @property
    def is_normal(self) -> Bools:
        return np.arange(len(self.weights))[::-1] < self.n_normal

    def tangent(self, point: Floats) -> tuple[Floats, Floats]:
        """The y that makes the inequality tight at this step, and each term's curvature there."""
        changes = self.slopes @ point
        moved = np.where(self.is_normal, 1, self.chances + changes)
        is_linear = (self.chances == 0) & ~self.is_normal
        require((is_linear | (moved > 0)).all(), "a tangent is taken where a chance is not positive")
        shares = np.divide(changes, moved, out=np.ones(len(moved)), where=~is_linear)
        bends = np.divide(self.chances + self.is_normal, moved**2, out=np.zeros(len(moved)), where=~is_linear)
        return -self.weights * shares, self.weights * bends

    def constant(self, multipliers: Floats) -> float:
        weights = self.weights
        of_chances = np.where(self.chances > 0, self.chances * kl_terms(weights, weights + multipliers), 0)
        is_allowed = self.is_normal | (multipliers >= -weights)
        return (
            float(np.where(self.is_normal, multipliers**2 / weights / 2, of_chances).sum())
            if is_allowed.all()
            else np.inf
        )


class Inequality(NamedTuple):
    """Σ η KL(u) ≥ normal·u − constant if it `informs`, and otherwise 0 ≥ normal·u − constant."""

    normal: Floats
    constant: float
    informs: bool
    error: float
    """What rounding can do to an entry of the normal."""


@dataclass(frozen=True, eq=False)
class Steps:
    mdp: MDP
    family: Family
    idle: Floats
    """Steps of length 1 that change no law, as rows."""

    @classmethod
    def of(cls, setting: Setting, kept: Bools, dropped: Bools, proof: ParameterProof) -> "Steps":
        """All the steps that keep the `kept` pairs and lead to no `dropped` state, in the proof's coordinates."""
        mdp = setting.mdp
        family, held = keeping(setting, kept, dropped)
        if len(proof.equalities):
            family = family.along(_within_equalities(mdp, family, proof)).holding(*held)
        size = family.n_directions
        if size:
            units = np.abs(family.directions).max(axis=1, initial=1e-300)[:, None]
            basis = table(proof.basis, len(units), size)
            change = np.linalg.lstsq(family.directions / units, np.nan_to_num(basis / units).clip(-1e9, 1e9))[0]
            stretches = np.linalg.svd(change, compute_uv=False)
            require(
                stretches[0] < _MOST_STRETCH and stretches[-1] > 1 / _MOST_STRETCH, "the basis does not span the steps"
            )
            # The same library gives the same basis, which rounding should not blur.
            family = family if np.array_equal(basis, family.directions) else family.along(change).holding(*held)
        survey(setting, family)

        idle = table(proof.idle, len(proof.idle) // max(size, 1), size)
        idle = idle / np.abs(idle).max(axis=1, keepdims=True, initial=0)
        changes = np.vstack([family.slopes @ idle.T, family.mean_slopes @ idle.T / mdp.reward_scale])
        require((np.abs(changes) <= family.noise).all(), "a step that is said to be idle changes a law")
        return cls(mdp, family, idle)

    @property
    def size(self) -> int:
        return self.family.n_directions

    @cached_property
    def limits(self) -> Limits:
        """θ's lower bounds and its upper ones, each chance, each mean's two bounds, and the idle steps both ways."""
        family = self.family
        model = self.mdp.reward_model
        no_range = np.inf if model.is_joint else 0  # A joint law's chances say all.
        parts = [
            (family.theta - family.low, family.directions),
            (family.high - family.theta, -family.directions),
            (family.laws.probabilities, family.slopes),
            (family.means - model.low + no_range, family.mean_slopes),
            (model.high - family.means + no_range, -family.mean_slopes),
            (np.full(2 * len(self.idle), _IDLE_REACH), np.vstack([self.idle, -self.idle])),
        ]
        offsets, slopes = map(np.concatenate, zip(*parts, strict=True))
        return Limits(np.maximum(offsets, 0), slopes)

    def limits_at(self, numbers: Ints) -> Limits:
        offsets, slopes = self.limits
        require(np.isfinite(offsets[below(numbers, len(offsets))]).all(), "there is no such limit")
        return Limits(offsets[numbers], slopes[numbers])

    def terms(self, rates: Floats) -> Terms:
        """Those of Σ η KL, for flat rates."""
        family = self.family
        model = self.mdp.reward_model
        seen = np.flatnonzero((rates[family.owners] > 0) & family.slopes.any(axis=1))
        parts = [(rates[family.owners[seen]], family.laws.probabilities[seen], family.slopes[seen])]
        paid = np.flatnonzero((rates > 0) & family.mean_slopes.any(axis=1) & (not model.is_joint))
        for side in model.kl_sides if len(paid) else ():
            parts.append((rates[paid], side.chance(family.means[paid]), family.mean_slopes[paid] / side.width))
        sigma = model.form.sigma if model.form else 0.0
        if sigma:
            parts.append((rates[paid], np.zeros(len(paid)), family.mean_slopes[paid] / sigma))
        weights, chances, slopes = map(np.concatenate, zip(*parts, strict=True))
        return Terms(weights, chances, slopes, len(paid) if sigma else 0)

    def lift_slopes(self, bias: Floats) -> Floats:
        """The slopes of r + p·bias at every pair, with an exact 0 where the terms cancel to rounding."""
        family = self.family
        there = bias[family.laws.next_states]
        here = bias[family.owners // self.mdp.n_actions]
        slopes = family.mean_slopes + family.by_pair(there - here) @ family.slopes
        sizes = np.abs(family.mean_slopes) + family.by_pair(np.abs(there) + np.abs(here)) @ np.abs(family.slopes)
        return np.where(np.abs(slopes) > 64 * FLOAT64 * sizes, slopes, 0)

    def inequality(self, terms: Terms, plane: Plane) -> Inequality:
        """That of the plane's multipliers, once a least-squares correction has brought its normal to the stated one."""
        informs = len(plane.point) > 0
        if not informs:
            terms = Terms(terms.weights[:0], terms.chances[:0], terms.slopes[:0], 0)
        of_terms, curvatures = terms.tangent(table(plane.point, self.size) if informs else np.zeros(self.size))
        limits = self.limits_at(plane.limits)
        count = len(of_terms)
        slopes = np.vstack([terms.slopes, limits.matrix])
        least = np.append(np.where(terms.is_normal, -np.inf, -terms.weights), np.zeros(len(plane.limits)))
        multipliers = np.maximum(np.append(of_terms, table(plane.values, len(plane.limits))), least)
        for _ in range(_CORRECTIONS):
            # A limit that binds gives way far more cheaply than a term.
            gives = np.append(np.sqrt(curvatures), 1e4 * multipliers[count:])
            miss = table(plane.normal, self.size) + multipliers @ slopes
            multipliers = np.maximum(multipliers - gives * _shortest(slopes * gives[:, None], miss), least)
        constant = terms.constant(multipliers[:count]) + float(multipliers[count:] @ limits.offsets)
        error = 2 * FLOAT64 * (np.abs(multipliers) @ np.abs(slopes)).max(initial=0)
        return Inequality(-multipliers @ slopes, constant, informs, error)


def _shortest(rows: Floats, total: Floats) -> Floats:
    """The shortest weights under which the rows add up to about `total`."""
    scales = np.abs(rows).max(axis=0, initial=0)
    scales[scales <= 1e-14 * scales.max(initial=0)] = np.inf
    require(np.isfinite(rows).all() and np.isfinite(total / scales).all(), "a plane's multipliers overflow")
    return np.linalg.lstsq((rows / scales).T, total / scales, rcond=1e-13)[0].astype(np.float64)


def keeping(setting: Setting, kept: Bools, dropped: Bools) -> tuple[Family, tuple[Bools, Bools]]:
    """The members that change nothing which is kept or known; and those outcomes and means."""
    mdp = setting.mdp
    family = family_of(setting.structure, mdp)
    freedom = setting.structure.freedom
    owners = family.owners
    next_states = family.laws.next_states
    is_new = family.laws.probabilities == 0
    if mdp.reward_model.is_joint and is_new.any():  # Another outcome may make the same move.
        is_new[is_new] = mdp.kernel[owners[is_new], next_states[is_new]] == 0
    is_known = (not freedom.transitions) | (is_new & (not freedom.support))
    means = kept | (not freedom.rewards)
    if setting.scope is not None:
        is_known |= ~setting.scope.holds(owners, next_states)
        means |= ~setting.scope.rewards
    outcomes = kept[owners] | (dropped[next_states] & ~dropped[owners // mdp.n_actions])
    moves_known_part = mdp.reward_model.is_joint and family.slopes[is_known & ~is_new & ~outcomes].any()
    require(not moves_known_part, "θ moves joint laws that another structure holds in part")
    outcomes |= is_known
    return family.keeping(mdp, outcomes, means)[0].holding(outcomes, means), (outcomes, means)


def _within_equalities(mdp: MDP, family: Family, proof: ParameterProof) -> Floats:
    """Limits that are tight at φ, and that cancel under positive weights, are tight at every step."""
    offsets, slopes = Steps(mdp, family, np.zeros((0, family.n_directions))).limits_at(proof.equalities)
    lengths = np.abs(slopes).max(axis=1, initial=0)
    slopes = slopes / lengths[:, None]
    weights = table(proof.equality_weights, len(offsets))
    left_over = np.abs(weights @ slopes) + FLOAT64 * weights.sum()
    cancel = weights.min() > 0 and (left_over <= 1e-9 * weights.min()).all()
    require(cancel and (offsets / lengths <= 1e-13).all(), "some limits are not shown to be equalities")
    return null_space(slopes, family.noise)[0]


def survey(setting: Setting, family: Family) -> None:
    """All rests on a user's `build` being affine along these very directions, so it is tried there."""
    parametric = parametric_in(setting.structure)
    if parametric is not None and family.n_directions:
        steps = sample_points(family.limits(setting.mdp), n_sample_points(family) // 2)
        parametric.survey(setting.mdp, [family.theta_at(step) for step in steps])
