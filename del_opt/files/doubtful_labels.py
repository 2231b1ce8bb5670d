"""Labels that may not be what they seem: gaps, wildcards, and second spellings of another label."""

import re
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from fnmatch import filter as matching
from typing import NamedTuple

from del_opt.files.cells import NOT_CALCULATED
from del_opt.model.labels import lookalikes
from del_opt.model.validation import Label

ERROR_CODES = {"#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", NOT_CALCULATED}
_GAPS = {"na", "n/a", "n.a.", "#na", "<na>", "nan", "-nan", "nat", "null", "\\n", "missing", "undefined", "none", "nil"}
_ALSO_NAMES = {"none", "Na", "nil", "missing"}
_GAP_SIGNS = {"?", "-", "--", ".", "–", "—"}
_WILD_SIGNS = {"*", "**", ".*", "_", "∗"}
_WILD_WORDS = {"any", "all", "each", "every", "else", "other", "others", "default", "same", "self", "uniform"}
_BETWEEN_LABELS = re.compile(r"\s*[|,;/]\s*")
_MOST_PATTERNS = 10  # more labels with a star are a way of naming


class Sign(Enum):
    GAP = auto()
    WILDCARD = auto()
    PATTERN = auto()
    """A word, a list or a pattern that may stand for other labels, but is an ordinary name too."""
    COMMENT = auto()
    TWIN = auto()


class Doubt(NamedTuple):
    sign: Sign
    position: int
    reason: str
    twin: int | None = None


def is_gap(text: str) -> bool:
    """Whether programs write this for a missing value. In lower case, `none` is rather the name of an action."""
    return text in ERROR_CODES or (text.casefold() in _GAPS and text not in _ALSO_NAMES)


def doubts_about(kind: str, labels: Sequence[Label]) -> list[Doubt]:
    """`kind` is "state" or "action"."""
    texts = {label: position for position, label in enumerate(labels) if isinstance(label, str)}
    reasons = {
        Sign.GAP: f"may mark a missing {kind}; fill it in or drop those rows",
        Sign.WILDCARD: f"may be a wildcard for every {kind}, which is not read; write rows for each {kind}",
        Sign.PATTERN: f"may be a wildcard for other {kind}s, which is not read; write rows for each {kind}",
        Sign.COMMENT: "may start a row that was commented out; delete those rows",
    }
    doubts = [Doubt(sign, texts[text], f"the {kind} {text!r} {reasons[sign]}") for sign, text in _signs(texts)]
    for first, second in lookalikes(labels):
        reason = f"the {kind}s {labels[first]!r} and {labels[second]!r} count as two; if they are one, spell them alike"
        doubts.append(Doubt(Sign.TWIN, second, reason, twin=first))
    return doubts


def _signs(texts: dict[str, int]) -> Iterator[tuple[Sign, str]]:
    unusual = [text for text in texts if not text.isalnum()]
    # Among + and −, or beside < and >, a sign is a name.
    has_one_sign = sum(not any(map(str.isalnum, text)) for text in unusual) == 1
    words = [text for text in texts if not text.removesuffix(".0").isdigit()]
    is_lone_word = len(words) == 1 < len(texts)
    for text in words:
        folded = text.casefold()
        if is_gap(text) or (is_lone_word and folded in _GAPS) or (has_one_sign and text in _GAP_SIGNS):
            yield Sign.GAP, text
        elif text in _WILD_SIGNS and (has_one_sign or (text == "*" and "+" not in texts)):
            yield Sign.WILDCARD, text
        elif folded in _WILD_WORDS:
            yield Sign.PATTERN, text

    starred = [text for text in unusual if "*" in text and text not in _WILD_SIGNS]
    if len(starred) <= _MOST_PATTERNS:
        yield from ((Sign.PATTERN, text) for text in starred if len(matching(texts, text)) > 1)
    for text in unusual:
        parts = _BETWEEN_LABELS.split(text)
        if len(parts) > 1 and all(part in texts for part in parts):
            yield Sign.PATTERN, text
        elif text.startswith("#") and text.lstrip("# ") in texts:
            yield Sign.COMMENT, text
