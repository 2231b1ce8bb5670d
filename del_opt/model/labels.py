"""When two labels are one, and when they only look it."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from del_opt.errors import InputError
from del_opt.model.validation import Label

# Zero-width characters, and any space but one between digits, which does tell "1 11" from "11 1".
_IDLE_SPACE = re.compile(r"(?<!\d) | (?!\d)|[\u200b-\u200d\ufeff]")

_COST_WORDS = {"cost", "costs", "loss", "losses", "penalty", "penalties", "expense", "expenses"}
_GAIN_WORDS = {"neg", "negative", "negated", "minus", "reward", "rewards", "profit", "net"}


def spelling(label: Any) -> str:
    """The label as text, in one of its equivalent Unicode forms: é is one character, and not e and an accent."""
    return unicodedata.normalize("NFC", str(label))


def words_of(heading: Any) -> list[str]:
    """The words of a column's name, in lower case.

    >>> words_of("holdingCost_2 (EUR)")
    ['holding', 'cost', '2', 'eur']
    """
    parted = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(heading))
    return re.findall(r"[^\W\d_]+|\d+", parted.casefold())


def names_a_cost(heading: Any) -> bool:
    """Whether a column's name says that less is better, as `holding_cost` does and `minus_cost` does not."""
    words = set(words_of(heading))
    return bool(words & _COST_WORDS) and not words & _GAIN_WORDS


def same_labels(first: Sequence[Label] | None, second: Sequence[Label] | None) -> bool:
    """Whether they are the same labels in the same order, whatever their Unicode form."""

    def plain(labels: Sequence[Label] | None) -> list[Label]:
        return [spelling(label) if isinstance(label, str) else label for label in labels or ()]

    return first == second or plain(first) == plain(second)


def position_of(key: Any, labels: Sequence[Label], kind: str) -> int:
    """The position that `key` names. Integers are positions, as in the arrays; texts, even "7", are labels."""
    with suppress(ValueError):
        if not isinstance(key, str):
            return range(len(labels)).index(key)
        texts = [str(label) for label in labels]
        if key in texts:
            return texts.index(key)
        spellings = [spelling(text) for text in texts]
        return spellings.index(spelling(key))
    raise InputError(f"there is no {kind} {key!r}: give a position below {len(labels)}, or a label as text")


def lookalikes(kind: str, labels: Iterable[Label], *, by_value: bool = False) -> str | None:
    """A doubt about the first two labels that differ only in case or spacing or, `by_value`, as 1 and 01 do."""
    first_with_meaning: dict[str | float, str] = {}
    for label in labels:
        if not isinstance(label, str):
            continue
        first = first_with_meaning.setdefault(_meaning(label, by_value), label)
        if first != label:
            return f"the {kind}s {first!r} and {label!r} count as two; if they are one, spell them alike"
    return None


def _meaning(label: str, by_value: bool) -> str | float:
    """What is left of a label without its case, its spacing and a final full stop; or, `by_value`, its number."""
    if by_value:
        with suppress(ValueError):
            return float(label)
    folded = unicodedata.normalize("NFKC", label).casefold()
    single_spaced = " ".join(folded.split())
    return _IDLE_SPACE.sub("", single_spaced).rstrip(".")
