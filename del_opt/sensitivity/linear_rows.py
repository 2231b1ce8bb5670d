"""The partial derivatives of the LPs' rows: closed form, envelope and Pinsker."""

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, Ints, entry_rows
from del_opt._support.compiled import compiled
from del_opt.constants.result import RegretConstant
from del_opt.divergences.k_inf import Laws, Lifted, k_inf
from del_opt.formulations.relaxations import drags
from del_opt.sensitivity.partials import CLOSE, Partials, extremes, lipschitz_in

_TIGHT = 1e-7


def add_linear_rows(partials: Partials, result: RegretConstant) -> None:
    question = partials.question
    programme = result.programme
    rates = result.rates.ravel()[question.suboptimal]
    weights = programme.weights
    rows = entry_rows(weights.indptr)
    prices = result.row_duals[rows] * rates[weights.indices]
    terms = programme.lifted[rows][prices > 0], question.suboptimal[weights.indices][prices > 0], prices[prices > 0]
    (_add_pinsker if result.method == "pinsker" else _add_k_inf)(partials, *terms)
    if _is_degenerate(weights, programme.costs, rates, result.row_duals):
        partials.kinks.append("the LP is degenerate, so its rates or its duals may not be unique")


def _is_degenerate(weights: sparse.csr_array, costs: Floats, rates: Floats, duals: Floats) -> bool:
    tight_rows = weights @ rates <= 1 + _TIGHT
    tight_columns = weights.T @ duals >= costs * (1 - _TIGHT)
    return not tight_rows.sum() == tight_columns.sum() == np.count_nonzero(rates) == np.count_nonzero(duals)


def _add_pinsker(partials: Partials, lifted: Ints, dragged: Ints, prices: Floats) -> None:
    question = partials.question
    lipschitz = lipschitz_in(partials.question)
    height = question.plan.span + question.mdp.reward_model.unit
    of_rewards = of_transitions = np.zeros(len(lifted))
    if lipschitz is not None:
        separations = partials.separations(lipschitz, lifted, dragged)
        of_rewards, of_transitions = np.array(list(lipschitz.constants.values())) @ separations.T
        own_constants = separations @ [lipschitz.L_reward is not None, lipschitz.L_reward_action is not None] > 0
        if (own_constants & np.isclose(of_rewards, of_transitions, rtol=CLOSE, atol=0)).any():
            partials.kinks.append("F_lip takes the larger of the rewards' and the transitions' ℓ, and they are equal")
    gaps = question.gaps[lifted]
    slopes = prices * (gaps / height - 2 * np.maximum(of_rewards, of_transitions))
    np.add.at(partials.of_gaps, lifted, -slopes / height)
    partials.add_span(float(slopes @ gaps) / height**2)
    larger = of_rewards > of_transitions
    partials.add_distances(lifted, dragged, 2 * slopes * larger, 2 * slopes * ~larger)


def _add_k_inf(partials: Partials, lifted: Ints, dragged: Ints, prices: Floats) -> None:
    """Each term is K_inf(dragged; the target of lifted − drag)."""
    question = partials.question
    mdp = question.mdp
    bias = question.plan.heights
    span = question.plan.span
    laws = question.laws
    distances = question.structure.distances(*mdp.available.shape)
    unit = mdp.reward_model.unit
    if distances is None:
        found = question.own_lifts_of(lifted)
    else:
        lifts = bias[lifted // mdp.n_actions] - bias[dragged // mdp.n_actions] + question.gaps[dragged]
        found = k_inf(laws, bias, dragged, lifts - drags(distances, span, unit)[lifted, dragged])
    pushes = prices * found.multiplier
    partials.add_targets(lifted, -pushes)
    if distances is not None:
        partials.add_span(float(pushes @ distances.transitions[lifted, dragged]) / 2)
        partials.add_distances(lifted, dragged, unit * pushes, span / 2 * pushes)
    np.add.at(partials.of_rewards, dragged, -prices * _reward_slopes(laws, dragged, found))
    layout = (partials.indptr, partials.indices, partials.chances)
    sums = (partials.of_entries, partials.of_bias)
    outside = _add_rows(
        *layout, *sums, bias.copy(), dragged, prices, found.multiplier, found.floor, laws.moves, laws.keeps_support
    )
    top = extremes(bias)[0]
    partials.of_bias[top] += outside / top.sum()
    partials.uses_top |= bool(outside)


def _reward_slopes(laws: Laws, pairs: Ints, found: Lifted) -> Floats:
    """∂K_inf/∂r at a fixed target. For a coin with the floor t, it is log(t / (t + λ·width)) / width."""
    if not laws.width:
        return -found.multiplier
    wins = (laws.means[pairs] - laws.low) / laws.width
    steps = found.multiplier * laws.width
    with np.errstate(divide="ignore", invalid="ignore"):
        floors = np.where(wins > 0, wins / (wins + found.reward_lift / laws.width), np.maximum(1 - steps, 0))
        return -np.log1p(steps / floors) / laws.width


@compiled(error_model="numpy")
def _add_rows(
    indptr: Ints,
    indices: Ints,
    chances: Floats,
    of_entries: Floats,
    of_bias: Floats,
    bias: Floats,
    pairs: Ints,
    prices: Floats,
    multipliers: Floats,
    floors: Floats,
    moves: bool,
    keeps_support: bool,
) -> float:
    """∂K_inf/∂p(y) = log(t + λ d(y)) and ∂K_inf/∂h = −λ q. Returns the part of the latter outside p's support."""
    outside = 0.0
    highest = bias.max()
    for term, pair in enumerate(pairs):
        start = indptr[pair]
        stop = indptr[pair + 1]
        price = prices[term]
        multiplier = multipliers[term]
        top = bias[indices[start:stop][chances[start:stop] > 0]].max() if keeps_support else highest
        left = 1.0
        for entry in range(start, stop):
            state = indices[entry]
            tilted = chances[entry]
            if not moves:
                of_entries[entry] += price * multiplier * bias[state]
            elif keeps_support and tilted == 0:
                of_entries[entry] = np.nan
            else:
                ratio = floors[term] + multiplier * (top - bias[state])
                of_entries[entry] -= price * np.log(ratio)
                tilted = tilted / ratio if tilted > 0 else 0.0
            of_bias[state] += price * multiplier * tilted
            left -= tilted
        if moves and floors[term] == 0:
            outside += price * multiplier * left
    return outside
