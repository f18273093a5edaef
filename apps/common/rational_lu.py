"""Sparse Gaussian elimination in fractions."""

import heapq
from collections.abc import Callable, Mapping
from fractions import Fraction

Vector = dict[int, Fraction]


class Factors:
    """The LU factors of the largest regular part of a matrix, which is given by its rows.

    `rows` and `columns` are those of that part. Each step reports its cost to `spend`.
    """

    def __init__(self, matrix: Mapping[int, Mapping[int, int]], spend: Callable[[int], None]):
        self._steps: list[tuple[int, int, Fraction, Vector, Vector]] = []
        left = {i: {j: Fraction(value) for j, value in row.items()} for i, row in matrix.items()}
        holders: dict[int, set[int]] = {}
        for i, row in left.items():
            for j in row:
                holders.setdefault(j, set()).add(i)
        queue = sorted((len(rows), j) for j, rows in holders.items())
        while queue:  # The sparsest column first, and its sparsest row, to limit the fill.
            count, j = heapq.heappop(queue)
            if not count or count != len(holders[j]):
                continue
            i = min(holders[j], key=lambda i: (len(left[i]), i))
            row = left.pop(i)
            for k in row:
                holders[k].discard(i)
            pivot, multiples = row.pop(j), {}
            for other in holders[j]:
                target = left[other]
                multiple = multiples[other] = target.pop(j) / pivot
                spend((1 + len(row)) * cost_of(multiple))
                for k, value in row.items():
                    if entry := target.get(k, 0) - multiple * value:
                        target[k] = entry
                        holders[k].add(other)
                    else:
                        del target[k]
                        holders[k].discard(other)
            holders[j] = set()
            for k in row:
                heapq.heappush(queue, (len(holders[k]), k))
            self._steps.append((i, j, pivot, row, multiples))
        self.rows = {step[0] for step in self._steps}
        self.columns = {step[1] for step in self._steps}
        self.entries = sum(1 + len(step[3]) + len(step[4]) for step in self._steps)

    def solve(self, sides: Mapping[int, Fraction | int]) -> Vector:
        """The x, by column, that gives the rows these values. Zeros are left out."""
        rest, x = dict(sides), Vector()
        for i, _, _, _, multiples in self._steps:
            if side := rest.get(i):
                for other, multiple in multiples.items():
                    rest[other] = rest.get(other, 0) - multiple * side
        for i, j, pivot, row, _ in reversed(self._steps):
            if side := rest.get(i, 0) - sum(value * x[k] for k, value in row.items() if k in x):
                x[j] = side / pivot
        return x

    def solve_transposed(self, sides: Mapping[int, Fraction | int]) -> Vector:
        """The weights, by row, whose sum of the rows has these entries. Zeros are left out."""
        rest, y = dict(sides), Vector()
        for i, j, pivot, row, _ in self._steps:
            if side := rest.get(j):
                weight = y[i] = side / pivot
                for k, value in row.items():
                    rest[k] = rest.get(k, 0) - weight * value
        for i, _, _, _, multiples in reversed(self._steps):
            if shift := sum(multiple * y[k] for k, multiple in multiples.items() if k in y):
                y[i] = y.get(i, 0) - shift
        return {i: weight for i, weight in y.items() if weight}


def cost_of(value: Fraction | int) -> int:
    """The work of one operation on a number this long, where a short one takes 1."""
    words = (value.numerator.bit_length() + value.denominator.bit_length()) // 256
    return 1 + words + words * words // 32
