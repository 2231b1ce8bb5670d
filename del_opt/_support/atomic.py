"""Atomic writes: a reader sees the old file or the new one, never a part."""

import os
import signal
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from del_opt._support.signals import held_back
from del_opt.errors import InputError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A temporary path with the same suffix, which replaces `path` if the block succeeds.

    A symbolic link is written through, and an existing file keeps its mode and, where we may set it, its owner.
    """
    try:
        target = Path(os.path.realpath(path))
        before = target.stat() if os.path.lexists(target) else None
        if before is not None and not stat.S_ISREG(before.st_mode):
            raise OSError("it is a directory" if target.is_dir() else "it is not a regular file")
        temporary = target.parent / f".{uuid4().hex}{Path(path).suffix}"
        # A scheduler's SIGTERM would end the process with the temporary file in place.
        with held_back(signal.SIGTERM):
            try:
                temporary.touch(mode=0o666 if before is None else 0o600)
                yield temporary
                with temporary.open("r+b") as written:
                    os.fsync(written.fileno())
                if before is not None:
                    _copy_access(before, temporary)
                temporary.replace(target)
            finally:
                temporary.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {Path(path)}: {error.strerror or error}") from error


def _copy_access(before: os.stat_result, path: Path) -> None:
    for owner in (before.st_uid, -1) if hasattr(os, "chown") else ():
        with suppress(OSError):  # Others than root may set only the group, and only to one of their own.
            os.chown(path, owner, before.st_gid)
    with suppress(OSError):  # Some file systems have no modes.
        path.chmod(stat.S_IMODE(before.st_mode))
