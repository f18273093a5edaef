"""A dense dual simplex method for programs with few rows, whose columns come in affine blocks.

Column (b, k) is `maps[b] @ (1, *points[:, k])`, for k in `range(*spans[b])`. The last two rows of
a map give the gain and the tie value. So pricing a column takes three multiplications, however
many rows there are. A slack is a block of one point. `homes[b]` is the row in which a block can
start in the basis: its slack's row, or the row that sums its probabilities.

Nothing here is trusted: a point is SOLVED or INFEASIBLE only with a certificate that was checked
against every column, and is otherwise left UNSURE.
"""

import numpy as np

from mwpy_apps.common.compiling import compiled
from mwpy_apps.moralhazard.model import Floats, Integers

SOLVED, INFEASIBLE, UNSURE = range(3)

_ARTIFICIAL = -1  # In place of a block: a unit column, which must end at zero and never returns.
_SMALLEST_PIVOT = 1e-8
_HARRIS_SLACK = 1e-12
_MOST_PIVOTS = 1000
_PIVOTS_BETWEEN_INVERSIONS = 40
_CHUNK = 32


@compiled
def solve_points(
    maps: Floats,
    homes: Integers,
    points: Floats,
    spans: Integers,
    search_spans: Integers,
    rights: Floats,
    tolerance: float,
    reach: float,
    values: Floats,
    verdicts: Integers,
) -> None:
    """Fill in the optimum, tie value and verdict for each right side, in order and warm-started.

    Only the columns in `search_spans` enter a basis. `reach` bounds the sum of a feasible x.
    """
    blocks, m = len(maps), rights.shape[1]
    gains, ties, face_gains = np.empty((blocks, 4)), np.empty((blocks, 4)), np.empty((blocks, 4))
    columns = 0
    for b in range(blocks):
        columns += spans[b, 1] - spans[b, 0]
        for t in range(4):
            gains[b, t], ties[b, t] = maps[b, m, t], maps[b, m + 1, t]
    basis, face_basis = np.empty((m, 2), np.intp), np.empty((m, 2), np.intp)
    inverse, face_inverse = np.empty((m, m)), np.empty((m, m))
    face, face_spans = np.empty((3, columns)), np.empty((blocks, 2), np.intp)
    spare, spare_spans = np.empty((3, columns)), np.empty((blocks, 2), np.intp)
    x, warm = np.empty(m), False
    for point in range(len(rights)):
        right = rights[point]
        while True:
            if not warm:
                _start(maps, gains, homes, points, search_spans, basis, inverse)
            verdict = _solve(
                maps, gains, points, search_spans, spans, right, tolerance, reach,
                basis, inverse, x, face, face_spans,
            )  # fmt: skip
            again, warm = warm and verdict == UNSURE, verdict != UNSURE
            if not again:
                break
        value = tie = np.nan
        if verdict == SOLVED:
            value, tie = _total(gains, points, basis, x), _total(ties, points, basis, x)
            alternatives = face_spans[blocks - 1, 1]
            for i in range(m):
                alternatives -= basis[i, 0] != _ARTIFICIAL
            if alternatives and abs(tie) > tolerance / 10:
                sign = 1.0 if tie > 0 else -1.0
                for b in range(blocks):
                    for t in range(4):
                        face_gains[b, t] = -sign * ties[b, t]
                _start(maps, face_gains, homes, face, face_spans, face_basis, face_inverse)
                if _solve(
                    maps, face_gains, face, face_spans, face_spans, right, tolerance, reach,
                    face_basis, face_inverse, x, spare, spare_spans,
                ) != SOLVED:  # fmt: skip
                    verdict = UNSURE
                tie = _total(ties, face, face_basis, x)
                if sign * tie < 0:
                    tie = 0.0
        values[point, 0], values[point, 1], verdicts[point] = value, tie, verdict


@compiled
def _start(
    maps: Floats,
    gains: Floats,
    homes: Integers,
    points: Floats,
    spans: Integers,
    basis: Integers,
    inverse: Floats,
) -> None:
    """The slacks, and the best column of each lottery, make a dual feasible basis."""
    for i in range(len(basis)):
        basis[i, 0], basis[i, 1], best = _ARTIFICIAL, i, -np.inf
        for b in range(len(maps)):
            if homes[b] == i:
                for k in range(spans[b, 0], spans[b, 1]):
                    gain = _at(gains, b, points, k)
                    if gain > best:
                        basis[i, 0], basis[i, 1], best = b, k, gain
    _invert(maps, points, basis, inverse)


