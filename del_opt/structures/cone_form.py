"""CVXPY constraints as a `Region`."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats
from del_opt.errors import StructureError
from del_opt.structures.region import AT_MOST, EQUAL, Cone, Region


def region_of(constraints: list[Any], rows: Any, means: Any) -> Region:
    """CVXPY's own conic form, in which every variable but `rows` and `means` is a helper."""
    import cvxpy as cp

    problem = cp.Problem(cp.Minimize(cp.sum(rows) + cp.sum(means)), constraints)
    try:
        data = problem.get_problem_data(cp.CLARABEL, ignore_dpp=True)[0]
    except (cp.SolverError, cp.DCPError, ValueError) as error:
        raise StructureError(f"CVXPY cannot write the structure's constraints as convex cones: {error}") from error
    if data["param_prob"].is_mixed_integer():
        raise StructureError("the structure is not convex: one of its constraints needs discrete variables")
    starts = data["param_prob"].var_id_to_col
    dims = data["dims"]
    matrix = sparse.csc_array(data["A"])
    by_columns = np.arange(rows.size).reshape(rows.shape, order="F").ravel()
    own = np.concatenate([starts[rows.id] + by_columns, starts[means.id] + np.arange(means.size)])
    helpers = np.setdiff1d(np.arange(matrix.shape[1]), own)
    sized = [
        *((Cone("soc"), size) for size in dims.soc),
        *((Cone("psd", order), order * (order + 1) // 2) for order in dims.psd),
        *[(Cone("exp"), 3)] * dims.exp,
        *((Cone("power", exponent), 3) for exponent in dims.p3d),
    ]
    cone_of = np.repeat([EQUAL, AT_MOST, *range(len(sized))], [dims.zero, dims.nonneg, *(n for _, n in sized)])
    if len(cone_of) != matrix.shape[0]:
        raise StructureError("Convex does not take power cones of more than three entries")
    return Region(
        matrix[:, own].tocsr(),
        matrix[:, helpers].tocsr(),
        data["b"],
        cone_of,
        tuple(cone for cone, _ in sized),
        np.full(len(helpers), np.inf),
        np.zeros(len(helpers)),
    )


def with_balanced_squares(region: Region, typical: Floats, steps: Floats) -> Region:
    """The same region, with its squares scaled for x within about `steps` of `typical`.

    CVXPY writes ‖y‖² ≤ t as ‖(1 − t, 2y)‖ ≤ 1 + t, which loses t or the 1 to rounding unless ‖y‖ is near 1. The
    cone says that the sum of its first two rows times their difference is at least ‖2y‖², so any factor can
    move from one to the other.
    """
    firsts = np.flatnonzero(np.diff(np.maximum(region.cone_of, -1), prepend=-1))
    firsts = firsts[np.array([cone.kind == "soc" for cone in region.cones], dtype=bool)]
    firsts = firsts[np.bincount(region.cone_of - EQUAL)[region.cone_of[firsts] - EQUAL] > 2]
    count = len(region.bound)
    keep = np.setdiff1d(np.arange(count), np.concatenate([firsts, firsts + 1]))
    # One step at a time, so that what cancels does so exactly.
    butterfly = sparse.csr_array(
        (
            np.concatenate([np.ones(len(keep)), np.repeat([1, 1, 1, -1], len(firsts))]),
            (
                np.concatenate([keep, firsts, firsts, firsts + 1, firsts + 1]),
                np.concatenate([keep, firsts, firsts + 1, firsts, firsts + 1]),
            ),
        ),
        shape=(count, count),
    )
    matrix, helpers, bound = (butterfly @ each for each in (region.matrix, region.helpers, region.bound))
    constant = (abs(matrix).sum(axis=1) + abs(helpers).sum(axis=1) == 0) & (bound > 0)
    squares = np.zeros(count)
    squares[keep] = (np.abs(bound - matrix @ typical) + abs(matrix) @ steps)[keep] ** 2
    sizes = np.sqrt(np.bincount(region.cone_of - EQUAL, squares)[region.cone_of[firsts] - EQUAL])
    factors = np.ones(count)
    for fixed, other in ((firsts, firsts + 1), (firsts + 1, firsts)):
        chosen = constant[fixed] & ~constant[other] & (sizes > 0)
        factors[fixed[chosen]] = sizes[chosen] / bound[fixed[chosen]]
        factors[other[chosen]] = bound[fixed[chosen]] / sizes[chosen]
    factors[np.concatenate([firsts, firsts + 1])] /= 2
    back = butterfly @ sparse.diags_array(factors)
    return replace(region, matrix=(back @ matrix).tocsr(), helpers=(back @ helpers).tocsr(), bound=back @ bound)
