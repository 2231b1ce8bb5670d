"""A sweep's results on disk, as JSON Lines: a header that names the study, then a line for each finished point.

Lines are only ever appended, so a kill can cut one short and can harm no other. Each carries a checksum of
itself and its study, so an edited line, or one from another store, is never taken for a result.
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from math import isfinite
from pathlib import Path
from time import monotonic
from typing import IO, Any

from del_opt._support.overwrites import STORE_FORMAT, regular_file
from del_opt._support.size_limits import require_within
from del_opt.errors import InputError
from del_opt.studies.cells import BLANK_ROW
from del_opt.studies.fingerprints import digest
from del_opt.studies.stored_rows import latest_rows

VERSION = 3
_NUMBERS = [name for name, blank in BLANK_ROW.items() if isinstance(blank, float)]
_SYNC_SECONDS = 1.0

Record = dict[str, Any]
"""What is stored of an `Outcome`, with the `point`'s position and the fingerprint of the `function` that built it."""


class Store:
    """The file at `path`, for the study that the plain values in `study` describe. Use it in a `with` block."""

    def __init__(self, path: str | os.PathLike[str], study: dict[str, Any]) -> None:
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"store must be the path of a file, such as 'study.jsonl', not {path!r}")
        self.path = Path(path)
        self.study = study
        self._name = _name_of(study)
        self._synced = monotonic()

    def __enter__(self) -> "Store":
        """Take the file for this sweep alone. The system lets go of it even if the process is killed."""
        with self._writing():
            regular_file(Path(os.path.realpath(self.path)))
            self._file = self.path.open("a+b")
        if not _locked(self._file):
            self._file.close()
            raise InputError(f"the store {self.path} is in use by another sweep; wait for it, or choose another path")
        return self

    def __exit__(self, *_: object) -> None:
        with self._writing(), self._file:
            os.fsync(self._file.fileno())

    def read(self) -> dict[int, dict[str, Record]]:
        """For each point, a record of each question that it has stood for, oldest first. Reading changes nothing.

        A record has the latest whole row of each cell.
        """
        try:
            require_within("file_bytes", os.fstat(self._file.fileno()).st_size)
            self._file.seek(0)
            lines = self._file.read().splitlines()
        except OSError as error:
            raise InputError(f"cannot read the store {self.path}: {error.strerror}") from error
        # Checksums name the study as the header has it, which may be with another time limit.
        begun = self._own_study(_parsed(lines[0])) if lines else self.study
        self._name = _name_of(begun)

        records: dict[int, dict[str, Record]] = {}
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
                row.setdefault("time_limits", [begun.get("time_limit")])
                if "details" not in row:  # Before version 3, only its record tells which ties it had.
                    row["policy"] = record["policy"]
            questions = records.setdefault(record["point"], {})
            before = questions.pop(record["question"], {"rows": []})["rows"]
            questions[record["question"]] = record | {"rows": latest_rows([*before, *record["rows"]])}
        return records

    def begin(self) -> None:
        """Give a new store its header."""
        with self._writing():
            size = self._file.seek(0, os.SEEK_END)
            if size == 0:
                header = {"format": STORE_FORMAT, "version": VERSION, "study": self.study}
                self._file.write(json.dumps(header).encode())
                self._file.flush()

    def append(self, record: Record) -> None:
        """After this, the record outlives the process."""
        rows = [_in_strict_json(row) for row in record["rows"]]
        text = json.dumps(record | {"rows": rows})
        line = f'{text[:-1]}, "check": "{self._checksum(text)}"}}'  # one more key, before the closing brace
        with self._writing():
            # The line break comes first, which ends a line that was cut short.
            self._file.write(f"\n{line}".encode())
            self._file.flush()
            if monotonic() > self._synced + _SYNC_SECONDS:
                os.fsync(self._file.fileno())
                self._synced = monotonic()

    def different_study(self, how: str) -> InputError:
        return InputError(
            f"the store {self.path} belongs to a different study: {how}. It is unchanged; "
            "choose another path, or delete it to start again."
        )

    def _own_study(self, header: Record | None) -> dict[str, Any]:
        """The header's study, unless its rows cannot serve this one."""
        if header is None or header.get("format") != STORE_FORMAT or not isinstance(header.get("study"), dict):
            raise InputError(f"{self.path} exists and is not the store of a sweep; choose another path")
        if header.get("version") not in range(1, VERSION + 1):
            raise InputError(
                f"the store {self.path} has version {header.get('version')!r}, and this del_opt reads "
                f"versions up to {VERSION}; upgrade del_opt"
            )
        for name, wanted in self.study.items():
            found = header["study"].get(name)
            if _essence(name, found) != _essence(name, wanted):
                raise self.different_study(f"it has {name} {found!r}, and this one has {wanted!r}")
        return header["study"]

    def _checksum(self, text: str) -> str:
        return digest(self._name, text.encode())

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(f"cannot write to the store {self.path}: {error.strerror or error}") from error


def _name_of(study: dict[str, Any]) -> bytes:
    return json.dumps(study, sort_keys=True).encode()


def _essence(name: str, setting: Any) -> Any:
    """What must not change in a setting. Rows know their own time limits, and "partial" is a part of "exact"."""
    if name == "time_limit":
        return None
    if name == "methods" and isinstance(setting, list):
        return {"exact" if method == "partial" else str(method) for method in setting}
    return setting


def _in_strict_json(row: dict[str, Any]) -> dict[str, Any]:
    """Strict JSON has no inf or nan, so these become texts."""
    return row | {name: str(row[name]) for name in _NUMBERS if not isfinite(row[name])}


def _locked(file: IO[bytes]) -> bool:
    """Whether nobody else holds the file. One on a file system with no locks is taken to be free."""
    from filelock import lock_descriptor  # slow to import, and only a sweep with a store needs it

    try:
        return lock_descriptor(file.fileno(), blocking=False)
    except OSError:
        return True


def _parsed(line: bytes) -> Record | None:
    try:
        value = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None
