"""Programs and functions on the ranks of real MPIs."""

import csv
import importlib
import os
import random
import signal
import sys
import threading
from pathlib import Path

import numpy
import psutil
import pytest

import mwpy
from mwpy.cli.main import main
from mwpy.flow import MpiProgram
from tests.support import mpi
from tests.support.processes import is_alive, wait_until

needs_mpi4py = pytest.mark.skipif(not importlib.util.find_spec("mpi4py"), reason="no mpi4py")
SCALE = 1


@pytest.fixture(scope="module", params=mpi.KINDS)
def built(request, tmp_path_factory):
    return request.param, mpi.build_ring(request.param, tmp_path_factory.mktemp("ring"))


@pytest.fixture
def ring(built, monkeypatch):
    for name, value in mpi.variables_for(built[0], built[1].parent).items():
        monkeypatch.setenv(name, value)
    return built[1]


@pytest.fixture
def open_mpi(monkeypatch):
    for name, value in mpi.variables_for("openmpi", None).items():
        monkeypatch.setenv(name, value)


def ranks_once_there_are(count, folder):
    wait_until(lambda: len(mpi.started_ranks(folder)) >= count, f"{count} ranks")
    return [psutil.Process(pid) for _, pid, _ in mpi.started_ranks(folder)]


def wait_until_ended(processes):
    wait_until(lambda: not any(map(is_alive, processes)), "the ranks to end")


def test_a_program_runs_on_its_ranks_with_its_files(ring, tmp_path, monkeypatch):
    # Neither a scheduler's job nor a colon may steer the launcher.
    for name in "SLURM_JOBID", "SLURM_NNODES", "SLURM_TASKS_PER_NODE", "SLURM_NODELIST", "PMI_FD":
        monkeypatch.setenv(name, "7")
    program = MpiProgram(["./ring", tmp_path, ":", "-n", 1], ranks=3, cores=2, outputs="*.out")
    ran = program.run({"ring": ring.read_bytes()}, ["ring"])
    assert (ran.returncode, ran.stdout) == (0, "3 ranks, sum 3, 2 threads\n"), ran.stderr
    assert list(ran.files) == ["0.out", "1.out", "2.out"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("victim", "number"),
    [
        ("rank", signal.SIGKILL),
        ("guard", signal.SIGTERM),
        ("launcher", signal.SIGKILL),
        ("launcher", signal.SIGTERM),
    ],
)
def test_after_a_loss_all_ranks_end_and_the_program_runs_again(ring, tmp_path, victim, number):
    with mwpy.Executor(2) as pool:
        future = pool.options(ranks=2).run([ring, tmp_path, "wait"])
        first = ranks_once_there_are(2, tmp_path)
        launcher = next(each for each in first[1].parents() if each.name().startswith("mpiexec"))
        victims = {"rank": first[1], "guard": first[1].parent(), "launcher": launcher}
        victims[victim].send_signal(number)
        wait_until_ended(first)
        (tmp_path / "go").touch()
        ran = future.result()
    assert (ran.returncode, ran.stdout) == (0, "2 ranks, sum 1, 1 threads\n")
    assert len(mpi.started_ranks(tmp_path)) == 4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("way", "code"), [("exit", 9), ("abort", 9), ("abort-256", 1), ("exit-0", 1), ("misuse", 6)]
)
def test_a_program_that_fails_by_itself_runs_once(ring, tmp_path, way, code):
    command = "sh", "-c", 'exec "$@" 2>log', "sh", ring, tmp_path, way
    assert MpiProgram(command, ranks=2).run().returncode == code
    assert len(mpi.started_ranks(tmp_path)) == 2


@pytest.mark.slow
@pytest.mark.parametrize("built", ["mpich"], indirect=True)
def test_mpichs_fatal_error_of_communication_counts_as_a_loss(ring, tmp_path):
    command = "sh", "-c", 'exec "$@" 2>log', "sh", ring, tmp_path, "no-peer"
    with pytest.raises(mwpy.TaskError, match="a rank was lost"):
        MpiProgram(command, ranks=2).run()


