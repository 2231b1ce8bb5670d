"""The programme of `regret_constant` on an estimate, where that has linear rows: flows, or a user's constraints."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats
from del_opt._support.budget import Budget
from del_opt.agent.oracles.protocol import Estimate, Travel
from del_opt.constants.bracket import Bracket
from del_opt.constants.claims import Status
from del_opt.constants.engine.constrained import master_for
from del_opt.constants.engine.instance import Instance
from del_opt.constants.engine.search import Options
from del_opt.constants.engine.warm_start import WarmStart
from del_opt.constants.routes import route_of
from del_opt.constants.routes.base import Route
from del_opt.errors import GainError, InfeasibleError, InputError, SolverError, StructureError
from del_opt.formulations.constraints import Constraints
from del_opt.formulations.programme import LinearProgramme
from del_opt.formulations.question import Question
from del_opt.planning.homes import Homes
from del_opt.structures.base import Structure

_ACCURACY = 0.05
_FIRST_SEARCH = 200  # steps
_LEAST_WORK = 4e5  # A search may do this much, and one more unit for each step played.
_WAIT = 1.25  # While the optimal policy keeps changing, t grows by this factor between searches.


class Programme(NamedTuple):
    """What an oracle solves."""

    structure: Structure
    method: str
    backend: str
    constraints: Callable[[Any], Any] | None

    def flow(self, estimate: Estimate, travel: Travel) -> Floats | None:
        """The rates as a flow, or None if the estimate has none or needs none.

        A search is costly, so the last flow serves until the optimal policy changes, or the samples behind it double.
        The next search then starts from where that one stopped.
        """
        memory = estimate.memory
        counts = estimate.samples.counts
        at_home = estimate.optimal & ~travel.away[:, None]
        if not travel.away.any() or estimate.t < _FIRST_SEARCH:
            return None
        if "flow" in memory:
            rates, then, home_then = (memory[name] for name in ("flow", "flow counts", "flow home"))
            if np.array_equal(at_home, home_then):
                is_lacking = (estimate.attained < rates) & (rates < np.inf)
                if counts.sum() < 2 * then.sum() and not (is_lacking & (counts > 2 * then + 4)).any():
                    return None if np.isnan(rates).any() else rates
            elif counts.sum() < _WAIT * then.sum():
                return None
        memory.update({"flow": np.full(counts.shape, np.nan), "flow counts": counts.copy(), "flow home": at_home})
        found = self._searched(estimate, travel)
        if found is not None:
            memory["flow"] = found
        return found

    def _searched(self, estimate: Estimate, travel: Travel) -> Floats | None:
        """Early estimates can fall into parts, and a fit can miss its structure by more than rounding."""
        try:
            question = Question.of_estimate(travel.mdp(), self.structure)
            homes = Homes.of(question.mdp, question.plan)
            if question.plan.recurrent.all() or homes.has_one_way_home or homes.n_regions > 1:
                return None
            return self.solved(estimate, question, route_of(question, self.method))
        except (GainError, StructureError):
            return None

    def solved(self, estimate: Estimate, question: Question, route: Route) -> Floats:
        """The rates as (S, A).

        Noise can make the constraints infeasible for an estimate. To stop exploring would keep it so, and the rates
        are then the nearest to the unconstrained ones that meet the constraints.
        """
        rows = self._rows(estimate, question)
        if rows is None:
            return self._rates(estimate, question, route, None)
        try:
            return self._rates(estimate, question, route, rows)
        except (InfeasibleError, SolverError):
            rates = self._rates(estimate, question, route, None)
        instance = Instance(question, self.backend).with_rows_of(rows)
        if instance.constraints is not None:
            master = master_for(instance, _ACCURACY)
            master.solve()  # It raises if the constraints contradict each other.
            rates.flat[instance.columns] = master.admissible(rates.flat[instance.columns])
        return rates

    def _rates(self, estimate: Estimate, question: Question, route: Route, rows: Constraints | None) -> Floats:
        budget = Budget(allowed=_LEAST_WORK + estimate.t)
        options = Options(_ACCURACY, self.backend, budget, constraints=rows, warm_start=WarmStart(estimate.memory))
        found = route.solve(question, options)
        if found.status is Status.INTERRUPTED:
            raise KeyboardInterrupt
        if found.upper == np.inf:
            raise SolverError("no rates were shown to give enough information")
        return found.programme.rates_table(found.rates if rows is not None else _rates_to_follow(found, question))

    def _rows(self, estimate: Estimate, question: Question) -> Constraints | None:
        """The user's rows, over all pairs. They may name a pair that this estimate takes to be optimal."""
        if self.constraints is None:
            return None
        from del_opt.formulations.views.pyomo_constraints import constraints_on

        mdp = question.mdp
        if (known := estimate._known) is not None:
            labelled = mdp.replace(state_labels=known.state_labels, action_labels=known.action_labels)
            question = replace(question, mdp=labelled)

        def written_on(pairs: np.ndarray) -> Constraints | None:
            assert self.constraints is not None
            columns = np.flatnonzero(pairs)
            master = LinearProgramme(question, sparse.csr_array((0, len(columns))), np.zeros(0, int), columns)
            rows = constraints_on(master, self.constraints)
            return None if rows is None else rows.among_all(columns, pairs.size)

        explored = mdp.available & ~Homes.of(mdp, question.plan).kept
        try:
            return written_on(explored) if explored.any() else None
        except InputError as error:
            if not isinstance(error.__cause__, KeyError):
                raise
        return written_on(mdp.available)


def _rates_to_follow(found: Bracket, question: Question) -> Floats:
    """Those of the upper end. On a short budget it can be ten times too dear, and a learner needs no proof."""
    if found.status is Status.SOLVED or found.unrefuted is None:
        return found.rates
    least_information = (found.programme.weights @ found.unrefuted).min(initial=1.0)
    rates = found.unrefuted / least_information
    return rates if rates @ question.gaps[found.programme.columns] < found.upper else found.rates
