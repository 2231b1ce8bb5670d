"""The search for the tight constant under factored dynamics.

The lower end comes from a local search over routes. The upper end is the best of those that need no tables, and of
flows that cover every single lift under one potential.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, totals_by
from del_opt._support.budget import Budget
from del_opt._support.factors import solve_m_matrix
from del_opt.constants.bracket import Bracket
from del_opt.constants.claims import Status
from del_opt.constants.engine.cutting_planes import cutting_planes
from del_opt.constants.engine.master import MasterLP, Upper
from del_opt.constants.engine.potentials import gapless_way_to
from del_opt.constants.engine.search import Options, for_upper_bound
from del_opt.constants.engine.work import MOST_DENSE_NODES
from del_opt.constants.proofs.forms import OnePotential
from del_opt.constants.separators.tables.batches import TableLifts
from del_opt.constants.separators.tables.changes import cuts_of
from del_opt.constants.separators.tables.policies import TableDescent
from del_opt.constants.separators.tables.separator import TableSeparator, own_budget
from del_opt.constants.separators.travel.split_search import SplitSearch
from del_opt.formulations.network import Network
from del_opt.formulations.question import Question
from del_opt.formulations.stages import has_shared_stages

_ROUGH = 0.01  # the accuracy to which potentials are compared
_MOST_POTENTIALS = 12
_MOST_SWEEPS = 60


def search_tables(without_flows: Callable[[Question, Options], Bracket], master: MasterLP, budget: Budget) -> bool:
    instance = master.instance
    network = instance.network
    question = instance.question
    if not len(network.columns):
        master.offer_upper(Upper.of(instance, np.zeros(0), OnePotential(np.zeros(network.n_nodes))))
        return False
    instance.flows.require()
    if not budget.has_deadline:
        budget = own_budget(question, replace(budget, allowed=np.inf))

    _add_home_lifts(without_flows, master, budget.part(0.2))
    descending = budget.part(0.5)
    if network.n_nodes <= MOST_DENSE_NODES:
        cutting_planes(TableDescent(master), descending)
    could_go_on = descending.is_spent
    if network.homes.n_regions == 1:  # What one region shows of a row is not known in another.
        if not master.cuts:
            _try_for_zero(master, budget.part(0.3))
        _cover_single_lifts(master, budget.part(0.6))
    if master.is_closed:
        return False
    with for_upper_bound(master) as larger:
        if has_shared_stages(question.structure) and question.laws.reward_form is not None:
            from del_opt.constants.separators.stages.search import StageSearch

            return StageSearch(larger, budget).run() or could_go_on
        return SplitSearch(larger, budget).run() or could_go_on
    return could_go_on


def _add_home_lifts(without_flows: Callable[[Question, Options], Bracket], master: MasterLP, budget: Budget) -> None:
    """The confusing MDPs behind the partial bound. They keep every pair with no gap, and so the way home."""
    network = master.instance.network
    question = network.question
    if not len(question.liftable):
        return
    found = without_flows(question.within_reach, Options(master.tol, master.instance.backend, budget))
    if found.status is Status.INTERRUPTED:
        raise KeyboardInterrupt
    home = network.node[question.plan.recurrent.argmax()]
    way = gapless_way_to(network, home)
    lifts = []
    for changes in found.findings:
        way[home] = np.searchsorted(network.columns, changes.lifted)
        lifts.append(replace(changes, policy=network.actions_of(way)))
    cuts = cuts_of(master.instance, lifts)
    master.add(cuts.at(np.flatnonzero(np.diff(cuts.rows.indptr))), for_good=True)
    master.solve()


def _try_for_zero(master: MasterLP, budget: Budget) -> None:
    """Value iteration on the most optimistic tables, for a potential under which no column can pass its target."""
    network = master.instance.network
    question = network.question
    potential = master.instance.flows.interior.copy()
    slack = 1e-3 * network.gaps_under(potential).min()
    for _ in range(_MOST_SWEEPS):
        if budget.is_spent:
            return
        budget.spend(3e3 + 0.05 * question.mdp.kernel.nnz)
        rooms = TableLifts(network.question_under(potential), network.columns).rooms()
        if not np.isfinite(rooms).all():
            return
        if rooms.max() < 0 and network.is_interior(potential):
            master.offer_upper(Upper.of(master.instance, np.zeros(len(rooms)), OnePotential(potential)))
            return
        rises = np.zeros(network.n_nodes)
        np.maximum.at(rises, network.source, np.where(rooms > -slack / 2, rooms + slack, 0))
        potential += rises


def _cover_single_lifts(master: MasterLP, budget: Budget) -> None:
    """Under one potential after another. Each widens the gaps of the lifts that have cost the most so far."""
    network = master.instance.network
    potential = best = master.instance.flows.interior
    least = np.inf
    weights = np.zeros(len(network.columns))
    trying = budget.part(0.6)
    for _ in range(_MOST_POTENTIALS):
        if master.is_closed:
            return
        larger = _covered(master, potential, max(master.tol, _ROUGH), trying)
        if larger.incumbent.value < least:
            best = potential
            least = larger.incumbent.value
        if trying.is_spent or not larger.lower.value:
            break
        # The cost of a lift is about inverse to the square of its gap.
        lifted = np.searchsorted(network.columns, larger.lower.cuts.lifted)
        costs = totals_by(lifted, larger.lower.duals.weights, len(weights)) / larger.lower.value
        weights = 0.7 * weights + (costs + 0.02 / len(costs)) * np.square(network.gaps_under(potential))
        potential = _widening(network, potential, weights)
        if not network.is_interior(potential):
            break
    if master.tol < _ROUGH and not master.is_closed and least < master.lower.value * (1 + 3 * _ROUGH):
        _covered(master, best, master.tol / 2, budget)


def _covered(master: MasterLP, potential: Floats, tol: float, budget: Budget) -> MasterLP:
    instance = master.instance
    question = instance.network.question_under(potential)
    with for_upper_bound(master, tol) as larger:
        cutting_planes(TableSeparator(larger, question, instance.flows.base, OnePotential(potential)), budget)
    return larger


def _widening(network: Network, potential: Floats, weights: Floats) -> Floats:
    """A Newton step on Σ weights / gaps², which no gap loses more than half by."""
    gaps = network.gaps_under(potential)
    bends = network.drifts.T @ sparse.diags_array(6 * weights / gaps**4) @ network.drifts
    scales = sparse.diags_array(np.maximum(bends.diagonal(), 1e-300) ** -0.5)
    system = scales @ bends @ scales + 1e-9 * sparse.eye_array(network.n_nodes)
    step = scales @ solve_m_matrix(system, scales @ (network.drifts.T @ (2 * weights / gaps**3)))
    step -= step[0]
    return potential + step / max(1.0, (-2 * (network.drifts @ step) / gaps).max())