@pytest.mark.slow
def test_rank_0_alone_gets_a_long_input_and_need_not_read_it(ring):
    ran = MpiProgram(["wc", "-c"], ranks=2).run(stdin=bytes(3_000_000))
    assert (ran.returncode, sorted(ran.stdout.split())) == (0, ["0", "3000000"])
    assert MpiProgram(["sleep", "0.2"], ranks=2).run(stdin=bytes(3_000_000)).returncode == 0


@pytest.mark.slow
def test_what_a_rank_leaves_running_ends_with_it(ring):
    script = "sleep 100 & echo $!; (setsid sleep 100 & echo $!)"
    ran = MpiProgram(["sh", "-c", script], ranks=2, timeout=60).run()
    assert ran.returncode == 0 and len(pids := ran.stdout.split()) == 4
    assert not any(psutil.pid_exists(int(pid)) for pid in pids)


@pytest.mark.slow
def test_a_program_of_another_mpi_than_the_launcher_fails(built, tmp_path):
    (other,) = set(mpi.KINDS) - {built[0]}
    variables = {"MWPY_MPIEXEC": mpi.launcher_of(other)}
    for wrapper in [], ["sh", "-c", '"$@"; exit $?', "sh"]:
        ran = MpiProgram([*wrapper, built[1], tmp_path, "-"], ranks=2, env=variables).run()
        assert ran.returncode == 1 and "name the right one in MWPY_MPIEXEC" in ran.stderr
    assert not mpi.started_ranks(tmp_path)


@pytest.mark.slow
def test_a_rank_that_fails_before_it_joins_does_not_leave_the_others_waiting(ring, tmp_path):
    script = 'mkdir first 2>/dev/null && exit 5; exec "$@"'
    assert (
        MpiProgram(["sh", "-c", script, "sh", ring, tmp_path, "-"], ranks=2).run().returncode == 5
    )


@pytest.mark.slow
def test_the_third_loss_is_an_error(ring, tmp_path):
    with pytest.raises(mwpy.TaskError, match="a rank was lost"):
        MpiProgram([ring, tmp_path, "die"], ranks=2).run()
    assert len(mpi.started_ranks(tmp_path)) == 6


@pytest.mark.slow
def test_no_rank_outlives_a_time_out(ring):
    with pytest.raises(TimeoutError):
        MpiProgram(["sleep", "4321"], ranks=2, timeout=2).run()
    commands = lambda: [each.info["cmdline"] for each in psutil.process_iter(["cmdline"])]  # noqa: E731
    wait_until(lambda: not any(each and each[1:] == ["4321"] for each in commands()))


@pytest.mark.slow
def test_no_rank_outlives_its_worker(ring, tmp_path):
    with mwpy.Executor(2) as pool:
        future = pool.options(ranks=2).run([ring, tmp_path, "wait"])
        first = ranks_once_there_are(2, tmp_path)
        child = next(each for each in first[0].parents() if "node.child" in str(each.cmdline()))
        child.parent().kill()
        wait_until_ended(first)
        (tmp_path / "go").touch()
        assert future.result().stdout.startswith("2 ranks")


@pytest.mark.slow
def test_calls_reserve_their_ranks_and_are_not_bound_to_the_same_cores(open_mpi):
    with mwpy.Executor(2) as pool:
        ran = pool.options(ranks=2).run(["grep", "Cpus_allowed_list", "/proc/self/status"]).result()
        with pytest.raises(mwpy.UsageError, match="reserves 4 cores"):
            pool.options(ranks=2, cores=2).run(["true"]).result()
    own = [line for line in Path("/proc/self/status").read_text().splitlines() if "Cpus_" in line]
    assert ran.stdout.splitlines() == [own[-1]] * 2


@pytest.mark.parametrize("ranks", [0, -1, 2.5, True, "2", 2**40])
def test_bad_numbers_of_ranks_are_refused(ranks):
    with pytest.raises(ValueError, match="must be"):
        MpiProgram(["true"], ranks=ranks)


