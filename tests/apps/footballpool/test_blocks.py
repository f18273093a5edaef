import functools
import itertools

import numpy as np
import pytest

from mwpy_apps.footballpool import normal_form
from mwpy_apps.footballpool.blocks import BlockSearch
from mwpy_apps.footballpool.cases import FREE, ONE, ZERO, Case
from mwpy_apps.footballpool.hunt import Hunter
from mwpy_apps.footballpool.normal_form import NormalForm
from mwpy_apps.footballpool.relaxation import Relaxation
from mwpy_apps.footballpool.space import Space
from mwpy_apps.footballpool.tables import Refiner

SIX = Space(3, 6, 1)
UNFIXED = np.repeat(np.uint8([ZERO, FREE]), [81, 648])
NO_TABLES = np.zeros((1, 0), np.uint8)
form_of = functools.cache(NormalForm)


def codes_found(space, case):
    search = BlockSearch(space)
    search.waiting.append(case)
    while not search.finished and not search.codes:
        search.advance(0.1)
    for code in search.codes:
        space.check_cover(space.tickets(code))
        assert len(code) <= case.size
    return search.codes


def in_normal_form(space, code):
    """An equivalent code's 0/1 vector, by cell, found by trying every choice."""
    form, symbols = form_of(space), space.symbols
    cube = np.isin(np.arange(space.words), code).reshape([symbols] * space.matches)
    pairs = itertools.combinations(range(space.matches), 2)
    views = [np.moveaxis(cube, pair, (0, 1)).reshape(form.cells, -1) for pair in pairs]
    view = min(views, key=lambda cells: tie_break(form.oriented(cells.sum(axis=1)), symbols))
    table = form.oriented(view.sum(axis=1))
    view = next(view[at] for at in form.cell_maps if (view[at].sum(axis=1) == table).all())
    block = Space(symbols, space.matches - 2, 0)
    return max((view[:, at] for at in equivalences(block)), key=lambda each: each[0].tobytes())


def tie_break(table, symbols):
    return table[0], table[:symbols].sum() + table[::symbols].sum()


def table_row(space, cells):
    counts = cells.sum(axis=1).tolist()
    return np.uint8([*counts, form_of(space).least_slab(counts)])


@functools.cache
def equivalences(space):
    renamings = itertools.product(
        itertools.permutations(range(space.symbols)), repeat=space.matches
    )
    orders = list(itertools.permutations(range(space.matches)))
    return [space.image(order, np.array(names)) for names in renamings for order in orders]


@pytest.mark.slow
def test_root_classes():
    counts = [len(form_of(SIX).roots.of_size(size)) for size in range(8)]
    assert counts == [1, 1, 4, 20, 144, 1245, 12473, 120213]


@pytest.mark.parametrize(
    ("root", "optimum"),
    [
        ((), 95.7273),
        ((0,), 89.5581),
        ((0, 40, 80), 77.3077),
        ((0, 13, 26, 32, 42, 46, 61), 65.0882),
    ],
)
@pytest.mark.slow
def test_the_lp_refutes_the_sizes_below_its_optimum_and_no_other(root, optimum):
    lp, roots, sizes = Relaxation(SIX), np.uint8([root]), [int(optimum), int(optimum) + 1]
    for lane, size in enumerate(sizes):
        lp.put(lane, size, roots[0], NO_TABLES[0], UNFIXED, lp.cold)
    refuted = set()
    for _ in range(300):
        lp.iterate()
        for lane, size in enumerate(sizes):
            multipliers = lp.rounded(lane, lp.take(lane), 16384.0)
            if lp.confirm(multipliers, size, roots, NO_TABLES, UNFIXED)[0] > 0:
                refuted.add(size)
    assert refuted == {sizes[0]}


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.slow
def test_the_search_reaches_real_codes_of_73_words(seed):
    hunter = Hunter(SIX, seed)
    while not (code := hunter.hunt(0.01, 74)):
        pass
    cells, form = in_normal_form(SIX, code), form_of(SIX)
    root, table = np.flatnonzero(cells[0]).astype(np.uint8), table_row(SIX, cells)
    # A root of 8 words is one of 7 and one more. Listing them all would take too long here.
    roots = form.roots.of_size(len(root) - 1)
    parents = roots[(roots == root[:-1]).all(axis=1)]
    assert root.tolist() in form.roots.extended(parents).tolist()
    tables = form.tables(73, len(root))
    assert tables is None or table.tolist() in tables.tolist()
    fixings = UNFIXED.copy()
    others = np.flatnonzero(cells)[len(root) :]
    fixings[np.random.default_rng(seed).permutation(others)[20:]] = ONE
    assert codes_found(SIX, Case(73, len(root), root[None], table[None], fixings))


