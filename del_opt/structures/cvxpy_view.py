"""A `Region` as CVXPY constraints, and the distance to one that has cones or helper variables."""

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, Ints
from del_opt._support.modelling_lock import one_at_a_time
from del_opt.errors import SolverError
from del_opt.structures.scaling import completed_units, row_sizes

if TYPE_CHECKING:
    from del_opt.structures.region import Region

_SOLVED_DISTANCE = 1e-8  # a distance that a cone solver finds is good to about this


def cvxpy_rows(region: "Region", rows: Any, means: Any) -> list[Any]:
    """The region on the CVXPY variables P and R."""
    import cvxpy as cp

    region = region.tidied()
    if not len(region.bound):
        return []
    slack = region.bound - region.matrix @ cp.hstack([cp.vec(rows, order="C"), means])
    if len(region.helper_cap):
        slack = slack - region.helpers @ cp.Variable(len(region.helper_cap), name="helper")
    return _in_cones(region, slack)


@one_at_a_time
def solved_distance(region: "Region", x: Floats, units: Floats) -> float:
    """From x to the region, in the largest coordinate and these `units`; 0 if the solver cannot tell it from 0."""
    import cvxpy as cp

    places = np.unique(region.matrix.indices)
    slack = region.bound - region.matrix @ x
    matrix = sparse.hstack([region.matrix[:, places], region.helpers], format="csr")

    # Scale rows and columns, so that the solver's tolerances mean the same in any units.
    known_units = np.append(units[places], np.zeros(len(region.helper_cap)))
    units = completed_units(matrix, slack, region.cone_of, known_units)
    sizes = row_sizes(matrix, slack, region.cone_of, units)
    sizes[sizes == 0] = 1
    scaled = sparse.diags_array(1 / sizes) @ matrix @ sparse.diags_array(units)

    moves = cp.Variable(len(units))
    distance = cp.Variable(nonneg=True)
    near = [cp.abs(moves[: len(places)]) <= distance] if len(places) else []
    inside = _in_cones(region, slack / sizes - scaled @ moves)
    problem = cp.Problem(cp.Minimize(distance), [*inside, *near])
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            found = float(problem.solve(cp.CLARABEL, tol_gap_abs=1e-10, tol_feas=1e-10))
    except cp.SolverError as error:
        raise SolverError("the solver could not tell whether the MDP meets the structure's constraints") from error
    return found if found > _SOLVED_DISTANCE else 0.0


def _in_cones(region: "Region", slack: Any) -> list[Any]:
    import cvxpy as cp

    constraints = []
    equal = np.flatnonzero(region.cone_of == region.EQUAL)
    if equal.size:
        constraints.append(slack[equal] == 0)
    at_most = np.flatnonzero(region.cone_of == region.AT_MOST)
    if at_most.size:
        constraints.append(slack[at_most] >= 0)

    rows_of = [np.flatnonzero(region.cone_of == number) for number in range(len(region.cones))]
    exponential = [rows for rows, cone in zip(rows_of, region.cones, strict=True) if cone.kind == "exp"]
    if exponential:  # There may be one for each probability, which CVXPY takes far faster together.
        constraints.append(cp.ExpCone(*(slack[rows] for rows in np.transpose(exponential))))

    for rows, (kind, parameter) in zip(rows_of, region.cones, strict=True):
        if kind == "soc":
            constraints.append(cp.SOC(slack[rows[0]], slack[rows[1:]]))
        elif kind == "power":
            constraints.append(cp.PowCone3D(*(slack[row] for row in rows), parameter))
        elif kind == "psd":
            constraints.append(_semidefinite(slack, rows, order=int(parameter)))
    return constraints


def _semidefinite(slack: Any, rows: Ints, order: int) -> Any:
    """The rows hold one triangle of the matrix, with √2 times the entries off the diagonal."""
    import cvxpy as cp

    triangle = np.zeros((order, order), dtype=int)
    triangle[np.tril_indices(order)] = rows
    places = np.maximum(triangle, triangle.T)
    square = cp.reshape(slack[places.ravel()], (order, order), order="C")
    factors = np.where(np.eye(order), 1, 0.5**0.5)
    return cp.multiply(factors, square) >> 0
