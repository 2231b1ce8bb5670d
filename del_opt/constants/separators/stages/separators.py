"""The separators of a stationary horizon: local descents for the lower bound, and trees of shares for the upper."""

from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import Any

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, Ints
from del_opt._support.budget import Budget
from del_opt.constants.engine.cuts import Cuts
from del_opt.constants.engine.cutting_planes import VERTEX_SHARE, Separation, Separator, cutting_planes
from del_opt.constants.engine.instance import Instance
from del_opt.constants.engine.master import MasterLP, Upper
from del_opt.constants.proofs.forms import ShareTrees
from del_opt.constants.separators.stages.cuts import StageCut
from del_opt.constants.separators.stages.descent import Descent
from del_opt.constants.separators.stages.trees import Lead, Trees
from del_opt.formulations.stages import MOST_SHARE, LawRates, OptimisticValues, Stages

_MIXES = 6  # seeded shares that a round starts from


class StageDescent(Separator):
    most_rounds = 100
    spared_cuts = 60

    def __init__(self, master: MasterLP, trees: Trees, inside: Floats) -> None:
        super().__init__(master)
        self.stages = trees.stages
        self.trees = trees
        self.budget = trees.budget
        self.descent = Descent(self.stages, self.budget)
        self.random = np.random.default_rng(0)
        self.inside = inside
        """The cheapest positive flow that no descent has refuted."""
        self.ran_out = False
        self._finds_nothing = False

    def run(self) -> None:
        """Its rounds, on most of the budget that is left."""
        share = self.budget.part(0.6)
        self.master.aim(with_margin=True)
        self.inside = self.meeting_cuts(self.master.admissible(self.inside))
        cutting_planes(self, share)
        self.ran_out = share.is_spent

    def query(self, budget: Budget) -> Floats:
        if not self.master.cuts:
            return self.inside / 4
        return VERTEX_SHARE * self.master.rates + (1 - VERTEX_SHARE) * self.inside

    def separate(self, query: Floats, budget: Budget) -> Iterator[Separation]:
        found = filter(None, self._descents(self.stages.law_rates(query)))
        yield Separation(
            cuts_of(self.instance, [cut for cut in found if cut.information @ query < 1 or not self.master.cuts])
        )
        self._finds_nothing = not self.master.cuts
        if self.master.cuts:  # A new cut may refute a flow that seemed feasible.
            self.inside = min(self.meeting_cuts(query), self.meeting_cuts(self.inside), key=self.instance.prices.dot)

    def is_done(self) -> bool:
        has_settled = self.instance.prices @ self.inside <= self.master.value * (1 + self.master.accuracy / 3)
        return bool(has_settled) or self._finds_nothing

    def work_of_master(self) -> float:
        return stage_lp_work(self.master.cuts.rows)

    def meeting_cuts(self, flow: Floats) -> Floats:
        return flow / min(1.0, self.master.least_information(flow))

    def _descents(self, rates: LawRates) -> Iterator[StageCut | None]:
        """The cheap ones first, for as long as the budget lasts."""
        stages = self.stages
        exit_pairs, optimistic = self.trees.ranked_exit_pairs(rates, stages.whole_box())
        reaches = optimistic.lifts[exit_pairs] / self.instance.network.gaps[exit_pairs]
        alone = one_for_each_law(
            stages, exit_pairs[np.argsort(-reaches, kind="stable")][: np.count_nonzero(reaches > 1)]
        )
        yield from (self.descent.at_exit_pair(exit_pair, rates) for exit_pair in self._while_afforded(alone))
        if not stages.columns.is_away.any():  # An exit pair can then gain only by its own law.
            return
        binding = self.master.binding_models()
        yield from (
            self.descend(lead, rates) for lead in self._while_afforded(self._leads(rates, exit_pairs, optimistic))
        )
        yield from (
            self.descent.from_cut(cut, rates, self.master.accuracy / 10) for cut in self._while_afforded(binding)
        )

    def _while_afforded(self, items: Iterable[Any]) -> Iterator[Any]:
        return takewhile(lambda _: not self.budget.is_spent, items)

    def descend(self, lead: Lead, rates: LawRates) -> StageCut | None:
        return self.descent.from_optimistic(
            lead.exit_pair, rates, lead.optimistic, lead.masses, self.master.accuracy / 10
        )

    def _leads(self, rates: LawRates, exit_pairs: Ints, optimistic: OptimisticValues) -> Iterator[Lead]:
        """The likeliest exit pair of each law if all may change; then that of each law alone, and of a few mixes."""
        stages = self.stages
        yield from (
            self.trees.lead(exit_pair, optimistic)
            for exit_pair in one_for_each_law(stages, exit_pairs[optimistic.excesses[exit_pairs] > 0])
        )

        box = stages.whole_box()
        unknown = np.flatnonzero(np.minimum(*rates) < np.inf)
        mixes = (np.flatnonzero(self.random.random(stages.n_laws) < 0.5) for _ in range(_MIXES))
        for laws in (*unknown[:, None], *mixes):
            box[MOST_SHARE] = 0
            box[MOST_SHARE, laws] = 1 / max(len(laws), 1) ** 0.5
            exit_pairs, optimistic = self.trees.ranked_exit_pairs(rates, box)
            if optimistic.excesses[exit_pairs[0]] > 0:
                yield self.trees.lead(int(exit_pairs[0]), optimistic)
            if self.budget.is_spent:
                return


