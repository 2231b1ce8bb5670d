"""The exact LP of a structure that splits by pair, or by class of tied pairs.

    η(j) K_inf(j; target_j) ≥ 1   for each pair j that can pass its target.

Tied pairs share their samples, so a class has one row on the sum of its rates.
"""

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, Ints
from del_opt.formulations.programme import LinearProgramme, Shape
from del_opt.formulations.question import Question
from del_opt.formulations.targets import Targets


def movable_lifts(targets: Targets, classes: Ints | None) -> tuple[Ints, Floats]:
    """The pairs that can pass their targets, and their K_inf. One that is tied to an optimal pair cannot move."""
    pairs = targets.liftable
    costs = targets.own_lifts.cost
    movable = np.isfinite(costs)
    if classes is not None:
        movable &= ~np.isin(classes[pairs], classes[targets.optimal])
    return pairs[movable], costs[movable]


def closed_form_programme(question: Question) -> LinearProgramme:
    classes = question.classes()
    lifted, costs = movable_lifts(question.targets, classes)
    if classes is None:
        return LinearProgramme.of_own_rows(question, lifted, costs, Shape.OWN_KL)

    # In a class, the cheapest lift implies the rest.
    by_cost = np.argsort(costs, kind="stable")
    row_classes, firsts = np.unique(classes[lifted[by_cost]], return_index=True)
    cheapest = by_cost[firsts]

    column_classes = classes[question.suboptimal]
    columns = np.flatnonzero(np.isin(column_classes, row_classes))
    rows = np.searchsorted(row_classes, column_classes[columns])
    weights = sparse.csr_array((costs[cheapest][rows], (rows, columns)), shape=(len(cheapest), len(column_classes)))
    return LinearProgramme.of(question, weights, lifted[cheapest])
