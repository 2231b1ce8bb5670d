"""Where episodes start and end, as users name those states."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from del_opt._support.arrays import Floats, Ints, finite, number
from del_opt.errors import InputError
from del_opt.model.alignment import is_labelled
from del_opt.model.labels import position_of, spelling
from del_opt.model.validation import EXACT_SUM, Label, array_of

_LISTED = 4


def positions_named(keys: Sequence[Any], labels: Sequence[Label]) -> Ints:
    """The position of each of these states. An integer that is no label is a position, unless that is in doubt."""
    keys = list(map(_plain_key, keys))
    if isinstance(labels, range) and not any(isinstance(key, str) for key in keys):
        return np.array([position_of(key, labels, "state") for key in keys], dtype=int)

    # An exact spelling wins over another Unicode form of it.
    by_text = {spell(label): at for spell in (spelling, str) for at, label in enumerate(labels)}
    numbered = {label: at for at, label in enumerate(labels) if isinstance(label, int)}
    _require_one_naming([key for key in keys if isinstance(key, int)], labels, by_text, numbered)

    def position(key: Any) -> int:
        if not isinstance(key, str):
            return numbered[key] if isinstance(key, int) and key in numbered else position_of(key, labels, "state")
        found = by_text.get(key, by_text.get(spelling(key)))
        if found is None:
            raise InputError(f"there is no state {key!r}; the states are {_listed(labels)}")
        return found

    return np.array(list(map(position, keys)), dtype=int)


def _plain_key(key: Any) -> Any:
    if isinstance(key, np.ndarray) and key.ndim:
        raise InputError(f"a state is named by one label, and not by an array of the shape {key.shape}")
    plain = key.item() if isinstance(key, np.ndarray | np.generic) else key
    if isinstance(plain, bool):
        raise InputError("name states by label, and not by a mask; np.flatnonzero turns one into positions")
    return int(plain) if isinstance(plain, float) and plain.is_integer() else plain


def _require_one_naming(
    integers: list[int], labels: Sequence[Label], by_text: dict[str, int], numbered: dict[int, int]
) -> None:
    """Refuse an integer that would be read as a position, if it may have been meant as a label."""
    moved = [key for key in integers if numbered.get(key, key) != key]
    lowest = min(numbered, default=0)
    highest = max(numbered, default=0)
    for key in integers:
        if key in numbered or not 0 <= key < len(labels):
            continue
        if by_text.get(str(key), key) != key:
            fault = f"{key} may be the state labelled '{key}', or the position of the state {labels[key]!r}"
        elif moved:
            fault = f"{moved[0]} is a label, but {key} is none and would be the position of the state {labels[key]!r}"
        elif lowest < key < highest and len(numbered) == len(labels):
            fault = f"no state has the label {key}, and that position holds the state {labels[key]!r}"
        else:
            continue
        raise InputError(f"{fault}; name each state by its label as text, such as '{labels[key]}'")


def _listed(labels: Sequence[Label]) -> str:
    return ", ".join(map(repr, labels[:_LISTED])) + ", ..." * (len(labels) > _LISTED)


def states_named(keys: Any, labels: Sequence[Label]) -> Ints:
    """The sorted positions of one state or of several."""
    return np.unique(positions_named(_as_list(keys), labels))


def distinct_positions(by_state: Mapping[Any, Any], labels: Sequence[Label], name: str) -> Ints:
    """The position of each key of a dict by state."""
    positions = positions_named(list(by_state), labels)
    times = np.bincount(positions, minlength=1)
    if times.max() > 1:
        first, second, *_ = (key for key, at in zip(by_state, positions, strict=True) if at == times.argmax())
        raise InputError(f"{name} names one state twice, as {first!r} and {second!r}; name each state by its label")
    return positions


def require_named_alike(start: Any, others: Any, labels: Sequence[Label]) -> None:
    """Refuse a start and other states, such as the terminal ones, of which some are labels and some positions."""
    start = as_law_or_state(start, labels)
    is_by_state = not (_is_one_state(start) or isinstance(start, Mapping))
    named = [] if start is None or is_by_state else _as_list(start)
    positions_named([*named, *_as_list(others)], labels)


def _as_list(keys: Any) -> list[Any]:
    return [keys] if _is_one_state(keys) else list(keys)


def start_law(start: Any, labels: Sequence[Label]) -> Floats:
    """The law, as (S,), that is given as a state, as {state: probability}, or as a list by state."""
    if start is None:
        raise InputError("start must be a state, a dict {state: probability}, or a list of probabilities by state")
    start = as_law_or_state(start, labels)
    if _is_one_state(start):
        law = np.zeros(len(labels))
        law[positions_named([start], labels)] = 1
        return law

    if isinstance(start, Mapping):
        law = np.zeros(len(labels))
        chances = [number(chance, f"the chance of starting at {state!r}", least=0) for state, chance in start.items()]
        law[distinct_positions(start, labels, "start")] = chances
    else:
        law = finite(array_of(start, "start"), "start")
    if law.shape != (len(labels),):
        raise InputError(
            f"start has the shape {law.shape}, but a law has one probability for each of the {len(labels)} states; "
            "for a few states, give {state: probability}"
        )
    if law.min() < 0 or abs(law.sum() - 1) > 1e-6:
        raise InputError(f"start is not a law: its least entry is {law.min():g}, and its sum {law.sum():.9g}")
    # A law that is left alone comes back from a file with every bit.
    return law.copy() if abs(law.sum() - 1) <= EXACT_SUM else law / law.sum()


def as_law_or_state(start: Any, labels: Sequence[Label]) -> Any:
    """A series, or a text such as "a=0.3,b=0.7" that is no label, as a dict. Anything else comes back as it is."""
    if is_labelled(start):
        return start.to_dict()
    if not isinstance(start, str) or "=" not in start or spelling(start) in map(spelling, labels):
        return start
    law: dict[str, float] = {}
    for cell in next(csv.reader([start], skipinitialspace=True)):  # a label with a comma can be put in quotes
        state, _, chance = cell.rpartition("=")
        try:
            law[state.strip()] = law.get(state.strip(), 0) + float(Fraction(chance))
        except (ValueError, ArithmeticError):
            raise InputError(f"start {start!r} is neither a state nor a law such as a=0.25,b=3/4") from None
    return law


def _is_one_state(given: Any) -> bool:
    is_scalar_array = isinstance(given, np.ndarray) and not given.ndim
    return is_scalar_array or isinstance(given, str) or not isinstance(given, Iterable)
