"""A program that stands between MPI's launcher and one rank, and records how the rank has ended.

The launcher's exit code does not tell: MPICH gives 9 both for `exit(9)` and for `kill -9`. It
imports nothing of mwpy, since each rank has one.
"""

import contextlib
import ctypes
import json
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

HIDDEN_VARIABLE = "MWPY_HIDDEN"  # The variables that the launcher was not to see, as JSON.
# In the scratch folder. STARTS and ENDINGS get an entry for each rank.
WORK, STDIN, COMMAND, STARTS, ENDINGS = "work", "in", "command", "starts", "endings"
LEFT_EARLY = "left-early"  # If a rank has exited with 0 before MPI_Finalize.
COUNTS_ITS_RANKS = "--counts-its-ranks"  # An option, for a program that would see another MPI.
_RANK_VARIABLES = "PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID"
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
# MPICH's code for a fatal error is large, and ends in the error's class.
_LEAST_FATAL_CODE, _CLASS_MASK = 2**16, 0x7F
_CLASSES_OF_A_LOSS = 15, 16, 101  # MPI_ERR_OTHER, MPI_ERR_INTERN and MPIX_ERR_PROC_FAILED.
_DRAIN_SECONDS = 2.0
_WAY_OUT = "name the right one in MWPY_MPIEXEC"
_MPICH_UNDER_OPEN_MPI = (
    f"the program is built with MPICH, and the launcher is Open MPI's; {_WAY_OUT}"
)
# Open MPI stops with the name of a component that it lacks.
_NO_COMPONENT = f"mwpy: the program is built with Open MPI and the launcher is MPICH's; {_WAY_OUT}"


class _PmiRelay:
    """Passes on what a rank of MPICH and its launcher say to each other.

    Told of an abort, the launcher kills the guards at once, and drops what it has not yet read.
    """

    def __init__(self, scratch: Path, name: str, variables: dict[str, str]) -> None:
        self.is_in_mpi = self.has_recorded = False
        self._scratch, self._name = scratch, name
        self._launcher = socket.socket(fileno=int(variables["PMI_FD"]))
        self._launcher.set_inheritable(False)
        self._rank, self._ranks_end = socket.socketpair()
        self._ranks_end.set_inheritable(True)
        variables["PMI_FD"] = str(self._ranks_end.fileno())

    def start(self) -> None:
        self._ranks_end.close()
        for way in self._pass_requests, self._pass_replies:
            threading.Thread(target=way, daemon=True).start()

    def _pass_requests(self) -> None:
        with contextlib.suppress(OSError):
            while request := self._rank.recv(2**16):
                if found := re.match(rb"[\d ]*cmd=(init|finalize|abort)\b", request):
                    self.is_in_mpi = found[1] == b"init"
                    if found[1] == b"abort":
                        self._on_abort(request)
                self._launcher.sendall(request)

    def _pass_replies(self) -> None:
        with contextlib.suppress(OSError):
            while reply := self._launcher.recv(2**16):
                self._rank.sendall(reply)
            self._rank.shutdown(socket.SHUT_WR)

    def _on_abort(self, request: bytes) -> None:
        _wait_until_output_is_read()
        code = int(found[1]) if (found := re.search(rb"exitcode=(-?\d+)", request)) else 1
        if code >= _LEAST_FATAL_CODE and (code := code & _CLASS_MASK) in _CLASSES_OF_A_LOSS:
            return
        self.has_recorded = True
        _record(self._scratch, self._name, code % 256 or 1)


def _record(scratch: Path, name: str, code: int) -> None:
    (scratch / ENDINGS / f"{code}_{name}").mkdir(exist_ok=True)


def _wait_until_output_is_read() -> None:
    import fcntl
    import termios

    deadline = time.monotonic() + _DRAIN_SECONDS
    for stream in sys.stdout, sys.stderr:
        with contextlib.suppress(OSError):
            while any(fcntl.ioctl(stream, termios.FIONREAD, bytes(4))):
                if time.monotonic() > deadline:
                    return
                time.sleep(0.005)


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, value)


