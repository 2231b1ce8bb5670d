"""What a learner brings to a route: the targets of its estimate, and the rates that it has already attained."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from del_opt._support.arrays import Floats, Ints
from del_opt.divergences.rounding import EstimateTolerances
from del_opt.formulations.backends import Names, solver_for
from del_opt.formulations.question import Question
from del_opt.formulations.targets import Targets
from del_opt.model.mdp import MDP
from del_opt.planning.planner import Plan
from del_opt.solvers.warm import cheapest_cover
from del_opt.structures.base import Structure


@dataclass(frozen=True, eq=False)
class LearnerState:
    """Arrays are flat over pairs. Every pair with a gap is liftable."""

    targets: Targets
    zeta: float
    """By how much the targets were lowered."""
    attained: Floats
    """N / γ_t."""
    paid: Floats
    """The part of `attained` that new rates may take as given."""
    estimate: Callable[[], MDP]
    """φ_t, which is validated only if a route asks for it."""
    evidence_against: Callable[[list[MDP]], Floats]
    """For each of some models, its log-likelihood ratio to the likeliest one, over γ_t."""
    backend: str
    memory: dict[str, np.ndarray]
    """For the LP's last basis."""
    _answers: dict[Callable, Any] = field(default_factory=dict)

    def once(self, compute: Callable[["LearnerState"], Any]) -> Any:
        """`compute(self)`, remembered: a learner asks whether its counts are enough, and then for rates."""
        if compute not in self._answers:
            self._answers[compute] = compute(self)
        return self._answers[compute]

    def meets_own_rows(self, weights: Floats) -> np.ndarray:
        """Whether each liftable pair has attained 1 / weight."""
        return self.attained[self.targets.liftable] >= 1 / weights

    def rates_for_own_rows(self, weights: Floats) -> Floats:
        """The cheapest rates with η(j) weight(j) ≥ 1 at each liftable pair."""
        pairs = self.targets.liftable
        rates = np.zeros(len(self.attained))
        if self.backend == "highs":
            rates[pairs] = 1 / weights
            return rates
        finite = np.isfinite(weights)
        rows = weights[finite, None] * (pairs[finite, None] == np.arange(len(rates)))
        return self.top_up(rows, np.ones(len(rows)), pairs[finite])

    def rates_for_rows(self, weights: Floats, rows: Ints) -> Floats:
        """The cheapest rates with weights @ η ≥ 1, of which `paid` costs nothing."""
        return self.paid + self.top_up(weights, 1 - weights @ self.paid, rows)

    def top_up(self, weights: Floats, needs: Floats, rows: Ints) -> Floats:
        """The cheapest rates with weights @ η ≥ needs. `weights` has a column for every pair; `rows` names its rows.

        A row that no suboptimal pair can help is left out: exploiting is all that can meet it.
        """
        rates = np.zeros(len(self.attained))
        columns = self.targets.liftable
        short = (needs > 0) & weights[:, columns].any(axis=1)
        if short.any():
            weights = weights[short] / needs[short, None]
            columns = columns[weights[:, columns].any(axis=0)]
            costs = self.targets.gaps[columns]
            solve = solver_for(self.backend, partial(self._names, rows[short], columns))
            rates[columns] = cheapest_cover(costs, weights[:, columns], rows[short], columns, solve, self.memory)
        return rates

    def _names(self, rows: Ints, columns: Ints) -> Names:
        """A learner has no labels, so pairs are named by their positions."""
        n_actions = len(self.attained) // len(self.targets.bias)
        return Names([divmod(pair, n_actions) for pair in columns.tolist()], [(row,) for row in rows.tolist()])

    def question(self, structure: Structure) -> Question:
        """The estimate as a question of its own, whose gaps are the lifts to the lowered targets."""
        targets = self.targets
        mdp = self.estimate()
        gaps = np.where(targets.gaps > 0, targets.lifts, 0).reshape(mdp.available.shape)
        policy = gaps.argmin(axis=1)
        values = (targets.levels + self.zeta).reshape(gaps.shape)[np.arange(mdp.n_states), policy]
        tolerance = EstimateTolerances.of(mdp.reward_model, targets.span).cone_room
        solved = Plan(
            gain=float(np.mean(values - targets.bias)),
            bias=targets.bias,
            gaps=gaps,
            policy=policy,
            residual=0.0,
            tie_tol=tolerance,
            rounding=tolerance,
            largest_tie=0.0,
            recurrent=np.ones(mdp.n_states, dtype=bool),
            optimal_classes=1,
        )
        return Question(mdp, structure, solved)
