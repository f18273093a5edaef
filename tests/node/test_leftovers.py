"""What a task starts, and its scratch folder, end with its child."""

import os
import signal
from pathlib import Path

import psutil
import pytest

from tests.node.limited import LIMITED, STRAYS
from tests.node.watching import started
from tests.support.processes import is_alive, wait_until


@pytest.fixture
def temporary(monkeypatch):
    folder = Path("tmp").absolute()
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


@pytest.fixture
def strays():
    """Waits for the programs that `litter` starts. They are ended even if the test fails."""
    found = []

    def find():
        for file in map(Path, STRAYS):
            pid = wait_until(lambda file=file: file.exists() and file.read_text())
            found.append(psutil.Process(int(pid)))
        return found

    yield find
    for process in filter(is_alive, found):
        process.kill()


def test_a_clean_end_leaves_only_the_file_that_a_task_returned(shell, temporary, strays):
    master = shell.run(LIMITED, "litter", "--workers", 1)
    programs = strays()
    Path("go").touch()
    [returned] = master.outcome()["result"]
    wait_until(lambda: not any(map(is_alive, programs)), "the programs to end")
    wait_until(lambda: list(temporary.iterdir()) == [Path(returned)], "the folder to go")


@pytest.mark.parametrize("killed", ["child", "supervisor", "group"])
@pytest.mark.slow
def test_a_kill_leaves_nothing(shell, temporary, strays, killed):
    shell.run(LIMITED, "litter", "wait", "--workers", 0, "--task-tries", 1)
    worker = shell.worker(start_new_session=True)
    bystander = shell.start("sleep", 600)
    programs = strays()
    assert os.listdir(temporary)
    if killed == "group":
        os.killpg(worker.popen.pid, signal.SIGKILL)
    else:
        (started(0) if killed == "child" else worker.process).kill()
    wait_until(lambda: not any(map(is_alive, programs)), "the programs to end")
    wait_until(lambda: not os.listdir(temporary), "the folder to go")
    assert is_alive(bystander.process)


@pytest.mark.slow
def test_the_end_of_one_child_spares_the_programs_of_another(shell, temporary, strays):
    shell.run(LIMITED, "litter", "wait", "--workers", 2)
    programs = strays()
    started(1).kill()
    started(1, 2)
    assert all(map(is_alive, programs))
    assert os.listdir(temporary)


@pytest.mark.slow
def test_a_worker_of_a_run_that_cannot_resume_removes_its_files(shell):
    master = shell.run(LIMITED, "wait", "--workers", 1, "--no-checkpoint")
    started(0)
    assert len(os.listdir(shell.run_dir / "workers")) == 2
    master.kill()
    wait_until(lambda: not os.listdir(shell.run_dir / "workers"), "the log and the note to go")
