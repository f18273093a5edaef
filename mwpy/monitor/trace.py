"""A run's timeline in the Trace Event format, which Perfetto opens."""

from collections.abc import Iterator
from typing import Any

from mwpy.monitor.record import Record
from mwpy.monitor.text import as_number, counted

_MASTER, _WORKERS = 1, 2


def trace_of(record: Record) -> dict[str, Any]:
    return {"displayTimeUnit": "ms", "traceEvents": [*_of_master(record), *_of_workers(record)]}


def _microseconds(seconds: float) -> int:
    return round(seconds * 1e6)


def _of_master(record: Record) -> Iterator[dict[str, Any]]:
    yield {"ph": "M", "name": "process_name", "pid": _MASTER, "args": {"name": "master"}}
    for start in record.restarts:
        name, when = f"resumed, having {start['after']}", _microseconds(start["seconds"])
        yield {"ph": "i", "s": "g", "name": name, "pid": _MASTER, "tid": _MASTER, "ts": when}
    sites = dict.fromkeys((site for each in record.samples for site in each["sites"]), 0)
    for sample in record.samples:
        figures = {name: as_number(value) for name, value in sample["figures"].items()}
        counters = {
            "workers": sites | sample["sites"],
            "tasks": {name: sample[name] for name in ("waiting", "running", "done")},
            "master": {"load": sample["master_load"]},
            "app": {name: value for name, value in figures.items() if value is not None},
        }
        when = _microseconds(sample["seconds"])
        for name, values in counters.items():
            if values:
                yield {"ph": "C", "name": name, "pid": _MASTER, "ts": when, "args": values}


def _of_workers(record: Record) -> Iterator[dict[str, Any]]:
    yield {"ph": "M", "name": "process_name", "pid": _WORKERS, "args": {"name": "workers"}}
    for number, lane in enumerate(record.lanes, 1):
        track = {"pid": _WORKERS, "tid": _WORKERS + number}
        yield track | {"ph": "M", "name": "thread_name", "args": {"name": f"core {number}"}}
        free_at = 0  # Slices on a track must not overlap.
        for span in lane:
            start, end = _microseconds(span.start), _microseconds(span.end)
            name = "lost" if span.lost > span.ran else counted(span.tasks or 1, "task")
            sent = start - _microseconds(span.waited) if span.batches == 1 else start
            for title, begins, ends in ("waiting", sent, start), (name, start, end):
                if (begins := max(begins, free_at)) < ends:
                    details = {"ts": begins, "dur": ends - begins, "args": span._asdict()}
                    yield track | {"ph": "X", "name": title} | details
                    free_at = ends
