"""Factored dynamics: cutting planes on the rows of the tables. `separators/tables/` has the search."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NoReturn

import numpy as np

from del_opt._support.arrays import Floats
from del_opt._support.budget import Budget
from del_opt._support.size_limits import require_within
from del_opt.constants.bracket import Bracket
from del_opt.constants.engine.cutting_planes import cutting_planes
from del_opt.constants.engine.master import MasterLP, Upper
from del_opt.constants.engine.search import Options, run_search
from del_opt.constants.routes.base import Information, Route
from del_opt.constants.routes.communicating import Communicating
from del_opt.constants.separators.tables.branching import settled
from del_opt.constants.separators.tables.lifts import noticing
from del_opt.constants.separators.tables.separator import WHY_STALLED, TableSeparator, nearest_lifts, own_budget
from del_opt.divergences.witness import Witness
from del_opt.episodic.factored_structure import factoring_of, is_factored, is_solved_in_tables, require_solvable
from del_opt.errors import MethodError
from del_opt.formulations.closed_form import closed_form_programme
from del_opt.formulations.question import Question
from del_opt.model.mdp import MDP
from del_opt.model.rewards import RewardModel

_NOT_CONVEX = "a product of laws is not convex, so it has no cone programme; see a result's programme and witnesses"


class InTables(Route):
    fits_estimates = True

    def applies(self) -> bool:
        return is_factored(self.structure)

    def require(self, reward_model: RewardModel) -> None:
        require_solvable(self.structure, reward_model)

    def solve(self, question: Question, options: Options) -> Bracket:
        def search(master: MasterLP, budget: Budget) -> bool:
            budget = own_budget(question, budget)
            instance = master.instance
            with budget.enforced():
                cutting_planes(TableSeparator(master, question, 1 / instance.costs), budget)
                if not master.is_closed:  # The rates that need no tables may be cheaper than a loose bound.
                    master.offer_upper(Upper.of(instance, master.cheapest(closed_form_programme(question).weights)))
            return budget.is_spent

        outcome = run_search(options.instance(question), options, search).if_stalled(WHY_STALLED)
        outcome.master.lower = outcome.master.lower.binding()
        cuts = outcome.master.lower.cuts
        return replace(Bracket.of_search(outcome), cuts=cuts.witnesses(), findings=cuts.models)

    def cone_problem(self, question: Question) -> NoReturn:
        raise MethodError(_NOT_CONVEX)

    def require_nearest_programmes(self) -> None:
        raise MethodError(_NOT_CONVEX)

    def nearest(self, question: Question, pair: int, rates: Floats) -> MDP | None:
        batches = nearest_lifts(question, np.intersect1d(question.liftable, pair))
        settled(batches, noticing(rates, question.gaps, 1e-7), np.inf, 1e-6, own_budget(question, Budget()))
        if not batches or batches[0].nearest.information[0] == np.inf:
            return None
        return batches[0].changes(np.array([0]))[0].witness(pair).to_mdp(question.mdp)

    def evidence(self, question: Question, witnesses: Sequence[Witness]) -> Sequence[Witness]:
        n_entries = sum(len(each.pairs) for each in witnesses) * question.mdp.n_states
        require_within("dense_entries", n_entries, "A certificate writes out every pair that a changed row moves.")
        return witnesses

    def most_likely(
        self, estimate: MDP, counts: Floats, log_likelihood: Callable[[MDP], float]
    ) -> tuple[Floats, Floats]:
        """Each row is the mean of its uses. The rewards are left as they are."""
        factoring = factoring_of(self.structure, estimate.available)
        totals = factoring.totals_in(estimate.kernel, counts)
        tables = totals / np.maximum(totals.sum(axis=1, keepdims=True), 1e-300)
        return factoring.with_tables(estimate.dense_kernel(), np.arange(len(counts)), tables), estimate.rewards

    def information(self, question: Question, rates: Floats, tol: float) -> Iterator[Information]:
        batches = nearest_lifts(question)
        rates = np.where(question.plan.suboptimal.ravel(), rates, 0)
        for batch, (least, most) in settled(batches, rates, 1.0, tol, own_budget(question, Budget())).items():
            yield from map(Information, batch.batch.pairs.tolist(), least.tolist(), most.tolist())


class TravellingInTables(Communicating):
    def applies(self) -> bool:
        return super().applies() and is_solved_in_tables(self.structure, self.mdp)

    def search(self, master: MasterLP, budget: Budget) -> bool:
        from del_opt.constants.separators.tables.search import search_tables

        return search_tables(self.single_lifts.solve, master, budget)
