"""Multipliers prove something only if they cancel on every variable that has no bounds.

A solver cancels them to an absolute tolerance. That is no proof where such a variable can be 1e10, and there it calls
feasible problems infeasible. So they must cancel relative to their own size, and those that do not are left out.
"""

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, Ints
from del_opt.structures.region import Cone

_CANCELLED = 1e-6


def balanced(multipliers: Floats, unbounded: sparse.csr_array, cone_of: Ints, cones: tuple[Cone, ...]) -> Floats:
    """`multipliers`, with 0 on enough rows and whole cones that they cancel on each column of `unbounded`."""
    if not unbounded.nnz:
        return multipliers
    entries = abs(unbounded)
    sizes = _sizes(multipliers, cone_of, cones)
    is_kept = np.ones(len(multipliers), dtype=bool)
    while True:
        left_over = np.abs(unbounded.T @ (multipliers * is_kept))
        is_unbalanced = ~(left_over <= _CANCELLED * (entries.T @ (sizes * is_kept)))
        is_dropped = is_kept & (entries @ is_unbalanced > 0)
        if not is_dropped.any():
            return multipliers * is_kept
        is_kept &= ~is_dropped & ~np.isin(cone_of, cone_of[is_dropped & (cone_of >= 0)])


def _sizes(multipliers: Floats, cone_of: Ints, cones: tuple[Cone, ...]) -> Floats:
    """The size of each multiplier. One that may have either sign in its cone is as large as the cone lets it be."""
    sizes = np.abs(multipliers)
    firsts = np.flatnonzero((cone_of >= 0) & (np.diff(cone_of, prepend=-1) != 0))
    ends = np.searchsorted(cone_of, cone_of[firsts], side="right")
    for first, end in zip(firsts.tolist(), ends.tolist(), strict=True):
        kind, parameter = cones[cone_of[first]]
        own = sizes[first:end]
        if kind == "soc":
            own[1:] = own[0]
        elif kind == "exp":
            own[1] += own[0]
        elif kind == "power":
            own[2] = own[0] ** parameter * own[1] ** (1 - parameter)
        else:
            rows, columns = np.tril_indices(int(parameter))
            roots = np.sqrt(own[rows == columns])
            own[:] = roots[rows] * roots[columns]
    return sizes
