"""The master LP: the programme on the cuts found so far, with the best bounds that have been proved."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Bools, Floats, entry_rows
from del_opt._support.budget import UNLIMITED, Budget
from del_opt.constants.engine.cuts import Cuts
from del_opt.constants.engine.instance import Instance
from del_opt.constants.engine.relaxation import Duals, solve_relaxation
from del_opt.constants.proofs.forms import UpperProof

Report = Callable[[float, float], None]
"""It is told the two bounds whenever one is offered."""


@dataclass(frozen=True, eq=False)
class Lower:
    """A lower bound, with the cuts and the duals that prove it."""

    value: float
    cuts: Cuts
    duals: Duals
    unrefuted: Floats | None = None
    """The cheapest rates against which a local search found no cut, if it keeps them. They prove nothing."""

    @classmethod
    def of(cls, instance: Instance, cuts: Cuts, duals: Duals) -> "Lower":
        return cls(duals.value(instance), cuts, duals)

    def binding(self) -> "Lower":
        """The same, without the cuts that have no weight."""
        rows = np.flatnonzero(self.duals.weights > 0)
        return replace(self, cuts=self.cuts.at(rows), duals=self.duals._replace(weights=self.duals.weights[rows]))

    def from_any_start(self, instance: Instance) -> float:
        """Play stays in the region where it starts, and pays only for the rows that lie within it."""
        if not instance.has_flow_rows or instance.network.homes.n_regions == 1:
            return self.value
        network = instance.network
        matrix = self.cuts.rows
        rows = entry_rows(matrix.indptr)
        regions = network.region[network.source[matrix.indices]]
        own = regions[matrix.indptr[:-1]]
        lies_within = np.bincount(rows, regions != own[rows], len(own)) == 0
        return float(np.bincount(own, self.duals.weights * lies_within, network.homes.n_regions).min())


@dataclass(frozen=True, eq=False)
class Upper:
    """An upper bound: the cost of rates that give an information of 1 against every confusing MDP."""

    value: float
    rates: Floats
    proof: Callable[[], UpperProof | None]
    """A tree is written out only when a certificate asks for it."""

    @classmethod
    def of(cls, instance: Instance, rates: Floats, proof: UpperProof | None = None) -> "Upper":
        return cls(instance.cost_of(rates), rates, partial(_itself, proof))

    @classmethod
    def none(cls, instance: Instance) -> "Upper":
        return cls(np.inf, np.zeros(len(instance.columns)), partial(_itself, None))


class MasterLP:
    idle_rounds: ClassVar[int] = 8
    """After so many, a slack cut is dropped."""

    def __init__(self, instance: Instance, tol: float, report: Report) -> None:
        self.instance = instance
        self.aimed_at = instance
        """With the constraints that the queries are to meet."""
        self.tol = tol
        self.report = report
        self.cuts = Cuts.none(instance)
        self.rates = np.zeros(len(instance.columns))
        """The LP's last solution."""
        self.lower = Lower(0.0, self.cuts, Duals.none(instance))
        self.upper = Upper.none(instance)
        self._weights = np.zeros(0)
        self._idle = np.zeros(0)
        """For each cut, the rounds for which it has been slack; −inf if it is never dropped."""
        self._has_new_cuts = False

    # The bounds.

    def offer_lower(self, lower: Lower) -> None:
        if lower.value >= self.lower.value:
            self.lower = lower
        self.report(self.lower.value, self.upper.value)

    def offer_upper(self, upper: Upper) -> None:
        if upper.value < self.upper.value:
            self.upper = upper
        self.report(self.lower.value, self.upper.value)

    @property
    def is_closed(self) -> bool:
        return self.upper.value - self.lower.value <= self.tol * self.lower.value

    # The LP.

    def add(self, cuts: Cuts, *, for_good: bool = False) -> None:
        self.cuts += cuts
        self._weights = np.append(self._weights, np.zeros(len(cuts)))
        self._idle = np.append(self._idle, np.full(len(cuts), -np.inf if for_good else 0))
        self._has_new_cuts |= bool(cuts)

    def solve(self, near: Floats | None = None, budget: Budget = UNLIMITED) -> None:
        """Solve the LP, and offer its lower bound. `near` is a guess at the sizes of its rates."""
        near = near if self.rates.any() else None  # A guess that no solution has shaped may be of any size.
        self.rates, duals = solve_relaxation(self.instance, self.cuts.rows, self.cuts.lifted, near, budget)
        self._weights = duals.weights
        self._has_new_cuts = False
        self.offer_lower(Lower.of(self.instance, self.cuts, duals))

    @property
    def is_solved(self) -> bool:
        """Whether `rates` solves the LP on all the cuts."""
        return not self._has_new_cuts

    def drop_idle_cuts(self, spared: float) -> None:
        """Count one more round, and drop the cuts that have long been slack, but for so many that are the nearest."""
        is_droppable = self._idle > -np.inf
        self._idle = np.where(is_droppable & self.is_binding, 0, self._idle + 1)
        idle = np.flatnonzero(self._idle >= self.idle_rounds)
        if len(idle) > spared:
            dropped = idle[np.argsort(self.cuts.rows[idle] @ self.rates, kind="stable")[int(spared) :]]
            kept = np.setdiff1d(np.arange(len(self.cuts)), dropped)
            self.cuts = self.cuts.at(kept)
            self._weights = self._weights[kept]
            self._idle = self._idle[kept]

    @property
    def n_droppable(self) -> int:
        return int(np.count_nonzero(self._idle > -np.inf))

    @property
    def is_binding(self) -> Bools:
        """For each cut, whether it has weight in the last solution."""
        return self._weights > 0

    def binding_models(self) -> list:
        return [self.cuts.models[row] for row in np.flatnonzero(self.is_binding).tolist()]

    def least_information(self, rates: Floats) -> float:
        """The least that the rates give against a cut, which is at least their true information."""
        return float((self.cuts.rows @ rates).min(initial=np.inf))

    # What a separator aims at. A user's constraints change each of these.

    @property
    def value(self) -> float:
        """That of the LP which `rates` solves."""
        return self.lower.value

    @property
    def gap(self) -> float:
        """The relative gap, from 0 to 1."""
        return 1 - self.lower.value / self.upper.value

    @property
    def accuracy(self) -> float:
        """The relative accuracy that closes the bracket."""
        return self.tol

    @property
    def incumbent(self) -> Upper:
        """The best rates known to give enough information."""
        return self.upper

    def aim(self, *, with_margin: bool) -> None:
        """Get `rates` ready for the next query."""

    def admissible(self, rates: Floats) -> Floats:
        """Positive rates near these that meet the constraints."""
        return rates

    def cheapest(self, rows: sparse.csr_array, near: Floats | None = None) -> Floats:
        """The solution of the same programme on other information rows."""
        return solve_relaxation(self.instance, rows, near=near)[0]


def _itself(proof: UpperProof | None) -> UpperProof | None:
    return proof
