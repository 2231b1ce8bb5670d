"""The user's own convex structure, written in CVXPY."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from del_opt.arrays import Floats
from del_opt.errors import DelOptError, InputError, SolverError, StructureError
from del_opt.mdp import MDP
from del_opt.rewards import Gaussian
from del_opt.size_limits import require_within
from del_opt.structures.base import Structure, membership_tol
from del_opt.structures.cone_form import region_of, with_balanced_squares
from del_opt.structures.region import Region, coordinates

# A distance to Φ that a cone solver finds is good to about this.
_SOLVED_DISTANCE = 1e-8
_PROBE = 1e-5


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
        rows, means, constraints = self._written_out(mdp)
        if not constraints:
            return Region.everything(mdp)
        typical = coordinates(mdp.dense_kernel(), mdp.rewards)
        steps = np.repeat([0.1, 0.1 * _reward_unit(mdp)], [rows.size, means.size])
        return with_balanced_squares(region_of(constraints, rows, means), typical, steps)

    def _worst(self, mdp: MDP, row_values: Floats, mean_values: Floats) -> tuple[float, float, str]:
        """The largest distance to a constraint, by how much that one fails in its own terms, and its name.

        A distance does not depend on how the user scaled the constraint, which a violation does.
        """
        rows, means, constraints = self._written_out(mdp)
        own = {rows.id, means.id}
        direct = {n: each for n, each in enumerate(constraints) if {one.id for one in each.variables()} <= own}
        with_helpers = {n: each for n, each in enumerate(constraints) if n not in direct}
        unit, found = _reward_unit(mdp), [(0.0, 0.0, "")]
        with np.errstate(all="ignore"):
            for number, constraint in direct.items():
                rows.value, means.value = row_values, mean_values
                excess = np.nan_to_num(constraint.violation(), nan=np.inf)
                if np.any(excess > 0):
                    slopes = _slopes(constraint, rows, means, _probes(mdp, row_values, mean_values, unit))
                    distance = np.where(excess > 0, excess / slopes, 0).max()
                    found.append((float(distance), float(excess.max()), _name(number, constraint)))
        if with_helpers:
            rows.value, means.value = row_values, mean_values
            distance = _distance(list(with_helpers.values()), rows, means, unit)
            names = ", together with ".join(_name(*each) for each in list(with_helpers.items())[:4])
            found.append((distance if distance > _SOLVED_DISTANCE else 0.0, distance, names))
        return max(found)

    def violation(self, mdp: MDP, rows: Floats, means: Floats) -> float:
        return self._worst(mdp, rows, means)[0]

    def check(self, mdp: MDP) -> None:
        distance, excess, name = self._worst(mdp, mdp.dense_kernel(), mdp.rewards.ravel())
        if distance > membership_tol(mdp):
            raise StructureError(f"the MDP is not in the structure: it breaks {name} by {excess:.3g}")


def _reward_unit(mdp: MDP) -> float:
    return float(np.ptp(mdp.rewards) or 1) if isinstance(mdp.reward_model, Gaussian) else mdp.reward_model.unit


def _probes(mdp: MDP, rows: Floats, means: Floats, unit: float) -> Iterator[tuple[Floats, Floats]]:
    """A few fixed points about `_PROBE` away, with no negative probability and no reward out of range."""
    rng, model = np.random.default_rng(0), mdp.reward_model
    for _ in range(6):
        moved = means + _PROBE * unit * rng.uniform(-1, 1, means.shape)
        yield np.abs(rows + _PROBE * rng.uniform(-1, 1, rows.shape)), np.clip(moved, model.low, model.high)


def _slopes(constraint: Any, rows: Any, means: Any, probes: Iterable[tuple[Floats, Floats]]) -> Floats:
    """About how fast each entry of a constraint moves, from the variables' present values. Of a cone, the fastest."""
    import cvxpy as cp

    by_entry = isinstance(constraint, cp.constraints.Inequality | cp.constraints.Equality)

    def values() -> Floats:
        return (
            np.asarray(constraint.expr.value)
            if by_entry
            else np.concatenate([np.ravel(part.value) for part in constraint.args])
        )

    here, changes = values(), []
    for rows.value, means.value in probes:
        changes.append(np.nan_to_num(np.abs(values() - here), posinf=0) / _PROBE)
    return np.max(changes, axis=0 if by_entry else None)


def _name(number: int, constraint: Any) -> str:
    text = " ".join(str(constraint).split())
    return f"constraint {number} of Convex (`{text if len(text) <= 120 else text[:117] + '...'}`)"


def _distance(constraints: list[Any], rows: Any, means: Any, unit: float) -> float:
    """From the variables' present values to the constraints, in the largest coordinate."""
    import cvxpy as cp

    distance = cp.maximum(cp.max(cp.abs(rows - rows.value)), cp.max(cp.abs(means - means.value)) / unit)
    problem = cp.Problem(cp.Minimize(distance), constraints)
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            return float(problem.solve(cp.CLARABEL, tol_gap_abs=1e-10, tol_feas=1e-10))
    except cp.SolverError as error:
        raise SolverError("the solver could not tell whether the MDP meets the constraints of Convex") from error
