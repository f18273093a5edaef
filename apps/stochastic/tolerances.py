"""Every tolerance of the method in double precision, and what is raised when one is not met."""

GAP = 1e-7  # The default for the bounds' relative distance.
SETTLED_GAP = 1e-6  # Enough, once rounding lets the bounds come no closer.
WARM_UP_GAP = 1e-4

# What HiGHS aims for, at first and when its answer fails a check.
SOLVER_VIOLATION, SOLVER_REDUCED_COST, SOLVER_TIGHTEST = 1e-7, 1e-9, 1e-10

# Each is above the one before, or a point could satisfy a cut and yet be cut off again.
CUT_VIOLATION = 1e-9  # What HiGHS aims for where there are feasibility cuts.
LEAST_INFEASIBILITY = 2e-9
CHECKED_VIOLATION = 5e-9  # Of a row, relative to its terms or to 1.
# Of a row's terms, however small they are: other rows may multiply a tiny miss into a large gain.
SMALL_ROW_VIOLATION = 1e-7
NOISES = 1e-9, 1e-12, 0.0  # A point is tried with its values up to each of these made 0.
MOST_VIOLATION = 1e-6  # However large the terms are, and with the rounding of their sum.

# Relative to the terms that it sums, a reduced cost this small is the rounding in HiGHS's duals.
CANCELLED_COST = 1e-11
STRAY_DUAL = 1e-11  # Of the largest. If the duals fail, they are tried without such ones.

DUALITY_GAP = 1e-9  # Of a single program, relative to the terms of its objective.
CANCELLATION = 1e-14  # What a sum may be wrong by, relative to its terms.
# The share of that which a feasibility cut allows for: a few roundings. With all of it, the points
# on the cut would fail their check. A proof that uses the cut allows for more.
FEASIBILITY_SHARE = 0.1
ROUNDING = 1e-10  # Relative. A cut that adds less to the model is not new.
LEAST_RADIUS = 1e-6  # Of the trust region.
REACH = 1e7  # How far to follow a model that falls without end.


class Undecided(ArithmeticError):
    """The program may be unbounded, or be beyond double precision. Fractions must decide."""