@pytest.mark.parametrize("launcher", ["mpiexec", "/usr/bin/mpirun.mpich", "srun"])
def test_a_command_with_its_own_launcher_is_refused(launcher):
    with pytest.raises(ValueError, match="out of the command"):
        MpiProgram([launcher, "-n", 2, "true"], ranks=2)


def test_a_sweep_with_its_own_launcher_does_not_begin(capsys):
    Path("rows.csv").write_text("way\nwell\n")
    assert main(["run", "sweep", "rows.csv", "--ranks", "2", "--", "mpiexec", "echo", "{way}"]) == 2
    assert "leave mpiexec out" in capsys.readouterr().err


def test_what_is_missing_is_named(monkeypatch):
    with pytest.raises(FileNotFoundError, match="no program absent"):
        MpiProgram(["absent"], ranks=2).run()
    monkeypatch.setenv("MWPY_MPIEXEC", "no-launcher --option")
    with pytest.raises(FileNotFoundError, match="no no-launcher"):
        MpiProgram(["true"], ranks=2).run()


def test_a_launcher_that_starts_too_few_ranks_is_no_success(monkeypatch):
    monkeypatch.setenv("MWPY_MPIEXEC", "sh -c 'shift; \"$@\"'")
    with pytest.raises(mwpy.TaskError, match="never started"):
        MpiProgram(["true"], ranks=2).run()


def total(comm, table, offset, *, times):
    print(f"rank {comm.rank} here")
    value = comm.allreduce(int(table[comm.rank :: comm.size].sum())) * SCALE * times + offset
    return value if comm.rank == 0 else threading.Lock()


@pytest.mark.slow
@needs_mpi4py
def test_a_function_gets_its_communicator_and_all_that_a_call_sees(ring, monkeypatch, capsys):
    table = numpy.arange(300_000)
    with mwpy.Executor(3) as pool:
        monkeypatch.setattr(sys.modules[__name__], "SCALE", 2)
        arguments = pool.share(table), pool.submit(abs, -5)
        future = pool.options(ranks=3).submit(total, *arguments, times=3)
        assert future.result() == 6 * table.sum() + 5
        sizes = pool.options(ranks=2).map(lambda comm, x: x * comm.size, [1, 2])
        assert list(sizes) == [2, 4]
    assert capsys.readouterr().out.count(" here") == 3


def fail_on_rank_one(comm, folder, way):
    (folder / f"rank {comm.rank} {os.getpid()} -").touch()
    comm.barrier()
    if comm.rank == 1 and way == "raise":
        raise KeyError("from rank 1")
    if comm.rank == 1 and way == "exit":
        os._exit(0)
    if comm.rank == 1 and way == "die once" and len(list(folder.iterdir())) == comm.size:
        os.kill(os.getpid(), signal.SIGKILL)
    return comm.allreduce(1)


@pytest.mark.slow
@needs_mpi4py
def test_a_function_survives_a_lost_rank(ring, tmp_path):
    with mwpy.Executor(2) as pool:
        assert pool.options(ranks=2).submit(fail_on_rank_one, tmp_path, "die once").result() == 2
    assert len(mpi.started_ranks(tmp_path)) == 4


@pytest.mark.slow
@needs_mpi4py
def test_an_exception_on_any_rank_is_the_calls(ring, tmp_path):
    with mwpy.Executor(2) as pool:
        error = pool.options(ranks=2).submit(fail_on_rank_one, tmp_path, "raise").exception()
        assert repr(error) == "KeyError('from rank 1')" and "On rank 1" in str(error.__cause__)
        assert len(mpi.started_ranks(tmp_path)) == 2
        with pytest.raises(mwpy.TaskError):
            pool.options(ranks=2).submit(fail_on_rank_one, tmp_path, "exit").result()
        with pytest.raises(TimeoutError, match="the call took over 1 s"):
            pool.options(ranks=2, timeout=1).submit(lambda comm: signal.pause()).result()


