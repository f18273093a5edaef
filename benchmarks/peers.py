"""mwpy beside its peers: empty tasks a second, round trip, and efficiency with tasks of 1 ms.

    pip install '.[peers]'
    python benchmarks/peers.py [--taskvine PYTHON] [--only NAME ...]

Each system has 2 workers, gets one submit a task, and runs in a process of its own, in a network
namespace that has only loopback. Clocks start when the workers are warm, before the first submit.
"""

import argparse
import contextlib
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
EMPTY_TASKS = {"mwpy": 1_000_000, "ProcessPoolExecutor": 50_000}
PEERS_EMPTY_TASKS = 5000
NO_REPORTS = {"RAY_USAGE_STATS_ENABLED": "0", "PARSL_TRACKING": "false"}

Gather = Callable[[float, int], object]  # Runs that many tasks of that length, and waits.


def work(seconds: float) -> None:
    import time  # Some peers send this function without its module.

    if seconds:
        end = time.thread_time() + seconds
        while time.thread_time() < end:
            pass


def phases(name: str) -> list[tuple[str, float, int]]:
    return [
        ("warm-up", TASK_SECONDS, WARM_UP_TASKS),
        ("empty", 0.0, EMPTY_TASKS.get(name, PEERS_EMPTY_TASKS)),
        *[("trip", 0.0, 1)] * TRIPS,
        ("timed", TASK_SECONDS, TIMED_TASKS),
    ]


@contextlib.contextmanager
def process_pool() -> Iterator[Gather]:
    from concurrent.futures import ProcessPoolExecutor

    with ProcessPoolExecutor(WORKERS) as pool:
        yield lambda seconds, n: [
            f.result() for f in [pool.submit(work, seconds) for _ in range(n)]
        ]


@contextlib.contextmanager
def dask() -> Iterator[Gather]:
    from distributed import Client

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with Client(n_workers=WORKERS, **options) as client:
        yield lambda seconds, n: client.gather(
            [client.submit(work, seconds, pure=False) for _ in range(n)]
        )


@contextlib.contextmanager
def ray() -> Iterator[Gather]:
    import ray

    with ray.init(num_cpus=WORKERS, include_dashboard=False, _node_ip_address="127.0.0.1"):
        remote = ray.remote(work)
        yield lambda seconds, n: ray.get([remote.remote(seconds) for _ in range(n)])


@contextlib.contextmanager
def parsl() -> Iterator[Gather]:
    import parsl

    executor = parsl.HighThroughputExecutor(address="127.0.0.1", max_workers_per_node=WORKERS)
    config = parsl.Config(executors=[executor], usage_tracking=0, initialize_logging=False)
    with parsl.load(config):
        app = parsl.python_app(work)
        yield lambda seconds, n: [f.result() for f in [app(seconds) for _ in range(n)]]


@contextlib.contextmanager
def taskvine() -> Iterator[Gather]:
    """Calls to a resident library, its quickest kind of task. With no name it tells no catalog."""
    import ndcctools.taskvine as vine

    manager = vine.Manager(port=0)
    library = manager.create_library_from_functions("bench", work, add_env=False)
    library.set_cores(WORKERS)
    library.set_function_slots(WORKERS)
    manager.install_library(library)

    def gather(seconds: float, n: int) -> None:
        for _ in range(n):
            manager.submit(vine.FunctionCall("bench", "work", seconds))
        while not manager.empty():
            if (task := manager.wait(5)) and not task.successful():
                raise RuntimeError(task.result)

    command = ["vine_worker", f"--cores={WORKERS}", "127.0.0.1", str(manager.port)]
    with subprocess.Popen(command) as worker:
        try:
            yield gather
        finally:
            worker.terminate()


PEERS = {
    "ProcessPoolExecutor": process_pool,
    "Dask": dask,
    "Ray": ray,
    "Parsl": parsl,
    "TaskVine": taskvine,
}


def time_phases(name: str) -> list[float]:
    if name == "mwpy":
        from phased import Phased

        import mwpy

        return mwpy.run(Phased, [json.dumps(phases(name))], workers=WORKERS, progress=False).result
    durations = []
    with PEERS[name]() as gather:
        for _, seconds, count in phases(name):
            started = time.perf_counter()
            gather(seconds, count)
            durations.append(time.perf_counter() - started)
    return durations


def measure(name: str, output: Path) -> None:
    timed = list(zip(phases(name), time_phases(name), strict=True))
    rates = {label: count / took for (label, _, count), took in timed}
    trip = statistics.median(took for (label, _, _), took in timed if label == "trip")
    version = sys.version.split()[0]
    if name == "TaskVine":
        version = subprocess.check_output(["vine_worker", "--version"], text=True).split()[2]
    elif name != "ProcessPoolExecutor":
        version = importlib.metadata.version(name)
    figures = [version, rates["empty"], trip, rates["timed"] * TASK_SECONDS / WORKERS]
    output.write_text(json.dumps(figures))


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
    print("| System | Empty tasks a second | Round trip | Efficiency at 1 ms |\n|---|---|---|---|")
    for name in names:
        versions, *columns = zip(*(each[name] for each in rounds), strict=True)
        rate, trip, efficiency = map(statistics.median, columns)
        print(f"| {name} {versions[0]} | {rate:,.0f} | {1000 * trip:.2f} ms | {efficiency:.0%} |")


if __name__ == "__main__":
    main()
