"""The envelope F_env, whose rows are lower estimates of the true ones in any structure.

Within Φ, u differs between two pairs by at most their distance d = ℓ_r + (H/2) ℓ_p. Lifting j therefore lifts every i
too:

    Σ_i η(i) K_inf(i; target_j − d(i, j)) ≥ 1   for each pair j that can be lifted.

Matrices have a row for each lifted pair j and a column for each neighbour i.
"""

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, Ints
from del_opt._support.budget import UNLIMITED, Budget, in_blocks
from del_opt.divergences.k_inf import k_inf
from del_opt.divergences.quadrature import many_k_inf
from del_opt.formulations.programme import LinearProgramme
from del_opt.formulations.question import Question
from del_opt.formulations.targets import Targets
from del_opt.structures.base import Distances
from del_opt.structures.lipschitz_nearby import DistanceRows

_KNOTS = 16
_BLOCK = 200_000  # entries that are worked on at once


def value_distances(targets: Targets, distances: Distances) -> Floats:
    """ℓ_r + (H/2) ℓ_p, in units of reward."""
    return targets.laws.reward_model.unit * distances.rewards + targets.span / 2 * distances.transitions


def overshoots(targets: Targets, distances: Distances | None, lifted: Ints, neighbours: Ints) -> Floats:
    """How far above its own target each pair is lifted. With no distances, a pair lifts only itself."""
    if distances is None:
        distance = np.where(lifted[:, None] == neighbours, 0, np.inf)
    else:
        of_rewards = distances.rewards[lifted][:, neighbours]
        of_transitions = distances.transitions[lifted][:, neighbours]
        distance = value_distances(targets, Distances(of_rewards, of_transitions))
    return (targets.levels[lifted, None] - targets.levels[neighbours]) - distance


def envelope_weights(
    targets: Targets, distances: Distances | None, lifted: Ints, neighbours: Ints, *, by_tangents: bool = False
) -> Floats:
    """K_inf(i; target_j − d(i, j)).

    With `by_tangents`, a pair that is in many rows gets a lower estimate of its weights from a few of them.
    """
    rounding = targets.rounding
    own = lifted[:, None] == neighbours
    above, lifts = _lifts(targets, lifted[:, None], neighbours, overshoots(targets, distances, lifted, neighbours))

    weights = np.zeros(lifts.shape)
    unsolved = lifts > 0
    if by_tangents and len(lifted) > 2 * _KNOTS:
        crowded = np.flatnonzero(np.count_nonzero(unsolved, axis=0) > 2 * _KNOTS)
        weights[:, crowded] = _tangent_weights(targets, lifts[:, crowded], neighbours[crowded])
        # Past a ceiling there is no tangent. A pair's own weight decides its row, so it is exact too.
        unsolved[:, crowded] = own[:, crowded] | ~np.isfinite(weights[:, crowded])

    columns, rows = np.nonzero(unsolved.T)  # pair by pair
    pairs = neighbours[columns]
    rooms: Floats | float = np.nan
    if rounding.penalised.any():
        rooms = rounding.rooms[pairs] + rounding.target_errors[pairs] - above[rows, columns]
    found = k_inf(targets.laws, targets.bias, pairs, lifts[rows, columns], rounding.tolerances[pairs], rooms)
    weights[rows, columns] = found.cost
    return weights


def envelope_rows(question: Question, budget: Budget = UNLIMITED) -> tuple[Ints, sparse.csr_array]:
    """The pairs for which the envelope cannot rule out a confusing MDP, and their rows on the suboptimal pairs.

    Weights that there was no time for are 0, so the rows are still lower estimates. Each has its own pair's weight.
    """
    targets = question.targets
    n_pairs = len(targets.gaps)
    own_weights = targets.own_lifts.cost
    possible = np.zeros(n_pairs, dtype=bool)
    possible[targets.liftable] = np.isfinite(own_weights)
    lifted, neighbours, above = _neighbour_pairs(question, np.flatnonzero(possible), budget)

    # A confusing MDP keeps the optimal pairs as they are, and every KL finite.
    pinned = targets.gaps[neighbours] == 0
    possible[lifted[pinned & (above > _unnoticed(targets, lifted, neighbours))]] = False
    above, lifts = _lifts(targets, lifted, neighbours, above)
    entries = np.flatnonzero(possible[lifted] & ~pinned & (lifts > 0))
    entries = entries[np.argsort(neighbours[entries], kind="stable")]
    weights = np.zeros(len(lifted))
    rounding = targets.rounding
    row_length = len(targets.laws.rows.probabilities) / n_pairs
    for block in in_blocks(entries, min(_BLOCK, 100 * _BLOCK / row_length), budget):
        pairs = neighbours[block]
        rooms = rounding.rooms[pairs] + rounding.target_errors[pairs] - above[block]
        weights[block] = many_k_inf(targets.laws, targets.bias, pairs, lifts[block], rounding.tolerances[pairs], rooms)
    possible[lifted[np.isinf(weights)]] = False

    kept = possible[lifted] & (weights > 0)
    rows = np.flatnonzero(possible)
    values = np.append(weights[kept], own_weights[possible[targets.liftable]])
    return rows, rows_on_suboptimal(
        question, rows, np.append(lifted[kept], rows), np.append(neighbours[kept], rows), values
    )


