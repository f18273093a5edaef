"""Rounds of cuts at the root that rest on no solver's word.

HiGHS's tableau and `aggregation` only propose multipliers for the rows, and `rounding` makes cuts
of them. `probing` adds implied bounds.
"""

import math
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from mwpy_apps.integer.highs import Status, new_highs
from mwpy_apps.integer.model import Floats, Model, starts_of
from mwpy_apps.mip import aggregation
from mwpy_apps.mip.probing import Prober
from mwpy_apps.mip.rounding import LEAST_FRACTION, Cut, Rounder

_ROUNDS, _ROUNDS_TO_STALL = 40, 3
_STALL_SHARE = 0.02  # Of all that the bound has gained.
_TABLEAU_ROWS_A_ROUND, _SUMS_A_ROUND, _CANDIDATES, _CUTS_A_ROUND = 30, 200, 400, 150
_LEAST_DEPTH = 1e-5
_MOST_COSINE = 0.9
_FEW_ENTRIES, _DENSEST = 50, 0.1


def strengthened(
    model: Model, cutoff: float, seconds: float, is_cancelled: Callable[[], bool] = bool
) -> tuple[Model, float]:
    """The model with the cuts that bind, and its LP's value or else -inf.

    The value only guides. The cuts keep every solution up to the cutoff. They need implied bounds
    on all their columns, to limit the rounding errors.
    """
    prober = Prober(model, cutoff)
    reach = np.maximum(np.abs(prober.lower), np.abs(prober.upper))
    deadline, highs = time.monotonic() + seconds, new_highs(model.relaxed(), {"solver": "simplex"})
    highs.setOptionValue("time_limit", seconds)  # It counts all the solves together.
    current, best, values, random = model, model, [-math.inf], np.random.default_rng(0)
    for _ in range(_ROUNDS):
        highs.run()
        if highs.getModelStatus() != Status.kOptimal:
            break
        values.append(highs.getObjectiveValue() + model.offset)
        solution = highs.getSolution()
        kept = np.array(solution.row_dual) != 0
        kept[: model.height] = True
        best, x = current.keeping_rows(kept), np.array(solution.col_value)
        if len(values) > _ROUNDS_TO_STALL + 1:
            lately = values[-1] - values[-1 - _ROUNDS_TO_STALL]
            if lately <= _STALL_SHARE * (values[-1] - values[1]):
                break
        if not len(model.values) or time.monotonic() > deadline or is_cancelled():
            break
        is_plain = (np.arange(current.height) < model.height) | (np.diff(current.starts) == 2)
        plain = current.keeping_rows(is_plain)
        own, rounder = Rounder(plain, x, reach), Rounder(current, x, reach)
        sums = aggregation.propose(plain, own, random, _SUMS_A_ROUND)
        cuts = [*prober.cuts(x), *(own.cut(*each) for each in sums)]
        cuts += [rounder.cut(*each) for each in _tableau_rows(current, highs, x)]
        if not (chosen := _deepest([cut for cut in cuts if cut], x, own.units)):
            break
        sides = np.array([cut.floor for cut in chosen]), np.full(len(chosen), np.inf)
        starts = starts_of([len(cut.columns) for cut in chosen])
        matrix = [np.concatenate([cut[part] for cut in chosen]) for part in (0, 1)]
        current = current.with_rows(*sides, starts, *matrix)
        highs.addRows(len(chosen), *sides, starts[-1], starts[:-1], *matrix)
    return best, values[-1]


def _tableau_rows(model: Model, highs: Any, x: Floats) -> Iterator[tuple[Any, Floats]]:
    """The multipliers of Gomory's cuts."""
    basic = np.array(highs.getBasicVariables()[1])
    distance = np.abs(x - np.rint(x)) * model.integer
    distance = np.where(basic >= 0, distance[basic.clip(0)], 0)
    for place in np.argsort(-distance)[:_TABLEAU_ROWS_A_ROUND]:
        if distance[place] >= LEAST_FRACTION:
            yield np.arange(model.height), np.array(highs.getBasisInverseRow(place)[1])


def _deepest(cuts: list[Cut], x: Floats, units: Floats) -> list[Cut]:
    """None of them dense, or nearly parallel."""
    cuts = [cut for cut in cuts if len(cut.columns) <= _FEW_ENTRIES + _DENSEST * len(x)]
    if not cuts:
        return []
    cuts.sort(key=lambda cut: _excess(cut, x) / np.linalg.norm(cut.values * units[cut.columns]))
    cuts = cuts[:_CANDIDATES]
    columns = np.unique(np.concatenate([cut.columns for cut in cuts]))
    matrix = np.zeros((len(cuts), len(columns)))
    for row, cut in zip(matrix, cuts, strict=True):
        row[np.searchsorted(columns, cut.columns)] = cut.values
    norms = np.linalg.norm(matrix := matrix * units[columns], axis=1)
    cosines, chosen = matrix @ matrix.T / np.outer(norms, norms), list[int]()
    for number, cut in enumerate(cuts):
        is_deep = -_excess(cut, x) > _LEAST_DEPTH * norms[number]
        if is_deep and (cosines[number, chosen] < _MOST_COSINE).all():
            chosen.append(number)
    return [cuts[number] for number in chosen[:_CUTS_A_ROUND]]


def _excess(cut: Cut, x: Floats) -> float:
    return float(cut.values @ x[cut.columns] - cut.floor)
