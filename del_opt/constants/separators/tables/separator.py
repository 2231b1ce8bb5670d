"""The separator of factored dynamics: for each pair, the nearest tables and rewards that lift it above its target.

A local search gives the cuts. A query, divided by the least information that it gives, is feasible. Proving that
least information takes branch and bound, so it is done only when it would narrow the bracket by much.
"""

from collections.abc import Iterator

import numpy as np

from del_opt._support.arrays import Floats
from del_opt._support.budget import Budget
from del_opt.constants.engine import work
from del_opt.constants.engine.cuts import Cuts
from del_opt.constants.engine.cutting_planes import VERTEX_SHARE, Separation, Separator, with_floor
from del_opt.constants.engine.master import MasterLP, Upper
from del_opt.constants.proofs.forms import OnePotential
from del_opt.constants.separators.parameters.lift_separator import WHY_STALLED
from del_opt.constants.separators.tables.batches import TableLifts
from del_opt.constants.separators.tables.branching import TableBranching
from del_opt.constants.separators.tables.changes import Changes, cuts_of
from del_opt.constants.separators.tables.lifts import NearestLifts
from del_opt.constants.vetting import lift_flaw
from del_opt.formulations.question import Question
from del_opt.structures.tables import Tables

_NARROWING = 6.0  # by how much the gap must shrink from one proof to the next
_FOR_EARLY_PROOFS = 0.1  # of the budget that is left
_ENTRIES_A_ROUND = 150_000  # in the cuts


def own_budget(question: Question, budget: Budget) -> Budget:
    """With no time limit, the work grows with the MDP."""
    if budget.has_deadline or budget.allowed < np.inf:
        return budget
    return budget.with_own_work(work.DEFAULT_WORK + 2.5 * question.mdp.kernel.nnz)


def nearest_lifts(question: Question, pairs: np.ndarray | None = None) -> list[NearestLifts]:
    """For the liftable pairs, or for these."""
    lifts = TableLifts(question, question.liftable if pairs is None else pairs)
    return [NearestLifts(lifts, batch) for batch in lifts.batches]


