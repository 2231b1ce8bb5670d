"""The rates that meet the flow rows: one that is positive everywhere, and the mending of a solver's answers."""

from contextlib import suppress
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from del_opt._support.arrays import Floats, Ints
from del_opt._support.cutoff import check_time
from del_opt._support.factors import solve_m_matrix
from del_opt.constants.engine.potentials import central, first_interior, for_needs
from del_opt.constants.engine.stopping import best_at_each_node
from del_opt.constants.engine.work import factors_cheaply
from del_opt.errors import SolverError
from del_opt.formulations.imbalance import cost_of_balancing
from del_opt.formulations.network import Network
from del_opt.planning.evaluation import adjoint

BALANCED = 1e-11  # of a node's outflow plus inflow
_NEGLIGIBLE = 1e-8


def positive_flow(network: Network) -> Floats | None:
    """A flow with a positive rate on every column; None if some node is too hard to reach for double precision."""
    rates = _wandering_flow(network)
    return _even_flow(network) if rates is None and factors_cheaply(network) else rates


def _even_flow(network: Network) -> Floats | None:
    """The flow with the least Σ η δ + Σ 1 / η. It takes longer, but shuns no node that some policy reaches easily."""
    start = first_interior(network)
    if start is None:
        return None
    with np.errstate(all="ignore"):
        rates, _, _ = for_needs(network, np.ones(len(network.columns)), start)
        balanced = _balanced(network, rates)
    return balanced if balanced is not None and (balanced > 1e-290).all() else None


def _balanced(network: Network, rates: Floats) -> Floats | None:
    drifts = network.drifts
    for _ in range(30):
        # The least relative change that balances every node, to first order.
        system = drifts.T @ sparse.diags_array(rates) @ drifts
        scales = sparse.diags_array(np.maximum(system.diagonal(), 1e-300) ** -0.5)
        scaled = scales @ system @ scales + 1e-14 * sparse.eye_array(network.n_nodes)
        changes = drifts @ (scales @ solve_m_matrix(scaled, scales @ (drifts.T @ rates)))
        rates = rates * np.exp(-changes.clip(-2, 2))
        if not np.isfinite(rates).all():
            return None
        if network.imbalance(rates) <= BALANCED:
            return rates
    return None


def _wandering_flow(network: Network) -> Floats | None:
    moving = network.leaving > 0
    if not moving.any():
        return np.ones(len(moving))
    anchors = np.unique(network.region, return_index=True)[1]
    shares = _wandering(network, anchors)
    by_node = sparse.csr_array((shares, (network.source, np.arange(len(shares)))), shape=network.exits.shape[::-1])
    system = (by_node @ network.drifts).T.tocsr()

    def flow_of(visits: Floats) -> Floats | None:
        rates = np.where(moving, shares * visits[network.source], 1.0)
        return rates if (rates > 1e-290).all() and network.imbalance(rates) <= BALANCED else None

    # An LU fills in on a large random graph, where iterations converge at once.
    if len(anchors) == 1 and not factors_cheaply(network):
        rates = flow_of(_visits_by_iteration(system))
        if rates is not None:
            return rates
    others = np.setdiff1d(np.arange(network.n_nodes), anchors)
    visits = np.ones(network.n_nodes)
    visits[others] = solve_m_matrix(system[others][:, others], -system[others][:, anchors].sum(axis=1))
    return flow_of(visits)


def balancing_cost(network: Network, rates: Floats, cost: float) -> float:
    """What rates of this `cost` owe for the last digits of their balance. A positive flow is sought only if needed."""
    owed = cost_of_balancing(network, rates)
    return owed if owed <= _NEGLIGIBLE * cost else min(owed, cost_of_balancing(network, rates, positive_flow(network)))


