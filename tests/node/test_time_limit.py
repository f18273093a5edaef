"""Time limits, and what a task learns of signals."""

import signal
import time
from pathlib import Path

import pytest

from mwpy.common import posix
from mwpy.errors import TimeIsUp
from mwpy.node.cells import CELLS, LEASE, LIMIT_BEGAN, OVERDUE, POSITION
from mwpy.node.time_limit import Stopwatch, TimeLimit, raise_if_overdue
from tests.node.limited import LIMITED
from tests.node.watching import started
from tests.support.scripted import starts


class Watched:
    """A block with a limit of one second, and a stopwatch whose time the test gives."""

    def __init__(self):
        self.cells, self.signals = [0] * CELLS, []
        self.cells[LEASE], self.cells[POSITION] = 7, 3
        self.block = TimeLimit(self.cells, 1.0)
        self.block.__enter__()
        self.now = self.cells[LIMIT_BEGAN] / 1e9
        self.stopwatch = Stopwatch(self.cells, 2**30, self.signals.append)

    def wait(self, seconds, step=0.05):
        for _ in range(round(seconds / step)):
            self.now += step
            self.stopwatch.look(self.now - step, self.now)


def test_a_block_is_told_once_and_later_killed_and_a_freeze_does_not_count():
    watched = Watched()
    watched.wait(500, step=500)
    watched.wait(1.0)
    assert watched.signals == []
    watched.wait(0.05)
    with pytest.raises(TimeIsUp):
        raise_if_overdue(watched.cells, None)
    raise_if_overdue(watched.cells, None)
    watched.wait(1.9)
    assert watched.signals == [posix.TIME_SIGNAL]
    watched.wait(1.0)
    assert watched.signals == [posix.TIME_SIGNAL, signal.SIGKILL]
    assert watched.stopwatch.killed_at == (7, 3, 1.0)


def test_a_signal_that_comes_after_its_block_does_nothing():
    watched = Watched()
    watched.wait(1.1)
    assert watched.cells[OVERDUE]
    watched.block.__exit__()
    raise_if_overdue(watched.cells, None)
    watched.wait(5)
    with TimeLimit(watched.cells, 1.0):
        raise_if_overdue(watched.cells, None)
    assert watched.signals == [posix.TIME_SIGNAL]


@pytest.mark.parametrize(
    ("line", "file", "frozen", "thawed"),
    [
        ("0::/job", "job/cgroup.events", "populated 1\nfrozen 1\n", "populated 1\nfrozen 0\n"),
        ("5:freezer:/job", "freezer/job/freezer.state", "FROZEN\n", "THAWED\n"),
    ],
)
def test_a_frozen_control_group_is_recognised(line, file, frozen, thawed):
    Path("listing").write_text(f"3:cpu:/other\n{line}\n")
    Path(file).parent.mkdir(parents=True)
    for text in frozen, thawed:
        Path(file).write_text(text)
        assert posix.is_frozen("listing", ".") == (text is frozen)


def test_a_limit_ends_a_task_that_has_its_own_alarm_and_spares_the_next(shell):
    master = shell.run(LIMITED, "own_alarm:0.2", "nothing:0.2", "sleep", "--workers", 1)
    (what, seconds), *others = master.outcome()["result"]
    assert (what, others) == ("time is up", [None, None])
    assert seconds >= 0.2


@pytest.mark.slow
def test_a_task_that_goes_on_is_killed_and_not_tried_again(shell):
    master = shell.run(LIMITED, "gil:0.1", "swallow:0.1", "nothing", "--workers", 2)
    assert master.outcome()["result"] == ["timeout", "timeout", None]
    assert len(starts(0)) == len(starts(1)) == 1


@pytest.mark.slow
@pytest.mark.parametrize("whole_job", [False, True])
def test_suspended_time_does_not_count(shell, whole_job):
    master = shell.run(LIMITED, "wait:1", "--workers", 1)
    child = started(0)
    stopped = [child.parent(), child] if whole_job else [child]
    for process in stopped:
        process.suspend()
    time.sleep(3.5)  # The suspension itself: past the limit, and past the kill.
    for process in stopped:
        process.resume()
    [(what, seconds)] = master.outcome()["result"]
    assert what == "time is up"
    assert seconds >= 4.5


def test_the_inline_transport_has_no_limits(shell):
    master = shell.run(LIMITED, "sleep:0.01", "--transport", "inline")
    assert master.outcome()["result"] == [None]


def test_a_signal_to_a_child_is_known_to_that_task_alone(shell):
    tasks = "wait_for_signal", "signalled"
    master = shell.run(LIMITED, *tasks, "--workers", 1, "--task-grain", 3600)
    started(0).terminate()
    assert master.outcome()["result"] == [True, False]
