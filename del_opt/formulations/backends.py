"""The `backend`: which view of a programme is handed to HiGHS.

Pyomo and CVXPY solve the model that `to_pyomo` and `to_cvxpy` show, with its names. Its rows and columns are scaled
first, since HiGHS drops small coefficients.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from del_opt._support.arrays import choice
from del_opt.solvers.highs import Solve

BACKENDS = ("highs", "pyomo", "cvxpy")


class Names(NamedTuple):
    """The index of each component of a model; None if it has no such component."""

    variables: list[Any]
    rows: list[Any]
    """Those of information."""
    nodes: Sequence[Any] | None = None
    constraints: Sequence[Any] | None = None
    objective: str = "regret"


def solver_for(backend: str, names: Callable[[], Names]) -> Solve | None:
    """None for "highs", which needs no model: each caller then calls highspy in the way that suits its rows."""
    if choice(backend, "backend", BACKENDS) == "pyomo":
        from del_opt.formulations.views.linear_pyomo import solve_in_pyomo

        return partial(solve_in_pyomo, names())
    if backend == "cvxpy":
        from del_opt.formulations.views.linear_cvxpy import solve_in_cvxpy

        return partial(solve_in_cvxpy, names())
    return None
