"""The cutting-plane loop: query, separate, add, and keep both bounds."""

from collections.abc import Iterable
from typing import ClassVar, NamedTuple

import numpy as np

from del_opt._support.arrays import Floats
from del_opt._support.budget import Budget
from del_opt.constants.engine.cuts import Cuts
from del_opt.constants.engine.master import MasterLP, Upper
from del_opt.constants.engine.work import lp_work

VERTEX_SHARE = 0.7
"""The LP's part in a query. The rest is a point inside, which steadies the rounds and keeps every rate positive."""


class Separation(NamedTuple):
    """What a separator has found."""

    cuts: Cuts | None = None
    upper: Upper | None = None
    for_good: bool = False
    """Whether the cuts are to stay in the master even while they are slack."""


class Separator:
    """One way to find confusing MDPs against which given rates fall short, or to prove that there are none."""

    needs_margin: ClassVar[bool] = True
    """Whether its queries are scaled up into upper bounds, and so must stay inside a user's constraints."""
    most_rounds: ClassVar[float] = np.inf
    patience: ClassVar[float] = np.inf
    least_progress: ClassVar[float] = 0.01
    """The loop ends if the bracket does not shrink by this share in `patience` rounds."""
    spared_cuts: ClassVar[float] = 0
    """How many long-slack cuts it wants kept, to search from again."""

    def __init__(self, master: MasterLP) -> None:
        self.master = master
        self.instance = master.instance

    def start(self, budget: Budget) -> Iterable[Separation]:
        """What it can find with no query."""
        return ()

    def query(self, budget: Budget) -> Floats:
        """The rates at which to separate next. Most separators need them positive, and so move from the master's."""
        return self.master.rates

    def separate(self, query: Floats, budget: Budget) -> Iterable[Separation]:
        """The master has taken in each finding by the time that the next is asked for."""
        return ()

    def is_done(self) -> bool:
        """Whether it has nothing more to find."""
        return False

    def why_stalled(self) -> str:
        """What a user is told if it leaves the bracket open with time to spare."""
        return "The search could narrow the bracket no further."

    def work_of_master(self) -> float:
        """That of one solve of the LP. With no flow rows it is small beside the separator's own."""
        return lp_work(self.instance.network, self.master.n_droppable) if self.instance.has_flow_rows else 0.0


def cutting_planes(separator: Separator, budget: Budget) -> None:
    """Narrow the bounds of the separator's master until they meet, the separator is done, or the budget is spent."""
    master = separator.master
    _take_in(separator.start(budget), separator, None, budget)
    history: list[tuple[float, float]] = []
    while not (master.is_closed or budget.is_spent or separator.is_done()):
        history.append((master.lower.value, master.upper.value))
        if len(history) > separator.most_rounds or _has_stalled(history, separator):
            return
        master.aim(with_margin=separator.needs_margin)
        query = master.admissible(separator.query(budget))
        _take_in(separator.separate(query, budget), separator, query, budget)
        master.drop_idle_cuts(separator.spared_cuts)


def with_floor(master: MasterLP, floor: Floats, share: float) -> Floats:
    """The master's rates, with this share of their cost spent on `floor` besides; `floor` itself while they are 0."""
    prices = master.instance.prices
    cost = prices @ master.rates
    return master.rates + share * floor * cost / (prices @ floor) if cost else floor


def _take_in(findings: Iterable[Separation], separator: Separator, query: Floats | None, budget: Budget) -> None:
    master = separator.master
    for found in findings:
        if found.upper is not None:
            master.offer_upper(found.upper)
        if found.cuts is not None:
            master.add(found.cuts, for_good=found.for_good)
        if not master.is_solved:
            budget.spend(separator.work_of_master())
            master.solve(master.rates if query is None else query, budget)
        if master.is_closed:
            return


def _has_stalled(history: list[tuple[float, float]], separator: Separator) -> bool:
    if len(history) <= separator.patience:
        return False
    old_lower, old_upper = history[-1 - int(separator.patience)]
    lower, upper = history[-1]
    if upper == np.inf:
        return lower <= old_lower * (1 + separator.least_progress)
    return upper - lower >= (old_upper - old_lower) * (1 - separator.least_progress)
