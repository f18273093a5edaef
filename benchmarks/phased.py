"""mwpy's side of peers.py: it runs each phase's tasks, waits for all, and notes the time."""

import json
import time

from peers import WORKERS, work

import mwpy


class Call(mwpy.Task):
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds

    def pack_work(self) -> float:
        return self.seconds

    def unpack_work(self, data: float) -> None:
        self.seconds = data

    def pack_result(self) -> None:
        return self.value

    def unpack_result(self, data: None) -> None:
        self.value = data


class Caller(mwpy.Worker):
    def unpack_worker_init_data(self, data: None) -> None:
        pass

    def execute_task(self, task: Call) -> None:
        task.value = work(task.seconds)


class Phased(mwpy.Master):
    task_class, worker_class = Call, Caller

    def get_userinfo(self, argv: list[str]) -> None:
        self.phases, self.durations = json.loads(argv[0]), []
        self.started, self.awaited = 0.0, 0

    def setup_initial_tasks(self) -> list[Call]:
        return []

    def pack_worker_init_data(self) -> None:
        return None

    def act_on_completed_task(self, task: Call) -> None:
        self.awaited -= 1

    def act_on_idle(self) -> None:
        assert self.awaited == 0
        if self.started and self.pool_size == WORKERS:
            self.durations.append(time.perf_counter() - self.started)
        if len(self.durations) < len(self.phases):
            _, seconds, self.awaited = self.phases[len(self.durations)]
            self.started = time.perf_counter()
            for _ in range(self.awaited):
                self.add_task(Call(seconds))

    def result(self) -> list[float]:
        return self.durations
