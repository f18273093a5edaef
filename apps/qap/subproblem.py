"""What is left of an instance when some facilities are placed."""

import math
from dataclasses import dataclass

import numpy as np

from mwpy_apps.common.compiling import compiled
from mwpy_apps.common.simd import FLAT_LANES, aligned, load_flat, store_flat
from mwpy_apps.qap import gilmore_lawler
from mwpy_apps.qap.ascent import ascend
from mwpy_apps.qap.assignment import HUGE, assign
from mwpy_apps.qap.instance import Array, Instance

_NO_MULTIPLIERS = np.zeros(0, np.float32)


@dataclass(slots=True)
class Subproblem:
    """Row i stands for `facilities[i]`, and column j for `locations[j]`.

    A way to place the rest costs `constant`, plus `linear[i, j]` for each i at j, plus
    a[i, k] · b[j, l] for each i at j and k at l. No term is negative but the constant.

    The *goal* is the highest cost that would beat the incumbent, and it must never rise. Bounds
    hold for the solutions that reach it.
    """

    facilities: list[int]
    locations: list[int]
    bound: int
    constant: int
    terms: Array
    """a, b and linear."""
    floors: Array
    """The bound if i goes to j. A placement whose floor is above the goal is ruled out."""
    multipliers: Array
    """The ascent's, or empty."""

    @classmethod
    def whole(cls, instance: Instance) -> "Subproblem":
        size, flow, distance = instance.size, instance.flow, instance.distance
        (a, least_a), (b, least_b) = _from_zero(flow), _from_zero(distance)
        linear = np.outer(flow.diagonal(), distance.diagonal())
        constant = least_a * int(b.sum()) + least_b * int(a.sum())
        constant += size * (size - 1) * least_a * least_b + size * int(linear.min())
        terms = np.array([a, b, linear - linear.min()])
        everything, floors = list(range(size)), np.full((size, size), constant)
        return cls(everything, everything, constant, constant, terms, floors, _NO_MULTIPLIERS)

    def place(self, row: int, column: int) -> "Subproblem":
        """The last row and column take the places of those that go."""
        facilities, locations = self.facilities.copy(), self.locations.copy()
        facilities[row], locations[column] = facilities[-1], locations[-1]
        paid, *arrays = _place(self.terms, self.floors, self.multipliers, row, column)
        bound, constant = self.floors.item(row, column), self.constant + paid
        return Subproblem(facilities[:-1], locations[:-1], max(bound, constant), constant, *arrays)

    def bound_by_gilmore_lawler(self, goal: int) -> None:
        a, b, linear = self.terms
        costs = np.where(self.floors > goal, HUGE, linear + gilmore_lawler.placement_costs(a, b))
        total = self.constant + assign(costs, np.zeros(len(a), np.int64))
        self.bound = max(self.bound, total)
        self.floors = np.maximum(np.maximum(self.floors, self.bound), total + costs)

    def bound_by_ascent(self, goal: int, scale: int, rounds: int, *, patient: bool = True) -> None:
        """Take that many rounds, and if `patient` more while they may close the gap."""
        if not len(self.multipliers):
            self._start_multipliers()
        state = self.terms, self.constant, self.floors, self.multipliers
        self.bound = ascend(*state, scale, self.bound, goal, rounds, patient)

    def cost_step(self) -> int:
        """What any two costs differ by a multiple of."""
        a, b, linear = (int(np.gcd.reduce(term, axis=None)) for term in self.terms)
        both_ways = np.array_equal(self.terms[:2], self.terms[:2].transpose(0, 2, 1))
        return math.gcd(a * b * (2 if both_ways else 1), linear) or 1

    def finest_scale(self) -> int:
        """A scale for the ascent that leaves its multipliers room to exceed any cost."""
        a, b, linear = (max(int(term.max()), 1) for term in self.terms)
        m = len(self.facilities)
        return 1 << max(0, 44 - (m * m * a * b + m * linear).bit_length())

    def _start_multipliers(self) -> None:
        m = len(self.facilities)
        width = -(-m // FLAT_LANES) * FLAT_LANES
        self.multipliers = aligned(2 * m * m * width, np.float32)
        start = gilmore_lawler.multipliers(self.terms[0], self.terms[1])
        self.multipliers.reshape(2, m, m, width)[..., :m] = start


def _from_zero(matrix: Array) -> tuple[Array, int]:
    """Take the least entry off the diagonal from all of them, and clear the diagonal."""
    apart = ~np.eye(len(matrix), dtype=bool)
    least = int(matrix[apart].min()) if apart.any() else 0
    return (matrix - least) * apart, least


@compiled
def _place(
    terms: Array, floors: Array, multipliers: Array, row: int, column: int
) -> tuple[int, Array, Array, Array]:
    m = len(floors) - 1
    new_terms, new_floors = np.zeros((3, m, m), np.int64), np.zeros((m, m), np.int64)
    for i in range(m):
        old_i, old_location = m if i == row else i, m if i == column else i
        for j in range(m):
            old_j = m if j == column else j
            new_terms[0, i, j] = terms[0, old_i, m if j == row else j]
            new_terms[1, i, j] = terms[1, old_location, old_j]
            new_terms[2, i, j] = (
                terms[2, old_i, old_j]
                + terms[0, old_i, row] * terms[1, old_j, column]
                + terms[0, row, old_i] * terms[1, column, old_j]
            )
            new_floors[i, j] = floors[old_i, old_j]
    old_width = len(multipliers) // (2 * (m + 1) ** 2)
    width = min(old_width, -(-m // FLAT_LANES) * FLAT_LANES)
    kept = aligned(2 * m * m * width, np.float32)
    for side in range(2 if width else 0):
        for p in range(m):
            old_p = m if p == (column if side else row) else p
            for i in range(m):
                old = ((side * (m + 1) + old_p) * (m + 1) + (m if i == row else i)) * old_width
                new = ((side * m + p) * m + i) * width
                for start in range(0, width, FLAT_LANES):
                    store_flat(kept, new + start, load_flat(multipliers, old + start))
                if column < m:
                    kept[new + column] = multipliers[old + m]
    return terms[2, row, column], new_terms, new_floors, kept
