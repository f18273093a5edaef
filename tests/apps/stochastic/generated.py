"""Seeded, badly scaled programs in fractions, and the judging of a run against the oracle."""

import contextlib
import math
import random
from fractions import Fraction
from unittest import mock

from tests.apps.stochastic.models import Model, add_outcomes
from tests.apps.stochastic.oracle import exact_optimum
from tests.apps.stochastic.pool import Pool

KINDS = "wide", "tiny", "big-m", "large-objective", "rescaled", "chains", "nearly-parallel", "plain"
WAYS = "whole", "decomposed", "sampled"
_TWENTIETHS = 20  # Of probability. A Latin sample of this size is then the distribution itself.


def generate(seed, kind, periods, section, fan=3):
    rng = random.Random(f"{seed} {kind}")
    model, point = Model({}, {}, {}, {}, rng.choice([1, 1, -1])), {}
    boxed, recourse = rng.choice([0.3, 0.7, 1]), rng.choice([0, 0.6, 1])
    units = {}  # Of the columns and the rows.

    def unit(name):
        return units.setdefault(name, _ten(rng.randint(-4, 5) if kind == "rescaled" else 0))

    def size(share):
        """A factor for one number, which is not 1 with the chance `share`."""
        powers = {
            "wide": range(-6, 10),
            "tiny": [-9, -9, -8, -7, -6],
            "big-m": [6, 7, 8, 9],
            "chains": [-3, -3, 3],
        }.get(kind, [0])
        return _ten(rng.choice(powers) if rng.random() < share else 0)

    cost_unit = _ten(rng.randint(5, 9) if kind == "large-objective" else 0) * model.sense
    for t in range(periods):
        for column in (f"X{t}_{j}" for j in range(rng.randint(1, 3))):
            model.columns[column], point[column] = t, rng.randint(0, 4) * unit(column)
            model.core[column, "COST"] = rng.randint(-6, 9) * size(0.2) * cost_unit / unit(column)
            if rng.random() < boxed:
                room = rng.randint(1, 8) * size(0.2) * unit(column)
                model.core[column, "UP"] = _short(point[column] + room)
            model.core[column, "LO"] = 0  # Or a negative upper bound would be refused.
            if rng.random() < 0.3:
                lower = -math.inf if rng.random() > boxed else rng.randint(-4, 0) * unit(column)
                model.core[column, "LO"] = lower
        terms = {}
        for row in (f"R{t}_{i}" for i in range(rng.randint(1, 3))):
            if kind == "nearly-parallel" and terms:
                column = rng.choice([*terms])
                terms[column] = _short(terms[column] * (1 + _ten(-rng.randint(3, 6))))
            else:
                chosen = [column for column in point if rng.random() < 0.6]
                factors = [rng.choice([-3, -2, -1, 1, 1, 2, Fraction(5, 2)]) for _ in chosen]
                terms = {
                    column: factor * size(0.35) * unit(row) / unit(column)
                    for column, factor in zip(chosen, factors, strict=True)
                }
            model.rows[row] = t, (side := rng.choice("ELLGG"))
            model.core |= {(column, row): value for column, value in terms.items()}
            room = {"E": 0, "L": 1, "G": -1}[side] * rng.randint(0, 3) * size(0.15) * unit(row)
            model.core["RHS", row] = _short(sum(a * point[c] for c, a in terms.items()) + room)
            if rng.random() < 0.1:
                model.ranges[row] = rng.choice([-6, 6]) * unit(row)
            for sign in (1, -1) if t and rng.random() < recourse else ():
                model.columns[slack := f"S{t}_{row}_{sign}"] = t
                model.core[slack, "COST"] = 20 * size(0.3) * cost_unit
                model.core[slack, row] = sign * unit(row)
    if kind == "large-objective" or rng.random() < 0.1:
        model.core["RHS", "COST"] = rng.randint(-9, 9) * _ten(rng.randint(6, 12))
    order = {column: place for place, column in enumerate([*model.columns, "RHS"])}
    model.core = dict(sorted(model.core.items(), key=lambda item: order[item[0][0]]))

    def vary(entry):
        column, row = entry
        step = unit(row) if row in model.rows else cost_unit if row == "COST" else unit(column) ** 2
        step = step if column == "RHS" else step / unit(column)
        value, change = model.core.get(entry, 0), Fraction(rng.randint(-4, 4), 2)
        if value and rng.random() < 0.5:
            return _short(value * (1 + change / 4))
        return _short(value + change * step * size(0.2))

    def chances(most):
        cuts = sorted(rng.sample(range(1, _TWENTIETHS), rng.randint(1, min(fan * most, 8) - 1)))
        return [Fraction(b - a, _TWENTIETHS) for a, b in zip([0, *cuts], [*cuts, 20], strict=True)]

    add_outcomes(model, rng, periods, section, vary, chances)
    return model


