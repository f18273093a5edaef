"""A resume runs the rows that failed, are new or have changed, and no others."""

import contextlib
import json
import os
import random
import shutil
from pathlib import Path

import psutil
import pytest

import mwpy
from mwpy.flow import Program
from tests.apps.sweep.sweeps import column, resume, sweep
from tests.resuming.project import contents, edit, write
from tests.support.processes import wait_until

STORED = Path(__file__).parent / "stored"
# It notes each start, and fails while there is a file bad.N.
MODEL = 'echo $1 >>"$HERE/calls"; echo $1 >out; [ ! -e "$HERE/bad.$1" ] || { : >core; exit 1; }\n'
WORDS = "--output", "out", "--output", "cor?", "--", "sh", "model.sh", "{n}"


@pytest.fixture(autouse=True)
def _model(monkeypatch, tmp_path):
    monkeypatch.setenv("HERE", str(tmp_path))
    write("model.sh", MODEL)


def calls():
    """Those since the last look."""
    made = Path("calls").read_text().split() if Path("calls").exists() else []
    Path("calls").unlink(missing_ok=True)
    return sorted(made)


def assert_outputs_match(values):
    assert (column("n"), set(column("status"))) == (values, {"ok"})
    kept = {str(file): file.read_text() for file in Path("run/rows").glob("*/*")}
    rows = zip(column("row"), values, strict=True)
    assert kept == {f"run/rows/{row}/out": f"{n}\n" for row, n in rows}


@pytest.mark.parametrize("repeats", [False, True])
def test_failed_and_new_rows_run(repeats):
    write("bad.b", "")
    assert sweep("n\na\nb\nc\n", *WORDS).result["failed"] == 1
    os.remove("bad.b")
    calls()
    for table, ran in ("n\na\nb\nc\n", ["b"]), ("n\na\nb\nc\nd\n", ["d"]), ("n\na\nb\nc\nd\n", []):
        outcome = sweep(table, *WORDS, or_resume=True) if repeats else resume(table)
        assert (outcome.status, outcome.result["failed"], calls()) == ("finished", 0, ran)
        assert_outputs_match(table.split()[1:])


def test_rows_are_known_by_their_values():
    sweep("n,note\na,x\nb,x\nb,y\nc,x\n", *WORDS)
    calls()
    resume("note,n,more\nx,e,\nnew,c,\ny,b,\nx,e,\nx,a,\nx,a,\n")
    assert (calls(), column("row")) == (["a", "e", "e"], ["5", "4", "3", "6", "1", "7"])
    assert_outputs_match(list("ecbeaa"))
    assert column("note")[1] == "new" and Path("run/removed-rows/2/out").read_text() == "b\n"


def test_a_stopped_sweep_drops_the_rows_that_are_gone_and_stops_no_more():
    write("bad.a", "")
    assert sweep("n\na\nb\nc\nd\ne\nf\n", "--stop-at", "30%", *WORDS).status == "stopped"
    os.remove("bad.a")
    calls()
    assert resume("n\nz\na\nb\nf\n").status == "finished"
    assert calls() == ["a", "f", "z"]
    assert_outputs_match(list("zabf"))


@pytest.mark.slow
@pytest.mark.parametrize("change", ["program", "template", "new file", "program elsewhere"])
def test_changed_inputs_must_be_accepted(tmp_path, change):
    for name in "case.in", "data/a", "bad.b":
        write(name, "{n}")
    model = tmp_path / "model.sh" if change == "program elsewhere" else "model.sh"
    sweep("n\na\nb\n", "--template", "case.in", "--input", "data", "--", "sh", model, "{n}")
    if change.startswith("program"):
        edit("model.sh", "bad.", "worse.")
    else:
        write("case.in" if change == "template" else "data/b", "more {n}")
        os.remove("bad.b")
    before, _ = contents("run"), calls()
    with pytest.raises(mwpy.UsageError, match=r"(?s)run --accept-changes\n.*others \(1\) run"):
        resume()
    assert contents("run") == before
    for accepts, ran in (True, ["b"]), (False, []):
        assert (resume(accept_changes=accepts).result["failed"], calls()) == (0, ran)


