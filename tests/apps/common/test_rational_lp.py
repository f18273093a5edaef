"""Each answer of the exact simplex method comes with a certificate, which is checked here."""

import collections
import math
import random
from fractions import Fraction

import pytest

from mwpy_apps.common.rational_lp import Basis, RationalLp, Simplex, TooMuchWork, decimal_of


def random_lp(seed):
    rng = random.Random(seed)
    width, height, spread = rng.randint(1, 7), rng.randint(0, 6), rng.choice([0, 0, 9])

    def number():
        return rng.randint(-3, 3) * Fraction(10) ** rng.randint(-spread, spread)

    rows = [{j: number() for j in range(width) if rng.random() < 0.7} for _ in range(height)]
    ends = [sorted([number(), number()]) for _ in range(width + height)]
    lower = [rng.choice([low, low, -math.inf]) for low, _ in ends]
    upper = [rng.choice([low, high, high, math.inf, math.inf]) for low, high in ends]
    return RationalLp([number() for _ in range(width)], rows, lower, upper)


def with_activities(lp, x):
    return [*x, *(sum(value * x[j] for j, value in row.items()) for row in lp.rows)]


def dual_bound(lp, multipliers, weight):
    rates = [weight * cost for cost in lp.cost] + [0] * len(lp.rows)
    for i, multiplier in multipliers.items():
        rates[len(lp.cost) + i] = multiplier
        for j, value in lp.rows[i].items():
            rates[j] -= multiplier * value
    ends = zip(rates, lp.lower, lp.upper, strict=True)
    return sum(rate * (low if rate > 0 else high) for rate, low, high in ends if rate)


@pytest.mark.parametrize("warm", [False, True], ids=["cold", "from any basis"])
def test_each_answer_has_its_certificate(warm):
    statuses = collections.Counter()
    for seed in range(600):
        lp, rng = random_lp(seed), random.Random(seed)
        sets = (frozenset(k for k in range(len(lp.lower)) if rng.random() < 0.5) for _ in range(2))
        status, objective, x, multipliers, ray = Simplex(lp, Basis(*sets) if warm else None).solve()
        statuses[status] += 1
        if status == "infeasible":
            assert dual_bound(lp, multipliers, 0) > 0
            continue
        ends = zip(with_activities(lp, x), lp.lower, lp.upper, strict=True)
        assert all(low <= value <= high for value, low, high in ends)
        if status == "optimal":
            cost = sum(cost * value for cost, value in zip(lp.cost, x, strict=True))
            assert objective == cost == dual_bound(lp, multipliers, 1)
        else:
            assert sum(lp.cost[j] * rate for j, rate in ray.items()) < 0
            for k, rate in enumerate(with_activities(lp, [ray.get(j, 0) for j in range(len(x))])):
                assert not rate or math.isinf(lp.upper[k] if rate > 0 else lp.lower[k])
    assert min(statuses[status] for status in ("optimal", "infeasible", "unbounded")) > 50


def test_the_work_is_limited():
    rows = [{j: Fraction(1, i + j + 1) for j in range(20)} for i in range(20)]
    lp = RationalLp([0] * 20, rows, [-math.inf] * 20 + [1] * 20, [math.inf] * 20 + [1] * 20)
    assert sum(Simplex(lp).solve().x) == 400
    with pytest.raises(TooMuchWork):
        Simplex(lp, max_work=5000).solve()


def test_a_double_stands_for_its_shortest_decimal():
    assert [*map(decimal_of, [0.1, 1e-9, -math.inf])] == [
        Fraction(1, 10),
        Fraction(1, 10**9),
        -math.inf,
    ]