def _ten(power):
    return Fraction(10) ** power


def _short(value):
    """Seven digits, which no one would take for the rounding of a longer number."""
    return Fraction(f"{float(value):.6e}")


def trial(seed):
    """Run one program. Returns its kind, the way, the true status, and "right", "undecided" or
    what was wrong. "decomposed" takes away the shortcut for small programs.
    """
    rng = random.Random(seed)
    kind, way = KINDS[seed % len(KINDS)], rng.choices(WAYS, [2, 2, 1])[0]
    periods = 2 if way == "sampled" else rng.choice([2, 2, 3, 3, 4])
    section = rng.choice(["BLOCKS", "SCENARIOS", *["INDEP"] * (way != "sampled" and periods < 4)])
    model = generate(seed, kind, periods, section, fan=3 if periods == 2 else 2)
    status, optimum = exact_optimum(model)
    argv = [model.write(), "--clusters", rng.choice([1, 3, 500])]
    with without_shortcut() if way != "whole" and rng.random() < 0.9 else contextlib.nullcontext():
        if way == "sampled":
            sizes = "--samples", _TWENTIETHS, "--evaluation-samples", _TWENTIETHS
            result = Pool(*argv, *sizes, "--replications", 2, seed=seed).finish(restarts=0.05)
            return kind, way, status, _judge_estimate(result, status, optimum)
        return kind, way, status, judge_run(Pool(*argv, seed=seed), model.sense, status, optimum)


@contextlib.contextmanager
def without_shortcut():
    with (
        mock.patch("mwpy_apps.stochastic.study.SMALL", 0),
        mock.patch("mwpy_apps.stochastic.study._MODEST", 0),
        mock.patch("mwpy_apps.stochastic.exact_program.SMALL", 0),
    ):
        yield


def judge_run(pool, sense, status, optimum, error=1e-12):
    """Judge the result that a stop would give after each task, and then the last one."""
    while True:
        result = pool.result()
        objective, bound = result["objective"], result["bound"]
        size = abs(optimum) if status == "optimal" else 0
        if bound is not None and sense * (bound - optimum) > error * size:
            return f"the bound {bound} is beyond {float(optimum)}"
        if objective is not None and sense * (optimum - objective) > 1e-7 * size + 1e-9:
            return f"the objective {objective} is beyond {float(optimum)}"
        if not pool.open:
            break
        pool.step()
        if pool.rng.random() < 0.02:
            pool.restart()
    if result["status"] in ("feasible", "unknown"):
        return "undecided"
    if result["status"] != status:
        return f"{result['status']} for {status}"
    return _judge_value(objective, optimum) if status == "optimal" else "right"


def _judge_estimate(result, status, optimum):
    said = {
        "proved": "infeasible",
        "sampled": "optimal",
        "a sample's program is unbounded": "unbounded",
    }
    if result["reason"] not in said:
        return "undecided"
    if said[result["reason"]] != status:
        return f"{result['reason']} for {status}"
    if status != "optimal":
        return "right"
    verdicts = {_judge_value(result[side]["mean"], optimum) for side in ("lower", "upper")}
    return min(verdicts - {"right"}, default="right")


def _judge_value(value, optimum):
    close = abs(value - optimum) <= 1e-7 * abs(optimum) + 1e-9
    return "right" if close else f"{value} for {float(optimum)}"
