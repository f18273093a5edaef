"""Two real workers on one host, of which one lacks something that every task needs."""

import os
from pathlib import Path

import pytest

from mwpy.monitor.status import read_status
from mwpy.store.run_directory import RunDirectory
from tests.node.needy import NEEDY
from tests.support.processes import wait_until


@pytest.mark.slow
@pytest.mark.parametrize("how", ["marked", "raise", "crash"])
def test_a_worker_on_which_all_fails_is_set_aside_and_costs_no_task(shell, how):
    master = shell.run(NEEDY, how, "--workers", 0, "--task-tries", 1)
    shell.worker("--name", "good", env=os.environ | {"LICENCE": "yes"})
    wait_until(Path("started").exists)
    shell.worker("--name", "bad")
    master.wait_for_error_text("is set aside")
    directory = RunDirectory(shell.run_dir)
    [entry] = wait_until(lambda: read_status(directory)["set_aside"], pause_seconds=0.2)
    assert entry["worker"].startswith("bad on ")
    assert ("exited with code 7" if how == "crash" else "no licence") in entry["reason"]
    shown = shell.mwpy("status", shell.run_dir)
    shown.wait()
    assert "set aside  bad on" in shown.stdout
    Path("go").touch()
    assert master.outcome()["result"] == 0
    assert master.stderr.count("is set aside") == 1


@pytest.mark.slow
def test_a_bad_worker_that_is_first_to_join_costs_no_task(shell):
    Path("go").touch()
    master = shell.run(NEEDY, "marked", "--workers", 0)
    shell.worker(env=os.environ | {"LICENCE": "yes", "LATE": "yes"})
    shell.worker()
    assert master.outcome()["result"] == 0
