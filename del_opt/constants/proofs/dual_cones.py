"""Whether multipliers y lie in the dual cones of a `Region`, so that y·(bound − matrix·x − helpers·z) ≥ 0 within it."""

import numpy as np

from del_opt._support.arrays import Floats
from del_opt.constants.proofs.shapes import require
from del_opt.structures.region import AT_MOST, Cone, Region

_NEARLY = 1 + 1e-12


def sizes_in_dual_cones(region: Region, multipliers: Floats) -> Floats:
    """The size of each multiplier, where one that may have either sign in its cone is as large as the cone allows."""
    require((multipliers[region.cone_of == AT_MOST] >= 0).all(), "an inequality has a negative multiplier")
    sizes = np.abs(multipliers)
    order = np.argsort(region.cone_of, kind="stable")
    starts = np.searchsorted(region.cone_of[order], np.arange(len(region.cones) + 1))
    for number in np.unique(region.cone_of[(region.cone_of >= 0) & (multipliers != 0)]).tolist():
        rows = order[starts[number] : starts[number + 1]]
        is_inside, sizes[rows] = _in_dual_cone(region.cones[number], multipliers[rows])
        require(is_inside, "some multipliers are outside their dual cone")
    return sizes


def _in_dual_cone(cone: Cone, y: Floats) -> tuple[bool, Floats]:
    if cone.kind == "soc":
        return np.hypot.reduce(y[1:], initial=0) <= y[0] * _NEARLY, np.full(len(y), y[0])
    if cone.kind == "exp":
        u, v, w = y
        is_inside = (u == 0 and v >= 0 and w >= 0) or (u < 0 < w and v / u - 1 <= np.log(w * _NEARLY) - np.log(-u))
        return is_inside, np.abs([u, abs(u) + abs(v), w])
    if cone.kind == "power":
        u, v, w = y
        power = cone.parameter
        allowed = abs(u / power) ** power * abs(v / (1 - power)) ** (1 - power)
        return u >= 0 and v >= 0 and abs(w) <= allowed * _NEARLY, np.array([u, v, allowed])

    # A symmetric matrix is given by its lower triangle, with √2 times each entry off the diagonal.
    rows, columns = np.tril_indices(int(cone.parameter))
    matrix = np.zeros((rows[-1] + 1,) * 2)
    matrix[rows, columns] = np.where(rows == columns, y, y / np.sqrt(2))
    eigenvalues = np.linalg.eigvalsh(matrix, UPLO="L")
    roots = np.sqrt(np.abs(np.diagonal(matrix)))
    return eigenvalues[0] >= (1 - _NEARLY) * eigenvalues[-1], roots[rows] * roots[columns]