@compiled
def _solve(
    maps: Floats,
    gains: Floats,
    points: Floats,
    search_spans: Integers,
    spans: Integers,
    right: Floats,
    tolerance: float,
    reach: float,
    basis: Integers,
    inverse: Floats,
    x: Floats,
    face: Floats,
    face_spans: Integers,
) -> int:
    """Pivot from a dual feasible basis. When SOLVED, `face` has the columns that cost nothing."""
    m = len(basis)
    prices, ray, column = np.empty(m), np.empty(m), np.empty(m)
    costs, slopes = np.empty((len(maps), 4)), np.empty((len(maps), 4))
    near = np.empty((face.shape[1], 2), np.intp)
    stale = 0
    for _ in range(_MOST_PIVOTS):
        leaving, steepest = -1, 0.0
        for i in range(m):
            level = norm = 0.0
            for j in range(m):
                level += inverse[i, j] * right[j]
                norm += inverse[i, j] ** 2
            x[i] = level
            wrong = abs(level) if basis[i, 0] == _ARTIFICIAL else -level
            if wrong > tolerance and wrong**2 > steepest * norm:
                leaving, steepest = i, wrong**2 / norm
        if stale and (leaving < 0 or stale >= _PIVOTS_BETWEEN_INVERSIONS):
            _invert(maps, points, basis, inverse)
            stale = 0
            continue
        for j in range(m):
            prices[j] = 0.0
        for i in range(m):
            if basis[i, 0] != _ARTIFICIAL:
                gain = _at(gains, basis[i, 0], points, basis[i, 1])
                for j in range(m):
                    prices[j] += gain * inverse[i, j]
        _price(maps, prices, costs)
        for b in range(len(maps)):
            for t in range(4):
                costs[b, t] -= gains[b, t]
        if leaving < 0:
            least_cost = _gather(costs, points, spans, tolerance, face, face_spans)
            gap = _total(gains, points, basis, x) - _dot(prices, right)
            feasible = _is_feasible(maps, points, basis, x, right, tolerance)
            optimal = feasible and least_cost >= -tolerance and abs(gap) <= tolerance
            return SOLVED if optimal else UNSURE
        size = 0.0
        for j in range(m):
            ray[j] = inverse[leaving, j] if x[leaving] < 0 else -inverse[leaving, j]
            size += abs(ray[j])
        _price(maps, ray, slopes)
        b, k = _ratio_test(costs, slopes, points, search_spans, near)
        if b < 0:  # Farkas: along the ray no column is negative, and the right side is.
            least_slope = _gather(slopes, points, spans, 0.0, face, face_spans)
            proved = _dot(ray, right) - reach * least_slope < -tolerance * size
            return INFEASIBLE if proved else UNSURE
        _fill(maps, b, points, k, column)
        _pivot(inverse, column, leaving, ray)
        basis[leaving, 0], basis[leaving, 1] = b, k
        stale += 1
    return UNSURE


@compiled
def _ratio_test(
    costs: Floats, slopes: Floats, points: Floats, spans: Integers, near: Integers
) -> tuple[int, int]:
    """Harris's rule: the largest pivot among the columns whose cost reaches zero about first."""
    step, count = 1e30, 0
    for b in range(len(costs)):
        for first in range(spans[b, 0], spans[b, 1], _CHUNK):
            last = min(first + _CHUNK, spans[b, 1])
            if not _any_below(
                costs[b, 0] + step * slopes[b, 0],
                costs[b, 1] + step * slopes[b, 1],
                costs[b, 2] + step * slopes[b, 2],
                costs[b, 3] + step * slopes[b, 3],
                points, first, last, _HARRIS_SLACK,
            ):  # fmt: skip
                continue
            for k in range(first, last):
                pivot, cost = -_at(slopes, b, points, k), max(_at(costs, b, points, k), 0.0)
                if pivot > _SMALLEST_PIVOT and cost <= step * pivot:
                    step = min(step, (cost + _HARRIS_SLACK) / pivot)
                    near[count, 0], near[count, 1] = b, k
                    count += 1
    best_block, best_point, largest = -1, -1, 0.0
    for n in range(count):
        b, k = near[n, 0], near[n, 1]
        pivot = -_at(slopes, b, points, k)
        if pivot > largest and _at(costs, b, points, k) <= step * pivot:
            best_block, best_point, largest = b, k, pivot
    return best_block, best_point


@compiled
def _gather(
    forms: Floats, points: Floats, spans: Integers, limit: float, kept: Floats, kept_spans: Integers
) -> float:
    """Keep the columns at which the forms are at most `limit`. Return their least value, or 0."""
    count, least = 0, 0.0
    for b in range(len(forms)):
        kept_spans[b, 0] = count
        for first in range(spans[b, 0], spans[b, 1], _CHUNK):
            last = min(first + _CHUNK, spans[b, 1])
            if _any_below(
                forms[b, 0], forms[b, 1], forms[b, 2], forms[b, 3], points, first, last, limit
            ):
                for k in range(first, last):
                    value = _at(forms, b, points, k)
                    if value <= limit:
                        least = min(least, value)
                        for t in range(3):
                            kept[t, count] = points[t, k]
                        count += 1
        kept_spans[b, 1] = count
    return least