@pytest.mark.slow
@needs_mpi4py
def test_a_function_may_finalize_mpi_itself(ring):
    def finalize(comm, fails):
        from mpi4py import MPI

        total, rank = comm.allreduce(1), comm.rank
        MPI.Finalize()
        if fails and rank:
            raise KeyError(rank)
        return total

    with mwpy.Executor(2) as pool:
        assert pool.options(ranks=2).submit(finalize, False).result() == 2
        with pytest.raises(KeyError):
            pool.options(ranks=2).submit(finalize, True).result()


@pytest.mark.slow
@needs_mpi4py
def test_the_launcher_of_another_mpi_gives_no_result(open_mpi, monkeypatch):
    monkeypatch.setenv("MWPY_MPIEXEC", mpi.launcher_of("mpich"))
    with mwpy.Executor(2) as pool, pytest.raises(RuntimeError, match="do not know each other"):
        pool.options(ranks=2).submit(lambda comm: comm.allreduce(1)).result()


@pytest.mark.slow
@needs_mpi4py
def test_a_script_may_import_mpi4py_itself(ring, shell):
    script = """
import mwpy
from mpi4py import MPI
with mwpy.Executor(2) as pool:
    print(pool.options(ranks=2).submit(lambda comm: comm.allreduce(comm.rank, MPI.MAX)).result())
"""
    command = shell.start(sys.executable, "-c", script)
    assert (command.wait(), command.stdout) == (0, "1\n"), command.stderr


def draw(comm, generator):
    return comm.gather([random.random(), numpy.random.random(), generator.random()])


@pytest.mark.slow
@needs_mpi4py
def test_no_two_ranks_repeat_their_numbers_and_a_seeded_script_does(open_mpi):
    def drawn(calls):
        random.seed(1), numpy.random.seed(2)
        generator = numpy.random.default_rng(3)
        futures = [pool.options(ranks=3).submit(draw, generator) for _ in range(calls)]
        return numpy.ravel([each.result() for each in futures]).tolist()

    with mwpy.Executor(3) as pool:
        assert len(set(first := drawn(2))) == 18
        assert drawn(1) == first[:9]


def read_on_last_rank(comm, name):
    text = Path(name + "txt").read_text() if comm.rank == comm.size - 1 else None
    return comm.size, comm.bcast(text, comm.size - 1), os.getpid()


@pytest.mark.slow
@needs_mpi4py
def test_a_remembered_call_depends_on_its_ranks_and_on_what_any_has_read(open_mpi, tmp_path):
    def result(ranks):
        with mwpy.Executor(3, run_dir=tmp_path / "run") as pool:
            return pool.options(ranks=ranks).submit(read_on_last_rank, f"{tmp_path}/data-").result()

    (tmp_path / "data-txt").write_text("old")
    first = result(2)
    assert first[:2] == (2, "old") and result(2) == first
    assert result(3)[:2] == (3, "old")
    (tmp_path / "data-txt").write_text("new")
    assert result(2)[:2] == (2, "new")


@pytest.mark.slow
def test_a_remembered_program_runs_again_when_it_has_changed(open_mpi, tmp_path, monkeypatch):
    def printed():
        with mwpy.Executor(2, run_dir=tmp_path / "run") as pool:
            return pool.options(ranks=2).run(["model"]).result().stdout

    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    (tmp_path / "model").write_text("#!/bin/sh\necho old $$")
    (tmp_path / "model").chmod(0o700)
    first = printed()
    monkeypatch.setenv("PMI_RANK", "3")  # As on a worker that srun has started.
    assert printed() == first
    (tmp_path / "model").write_text("#!/bin/sh\necho new")
    assert printed() == "new\nnew\n"


@pytest.mark.slow
def test_a_sweep_runs_each_row_on_ranks(ring, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("rows.csv").write_text("way\nwell\nexit\ndie\n")
    options = "--run-dir", "run", "--workers", "2", "--ranks", "2", "--column", "sum"
    main(["run", "sweep", "rows.csv", *options, "--", str(ring), ".", "{way}"])
    with open("run/results.csv", encoding="utf-8-sig") as file:
        rows = [(row["status"], row["sum"]) for row in csv.DictReader(file)]
    assert rows == [("ok", "1"), ("failed", ""), ("error", "")]
