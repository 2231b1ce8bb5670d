"""When a bracket on K is open, and how its ends are printed so that they still hold."""

from collections.abc import Mapping
from decimal import ROUND_CEILING
from typing import TYPE_CHECKING, Any, NamedTuple

from del_opt._support.digits import Bounds, Figure
from del_opt.constants.claims import Kind

if TYPE_CHECKING:
    from del_opt.constants.result import RegretConstant

RELAXATIONS = ("envelope", "pinsker")
_WIDEST_CLOSED = 1e-3  # as a share of the lower end; a looser `tol` still gives the kind "exact"


def outwards(lower: float, upper: float, *, is_k: bool = True) -> str:
    """A bracket on K, or on another value, as text that still holds."""
    return Bounds(lower, upper).around("K" if is_k else "value")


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
    def shown(self) -> Figure | Bounds:
        """What stands for the value in print."""
        if self.is_open:
            return Bounds(self.lower, self.upper)
        return Figure(self.value, ROUND_CEILING if self.method in RELAXATIONS else None)

    def text(self, digits: int) -> str:
        shown = self.shown
        return "[{}, {}]".format(*shown.texts(digits)) if isinstance(shown, Bounds) else shown.text(digits)
