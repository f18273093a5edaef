"""The calls that only POSIX systems have. Linux is what is tested."""

import contextlib
import fcntl
import os
import resource
import select
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Collection, Iterator
from typing import Any, BinaryIO

_PR_SET_PDEATHSIG = 1

# Options for `subprocess`: the child gets no signal from the terminal, and outlives its closing.
DETACHED: dict[str, Any] = {"start_new_session": True}

# Flags for `os.open`: a link is not followed, and a FIFO is not waited for.
READ_WARILY = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


def try_lock(file: BinaryIO, *, shared: bool = False) -> bool:
    """Lock an open file until it is closed, which the process's death does too."""
    try:
        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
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


def spawn_with(
    command: list[str], descriptors: Collection[int], **options: Any
) -> "subprocess.Popen[bytes]":
    """Start a process that inherits these descriptors."""
    return subprocess.Popen(command, pass_fds=descriptors, **options)


def is_in_my_session(pid: int) -> bool:
    try:
        return os.getsid(pid) == os.getsid(0)
    except OSError:
        return False


def kill_group_led_by(pid: int) -> None:
    with contextlib.suppress(OSError):
        if os.getpgid(pid) == pid:
            os.killpg(pid, signal.SIGKILL)


@contextlib.contextmanager
def process_group() -> Iterator[dict[str, Any]]:
    """Yield options for `subprocess`. The group is killed on leaving, or if this process dies."""
    script = "trap '' TERM INT HUP; read _; kill -s KILL 0"
    with subprocess.Popen(
        ["/bin/sh", "-c", script], stdin=subprocess.PIPE, process_group=0
    ) as guard:
        try:
            yield {"process_group": guard.pid}
        finally:
            kill_group_led_by(guard.pid)


@contextlib.contextmanager
def signal_handled(number: int, handler: Callable[[], object]) -> Iterator[None]:
    """Add a handler, before any that Python has. Only the main thread can."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def handle(*details: Any) -> None:
        handler()
        if callable(previous):
            previous(*details)

    previous = signal.signal(number, handle)
    try:
        yield
    finally:
        signal.signal(number, signal.SIG_DFL if previous is None else previous)


@contextlib.contextmanager
def alarm(seconds: float, handler: Callable[[], object]) -> Iterator[None]:
    """Call `handler` in this thread after that long, as soon as Python code runs."""
    with signal_handled(signal.SIGALRM, handler):
        signal.setitimer(signal.ITIMER_REAL, seconds)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)


def let_forks_be_terminated() -> None:
    """A task's forked children must not inherit a handler that ignores SIGTERM."""
    os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))


def signal_main_thread(number: int) -> None:
    """Unlike a signal to the process, this always breaks the main thread's blocking call."""
    signal.pthread_kill(threading.main_thread().ident or 0, number)


def wait_for_descriptors(reading: list[int], both_ways: list[int], seconds: float) -> set[int]:
    """Return those that are ready. Unlike `select`, this takes numbers above 1,023."""
    poller = select.poll()
    for descriptor in reading:
        poller.register(descriptor, select.POLLIN)
    for descriptor in both_ways:
        poller.register(descriptor, select.POLLIN | select.POLLOUT)
    return {descriptor for descriptor, _ in poller.poll(1000 * seconds)}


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
