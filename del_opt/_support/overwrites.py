"""Files that an output may not replace."""

import os
import stat
import sys
from collections.abc import Mapping
from contextlib import suppress
from itertools import chain, combinations, product
from pathlib import Path

from del_opt.errors import InputError

STORE_FORMAT = "del_opt.sweep"
_STORE_OPENING = f'{{"format": "{STORE_FORMAT}"'.encode()


def require_apart(inputs: Mapping[str, Path | None], outputs: Mapping[str, Path | None]) -> None:
    """Refuse an output that is one of the inputs, or another output. The keys say what each file is."""
    read = [(role, path) for role, path in inputs.items() if path is not None]
    written = [(role, path) for role, path in outputs.items() if path is not None]
    for (role, path), (output, target) in chain(product(read, written), combinations(written, 2)):
        if _identity(path) == _identity(target):
            raise InputError(f"{output} {target} would overwrite {role} {path}: they are one file; choose another path")


def replaceable_file(target: Path) -> os.stat_result | None:
    """The status of the file to be replaced, or None if there is none. An `OSError` says why it must stay."""
    status = regular_file(target)
    if status is not None and _is_store(target):
        raise OSError("it is the store of a sweep; choose another path, or delete it first")
    return status


def regular_file(target: Path) -> os.stat_result | None:
    """The status of the file at this real path, or None if there is none. Anything else there is an `OSError`."""
    if not os.path.lexists(target):
        return None
    status = target.stat()
    if not stat.S_ISREG(status.st_mode):
        raise OSError("it is a directory" if target.is_dir() else "it is not a regular file")
    return status


def _is_store(path: Path) -> bool:
    with suppress(PermissionError), path.open("rb") as file:
        return file.read(len(_STORE_OPENING)) == _STORE_OPENING
    return False


def _identity(path: Path) -> tuple[object, ...]:
    """The same for every link to a file and every spelling of its path, even before it exists."""
    real = Path(os.path.realpath(path))
    try:
        status = real.stat()
    except OSError:
        if real == real.parent:
            return (real,)
        ignores_case = sys.platform in ("darwin", "win32")
        return *_identity(real.parent), real.name.casefold() if ignores_case else real.name
    return status.st_dev, status.st_ino or real  # Some file systems number no file.