@pytest.mark.parametrize(("shape", "size"), [((3, 5, 1), 27), ((2, 8, 1), 32), ((2, 6, 1), 12)])
def test_every_class_of_optimal_code_is_found_under_its_root_and_table(shape, size):
    space = Space(*shape)
    form = form_of(space)
    for code in itertools.islice(
        Refiner(space).classes(size, space.matches), 17 if size < 32 else 1
    ):
        cells = in_normal_form(space, np.flatnonzero(code))
        root, table = np.uint8([np.flatnonzero(cells[0])]), table_row(space, cells)[None]
        assert root[0].tolist() in form.roots.of_size(root.shape[1]).tolist()
        assert table[0].tolist() in form.tables(size, root.shape[1]).tolist()
        assert codes_found(space, Case(size, root.shape[1], root, table))


@pytest.mark.parametrize("split", [True, False])
@pytest.mark.parametrize(
    ("shape", "optimum"),
    [
        *[((3, 3, 1), 5), ((3, 4, 1), 9), ((3, 5, 1), 27), ((3, 4, 2), 3), ((4, 3, 1), 8)],
        *[((2, 3, 1), 2), ((2, 4, 1), 4), ((2, 5, 1), 7), ((2, 6, 1), 12), ((2, 7, 2), 7)],
    ],
)
def test_the_search_refutes_below_the_optimum_and_not_at_it(shape, optimum, split, monkeypatch):
    if not split:
        monkeypatch.setattr(normal_form, "MAX_LABELLED_TABLES", 0)
    assert not codes_found(Space(*shape), Case(optimum - 1))
    assert codes_found(Space(*shape), Case(optimum))


@pytest.mark.parametrize("shape", [(3, 3, 1), (3, 4, 1), (2, 5, 1), (4, 3, 1)])
def test_no_set_of_words_has_a_slab_below_its_tables_bound(shape):
    space, rng, sharp = Space(*shape), np.random.default_rng(0), 0
    for _ in range(200):
        words = rng.permutation(space.words)[: rng.integers(space.words // 3, space.words)]
        cube = np.isin(np.arange(space.words), words).reshape([space.symbols] * space.matches)
        counts = [
            form_of(space).oriented(cube.sum(axis=others).ravel())
            for others in itertools.combinations(range(space.matches), space.matches - 2)
        ]
        table = min(counts, key=lambda each: tie_break(each, space.symbols)).tolist()
        slabs = [np.bincount(column, minlength=space.symbols) for column in space.digits[words].T]
        bound = form_of(space).least_slab(table)
        assert np.min(slabs) >= bound
        sharp += np.min(slabs) == bound > space.symbols * table[0]
    assert sharp


def test_no_prune_rests_on_floating_point(monkeypatch):
    honest = Relaxation.iterate

    def boastful(self):
        honest(self)
        self.margins += 3

    monkeypatch.setattr(Relaxation, "iterate", boastful)
    assert codes_found(Space(3, 3, 1), Case(5))
    assert not codes_found(Space(3, 3, 1), Case(4))
