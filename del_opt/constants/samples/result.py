"""What `sample_complexity` returns."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from del_opt._support.arrays import Floats, Ints, number, read_only, totals_by
from del_opt._support.digits import Bounds
from del_opt.constants.bracket import Bracket
from del_opt.constants.claims import Kind, Status
from del_opt.constants.engine.cuts import Cuts
from del_opt.constants.engine.flows import balancing_cost
from del_opt.constants.engine.instance import Instance
from del_opt.constants.engine.master import Lower, Upper
from del_opt.constants.engine.relaxation import within_gaps
from del_opt.constants.engine.search import Outcome
from del_opt.constants.figures import Answer
from del_opt.constants.proofs.certificate import Certificate
from del_opt.constants.proofs.samples.forms import InformationProof, SampleProof
from del_opt.constants.result import without_infinity
from del_opt.constants.samples.problem import Identification
from del_opt.divergences.witness import Witness
from del_opt.divergences.witness_table import weighted, weights_of
from del_opt.errors import InputError, MethodError
from del_opt.formulations.programme import LinearProgramme
from del_opt.model.mdp import MDP
from del_opt.model.rewards import RewardModel
from del_opt.structures.base import Structure

if TYPE_CHECKING:
    import pandas as pd

_VERSION = 1
_MEANINGS = {
    Kind.EXACT: "T*: naming the optimal policy at the risk p takes at least T* kl(p, 1 - p) samples",
    Kind.PARTIAL_BOUND: "an open bracket: its lower end bounds the number of samples, and T* may be larger",
    Kind.CONSTRAINED: "the value under your constraints, and not T*",
}


@dataclass(frozen=True, eq=False, repr=False)
class SampleComplexity:
    """T* between two proved ends, and where to sample.

    Attributes:
        value: `upper` if the bracket is closed, and otherwise `lower`.
        lower, upper: what is proved: `lower` ≤ T* ≤ `upper`. Under `constraints` they bracket `value` instead.
        kind: what `value` is, as a `Kind`: "exact", "partial bound" or "constrained".
        status: how the solve ended, as a `Status`.
        rates: samples of each pair per log(1 / risk), as (S, A). They sum to `upper`, and prove it.
        structure: Φ.
        discount: γ, or None for a bandit that was given none.
        sampling: "generative" or "online".
        notes: what else a reader of the number should know.
        programme: the final master LP, with a row for each confusing MDP.
        row_duals: the dual of each of its rows.
    """

    value: float
    lower: float
    upper: float
    kind: Kind
    status: Status
    rates: Floats
    structure: Structure
    discount: float | None
    sampling: str
    notes: tuple[str, ...]
    programme: LinearProgramme
    row_duals: Floats
    _problem: Identification
    _instance: Instance
    _lower: Lower
    _upper: Upper

    @property
    def mdp(self) -> MDP:
        """φ."""
        return self._problem.mdp

    @property
    def reward_model(self) -> RewardModel:
        """The family of reward laws that the number is about."""
        return self.mdp.reward_model

    @property
    def weights(self) -> Floats:
        """Each pair's share of the samples, as (S, A). All are 0 if no sample is needed, or there is no `upper`."""
        return self.rates / (self.rates.sum() or 1)

    @property
    def policy(self) -> Ints:
        """The optimal action at each state."""
        return self._problem.question.plan.policy

    @property
    def values(self) -> Floats:
        """V*, as (S,). For a bandit with no discount, it is the best mean."""
        return self._problem.full_values

    @cached_property
    def gaps(self) -> Floats:
        """V*(x) − Q*(x, a) as (S, A), with inf at unavailable pairs."""
        problem = self._problem
        gaps = np.where(self.mdp.available, 0.0, np.inf)
        gaps.flat[problem.rivals] = problem.gaps[problem.rivals]
        return read_only(gaps)

    @property
    def least_gap(self) -> float:
        """δ_min; inf if no state has a choice."""
        return float(self.gaps.min(initial=np.inf, where=self.gaps > 0))

    @cached_property
    def witnesses(self) -> tuple[Witness, ...]:
        """The confusing MDPs that bind, with their dual weights. In each, the pair `lifted` beats the policy."""
        binding = self._lower.binding()
        return tuple(weighted(binding.cuts.witnesses(), binding.duals.weights))

    @property
    def constraint_duals(self) -> dict[Any, float]:
        """For each row of `constraints`, by its name or position, the slope of the value in the row's right side."""
        constraints = self.programme.constraints
        if constraints is None:
            return {}
        multipliers = self._lower.duals.multipliers
        return constraints.by_name(multipliers if len(multipliers) else np.zeros(len(constraints.names)))

    def least_samples(self, risk: float) -> float:
        """A lower bound on the mean number of samples of any learner that errs with a chance of at most `risk`.

        It is `lower` · kl(risk, 1 − risk). Online it is a little less, since a trajectory need not end where it began.
        """
        self._require_unconstrained("a bound on the number of samples")
        risk = checked_risk(risk)
        potential = self._lower.duals.potential
        unfinished = np.ptp(potential) if len(potential) else 0.0
        return float(max(self.lower * (1 - 2 * risk) * (np.log1p(-risk) - np.log(risk)) - unfinished, 0))

    def certificate(self) -> Certificate:
        """The evidence for `lower` and `upper`, to `save` and to `verify`."""
        self._require_unconstrained("a certificate")
        instance = self._instance
        sound = [each for each in self.witnesses if not self._problem.verdicts.flaw_in(each)]
        duals = self._lower.duals._replace(weights=weights_of(sound))
        feasible = within_gaps(instance, Cuts.of_witnesses(instance, sound).rows, duals)
        assert feasible is not None  # The search has used this potential.
        total = float(feasible.weights.sum())
        information = self._upper.proof()
        assert information is None or isinstance(information, InformationProof)
        links = instance.flows.base if instance.has_flow_rows and self.upper < np.inf else np.zeros(0)
        return Certificate(
            mdp=self.mdp,
            structure=self.structure,
            tie_tol=0.0,
            lower=self.lower if self.lower <= total * (1 + 1e-10) else total,
            upper=self.upper,
            rates=self.rates,
            witnesses=weighted(sound, feasible.weights),
            samples=SampleProof(self._problem.discount, instance.has_flow_rows, duals.potential, information, links),
        )

    def _require_unconstrained(self, wanted: str) -> None:
        if self.kind is Kind.CONSTRAINED:
            raise MethodError(f"{wanted} needs T*, and a result under `constraints` is not that")

    @property
    def _duals(self) -> Floats:
        """Those of the rows that each pair names."""
        return totals_by(self.programme.lifted, self.row_duals, self.rates.size).reshape(self.rates.shape)

    def to_frame(self) -> "pd.DataFrame":
        """One row for each available pair: state, action, gap, rate, weight and dual."""
        import pandas as pd

        pairs = np.flatnonzero(self.mdp.available)
        states, actions = zip(*map(self.mdp.pair_labels, pairs), strict=True)
        tables = {"gap": self.gaps, "rate": self.rates, "weight": self.weights, "dual": self._duals}
        return pd.DataFrame(
            {"state": states, "action": actions} | {name: each.flat[pairs] for name, each in tables.items()}
        )

    def to_dict(self) -> dict[str, Any]:
        """Plain values for strict JSON, in which None stands for infinity."""
        duals = {str(name): dual for name, dual in self.constraint_duals.items()}
        return {
            "format": "del_opt.samples",
            "version": _VERSION,
            **{name: without_infinity(getattr(self, name)) for name in ("value", "lower", "upper")},
            **{name: str(getattr(self, name)) for name in ("kind", "status", "sampling", "reward_model")},
            "discount": self.discount,
            "structure": self.structure.name,
            "notes": list(self.notes),
            "state_labels": list(self.mdp.state_labels),
            "action_labels": list(self.mdp.action_labels),
            "policy": self.policy.tolist(),
            **{
                name: without_infinity(getattr(self, name))
                for name in ("values", "least_gap", "gaps", "rates", "weights")
            },
            "duals": self._duals.tolist(),
            **({"constraint_duals": duals} if duals else {}),
        }

    def to_json(self) -> str:
        """`to_dict` as strict JSON."""
        return json.dumps(self.to_dict(), allow_nan=False)

    @property
    def _answer(self) -> Answer:
        return Answer(self.value, self.lower, self.upper, self.kind)

    @property
    def _proved(self) -> str:
        return Bounds(self.lower, self.upper).around("value" if self.kind is Kind.CONSTRAINED else "T*")

    @property
    def _question(self) -> str:
        discount = "" if self.discount is None else f", discount {self.discount:.10g}"
        return f"{self.structure.name}, rewards {self.reward_model}{discount}, {self.sampling} sampling"

    def __repr__(self) -> str:
        return (
            f"<SampleComplexity {self._answer.text(7)} ({self.kind}, {self.status}): {self._proved}; {self._question}>"
        )

    def __str__(self) -> str:
        kind = Kind.PARTIAL_BOUND if self._answer.is_open and self.kind is Kind.EXACT else self.kind
        lines = [
            f"Value      {self._answer.text(7)}, which is {_MEANINGS[kind]}",
            f"Proved     {self._proved}",
            f"Question   {self._question}",
            f"Search     {self.status}",
            f"MDP        least gap {self.least_gap:.6g}",
        ]
        most = [pair for pair in np.argsort(-self.rates, axis=None, kind="stable")[:5] if self.rates.flat[pair]]
        for place, pair in enumerate(most):
            heading = "" if place else "Sample"
            lines.append(
                f"{heading:11}{self.mdp.pair_name(pair)}: rate {self.rates.flat[pair]:.5g}, "
                f"gap {self.gaps.flat[pair]:.5g}, {self.weights.flat[pair]:.1%}"
            )
        return "\n".join(lines + [f"Note       {note}" for note in self.notes])


