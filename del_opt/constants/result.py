"""What `regret_constant` returns."""

import json
from dataclasses import dataclass, field, replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from enum import StrEnum
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from del_opt._support.arrays import Floats, read_only
from del_opt._support.size_limits import require_within
from del_opt.constants.search.subproblem import nearest_witness
from del_opt.errors import MethodError
from del_opt.formulations.programme import LinearProgramme
from del_opt.formulations.relaxations import split_lifts
from del_opt.formulations.witness import Witness, tilted_joint_model, tilted_witness
from del_opt.model.mdp import MDP
from del_opt.model.rewards import RewardModel
from del_opt.model.validation import Label
from del_opt.planning.diagnosis import Case, Diagnosis
from del_opt.planning.planner import Plan
from del_opt.structures.base import Structure

if TYPE_CHECKING:
    import pandas as pd

    from del_opt.constants.certificate import Certificate

RESULT_VERSION = 1


class Kind(StrEnum):
    """What `value` is."""

    EXACT = "exact"
    """K_Φ, to within `lower` and `upper`."""
    UPPER_ESTIMATE = "upper estimate"
    """At least K_Φ: a rate that DEL can attain, and no lower bound on regret."""
    PARTIAL_BOUND = "partial bound"
    """A lower bound on regret that need not be tight, to within `lower`."""
    UNPROVED = "unproved"
    """The value of a programme, which proves nothing about K_Φ."""


class Status(StrEnum):
    """How the solve ended. `lower` and `upper` hold whichever it is."""

    SOLVED = "solved"
    TIME_LIMIT = "time limit"
    INTERRUPTED = "interrupted"
    STALLED = "stalled"
    """Rounding in the gaps or the cone solver did not allow `tol`, or left open whether a confusing MDP exists."""


_MEANINGS = {
    Kind.EXACT: "K: every uniformly good learner has regret of at least K log T, asymptotically",
    Kind.UPPER_ESTIMATE: "an upper estimate of K, which DEL can attain; it does not bound regret from below",
    Kind.PARTIAL_BOUND: "a partial bound: it bounds regret from below, and K may be larger",
    Kind.UNPROVED: "the programme's value only; it proves nothing about K",
}


