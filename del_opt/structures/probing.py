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
from del_opt.structures.family import Family, worst_misfit
from del_opt.structures.membership import membership_tol, reward_units
from del_opt.structures.readings import Reader, Reading, keys_in_either
from del_opt.structures.spots import spots

_SHRINKINGS = 18  # by 8 each, which spans the units of rewards
_VISIBLE = 1e-7  # A step that had to be shrunk to a smaller effect passes only as rounding.
_SPOT_CHECKS = 4
_SPOTS = (8, 96)  # in a survey of a large MDP, and of a small one
_SURVEYED_OUTCOMES = 100_000
_NUDGE = 1e-7


class _Probe(NamedTuple):
    step: Floats
    reading: Reading


class Prober:
    def __init__(self, reader: Reader, theta: Floats, low: Floats, high: Floats) -> None:
        self.reader = reader
        self.mdp = reader.mdp
        self.theta = theta
        self.low = low
        self.high = high
        self._calls = Repeats()
        self.centre = self.read(theta)

    def read(self, theta: Floats) -> Reading:
        with self._calls.step():
            return self._read(theta)

    def _read(self, theta: Floats) -> Reading:
        try:
            return self.reader.at(theta)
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
        for step in self._spots(family):
            self.require_affine(family, keys, step)
        # Where the slopes lead to no MDP, a `build` that bends may still give one.
        count = n_spots(family) // 2
        self.survey(family, keys, [*spots(family.limits(self.mdp), count), *spots(family.bounds(), count)])
        return family, keys

    def survey(self, family: Family, keys: Ints, steps: list[Floats]) -> None:
        """Raise a `StructureError` if `build` gives an MDP outside the family at one of these steps."""
        for step in steps:
            reading = self._mdp_at(family.theta_at(step))
            if reading is None or self._fits(family, keys, step, reading):
                continue
            # One that clips θ bends too, but only to another member.
            fitted = family.fitted_step(self.mdp, reading.chances_at(keys), reading.means)
            if family.overstep(fitted) > membership_tol(self.mdp) or not self._fits(family, keys, fitted, reading):
                self.require_affine(family, keys, step)

    def _fits(self, family: Family, keys: Ints, step: Floats, reading: Reading) -> bool:
        """The rounding of the slopes grows with the length of the step."""
        rounding = 64 * family.precision * np.abs(step).sum()
        return not worst_misfit(self.mdp, misfits_of(self.reader, family, keys, step, reading) - rounding)

    def _mdp_at(self, theta: Floats) -> Reading | None:
        """None if θ gives no MDP."""
        try:
            reading = self.read(theta)
        except DelOptError:
            return None
        sums = totals_by(self.reader.owners(reading.keys), reading.chances, len(reading.means))
        are_laws = np.abs(sums[self.mdp.available.ravel()] - 1).max() <= membership_tol(self.mdp)
        return reading if are_laws and self._is_in_range(reading) else None

    def require_affine(self, family: Family, keys: Ints, step: Floats) -> None:
        theta = family.theta_at(step)
        worst = worst_misfit(self.mdp, misfits_of(self.reader, family, keys, step, self.read(theta)))
        if worst:
            of_outcomes = ", and θ may move only the probabilities of outcomes" * self.mdp.reward_model.is_joint
            raise StructureError(
                f"build is not affine in θ{of_outcomes}: at θ = {shown(theta)}, its slopes at θ = {shown(self.theta)} "
                f"miss {worst}. Choose parameters in which it is, narrow `bounds`, or pass affine=False."
            )

    def line_to(self, own: Reading, theta: Floats) -> tuple[Family, Bools] | None:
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
        """A step that changes the laws well, if θ has the room. The size of θ itself says little about that."""
        for _ in range(_SHRINKINGS):
            if self._effect(probe.reading) > 0.03:
                break
            longer = [each for sign in (4, -4) if (each := self._tried(sign * probe.step)) is not None]
            longer = [each for each in longer if self._is_in_range(each.reading)]
            if not longer or not self._effect(longer[0].reading):
                break
            probe = longer[0]
        return probe

    def _first_probes(self) -> list[_Probe]:
        """One for each parameter that can move. One that cannot move alone may trade with another, as in a law."""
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
        """A long step along the direction to an MDP; failing that, to arrays that are not one."""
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
                if shrinkings and self._effect(probe.reading) < _VISIBLE:
                    return fallback
                if self._is_in_range(probe.reading):
                    return probe
                fallback = probe if shrinkings < 3 or fallback is None else fallback
        return fallback

    def _tried(self, step: Floats) -> _Probe | None:
        theta = self.theta + step
        if (theta < self.low).any() or (theta > self.high).any() or (theta == self.theta).all():
            return None
        try:
            return _Probe(theta - self.theta, self.read(theta))
        except DelOptError:
            return None

    def _is_in_range(self, reading: Reading) -> bool:
        model = self.mdp.reward_model
        means = reading.means[self.mdp.available.ravel()]
        return bool(reading.chances.min() >= 0 and means.min() >= model.low and means.max() <= model.high)

    def _effect(self, reading: Reading) -> float:
        keys = keys_in_either(reading.keys, self.centre.keys)
        of_moves = np.abs(reading.chances_at(keys) - self.centre.chances_at(keys))
        of_means = np.abs(reading.means - self.centre.means) / reward_units(self.mdp, self.centre.means)
        return float(max(of_moves.max(), of_means.max()))

    def _lengthened(self, probe: _Probe, family: Family, unit: Floats) -> _Probe:
        """A step that is short beside the room that θ has would give slopes with few digits."""
        effect = self._effect(probe.reading)
        if effect > 0.01:
            return probe
        limits = family.limits(self.mdp)
        longest = 1 / effect if effect else 1e9
        factor = max((min(limits.reach(sign * unit), longest) * sign / 2 for sign in (1, -1)), key=abs)
        longer = self._tried(factor * probe.step) if abs(factor) > 4 else None
        return probe if longer is None or not self._effect(longer.reading) else longer

    def _through(self, probes: list[_Probe], centre: Reading | None = None) -> tuple[Family, Ints]:
        centre = centre or self.centre
        readings = [probe.reading for probe in probes]
        keys = reduce(keys_in_either, (reading.keys for reading in readings), centre.keys)
        require_within("dense_entries", len(keys) * len(probes), "Parametric keeps each outcome's slope in θ.")
        precision = max(reading.precision for reading in (centre, *readings))
        chances = centre.chances_at(keys)

        def changes(old: Floats, news: list[Floats]) -> Floats:
            found = np.reshape(news, (len(news), len(old))).T - old[:, None]
            found[np.abs(found) <= 8 * precision * np.abs(old)[:, None]] = 0
            return found

        laws, observations = self.reader.laws(keys, chances)
        family = Family(
            theta=self.theta,
            directions=np.reshape([probe.step for probe in probes], (len(probes), len(self.theta))).T,
            low=self.low,
            high=self.high,
            laws=laws,
            observations=observations,
            means=centre.means,
            slopes=changes(chances, [reading.chances_at(keys) for reading in readings]),
            mean_slopes=changes(centre.means, [reading.means for reading in readings]),
            precision=precision,
        )
        return family, keys

    def _spots(self, family: Family) -> Iterator[Floats]:
        """Members around `theta`, at which `build` must not fail: along each direction, and in a few seeded mixes."""
        limits = family.limits(self.mdp)
        units = np.eye(family.n_directions)
        ends = np.array([min(limits.reach(unit), 8) * unit for unit in (*units, *-units)])
        yield from (0.93 * end for end in ends if end.any())
        if family.n_directions > 1:
            for shares in np.random.default_rng(0).dirichlet(np.full(len(ends), 0.5), _SPOT_CHECKS):
                mix = shares @ ends
                yield 0.93 * min(limits.reach(mix), 8) * mix


def n_spots(family: Family) -> int:
    """How many calls of `build` a survey makes. It follows the size of the MDP, so that each run makes the same."""
    return int(np.clip(_SURVEYED_OUTCOMES // len(family.slopes), *_SPOTS))


def misfits_of(reader: Reader, family: Family, keys: Ints, step: Floats, reading: Reading) -> Floats:
    """For each pair, how far a reading is from the member at `step`, whose outcomes have these `keys`."""
    found = family.misfits(reader.mdp, step, reading.chances_at(keys), reading.means)
    is_new = keys[np.searchsorted(keys, reading.keys).clip(max=len(keys) - 1)] != reading.keys
    np.maximum.at(found, reader.owners(reading.keys[is_new]), np.abs(reading.chances[is_new]))
    return found


def shown(theta: Floats) -> str:
    return np.array2string(theta, precision=6, separator=", ", threshold=12, max_line_width=1000)
