"""Nodes a second on one pure-Python problem, in mwpy and in pybnb, serial and under MPI.

    pip install pybnb mpi4py mpich
    python benchmarks/python_search.py

The problem splits 40 jobs among three machines, and is too large to finish. Each system searches
depth-first for ten seconds, and its nodes are divided by the whole time of its `solve` call.
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import mwpy.search

SECONDS = 10


class Jobs(mwpy.search.Problem):
    """A node is the number of jobs placed, and the machines' loads."""

    def __init__(self) -> None:
        rng = random.Random(1)
        self.times = sorted((rng.randrange(10**30) for _ in range(40)), reverse=True)
        self.even = -(-sum(self.times) // 3)

    def root(self) -> tuple:
        return 0, 0, 0, 0

    def bound(self, node: tuple) -> int:
        return max(self.even, *node[1:])

    def branch(self, node: tuple) -> list:
        placed, a, b, c = node
        if placed == len(self.times):
            return []
        job, placed = self.times[placed], placed + 1
        return [(placed, a + job, b, c), (placed, a, b + job, c), (placed, a, b, c + job)]

    def solution(self, node: tuple) -> tuple | None:
        return node if node[0] == len(self.times) else None

    def objective(self, solution: tuple) -> int:
        return max(solution[1:])


def in_mwpy(**options: object) -> float:
    with tempfile.TemporaryDirectory() as folder:
        started = time.monotonic()
        outcome = mwpy.search.solve(
            Jobs(), time_limit=SECONDS, run_dir=folder, progress=False, **options
        )
        return outcome.result["nodes"] / (time.monotonic() - started)


def in_pybnb(*, serial: bool) -> None:
    import pybnb

    jobs = Jobs()

    class Same(pybnb.Problem):
        state = jobs.root()

        def sense(self) -> object:
            return pybnb.minimize

        def bound(self) -> int:
            return jobs.bound(self.state)

        def objective(self) -> float:
            solution = jobs.solution(self.state)
            return self.infeasible_objective() if solution is None else jobs.objective(solution)

        def save_state(self, node: pybnb.Node) -> None:
            node.state = self.state

        def load_state(self, node: pybnb.Node) -> None:
            self.state = node.state

        def branch(self) -> object:
            for state in jobs.branch(self.state):
                child = pybnb.Node()
                child.state = state
                yield child

    solver = pybnb.Solver(comm=None) if serial else pybnb.Solver()
    started = time.monotonic()
    options = {"queue_strategy": "depth", "log": None, "absolute_gap": 0, "relative_gap": None}
    results = solver.solve(Same(), time_limit=SECONDS, **options)
    if solver.is_dispatcher:
        assert results.termination_condition == "time_limit"
        print(results.nodes / (time.monotonic() - started))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--pybnb", choices=["serial", "mpi"], help=argparse.SUPPRESS)
    if mode := parser.parse_args().pybnb:
        in_pybnb(serial=mode == "serial")
        return
    again = [sys.executable, __file__, "--pybnb"]
    mpiexec = str(Path(sys.executable).with_name("mpiexec"))
    rates = {"pybnb, serial": float(subprocess.check_output([*again, "serial"]))}
    for workers in 1, 2:
        command = [mpiexec, "-n", str(workers + 1), *again, "mpi"]
        rates[f"pybnb, MPI, a dispatcher and {workers}"] = float(subprocess.check_output(command))
    rates["mwpy, inline"] = in_mwpy(transport="inline")
    rates["mwpy, 2 workers"] = in_mwpy(workers=2)
    print("| System | Nodes a second |\n|---|---|")
    for name, rate in rates.items():
        print(f"| {name} | {rate:,.0f} |")


if __name__ == "__main__":
    main()
