"""Workers on the master's machine: one supervisor, with an executor for each core asked for.

They run in their own session and write to a file, so they outlive a killed master and hold none
of its streams. A file for each names its process, and a resumed master adopts those that live.
"""

import contextlib
import json
import secrets
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from mwpy.launchers.python import python_command

_MAX_LOG_BYTES = 16 * 2**20
_FAILURES_TO_GIVE_UP = 3


@dataclass
class _Worker:
    name: str
    cores: int
    process: psutil.Process
    log: Path
    log_offset: int = 0
    child: "subprocess.Popen[bytes] | None" = None  # None if it was adopted.

    def is_alive(self) -> bool:
        if self.child is not None:
            return self.child.poll() is None
        with contextlib.suppress(psutil.Error):
            return self.process.is_running() and self.process.status() != psutil.STATUS_ZOMBIE
        return False


class LocalLauncher:
    def __init__(self, folder: Path, connect_file: Path, cores: int) -> None:
        self.failures = 0  # Workers in a row that exited with an error.
        self._folder = folder
        self._connect_file = connect_file
        self._cores = cores
        self._workers: list[_Worker] = []
        self._gone: list[str] = []
        for file in sorted(folder.glob("*.json")):
            self._adopt(file)

    @property
    def any_alive(self) -> bool:
        return any(worker.is_alive() for worker in self._workers)

    @property
    def has_given_up(self) -> bool:
        return self.failures >= _FAILURES_TO_GIVE_UP

    def poll(self) -> list[str]:
        """Pass on the workers' output, and return the names of those that have ended."""
        for worker in list(self._workers):
            alive = worker.is_alive()
            self._relay(worker)
            if not alive:
                self._workers.remove(worker)
                self._gone.append(worker.name)
                (self._folder / f"{worker.name}.json").unlink(missing_ok=True)
                worker.log.unlink(missing_ok=True)
                self.failures += worker.child is not None and worker.child.returncode > 0
        gone, self._gone = self._gone, []
        return gone

    def replenish(self) -> None:
        missing = self._cores - sum(worker.cores for worker in self._workers)
        if missing > 0 and not self.has_given_up:
            self._start(missing)

    def close(self, wait_seconds: float) -> None:
        """Give the workers a moment to leave, then kill them, and their executors with them."""
        deadline = time.monotonic() + wait_seconds
        while self.any_alive and time.monotonic() < deadline:
            time.sleep(0.005)
        doomed = [worker.process for worker in self._workers if worker.is_alive()]
        for process in list(doomed):
            with contextlib.suppress(psutil.Error):
                doomed += process.children(recursive=True)
        for process in doomed:
            with contextlib.suppress(psutil.Error):
                process.kill()
        while self.any_alive and time.monotonic() < deadline + 1:
            time.sleep(0.005)
        self.poll()

    def _start(self, cores: int) -> None:
        name = f"local-{secrets.token_hex(4)}"
        self._folder.mkdir(exist_ok=True)
        log = self._folder / f"{name}.log"
        options = "worker", self._connect_file, "--cores", cores, "--name", name
        with open(log, "ab") as output:
            child = subprocess.Popen(
                python_command("mwpy.cli.main", *options),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        process = psutil.Process(child.pid)
        self._workers.append(_Worker(name, cores, process, log, child=child))
        note = json.dumps({"pid": child.pid, "cores": cores})
        (self._folder / f"{name}.json").write_text(note, encoding="utf-8")

    def _adopt(self, file: Path) -> None:
        log = file.with_suffix(".log")
        with contextlib.suppress(psutil.Error, OSError, ValueError, KeyError, TypeError):
            note = json.loads(file.read_bytes())
            process = psutil.Process(note["pid"])
            # The id may since have gone to another process, or the directory have been copied.
            if {file.stem, str(self._connect_file)} <= set(process.cmdline()):
                worker = _Worker(file.stem, note["cores"], process, log, log.stat().st_size)
                self._workers.append(worker)
                return
        self._gone.append(file.stem)
        file.unlink()
        log.unlink(missing_ok=True)

    def _relay(self, worker: _Worker) -> None:
        with contextlib.suppress(OSError), open(worker.log, "r+b") as log:
            log.seek(worker.log_offset)
            fresh = log.read(_MAX_LOG_BYTES)
            worker.log_offset += len(fresh)
            if worker.log_offset > _MAX_LOG_BYTES:
                worker.log_offset = log.truncate(0)
            if fresh:
                sys.stderr.write(fresh.decode(errors="replace"))
                sys.stderr.flush()
