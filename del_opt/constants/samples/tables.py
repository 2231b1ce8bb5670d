"""The lower end for factored dynamics: a descent in the rows of the tables.

Each row is tilted along the slope of the advantage, by the one price at which the pair just beats the policy. The
slopes are then taken anew in that MDP.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from del_opt._support.arrays import Floats, totals_by
from del_opt._support.budget import Budget
from del_opt._support.entropy import kl_terms
from del_opt.constants.samples.descent import Descents, Found, Nearest
from del_opt.constants.samples.problem import Evaluation, Identification
from del_opt.divergences.responses import responses
from del_opt.divergences.witness import Witness
from del_opt.structures.factored import factored_in
from del_opt.structures.products import Factoring, conditional_means

_MOST_STEPS = 8


@dataclass(frozen=True, eq=False)
class _Tables:
    """An MDP, by its tables and its mean rewards."""

    problem: Identification
    factoring: Factoring
    lifted: int
    tables: Floats
    means: Floats

    def witness(self, lifted: int) -> Witness:
        problem = self.problem
        rows = self.factoring.with_tables(problem.rows.copy(), np.arange(len(self.means)), self.tables)
        return Witness.between(lifted, (problem.rows, problem.means), rows, self.means)

    def evaluate(self) -> Evaluation:
        pairs = self.problem.with_policy(self.lifted)
        rows = self.factoring.with_tables(self.problem.rows[pairs], pairs, self.tables)
        return self.problem.evaluate(self.lifted, rows, self.means[pairs])


class _Slopes(NamedTuple):
    of_tables: Floats
    of_means: Floats


class TableDescents(Descents):
    def __init__(self, problem: Identification) -> None:
        super().__init__(problem)
        self.proves = False
        factored = factored_in(problem.structure)
        assert factored is not None
        self.factoring = factored.factoring(problem.mdp.available, problem.classes)
        self.tables = self.factoring.tables_in(problem.mdp.kernel)
        self._ends: dict[int, tuple[_Tables, float]] = {}

        # One table of laws holds the rows, and then the rewards.
        is_free = np.arange(self.tables.shape[1]) < self.factoring.row_sizes[:, None]
        if not problem.structure.freedom.support or problem.question.scope is not None:
            is_free &= self.tables > 0
        others = [part for part in problem.structure.as_parts() if part is not factored]
        moves_rewards = all(part.splits for part in others) and problem.classes is None
        padding = ((0, len(problem.means)), (0, 0))
        chances = np.pad(self.tables, padding)
        means = np.append(np.zeros(len(self.tables)), problem.means)
        self._laws = problem.table._replace(
            is_free=np.pad(is_free, padding),
            chances=chances,
            states=np.zeros(chances.shape, np.int64),
            rewards=np.repeat(means[:, None], chances.shape[1], axis=1),
            means=means,
            free_means=np.append(np.zeros(len(self.tables), bool), problem.table.free_means & moves_rewards),
        )

    def nearest(self, pair: int, rates: Floats, accuracy: float, budget: Budget) -> Nearest:
        problem = self.problem
        at_phi = _Tables(problem, self.factoring, pair, self.tables, problem.means)
        model, price = self._ends.get(pair, (at_phi, 2 / problem.gaps[pair]))
        best = None
        for _ in range(_MOST_STEPS):
            model, price, is_confusing = self._priced(pair, self._slopes(model), rates, price, accuracy, budget)
            if not is_confusing:
                price = 2 / problem.gaps[pair]
                continue
            found = self._found(model, rates)
            is_settled = best is not None and found.information >= best.information * (1 - accuracy / 10)
            if best is None or found.information < best.information:
                best = found
                self._ends[pair] = (model, price)
            if is_settled or budget.is_spent:
                break
        budget.spend(2e3 + 0.1 * problem.rows.size)
        return Nearest([] if best is None or problem.verdicts.flaw_in(best.model.witness(pair)) else [best])

    def why_stalled(self) -> str:
        return "The lower end is from a local search in the tables, and the upper end does not use the factors."

    def _slopes(self, model: _Tables) -> _Slopes:
        problem = self.problem
        pairs = problem.with_policy(model.lifted)
        there = model.evaluate()
        labels = self.factoring.labels[pairs]
        worths = problem.discount * np.outer(there.shares, problem.values + there.change)
        of_tables = np.zeros(self.tables.shape)
        np.add.at(of_tables, labels, conditional_means(worths, model.tables[labels], self.factoring.sizes))
        return _Slopes(of_tables, totals_by(pairs, there.shares, len(problem.means)))

    def _priced(
        self, pair: int, slopes: _Slopes, rates: Floats, price: float, accuracy: float, budget: Budget
    ) -> tuple[_Tables, float, bool]:
        """The MDP at the price that makes it just confusing; or at a high price, if none does."""
        problem = self.problem
        count = len(self.tables)
        laws = np.append(np.arange(count), count + np.flatnonzero(slopes.of_means))
        paying = laws[count:] - count
        own_rates = np.append(self.factoring.uses.T @ rates, rates[paying])
        on_atoms = np.pad(slopes.of_tables, ((0, len(paying)), (0, 0)))
        on_means = np.append(np.zeros(count), slopes.of_means[paying])
        margin = problem.gaps[pair] * min(accuracy, 1e-2) / 20 + 100 * problem.gap_errors[pair]

        def at(price: float) -> _Tables:
            offsets = (price * on_atoms, price * on_means)
            found = responses(self._laws, laws, own_rates, 0 * own_rates, np.zeros((1, 1)), offsets)
            means = problem.means.copy()
            means[paying] = np.minimum(found.means[count:], 1e100)
            return _Tables(problem, self.factoring, pair, found.chances[0, :count], means)

        def excess(price: float) -> float:
            budget.spend(300 + 0.05 * problem.mdp.n_states**2 + 3e-5 * problem.mdp.n_states**3)
            return at(price).evaluate().advantage - margin

        low = 0.0
        for _ in range(12):
            if excess(price) > 0:
                price = brentq(
                    excess, low, price, xtol=1e-300, rtol=max(margin / problem.gaps[pair] / 20, 1e-14), disp=False
                )
                return at(price), price, excess(price) > -margin / 2
            low = price
            price *= 4
        return at(low), low, False

    def _found(self, model: _Tables, rates: Floats) -> Found:
        problem = self.problem
        of_rows = self.factoring.uses @ kl_terms(self.tables, model.tables).sum(axis=1)
        changed = model.means != problem.means
        divergences = of_rows + np.where(changed, problem.mdp.reward_model.divergence(problem.means, model.means), 0)
        pairs = np.flatnonzero(divergences)
        return Found(model, pairs, divergences[pairs], float(rates @ divergences))
