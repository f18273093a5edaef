"""The report's charts. They share one axis of time, on which the master's restarts are marked."""

import base64
import io
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator

from mwpy.monitor.hints import share_of
from mwpy.monitor.lanes import MAX_LANES, Span
from mwpy.monitor.record import Record
from mwpy.monitor.text import as_number, label

_BLUE, _AMBER, _GREEN, _RED, _GREY = "#2a6fb0", "#e8a33d", "#3f9b7a", "#c8452f", "#8a929b"
_SITE_COLORS = _BLUE, _AMBER, _GREEN, "#8d6bb8", "#6cb7dd", "#b8739a", "#a5a83c", _GREY
_UNITS = ("days", 86400), ("hours", 3600), ("minutes", 60), ("seconds", 1)
_LARGEST = 1e150  # The layout of an axis overflows near the end of the floats.
_STYLE = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": _GREY,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "grid.color": "#e7eaee",
    "font.size": 9,
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "svg.fonttype": "none",
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "text.parse_math": False,  # A host's name is not a formula.
}


class Chart(NamedTuple):
    title: str
    caption: str
    address: str
    wide: bool


def charts_of(record: Record) -> list[Chart]:
    if len(record.samples) < 2:
        return []
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The browser draws the text, in its own fonts.
        return list(_ChartBuilder(record).charts())


def _short(value: float, _position: object = None) -> str:
    for size, suffix in (1e15, None), (1e12, "T"), (1e9, "G"), (1e6, "M"):
        if abs(value) >= size:
            return f"{value / size:.6g}{suffix}" if suffix else f"{value:.4g}"
    return f"{value:,.7g}"


def _name_of(lane: list[Span]) -> str:
    first, *later = dict.fromkeys(span.host for span in lane if span.host) or ["several"]
    return label(first, 24) + f" +{len(later)}" * bool(later)


