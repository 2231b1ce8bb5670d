"""Atomic writes: a reader sees the old file or the new one, never a part."""

import os
import signal
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from del_opt._support.overwrites import replaceable_file
from del_opt._support.signals import held_back
from del_opt.errors import InputError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A temporary path with the same suffix, which replaces `path` if the block succeeds.

    A symbolic link is written through, and an existing file keeps its mode and, where we may set it, its owner.
    The store of a sweep is never replaced.
    """
    with _beside(path) as (target, before, temporary):
        yield temporary
        with temporary.open("r+b") as written:
            os.fsync(written.fileno())
        if before is not None:
            _copy_access(before, temporary)
        temporary.replace(target)


def require_replaceable(path: str | os.PathLike[str]) -> None:
    """Refuse now, before the work, what `replacing` would refuse after it."""
    with _beside(path):
        pass


@contextmanager
def _beside(path: str | os.PathLike[str]) -> Iterator[tuple[Path, os.stat_result | None, Path]]:
    """The real path, the status of any file there, and a new file in its folder, which lasts as long as the block."""
    try:
        target = Path(os.path.realpath(path))
        before = replaceable_file(target)
        if not target.parent.is_dir():
            raise OSError(f"there is no folder {target.parent}")
        temporary = target.parent / f".{uuid4().hex}{Path(path).suffix}"
        # A scheduler's SIGTERM would end the process with the temporary file in place.
        with held_back(signal.SIGTERM):
            try:
                temporary.touch(mode=0o666 if before is None else 0o600)
                yield target, before, temporary
            finally:
                temporary.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {Path(path)}: {error.strerror or error}") from error


def _copy_access(before: os.stat_result, path: Path) -> None:
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(path, before.st_uid, before.st_gid)
        with suppress(OSError):  # Others than root may set only the group, and only to one of their own.
            os.chown(path, -1, before.st_gid)
    with suppress(OSError):  # Some file systems have no modes.
        path.chmod(stat.S_IMODE(before.st_mode))
