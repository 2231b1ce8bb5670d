"""The separator that lists all cycles, where moves are known and certain. Each query proves an upper bound.

A cycle with the total gap D is confusing once its rewards rise by D in all. For any t ≥ 0, that takes an information of

    at least  t·D − Σ max_u (t·u − η KL(r, r + u)),

with equality at the t whose lifts u sum to D.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import xlog1py, xlogy

from del_opt._support.arrays import Floats, Ints
from del_opt._support.budget import Budget
from del_opt._support.factors import solve_m_matrix
from del_opt.constants.engine.cutting_planes import VERTEX_SHARE, Separation, Separator
from del_opt.constants.engine.master import MasterLP, Upper
from del_opt.constants.engine.potentials import Ways, way_to
from del_opt.constants.proofs.forms import Enumeration
from del_opt.constants.separators.travel.one_potential import positive_centre
from del_opt.constants.separators.travel.policies import LiftedPolicy, cuts_of, lifted_policy
from del_opt.formulations.cycles import Cycles
from del_opt.formulations.network import Network
from del_opt.model.rewards.base import Form
from del_opt.model.validation import FLOAT64

_LOG_T_RANGE = 40.0  # above t = 1 / D
_BISECTIONS = 32


class CycleSeparator(Separator):
    most_rounds = 80

    def __init__(self, master: MasterLP, cycles: Cycles, ways: Ways) -> None:
        super().__init__(master)
        self.network = self.instance.network
        self.cycles = cycles
        self.ways = ways
        self.gaps = self.instance.least_gaps(np.zeros(self.network.n_nodes))
        self.prices = 2 / cycles.totals(self.gaps[cycles.columns])
        """For each cycle, the last t."""
        self._has_poles = _form_of(self.network).jump > 0
        self._centre = positive_centre(master)
        self._proves_nothing = False

    def query(self, budget: Budget) -> Floats:
        return VERTEX_SHARE * self.master.rates + (1 - VERTEX_SHARE) * self._centre

    def separate(self, query: Floats, budget: Budget) -> Iterator[Separation]:
        enough = 1.02 * min(self.master.least_information(query), 1e3)
        information = self._information(query, enough)
        least = min(information.min(initial=np.inf), 1e3)
        if not least > 0:
            self._proves_nothing = True
            return
        upper = Upper.of(self.instance, query / least, Enumeration())
        self._centre = (
            upper.rates if upper.value <= self.master.upper.value * (1 + 1e-9) else (query + self._centre) / 2
        )
        yield Separation(upper=upper)

        nearest = np.argsort(information, kind="stable")[: 30 + self.network.n_nodes]
        found = [
            self._lifted(number, query) for number in nearest[information[nearest] < enough] if not budget.is_spent
        ]
        yield Separation(cuts_of(self.network, [each for each in found if each is not None]))

    def is_done(self) -> bool:
        return self._proves_nothing

    def _information(self, rates: Floats, enough: float) -> Floats:
        """A lower estimate for each cycle, which is tight if it is below `enough`."""
        information = self._estimates(self.cycles, rates, self.prices)
        is_short = ~(information >= enough)
        short = self.cycles.only(is_short)
        shortfalls = short.totals(self.gaps[short.columns])
        low = -np.log(shortfalls) - _LOG_T_RANGE
        high = low + 2 * _LOG_T_RANGE
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            lifts, _ = _lifts(self.network, short.columns, short.spread(np.exp(middle)) / rates[short.columns])
            reaches = short.totals(lifts) >= shortfalls
            low = np.where(reaches, low, middle)
            high = np.where(reaches, middle, high)
        self.prices[is_short] = np.exp(low if self._has_poles else high)
        information[is_short] = self._estimates(short, rates, self.prices[is_short])
        return information

    def _estimates(self, cycles: Cycles, rates: Floats, prices: Floats) -> Floats:
        columns = cycles.columns
        lifts, divergences = _lifts(self.network, columns, cycles.spread(prices) / rates[columns])
        unmet = cycles.totals(self.gaps[columns] - lifts * (1 + 64 * FLOAT64))
        return cycles.totals(rates[columns] * divergences) + prices * unmet

    def _lifted(self, number: int, rates: Floats) -> LiftedPolicy | None:
        """The cycle's confusing MDP. The other nodes take the way to it, with no lift."""
        network = self.network
        start = self.cycles.lengths[:number].sum()
        columns = self.cycles.columns[start : start + self.cycles.lengths[number]]
        lifts, _ = _lifts(network, columns, self.prices[number] / rates[columns])
        # The greatest lift comes last, or the count that is nearest to its pole. It takes what is left over.
        is_free = network.question.laws.free_rewards[network.columns[columns]]
        last = (is_free / rates[columns] if self._has_poles else lifts).argmax()
        order = np.roll(np.arange(len(columns)), -1 - last)
        columns = columns[order]
        nodes = network.source[columns]
        gaps = network.gaps[columns]
        margin = 1e-12 * gaps.sum() + 4 * (network.gaps - self.gaps).max()
        potential = np.zeros(network.n_nodes)
        potential[nodes[1:]] = np.cumsum(gaps - lifts[order] + margin)[:-1]

        anchor = int(nodes[-1])
        way = self.ways.get(anchor) or way_to(network, anchor)
        if way is None:
            return None
        self.ways[anchor] = way
        policy = way[1].copy()
        policy[nodes] = columns
        others = np.setdiff1d(np.arange(network.n_nodes), nodes)
        if len(others):
            drifts = network.drifts[policy[others]]
            ahead = network.gaps[policy[others]] + drifts @ potential
            potential[others] = -solve_m_matrix(drifts[:, others], ahead + margin + 1e-12 * np.abs(way[0]).max())
        return lifted_policy(network, potential, policy, anchor)


def _form_of(network: Network) -> Form:
    form = network.question.laws.reward_form
    assert form is not None
    return form


def _lifts(network: Network, columns: Ints, slopes: Floats) -> tuple[Floats, Floats]:
    """The lift of each column's reward at which its KL has this slope, and that KL, rounded down."""
    mdp = network.question.mdp
    model = mdp.reward_model
    form = _form_of(network)
    slopes = slopes * network.question.laws.free_rewards[network.columns[columns]]
    means = mdp.rewards.ravel()[network.columns[columns]]
    if form.jump:
        is_past_pole = slopes * form.jump >= 1
        new_means = means / np.where(is_past_pole, 1, 1 - slopes * form.jump)
        divergences = model.divergence(means, new_means) * (1 - 512 * FLOAT64)
        return np.where(is_past_pole, np.inf, new_means - means), divergences
    if not form.sides:
        lifts = slopes * form.sigma**2
        return lifts, slopes * lifts / 2

    # The new chance q of winning solves (q − p) / (q (1 − q)) = a. These forms of the root keep its digits.
    wins = (means - model.low) / form.width
    misses = (model.high - means) / form.width
    a = slopes * form.width
    root = np.sqrt((1 - a) ** 2 + 4 * a * wins)
    with np.errstate(divide="ignore", invalid="ignore"):
        new_wins = np.where(a < 1, 2 * wins / (1 - a + root), (a - 1 + root) / (2 * a))
        new_misses = 2 * misses / (1 + a + root)
        of_wins = np.where(a * new_misses < 0.5, xlog1py(wins, -a * new_misses), xlogy(wins, wins / new_wins))
    of_misses = xlog1py(misses, a * new_wins)
    divergences = of_misses * (1 - 16 * FLOAT64) + np.where(wins > 0, of_wins, 0) * (1 + 16 * FLOAT64)
    return form.width * a * new_wins * new_misses, divergences
