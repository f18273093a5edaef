"""Figures and outside text as people read them."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

from mwpy.common.printing import printable

_ANSWER_FIGURES = "proved", "part", "objective", "bound", "nodes"


def label(value: object, limit: int = 80) -> str:
    """One short printable line."""
    text = str(value)
    text = printable(text if len(text) <= limit else f"{text[: limit - 3]}...")
    return text.replace("\n", " ").replace("\t", " ")


def plain_figure(value: Any) -> bool | int | float | str:
    """An app's figure as a short value that strict JSON holds."""
    value = value.item() if getattr(value, "ndim", None) == 0 else value  # NumPy's scalars.
    if isinstance(value, int):
        return value if value.bit_length() <= 256 else f"about 2^{value.bit_length()}"
    return value if isinstance(value, float) and math.isfinite(value) else label(value)


def as_number(figure: object) -> float | None:
    """The finite number in a figure such as 3, "2.5" or "40%"."""
    text = str(figure)
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        return None
    return (number / 100 if text.endswith("%") else number) if math.isfinite(number) else None


def format_figure(value: Any) -> str:
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    return f"{value:,.10g}" if isinstance(value, float) else str(value)


def format_rate(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def format_duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    if seconds >= 2 * 365.25 * 86400:
        return f"{seconds / (365.25 * 86400):,.1f} years"
    if seconds >= 2 * 86400:
        return f"{seconds / 86400:.1f} days"
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def answer_of(result: Any) -> str:
    """The gist of an app's result, in one line."""
    if dataclasses.is_dataclass(result) and not isinstance(result, type):
        result = {
            each.name: getattr(result, each.name, None) for each in dataclasses.fields(result)
        }
    if not isinstance(result, Mapping):
        result = {"result": result}
    simple = {
        label(name, 30): format_figure(plain_figure(value))
        for name, value in result.items()
        if isinstance(value, int | float | str) or getattr(value, "ndim", None) == 0
    }
    status = [simple.pop("status")] if "status" in simple else []
    names = [name for name in _ANSWER_FIGURES if name in simple] or list(simple)[:4]
    return ", ".join([*status, *(f"{name} {simple[name]}" for name in names)])


def cost_of(stats: Mapping[str, Any]) -> str:
    words = {
        "workers_evicted": f"{stats['workers_evicted']:,} evicted",
        "workers_lost": f"{stats['workers_lost']:,} lost",
        "tasks_failed": f"{counted(stats['tasks_failed'], 'task')} failed",
        "restarts": counted(stats["restarts"], "restart"),
    }
    mishaps = [text for name, text in words.items() if stats[name]]
    return (
        f"{counted(stats['tasks_completed'], 'task')} on up to "
        f"{counted(stats['workers_max'], 'worker')}, "
        f"{format_duration(stats['worker_cpu_seconds'])} of CPU time, "
        f"{stats['utilization']:.0%} utilization" + (f"; {', '.join(mishaps)}" if mishaps else "")
    )
