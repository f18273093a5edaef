import json
import os
import pty
import re
import select
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import mwpy
from mwpy.cli.main import main
from tests.monitor.app import AWKWARD, AWKWARD_APP, Awkward, Careless
from tests.support.processes import REPOSITORY, wait_until
from tests.support.scripted import Scripted, starts

SHOWN = AWKWARD.replace("\x1b", "?")
INLINE = {"transport": "inline", "run_dir": "run"}


def test_a_run_is_live_then_crashed_stopped_failed_and_finished(shell, status):
    master = shell.run(AWKWARD_APP, "talk", "yield", "raise", "--workers", 1, "--task-grain", 99)
    wait_until(lambda: starts(1) and status()["workers"].get("local", {}).get("busy"))
    live = status()
    assert (live["state"], live["resumable"]) == ("live", False)
    master.wait_for_error_text("from C")
    master.kill()
    assert master.stderr.count(f"printed {SHOWN}\n") == 1
    assert (status()["state"], status()["workers"]) == ("crashed", {})
    assert "go on with: mwpy resume" in status(text=True)

    mwpy.resume("run", transport="inline", time_limit=0)
    assert (status()["state"], status()["reason"]) == ("stopped", "time_limit")
    mwpy.stop("run")

    Path("go").touch()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Scripted, "act_on_completed_task", lambda *_: 1 / 0)
        mwpy.resume("run")
    assert status()["state"] == "failed"
    assert "ZeroDivisionError" in status(text=True)

    outcome = mwpy.resume("run")
    assert (status()["state"], status()["stats"]) == ("finished", outcome.stats)
    assert status()["answer"].startswith("optimal")
    provenance = json.loads(Path("run/monitor/provenance.json").read_text())
    assert [each["after"] for each in provenance["starts"]] == ["", "crashed", "stopped", "failed"]


def test_failed_tasks_show_their_tracebacks_as_text(status):
    mwpy.run(Awkward, ["fail", "quick"], **INLINE)
    view = status(text=True)
    assert "Step with work [0, 'fail', 0]" in view
    assert "raise ValueError(AWKWARD)" in view
    assert f"ValueError: {SHOWN}" in view
    assert "\x1b" not in view


def test_a_run_from_before_monitoring_has_a_status_and_a_report(status):
    shutil.copytree(REPOSITORY / "tests/store/formats/1", "run")
    assert (status()["state"], status()["stats"]["tasks_completed"]) == ("stopped", 4)
    assert "4 done" in status(text=True)
    assert sorted(os.listdir("run")) == ["checkpoint.sqlite", "run.json"]
    assert main(["report", "run", "--trace", "trace.json"]) == 0
    assert "no history to draw" in Path("run/report.html").read_text()
    Path("go").touch()
    mwpy.resume("run")
    shutil.rmtree("run/monitor")
    assert (status()["state"], status()["stats"]["tasks_completed"]) == ("finished", 6)


@pytest.mark.parametrize(
    "content", ["", '{"format": 1, "samples": 3, "stats": 3}', '{"format": 9}']
)
def test_damaged_records_do_not_bar_a_resume(content, capsys):
    mwpy.run(Scripted, ["quick"], time_limit=0, **INLINE)
    for file in Path("run/monitor").iterdir():
        file.write_text(content)
    assert main(["status", "run"]) == (2 if content else 0)
    assert "Traceback" not in capsys.readouterr().err
    assert mwpy.resume("run").status == "finished"


def test_a_monitor_that_cannot_write_or_ask_does_not_end_the_run(status, capsys):
    Path("run").mkdir()
    Path("run/monitor").touch()
    assert mwpy.run(Careless, ["quick*3"], **INLINE).result["all_once"]
    said = capsys.readouterr().err
    assert said.count("progress_figures failed") == 1
    assert "a picture is a matplotlib figure" in said
    assert "in the picture 'none'" in said
    assert status()["state"] == "finished"


def test_a_bad_picture_does_not_take_the_others_with_it():
    mwpy.run(Careless, ["quick"], **INLINE)
    assert list(json.loads(Path("run/monitor/pictures.json").read_text())["pictures"]) == ["good"]


