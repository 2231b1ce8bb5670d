"""The user's own convex structure, written in CVXPY."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from del_opt.arrays import Floats
from del_opt.errors import DelOptError, InputError, SolverError, StructureError
from del_opt.mdp import MDP
from del_opt.size_limits import require_within
from del_opt.structures.base import Structure, membership_tol
from del_opt.structures.region import AT_MOST, EQUAL, Cone, Region

# A distance to Φ that a cone solver finds is good to about this.
_SOLVED_DISTANCE = 1e-8


@dataclass(frozen=True, eq=False, repr=False)
class Convex(Structure):
    """Φ is where `constraints(P, R)`, a list of convex CVXPY constraints, holds.

    P is (S*A, S) and R is (S*A,), with row x*A + a, in the units of the MDP's rewards. That rows are
    laws and rewards in range goes without saying. The constraints may use CVXPY variables of their own.
    """

    constraints: Callable[[Any, Any], Iterable[Any]]

    def __post_init__(self) -> None:
        if not callable(self.constraints):
            raise InputError("Convex takes a function of (P, R) that returns a list of CVXPY constraints")

    def cvxpy_constraints(self, mdp: MDP, rows: Any, means: Any) -> list[Any]:
        import cvxpy as cp

        try:
            made = self.constraints(rows, means)
            found = [made] if isinstance(made, cp.Constraint) else list(made)
        except DelOptError:
            raise
        except Exception as error:
            raise StructureError(
                f"the function given to Convex must return a list of constraints on P {rows.shape} and "
                f"R {means.shape}, but it raised {type(error).__name__}: {error}"
            ) from error
        for number, constraint in enumerate(found):
            if not isinstance(constraint, cp.Constraint):
                raise StructureError(f"item {number} of Convex is not a CVXPY constraint: {constraint!r}")
            if not constraint.is_dcp() or cp.Problem(cp.Minimize(0), [constraint]).is_mixed_integer():
                raise StructureError(f"{_name(number, constraint)} is not convex by CVXPY's rules (DCP)")
            if any(parameter.value is None for parameter in constraint.parameters()):
                raise StructureError(f"{_name(number, constraint)} has a parameter with no value")
        return found

    def _written_out(self, mdp: MDP) -> tuple[Any, Any, list[Any]]:
        import cvxpy as cp

        require_within("cone_entries", mdp.available.size * mdp.n_states)
        rows, means = cp.Variable(mdp.kernel.shape, name="P"), cp.Variable(mdp.available.size, name="R")
        return rows, means, self.cvxpy_constraints(mdp, rows, means)

    def region(self, mdp: MDP) -> Region:
        import cvxpy as cp

        rows, means, constraints = self._written_out(mdp)
        if not constraints:
            return Region.everything(mdp)
        problem = cp.Problem(cp.Minimize(cp.sum(rows) + cp.sum(means)), constraints)
        data = problem.get_problem_data(cp.CLARABEL, ignore_dpp=True)[0]
        starts, dims, matrix = data["param_prob"].var_id_to_col, data["dims"], sparse.csc_array(data["A"])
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

    def _worst(self, mdp: MDP, row_values: Floats, mean_values: Floats) -> tuple[float, str]:
        """The largest violation, and the name of the constraint that has it."""
        rows, means, constraints = self._written_out(mdp)
        rows.value, means.value = row_values, mean_values
        found, with_helpers = [(0.0, "")], {}
        for number, constraint in enumerate(constraints):
            if {variable.id for variable in constraint.variables()} <= {rows.id, means.id}:
                with np.errstate(all="ignore"):
                    excess = np.nan_to_num(np.max(constraint.violation()), nan=np.inf)
                found.append((float(excess), _name(number, constraint)))
            else:
                with_helpers[number] = constraint
        if with_helpers:
            distance = _distance(list(with_helpers.values()), rows, means)
            names = ", together with ".join(_name(*each) for each in list(with_helpers.items())[:4])
            found.append((distance if distance > _SOLVED_DISTANCE else 0.0, names))
        return max(found)

    def violation(self, mdp: MDP, rows: Floats, means: Floats) -> float:
        return self._worst(mdp, rows, means)[0]

    def check(self, mdp: MDP) -> None:
        excess, name = self._worst(mdp, mdp.dense_kernel(), mdp.rewards.ravel())
        if excess > membership_tol(mdp) * max(1, np.abs(mdp.rewards).max()):
            raise StructureError(f"the MDP is not in the structure: it breaks {name} by {excess:.3g}")


def _name(number: int, constraint: Any) -> str:
    text = " ".join(str(constraint).split())
    return f"constraint {number} of Convex (`{text if len(text) <= 120 else text[:117] + '...'}`)"


def _distance(constraints: list[Any], rows: Any, means: Any) -> float:
    """From the variables' present values to the constraints, in the largest coordinate."""
    import cvxpy as cp

    distance = cp.maximum(cp.max(cp.abs(rows - rows.value)), cp.max(cp.abs(means - means.value)))
    problem = cp.Problem(cp.Minimize(distance), constraints)
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            return float(problem.solve(cp.CLARABEL, tol_gap_abs=1e-10, tol_feas=1e-10))
    except cp.SolverError as error:
        raise SolverError("the solver could not tell whether the MDP meets the constraints of Convex") from error
