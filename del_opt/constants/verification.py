"""`verify`: the verdict of the checker in `proofs/` on a certificate.

The checker solves nothing, since a certificate holds the multipliers of its upper end. Where it holds none that can
serve, the solvers are asked to suggest some, which the same checker then judges.
"""

from dataclasses import dataclass

from del_opt._support.arrays import number
from del_opt.constants.proofs.certificate import Certificate
from del_opt.constants.proofs.check import DEFAULT_TOL, Check, is_finite
from del_opt.constants.proofs.membership import WITNESS_TOL
from del_opt.constants.proofs.multipliers import Multipliers
from del_opt.constants.proofs.statement import statement_of
from del_opt.constants.proofs.terms import terms_of
from del_opt.errors import GainError, InputError, StructureError
from del_opt.files.documents import FilePath
from del_opt.structures.base import Structure

_SHOWN = 5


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
    tol: float = DEFAULT_TOL,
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
    # Multipliers are made for the default `tol`, and for the constraints as they were written out then.
    may_solve = certificate.multipliers is None or tol < DEFAULT_TOL or structure is not None
    structure = certificate.structure if structure is None else structure
    if structure is None:
        raise InputError(
            "this certificate's structure is code, which a file cannot hold: call verify(path, structure) in Python"
        )
    if not is_finite(certificate):
        symbol = "K" if certificate.samples is None else "T*"
        return Verification(f"a bracket on {symbol}", ("it holds NaN, or an infinity that is not its upper end",), tol)
    if certificate.samples is not None:
        from del_opt.constants.proofs.samples.check import verdict_on

        claim, flaws, conditions = verdict_on(certificate, structure, tol, trust_tolerances)
        return Verification(claim, flaws, tol, conditions)
    ends = certificate._bracket
    try:
        terms = terms_of(certificate, structure, trust_tolerances)
    except (StructureError, GainError) as error:
        return Verification(ends, (str(error),), tol)
    claim = ", ".join([f"{ends} for {statement_of(terms.setting, structure)}", *terms.conditions])
    check = Check(certificate, terms.setting, tol)
    failures = [*terms.refusals, *check.lower_end(), *_upper_end(check, may_solve)]
    if failures:
        failures += terms.remedies
    return Verification(claim, tuple(failures), tol, terms.conditions)


def _upper_end(check: Check, may_solve: bool) -> list[str]:
    failures = check.upper_end(check.certificate.multipliers or Multipliers())
    if not (failures and may_solve):
        return failures
    from del_opt.constants.provers.multipliers import multipliers_for

    try:
        return check.upper_end(multipliers_for(check))
    except StructureError as error:
        return [f"its proof could not be checked: {error}"]
