"""The full-size moral-hazard model: whole runs on a pool, or the CPU time of each stage.

python benchmarks/moralhazard.py runs      # Both methods, by the wall clock.
python benchmarks/moralhazard.py stages    # Both methods beside SciPy's linprog, on one core.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
from scipy.optimize import linprog

from mwpy_apps.moralhazard import configuration, programs
from mwpy_apps.moralhazard.iteration import STAGES, Pass, distance, stage_solver

SAMPLED_ROWS = 3


def time_run(arguments, workers):
    load, start = os.getloadavg()[0], time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "mwpy", "run", "moralhazard", *arguments]
        command += ["--workers", str(workers), "--run-dir", folder, "--json", "--no-progress"]
        outcome = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    result, stats = outcome["result"], outcome["stats"]
    print(
        f"{' '.join(arguments):24} {time.perf_counter() - start:6.1f} s, "
        f"{stats['worker_cpu_seconds']:.1f} task CPU s, utilization {stats['utilization']:.1%}; "
        f"{result['status']} after {result['passes']}, group share {result['group_share']:.7f}, "
        f"{result['fallbacks']} fallbacks; load before {load:.1f}",
        flush=True,
    )
    return result


def largest_difference(one, other):
    return max(distance(np.array(one[name], float), np.array(other[name], float)) for name in one)


def solve_rows(method, done, stage, rows):
    """Return the rows' values, and the CPU seconds that the whole stage would take."""
    start = time.process_time()
    solver = stage_solver(method, done.model, stage, done.table_for(stage))
    values = np.array([solver.solve_row(row, 0, lambda: False)[0] for row in rows])
    return values, (time.process_time() - start) * done.model.shape(stage)[0] / len(rows)


def cold_linprog(done, stage, row):
    """The CPU seconds of a stage, going by one point in mid-grid. It leaves out the tie rule."""
    model, table = done.model, done.table_for(stage)
    program, (rows, points) = programs.stated(model, stage, table, row), model.shape(stage)
    targets, right = programs.targets(model, stage, table, row)[points // 2], program.right.copy()
    right[: len(targets)], split = targets, program.equalities
    start = time.process_time()
    found = linprog(
        -program.gain, -program.rows[split:], -right[split:], program.rows[:split], right[:split]
    )
    seconds = time.process_time() - start
    assert abs(found.fun + done.optima(stage)[row, points // 2]) < 1e-5
    return seconds * rows * points


def time_stages():
    full = configuration.parse(configuration.FULL_SIZE)
    done, totals = Pass(full.model, full.initial_surplus), np.zeros(3)
    solve_rows("structured", done, 1, [0])  # Loads the kernel.
    print(f"CPU s of the first pass; lp from {SAMPLED_ROWS} rows a stage, linprog from one point")
    print(f"{'stage':>5} {'structured':>11} {'lp':>9} {'linprog':>9} {'lp differs by':>14}")
    for stage in STAGES:
        count = full.model.shape(stage)[0]
        sample = [count * (2 * n + 1) // (2 * SAMPLED_ROWS) for n in range(SAMPLED_ROWS)]
        done.values[stage], structured = solve_rows("structured", done, stage, range(count))
        values, lp = solve_rows("lp", done, stage, sample)
        cold, gap = (
            cold_linprog(done, stage, count // 2),
            distance(values, done.values[stage][sample]),
        )
        print(f"{stage:5} {structured:11.3f} {lp:9.1f} {cold:9.0f} {gap:14.0e}", flush=True)
        totals += structured, lp, cold
    print("  all {:11.3f} {:9.1f} {:9.0f}".format(*totals))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=("runs", "stages"))
    parser.add_argument("--workers", type=int, default=2)
    given = parser.parse_args()
    if given.what == "stages":
        time_stages()
    else:
        structured = time_run(["--method", "structured"], given.workers)["first_pass"]
        lp = time_run(["--method", "lp", "--passes", "1"], given.workers)["first_pass"]
        print(f"the first passes differ by at most {largest_difference(structured, lp):.0e}")