@pytest.mark.parametrize("start", ["env A=1 get_results", "sh HERE/get_results"])
def test_a_change_is_seen_in_a_program_that_another_starts(monkeypatch, tmp_path, start):
    write("bin/get_results", "#!/bin/sh\necho 1\n")
    os.chmod("bin/get_results", 0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    sweep("n\na\n", "--", *start.replace("HERE", str(tmp_path / "bin")).split(), "{n}")
    edit("bin/get_results", "1", "2")
    with pytest.raises(mwpy.UsageError, match="get_results"):
        resume("n\na\nb\n")


def test_a_run_that_began_by_sending_an_output_goes_on_so(monkeypatch):
    write("state", "old")
    with monkeypatch.context() as patch:
        patch.setattr("mwpy_apps.sweep.job.Program", lambda command, outputs: Program(command))
        sweep("n\n1\n", "--output", "state", "--", "head", "-{n}", "state")
    resume("n\n1\n2\n")
    assert column("stdout") == ["old", "old"]


def test_a_program_under_which_no_row_succeeded_may_simply_be_mended():
    write("model.sh", "exit 3")
    sweep("n\na\n", *WORDS)
    write("model.sh", MODEL)
    resume()
    assert_outputs_match(["a"])


def test_an_input_folder_may_hold_the_run_and_has_its_linked_and_empty_folders():
    write("grids/a", "grid")
    os.mkdir("empty")
    os.symlink("grids", "linked")
    sweep("n\n1\n", "--input", ".", "--", "sh", "-c", "cat linked/a; ls -d empty r* {n}; true")
    assert resume().stats.tasks_completed == 1 and column("stdout") == ["gridempty"]


def test_a_moved_sweep_goes_on_and_one_without_its_project_shows_its_result(monkeypatch):
    write("one/model.sh", MODEL)
    monkeypatch.chdir("one")
    sweep("n\na\n", *WORDS)
    os.rename("../one", "../two")
    result = resume("n\nb\na\n").result
    assert_outputs_match(["b", "a"])
    os.remove("p.csv")
    os.remove("model.sh")
    assert resume().result == result


def test_an_old_sweep_runs_again_if_it_filled_in_a_shell_s_variable():
    shutil.copytree(STORED / "variable", ".", dirs_exist_ok=True)
    assert resume().status == "finished"
    assert column("stdout") == ["10 {flow}", "20 {flow}"]
    assert resume("steps\n10\n20\n30\n").stats.tasks_completed == 5


@pytest.mark.parametrize("table", [None, "price\n7\n5\n-x\n"])
def test_an_old_sweep_keeps_the_rows_that_succeeded(table):
    shutil.copytree(STORED / "price", ".", dirs_exist_ok=True)
    outcome = resume(table)
    expected = (["$-x", "$5", "$6"], 3) if table is None else (["$7", "$5", "$-x"], 4)
    assert (column("stdout"), outcome.stats.tasks_completed) == expected


def test_an_old_sweep_is_refused_if_nothing_shows_what_its_rows_ran_with():
    shutil.copytree(STORED / "price", ".", dirs_exist_ok=True)
    os.remove("run/results.csv")
    with pytest.raises(mwpy.UsageError, match=r"Resume once with p\.csv"):
        resume("price\n7\n")


@pytest.mark.slow
def test_the_master_may_be_killed_at_any_point(shell):
    rng, values = random.Random(1), [f"v{n}" for n in range(30)]
    words = "p.csv", "--or-resume", "--workers", 2, "--checkpoint-interval", 0.05, *WORDS
    for turn in range(8):
        values = rng.sample(values, 25) + [f"w{turn}_{n}" for n in range(12)]
        write("p.csv", "\n".join(["n", *values]))
        calls()
        master, goal = shell.run("sweep", *words), rng.randrange(1, 10)
        if turn % 3 == 2:  # As it takes in the new table.
            master.wait_for_error_text("rows of p.csv")
        else:
            wait_until(Path("calls").exists)
            wait_until(lambda n=goal: Path("calls").read_text().count("\n") >= n)
        master.end_all()
    shell.run("sweep", *words).outcome()
    assert_outputs_match(values)


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["missing", "broken"])
def test_a_worker_on_which_every_row_fails_costs_no_row(shell, tmp_path, fault):
    write("p.csv", "\n".join(["n", *(f"r{n}" for n in range(60))]))
    # The sound worker holds its first row until the other has joined.
    script = 'touch "$HERE/began"; until [ -e "$HERE/go" ]; do sleep 0.01; done'
    programs = {"sound": script} | ({"broken": "exit 127"} if fault == "broken" else {})
    for folder, text in programs.items():
        write(f"{folder}/solver", f"#!/bin/sh\n{text}\n")
        Path(folder, "solver").chmod(0o755)
    master = shell.run("sweep", "p.csv", "--workers", 0, "--", "solver", "{n}")
    paths = {each: f"{tmp_path / each}:{os.environ['PATH']}" for each in ("sound", fault)}
    shell.worker("--cores", 1, env=os.environ | {"PATH": paths["sound"]})
    wait_until(Path("began").exists)
    shell.worker("--cores", 1, env=os.environ | {"PATH": paths[fault]})
    status = shell.run_dir / "monitor/status.json"
    wait_until(lambda: json.loads(status.read_text())["stats"]["workers_seen"] == 2, "a second")
    Path("go").touch()
    assert master.outcome()["result"]["failed"] == 0
    assert column("status") == ["ok"] * 60


