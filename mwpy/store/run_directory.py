"""A run's directory: its files, its format version, and the lock that gives it one master."""

import contextlib
import json
import os
import tempfile
import time
from pathlib import Path
from typing import Any, BinaryIO

from mwpy.common import posix
from mwpy.common.files import read_json, write_file
from mwpy.errors import StoreError, UsageError, os_error_as
from mwpy.store.database import Database
from mwpy.version import RUN_FORMAT_VERSION, VERSION

_LOCK_WAIT_SECONDS = 0.5  # `is_live` holds the lock for an instant.


def write_json(path: Path, value: Any) -> None:
    """Replace a file whole or not at all, readable by its owner alone."""
    with os_error_as(StoreError, f"cannot write {path}"):
        write_file(path, f"{json.dumps(value, indent=2)}\n".encode(), sync=True)


class RunDirectory:
    """The paths of a run's files. From `create` or `open` to `release`, it holds their lock."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).absolute()
        self.description_file = self.path / "run.json"
        self.database_file = self.path / "checkpoint.sqlite"
        self.connect_file = self.path / "connect.json"
        self.transport_file = self.path / "transport.json"
        self.workers_folder = self.path / "workers"
        self.jobs_folder = self.path / "jobs"
        self.monitor_folder = self.path / "monitor"
        self.certificate_folder = self.path / "certificate"
        self.stop_file = self.path / "stop"
        self._lock_file = self.path / "lock"
        self._lock: BinaryIO | None = None
        self._made = False

    @classmethod
    def fresh(cls, name: str) -> "RunDirectory":
        parent = Path("mwpy-runs")
        with os_error_as(UsageError, f"cannot make a run directory in {parent}"):
            parent.mkdir(exist_ok=True)
            prefix = f"{name.lower()}-{time.strftime('%Y%m%d-%H%M%S')}-"
            directory = cls(tempfile.mkdtemp(dir=parent, prefix=prefix))
        directory._made = True
        return directory

    def create(self, description: dict[str, Any]) -> Database:
        """Take the directory for a new run."""
        try:
            self._made = self._made or not self.path.exists()
            self.path.mkdir(parents=True, exist_ok=True)
            self._take_lock()
            # Until run.json is there, this marks the database as one that holds nothing yet.
            empty_mark = self.path / ".mwpy-unborn"
            if empty_mark.exists() and not self.description_file.exists():
                self.database_file.unlink(missing_ok=True)
            if self.description_file.exists() or self.database_file.exists():
                raise UsageError(
                    f"{self.path} already holds a run; go on with `mwpy resume`, "
                    "or choose another directory"
                )
            self.stop_file.unlink(missing_ok=True)
            empty_mark.touch()
            database = Database(self.database_file, create=True)
            self.describe(description)
            empty_mark.unlink()
        except OSError as error:
            raise UsageError(f"cannot use {self.path} for a run: {error.strerror}") from None
        except StoreError as error:
            raise UsageError(str(error)) from None
        return database

    def open(self) -> Database:
        """Take the directory of an earlier run."""
        self.description()
        with os_error_as(UsageError, f"cannot write in {self.path}"):
            self._take_lock()
            self.stop_file.unlink(missing_ok=True)
        return Database(self.database_file)

    def describe(self, description: dict[str, Any]) -> None:
        current = {"format": RUN_FORMAT_VERSION}
        try:
            write_json(self.description_file, current | {"mwpy": VERSION} | description | current)
        except StoreError as error:  # Nothing has run yet.
            raise UsageError(str(error)) from None

    def upgrade(self) -> None:
        """Call this before writing to an earlier release's run, which that release then refuses."""
        if (description := self.description())["format"] < RUN_FORMAT_VERSION:
            self.describe(description)

    def description(self) -> dict[str, Any]:
        if not self.description_file.exists():
            raise UsageError(f"{self.path} is not a run directory: it has no run.json")
        description = read_json(self.description_file)
        if description.get("format") not in range(1, RUN_FORMAT_VERSION + 1):
            raise UsageError(
                f"{self.path} has format {description.get('format')}, and mwpy {VERSION} reads "
                f"up to format {RUN_FORMAT_VERSION}; use the mwpy that wrote it, or a newer one"
            )
        return description

    def owns(self, path: Path) -> bool:
        """Whether writing there would spoil the run."""
        own = [each.resolve() for each in vars(self).values() if isinstance(each, Path)]
        return any(
            path.resolve().is_relative_to(each) for each in own if each != self.path.resolve()
        )

    def is_live(self) -> bool:
        """Whether a master owns the directory now."""
        with contextlib.suppress(FileNotFoundError), open(self._lock_file, "rb") as file:
            return not posix.try_lock(file, shared=True)  # So that readers ignore each other.
        return False

    def discard(self) -> None:
        """Undo `create`, for a run that was refused before it began."""
        files = self.description_file, self.database_file, self.connect_file, self.transport_file
        for file in (*files, self._lock_file):
            file.unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            for name in "status.json", "history.json", "provenance.json", "workers.log":
                (self.monitor_folder / name).unlink(missing_ok=True)
            self.monitor_folder.rmdir()
        if self._made:
            with contextlib.suppress(OSError):  # The app may have left a file of its own.
                self.path.rmdir()

    def release(self) -> None:
        if self._lock is not None:
            self._lock.close()

    def _take_lock(self) -> None:
        self._lock = open(self._lock_file, "ab")  # noqa: SIM115 - held until `release`
        deadline = time.monotonic() + _LOCK_WAIT_SECONDS
        while not posix.try_lock(self._lock):
            if time.monotonic() > deadline:
                raise UsageError(f"another master is running in {self.path}")
            time.sleep(0.02)
