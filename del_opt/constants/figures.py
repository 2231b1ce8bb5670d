"""When a bracket on K is open, and how its ends are printed so that they still hold."""

from collections.abc import Mapping
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from math import isfinite
from typing import TYPE_CHECKING, Any, NamedTuple

from del_opt.constants.claims import Kind

if TYPE_CHECKING:
    from del_opt.constants.result import RegretConstant

RELAXATIONS = ("envelope", "pinsker")
_WIDEST_CLOSED = 1e-3  # as a share of the lower end; a looser `tol` still gives the kind "exact"
_ALL_DIGITS = 17
_SAFE_DIGITS = 15  # So many come back from a float as they went in.


class Figure(NamedTuple):
    """A number, and the way in which it must be rounded, if any."""

    number: float
    rounding: str | None = None

    def text(self, digits: int) -> str:
        number = float(self.number)
        if self.rounding is not None and isfinite(number):
            digits = min(digits, _SAFE_DIGITS)
            # Noise in the last bits must move nothing.
            kept = max(12, digits + 6)
            denoised = f"{number:.{kept}g}" if kept < _ALL_DIGITS else number
            number = float(Context(prec=digits, rounding=self.rounding).create_decimal(denoised))
        return f"{number:.{digits}g}"


class Ends(NamedTuple):
    """lower ≤ K ≤ upper."""

    lower: float
    upper: float

    def texts(self, digits: int) -> tuple[str, str]:
        return Figure(self.lower, ROUND_FLOOR).text(digits), Figure(self.upper, ROUND_CEILING).text(digits)


def outwards(lower: float, upper: float, *, is_k: bool = True) -> str:
    """A bracket on K, or on another value, as text that still holds."""
    return (" <= K <= " if is_k else " <= value <= ").join(Ends(lower, upper).texts(7))


class Answer(NamedTuple):
    """What a result or a table's row says of K. A table may lack the kind and the method."""

    value: float
    lower: float
    upper: float
    kind: str | None = None
    method: str | None = None

    @classmethod
    def of_row(cls, row: Mapping[Any, Any]) -> "Answer":
        return cls(row["value"], row["lower"], row["upper"], row.get("kind"), row.get("method"))

    @classmethod
    def of_result(cls, result: "RegretConstant") -> "Answer":
        return cls(result.value, result.lower, result.upper, result.kind, result.method)

    @property
    def is_open(self) -> bool:
        """Whether no one number can stand for it. A relaxation seeks no bracket: its value is what was asked for."""
        if self.method in RELAXATIONS:
            return False
        slack = _WIDEST_CLOSED * abs(self.lower) if self.kind in (Kind.EXACT, Kind.CONSTRAINED, None) else 0
        return bool(self.upper - self.lower > slack)

    @property
    def shown(self) -> Figure | Ends:
        """What stands for the value in print."""
        if self.is_open:
            return Ends(self.lower, self.upper)
        return Figure(self.value, ROUND_CEILING if self.method in RELAXATIONS else None)

    def text(self, digits: int) -> str:
        shown = self.shown
        return "[{}, {}]".format(*shown.texts(digits)) if isinstance(shown, Ends) else shown.text(digits)