def _wandering(network: Network, anchors: Ints) -> Floats:
    """A random choice among the moving columns of each node, with no drift in the distance from home if it can.

    A policy that drifted either way would visit one end of a long chain exponentially seldom.
    """
    distances = csgraph.dijkstra(network.graph(), indices=anchors, unweighted=True, min_only=True)
    moving = network.leaving > 0
    gains = -(network.drifts @ distances)
    choices = np.maximum(np.bincount(network.source, moving, network.n_nodes), 1)
    even = np.bincount(network.source, gains, network.n_nodes) / choices

    against = best_at_each_node(network, np.where(moving, -gains * np.sign(even)[network.source], -np.inf))
    pull = gains[against]
    with np.errstate(divide="ignore", invalid="ignore"):
        evenness = np.where(pull * even < 0, pull / (pull - even), 0.0)
    evenness = np.where(pull == even, 1.0, np.maximum(evenness, 1 / (2 + distances.max())))
    evenness[(even == 0) | (against < 0)] = 1
    evenness[anchors] = 1

    shares = moving * (evenness / choices)[network.source]
    np.add.at(shares, against, 1 - evenness)
    return shares


def _visits_by_iteration(system: sparse.csr_array) -> Floats:
    leaving = system.diagonal()
    chain = (sparse.eye_array(len(leaving)) - sparse.diags_array(1 / leaving) @ system.T).tocsr()
    chain.eliminate_zeros()
    try:
        departures = np.abs(adjoint(chain, 1.0, np.zeros(len(leaving))))
    except SolverError:
        return np.zeros(len(leaving))
    for _ in range(60):  # These steps give the smallest entries their digits.
        check_time()
        departures = (departures + 3 * (chain.T @ departures)) / 4
    return departures / leaving


class Flows:
    """What every LP on one network shares. It is found on first use, since a lower bound may need none of it."""

    def __init__(self, network: Network) -> None:
        self.network = network

    @cached_property
    def _interior_points(self) -> tuple[Floats, Floats] | None:
        base = positive_flow(self.network)
        start = first_interior(self.network)
        if base is None or start is None:
            return None
        return base, central(self.network, start, self.network.question.mdp.reward_scale)

    @property
    def exist(self) -> bool:
        """Whether double precision can hold `base` and `interior`."""
        return self._interior_points is not None

    def require(self) -> tuple[Floats, Floats]:
        if self._interior_points is None:
            raise SolverError("some states are too hard to reach for double precision; method='partial' needs no flow")
        return self._interior_points

    @property
    def base(self) -> Floats:
        """A flow with a positive rate on every column."""
        return self.require()[0]

    @property
    def interior(self) -> Floats:
        """A potential under which every column has a positive gap."""
        return self.require()[1]

    @cached_property
    def prices(self) -> Floats:
        """A positive cost for each column, which sums to Σ η δ on any flow."""
        return self.network.gaps_under(self.interior)

    def balanced(self, rates: Floats) -> Floats:
        """A flow near `rates`, which a solver balanced only to its own tolerance."""
        network = self.network
        rates = np.maximum(rates, 0)
        if network.imbalance(rates) <= BALANCED:
            return rates
        moving_base = self.base * (network.leaving > 0)
        rates = rates + 1e-9 * moving_base * (self.prices @ rates) / (self.prices @ moving_base)
        balanced = _balanced(network, rates)
        if balanced is None:
            raise SolverError("the flow LP's answer could not be balanced")
        return balanced

    def near(self, rates: Floats | None) -> Floats | None:
        """A flow near the positive rates of another MDP's flow; None if there are none, or none is found."""
        if rates is None or not (rates > 0).all():
            return None
        with np.errstate(all="ignore"), suppress(SolverError):
            return _balanced(self.network, rates)
        return None

    def covering(self, weights: sparse.csr_array, rates: Floats) -> Floats:
        """The cheaper of two flows that meet every row: `rates` scaled up, or topped up with the base flow."""
        given = weights @ rates
        least = given.min(initial=1)
        topped_up = rates + self.base * ((1 - given) / (weights @ self.base)).max(initial=0)
        if least > 0 and self.prices @ rates / least <= self.prices @ topped_up:
            return rates / least
        return topped_up
