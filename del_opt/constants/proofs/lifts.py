"""Whether rates give f_j(η) ≥ 1 against each single lift, where f_j is the least Σ η KL with which j passes its target.

Each estimate below is at most f_j, so a pair is settled by the first that reaches 1. These need no multipliers:

    Result 5:   f_j ≥ η(j's class) K_inf(j; τ(j)),   and f_j = ∞ if the class holds an optimal pair
    Result 6:   f_j ≥ Σ_i η(i) K_inf(i; τ(j) − D(i, j)),   with D = ℓ_r + (H/2) ℓ_p
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Floats, Ints, totals_by
from del_opt.constants.proofs.half_spaces import by_half_spaces
from del_opt.constants.proofs.members import by_members
from del_opt.constants.proofs.multipliers import Multipliers
from del_opt.constants.proofs.network import Network
from del_opt.constants.proofs.planes import by_parameters
from del_opt.constants.proofs.setting import Setting
from del_opt.constants.proofs.table_trees import by_tables
from del_opt.divergences.quadrature import many_k_inf
from del_opt.episodic.factored_structure import is_solved_in_tables
from del_opt.structures.in_parameters import is_in_parameters
from del_opt.structures.lipschitz_nearby import DistanceRows

_BLOCK = 200_000  # entries that are worked on at once


class Lifts(NamedTuple):
    """The pairs that are not yet settled, and the information that each is shown to get."""

    setting: Setting
    rates: Floats
    """Flat over all pairs."""
    needed: float
    pairs: Ints
    shown: Floats

    def after(self, estimates: Floats) -> "Lifts":
        shown = np.fmax(self.shown, estimates)
        is_short = ~(shown >= self.needed)
        return self._replace(pairs=self.pairs[is_short], shown=shown[is_short])


def lifts_of(network: Network, rates: Floats, potential: Floats | None, tol: float) -> Lifts:
    """Those that need multipliers, given the columns' rates."""
    setting = network.setting if potential is None else network.setting_under(potential)
    structure = setting.structure
    if not (structure.splits or is_in_parameters(structure, setting.mdp)):
        rates = _with_floor(network, rates, tol / 100)
    lifts = Lifts(setting, network.flat(rates), 1 - tol, setting.liftable, np.zeros(len(setting.liftable)))
    for estimate in (_by_own_class, _by_distances, by_members)[: 1 if structure.splits else None]:
        if len(lifts.pairs):
            lifts = lifts.after(estimate(setting, lifts.rates, lifts.pairs))
    return lifts


def unsettled(lifts: Lifts, multipliers: Multipliers) -> Lifts:
    estimates = []
    if multipliers.parameters is not None:
        estimates.append(partial(by_parameters, proof=multipliers.parameters))
    if is_solved_in_tables(lifts.setting.structure, lifts.setting.mdp):
        estimates.append(partial(by_tables, proof=multipliers.tables))
    if multipliers.rows or multipliers.edges:
        estimates.append(partial(by_half_spaces, multipliers=multipliers))
    for estimate in estimates:
        if len(lifts.pairs):
            lifts = lifts.after(estimate(lifts.setting, lifts.rates, lifts.pairs))
    return lifts


def lift_flaws(lifts: Lifts, multipliers: Multipliers) -> Iterator[str]:
    short = unsettled(lifts, multipliers)
    for pair, shown in zip(short.pairs.tolist(), short.shown.tolist(), strict=True):
        name = lifts.setting.mdp.pair_name(pair)
        yield f"against lifting {name}, the rates are shown to give {shown:.9g} where 1 is needed"


def _with_floor(network: Network, rates: Floats, share: float) -> Floats:
    """A pair of rate 0 would move for free. Those that need no trip are raised, at this share of the cost in all."""
    is_raised = (np.diff(network.exits.indptr) == 0) & (network.gaps > 0)
    each = share * (rates @ network.gaps) / max(len(rates), 1)
    return np.maximum(rates, np.divide(each, network.gaps, out=np.zeros(len(rates)), where=is_raised))


def _by_own_class(setting: Setting, rates: Floats, pairs: Ints) -> Floats:
    costs = setting.cheapest_lifts(pairs).cost
    if setting.classes is not None:
        classes = np.unique(setting.classes, return_inverse=True)[1]
        rates = totals_by(classes, rates)[classes]
        costs = np.where(np.isin(classes[pairs], classes[setting.gaps == 0]), np.inf, costs)
    return _information(rates[pairs], costs)


def _by_distances(setting: Setting, rates: Floats, pairs: Ints) -> Floats:
    distances = DistanceRows(setting.structure, *setting.mdp.available.shape)
    if not distances.has_any:
        return np.zeros(len(pairs))
    rounding = setting.rounding
    owners, neighbours, beyond = _neighbours(setting, distances, pairs)
    costs = np.full(len(owners), np.inf)  # An optimal pair may not move at all.
    movable = np.flatnonzero(setting.gaps[neighbours] > 0)
    movable = movable[np.argsort(neighbours[movable], kind="stable")]
    for block in np.array_split(movable, 1 + len(movable) // _BLOCK):
        others = neighbours[block]
        lifts = setting.least_gaps[others] + beyond[block]
        rooms = rounding.rooms[others] + rounding.target_errors[others] - beyond[block]
        costs[block] = many_k_inf(setting.laws, setting.plan.heights, others, lifts, rounding.tolerances[others], rooms)
    own = _information(rates[pairs], setting.cheapest_lifts(pairs).cost)
    return own + totals_by(owners, _information(rates[neighbours], costs), len(pairs))


def _neighbours(setting: Setting, distances: DistanceRows, pairs: Ints) -> tuple[Ints, Ints, Floats]:
    """Each place in `pairs`, another pair that must rise with it, and how far beyond its own target that one ends."""
    rounding = setting.rounding
    targets = np.repeat(setting.plan.heights, setting.mdp.n_actions)
    gaps = np.where(np.isfinite(setting.gaps), setting.least_gaps, -np.inf)
    found = []
    for block in np.array_split(np.arange(len(pairs)), min(len(pairs), 1 + len(pairs) * len(gaps) // _BLOCK)):
        lifted = pairs[block, None]
        limits = distances(pairs[block])
        apart = setting.mdp.reward_model.unit * limits.rewards + setting.plan.span / 2 * limits.transitions
        beyond = (targets[lifted] - targets) - apart - rounding.target_errors[lifted] * (gaps > 0)
        must_rise = beyond + gaps > np.maximum(rounding.tolerances[lifted], rounding.of_values)
        places, neighbours = np.nonzero(must_rise & (lifted != np.arange(len(gaps))))
        found.append((block[places], neighbours, beyond[places, neighbours]))
    owners, neighbours, beyond = map(np.concatenate, zip(*found, strict=True))
    return owners, neighbours, beyond


def _information(rates: Floats, costs: Floats) -> Floats:
    """A law at an infinite KL is no alternative, even at a rate of 0."""
    return np.multiply(rates, costs, out=np.full(len(costs), np.inf), where=costs != np.inf)
