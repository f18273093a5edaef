"""A worker on a host that ssh reaches, connected back through a reverse tunnel.

The job's folder travels on ssh's standard input, which then stays open. The worker leaves when
that closes, so it ends with the connection, and with the master.
"""

import contextlib
import io
import json
import secrets
import shlex
import subprocess
import tarfile
import threading
from collections import deque
from collections.abc import Collection
from pathlib import Path

from mwpy.common import posix
from mwpy.errors import UsageError, os_error_as
from mwpy.launchers import job_files
from mwpy.launchers.host import archive_of, last_lines, ssh_command
from mwpy.launchers.interface import Job, JobRules, Launcher, LaunchError, State
from mwpy.launchers.site import Site, check_host

_PORTS = range(20_000, 32_768)  # Below the ports that Linux gives to outgoing connections.
_MASTER_TIMEOUT_SECONDS = 90  # For a connection that dies without closing.
_EXIT_SECONDS = 0.5


def split_host(word: str) -> tuple[str, int]:
    """The host and cores of HOST or HOST/CORES."""
    host, slash, cores = word.partition("/")
    try:
        if slash and not (cores.isascii() and cores.isdigit() and 0 < int(cores) <= 4096):
            raise ValueError("the cores after the slash must be 1 to 4096")
        return check_host(host), int(cores or 0)
    except ValueError as error:
        raise UsageError(f"--ssh cannot be {word!r}: {error}") from None


class _Session:
    """One ssh process. Threads feed and read it, so no method blocks on the network."""

    def __init__(self, command: list[str], payload: bytes) -> None:
        self.errors: deque[bytes] = deque(maxlen=30)
        self.process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            **posix.DETACHED,
        )
        self.reader = threading.Thread(target=self._read, daemon=True)
        self.reader.start()
        threading.Thread(target=self._feed, args=[payload], daemon=True).start()

    def end(self) -> None:
        self.process.kill()
        self.process.wait()
        with contextlib.suppress(OSError):
            assert self.process.stdin is not None
            self.process.stdin.close()

    def _feed(self, payload: bytes) -> None:
        assert self.process.stdin is not None
        with contextlib.suppress(OSError, ValueError):  # Its standard error says why.
            self.process.stdin.write(payload)
            self.process.stdin.flush()

    def _read(self) -> None:
        assert self.process.stderr is not None
        with self.process.stderr as stream:
            while line := stream.readline(1000):
                self.errors.append(line)


class SshLauncher(Launcher):
    """Keeps one worker on one host. A job is an ssh process, and ends when that does."""

    def __init__(self, name: str, word: str, site: Site, folder: Path) -> None:
        self.name = name
        self.rules = JobRules(1, batch=False)
        self._host, cores = split_host(word)
        self._cores = cores or site.cores
        self._site = site
        self._folder = folder
        self._sessions: dict[str, _Session] = {}

    def submit(self, count: int) -> list[Job]:
        id_ = f"{self.name}/{secrets.token_hex(3)}"
        connect, options = json.loads((self._folder / job_files.CONNECT).read_bytes()), []
        if addresses := connect["transport"].get("addresses"):
            # Chosen here, as ssh does not always print one that it chose. If it is taken, ssh
            # fails, and the next try has another.
            near_end = addresses[-1].removeprefix("tcp://")
            far_end = f"127.0.0.1:{secrets.choice(_PORTS)}"
            connect["transport"]["addresses"] = [f"tcp://{far_end}"]
            options = ["-oExitOnForwardFailure=yes", "-R", f"{far_end}:{near_end}"]
        payload = self._payload(json.dumps(connect).encode())
        arguments = [*job_files.worker_options(self._site, id_), "--until-eof"]
        arguments.append(f"--cores={self._cores or 'all'}")
        arguments.append(f"--master-timeout={_MASTER_TIMEOUT_SECONDS}")
        script = [
            "set -e",
            *job_files.ENTER_SCRATCH,
            f"head -c {len(payload)} >bundle.tar",
            "tar -xmof bundle.tar",
            "rm bundle.tar",
            f"set -- {shlex.join(arguments)}",
            f". ./{job_files.START}",
        ]
        command = ssh_command(self._host, ["sh", "-c", "; ".join(script)], *options)
        with os_error_as(LaunchError, "cannot run ssh"):
            self._sessions[id_] = _Session(command, payload)
        return [Job(id_, State.RUNNING)]

    def poll(self) -> list[Job]:
        sessions = list(self._sessions.items())
        return [Job(id_, State.RUNNING) for id_, each in sessions if each.process.poll() is None]

    def cancel(self, ids: Collection[str]) -> None:
        for id_ in ids:
            if session := self._sessions.get(id_):
                session.end()

    def cancel_all(self) -> None:
        self.cancel(list(self._sessions))

    def stderr_tail(self, id_: str) -> str:
        session = self._sessions[id_]
        session.reader.join(_EXIT_SECONDS)
        return last_lines(b"".join(list(session.errors)))

    def forget(self, ids: Collection[str]) -> None:
        for id_ in ids:
            self._sessions.pop(id_).end()

    def _payload(self, connect: bytes) -> bytes:
        buffer = io.BytesIO(archive_of(self._folder, [job_files.CONNECT]))
        with tarfile.open(fileobj=buffer, mode="a") as archive:
            member = tarfile.TarInfo(job_files.CONNECT)
            member.size, member.mode = len(connect), 0o600
            archive.addfile(member, io.BytesIO(connect))
        return buffer.getvalue()
