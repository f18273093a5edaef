"""A run's directory: its files, its format version, and the lock that gives it one master."""

import contextlib
import json
import os
import shutil
import tempfile
import time
from pathlib import Path
from typing import Any

from mwpy.common.files import read_json, write_file
from mwpy.errors import StoreError, UsageError, os_error_as
from mwpy.store.database import Database
from mwpy.store.lock import RunLock
from mwpy.version import RUN_FORMAT_VERSION, VERSION


def write_json(path: Path, value: Any) -> None:
    """Replace a file whole or not at all, readable by its owner alone."""
    with os_error_as(StoreError, f"cannot write {path}"):
        write_file(path, f"{json.dumps(value, indent=2)}\n".encode(), sync=True)


class RunDirectory:
    """The paths of a run's files. From `create` or `take` to `release`, it holds their lock."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).absolute()
        self.description_file = self.path / "run.json"
        self.database_file = self.path / "checkpoint.sqlite"
        self.spare_file = self.path / "checkpoint.spare.sqlite"
        self.damaged_file = self.path / "checkpoint.damaged.sqlite"
        self.code_folder = self.path / "code"
        self.requests_folder = self.path / "requests"
        self.connect_file = self.path / "connect.json"
        self.transport_file = self.path / "transport.json"
        self.workers_folder = self.path / "workers"
        self.jobs_folder = self.path / "jobs"
        self.monitor_folder = self.path / "monitor"
        self.certificate_folder = self.path / "certificate"
        self.stop_file = self.path / "stop"
        self._lock_file = self.path / "lock"
        self._lock = RunLock(self._lock_file)
        self._old_stop: int | None = None  # The date of a request that an earlier master had.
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
            self.path.mkdir(0o700, parents=True, exist_ok=True)
            if not any(self.path.iterdir()):  # A folder with the user's files keeps its mode.
                _make_private(self.path)
            self._lock.take()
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
            self.spare_file.unlink(missing_ok=True)
            empty_mark.touch()
            self.database_file.touch(0o600)
            database = Database(self.database_file, create=True)
            self.describe(description)
            empty_mark.unlink()
        except OSError as error:
            raise UsageError(f"cannot use {self.path} for a run: {error.strerror}") from None
        except StoreError as error:
            raise UsageError(str(error)) from None
        return database

    def take(self) -> None:
        """Take the directory of an earlier run. Until `upgrade`, `release` leaves it as it was."""
        self.description()
        with os_error_as(UsageError, f"cannot write in {self.path}"):
            self._old_stop = self._stop_date()
            self._lock.take()

    def check_lock(self) -> None:
        self._lock.check()

    def is_stop_requested(self) -> bool:
        return self._stop_date() not in (None, self._old_stop)

    def describe(self, description: dict[str, Any]) -> None:
        current = {"format": RUN_FORMAT_VERSION}
        try:
            write_json(self.description_file, current | {"mwpy": VERSION} | description | current)
        except StoreError as error:  # Nothing has run yet.
            raise UsageError(str(error)) from None

    def upgrade(self) -> None:
        """Call this before writing to a run. The release that began it may then refuse it."""
        with os_error_as(StoreError, f"cannot write in {self.path}"):
            self._lock.dismiss_others()
            if not self.is_stop_requested():
                self.stop_file.unlink(missing_ok=True)
        if (description := self.description())["format"] < RUN_FORMAT_VERSION:
            self.describe(description)
            if not Path.cwd().is_relative_to(self.path.resolve()):
                _make_private(self.path)
        with contextlib.suppress(OSError):
            self.monitor_folder.mkdir(0o700, exist_ok=True)
        _make_private(self.database_file)

    def is_left_out_of_backups(self, path: Path) -> bool:
        """A copy gets keys, workers and jobs of its own, and its checkpoint by another way."""
        live = self.connect_file, self.transport_file, self.stop_file, self.requests_folder
        names = "checkpoint.*sqlite*", ".checkpoint.*", "lock.????????????????", "mailboxes"
        return path in (*live, self.workers_folder, self.jobs_folder) or (
            path.parent == self.path and any(map(path.match, names))
        )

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
        return self._lock.is_held()

    def discard(self, code_version: str = "") -> None:
        """Undo `create`, for a run that was refused before it began."""
        files = self.description_file, self.database_file, self.connect_file, self.transport_file
        self._lock.release()
        for file in (*files, self.spare_file, self._lock_file):
            file.unlink(missing_ok=True)
        if code_version:
            shutil.rmtree(self.code_folder / code_version, ignore_errors=True)
            with contextlib.suppress(OSError):
                self.code_folder.rmdir()
        with contextlib.suppress(OSError):
            for name in "status.json", "history.json", "provenance.json", "workers.log":
                (self.monitor_folder / name).unlink(missing_ok=True)
            self.monitor_folder.rmdir()
        if self._made:
            with contextlib.suppress(OSError):  # The app may have left a file of its own.
                self.path.rmdir()

    def release(self) -> None:
        self._lock.release()

    def _stop_date(self) -> int | None:
        with contextlib.suppress(OSError):
            return self.stop_file.stat().st_mtime_ns
        return None


def _make_private(path: Path) -> None:
    with contextlib.suppress(OSError):  # It may be another user's.
        path.chmod(path.stat().st_mode & ~0o077)
