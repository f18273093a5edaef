"""The record of a run's jobs in one batch system, by which a later master adopts or cancels them.

A job keeps the settings, the address and the keys that it was submitted with. So a master adopts
the jobs in a queue only if the record says that they are those it would submit itself.
"""

import contextlib
import dataclasses
import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from mwpy.common.files import write_file
from mwpy.errors import os_error_as
from mwpy.launchers.interface import OVER, Job, Launcher, LaunchError
from mwpy.launchers.site import Site
from mwpy.shipping.digest import short_digest


def run_tag(run_dir: Path | str) -> str:
    """From the path alone, so that it is known before the run begins and no copy shares it."""
    return short_digest(os.fsencode(os.path.realpath(run_dir)))[:12]


@dataclass(frozen=True)
class Submission:
    """What jobs are submitted with."""

    run_dir: str
    site: Site
    connect_digest: str

    def text(self) -> str:
        return json.dumps(dataclasses.asdict(self))


@dataclass(eq=False)
class SubmissionRecord:
    """The file that says what a run's queued jobs were submitted with.

    It is written before the first job is submitted, and removed after the last is cancelled. If
    `submission` is given as None, no job is to be submitted, and it becomes what the file holds.
    """

    _file: Path
    submission: Submission | None
    _make: Callable[[Submission], Launcher]
    _say: Callable[[str], None]

    def __post_init__(self) -> None:
        self._noted = _read(self._file)
        self.submission = self.submission or self._noted

    def take_over(self, queued: Sequence[Job]) -> bool:
        """End the jobs that cannot be adopted, and write the record. True if the queue changed."""
        assert self.submission is not None
        if self._is_current():
            return False
        # With no note, they are of a run that had this path and was moved or deleted.
        stale = self._noted is not None or any(job.state not in OVER for job in queued)
        if stale:
            self._cancel(self._noted or self.submission)
        with os_error_as(LaunchError, f"cannot write {self._file}"):
            write_file(self._file, self.submission.text().encode())
        self._noted = self.submission
        return stale

    def close(self) -> None:
        """The present submission's jobs have been cancelled."""
        if self._noted is not None and not self._is_current():
            self._cancel(self._noted)
        with contextlib.suppress(OSError):
            self._file.unlink()

    def _is_current(self) -> bool:
        noted, wanted = self._noted, self.submission
        return bool(noted and wanted and noted.text() == wanted.text())

    def _cancel(self, submission: Submission) -> None:
        try:
            self._make(submission).cancel_all()
        except LaunchError as error:  # Its login node may be the very setting that was mended.
            self._say(f"an earlier master's jobs may be left in their queue: {error}")


def _read(file: Path) -> Submission | None:
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        fields = json.loads(file.read_bytes())
        original = Path(fields["run_dir"], file.parent.name, file.name)
        if not original.exists() or original.samefile(file):  # A copy has no say over the jobs.
            return Submission(fields["run_dir"], Site(**fields["site"]), fields["connect_digest"])
    return None
