"""The report: one HTML page that has no script and fetches nothing."""

import html
import shlex
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from mwpy.common.printing import printable
from mwpy.monitor.charts import Chart, charts_of
from mwpy.monitor.machines import Machine
from mwpy.monitor.record import Record
from mwpy.monitor.text import format_duration, format_figure, format_rate, label

_MACHINES_SHOWN = 200
_STARTS_SHOWN = 50
_TIMES = {
    "wall": "Wall time",
    "worker_up": "Worker time",
    "worker_suspended": "Time suspended",
    "worker_task": "Time in tasks",
    "worker_cpu": "CPU time",
    "normalized_cpu": "Normalized CPU time",
}
_HEAD = """<!DOCTYPE html>
<html lang="en"><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1d232a; background: #fff;
  max-width: 1100px; margin: 1.6em auto; padding: 0 1.2em; overflow-wrap: anywhere }
h1 { font-size: 1.45em; margin: 0 } h2 { font-size: 1.15em; margin: 1.8em 0 .5em }
.lead { font-size: 1.1em; margin: .4em 0 1em } small, th, dt { color: #59616b; font-weight: 400 }
.state { padding: .1em .6em; margin-right: .6em; border-radius: 1em; color: #fff;
  background: #c8452f }
.finished { background: #2c7d60 } .live { background: #2a6fb0 } .stopped { background: #9a6712 }
.hint { background: #fdf4e3; padding: .5em .9em; border-radius: 6px }
dl { display: flex; flex-wrap: wrap; gap: .6em; margin: 0 0 1.4em }
dl div { flex: 1 0 7.5em; background: #f3f5f7; border-radius: 6px; padding: .5em .8em }
dt { font-size: .82em } dd { margin: 0; font-size: 1.25em; font-weight: 600 }
.grid { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(400px, 100%), 1fr));
  gap: 1em 2em; align-items: start }
figure { margin: 0 } .wide { grid-column: 1 / -1 } img { width: 100%; display: block }
figcaption small { margin-left: .7em } .scroll { overflow-x: auto }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: .25em .8em .25em 0; border-bottom: 1px solid #e7eaee;
  vertical-align: top }
td:first-child { min-width: 7em } .numbers :is(td, th):not(:first-child) { text-align: right }
pre { background: #f3f5f7; padding: .7em; border-radius: 6px; white-space: pre-wrap;
  font-size: .85em }
details { margin: .6em 0 } summary { cursor: pointer }
</style>
"""


class _Html(str):
    """Markup. Any other value is escaped as it goes into a tag."""


def _escape(value: object) -> str:
    return value if isinstance(value, _Html) else html.escape(printable(str(value)))


def _tag(name: str, *children: object, **attributes: str) -> _Html:
    opening = "".join(f' {key.rstrip("_")}="{_escape(text)}"' for key, text in attributes.items())
    closing = "" if name == "img" else f"</{name}>"
    return _Html(f"<{name}{opening}>{''.join(map(_escape, children))}{closing}")


def _table(heads: Sequence[str], rows: Iterable[Sequence[object]], kind: str = "") -> _Html:
    lines = [_tag("tr", *(_tag("th", head) for head in heads))] if heads else []
    lines += [_tag("tr", *(_tag("td", format_figure(cell)) for cell in row)) for row in rows]
    return _tag("div", _tag("table", *lines, class_=kind), class_="scroll")


def _date(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(seconds))


def page_of(record: Record) -> str:
    title = _tag("title", f"{record.status['app']}: mwpy report")
    sections = _top, _charts, _statistics, _trouble, _machines, _provenance
    return _HEAD + "\n".join([title, *(part for section in sections for part in section(record))])


def _top(record: Record) -> Iterator[_Html]:
    status, stats = record.status, record.status["stats"]
    figures = ", ".join(f"{name} {format_figure(v)}" for name, v in status["figures"].items())
    yield _tag("h1", label(shlex.join([status["app"], *status["arguments"]]), 120))
    state = _tag("span", status["state"], class_=f"state {status['state']}")
    yield _tag("p", state, status["answer"] or figures, class_="lead")
    tiles = {
        "wall time": format_duration(stats["wall_seconds"]),
        "worker time": format_duration(stats["worker_up_seconds"]),
        "average workers": format_rate(stats["workers_average"]),
        "peak workers": f"{stats['workers_max']:,}",
        "utilization": f"{stats['utilization']:.1%}",
        "evicted or lost": f"{stats['workers_evicted'] + stats['workers_lost']:,}",
    }
    yield _tag("dl", *(_tag("div", _tag("dt", name), _tag("dd", v)) for name, v in tiles.items()))
    yield from (_tag("p", hint, class_="hint") for hint in status["hints"])


def _charts(record: Record) -> Iterator[_Html]:
    charts = charts_of(record)
    if not charts:
        yield _tag("p", "The run's directory has no history to draw.")
    charts += [
        Chart(title, "", address, wide=False)
        for title, address in record.pictures.items()
        if address.startswith("data:image/")
    ]
    figures = (
        _tag(
            "figure",
            _tag("figcaption", _tag("b", chart.title), _tag("small", chart.caption)),
            _tag("img", src=chart.address, alt=chart.title),
            class_="wide" * chart.wide,
        )
        for chart in charts
    )
    yield _tag("div", *figures, class_="grid")


