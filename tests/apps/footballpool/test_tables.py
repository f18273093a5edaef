import itertools
import math

import numpy as np
import pytest

from mwpy_apps.footballpool import tables
from mwpy_apps.footballpool.space import Space, ball_size
from mwpy_apps.footballpool.tables import Refiner


def class_counts(space, size, levels):
    refiner = Refiner(space)
    return [sum(1 for _ in refiner.classes(size, level + 1)) for level in range(levels)]


@pytest.mark.parametrize(
    ("matches", "size", "counts"),
    [
        (5, 26, [5, 8, 9, 0]),
        (5, 27, [7, 40, 148, 22, 17]),
        (6, 60, [3, 11, 10, 6, 0]),
        (6, 61, [4, 34, 99, 176, 1, 0]),
    ],
)
@pytest.mark.slow
def test_classes_at_each_level(matches, size, counts):
    assert class_counts(Space(3, matches, 1), size, len(counts)) == counts


@pytest.mark.slow
def test_level_two_for_six_matches():
    refiner = Refiner(Space(3, 6, 1))
    classes = {size: np.array(list(refiner.classes(size, 2))) for size in range(57, 73)}
    assert [len(each) for each in classes.values()] == [
        *(0, 0, 2, 11, 34, 88, 208, 423, 839, 1674, 3369, 6547, 12226, 21650, 36666, 59707)
    ]
    with_seven = [(classes[size].min(axis=1) == 7).sum() for size in range(66, 73)]
    assert with_seven == [7, 16, 32, 68, 126, 238, 421]


@pytest.mark.parametrize(
    ("symbols", "matches", "size", "count"),
    [
        *[(3, 1, 1, 1), (3, 2, 3, 3), (3, 3, 5, 1), (3, 4, 9, 1)],
        *[(2, 4, 4, 2), (2, 5, 7, 1), (2, 6, 12, 2), (2, 7, 16, 1), (2, 8, 32, 10)],
    ],
)
def test_classes_of_optimal_codes(symbols, matches, size, count):
    space = Space(symbols, matches, 1)
    codes = list(Refiner(space).classes(size, matches))
    assert len(codes) == count
    for code in codes:
        space.check_cover(space.tickets(np.flatnonzero(code)))
    if size > 1:
        assert not list(Refiner(space).classes(size - 1, matches))


@pytest.mark.parametrize(
    ("shape", "size", "level"),
    [
        ((3, 3, 1), 7, 2),
        ((3, 4, 2), 4, 3),
        ((2, 4, 1), 6, 4),
        ((2, 6, 2), 5, 3),
        ((4, 3, 2), 5, 2),
        ((4, 2, 1), 5, 2),
    ],
)
def test_the_orbits_of_the_classes_are_all_labelled_tables(shape, size, level):
    space, plane = Space(*shape), Space(shape[0], level, 0)
    symbols, rest = space.symbols, space.matches - level
    distances = (plane.digits[:, None] != plane.digits).sum(axis=2)
    reach = np.array([ball_size(symbols, rest, space.radius - d) for d in range(level + 1)])
    picks = np.array(list(itertools.combinations_with_replacement(range(plane.words), size)))
    labelled = (picks[:, :, None] == np.arange(plane.words)).sum(axis=1)
    fits = (labelled @ reach[distances] >= symbols**rest) & (labelled <= symbols**rest)
    renamings = itertools.product(itertools.permutations(range(symbols)), repeat=level)
    maps = np.array(
        [
            plane.image(order, np.array(renaming))
            for renaming in renamings
            for order in itertools.permutations(range(level))
        ]
    )
    assert len(maps) == math.factorial(symbols) ** level * math.factorial(level)
    orbits = [set(map(tuple, each[maps].tolist())) for each in Refiner(space).classes(size, level)]
    assert len(orbits) > 1
    assert set().union(*orbits) == set(map(tuple, labelled[fits.all(axis=1)].tolist()))
    assert sum(map(len, orbits)) == fits.all(axis=1).sum()


def test_a_refinement_can_pause_after_every_child(monkeypatch):
    monkeypatch.setattr(tables, "_CHILDREN_A_CALL", 1)
    assert class_counts(Space(3, 5, 1), 27, 5) == [7, 40, 148, 22, 17]
