"""Ten million waiting tasks under a memory limit: the master's peak memory, disk, and order.

    python benchmarks/waiting_tasks.py [--tasks N] [--memory-limit SIZE]

The tasks have random keys. With one worker they must come back in order, each once. The first
half of the run ends in a stop, so the second also shows what a resume costs.
"""

import argparse
import dataclasses
import random
import resource
import tempfile
import time
from collections.abc import Iterator

import mwpy


@dataclasses.dataclass
class Keyed(mwpy.DataTask):
    key: float


class Idler(mwpy.Worker):
    def unpack_worker_init_data(self, data: None) -> None:
        pass

    def execute_task(self, task: Keyed) -> None:
        pass


class Sorter(mwpy.Master):
    task_class, worker_class = Keyed, Idler

    def get_userinfo(self, argv: list[str]) -> None:
        self.tasks, self.done, self.highest, self.most_late = int(argv[0]), 0, 0.0, 0.0

    def setup_initial_tasks(self) -> Iterator[Keyed]:
        rng = random.Random(1)
        return (Keyed(rng.random()) for _ in range(self.tasks))

    def pack_worker_init_data(self) -> None:
        return None

    def task_key(self, task: Keyed) -> float:
        return task.key

    def act_on_completed_task(self, task: Keyed) -> None:
        self.done += 1
        self.highest = max(self.highest, task.key)
        self.most_late = max(self.most_late, self.highest - task.key)
        if self.done == self.tasks // 2:
            (self.run_dir / "stop").touch()

    def result(self) -> tuple[int, int]:
        return self.done, round(self.most_late * self.tasks)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tasks", type=int, default=10_000_000)
    parser.add_argument("--memory-limit", default="500M")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        options = {"workers": 1, "memory_limit": given.memory_limit, "progress": False}
        started = time.monotonic()
        half = mwpy.run(Sorter, [given.tasks], run_dir=folder, **options)
        stopped = time.monotonic()
        disk_bytes = (half.run_dir / "checkpoint.sqlite").stat().st_size
        done, late = mwpy.resume(folder, progress=False).result
    assert (half.status, done) == ("stopped", given.tasks)
    print(f"tasks: {done:,}, none more than {late:,} places out of key order")
    print(f"set-up and first half: {stopped - started:.0f} s")
    print(f"resume and second half: {time.monotonic() - stopped:.0f} s")
    print(f"master's peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MiB")
    print(f"checkpoint file: {disk_bytes >> 20} MiB")


if __name__ == "__main__":
    main()
