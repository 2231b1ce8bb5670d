"""What `regret_constant` returns."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from del_opt._support.arrays import Floats, read_only
from del_opt.constants.bracket import Bracket
from del_opt.constants.claims import MEANINGS, OPEN_BRACKET, Kind, Status
from del_opt.constants.figures import Answer, outwards
from del_opt.constants.onset import onset_of, steps
from del_opt.constants.proofs.certificate import Certificate
from del_opt.constants.routes import single_lift_route
from del_opt.constants.routes.base import Route
from del_opt.divergences.witness import Witness
from del_opt.divergences.witness_table import weighted
from del_opt.episodic.problem import Episodic, state_in
from del_opt.episodic.reduction import problem_behind
from del_opt.episodic.wording import plain_description, state_columns
from del_opt.errors import MethodError, SolverError
from del_opt.formulations.programme import LinearProgramme
from del_opt.model.mdp import MDP
from del_opt.model.rewards import RewardModel
from del_opt.model.validation import Label
from del_opt.planning.diagnosis import Case, Diagnosis
from del_opt.planning.occupancy import home_states, occupancy
from del_opt.planning.planner import Plan
from del_opt.structures.base import Structure

if TYPE_CHECKING:
    import pandas as pd

RESULT_VERSION = 3


@dataclass(frozen=True, eq=False, repr=False)
class RegretConstant:
    """The value of a programme for K_Φ(φ), its rates, and what they prove.

    Attributes:
        value: Σ η δ for `rates`, in units of reward; but `lower`, if a search with flows left the bracket open.
        lower, upper: what is proved: `lower` ≤ K_Φ ≤ `upper`. Under `constraints` they bracket `value` instead.
        kind: what `value` is, as a `Kind`.
        status: how the solve ended, as a `Status`.
        method: the method that was asked for.
        rates: η* as (S, A): inf on the pairs that optimal play uses for ever, and 0 on unavailable ones. Where
            optimal play leaves some states behind, it is a flow.
        diagnosis: which bound the MDP admits.
        notes: what else a reader of the number should know.
        programme: the LP that was solved; for the exact method by cutting planes, the final master LP.
        row_duals: the dual of each row of `programme`, for a right side of 1.
        cuts: the confusing MDP behind each row of a master LP, and otherwise None.
    """

    value: float
    lower: float
    upper: float
    kind: Kind
    status: Status
    method: str
    rates: Floats
    diagnosis: Diagnosis
    notes: tuple[str, ...]
    programme: LinearProgramme
    row_duals: Floats
    cuts: tuple[Witness, ...] | None = None
    _found: tuple[Route, Bracket] | None = None

    @property
    def mdp(self) -> MDP:
        """φ; for an `Episodic`, its `loop`, whose states the arrays follow."""
        return self.programme.question.mdp

    @property
    def problem(self) -> MDP | Episodic:
        """What was asked about: the `Episodic`, or else `mdp`."""
        return problem_behind(self.structure) or self.mdp

    @property
    def structure(self) -> Structure:
        """Φ, as a structure for `mdp`."""
        return self.programme.question.stated or self.programme.question.structure

    @property
    def plan(self) -> Plan:
        """The gain, the bias and the gaps of φ."""
        return self.programme.question.asked.plan

    @property
    def reward_model(self) -> RewardModel:
        """The family of reward laws that the number is about."""
        return self.mdp.reward_model

    @property
    def case(self) -> Case:
        """Which states optimal play returns to."""
        return self.diagnosis.case

    @property
    def least_gap(self) -> float:
        """δ_min."""
        return self.plan.least_gap

    @cached_property
    def regrets(self) -> Floats:
        """η δ as (S, A), which sums to the cost of `rates`."""
        explored = self.plan.suboptimal
        return read_only(np.multiply(self.rates, self.plan.gaps, out=np.zeros(explored.shape), where=explored))

    @property
    def shares(self) -> Floats:
        """Each pair's share of that cost, as fractions in (S, A)."""
        return self.regrets / (self.regrets.sum() or 1)

    @cached_property
    def duals(self) -> Floats:
        """The duals of the rows that each pair names, as (S, A). They sum to the LP's value."""
        totals = np.bincount(self.programme.lifted, self.row_duals, self.rates.size)
        return read_only(totals.astype(np.float64).reshape(self.rates.shape))

    @property
    def constraint_duals(self) -> dict[Any, float]:
        """For each row of `constraints`, by its name or position, the slope of the value in the row's right side."""
        constraints = self.programme.constraints
        if constraints is None:
            return {}
        multipliers = self._solved[1].multipliers
        return constraints.by_name(multipliers if len(multipliers) else np.zeros(len(constraints.names)))

    @cached_property
    def occupancy(self) -> Floats:
        """μ* as (S,): the share of steps at each state, under even play of the optimal pairs that can go on for ever.

        Separate classes of optimal play weigh the same. It raises a `SolverError` where it cannot be found.
        """
        return read_only(occupancy(self.mdp, self.plan))

    @cached_property
    def onset(self) -> float:
        """The least T from which T μ*(x) ≥ Σ_a η(x, a) log T wherever play returns: a guide to when K can apply.

        All exploration, away states included, must also fit into T steps.
        It is inf if it overflows, and NaN if `occupancy` cannot be found.
        """
        try:
            return onset_of(self.rates, self.occupancy, home_states(self.mdp, self.plan))
        except SolverError:
            return np.nan

    @cached_property
    def witnesses(self) -> tuple[Witness, ...]:
        """The confusing MDPs that bind, with their dual weights. `witness.to_mdp(k.mdp)` is the MDP itself."""
        return tuple(self._weighted)

    @cached_property
    def _weighted(self) -> Sequence[Witness]:
        binding = np.flatnonzero(self.row_duals > 0)
        route, bracket = self._solved
        return weighted(route.witnesses(bracket, binding.tolist()), self.row_duals[binding])

    def confusing_model(self, state: Label | tuple[int, Label], action: Label) -> MDP | None:
        """The MDP in Φ with the least Σ η* KL in which this pair reaches its target; None if none is confusing.

        For an `Episodic` it is a loop. With a horizon, `state` is (stage, state).
        """
        route, bracket = self._solved
        return route.nearest_after(
            bracket, self.mdp.pair_index(state_in(self.problem, state), action), self.rates.ravel()
        )

    def certificate(self) -> Certificate:
        """The evidence for `lower` and `upper`, to `save` and to `verify`."""
        from del_opt.constants.provers.multipliers import with_multipliers  # It loads every solver.

        if self.kind is Kind.CONSTRAINED:
            raise MethodError("a certificate proves a bracket on K, and a result under `constraints` is not one")
        route, bracket = self._solved
        found = route.certificate(bracket, self._weighted if route.proves_lower else (), self.upper)
        found = replace(found, witnesses=found._held, problem=problem_behind(self.structure))
        return with_multipliers(found, bracket.programme.question.asked)

    @property
    def _solved(self) -> tuple[Route, Bracket]:
        """The route and what it found, or as much of that as a result built by hand shows."""
        if self._found is not None:
            return self._found
        programme = self.programme
        rates = self.rates.ravel()[programme.columns]
        bracket = Bracket(self.lower, self.value, rates, programme, self.row_duals, self.cuts, self.status)
        return single_lift_route(programme.question, self.method), bracket

    def _pair_columns(self) -> dict[str, Any]:
        pairs = np.flatnonzero(self.mdp.available)
        states, actions = zip(*map(self.mdp.pair_labels, pairs), strict=True)
        tables = {
            "gap": self.plan.gaps,
            "rate": self.rates,
            "regret": self.regrets,
            "share": self.shares,
            "dual": self.duals,
        }
        places: dict[str, Any] = {"state": states}
        if isinstance(problem := self.problem, Episodic):
            own_states = (pairs // self.mdp.n_actions).tolist()
            places = {name: [column[at] for at in own_states] for name, column in state_columns(problem).items()}
        return places | {"action": actions} | {name: table.ravel()[pairs] for name, table in tables.items()}

    def to_frame(self) -> "pd.DataFrame":
        """One row for each available pair: state, action, gap, rate, regret, share and dual.

        With a horizon, the stage comes first.
        """
        import pandas as pd

        return pd.DataFrame(self._pair_columns())

    def to_dict(self) -> dict[str, Any]:
        """Plain values for strict JSON, in which None stands for infinity."""
        return {
            "format": "del_opt.result",
            "version": RESULT_VERSION,
            **{name: without_infinity(getattr(self, name)) for name in ("value", "lower", "upper")},
            **{name: str(getattr(self, name)) for name in ("kind", "status", "method", "reward_model", "case")},
            "structure": self.structure.name,
            "left_out": list(self.diagnosis.left_out),
            "notes": list(self.notes),
            **{name: without_infinity(getattr(self.plan, name)) for name in ("gain", "span", "least_gap", "tie_tol")},
            "onset": without_infinity(self.onset),
            "state_labels": list(self.mdp.state_labels),
            "action_labels": list(self.mdp.action_labels),
            "gaps": without_infinity(self.plan.gaps),
            **{name: without_infinity(getattr(self, name)) for name in ("rates", "shares", "duals")},
            **self._optional_fields(),
        }

    def _optional_fields(self) -> dict[str, Any]:
        additions: dict[str, Any] = {}
        if duals := self.constraint_duals:
            additions["constraint_duals"] = {str(name): dual for name, dual in duals.items()}
        if isinstance(problem := self.problem, Episodic):
            additions["episodes"] = plain_description(problem)
        cuts = zip(self.cuts, self.row_duals.tolist(), strict=True) if self.cuts else ()
        thetas = [
            {"theta": cut.theta.tolist(), "weight": dual} for cut, dual in cuts if dual > 0 and cut.theta is not None
        ]
        return additions | ({"witnesses": thetas} if thetas else {})

    def to_json(self) -> str:
        """`to_dict` as strict JSON."""
        return json.dumps(self.to_dict(), allow_nan=False)

    @property
    def _proved(self) -> str:
        return outwards(self.lower, self.upper, is_k=self.kind is not Kind.CONSTRAINED)

    def __repr__(self) -> str:
        return (
            f"<RegretConstant {Answer.of_result(self).text(7)} ({self.kind}, {self.status}): "
            f"{self._proved}; {self.structure.name}, {self.method}, rewards {self.reward_model}>"
        )

    def __str__(self) -> str:
        solved = self.plan
        answer = Answer.of_result(self)
        meaning = OPEN_BRACKET if answer.is_open and self.kind is not Kind.CONSTRAINED else MEANINGS[self.kind]
        lines = [
            f"Value      {answer.text(7)}, which is {meaning}",
            f"Proved     {self._proved}",
            f"Question   {self.structure.name}, rewards {self.reward_model}",
            *([f"Episodes   {self.problem.summary}"] if isinstance(self.problem, Episodic) else []),
            f"Method     {self.method}, {self.status}",
            f"MDP        gain {solved.gain:.6g}, span {solved.span:.6g}, least gap {solved.least_gap:.6g} "
            f"(ties up to {solved.tie_tol:.2g}), {self.case}",
            f"Onset      {steps(self.onset)}",
        ]
        dearest = [pair for pair in np.argsort(-self.regrets, axis=None, kind="stable")[:5] if self.regrets.flat[pair]]
        for place, pair in enumerate(dearest):
            heading = "" if place else "Dearest"
            lines.append(
                f"{heading:11}{self.mdp.pair_name(pair)}: rate {self.rates.flat[pair]:.5g}, "
                f"gap {solved.gaps.flat[pair]:.5g}, {self.shares.flat[pair]:.1%}"
            )
        return "\n".join(lines + [f"Note       {note}" for note in self.notes])


def without_infinity(values: Any) -> Any:
    """A number or nested lists of numbers, with None for what is not finite."""
    return np.where(np.isfinite(values), values, np.array(None)).tolist()
