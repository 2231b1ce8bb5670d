"""By how much CVXPY constraints fail at their variables' present values, by arithmetic alone.

CVXPY's own `violation` solves a programme for some cones, and so finds a small one where there is none.
"""

from typing import Any

import numpy as np
from scipy.special import rel_entr

from del_opt._support.arrays import Floats


def has_formula(constraint: Any) -> bool:
    return type(constraint).__name__ in _EXCESSES and not any(part.is_complex() for part in constraint.args)


def is_equality(constraint: Any) -> bool:
    return type(constraint).__name__ in ("Equality", "Zero")


def signed_excess(constraint: Any) -> Floats:
    """For each entry or cone, what must be at most 0, or be 0 in an equality. It is NaN outside an atom's domain."""
    formula = _EXCESSES[type(constraint).__name__]
    values = [_dense(part.value) for part in constraint.args]
    return np.asarray(formula(constraint, *values), dtype=np.float64)


def _dense(value: Any) -> np.ndarray:
    return np.asarray(value.toarray() if hasattr(value, "toarray") else value)


def _second_order(cone: Any, bound: Floats, vectors: Floats) -> Floats:
    axis = cone.axis if vectors.ndim > 1 else 0
    norms = np.hypot.reduce(np.abs(np.atleast_1d(vectors)), axis=axis)
    return norms - bound.ravel()


def _semidefinite(_: Any, matrix: Floats) -> np.ndarray:
    if not np.isfinite(matrix).all():
        return np.array(np.nan)
    symmetric = (matrix + np.swapaxes(matrix, -1, -2)) / 2
    least_eigenvalue = np.linalg.eigvalsh(symmetric)[..., 0]
    return -least_eigenvalue


def _power(cone: Any, x: Floats, y: Floats, z: Floats) -> Floats:
    return np.abs(z) - x**cone.alpha.value * y ** (1 - cone.alpha.value)


_EXCESSES: dict[str, Any] = {
    "Inequality": lambda _, left, right: np.where(left == right, 0, left - right),  # inf <= inf holds
    "Equality": lambda _, left, right: left - right,
    "Zero": lambda _, value: value,
    "NonNeg": lambda _, value: -value,
    "NonPos": lambda _, value: value,
    "SOC": _second_order,
    "PSD": _semidefinite,
    "ExpCone": lambda _, x, y, z: x + rel_entr(y, z),
    "PowCone3D": _power,
}
