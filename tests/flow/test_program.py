import signal
import subprocess
from pathlib import Path

import psutil
import pytest

import mwpy
from mwpy.flow import ProgramResult
from tests.support.processes import is_alive, wait_until


@pytest.fixture(scope="module")
def pool():
    with mwpy.Executor(1) as executor:
        yield executor


def family(file):
    """A command that leaves an orphan, and notes its id and its own."""
    return ["sh", "-c", f"(sleep 3600 & echo $! $$ >{file}.new); mv {file}.new {file}; sleep 3600"]


def started(file):
    wait_until(file.exists, "the program")
    return [psutil.Process(int(pid)) for pid in file.read_text().split()]


def test_files_are_staged_in_and_out(pool):
    Path("data/deep").mkdir(parents=True)
    Path("data/deep/a").write_text("a")
    Path("model").write_text(
        '#!/bin/sh\nmkdir out; cat data/deep/a - >out/x.txt; echo "$1" $B; pwd >&2; exit 3'
    )
    Path("model").chmod(0o755)
    options = {"outputs": ["out/*.txt", "absent"], "stdin": pool.submit(str, 7), "env": {"B": "b"}}
    ran = pool.run(
        ["./model", "$(id); *"], inputs=["model", "data"], into="got", **options
    ).result()
    assert (ran.returncode, ran.stdout, ran.files) == (3, "$(id); * b\n", {"out/x.txt": b"a7"})
    assert Path("got/out/x.txt").read_text() == "a7"
    assert not Path(ran.stderr.strip()).exists()


def test_a_program_s_failures(pool):
    def error(*words, **options):
        return pool.run(words, **options).exception()

    assert isinstance(error("false", check=True), subprocess.CalledProcessError)
    assert "did not write x" in str(error("true", outputs=["x"]))
    assert "has no program ./gone" in str(error("./gone"))
    with pytest.raises(ValueError, match="no shell"):
        pool.run("echo hello")


@pytest.mark.parametrize("name", ["../x", "/tmp/x", "a/../../x", "link/x", ""])
def test_a_returned_name_cannot_leave_its_folder(name):
    Path("into").mkdir()
    Path("into/link").symlink_to("..")
    with pytest.raises(ValueError, match=r"folder|lead out"):
        ProgramResult(0, "", "", {"fine": b"", name: b""}, 0.0).save("into")
    assert not Path("x").exists() and not Path("into/fine").exists()


def test_an_output_cannot_be_a_link_to_the_worker_s_files(pool):
    Path("private").touch()
    ran = pool.run(["ln", "-s", Path("private").absolute(), "x"], outputs=["x"])
    assert "link out of its folder" in str(ran.exception())


def test_a_time_out_ends_the_whole_group(pool, tmp_path):
    call = pool.options(timeout=1).run(family(tmp_path / "ids"))
    assert isinstance(call.exception(), TimeoutError)
    ids = map(int, (tmp_path / "ids").read_text().split())
    wait_until(
        lambda ids=list(ids): not any(is_alive(p) for p in psutil.process_iter() if p.pid in ids)
    )


@pytest.mark.parametrize("how", ["evicted", "killed", "the whole job is signalled"])
def test_a_lost_worker_ends_the_whole_group_and_the_program_runs_again(shell, tmp_path, how):
    pool = mwpy.Executor(0)
    try:
        worker = shell.mwpy("worker", pool.pool_dir, "--grace", 0 if how == "evicted" else 20)
        command = family(tmp_path / "ids")
        command[2] = f"test -e {tmp_path}/ids || {{ {command[2]}; }}"
        call = pool.run(command)
        processes = started(tmp_path / "ids")
        others = worker.descendants() if how.startswith("the whole") else []
        for process in worker.process, *others:
            process.send_signal(signal.SIGKILL if how == "killed" else signal.SIGTERM)
        wait_until(lambda: not any(map(is_alive, processes)), "the program to end")
        shell.mwpy("worker", pool.pool_dir)
        assert call.result(60).returncode == 0
    finally:
        pool.__exit__(None, KeyboardInterrupt(), None)


def test_only_a_program_that_succeeded_is_remembered():
    def run():
        with mwpy.Executor(transport="inline", run_dir="run") as pool:
            for _ in range(2):
                pool.run(["cp", "in", "out"], inputs=["in"], outputs=["out"], into=".")
            pool.run(["false"])
        return pool.stats["tasks_completed"], Path("out").read_text()[0]

    Path("in").write_text("a" * 100_000)
    assert run() == (3, "a")
    Path("out").unlink()
    assert run() == (1, "a")
    Path("in").write_text("b")
    assert run() == (3, "b")
