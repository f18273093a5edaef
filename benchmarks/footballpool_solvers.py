"""Give mwpy, HiGHS and SCIP the same football pool, one core each and the same time.

    pip install pyscipopt
    python benchmarks/footballpool_solvers.py [--matches 5] [--seconds 100]

The two general solvers get the plain integer program from `--write-mps`, with default settings.
"""

import argparse
import importlib.util
import json
import math
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import highspy


def footballpool(folder, *arguments):
    command = [sys.executable, "-m", "mwpy", "run", "footballpool", "--json", *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode in (0, 3), done.stderr
    return json.loads(done.stdout)["result"]


def with_mwpy(file, matches, seconds):
    result = footballpool(
        file.parent, "--matches", matches, "--workers", 1, "--time-limit", seconds
    )
    return "mwpy", result["bound"], result["objective"]


def with_highs(file, matches, seconds):
    highs = highspy.Highs()
    highs.silent()
    highs.setOptionValue("threads", 1)
    highs.setOptionValue("time_limit", seconds)
    highs.readModel(str(file))
    highs.run()
    return f"HiGHS {highs.version()}", highs.getInfo().mip_dual_bound, highs.getObjectiveValue()


def with_scip(file, matches, seconds):
    import pyscipopt

    model = pyscipopt.Model()
    model.hideOutput()
    model.readProblem(str(file))
    model.setParam("limits/time", seconds)
    model.optimize()
    return f"SCIP {model.version()}", model.getDualbound(), model.getPrimalbound()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--matches", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=100.0)
    arguments = parser.parse_args()
    solvers = [with_mwpy, with_highs, with_scip]
    if importlib.util.find_spec("pyscipopt") is None:
        print("pyscipopt is not installed, so SCIP is left out")
        solvers.remove(with_scip)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "pool.mps")
        footballpool(folder, "--matches", arguments.matches, "--write-mps", file)
        for solve in solvers:
            started = time.monotonic()
            name, bound, best = solve(file, arguments.matches, arguments.seconds)
            print(
                f"{name}: bound {math.ceil(bound - 1e-6)}, best code {best or math.inf:.0f}, "
                f"after {time.monotonic() - started:.1f} s",
                flush=True,
            )


if __name__ == "__main__":
    main()
