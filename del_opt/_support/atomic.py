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
        before = _existing_file(target)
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


def _existing_file(target: Path) -> os.stat_result | None:
    """The status of the file to be replaced, or None if there is none."""
    if not os.path.lexists(target):
        return None
    status = target.stat()
    if not stat.S_ISREG(status.st_mode):
        raise OSError("it is a directory" if target.is_dir() else "it is not a regular file")
    return status


def _copy_access(before: os.stat_result, path: Path) -> None:
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(path, before.st_uid, before.st_gid)
        with suppress(OSError):  # Others than root may set only the group, and only to one of their own.
            os.chown(path, -1, before.st_gid)
    with suppress(OSError):  # Some file systems have no modes.
        path.chmod(stat.S_IMODE(before.st_mode))
