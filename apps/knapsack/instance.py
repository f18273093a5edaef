"""An instance, in exact whole units."""

from collections.abc import Sequence
from dataclasses import dataclass, field

MAX_TOTAL = 9 * 10**18
"""The profits' sum and the weights' must be below this, to fit 64 bits with room for rounding."""


@dataclass(frozen=True)
class Instance:
    """A profit of 1 here is 10**-profit_places in the file, and likewise for weights."""

    profits: list[int]
    weights: list[int]
    capacity: int
    profit_places: int = 0
    weight_places: int = 0
    # Of a table: what the lines held that are no items.
    left_out: dict[int, str] = field(default_factory=dict, compare=False)

    def profit_of(self, solution: Sequence[int]) -> int:
        """Return the profit of the items at these positions, and raise if they are no solution."""
        if len(set(solution)) != len(solution):
            raise ValueError("the solution takes an item twice")
        if not all(0 <= item < len(self.weights) for item in solution):
            raise ValueError("the solution takes an item that does not exist")
        if self.weight_of(solution) > self.capacity:
            raise ValueError("the solution weighs more than the capacity")
        return sum(self.profits[item] for item in solution)

    def weight_of(self, solution: Sequence[int]) -> int:
        return sum(self.weights[item] for item in solution)
