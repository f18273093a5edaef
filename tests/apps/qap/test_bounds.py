import itertools

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from mwpy_apps.qap import gilmore_lawler
from mwpy_apps.qap.assignment import HUGE, assign
from mwpy_apps.qap.instance import Instance
from mwpy_apps.qap.subproblem import Subproblem
from mwpy_apps.qap.symmetry import find_symmetry
from mwpy_apps.qap.tabu import Tabu
from tests.apps.qap.samples import KINDS, all_costs, grid, plant, sample


@pytest.mark.parametrize("size", [1, 2, 5, 17, 256])
@pytest.mark.parametrize("unit", [1, HUGE // 8])
def test_an_assignment_is_least_and_comes_with_its_proof(size, unit):
    small = np.random.default_rng(size).integers(-8, 9, (size, size))
    reduced, column_of = small * unit, np.zeros(size, np.int64)
    assert assign(reduced, column_of) == unit * small[linear_sum_assignment(small)].sum()
    assert sorted(column_of) == list(range(size))
    assert reduced.min() == reduced[range(size), column_of].max() == 0
    taken = small * unit - reduced
    assert (taken - taken[:1] == (taken - taken[:1])[:, :1]).all()


def test_gilmore_lawler_costs_are_the_least_and_equal_their_multipliers():
    instance = sample("negative", 6, 0)
    a, b = instance.flow, instance.distance
    least = np.full((6, 6), HUGE)
    for p in itertools.permutations(range(6)):
        paid = a * b[np.ix_(p, p)]
        least[range(6), p] = np.minimum(least[range(6), p], paid.sum(axis=1) - paid.diagonal())
    assert (gilmore_lawler.placement_costs(a, b) == least).all()
    u, v = gilmore_lawler.multipliers(a, b)
    assert ((u + v).sum(axis=0) == least).all()
    for i, j, k, at in itertools.product(range(6), repeat=4):
        assert i == k or j == at or u[k, i, j] + v[at, i, j] <= a[i, k] * b[j, at]


def check_bounds(problem, permutations, costs, goal):
    """Of the solutions in the subproblem, those that reach the goal must respect every bound."""
    permutations, costs = permutations[costs <= goal], costs[costs <= goal]
    assert (costs >= problem.bound).all()
    for row, facility in enumerate(problem.facilities):
        for column, location in enumerate(problem.locations):
            assert (
                costs[permutations[:, facility] == location] >= problem.floors[row, column]
            ).all()


@pytest.mark.parametrize("kind", KINDS)
def test_bounds_and_floors_hold_down_a_branch(kind):
    for seed in range(6):
        instance = sample(kind, 7, seed)
        permutations, costs = all_costs(instance)
        goal, best = int(np.sort(costs)[[0, 20, -1][seed % 3]]), permutations[costs.argmin()]
        problem = Subproblem.whole(instance)
        scale = problem.finest_scale()
        assert gilmore_lawler.quick_bound(instance.flow, instance.distance) <= costs.min()
        assert not ((costs - problem.constant) % problem.cost_step()).any()
        problem.bound_by_gilmore_lawler(goal)
        for facility in np.random.default_rng(seed).permutation(7)[:5]:
            check_bounds(problem, permutations, costs, goal)
            problem.bound_by_ascent(goal, scale, 10)
            check_bounds(problem, permutations, costs, goal)
            row, column = (
                problem.facilities.index(facility),
                problem.locations.index(best[facility]),
            )
            problem = problem.place(row, column)
            inside = permutations[:, facility] == best[facility]
            permutations, costs = permutations[inside], costs[inside]


@pytest.mark.parametrize("junk", [1.0, 1e4, 1e12, 1e15, 1e30, np.inf, np.nan])
@pytest.mark.parametrize("kind", ["negative", "extreme"])
def test_no_multipliers_can_make_a_bound_wrong(kind, junk):
    instance = sample(kind, 6, 0)
    permutations, costs = all_costs(instance)
    for seed in range(10):
        problem, goal = Subproblem.whole(instance), int(costs.min())
        problem.bound_by_ascent(goal, 1, 1, patient=False)
        noise = np.random.default_rng(seed).normal(size=len(problem.multipliers))
        problem.multipliers += (junk * noise).astype(np.float32)
        problem.bound_by_ascent(goal, problem.finest_scale(), 2)
        check_bounds(problem, permutations, costs, goal)


@pytest.mark.parametrize("size", [16, 17, 33, 48])
def test_wide_subproblems_keep_a_planted_solution_and_reach_its_cost(size):
    # The sum of A[i, k] · -A[p[i], p[k]] is least where each entry meets itself.
    rng = np.random.default_rng(size)
    flow, order = rng.integers(0, 50, (size, size)), rng.permutation(size)
    instance, best = Instance(flow, -flow[np.ix_(order, order)]), np.argsort(order)
    optimum = -int((flow**2).sum())
    problem = Subproblem.whole(instance)
    scale = problem.finest_scale()
    problem.bound_by_gilmore_lawler(optimum + 1000)
    for facility in rng.permutation(size)[: size - 2]:
        problem.bound_by_ascent(optimum + 1000, scale, 1, patient=False)
        assert problem.bound == optimum
        problem = problem.place(
            problem.facilities.index(facility), problem.locations.index(best[facility])
        )


@pytest.mark.parametrize("shape", [(3, 4), (3, 6)])
@pytest.mark.slow
def test_the_ascent_closes_part_of_the_gap_that_gilmore_lawler_leaves(shape):
    instance = plant(*shape)
    tabu = Tabu(instance, seed=0)
    tabu.walk()
    problem, goal = Subproblem.whole(instance), tabu.cost
    problem.bound_by_gilmore_lawler(goal)
    before = problem.bound
    problem.bound_by_ascent(goal, problem.finest_scale(), 20)
    assert problem.bound - before > 0.15 * (goal - before)


@pytest.mark.parametrize("kind", ["ring and twins", "twins and grid", "ties", "zero"])
def test_orbits_are_those_of_the_automorphisms_that_fix_the_placed(kind):
    for seed in range(10):
        instance = sample(kind, 6, seed)
        every, _ = all_costs(instance)
        for matrix in (instance.flow, instance.distance):
            group = every[(matrix[every[:, :, None], every[:, None]] == matrix).all(axis=(1, 2))]
            symmetry, free = (
                find_symmetry(matrix),
                np.random.default_rng(seed).permutation(6).tolist(),
            )
            while free:
                labels = symmetry.orbits()
                for i, j in itertools.product(free, repeat=2):
                    assert (labels[i] == labels[j]) == (j in group[:, i])
                fixed = free.pop()
                symmetry, group = symmetry.fixing(fixed), group[group[:, fixed] == fixed]


def test_a_group_too_large_to_list_gives_only_true_automorphisms():
    assert len(find_symmetry(grid(5, 6)).images) == 4
    cube = np.bitwise_count(np.bitwise_xor.outer(range(64), range(64))).astype(np.int64)
    images = find_symmetry(cube).images
    assert 1 < len(images) < 46_080
    assert all((cube[np.ix_(image, image)] == cube).all() for image in images)
