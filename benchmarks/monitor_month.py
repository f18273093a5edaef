"""The size of a month's history with 20,000 workers, and the time to draw it.

The real recorder gets the events of a made-up pool: the scheduler itself would need days for that
many heartbeats. Every worker's coming and going is recorded, and every task of those followed.

    python benchmarks/monitor_month.py DIR [--workers N] [--days N]
"""

import argparse
import math
import random
import resource
import subprocess
import sys
import time

from mwpy.monitor.file_recorder import FileRecorder
from mwpy.protocol.messages import Output, Report
from mwpy.scheduler import Lease, Policy, Scheduler, Snapshot, Survey, WorkerRecord
from mwpy.store.run_directory import RunDirectory

DAY = 86400
STEPS = 2100  # Enough for the samples to be thinned.
TASK_SECONDS = 600
LIFETIME_SECONDS = 4 * DAY
SITES = {f"site-{letter}": 1 / rank for rank, letter in enumerate("abcdefghijkl", 1)}


class MadeUpScheduler(Scheduler):
    """It answers the recorder's questions about a pool in which every worker is busy."""

    def __init__(self, store):
        super().__init__(Policy(), store, 1, Snapshot(), 0.0)
        self.workers = []

    def pool_size(self):
        return len(self.workers)

    def survey(self):
        cores = [(worker, "busy", 1) for worker in self.workers]
        return Survey(cores, 0, len(cores), TASK_SECONDS, TASK_SECONDS)


class MadeUpPool:
    def __init__(self, scheduler, recorder, hosts):
        self.scheduler, self.recorder, self.rng = scheduler, recorder, random.Random(1)
        self.sites = self.rng.choices(list(SITES), list(SITES.values()), k=hosts)
        self.workers, self.born = scheduler.workers, 0

    def join(self, now):
        self.born += 1
        number = self.rng.randrange(len(self.sites))
        site = self.sites[number]
        attributes = {"site": site, "host": f"node{number}.{site}.example"}
        worker = WorkerRecord(f"w{self.born}", 1, attributes, b"", None, 0, math.inf)
        worker.leases[0] = Lease(0, worker, set(), now)
        self.scheduler.stats.workers_seen += 1
        self.recorder.on_joined(worker, now)
        self.workers.append(worker)

    def leave(self, now):
        workers, stats = self.workers, self.scheduler.stats
        index, lost = self.rng.randrange(len(workers)), self.rng.random() < 0.2
        workers[index], workers[-1] = workers[-1], workers[index]
        worker = workers.pop()
        unreported = worker.leases[0].started_at + TASK_SECONDS < now
        if unreported:  # It was not followed, so one report stands for all.
            self.report(worker, now)
        self.recorder.on_left(worker, "lost" if lost else "evicted", now)
        self.recorder.on_output(worker, Output(0, ["leaving"] * (index % 20 == 0), 0), now)
        stats.workers_lost += lost
        stats.workers_evicted += not lost

    def report(self, worker, now):
        lease = worker.leases[0]
        seconds = 0.97 * (now - lease.started_at)
        report = Report(0, [0], [b""], seconds, seconds, True)
        self.recorder.on_report(worker, lease, report, seconds, now)
        lease.started_at = now

    def step(self, now, seconds, target):
        scheduler, stats = self.scheduler, self.scheduler.stats
        scheduler.account(now)
        for worker in self.recorder.followed:
            while (end := worker.leases[0].started_at + TASK_SECONDS) <= now:
                self.report(worker, end)
        work = 0.97 * seconds * len(self.workers)
        stats.tasks_completed += round(work / TASK_SECONDS)
        stats.worker_task_seconds += work
        stats.worker_cpu_seconds = stats.normalized_cpu_seconds = stats.worker_task_seconds
        churn = round(len(self.workers) * seconds / LIFETIME_SECONDS)
        for _ in range(max(churn, len(self.workers) - target)):
            self.leave(now)
        while len(self.workers) < target:
            self.join(now)
        stats.workers_max = max(stats.workers_max, len(self.workers))


def record(directory, workers, days):
    description = {"app": {"name": "MadeUp"}, "argv": [], "cwd": ".", "options": {}}
    database = directory.create(description)
    scheduler = MadeUpScheduler(database)
    recorder = FileRecorder(directory.monitor_folder, scheduler, 0.0, {})
    pool = MadeUpPool(scheduler, recorder, workers)
    for step in range(STEPS + 1):
        share, now = step / STEPS, step / STEPS * days * DAY
        daily = 0.92 + 0.08 * math.cos(2 * math.pi * now / DAY)
        pool.step(now, days * DAY / STEPS, round(workers * daily * min(30 * share, 1)))
        figures = {"nodes": 10**6 * scheduler.stats.tasks_completed, "done": f"{share**1.3:.2%}"}
        figures |= {"best": 6300 - 12 * int(14 * share**0.3), "bound": 5400 + 700 * share**0.5}
        status = recorder.observe(now, 0.3 * daily, figures)
    for worker in pool.workers:
        pool.report(worker, now)
    started = time.process_time()
    recorder.save_history(now, {})
    recorder.save_status(status | {"state": "stopped", "time": time.time()})
    recorder.close()
    print(f"{pool.born:,} workers came; a save took {time.process_time() - started:.2f} s of CPU")
    database.close()
    directory.release()


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("run_dir", metavar="DIR")
    parser.add_argument("--workers", type=int, default=20_000)
    parser.add_argument("--days", type=float, default=30)
    given = parser.parse_args()
    directory = RunDirectory(given.run_dir)
    record(directory, given.workers, given.days)
    started = time.monotonic()
    subprocess.run([sys.executable, "-m", "mwpy", "report", directory.path], check=True)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu_seconds = usage.ru_utime + usage.ru_stime
    print(f"drawn in {time.monotonic() - started:.1f} s, with {cpu_seconds:.1f} s of CPU")
    for file in [*sorted(directory.monitor_folder.iterdir()), directory.path / "report.html"]:
        print(f"{file.name:<16}{file.stat().st_size / 1e6:6.2f} MB")


if __name__ == "__main__":
    main()
