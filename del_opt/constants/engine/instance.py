"""What the programme is before any confusing MDP is known: its variables, their costs, and its linear rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, Ints, totals_by
from del_opt.constants.engine.flows import Flows
from del_opt.constants.engine.warm_start import COLD, WarmStart
from del_opt.errors import MethodError
from del_opt.formulations.constraints import Constraints
from del_opt.formulations.network import Network
from del_opt.formulations.programme import LinearProgramme
from del_opt.formulations.question import Question


@dataclass(frozen=True, eq=False)
class Instance:
    """A *column* is a pair whose rate is a variable: with no flow rows, each suboptimal pair."""

    question: Question
    backend: str = "highs"
    flow_rows: Flows | None = None
    """None where optimal play returns to every state, and for the partial bound."""
    constraints: Constraints | None = None
    ray: Floats | None = None
    """For an audit, the counts of all pairs. The rates are then a multiple of them, and need not be a flow."""
    warm_start: WarmStart = COLD

    def with_rows_of(self, write: Callable[[Any], Any] | Constraints | None) -> "Instance":
        """The instance with the rows that a user's function writes on its Pyomo master, or with rows on all pairs."""
        if write is None:
            return self
        if isinstance(write, Constraints):
            return replace(self, constraints=write.on_columns(self.columns))
        from del_opt.formulations.views.pyomo_constraints import constraints_on

        no_rows = sparse.csr_array((0, len(self.columns)))
        constraints = constraints_on(self.programme(no_rows, np.zeros(0, int)), write)
        if constraints is not None and self.has_flow_rows and self.network.homes.n_regions > 1:
            raise MethodError("the MDP falls into parts that never reach each other, so it takes no `constraints`")
        return replace(self, constraints=constraints)

    @property
    def has_flow_rows(self) -> bool:
        return self.flow_rows is not None

    @property
    def flows(self) -> Flows:
        assert self.flow_rows is not None
        return self.flow_rows

    @cached_property
    def network(self) -> Network:
        """The homes and the away states, under this instance's own structure."""
        network = self.flows.network
        return network if network.question is self.question else replace(network, question=self.question)

    @property
    def columns(self) -> Ints:
        return self.network.columns if self.has_flow_rows else self.question.suboptimal

    @cached_property
    def costs(self) -> Floats:
        """δ."""
        return self.question.gaps[self.columns]

    @property
    def prices(self) -> Floats:
        """A positive cost for each column. Rates that meet the flow rows cost the same at these as at δ."""
        return self.flows.prices if self.has_flow_rows else self.costs

    def cost_of(self, rates: Floats) -> float:
        """Σ η δ. With flow rows the gaps are at their greatest; with none, `Bracket.with_gap_errors` sees to that."""
        if not self.has_flow_rows or self.ray is not None:
            return float(self.prices @ rates)
        return float(rates @ (self.costs + self.question.rounding.gap_errors[self.columns])) * (1 + 1e-13)

    def least_gaps(self, potential: Floats) -> Floats:
        """The least that each column's gap can be under the duals of the flow rows."""
        if not self.has_flow_rows:
            return self.question.targets.least_gaps[self.columns]
        return self.network.gaps_under(potential) - self.network.errors_under(potential)

    @property
    def n_nodes(self) -> int:
        return self.network.n_nodes if self.has_flow_rows else 0

    def flat(self, rates: Floats) -> Floats:
        """The columns' rates among all pairs."""
        return totals_by(self.columns, rates, len(self.question.gaps))

    def programme(self, rows: sparse.csr_array, lifted: Ints) -> LinearProgramme:
        """The explicit model with these information rows."""
        flow = self.flows.network.flow if self.has_flow_rows else None
        return LinearProgramme(self.question, rows, lifted, self.columns, flow=flow, constraints=self.constraints)
