"""Check a certificate without the search that made it.

The lower end is weak duality. If confusing MDPs ψ_c in Φ have weights μ_c ≥ 0 with Σ_c μ_c KL_c(i) ≤ δ(i) at
every pair i, then any feasible η costs Σ η δ ≥ Σ_c μ_c Σ η KL_c ≥ Σ μ_c. That is arithmetic on arrays.
The upper end holds if the rates give every f_j ≥ 1, which takes one pass over the subproblems.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Floats, number
from del_opt.constants.certificate import Certificate, loads
from del_opt.constants.result import Status, outwards
from del_opt.constants.routes.finite import confusing_members
from del_opt.constants.search.cutting_planes import CuttingPlanes
from del_opt.constants.search.subproblem import positive_weights, subproblems_of
from del_opt.constants.terms import terms_of
from del_opt.errors import GainError, InputError, StructureError
from del_opt.files.documents import FilePath
from del_opt.formulations.question import Question
from del_opt.formulations.relaxations import envelope_rows, split_programme
from del_opt.formulations.witness import WITNESS_TOL
from del_opt.structures.base import Structure

_ROUNDING = 1e-9
_USUAL_TOL = 1e-4


@dataclass(frozen=True)
class Verification:
    """True if the certificate holds."""

    claim: str
    failures: tuple[str, ...]
    tol: float
    conditions: tuple[str, ...] = ()
    """The tolerances that the certificate chose for itself, on which the verdict rests. `claim` repeats them."""

    @property
    def valid(self) -> bool:
        return not self.failures

    def __bool__(self) -> bool:
        return self.valid

    def __str__(self) -> str:
        if self.failures:
            shown = [*self.failures[:5], *[f"and {len(self.failures) - 5} more"] * (len(self.failures) > 5)]
            return f"Not verified: {self.claim}\n" + "\n".join(f"  {failure}" for failure in shown)
        return (
            f"Verified{' on its own terms' * bool(self.conditions)}: {self.claim}\n"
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
    """Check a certificate, or the file of one.

    A certificate states its model's precision and its `tie_tol`. Where they are not those of float64, the verdict
    says so. A precision coarser than 1e-3, and ties of over a tenth of the rewards' scale, are not taken on trust.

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
    ends = outwards(certificate.lower, certificate.upper)
    if certificate.mdp.outcomes is not None:
        raise InputError("a certificate cannot be about joint rewards")
    try:
        terms = terms_of(certificate, structure, trust_tolerances)
    except (StructureError, GainError) as error:
        return Verification(ends, (str(error),), tol)
    question = terms.question
    claim = ", ".join([f"{ends} for {structure.name}, rewards {question.mdp.reward_model}", *terms.conditions])
    # The claim is about the MDP as it is stored, whose gaps are known far better than a solve's margin for them.
    exact = replace(question, plan=replace(question.plan, gap_errors=np.zeros(question.plan.gaps.shape)))
    slack = _ROUNDING + np.minimum(question.gap_errors[question.suboptimal] / question.gaps[question.suboptimal], tol)
    failures = [
        *terms.refusals,
        *_lower_end(exact, certificate, slack),
        *_upper_end(question, exact, certificate, slack, tol),
    ]
    return Verification(claim, (*failures, *(terms.remedies if failures else ())), tol, terms.conditions)


def _lower_end(question: Question, certificate: Certificate, slack: Floats) -> Iterator[str]:
    witnesses = certificate.witnesses
    flaws = [witness.flaw(question) if witness.weight >= 0 else "its weight is negative" for witness in witnesses]
    yield from (f"witness {at} proves nothing: {flaw}" for at, flaw in enumerate(flaws) if flaw)
    if not any(flaws) and not ((load := loads(question, witnesses)) <= 1 + slack).all():
        name = question.mdp.pair_name(question.suboptimal[load.argmax()])
        yield f"the weights are not feasible: they load {name} with {load.max():.9g} times its gap"
    if not certificate.lower <= (total := sum(witness.weight for witness in witnesses)) * (1 + _ROUNDING):
        yield f"the weights sum to {total:.9g}, which is below the lower end"


def _upper_end(
    question: Question, exact: Question, certificate: Certificate, slack: Floats, tol: float
) -> Iterator[str]:
    if certificate.upper == np.inf:
        return
    rates = certificate.rates.ravel()[question.suboptimal]
    if not question.plan.recurrent.all():
        yield "optimal play does not reach every state, so no upper end can be proved"
    elif not (rates >= 0).all():
        yield "a rate is negative"
    elif not (cost := rates @ (question.gaps[question.suboptimal] * (1 - slack))) <= certificate.upper:
        yield f"the rates cost {cost:.9g}, which is above the upper end"
    else:
        short = [each for each in _information(exact, rates, tol) if not each.least >= 1 - tol]
        undecided = all(each.most >= 1 - tol for each in short)
        if short and not (undecided and _search_confirms(question, certificate, tol)):
            for pair, least, _ in short:
                name = question.mdp.pair_name(pair)
                yield f"against lifting {name}, the rates are shown to give {least:.9g} where 1 is needed"


class _Information(NamedTuple):
    """What the rates are shown to give against lifting one pair."""

    pair: int
    least: float
    most: float


def _information(question: Question, rates: Floats, tol: float) -> Iterator[_Information]:
    if question.structure.splits:
        programme = split_programme(question)
        found = programme.weights @ rates
        yield from map(_Information, programme.lifted, found, found)
    elif (members := question.structure.members(question.mdp)) is not None:
        for witness in confusing_members(question, members):
            given = float(witness.information(question) @ rates)
            yield _Information(witness.lifted, given, given)
    else:
        lifted, envelope = envelope_rows(question)
        weights = positive_weights(question, rates, tol / 100)
        for subproblem in subproblems_of(question, lifted[envelope @ rates < 1 - tol]):
            nearest = subproblem.solve(weights, tol / 2, enough=1 - tol)
            yield _Information(subproblem.pair, nearest.lower, nearest.upper)


def _search_confirms(question: Question, certificate: Certificate, tol: float) -> bool:
    """Where one cone solve neither proves nor refutes the rates, the solves of a whole search may prove the end."""
    width = (certificate.upper - certificate.lower) / certificate.upper if certificate.upper else 0.0
    for accuracy in (_USUAL_TOL, max(min(width, _USUAL_TOL) / 4, tol)):
        found = CuttingPlanes(question, accuracy, np.inf, "highs").run(False)
        if found.status is Status.INTERRUPTED:
            raise KeyboardInterrupt
        if found.upper <= certificate.upper * (1 + tol):
            return True
    return False
