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
from del_opt.errors import MethodError
from del_opt.formulations.programme import LinearProgramme, Shape
from del_opt.formulations.question import Question
from del_opt.formulations.targets import Targets
from del_opt.model.rewards import RewardModel
from del_opt.structures.base import Distances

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


def holds_for_free(targets: Targets, weights: Floats) -> np.ndarray:
    """The rows of `f_lip_weights` with more than rounding on an optimal pair, where η is infinite."""
    roundings = targets.rounding.of_values[targets.liftable, None]
    unnoticed = f_un_term(roundings, targets.span, targets.laws.reward_model.unit) / _BOUND
    return np.any(weights[:, targets.optimal] > unnoticed, axis=1)


def pinsker_programme(question: Question) -> LinearProgramme:
    """F_un, or F_lip if the structure has distances."""
    targets = question.targets
    distances = question.distances()
    if distances is None:
        return LinearProgramme.of_own_rows(question, targets.liftable, f_un_weights(targets), Shape.F_UN)
    weights = f_lip_weights(targets, distances)
    needed = ~holds_for_free(targets, weights)
    rows = sparse.csr_array(weights[np.ix_(needed, question.suboptimal)])
    return LinearProgramme.of(question, rows, targets.liftable[needed], Shape.F_LIP)
