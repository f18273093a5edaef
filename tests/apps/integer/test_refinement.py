import math
from fractions import Fraction

import numpy as np
import pytest

from mwpy_apps.common.rational_lp import Basis
from mwpy_apps.integer import highs, tree
from mwpy_apps.integer.box import Box
from mwpy_apps.integer.exact import ExactModel
from mwpy_apps.integer.refinement import Refiner
from tests.apps.integer import generated
from tests.apps.integer.samples import build, checker, read


def wide_lp(seed, upper):
    """Its decimals are no doubles, and its columns range far past their values."""
    random = np.random.default_rng(seed)
    matrix = random.integers(1, 10**5, (12, 20)) / 1000 * (random.random((12, 20)) < 0.6)
    cost = random.integers(1, 10**7, 20) / 10
    return build(cost, matrix, random.integers(1, 999, 12) / 10, np.inf, 0, upper, 0, 0.1)


@pytest.mark.parametrize("upper", [1e12, math.inf])
def test_the_optimal_basis_gives_the_exact_value_and_no_basis_gives_more(upper):
    for seed in range(15):
        model = wide_lp(seed, upper)
        exact, basis = ExactModel(model), highs.solve(model).basis
        least = exact.bound(exact.relax(exact.region(model.lower, model.upper), basis).solution)
        bound = Refiner(model).bound(basis, model.lower, model.upper)
        assert least * (1 - Fraction(1, 10**14)) < bound <= least
        others = [highs.solve(wide_lp(seed + 1, upper)).basis, Basis(frozenset(), frozenset())]
        for other in others:
            assert Refiner(model).bound(other, model.lower, model.upper) <= least


def test_refined_bounds_change_no_verdict(monkeypatch):
    closed, refine = [], tree.Tree._refined_bound

    def watched(self, box):
        closed.append(not self.is_open(bound := refine(self, box)))
        return bound

    monkeypatch.setattr(tree, "_ENTRIES_TO_REFINE", 0)
    monkeypatch.setattr(tree.Tree, "_refined_bound", watched)
    for seed in (seed for seed in range(240) if seed % 4 != 3):
        program = generated.generate(seed)
        model, least = read(program), generated.optimum(program)
        if (
            math.isfinite(least)
            and np.abs([model.lower, model.upper])[:, model.integer].max() < 999
        ):
            search = tree.Tree(model, checker(model))
            search.load([Box.whole(model)])
            while not search.finished:
                search.advance(1)
            assert search.cutoff == pytest.approx(float(least), rel=1e-10, abs=1e-6), seed
    assert any(closed)


def test_a_nearly_whole_column_is_branched_on_without_exact_arithmetic(monkeypatch):
    monkeypatch.delattr(tree.Tree, "_rescue")
    model = build([1000, 1], [[0, 1], [1e4, -1]], [0.001, 0], np.inf, 0, [1, 1e4], [1, 0])
    search = tree.Tree(model, checker(model))
    search.load([Box.whole(model)])
    while not search.finished:
        search.advance(1)
    assert search.cutoff == 1000.001
