"""Cuts in fractions.

A state ends with 1 if it is a point, and with 0 if it is a direction. A cut ends with its
constant, so their product is its height at the point, or its rate along the direction.
"""

import dataclasses
import math
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

from mwpy_apps.common.rational_lp import Rational, RationalLp
from mwpy_apps.stochastic.cuts import FEASIBILITY

Vector: TypeAlias = tuple[Rational, ...]
MOST_CLUSTERS = 16  # Each cut makes every later exact solve dearer.


class Descent(Exception):
    """There is a direction along which the cost falls without end, from any feasible point."""


def product(left: Iterable[Rational], right: Iterable[Rational]) -> Rational:
    return sum(a * b for a, b in zip(left, right, strict=False) if a and b)


def state_of(x: Vector, handed: Iterable[int]) -> Vector:
    return (*(x[j] for j in handed), x[-1])


def pack_vector(vector: Iterable[Rational]) -> list[tuple[int, int]]:
    return [value.as_integer_ratio() for value in vector]


def unpack_vector(pairs: Iterable[tuple[int, int]]) -> Vector:
    return tuple(Fraction(*pair) for pair in pairs)


class Reply(NamedTuple):
    """What some outcomes gave at a state: a cut that meets their weighted cost there, or else a
    feasibility cut that is positive there.
    """

    feasible: bool
    cut: Vector

    @classmethod
    def nothing(cls, state: Vector) -> "Reply":
        return cls(True, (0,) * len(state))

    @classmethod
    def impossible(cls, state: Vector) -> "Reply":
        """Infeasible at every point. Its cut is 0 along any direction."""
        return cls(False, (0,) * (len(state) - 1) + (1,))

    def plus(self, other: "Reply", state: Vector, weight: Rational = 1) -> "Reply":
        if self.feasible and other.feasible:
            pairs = zip(self.cut, other.cut, strict=True)
            return Reply(True, tuple(a + weight * b if b else a for a, b in pairs))
        return max((one for one in (self, other) if not one.feasible), key=lambda r: r.depth(state))

    def depth(self, state: Vector) -> Any:
        """How far the state is from satisfying a feasibility cut."""
        steepest = max((max(slope, -slope) for slope in self.cut[:-1]), default=0)
        return Fraction(product(self.cut, state)) / steepest if steepest else math.inf

    def pack(self) -> list[Any]:
        return [self.feasible, pack_vector(self.cut)]

    @classmethod
    def unpack(cls, data: list[Any]) -> "Reply":
        return cls(data[0], unpack_vector(data[1]))


@dataclasses.dataclass
class ExactCuts:
    """The model of a node's future: the sum, over its clusters, of the highest cut."""

    count: int  # Of clusters.
    cuts: list[tuple[int, Vector]] = dataclasses.field(default_factory=list)

    @property
    def has_every_cluster(self) -> bool:
        return len({cluster for cluster, _ in self.cuts} - {FEASIBILITY}) == self.count

    def add(self, state: Vector, replies: Sequence[Reply]) -> None:
        """Keep the cuts that raise the model at the state."""
        for cluster, (feasible, cut) in enumerate(replies):
            if feasible:
                height = product(cut, state)
                others = (old for owner, old in reversed(self.cuts) if owner == cluster)
                if all(product(old, state) < height for old in others):
                    self.cuts.append((cluster, cut))
            elif (FEASIBILITY, cut) not in self.cuts:
                self.cuts.append((FEASIBILITY, cut))

    def extend(self, lp: RationalLp, handed: Sequence[int]) -> RationalLp:
        """Add a row for each cut, and a column for each cluster, which is 0 until it has a cut."""
        width, rows = len(lp.cost), list(lp.rows)
        for cluster, cut in self.cuts:
            row = {j: -slope for j, slope in zip(handed, cut, strict=False) if slope}
            rows.append(row if cluster == FEASIBILITY else row | {width + cluster: 1})
        held = {cluster for cluster, _ in self.cuts}
        limits = [math.inf if cluster in held else 0 for cluster in range(self.count)]
        constants = [cut[-1] for _, cut in self.cuts]
        return RationalLp(
            [*lp.cost, *[1] * self.count],
            rows,
            [*lp.lower[:width], *(-limit for limit in limits), *lp.lower[width:], *constants],
            [*lp.upper[:width], *limits, *lp.upper[width:], *[math.inf] * len(constants)],
        )
