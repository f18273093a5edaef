"""The machines that a run has used, and what each gave."""

from dataclasses import dataclass
from typing import Any

from mwpy.launchers.interface import JOB_ATTRIBUTE
from mwpy.monitor.text import label
from mwpy.scheduler import Departure, WorkerRecord

MAX_MACHINES = 25_000
MAX_SITES = 40
OTHERS = "(others)"


@dataclass(slots=True)
class Machine:
    """The totals of one host at one site. Workers are counted in cores."""

    site: str
    host: str
    joined: int = 0
    evicted: int = 0
    lost: int = 0
    up_seconds: float = 0.0
    task_seconds: float = 0.0
    score: float = 0.0  # Of its latest worker.

    def row(self, more_seconds: float) -> list[Any]:
        seconds = round(self.up_seconds + more_seconds, 3), round(self.task_seconds, 3)
        return [self.site, self.host, self.joined, self.evicted, self.lost, *seconds, self.score]


class Machines:
    """A `Machine` for each host. Past the limits above, new hosts and sites count as `OTHERS`."""

    def __init__(self, rows: list[list[Any]]) -> None:
        self.of: dict[WorkerRecord, Machine] = {}  # For the workers in the pool.
        self._since: dict[WorkerRecord, float] = {}
        self._known = {(row[0], row[1]): Machine(*row) for row in rows}
        self._sites = {site for site, _ in self._known}

    def site_of(self, worker: WorkerRecord) -> str:
        """What the worker's scheduler or tags say, or else its launcher's kind."""
        launcher = str(worker.attributes.get(JOB_ATTRIBUTE, "")).partition("/")[0]
        site = label(worker.attributes.get("site") or launcher.partition(" ")[0] or "by hand", 40)
        if len(self._sites) < MAX_SITES:
            self._sites.add(site)
        return site if site in self._sites else OTHERS

    def join(self, worker: WorkerRecord, now: float) -> None:
        site, host = self.site_of(worker), label(worker.attributes.get("host", "unknown"))
        if (site, host) not in self._known and len(self._known) >= MAX_MACHINES:
            host = OTHERS
        machine = self._known.setdefault((site, host), Machine(site, host))
        machine.joined += worker.cores
        machine.score = round(worker.score, 3)
        self.of[worker], self._since[worker] = machine, now

    def leave(self, worker: WorkerRecord, how: Departure, now: float) -> None:
        machine = self.of.pop(worker)
        machine.up_seconds += worker.cores * (now - self._since.pop(worker))
        machine.evicted += worker.cores * (how == "evicted")
        machine.lost += worker.cores * (how == "lost")

    def save(self, now: float) -> list[list[Any]]:
        more = dict.fromkeys(self._known, 0.0)
        for worker, machine in self.of.items():
            more[machine.site, machine.host] += worker.cores * (now - self._since[worker])
        return [machine.row(more[key]) for key, machine in self._known.items()]
