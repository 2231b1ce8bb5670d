"""The cone programmes behind the exact method, open to users."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from del_opt._support.arrays import Floats, integer, number, numeric
from del_opt._support.size_limits import require_within
from del_opt.constants.search.subproblem import nearest_witness
from del_opt.errors import InputError, MethodError
from del_opt.formulations.alternatives import Alternatives
from del_opt.formulations.cone_views import nearest_cvxpy, nearest_pyomo, split_cone_problem
from del_opt.formulations.nearest import Lift
from del_opt.formulations.question import Question
from del_opt.formulations.relaxations import split_programme
from del_opt.model.mdp import MDP
from del_opt.model.validation import Label
from del_opt.structures.base import Structure
from del_opt.structures.region import Region


def cone_model(mdp: MDP, structure: Structure | None = None, *, tie_tol: float | None = None) -> Any:
    """K as one CVXPY exponential-cone `Problem`, for no structure or one that splits by pair or class.

    `problem.var_dict["rate"]` is ordered as `linear_programme(mdp).variables`. Cone solvers lose accuracy at
    gaps below about 1e-3 and still report success, so quote `regret_constant`, not this.
    """
    question = Question.checked(mdp, structure, "exact", tie_tol)
    if not question.structure.splits:
        raise MethodError(
            f"{question.structure.name} has one cone programme for each pair: use nearest_model_programme"
        )
    require_within("cone_entries", mdp.kernel.nnz, "linear_programme gives the same problem as an LP.")
    return split_cone_problem(split_programme(question))


@dataclass(frozen=True, eq=False)
class NearestModel:
    """The nearest confusing MDP and its Σ η KL; None and inf if there is none."""

    value: float
    model: MDP | None


@dataclass(frozen=True, eq=False)
class NearestModelProgramme:
    """min Σ η KL over the ψ in Φ that equal φ on the optimal pairs, and in which one pair reaches its target."""

    question: Question
    pair: int
    weights: Floats
    """η, flat."""

    @property
    def parts(self) -> int:
        """How many convex parts Φ has. The programme's value is the least of theirs."""
        return len(self._branches())

    def solve(self, tol: float = 1e-6) -> NearestModel:
        """Solve it with our scaling and checks."""
        question = self.question
        rates = self.weights[self.question.suboptimal]
        if (witness := nearest_witness(question, self.pair, rates, number(tol, "tol", above=0))) is None:
            return NearestModel(np.inf, None)
        return NearestModel(float(witness.information(question) @ rates), witness.to_mdp(question.mdp))

    def to_cvxpy(self, part: int = 0) -> Any:
        """A `Problem` in `P` (S*A, S) and `R` (S*A,), with the constraints "target", "pinned" and "laws" first."""
        return nearest_cvxpy(*self._data(part))

    def to_pyomo(self, part: int = 0) -> Any:
        """A nonlinear `ConcreteModel` in `P[state, action, next_state]` and `R[state, action]`, for Ipopt, say."""
        return nearest_pyomo(*self._data(part))

    def _branches(self) -> list[Region]:
        structure = self.question.structure
        return structure.branches(self.question.mdp, self.pair, structure.couples_states)

    def _data(self, part: int) -> tuple[Alternatives, Region, Lift, Floats]:
        question = self.question
        branches = self._branches()
        if integer(part, "part", least=0) >= len(branches):
            raise InputError(f"part must be below {len(branches)}, not {part}")
        space = Alternatives(question.mdp, question.structure, question.gaps == 0)
        return space, branches[part], Lift(self.pair, question.plan.heights, question.gaps[self.pair]), self.weights


def nearest_model_programme(
    mdp: MDP,
    structure: Structure | None,
    state: Label,
    action: Label,
    rates: Any = None,
    *,
    tie_tol: float | None = None,
) -> NearestModelProgramme:
    """The programme for the nearest confusing MDP in which (`state`, `action`) reaches its target.

    `rates` is η as (S, A), such as a result's; it is 1 unless given, and is ignored at optimal pairs.
    """
    question = Question.checked(mdp, structure, "exact", tie_tol)
    if mdp.outcomes is not None or question.structure.members(mdp) is not None:
        raise MethodError("joint rewards and finite structures have no such programme; see a result's confusing_model")
    table = np.ones(mdp.available.shape) if rates is None else numeric(rates, "rates")
    if table.shape != mdp.available.shape:
        raise InputError(f"rates must have the shape {mdp.available.shape}, not {table.shape}")
    weights = np.where(question.plan.suboptimal, table, 0.0).ravel()
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError("the rates of suboptimal pairs must be finite and not negative")
    return NearestModelProgramme(question, question.suboptimal_pair(state, action), weights)