@compiled
def _any_below(
    a: float, b: float, c: float, d: float, points: Floats, first: int, last: int, limit: float
) -> bool:
    """Nearly all the time goes here. With no branch and unsigned indices, it is vectorized."""
    found = 0
    for k in range(np.uintp(first), np.uintp(last)):
        found += a + b * points[0, k] + c * points[1, k] + d * points[2, k] <= limit
    return found > 0


@compiled
def _is_feasible(
    maps: Floats, points: Floats, basis: Integers, x: Floats, right: Floats, tolerance: float
) -> bool:
    for j in range(len(right)):
        residual = -right[j]
        for i in range(len(basis)):
            if basis[i, 0] != _ARTIFICIAL:
                residual += x[i] * _entry(maps, basis[i, 0], j, points, basis[i, 1])
        if not (abs(residual) <= tolerance and x[j] >= -tolerance):
            return False
    return True


@compiled
def _invert(maps: Floats, points: Floats, basis: Integers, inverse: Floats) -> None:
    """Pivot the columns into an identity, each at its largest entry. That reorders the basis.

    A singular basis leaves NaN or huge numbers, which no certificate survives.
    """
    m = len(basis)
    wanted, column, scratch, taken = basis.copy(), np.empty(m), np.empty(m), np.zeros(m, np.intp)
    for i in range(m):
        for j in range(m):
            inverse[i, j] = i == j
        basis[i, 0], basis[i, 1] = _ARTIFICIAL, i
        if wanted[i, 0] == _ARTIFICIAL:
            taken[wanted[i, 1]] = 1
    for n in range(m):
        if wanted[n, 0] == _ARTIFICIAL:
            continue
        _fill(maps, wanted[n, 0], points, wanted[n, 1], column)
        row, largest = 0, -1.0
        for i in range(m):
            size = -1.0 if taken[i] else abs(_row_times(inverse, i, column))
            if size > largest:
                row, largest = i, size
        _pivot(inverse, column, row, scratch)
        basis[row, 0], basis[row, 1], taken[row] = wanted[n, 0], wanted[n, 1], 1


@compiled
def _pivot(inverse: Floats, column: Floats, row: int, scratch: Floats) -> None:
    m, pivot = len(column), _row_times(inverse, row, column)
    for j in range(m):
        inverse[row, j] = scratch[j] = inverse[row, j] / pivot
    for i in range(m):
        factor = _row_times(inverse, i, column)
        if i != row and factor != 0:
            for j in range(m):
                inverse[i, j] -= factor * scratch[j]


@compiled
def _price(maps: Floats, weights: Floats, forms: Floats) -> None:
    """Set each block's form to the weighted sum of its rows."""
    for b in range(len(maps)):
        f0 = f1 = f2 = f3 = 0.0
        for j in range(len(weights)):
            f0 += weights[j] * maps[b, j, 0]
            f1 += weights[j] * maps[b, j, 1]
            f2 += weights[j] * maps[b, j, 2]
            f3 += weights[j] * maps[b, j, 3]
        forms[b, 0], forms[b, 1], forms[b, 2], forms[b, 3] = f0, f1, f2, f3


@compiled
def _total(forms: Floats, points: Floats, basis: Integers, x: Floats) -> float:
    total = 0.0
    for i in range(len(basis)):
        if basis[i, 0] != _ARTIFICIAL:
            total += x[i] * _at(forms, basis[i, 0], points, basis[i, 1])
    return total


@compiled
def _fill(maps: Floats, b: int, points: Floats, k: int, column: Floats) -> None:
    for j in range(len(column)):
        column[j] = _entry(maps, b, j, points, k)


@compiled
def _entry(maps: Floats, b: int, j: int, points: Floats, k: int) -> float:
    x, y, z = points[0, k], points[1, k], points[2, k]
    return float(maps[b, j, 0] + maps[b, j, 1] * x + maps[b, j, 2] * y + maps[b, j, 3] * z)


@compiled
def _at(forms: Floats, b: int, points: Floats, k: int) -> float:
    x, y, z = points[0, k], points[1, k], points[2, k]
    return float(forms[b, 0] + forms[b, 1] * x + forms[b, 2] * y + forms[b, 3] * z)


@compiled(fastmath={"reassoc"})
def _row_times(matrix: Floats, i: int, column: Floats) -> float:
    total = 0.0
    for j in range(len(column)):
        total += matrix[i, j] * column[j]
    return total


@compiled
def _dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for j in range(len(left)):
        total += left[j] * right[j]
    return total
