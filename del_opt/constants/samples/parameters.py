"""The lower end for a `Parametric` that no cone programme can state: a local search in θ."""

import warnings
from typing import NamedTuple

import numpy as np
from scipy import optimize

from del_opt._support.arrays import Floats
from del_opt._support.budget import Budget
from del_opt.constants.samples.descent import Descents, Found, Nearest
from del_opt.constants.samples.problem import Identification
from del_opt.divergences.witness import Witness
from del_opt.errors import InputError
from del_opt.structures.in_parameters import parametric_in

_RADII = (1.0, 3.0, 10.0, 100.0)
_RANDOM_DIRECTIONS = 6
_TOO_FAR = 1e3  # the information at a θ that gives no MDP


class _Member(NamedTuple):
    witness: Witness
    divergences: Floats
    advantages: Floats
    """Flat over all pairs."""


class ThetaDescents(Descents):
    def __init__(self, problem: Identification) -> None:
        super().__init__(problem)
        self.proves = False
        parametric = parametric_in(problem.structure)
        assert parametric is not None
        self.parametric = parametric
        family = parametric.family(problem.mdp)
        self.theta = parametric.theta if family is None else family.theta
        self._steps = np.zeros(0)
        """For each parameter, a change that the first rates can just tell."""
        self._probes: list[_Member] = []
        self._ends: dict[int, _Member] = {}

    def nearest(self, pair: int, rates: Floats, accuracy: float, budget: Budget) -> Nearest:
        if not len(self._steps):
            self._probe(rates, budget)

        def information(member: _Member) -> float:
            return float(rates[member.witness.pairs] @ member.divergences)

        known = [*self._probes, *self._ends.values()]
        confusing = [each for each in known if each.advantages[pair] > 0]
        start = (
            min(confusing, key=information)
            if confusing
            else max(known, key=lambda each: each.advantages[pair], default=None)
        )
        if start is None:
            return Nearest([])
        for member in sorted([start, *self._descent(pair, start, rates, accuracy, budget)], key=information):
            witness = member.witness._with(lifted=pair)
            if member.advantages[pair] > 0 and not self.problem.verdicts.flaw_in(witness):
                self._ends[pair] = member
                return Nearest([Found(witness, witness.pairs, member.divergences, information(member))])
        return Nearest([])

    def why_stalled(self) -> str:
        return "This Parametric has no cone programme, so the upper end is that of the structure without it."

    def _probe(self, rates: Floats, budget: Budget) -> None:
        """Along each parameter and in a few other directions, near and far."""
        axes = np.eye(len(self.theta))
        self._steps = np.array([self._telling_step(axis, rates, budget) for axis in axes])
        directions = np.vstack([axes, np.random.default_rng(0).normal(size=(_RANDOM_DIRECTIONS, len(axes)))])
        for change in (sign * radius * each for radius in _RADII for each in directions for sign in (1, -1)):
            if not budget.is_spent and (member := self._member(self.theta + change * self._steps, budget)):
                self._probes.append(member)

    def _telling_step(self, axis: Floats, rates: Floats, budget: Budget) -> float:
        low, high = self.parametric.bounds[axis.argmax()]
        step = 0.01 * (abs(self.theta @ axis) or min(high - low, 1.0) or 1.0)
        for _ in range(8):
            members = filter(None, (self._member(self.theta + sign * step * axis, budget) for sign in (1, -1)))
            told = max((rates[each.witness.pairs] @ each.divergences for each in members), default=np.inf)
            if 0.3 < told < 3 or step >= high - low:
                break
            step *= float(np.clip((told + 1e-300) ** -0.5, 1 / 30, 30))
        return float(step)

    def _member(self, theta: Floats, budget: Budget) -> _Member | None:
        """None where `build` gives no MDP, or one that rules out something that φ allows."""
        problem = self.problem
        mdp = problem.mdp
        theta = np.clip(theta, *self.parametric.bounds.T)
        budget.spend(1500 + 0.1 * problem.rows.size)
        try:
            with warnings.catch_warnings(action="ignore"):
                member = self.parametric.member(mdp, theta)
        except InputError:
            return None
        other = problem.in_member(member)
        if member.outcomes is None:
            witness = Witness.between(0, (problem.rows, problem.means), other.rows, other.means)
        else:
            pairs = np.flatnonzero(mdp.available)
            laws = member.outcomes._replace(indptr=member.outcomes.indptr[np.append(pairs, mdp.available.size)])
            witness = Witness.of_outcomes(0, pairs, laws, mdp.n_states)._with(observations=member.observations)
        divergences = witness.divergences(mdp)
        return _Member(witness._with(theta=theta), divergences, -other.gaps) if np.isfinite(divergences).all() else None

    def _descent(self, pair: int, start: _Member, rates: Floats, accuracy: float, budget: Budget) -> list[_Member]:
        """Where SLSQP ends, or a point on the way back if that is not quite confusing; none if it fails."""
        gap = self.problem.gaps[pair]
        known: dict[bytes, tuple[float, float]] = {}

        def judged(point: Floats) -> tuple[float, float]:
            if point.tobytes() not in known:
                member = None if budget.is_spent else self._member(self.theta + point * self._steps, budget)
                known[point.tobytes()] = (_TOO_FAR, -1.0)
                if member is not None:
                    information = rates[member.witness.pairs] @ member.divergences
                    known[point.tobytes()] = (
                        float(np.sqrt(information)),
                        member.advantages[pair] / gap - accuracy / 20,
                    )
            return known[point.tobytes()]

        assert start.witness.theta is not None
        first = (start.witness.theta - self.theta) / self._steps
        with warnings.catch_warnings(action="ignore"):
            solution = optimize.minimize(
                lambda point: judged(point)[0],
                first,
                method="SLSQP",
                bounds=(self.parametric.bounds - self.theta[:, None]) / self._steps[:, None],
                constraints={"type": "ineq", "fun": lambda point: judged(point)[1]},
                options={"maxiter": 20, "ftol": accuracy / 50, "eps": 1e-6},
            )
        end = np.nan_to_num(solution.x)
        for share in (0, 1e-3, 0.1, 0.5):
            member = self._member(self.theta + (end + share * (first - end)) * self._steps, budget)
            if member is not None and member.advantages[pair] > 0:
                return [member]
        return []
