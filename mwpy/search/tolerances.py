"""Every tolerance of the search."""

import math
from typing import NamedTuple

_OBJECTIVE_TOLERANCE = 1e-9


class Pruning(NamedTuple):
    ceiling: float
    absolute_gap: float
    relative_gap: float

    def cutoff(self, objective: float) -> float:
        """The bound from which a node is not worth searching, given a solution's objective."""
        if objective == math.inf:
            return self.ceiling
        gap = max(self.absolute_gap, self.relative_gap * abs(objective))
        return min(objective - gap, self.ceiling)


def same_objective(claimed: float, checked: float) -> bool:
    """Whether a kernel and the master agree on a solution, but for rounding."""
    return math.isclose(
        claimed, checked, rel_tol=_OBJECTIVE_TOLERANCE, abs_tol=_OBJECTIVE_TOLERANCE
    )
