"""f_j(η) for one pair j and one convex part of Φ: a lower estimate, a confusing MDP, or proof that there is none."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from del_opt.arrays import Floats, Ints
from del_opt.formulations.alternatives import Alternatives
from del_opt.formulations.half_space import HalfSpace
from del_opt.formulations.nearest import Lift, NearestProgramme
from del_opt.formulations.question import Question
from del_opt.formulations.witness import Witness, tilted_witness
from del_opt.solvers import conic
from del_opt.structures.region import Region, coordinates

# What to try, in turn, until the witness and the lower estimate agree.
_ATTEMPTS: tuple[dict[str, Any], ...] = (
    {},
    {"max_step_fraction": 0.9},
    {"max_step_fraction": 0.95},
    {"max_step_fraction": 0.8, "equilibrate_enable": False},
    {"max_step_fraction": 0.7},
    {"max_step_fraction": 0.9, "static_regularization_constant": 1e-10},
)
_SMALL_DIVERGENCE = 1e-3  # below it, exponential cones lose too many digits


class Nearest(NamedTuple):
    """lower ≤ f_j(weights) ≤ upper, which is the witness's Σ weights·KL."""

    lower: float
    upper: float = np.inf
    witness: Witness | None = None


class Subproblem:
    """It keeps what it learns between solves: the lazy constraints that matter, and its last half-space."""

    def __init__(self, question: Question, space: Alternatives, pair: int, branch: Region) -> None:
        self.question, self.space, self.pair, self.branch = question, space, pair, branch
        self.lift = Lift(pair, question.plan.bias, float(question.gaps[pair]))
        self.active = [np.zeros(family.count, dtype=bool) for family in space.families]
        self.empty = False
        """Whether Δ_j is proved empty."""
        self.room: float | None = None
        """By how much the pair can pass its target, once that had to be measured."""
        self.last: tuple[NearestProgramme, conic.Solution] | None = None
        """The solve behind the last lower estimate."""
        self._half_space: HalfSpace | None = None
        self._programme: NearestProgramme | None = None
        self._guess: Floats | None = None
        self._started = False

    def estimate(self, weights: Floats) -> float:
        """A lower estimate of f_j at positive `weights`, with no solve."""
        if self.empty:
            return np.inf
        return self._half_space.best_information(weights) if self._half_space else 0.0

    def solve(
        self,
        weights: Floats,
        accuracy: float,
        *,
        enough: float = np.inf,
        should_stop: Callable[[], bool] = lambda: False,
    ) -> Nearest:
        """Bracket f_j to `accuracy`, relative to at least 1, or show that it is at least `enough`.

        `weights` has a positive entry for each suboptimal pair, in a scale in which f_j = 1 matters.
        """
        self._start()
        best, margin, guess = Nearest(0.0), self.lift.gap * min(accuracy, 1e-2) / 8, self._guess
        for options in _ATTEMPTS:
            if self.room is not None:
                margin = min(margin, self.room / 2) if self.room > 0 else -self.lift.gap * accuracy
            while not (self.empty or should_stop()):
                programme = self._current()
                solution = conic.solve(programme.nearest(weights, margin, guess), should_stop, **options)
                half_space, deviation = self._learn(programme, solution), programme.deviation(solution)
                if (lower := half_space.information(weights)) > best.lower:
                    best, self._half_space, self.last = best._replace(lower=lower), half_space, (programme, solution)
                if deviation is None or not self._activate(deviation) or best.lower >= enough:
                    break
            else:
                break
            if self._programme is None or self.empty:
                break
            error = programme.error(solution)
            witness = None if deviation is None else self._witness(deviation, error)
            if witness is None or witness.excess(self.question) <= self.question.room_tol:
                measured = self.room is not None
                if not measured:
                    self._measure_room(should_stop)
                if self.empty or (measured and not self.room):
                    break
                if not self.room:
                    continue
                margin *= 4 if measured and witness is None else 1
            if witness is not None:
                cost = float(weights[witness.pairs] @ witness.divergences(self.question.mdp))
                if cost < best.upper:
                    best = Nearest(best.lower, cost, witness)
                margin = min(margin, accuracy * max(1, cost) / max(4 * half_space.price, 1e-300))
            if best.lower >= enough or best.upper - best.lower <= accuracy * max(1, best.lower):
                break
            # Newton's model refines a sound point; after an unsound one, try the other form of the terms.
            guess = (
                deviation
                if error < 1e-3 * self.lift.gap
                else np.zeros(len(self.space.origin))
                if guess is None
                else None
            )
        if self._guess is not None and best.witness is not None:
            self._guess = self._deviation_of(best.witness)
        return Nearest(np.inf) if self.empty else best

    def _start(self) -> None:
        """Begin from the nearest model with no constraints, which shows what is likely to bind."""
        if not self._started:
            self._started, alone = True, tilted_witness(self.question, self.pair)
            self._activate(self._deviation_of(alone))
            if alone.divergences(self.question.mdp).max() < _SMALL_DIVERGENCE:
                self._guess = self._deviation_of(alone)
            self.empty = self._current().part.contradicted

    def _deviation_of(self, witness: Witness) -> Floats:
        return coordinates(*witness.arrays(self.question.mdp)) - self.space.origin

    def regions(self) -> list[Region]:
        return [self.space.base, self.branch, *self.space.lazy_regions(self.active)]

    def _current(self) -> NearestProgramme:
        if self._programme is None:
            self._programme = NearestProgramme(self.space, self.space.slice(self.regions(), self.pair), self.lift)
        return self._programme

    def _activate(self, deviation: Floats) -> bool:
        if self.space.activate(deviation, self.active):
            self._programme = None
        return self._programme is None

    def _learn(self, programme: NearestProgramme, solution: conic.Solution) -> HalfSpace:
        half_space = programme.half_space(solution)
        farthest = 1e3 * (np.ptp(self.space.means) + self.question.plan.span)
        self.empty |= half_space.is_empty(self.question.room_tol, farthest)
        return half_space

    def _measure_room(self, should_stop: Callable[[], bool]) -> None:
        """Decide whether Δ_j is empty. The simplex method settles the exact ties that are common here."""
        self.room = 0.0
        while not should_stop():
            programme = self._current()
            problem = programme.farthest()
            self._learn(programme, solution := conic.solve_linear_part(problem))
            if not self.empty and (solution.values is None or (problem.cone_of >= 0).any()):
                self._learn(programme, solution := conic.solve(problem, should_stop))
            if self.empty or (deviation := programme.deviation(solution)) is None:
                return
            if not self._activate(deviation):
                room = self.lift.gap * solution.values[-1]  # type: ignore[index]
                self.room = room if room > self.question.room_tol + 10 * programme.error(solution) else 0.0
                return

    def _witness(self, deviation: Floats, error: float) -> Witness | None:
        """The solver's point as a confusing MDP, if it is one beyond doubt."""
        space, old = self.space, (self.space.rows, self.space.means)
        moved = coordinates(*space.arrays(deviation)) - space.origin
        excess = Witness.between(self.pair, old, *space.arrays(moved)).excess(self.question)
        if not excess > 4 * error:
            return None
        # Giving back half the excess steps towards φ: inside the constraints, and off zero probabilities.
        for retreat in (excess / 2 / (excess + self.lift.gap), 1e-14):
            witness = Witness.between(self.pair, old, *space.arrays(moved * (1 - retreat)))
            if not witness.flaw(self.question):
                return witness
        return None


def subproblems_of(question: Question, pairs: Ints) -> list[Subproblem]:
    """One for each of `pairs` and each convex part of Φ. The pairs must be able to pass their targets alone."""
    space = Alternatives(question.mdp, question.structure, question.gaps == 0)
    return [Subproblem(question, space, int(pair), branch) for pair in pairs for branch in space.branches(pair)]