def _statistics(record: Record) -> Iterator[_Html]:
    stats = record.status["stats"]
    times = [(title, format_duration(stats[f"{name}_seconds"])) for name, title in _TIMES.items()]
    rates = [
        ("Utilization", f"{stats['utilization']:.1%}"),
        ("Average workers", format_rate(stats["workers_average"])),
        ("Peak workers", stats["workers_max"]),
        ("Pool performance", format_rate(stats["pool_performance"])),
    ]
    counts = [
        (name.replace("_", " ").capitalize(), value)
        for name, value in stats.items()
        if isinstance(value, int) and name != "workers_max"
    ]
    if "nodes" in record.status["figures"]:
        counts.insert(0, ("Nodes", record.status["figures"]["nodes"]))
    yield _tag("h2", "Statistics")
    tables = _table([], times + rates, "numbers"), _table([], counts, "numbers")
    yield _tag("div", *tables, class_="grid")


def _trouble(record: Record) -> Iterator[_Html]:
    status = record.status
    if status["error"]:
        yield from (_tag("h2", "Error"), _tag("pre", status["error"]))
    if failures := status["failures"]:
        yield _tag("h2", f"Failed tasks ({len(failures)} of {status['stats']['tasks_failed']:,})")
    for failure in failures:
        summary = _tag("summary", f"{failure['task']}: {failure['message']}")
        yield _tag("details", summary, _tag("pre", failure["traceback"] or "No traceback."))
    if record.remarks:
        yield _tag("h2", "Trouble")
    for remark in record.remarks:
        times = f" ({remark['times']:,} times)" if remark["times"] > 1 else ""
        yield _tag("pre", f"at {format_duration(remark['seconds'])}{times}: {remark['text']}")


def _usage(machines: Sequence[Machine]) -> list[Any]:
    up_seconds = sum(machine.up_seconds for machine in machines)
    task_seconds = sum(machine.task_seconds for machine in machines)
    counts = [sum(getattr(m, name) for m in machines) for name in ("joined", "evicted", "lost")]
    return [*counts, format_duration(up_seconds), f"{task_seconds / max(up_seconds, 1e-9):.0%}"]


def _machines(record: Record) -> Iterator[_Html]:
    machines = sorted(record.machines, key=lambda machine: -machine.up_seconds)
    if not machines:
        return
    sites: dict[str, list[Machine]] = {}
    for machine in machines:
        sites.setdefault(machine.site, []).append(machine)
    heads = "Joins", "Evicted", "Lost", "Worker time", "In tasks"
    yield _tag("h2", "Machines")
    rows = ([site, len(own), *_usage(own)] for site, own in sites.items())
    yield _table(["Site", "Machines", *heads], rows, "numbers")
    shown = machines[:_MACHINES_SHOWN]
    which = f"The {len(shown)} most used of {len(machines):,}"
    rows = ([each.host, each.site, *_usage([each]), f"{each.score:.2f}"] for each in shown)
    yield _tag(
        "details",
        _tag("summary", which if len(shown) < len(machines) else "Each machine"),
        _table(["Host", "Site", *heads, "Score"], rows, "numbers"),
    )


def _provenance(record: Record) -> Iterator[_Html]:
    description, status = record.description, record.status
    latest = record.starts[-1] if record.starts else {}
    options = latest.get("options", description["options"])
    source = description["app"].get("module") or description["app"].get("script")
    facts = [
        ("Run", Path(status["run_dir"]).name),
        ("App", f"{source}:{status['app']}" if source else status["app"]),
        ("Arguments", shlex.join(status["arguments"])),
        ("Directory", description["cwd"]),
        ("Options", ", ".join(f"{name}={value}" for name, value in options.items() if value)),
        *(("Input", f"{path}, SHA-256 {digest}") for path, digest in record.inputs.items()),
        ("Versions", ", ".join(f"{name} {v}" for name, v in latest.get("packages", {}).items())),
        ("Begun with", f"mwpy {description['mwpy']}" if not record.starts else ""),
        ("As of", _date(status["time"]) if status["time"] else ""),
    ]
    yield _tag("h2", "Provenance")
    yield _table([], [fact for fact in facts if fact[1]])
    if code := latest.get("code"):
        yield _tag(
            "details", _tag("summary", "Digests of the app's code"), _table([], code.items())
        )
    if record.starts:
        yield _tag("h2", "Starts of the master")
        rows = map(_start_row, record.starts[-_STARTS_SHOWN:])
        yield _table(["When", "Into the run", "It had", "Host", "Running"], rows)


def _start_row(start: dict[str, Any]) -> list[str]:
    when = _date(start["time"]), format_duration(start["seconds"])
    versions = f"mwpy {start['mwpy']}, Python {start['python']}, {start['platform']}"
    return [*when, start["after"], start["host"], versions]
