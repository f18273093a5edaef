"""Small, nasty integer programs, and their exact optima by means that share nothing with mwpy."""

import itertools
import math
import random
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

NARROW, WIDE, CONTINUOUS = "narrow", "wide", "continuous"
_SPREADS = [(0, 0), (0, 2), (0, 6), (-3, 6), (-4, 4), (0, 8), (-2, 7), (-6, 0), (-6, 3), (-6, 8)]
_SIGNS = {"<=": [1], ">=": [-1], "=": [1, -1]}


class Column(NamedTuple):
    kind: str
    lower: float
    upper: float


class Program(NamedTuple):
    """Minimize. Equations in integers leave the wide integer columns one direction at most."""

    columns: list[Column]
    cost: list[Decimal]
    constant: Decimal
    rows: list[tuple[list[Decimal], str, Decimal]]

    def as_lp(self):
        def terms(row):
            return " ".join(f"{'-+'[a >= 0]} {abs(a):f} x{j}" for j, a in enumerate(row) if a)

        cost = " ".join(f"{'-+'[c >= 0]} {abs(c):f} x{j}" for j, c in enumerate(self.cost))
        lines = ["minimize", f" cost: {cost} {'-+'[self.constant >= 0]} {abs(self.constant):f}"]
        lines += ["subject to"]
        lines += [f" r{i}: {terms(row)} {s} {b:f}" for i, (row, s, b) in enumerate(self.rows)]
        lines += ["bounds"]
        lines += [f" {low} <= x{j} <= {high:+}" for j, (_, low, high) in enumerate(self.columns)]
        whole = (f"x{j}" for j, column in enumerate(self.columns) if column.kind != CONTINUOUS)
        return "\n".join([*lines, "general", " " + " ".join(whole), "end", ""])


def generate(seed):
    """In turn: badly scaled rows, twice; big-M rows; and equations in wide integers."""
    rng = random.Random(seed)
    while True:
        program = [_scaled, _scaled, _big_m, _equations][seed % 4](rng)
        if len(_integer_solutions(program)[1]) <= 1:
            return program


def padded(program, seed):
    """With an independent knapsack, so that it is not small. Returns it and that part's optimum."""
    rng, before = random.Random(seed), len(program.columns)
    items = [(rng.randint(1, 30), rng.randint(1, 30)) for _ in range(14)]
    capacity, best = 80, [0] * 81
    for weight, value in items:
        best = [
            max(own, best[room - weight] + value if room >= weight else 0)
            for room, own in enumerate(best)
        ]
    rows = [([*row, *[0] * len(items)], sense, side) for row, sense, side in program.rows]
    rows.append(([0] * before + [Decimal(weight) for weight, _ in items], "<=", Decimal(capacity)))
    cost = program.cost + [Decimal(-value) for _, value in items]
    columns = program.columns + [Column(NARROW, 0, 1)] * len(items)
    return Program(columns, cost, program.constant, rows), -best[capacity]


def judge(result, least):
    """What a result is, given the exact optimum: "right", "undecided" or "wrong"."""
    objective = math.inf if result["objective"] is None else result["objective"]
    tolerance = 1e-6 + 1e-10 * abs(least) if math.isfinite(least) else 0
    if result["bound"] > least + tolerance or objective < least - tolerance:
        return "wrong"
    if result["status"] in ("feasible", "unknown"):
        return "undecided"
    status = {math.inf: "infeasible", -math.inf: "unbounded"}.get(least, "optimal")
    return "right" if result["status"] == status and objective <= least + tolerance else "wrong"


def _number(rng, spread):
    size = rng.randint(*spread) if rng.random() < 0.5 else 0
    return Decimal(rng.choice([-1, 1]) * rng.randint(1, 19)).scaleb(size)


def _narrow(rng, least, most):
    ranges = [(0, 1), (0, 1), (0, 3), (-2, 2), (0, 5)]
    return [Column(NARROW, *rng.choice(ranges)) for _ in range(rng.randint(least, most))]


def _wide(rng, kind):
    reach = rng.choice([100, 10**6, 10**9, math.inf, math.inf])
    return Column(kind, rng.choice([0, -reach]), reach)


