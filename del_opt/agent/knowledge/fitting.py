"""The maximum-likelihood θ of an affine family, and its standard errors.

The log-likelihood is concave in θ. A light logarithmic barrier keeps the fit within the family's limits. It also makes
the fit unique, so that it does not depend on the member from which the family was read.
"""

from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Bools, Floats, totals_by
from del_opt.agent.estimation.counts import Statistics
from del_opt.model.mdp import MDP
from del_opt.structures.family import SLACK, Family, Limits

_FAINT = 1e-8  # the share of all samples that pseudo-samples have, for normal rewards that were never sampled
_NEAR_LIMITS = 256


class Fit(NamedTuple):
    step: Floats
    """From the family's centre."""
    spread: Floats
    """A linear function a·θ has the standard error ‖a @ spread‖."""
    limits: Floats
    """The inward normals of the family's nearest limits, after `spread`. One at k standard errors has the length 1 / k,
    but at most 1."""


class _Terms(NamedTuple):
    """Σ weights log(offsets + matrix @ u) − ‖targets − normal @ u‖² / 2."""

    weights: Floats
    offsets: Floats
    matrix: Floats
    targets: Floats
    normal: Floats

    def value(self, step: Floats) -> float:
        inside = self.offsets + self.matrix @ step
        if not (inside > 0).all():
            return -np.inf
        return float(self.weights @ np.log(inside) - np.sum((self.targets - self.normal @ step) ** 2) / 2)


