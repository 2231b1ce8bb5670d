"""The partial derivatives of the LPs' rows: closed form, envelope and Pinsker."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Bools, Floats, Ints, entry_rows
from del_opt._support.compiled import compiled
from del_opt.constants.result import RegretConstant
from del_opt.divergences.k_inf import Lifted, k_inf
from del_opt.formulations.envelope import value_distances
from del_opt.sensitivity.partials import CLOSE, Partials, extremes, lipschitz_in
from del_opt.structures.base import Distances
from del_opt.structures.scope import Scope

_TIGHT = 1e-7


class _Terms(NamedTuple):
    """The weights of the LP that count: those of an explored pair in a row that binds."""

    lifted: Ints
    neighbours: Ints
    prices: Floats
    """The row's dual times the pair's rate."""


def add_kl_rows(partials: Partials, result: RegretConstant, tol: float) -> None:
    _add_k_inf(partials, *_terms(partials, result))
    _mark_raised_ceilings(partials)


def add_pinsker_rows(partials: Partials, result: RegretConstant, tol: float) -> None:
    _add_pinsker(partials, *_terms(partials, result))


def _mark_raised_ceilings(partials: Partials) -> None:
    """A new move above all that the structure allowed can give a pair its first confusing model, so K may jump."""
    question = partials.question
    if not question.laws.freedom.transitions:
        return
    bias = question.targets.bias
    owners = entry_rows(partials.indptr)
    is_higher = bias[partials.indices] > question.laws.tops(bias)[owners]
    partials.of_entries[is_higher & (partials.chances == 0) & np.isin(owners, question.liftable)] = np.nan


def _terms(partials: Partials, result: RegretConstant) -> _Terms:
    programme = result.programme
    weights = programme.weights
    rates = result.rates.ravel()[programme.columns]
    if _is_degenerate(weights, programme.costs, rates, result.row_duals):
        partials.kinks.append("the LP is degenerate, so its rates or its duals may not be unique")
    rows = entry_rows(weights.indptr)
    prices = result.row_duals[rows] * rates[weights.indices]
    counts = prices > 0
    return _Terms(programme.lifted[rows[counts]], programme.columns[weights.indices[counts]], prices[counts])


def _is_degenerate(weights: sparse.csr_array, costs: Floats, rates: Floats, duals: Floats) -> bool:
    tight_rows = weights @ rates <= 1 + _TIGHT
    tight_columns = weights.T @ duals >= costs * (1 - _TIGHT)
    return not tight_rows.sum() == tight_columns.sum() == np.count_nonzero(rates) == np.count_nonzero(duals)


def _add_pinsker(partials: Partials, lifted: Ints, neighbours: Ints, prices: Floats) -> None:
    """Each term is [δ(lifted) / (H + 1) − 2 ℓ]² / 2."""
    question = partials.question
    lipschitz = lipschitz_in(partials.question)
    height = question.plan.span + question.mdp.reward_model.unit
    of_rewards = of_transitions = np.zeros(len(lifted))
    if lipschitz is not None:
        separations = partials.separations(lipschitz, lifted, neighbours)
        of_rewards, of_transitions = np.array(list(lipschitz.constants.values())) @ separations.T
        own_constants = separations @ [lipschitz.L_reward is not None, lipschitz.L_reward_action is not None] > 0
        if (own_constants & np.isclose(of_rewards, of_transitions, rtol=CLOSE, atol=0)).any():
            partials.kinks.append("F_lip takes the larger of the rewards' and the transitions' ℓ, and they are equal")
    gaps = question.gaps[lifted]
    slopes = prices * (gaps / height - 2 * np.maximum(of_rewards, of_transitions))
    np.add.at(partials.of_gaps, lifted, -slopes / height)
    partials.add_span(float(slopes @ gaps) / height**2)
    larger = of_rewards > of_transitions
    partials.add_distances(lifted, neighbours, 2 * slopes * larger, 2 * slopes * ~larger)


def _add_k_inf(partials: Partials, lifted: Ints, neighbours: Ints, prices: Floats) -> None:
    """Each term is K_inf(neighbour; the target of lifted − d)."""
    targets = partials.question.targets
    laws = targets.laws
    distances = partials.question.distances()
    if distances is None:
        found = targets.own_lifts_of(lifted)
    else:
        apart = Distances(distances.rewards[lifted, neighbours], distances.transitions[lifted, neighbours])
        lifts = (
            targets.levels[lifted]
            - targets.levels[neighbours]
            + targets.gaps[neighbours]
            - value_distances(targets, apart)
        )
        found = k_inf(laws, targets.bias, neighbours, lifts)

    # Through the level that each pair must reach, in which K_inf has the slope λ.
    pushes = prices * found.multiplier
    partials.add_targets(lifted, -pushes)
    if distances is not None:
        partials.add_span(float(pushes @ apart.transitions) / 2)
        partials.add_distances(lifted, neighbours, laws.reward_model.unit * pushes, targets.span / 2 * pushes)

    outside = add_own_laws(partials, targets.bias, neighbours, prices, found)
    top, _ = extremes(targets.bias)
    partials.of_bias[top] += outside / top.sum()
    partials.uses_top |= bool(outside)


def add_own_laws(partials: Partials, bias: Floats, pairs: Ints, prices: Floats, found: Lifted) -> float:
    """−Σ prices·K_inf, with the targets held. It returns the slope in the greatest bias, for the caller to place."""
    laws = partials.question.laws

    # Through the pair's own reward, which only lifts it if it is known.
    slopes = -found.multiplier
    if laws.freedom.rewards:
        if_free = laws.reward_model.k_inf_slope(laws.means[pairs], found.reward_lift, found.multiplier)
        slopes = np.where(laws.free_rewards[pairs], if_free, slopes)
    np.add.at(partials.of_rewards, pairs, -prices * slopes)

    # Through its row, and the bias.
    free = partials.chances > 0 if not laws.freedom.support else np.ones(len(partials.chances), dtype=bool)
    if laws.scope is not None:
        has_mass = np.bincount(entry_rows(laws.rows.indptr), laws.free_chances(), len(laws.means)) > 0
        owners = entry_rows(partials.indptr)
        free &= laws.scope.holds(owners, partials.indices) & has_mass[owners]
    tops = np.nan_to_num(laws.tops(bias)[pairs], neginf=0)
    outside = _add_rows(
        partials.indptr, partials.indices, partials.chances, free, partials.of_entries, partials.of_bias,
        bias.copy(), pairs, tops, prices, found.multiplier, found.floor, laws.freedom.transitions,
    )  # fmt: skip
    if laws.scope is None:
        return float(outside.sum())
    _add_set_tops(partials, laws.scope, bias, pairs, outside)
    return 0.0


def _add_set_tops(partials: Partials, scope: Scope, bias: Floats, pairs: Ints, slopes: Floats) -> None:
    """Through the greatest bias in the set of each of `pairs`."""
    by_set = np.bincount(scope.set_of[pairs], slopes)
    for number in np.flatnonzero(by_set).tolist():
        states = scope.sets.indices[scope.sets.indptr[number] : scope.sets.indptr[number + 1]]
        top = states[extremes(bias[states])[0]]
        partials.of_bias[top] += by_set[number] / len(top)
        if len(top) > 1:
            names = partials.question.mdp.state_names(top)
            partials.kinks.append(f"the states {names} tie for the greatest bias that a new move can reach")


@compiled(error_model="numpy")
def _add_rows(
    indptr: Ints,
    indices: Ints,
    chances: Floats,
    free: Bools,
    of_entries: Floats,
    of_bias: Floats,
    bias: Floats,
    pairs: Ints,
    tops: Floats,
    prices: Floats,
    multipliers: Floats,
    floors: Floats,
    moves: bool,
) -> Floats:
    """∂K_inf/∂p(y) = log(t + λ d(y)), or t + λ d(y) − 1 if p(y) is known, and ∂K_inf/∂h = −λ q.

    It returns each term's part of the latter that lies outside p's support.
    """
    outside = np.zeros(len(pairs))
    for term, pair in enumerate(pairs):
        price = prices[term]
        multiplier = multipliers[term]
        left = 1.0
        for entry in range(indptr[pair], indptr[pair + 1]):
            state = indices[entry]
            tilted = chances[entry]
            ratio = floors[term] + multiplier * (tops[term] - bias[state])
            if not moves:
                of_entries[entry] += price * multiplier * bias[state]
            elif not free[entry]:
                of_entries[entry] -= price * (ratio - 1) if tilted > 0 else np.nan
            else:
                of_entries[entry] -= price * np.log(ratio)
                tilted = tilted / ratio if tilted > 0 else 0.0
            of_bias[state] += price * multiplier * tilted
            left -= tilted
        if moves and floors[term] == 0:
            outside[term] = price * multiplier * left
    return outside
