"""A program's periods and subtrees as linear programs in fractions."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from mwpy_apps.common.rational_lp import RationalLp, TooMuchWork, is_finite
from mwpy_apps.stochastic import rounded
from mwpy_apps.stochastic.program import COST, LOWER, RHS, UPPER, Program
from mwpy_apps.stochastic.tree import ExplicitTree, IndependentTree, Node, Tree

SMALL = 2_000  # Rows, columns and entries. A subtree of this size is solved as one program.
_DECOMPOSED_PERIODS = 3  # The numbers in cuts grow longer with each.
_LARGEST = 500_000
_WIDENED_FOR, _MOST_WIDENING = 1e3, 1e-6  # A rounded entry's error grows with its column's value.


class Outcome(NamedTuple):
    chance: Fraction
    values: Sequence[float]
    node: Node


class _Period:
    """The columns are the state, and then the period's own."""

    def __init__(self, program: Program, period: int) -> None:
        state, own, rows = program.state(period), program.columns(period), program.rows(period)
        columns = np.r_[state, own]
        place = {column: index for index, column in enumerate(columns.tolist())}
        self.inherited, self.width = len(state), len(columns)
        self.handed = [place[column] for column in program.state(period + 1).tolist()]
        matrix = program.matrix[rows][:, columns].tolil()
        self.rows = [
            dict(zip(*row, strict=True)) for row in zip(matrix.rows, matrix.data, strict=True)
        ]
        self.size = len(rows) + len(own) + matrix.nnz
        self.rhs = program.rhs[rows].tolist()
        self.spans = np.c_[program.below[rows], program.above[rows]].tolist()
        self.tables = {
            kind: [0.0] * len(state) + values[own].tolist()
            for kind, values in {
                COST: program.cost,
                LOWER: program.lower,
                UPPER: program.upper,
            }.items()
        }
        self.random = [
            (row if row < 0 else int(rows.searchsorted(row)), place.get(column, RHS))
            for row, column in program.random[period].T.tolist()
        ]


class ExactProgram:
    """It minimizes, in the file's own unit and without its constant."""

    def __init__(
        self, program: Program, tree: Tree, reading: rounded.Reading, costless: bool = False
    ) -> None:
        self._number = rounded.reader(program, reading)
        self._widened, self._unit = reading == "widened", 0.0 if costless else abs(program.unit)
        self.periods = [_Period(program, period) for period in range(program.periods)]
        chance = rounded.simplest if reading == "simplest" else rounded.written
        self.tree = _with_exact_chances(tree, chance)

    def outcomes(self, period: int, node: Node, start: int, stop: int) -> Iterator[Outcome]:
        chances, values, nodes = self.tree.outcomes(period, node, start, stop)
        if isinstance(self.tree, IndependentTree) and self.tree.sample:
            chances = np.full(stop - start, Fraction(1, self.tree.sample.size))
        return map(Outcome, chances.tolist(), values.tolist(), map(tuple, nodes.tolist()))

    def subtree_size(self, period: int) -> float:
        """The mean, over the histories that end with this period."""
        later = enumerate(self.periods[period:], period)
        return sum(self.tree.count(t) * one.size for t, one in later) / self.tree.count(period)

    def is_whole(self, period: int) -> bool:
        """Whether this period's programs hold their whole subtrees, and so need no cuts."""
        last = min(len(self.periods) - 1, _DECOMPOSED_PERIODS)
        return period >= last or self.subtree_size(period) <= SMALL

    def period_lp(self, period: int, values: Sequence[float]) -> RationalLp:
        """The state's columns are fixed at 0."""
        one, number = self.periods[period], self._number
        rows, rhs = [row.copy() for row in one.rows], one.rhs.copy()
        tables = {kind: table.copy() for kind, table in one.tables.items()}
        for (row, column), value in zip(one.random, values, strict=True):
            if column == RHS:
                rhs[row] = value
            else:
                (tables[row] if row < 0 else rows[row])[column] = value
        ends: list[list[Any]] = []
        for side, kind in enumerate((LOWER, UPPER)):
            bounds = [number(bound) for bound in tables[kind]]
            for value, span in zip(rhs, (pair[side] for pair in one.spans), strict=True):
                if math.isinf(span):
                    bounds.append(span)
                else:
                    bounds.append(number(value) + number(span) if span else number(value))
            if self._widened:
                errors = [*map(rounded.error_of, tables[kind]), *map(_error, rows, rhs, one.spans)]
                bounds = [
                    bound + (2 * side - 1) * number(float(f"{error:.1e}"))
                    if is_finite(bound)
                    else bound
                    for bound, error in zip(bounds, errors, strict=True)
                ]
            ends.append(bounds)
        return RationalLp(
            [number(cost * self._unit) for cost in tables[COST]],
            [{j: number(value) for j, value in row.items() if value} for row in rows],
            *ends,
        )

    def subtree_lp(self, period: int, values: Sequence[float], node: Node) -> RationalLp:
        """The extensive form. It starts with the columns of the period's own program."""
        if period == len(self.periods) - 1:
            return self.period_lp(period, values)
        if self.subtree_size(period) > _LARGEST:
            raise TooMuchWork
        inherited = self.periods[period].inherited
        cost, lower, upper = (list[Any]([0] * inherited) for _ in range(3))
        rows, row_lower, row_upper = list[Any](), list[Any](), list[Any]()
        waiting = [(period, Outcome(Fraction(1), values, node), list(range(inherited)))]
        while waiting:
            t, (chance, values, node), state = waiting.pop()
            one, lp = self.periods[t], self.period_lp(t, values)
            own = slice(one.inherited, one.width)
            places = [*state, *range(len(cost), len(cost) + one.width - one.inherited)]
            cost += [chance * value for value in lp.cost[own]]
            rows += [{places[j]: value for j, value in row.items()} for row in lp.rows]
            for columns, sides, ends in (lower, row_lower, lp.lower), (upper, row_upper, lp.upper):
                columns.extend(ends[own])
                sides.extend(ends[one.width :])
            if t + 1 < len(self.periods):
                handed = [places[j] for j in one.handed]
                for child in self.outcomes(t + 1, node, 0, self.tree.fan(t + 1, node)):
                    waiting.append((t + 1, child._replace(chance=chance * child.chance), handed))
        return RationalLp(cost, rows, lower + row_lower, upper + row_upper)


def _error(row: dict[int, float], rhs: float, spans: list[float]) -> float:
    entries = sum(map(rounded.error_of, row.values()))
    sides = sum(map(rounded.error_of, [rhs, *spans]))
    return sides + max(entries, min(_WIDENED_FOR * entries, _MOST_WIDENING))


def _with_exact_chances(tree: Tree, number: Callable[[float], Fraction]) -> Tree:
    def exact(chances: Any) -> Any:
        return np.array([number(chance) for chance in chances.tolist()], object)

    if isinstance(tree, IndependentTree):
        blocks = [block._replace(probabilities=exact(block.probabilities)) for block in tree.blocks]
        return tree if tree.sample else dataclasses.replace(tree, blocks=blocks)
    weights, given = exact(tree.scenario_probabilities()), list[Any]()
    for period in range(len(tree.parents) - 1, 0, -1):
        earlier = np.full(tree.count(period - 1), Fraction(period == 1))
        if period > 1:
            np.add.at(earlier, tree.parents[period], weights)
        given.append(weights / earlier[tree.parents[period]])
        weights = earlier
    return ExplicitTree(tree.parents, [weights, *reversed(given)], tree.values)
