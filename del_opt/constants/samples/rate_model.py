"""Where to query next. The LP's vertex is a poor guess, since T* is smooth in most rates and its cuts are not.

With normal rewards and known moves, the information against a pair is exactly 1 / Σ a(i) / η(i). Each confusing MDP
that is nearest at some rates gives the a with the same value and slopes there. The query is the cheapest point under
those models and the master's own rows. It proves nothing.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, Ints, entry_rows
from del_opt._support.budget import Budget
from del_opt._support.cutoff import check_time
from del_opt.constants.engine.master import MasterLP
from del_opt.constants.engine.relaxation import solve_relaxation
from del_opt.constants.samples.descent import Found
from del_opt.constants.samples.encloser import Encloser, Enclosure
from del_opt.constants.samples.problem import Identification
from del_opt.errors import SolverError
from del_opt.solvers import conic
from del_opt.solvers.scaled import in_units
from del_opt.structures.region import AT_MOST, EQUAL, Cone

_MOST_ENTRIES = 40_000  # in a cone programme
_DUAL_STEPS = 60
_LONGEST_STEP = 1e3  # the factor by which a rate can fall in one round


class RateModel:
    def __init__(self, master: MasterLP, problem: Identification) -> None:
        self.master = master
        self.problem = problem
        self.instance = master.instance
        self.terms: dict[int, list[tuple[Ints, Floats]]] = _from_variances(problem)
        """For each rival, the pairs and the a of each of its models."""

    def learn(self, pair: int, found: list[Found], rates: Floats) -> None:
        self.terms[pair] = [
            (each.pairs, (rates[each.pairs] / each.information) ** 2 * each.divergences) for each in found
        ]

    @property
    def is_empty(self) -> bool:
        return not any(self.terms.values())

    def dearest(self, count: int) -> list[int]:
        """The rivals that would cost the most on their own."""
        costs = {pair: max((np.sqrt(a).sum() for _, a in terms), default=0) for pair, terms in self.terms.items()}
        return sorted(costs, key=lambda pair: -costs[pair])[:count]

    def cheapest(self, near: Floats | None, budget: Budget, factors: Mapping[int, float] | None = None) -> Floats:
        """With `factors`, each rival's model asks for that much more, and the cuts are left out."""
        matrix = self._matrix(factors or {})
        budget.spend(2e3 + 0.3 * matrix.nnz)
        if near is not None and matrix.nnz <= _MOST_ENTRIES:
            found = self._by_cones(matrix, near, factors is None, budget)
            if found is not None:
                return found
        if not matrix.nnz:
            return np.zeros(matrix.shape[1])
        if not self.instance.has_flow_rows:
            return _by_duals(matrix, None)
        budget.spend(_DUAL_STEPS * (1e3 + 3e-5 * self.problem.mdp.n_states**3))
        try:
            return self.instance.flows.balanced(_by_duals(matrix, self.instance.network.drifts))
        except (SolverError, np.linalg.LinAlgError):
            return self._flow_above(_by_duals(matrix, None))

    def _flow_above(self, rates: Floats) -> Floats:
        """The cheapest rates that can be sampled and are at least these, whatever a user's constraints say."""
        instance = self.instance
        if not instance.has_flow_rows or not rates.any():
            return rates
        needed = np.flatnonzero(rates > 1e-9 * rates.max())
        rows = sparse.csr_array((1 / rates[needed], needed, np.arange(len(needed) + 1)), (len(needed), len(rates)))
        return solve_relaxation(replace(instance, constraints=None, backend="highs"), rows)[0]

    @cached_property
    def even(self) -> Floats:
        """Rates that sum to 1 and are as even as the sampling allows."""
        rates = self._flow_above(np.ones(len(self.instance.columns)))
        return rates / rates.sum()

    @cached_property
    def on_policy(self) -> Floats:
        """The same for the policy's own pairs, with a trace elsewhere."""
        rates = self._flow_above(np.isin(self.instance.columns, self.problem.played).astype(np.float64))
        return 0.99 * rates / rates.sum() + 0.01 * self.even

    def _matrix(self, factors: Mapping[int, float]) -> sparse.csr_array:
        listed = [(pairs, a * factors.get(pair, 1.0)) for pair, terms in self.terms.items() for pairs, a in terms]
        starts = np.cumsum([0, *(len(a) for _, a in listed)])
        pairs, entries = map(np.concatenate, zip((np.zeros(0, int), np.zeros(0)), *listed, strict=True))
        columns = self.instance.columns
        return sparse.csr_array((entries, np.searchsorted(columns, pairs), starts), (len(listed), len(columns)))

    def _by_cones(self, matrix: sparse.csr_array, near: Floats, with_cuts: bool, budget: Budget) -> Floats | None:
        """The variables are x = η / near, and then u ≥ 1 / x."""
        master = self.master
        count = len(near)
        cuts = master.cuts
        nearest_first = np.argsort(cuts.rows @ near, kind="stable")
        sizes = np.cumsum(np.diff(cuts.rows.indptr)[nearest_first])
        cuts = cuts.at(nearest_first[sizes <= min(_MOST_ENTRIES, 3 * matrix.nnz + 2_000) * with_cuts])
        linear, _ = in_units(master.aimed_at.programme(cuts.rows, cuts.lifted)._problem(), near)
        is_equal = linear.row_low == linear.row_high
        has_cap = (linear.row_high < np.inf) & ~is_equal
        has_floor = (linear.row_low > -np.inf) & ~is_equal

        each = sparse.eye_array(count, format="csr")
        on_rates = sparse.vstack([linear.matrix[is_equal], linear.matrix[has_cap], -linear.matrix[has_floor]])
        on_inverses = sparse.vstack([matrix @ sparse.diags_array(1 / near), each])
        in_cones = sparse.hstack([sparse.kron(each, [[-1], [-1], [0]]), sparse.kron(each, [[-1], [1], [0]])])
        sides = [linear.row_high[is_equal], linear.row_high[has_cap], -linear.row_low[has_floor]]
        sides += [np.ones(matrix.shape[0]), np.full(count, _LONGEST_STEP), np.tile([0, 0, 2], count)]
        kinds = np.repeat([EQUAL, AT_MOST], [is_equal.sum(), sum(map(len, sides[1:-1]))])
        problem = conic.Problem(
            curvatures=np.zeros(2 * count),
            costs=np.append(near / near.sum(), np.zeros(count)),
            matrix=sparse.vstack([sparse.block_diag([on_rates, on_inverses]), in_cones], format="csc"),
            bound=np.concatenate(sides),
            cone_of=np.append(kinds, np.arange(count).repeat(3)),
            cones=(Cone("soc"),) * count,
        )
        budget.spend(problem.work)
        solution = conic.solve(problem, budget.with_grace())
        if solution.values is None or not solution.residuals.max() < 1e-3:
            return None
        rates = near * solution.values[:count].clip(min=1 / _LONGEST_STEP)
        try:
            return self.instance.flows.balanced(rates) if self.instance.has_flow_rows else rates
        except SolverError:
            return None


