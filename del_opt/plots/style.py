"""What all plots share."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from del_opt._support.arrays import Bools, Floats
from del_opt._support.digits import Bounds
from del_opt.constants.claims import SAMPLINGS, Kind
from del_opt.constants.figures import Answer
from del_opt.errors import InputError
from del_opt.structures.base import ALL_METHODS, BRACKETING_METHODS

if TYPE_CHECKING:
    import pandas as pd

    from del_opt.constants.result import RegretConstant

# Okabe and Ito's palette, which readers with colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
METHODS = (*ALL_METHODS, *SAMPLINGS)
BRACKETING = (*BRACKETING_METHODS, *SAMPLINGS)
_OWN_FIGURE = "del_opt"


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is None:
        import matplotlib.pyplot as plt

        figure, ax = plt.subplots(figsize=(6.0, 4.2), layout="constrained")
        figure.set_gid(_OWN_FIGURE)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def is_own_figure(figure: Artist) -> bool:
    """Whether `axes_or_new` made it, so that its size is ours to choose."""
    return figure.get_gid() == _OWN_FIGURE


def bracket_tops(rows: "pd.DataFrame") -> Floats:
    """Where each row's bar ends: at `upper`, or with no upper end at the value."""
    values = rows["value"].to_numpy(float)
    uppers = rows.get("upper", rows["value"]).to_numpy(float)
    return np.where(np.isfinite(uppers), uppers, values)


def require_rows_of_k(rows: "pd.DataFrame") -> None:
    if (rows["kind"] == Kind.CONSTRAINED).any():
        raise InputError("this plot shows K, and a row of the kind 'constrained' is another cost; leave those rows out")


def answers_in(rows: "pd.DataFrame") -> list[Answer]:
    return [Answer.of_row({"upper": np.inf} | row) for row in rows.to_dict("records")]


def open_brackets(rows: "pd.DataFrame") -> Bools:
    return np.array([answer.is_open for answer in answers_in(rows)], dtype=bool)


def short_bracket(lower: float, upper: float, digits: int = 4) -> str:
    """Each end is rounded outwards, so that it still holds."""
    low, high = map(_without_exponent, Bounds(lower, upper).texts(digits))
    return f"{low} to {high}" if upper < np.inf else f"≥ {low}"


def short_answer(answer: Answer) -> str:
    """The value, or both ends if the bracket is open."""
    shown = answer.shown
    return short_bracket(*shown) if isinstance(shown, Bounds) else _without_exponent(shown.text(4))


def _without_exponent(figure: str) -> str:
    """Printed again, 73330 has none."""
    return f"{float(figure):g}"


def rates_name(result: "RegretConstant") -> str:
    """The rates of an open bracket are those of its upper end, and need not be the optimal ones."""
    if result.kind == Kind.CONSTRAINED:
        return "constrained η"
    return "η" if result.method == "exact" and Answer.of_result(result).is_open else "η*"


def plain(label: object) -> str:
    """A user's label as text that matplotlib does not read as mathematics."""
    return str(label).replace("$", r"\$")
