"""The paper's relaxations, which come from Pinsker's inequality. For each pair j that can be lifted,

    F_un :  η(j) (δ(j) / (H + 1))² ≥ 2
    F_lip:  Σ_i η(i) [δ(j) / (H + 1) − 2 ℓ(i, j)]₊² ≥ 2.

The 1 is the width of the reward range. The two terms below take arrays and Pyomo's parameters alike.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, Ints
from del_opt._support.budget import UNLIMITED, Budget, in_blocks
from del_opt.errors import MethodError
from del_opt.formulations.programme import LinearProgramme, Shape
from del_opt.formulations.question import Question
from del_opt.formulations.targets import Targets
from del_opt.model.rewards import RewardModel
from del_opt.structures.base import Distances
from del_opt.structures.lipschitz_nearby import DistanceRows

_BLOCK = 200_000  # entries that are worked on at once
_BOUND = Shape.F_UN.bound
_positive_part = partial(np.maximum, 0)


def f_un_term(gap: Any, span: Any, unit: float) -> Any:
    return (gap / (span + unit)) ** 2


def f_lip_term(gap: Any, span: Any, unit: float, distance: Any, positive_part: Callable = _positive_part) -> Any:
    return positive_part(gap / (span + unit) - 2 * distance) ** 2


def require_bounded(model: RewardModel) -> None:
    if not model.bounded:
        raise MethodError(
            "the paper's relaxations (method 'pinsker') need bounded rewards; "
            f"for {type(model).__name__} ones use 'exact' or 'envelope'"
        )


def pinsker_distances(distances: Distances, lifted: Ints) -> Floats:
    """ℓ from each of `lifted` to every pair. The paper has one ℓ, so of our two it is the larger."""
    return np.maximum(distances.rewards[lifted], distances.transitions[lifted])


def f_un_weights(targets: Targets) -> Floats:
    """The weight of each liftable pair in its own row, for a right side of 1."""
    return f_un_term(targets.least_gaps[targets.liftable], targets.span, targets.laws.reward_model.unit) / _BOUND


def f_lip_weights(targets: Targets, distances: Distances) -> Floats:
    """A row for each liftable pair and a column for every pair, for a right side of 1."""
    gaps = targets.least_gaps[targets.liftable, None]
    apart = pinsker_distances(distances, targets.liftable)
    return f_lip_term(gaps, targets.span, targets.laws.reward_model.unit, apart) / _BOUND


def holds_for_free(targets: Targets, weights: Floats, lifted: Ints | None = None) -> np.ndarray:
    """The rows, by default those of all liftable pairs, with more than rounding on an optimal pair, where η = ∞."""
    roundings = targets.rounding.of_values[targets.liftable if lifted is None else lifted, None]
    unnoticed = f_un_term(roundings, targets.span, targets.laws.reward_model.unit) / _BOUND
    return np.any(weights[:, targets.optimal] > unnoticed, axis=1)


def pinsker_programme(question: Question, budget: Budget = UNLIMITED) -> LinearProgramme:
    """F_un, or F_lip if the structure has distances. A row that there was no time for is that of F_un."""
    targets = question.targets
    liftable = targets.liftable
    own_rows = LinearProgramme.of_own_rows(question, liftable, f_un_weights(targets), Shape.F_UN)
    distances = DistanceRows(question.structure, *question.mdp.available.shape)
    if not distances.has_any:
        return own_rows

    lifted = []
    rows = []
    done = 0
    for block in in_blocks(liftable, _BLOCK / len(targets.gaps), budget):
        apart = np.maximum(*distances(block))
        weights = (
            f_lip_term(targets.least_gaps[block, None], targets.span, targets.laws.reward_model.unit, apart) / _BOUND
        )
        needed = ~holds_for_free(targets, weights, block)
        lifted.append(block[needed])
        rows.append(sparse.csr_array(weights[np.ix_(needed, question.suboptimal)]))
        done += len(block)
    matrix = sparse.vstack([*rows, own_rows.weights[done:]], format="csr")
    return LinearProgramme.of(question, matrix, np.concatenate([*lifted, liftable[done:]]), Shape.F_LIP)
