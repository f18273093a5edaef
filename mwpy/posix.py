"""The calls that only POSIX systems have. Linux is what is tested."""

import contextlib
import fcntl
import os
import resource
import signal
import sys
import tempfile
from typing import BinaryIO

_PR_SET_PDEATHSIG = 1


def try_lock(file: BinaryIO) -> bool:
    """Lock an open file until it is closed, which the process's death does too."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def die_with_parent(parent_pid: int) -> None:
    """Have the kernel kill this process with its parent, even while compiled code holds the GIL."""
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
    if os.getppid() != parent_pid:
        os._exit(1)


def memory_file() -> BinaryIO:
    """A file with no name, to share with a child process."""
    if sys.platform == "linux":
        return os.fdopen(os.memfd_create("mwpy"), "r+b", buffering=0)
    return tempfile.TemporaryFile(buffering=0)


def allow_many_open_files() -> None:
    """Each worker is a socket, and the usual soft limit is 1,024."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def usable_cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def describe_exit(code: int) -> str:
    if code >= 0:
        return f"exited with code {code}"
    return f"was killed by signal {-code} ({signal.strsignal(-code)})"