class _ChartBuilder:
    """Draws the charts of one run's record, all on the same axis of time."""

    def __init__(self, record: Record) -> None:
        self._record, self._samples = record, record.samples
        seconds = self._column("seconds")
        self._unit_name, self._unit = next(
            (unit for unit in _UNITS if seconds[-1] >= 3 * unit[1]), _UNITS[-1]
        )
        self._times = seconds / self._unit
        self._lane_names = [_name_of(lane) for lane in record.lanes]

    def charts(self) -> Iterator[Chart]:
        yield self._workers()
        if self._record.lanes:
            yield self._timeline()
        names = dict.fromkeys(name for sample in self._samples for name in sample["figures"])
        series = {name: self._figure(name) for name in names}
        series = {name: values for name, values in series.items() if not np.isnan(values).all()}
        if bounds := {name: series.pop(name) for name in ("best", "bound") if name in series}:
            yield self._lines("Incumbent and bound", "", bounds, from_zero=False)
        if any(share_of(sample["figures"]) is not None for sample in self._samples):
            yield self._lines("Share done, %", "", {"done": 100 * series.pop("done")})
        queue = {name: self._column(name) for name in ("waiting", "running")}
        yield self._lines("Queue", "Open tasks.", queue)
        yield self._throughput()
        yield self._departures()
        yield self._grain()
        load = {"load": 100 * self._column("master_load")}
        yield self._lines("Master's load, %", "The share of its time that it is busy.", load)
        for name, values in series.items():
            yield self._lines(name, "", {name: values}, from_zero=False)

    def _column(self, name: str) -> Any:
        return np.array([sample[name] for sample in self._samples], float)

    def _figure(self, name: str) -> Any:
        values = np.array([as_number(each["figures"].get(name)) for each in self._samples], float)
        return np.where(abs(values) < _LARGEST, values, np.nan)

    def _axes(self, *, wide: bool = False, height: float = 2.3) -> Axes:
        if wide:  # These share their margins, so that their times line up.
            left = max(0.05, 0.015 + 0.0064 * max(map(len, self._lane_names), default=0))
            place = left, 0.45 / height, 0.985 - left, 1 - 0.75 / height
            axes = Figure((11, height)).add_axes(place)
        else:
            axes = Figure((5.4, height), layout="constrained").add_subplot()
        axes.set_xlim(0, self._times[-1] or 1)
        axes.set_xlabel(self._unit_name, color="#59616b")
        axes.yaxis.set_major_formatter(FuncFormatter(_short))
        restarts = [start["seconds"] / self._unit for start in self._record.restarts]
        across = axes.get_xaxis_transform()
        axes.vlines(restarts, 0, 1, "#30363d", "dashed", linewidth=0.8, transform=across, zorder=5)
        return axes

    def _finish(
        self, axes: Axes, title: str, caption: str, legend: Sequence[tuple[str, str]] = ()
    ) -> Chart:
        figure = axes.figure
        assert isinstance(figure, Figure)
        if legend:
            axes.legend(
                [Patch(color=color) for _, color in legend],
                [f"\u200b{label(name, 24)}" for name, _ in legend],  # Or "_x" would be hidden.
                loc="lower left",
                bbox_to_anchor=(0, 1),
                ncols=len(legend),
                borderaxespad=0.1,
                handlelength=1,
                columnspacing=1.2,
            )
        figure.savefig(drawing := io.BytesIO(), format="svg", dpi=170, metadata={"Date": None})
        address = f"data:image/svg+xml;base64,{base64.b64encode(drawing.getvalue()).decode()}"
        return Chart(title, caption, address, wide=bool(figure.get_figwidth() > 8))

    def _lines(
        self, title: str, caption: str, series: dict[str, Any], *, from_zero: bool = True
    ) -> Chart:
        axes, legend = self._axes(), list(zip(series, (_BLUE, _AMBER), strict=False))
        for name, color in legend:
            known = np.flatnonzero(~np.isnan(series[name]))
            [line] = axes.step(self._times, series[name], where="post", color=color)
            line.set(marker="o", markersize=3, markevery=[known[-1]], clip_on=False)
        if all((np.nan_to_num(values) % 1 == 0).all() for values in series.values()):
            axes.yaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
        if from_zero:
            axes.set_ylim(0, max(1.05 * np.nanmax([*series.values()]), 1))
        return self._finish(
            axes, title, caption, legend if len(legend) > 1 or "bound" in series else ()
        )

    def _workers(self) -> Chart:
        totals: Counter[str] = Counter()
        for sample in self._samples:
            totals.update(sample["sites"])
        rows = [
            (site, np.array([sample["sites"].get(site, 0) for sample in self._samples]))
            for site, _ in (+totals).most_common()
        ]
        if len(rows) > len(_SITE_COLORS):
            rest = rows[len(_SITE_COLORS) - 1 :]
            summed = np.sum([counts for _, counts in rest], axis=0)
            rows[len(_SITE_COLORS) - 1 :] = [(f"{len(rest)} more", summed)]
        axes = self._axes(wide=True, height=2.5)
        if rows:
            layers = [counts for _, counts in rows]
            axes.stackplot(self._times, *layers, colors=_SITE_COLORS, step="post", linewidth=0)
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.set_ylim(bottom=0)
        caption = "In cores." + " Dashed lines are restarts." * bool(self._record.restarts)
        legend = [(site, color) for (site, _), color in zip(rows, _SITE_COLORS, strict=False)]
        return self._finish(axes, "Workers by site", caption, legend)

    def _increases(self, name: str) -> tuple[Any, Any]:
        """The edges of at most 60 periods, and how much a count grew in each."""
        edges = np.linspace(0, self._times[-1], 61)
        marks = np.unique(np.searchsorted(self._times, edges).clip(max=len(self._times) - 1))
        return self._times[marks], np.maximum(np.diff(self._column(name)[marks]), 0)

    def _throughput(self) -> Chart:
        axes, (edges, counts) = self._axes(), self._increases("done")
        seconds = np.diff(edges) * self._unit
        # Results that come together at a stop would make a spike of a very short period.
        rates = counts / np.maximum(seconds, max(np.median(seconds), 1e-9))
        axes.stairs(rates, edges, fill=True, color=_BLUE)
        axes.set_ylim(bottom=0)
        return self._finish(axes, "Tasks done a second", "")

    def _departures(self) -> Chart:
        axes = self._axes()
        (edges, evicted), (_, lost) = self._increases("evicted"), self._increases("lost")
        axes.stairs(evicted + lost, edges, fill=True, color=_RED)
        axes.stairs(evicted, edges, fill=True, color=_AMBER)
        axes.set_ylim(0, max(1.05 * (evicted + lost).max(), 1))
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
        legend = [("evicted, with notice", _AMBER), ("lost, without", _RED)]
        return self._finish(axes, "Evictions", "Workers that left in each period.", legend)

    def _grain(self) -> Chart:
        axes = self._axes()
        for name, color in ("slice_seconds", _AMBER), ("task_seconds", _BLUE):
            seconds = self._column(name)
            axes.step(self._times, np.where(seconds > 0, seconds, np.nan), color=color)
        axes.set_yscale("log")
        low, high = np.log10(axes.get_ylim())
        axes.set_ylim(10 ** np.floor(low), 10 ** np.ceil(high))
        axes.yaxis.set_major_formatter(FuncFormatter(_short))
        axes.minorticks_off()
        legend = [("time slice", _AMBER), ("recent tasks' length", _BLUE)]
        return self._finish(axes, "Grain", "In seconds.", legend)

    def _timeline(self) -> Chart:
        lanes = self._record.lanes
        axes = self._axes(wide=True, height=1.1 + min(0.24 * len(lanes), 5.8))
        boxes: dict[str, list[Any]] = {_BLUE: [], "#6a9fd0": [], _RED: [], _AMBER: []}

        def box(color: str, start: float, seconds: float, top: float, height: float) -> None:
            left, right, low = start / self._unit, (start + seconds) / self._unit, top + height
            if seconds > 0:
                boxes[color].append([(left, top), (right, top), (right, low), (left, low)])

        for row, lane in enumerate(lanes):
            for number, span in enumerate(lane):
                length = span.end - span.start
                ran, single = min(span.ran, length), span.batches == 1
                box("#6a9fd0" if single and number % 2 else _BLUE, span.start, ran, row - 0.4, 0.62)
                box(_RED, span.start + ran, min(span.lost, length - ran), row - 0.4, 0.62)
                waited = span.waited if single else min(span.waited, length)
                box(_AMBER, span.start - waited * single, waited, row + 0.24, 0.18)
        for color, shapes in boxes.items():
            axes.add_collection(
                PolyCollection(shapes, facecolors=color, linewidths=0, rasterized=True, snap=False)
            )
        axes.set_yticks(range(len(lanes)), self._lane_names, fontsize=7.5)
        axes.set_ylim(len(lanes) - 0.4, -0.6)
        axes.grid(visible=False)
        axes.tick_params(axis="y", length=0)
        caption = "A row follows a core, and then others in its place."
        if self._record.status["stats"]["workers_max"] > MAX_LANES:
            caption += f" Of {MAX_LANES} rows, a freed one waits for a worker to join."
        if any(span.batches > 1 for lane in lanes for span in lane):
            caption += " Close tasks are merged."
        legend = [("running", _BLUE), ("sent and waiting", _AMBER), ("lost or cancelled", _RED)]
        return self._finish(axes, "Timeline", caption, legend)
