"""A program that shows file-transport workers that the master's process lives.

It is a process and not a thread, so that it goes on while a hook holds the master's GIL. It imports
nothing of mwpy. It counts in the presence file's last 16 bytes, which works on a full disk.
"""

import contextlib
import itertools
import os
import select
import signal
import sys

_INTERVAL_SECONDS = 0.5


def _beat(presence_file: str, master_pid: int) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # These are for the master, which may go on.
        signal.signal(number, signal.SIG_IGN)
    for count in itertools.count(1):
        closed, _, _ = select.select([sys.stdin], [], [], _INTERVAL_SECONDS)
        if closed or os.getppid() != master_pid:  # A fork of the master may hold the pipe open.
            return
        # Opened anew each time: closing is what makes a write visible on other machines.
        with contextlib.suppress(OSError), open(presence_file, "r+b", buffering=0) as file:
            file.seek(-16, os.SEEK_END)
            file.write(b"%016d" % count)


if __name__ == "__main__":
    _beat(sys.argv[1], int(sys.argv[2]))