def _from_variances(problem: Identification) -> dict[int, list[tuple[Ints, Floats]]]:
    """Bernstein's inequality, as if the policy's value stayed as it is."""
    rivals = problem.rivals
    encloser = Encloser(problem, np.ones(len(problem.means)), 1.0)
    encloser.enclosure = Enclosure.point(problem.mdp.n_states)
    laws, shares, spreads = encloser.terms(rivals)
    shares = shares / problem.gaps[rivals, None]
    entries = 2 * shares**2 * spreads.variances + shares * np.where(shares > 0, spreads.far_rises, -spreads.far_falls)
    counts = entries > 1e-12 * entries.max(axis=1, keepdims=True)
    return {
        pair: [(laws[at, counts[at]], entries[at, counts[at]])] if counts[at].any() else []
        for at, pair in enumerate(rivals.tolist())
    }


def _by_duals(matrix: sparse.csr_array, drifts: sparse.csr_array | None) -> Floats:
    """Near the least Σ η with matrix @ (1 / η) ≤ 1, and with `drifts` near a flow.

    For multipliers μ and a potential v, the best rates are √(μ @ matrix / (1 + drifts @ v)).
    """
    multipliers = np.bincount(entry_rows(matrix.indptr), np.sqrt(matrix.data)) ** 2
    least = multipliers * (1e-12 if drifts is None else 1e-2)  # From far below, they would take long to come back.
    best = np.full(matrix.shape[1], np.inf)
    by_column = matrix.T.tocsr()
    costs = np.ones(matrix.shape[1])
    rates = costs * np.sqrt(by_column @ multipliers).mean()
    for step in range(_DUAL_STEPS):
        demands = by_column @ multipliers
        if drifts is None:
            rates = np.sqrt(demands)
        else:  # A floor that fades keeps the first steps away from the edges.
            floor = max(0.6**step, 1e-8) * rates.mean() ** 2
            rates, costs = _towards_a_flow(drifts, demands + floor, rates, costs)
        loads = matrix @ (1 / np.maximum(rates, 1e-300))
        change = loads**1.5 if drifts is None else loads.clip(0.3, 3)
        multipliers = np.maximum(multipliers * change, least)
        if step >= _DUAL_STEPS / 4 and not rates.sum() * loads.max() >= best.sum():
            best = rates * loads.max()
    return best


def _towards_a_flow(drifts: sparse.csr_array, demands: Floats, rates: Floats, costs: Floats) -> tuple[Floats, Floats]:
    """One Newton step on rates · costs = demands / rates and on the flow rows, which keeps both positive."""
    check_time()
    slopes = costs + demands / rates**2
    misses = demands / rates - rates * costs
    system = (drifts.T @ sparse.diags_array(rates / slopes) @ drifts).toarray()
    system[np.diag_indices(len(system))] *= 1 + 1e-12
    of_costs = drifts @ np.linalg.solve(system, drifts.T @ (rates + misses / slopes))
    of_rates = (misses - rates * of_costs) / slopes
    rates, costs = (old + new / max(1, -(new / old).min() / 0.9) for old, new in ((rates, of_rates), (costs, of_costs)))
    return rates, costs
