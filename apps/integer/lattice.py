"""Directions in which a polyhedron is thin, after Lenstra. They only guide the branching.

A polyhedron without integer points is thin in some whole direction, though it may be wide in that
of every column. Branching on such a direction closes it in a few nodes.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from typing import Any

from mwpy_apps.common.rational_lp import Basis, Rational, RationalLp, Simplex, is_finite
from mwpy_apps.integer.exact import Direction

_SPARE_BITS = 32

Matrix = list[list[int]]


def reach_of(rows: Iterable[Mapping[int, Rational]], columns: list[int]) -> int:
    """A length past any minor of the rows, and so past any short vector of their lattice."""
    sizes = (sum(abs(math.ceil(row.get(j, 0))) for j in columns) for row in rows)
    return 1 << _SPARE_BITS + sum(sorted(size.bit_length() for size in sizes)[-len(columns) :])


def thin_direction(
    lp: RationalLp,
    basis: Basis,
    x: Sequence[Rational],
    columns: list[int],
    reach: int,
    directions: Matrix,
) -> Direction:
    """The thinnest direction in these columns that the LP has not fixed at a whole value.

    `x` is a point of the LP, and fractional in one of them. `directions` is a basis of all whole
    directions, and is reduced in place: that of a nearby node needs little more.
    """
    lower, upper = list(lp.lower), list(lp.upper)
    for j in columns:
        lower[j] = lower[j] if is_finite(lower[j]) else math.floor(x[j]) - reach
        upper[j] = upper[j] if is_finite(upper[j]) else math.ceil(x[j]) + reach
    simplex = Simplex(lp._replace(lower=lower, upper=upper), basis)
    chords = _chords(simplex, columns)
    spans = [[round(reach * value) for value in chord] for chord in chords]
    vectors = reduced([[*each, *(_dot(each, span) for span in spans)] for each in directions])
    directions[:] = [vector[: len(columns)] for vector in vectors]
    point = [x[j] for j in columns]
    for vector in sorted(vectors, key=lambda vector: _dot(vector, vector)):
        weights = vector[: len(columns)]
        if _dot(weights, point).denominator > 1 or any(_dot(weights, chord) for chord in chords):
            sign = 1 if next(filter(None, weights)) > 0 else -1
            return tuple((j, sign * w) for j, w in zip(columns, weights, strict=True) if w)
    raise ValueError("the point is whole in every column")


def _dot(one: Sequence[Any], other: Sequence[Any]) -> Any:
    return sum(a * b for a, b in zip(one, other, strict=True))


def _chords(simplex: Simplex, columns: list[int]) -> list[list[Rational]]:
    """Chords that span the polyhedron, each the longest across the ones before.

    Its width in any direction is then near their lengths in that direction.
    """
    left: list[list[Rational]] = [[int(j == k) for k in columns] for j in columns]
    chords = []
    while left:
        weights = left.pop()
        least, most = (
            simplex.solve({j: sign * w for j, w in zip(columns, weights, strict=True)}).x
            for sign in (1, -1)
        )
        chord = [most[j] - least[j] for j in columns]
        if width := _dot(weights, chord):
            chords.append(chord)
            for other in left:
                share = Fraction(_dot(other, chord), width)
                other[:] = [a - share * b for a, b in zip(other, weights, strict=True)]
    return chords


def reduced(vectors: Matrix) -> Matrix:
    """Lenstra, Lenstra and Lovász's reduction of independent vectors, in integers alone.

    `minors[k]` is the Gram determinant of the first k, and `shares[k][j]` is the Gram-Schmidt
    coefficient of vector k on vector j, times minors[j + 1].
    """
    basis, minors = [list(vector) for vector in vectors], [1]
    shares: list[list[int]] = []
    for k, vector in enumerate(basis):
        shares.append([])
        for j in range(k + 1):
            product = _dot(vector, basis[j])
            for i in range(j):
                product = (minors[i + 1] * product - shares[k][i] * shares[j][i]) // minors[i]
            (shares[k] if j < k else minors).append(product)
    k = 1
    while k < len(basis):
        for j in reversed(range(k)):
            if times := (2 * shares[k][j] + minors[j + 1]) // (2 * minors[j + 1]):
                basis[k] = [a - times * b for a, b in zip(basis[k], basis[j], strict=True)]
                shares[k][j] -= times * minors[j + 1]
                for i in range(j):
                    shares[k][i] -= times * shares[j][i]
        share = shares[k][k - 1]
        swapped = (minors[k - 1] * minors[k + 1] + share * share) // minors[k]
        if 10 * swapped >= 9 * minors[k]:
            k += 1
            continue
        basis[k - 1], basis[k] = basis[k], basis[k - 1]
        shares[k - 1], shares[k] = shares[k][:-1], [*shares[k - 1], share]
        for later in shares[k + 1 :]:
            before = later[k]
            later[k] = (minors[k + 1] * later[k - 1] - share * before) // minors[k]
            later[k - 1] = (swapped * before + share * later[k]) // minors[k + 1]
        minors[k] = swapped
        k = max(k - 1, 1)
    return basis
