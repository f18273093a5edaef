"""What a pool would deliver: the real scheduler's statistics on virtual machines."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from mwpy.core.messages import Hello
from mwpy.core.policy import Policy
from mwpy.core.tally import Tally
from mwpy.errors import UsageError
from mwpy.master import Master
from mwpy.search import Node, Progress, SearchMaster, SearchWorker
from mwpy.simulation.executor import Stopwatch
from mwpy.simulation.machine import Machine
from mwpy.simulation.network import Network
from mwpy.simulation.server import Pace, Server
from mwpy.simulation.timeline import Timeline
from mwpy.task import DataTask
from mwpy.version import VERSION
from mwpy.worker import Worker

# From benchmarks/large_pool.py.
MESSAGE_SECONDS = 50e-6
SEARCH_RESULT_SECONDS = 200e-6
PLAIN_RESULT_SECONDS = 5e-6

MAX_WORKERS = 50_000
_MAX_STEPS = 20_000_000  # Tasks and heartbeats.
_DEFAULT_STEPS = 40_000
_GRACE_SECONDS = 20.0
_OPEN_NODES = 8  # What a search hands back.


@dataclass(frozen=True)
class Scenario:
    workers: int = 100
    lifetime: float = 3600.0  # The mean, in seconds like all times here.
    latency: float = 0.01
    task_length: float | None = None  # None is a search, whose tasks yield.
    silent_share: float = 0.2  # Of departures. The others are evictions with a warning.
    duration: float | None = None
    message_cost: float = MESSAGE_SECONDS
    result_cost: float | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        for name, least, most in [
            ("workers", 1, MAX_WORKERS),
            ("lifetime", 1, 1e9),
            ("latency", 0, 10),
            ("task_length", 1e-5, 1e6),
            ("silent_share", 0, 1),
            ("duration", 0.1, 1e8),
            ("message_cost", 0, 0.1),
            ("result_cost", 0, 10),
        ]:
            value = getattr(self, name)
            if value is not None and not least <= value <= most:
                what = name.replace("_", " ")
                raise UsageError(f"the {what} must be from {least:g} to {most:g}, not {value:g}")


class _EndlessKernel:
    def __init__(self, stopwatch: Stopwatch) -> None:
        self._stopwatch = stopwatch

    def load(self, nodes: Sequence[Node]) -> None:
        self._depth = nodes[0].depth

    def advance(self, seconds: float, cutoff: float) -> Progress:
        watch = self._stopwatch
        watch.spend((max(watch.yield_after - watch.elapsed, 0.0) + seconds / 2) * watch.speed)
        return Progress(1, False)

    def unload(self) -> list[Node]:
        depths = range(self._depth + 1, self._depth + 1 + _OPEN_NODES)
        return [Node(float(depth), depth, bytes(32)) for depth in depths]


class _EndlessWorker(SearchWorker):
    _mwpy: Stopwatch

    def make_kernel(self, data: Any) -> _EndlessKernel:
        return _EndlessKernel(self._mwpy)


class EndlessSearch(SearchMaster):
    """One root, and a tree too large for any subtree to close."""

    worker_class = _EndlessWorker

    def get_userinfo(self, argv: list[str]) -> None:
        return

    def root_nodes(self) -> list[Node]:
        return [Node(0.0, 0, bytes(32))]

    def pack_kernel_data(self) -> None:
        return None

    def evaluate(self, solution: Any) -> float:
        raise ValueError("this tree has no solution")


@dataclass
class Chore(DataTask):
    seconds: float


class _ChoreWorker(Worker):
    _mwpy: Stopwatch

    def unpack_worker_init_data(self, data: Any) -> None:
        return

    def execute_task(self, task: Chore) -> None:
        self._mwpy.spend(task.seconds)


class EndlessChores(Master):
    """Tasks that never yield, of half to one and a half times a mean length."""

    task_class, worker_class = Chore, _ChoreWorker

    def get_userinfo(self, argv: list[str]) -> None:
        self.seconds, self.backlog, self.made = float(argv[0]), int(argv[1]), 0

    def setup_initial_tasks(self) -> list[Chore]:
        return [self._next() for _ in range(self.backlog)]

    def pack_worker_init_data(self) -> None:
        return None

    def act_on_completed_task(self, task: Chore) -> None:
        self.add_task(self._next())

    def _next(self) -> Chore:
        self.made += 1
        return Chore(self.seconds * (0.5 + self.made * (math.sqrt(5) - 1) / 2 % 1))


class _Pool:
    """Machines of unequal speed. Each that leaves is replaced at once."""

    def __init__(self, scenario: Scenario, server: Server, rng: random.Random) -> None:
        self._scenario, self._server, self._rng = scenario, server, rng
        self._born = 0

    def add(self, _gone: Machine | None = None) -> None:
        self._born += 1
        hello = Hello(f"w{self._born}", 0, VERSION, 1, {}, {}, "")
        machine = Machine(self._server, hello, self._rng.uniform(0.75, 1.25), self.add)
        lifetime = self._rng.expovariate(1 / self._scenario.lifetime)
        if self._rng.random() < self._scenario.silent_share:
            self._server.timeline.after(lifetime, machine.vanish)
        else:
            self._server.timeline.after(lifetime, machine.evict, _GRACE_SECONDS)


def forecast(
    scenario: Scenario, on_progress: Callable[[float], None] | None = None
) -> dict[str, Any]:
    """Workers join over the first tenth of the time, and the last half is measured."""
    scenario = _completed(scenario)
    assert scenario.duration is not None and scenario.result_cost is not None
    rng, timeline = random.Random(scenario.seed), Timeline()
    app: tuple[Any, list[str]] = EndlessSearch, []
    if scenario.task_length is not None:
        batch = min(math.ceil(0.25 / scenario.task_length), 2048)
        app = (
            EndlessChores,
            [
                str(scenario.task_length),
                str(min(4 * batch * scenario.workers, 2 * scenario.workers + 100_000)),
            ],
        )
    pace = Pace(
        scenario.message_cost,
        scenario.result_cost,
        tick_seconds=min(max(scenario.duration / 20_000, Pace.tick_seconds), 1.0),
        checkpoint_seconds=max(Pace.checkpoint_seconds, scenario.duration / 50),
    )
    server = Server(timeline, Network(timeline, rng, scenario.latency), rng, *app, Policy(), pace)
    server.start()
    pool, scheduler = _Pool(scenario, server, rng), server.driver.scheduler
    for _ in range(scenario.workers):
        timeline.at(rng.random() * scenario.duration / 10, pool.add)
    marks = []
    for tenth in range(1, 11):
        timeline.run_until(scenario.duration * tenth / 10)
        scheduler.account(timeline.now)
        marks.append((replace(scheduler.tally), server.busy_seconds, server.messages))
        if on_progress:
            on_progress(tenth / 10)
    server.close()
    (early, early_busy, early_messages), (late, busy, messages) = marks[4], marks[9]
    seconds = scenario.duration / 2
    window = Tally(
        wall_seconds=seconds,
        worker_up_seconds=late.worker_up_seconds - early.worker_up_seconds,
        worker_task_seconds=late.worker_task_seconds - early.worker_task_seconds,
    ).derived()
    return {
        "scenario": vars(scenario),
        # Work counts when it is reported, so a short window may get more than its share.
        "utilization": min(window["utilization"], 1.0),
        "utilization_from_start": late.derived()["utilization"],
        "master_load": min((busy - early_busy) / seconds, 1.0),
        "workers_average": window["workers_average"],
        "tasks_a_second": (late.tasks_completed - early.tasks_completed) / seconds,
        "messages_a_second": (messages - early_messages) / seconds,
        "slice_seconds": None if scenario.task_length else scheduler.grain.slice_seconds,
        "workers_seen": late.workers_seen,
        "tasks_rescheduled": late.tasks_rescheduled,
        "tasks_failed": len(scheduler.given_up),
    }


def _completed(scenario: Scenario) -> Scenario:
    """Fill in the defaults, and refuse what would take too long to simulate."""
    searching, policy = scenario.task_length is None, Policy()
    result_cost = scenario.result_cost
    if result_cost is None:
        result_cost = SEARCH_RESULT_SECONDS if searching else PLAIN_RESULT_SECONDS
    slice_seconds = max(policy.grain_seconds, 120 * scenario.latency, scenario.workers / 1000)
    task_seconds = scenario.task_length or slice_seconds
    tasks_a_second = min(scenario.workers / task_seconds, 1 / max(result_cost, 1e-9))
    beats_a_second = scenario.workers / policy.heartbeat_seconds(scenario.workers)
    joins_a_second = scenario.workers / scenario.lifetime
    steps_a_second = 5 + tasks_a_second + beats_a_second + 10 * joins_a_second
    least_seconds = max(20 * task_seconds, 100 * scenario.latency, 2.0)
    duration = scenario.duration or float(
        round(max(_DEFAULT_STEPS / steps_a_second, least_seconds))
    )
    if duration * steps_a_second > _MAX_STEPS:
        raise UsageError(
            f"{duration:,.0f} seconds of this pool are {duration * steps_a_second:,.0f} tasks and "
            f"heartbeats, and the limit is {_MAX_STEPS:,}; give fewer workers, or a duration of "
            f"at most {math.floor(_MAX_STEPS / steps_a_second):,} seconds"
        )
    return replace(scenario, duration=duration, result_cost=result_cost)