class Fitter:
    """Fits one family, which may describe only the rewards or only the transitions, to a growing set of samples."""

    def __init__(self, family: Family, like: MDP, of_rewards: bool, of_moves: bool) -> None:
        self.family = family
        self.model = like.reward_model
        self.of_rewards = of_rewards
        self.of_moves = of_moves
        is_moved = np.asarray(of_rewards & family.mean_slopes.any(axis=1))
        is_moved[family.owners[of_moves & family.slopes.any(axis=1)]] = True
        self.pairs_per_parameter = is_moved.sum() / max(family.n_directions, 1)
        self._has_stray = False
        self._paying = np.flatnonzero(like.available.ravel() & of_rewards & (not self.model.is_joint))
        self._barrier = self._limits().tightest()
        self._member = self._barrier.innermost()
        n_limits = max(len(self._barrier.offsets), 1)
        self._barrier_weights = np.full(len(self._barrier.offsets), min(0.5, (family.n_directions + 1) / n_limits))
        labels = [] if family.observations is None else family.observations.tolist()
        self._observations = np.array([str(label) for label in labels if label is not None])
        # The chance of each outcome seen, as its value at the centre and then its slopes.
        self._chances = np.zeros((0, 1 + family.n_directions))

    def _limits(self) -> Limits:
        family = self.family
        parts = [family.bounds()]
        if self.of_moves:
            parts.append(Limits(family.laws.probabilities, family.slopes))
        parts += [Limits(offsets, matrix) for _, offsets, matrix in self._sides(np.zeros(0), np.zeros(0))]
        return Limits.joined(*parts)

    def _sides(self, counts: Floats, sums: Floats) -> list[tuple[Floats, Floats, Floats]]:
        """For the rewards' successes and failures: their counts at each pair, their probability, and its slopes."""
        means = self.family.means[self._paying]
        slopes = self.family.mean_slopes[self._paying]
        return [
            (np.maximum((sums - counts * side.zero_at) / side.width, 0), side.chance(means), slopes / side.width)
            for side in self.model.form_for("The agent").sides
        ]

    def fit(self, stats: Statistics, observations: list[str], start: Floats | None) -> Fit:
        """By Newton's method from `start`. `observations` has the label of each numbered observation in `stats`."""
        terms = self._terms(stats, observations)
        step = self._member
        if start is not None and start.shape == step.shape and np.isfinite(terms.value(start)):
            step = start
        value = terms.value(step)
        for _ in range(200):
            roots = np.sqrt(terms.weights)
            design = np.vstack([terms.matrix * (roots / (terms.offsets + terms.matrix @ step))[:, None], terms.normal])
            spread = _inverse_root(design)
            whitened = np.concatenate([roots, terms.targets - terms.normal @ step]) @ design @ spread
            if whitened @ whitened < 1e-6:
                break
            change = spread @ whitened
            length = min(1.0, 0.9 * Limits(terms.offsets + terms.matrix @ step, terms.matrix).reach(change))
            while length > 1e-12 and (reached := terms.value(step + length * change)) < value:
                length /= 2
            if length <= 1e-12:
                break
            step = step + length * change
            value = reached
        return Fit(step, spread, self._near_limits(step, spread))

    def _near_limits(self, step: Floats, spread: Floats) -> Floats:
        offsets, matrix = self._barrier
        normals = matrix @ spread
        lengths = np.linalg.norm(normals, axis=1)
        distances = np.maximum(np.maximum(offsets + matrix @ step, lengths), 1e-300)
        nearest = np.argsort(-lengths / distances, kind="stable")[:_NEAR_LIMITS]
        return normals[nearest] / distances[nearest, None]

    def _terms(self, stats: Statistics, observations: list[str]) -> _Terms:
        family = self.family
        counts = stats.counts.ravel()[self._paying]
        sums = stats.reward_sums.ravel()[self._paying]
        parts = [(self._barrier_weights, *self._barrier), *self._sides(counts, sums)]
        if self.of_moves:
            self._match_new_outcomes(stats, observations)
            parts.append((stats.seen.weights, self._chances[:, 0], self._chances[:, 1:]))
        weights, offsets, matrix = map(np.concatenate, zip(*parts, strict=True))
        matters = (weights > 0) & matrix.any(axis=1)
        offsets = offsets + SLACK * np.abs(matrix).max(axis=1, initial=0)

        targets = np.zeros(0)
        normal = np.zeros((0, family.n_directions))
        if (sigma := self.model.form_for("The agent").sigma) and len(counts):
            pseudo_count = _FAINT * (1 + counts.sum()) / len(counts)
            means = (sums + pseudo_count * self.model.made_up_reward(True, counts, sums)) / (counts + pseudo_count)
            roots = np.sqrt(counts + pseudo_count) / sigma
            targets = roots * (means - family.means[self._paying])
            normal = roots[:, None] * family.mean_slopes[self._paying]
        return _Terms(weights[matters], offsets[matters], matrix[matters], targets, normal)

    def _match_new_outcomes(self, stats: Statistics, observations: list[str]) -> None:
        """Find each new outcome's probability. If its observation is missing, sum over all that it may be."""
        laws = self.family.laws
        new = [column[len(self._chances) :].tolist() for column in stats.seen[:4]]
        rows = [self._chances]
        for pair, next_state, reward, observation_id in zip(*new, strict=True):
            own = slice(laws.indptr[pair], laws.indptr[pair + 1])
            matches: Bools = laws.next_states[own] == next_state
            if self.model.is_joint:
                matches &= np.abs(laws.rewards[own] - reward) <= 1e-6 * self.model.scale
            if observation_id and len(self._observations):
                matches &= self._observations[own] == observations[observation_id - 1]
            rows.append(np.append(matches @ laws.probabilities[own], matches @ self.family.slopes[own])[None])
            self._has_stray |= not rows[-1].any()
        self._chances = np.concatenate(rows)

    def refutes(self, stats: Statistics, observations: list[str], risk: float) -> bool:
        """A likelihood-ratio test: whether the samples are far likelier with no structure than under any member.

        The likelihood of a mixture over all laws is within `allowance` of the greatest. It exceeds that of the true law
        by the factor 1 / `risk` with a probability of at most `risk`.
        """
        step = self.fit(stats, observations, None).step
        if self._has_stray:
            return True
        counts = stats.counts.ravel()
        deviance = 0.0
        kinds = np.zeros(len(counts))
        if self.of_moves:
            seen = stats.seen
            # Outcomes that differ in whether their observation was given are draws from different laws.
            draws = 2 * seen.pairs + (seen.observations > 0)
            expected = totals_by(draws, seen.weights)[draws] * (self._chances @ np.append(1, step))
            deviance += seen.weights @ np.log(seen.weights / np.maximum(expected, 1e-300))
            kinds += 2 * np.diff(self.family.laws.indptr)
        tried = self._paying[counts[self._paying] > 0]
        if len(tried):
            inside = 1e-12 * self.model.scale
            fitted = self.family.means[tried] + self.family.mean_slopes[tried] @ step
            fitted = fitted.clip(self.model.low + inside, self.model.high - inside)
            means = (stats.reward_sums.ravel()[tried] / counts[tried]).clip(self.model.low, self.model.high)
            deviance += float(counts[tried] @ self.model.divergence(means, fitted))
            kinds[tried] += 2
        allowance = kinds @ np.log1p(counts) + self._barrier_weights.sum()
        return bool(deviance / 2 > allowance + np.log(1 / risk))


def _inverse_root(design: Floats) -> Floats:
    """B with B Bᵀ = (designᵀ design)⁻¹, on the directions that move anything."""
    if not design.size:
        return np.zeros((design.shape[1], 0))
    _, sizes, turned = np.linalg.svd(design, full_matrices=False)
    moves = sizes > 1e-14 * sizes[0]
    return turned[moves].T / sizes[moves]
