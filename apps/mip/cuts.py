"""Gomory's mixed integer cuts at the root.

HiGHS only proposes multipliers for the rows. The cut is derived from the model's own numbers, so
it is valid whatever they are, and is weakened by as much as rounding could have strengthened it.
Variable n + i stands for row i's activity.
"""

import math
import time
from typing import Any, NamedTuple

import numpy as np

from mwpy_apps.integer.highs import Status, new_highs
from mwpy_apps.integer.model import EPSILON, Floats, Model, starts_of
from mwpy_apps.integer.tightening import implied_bounds

_ROUNDS = 12
_TRIES_A_ROUND, _CUTS_A_ROUND = 100, 20
_LEAST_FRACTION = 0.02
_LEAST_DEPTH = 1e-4
_MOST_COSINE = 0.9
_SMALLEST_ENTRY = 1e-5  # Beside a largest of 1.
_MAX_ENTRIES = 1000
_LARGEST_SUM = 1e7
_NOISE = 1e-12
_SAFETY = 1e-9
_WORTHWHILE_SHARE = 0.1  # Of the gap. Every row slows every node.


class Cut(NamedTuple):
    """entries @ x >= floor."""

    entries: Floats
    floor: float


def strengthened(
    model: Model, cutoff: float, seconds: float, *, believed: bool = False
) -> tuple[Model, float]:
    """The model with the cuts that are worth their cost, and its LP's value or else -inf.

    The value only guides. The cuts keep every solution up to the cutoff. Unless HiGHS is `believed`
    on the model, they need implied bounds on all their columns, to limit the rounding errors.
    """
    ends = np.array([model.lower, model.upper] if believed else implied_bounds(model, cutoff))
    reach = np.abs(np.where(np.isinf(ends) & believed, 0.0, ends)).max(axis=0)
    deadline, highs = time.monotonic() + seconds, new_highs(model.relaxed(), {"solver": "simplex"})
    highs.setOptionValue("time_limit", seconds)  # It counts all the solves together.
    current, best, values = model, model, []
    for _ in range(_ROUNDS):
        highs.run()
        if highs.getModelStatus() != Status.kOptimal:
            break
        values.append(highs.getObjectiveValue() + model.offset)
        solution = highs.getSolution()
        kept = np.array(solution.row_dual) != 0
        kept[: model.height] = True
        best = current.keeping_rows(kept)
        cuts = _separate(current, highs, np.array(solution.col_value), reach, deadline)
        if not cuts:
            break
        entries, floors = np.array([cut.entries for cut in cuts]), [cut.floor for cut in cuts]
        rows, columns = np.nonzero(entries)
        starts, sides = starts_of(np.bincount(rows)), (np.array(floors), np.full(len(cuts), np.inf))
        matrix = columns.astype(np.int32), entries[rows, columns]
        current = current.with_rows(*sides, starts, *matrix)
        highs.addRows(len(cuts), *sides, len(rows), starts[:-1], *matrix)
    if not values:
        return model, -math.inf
    gap = cutoff - values[0] if cutoff < math.inf else 0.0
    if values[-1] - values[0] > max(_WORTHWHILE_SHARE * gap, model.gap_tolerance(values[0])):
        return best, values[-1]
    return model, values[0]


def _separate(model: Model, highs: Any, x: Floats, reach: Floats, deadline: float) -> list[Cut]:
    """The deepest cuts from the tableau's rows, none of them nearly parallel."""
    if not len(model.values):
        return []
    basic = np.array(highs.getBasicVariables()[1])
    distance = np.abs(x - np.rint(x)) * model.integer
    distance = np.where(basic >= 0, distance[basic.clip(0)], 0)
    rounder, scored = Rounder(model, x, reach), []
    for place in np.argsort(-distance)[:_TRIES_A_ROUND]:
        if distance[place] < _LEAST_FRACTION or time.monotonic() > deadline:
            break
        if cut := rounder.cut(np.array(highs.getBasisInverseRow(place)[1])):
            norm = np.linalg.norm(cut.entries)
            scored.append(((cut.floor - cut.entries @ x) / norm, cut.entries / norm, cut))
    chosen: list[tuple[Floats, Cut]] = []
    for depth, normal, cut in sorted(scored, key=lambda each: -each[0]):
        if depth > _LEAST_DEPTH and all(normal @ other < _MOST_COSINE for other, _ in chosen):
            chosen.append((normal, cut))
    return [cut for _, cut in chosen[:_CUTS_A_ROUND]]


