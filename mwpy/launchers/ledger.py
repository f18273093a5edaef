"""A note of the jobs that a run may have with one scheduler, for whoever comes after a crash.

A job keeps the settings, the address and the keys that it was submitted with. So a master adopts
the jobs in a queue only if the note says that they are those it would submit itself.
"""

import contextlib
import dataclasses
import hashlib
import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from mwpy.launchers.interface import OVER, Job, Launcher, LaunchError
from mwpy.launchers.site import Site


def run_tag(run_dir: Path | str) -> str:
    """From the path alone, so that it is known before the run begins and no copy shares it."""
    return hashlib.sha256(os.fsencode(os.path.realpath(run_dir))).hexdigest()[:12]


@dataclass(frozen=True)
class Order:
    """What jobs are submitted with."""

    run_dir: str
    site: Site
    connect_digest: str

    def text(self) -> str:
        return json.dumps(dataclasses.asdict(self))


class Ledger:
    """`wanted` is None if no job is to be submitted. `make` gives a launcher for an order."""

    def __init__(
        self,
        file: Path,
        wanted: Order | None,
        make: Callable[[Order], Launcher],
        say: Callable[[str], None],
    ) -> None:
        self._file = file
        self._make = make
        self._say = say
        self._noted = _read(file)
        self.order = wanted or self._noted

    def take_over(self, queued: Sequence[Job]) -> bool:
        """End the jobs that cannot be adopted, and note the order. True if the queue changed."""
        assert self.order is not None
        if self._is_current():
            return False
        # With no note, they are of a run that had this path and was moved or deleted.
        stale = self._noted is not None or any(job.state not in OVER for job in queued)
        if stale:
            self._cancel(self._noted or self.order)
        try:
            draft = self._file.with_suffix(".draft")
            draft.write_text(self.order.text(), encoding="utf-8")
            draft.replace(self._file)
        except OSError as error:
            raise LaunchError(f"cannot write {self._file}: {error.strerror}") from None
        self._noted = self.order
        return stale

    def close(self) -> None:
        """The present order's jobs have been cancelled."""
        if self._noted is not None and not self._is_current():
            self._cancel(self._noted)
        with contextlib.suppress(OSError):
            self._file.unlink()

    def _is_current(self) -> bool:
        return bool(self._noted and self.order and self._noted.text() == self.order.text())

    def _cancel(self, order: Order) -> None:
        try:
            self._make(order).cancel_all()
        except LaunchError as error:  # Its login node may be the very setting that was mended.
            self._say(f"an earlier master's jobs may be left in their queue: {error}")


def _read(file: Path) -> Order | None:
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        fields = json.loads(file.read_bytes())
        original = Path(fields["run_dir"], file.parent.name, file.name)
        if not original.exists() or original.samefile(file):  # A copy has no say over the jobs.
            return Order(fields["run_dir"], Site(**fields["site"]), fields["connect_digest"])
    return None