def _point(rng, columns):
    return [rng.randint(max(low, -20), min(high, 20)) for _, low, high in columns]


def _row(rng, point, spread, sense=None, used=None):
    """One that holds at the point, but for about one in ten."""
    used = used or [rng.random() < 0.7 for _ in point]
    row = [_number(rng, spread) if use else Decimal(0) for use in used]
    row[0] += not any(row)
    level = sum(a * x for a, x in zip(row, point, strict=True))
    sense, room = sense or rng.choice(["<=", "<=", ">=", ">=", "="]), abs(_number(rng, spread))
    shift = _number(rng, spread) if rng.random() < 0.1 else {"<=": room, ">=": -room, "=": 0}[sense]
    return row, sense, level + shift


def _finished(rng, columns, rows, spread):
    style = rng.choice(["plain", "plain", "large", "spread"])
    cost = [
        _number(rng, spread) if style == "spread" else Decimal(rng.randint(-80, 80)) / 4
        for _ in columns
    ]
    if style == "large":
        cost = [c + rng.choice([0, 10**6, 10**9]) * rng.randint(0, 3) for c in cost]
    constant = Decimal(rng.choice([0, 0, 0, 10**8, -(10**9), 10**12]))
    return Program(columns, cost, constant, rows)


def _scaled(rng):
    spread = rng.choice(_SPREADS)
    columns = _narrow(rng, 1, 5) + [_wide(rng, WIDE) for _ in range(rng.randint(0, 1))]
    columns += [_wide(rng, CONTINUOUS) for _ in range(rng.choice([0, 1, 1, 2]))]
    point = _point(rng, columns)
    return _finished(
        rng, columns, [_row(rng, point, spread) for _ in range(rng.randint(2, 5))], spread
    )


def _big_m(rng):
    spread, count = rng.choice(_SPREADS[:5]), rng.randint(2, 3)
    columns = [Column(NARROW, 0, 1)] * count + [Column(CONTINUOUS, 0, math.inf)] * count
    point, flows, rows = _point(rng, columns), [False] * count + [True] * count, []
    for j in range(count):
        link = [Decimal(0)] * len(columns)
        link[j], link[count + j] = Decimal(-(10 ** rng.randint(3, 9))), Decimal(1)
        rows.append((link, "<=", Decimal(0)))
    for _ in range(rng.randint(1, 2)):
        row, _, level = _row(rng, point, spread, "=", flows)
        rows.append(([abs(a) for a in row], rng.choice([">=", "="]), abs(level)))
    if rng.random() < 0.5:
        rows.append(_row(rng, point, spread))
    program = _finished(rng, columns, rows, spread)
    return program._replace(cost=[c if rng.random() < 0.1 else abs(c) for c in program.cost])


def _equations(rng):
    spread, count = rng.choice([(0, 0), (0, 2), (0, 3), (-2, 4)]), rng.randint(2, 4)
    reach = rng.choice([10**6, 10**9, math.inf])
    narrow = _narrow(rng, 1, 3)
    columns = narrow + [Column(WIDE, rng.choice([0, -reach, -reach]), reach) for _ in range(count)]
    point = _point(rng, columns)
    rows = [_row(rng, point, spread, "=") for _ in range(count - 1)]
    rows += [_row(rng, point, spread, rng.choice(["<=", ">="])) for _ in range(rng.randint(0, 2))]
    program = _finished(rng, columns, rows, spread)
    if rng.random() < 0.6:
        program.cost[len(narrow) :] = [Decimal(0)] * count
    return program


def optimum(program):
    """A fraction; or inf if it is infeasible, and -inf if it is unbounded.

    The continuous columns are eliminated, and each value of the narrow ones is tried. That leaves
    a convex function of one integer, the place along the wide columns' direction.
    """
    rows = _without_continuous(program)
    particular, directions = _integer_solutions(program)
    direction = directions[0] if directions else [0] * len(program.columns)
    slopes = [_dot(row, direction) for row in rows]
    ranges = [range(lo, hi + 1) if kind == NARROW else [0] for kind, lo, hi in program.columns]
    best = math.inf
    for x in filter(None, map(particular, itertools.product(*ranges))):
        lines = (
            (slope, row[-2], row[-1] - _dot(row, x))
            for row, slope in zip(rows, slopes, strict=True)
        )
        best = min(best, _least(lines))
    return best + Fraction(program.constant)


