"""A run's status for a terminal. All text goes in as `Text`, so none of it is read as markup."""

import shlex
import time
from collections.abc import Iterator, Mapping
from typing import Any

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from mwpy.common.printing import printable
from mwpy.monitor.text import counted, format_duration, format_figure, format_rate, label
from mwpy.scheduler import WORKER_STATES

_COLORS = {"live": "cyan", "finished": "green", "stopped": "yellow"}
_SITES_SHOWN = 6
_FAILURES_SHOWN = 5

Status = Mapping[str, Any]


def glance(status: Status) -> Group:
    """What fits in a few lines, as under a running master."""
    rows = Table.grid(padding=(0, 2))
    rows.add_column(style="dim", min_width=8, no_wrap=True)
    rows.add_column(overflow="fold")
    for name, content in _rows(status):
        rows.add_row(name, content)
    return Group(_heading(status), rows)


def in_full(status: Status, *, tracebacks: bool = True) -> Group:
    """The glance, and all that has gone wrong."""
    parts: list[RenderableType] = [glance(status)]

    def section(title: str, style: str, texts: list[str]) -> None:
        if texts:
            parts.extend([Text(), Text(title, style)])
            parts.extend(
                Padding(Text(printable(text).rstrip()), (0, 0, 0, 2), expand=False)
                for text in texts
            )

    section("Error", "bold red", [status["error"]] if status["error"] else [])
    failures, failed = status["failures"][:_FAILURES_SHOWN], status["stats"]["tasks_failed"]
    title = "Failed tasks" + (f" ({len(failures)} of {failed:,})" if failed > len(failures) else "")
    texts = [
        f"{each['task']}: {each['message']}\n{each['traceback'] if tracebacks else ''}"
        for each in failures
    ]
    section(title, "bold red", texts)
    texts = [
        f"at {format_duration(each['seconds'])}: {each['text']}"
        + (f" ({each['times']:,} times)" if each["times"] > 1 else "")
        for each in status["remarks"]
    ]
    section("Recent trouble", "bold yellow", texts)
    if status["resumable"]:
        command = printable(f"go on with: mwpy resume {shlex.quote(status['run_dir'])}")
        parts += [Text(), Text(command, overflow="ignore", no_wrap=True)]
    return Group(*parts)


def _heading(status: Status) -> Text:
    state, seconds = status["state"], status["stats"]["wall_seconds"]
    reason = label(status.get("reason", "")).replace("_", " ") if state == "stopped" else ""
    return Text.assemble(
        (label(" ".join([status["app"], *status["arguments"]]), 60), "bold"),
        "  ",
        (label(state), f"bold {_COLORS.get(state, 'red')}"),
        f" ({reason})" if reason else "",
        f" {'for' if state == 'live' else 'after'} {format_duration(seconds)}",
    )


def _listing(*pairs: tuple[str, str]) -> Text:
    """Each pair is a pattern, and the value that stands out in it."""
    items = []
    for pattern, value in pairs:
        before, _, after = pattern.rpartition("{}")
        items.append(Text.assemble(printable(before), (printable(value), "bold"), after))
    return Text(", ").join(items)


def _rows(status: Status) -> Iterator[tuple[str, RenderableType]]:
    stats, live = status["stats"], status["state"] == "live"
    if status.get("answer"):
        yield "answer", Text(printable(status["answer"]), "bold")
    elif figures := _figures(status):
        yield "progress", figures
    if status["share_done"] is not None and status["state"] != "finished":
        yield "done", _share(status["share_done"], status["seconds_left"])
    counts = {
        "waiting": status["tasks_waiting"] if status["state"] != "finished" else None,
        "running": status["tasks_running"] if live else None,
        "done": stats["tasks_completed"],
        "run again": stats["tasks_rescheduled"] or None,
        "failed": stats["tasks_failed"] or None,
    }
    tasks = [(f"{{}} {name}", f"{count:,}") for name, count in counts.items() if count is not None]
    if live and status["tasks_a_second"] is not None:
        tasks.append(("{} a second", format_rate(status["tasks_a_second"])))
    yield "tasks", _listing(*tasks)
    workers = [("{} on average", format_rate(stats["workers_average"]))]
    for name, what in ("max", "at most"), ("evicted", "evicted"), ("lost", "lost"):
        workers.append((f"{{}} {what}", f"{stats[f'workers_{name}']:,}"))
    yield "workers", _listing(*workers)
    if status["workers"]:
        yield "", _sites(status["workers"])
    for each in status.get("set_aside", [])[:_FAILURES_SHOWN]:  # Earlier releases wrote none.
        yield "set aside", Text(printable(f"{each['worker']}: {each['reason']}"), "yellow")
    up_time, utilization = format_duration(stats["worker_up_seconds"]), stats["utilization"]
    yield "cost", _listing(("{} of worker time", up_time), ("{} utilization", f"{utilization:.0%}"))
    master = [("{} busy", f"{status['master_load']:.0%}")] if live and status["time"] else []
    if status["checkpoint_time"] is not None and status["state"] != "finished":
        age = max(time.time() - status["checkpoint_time"], 0.0)
        master.append(("checkpoint {} ago", format_duration(age)))
    if stats["restarts"]:
        master.append(("{}", counted(stats["restarts"], "restart")))
    if master:
        yield "master", _listing(*master)
    for hint in status["hints"]:
        yield "hint", Text(printable(hint), "yellow")


def _figures(status: Status) -> Text:
    figures = {name: format_figure(value) for name, value in status["figures"].items()}
    if status["share_done"] is not None:
        del figures["done"]
    if status["gap"] is not None:
        figures.setdefault("gap", f"{100 * status['gap']:.3g}%")
    return _listing(*((f"{name} {{}}", value) for name, value in figures.items()))


def _share(share: float, seconds_left: float | None) -> Table:
    words = [("{}", f"{100 * share:.3g}%")]
    if seconds_left is not None:
        words.append(("about {} left", format_duration(seconds_left)))
    line = Table.grid(padding=(0, 1))
    line.add_row(ProgressBar(1.0, share, width=30, complete_style="cyan"), _listing(*words))
    return line


def _sites(workers: Mapping[str, Mapping[str, int]]) -> Table:
    sites = sorted(workers.items(), key=lambda item: (-sum(item[1].values()), item[0]))
    if len(sites) > _SITES_SHOWN:
        rest = [states for _, states in sites[_SITES_SHOWN - 1 :]]
        summed = {state: sum(each[state] for each in rest) for state in WORKER_STATES}
        sites[_SITES_SHOWN - 1 :] = [(f"{len(rest)} more", summed)]
    table = Table(box=None, pad_edge=False, header_style="dim")
    table.add_column("site", no_wrap=True, max_width=24)
    for state in WORKER_STATES:
        table.add_column(state, justify="right")
    for site, states in sites:
        counts = (states[state] for state in WORKER_STATES)
        table.add_row(Text(label(site)), *(Text(f"{n:,}", "" if n else "dim") for n in counts))
    return table
