"""Constraints that a user wrote in CVXPY: their checks, their `Region`, and the distance of an MDP from them."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from del_opt._support.arrays import Floats
from del_opt._support.modelling_lock import one_at_a_time
from del_opt._support.size_limits import require_within
from del_opt.errors import DelOptError, StructureError
from del_opt.model.mdp import MDP
from del_opt.structures.cone_form import region_of, with_balanced_squares
from del_opt.structures.cvxpy_residuals import has_formula, is_equality, signed_excess
from del_opt.structures.membership import coordinate_units, membership_tol, reward_units
from del_opt.structures.region import Region, coordinates

_PROBE = 1e-5


def checked_constraints(write: Callable[[Any, Any], Any], rows: Any, means: Any, owner: str) -> list[Any]:
    """The constraints that `write(rows, means)` returns, if all are convex. `owner` names them in messages."""
    import cvxpy as cp

    try:
        made = write(rows, means)
        found = [made] if isinstance(made, cp.Constraint) else list(made)
    except DelOptError:
        raise
    except Exception as error:
        raise StructureError(
            f"the function given to {owner} must return a list of constraints on P {rows.shape} and "
            f"R {means.shape}, but it raised {type(error).__name__}: {error}"
        ) from error
    for number, constraint in enumerate(found):
        _require_convex(number, constraint, owner)
    return found


def _require_convex(number: int, constraint: Any, owner: str) -> None:
    import cvxpy as cp

    if not isinstance(constraint, cp.Constraint):
        raise StructureError(f"item {number} of {owner} is not a CVXPY constraint: {constraint!r}")
    if isinstance(constraint, cp.FiniteSet) or cp.Problem(cp.Minimize(0), [constraint]).is_mixed_integer():
        raise StructureError(
            f"{_name(number, constraint, owner)} is not convex, since it is discrete; "
            "for a finite list of models, use Candidates"
        )
    if not constraint.is_dcp():
        raise StructureError(f"{_name(number, constraint, owner)} is not convex by CVXPY's rules (DCP)")
    if any(parameter.value is None for parameter in constraint.parameters()):
        raise StructureError(f"{_name(number, constraint, owner)} has a parameter with no value")


class _Violation(NamedTuple):
    distance: float
    """The excess over its slope, which does not depend on how the user scaled the constraint."""
    excess: float
    name: str


class CvxpyConstraints:
    """The constraints on the variables P and R of one MDP, with those that their atoms' domains imply."""

    @one_at_a_time
    def __init__(self, write: Callable[[Any, Any], Any], mdp: MDP, owner: str) -> None:
        import cvxpy as cp

        require_within("cone_entries", mdp.available.size * mdp.n_states)
        self.mdp = mdp
        self.owner = owner
        self.rows = cp.Variable(mdp.kernel.shape, name="P")
        self.means = cp.Variable(mdp.available.size, name="R")
        self.stated = checked_constraints(write, self.rows, self.means, owner)
        # Each with the number of its constraint. CVXPY's conic form leaves some out, as for odd powers.
        self.domains = [(number, each) for number, one in enumerate(self.stated) for each in domain_of(one)]

    def region(self) -> Region:
        """A domain that is not convex is left out. That is safe: a witness is still checked against it."""
        convex = [each for _, each in self.domains if each.is_dcp()]
        return self.region_of([*self.stated, *convex], self.mdp.reward_scale)

    @one_at_a_time
    def region_of(self, constraints: list[Any], reward_step: float) -> Region:
        if not constraints:
            return Region.everything(self.mdp)
        typical = coordinates(self.mdp.dense_kernel(), self.mdp.rewards)
        steps = np.repeat([0.1, 0.1 * reward_step], [self.rows.size, self.means.size])
        region = region_of(constraints, self.rows, self.means).tidied(zeros=False)
        return with_balanced_squares(region, typical, steps)

    def violation(self, rows: Floats, means: Floats) -> float:
        return self._worst(rows, means).distance

    def check(self) -> None:
        worst = self._worst(self.mdp.dense_kernel(), self.mdp.rewards.ravel())
        if worst.distance > membership_tol(self.mdp):
            raise StructureError(f"the MDP is not in the structure: it breaks {worst.name} by {worst.excess:.3g}")

    @one_at_a_time
    def _worst(self, rows: Floats, means: Floats) -> _Violation:
        """The farthest constraint from ψ. A broken domain comes first, since its atom then has no value."""
        violations = [_Violation(0.0, 0.0, "")]
        unsolved = []
        for place, (number, constraint) in enumerate([*self.domains, *enumerate(self.stated)]):
            if not self._can_evaluate(constraint):
                if constraint.is_dcp():
                    unsolved.append((number, constraint))
                continue
            measured = self._violation_of(constraint, rows, means)
            if measured is None:
                continue

            distance, excess = measured
            name = self._name_of(number)
            is_domain = place < len(self.domains)
            if not is_domain:
                violations.append(_Violation(distance, excess, name))
            elif distance > membership_tol(self.mdp):
                return _Violation(distance, excess, f"`{_text(constraint)}`, the domain of an atom in {name},")

        if unsolved:
            violations.append(self._solved_violation(unsolved, rows, means))
        return max(violations)

    def _can_evaluate(self, constraint: Any) -> bool:
        """Whether arithmetic on P and R alone tells if the constraint holds."""
        own = {self.rows.id, self.means.id}
        return has_formula(constraint) and all(variable.id in own for variable in constraint.variables())

    def _solved_violation(self, numbered: list[tuple[int, Any]], rows: Floats, means: Floats) -> _Violation:
        """The distance to all these constraints at once, since they may share variables of their own."""
        region = self.region_of([constraint for _, constraint in numbered], self.mdp.reward_scale)
        distance = region.violation(coordinates(rows, means), coordinate_units(self.mdp, means))
        numbers = sorted({number for number, _ in numbered})
        names = ", together with ".join(map(self._name_of, numbers[:4]))
        return _Violation(distance, distance, names)

    def _name_of(self, number: int) -> str:
        return _name(number, self.stated[number], self.owner)

    def _violation_of(self, constraint: Any, rows: Floats, means: Floats) -> tuple[float, float] | None:
        """The distance to a constraint on P and R alone, and its excess, if it fails."""

        def at(rows: Floats, means: Floats) -> Floats:
            self.rows.value = rows
            self.means.value = means
            return signed_excess(constraint)

        with np.errstate(all="ignore"):
            here = at(rows, means)
            excess = np.abs(here) if is_equality(constraint) else here
            excess = np.nan_to_num(excess, nan=np.inf, posinf=np.inf)
            if not np.any(excess > 0):
                return None

            # The excess over its slope is a distance, however the user scaled the constraint.
            changes = [np.abs(at(*probe) - here) for probe in _probes(self.mdp, rows, means)]
            slopes = np.nan_to_num(changes, posinf=0).max(axis=0) / _PROBE
            distances = np.where(excess > 0, excess / slopes, 0)
            return float(distances.max()), float(excess.max())


def domain_of(constraint: Any) -> list[Any]:
    """What the atoms in a constraint ask of their arguments."""
    return [each for part in constraint.args for each in part.domain if each.variables()]


def _probes(mdp: MDP, rows: Floats, means: Floats) -> Iterator[tuple[Floats, Floats]]:
    """A few fixed points about `_PROBE` away, with no negative probability and no reward out of range."""
    rng = np.random.default_rng(0)
    model = mdp.reward_model
    units = reward_units(mdp, means)
    for _ in range(6):
        moved_means = means + _PROBE * units * rng.uniform(-1, 1, means.shape)
        moved_rows = rows + _PROBE * rng.uniform(-1, 1, rows.shape)
        yield np.abs(moved_rows), np.clip(moved_means, model.low, model.high)


def _name(number: int, constraint: Any, owner: str) -> str:
    return f"constraint {number} of {owner} (`{_text(constraint)}`)"


def _text(constraint: Any) -> str:
    text = " ".join(str(constraint).split())
    return text if len(text) <= 120 else text[:117] + "..."
