"""A proof that no step with too little information is confusing, by branch and bound on boxes of steps.

In a box, take a reference step u₀, its least potential v, and the slope V of that in u. Under v + V (u − u₀), each
excess is a quadratic in u. If none can be positive on the part of the box that is short of information, no step there
is confusing. The loss is of the second order in the box's width, so few boxes are needed where θ is short.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from del_opt._support.arrays import Floats, Ints
from del_opt._support.budget import Budget
from del_opt.constants.engine.branch_and_bound import Branching, Node, Tree, branch_and_bound
from del_opt.constants.engine.stopping import STOP, Stopping
from del_opt.constants.separators.parameters.lifts import nearest_in
from del_opt.constants.separators.parameters.moving_network import MovingNetwork
from del_opt.structures.family import Limits

MOST_DIMENSIONS = 6
_NARROWEST = 1e-9  # of the first box
_WIDE = 1 / 64  # Wider boxes are split first, the widest of them before the rest.
_CLIMBS = 6
_STRIDES = (0.9, 0.3, 0.03)
_OFF_THE_FACE = 0.99  # Where chances vanish, a gain's slope says little.
_MENDINGS = 3


class Verdict(NamedTuple):
    proved: bool
    step: Floats | None = None
    loop: Ints | None = None
    """If there is one, this step is confusing by this loop, and short of information."""


class Potential(NamedTuple):
    """v + V (u − u₀)."""

    reference: Floats
    values: Floats
    slopes: Floats


@dataclass(slots=True)
class _Box:
    low: Floats
    high: Floats
    policy: Ints
    """One that stops for sure, to start from."""
    edge: Floats | None = None
    fences: Limits | None = None
    """The limits that shrank it, and last the tangent of the information at `edge`."""
    potential: Potential | None = None
    """One under which no excess is positive in it."""


class StepBoxes(Branching[_Box]):
    def __init__(self, moving: MovingNetwork, rates: Floats, level: float) -> None:
        """The steps with Σ η KL below `level` are in question. `rates` are those of the columns."""
        self.moving = moving
        self.polytope = moving.directions.polytope
        self.objective = moving.directions.objective(moving.network.flat(rates))
        self.is_blind = not rates.any()
        self.level = level
        self.origin = self.polytope.centre
        while self.objective.value(self.origin) > level / 100:
            self.origin = self.origin / 8
        self.work = 3e3 + 2 * len(moving.tails) * self.polytope.size + len(self.objective.weights) / 2
        self.work *= max(1, 2**self.polytope.size / 32)  # Each corner of a box is looked at.
        self._verdict = Verdict(False)
        self._climbed: set[bytes] = set()

    def run(self, policy: Ints, budget: Budget, corners: tuple[Floats, Floats] | None = None) -> Verdict:
        """`policy` stops for sure in φ. The first box has these `corners`, or those of `extent`."""
        root = _Box(*(corners or self.extent()), policy)
        self._corners = (root.low, root.high)
        self._widths = root.high - root.low
        self._budget = budget
        if not np.isfinite(self._widths).all():
            return Verdict(False)
        self.tree = Tree([root])
        branch_and_bound(self.tree, self, budget)
        return Verdict(True) if self.tree.bound >= self.level else self._verdict

    def bound(self, box: _Box) -> float:
        """The level if no step in question is confusing here, and otherwise at most 0. It shrinks the box to those.

        Going deep at once would close in on the edge of the confusing steps from outside, and never meet one.
        """
        moving = self.moving
        reference, box.edge, fences = self._surroundings((box.low + box.high) / 2)
        box.fences = fences
        _tighten(box, fences)
        if (box.low > box.high).any():
            self._budget.spend(self.work / 5)
            return self.level
        self._budget.spend(self.work)

        found = moving.stopping(reference, moving.rewards(reference), moving.floors, box.policy)
        box.policy = found.policy
        share = float(((box.high - box.low) / self._widths).max())
        if found.loop is None:
            model = _Model(moving, box, reference, fences, found)
            box.potential = model.clearing()
            if box.potential is not None:
                return self.level
            loop = model.nearly_gaining
            if share <= _WIDE and loop is not None and loop.tobytes() not in self._climbed:
                self._climbed.add(loop.tobytes())
                self._climb(reference, loop)
        else:
            self._try(reference, found.loop)
        return -share if share > _WIDE else 0.0

    def _try(self, step: Floats, loop: Ints) -> None:
        if self.moving.gain(loop, step).surplus > 0:
            self.has_failed = True
            self._verdict = Verdict(False, step, loop)

    def _climb(self, step: Floats, loop: Ints) -> None:
        """Raise the loop's gain among the steps in question, by the method of Frank and Wolfe."""
        gain = self.moving.gain
        step = self.origin + _OFF_THE_FACE * (step - self.origin)
        for _ in range(_CLIMBS):
            self._budget.spend(self.work)
            surplus, slope = gain(loop, step)
            if surplus > 0 or not (np.isfinite(slope).all() and slope.any()):
                break
            far = np.clip(self.polytope.farthest(slope).point, *self._corners)
            trials = [self._surroundings(step + share * (far - step))[0] for share in _STRIDES]
            surpluses = [gain(loop, trial).surplus for trial in trials]
            if not max(surpluses) > surplus:
                break
            step = trials[int(np.argmax(surpluses))]
        self._try(step, loop)

    def branch(self, leaf: Node[_Box]) -> list[_Box]:
        """The halves of its longest side."""
        box = leaf.box
        shares = (box.high - box.low) / self._widths
        if shares.max() < _NARROWEST:
            self.has_failed = True
            return []
        leaf.split = int(shares.argmax())
        is_split = np.arange(len(box.low)) == leaf.split
        middle = (box.low + box.high) / 2
        return [
            replace(box, low=np.where(is_split, middle, box.low)),
            replace(box, high=np.where(is_split, middle, box.high)),
        ]

    def extent(self) -> tuple[Floats, Floats]:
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

    def _surroundings(self, centre: Floats) -> tuple[Floats, Floats, Limits]:
        """On the ray to `centre`, the nearest step in question and the last; and planes that hold all such steps."""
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
        return self.origin + min(length, 1.0) * outwards, edge, fences


