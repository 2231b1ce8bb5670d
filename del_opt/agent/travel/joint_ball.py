"""Whether the samples rule out an excursion: the row Σ N KL ≥ γ_t of the lower bound, which its pairs meet together.

The best that it can be is

    max Σ_i uses(i) u′(i; w)   subject to   Σ_i N(i) KL(i) / γ_t(i) ≤ 1.

One price λ solves this: each pair is tilted by the multiplier λ uses(i) γ_t(i). If the excursion then passes its level,
that MDP is confusing and not yet ruled out, and N KL is the pair's *radius* in it.
"""

import math
from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Floats, Ints
from del_opt._support.compiled import compiled, inner
from del_opt.agent.estimation.counts import SHORT_RUN, Statistics
from del_opt.agent.estimation.known_entries import KnownEntries
from del_opt.agent.travel.confidence import Confidence
from del_opt.agent.travel.excursions import Excursions
from del_opt.agent.travel.optimistic_laws import Row, tilted_value
from del_opt.agent.travel.policy_iteration import find_best_successors

_ACCURACY = 0.02  # of the evidence
_NEGLIGIBLE = 0.002  # A pair with less than this share of it keeps its present value for the rest of the round.
_MOST_STEPS = 40


class Evidence(NamedTuple):
    """The samples, and how much they must show. Arrays are flat over pairs."""

    stats: Statistics
    known: KnownEntries
    confidence: Confidence
    thresholds: Floats
    """γ_t."""
    classes: Ints
    """Pairs of one class have one law and the same samples, so these count once."""
    row: Row


@compiled(light=SHORT_RUN, error_model="numpy")
def find_radii(evidence: Evidence, excursions: Excursions) -> None:
    """Fill in the excursions' `radii`, which are 0 for an excursion that is ruled out."""
    n_states, n_actions = evidence.stats.counts.shape
    best_successors = np.empty((n_states * n_actions, 2), np.int64)
    values = np.zeros(n_states)
    shares = np.zeros(n_states)
    for number in range(len(excursions.levels)):
        find_best_successors(evidence.stats, evidence.known, excursions.potentials[number], best_successors)
        is_open = _passes_level(evidence, excursions, number, best_successors, values, shares)
        for state in range(n_states):
            if is_open and excursions.uses[number, state] > 0 and shares[state] > _NEGLIGIBLE:
                pair = state * n_actions + excursions.actions[number, state]
                excursions.radii[number, state] = shares[state] * evidence.thresholds[pair]
            else:
                excursions.levels[number] -= excursions.uses[number, state] * values[state]
                excursions.uses[number, state] = excursions.radii[number, state] = 0.0


@inner(allocates=True)
def _passes_level(
    evidence: Evidence, excursions: Excursions, number: int, best_successors: Ints, values: Floats, shares: Floats
) -> bool:
    """If the excursion does, `values` has each pair's u′, and `shares` has its N KL / γ_t."""
    stats, known, confidence, thresholds, classes, row = evidence
    n_states, n_actions = stats.counts.shape
    uses = excursions.uses[number]
    potential = excursions.potentials[number]
    uses_of_classes = np.zeros(len(classes))
    for state in range(n_states):
        uses_of_classes[classes[state * n_actions + excursions.actions[number, state]]] += uses[state]

    # Newton's method in log λ, between prices that are known to be too low and too high.
    price = 10.0
    too_low = 0.0
    too_high = np.inf
    for _ in range(_MOST_STEPS):
        total = spent = slope = 0.0
        for state in range(n_states):
            if uses[state] > 0:
                pair = state * n_actions + excursions.actions[number, state]
                of_class = uses_of_classes[classes[pair]]
                multiplier = price * of_class * thresholds[pair]
                top = best_successors[pair, 0]
                values[state], cost, growth = tilted_value(
                    stats, known, confidence, potential, top, pair, multiplier, row
                )
                shares[state] = cost / thresholds[pair]
                total += uses[state] * values[state]
                spent += uses[state] / of_class * shares[state]
                slope += uses[state] / of_class * growth / thresholds[pair]
        if total + (1 - spent) / price <= excursions.levels[number]:  # By duality, no price gives more than this.
            return False
        if abs(spent - 1) <= _ACCURACY:
            return True
        if spent < 1:
            too_low = price
        else:
            too_high = price
        price *= math.exp(min(max((1 - spent) / max(slope, 1e-300), -3.0), 3.0))
        if not too_low < price < too_high:
            price = math.sqrt(too_low * too_high)
    return spent > 0
