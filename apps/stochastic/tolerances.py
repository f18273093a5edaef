"""Every tolerance, and what is raised when one cannot be met."""

GAP = 1e-7  # The default for the bounds' relative distance.
SETTLED_GAP = 1e-6  # Enough, once rounding lets the bounds come no closer.
WARM_UP_GAP = 1e-4

# Each is above the one before, or a point could satisfy a cut and yet be cut off again.
SOLVER_VIOLATION = 1e-7
LEAST_INFEASIBILITY = 5e-7
FORGIVEN_VIOLATION = 1e-6
CHECKED_VIOLATION = 2e-6

# Reduced costs: what HiGHS aims for, what passes in a bound, and in a proof of infeasibility.
SOLVER_REDUCED_COST, CHECKED_REDUCED_COST, FARKAS_REDUCED_COST = 1e-9, 1e-7, 1e-11

DUALITY_GAP = 1e-9  # Of a single program, relative to the terms of its objective.
CANCELLATION = 1e-14  # What a sum may be wrong by, relative to its terms.
ROUNDING = 1e-10  # Relative. A cut that adds less to the model is not new.
RAY_DESCENT = 1e-7  # Of the largest cost, along a direction of length 1.
LEAST_RADIUS = 1e-6  # Of the trust region.

# How far to follow a model that falls without end: before a ray is sought, and if there is none.
FIRST_REACH, LAST_REACH = 1e7, 1e13


class Undecided(ArithmeticError):
    """The program may be unbounded, or be beyond the precision of floats."""