def envelope_programme(question: Question, budget: Budget = UNLIMITED) -> LinearProgramme:
    lifted, weights = envelope_rows(question, budget)
    return LinearProgramme.of(question, weights, lifted)


def rows_on_suboptimal(
    question: Question, rows: Ints, lifted: Ints, neighbours: Ints, weights: Floats
) -> sparse.csr_array:
    """The matrix with a row for each of `rows`, from the lifted pair, neighbour and weight of each entry."""
    places = np.searchsorted(rows, lifted), np.searchsorted(question.suboptimal, neighbours)
    return sparse.csr_array((weights, places), shape=(len(rows), len(question.suboptimal)))


def _neighbour_pairs(question: Question, lifted: Ints, budget: Budget) -> tuple[Ints, Ints, Floats]:
    """Each lifted pair and other pair that it may lift too, and how far above its own target that one ends."""
    targets = question.targets
    distances = DistanceRows(question.structure, *question.mdp.available.shape)
    found = [(lifted[:0], lifted[:0], np.zeros(0))]
    depths = np.where(np.isfinite(targets.gaps), targets.gaps, -np.inf)
    for block in in_blocks(lifted, _BLOCK / len(depths), budget) if distances.has_any else ():
        above = (targets.levels[block, None] - targets.levels) - value_distances(targets, distances(block))
        above[np.arange(len(block)), block] = -np.inf
        rows, neighbours = np.nonzero(above > -depths)
        found.append((block[rows], neighbours, above[rows, neighbours]))
    of_lifted, of_neighbours, of_above = map(np.concatenate, zip(*found, strict=True))
    return of_lifted, of_neighbours, of_above


def _lifts(targets: Targets, lifted: Ints, neighbours: Ints, above: Floats) -> tuple[Floats, Floats]:
    """The least that `above` can be, and the lifts of the neighbours. The three arrays broadcast."""
    own = lifted == neighbours
    above = np.where(own, above, above - targets.rounding.target_errors[lifted])
    lifts = above + targets.lifts[neighbours]
    # Rounding must not turn a lift of 0 at a rigid pair into an infinite weight, which would drop the row.
    lifts[(lifts <= _unnoticed(targets, lifted, neighbours)) & ~own] = 0
    return above, lifts


def _unnoticed(targets: Targets, lifted: Ints, neighbours: Ints) -> Floats:
    """The greatest lift that may be only rounding."""
    return np.maximum(targets.rounding.tolerances[lifted], targets.rounding.of_values[neighbours])


def _tangent_weights(targets: Targets, lifts: Floats, neighbours: Ints) -> Floats:
    """K_inf from each pair's tangents at evenly spaced lifts.

    K_inf is convex, so no weight is too large. Where it is quadratic, one falls short by at most 0.1% of the
    pair's largest.
    """
    spacing = lifts.max(axis=0) / _KNOTS
    knots = (spacing[:, None] * np.arange(1, _KNOTS + 1)).ravel()
    pairs = np.repeat(neighbours, _KNOTS)
    at_knots = k_inf(targets.laws, targets.bias, pairs, knots, targets.rounding.tolerances[pairs])

    nearest_in_pair = np.maximum(np.rint(lifts / spacing).astype(np.int64) - 1, 0)
    nearest = nearest_in_pair + _KNOTS * np.arange(len(neighbours))
    with np.errstate(invalid="ignore"):
        weights = at_knots.cost[nearest] + at_knots.multiplier[nearest] * (lifts - knots[nearest])
    return weights.clip(0)
