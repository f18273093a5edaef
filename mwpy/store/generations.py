"""The checkpoint file and its spare, an earlier generation that stands in after damage."""

import math
import os
import time
from collections.abc import Callable

from mwpy.errors import DamageError, StoreError, os_error_as
from mwpy.store.database import Database, journal_of
from mwpy.store.run_directory import RunDirectory

_LONGEST_SECONDS = 300.0
_AGE_SHARE = 0.25  # Of this start's time, at most, is lost with the checkpoint.
_TIME_SHARE = 0.02  # Of the master's time, for copying.
_QUICK_SECONDS = 0.3


class Generations:
    """Holds the open database. The spare is only ever replaced by a copy that has been verified.

    After damage the database is the spare itself until its first commit, so that a resume which is
    refused moves no file.
    """

    def __init__(self, directory: RunDirectory, database: Database | None = None) -> None:
        self._directory = directory
        self._began_at = self._due_at = time.monotonic()
        self._copy_seconds = 0.0
        self.damage = ""  # Why the spare stands in.
        self.database = database or self._open()

    def on_commit(self, say: Callable[[str], None], *, is_last: bool) -> None:
        if self.damage:
            self._replace_damaged()
        if time.monotonic() >= self._due_at or (is_last and self._copy_seconds < _QUICK_SECONDS):
            try:
                self.copy()
            except StoreError as error:  # The checkpoint itself may still have room.
                say(f"the spare checkpoint is not up to date: {error}")

    def copy(self) -> None:
        """Make the last commit the spare. Nothing may have been written since."""
        started = time.monotonic()
        try:
            self.database.copy_to(self._directory.spare_file)
        finally:
            self._copy_seconds = time.monotonic() - started
            seconds = min(_AGE_SHARE * (started - self._began_at), _LONGEST_SECONDS)
            self._due_at = started + max(seconds, self._copy_seconds / _TIME_SHARE, 1.0)

    def _open(self) -> Database:
        directory = self._directory
        try:
            return Database(directory.database_file)
        except DamageError as error:
            try:
                database = Database(directory.spare_file)
            except DamageError:
                way = "restore the run directory from a backup, or start a new run"
                raise DamageError(f"{error}, and it has no sound spare; {way}") from None
            date = time.strftime("%c", time.localtime(directory.spare_file.stat().st_mtime))
            self.damage = f"{error}; going on from the spare of {date}"
            return database

    def _replace_damaged(self) -> None:
        file = self._directory.database_file
        with os_error_as(StoreError, f"cannot replace {file}"):
            if file.exists():
                os.replace(file, self._directory.damaged_file)
            journal_of(file).unlink(missing_ok=True)
        self.database.copy_to(file)
        self.database.switch_to(file)
        self.damage, self._due_at = "", -math.inf
