"""Sizes for the rows and helper variables of cone constraints, whatever units they were written in."""

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, Ints, entry_rows


def row_sizes(matrix: sparse.csr_array, slack: Floats, cone_of: Ints, units: Floats) -> Floats:
    """The scale of each row, which is the same within a cone. Counting the slack keeps far constraints harmless."""
    sizes = np.abs(slack)
    np.maximum.at(sizes, entry_rows(matrix.indptr), np.abs(matrix.data) * units[matrix.indices])
    in_cones = cone_of >= 0
    of_cones = np.zeros(cone_of.max(initial=0) + 1)
    np.maximum.at(of_cones, cone_of[in_cones], sizes[in_cones])
    sizes[in_cones] = of_cones[cone_of[in_cones]]
    return sizes


def completed_units(matrix: sparse.csr_array, slack: Floats, cone_of: Ints, units: Floats) -> Floats:
    """`units`, in which a variable of unit 0 takes the size of the smallest row that holds it."""
    while not units.all():
        unknown = units == 0
        spans = row_sizes(matrix, slack, cone_of, units)[entry_rows(matrix.indptr)]
        telling = (spans > 0) & (matrix.data != 0)
        found = np.full(len(units), np.inf)
        np.minimum.at(found, matrix.indices[telling], spans[telling] / np.abs(matrix.data[telling]))

        learnt = unknown & np.isfinite(found)
        if not learnt.any():  # no row tells, so the rest get the unit 1
            return units + unknown
        units = np.where(learnt, found, units)
    return units
