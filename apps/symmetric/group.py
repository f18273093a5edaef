"""The formulation's group: the permutations of the columns that only reorder the rows."""

import collections
import functools
from collections.abc import Hashable
from decimal import Decimal
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mwpy_apps.integer.model import Indices, Model

_EXACT_BELOW = 10**15 // 4  # nauty keeps the order as a float.
_REMEMBERED = 256


class Subgroup(NamedTuple):
    order: int | str
    """If it is too large to be exact, ten digits and an exponent."""
    orbits: Indices
    """For each column, the first of its orbit."""


class Formulation:
    """A coloured graph whose automorphisms are the group.

    Each distinct row is a vertex. It meets the columns with its commonest coefficient directly,
    and the others through one more vertex for each coefficient.
    """

    def __init__(self, model: Model) -> None:
        self.width = model.width
        self.colours: list[Hashable] = list(
            zip(_numbers(model, "cost"), model.lower, model.upper, strict=True)
        )
        self.neighbours: dict[int, list[int]] = {}
        for sides, groups in _distinct_rows(model):
            direct, columns = groups[0] if groups else (0, ())
            row = self._add_vertex(("row", sides, direct), list(columns))
            for value, columns in groups[1:]:
                self._add_vertex(("coefficient", value), [row, *columns])

    @property
    def vertices(self) -> int:
        return len(self.colours)

    def _add_vertex(self, colour: Hashable, neighbours: list[int]) -> int:
        self.neighbours[self.vertices] = neighbours
        self.colours.append(colour)
        return self.vertices - 1


class Group:
    """The formulation as a coloured graph for nauty, with a cache of the latest stabilizers."""

    def __init__(self, formulation: Formulation) -> None:
        import pynauty  # An extra.

        self._autgrp, self._width = pynauty.autgrp, formulation.width
        self._graph = pynauty.Graph(formulation.vertices, adjacency_dict=formulation.neighbours)
        cells = collections.defaultdict(set)
        for vertex, colour in enumerate(formulation.colours):
            cells[colour].add(vertex)
        self._cells = list(cells.values())
        # A right child has the same marked columns as its parent.
        self._stabilizer = functools.lru_cache(_REMEMBERED)(self._ask_nauty)

    def stabilizer(self, marked: NDArray[np.bool_]) -> Subgroup:
        """The permutations that map the marked columns among themselves."""
        return self._stabilizer(frozenset(np.flatnonzero(marked).tolist()))

    def _ask_nauty(self, chosen: frozenset[int]) -> Subgroup:
        cells = [part for cell in self._cells for part in (cell & chosen, cell - chosen) if part]
        self._graph.set_vertex_coloring(cells)
        _, mantissa, exponent, orbits, _ = self._autgrp(self._graph)
        order = Decimal(mantissa).scaleb(exponent)
        return Subgroup(
            round(order) if order < _EXACT_BELOW else f"{order:.9e}",
            np.array(orbits[: self._width], np.int32),
        )


_Row = tuple[tuple[Decimal, Decimal], tuple[tuple[Decimal, tuple[int, ...]], ...]]


def _numbers(model: Model, field: str) -> list[Decimal]:
    """As the file has them, since two that differ may be the same double."""
    return [model.written(field, at) for at in range(len(getattr(model, field)))]


def _distinct_rows(model: Model) -> list[_Row]:
    """Each as its sides, and its columns by coefficient. Swapping equal rows would count."""
    rows: dict[_Row, None] = {}
    columns, values = model.columns.tolist(), _numbers(model, "values")
    row_lower, row_upper = _numbers(model, "row_lower"), _numbers(model, "row_upper")
    for row in range(model.height):
        groups = collections.defaultdict(list)
        for at in range(model.starts[row], model.starts[row + 1]):
            groups[values[at]].append(columns[at])
        ordered = sorted(groups, key=lambda value: (-len(groups[value]), value))
        sides = row_lower[row], row_upper[row]
        rows[sides, tuple((value, tuple(sorted(groups[value]))) for value in ordered)] = None
    return list(rows)
