"""Long arrays in a JSON document as compressed bytes, with every bit kept."""

import zlib
from base64 import b64decode, b64encode
from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np

from del_opt._support.arrays import choice, integer
from del_opt._support.size_limits import require_within
from del_opt.errors import InputError
from del_opt.files.documents import check_keys

MOST_PLAIN = 2**17
"""A document with up to so many numbers stays readable."""

_SHORT = 64  # numbers, for which packing is not worth its keys
_TYPES = ("uint8", "uint16", "uint32", "int64", "float64")
_MOST_AXES = 4


def packed(document: dict[str, Any]) -> dict[str, Any]:
    """The document as it is, unless it is large."""
    is_large = sum(each.size for each in _parts(document) if isinstance(each, np.ndarray)) > MOST_PLAIN
    return _packed(document) if is_large else document


def unpack(document: dict[str, Any]) -> None:
    """Put arrays in place of the packed ones."""
    places = [
        (part, key)
        for part in _parts(document)
        if isinstance(part, dict)
        for key, value in part.items()
        if isinstance(value, dict) and "packed" in value
    ]
    require_within("file_bytes", 8 * sum(prod(_shape(part[key])) for part, key in places))
    for part, key in places:
        part[key] = _unpacked(part[key])


def _parts(value: Any) -> Iterator[Any]:
    """It, and all that its objects and its lists of objects hold."""
    yield value
    if isinstance(value, dict) or _is_list_of_objects(value):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _parts(each)


def _is_list_of_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _packed(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _packed(each) for key, each in value.items()}
    if _is_list_of_objects(value):
        return [_packed(each) if isinstance(each, dict) else each for each in value]
    is_long = isinstance(value, np.ndarray) and value.size > _SHORT and value.dtype.kind in "iuf"
    if not (is_long and np.isfinite(value).all()):
        return value
    name = "float64" if value.dtype.kind == "f" else _narrowest_type(value)
    numbers = value.astype(np.dtype(name).newbyteorder("<")).reshape(-1, 1)
    # Like bytes of different numbers are alike, so they go together.
    by_place = numbers.view(np.uint8).T.tobytes()
    return {"type": name, "shape": list(value.shape), "packed": b64encode(zlib.compress(by_place)).decode()}


def _narrowest_type(integers: np.ndarray) -> str:
    return np.min_scalar_type(integers.max()).name if 0 <= integers.min() <= integers.max() < 2**32 else "int64"


def _shape(document: dict[str, Any]) -> list[int]:
    check_keys(document, ["type", "shape", "packed"], what="a packed array")
    shape = document["shape"]
    if not (isinstance(shape, list) and 0 < len(shape) <= _MOST_AXES):
        raise InputError(f'the "shape" of a packed array must be a list of 1 to {_MOST_AXES} lengths')
    return [integer(length, 'a length in "shape"', least=1) for length in shape]


def _unpacked(document: dict[str, Any]) -> np.ndarray:
    shape = _shape(document)
    kind = np.dtype(choice(document["type"], 'the "type" of a packed array', _TYPES)).newbyteorder("<")
    n_bytes = prod(shape) * kind.itemsize
    stream = zlib.decompressobj()
    try:
        by_place = stream.decompress(b64decode(document["packed"], validate=True), n_bytes + 1)
    except (TypeError, ValueError, zlib.error) as error:
        raise InputError(f"a packed array is damaged: {error}") from error
    if len(by_place) != n_bytes or not stream.eof or stream.unused_data:
        raise InputError(f"a packed array does not hold the {prod(shape):,} numbers of its shape")
    numbers = np.frombuffer(by_place, np.uint8).reshape(kind.itemsize, -1).T.copy().view(kind)
    return numbers.reshape(shape)
