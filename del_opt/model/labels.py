"""When two labels are one, and when they only look it."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

from del_opt.errors import InputError
from del_opt.model.validation import Label

# Zero-width characters, and any space but one between digits, which does tell "1 11" from "11 1".
_IDLE_SPACE = re.compile(r"(?<!\d) | (?!\d)|[\u200b-\u200d\ufeff]")

# What a terminal, HTML or Markdown leaves around a text that is copied from it.
_MARKUP = re.compile(r"(?:\x1b\[[0-9;]*m|<[a-z]+>|\*\*|`)+(.+?)(?:\x1b\[[0-9;]*m|</[a-z]+>|\*\*|`|&nbsp;)+")
_LONGEST_MARKUP = 200  # characters, beyond which the pattern could take long
_DECIMAL = re.compile(r"[-+]?[0-9]+(\.[0-9]*)?")
COST_WORDS = {"cost", "costs", "loss", "losses", "penalty", "penalties", "expense", "expenses"}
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
    return bool(words & COST_WORDS) and not words & _GAIN_WORDS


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


def lookalikes(labels: Sequence[Label]) -> Iterator[tuple[int, int]]:
    """The positions of two labels that differ only in case or spacing, or as 1 and 01 do, for each such pair."""
    first_with_meaning: dict[str | Decimal, int] = {}
    for position, label in enumerate(labels):
        if isinstance(label, str):
            first = first_with_meaning.setdefault(_meaning(label), position)
            if first != position:
                yield first, position


def _meaning(label: str) -> str | Decimal:
    """What is left of a label without its case, its spacing, markup and a final full stop; or its number."""
    folded = unicodedata.normalize("NFKC", label).casefold()
    marked_up = _MARKUP.fullmatch(folded) if len(folded) <= _LONGEST_MARKUP else None
    single_spaced = " ".join((marked_up[1] if marked_up else folded).split())
    bare = _IDLE_SPACE.sub("", single_spaced).rstrip(".")
    return Decimal(bare) if _DECIMAL.fullmatch(bare) else bare
