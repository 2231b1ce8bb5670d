"""A discount or a horizon that another toolbox keeps beside its model, and that an MDP does not hold."""

from numbers import Real
from typing import Any

POSING_CALL = "Episodic(mdp, {}, start=STATE)"
_DISCOUNTS = ("beta", "discount", "discount_factor", "gamma")
_HORIZONS = ("horizon", "N", "H")


def criterion_notes(source: Any, call: str = POSING_CALL) -> list[str]:
    """What is left out of `source`, and the `call` that poses it."""
    stated = {name: getattr(source, name, None) for name in (*_DISCOUNTS, *_HORIZONS)}
    numbers = {name: float(value) for name, value in stated.items() if isinstance(value, Real)}
    arguments = {name: f"discount={value!r}" for name, value in numbers.items() if name in _DISCOUNTS and value < 1}
    # Only pymdptoolbox's solvers, which all have a discount, mean a horizon by N.
    horizons = [name for name in _HORIZONS if name in numbers and (name != "N" or "discount" in numbers)]
    arguments |= {name: f"horizon={numbers[name]:.0f}" for name in horizons if 0 < numbers[name] < float("inf")}
    return [left_out_note(f"{name} = {stated[name]}", call.format(argument)) for name, argument in arguments.items()]


def left_out_note(setting: str, call: str) -> str:
    """It stays true of an `Episodic` that is made of the MDP, whose results repeat it."""
    return (
        f"The source's {setting} is left out of the MDP, whose own criterion is the average reward; "
        f"{call} poses that problem."
    )
