"""`Multipliers` in JSON. Each record is an object with its own fields as keys, less those that are empty."""

from functools import cache
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np

from del_opt._support.arrays import Floats, Ints, integer, number
from del_opt.errors import InputError
from del_opt.files.documents import check_keys
from del_opt.files.lists import listed
from del_opt.model.outcomes import indices_below

_fields_of = cache(get_type_hints)


def record_document(value: Any) -> Any:
    if not isinstance(value, tuple):
        return value
    if not hasattr(value, "_asdict"):
        return list(map(record_document, value))
    optional = type(value)._field_defaults  # type: ignore[attr-defined]
    documents = {name: record_document(field) for name, field in value._asdict().items()}
    return {name: each for name, each in documents.items() if not (name in optional and _is_empty(each))}


def _is_empty(document: Any) -> bool:
    return not len(document) if isinstance(document, np.ndarray | list | dict) else document is None


def read_record(document: Any, kind: Any, name: str) -> Any:
    """The value of the annotated type `kind`. Whether its sizes fit the question is for the checks to say."""
    if kind is bool:
        if not isinstance(document, bool):
            raise InputError(f"{name} must be true or false")
        return document
    if kind is int:
        return integer(document, name, least=0)
    if kind is float:
        return number(document, name)
    if kind == Floats:
        return listed(document, name)
    if kind == Ints:
        return indices_below(listed(document, name), 2**53, name)
    if get_origin(kind) is UnionType:
        return None if document is None else read_record(document, get_args(kind)[0], name)
    if get_origin(kind) is tuple:
        if not isinstance(document, list):
            raise InputError(f"{name} must be a list")
        return tuple(read_record(each, get_args(kind)[0], f"an entry of {name}") for each in document)
    fields = _fields_of(kind)
    optional = kind._field_defaults
    check_keys(document, [field for field in fields if field not in optional], optional, what=name)
    return kind(**{field: read_record(each, fields[field], f'"{field}"') for field, each in document.items()})
