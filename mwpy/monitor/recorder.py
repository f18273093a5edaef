"""Gathers a run's history in bounded memory. It has no file or clock, so simulations use it too.

Its times are the run's `wall_seconds`, which go on from one start of the master to the next.
"""

import dataclasses
from collections import deque
from collections.abc import Mapping
from typing import Any

from mwpy.core.messages import Report
from mwpy.core.pool import Lease, Member
from mwpy.core.scheduler import Scheduler
from mwpy.core.watcher import Departure, Watcher
from mwpy.errors import TaskError
from mwpy.monitor import hints
from mwpy.monitor.lanes import Lanes, Span
from mwpy.monitor.machines import Machines
from mwpy.monitor.text import label, plain_figure, printable

WORKER_STATES = "busy", "idle", "joining", "leaving", "silent"
MAX_SAMPLES = 2000
MAX_FIGURES = 24
_MAX_FAILURES = 20
_MAX_REMARKS = 100
_MAX_TEXT = 20_000
_RECENT = 30  # Observations, for the rate and the hints.


class Recorder(Watcher):
    def __init__(
        self, scheduler: Scheduler, now: float, history: Mapping[str, Any], machines: list[Any]
    ) -> None:
        """What `history` has from after the scheduler's checkpoint was undone, and is dropped."""
        scheduler.account(now)
        began = scheduler.tally.wall_seconds
        self.machines = Machines(machines)
        self._scheduler = scheduler
        self._origin = now - began
        self._samples = [each for each in history.get("samples", ()) if each["seconds"] <= began]
        self._sample_seconds: float = history.get("sample_seconds", 0.2)
        self._lanes = Lanes(history.get("timeline", {}), began)
        self._remarks = deque(history.get("remarks", ()), _MAX_REMARKS)
        # A resume tries again the tasks that no hook took.
        self._failures = history.get("failures", [])[: scheduler.tally.tasks_failed]
        self._recent: deque[dict[str, Any]] = deque(maxlen=_RECENT)
        self._reported: dict[Lease, tuple[float, int]] = {}  # Seconds and tasks, so far.
        self.followed = self._lanes.followed.keys()  # The workers in the timeline.
        scheduler.watcher = self

    def on_joined(self, member: Member, now: float) -> None:
        self.machines.join(member, now)
        self._lanes.follow(member)

    def on_left(self, member: Member, how: Departure, now: float) -> None:
        if member in self.followed:
            for lease in list(member.leases.values())[: member.cores]:
                self._lanes.add(member, self._span(lease, now, cut="lost"))
            for lease in member.leases.values():
                self._reported.pop(lease, None)
            self._lanes.unfollow(member)
        self.machines.leave(member, how, now)

    def on_report(
        self, member: Member, lease: Lease | None, report: Report, seconds: float, now: float
    ) -> None:
        if seconds:
            self.machines.of[member].task_seconds += seconds
        if lease is not None and member in self.followed:
            ran, tasks = self._reported.get(lease, (0.0, 0))
            self._reported[lease] = ran + seconds, tasks + len(report.ids)
            if report.final:
                if ran + seconds:
                    self._lanes.add(member, self._span(lease, now))
                elif lease in list(member.leases.values())[: member.cores]:  # It had a core.
                    self._lanes.add(member, self._span(lease, now, cut="lost"))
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
        scheduler, tally = self._scheduler, self._scheduler.tally
        scheduler.account(now)
        workers = self._survey()
        shown = list(figures.items())[:MAX_FIGURES]
        sample: dict[str, Any] = {
            "seconds": tally.wall_seconds,
            "sites": {
                site: sum(states.values()) - states["joining"] for site, states in workers.items()
            },
            "idle": scheduler.pool.idle_cores,
            "waiting": scheduler.frontier.waiting,
            "running": len(scheduler.leases.holder),
            # These three only grow, so thinning loses none of what they count.
            "done": tally.tasks_completed,
            "evicted": tally.workers_evicted,
            "lost": tally.workers_lost,
            "slice_seconds": round(scheduler.grain.slice_seconds, 6),
            "task_seconds": scheduler.grain.task_seconds,
            "master_load": round(master_load, 3),
            "figures": {label(name, 40): plain_figure(value) for name, value in shown},
        }
        self._keep(sample, last)
        stats = dataclasses.asdict(tally) | tally.derived()
        stats["tasks_failed"] += len(scheduler.given_up)
        first = self._recent[0]
        seconds = sample["seconds"] - first["seconds"]
        return {
            "stats": stats,
            "workers": workers,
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
            (member, self._span(lease, now, cut="lost" if last else "running"))
            for member in self.followed
            for lease in list(member.leases.values())[: member.cores]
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
        if (
            last
            or not samples
            or sample["seconds"] >= samples[-1]["seconds"] + self._sample_seconds
        ):
            samples.append(sample)
        if len(samples) > MAX_SAMPLES:
            self._samples = [*samples[:-1:2], samples[-1]]
            self._sample_seconds = sample["seconds"] / len(self._samples)

    def _survey(self) -> dict[str, dict[str, int]]:
        """Cores by site and state."""
        sites: dict[str, dict[str, int]] = {}
        roster, machines = self._scheduler.roster, self.machines
        quiet_mark = roster.quiet_mark()
        for member in roster.members.values():
            machine = machines.of.get(member)
            site = machine.site if machine else machines.site_of(member)
            states = sites.get(site) or sites.setdefault(site, dict.fromkeys(WORKER_STATES, 0))
            if machine is None:
                states["joining"] += member.cores
            elif member.silent_at < quiet_mark:
                states["silent"] += member.cores
            elif member.leaving:
                states["leaving"] += member.cores
            else:
                busy = min(len(member.leases), member.cores)
                states["busy"] += busy
                states["idle"] += member.cores - busy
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
        return Span(start, end, waited, ran, lost, tasks, 1, self.machines.of[lease.member].host)
