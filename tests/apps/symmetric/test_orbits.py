import itertools
import math

import numpy as np
import pytest

from mwpy_apps.integer.box import Box
from mwpy_apps.integer.tree import Tree
from mwpy_apps.symmetric.group import Formulation, Group
from mwpy_apps.symmetric.orbital import Branch, OrbitalSearch
from mwpy_apps.symmetric.reader import covering_model
from tests.apps.integer.samples import all_solutions, brute_force, build, checker, dense
from tests.apps.symmetric.designs import affine_lines, covering_design, random_symmetric

FANO = [[point, (point + 1) % 7, (point + 3) % 7] for point in range(7)]


def stabilizer(model, marked=()):
    return Group(Formulation(model)).stabilizer(np.isin(np.arange(model.width), marked))


@pytest.mark.parametrize(
    ("model", "order"),
    [
        (covering_model(7, FANO), 168),
        (covering_model(7, FANO + FANO[:2]), 168),
        (covering_model(9, affine_lines(2)), 432),
        (covering_model(27, affine_lines(3)), 303_264),
        (covering_model(81, affine_lines(4)), 1_965_150_720),
        (covering_design(7, 4, 3), math.factorial(7)),
        (build(np.ones(16), np.ones(16), 3, 5), math.factorial(16)),
        (build(np.ones(30), np.ones(30), 3, 5), "2.652528598e+32"),
        (build([1, 1, 2, 1, 1], [1, 1, 1, 2, 1], 1, 5, upper=[1, 1, 1, 1, 0]), 2),
    ],
)
def test_the_order_of_a_known_group(model, order):
    assert stabilizer(model).order == order


@pytest.mark.parametrize("seed", range(12))
def test_a_stabilizer_equals_brute_force(seed):
    random = np.random.default_rng(seed)
    matrix = random.choice([0, 1, 1, 2], (2, 5))
    matrix = np.vstack([matrix, matrix[:, random.permutation(5)], matrix[:, ::-1]])
    model = build(np.ones(5), matrix, random.choice([1, 1, 1, 1, 2], 6), np.inf)
    marked = set(random.choice(5, seed % 3).tolist())

    def rows(order):
        return {tuple(row) for row in np.c_[dense(model)[:, order], model.row_lower]}

    group = [
        order
        for order in map(list, itertools.permutations(range(5)))
        if rows(order) == rows(list(range(5))) and {order[at] for at in marked} == marked
    ]
    found = stabilizer(model, list(marked))
    assert (found.order, list(found.orbits)) == (len(group), list(np.min(group, axis=0)))


def search(model, rare, accept=None, cutoff=math.inf):
    """Hands all the nodes back after every step."""
    tree = Tree(model, accept or checker(model))
    tree.cutoff = cutoff
    orbital, branches = OrbitalSearch(tree, Group(Formulation(model))), [Branch(Box.whole(model))]
    while branches:
        orbital.load(branches[-2:], rare)
        orbital.advance(0)
        branches = branches[:-2] + orbital.unload()
    return tree


@pytest.mark.parametrize("rare", [0, 1])
def test_the_optimum_equals_brute_force(rare):
    models = [random_symmetric(seed) for seed in range(50)]
    optima = [brute_force(model) for model in models]
    assert [search(model, rare).cutoff for model in models] == optima
    assert optima.count(math.inf) < 20


@pytest.mark.parametrize("rare", [0, 1])
def test_an_optimum_is_found_when_no_other_solution_is_of_use(rare):
    for model in map(random_symmetric, range(50, 80)):
        if len(all_solutions(model)):
            assert search(model, rare, cutoff=brute_force(model) + 1).cutoff == brute_force(model)


@pytest.mark.parametrize(
    ("design", "number"), [((7, 4, 3), 12), ((8, 4, 3), 14), ((8, 5, 3), 8), ((9, 6, 4), 12)]
)
def test_a_covering_number_is_found_with_no_heuristic(design, number):
    assert search(covering_design(*design), 1).cutoff == number


def test_orbits_shrink_the_tree():
    model = covering_model(27, affine_lines(3))
    plain = Tree(model, checker(model))
    plain.load([Box.whole(model)])
    plain.advance(math.inf)
    orbital = search(model, 0)
    assert orbital.cutoff == plain.cutoff == 18
    assert 10 * orbital.nodes < plain.nodes
