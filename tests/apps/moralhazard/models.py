"""Models for the tests, and a pass without a pool."""

import json
from pathlib import Path

import numpy as np

from mwpy_apps.moralhazard import configuration
from mwpy_apps.moralhazard.iteration import STAGES, Pass, stage_solver

# Every program in it was solved on its own by SciPy's linprog.
REFERENCE_FILE = Path(__file__).with_name("reference_small.json")
REFERENCE = json.loads(REFERENCE_FILE.read_text())


def small(**changes):
    """The reference's inputs, with some keys replaced at whatever depth they have."""
    data = json.loads(REFERENCE_FILE.read_text())
    for name in ("first_pass", "converged", "passes", "initial_surplus"):
        del data[name]
    for name, value in changes.items():
        next((part for part in (data["parameters"], data["grids"]) if name in part), data)[name] = (
            value
        )
    return data


def random_configuration(seed):
    """An asymmetric technology, and uneven grids that reach past what is feasible."""
    rng = np.random.default_rng(seed)
    beta, gamma = rng.uniform(0.2, 0.9), rng.uniform(0.3, 1)
    effort_utility = np.sort(rng.uniform(0.5, 2, 2))[::-1]
    technology = rng.dirichlet(np.ones(4), 4) + 0.01
    top = 2**gamma / gamma
    low, high = effort_utility[1] / (1 - beta), (effort_utility[0] + top) / (1 - beta)

    def grid(first, last, most):
        count = rng.integers(3, most + 1)
        inner = np.sort(rng.random(count - 2)) if seed % 2 else np.linspace(0, 1, count)[1:-1]
        return (first + np.r_[0, inner, 1] * (last - first)).tolist()

    return configuration.parse(
        small(
            beta=beta,
            gamma=gamma,
            kappa=rng.choice([0, 0.1]),
            effort_utility=effort_utility.tolist(),
            technology=(technology / technology.sum(axis=1, keepdims=True)).tolist(),
            C=grid(0, 2, 5),
            W=grid(low, high, 7),
            V=grid(beta * low, beta * high + top, 8),
            R=grid(low, high, 7),
            M=grid(0, 1, 5),
            surplus_levels=int(rng.integers(3, 10)),
        )
    )


def solve_stage(method, model, stage, table):
    """Return the optima and tie values, and how many fell back to HiGHS."""
    solver = stage_solver(method, model, stage, table)
    rows = [solver.solve_row(row, 0, lambda: False) for row in range(model.shape(stage)[0])]
    return np.array([values for values, _ in rows]), sum(count for _, count in rows)


def solve_pass(model, surplus, method="structured"):
    done = Pass(model, surplus)
    for stage in STAGES:
        done.values[stage], _ = solve_stage(method, model, stage, done.table_for(stage))
    return done


def assert_same_tables(found, expected, tolerance):
    assert list(found) == list(expected)
    for name in expected:
        one, other = np.array(found[name], float), np.array(expected[name], float)
        np.testing.assert_allclose(one, other, rtol=0, atol=tolerance, err_msg=name)
