"""A user's function or object as bytes that change with its code, and with any value that it refers to.

A pickle would not do: it names an imported function without its code, and holds line numbers and random ids.
"""

import os
import site
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
from scipy import sparse

from del_opt.model.mdp import MDP

_LIBRARIES = (Path(os.__file__).parent, Path(__file__).parents[1], site.getusersitepackages(), *site.getsitepackages())
_INSTALLED = (*(f"{folder}{os.sep}" for folder in _LIBRARIES), "<frozen")
_PLAIN = (type(None), bool, int, float, complex, str, bytes, np.generic)
_PICKLE_PROTOCOL = 4


def spelt_out(value: Any) -> Iterator[bytes]:
    """All that can be reached from `value`, short of the insides of installed packages. Files are not looked into."""
    # Objects are kept, so that none gives its address to another.
    seen: dict[int, tuple[int, Any]] = {}
    waiting = [value]
    while waiting:
        value = waiting.pop()
        yield type(value).__name__.encode()
        if isinstance(value, _PLAIN):
            yield value if isinstance(value, bytes) else ascii(value).encode()
        elif id(value) in seen:
            yield b"%d" % seen[id(value)][0]
        else:
            if not isinstance(value, tuple):  # Whether equal tuples are one object is the interpreter's whim.
                seen[id(value)] = len(seen), value
            parts = _parts(value)
            yield b"%d" % len(parts)
            waiting += parts


def _parts(value: Any) -> list[Any]:
    if type(value) in (list, tuple):
        return list(value)
    if type(value) is dict:
        return list(value.items())
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, np.ndarray) and not value.dtype.hasobject and not np.ma.isMaskedArray(value):
        return [value.dtype.str, value.shape, value.tobytes()]
    if sparse.issparse(value):
        rows = value.tocsr()
        return [rows.shape, rows.data, rows.indices, rows.indptr]
    if isinstance(value, MDP):  # It keeps other values once they are asked for.
        return [getattr(value, name) for name in MDP.__annotations__]
    if isinstance(value, FunctionType | MethodType | CodeType | type | ModuleType):
        return _parts_of_code(value)
    return _parts_of_object(value)


def _parts_of_code(value: FunctionType | MethodType | CodeType | type | ModuleType) -> list[Any]:
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, FunctionType):
        return _parts_of_function(value)
    if isinstance(value, type) and (value.__module__ not in sys.modules or _is_users(value.__module__)):
        members = vars(value)
        own = [name for name in sorted(members) if not name.startswith("__") or callable(members[name])]
        return [value.__bases__, *((name, members[name]) for name in own)]
    return [value.__name__]


def _parts_of_function(function: FunctionType) -> list[Any]:
    captured = [value for cell in function.__closure__ or () for value in _contents(cell)]
    defaults = [function.__defaults__, function.__kwdefaults__]
    if function.__code__.co_filename.startswith(_INSTALLED):
        return [function.__qualname__, *defaults, *captured]

    # A name may be a global, a module that the function imports, or an attribute of one of the user's modules.
    names = sorted(_names_in(function.__code__))
    used = [*captured, *(function.__globals__[name] for name in names if name in function.__globals__)]
    used += [sys.modules[name] for name in names if name in sys.modules and _is_users(name)]
    opened = set()
    for value in used:
        if isinstance(value, ModuleType) and value not in opened and _is_users(value.__name__):
            opened.add(value)
            used += [vars(value)[name] for name in names if name in vars(value)]
    return [function.__code__, vars(function), *defaults, *used]


def _parts_of_object(value: Any) -> list[Any]:
    """What a pickle would keep. Of what has no pickle, such as a lock, only the type and the attributes count."""
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, cached_property):
        return [value.func]
    try:
        if hasattr(type(value), "__get__") and hasattr(value, "__wrapped__"):  # such as a cached or a static method
            return [value.__wrapped__]
        reduced = value.__reduce_ex__(_PICKLE_PROTOCOL)
    except Exception:  # It is the user's code.
        return [type(value), getattr(value, "__dict__", None)]
    if isinstance(reduced, str):
        return [reduced]
    return [*reduced[:3], *(list(items or ()) for items in reduced[3:5])]


def _contents(cell: CellType) -> list[Any]:
    with suppress(ValueError):  # The name has no value yet.
        return [cell.cell_contents]
    return []


def _names_in(code: CodeType) -> set[str]:
    inner = [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return set(code.co_names).union(*map(_names_in, inner))


def _is_users(module: str) -> bool:
    file = getattr(sys.modules.get(module), "__dict__", {}).get("__file__")
    return module == "__main__" or (isinstance(file, str) and not file.startswith(_INSTALLED))