class Rounder:
    """Measures each variable from its bound nearest to x, and rounds sums of the rows.

    `reach` is how far each column can be from 0.
    """

    def __init__(self, model: Model, x: Floats, reach: Floats) -> None:
        self._model = model
        terms = np.abs(model.values) * np.where(model.values != 0, reach[model.columns], 0.0)
        self._reach = np.r_[reach, model.row_sums(terms)]
        point = np.r_[x, model.activity(x)]
        lower, upper = np.r_[model.lower, model.row_lower], np.r_[model.upper, model.row_upper]
        from_lower = point - lower <= upper - point
        base = np.where(from_lower, lower, upper)
        self._signs, self._free = np.where(from_lower, 1.0, -1.0), np.isinf(base)
        self._base = np.where(self._free, 0.0, base)
        ragged = ~model.integer[model.columns] | (model.values != np.rint(model.values))
        whole = np.r_[model.integer, model.row_sums(1.0 * ragged) == 0]
        self._whole = whole & (self._base == np.rint(self._base))

    def cut(self, multipliers: Floats) -> Cut | None:
        model = self._model
        multipliers = np.where(np.abs(multipliers) > _NOISE, multipliers, 0.0)
        equation = np.r_[self._combined(multipliers), -multipliers]  # Its sum is always 0.
        # A variable with no bound must drop out, or change the sum by whole numbers alone.
        remainder = equation - self._whole * np.rint(equation)
        side, size = -equation @ self._base, np.abs(equation * self._base).sum()
        fraction = side - math.floor(side)
        if (
            (np.abs(remainder[self._free]) > _NOISE).any()
            or min(fraction, 1 - fraction) < _LEAST_FRACTION
            or size > _LARGEST_SUM
        ):
            return None
        rates = equation * self._signs
        parts = rates - np.floor(rates)
        weights = np.where(
            self._whole,
            np.minimum(parts / fraction, (1 - parts) / (1 - fraction)),
            np.maximum(rates / fraction, -rates / (1 - fraction)),
        )
        weights *= self._signs * ~self._free
        entries = weights[: model.width] + self._combined(weights[model.width :])
        margin = _SAFETY + _NOISE * (size + np.abs(weights * self._base).sum())
        used = np.flatnonzero(equation)
        rounding = EPSILON * (np.count_nonzero(multipliers) + 8)
        errors = rounding * (1 + np.abs(equation) + np.abs(weights)) + self._free * np.abs(
            remainder
        )
        spans = self._reach[used] + np.abs(self._base[used])
        margin += errors[used] @ spans / min(fraction, 1 - fraction)
        return self._cleaned(entries, 1 + weights @ self._base - margin)

    def _combined(self, multipliers: Floats) -> Floats:
        model = self._model
        terms = model.values * multipliers[model.rows]
        return np.bincount(model.columns, terms, model.width).astype(np.float64)

    def _cleaned(self, entries: Floats, floor: float) -> Cut | None:
        """Scale it, and give up the tiny entries for what they could add at most."""
        model, largest = self._model, np.abs(entries).max()
        if largest < _SAFETY:
            return None
        entries, floor = entries / largest, floor / largest
        tiny = (entries != 0) & (np.abs(entries) < _SMALLEST_ENTRY)
        ends = np.where(entries > 0, model.upper, model.lower)
        is_noise = np.isinf(ends) & (np.abs(entries) <= _NOISE)
        ends = np.where(is_noise, np.copysign(self._reach[: model.width], entries), ends)
        floor -= (
            entries[tiny] @ ends[tiny] + _SAFETY + _NOISE * np.abs(entries[tiny] * ends[tiny]).sum()
        )
        entries[tiny] = 0
        usable = math.isfinite(floor) and np.count_nonzero(entries) <= _MAX_ENTRIES
        return Cut(entries, floor) if usable else None
