"""The stochastic solver on a folder of public problems, which has optima.csv beside it.

python benchmarks/stochastic.py FOLDER optima       # Each enumerable problem, against its optimum.
python benchmarks/stochastic.py FOLDER intervals    # The estimates, against the published ones.
python benchmarks/stochastic.py FOLDER speed        # Time and memory, beside the extensive form.
"""

import argparse
import contextlib
import csv
import json
import math
import multiprocessing
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import highspy
import psutil

from mwpy_apps.stochastic import options
from mwpy_apps.stochastic.extensive import extensive_form
from mwpy_apps.stochastic.smps import find_files, read_smps
from mwpy_apps.stochastic.study import Study
from mwpy_apps.stochastic.tree import sampled

POLL_SECONDS = 0.1


def resident_megabytes(process):
    """Of a process and its descendants. Libraries that they share count once for each."""
    total = 0
    with contextlib.suppress(psutil.NoSuchProcess):
        for one in [process, *process.children(recursive=True)]:
            total += one.memory_info().rss
    return total / 1e6


def decompose(given, name, *arguments):
    """Return the result, and the whole command's seconds and peak megabytes."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as output:
        command = [sys.executable, "-m", "mwpy", "run", "stochastic", given.folder / f"{name}.cor"]
        command += [*arguments, "--workers", given.workers, "--run-dir", folder, "--json"]
        start, peak = time.perf_counter(), 0
        process = psutil.Popen([*map(str, command), "--no-progress"], stdout=output)
        while process.poll() is None:
            peak = max(peak, resident_megabytes(process))
            with contextlib.suppress(psutil.TimeoutExpired, subprocess.TimeoutExpired):
                process.wait(POLL_SECONDS)
        seconds = time.perf_counter() - start
        output.seek(0)
        return json.load(output)["result"], seconds, peak


def one_sample(size):
    return ["--samples", str(size), "--replications", "1"]


def listed(given, estimates):
    with open(given.folder.parent / "optima.csv", newline="") as file:
        rows = {
            Path(row["file"]).stem: row for row in csv.DictReader(file) if row["kind"] == "smps"
        }
    return {
        name: row
        for name, row in rows.items()
        if ("ESTIMATE" in row["how_known"]) == estimates and name in (given.only or rows)
    }


def optima(given):
    for name, row in listed(given, estimates=False).items():
        result, seconds, _ = decompose(given, name)
        error = abs(result["objective"] / float(row["optimum"]) - 1)
        print(f"{name:18} {result['status']:8} off by {error:.1e} {seconds:5.1f} s")


def intervals(given):
    for name, row in listed(given, estimates=True).items():
        result, seconds, _ = decompose(given, name, "--samples", given.samples or 1000)
        print(f"{name}, {seconds:.0f} s")
        for side, mean, half in re.findall(r"(lower|upper) (\S+) \+- ([\d.]+)", row["how_known"]):
            ours = result[side]
            meets = abs(ours["mean"] - float(mean)) <= ours["half_width"] + float(half)
            print(
                f"  {side} {ours['mean']:.3f} +- {ours['half_width']:.3f}; "
                f"published {mean} +- {half}; {'they overlap' if meets else 'APART'}"
            )


def solve_extensive_form(argv, solver, pipe):
    given = options.parse(argv)
    program, tree = read_smps(find_files(given.file))
    highs = highspy.Highs()
    for option, value in {"output_flag": False, "solver": solver}.items():
        highs.setOptionValue(option, value)
    highs.passModel(extensive_form(program, sampled(tree, Study(program, tree, given).sample(0))))
    pipe.send(start := time.process_time())
    highs.run()
    ending = f"{highs.getModelStatus().name} {highs.getObjectiveValue()}"
    pipe.send((ending, time.process_time() - start))


def watch_highs(argv, solver, cap):
    """Return how it ended, its CPU seconds and its peak megabytes, without building the model."""
    ours, theirs = multiprocessing.Pipe()
    child = multiprocessing.Process(target=solve_extensive_form, args=(argv, solver, theirs))
    child.start()
    theirs.close()
    start, process, peak = ours.recv(), psutil.Process(child.pid), 0
    while not ours.poll(POLL_SECONDS) and sum(process.cpu_times()[:2]) - start < cap:
        peak = max(peak, resident_megabytes(process))
    ending = ours.recv() if ours.poll() else ("stopped at the cap", cap)
    child.kill()
    child.join()
    return *ending, peak


def speed(given):
    largest, found = given.samples or 5000, {}
    for name in given.only or ["storm", "ssn"]:
        for size in largest // 10, largest // 5, largest * 2 // 5, largest:
            result, seconds, megabytes = found[name] = decompose(given, name, *one_sample(size))
            print(f"{name} {size} mwpy: {result['objective']}, {seconds:.1f} s, {megabytes:.0f} MB")
    for name, (_, our_seconds, our_megabytes) in found.items():
        for solver in "simplex", "ipm":
            argv = [str(given.folder / f"{name}.cor"), *one_sample(largest)]
            cap = min(given.cap, given.enough * our_seconds)
            ending, seconds, megabytes = watch_highs(argv, solver, cap)
            print(
                f"{name} HiGHS {solver}: {ending}, {seconds:.0f} CPU s, {megabytes:.0f} MB; "
                f"{seconds / our_seconds:.1f} and {megabytes / our_megabytes:.1f} times mwpy's"
            )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (optima, intervals, speed)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--only", nargs="+", metavar="NAME")
    parser.add_argument("--samples", type=int, help="(default: 1,000 for intervals, or 5,000)")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--cap", type=float, default=1200, help="CPU seconds for each HiGHS run")
    parser.add_argument(
        "--enough", type=float, default=math.inf, help="or this many times mwpy's time, if less"
    )
    given = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    parts[given.part](given)
