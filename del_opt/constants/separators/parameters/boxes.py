"""A proof that no step with too little information is confusing, by branch and bound on boxes of steps.

In a box, take a reference step u₀, its least potential v, and the slope V of that in u. Under v + V (u − u₀), each
excess is a quadratic in u. If none can be positive on the part of the box that is short of information, no step there
is confusing. The loss is of the second order in the box's width, so few boxes are needed where θ is short.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from del_opt._support.arrays import Floats, Ints
from del_opt.constants.separators.parameters.lifts import nearest_in
from del_opt.constants.separators.parameters.traffic import STOP, Stopping, Traffic
from del_opt.constants.separators.travel.budget import Budget
from del_opt.structures.family import Limits

MOST_DIMENSIONS = 6
_NARROWEST = 1e-9  # of the first box
_MENDINGS = 3


class Verdict(NamedTuple):
    proved: bool
    step: Floats | None = None
    loop: Ints | None = None
    """If there is one, this step is confusing by this loop, and short of information."""


class _Box(NamedTuple):
    low: Floats
    high: Floats
    policy: Ints


class Boxes:
    def __init__(self, traffic: Traffic, rates: Floats, level: float) -> None:
        """The steps with Σ η KL below `level` are in question. `rates` are those of the columns."""
        self.traffic = traffic
        self.polytope = traffic.directions.polytope
        self.objective = traffic.directions.objective(traffic.network.flat(rates))
        self.is_blind = not rates.any()
        self.level = level
        self.origin = self.polytope.centre
        while self.objective.value(self.origin) > level / 100:
            self.origin = self.origin / 8

    def run(self, policy: Ints, budget: Budget) -> Verdict:
        """`policy` stops for sure in φ."""
        root = _Box(*self._extent(), policy)
        widths = root.high - root.low
        if not np.isfinite(widths).all():
            return Verdict(False)
        work = 3e3 + 2 * len(self.traffic.tails) * self.polytope.size + len(self.objective.weights) / 2
        work *= max(1, 2**self.polytope.size / 32)  # Each corner of a box is looked at.
        boxes = [root]
        while boxes:
            if budget.is_spent:
                return Verdict(False)
            box = boxes.pop()
            reference, fences = self._surroundings((box.low + box.high) / 2)
            box = _tightened(box, fences)
            if (box.low > box.high).any():
                budget.spend(work / 5)
                continue
            budget.spend(work)
            found = self.traffic.stopping(reference, self.traffic.rewards(reference), self.traffic.floors, box.policy)
            if found.loop is not None and self.traffic.gain(found.loop, reference).surplus > 0:
                return Verdict(False, reference, found.loop)
            if found.loop is None and _Model(self.traffic, box, reference, fences, found).clears():
                continue
            shares = (box.high - box.low) / widths
            if shares.max() < _NARROWEST:
                return Verdict(False)
            boxes += _halves(box._replace(policy=found.policy), int(shares.argmax()))
        return Verdict(True)

    def _extent(self) -> tuple[Floats, Floats]:
        """A box that holds every step in question."""
        size = self.polytope.size
        lows, highs = self.polytope.box
        ends = np.append(highs, -lows)
        if not self.is_blind:
            axes = np.vstack([np.eye(size), -np.eye(size)])
            trials = np.minimum(ends / 2, 1.0)
            for _ in range(3):
                at = np.flatnonzero(trials > 1e-100)
                normals = axes[at] / trials[at, None]
                has_room, starts = self.polytope.beyond(normals, np.zeros(len(at)))
                at = at[has_room]
                least = nearest_in(self.polytope, self.objective, normals[has_room], starts[has_room], 0.01).lowers
                # The least information is convex in the distance, and 0 at 0.
                ratios = self.level / np.maximum(least, 1e-300)
                ends[at] = np.minimum(ends[at], trials[at] * np.maximum(ratios, 1))
                trials[at] = np.minimum(1.1 * trials[at] * np.sqrt(ratios), 0.9 * ends[at])
        return -ends[size:], ends[:size]

    def _surroundings(self, centre: Floats) -> tuple[Floats, Limits]:
        """A step in question that is as near to `centre` as its ray allows, and planes that hold all such steps."""
        objective = self.objective
        offsets, matrix = self.polytope.limits
        outwards = centre - self.origin
        falls = -(matrix @ outwards) / (offsets + matrix @ self.origin)
        first = np.argsort(-falls)[: self.polytope.size]
        length = (1 - 1e-9) / max(falls.max(initial=0), 0.25)

        def surplus(share: float) -> float:
            return float(objective.value(self.origin + share * outwards) ** 0.5 - self.level**0.5)

        if surplus(length) > 0:
            length = brentq(surplus, 0, length, xtol=1e-300, rtol=1e-10, disp=False)
        edge = self.origin + length * outwards
        slope = objective.gradient(edge)
        room = self.level * (1 + 1e-12) - objective.value(edge) + slope @ edge
        fences = Limits(np.append(offsets[first], room), np.vstack([matrix[first], -slope]))
        return self.origin + min(length, 1.0) * outwards, fences


class _Model:
    """Bounds on the excesses within a box and some planes."""

    def __init__(self, traffic: Traffic, box: _Box, reference: Floats, fences: Limits, found: Stopping) -> None:
        self.traffic = traffic
        self.reference = reference
        self.found = found
        self.low = box.low - reference
        self.high = box.high - reference
        self.radii = np.maximum(-self.low, self.high)
        self.fences = Limits(fences.offsets + fences.matrix @ reference, fences.matrix)
        self.chances = traffic.chances_at(reference)

        slopes = traffic.lifts + traffic.slopes_under(found.potential)
        turns = found.solve(np.where(found.policy[:, None] == STOP, 0, slopes[found.policy]), False)  # V
        rises = traffic.rises(turns)
        self.slopes = traffic.lifts + traffic.by_column @ (self.chances[:, None] * rises)
        self.rest = traffic.rewards(reference) + traffic.noise(np.abs(turns) @ self.radii) + self._bends(rises)

    def _bends(self, rises: Floats) -> Floats:
        """The most that the terms of the second order can add."""
        size = len(self.radii)
        products = (self.traffic.slopes * self.radii)[:, :, None] * (rises * self.radii)[:, None]
        forms = (self.traffic.by_column @ products.reshape(-1, size * size)).reshape(-1, size, size)
        forms = (forms + forms.transpose(0, 2, 1)) / 2
        return np.abs(forms).sum(axis=(1, 2)) + np.minimum(np.diagonal(forms, axis1=1, axis2=2), 0).sum(axis=1)

    def greatest(self, potential: Floats) -> Floats:
        traffic = self.traffic
        slopes = self.slopes + traffic.slopes_under(potential)
        at_reference = traffic.by_column @ (self.chances * traffic.rises(potential))
        return self.rest + at_reference + traffic.noise(potential) + _tops(slopes, self.low, self.high, self.fences)

    def clears(self) -> bool:
        """Whether v can be raised so that no excess can be positive. A raise changes their slopes a little, too."""
        traffic = self.traffic
        tolerances = traffic.network.question.rounding.of_values[traffic.network.columns]
        potential = self.found.potential
        excesses = self.greatest(potential)
        if (excesses <= tolerances).all():
            return True
        margins = 4 * traffic.noise(potential)
        for _ in range(_MENDINGS):
            raised = traffic.stopping(self.reference, excesses + margins, np.zeros(len(potential)), self.found.policy)
            if raised.loop is not None:
                return False
            if (self.greatest(potential + raised.potential) <= tolerances).all():
                return True
            turned = np.abs(traffic.slopes_under(raised.potential)) @ self.radii
            margins = 1.5 * np.maximum(margins, turned + 4 * traffic.noise(potential + raised.potential))
        return False


def _tops(slopes: Floats, low: Floats, high: Floats, fences: Limits) -> Floats:
    """For each row, a bound on slope·u in the box and the planes: the best that one plane's multiplier gives."""
    tops = np.maximum(slopes * low, slopes * high).sum(axis=1)
    for offset, normal in zip(*fences, strict=True):
        if offset + np.minimum(normal * low, normal * high).sum() >= 0:
            continue
        for axis in np.flatnonzero(normal):
            multipliers = np.maximum(-slopes[:, axis] / normal[axis], 0)
            tilted = slopes + multipliers[:, None] * normal
            sizes = abs(offset) + np.abs(normal) @ np.maximum(-low, high)
            bounds = multipliers * (offset + 1e-15 * sizes) + np.maximum(tilted * low, tilted * high).sum(axis=1)
            tops = np.minimum(tops, bounds)
    return tops


def _tightened(box: _Box, fences: Limits) -> _Box:
    """The least box that holds the part of this one within each plane. It has low > high if there is none."""
    low = box.low
    high = box.high
    for offset, normal in zip(*fences, strict=True):
        spare = offset + np.maximum(normal * low, normal * high).sum()
        with np.errstate(divide="ignore", invalid="ignore"):
            kept = spare / np.abs(normal) * (1 + 1e-12)
        new_low = np.where(normal > 0, np.maximum(low, high - kept), low)
        high = np.where(normal < 0, np.minimum(high, low + kept), high)
        low = new_low
    return box._replace(low=low, high=high)


def _halves(box: _Box, axis: int) -> list[_Box]:
    is_split = np.arange(len(box.low)) == axis
    middle = (box.low + box.high) / 2
    return [
        box._replace(high=np.where(is_split, middle, box.high)),
        box._replace(low=np.where(is_split, middle, box.low)),
    ]