def checked_risk(risk: float) -> float:
    if number(risk, "risk", above=0) >= 0.5:
        raise InputError(f"risk must be below 0.5, not {risk:g}")
    return float(risk)


def result_of(
    problem: Identification, stated: Structure, discount: float | None, sampling: str, outcome: Outcome
) -> SampleComplexity:
    master = outcome.master
    instance = master.instance
    found = Bracket.of_search(outcome)
    upper = found.upper
    if instance.has_flow_rows and upper < np.inf:
        upper += balancing_cost(instance.network, found.rates, upper)
    is_closed = found.status is Status.SOLVED
    kind = Kind.EXACT if is_closed else Kind.PARTIAL_BOUND
    return SampleComplexity(
        value=upper if is_closed else found.lower,
        lower=found.lower,
        upper=upper,
        kind=kind if instance.constraints is None else Kind.CONSTRAINED,
        status=found.status,
        rates=read_only(instance.flat(found.rates).reshape(problem.mdp.available.shape)),
        structure=stated,
        discount=discount,
        sampling=sampling,
        notes=(*problem.mdp.notes, *filter(None, [found.why])),
        programme=found.programme,
        row_duals=read_only(found.duals),
        _problem=problem,
        _instance=instance,
        _lower=master.lower,
        _upper=master.upper,
    )
