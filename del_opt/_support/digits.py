"""Numbers printed so that the bounds which they state still hold."""

from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from math import isfinite
from typing import NamedTuple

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


class Bounds(NamedTuple):
    """lower ≤ K ≤ upper."""

    lower: float
    upper: float

    def texts(self, digits: int) -> tuple[str, str]:
        return Figure(self.lower, ROUND_FLOOR).text(digits), Figure(self.upper, ROUND_CEILING).text(digits)

    def around(self, symbol: str) -> str:
        return f" <= {symbol} <= ".join(self.texts(7))

    def __str__(self) -> str:
        return self.around("K")
