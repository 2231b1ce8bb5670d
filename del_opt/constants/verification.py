"""Check a certificate without the search that made it.

The lower end is weak duality. If confusing MDPs ψ_c in Φ have weights μ_c ≥ 0 with Σ_c μ_c KL_c(i) ≤ δ(i) at
every pair i, then any feasible η costs Σ η δ ≥ Σ_c μ_c Σ η KL_c ≥ Σ μ_c. That is arithmetic on arrays.
The upper end holds if the rates give every f_j ≥ 1, which the exact route of the question is asked.
`checks/` has the same for a certificate with flows.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from del_opt._support.arrays import Floats, number
from del_opt.constants.certificate import Certificate, loads
from del_opt.constants.figures import outwards
from del_opt.constants.proofs.flow import lower_flaws, upper_flaws
from del_opt.constants.proofs.membership import WITNESS_TOL
from del_opt.constants.proofs.witnesses import sound_single_lifts
from del_opt.constants.routes import single_lift_route
from del_opt.constants.routes.base import Information
from del_opt.constants.statement import statement_of
from del_opt.constants.terms import terms_of
from del_opt.constants.vetting import lift_flaw, restated
from del_opt.divergences.witness_table import information_of, weights_of
from del_opt.errors import GainError, InputError, SolverError, StructureError
from del_opt.files.documents import FilePath
from del_opt.formulations.network import Network
from del_opt.formulations.question import Question
from del_opt.planning.homes import Homes
from del_opt.structures.base import Structure

_ROUNDING = 1e-9
_SHOWN = 5
_MOST_FLAWED = 50


@dataclass(frozen=True)
class Verification:
    """The verdict on a certificate, which is true if the certificate holds.

    Attributes:
        claim: what the certificate says, in words: its two ends, and the whole question that they are for.
        failures: what is wrong with it; empty if it holds.
        tol: the relative shortfall in information that was put down to the cone solver.
        conditions: the tolerances that it chose for itself, on which the verdict rests. `claim` repeats them.
    """

    claim: str
    failures: tuple[str, ...]
    tol: float
    conditions: tuple[str, ...] = ()

    @property
    def valid(self) -> bool:
        """Whether the certificate holds."""
        return not self.failures

    def __bool__(self) -> bool:
        return self.valid

    def __str__(self) -> str:
        if self.failures:
            shown = list(self.failures[:_SHOWN])
            if len(self.failures) > _SHOWN:
                shown.append(f"and {len(self.failures) - _SHOWN} more")
            return "\n  ".join([f"Not verified: {self.claim}", *shown])
        verdict = "Verified on its own terms" if self.conditions else "Verified"
        return (
            f"{verdict}: {self.claim}\n"
            f"Each witness is within {WITNESS_TOL:g} of the structure, and the upper end holds to {self.tol:g}, "
            "relative."
        )


def verify(
    certificate: Certificate | FilePath,
    structure: Structure | None = None,
    *,
    tol: float = 1e-6,
    trust_tolerances: bool = False,
) -> Verification:
    """Check a certificate, or the file of one, and return a `Verification`, which is true if it holds.

    A certificate states its model's precision and its `tie_tol`. Where they are not those of float64, the verdict
    says so. A precision coarser than 1e-3, and ties of over 0.3% of the rewards' spread, are not taken on trust.

    Args:
        structure: needed if the file could not hold it, as for `Convex`; it takes the place of the file's own.
        tol: the relative shortfall in information that is put down to the cone solver.
        trust_tolerances: take any precision and `tie_tol` that the certificate states.
    """
    tol = number(tol, "tol", above=0, most=0.1)
    if not isinstance(certificate, Certificate):
        certificate = Certificate.load(certificate)
    structure = certificate.structure if structure is None else structure
    if structure is None:
        raise InputError(
            "this certificate's structure is code, which a file cannot hold: call verify(path, structure) in Python"
        )
    if not _is_finite(certificate):
        return Verification("a bracket on K", ("it holds NaN, or an infinity that is not its upper end",), tol)
    ends = outwards(certificate.lower, certificate.upper)
    try:
        terms = terms_of(certificate, structure, trust_tolerances)
    except (StructureError, GainError) as error:
        return Verification(ends, (str(error),), tol)
    claim = ", ".join([f"{ends} for {statement_of(terms.question)}", *terms.conditions])
    failures = [*terms.refusals, *_failures(certificate, terms.question, tol)]
    if failures:
        failures += terms.remedies
    return Verification(claim, tuple(failures), tol, terms.conditions)


def _is_finite(certificate: Certificate) -> bool:
    numbers: list[Floats | float] = [
        certificate.lower,
        certificate.tie_tol,
        certificate.rates,
        weights_of(certificate._held),
    ]
    return certificate.upper > -np.inf and all(np.isfinite(each).all() for each in numbers)


def _failures(certificate: Certificate, question: Question, tol: float) -> list[str]:
    """Each comparison is written so that NaN fails it, and an overflow therefore needs no warning."""
    try:
        with np.errstate(all="ignore"):
            return list(_Check(certificate, question, tol).failures())
    except (SolverError, GainError, StructureError) as error:
        return [f"its proof could not be checked: {error}"]


class _Check:
    """Each method yields what is wrong with one end."""

    def __init__(self, certificate: Certificate, question: Question, tol: float) -> None:
        self.certificate = certificate
        self.question = question
        self.tol = tol
        self.route = single_lift_route(question)
        # The claim is about the MDP as it is stored, whose gaps are known far better than a solve's margin for them.
        self.exact = replace(question, plan=replace(question.plan, gap_errors=np.zeros(question.plan.gaps.shape)))
        pairs = question.suboptimal
        self.slack: Floats = _ROUNDING + np.minimum(question.rounding.gap_errors[pairs] / question.gaps[pairs], tol)

    def failures(self) -> Iterator[str]:
        certificate = self.certificate
        if certificate.flow is None:
            yield from self.lower_end()
            yield from self.upper_end()
            return
        network = Network.of(self.exact, Homes.of(self.exact.mdp, self.exact.plan))
        yield from lower_flaws(network, certificate._held, certificate.flow, certificate.lower)
        if certificate.upper < np.inf:
            yield from upper_flaws(
                network, certificate.rates, certificate.flow, certificate.upper, self.tol, self._short
            )

    def _short(self, question: Question, rates: Floats) -> Iterator[str]:
        found = self.route.information(question, rates, self.tol)
        return self._described([each for each in found if not each.least >= 1 - self.tol])

    def lower_end(self) -> Iterator[str]:
        witnesses = self.certificate._held
        n_flawed = 0
        weights = weights_of(witnesses)
        for at in np.flatnonzero(
            ~(sound_single_lifts(restated(self.exact).setting, witnesses) & (weights >= 0))
        ).tolist():
            witness = witnesses[at]
            flaw = lift_flaw(self.exact, witness) if witness.weight >= 0 else "its weight is negative"
            if flaw:
                n_flawed += 1
                yield f"witness {at} proves nothing: {flaw}"
            if n_flawed == _MOST_FLAWED:
                yield "the witnesses after that one were not checked"
                break
        if not n_flawed:
            load = loads(self.exact, information_of(self.exact.mdp, witnesses), weights)
            if not (load <= 1 + self.slack).all():
                name = self.question.mdp.pair_name(self.question.suboptimal[load.argmax()])
                yield f"the weights are not feasible: they load {name} with {load.max():.9g} times its gap"
        total = weights.sum()
        if not self.certificate.lower <= total * (1 + _ROUNDING):
            yield f"the weights sum to {total:.9g}, which is below the lower end"

    def upper_end(self) -> Iterator[str]:
        certificate = self.certificate
        question = self.question
        if certificate.upper == np.inf:
            return
        rates = certificate.rates.ravel()[question.suboptimal]
        cost = rates @ (question.gaps[question.suboptimal] * (1 - self.slack))
        if not self.route.bounds_from_above(question):
            yield "optimal play does not reach every state, so no upper end can be proved"
        elif not (rates >= 0).all():
            yield "a rate is negative"
        elif not cost <= certificate.upper:
            yield f"the rates cost {cost:.9g}, which is above the upper end"
        else:
            yield from self._shortfalls()

    def _shortfalls(self) -> Iterator[str]:
        certificate = self.certificate
        needed = 1 - self.tol
        found = self.route.information(self.exact, certificate.rates.ravel(), self.tol)
        short = [each for each in found if not each.least >= needed]
        undecided = bool(short) and all(each.most >= needed for each in short)
        if undecided and self.route.confirms(self.question, certificate.lower, certificate.upper, self.tol):
            return
        yield from self._described(short)

    def _described(self, short: list[Information]) -> Iterator[str]:
        for each in short:
            name = self.question.mdp.pair_name(each.pair)
            yield f"against lifting {name}, the rates are shown to give {each.least:.9g} where 1 is needed"
