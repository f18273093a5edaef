"""Seeded models, and two ways to solve them that share nothing with the tree."""

import csv
import itertools
import math
from pathlib import Path

import highspy
import numpy as np
import pytest
from scipy import sparse

from mwpy_apps.integer import highs
from mwpy_apps.integer.model import Model
from mwpy_apps.integer.reader import read_program
from mwpy_apps.integer.solutions import Polisher
from tests.support.processes import REPOSITORY

INSTANCES = REPOSITORY.parent / "shared" / "data" / "instances"
needs_instances = pytest.mark.skipif(not INSTANCES.exists(), reason="no public instances")
INLINE = {"transport": "inline", "progress": False}


def published(prefix):
    """A public instance, and its optimum or None."""
    with open(INSTANCES / "optima.csv") as file:
        [row] = [row for row in csv.DictReader(file) if row["file"].startswith(prefix)]
    optimum = None if row["optimum"] == "infeasible" else float(row["optimum"])
    return INSTANCES / row["file"], optimum


def build(cost, matrix, row_lower, row_upper, lower=0, upper=1, kinds=1, offset=0.0):
    rows = sparse.csr_array(np.reshape(matrix, (-1, len(cost))).astype(float))
    height, width = rows.shape
    return Model(
        np.array(cost, float),
        offset,
        np.full(width, lower, float),
        np.full(width, upper, float),
        np.full(width, kinds, np.uint8),
        np.full(height, row_lower, float),
        np.full(height, row_upper, float),
        rows.indptr.astype(np.int32),
        rows.indices.astype(np.int32),
        rows.data,
    )


def random_model(seed, width, *, mixed):
    """Rows of every sense around one point; about a fifth of the models have no solution."""
    random = np.random.default_rng(seed)
    height = random.integers(1, width)
    matrix = random.integers(-9, 10, (height, width)) * (random.random((height, width)) < 0.7)
    matrix = matrix * random.choice([1, 1, 0.1, 0.37, 1000], (height, 1))
    lower = random.choice([0, 0, 0, -1], width).astype(float)
    upper = lower + random.choice([1, 1, 2, 6 if mixed else 2], width)
    kinds = random.random(width) < (0.7 if mixed else 1)
    kinds[0] = True
    point = random.integers(lower, upper + 1) + 0.5 * (random.random() < 0.3)
    middle, size = matrix @ point, np.abs(matrix).max(axis=1)
    sense = random.choice(4, height, p=[0.4, 0.4, 0.1, 0.1])
    slack = random.random(height).round(1) * size * (sense != 2)
    row_lower = np.where(sense == 0, -np.inf, middle - slack)
    row_upper = np.where(sense == 1, np.inf, middle + slack)
    cost = random.integers(-20, 21, width) * random.choice([1, 3, 0.25, math.pi])
    if mixed:  # Columns without bounds, which more rows keep finite.
        loose = random.random(width) < 0.2
        matrix = np.vstack([matrix, 2 * np.eye(width)[loose]])
        row_lower = np.r_[row_lower, 2 * lower[loose] - 1]
        row_upper = np.r_[row_upper, 2 * upper[loose] + 1]
        lower[loose], upper[loose] = -np.inf, np.inf
    offset = float(random.choice([0, 100.5, -1000]))
    return build(cost, matrix, row_lower, row_upper, lower, upper, kinds, offset)


def market_split(seed, height, width):
    """Small, but its LPs say little, so that the tree is large."""
    matrix = np.random.default_rng(seed).integers(0, 100, (height, width))
    half, unit = matrix.sum(axis=1) // 2, np.eye(height)
    binary = np.arange(width + 2 * height) < width
    upper = np.where(binary, 1, np.inf)
    return build(1.0 * ~binary, np.hstack([matrix, unit, -unit]), half, half, 0, upper, binary)


def dense(model):
    shape = model.height, model.width
    return sparse.csr_array((model.values, model.columns, model.starts), shape).toarray()


def all_solutions(model):
    ranges = [range(int(low), int(high) + 1) for low, high in np.c_[model.lower, model.upper]]
    points = np.array(list(itertools.product(*ranges)), float)
    activity = points @ dense(model).T
    holds = (activity >= model.row_lower - 1e-7) & (activity <= model.row_upper + 1e-7)
    return points[holds.all(axis=1)]


def brute_force(model):
    return (all_solutions(model) @ model.cost).min(initial=math.inf) + model.offset


def by_highs(model):
    solver = highs.new_highs(model, {"presolve": "off", "mip_feasibility_tolerance": 1e-9})
    solver.run()
    if solver.getModelStatus() == highs.Status.kInfeasible:
        return math.inf
    assert solver.getModelStatus() == highs.Status.kOptimal
    return solver.getObjectiveValue() + model.offset


def checker(model):
    return Polisher(model)


def write(path, model, *, maximize=False):
    """With `maximize` the file's objective is the model's, negated."""
    solver = highs.new_highs(model)
    solver.changeObjectiveOffset(model.offset)
    if maximize:
        solver.changeColsCost(model.width, np.arange(model.width), -model.cost)
        solver.changeObjectiveOffset(-model.offset)
        solver.changeObjectiveSense(highspy.ObjSense.kMaximize)
    solver.writeModel(str(path))
    return Path(path)


def read(program):
    """The model of a generated program, by way of its file."""
    Path("generated.lp").write_text(program.as_lp())
    return read_program(Path("generated.lp")).model


def near(value):
    return value if value is None else pytest.approx(value, rel=1e-7, abs=1e-5)
