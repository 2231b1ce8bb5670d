"""The envelope F_env, whose rows are lower estimates of the true ones in any structure.

Within Φ, u differs between two pairs by at most their drag, ℓ_r + (H/2) ℓ_p. Lifting j therefore lifts every i too:

    Σ_i η(i) K_inf(i; target_j − drag(i, j)) ≥ 1   for each pair j that can be lifted.

Matrices have a row for each lifted pair j and a column for each dragged pair i.
"""

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, Ints
from del_opt._support.size_limits import require_within
from del_opt.divergences.k_inf import k_inf
from del_opt.formulations.programme import LinearProgramme
from del_opt.formulations.question import Question
from del_opt.formulations.targets import Targets
from del_opt.structures.base import Distances

_KNOTS = 16


def drags(targets: Targets, distances: Distances) -> Floats:
    """ℓ_r + (H/2) ℓ_p, in units of reward."""
    return targets.laws.reward_model.unit * distances.rewards + targets.span / 2 * distances.transitions


def overshoots(targets: Targets, distances: Distances | None, lifted: Ints, dragged: Ints) -> Floats:
    """How far above its own target each pair is dragged. With no distances, a pair drags only itself."""
    if distances is None:
        drag = np.where(lifted[:, None] == dragged, 0, np.inf)
    else:
        of_rewards = distances.rewards[lifted][:, dragged]
        of_transitions = distances.transitions[lifted][:, dragged]
        drag = drags(targets, Distances(of_rewards, of_transitions))
    return (targets.levels[lifted, None] - targets.levels[dragged]) - drag


def envelope_weights(
    targets: Targets, distances: Distances | None, lifted: Ints, dragged: Ints, *, by_tangents: bool = False
) -> Floats:
    """K_inf(i; target_j − drag(i, j)).

    With `by_tangents`, a pair that is in many rows gets a lower estimate of its weights from a few of them.
    """
    rounding = targets.rounding
    own = lifted[:, None] == dragged
    above = overshoots(targets, distances, lifted, dragged)
    np.subtract(above, rounding.target_errors[lifted, None], out=above, where=~own)
    lifts = above + targets.lifts[dragged]
    # Rounding must not turn a lift of 0 at a rigid pair into an infinite weight, which would drop the row.
    lifts[(lifts <= _unnoticed(targets, lifted, dragged)) & ~own] = 0

    weights = np.zeros(lifts.shape)
    unsolved = lifts > 0
    if by_tangents and len(lifted) > 2 * _KNOTS:
        crowded = np.flatnonzero(np.count_nonzero(unsolved, axis=0) > 2 * _KNOTS)
        weights[:, crowded] = _tangent_weights(targets, lifts[:, crowded], dragged[crowded])
        # Past a ceiling there is no tangent. A pair's own weight decides its row, so it is exact too.
        unsolved[:, crowded] = own[:, crowded] | ~np.isfinite(weights[:, crowded])

    columns, rows = np.nonzero(unsolved.T)  # pair by pair
    pairs = dragged[columns]
    rooms: Floats | float = np.nan
    if rounding.penalised.any():
        rooms = rounding.rooms[pairs] + rounding.target_errors[pairs] - above[rows, columns]
    found = k_inf(targets.laws, targets.bias, pairs, lifts[rows, columns], rounding.tolerances[pairs], rooms)
    weights[rows, columns] = found.cost
    return weights


def envelope_rows(question: Question) -> tuple[Ints, Floats]:
    """The pairs for which the envelope cannot rule out a confusing MDP, and their rows on the suboptimal pairs."""
    targets = question.targets
    distances = question.distances()
    if distances is None:
        require_within("lipschitz_pairs", len(targets.gaps), "Unstructured() gives an upper estimate at any size.")

    # A confusing MDP keeps the optimal pairs as they are, and every KL finite.
    lifted = targets.liftable
    pulls = overshoots(targets, distances, lifted, targets.optimal)
    lifted = lifted[(pulls <= _unnoticed(targets, lifted, targets.optimal)).all(axis=1)]
    weights = envelope_weights(targets, distances, lifted, question.suboptimal)
    finite = np.isfinite(weights).all(axis=1)
    return lifted[finite], weights[finite]


def envelope_programme(question: Question) -> LinearProgramme:
    lifted, weights = envelope_rows(question)
    return LinearProgramme.of(question, weights=sparse.csr_array(weights), lifted=lifted)


def _unnoticed(targets: Targets, lifted: Ints, dragged: Ints) -> Floats:
    """The greatest lift that may be only rounding."""
    return np.maximum(targets.rounding.tolerances[lifted, None], targets.rounding.of_values[dragged])


def _tangent_weights(targets: Targets, lifts: Floats, dragged: Ints) -> Floats:
    """K_inf from each pair's tangents at evenly spaced lifts.

    K_inf is convex, so no weight is too large. Where it is quadratic, one falls short by at most 0.1% of the
    pair's largest.
    """
    spacing = lifts.max(axis=0) / _KNOTS
    knots = (spacing[:, None] * np.arange(1, _KNOTS + 1)).ravel()
    pairs = np.repeat(dragged, _KNOTS)
    at_knots = k_inf(targets.laws, targets.bias, pairs, knots, targets.rounding.tolerances[pairs])

    nearest_in_pair = np.maximum(np.rint(lifts / spacing).astype(np.int64) - 1, 0)
    nearest = nearest_in_pair + _KNOTS * np.arange(len(dragged))
    with np.errstate(invalid="ignore"):
        weights = at_knots.cost[nearest] + at_knots.multiplier[nearest] * (lifts - knots[nearest])
    return weights.clip(0)
