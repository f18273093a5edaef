"""A run's statistics, which add up across restarts."""

import dataclasses
from dataclasses import dataclass
from typing import Any


@dataclass(slots=True)
class RunStats:
    """The counts and times of a whole run. Workers are counted in cores."""

    wall_seconds: float = 0.0
    tasks_completed: int = 0
    tasks_rescheduled: int = 0
    tasks_duplicated: int = 0
    tasks_deleted: int = 0
    tasks_failed: int = 0
    workers_seen: int = 0
    workers_max: int = 0
    workers_lost: int = 0
    workers_evicted: int = 0
    worker_up_seconds: float = 0.0
    worker_suspended_seconds: float = 0.0
    worker_task_seconds: float = 0.0
    worker_cpu_seconds: float = 0.0
    normalized_cpu_seconds: float = 0.0
    restarts: int = 0

    def figures(self) -> dict[str, Any]:
        """The counts, with the averages that follow from them."""
        awake_seconds = self.worker_up_seconds - self.worker_suspended_seconds
        return dataclasses.asdict(self) | {
            "workers_average": _ratio(self.worker_up_seconds, self.wall_seconds),
            "utilization": _ratio(self.worker_task_seconds, awake_seconds),
            "pool_performance": _ratio(self.normalized_cpu_seconds, self.wall_seconds),
        }


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole > 0 else 0.0
