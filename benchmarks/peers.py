"""mwpy beside its peers: empty tasks, round trip, efficiency with 1 ms tasks, and a reduction tree.

    pip install '.[peers]'
    python benchmarks/peers.py [--taskvine PYTHON] [--only NAME ...]

Each system has 2 workers, gets one submit a task, and runs in a process of its own, in a network
namespace that has only loopback. Clocks start when the workers are warm, before the first submit.
"""

import argparse
import contextlib
import functools
import importlib.metadata
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

WORKERS = 2
TASK_SECONDS = 0.001
TRIPS, TIMED_TASKS, WARM_UP_TASKS = 300, 4000, 200
# Enough for a few seconds each, which for mwpy includes checkpoints.
EMPTY_TASKS = {"mwpy": 1_000_000, "mwpy.Executor": 200_000, "ProcessPoolExecutor": 50_000}
PEERS_EMPTY_TASKS = 5000
TREE_LEAVES = 2048
NO_REPORTS = {"RAY_USAGE_STATS_ENABLED": "0", "PARSL_TRACKING": "false"}

System = tuple[Callable, Callable]  # Submits one call; waits for a list of them.


def work(seconds: float) -> None:
    import time  # Some peers send this function without its module.

    if seconds:
        end = time.thread_time() + seconds
        while time.thread_time() < end:
            pass


def add(left: int, right: int) -> int:
    return left + right


def phases(name: str) -> list[tuple[str, float, int]]:
    return [
        ("warm-up", TASK_SECONDS, WARM_UP_TASKS),
        ("empty", 0.0, EMPTY_TASKS.get(name, PEERS_EMPTY_TASKS)),
        *[("trip", 0.0, 1)] * TRIPS,
        ("timed", TASK_SECONDS, TIMED_TASKS),
    ]


def results(futures: list) -> list:
    return [future.result() for future in futures]


@contextlib.contextmanager
def mwpy_executor() -> Iterator[System]:
    import mwpy

    with mwpy.Executor(WORKERS) as pool:
        yield pool.submit, results


@contextlib.contextmanager
def process_pool() -> Iterator[System]:
    from concurrent.futures import ProcessPoolExecutor

    with ProcessPoolExecutor(WORKERS) as pool:
        yield pool.submit, results


@contextlib.contextmanager
def dask() -> Iterator[System]:
    from distributed import Client

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with Client(n_workers=WORKERS, **options) as client:
        yield functools.partial(client.submit, pure=False), client.gather


@contextlib.contextmanager
def ray() -> Iterator[System]:
    import ray

    with ray.init(num_cpus=WORKERS, include_dashboard=False, _node_ip_address="127.0.0.1"):
        remotes = {each: ray.remote(each) for each in (work, add)}
        yield lambda function, *args: remotes[function].remote(*args), ray.get


@contextlib.contextmanager
def parsl() -> Iterator[System]:
    import parsl

    executor = parsl.HighThroughputExecutor(address="127.0.0.1", max_workers_per_node=WORKERS)
    config = parsl.Config(executors=[executor], usage_tracking=0, initialize_logging=False)
    with parsl.load(config):
        apps = {each: parsl.python_app(each) for each in (work, add)}
        yield lambda function, *args: apps[function](*args), results


@contextlib.contextmanager
def taskvine() -> Iterator[System]:
    """Calls to a resident library, its quickest kind of task. With no name it tells no catalog."""
    import ndcctools.taskvine as vine

    manager = vine.Manager(port=0)
    library = manager.create_library_from_functions("bench", work, add_env=False)
    library.set_cores(WORKERS)
    library.set_function_slots(WORKERS)
    manager.install_library(library)

    def submit(function: Callable, *args: object) -> None:
        manager.submit(vine.FunctionCall("bench", function.__name__, *args))

    def gather(_: list) -> None:
        while not manager.empty():
            if (task := manager.wait(5)) and not task.successful():
                raise RuntimeError(task.result)

    command = ["vine_worker", f"--cores={WORKERS}", "127.0.0.1", str(manager.port)]
    with subprocess.Popen(command) as worker:
        try:
            yield submit, gather
        finally:
            worker.terminate()


