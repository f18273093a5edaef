import sys

import pytest

import mwpy
from mwpy_apps.qap import hooks, nodes
from mwpy_apps.qap.hooks import QuadraticAssignment
from tests.apps.qap.samples import all_costs, plant, sample, write

INLINE = {"transport": "inline", "progress": False}


def answer(result):
    return result["status"], result["objective"], result["bound"]


@pytest.mark.parametrize(("kind", "size"), [("negative", 1), ("zero", 5), ("extreme", 8)])
def test_a_run_proves_the_optimum(tmp_path, kind, size):
    instance = sample(kind, size, 1)
    result = mwpy.run(QuadraticAssignment, [write(tmp_path / "a.dat", instance)], **INLINE).result
    optimum = all_costs(instance)[1].min()
    assert answer(result) == ("optimal", optimum, optimum)
    assert instance.cost(result["solution"]) == optimum


@pytest.mark.slow
def test_two_workers_agree_with_one_process(tmp_path, shell):
    instance = plant(4, 4)
    path = write(tmp_path / "a.dat", instance)
    alone = mwpy.run(QuadraticAssignment, [path], **INLINE).result
    result = shell.run("qap", path, "--workers", 2, "--task-grain", 0.02).outcome()["result"]
    assert answer(result) == answer(alone) == ("optimal", *[instance.cost(result["solution"])] * 2)


class Brief(QuadraticAssignment):
    node_limit = 10


def test_a_stopped_run_has_a_true_bound_and_resumes_to_the_optimum(tmp_path):
    path = write(tmp_path / "a.dat", plant(4, 4))
    optimum = mwpy.run(QuadraticAssignment, [path], **INLINE).result["objective"]
    outcomes = [mwpy.run(Brief, [path], run_dir="run", **INLINE)]
    while outcomes[-1].status == "stopped":
        outcomes.append(mwpy.resume("run"))
    bounds = [outcome.result["bound"] for outcome in outcomes]
    assert outcomes[0].result["status"] == "feasible"
    assert bounds[0] < optimum
    assert bounds == sorted(bounds)
    assert answer(outcomes[-1].result) == ("optimal", optimum, optimum)


def test_an_instance_too_large_for_the_ascent_gets_a_bound_and_a_solution(tmp_path):
    instance = plant(5, 10)
    result = mwpy.run(Brief, [write(tmp_path / "a.dat", instance)], **INLINE).result
    assert result["status"] == "feasible"
    assert 0 < result["bound"] < result["objective"] == instance.cost(result["solution"])
    assert result["objective"] < 0.9 * instance.cost(range(50))


def test_a_resume_refuses_another_file_or_format(tmp_path, monkeypatch):
    path = write(tmp_path / "a.dat", plant(4, 4))
    assert mwpy.run(Brief, [path], run_dir="run", **INLINE).status == "stopped"
    with monkeypatch.context() as patch:
        for module in (nodes, hooks):
            patch.setattr(module, "FORMAT", 2)
        with pytest.raises(mwpy.UsageError, match="QAP format 1"):
            mwpy.resume("run")
    write(tmp_path / "a.dat", plant(4, 4, seed=1))
    with pytest.raises(mwpy.UsageError, match=r"a\.dat"):
        mwpy.resume("run")


def test_a_bad_file_gets_one_line_and_exit_code_2(tmp_path, shell):
    (tmp_path / "a.dat").write_text("2\n0 1\n1 O\n")
    command = shell.mwpy("run", "qap", "a.dat")
    assert command.wait() == 2
    [line] = command.stderr.splitlines()
    assert line.endswith("a.dat, line 3: expected an integer, found 'O'")


def test_the_master_does_without_numba(shell):
    script = "import sys, mwpy_apps.qap.hooks; sys.exit('numba' in sys.modules)"
    assert shell.start(sys.executable, "-c", script).wait() == 0