class TableSeparator(Separator):
    patience = 40

    def __init__(self, master: MasterLP, question: Question, floor: Floats, proof: OnePotential | None = None) -> None:
        """`floor` are positive rates. With flow rows, `question` is under the potential of `proof`."""
        super().__init__(master)
        self.question = question
        self.batches = nearest_lifts(question)
        self.floor = floor
        self.proof = proof
        self._centre: Floats | None = None
        """The cheapest rates against which the local search found nothing."""
        self._is_at_vertex = True
        self._gap_at_proof = np.inf
        self._is_stuck = False

    def start(self, budget: Budget) -> Iterator[Separation]:
        """One round is made whatever the budget, so that there is an upper bound."""
        if not self.batches:
            yield Separation(upper=Upper.of(self.instance, 0 * self.floor, self.proof))
            return
        # These cuts have few entries, and are nearly the best where many pairs share each row.
        by_rewards = [each for batch in self.batches for each in batch.by_rewards_alone()]
        yield Separation(cuts_of(self.instance, by_rewards))
        yield from self.separate(with_floor(self.master, self.floor, 0.1), budget)

    def query(self, budget: Budget) -> Floats:
        """After a round with no cut, the master's own rates may be enough."""
        master = self.master
        query = with_floor(master, self.floor, master.accuracy / 16)
        if self._centre is None or self._is_at_vertex:
            return query
        query = VERTEX_SHARE * query + (1 - VERTEX_SHARE) * self._centre
        return query if self.instance.has_flow_rows else self._topped_up(query)

    def _topped_up(self, query: Floats) -> Floats:
        """A lift that comes mostly from its own reward is met by its own rate, whether or not its cut has been made."""
        flat = self.instance.flat(query)
        rates = self.tables.rates(flat)
        for batch in self.batches if self.tables.rewards.span is None else ():
            places = np.flatnonzero(np.isfinite(batch.nearest.information))
            point = batch.nearest.point.at(places)
            information = batch.goals.information(point, places, rates)
            of_reward = batch.goals.divergences(point, places)[1][0]
            pairs = batch.batch.pairs[places]
            is_own = (information < 1) & (2 * flat[pairs] * of_reward > information)
            flat[pairs[is_own]] += (1 - information[is_own]) / of_reward[is_own]
        return flat[self.instance.columns]

    @property
    def tables(self) -> Tables:
        return self.batches[0].lifts.tables

    def separate(self, query: Floats, budget: Budget) -> Iterator[Separation]:
        master = self.master
        instance = self.instance
        cost = instance.cost_of(query)
        # More information than this would not lower the upper bound.
        enough = cost / master.value if master.value and master.cuts else np.inf
        rates = self.tables.rates(instance.flat(query))
        for batch in self.batches:
            batch.update(rates, enough, master.accuracy / 50, budget)
        cuts = self._cuts(enough)
        self._is_at_vertex = self._centre is None or not cuts
        yield Separation(cuts)

        least = min(self._least(), enough)
        if least == np.inf:
            yield from self._try_for_zero(query, budget)
            return
        if self._centre is not None and cost / least > instance.cost_of(self._centre) and instance.constraints is None:
            return
        self._centre = query / least
        gap = 1 - master.value * least / cost
        if gap <= master.accuracy / 2 or gap * _NARROWING <= self._gap_at_proof or not budget.affords(0):
            yield from self._prove(query, least, gap, budget)

    def _prove(self, query: Floats, least: float, gap: float, budget: Budget) -> Iterator[Separation]:
        accuracy = self.master.accuracy
        is_last = gap <= accuracy / 2
        slack = 0.4 * accuracy if is_last else min(max(gap / 4, 0.4 * accuracy), 0.1)
        unit = least * (1 - slack)
        rates = self.tables.rates(self.instance.flat(query))
        for batch in self.batches if self.tables.rewards.span is not None else ():
            batch.forget()  # A bound needs the shares of these very rates.
            batch.update(rates, np.inf, accuracy / 50, budget)
        units = {batch: np.full(len(batch.batch), unit) for batch in self.batches}
        branching = TableBranching(rates, units, slack / 10, budget.part(1 if is_last else _FOR_EARLY_PROOFS))
        branching.run(rates, slack)
        self._gap_at_proof = gap
        if branching.proved > 0:
            yield Separation(upper=Upper.of(self.instance, query / (unit * branching.proved), self.proof))
        if branching.level < 1:  # It has found nearer MDPs than the local search had.
            self._centre = query / self._least()
            self._gap_at_proof = 1 - self.master.value / self.instance.cost_of(self._centre)
            yield Separation(self._cuts(least))
        else:
            self._is_stuck = is_last and branching.proved < 1

    def _try_for_zero(self, query: Floats, budget: Budget) -> Iterator[Separation]:
        """A row with several uses may be unable to reach what its uses could reach apart."""
        tables = self.tables
        rates = tables.rates(self.instance.flat(query))
        units = {batch: np.ones(len(batch.batch)) for batch in self.batches}
        branching = TableBranching(tables.rates(self.instance.flat(0 * query)), units, 1e-2, budget.part(0.5))
        branching.run(rates, 0.0, may_lower=False)
        if branching.proved >= 1:
            yield Separation(upper=Upper.of(self.instance, 0 * query, self.proof))
        cuts = self._cuts(np.inf)
        self._is_stuck = not cuts
        yield Separation(cuts)

    def _least(self) -> float:
        return min(float(batch.nearest.information.min()) for batch in self.batches)

    def _cuts(self, enough: float) -> Cuts:
        """The weakest of those that the master's rates violate, as far as a round has room."""
        at_vertex = self.tables.rates(self.instance.flat(self.master.rates))
        needed = 1 - self.master.accuracy / 50
        violated = [(batch, batch.violated(enough, at_vertex, needed)) for batch in self.batches]
        information = np.concatenate([batch.nearest.information[places] for batch, places in violated])
        sizes = np.concatenate([batch.cut_sizes[places] for batch, places in violated])
        order = np.argsort(information, kind="stable")
        is_taken = np.zeros(len(order), dtype=bool)
        is_taken[order[: 1 + np.searchsorted(sizes[order].cumsum(), _ENTRIES_A_ROUND)]] = True
        by_batch = np.split(is_taken, np.cumsum([len(places) for _, places in violated])[:-1])
        found: list[Changes] = []
        for (batch, places), taken in zip(violated, by_batch, strict=True):
            found += filter(self._is_sound, batch.changes(places[taken]))
        return cuts_of(self.instance, found)

    def _is_sound(self, changes: Changes) -> bool:
        """New values of several factors may together make a move that the structure rules out."""
        tables = changes.tables
        has_new_values = ((tables.chances[changes.rows] == 0) & (changes.laws > 0)).any()
        if self.proof is not None or not (has_new_values and tables.scope is not None):
            return True
        return not lift_flaw(self.question, changes.witness(changes.lifted))

    def is_done(self) -> bool:
        return self._is_stuck or not self.batches

    def why_stalled(self) -> str:
        return WHY_STALLED

    def work_of_master(self) -> float:
        return super().work_of_master() + 3e3 + self.master.cuts.rows.nnz
