"""Strict JSON documents with a format name and a version, and the steps that every reader shares."""

import json
import os
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from reprlib import repr as brief
from typing import Any

import numpy as np

from del_opt._support.arrays import integer
from del_opt._support.atomic import replacing
from del_opt._support.size_limits import active_limits, require_within
from del_opt.errors import DelOptError, InputError, LimitError

FilePath = str | os.PathLike[str]
_STRICT = json.JSONEncoder(allow_nan=False)


@contextmanager
def located(place: object) -> Iterator[None]:
    """Start the message of any error of ours with `place`, such as a file or a key."""
    try:
        yield
    except DelOptError as error:
        error.args = (f"{place}: {error}",)
        raise


def as_path(path: FilePath) -> Path:
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise InputError(f"expected the path of a file, not {brief(path)}")
    return Path(path)


@contextmanager
def reading(path: FilePath) -> Iterator[Path]:
    """`path`, once it is known to be within the size limit. Errors in the block name the file."""
    source = as_path(path)
    try:
        with located(source):
            require_within("file_bytes", source.stat().st_size)
            yield source
    except OSError as error:
        raise InputError(f"cannot read {source}: {error.strerror or error}") from error


def read_text(path: Path, encoding: str | None = None) -> str:
    """The text of a file, without a byte-order mark. It is UTF-8 unless `encoding` names another."""
    require_within("text_bytes", path.stat().st_size, "An NPZ file holds a large model in far less memory.")
    encoding = "UTF-8" if encoding is None else encoding
    remedy = "save it as UTF-8, or name its encoding, as with encoding='cp1252' or --encoding utf-16"
    try:
        text = path.read_text(encoding=encoding)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"line {line} is not {encoding} text; {remedy}") from error
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(f"cannot read it with the encoding {brief(encoding)}: {error}") from error
    if "\0" in text:
        raise InputError(f"the file holds zero bytes, so it is not {encoding} text; {remedy}")
    return text.removeprefix("\ufeff")


def read_json(path: FilePath) -> dict[str, Any]:
    """The JSON object in a file. Repeated keys, NaN and Infinity are refused."""
    with reading(path) as source:
        return parse_json(read_text(source))


def parse_json(text: str, *, allow_nan: bool = False) -> dict[str, Any]:
    """`allow_nan` is for callers that check every number, and can say better where a bad one is."""
    try:
        document = json.loads(text, object_pairs_hook=_without_repeats, parse_constant=float if allow_nan else _refuse)
    except DelOptError:
        raise
    except RecursionError:
        raise LimitError(f"the nesting is too deep to read; the limit is {active_limits()['nesting']:g}") from None
    except ValueError as error:
        raise InputError(f"not valid JSON: {error}") from error
    if not isinstance(document, dict):
        raise InputError(f"expected a JSON object, not {brief(document)}")
    require_within("nesting", _depth(document))
    return document


def _without_repeats(items: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(items)
    if len(found) < len(items):
        key, times = Counter(key for key, _ in items).most_common(1)[0]
        raise InputError(f"the key {brief(key)} appears {times} times in one object")
    return found


def _refuse(constant: str) -> None:
    raise InputError(f"not valid JSON: {constant} is not a number that JSON allows")


def _depth(document: dict[str, Any]) -> int:
    level: list[Any] = [document]
    depth = 0
    while level:
        contents = (node.values() if isinstance(node, dict) else node for node in level)
        # One quick test passes over a long list of numbers.
        nested = (values for values in contents if not {list, dict}.isdisjoint(map(type, values)))
        level = [value for values in nested for value in values if isinstance(value, list | dict)]
        depth += 1
    return depth


def plain(value: Any) -> Any:
    """`value` with lists and Python numbers in place of NumPy's."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def write_json(path: FilePath, document: dict[str, Any]) -> None:
    """Write strict JSON atomically, with each innermost list on one line. NumPy arrays become lists."""
    target = as_path(path)
    try:
        text = _laid_out(plain(document), "")
    except (TypeError, ValueError) as error:
        raise InputError(f"cannot write {target} as strict JSON: {error}") from error
    with replacing(target) as temporary:
        temporary.write_text(text + "\n", encoding="utf-8")


def _laid_out(value: Any, margin: str) -> str:
    inner = margin + "  "
    if isinstance(value, dict) and value:
        lines = (f"{inner}{json.dumps(str(key))}: {_laid_out(item, inner)}" for key, item in value.items())
        return "{\n" + ",\n".join(lines) + f"\n{margin}}}"
    if isinstance(value, list) and value and isinstance(value[0], list | dict):
        return "[\n" + ",\n".join(inner + _laid_out(item, inner) for item in value) + f"\n{margin}]"
    return _STRICT.encode(value)


def check_format(document: dict[str, Any], name: str, version: int) -> None:
    """Refuse a document unless its "format" is `name` and its "version" is at most `version`.

    Call this before `check_keys`, since a newer version may have new keys.
    """
    found = document.get("format")
    if not isinstance(found, str) or found != name:
        raise InputError(f'expected a file with "format": "{name}", but its format is {brief(found)}')
    written = integer(document.get("version"), '"version"')
    if written > version:
        raise InputError(
            f"the format version {written} is newer than this del_opt reads (up to {version}); upgrade del_opt"
        )


def check_keys(document: Any, required: Collection[str], optional: Collection[str] = (), *, what: str) -> None:
    """Refuse anything but a dict with all the `required` keys and no unknown one. `what` names it in messages."""
    if not isinstance(document, dict):
        raise InputError(f"{what} must be an object with keys, not {brief(document)}")
    known = [*required, *optional]
    for key in document:
        if key not in known:
            raise InputError(f"{what} has the unknown key {brief(key)}; {suggestion(key, known)}")
    for key in required:
        if key not in document:
            raise InputError(f"{what} lacks the key {key!r}")


def bare_name(name: object) -> str:
    """A name without its case, spaces and punctuation."""
    return re.sub(r"[\s_.#\-\ufeff]", "", str(name)).casefold()


def suggestion(word: object, known: Collection[str]) -> str:
    """The end of a message about an unknown word."""
    by_lower_case = {option.lower(): option for option in known}
    close = get_close_matches(str(word)[:100].lower(), by_lower_case, n=1)
    if close:
        return f"did you mean {by_lower_case[close[0]]!r}?"
    return f"expected one of {', '.join(map(repr, known))}"
