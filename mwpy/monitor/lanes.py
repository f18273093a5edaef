"""The timeline: what some of the cores did, in a bounded number of spans.

A lane follows one core until its worker leaves, and then one of the next worker to join. A span is
one batch of tasks, until there are too many; then the spans that begin close together are merged.
"""

from typing import Any, NamedTuple

from mwpy.scheduler import WorkerRecord

MAX_LANES = 48
MAX_SPANS = 24_000


class Span(NamedTuple):
    start: float  # When it began to run.
    end: float
    waited: float  # Seconds from leaving the master to `start`: in transit, or behind a batch.
    ran: float
    lost: float  # Seconds of work that went with its worker, crashed or was cancelled.
    tasks: int
    batches: int
    host: str  # Empty if several took turns.

    def merged(self, later: "Span") -> "Span":
        return Span(
            self.start,
            later.end,
            round(self.waited + later.waited, 6),
            round(self.ran + later.ran, 6),
            round(self.lost + later.lost, 6),
            self.tasks + later.tasks,
            self.batches + later.batches,
            self.host if self.host == later.host else "",
        )


class Lanes:
    """The spans of up to `MAX_LANES` cores. Those of one lane are in order and do not overlap."""

    def __init__(self, saved: dict[str, Any], until: float) -> None:
        self.followed: dict[WorkerRecord, list[int]] = {}
        self._resolution: float = saved.get("resolution", 0.0)
        self._lanes = [
            [Span(*span) for span in lane if span[1] <= until] for lane in saved.get("lanes", ())
        ]
        self._lanes += [[] for _ in range(MAX_LANES - len(self._lanes))]
        self._free = list(range(MAX_LANES))
        self._count = sum(map(len, self._lanes))

    def follow(self, worker: WorkerRecord) -> None:
        if self._free:
            self.followed[worker] = self._free[: worker.cores]
            del self._free[: worker.cores]

    def unfollow(self, worker: WorkerRecord) -> None:
        if worker in self.followed:
            self._free = sorted(self._free + self.followed.pop(worker))

    def add(self, worker: WorkerRecord, span: Span) -> None:
        self._count += self._place(self._lanes, worker, span)
        if self._count > MAX_SPANS:
            used = sum(map(bool, self._lanes))
            self._resolution = max(2 * self._resolution, 2 * used * span.end / MAX_SPANS)
            lanes, self._lanes = self._lanes, [[] for _ in self._lanes]
            self._count = sum(
                self._append(thinned, each)
                for lane, thinned in zip(lanes, self._lanes, strict=True)
                for each in lane
            )

    def save(self, unfinished: list[tuple[WorkerRecord, Span]]) -> dict[str, Any]:
        lanes = [lane.copy() for lane in self._lanes]
        for worker, span in unfinished:
            self._place(lanes, worker, span)
        return {"resolution": self._resolution, "lanes": lanes}

    def _place(self, lanes: list[list[Span]], worker: WorkerRecord, span: Span) -> bool:
        """Workers do not say which core ran a batch, so it goes where it fits best."""
        own = [lanes[index] for index in self.followed[worker]]
        ends = [lane[-1].end if lane else 0.0 for lane in own]
        latest = span.start + (span.end - span.start) / 4  # Reports take unequal times to arrive.
        fitting = [end for end in ends if end <= latest]
        if not fitting and len(own) < worker.cores:
            return False  # It ran on a core that no lane follows.
        end = max(fitting) if fitting else min(ends)
        if end > span.start:
            span = span._replace(start=min(end, span.end))
        return self._append(own[ends.index(end)], span)

    def _append(self, lane: list[Span], span: Span) -> bool:
        """Returns whether the lane has grown."""
        width = self._resolution
        if width and lane and lane[-1].start // width == span.start // width:
            lane[-1] = lane[-1].merged(span)
            return False
        lane.append(span)
        return True