def _signal_at_parents_death(number: int, parent: int) -> None:
    _prctl(_PR_SET_PDEATHSIG, number)
    if os.getppid() != parent:
        os._exit(1)


def _end_descendants() -> None:
    """The launcher would wait for any that holds its pipes. Orphans become this one's children."""
    children = Path(f"/proc/self/task/{os.getpid()}/children")
    with contextlib.suppress(OSError):
        while pids := [*map(int, children.read_text().split())]:
            for pid in pids:
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)


def _die(*_: object) -> None:
    """It leaves no record, as the launcher signals all ranks once one has failed."""
    _end_descendants()
    with contextlib.suppress(OSError):
        os.killpg(os.getpid(), signal.SIGKILL)  # The rank may be a script, with children.
    os.kill(os.getpid(), signal.SIGKILL)


def _stop_another_mpi(variables: dict[str, str], scratch: Path, name: str) -> None:
    """Under the other MPI's launcher each rank would run by itself, as rank 0 of 1."""
    if "HYDI_CONTROL_FD" in variables and int(variables.get("PMI_SIZE", 1)) > 1:
        # Without a daemon, which may lose the message.
        variables |= {"OMPI_MCA_pml": _NO_COMPONENT, "OMPI_MCA_ess_singleton_isolated": "1"}
    elif int(variables.get("OMPI_COMM_WORLD_SIZE", 1)) > 1:
        main, (ours, ranks) = threading.get_ident(), socket.socketpair()
        ranks.set_inheritable(True)
        variables |= {"PMI_FD": str(ranks.detach()), "PMI_RANK": "0", "PMI_SIZE": "1"}

        def listen() -> None:
            if ours.recv(1):
                print(f"mwpy: {_MPICH_UNDER_OPEN_MPI}", file=sys.stderr, flush=True)
                _record(scratch, name, 1)
                _wait_until_output_is_read()
                signal.pthread_kill(main, signal.SIGTERM)

        threading.Thread(target=listen, daemon=True).start()


def _guard(scratch: Path) -> int:
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, _die)
    _signal_at_parents_death(signal.SIGTERM, os.getppid())
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    if not (folder := scratch / WORK).is_dir():
        sys.exit(f"mwpy: {os.uname().nodename} does not share the folder {scratch}")
    command = (scratch / COMMAND).read_bytes().split(b"\0")
    is_first = next(filter(None, map(os.getenv, _RANK_VARIABLES)), "0") == "0"
    variables = json.loads(os.environ.pop(HIDDEN_VARIABLE)) | os.environ | {"PWD": str(folder)}
    pid, name = os.getpid(), os.urandom(8).hex()
    (scratch / STARTS / name).mkdir()
    relay = _PmiRelay(scratch, name, variables) if "PMI_FD" in variables else None
    if COUNTS_ITS_RANKS not in sys.argv:
        _stop_another_mpi(variables, scratch, name)
    with open(scratch / STDIN if is_first else os.devnull, "rb") as source:
        rank = subprocess.Popen(
            command,
            cwd=folder,
            env=variables,
            stdin=source,
            close_fds=False,  # One may be the rank's connection to its launcher.
            preexec_fn=lambda: _signal_at_parents_death(signal.SIGKILL, pid),
        )
    if relay:
        relay.start()
    while (ended := os.wait())[0] != rank.pid:
        pass
    code = rank.returncode = os.waitstatus_to_exitcode(ended[1])
    if relay and relay.is_in_mpi and code == 0:
        print("mwpy: a rank has exited without MPI_Finalize", file=sys.stderr, flush=True)
        (scratch / LEFT_EARLY).touch()
    if not (relay and relay.has_recorded):
        _record(scratch, name, code)
    _end_descendants()
    _wait_until_output_is_read()
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    try:
        sys.exit(_guard(Path(sys.argv[1])))
    except OSError as error:
        sys.exit(f"mwpy: {os.uname().nodename} cannot run a rank: {error}")
