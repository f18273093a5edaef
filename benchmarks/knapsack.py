"""Check and time the knapsack solver, beside OR-Tools and HiGHS.

    python benchmarks/knapsack.py check FOLDER --optima optima.csv
    python benchmarks/knapsack.py peers FILE[#NAME]... [--seconds 5] [--ortools PYTHON]
    python benchmarks/knapsack.py speedup [--items 51]

`check` solves every instance in a folder, in this process. Pisinger's collections hold their own
optima, and the others' are looked up in a CSV with the columns `file` and `optimum`.

`peers` times the whole `mwpy run` command with one worker, and adds up its processes' peak memory.
The peers get one thread, and only their solve is timed. OR-Tools and highspy can clash in one
process, so `--ortools` names a Python that has the first.

`speedup` runs a seeded subset sum with 17-digit weights on one worker and on two.
"""

import argparse
import contextlib
import csv
import gzip
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from decimal import Decimal
from pathlib import Path

import highspy
import numpy as np
import psutil

from mwpy_apps.knapsack.bounds import root_bound
from mwpy_apps.knapsack.reader import read_collection, read_instance
from mwpy_apps.knapsack.reduction import reduce
from mwpy_apps.knapsack.tree import Branch, Limits, Tree

ORTOOLS = """
import json, sys, time
from ortools.algorithms.python.knapsack_solver import KnapsackSolver, SolverType
profits, weights, capacity, seconds = json.load(sys.stdin)
solver = KnapsackSolver(SolverType.KNAPSACK_MULTIDIMENSION_BRANCH_AND_BOUND_SOLVER, "")
solver.set_time_limit(seconds)
start = time.perf_counter()
solver.init(profits, [weights], [capacity])
profit = solver.solve()
print(json.dumps([solver.is_solution_optimal(), profit, time.perf_counter() - start]))
"""


def solve(instance):
    problem = reduce(instance.profits, instance.weights, instance.capacity)
    tree = Tree(problem, Limits())
    tree.stack = [Branch(root_bound(problem), [])]
    while tree.stack:
        tree.step()
    profit = instance.profit_of(problem.original_solution(tree.best.items))
    return Decimal(profit).scaleb(-instance.profit_places)


def check(options):
    with open(options.optima, newline="") as table:
        optima = {Path(row["file"]).name: row["optimum"] for row in csv.DictReader(table)}
    solved = wrong = 0
    for file in sorted(options.folder.iterdir()):
        if ".csv" in file.suffixes:
            with (gzip.open if file.suffix == ".gz" else open)(file, "rt") as text:
                known = [line.split()[1] for line in text if line.startswith("z ")]
            instances = [instance for _, instance in read_collection(file)]
        else:
            known, instances = [optima[file.name]], [read_instance(file)]
        seconds = []
        for instance, optimum in zip(instances, map(Decimal, known), strict=True):
            start = time.process_time()
            profit = solve(instance)
            seconds.append(time.process_time() - start)
            solved, wrong = solved + 1, wrong + (profit.quantize(optimum) != optimum)
        print(f"{file.name}: {len(seconds)} solved, the slowest in {max(seconds):.3f} s of CPU")
    print(f"{solved} instances, {wrong} wrong")
    sys.exit(bool(wrong))


def with_mwpy(*arguments):
    """Returns what the command printed, its seconds and its megabytes."""
    with tempfile.TemporaryDirectory() as folder, open(Path(folder, "out"), "w+") as output:
        command = [sys.executable, "-m", "mwpy", "run", "knapsack", "--json", "--no-progress"]
        start, peaks = time.perf_counter(), {}
        master = psutil.Popen([*command, *map(str, arguments)], cwd=folder, stdout=output)
        while master.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess, OSError, IndexError):
                for process in [master, *master.children(recursive=True)]:
                    status = Path(f"/proc/{process.pid}/status").read_text()
                    peaks[process.pid] = int(status.split("VmHWM:")[1].split()[0])
            with contextlib.suppress(psutil.TimeoutExpired):
                master.wait(min(0.05 + (time.perf_counter() - start) / 50, 1))
        seconds = time.perf_counter() - start
        output.seek(0)
        return json.load(output), seconds, sum(peaks.values()) / 1024


