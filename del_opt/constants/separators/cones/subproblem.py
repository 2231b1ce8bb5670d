"""f_j(η) for one pair j and one convex part of Φ: a lower estimate, a confusing MDP, or proof that there is none."""

from typing import Any, NamedTuple

import numpy as np

from del_opt._support.arrays import Floats, Ints
from del_opt._support.budget import UNLIMITED, Budget
from del_opt.constants.vetting import lift_flaw
from del_opt.divergences.witness import Witness
from del_opt.formulations.cones.alternatives import Alternatives
from del_opt.formulations.cones.half_space import HalfSpace
from del_opt.formulations.cones.nearest import Lift, NearestProgramme
from del_opt.formulations.excesses import excess
from del_opt.formulations.question import Question
from del_opt.formulations.tilted import strict_witness, tilted_witness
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
    divergences: Floats | None = None
    """The witness's KL at each of its pairs."""

    def settles(self, accuracy: float, enough: float) -> bool:
        return self.lower >= enough or self.upper - self.lower <= accuracy * max(1, self.lower)


class Solved(NamedTuple):
    programme: NearestProgramme
    solution: conic.Solution
    members: list[Ints]
    """Those of each lazy family that the programme holds."""


class Subproblem:
    """It keeps what it learns between solves: the lazy constraints that matter, and its last half-space."""

    def __init__(self, question: Question, space: Alternatives, pair: int, branch: Region) -> None:
        self.question = question
        self.space = space
        self.pair = pair
        self.branch = branch
        self.room_tol = float(question.rounding.tolerances[pair])
        self.active = [np.zeros(family.count, dtype=bool) for family in space.families]
        self.work = 0.0
        """That of its solves so far, in the units of a `Budget`."""
        error = float(question.rounding.gap_errors[pair])
        self.aim(Lift(pair, question.plan.heights, float(question.gaps[pair]), error))

    def aim(self, lift: Lift) -> None:
        """Take this lift, and forget all that was learnt of another, but for the constraints that matter."""
        self.lift = lift
        self.empty = False
        """Whether Δ_j is proved empty."""
        self.emptied_by: Solved | None = None
        """The solve that proves it, unless the constraints contradict each other outright."""
        self.room: float | None = None
        """By how much the constraints met so far let the pair pass its target, if that had to be measured."""
        self.last: Solved | None = None
        """The solve behind the last lower estimate."""
        self._lower = self._greatest_excess = 0.0
        self._half_space: HalfSpace | None = None
        self._programme: NearestProgramme | None = None
        self._guess: Floats | None = None
        self._started = False

    @property
    def undecided(self) -> bool:
        """Whether the pair can just reach its target, and nothing shows whether it can pass it."""
        return self.room == 0 and not self.empty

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
        budget: Budget = UNLIMITED,
    ) -> Nearest:
        """Bracket f_j to `accuracy`, relative to at least 1, or show that it is at least `enough`.

        `weights` is flat and positive, in a scale in which f_j = 1 matters.
        """
        self._start()
        self._lower = 0.0
        upper = np.inf
        nearest = None
        settled = False
        margin = self.lift.gap * min(accuracy, 1e-2) / 8 + 4 * self.lift.error
        guess = self._guess
        for options in _ATTEMPTS:
            if self.room is not None:
                # With no proved room there is no witness to find, but the lower estimate is still wanted.
                margin = min(margin, self.room / 2) if self.room else -self.lift.gap * accuracy
            solved = self._settle(weights, margin, guess, enough, budget, options)
            if solved is None:
                break
            programme, solution, _ = solved
            deviation = programme.deviation(solution)
            error = programme.error(solution)

            witness = None if deviation is None or self.room == 0 else self._witness(deviation)
            if self.room is None and (witness is None or self._excess(witness) <= self.room_tol):
                self._measure_room(programme, budget)
                witness = witness if self.room else None
            elif witness is None:
                margin *= 8
            if witness is not None:
                self._greatest_excess = max(self._greatest_excess, self._excess(witness))
                cost = self._cost(witness, weights)
                if cost < upper:
                    upper = cost
                    nearest = witness
                price = programme.multipliers(solution)[1]
                margin = min(margin, accuracy * max(1, cost) / max(4 * price, 1e-300) + 4 * self.lift.error)

            settled = Nearest(self._lower, upper).settles(accuracy, enough)
            if settled:
                break
            # Newton's model refines a sound point; after an unsound one, try the other form of the terms.
            other_form = np.zeros(len(self.space.origin)) if guess is None else None
            guess = deviation if error < 1e-3 * self.lift.gap else other_form

        if not (settled or self.empty or self._lower >= enough):
            # Where the cone solver fails, as beside a penalty, the model that ignores the constraints may meet them.
            alone = self._alone(strictly=True)
            if alone is not None and (cost := self._cost(alone, weights)) < upper and not self._flaw(alone):
                upper = cost
                nearest = alone
        if self._guess is not None and nearest is not None:
            self._guess = self._deviation_of(nearest)
        if self.empty:
            return Nearest(np.inf)
        return Nearest(self._lower, upper, nearest, None if nearest is None else nearest.divergences(self.question.mdp))

    def _excess(self, witness: Witness) -> float:
        return excess(self.question, witness)

    def _flaw(self, witness: Witness) -> str:
        return lift_flaw(self.question, witness)

    def _alone(self, *, strictly: bool) -> Witness | None:
        """The nearest model if there were no constraints."""
        return (strict_witness if strictly else tilted_witness)(self.question, self.pair)

    def _cost(self, witness: Witness, weights: Floats) -> float:
        return float(weights[witness.pairs] @ witness.divergences(self.question.mdp))

    def _settle(
        self,
        weights: Floats,
        margin: float,
        guess: Floats | None,
        enough: float,
        budget: Budget,
        options: dict[str, Any],
    ) -> Solved | None:
        """Solve until no lazy constraint is broken, or until there is no need or time to go on."""
        while not (self.empty or budget.is_spent):
            programme = self.programme()
            problem = programme.nearest(weights, margin, guess)
            self.work += problem.work
            solution = conic.solve(problem, budget, **options)
            solved = Solved(programme, solution, [np.flatnonzero(on) for on in self.active])
            half_space = self._learn(programme, solution)
            deviation = programme.deviation(solution)
            # The multipliers of an infeasible problem come at no particular scale.
            scales = [1.0] if deviation is not None or self.empty else np.logspace(-6, 12, 19)
            lower = max(half_space.information(weights, scale) for scale in scales)
            if lower > self._lower:
                self._lower = lower
                self._half_space = half_space
                self.last = solved
            if deviation is None or not self._activate(deviation):
                return None if self.empty else solved
            if self._lower >= enough:
                break
        return None

    def _start(self) -> None:
        """Begin from the nearest model with no constraints, which shows what is likely to bind."""
        if not self._started:
            self._started = True
            if (alone := self._alone(strictly=False)) is not None:
                self._activate(self._deviation_of(alone))
                if alone.divergences(self.question.mdp).max() < _SMALL_DIVERGENCE:
                    self._guess = self._deviation_of(alone)
            self.empty = self.programme().part.contradicted

    def _deviation_of(self, witness: Witness) -> Floats:
        return coordinates(*witness.arrays(self.question.mdp)) - self.space.origin

    def programme(self) -> NearestProgramme:
        if self._programme is None:
            regions = [self.space.base, self.branch, *self.space.lazy_regions(self.active)]
            self._programme = NearestProgramme(self.space, self.space.slice(regions, self.lift.pairs), self.lift)
        return self._programme

    def _activate(self, deviation: Floats) -> bool:
        if self.space.activate(deviation, self.active):
            self._programme = self.room = None
        return self._programme is None

    def _learn(self, programme: NearestProgramme, solution: conic.Solution) -> HalfSpace:
        half_space = programme.half_space(solution)
        farthest = 1e3 * (np.ptp(self.space.means) + self.question.plan.span)
        may_be_empty = half_space.is_empty(self.room_tol, farthest)
        if may_be_empty and programme.half_space(solution, anywhere=True).is_empty(self.room_tol, farthest):
            self.empty = True
            self.emptied_by = Solved(programme, solution, [np.flatnonzero(on) for on in self.active])
        return half_space

    def _measure_room(self, programme: NearestProgramme, budget: Budget) -> None:
        """See whether the constraints met so far leave Δ_j empty. The simplex method settles the exact ties."""
        problem = programme.farthest()
        solution = conic.solve_linear_part(problem, budget)
        self._learn(programme, solution)
        if not self.empty and (solution.values is None or (problem.cone_of >= 0).any()):
            solution = conic.solve(problem, budget)
            self._learn(programme, solution)
        room = 0.0 if solution.values is None else self.lift.gap * solution.values[-1]
        self.room = room if room > self.room_tol + 10 * programme.error(solution) else self._greatest_excess

    def _witness(self, deviation: Floats) -> Witness | None:
        """The solver's point as a confusing MDP, if it is one beyond doubt."""
        space = self.space
        old = (self.space.rows, self.space.means)
        moved = coordinates(*space.arrays(deviation)) - space.origin
        reached = self._excess(Witness.between(self.pair, old, *space.arrays(moved)))
        if not reached > 0:
            return None
        # Giving back half the excess steps towards φ: inside the constraints, and off zero probabilities.
        for retreat in (reached / 2 / (reached + self.lift.gap), 1e-14):
            witness = Witness.between(self.pair, old, *space.arrays(moved * (1 - retreat)))
            if not self._flaw(witness):
                return witness
        return None
