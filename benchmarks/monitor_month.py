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

from mwpy.core.messages import Output, Report
from mwpy.core.policy import Policy
from mwpy.core.pool import Lease, Member
from mwpy.core.scheduler import Saved, Scheduler
from mwpy.monitor.journal import Journal
from mwpy.store.run_directory import RunDirectory

DAY = 86400
STEPS = 2100  # Enough for the samples to be thinned.
TASK_SECONDS = 600
LIFETIME_SECONDS = 4 * DAY
SITES = {f"site-{letter}": 1 / rank for rank, letter in enumerate("abcdefghijkl", 1)}


class MadeUpPool:
    def __init__(self, scheduler, journal, hosts):
        self.scheduler, self.journal, self.rng = scheduler, journal, random.Random(1)
        self.sites = self.rng.choices(list(SITES), list(SITES.values()), k=hosts)
        self.members, self.born = [], 0

    def join(self, now):
        self.born += 1
        number = self.rng.randrange(len(self.sites))
        site = self.sites[number]
        attributes = {"site": site, "host": f"node{number}.{site}.example"}
        member = Member(f"w{self.born}", 1, attributes, b"", None, 0, math.inf)
        member.leases[0] = Lease(0, member, set(), now)
        self.scheduler.roster.members[member.id] = member
        self.scheduler.pool.admit(member)
        self.scheduler.tally.workers_seen += 1
        self.journal.on_joined(member, now)
        self.members.append(member)

    def leave(self, now):
        members, tally = self.members, self.scheduler.tally
        index, lost = self.rng.randrange(len(members)), self.rng.random() < 0.2
        members[index], members[-1] = members[-1], members[index]
        member = members.pop()
        unreported = member.leases[0].started_at + TASK_SECONDS < now
        if unreported:  # It was not followed, so one report stands for all.
            self.report(member, now)
        self.journal.on_left(member, "lost" if lost else "evicted", now)
        self.journal.on_output(member, Output(0, ["leaving"] * (index % 20 == 0), 0), now)
        del self.scheduler.roster.members[member.id]
        self.scheduler.pool.dismiss(member)
        tally.workers_lost += lost
        tally.workers_evicted += not lost

    def report(self, member, now):
        lease = member.leases[0]
        seconds = 0.97 * (now - lease.started_at)
        report = Report(0, [0], [b""], seconds, seconds, True)
        self.journal.on_report(member, lease, report, seconds, now)
        lease.started_at = now

    def step(self, now, seconds, target):
        scheduler, tally = self.scheduler, self.scheduler.tally
        scheduler.account(now)
        for member in self.journal.followed:
            while (end := member.leases[0].started_at + TASK_SECONDS) <= now:
                self.report(member, end)
        work = 0.97 * seconds * len(self.members)
        tally.tasks_completed += round(work / TASK_SECONDS)
        tally.worker_task_seconds += work
        tally.worker_cpu_seconds = tally.normalized_cpu_seconds = tally.worker_task_seconds
        scheduler.grain.on_tasks_timed(1, TASK_SECONDS)
        churn = round(len(self.members) * seconds / LIFETIME_SECONDS)
        for _ in range(max(churn, len(self.members) - target)):
            self.leave(now)
        while len(self.members) < target:
            self.join(now)
        tally.workers_max = max(tally.workers_max, len(self.members))


def record(directory, workers, days):
    description = {"app": {"name": "MadeUp"}, "argv": [], "cwd": ".", "options": {}}
    database = directory.create(description)
    scheduler = Scheduler(Policy(), database, 1, Saved(), 0.0)
    journal = Journal(directory.monitor_folder, scheduler, 0.0, {})
    pool = MadeUpPool(scheduler, journal, workers)
    for step in range(STEPS + 1):
        share, now = step / STEPS, step / STEPS * days * DAY
        daily = 0.92 + 0.08 * math.cos(2 * math.pi * now / DAY)
        pool.step(now, days * DAY / STEPS, round(workers * daily * min(30 * share, 1)))
        figures = {"nodes": 10**6 * scheduler.tally.tasks_completed, "done": f"{share**1.3:.2%}"}
        figures |= {"best": 6300 - 12 * int(14 * share**0.3), "bound": 5400 + 700 * share**0.5}
        status = journal.observe(now, 0.3 * daily, figures)
    for member in pool.members:
        pool.report(member, now)
    started = time.process_time()
    journal.save_history(now, {})
    journal.save_status(status | {"state": "stopped", "time": time.time()})
    journal.close()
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
