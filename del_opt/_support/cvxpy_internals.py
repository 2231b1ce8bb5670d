"""All that we use of CVXPY beyond its documented interface. `data` is what `get_problem_data` returns first."""

from typing import Any

import numpy as np

from del_opt._support.arrays import Floats


def needs_integers(data: dict[str, Any]) -> bool:
    """Whether the conic form has discrete variables, which some atoms bring in."""
    return bool(data["param_prob"].is_mixed_integer())


def first_column(data: dict[str, Any], variable: Any) -> int:
    """Where the entries of a variable begin among the columns of the conic form."""
    return int(data["param_prob"].var_id_to_col[variable.id])


def conic_solution(data: dict[str, Any], values: Floats, duals: Floats) -> Any:
    """What the solver's own step of CVXPY's chain of reductions would hand back for this answer."""
    import cvxpy as cp
    from cvxpy.reductions.solution import Solution

    stuffed = data["param_prob"]
    ends = np.cumsum([row.size for row in stuffed.constraints], dtype=int)
    by_row = {row.id: _shaped(duals[end - row.size : end]) for row, end in zip(stuffed.constraints, ends, strict=True)}
    return Solution(cp.OPTIMAL, float(data["c"] @ values), {stuffed.x.id: values}, by_row, {})


def _shaped(duals: Floats) -> Floats | float:
    return float(duals[0]) if len(duals) == 1 else duals