PEERS = {
    "mwpy.Executor": mwpy_executor,
    "ProcessPoolExecutor": process_pool,
    "Dask": dask,
    "Ray": ray,
    "Parsl": parsl,
    "TaskVine": taskvine,
}


def time_phases(name: str) -> tuple[list[float], float | None]:
    """The time of each phase, and of the tree where futures can be arguments."""
    if name == "mwpy":
        from phased import Phased

        import mwpy

        argv = [json.dumps(phases(name))]
        return mwpy.run(Phased, argv, workers=WORKERS, progress=False).result, None
    durations = []
    with PEERS[name]() as (submit, gather):
        for _, seconds, count in phases(name):
            started = time.perf_counter()
            gather([submit(work, seconds) for _ in range(count)])
            durations.append(time.perf_counter() - started)
        if name in ("ProcessPoolExecutor", "TaskVine"):
            return durations, None
        started, level = time.perf_counter(), list(range(TREE_LEAVES))
        while len(level) > 1:
            level = [submit(add, *level[i : i + 2]) for i in range(0, len(level), 2)]
        assert gather(level) == [sum(range(TREE_LEAVES))]
        return durations, time.perf_counter() - started


def measure(name: str, output: Path) -> None:
    durations, tree_seconds = time_phases(name)
    timed = list(zip(phases(name), durations, strict=True))
    rates = {label: count / took for (label, _, count), took in timed}
    trip = statistics.median(took for (label, _, _), took in timed if label == "trip")
    version = sys.version.split()[0]
    if name == "TaskVine":
        version = subprocess.check_output(["vine_worker", "--version"], text=True).split()[2]
    elif name != "ProcessPoolExecutor":
        version = importlib.metadata.version(name.partition(".")[0])
    efficiency = rates["timed"] * TASK_SECONDS / WORKERS
    output.write_text(json.dumps([version, rates["empty"], trip, efficiency, tree_seconds or 0]))


def measure_apart(name: str, python: str) -> list:
    isolate = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
    isolate += ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    path = f"{Path(python).parent}:{os.environ['PATH']}"
    with tempfile.TemporaryDirectory() as scratch:
        done = subprocess.run(
            [*isolate, python, str(Path(__file__).absolute()), "--measure", name],
            cwd=scratch,
            env=os.environ | NO_REPORTS | {"PATH": path},
            capture_output=True,
            text=True,
        )
        if done.returncode:
            sys.exit(f"{name} failed:\n{done.stderr[-3000:]}")
        return json.loads(Path(scratch, "figures.json").read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--taskvine", metavar="PYTHON", help="one with conda-forge's ndcctools")
    parser.add_argument("--only", nargs="+", choices=["mwpy", *PEERS], metavar="NAME")
    parser.add_argument("--rounds", type=int, default=3, help="to take the median of (default: 3)")
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.measure:
        measure(given.measure, Path("figures.json"))
        return
    names = given.only or [
        name for name in ["mwpy", *PEERS] if given.taskvine or name != "TaskVine"
    ]
    pythons = {name: given.taskvine if name == "TaskVine" else sys.executable for name in names}
    rounds = [{n: measure_apart(n, pythons[n]) for n in names} for _ in range(given.rounds)]
    print("| System | Empty tasks a second | Round trip | Efficiency at 1 ms | Tree |")
    print("|---|---|---|---|---|")
    for name in names:
        versions, *columns = zip(*(each[name] for each in rounds), strict=True)
        rate, trip, efficiency, tree = map(statistics.median, columns)
        cells = f"{rate:,.0f}", f"{1000 * trip:.2f} ms", f"{efficiency:.0%}"
        print(f"| {name} {versions[0]}", *cells, f"{tree:.3f} s |" if tree else "|", sep=" | ")


if __name__ == "__main__":
    main()
