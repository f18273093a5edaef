"""Confidence intervals for the mean of independent estimates."""

import math
import statistics
from collections.abc import Sequence

from scipy import special

CONFIDENCE = 0.95


def interval(estimates: Sequence[float]) -> dict[str, float | None] | None:
    """Student's interval. One estimate has a mean, and no width."""
    if not estimates or not all(map(math.isfinite, estimates)):
        return None
    count, half_width = len(estimates), None
    if count > 1:
        quantile = float(special.stdtrit(count - 1, (1 + CONFIDENCE) / 2))
        half_width = quantile * statistics.stdev(estimates) / math.sqrt(count)
    return {"mean": statistics.fmean(estimates), "half_width": half_width, "count": count}
