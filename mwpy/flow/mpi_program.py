"""A program that runs on several ranks of an MPI, and starts afresh if one of them is lost."""

import contextlib
import math
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

import psutil

from mwpy.common import rank_guard, system
from mwpy.errors import TaskError
from mwpy.flow import mpi_launch
from mwpy.flow.program import Program, Scratch, end_of
from mwpy.flow.program_watch import Ending, watch
from mwpy.protocol.resources import Resources

_GRACE_SECONDS = 5.0  # For the launcher to end the other ranks.
_START_SECONDS = 300.0


class Spread(NamedTuple):
    """The Slurm node of each rank, and a folder that they share. By default, all is here."""

    nodes: Sequence[str] = ()
    folder: str | None = None


_spread = ContextVar("spread", default=Spread())  # noqa: B039


@contextlib.contextmanager
def spread_over(spread: Spread) -> Iterator[None]:
    """It is no argument of the program, since a remembered call holds on any nodes."""
    token = _spread.set(spread)
    try:
        yield
    finally:
        _spread.reset(token)


def check_ranks(ranks: object, cores: int) -> None:
    if type(ranks) is bool or not hasattr(ranks, "__index__") or ranks.__index__() < 1:
        raise ValueError(f"ranks must be a whole number from 1, not {ranks!r}")
    Resources.checked(ranks.__index__() * cores, 0, 0)


class MpiProgram(Program):
    """A `Program` on `ranks` ranks, each with `cores` threads. Its task must reserve them all.

    If a rank is lost, all are ended and start afresh. The third time, that raises `TaskError`.
    """

    _is_python = False

    def __init__(
        self,
        command: Sequence[object],
        *,
        ranks: int,
        cores: int = 1,
        outputs: Collection[str] = (),
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> None:
        super().__init__(command, outputs=outputs, env=env, timeout=timeout)
        self.cores = Resources.checked(cores, 0, 0).cores
        check_ranks(ranks, self.cores)
        self.ranks = int(ranks)
        if mpi_launch.LAUNCHER.fullmatch(name := os.path.basename(self.command[0])):
            raise ValueError(f"with ranks, mwpy adds the launcher; leave {name} out of the command")

    def _home(self) -> str | None:
        return _spread.get().folder or super()._home()

    def _start(
        self, scratch: Scratch, popen: Callable[..., "subprocess.Popen[bytes]"]
    ) -> "subprocess.Popen[bytes]":
        """Rank 0 reads the file itself, as MPICH's launcher dies of more than a pipe holds."""
        return super()._start(scratch._replace(stdin=Path(os.devnull)), popen)

    def _invocation(self, scratch: Scratch) -> tuple[list[str], dict[str, str]]:
        (name, *arguments), given = super()._invocation(scratch)
        given |= mpi_launch.thread_counts(given, self.cores) | self.env
        named = os.path.join(scratch.folder, name) if "/" in name else name
        if (program := shutil.which(named, path=given.get("PATH", os.defpath))) is None:
            raise self._no_program()
        launcher = mpi_launch.find_launcher(given, for_python=self._is_python)
        top, command = scratch.folder.parent, [program, *arguments]
        for records in rank_guard.STARTS, rank_guard.ENDINGS:
            (top / records).mkdir()
        # A launcher would take a colon among the arguments for its own.
        (top / rank_guard.COMMAND).write_bytes(b"\0".join(map(os.fsencode, command)))
        # A remembered call depends on this command, which only the guards start.
        sys.audit("mwpy.program", program, command, scratch.folder, given)
        guard = [sys.executable, "-I", "-S", rank_guard.__file__, str(top)]
        guard += [rank_guard.COUNTS_ITS_RANKS] * self._is_python
        nodes = _spread.get().nodes
        variables = mpi_launch.launch_environment(given, launcher[0], self.ranks, nodes, top)
        return [*launcher, "-n", str(self.ranks), *guard], variables

    def _watch(self, child: "subprocess.Popen[bytes]", started: float, scratch: Scratch) -> Ending:
        end_at, starts = math.inf, 0

        def look() -> None:
            """A launcher may wait for ever, as when a rank fails before `MPI_Init`."""
            nonlocal end_at, starts
            self._look(scratch)
            if starts < self.ranks:
                starts = len(os.listdir(scratch.folder.with_name(rank_guard.STARTS)))
            now = time.monotonic()
            is_stuck = starts < self.ranks and (now > started + _START_SECONDS or _is_alone(child))
            codes = _codes(scratch)
            if not (is_stuck or any(codes) or len(codes) == self.ranks):
                end_at = math.inf
            elif now > (end_at := min(end_at, now + _GRACE_SECONDS)):
                _end(child)

        try:
            ending = watch(child, started, self.timeout, look)
        finally:
            _end(child)
            self._look(scratch)
        if ending.code is None:
            return ending
        codes = _codes(scratch)
        if any(map(system.is_kill, codes)):
            return ending._replace(was_killed=True)
        if any(codes) or len(codes) == self.ranks:
            return ending._replace(code=next(filter(None, codes), 0), was_killed=False)
        if scratch.folder.with_name(rank_guard.LEFT_EARLY).exists():
            return ending._replace(code=1, was_killed=False)
        return ending._replace(code=ending.code or 1, was_killed=not self._has_aborted(scratch))

    def _look(self, scratch: Scratch) -> None:
        """Called often while it runs, and once after."""

    def _has_aborted(self, scratch: Scratch) -> bool:
        """Only Open MPI's message tells `MPI_Abort` from a lost node: neither leaves a record."""
        return "mpi_abort" in end_of(scratch.stderr).lower()

    def _on_killed_each_time(self, scratch: Scratch) -> None:
        said = f"{end_of(scratch.stdout)[-1000:]}\n{end_of(scratch.stderr)[-3000:]}".strip()
        message = "a rank was lost, or never started, in each of three tries"
        error = TaskError("lost", message, said)
        error.add_note(said)
        raise error


def _codes(scratch: Scratch) -> list[int]:
    """Of the ranks that have ended by themselves, the earliest first."""
    with os.scandir(scratch.folder.with_name(rank_guard.ENDINGS)) as entries:
        records = sorted(entries, key=lambda each: each.stat().st_mtime_ns)
    return [int(each.name.partition("_")[0]) for each in records]


def _is_alone(launcher: "subprocess.Popen[bytes]") -> bool:
    """MPICH's does not notice that its srun has failed."""
    with contextlib.suppress(psutil.Error):
        states = {each.status() for each in psutil.Process(launcher.pid).children()}
        return states == {psutil.STATUS_ZOMBIE}
    return False


def _end(launcher: "subprocess.Popen[bytes]") -> None:
    """It is asked first, so that it removes the ranks' shared memory."""
    launcher.terminate()
    with contextlib.suppress(subprocess.TimeoutExpired):
        launcher.wait(_GRACE_SECONDS)
    launcher.kill()
