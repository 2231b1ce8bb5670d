"""The slopes of an affine `build`, from a call for each parameter, and the check that it is affine."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Bools, Floats, Ints, totals_by
from del_opt._support.cutoff import OutOfTime, Repeats
from del_opt._support.size_limits import require_within
from del_opt.errors import DelOptError, StructureError
from del_opt.structures.evaluations import Evaluation, Evaluator, keys_in_either
from del_opt.structures.family import Family, worst_misfit
from del_opt.structures.membership import membership_tol, reward_units
from del_opt.structures.sample_points import sample_points

_SHRINKINGS = 18  # by 8 each, which spans the units of rewards
_VISIBLE = 1e-7  # A step that had to be shrunk to a smaller effect passes only as rounding.
_MIXED_POINTS = 4
_SAMPLE_POINTS = (8, 96)  # in a survey of a large MDP, and of a small one
_SURVEYED_OUTCOMES = 100_000
_NUDGE = 1e-7


class _Probe(NamedTuple):
    step: Floats
    evaluation: Evaluation


class Prober:
    """Finds the slopes of `build` at `theta` by finite differences."""

    def __init__(self, evaluator: Evaluator, theta: Floats, low: Floats, high: Floats) -> None:
        self.evaluator = evaluator
        self.mdp = evaluator.mdp
        self.theta = theta
        self.low = low
        self.high = high
        self._calls = Repeats()
        self.centre = self.evaluate(theta)

    def evaluate(self, theta: Floats) -> Evaluation:
        with self._calls.step():
            return self._evaluate(theta)

    def _evaluate(self, theta: Floats) -> Evaluation:
        try:
            return self.evaluator.at(theta)
        except (StructureError, OutOfTime):
            raise
        except Exception as error:  # It is the user's code.
            remedy = "" if theta is self.theta else " If θ cannot take that value, say so with `bounds`."
            raise StructureError(
                f"build fails at θ = {shown(theta)} ({type(error).__name__}: {error}).{remedy}"
            ) from error

    def family(self) -> tuple[Family, Ints]:
        """The family around `theta`, and the keys of its outcomes."""
        probes = self._first_probes()
        family, _ = self._through(probes)
        probes = [
            self._lengthened(probe, family, unit) for probe, unit in zip(probes, np.eye(len(probes)), strict=True)
        ]
        family, keys = self._through(probes)
        family = family.summing_to_one()
        for step in self._nearby_points(family):
            self.require_affine(family, keys, step)
        # Where the slopes lead to no MDP, a `build` that bends may still give one.
        count = n_sample_points(family) // 2
        self.survey(
            family, keys, [*sample_points(family.limits(self.mdp), count), *sample_points(family.bounds(), count)]
        )
        return family, keys

    def survey(self, family: Family, keys: Ints, steps: list[Floats]) -> None:
        """Raise a `StructureError` if `build` gives an MDP outside the family at one of these steps."""
        for step in steps:
            evaluation = self._mdp_at(family.theta_at(step))
            if evaluation is None or self._fits(family, keys, step, evaluation):
                continue
            # One that clips θ bends too, but only to another member.
            fitted = family.fitted_step(self.mdp, evaluation.chances_at(keys), evaluation.means)
            if family.overstep(fitted) > membership_tol(self.mdp) or not self._fits(family, keys, fitted, evaluation):
                self.require_affine(family, keys, step)

    def _fits(self, family: Family, keys: Ints, step: Floats, evaluation: Evaluation) -> bool:
        """The rounding of the slopes grows with the length of the step."""
        rounding = 64 * family.precision * np.abs(step).sum()
        return not worst_misfit(self.mdp, misfits_of(self.evaluator, family, keys, step, evaluation) - rounding)

    def _mdp_at(self, theta: Floats) -> Evaluation | None:
        """None if θ gives no MDP."""
        try:
            evaluation = self.evaluate(theta)
        except DelOptError:
            return None
        sums = totals_by(self.evaluator.owners(evaluation.keys), evaluation.chances, len(evaluation.means))
        are_laws = np.abs(sums[self.mdp.available.ravel()] - 1).max() <= membership_tol(self.mdp)
        return evaluation if are_laws and self._is_in_range(evaluation) else None

    def require_affine(self, family: Family, keys: Ints, step: Floats) -> None:
        theta = family.theta_at(step)
        worst = worst_misfit(self.mdp, misfits_of(self.evaluator, family, keys, step, self.evaluate(theta)))
        if worst:
            of_outcomes = ", and θ may move only the probabilities of outcomes" * self.mdp.reward_model.is_joint
            raise StructureError(
                f"build is not affine in θ{of_outcomes}: at θ = {shown(theta)}, its slopes at θ = {shown(self.theta)} "
                f"miss {worst}. Choose parameters in which it is, narrow `bounds`, or pass affine=False."
            )

    def line_to(self, own: Evaluation, theta: Floats) -> tuple[Family, Bools] | None:
        """The MDPs from `own` to that at θ, a step of 1, and which outcomes are `own`'s. None if θ gives no MDP."""
        end = self._mdp_at(theta)
        if end is None:
            return None
        family, keys = self._through([_Probe(theta - self.theta, end)], own)
        return family, np.isin(keys, own.keys)

    def tangent(self) -> Family:
        """For a `build` that is not affine, the family that agrees with it to the first order at `theta`."""
        steps = [self._sizeable(probe).step for probe in self._first_probes()]
        nudged = [self._tried(_NUDGE * step) or _Probe(_NUDGE * step, self.centre) for step in steps]
        family, _ = self._through(nudged)
        return replace(family.along(np.eye(len(steps)) / _NUDGE), precision=_NUDGE).summing_to_one()

    def _sizeable(self, probe: _Probe) -> _Probe:
        """A longer step that changes the laws noticeably, if there is one. The size of θ is no guide to that."""
        for _ in range(_SHRINKINGS):
            if self._effect(probe.evaluation) > 0.03:
                break
            longer = [each for sign in (4, -4) if (each := self._tried(sign * probe.step)) is not None]
            longer = [each for each in longer if self._is_in_range(each.evaluation)]
            if not longer or not self._effect(longer[0].evaluation):
                break
            probe = longer[0]
        return probe

    def _first_probes(self) -> list[_Probe]:
        """A step for each parameter that can move. One that cannot move alone may move against another."""
        free = np.flatnonzero(self.low < self.high).tolist()
        units = np.eye(len(self.theta))
        alone = {at: self._probe(units[at]) for at in free}
        probes = [probe for probe in alone.values() if probe is not None]
        traded = set()
        for at in (at for at in free if alone[at] is None):
            others = sorted(set(free) - {at}, key=lambda other: -abs(self.theta[other]))
            for other in others:
                steps = [probe.step / np.abs(probe.step).max() for probe in probes]
                if np.linalg.matrix_rank([*steps, units[at] - units[other]]) == len(steps):
                    traded.add(at)
                elif (probe := self._probe(units[at] - units[other])) is not None:
                    probes.append(probe)
                    traded.add(at)
            if at not in traded:
                raise StructureError(
                    f"build fails whenever θ[{at}] changes from {self.theta[at]:g}. If it is known, give it equal "
                    "bounds; if it moves only with others, choose parameters that are free."
                )
        return probes

    def _probe(self, direction: Floats) -> _Probe | None:
        """A long step along the direction that gives an MDP; failing that, one that gives other arrays."""
        moves = direction != 0
        widths = (self.high - self.low)[moves]
        length = min(np.abs(self.theta[moves]).max() or np.inf, widths.min()) / 2
        length = length if np.isfinite(length) else 0.5
        fallback = None
        for shrinkings in range(_SHRINKINGS):
            for sign in (1, -1):
                probe = self._tried(sign * length / 8**shrinkings * direction)
                if probe is None:
                    continue
                if shrinkings and self._effect(probe.evaluation) < _VISIBLE:
                    return fallback
                if self._is_in_range(probe.evaluation):
                    return probe
                fallback = probe if shrinkings < 3 or fallback is None else fallback
        return fallback

    def _tried(self, step: Floats) -> _Probe | None:
        theta = self.theta + step
        if (theta < self.low).any() or (theta > self.high).any() or (theta == self.theta).all():
            return None
        try:
            return _Probe(theta - self.theta, self.evaluate(theta))
        except DelOptError:
            return None

    def _is_in_range(self, evaluation: Evaluation) -> bool:
        model = self.mdp.reward_model
        means = evaluation.means[self.mdp.available.ravel()]
        return bool(evaluation.chances.min() >= 0 and means.min() >= model.low and means.max() <= model.high)

    def _effect(self, evaluation: Evaluation) -> float:
        """The greatest change from the centre, in probability or in ordinary rewards."""
        keys = keys_in_either(evaluation.keys, self.centre.keys)
        of_moves = np.abs(evaluation.chances_at(keys) - self.centre.chances_at(keys))
        of_means = np.abs(evaluation.means - self.centre.means) / reward_units(self.mdp, self.centre.means)
        return float(max(of_moves.max(), of_means.max()))

    def _lengthened(self, probe: _Probe, family: Family, unit: Floats) -> _Probe:
        """A step that is much shorter than θ's range would give slopes with few digits, so it is made longer."""
        effect = self._effect(probe.evaluation)
        if effect > 0.01:
            return probe
        limits = family.limits(self.mdp)
        longest = 1 / effect if effect else 1e9
        factor = max((min(limits.reach(sign * unit), longest) * sign / 2 for sign in (1, -1)), key=abs)
        longer = self._tried(factor * probe.step) if abs(factor) > 4 else None
        return probe if longer is None or not self._effect(longer.evaluation) else longer

    def _through(self, probes: list[_Probe], centre: Evaluation | None = None) -> tuple[Family, Ints]:
        """The affine family through the centre and the probes, and the keys of its outcomes."""
        centre = centre or self.centre
        evaluations = [probe.evaluation for probe in probes]
        keys = reduce(keys_in_either, (evaluation.keys for evaluation in evaluations), centre.keys)
        require_within("dense_entries", len(keys) * len(probes), "Parametric keeps each outcome's slope in θ.")
        precision = max(evaluation.precision for evaluation in (centre, *evaluations))
        chances = centre.chances_at(keys)

        def changes(old: Floats, news: list[Floats]) -> Floats:
            found = np.reshape(news, (len(news), len(old))).T - old[:, None]
            found[np.abs(found) <= 8 * precision * np.abs(old)[:, None]] = 0
            return found

        laws, observations = self.evaluator.laws(keys, chances)
        family = Family(
            theta=self.theta,
            directions=np.reshape([probe.step for probe in probes], (len(probes), len(self.theta))).T,
            low=self.low,
            high=self.high,
            laws=laws,
            observations=observations,
            means=centre.means,
            slopes=changes(chances, [evaluation.chances_at(keys) for evaluation in evaluations]),
            mean_slopes=changes(centre.means, [evaluation.means for evaluation in evaluations]),
            precision=precision,
        )
        return family, keys

    def _nearby_points(self, family: Family) -> Iterator[Floats]:
        """Members around `theta`, at which `build` must not fail: along each direction, and in a few seeded mixes."""
        limits = family.limits(self.mdp)
        units = np.eye(family.n_directions)
        ends = np.array([min(limits.reach(unit), 8) * unit for unit in (*units, *-units)])
        yield from (0.93 * end for end in ends if end.any())
        if family.n_directions > 1:
            for shares in np.random.default_rng(0).dirichlet(np.full(len(ends), 0.5), _MIXED_POINTS):
                mix = shares @ ends
                yield 0.93 * min(limits.reach(mix), 8) * mix


def n_sample_points(family: Family) -> int:
    """How many calls of `build` a survey makes. It follows the size of the MDP, so that each run makes the same."""
    return int(np.clip(_SURVEYED_OUTCOMES // len(family.slopes), *_SAMPLE_POINTS))


def misfits_of(evaluator: Evaluator, family: Family, keys: Ints, step: Floats, evaluation: Evaluation) -> Floats:
    """For each pair, how far an evaluation is from the member at `step`, whose outcomes have these `keys`."""
    found = family.misfits(evaluator.mdp, step, evaluation.chances_at(keys), evaluation.means)
    is_new = keys[np.searchsorted(keys, evaluation.keys).clip(max=len(keys) - 1)] != evaluation.keys
    np.maximum.at(found, evaluator.owners(evaluation.keys[is_new]), np.abs(evaluation.chances[is_new]))
    return found


def shown(theta: Floats) -> str:
    return np.array2string(theta, precision=6, separator=", ", threshold=12, max_line_width=1000)
