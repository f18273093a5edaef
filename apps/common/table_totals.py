"""Rows of totals, subtotals and averages."""

import itertools
from collections.abc import Iterator

import numpy as np

from mwpy_apps.common.table_grid import Floats, Grid, Places
from mwpy_apps.common.table_labels import NO_LABEL, TELLING, TOTAL_IN_LABEL, read_labels
from mwpy_apps.common.table_sums import fit

_DOUBTFUL = 0.01  # A row is doubted if a real one is less likely than this to look so.
_USED_COLUMN_DIFFERS = 1e4
_OTHER_COLUMN_DIFFERS = 10.0
_AT_THE_TOP = 3.0
# One doubtful row stops the reading, so the first few of each kind are enough to try.
_TRIES = 30
_END_ROWS = 3
_FEW_ROWS = 4


def find_totals(grid: Grid) -> Iterator[tuple[int, bool]]:
    """Yield the rows that may sum up others, each with whether that is certain."""
    numeric = grid.numeric_columns()
    labels = read_labels(grid, numeric)
    data = np.delete(np.arange(len(grid.rows)), list(labels.named))
    if labels.named:
        yield from _check_named(grid, numeric, labels.named, data).items()
        grid = grid.without(labels.named)
    if len(data) > 1:
        search = _Search(grid, _telling_columns(grid, numeric), labels.odds[data])
        yield from ((int(data[at]), False) for at in search.doubtful_rows())


def _telling_columns(grid: Grid, numeric: list[int]) -> list[int]:
    """Not one that numbers the rows, or that follows from another and so adds no evidence."""
    shapes: dict[bytes, int] = {}
    for column in sorted(numeric, key=lambda column: column not in grid.used):
        values = grid.values[:, column]
        steps = np.diff(values)
        counts = values[0] in (0, 1) and (steps == 1).all()
        if counts and (column not in grid.used or len(values) <= 3):
            continue
        scale = np.abs(steps).max() if len(values) > _FEW_ROWS else 0
        shape = np.round(steps / scale, 9) if scale > 0 else np.array(column)
        shapes.setdefault(shape.tobytes(), column)
    return list(shapes.values())


def _check_named(
    grid: Grid, numeric: list[int], named: dict[int, int], data: Places
) -> dict[int, bool]:
    """A total is certain if its name and its numbers agree, and totals cover all the data."""
    places = sorted(named)
    cuts = data.searchsorted(places).tolist()
    edges = sorted({0, *cuts, len(data)})
    before, after = dict(zip(edges[1:], edges, strict=False)), dict(itertools.pairwise(edges))
    covered, found = np.zeros(len(data), np.bool_), {}
    latest: dict[str, int] = {}
    has_sums = False
    for at, cut in zip(places, cuts, strict=True):
        label = grid.rows[at][named[at]]
        spans = [(before.get(cut, 0), cut), (cut, after.get(cut, cut))]
        spans += [(latest.get(label, 0), cut), (0, cut), (0, len(data))]
        latest[label] = cut
        for start, stop in spans if len(data) > 1 else ():
            each = fit(grid, at, data[start:stop], numeric, rough=True)
            # In a column that the app reads, the name may be a parameter's value.
            convincing = named[at] not in grid.used or each.chance < _DOUBTFUL
            if each.agreeing and not each.differing_used and convincing:
                covered[start:stop] = found[at] = True
                has_sums |= bool(each.sums)
                break
        else:
            return {at: False}
    if covered.all():
        # With no total beside it, "mean" may name the case between a low and a high one.
        is_case = not has_sums and (len(data) < 3 or 0 < cuts[0] < len(data))
        return {places[0]: False} if is_case else found
    # What follows a total may be more of its kind, such as an average under an unknown name.
    stray = int(data[covered.argmin()])
    return {min(places, key=lambda at: abs(at - stray)): False}