class _Model:
    """Bounds on the excesses within a box and some planes."""

    def __init__(self, moving: MovingNetwork, box: _Box, reference: Floats, fences: Limits, found: Stopping) -> None:
        self.moving = moving
        self.reference = reference
        self.found = found
        self.nearly_gaining: Ints | None = None
        """The loop that kept `clearing` from a potential, if one did."""
        self.low = box.low - reference
        self.high = box.high - reference
        self.radii = np.maximum(-self.low, self.high)
        self.fences = Limits(fences.offsets + fences.matrix @ reference, fences.matrix)
        self.chances = moving.chances_at(reference)

        slopes = moving.lifts + moving.slopes_under(found.potential)
        self.turns = found.totals(np.where(found.policy[:, None] == STOP, 0, slopes[found.policy]))  # V
        rises = moving.rises(self.turns)
        self.slopes = moving.lifts + moving.by_column @ (self.chances[:, None] * rises)
        self.rest = moving.rewards(reference) + moving.noise(np.abs(self.turns) @ self.radii) + self._bends(rises)

    def _bends(self, rises: Floats) -> Floats:
        """The most that the terms of the second order can add."""
        size = len(self.radii)
        products = (self.moving.slopes * self.radii)[:, :, None] * (rises * self.radii)[:, None]
        forms = (self.moving.by_column @ products.reshape(-1, size * size)).reshape(-1, size, size)
        forms = (forms + forms.transpose(0, 2, 1)) / 2
        return np.abs(forms).sum(axis=(1, 2)) + np.minimum(np.diagonal(forms, axis1=1, axis2=2), 0).sum(axis=1)

    def greatest(self, potential: Floats) -> Floats:
        moving = self.moving
        slopes = self.slopes + moving.slopes_under(potential)
        at_reference = moving.by_column @ (self.chances * moving.rises(potential))
        return self.rest + at_reference + moving.noise(potential) + _tops(slopes, self.low, self.high, self.fences)

    def clearing(self) -> Potential | None:
        """v, raised so that no excess can be positive, if it can be. A raise changes their slopes a little, too."""
        moving = self.moving
        tolerances = moving.network.question.rounding.of_values[moving.network.columns]
        potential = self.found.potential
        excesses = self.greatest(potential)
        if (excesses <= tolerances).all():
            return Potential(self.reference, potential, self.turns)
        margins = 4 * moving.noise(potential)
        for _ in range(_MENDINGS):
            raised = moving.stopping(self.reference, excesses + margins, np.zeros(len(potential)), self.found.policy)
            if raised.loop is not None:
                self.nearly_gaining = raised.loop
                return None
            if (self.greatest(potential + raised.potential) <= tolerances).all():
                return Potential(self.reference, potential + raised.potential, self.turns)
            turned = np.abs(moving.slopes_under(raised.potential)) @ self.radii
            margins = 1.5 * np.maximum(margins, turned + 4 * moving.noise(potential + raised.potential))
        return None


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


def _tighten(box: _Box, fences: Limits) -> None:
    """Make it the least box that holds its part within each plane. It gets low > high if there is none."""
    for offset, normal in zip(*fences, strict=True):
        spare = offset + np.maximum(normal * box.low, normal * box.high).sum()
        with np.errstate(divide="ignore", invalid="ignore"):
            kept = spare / np.abs(normal) * (1 + 1e-12)
        new_low = np.where(normal > 0, np.maximum(box.low, box.high - kept), box.low)
        box.high = np.where(normal < 0, np.minimum(box.high, box.low + kept), box.high)
        box.low = new_low