@pytest.mark.slow
def test_a_row_that_an_eviction_cut_short_runs_again(shell):
    write("p.csv", "n\na\n")
    wait = 'trap "exit 0" TERM; echo $$ >"$HERE/new"; mv "$HERE/new" "$HERE/id"; sleep 3600 & wait'
    write("model.sh", f'[ -e "$HERE/id" ] || {{ : >out; {wait}; }}\n{MODEL}')
    master = shell.run("sweep", "p.csv", "--workers", 0, *WORDS)
    worker = shell.worker("--cores", 1)
    wait_until(Path("id").exists)
    for process in *reversed(worker.descendants()), worker.process:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.terminate()
    worker.wait()
    shell.worker("--cores", 1)
    master.outcome()
    assert_outputs_match(["a"])


@pytest.mark.parametrize("value, word", [("HERE/{}.txt", "{n}"), ("{}", "HERE/{n}.txt")])
@pytest.mark.parametrize("in_template", [False, True])
def test_a_row_runs_again_when_a_file_that_it_names_changes(value, word, in_template, tmp_path):
    value, word = (text.replace("HERE", str(tmp_path)) for text in (value, word))
    table = "".join(value.format(n) + "\n" for n in "abc")
    for name in "a.txt", "b.txt", "c.txt":
        write(name, "1")
    script = 'basename $1 >>"$HERE/calls"; cat $1; case $1 in *c.txt) echo 0 >>$1;; esac'
    write("model.sh", script)
    write("case.sh", f"sh model.sh {word}\n")
    for_template = "--input", "model.sh", "--template", "case.sh", "--", "sh", "case.sh"
    sweep(f"n\n{table}", *(for_template if in_template else ["--", "sh", "model.sh", word]))
    calls()
    write("a.txt", "1")
    write("b.txt", "2")
    for ran in ["b.txt"], []:
        resume(f"n\n{table}")
        assert (calls(), column("stdout")) == (ran, ["1", "2", "1"])