def with_ortools(instance, seconds, python):
    work = json.dumps([instance.profits, instance.weights, instance.capacity, seconds])
    return json.loads(subprocess.check_output([python, "-c", ORTOOLS], input=work, text=True))


def with_highs(instance, seconds):
    highs, count = highspy.Highs(), len(instance.weights)
    highs.silent()
    for name, value in {"threads": 1, "time_limit": seconds, "mip_rel_gap": 0.0}.items():
        highs.setOptionValue(name, value)
    columns = np.arange(count, dtype=np.int32)
    highs.addVars(count, np.zeros(count), np.ones(count))
    highs.changeColsIntegrality(count, columns, np.ones(count, np.uint8))
    highs.changeColsCost(count, columns, -np.array(instance.profits, float))
    highs.addRow(-np.inf, instance.capacity, count, columns, np.array(instance.weights, float))
    start = time.perf_counter()
    highs.run()
    proved = highs.getModelStatus() == highspy.HighsModelStatus.kOptimal
    profit = round(-highs.getObjectiveValue()) if proved else None
    return proved, profit, time.perf_counter() - start


def peers(options):
    print("| Instance | Optimum | Command | Tasks' CPU | Memory | OR-Tools | HiGHS |")
    print("|---" + "|--:" * 6 + "|")
    for spec in options.files:
        file, _, name = spec.partition("#")
        file, chosen = Path(file).absolute(), ["--instance", name] if name else []
        outcome, seconds, megabytes = with_mwpy(file, *chosen, "--workers", 1)
        assert outcome["result"]["status"] == "optimal"
        instance = read_instance(file, name or None)
        optimum = instance.profit_of(outcome["result"]["solution"])
        cells = [f"`{name or file.name}`", str(optimum), f"{seconds:.1f} s"]
        cells += [f"{outcome['stats']['worker_cpu_seconds']:.2f} s", f"{megabytes:.0f} MB"]
        for proved, profit, seconds in (
            with_ortools(instance, options.seconds, options.ortools),
            with_highs(instance, options.seconds),
        ):
            verdict = "" if profit == optimum else f", but says {profit}"
            cells.append(f"{seconds:.2f} s{verdict}" if proved else "unsolved")
        print("|", " | ".join(cells), "|", flush=True)


def speedup(options):
    rng = random.Random(options.items)
    weights = [rng.randint(10**16, 10**17) for _ in range(options.items)]
    with tempfile.NamedTemporaryFile("w") as file:
        print(len(weights), sum(weights) // 2, file=file)
        print(*(f"{weight} {weight}" for weight in weights), sep="\n", file=file, flush=True)
        times = []
        for workers in (1, 2):
            outcome, seconds, megabytes = with_mwpy(file.name, "--workers", workers)
            result, stats = outcome["result"], outcome["stats"]
            times.append(seconds)
            print(
                f"{workers} workers: {seconds:.1f} s, {stats['worker_cpu_seconds']:.1f} s of their "
                f"CPU, {megabytes:.0f} MB, {result['nodes']:,} states, {result['status']} "
                f"{result['objective']}, load {os.getloadavg()[0]:.1f}",
                flush=True,
            )
    print(f"speedup {times[0] / times[1]:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    commands = parser.add_subparsers(required=True)
    parsers = {job: commands.add_parser(job.__name__) for job in (check, peers, speedup)}
    for job, each in parsers.items():
        each.set_defaults(job=job)
    parsers[check].add_argument("folder", type=Path)
    parsers[check].add_argument("--optima", type=Path, required=True)
    parsers[peers].add_argument("files", nargs="+")
    parsers[peers].add_argument("--seconds", type=float, default=5.0)
    parsers[peers].add_argument("--ortools", default=sys.executable, metavar="PYTHON")
    parsers[speedup].add_argument("--items", type=int, default=51)
    options = parser.parse_args()
    options.job(options)
