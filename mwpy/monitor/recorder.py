"""Gathers a run's history in bounded memory. It has no file or clock, so simulations use it too.

Its times are the run's `wall_seconds`, which go on from one start of the master to the next.
"""

from collections import deque
from collections.abc import Mapping
from typing import Any

from mwpy.common.printing import printable
from mwpy.errors import TaskError
from mwpy.monitor import hints
from mwpy.monitor.lanes import Lanes, Span
from mwpy.monitor.machines import Machines
from mwpy.monitor.text import label, plain_figure
from mwpy.protocol.messages import Report
from mwpy.scheduler import (
    WORKER_STATES,
    Departure,
    Lease,
    Observer,
    Scheduler,
    Survey,
    WorkerRecord,
)

MAX_SAMPLES = 2000
MAX_FIGURES = 24
_MAX_FAILURES = 20
_MAX_REMARKS = 100
_MAX_TEXT = 20_000
_RECENT = 30  # Observations, for the rate and the hints.


class Recorder(Observer):
    """The history of a run: samples, a timeline, machines, failures and remarks.

    Each has a limit, past which it is thinned or cut, so memory does not grow with the run.
    """

    def __init__(
        self, scheduler: Scheduler, now: float, history: Mapping[str, Any], machines: list[Any]
    ) -> None:
        """What `history` has from after the scheduler's checkpoint was undone, and is dropped."""
        scheduler.account(now)
        began = scheduler.stats.wall_seconds
        self.machines = Machines(machines)
        self._scheduler = scheduler
        self._origin = now - began
        self._samples = [each for each in history.get("samples", ()) if each["seconds"] <= began]
        self._sample_seconds: float = history.get("sample_seconds", 0.2)
        self._lanes = Lanes(history.get("timeline", {}), began)
        self._remarks = deque(history.get("remarks", ()), _MAX_REMARKS)
        # A resume tries again the tasks that no hook took.
        self._failures = history.get("failures", [])[: scheduler.stats.tasks_failed]
        self._recent: deque[dict[str, Any]] = deque(maxlen=_RECENT)
        self._reported: dict[Lease, tuple[float, int]] = {}  # Seconds and tasks, so far.
        self.followed = self._lanes.followed.keys()  # The workers in the timeline.
        scheduler.observer = self

    def on_joined(self, worker: WorkerRecord, now: float) -> None:
        self.machines.join(worker, now)
        self._lanes.follow(worker)

    def on_left(self, worker: WorkerRecord, how: Departure, now: float) -> None:
        if worker in self.followed:
            for lease in list(worker.leases.values())[: worker.cores]:
                self._lanes.add(worker, self._span(lease, now, cut="lost"))
            for lease in worker.leases.values():
                self._reported.pop(lease, None)
            self._lanes.unfollow(worker)
        self.machines.leave(worker, how, now)

    def on_report(
        self, worker: WorkerRecord, lease: Lease | None, report: Report, seconds: float, now: float
    ) -> None:
        if seconds:
            self.machines.of[worker].task_seconds += seconds
        if lease is not None and worker in self.followed:
            ran, tasks = self._reported.get(lease, (0.0, 0))
            self._reported[lease] = ran + seconds, tasks + len(report.ids)
            if report.final:
                if ran + seconds:
                    self._lanes.add(worker, self._span(lease, now))
                elif lease in list(worker.leases.values())[: worker.cores]:  # It had a core.
                    self._lanes.add(worker, self._span(lease, now, cut="lost"))
                del self._reported[lease]

    def on_given_up(self, task: str, error: TaskError, now: float) -> None:
        if len(self._failures) < _MAX_FAILURES:
            failure = {"seconds": now - self._origin, "task": label(task, 500)}
            failure["message"] = label(error.message, 500)
            self._failures.append(failure | {"traceback": printable(error.traceback[-_MAX_TEXT:])})

    def on_remark(self, text: str, now: float) -> None:
        remark = {"seconds": now - self._origin, "text": printable(text[:_MAX_TEXT]), "times": 1}
        for earlier in [each for each in self._remarks if each["text"] == remark["text"]]:
            self._remarks.remove(earlier)
            remark["times"] += earlier["times"]
        self._remarks.append(remark)

    def observe(
        self, now: float, master_load: float, figures: Mapping[Any, Any], *, last: bool = False
    ) -> dict[str, Any]:
        """Add to the history, and return how the run stands. This visits every worker."""
        scheduler, stats = self._scheduler, self._scheduler.stats
        scheduler.account(now)
        workers = self._cores_by_site(survey := scheduler.survey())
        shown = list(figures.items())[:MAX_FIGURES]
        sample: dict[str, Any] = {
            "seconds": stats.wall_seconds,
            "sites": {
                site: sum(states.values()) - states["joining"] for site, states in workers.items()
            },
            "idle": survey.idle_cores,
            "waiting": scheduler.tasks_waiting(),
            "running": survey.running,
            # These three only grow, so thinning loses none of what they count.
            "done": stats.tasks_completed,
            "evicted": stats.workers_evicted,
            "lost": stats.workers_lost,
            "slice_seconds": round(survey.slice_seconds, 6),
            "task_seconds": survey.task_seconds,
            "master_load": round(master_load, 3),
            "figures": {label(name, 40): plain_figure(value) for name, value in shown},
        }
        self._keep(sample, last)
        first = self._recent[0]
        seconds = sample["seconds"] - first["seconds"]
        return {
            "stats": scheduler.figures(),
            "workers": workers,
            "set_aside": [
                {"worker": label(worker.name, 100), "reason": label(reason, 200)}
                for worker, reason in survey.set_aside[:_MAX_FAILURES]
            ],
            "tasks_waiting": sample["waiting"],
            "tasks_running": sample["running"],
            "tasks_a_second": (sample["done"] - first["done"]) / seconds if seconds else 0.0,
            "master_load": sample["master_load"],
            "figures": sample["figures"],
            "gap": hints.gap_of(sample["figures"]),
            "share_done": hints.share_of(sample["figures"]),
            "seconds_left": None if last else hints.seconds_left(self._samples, sample),
            "hints": hints.hints_from(self._samples if last else self._recent),
            "failures": list(self._failures),
            "remarks": list(self._remarks)[-10:],
        }

    def history(self, now: float, *, last: bool = False) -> dict[str, Any]:
        """A copy that later events leave alone. What still runs at the `last` is discarded."""
        unfinished = [
            (worker, self._span(lease, now, cut="lost" if last else "running"))
            for worker in self.followed
            for lease in list(worker.leases.values())[: worker.cores]
        ]
        return {
            "sample_seconds": self._sample_seconds,
            "samples": list(self._samples),
            "timeline": self._lanes.save(unfinished),
            "failures": list(self._failures),
            "remarks": list(self._remarks),
        }

    def _keep(self, sample: dict[str, Any], last: bool) -> None:
        self._recent.append(sample)
        samples = self._samples
        due_at = samples[-1]["seconds"] + self._sample_seconds if samples else 0.0
        if last or sample["seconds"] >= due_at:
            samples.append(sample)
        if len(samples) > MAX_SAMPLES:
            self._samples = [*samples[:-1:2], samples[-1]]
            self._sample_seconds = sample["seconds"] / len(self._samples)

    def _cores_by_site(self, survey: Survey) -> dict[str, dict[str, int]]:
        sites: dict[str, dict[str, int]] = {}
        for worker, state, cores in survey.cores:
            machine = self.machines.of.get(worker)
            site = machine.site if machine else self.machines.site_of(worker)
            states = sites.get(site) or sites.setdefault(site, dict.fromkeys(WORKER_STATES, 0))
            states[state] += cores
        return sites

    def _span(self, lease: Lease, now: float, cut: str = "") -> Span:
        """A lease that has not ended is `cut`, and its unreported time is "lost" or "running"."""
        ran, tasks = self._reported.get(lease, (0.0, 0))
        held = max(now - lease.started_at, 0.0)
        ran = held if cut == "running" else min(ran, held)
        lost = held - ran if cut == "lost" else 0.0
        end = now - self._origin
        times = (round(each, 6) for each in (end - ran - lost, end, held - ran - lost, ran, lost))
        start, end, waited, ran, lost = times
        return Span(start, end, waited, ran, lost, tasks, 1, self.machines.of[lease.worker].host)
