"""dK/dθ, from the constants of nearby members of the family.

A solve in θ is cheap and closes to many digits, so central differences give more of them than the duals would. They
also serve a `build` that is not affine, and show a kink as two slopes that differ.
"""

import warnings
from dataclasses import replace
from time import monotonic
from typing import Any, NamedTuple

import numpy as np

from del_opt._support.arrays import Floats
from del_opt.constants.claims import Status
from del_opt.constants.figures import outwards
from del_opt.constants.regret import regret_constant
from del_opt.constants.result import RegretConstant
from del_opt.episodic import Episodic
from del_opt.episodic.problem import base_of
from del_opt.errors import DelOptWarning, GainError, InputError, StructureError
from del_opt.model.mdp import MDP
from del_opt.planning.homes import Homes
from del_opt.sensitivity.choice import WIDEST
from del_opt.sensitivity.tangents import Tangents
from del_opt.structures.base import Intersection, Structure
from del_opt.structures.in_parameters import family_of, parametric_in

_FIRST_LENGTH = 1e-4  # of a large change in θ
_MOST_CHANGE = 2e-3  # in K, relative
_TRIALS = 5


class ParameterSlopes(NamedTuple):
    constant: RegretConstant
    parameters: Floats
    rewards: Floats
    transitions: Any
    tangents: Tangents
    kinks: list[str]
    doubts: list[str]
    notes: list[str]


class _Neighbour(NamedTuple):
    length: float
    """How far along the direction it is, with a sign."""
    mdp: MDP
    value: float


def parameter_slopes(
    problem: MDP | Episodic, structure: Structure, tol: float, deadline: float, **options: Any
) -> ParameterSlopes:
    """`options` are those of `regret_constant`."""
    around = _Neighbourhood(problem, structure, tol / 100, deadline, options)
    found = around.constant
    ends = [(around.beside(way, -1), around.beside(way, 1)) for way in around.directions.T]
    slopes = np.array([around.slope(*pair) for pair in ends])
    steepest = np.abs(slopes).max(initial=0, where=np.isfinite(slopes))
    reasons = [around.kink(*pair, steepest) for pair in ends]
    kinks = [f"in {_named(way)}, {why}" for way, why in zip(around.directions.T, reasons, strict=True) if why]
    known = np.isfinite(slopes) & np.array([not (why and around.is_open) for why in reasons], dtype=bool)

    # Where θ cannot move freely, as in a mixture, this is the gradient within the set in which it can.
    directions = around.directions[:, known]
    parameters = np.linalg.lstsq(directions.T / _lengths(directions)[:, None], slopes[known] / _lengths(directions))[0]
    parameters[around.directions[:, ~known].any(axis=1)] = np.nan
    tangents = Tangents.between(around.mdp, [around.secant(*pair) for pair, ok in zip(ends, known, strict=True) if ok])

    notes = []
    if around.directions.shape[1] < len(around.theta):
        notes.append(
            "θ cannot move in every direction, because of its bounds or because laws sum to 1. `parameters` gives the "
            "slopes along the directions in which it can, and has no part across them."
        )
    doubts = []
    if around.is_open:
        bracket = outwards(found.lower, found.upper)
        doubts.append(f"This is the gradient of the lower end, not of K: the bracket {bracket} is open.")
    if found.status is Status.STALLED and found.upper <= found.lower * (1 + tol):
        found = around.solved(problem, structure, tol=tol)  # The neighbours' finer `tol` is not the user's.
    return ParameterSlopes(found, parameters, *tangents.representing(slopes[known]), tangents, kinks, doubts, notes)


def _named(direction: Floats) -> str:
    return " and ".join(f"θ[{at}]" for at in np.flatnonzero(direction))


def _lengths(directions: Floats) -> Floats:
    return np.abs(directions).max(axis=0, initial=0)


