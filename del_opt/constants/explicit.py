"""The explicit models, open to users: the linear programmes, and the cone programmes behind the exact method."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from del_opt._support.arrays import Floats, choice, integer, number, numeric
from del_opt.constants.routes import route_of, single_lift_route
from del_opt.constants.separators.cones.subproblems import nearest_witness
from del_opt.episodic.problem import Episodic, state_in
from del_opt.episodic.reduction import posed
from del_opt.errors import InputError, MethodError
from del_opt.formulations.cones.alternatives import Alternatives
from del_opt.formulations.cones.nearest import Lift
from del_opt.formulations.programme import LinearProgramme
from del_opt.formulations.question import Question
from del_opt.formulations.views.nearest import nearest_cvxpy, nearest_pyomo
from del_opt.model.mdp import MDP
from del_opt.model.validation import Label
from del_opt.structures.base import Structure
from del_opt.structures.region import Region


def linear_programme(
    mdp: MDP | Episodic, structure: Structure | None = None, method: str = "exact", *, tie_tol: float | None = None
) -> LinearProgramme:
    """The `LinearProgramme` behind `regret_constant`, unsolved: min Σ η δ, subject to one row for each pair j.

        "exact", for a structure that splits:   η(j) K_inf(j; target_j) ≥ 1
        "envelope":                             Σ_i η(i) K_inf(i; target_j − ℓ_r − (H/2) ℓ_p) ≥ 1
        "pinsker", F_un:                        η(j) (δ(j) / (H + 1))² ≥ 2
        "pinsker", F_lip:                       Σ_i η(i) [δ(j) / (H + 1) − 2 ℓ(i, j)]₊² ≥ 2

    Where optimal play leaves some states behind, it also has `flow` rows. The relaxations then take their gaps under
    one potential, and "exact" runs its search and gives that LP. "partial" is the LP without them.

    >>> model = linear_programme(MDP([[[1.0], [1.0]]], [[0.75, 0.5]]), method="pinsker").to_pyomo()
    >>> print(model.information[0, 1].expr)
    2  <=  (gap[0,1]/(span + 1))**2*rate[0,1]
    """
    question = Question.checked(*posed(mdp, structure), method, tie_tol)
    route = route_of(question, method)
    route.require(question.mdp.reward_model)
    return route.programme(question)


def cone_model(
    mdp: MDP | Episodic, structure: Structure | None = None, method: str = "exact", *, tie_tol: float | None = None
) -> Any:
    """K as one CVXPY exponential-cone `Problem`, for no structure or one that splits by pair or class.

    `problem.var_dict["rate"]` is ordered as `linear_programme(mdp).variables`. Cone solvers lose accuracy at
    gaps below about 1e-3 and still report success, so quote `regret_constant`, not this.

    It has no flow rows. Where optimal play leaves some states behind, it takes only the `method` "partial".
    """
    question = Question.checked(*posed(mdp, structure), choice(method, "method", ("exact", "partial")), tie_tol)
    if method == "exact" and not question.plan.recurrent.all():
        raise MethodError(
            "optimal play leaves some states behind, so K is not one cone problem. method='partial' gives that of the "
            "partial bound, and linear_programme gives the LP of K."
        )
    return single_lift_route(question).cone_problem(question)


@dataclass(frozen=True, eq=False)
class NearestModel:
    """The solution of a `NearestModelProgramme`.

    Attributes:
        value: Σ η KL of `model`; inf if there is none.
        model: the nearest confusing MDP, or None.
    """

    value: float
    model: MDP | None


@dataclass(frozen=True, eq=False)
class NearestModelProgramme:
    """min Σ η KL over the ψ in Φ that equal φ on the optimal pairs, and in which one pair reaches its target.

    Attributes:
        question: the MDP, its structure and its plan.
        pair: the pair x*A + a that is lifted.
        weights: η, flat.
    """

    question: Question
    pair: int
    weights: Floats

    @property
    def parts(self) -> int:
        """How many convex parts Φ has. The programme's value is the least of theirs."""
        return len(self._branches())

    def solve(self, tol: float = 1e-6) -> NearestModel:
        """The `NearestModel`, found with our scaling and checks."""
        question = self.question
        rates = self.weights[self.question.suboptimal]
        witness = nearest_witness(question, self.pair, rates, number(tol, "tol", above=0))
        if witness is None:
            return NearestModel(np.inf, None)
        return NearestModel(
            float(witness.information(question.mdp, question.suboptimal) @ rates), witness.to_mdp(question.mdp)
        )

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
    mdp: MDP | Episodic,
    structure: Structure | None,
    state: Label | tuple[int, Label],
    action: Label,
    rates: Any = None,
    *,
    tie_tol: float | None = None,
) -> NearestModelProgramme:
    """The `NearestModelProgramme` of f_j(η): min Σ η KL over the ψ in which j = (`state`, `action`) is confusing.

    `rates` is η as (S, A), such as a result's; it is 1 unless given, and is ignored at optimal pairs.
    """
    question = Question.checked(*posed(mdp, structure), "exact", tie_tol).within_reach
    state = state_in(mdp, state)
    mdp = question.mdp
    single_lift_route(question).require_nearest_programmes()
    mdp.reward_model.form_for("nearest_model_programme", "See a result's confusing_model.")
    table = np.ones(mdp.available.shape) if rates is None else numeric(rates, "rates")
    if table.shape != mdp.available.shape:
        raise InputError(f"rates must have the shape {mdp.available.shape}, not {table.shape}")
    weights = np.where(question.plan.suboptimal, table, 0.0).ravel()
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError("the rates of suboptimal pairs must be finite and not negative")
    return NearestModelProgramme(question, question.suboptimal_pair(state, action), weights)
