"""A tree search for the upper end, in stages. Each settles the lower end a little better, and then proves more."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar, NamedTuple, TypeVar

import numpy as np

from del_opt._support.arrays import Floats, Ints
from del_opt._support.budget import Budget
from del_opt.constants.engine.branch_and_bound import Node
from del_opt.constants.engine.cutting_planes import Separation, Separator
from del_opt.constants.proofs.samples.forms import InformationProof
from del_opt.constants.samples.nearest import NearestModels, proved_upper, upper_with_no_cuts

_MOST_MISSES = 30  # stages that end at an MDP which the descents had missed
_STAGE = 1 / 8  # the least share of the gap that a stage leaves as slack

Box = TypeVar("Box")


class Stage(NamedTuple):
    proof: InformationProof
    information: float
    has_failed: bool
    """Whether it ended at a confusing MDP, which it has left with the finder."""


class InStages(Separator, ABC):
    floor: ClassVar[float] = 1.0
    """The share of the samples that goes evenly to the policy's pairs, in units of the slack."""

    def __init__(self, nearest: NearestModels) -> None:
        super().__init__(nearest.master)
        self.nearest = nearest
        self.problem = nearest.problem
        self.slack = 0.0
        """Twice the share of the information that this stage leaves unproved."""
        self.fruitless = 0
        """The stages since one narrowed the bracket."""
        self._is_proving = False
        self._misses = 0
        self._last_stage = (1.0, 0.0)
        """Its slack and its work."""

    @abstractmethod
    def prove(self, rates: Floats, level: float, budget: Budget) -> Stage:
        """Try to show that these flat rates give this information."""

    def is_done(self) -> bool:
        return self.fruitless >= 3

    def query(self, budget: Budget) -> Floats:
        nearest = self.nearest
        self.slack = self._next_slack(budget)
        nearest.wanted = self.slack / 4
        self._is_proving = nearest.is_done()
        if not self._is_proving or nearest.centre is None:
            return nearest.query(budget)
        if not self.master.cuts:
            return min(self.master.incumbent.value / 20, len(self.instance.columns)) * nearest.model.even
        return nearest.centre + self.floor * self.slack * nearest.centre.sum() * nearest.model.on_policy

    def separate(self, query: Floats, budget: Budget) -> Iterator[Separation]:
        if budget.is_spent:
            return
        if not self._is_proving:
            yield from self.nearest.separate(query, budget)
            return
        master = self.master
        self.nearest.add_cuts(query, self.slack / 10, budget)
        yield Separation()

        level = master.least_information(query) * (1 - self.slack / 2) if master.cuts else 1.0
        before = master.upper.value
        spent = budget.spent
        self.fruitless += 1
        proof, information, has_failed = self.prove(self.instance.flat(query), level, budget)
        self._last_stage = (self.slack, budget.spent - spent)
        if has_failed:
            self.nearest.resume()
            self._misses += 1
            self.fruitless -= self._misses <= _MOST_MISSES
        if master.cuts:
            yield Separation(upper=proved_upper(self.instance, query, proof, information))
        else:
            yield Separation(upper=upper_with_no_cuts(self.instance, self.problem, query, proof, information))
        if master.upper.value < before - (before - master.lower.value) / 10 or before == np.inf > master.upper.value:
            self.fruitless = 0

    def _next_slack(self, budget: Budget) -> float:
        """A stage that is cut short proves little, so it aims at what the budget affords."""
        gap = self.master.gap
        slack = max(gap * max(gap / 2.5, _STAGE), self.master.tol / 3) / 2**self.fruitless
        last_slack, last_work = self._last_stage
        while slack < last_slack and not budget.affords(1.2 * last_work * (last_slack / slack) ** 0.6):
            if slack > last_slack / 1.5:
                if not budget.has_deadline:  # It would only wait longer for the same bracket.
                    budget.spend(budget.allowed - budget.spent + 1)
                break
            slack *= 1.2
        return slack


def preorder(root: Node[Box]) -> tuple[Ints, Floats, list[Box]]:
    """A tree's `axes` and `middles` as a proof has them, and its leaves. Each split is an axis and a middle."""
    nodes = []
    waiting = [root]
    while waiting:
        nodes.append(waiting.pop())
        waiting += nodes[-1].children[::-1]
    axes = [1 + node.split[0] if node.children else 0 for node in nodes]
    middles = [node.split[1] for node in nodes if node.children]
    return np.array(axes), np.array(middles), [node.box for node in nodes if not node.children]
