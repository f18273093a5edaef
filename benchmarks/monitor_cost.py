"""What recording costs: empty tasks with the monitor, and without, in turns.

python benchmarks/monitor_cost.py [--tasks N] [--rounds N]
"""

import argparse
import contextlib
import json
import statistics
import tempfile
import time
from unittest import mock

from phased import Phased

import mwpy
from mwpy.server.monitoring import Monitoring


def measure(tasks, *, recording):
    """Tasks a second, and the master's CPU microseconds a task, with its threads."""
    phases = json.dumps([("warm", 0.001, 200), ("empty", 0.0, tasks)])
    switch = contextlib.nullcontext() if recording else mock.patch.object(Monitoring, "begin")
    with switch, tempfile.TemporaryDirectory() as folder:
        started = time.process_time()
        outcome = mwpy.run(Phased, [phases], workers=2, progress=False, run_dir=folder)
        return tasks / outcome.result[1], (time.process_time() - started) / tasks * 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=300_000)
    parser.add_argument("--rounds", type=int, default=5)
    given = parser.parse_args()
    runs = {True: [], False: []}
    for round_ in range(given.rounds):
        for recording in (True, False) if round_ % 2 else (False, True):
            runs[recording].append(measure(given.tasks, recording=recording))
    for recording, measured in runs.items():
        rates, costs = zip(*measured, strict=True)
        print(
            f"recording {'on ' if recording else 'off'}: "
            f"{statistics.median(rates):,.0f} tasks a second ({min(rates):,.0f} to "
            f"{max(rates):,.0f}), {statistics.median(costs):.2f} us of the master's CPU a task "
            f"({min(costs):.2f} to {max(costs):.2f})"
        )


if __name__ == "__main__":
    main()
