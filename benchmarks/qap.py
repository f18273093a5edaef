"""The QAP solver's figures.

python benchmarks/qap.py solve FILE... [--cold] [--highs SECONDS]    wall time of `mwpy run qap`
python benchmarks/qap.py bounds FILE...    the dual ascent beside Gilmore-Lawler, on one core
python benchmarks/qap.py speedup           one worker and then two, on a generated instance
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy import optimize, sparse

from mwpy_apps.qap.instance import Instance
from mwpy_apps.qap.nodes import Branch
from mwpy_apps.qap.reader import read_instance
from mwpy_apps.qap.tree import Tree


def run(path: str, workers: int, *, cold: bool = False) -> tuple[float, dict]:
    """The whole command's wall time, and its result."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "mwpy", "run", "qap", path, "--workers", str(workers)]
        command += ["--json", "--no-progress", "--run-dir", f"{folder}/run"]
        environment = os.environ | ({"NUMBA_CACHE_DIR": folder} if cold else {})
        started = time.perf_counter()
        done = subprocess.run(command, env=environment, capture_output=True, check=True)
        return time.perf_counter() - started, json.loads(done.stdout)["result"]


def highs(instance: Instance, seconds: float) -> str:
    """Adams and Johnson's linearization, with one variable for each pair of placements."""
    n = instance.size
    i, j, k, at = np.indices((n,) * 4).reshape(4, -1)
    i, j, k, at = (index[(i < k) & (j != at)] for index in (i, j, k, at))
    a, b = instance.flow, instance.distance
    costs = np.concatenate(
        [np.outer(a.diagonal(), b.diagonal()).ravel(), a[i, k] * b[j, at] + a[k, i] * b[at, j]]
    )
    pairs = n * n + np.arange(len(i))
    row, column, other = np.indices((n,) * 3).reshape(3, -1)
    placement = row * n + column
    constraints = []
    for own, first, second in ((row, k, i), (column, at, j)):
        rows = [(i * n + j) * n + first, (k * n + at) * n + second, placement * n + other]
        values = np.concatenate([np.ones(2 * len(i)), -1.0 * (own != other)])
        places = np.concatenate(rows), np.concatenate([pairs, pairs, placement])
        constraints.append(optimize.LinearConstraint(sparse.coo_array((values, places)), 0, 0))
        places = own[other == 0], placement[other == 0]
        once = sparse.coo_array((np.ones(n * n), places), shape=(n, len(costs)))
        constraints.append(optimize.LinearConstraint(once, 1, 1))
    started = time.perf_counter()
    found = optimize.milp(
        costs,
        constraints=constraints,
        integrality=np.arange(len(costs)) < n * n,
        options={"time_limit": seconds, "mip_rel_gap": 0},
    )
    status = "optimal" if found.status == 0 else "stopped"
    return (
        f"{status} {found.fun}, bound {found.mip_dual_bound}, {time.perf_counter() - started:.1f} s"
    )


def solve(given: argparse.Namespace) -> None:
    if not given.cold:
        run(given.files[0], 1)
    for path in given.files:
        seconds, result = run(path, 2, cold=given.cold)
        peer = f"; HiGHS {highs(read_instance(path), given.highs)}" if given.highs else ""
        print(
            f"{Path(path).stem:8} {result['status']} {result['objective']}, "
            f"{result['nodes']:,} nodes, {seconds:.1f} s{peer}"
        )


def prove(instance: Instance, optimum: int, **options: int) -> str:
    tree, total, started = Tree(instance, tabu=False, **options), 0, time.process_time()
    tree.load([Branch(-(10**15))])
    while not tree.finished:
        total += tree.advance(1, optimum)[0]
    return f"{total:,} nodes, {time.process_time() - started:.2f} s"


def bounds(given: argparse.Namespace) -> None:
    for path in given.files:
        instance, optimum = read_instance(path), run(path, 1)[1]["objective"]
        prove(instance, optimum)  # Loads the compiled code.
        ascent, plain = prove(instance, optimum), prove(instance, optimum, max_ascent=0)
        print(f"{Path(path).stem:8} ascent {ascent}; Gilmore-Lawler {plain}")


def write_plant(path: Path, rows: int, columns: int, seed: int) -> str:
    """Sparse flows between the cells of a grid, like Nugent's instances."""
    points = np.array(list(itertools.product(range(rows), range(columns))))
    size = len(points)
    flow = np.triu(np.random.default_rng(seed).integers(-3, 8, (size, size)).clip(0), 1)
    matrices = np.vstack([flow + flow.T, np.abs(points[:, None] - points).sum(axis=2)])
    np.savetxt(path, matrices, "%d", header=str(size), comments="")
    return str(path)


def speedup(given: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        run(write_plant(Path(folder, "small.dat"), 3, 4, 0), 1)  # Compiles.
        path = write_plant(Path(folder, "plant.dat"), *given.grid, given.seed)
        times = []
        for workers in (1, 2):
            seconds, result = run(path, workers)
            times.append(seconds)
            print(
                f"--workers {workers}: {result['status']} {result['objective']}, "
                f"{result['nodes']:,} nodes, {seconds:.1f} s, load {os.getloadavg()[0]:.1f}"
            )
        print(f"{times[0] / times[1]:.2f} times as fast")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    commands = parser.add_subparsers(required=True)
    for action in (solve, bounds, speedup):
        command = commands.add_parser(action.__name__)
        command.set_defaults(action=action)
        if action is speedup:
            command.add_argument("--grid", type=int, nargs=2, default=(3, 7))
            command.add_argument("--seed", type=int, default=0)
        else:
            command.add_argument("files", nargs="+")
        if action is solve:
            command.add_argument("--cold", action="store_true", help="compile in each run")
            command.add_argument("--highs", type=float, metavar="SECONDS", help="run HiGHS too")
    given = parser.parse_args()
    given.action(given)


if __name__ == "__main__":
    main()
