"""An app works wherever its classes are defined."""

import sys
from pathlib import Path

import pytest

from tests.support.processes import REPOSITORY, wait_until

EXAMPLE = (REPOSITORY / "examples" / "power_sum.py").read_text()
CLASSES, _, _ = EXAMPLE.partition('if __name__ == "__main__":')
CALL = 'print(mwpy.run(PowerSum, ["1000"], workers=1).result)\n'
TOTAL = sum(i**2 for i in range(1000))


def indented(text):
    return "".join(f"    {line}\n" for line in text.splitlines())


def test_the_example_runs_as_a_script(shell):
    script = shell.start(sys.executable, REPOSITORY / "examples" / "power_sum.py")
    assert script.wait() == 0
    assert script.stdout == f"{{'total': {sum(i**2 for i in range(100_000))}}}\n"


@pytest.mark.parametrize(
    "words", [["-c", CLASSES + CALL], ["-m", "package.solver"], ["guarded.py"], ["random_walk"]]
)
def test_ways_to_start(shell, words):
    guard = 'if __name__ == "__main__":\n'
    Path("package").mkdir()
    Path("package/__init__.py").touch()
    Path("package/solver.py").write_text(
        "from . import __doc__\n" + CLASSES + guard + indented(CALL)
    )
    Path("guarded.py").write_text(guard + indented(CLASSES + CALL))
    Path("random_walk").write_text(CLASSES + guard + indented(CALL))
    command = shell.start(sys.executable, *words)
    assert command.wait() == 0, command.stderr
    assert command.stdout == f"{{'total': {TOTAL}}}\n"


def test_a_missing_guard_is_explained(shell):
    Path("solver.py").write_text(CLASSES + CALL)
    command = shell.start(sys.executable, "solver.py")
    command.wait()
    assert 'under `if __name__ == "__main__":`' in command.stderr
    assert len(list(Path("mwpy-runs").iterdir())) == 1


@pytest.mark.parametrize("words", [["solver.py"], ["-c", "exec(open('solver.py').read())"]])
def test_the_command_line_resumes_what_python_began(shell, words):
    stop_early = "mwpy.run(PowerSum, [1000], workers=0, run_dir='run', time_limit=0.1)"
    keeps_a_task = CLASSES.replace("int(argv[0]), 0", "int(argv[0]), 0; self.kept = Span(1, 2)")
    Path("solver.py").write_text(f'{keeps_a_task}if __name__ == "__main__":\n    {stop_early}\n')
    assert shell.start(sys.executable, *words).wait() == 0
    assert shell.resume("--workers", 1).outcome()["result"] == {"total": TOTAL}


def test_a_worker_finds_the_app_beside_a_copied_connect_file(shell):
    Path("home").mkdir()
    Path("home/helper.py").write_text("POWER = 2\n")
    Path("home/solver.py").write_text("import helper\n" + CLASSES)
    master = shell.run("home/solver.py:PowerSum", 1000, "--workers", 0)
    wait_until((shell.run_dir / "connect.json").exists)
    master.wait_for_error_text("start workers with")
    Path("home").rename("away")
    Path("away/connect.json").write_bytes((shell.run_dir / "connect.json").read_bytes())
    assert shell.mwpy("worker", "away/connect.json").wait() == 0
    assert master.outcome()["result"] == {"total": TOTAL}


CELL = """
import dataclasses, functools, os, mwpy

@functools.cache
def paths(steps): return 1 if steps < 2 else paths(steps - 1) + paths(steps - 2)

class Note(mwpy.DataTask):
    edition: int = mwpy.result_field(0)

@dataclasses.dataclass
class Question(Note):
    asked: bool = mwpy.result_field(False)

class Reader(mwpy.Worker):
    def unpack_worker_init_data(self, data): pass
    def execute_task(self, task): task.edition = EDITION + Note().edition * paths(80)

class Author(mwpy.Master):
    task_class, worker_class = Question, Reader
    def get_userinfo(self, argv): self.editions = []
    def setup_initial_tasks(self): return [Question()]
    def pack_worker_init_data(self): pass
    def result(self): return self.editions
    def act_on_completed_task(self, task):
        if EDITION == 1:
            os._exit(9)
        self.editions.append(task.edition)
        if len(self.editions) < 3:
            self.add_task(Question())
"""


def test_data_tasks_in_a_notebook_and_an_edit_after_a_crash(shell):
    first = f"EDITION = 1{CELL}mwpy.run(Author, workers=1, run_dir='run')"
    crashed = shell.start(sys.executable, "-c", first)
    wait_until(lambda: len(crashed.descendants()) == 2 or crashed.popen.poll(), "a worker")
    assert crashed.wait() == 9, crashed.stderr
    second = f"EDITION = 2{CELL}print(mwpy.resume('run', Author, accept_changes=True).result)"
    resumed = shell.start(sys.executable, "-c", second)
    assert (resumed.wait(), resumed.stdout) == (0, "[2, 2, 2]\n"), resumed.stderr
