"""A digest of all the source that a module of ours can draw on. Cached machine code is filed under it."""

import re
from functools import cache
from hashlib import sha256
from pathlib import Path

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(rb"^from (del_opt[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


@cache
def source_digest(module: str) -> str:
    """Of the module, and of those of ours that it imports at its top, directly or not."""
    found = {module}
    waiting = [module]
    while waiting:
        new = _imported_by(waiting.pop()) - found
        found |= new
        waiting += new
    return sha256(b"".join(map(_source, sorted(found)))).hexdigest()[:12]


@cache
def _imported_by(module: str) -> set[str]:
    """Any name that comes from a package may be a module too."""
    found = set()
    for origin, names in _IMPORT.findall(_source(module)):
        found.add(origin.decode())
        if _ROOT.joinpath(*origin.decode().split(".")).is_dir():
            found |= {f"{origin.decode()}.{name}" for name in re.findall(r"\w+", names.decode())}
    return found


@cache
def _source(module: str) -> bytes:
    """Empty for a name that is no module."""
    path = _ROOT.joinpath(*module.split("."))
    file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    return file.read_bytes() if file.is_file() else b""
