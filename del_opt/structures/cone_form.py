"""CVXPY constraints as a `Region`."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, Ints
from del_opt._support.cvxpy_internals import first_column, needs_integers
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
    if needs_integers(data):
        raise StructureError("the structure is not convex: one of its constraints needs discrete variables")

    # CVXPY lays a matrix variable out by columns, and a `Region` by rows.
    matrix = sparse.csc_array(data["A"])
    by_columns = np.arange(rows.size).reshape(rows.shape, order="F").ravel()
    own = np.concatenate([first_column(data, rows) + by_columns, first_column(data, means) + np.arange(means.size)])
    helpers = np.setdiff1d(np.arange(matrix.shape[1]), own)

    cones, cone_of = _cones(data["dims"])
    if len(cone_of) != matrix.shape[0]:
        raise StructureError("Convex does not take power cones of more than three entries")
    return Region(
        matrix=matrix[:, own].tocsr(),
        helpers=matrix[:, helpers].tocsr(),
        bound=data["b"],
        cone_of=cone_of,
        cones=cones,
        helper_cap=np.full(len(helpers), np.inf),
        helper_start=np.zeros(len(helpers)),
    )


def _cones(dims: Any) -> tuple[tuple[Cone, ...], Ints]:
    """The `cones` and `cone_of` of a region, from CVXPY's count of each kind."""
    sized = [(Cone("soc"), size) for size in dims.soc]
    sized += [(Cone("psd", order), order * (order + 1) // 2) for order in dims.psd]
    sized += [(Cone("exp"), 3) for _ in range(dims.exp)]
    sized += [(Cone("power", exponent), 3) for exponent in dims.p3d]
    cones = tuple(cone for cone, _ in sized)
    sizes = [size for _, size in sized]
    cone_of = np.repeat([EQUAL, AT_MOST, *range(len(cones))], [dims.zero, dims.nonneg, *sizes])
    return cones, cone_of


def with_balanced_squares(region: Region, typical: Floats, steps: Floats) -> Region:
    """The same region, with its squares scaled for x within about `steps` of `typical`.

    CVXPY writes ‖y‖² ≤ t as ‖(1 − t, 2y)‖ ≤ 1 + t, which loses t or the 1 to rounding unless ‖y‖ is near 1. The
    cone says that the sum of its first two rows times their difference is at least ‖2y‖², so any factor can
    move from one to the other.
    """
    count = len(region.bound)
    firsts = _first_rows_of_squares(region)
    seconds = firsts + 1
    leading = np.concatenate([firsts, seconds])
    rest = np.setdiff1d(np.arange(count), leading)

    # One step at a time, so that what cancels does so exactly.
    butterfly = _sums_and_differences(firsts, seconds, rest, count)
    matrix = butterfly @ region.matrix
    helpers = butterfly @ region.helpers
    bound = butterfly @ region.bound

    # How large ‖2y‖ is in each cone, near the typical point.
    squares = np.zeros(count)
    squares[rest] = (np.abs(bound - matrix @ typical) + abs(matrix) @ steps)[rest] ** 2
    groups = region.cone_of - EQUAL  # counted from 0
    sizes = np.sqrt(np.bincount(groups, squares)[groups[firsts]])

    # Whichever of the sum and the difference is a constant takes that size, and the other makes up for it.
    has_no_variable = abs(matrix).sum(axis=1) + abs(helpers).sum(axis=1) == 0
    constant = has_no_variable & (bound > 0)
    factors = np.ones(count)
    for fixed, other in ((firsts, seconds), (seconds, firsts)):
        chosen = constant[fixed] & ~constant[other] & (sizes > 0)
        factors[fixed[chosen]] = sizes[chosen] / bound[fixed[chosen]]
        factors[other[chosen]] = bound[fixed[chosen]] / sizes[chosen]

    factors[leading] /= 2  # the butterfly, taken twice, doubles these rows
    back = butterfly @ sparse.diags_array(factors)
    return replace(region, matrix=(back @ matrix).tocsr(), helpers=(back @ helpers).tocsr(), bound=back @ bound)


def _first_rows_of_squares(region: Region) -> Ints:
    """The first row of each second-order cone that has more than two."""
    firsts = np.flatnonzero(np.diff(np.maximum(region.cone_of, -1), prepend=-1))
    second_order = np.array([cone.kind == "soc" for cone in region.cones], dtype=bool)
    firsts = firsts[second_order]
    groups = region.cone_of - EQUAL  # counted from 0
    row_counts = np.bincount(groups)[groups[firsts]]
    return firsts[row_counts > 2]


def _sums_and_differences(firsts: Ints, seconds: Ints, rest: Ints, count: int) -> sparse.csr_array:
    """The matrix that turns each first and second row into their sum and their difference, and keeps the rest."""
    entries = np.concatenate([np.ones(len(rest)), np.repeat([1, 1, 1, -1], len(firsts))])
    rows = np.concatenate([rest, firsts, firsts, seconds, seconds])
    columns = np.concatenate([rest, firsts, seconds, firsts, seconds])
    return sparse.csr_array((entries, (rows, columns)), shape=(count, count))