class ShareBranching(Separator):
    """It proves ever smaller multiples of the descent's flow feasible, until a lead gives a cut or stops it."""

    needs_margin = False  # The descent's flow has it.
    spared_cuts = StageDescent.spared_cuts

    def __init__(self, descent: StageDescent, base: Floats) -> None:
        """`base` is a flow that sees every law, and costs 1."""
        super().__init__(descent.master)
        self.descent = descent
        self.trees = descent.trees
        self.base = base
        self._slack = np.inf
        self._failed = 0.0
        """The greatest slack that could be neither proved nor refuted."""
        self._pace = 2.0
        self._last_work = np.inf

    def start(self, budget: Budget) -> Iterator[Separation]:
        master = self.master
        if master.cuts and not budget.is_spent:
            for flow in (
                self.descent.inside + 0.1 * self._cost * self.base,
                master.rates + 0.3 * master.value * self.base,
            ):
                yield Separation(upper=without_trees(self.instance, self.trees, flow))

    def query(self, budget: Budget) -> Floats:
        gap = self.master.gap
        proved = min(self._proved_slack, gap / (1 - gap) if gap < 1 else np.inf)
        self._slack = slack = max(np.sqrt(proved * self._failed), proved / self._pace, self.master.accuracy / 8)
        # Laws that are seldom seen would need many splits.
        return self.descent.inside * (1 + 0.85 * slack) + 0.15 * slack * self._cost * self.base

    def separate(self, query: Floats, budget: Budget) -> Iterator[Separation]:
        descent = self.descent
        rates = descent.stages.law_rates(query)
        before = budget.spent
        found = self.trees.prove(rates, min(self._slack / 8, 0.05))
        work = budget.spent - before + 1e4
        if isinstance(found, ShareTrees):
            # The work grows as a power of 1 / slack, and each proof should take a few times that of the last.
            self._pace = float(np.clip(self._pace ** (np.log(4) / np.log(max(work / self._last_work, 2))), 1.1, 4))
            self._last_work = work
            yield Separation(upper=Upper.of(self.instance, query, found))
        elif isinstance(found, Lead):
            cut = descent.descend(found, rates)
            if cut is None or cut.information @ descent.inside > 1 - self._slack / 4:
                self._failed = self._slack
                return
            yield Separation(cuts_of(self.instance, [cut]))
            descent.inside = query
            descent.run()
            self._failed = 0.0

    def is_done(self) -> bool:
        return self._proved_slack <= max(1.2 * self._failed, self.master.accuracy / 6)

    def work_of_master(self) -> float:
        return stage_lp_work(self.master.cuts.rows)

    @property
    def _cost(self) -> float:
        return float(self.instance.prices @ self.descent.inside)

    @property
    def _proved_slack(self) -> float:
        return self.master.upper.value / self._cost - 1


def without_trees(instance: Instance, trees: Trees, flow: Floats) -> Upper:
    """The upper bound from the least multiple of a positive flow that needs no split."""
    rates = trees.feasible_multiple(flow)
    return Upper.none(instance) if rates is None else Upper.of(instance, rates, ShareTrees(()))


def cuts_of(instance: Instance, found: list[StageCut]) -> Cuts:
    return Cuts.of(instance, found, [cut.information for cut in found])


def one_for_each_law(stages: Stages, exit_pairs: Ints) -> list[int]:
    return exit_pairs[np.sort(np.unique(stages.columns.laws[exit_pairs], return_index=True)[1])].tolist()


def stage_lp_work(rows: sparse.csr_array) -> float:
    """The stages form no cycle, so their flow LP is far easier than another of its size."""
    return 6e3 + 20 * rows.shape[1] + 2 * rows.nnz