@dataclass(frozen=True, eq=False, repr=False)
class RegretConstant:
    """The value of a programme for K_Φ(φ), its rates, and what they prove."""

    value: float
    """Σ η δ for `rates`, in units of reward."""
    lower: float
    upper: float
    """What is proved: `lower` ≤ K_Φ ≤ `upper`."""
    kind: Kind
    status: Status
    method: str
    rates: Floats
    """η* as (S, A): inf on the optimal pairs of R, and 0 on other optimal pairs and unavailable ones."""
    diagnosis: Diagnosis
    notes: tuple[str, ...]
    programme: LinearProgramme
    """The LP that was solved; for the exact method by cutting planes, the final master LP."""
    row_duals: Floats
    """The dual of each row of `programme`."""
    cuts: tuple[Witness, ...] | None = field(default=None)
    """The confusing MDP behind each row of a master LP."""

    @property
    def mdp(self) -> MDP:
        return self.programme.question.mdp

    @property
    def structure(self) -> Structure:
        return self.programme.question.stated or self.programme.question.structure

    @property
    def plan(self) -> Plan:
        return self.programme.question.plan

    @property
    def reward_model(self) -> RewardModel:
        return self.mdp.reward_model

    @property
    def case(self) -> Case:
        return self.diagnosis.case

    @property
    def least_gap(self) -> float:
        return self.plan.least_gap

    @cached_property
    def regrets(self) -> Floats:
        """η δ as (S, A), which sums to `value`."""
        explored = self.plan.suboptimal
        return read_only(np.multiply(self.rates, self.plan.gaps, out=np.zeros(explored.shape), where=explored))

    @property
    def shares(self) -> Floats:
        """Each pair's share of `value`, as fractions in (S, A)."""
        return self.regrets / (self.value or 1)

    @cached_property
    def duals(self) -> Floats:
        """The duals of the rows that guard against lifting each pair, as (S, A). They sum to the LP's value."""
        totals = np.bincount(self.programme.lifted, self.row_duals, self.rates.size)
        return read_only(totals.astype(np.float64).reshape(self.rates.shape))

    @cached_property
    def witnesses(self) -> tuple[Witness, ...]:
        """The confusing MDPs that bind, with their dual weights. `witness.to_mdp(k.mdp)` is the MDP itself."""
        self._require_exact()
        if self.mdp.outcomes is not None:
            raise MethodError("under joint rewards, ask for one pair at a time with confusing_model(state, action)")
        binding = np.flatnonzero(self.row_duals > 0)
        if self.cuts is None:
            require_within("dense_entries", len(binding) * self.mdp.n_states, "confusing_model gives one at a time.")
        return tuple(replace(self._witness(row), weight=float(self.row_duals[row])) for row in binding.tolist())

    def confusing_model(self, state: Label, action: Label) -> MDP | None:
        """The MDP in Φ with the least Σ η* KL in which this pair reaches its target; None if none is confusing."""
        self._require_exact()
        question = self.programme.question
        pair = question.suboptimal_pair(state, action)
        rates = self.rates.ravel()[question.suboptimal]
        if question.structure.splits:
            if pair not in split_lifts(question)[0]:
                return None
            if self.mdp.outcomes is not None:
                return tilted_joint_model(question, pair)
            witness: Witness | None = tilted_witness(question, pair)
        elif question.structure.members(self.mdp) is None:
            witness = nearest_witness(question, pair, rates, 1e-6)
        else:
            cuts = [replace(cut, lifted=pair) for cut in self.cuts or () if pair in question.liftable]
            confusing = [cut for cut in cuts if cut.excess(question) > question.rooms.tolerances[pair]]
            witness = min(confusing, key=lambda cut: cut.information(question) @ rates, default=None)
        return None if witness is None else witness.to_mdp(self.mdp)

    def certificate(self) -> "Certificate":
        """The evidence for `lower` and `upper`, to `save` and to `verify`."""
        from del_opt.constants.certificate import certificate_of

        if self.mdp.outcomes is not None:
            raise MethodError("joint rewards have no certificate; confusing_model(state, action) gives each witness")
        witnesses = self.witnesses if self.method == "exact" else ()
        return certificate_of(self.programme.question, witnesses, self.upper, self.rates)

    def _witness(self, row: int) -> Witness:
        if self.cuts is not None:
            return self.cuts[row]
        return tilted_witness(self.programme.question, int(self.programme.lifted[row]))

    def _require_exact(self) -> None:
        if self.method != "exact":
            raise MethodError(f"the method {self.method!r} finds no confusing models; use method='exact'")

    def _pair_columns(self) -> dict[str, Any]:
        pairs = np.flatnonzero(self.mdp.available)
        states, actions = zip(*map(self.mdp.pair_labels, pairs), strict=True)
        tables = {"gap": self.plan.gaps, "rate": self.rates, "regret": self.regrets, "share": self.shares}
        numbers = {name: table.ravel()[pairs] for name, table in (tables | {"dual": self.duals}).items()}
        return {"state": states, "action": actions, **numbers}

    def to_frame(self) -> "pd.DataFrame":
        """One row for each available pair: state, action, gap, rate, regret, share and dual."""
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
            "state_labels": list(self.mdp.state_labels),
            "action_labels": list(self.mdp.action_labels),
            "gaps": without_infinity(self.plan.gaps),
            **{name: without_infinity(getattr(self, name)) for name in ("rates", "shares", "duals")},
        }

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), allow_nan=False)

    def __repr__(self) -> str:
        return (
            f"<RegretConstant {self.value:.7g} ({self.kind}, {self.status}): {outwards(self.lower, self.upper)}; "
            f"{self.structure.name}, {self.method}, rewards {self.reward_model}>"
        )

    def __str__(self) -> str:
        solved = self.plan
        lines = [
            f"Value      {self.value:.7g}, which is {_MEANINGS[self.kind]}",
            f"Proved     {outwards(self.lower, self.upper)}",
            f"Question   {self.structure.name}, rewards {self.reward_model}",
            f"Method     {self.method}, {self.status}",
            f"MDP        gain {solved.gain:.6g}, span {solved.span:.6g}, least gap {solved.least_gap:.6g} "
            f"(ties up to {solved.tie_tol:.2g}), {self.case}",
        ]
        largest = [pair for pair in np.argsort(-self.regrets, axis=None, kind="stable")[:5] if self.regrets.flat[pair]]
        for place, pair in enumerate(largest):
            lines.append(
                f"{'' if place else 'Dearest':11}{self.mdp.pair_name(pair)}: rate {self.rates.flat[pair]:.5g}, "
                f"gap {solved.gaps.flat[pair]:.5g}, {self.shares.flat[pair]:.1%}"
            )
        return "\n".join(lines + [f"Note       {note}" for note in self.notes])


def without_infinity(values: Any) -> Any:
    """A number or nested lists of numbers, with None for what is not finite."""
    return np.where(np.isfinite(values), values, np.array(None)).tolist()


def rounded(value: float, rounding: str) -> str:
    """Seven digits, rounded the given way once the noise in the last bits is gone."""
    return f"{float(Context(prec=7, rounding=rounding).create_decimal(f'{value:.12g}')):.7g}"


def outwards(lower: float, upper: float) -> str:
    """A bracket on K as text that still holds."""
    return f"{rounded(lower, ROUND_FLOOR)} <= K <= {rounded(upper, ROUND_CEILING)}"
