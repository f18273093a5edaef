"""Finding the process that runs a task."""

import psutil

from tests.support.processes import wait_until
from tests.support.scripted import starts


def started(number, times=1):
    wait_until(lambda: len(starts(number)) >= times, f"start {times} of task {number}")
    return psutil.Process(starts(number)[times - 1])