def test_damage_is_named_and_not_shown_as_fact(status, capsys):
    mwpy.run(Scripted, ["quick"], time_limit=0, **INLINE)
    Path("run/monitor/history.json").write_text("{")
    assert main(["report", "run"]) == 0
    assert "history.json is damaged" in capsys.readouterr().err
    Path("run/checkpoint.sqlite").unlink()
    assert not status()["resumable"]
    shutil.rmtree("run/monitor")
    Path("run/checkpoint.sqlite").write_text("junk")
    assert main(["status", "run"]) == 2
    assert "checkpoint.sqlite cannot be read" in capsys.readouterr().err
    Path("run/lock").unlink()
    Path("run/lock").mkdir()
    assert main(["status", "run"]) == 2
    assert "lock: Is a directory" in capsys.readouterr().err


def test_a_refused_run_leaves_nothing():
    class Refusing(Scripted):
        def setup_initial_tasks(self):
            raise mwpy.UsageError("no")

    with pytest.raises(mwpy.UsageError):
        mwpy.run(Refusing, **INLINE)
    assert not Path("run").exists()


def test_the_summary_gives_the_answer_and_then_the_cost(capfd):
    assert main(["run", AWKWARD_APP, "quick*2", "--transport", "inline"]) == 0
    answer, cost = capfd.readouterr().err.splitlines()[-2:]
    assert re.match(r"mwpy: finished after .* s: optimal", answer)
    assert cost.startswith("mwpy: 2 tasks on up to 1 worker,")


@pytest.mark.slow
def test_the_live_view_shows_text_and_outlives_its_terminal(shell, status, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    ours, theirs = pty.openpty()
    words = "run", AWKWARD_APP, "talk", "wait", "talk", "--run-dir", "run", "--workers", "0"
    master = subprocess.Popen([sys.executable, "-m", "mwpy", *words], stderr=theirs)
    os.close(theirs)
    seen = bytearray()

    def shows_the_site():
        if select.select([ours], [], [], 0)[0]:
            seen.extend(os.read(ours, 2**16))
        return b"[/i]?c" in seen

    try:
        shell.worker("--tag", "site=[/i]\x1bc", "--tag", "host=far")
        wait_until(lambda: shows_the_site() and starts(1))
        observer = shell.mwpy("status", "run", "--watch", "--json")
        wait_until(lambda: observer.stdout)
        os.close(ours)
        Path("go").touch()
        master.wait(60)
    finally:
        master.kill()
    assert master.returncode == 0
    assert f"{SHOWN} ".encode() in seen
    assert b"\x1b[2J" not in seen
    assert observer.wait() == 0
    states = [json.loads(line)["state"] for line in observer.stdout.splitlines()]
    assert (states[0], states[-1]) == ("live", "finished")
    log = Path("run/monitor/workers.log").read_text()
    for line in f"printed {SHOWN}", "WARNING solver: logged", "from C \ufffd":
        assert len(re.findall(rf"(?m)^\S+Z far \w+\[0\]: {re.escape(line)}$", log)) == 2


def test_a_full_pipe_does_not_stall_the_run(status):
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    with pytest.raises(BlockingIOError):
        while True:
            os.write(writing, b"x")
    os.set_blocking(writing, True)
    words = "run", AWKWARD_APP, "quick", "--run-dir", "run", "--transport", "inline"
    with subprocess.Popen([sys.executable, "-m", "mwpy", *words], stderr=writing) as master:
        os.close(writing)
        with open(reading, "rb") as pipe:
            wait_until(lambda: Path("run/run.json").exists() and status()["state"] == "finished")
            assert b"mwpy: finished after" in pipe.read()
    assert master.returncode == 0


def test_neither_mwpy_nor_a_worker_loads_the_drawing_libraries():
    program = (
        "import sys, mwpy, mwpy.cli.main, mwpy.node.child\n"
        "print({'rich', 'matplotlib', 'numpy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program]) == b"set()\n"
