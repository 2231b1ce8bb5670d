"""f_j(η) under Lipschitz constraints alone, solved on a neighbourhood of the pair that grows until it is enough."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from del_opt._support.arrays import Floats, Ints
from del_opt._support.budget import UNLIMITED, Budget
from del_opt.constants.separators.cones.subproblem import Nearest, Subproblem
from del_opt.constants.vetting import lift_flaw
from del_opt.formulations.cones.half_space import HalfSpace
from del_opt.formulations.cones.neighbourhood import REACH, Change, Multipliers, Neighbourhood
from del_opt.formulations.cones.surroundings import NeighbourRewards, Surroundings
from del_opt.formulations.excesses import excess
from del_opt.solvers.neighbourhoods import path
from del_opt.structures.lipschitz_nearby import BROKEN
from del_opt.structures.row_excesses import row_excesses

_ATTEMPTS = 3


class NearbySubproblem:
    """It answers as a `Subproblem` does. What it cannot settle it hands to one, which `general` makes or refuses."""

    work = 0.0
    """Its solves are too quick to count against a `Budget`."""

    def __init__(
        self, space: Surroundings, pair: int, general: Callable[[int], Subproblem | None], for_slopes: bool
    ) -> None:
        self.space = space
        self.question = space.question
        self.pair = pair
        self.empty = False
        self.last: tuple[Neighbourhood, Multipliers] | None = None
        """The solve behind the last lower estimate. It is large, so it is there only if it `keeps_last`."""
        self.keeps_last = for_slopes
        self.fallback: Subproblem | None = None
        self._general = general
        # The slope in a tiny chance settles long after the value does.
        self._gap_share = 1e-5 if for_slopes else 1 / 8
        self._room_tol = float(self.question.rounding.tolerances[pair])
        self._has_room = False
        self._lower = 0.0
        self._half_space: HalfSpace | None = None
        self._rewards: NeighbourRewards | None = None
        self._nodes: Ints = np.array([pair])
        self._edges: Ints = np.zeros((0, 2), np.int64)

    @property
    def undecided(self) -> bool:
        return self.fallback is not None and self.fallback.undecided and not self.empty

    def estimate(self, weights: Floats) -> float:
        if self.empty:
            return np.inf
        own = self._half_space.best_information(weights) if self._half_space else 0.0
        return own if self.fallback is None else max(own, self.fallback.estimate(weights))

    def solve(
        self,
        weights: Floats,
        accuracy: float,
        *,
        enough: float = np.inf,
        budget: Budget = UNLIMITED,
    ) -> Nearest:
        question = self.question
        self._lower = 0.0
        best = Nearest(0.0)
        error = 4 * float(question.rounding.gap_errors[self.pair])
        margin = float(question.gaps[self.pair]) * min(accuracy, 1e-2) / 8 + error
        for _ in range(_ATTEMPTS):
            # The first witness must show that the pair can pass its target by more than rounding.
            demand = margin if self._has_room else max(margin, 4 * self._room_tol)
            change = self._settle(weights, demand, accuracy * self._gap_share, enough, budget)
            found = Nearest(0.0) if change is None else self._vetted(change, weights)
            best = min(best, found, key=lambda each: each.upper)._replace(lower=self._lower)
            if self.empty:
                return Nearest(np.inf)
            if best.settles(accuracy, enough) or budget.is_spent:
                return best
            if found.witness is None or self._half_space is None:
                break
            margin = min(margin, accuracy * max(1, found.upper) / (4 * self._half_space.price) + error)

        self.fallback = self.fallback or self._general(self.pair)
        if self.fallback is None:
            return best
        found = self.fallback.solve(weights, accuracy, enough=enough, budget=budget)
        self.empty = self.fallback.empty
        return min(best, found, key=lambda each: each.upper)._replace(lower=max(best.lower, found.lower))

    def _settle(self, weights: Floats, margin: float, tol: float, enough: float, budget: Budget) -> Change | None:
        """Solve until no edge is broken, or until there is no need, time or way to go on."""
        mdp = self.question.mdp
        near = self._current()
        while not (self.empty or budget.is_spent):
            problem, iterate = near.posed(weights, margin)
            solved = path.solve(problem, iterate, tol, budget)
            self._learn(near, near.multipliers(iterate), weights, solved)
            if not solved or self._lower >= enough:
                break
            change = near.change(iterate, margin)
            excesses = row_excesses(mdp, near.limits, near.nodes, change.node_rows())
            if excesses.max() <= BROKEN:
                return change
            near = near.grown(np.where(excesses > BROKEN, excesses, 0))
            if len(near.edges) == len(self._edges):
                break
            self._nodes = near.nodes
            self._edges = near.edges
        return None

    def _current(self) -> Neighbourhood:
        if self._rewards is None:
            self._rewards = self.space.neighbour_rewards(self.pair, REACH * float(self.question.gaps[self.pair]))
        return Neighbourhood(self.space, self._rewards, self._nodes, self._edges)

    def _learn(self, near: Neighbourhood, multipliers: Multipliers, weights: Floats, solved: bool) -> None:
        half_space = near.half_space(multipliers)
        if not self._has_room:
            self.empty = half_space.is_empty(self._room_tol, self.space.farthest)
        # The multipliers of an infeasible problem come at no particular scale.
        lower = max(half_space.information(weights, scale) for scale in ([1.0] if solved else np.logspace(-12, 0, 13)))
        if lower > self._lower or self.empty:
            self._lower = lower
            self._half_space = half_space
            self.last = (near, multipliers) if self.keeps_last else None

    def _vetted(self, change: Change, weights: Floats) -> Nearest:
        question = self.question
        compact = change.witness(self.space.means)
        witness = replace(compact, rows=compact.rows)
        if lift_flaw(question, witness) or not (self._has_room or excess(question, witness) > self._room_tol):
            return Nearest(0.0)
        self._has_room = True
        divergences = witness.divergences(question.mdp)
        return Nearest(0.0, float(weights[witness.pairs] @ divergences), compact, divergences)
