"""The optimal flows and the optimal duals of the flow LP, at two opposite ends of each set.

Counting tight rows cannot tell whether the programme is degenerate: several of them stand for one curved constraint.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from del_opt._support.arrays import Floats
from del_opt.constants.engine.master import Lower
from del_opt.constants.engine.relaxation import Duals
from del_opt.errors import SolverError
from del_opt.formulations.network import Network

_SLACK = 1e-6  # of the value: how far from optimal a solution may be
_TOLERANCES = {"primal_feasibility_tolerance": 1e-9, "dual_feasibility_tolerance": 1e-9}


@dataclass(frozen=True, eq=False)
class FlowOptima:
    network: Network
    lower: Lower
    near: Floats
    """A flow that is nearly optimal."""

    def flows(self) -> list[Floats]:
        """Two flows, which are the same if only one is optimal."""
        rows = self._rows
        balance = self._drifts.T
        limits = sparse.vstack([-rows, sparse.csr_array(self._costs[None])])
        bounds = np.append(-np.ones(rows.shape[0]), 1 + _SLACK)
        equalities = {"A_eq": balance, "b_eq": np.zeros(balance.shape[0])}
        ends = [_least(sign * self._direction, A_ub=limits, b_ub=bounds, **equalities) for sign in (1, -1)]
        return [self._units * end for end in ends]

    def duals(self) -> list[Lower]:
        """Two sets of duals, likewise."""
        n_rows = self._rows.shape[0]
        of_nodes = np.zeros(self.network.n_nodes)
        value = np.append(np.ones(n_rows), of_nodes)
        loads = sparse.hstack([self._rows.T, -self._drifts])
        limits = sparse.vstack([loads, sparse.csr_array(-value[None])])
        bounds = np.append(self._costs, _SLACK - 1)
        ranges = [(0, None)] * n_rows + [(None, None)] * len(of_nodes)
        # Rows that are nearly the same get nearly the same score. The root tells a row from a mix of others.
        scores = np.append(self._rows.sqrt() @ self._direction, of_nodes)

        found = []
        for sign in (1, -1):
            end = self.lower.value * _least(sign * scores, A_ub=limits, b_ub=bounds, bounds=ranges)
            potential = self.lower.duals.potential + end[n_rows:] / self._throughputs
            found.append(replace(self.lower, duals=Duals(end[:n_rows], potential)))
        return found

    @cached_property
    def _units(self) -> Floats:
        """Rates span many orders of magnitude, so each column is measured by its own."""
        question = self.network.question
        return np.maximum(self.near, 1e-2 * self.lower.value / (question.mdp.reward_scale + question.plan.span))

    @cached_property
    def _rows(self) -> sparse.csr_array:
        return self.lower.cuts.rows @ sparse.diags_array(self._units)

    @cached_property
    def _costs(self) -> Floats:
        """As shares of the value. Under the dual potential none is negative."""
        return self._units * self.network.gaps_under(self.lower.duals.potential) / self.lower.value

    @cached_property
    def _throughputs(self) -> Floats:
        through = abs(self.network.drifts).T @ self._units
        return np.where(through > 0, through, 1.0)

    @cached_property
    def _drifts(self) -> sparse.csr_array:
        return sparse.diags_array(self._units) @ self.network.drifts @ sparse.diags_array(1 / self._throughputs)

    @cached_property
    def _direction(self) -> Floats:
        return np.random.default_rng(0).normal(size=len(self.near))


def _least(objective: Floats, **constraints: object) -> Floats:
    found = linprog(objective, options=_TOLERANCES, **constraints)
    if not found.success:
        raise SolverError(f"the flow LP's solutions could not be compared: {found.message}")
    return found.x
