"""A document as an NPZ archive: each array is a member, and the member "header" holds the rest as JSON.

In the header, {"array": NAME} stands for a nested array. Other members are top-level keys, so an archive
from `numpy.savez(path, transitions=..., rewards=...)` is a document too.
"""

import json
from math import prod
from pathlib import Path
from typing import IO, Any
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
from numpy.lib import format as npy

from del_opt._support.atomic import replacing
from del_opt._support.size_limits import require_within
from del_opt.errors import DelOptError, InputError
from del_opt.files.documents import located, parse_json


def write_archive(path: Path, document: dict[str, Any]) -> None:
    members = {key: value for key, value in document.items() if isinstance(value, np.ndarray)}
    rest = {key: value for key, value in document.items() if key not in members}

    def set_aside(array: np.ndarray) -> dict[str, str]:
        name = f"array_{len(members)}"
        members[name] = array
        return {"array": name}

    header = json.dumps(rest, default=set_aside, allow_nan=False)
    members["header"] = np.array(header.encode())
    # The lowest level is several times quicker than NumPy's choice, and floats gain little from more.
    with replacing(path) as temporary, ZipFile(temporary, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        for name, array in members.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                npy.write_array(member, array, allow_pickle=False)


def read_archive(path: Path) -> dict[str, Any]:
    with path.open("rb") as stream:
        members = _read_members(stream)
    header = members.pop("header", np.array(b"{}"))
    if header.shape != () or header.dtype.kind != "S":
        raise InputError('the member "header" must be one byte string of JSON')
    text = header.item().decode(errors="replace")
    document = _with_arrays(parse_json(text), members)
    for name, array in members.items():
        if name in document:
            raise InputError(f"{name!r} is both in the header and a member")
        is_scalar_or_text = array.ndim == 0 or array.dtype.kind == "U"
        document[name] = array.tolist() if is_scalar_or_text else array
    return document


def _read_members(stream: IO[bytes]) -> dict[str, np.ndarray]:
    members = {}
    try:
        with ZipFile(stream) as archive:
            require_within("file_bytes", sum(entry.file_size for entry in archive.infolist()))
            for entry in archive.infolist():
                name = entry.filename.removesuffix(".npy")
                with located(f"the member {name!r}"), archive.open(entry) as member:
                    if name in members:
                        raise InputError("it appears twice")
                    members[name] = _read_array(member, entry.file_size)
    except (DelOptError, MemoryError):
        raise
    except Exception as error:  # on damaged bytes, zipfile, its codecs and NumPy raise a dozen unrelated types
        raise InputError(f"not a valid NPZ archive: {error}") from error
    return members


def _read_array(member: IO[bytes], size: int) -> np.ndarray:
    read_header = npy.read_array_header_1_0 if npy.read_magic(member) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(member)
    if dtype.hasobject:
        raise InputError("it holds pickled Python objects, which are never loaded; save numbers or text")
    # Empty axes count as 1, since the other axes of an empty array can still be made to take memory.
    require_within("dense_entries", prod(max(length, 1) for length in shape), "A sparse model stores far fewer.")
    held = size - member.tell()
    if dtype.itemsize == 0 or prod(shape) * dtype.itemsize != held:
        raise InputError(f"it declares the shape {shape} of {dtype}, but holds {held:,} bytes")
    member.seek(0)
    return npy.read_array(member, allow_pickle=False)


def _with_arrays(value: Any, members: dict[str, np.ndarray]) -> Any:
    """`value` with its references replaced by arrays, which are taken out of `members`."""
    if isinstance(value, list):
        return [_with_arrays(item, members) for item in value]
    if not isinstance(value, dict):
        return value
    for key, item in value.items():
        if isinstance(item, dict) and item.keys() == {"array"} and isinstance(item["array"], str):
            if item["array"] not in members:
                raise InputError(f"the header refers to the member {item['array']!r}, which is missing or used twice")
            value[key] = members.pop(item["array"])
        else:
            value[key] = _with_arrays(item, members)
    return value