class _Neighbourhood:
    def __init__(
        self, problem: MDP | Episodic, structure: Structure, tol: float, deadline: float, options: dict[str, Any]
    ) -> None:
        self.problem = problem
        self.mdp = base_of(problem)
        self.structure = structure
        self.parametric = parametric_in(structure)
        structure.check(self.mdp)
        if self.parametric is not None and not self.parametric.affine:
            self.family = self.parametric.prober(self.mdp).tangent()
        else:
            self.family = family_of(structure, self.mdp)
        self.theta = self.family.theta
        self.directions = self.family.directions

        seconds = (deadline - monotonic()) / (1 + 2 * self.directions.shape[1])
        self.options: dict[str, Any] = options | {
            "tol": tol,
            "time_limit": max(seconds, 0) if seconds < np.inf else None,
        }
        self.constant = self.solved(problem, structure)
        self.kept = self._kept(self.constant)

    def solved(self, problem: MDP | Episodic, structure: Structure, **changes: Any) -> RegretConstant:
        with warnings.catch_warnings(action="ignore", category=DelOptWarning):
            found = regret_constant(problem, structure, **self.options | changes)
        if found.status is Status.INTERRUPTED:
            raise KeyboardInterrupt
        return found

    def _kept(self, found: RegretConstant) -> Any:
        is_partial = self.options["method"] == "partial"
        return found.plan.optimal if is_partial else Homes.of(found.mdp, found.plan).kept

    def _member(self, move: Floats) -> tuple[MDP, Structure]:
        parametric = self.parametric
        if parametric is None:
            step = self.family.step_to(self.theta + move)
            return self.family.moved(step).as_mdp(self.mdp), self.structure
        mdp = parametric.member(self.mdp, self.theta + move)
        if parametric.affine:
            return mdp, self.structure
        moved = replace(parametric, theta=self.theta + move)
        parts = [moved if part is parametric else part for part in self.structure.as_parts()]
        return mdp, Intersection(tuple(parts)) if len(parts) > 1 else moved

    def beside(self, direction: Floats, sign: int) -> _Neighbour | None:
        """A member with the same optimal play and nearly the same K; None if there is none on this side."""
        length = sign * _FIRST_LENGTH * (10 if self.is_open else 1)
        value = self.constant.lower
        for _ in range(_TRIALS):
            try:
                mdp, structure = self._member(length * direction)
                problem = replace(self.problem, mdp=mdp) if isinstance(self.problem, Episodic) else mdp
                found = self.solved(problem, structure)
            except (InputError, StructureError, GainError):
                length /= 30
                continue
            if not np.array_equal(self._kept(found), self.kept):
                length /= 30
                continue
            change = abs(found.lower - value)
            if change <= _MOST_CHANGE * value:
                return _Neighbour(length, mdp, found.lower)
            length *= max(_MOST_CHANGE * value / change / 2, 0.01)
        return None

    def secant(self, first: _Neighbour | None, second: _Neighbour | None) -> tuple[MDP, MDP, float]:
        here = _Neighbour(0.0, self.mdp, self.constant.lower)
        first = first or here
        second = second or here
        return first.mdp, second.mdp, second.length - first.length

    def _one_sided(self, neighbour: _Neighbour) -> float:
        return (neighbour.value - self.constant.lower) / neighbour.length

    def slope(self, before: _Neighbour | None, after: _Neighbour | None) -> float:
        """That of the parabola through the three values, or of the line through two."""
        if before is None or after is None:
            only = before or after
            return np.nan if only is None else self._one_sided(only)
        share = after.length / (after.length - before.length)
        return share * self._one_sided(before) + (1 - share) * self._one_sided(after)

    def kink(self, before: _Neighbour | None, after: _Neighbour | None, steepest: float) -> str:
        """Why the slope between these two is no derivative, or ""."""
        if before is None and after is None:
            return "the least change changes optimal play, makes K jump, or leaves the structure"
        if before is None or after is None:
            return "the slope is one-sided, since the other side has a jump or is out of bounds"
        sides = (self._one_sided(before), self._one_sided(after))
        length = min(after.length, -before.length)
        if self.is_open:  # A search's own noise must not pass for a slope.
            allowed = 0.03 * min(map(abs, sides)) + self.constant.lower * 30 * length
        else:
            allowed = 0.03 * steepest + self.constant.lower * (100 * length + 4 * self.options["tol"] / length)
        return "the slopes on the two sides differ" if abs(sides[1] - sides[0]) > allowed else ""

    @property
    def is_open(self) -> bool:
        return self.constant.upper > self.constant.lower * (1 + WIDEST)
