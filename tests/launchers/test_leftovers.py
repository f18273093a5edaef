"""What a crashed master leaves. The queue is a folder of submit files, in which no job starts."""

import os
import shutil
import signal
from pathlib import Path

import pytest

from mwpy.cli.main import main
from tests.support.processes import is_alive, wait_until
from tests.support.scripted import SCRIPTED

TAGGED = 'tag=${2#*\\"}; jobs=$(grep -ls "${tag%?}" "$QUEUE"/*)'
COMMANDS = {
    "condor_submit": 'cat >"$QUEUE.draft"; mv "$QUEUE.draft" "$QUEUE/$$"; echo "$$.0 - $$.0"',
    "condor_q": f"""{TAGGED}; echo >>"$QUEUE.polls"
        ads=$(for job in $jobs; do
            echo '{{"ProcId": 0, "JobStatus": 1, "ClusterId":' "${{job##*/}}}}"
        done | paste -sd,)
        echo "[$ads]" """,
    "condor_rm": f"""{TAGGED}; while [ -e "$QUEUE.slow" ]; do sleep 0.05; done
        [ -e "$QUEUE.down" ] && exit 9; rm -f $jobs""",
}


@pytest.fixture
def queue(monkeypatch):
    folder, commands = Path("queue").absolute(), Path("bin").absolute()
    folder.mkdir()
    commands.mkdir()
    for name, script in COMMANDS.items():
        (commands / name).write_text(f"#!/bin/sh\n{script}\n")
        (commands / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{commands}:{os.environ['PATH']}")
    monkeypatch.setenv("QUEUE", str(folder))
    return lambda: set(os.listdir(folder))


def submit(shell, queue):
    before = queue()
    master = shell.run(SCRIPTED, "wait", "--workers", 0, "--condor", 1, "--listen", "127.0.0.1")
    wait_until(lambda: queue() - before, "a job")
    return master


@pytest.mark.parametrize("change", ["settings", "transport", "moved", "deleted"])
@pytest.mark.slow
def test_jobs_that_could_never_serve_the_next_master_are_replaced(shell, queue, change):
    submit(shell, queue).kill()
    old = queue()
    if change == "deleted":
        shutil.rmtree(shell.run_dir)
        submit(shell, queue)
    elif change == "moved":
        shell.run_dir = shell.run_dir.rename(shell.folder / "moved")
        shell.resume()
    else:
        shell.resume("--job-memory=2G" if change == "settings" else "--transport=files")
    wait_until(lambda: queue() - old, "a new job")
    assert not queue() & old


def test_jobs_are_adopted_and_belong_to_the_directory_and_not_to_its_copy(shell, queue):
    submit(shell, queue).kill()
    jobs, polls = queue(), Path("queue.polls")
    polls.write_text("")
    master = shell.resume()
    wait_until(polls.read_text, "a poll")
    wait_until(lambda: len(polls.read_text()) > 1, "another")
    master.kill()
    shutil.copytree(shell.run_dir, "copy")
    assert main(["stop", "copy"]) == 0
    assert queue() == jobs
    shell.run_dir.rename("moved")
    Path("queue.down").touch()
    assert main(["stop", "moved"]) == 1
    Path("queue.down").unlink()
    assert main(["stop", "moved"]) == 0
    assert not queue()


def test_ctrl_c_does_not_wait_for_a_slow_scheduler(shell, queue):
    master = submit(shell, queue)
    Path("queue.slow").touch()
    master.popen.send_signal(signal.SIGINT)
    try:
        master.outcome(code=3, seconds=30)
    finally:
        Path("queue.slow").unlink()
    assert "`mwpy stop` removes them" in master.stderr
    wait_until(lambda: not queue(), "the removal to end by itself")


@pytest.mark.parametrize("name", ["link", "moved"])
def test_stop_ends_local_workers_under_any_name_and_spares_other_files(shell, name):
    (shell.run_dir / "workers").mkdir(parents=True)
    (shell.run_dir / "workers/staff.json").write_text("{}")
    master = shell.run(SCRIPTED, "wait", "--workers", 1)
    wait_until(lambda: len(list(shell.run_dir.glob("workers/*.json"))) == 2, "a worker")
    [note] = shell.run_dir.glob("workers/????????.json")
    wait_until(note.read_text, "its note")
    worker = master.descendants()[0]
    master.kill()
    if name == "link":
        Path(name).symlink_to(shell.run_dir)
    else:
        shell.run_dir.rename(name)
    assert main(["stop", name]) == 0
    assert not is_alive(worker)
    assert os.listdir(f"{name}/workers") == ["staff.json"]
