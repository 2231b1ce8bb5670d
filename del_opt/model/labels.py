"""When two labels are one, and when they only look it."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from del_opt.errors import InputError
from del_opt.model.validation import Label


def spelling(label: Any) -> str:
    """The label as text, in one of its equivalent Unicode forms: é is one character, and not e and an accent."""
    return unicodedata.normalize("NFC", str(label))


def same_labels(first: Sequence[Label] | None, second: Sequence[Label] | None) -> bool:
    def plain(labels: Sequence[Label] | None) -> list[Label]:
        return [spelling(label) if isinstance(label, str) else label for label in labels or ()]

    return first == second or plain(first) == plain(second)


def position_of(key: Any, labels: Sequence[Label], kind: str) -> int:
    """Integers are positions, as in the arrays; texts, even "7", are labels."""
    with suppress(ValueError):
        if not isinstance(key, str):
            return range(len(labels)).index(key)
        texts = list(map(str, labels))
        return texts.index(key) if key in texts else list(map(spelling, texts)).index(spelling(key))
    raise InputError(f"there is no {kind} {key!r}: give a position below {len(labels)}, or a label as text")


def lookalikes(kind: str, labels: Iterable[Label], *, by_value: bool = False) -> str | None:
    """A doubt about the first two labels that differ only in case or spacing or, `by_value`, as 1 and 01 do."""
    seen: dict[object, str] = {}
    for label in (label for label in labels if isinstance(label, str)):
        words = " ".join(unicodedata.normalize("NFKC", label).casefold().split())
        # A space between digits does tell "1 11" from "11 1".
        meaning: object = re.sub(r"(?<!\d) | (?!\d)|[\u200b-\u200d\ufeff]", "", words).rstrip(".")
        with suppress(ValueError):
            meaning = float(label) if by_value else meaning
        if seen.setdefault(meaning, label) != label:
            return f"the {kind}s {seen[meaning]!r} and {label!r} count as two; if they are one, spell them alike"
    return None
