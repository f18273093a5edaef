"""Samples of a tree, added up to an estimate of its cost."""

import math
from typing import Any

# The sample's timing carries over to the search only so well: other lanes, other caches.
_TIMING_ERROR = 0.15


def add_sample(sums: dict[int, list[float]], sample: list[Any]) -> None:
    least, *figures = sample
    before = sums.get(least, [0] * len(figures))
    sums[least] = [old + new for old, new in zip(before, figures, strict=True)]


def summarize(sums: dict[int, list[float]]) -> dict[str, Any]:
    """The interval is two standard errors each way, as a factor, since errors have a long tail."""
    _, _, nodes, seconds, variance = map(sum, zip([0.0] * 5, *sums.values(), strict=True))
    factor = math.exp(2 * math.hypot(math.sqrt(variance) / (seconds or 1), _TIMING_ERROR))
    return {
        "cpu_seconds": _rounded(seconds),
        "low": _rounded(seconds / factor),
        "high": _rounded(seconds * factor),
        "nodes": round(_rounded(nodes)),
        "by_smallest_block": [
            {"words": least, "roots": roots, "surviving": surviving, "cpu_seconds": _rounded(time)}
            for least, (roots, surviving, _, time, _) in sorted(sums.items())
            if surviving
        ],
    }


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")