class _Search:
    """For totals that no name gives away."""

    def __init__(self, grid: Grid, columns: list[int], odds: Floats) -> None:
        self.grid, self.columns, self.odds = grid, columns, odds
        self.count = len(grid.rows)
        self.values = np.nan_to_num(grid.values[:, columns])

    def doubtful_rows(self) -> Iterator[int]:
        if not self.columns:
            return
        if self._ends_in_unlabelled_largest():
            yield self.count - 1
        down = np.arange(self.count)
        for order, odds in ((down, 1.0), (down[::-1], _AT_THE_TOP)):
            yield from self._at_the_end(order, odds)
            yield from self._standing_out(order, odds)
        steps = np.diff(self.values, axis=0)
        if ((steps > 0).all(axis=0) | (steps < 0).all(axis=0)).all():
            return  # A subtotal would break the order.
        yield from self._subtotals(down, 1.0)
        yield from self._subtotals(down[::-1], _AT_THE_TOP)
        yield from self._between_empty_rows()
        yield from self._anywhere()

    def _ends_in_unlabelled_largest(self) -> bool:
        """It may sum only the rows that a filter chose, which no arithmetic here would find."""
        alone = np.flatnonzero(self.odds <= NO_LABEL).tolist() == [self.count - 1]
        largest = (self.values[-1] > self.values[:-1]).all()
        return bool(alone and largest and len(self.columns) > 1 and self.count > _END_ROWS)

    def _chance(self, at: int, block: Places, *, rough: bool) -> float:
        each, odds = fit(self.grid, at, block, self.columns, rough=rough), float(self.odds[at])
        if each.chance == 1 and not each.agreeing:
            return np.inf
        if odds == TOTAL_IN_LABEL and each.agreeing and not each.sums:
            odds = 1.0  # "Total Recall" is no likelier than another name to be an average.
        if each.differing_used:
            # A total of only some columns needs more than two rows, or no label at all.
            partial = each.sums and odds <= (TOTAL_IN_LABEL if len(block) > 2 else NO_LABEL)
            odds *= _OTHER_COLUMN_DIFFERS if partial else _USED_COLUMN_DIFFERS
        elif each.differing_unused:
            odds *= _OTHER_COLUMN_DIFFERS
        return each.chance * odds

    def _at_the_end(self, order: Places, odds: float) -> Iterator[int]:
        """Over all the rows before it. A few more rows may follow, such as an average."""
        for stop in range(self.count - 1, max(self.count - 1 - _END_ROWS, 1), -1):
            at, last = int(order[stop]), stop == self.count - 1
            if not last and (self.values[order[-1]] > self.values[at]).all():
                continue
            rough = last or self.odds[at] <= TELLING or stop > 2 * _END_ROWS
            chance = self._chance(at, order[:stop], rough=rough)
            if chance * odds * (1 if last else min(self.count, 10)) < _DOUBTFUL:
                yield at

    def _standing_out(self, order: Places, odds: float) -> Iterator[int]:
        """Over the rows since the last that stood out, or over all the ordinary rows."""
        marked = np.flatnonzero(self.odds[order] < 1).tolist()
        groups = list(itertools.pairwise([-1, *marked]))
        for previous, stop in dict.fromkeys(groups[:_TRIES] + groups[-_END_ROWS:]):
            at = int(order[stop])
            ordinary = order[:stop][self.odds[order[:stop]] >= 1]
            for block in (order[previous + 1 : stop], ordinary):
                # A subtotal of one row only repeats it.
                enough = len(block) > 1 or (len(block) == 1 and self.odds[at] <= TELLING)
                tries = len(marked) * odds * (1 if stop == self.count - 1 else 2)
                if enough and self._chance(at, block, rough=True) * tries < _DOUBTFUL:
                    yield at

    def _subtotals(self, order: Places, odds: float) -> Iterator[int]:
        """From the first row on. Each group that adds up makes the next less of an accident."""
        chains = [(0, odds, -1)]
        for start, carried, first in itertools.islice(chains, _TRIES):
            values = self.values[order[start:]]
            sums = np.cumsum(values, axis=0)[:-1]
            close = (np.abs(values[1:] - sums) <= 0.01 * np.abs(sums)) & (sums != 0)
            for stop in (start + 1 + np.flatnonzero(close.any(axis=1))[:_TRIES]).tolist():
                if stop - start < 2 and not close[0].all():
                    continue
                at = int(order[stop])
                if first >= 0 and np.array_equal(self.values[at], self.values[first]):
                    continue  # A grid of parameters repeats its accidents.
                chance = carried * self._chance(at, order[start:stop], rough=False)
                if chance * (1 if stop == self.count - 1 else self.count) < _DOUBTFUL:
                    yield at if first < 0 else first
                elif chance <= carried:
                    chains.append((stop + 1, chance, at if first < 0 else first))

    def _between_empty_rows(self) -> Iterator[int]:
        groups = np.split(np.arange(self.count), 1 + np.flatnonzero(np.diff(self.grid.lines) > 1))
        for group in [group for group in groups if 2 < len(group) < self.count][:_TRIES]:
            for order in (group, group[::-1]):
                at = int(order[-1])
                if self._chance(at, order[:-1], rough=False) * len(groups) < _DOUBTFUL:
                    yield at

    def _anywhere(self) -> Iterator[int]:
        """Over all other rows, as after sorting, or over a group that only it closes."""
        for at in set(np.abs(self.values).argmax(axis=0).tolist()):
            blocks = [np.delete(np.arange(self.count), at)]
            for side in (np.arange(at), np.arange(self.count - 1, at, -1)):
                sums = np.cumsum(self.values[side[::-1]], axis=0)
                close = np.isclose(sums, self.values[at], rtol=1e-9, atol=0) & (sums != 0)
                if len(side) and close.any():
                    blocks.append(side[-1 - int(close.sum(axis=1).argmax()) :])
            for block in blocks:
                tries = self.count**2 / 2
                if len(block) > 1 and self._chance(at, block, rough=False) * tries < _DOUBTFUL:
                    yield at
