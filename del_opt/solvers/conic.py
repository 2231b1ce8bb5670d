"""Cone programmes, through Clarabel. Nothing here is checked: callers build their own proofs from the answers."""

from typing import Any, NamedTuple

import clarabel
import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, Ints
from del_opt._support.budget import UNLIMITED, Budget
from del_opt._support.signals import stopping_on_ctrl_c
from del_opt.errors import SolverError
from del_opt.solvers import highs
from del_opt.structures.region import AT_MOST, EQUAL, Cone

_SETTINGS = {
    "verbose": False,
    "max_threads": 1,
    "direct_solve_method": "qdldl",
    "tol_feas": 1e-10,
    "tol_gap_abs": 1e-9,
    "tol_gap_rel": 1e-9,
}


class Problem(NamedTuple):
    """min ½ curvatures·x² + costs·x, with bound − matrix @ x in the cones, which are numbered as in `Region`."""

    curvatures: Floats
    costs: Floats
    matrix: sparse.csc_array
    bound: Floats
    cone_of: Ints
    cones: tuple[Cone, ...]

    @property
    def work(self) -> float:
        """About the microseconds that a solve takes, from its size alone."""
        return 4e3 + 6 * self.matrix.nnz


class Solution(NamedTuple):
    values: Floats | None
    """None if the solver found no point."""
    duals: Floats
    """In the dual cones. With no point, they may prove that there is none."""
    residuals: Floats
    """By how much each row misses a point of the cones."""


def solve(problem: Problem, budget: Budget = UNLIMITED, **options: Any) -> Solution:
    settings = clarabel.DefaultSettings()
    for option, value in (_SETTINGS | options).items():
        setattr(settings, option, value)
    curvatures = sparse.diags_array(problem.curvatures, format="csc")
    solver = clarabel.DefaultSolver(curvatures, problem.costs, problem.matrix, problem.bound, _cones(problem), settings)
    with stopping_on_ctrl_c(lambda: budget.is_spent) as stop:
        solver.set_termination_callback(lambda _: stop())
        answer = solver.solve()
    values = np.array(answer.x)
    duals = np.array(answer.z)
    slacks = np.array(answer.s)
    if not all(np.abs(part).max(initial=0) < 1e100 for part in (values, duals, slacks)):
        return _no_solution(problem)
    if "Infeasible" in str(answer.status):
        return _no_solution(problem)._replace(duals=duals)
    slack = problem.bound - problem.matrix @ values
    return Solution(values, duals, np.abs(np.where(problem.cone_of == AT_MOST, np.minimum(slack, 0), slack - slacks)))


def solve_linear_part(problem: Problem, budget: Budget) -> Solution:
    """The problem without its curvature and its cones, by the simplex method, whose vertices are exact."""
    rows = np.flatnonzero(problem.cone_of < 0)
    matrix = problem.matrix.tocsr()[rows]
    bound = problem.bound[rows]
    equal = problem.cone_of[rows] == EQUAL
    free = np.full(len(problem.costs), np.inf)
    linear = highs.Problem(problem.costs, matrix, np.where(equal, bound, -np.inf), bound, -free, free)
    try:
        values, multipliers = highs.solve(linear, budget, **highs.FOR_SMALL_ENTRIES)
    except SolverError:
        return _no_solution(problem)
    duals, residuals = np.zeros((2, len(problem.bound)))
    duals[rows] = np.where(equal, -multipliers, np.maximum(-multipliers, 0))
    return Solution(values, duals, residuals)


def _no_solution(problem: Problem) -> Solution:
    return Solution(None, np.zeros(len(problem.bound)), np.full(len(problem.bound), np.inf))


def _cones(problem: Problem) -> list[Any]:
    starts = np.flatnonzero(np.diff(problem.cone_of, prepend=EQUAL - 1))
    sizes = np.diff(starts, append=len(problem.cone_of))
    exponential = clarabel.ExponentialConeT()
    cones = []
    for number, size in zip(problem.cone_of[starts].tolist(), sizes.tolist(), strict=True):
        if number < 0:
            cones.append(clarabel.ZeroConeT(size) if number == EQUAL else clarabel.NonnegativeConeT(size))
        elif (cone := problem.cones[number]).kind == "exp":
            cones.append(exponential)
        elif cone.kind == "soc":
            cones.append(clarabel.SecondOrderConeT(size))
        elif cone.kind == "psd":
            cones.append(clarabel.PSDTriangleConeT(int(cone.parameter)))
        else:
            cones.append(clarabel.PowerConeT(cone.parameter))
    return cones
