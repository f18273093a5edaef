"""A job's folder, run as a scheduler would run it: elsewhere, with nothing else in reach."""

import shutil
import sys
from pathlib import Path

from tests.support.processes import REPOSITORY, wait_until

APP = """
import power_sum
import models.loaded

class Adder(power_sum.Adder):
    def execute_task(self, task):
        import later, tools.late, tools.linked.far
        data = open("table.txt").read(), models.loaded.read_data()
        task.total = later.ONE * tools.late.ONE * int(data == ("table", "data"))

class Counter(power_sum.PowerSum):
    worker_class = Adder
"""


def test_a_job_carries_the_app_its_siblings_and_its_files(shell):
    files = {
        "app.py": APP,
        "later.py": "ONE = 1",
        "tools/__init__.py": "",
        "tools/late.py": "ONE = 1",
        "tools/run.json": "",
        "../elsewhere/far.py": "",
        "../old/runs/1/run.json": "",
        "../old/runs/1/checkpoint.sqlite": "",
        "models/__init__.py": "",
        "models/loaded.py": "def read_data(): return open(__file__ + '.data').read()",
        "models/loaded.py.data": "data",
        "power_sum.py": (REPOSITORY / "examples/power_sum.py").read_text(),
        "table.txt": "table",
        "private.txt": "",
    }
    for name, text in files.items():
        Path("project", name).parent.mkdir(parents=True, exist_ok=True)
        Path("project", name).write_text(text)
    Path("project/tools/linked").symlink_to("../../elsewhere")
    Path("project/tools/loop").symlink_to(".")
    Path("python").symlink_to(sys.prefix)
    master = shell.run("project/app.py:Counter", 500, "--workers", 0)
    wait_until((shell.run_dir / "connect.json").exists)
    python = f"~/python/bin/{Path(sys.executable).name}"
    options = "--file", "project/table.txt", "--file", "old", "--python", python
    printer = shell.mwpy("condor", "submit-file", shell.run_dir, *options)
    assert printer.wait() == 0, printer.stderr
    [folder] = shell.run_dir.glob("jobs/*")
    assert f"executable = {folder}/start.sh" in printer.stdout
    shutil.rmtree("project")
    shutil.copytree(folder, "sandbox")
    job = shell.start("./start.sh", cwd=Path("sandbox").absolute(), env={"HOME": str(Path.cwd())})
    assert master.outcome()["result"] == {"total": 5}
    assert job.wait() == 0
    assert list(Path("sandbox/old").rglob("*")) == [Path("sandbox/old/runs")]
    assert not list(Path("sandbox").rglob("private.txt"))