def _dot(row, x):
    return sum(a * value for a, value in zip(row, x, strict=False))


def _whole(numbers):
    scale = math.lcm(*(Fraction(number).denominator for number in numbers))
    whole = [int(Fraction(number) * scale) for number in numbers]
    divisor = math.gcd(*whole) or 1
    return tuple(number // divisor for number in whole)


def _without_continuous(program):
    """By Fourier and Motzkin. A row (*a, c, b) says a @ x + c * objective <= b."""
    rows = {_whole([*program.cost, -1, 0])}
    for row, sense, side in program.rows:
        rows |= {_whole([sign * a for a in [*row, 0, side]]) for sign in _SIGNS[sense]}
    for j, (_, low, high) in enumerate(program.columns):
        unit = [int(k == j) for k in range(len(program.columns))]
        ends = [(sign, end) for sign, end in [(-1, low), (1, high)] if math.isfinite(end)]
        rows |= {tuple(sign * a for a in [*unit, 0, end]) for sign, end in ends}
    for j, column in enumerate(program.columns):
        if column.kind == CONTINUOUS:
            pairs = [(p, q) for p in rows if p[j] > 0 for q in rows if q[j] < 0]
            rows = {row for row in rows if not row[j]}
            rows |= {
                _whole([p[j] * b - q[j] * a for a, b in zip(p, q, strict=True)]) for p, q in pairs
            }
    return list(rows)


def _integer_solutions(program):
    """By Euclid's algorithm on the wide columns of the equations in integers.

    Returns a function that completes the narrow columns' values, or gives None, and the directions
    in which a completion can move.
    """
    kinds, pivots = [column.kind for column in program.columns], []
    free = [[int(k == j) for k in range(len(kinds))] for j in range(len(kinds)) if kinds[j] == WIDE]
    for row, sense, side in program.rows:
        if sense != "=" or any(a for a, kind in zip(row, kinds, strict=True) if kind == CONTINUOUS):
            continue
        equation = _whole([*row, side])
        while len(moving := [move for move in free if _dot(equation, move)]) > 1:
            small, large = sorted(moving, key=lambda move: abs(_dot(equation, move)))[:2]
            times = _dot(equation, large) // _dot(equation, small)
            large[:] = [a - times * b for a, b in zip(large, small, strict=True)]
        for move in moving:
            free.remove(move)
            pivots.append((equation, move))

    def completed(x):
        for equation, move in pivots:
            times, left = divmod(equation[-1] - _dot(equation, x), _dot(equation, move))
            if left:
                return None
            x = [a + times * b for a, b in zip(x, move, strict=True)]
        return x

    return completed, free


def _least(lines):
    """The least z over whole t, where each line (a, c, b) says a t + c z <= b, with c <= 0."""
    low, high, floors = -math.inf, math.inf, []
    for a, c, b in lines:
        if c:
            floors.append((a, c, b))
        elif a:
            low, high = (low, min(high, b // a)) if a > 0 else (max(low, -(b // -a)), high)
        if low > high or (b < 0 and not a and not c):
            return math.inf
    floors = {(Fraction(a, -c), Fraction(b, c)) for a, c, b in floors}
    slopes = [slope for slope, _ in floors]
    if (
        not floors
        or (low == -math.inf and min(slopes) > 0)
        or (high == math.inf and max(slopes) < 0)
    ):
        return -math.inf
    corners = [(q[1] - p[1]) / (p[0] - q[0]) for p in floors for q in floors if p[0] > q[0]]
    places = {0, *map(math.floor, corners), *map(math.ceil, corners)}
    places = {min(max(t, low), high) for t in places} | {low, high} - {-math.inf, math.inf}
    return min(max(slope * t + level for slope, level in floors) for t in places)
