"""Many connections on one master."""

import sys

from tests.support.processes import REPOSITORY


def test_the_master_raises_its_own_limit_of_open_files(shell):
    words = "--clients", 100, "--processes", 1, "--seconds", 0.1, "--task-seconds", 0.1
    benchmark = shell.start(sys.executable, REPOSITORY / "benchmarks" / "connections.py", *words)
    assert benchmark.wait() == 0, benchmark.stderr
    assert "clients held: 100\nclients lost: 0\n" in benchmark.stdout
