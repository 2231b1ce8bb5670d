"""A sweep's results on disk, as JSON Lines: a header that names the study, then a line for each finished point.

Lines are only ever appended, so a kill can cut one short and can harm no other. Each carries a checksum of
itself and its study, so an edited line, or one from another store, is never taken for a result.
"""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import isfinite
from pathlib import Path
from time import monotonic
from typing import Any

from del_opt.atomic import replacing
from del_opt.errors import InputError
from del_opt.size_limits import require_within
from del_opt.studies.cells import BLANK_ROW
from del_opt.studies.fingerprints import digest

FORMAT, VERSION = "del_opt.sweep", 1
_NUMBERS = [name for name, blank in BLANK_ROW.items() if isinstance(blank, float)]
_SYNC_SECONDS = 1.0

Record = dict[str, Any]
"""An `Outcome`, with the `point`'s position and the fingerprint of the `code` that built it."""


class Store:
    """The file at `path`, for the study that the plain values in `study` describe."""

    def __init__(self, path: str | os.PathLike[str], study: dict[str, Any]) -> None:
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"store must be the path of a file, such as 'study.jsonl', not {path!r}")
        self.path, self.study = Path(path), study
        self._name = json.dumps(study, sort_keys=True).encode()

    def read(self) -> dict[int, Record]:
        """The latest whole record of each point. Reading changes nothing."""
        try:
            require_within("file_bytes", self.path.stat().st_size)
            lines = self.path.read_bytes().splitlines()
        except FileNotFoundError:
            return {}
        except OSError as error:
            raise InputError(f"cannot read the store {self.path}: {error.strerror}") from error
        if lines:
            self._require_own(_parsed(lines[0]))
        records = {}
        for number, record in enumerate(map(_parsed, lines[1:]), start=2):
            if record is None:  # cut short, so its point is solved again
                continue
            if record.pop("check", None) != self._checksum(json.dumps(record)):
                raise InputError(
                    f"line {number} of the store {self.path} was edited, or comes from another store. "
                    "Delete that line, and its point is solved again."
                )
            for row in record["rows"]:
                row.update({name: float(row[name]) for name in _NUMBERS})
            records[record["point"]] = record
        return records

    @contextmanager
    def appending(self) -> Iterator[Callable[[Record], None]]:
        """Gives `append(record)`, after which the record outlives this process."""
        if not self.path.exists() or not self.path.stat().st_size:
            with replacing(self.path) as temporary:
                temporary.write_text(json.dumps({"format": FORMAT, "version": VERSION, "study": self.study}))
        with self._writing():
            file = self.path.open("ab")
        synced = monotonic()

        def append(record: Record) -> None:
            nonlocal synced
            # Strict JSON has no inf or nan, so these are texts.
            rows = [
                row | {name: str(row[name]) for name in _NUMBERS if not isfinite(row[name])} for row in record["rows"]
            ]
            text = json.dumps(record | {"rows": rows})
            with self._writing():
                # The line break comes first, which ends a line that was cut short.
                file.write(f'\n{text[:-1]}, "check": "{self._checksum(text)}"}}'.encode())
                file.flush()
                if monotonic() > synced + _SYNC_SECONDS:
                    os.fsync(file.fileno())
                    synced = monotonic()

        try:
            yield append
        finally:
            with self._writing(), file:
                os.fsync(file.fileno())

    def different_study(self, how: str) -> InputError:
        return InputError(
            f"the store {self.path} belongs to a different study: {how}. It is unchanged; "
            "choose another path, or delete it to start again."
        )

    def _require_own(self, header: Record | None) -> None:
        if header is None or header.get("format") != FORMAT or not isinstance(header.get("study"), dict):
            raise InputError(f"{self.path} exists and is not the store of a sweep; choose another path")
        if header.get("version") != VERSION:
            raise InputError(
                f"the store {self.path} has version {header.get('version')!r}, and this del_opt reads "
                f"version {VERSION}; upgrade del_opt"
            )
        for name, wanted in self.study.items():
            if (found := header["study"].get(name)) != wanted:
                raise self.different_study(f"it has {name} {found!r}, and this one has {wanted!r}")

    def _checksum(self, text: str) -> str:
        return digest(self._name, text.encode())

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(f"cannot write to the store {self.path}: {error.strerror}") from error


def _parsed(line: bytes) -> Record | None:
    try:
        value = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None
