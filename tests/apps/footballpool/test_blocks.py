import dataclasses
import functools
import itertools
import math
import os
import subprocess
import sys

import numpy as np
import pytest

import mwpy
from mwpy_apps.footballpool import normal_form, steps
from mwpy_apps.footballpool.blocks import BlockSearch
from mwpy_apps.footballpool.cases import FREE, ONE, ZERO, Case
from mwpy_apps.footballpool.checker import Checker
from mwpy_apps.footballpool.checker_lists import listed_tables
from mwpy_apps.footballpool.engine import Engine
from mwpy_apps.footballpool.hooks import FootballPool
from mwpy_apps.footballpool.hunt import Hunter
from mwpy_apps.footballpool.normal_form import NormalForm
from mwpy_apps.footballpool.space import Space
from mwpy_apps.footballpool.tables import Refiner
from tests.support.processes import REPOSITORY

SIX = Space(3, 6, 1)
UNFIXED = np.repeat(np.uint8([ZERO, FREE]), [81, 648])
form_of = functools.cache(NormalForm)


def codes_found(space, case, form="pair", most_nodes=math.inf):
    """If there are none, the checker accepts the search's tree."""
    search = BlockSearch(space, form=form)
    search.waiting.append(case)
    while not search.finished and not search.codes:
        search.advance(0.1)
        assert search.settled < most_nodes
    for code in search.codes:
        space.check_cover(space.tickets(code))
        assert len(code) <= case.size
    if not search.codes:
        piece = steps.PieceWriter().write([case])
        assert not Checker(*dataclasses.astuple(space), form).check_inflated(piece).opened
    return search.codes


def verdict_on(case, engine, tables):
    engine.start(case, tables)
    [verdict] = next(filter(None, iter(lambda: engine.run(until_idle=False), None)))
    return verdict


def in_normal_form(space, code):
    """An equivalent code's 0/1 vector, by cell, found by trying every choice."""
    form, symbols = form_of(space), space.symbols
    cube = np.isin(np.arange(space.words), code).reshape([symbols] * space.matches)
    pairs = itertools.combinations(range(space.matches), 2)
    views = [np.moveaxis(cube, pair, (0, 1)).reshape(form.cells, -1) for pair in pairs]
    view = min((view[at] for view in views for at in form.cell_maps), key=sort_key)
    block = Space(symbols, space.matches - 2, 0)
    return max((view[:, at] for at in equivalences(block)), key=lambda each: each[0].tobytes())


def sort_key(cells):
    table = cells.sum(axis=1).reshape(math.isqrt(len(cells)), -1)
    return sum(sorted(table[0])[:-1]), table[0].sum(), *table[0], *table[1:].sum(axis=0)


def table_row(space, cells):
    [row] = form_of(space).oriented(cells.sum(axis=1)[None])
    assert tuple(row[:-1]) == sort_key(cells)[2:]
    return row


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


@pytest.mark.parametrize("folded", [True, False], ids=["folded", "whole"])
@pytest.mark.parametrize(
    ("root", "optimum"),
    [
        ((), 95.7273),
        ((0,), 89.5581),
        ((0, 40, 80), 77.3077),
        ((0, 1, 12, 32, 52, 71, 72), 63.7934),
    ],
)
def test_the_lp_refutes_the_sizes_below_its_optimum_and_no_other(root, optimum, folded):
    engine, refuted = Engine(SIX, "pair", folded=folded, keeps_multipliers=False), set()
    fewest = form_of(SIX).corners(len(root), None)
    for size in int(optimum), int(optimum) + 1:
        case = Case(size, len(root), np.uint8([root]))
        for _ in range(20):  # Each start goes on from the last one's iterate.
            if verdict_on(case, engine, fewest).margin > 0:
                refuted.add(size)
                break
    assert refuted == {int(optimum)}


def test_the_whole_lp_goes_on_from_the_folded_lps_iterate():
    root, fewest = np.uint8([(0, 1, 12, 32, 52, 71, 72)]), form_of(SIX).corners(7, None)

    def solved(warm, folded):
        engine = Engine(SIX, "pair", folded=folded, keeps_multipliers=False)
        verdict = verdict_on(Case(66, 7, root, fixings=UNFIXED, warm=warm), engine, fewest)
        return verdict, engine.rounds

    first, _ = solved(None, folded=True)
    again, folded_rounds = solved(first.case.warm, folded=True)
    whole, whole_rounds = solved(first.case.warm, folded=False)
    assert whole.margin == pytest.approx(again.margin, abs=0.01)
    assert whole_rounds == folded_rounds < solved(None, folded=False)[1]


@pytest.mark.parametrize(
    ("root", "in_cell_1", "ones", "most_nodes"),
    [
        pytest.param((0, 4, 17, 37, 50, 66, 79), 8, [98, 102, 110, 127, 141], 16_000, id="row"),
        pytest.param(
            (0, 4, 11, 35, 48, 69, 73), 7, [97, 99, 107, 109, 122, 138, 161], 25_000, id="column"
        ),
    ],
)
@pytest.mark.slow
def test_a_hard_root_branches_in_the_cell_that_pays(root, in_cell_1, ones, most_nodes):
    """The first takes 22,000 nodes without cell 2, and the second over 65,000 with cell 2 alone."""
    tables, fixings = form_of(SIX).tables(71, 7), UNFIXED.copy()
    fixings[ones] = ONE
    case = Case(71, 7, np.uint8([root]), tables[tables[:, 1] == in_cell_1], fixings)
    assert not codes_found(SIX, case, most_nodes=most_nodes)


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
    # Its path from the root, under one tree for all the tables: cell 1 first, word by word.
    folded, path = table[None] if tables is None else tables, UNFIXED.copy()
    search = BlockSearch(SIX)
    search.divert = lambda children, guess: None
    for word in [*range(81, 162, 4), *range(162, 729, 27)]:
        path[81:word] = cells.ravel()[81:word]
        case = Case(73, len(root), root[None], folded, path.copy())
        search.waiting.append(case)
        while not search.finished:
            search.advance(1)
        assert not case.step.startswith(b"L"), word
    path[81:600] = cells.ravel()[81:600]
    assert codes_found(SIX, Case(73, len(root), root[None], folded, path))


@pytest.mark.slow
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
        tables = form.tables(size, root.shape[1])
        assert table[0].tolist() in tables.tolist()
        assert codes_found(space, Case(size, root.shape[1], root, table))
        assert codes_found(space, Case(size, root.shape[1], root, tables))


@pytest.mark.parametrize(("form", "split"), [("pair", True), ("pair", False), ("block", True)])
@pytest.mark.parametrize(
    ("shape", "optimum"),
    [
        *[((3, 3, 1), 5), ((3, 4, 1), 9), ((3, 5, 1), 27), ((3, 4, 2), 3), ((4, 3, 1), 8)],
        *[((2, 3, 1), 2), ((2, 4, 1), 4), ((2, 5, 1), 7), ((2, 6, 1), 12), ((2, 7, 2), 7)],
    ],
)
def test_the_search_refutes_below_the_optimum_and_not_at_it(
    shape, optimum, form, split, monkeypatch
):
    if not split:
        monkeypatch.setattr(normal_form, "MAX_LABELLED_TABLES", 0)
    assert not codes_found(Space(*shape), Case(optimum - 1), form)
    assert codes_found(Space(*shape), Case(optimum), form)


@pytest.mark.parametrize("shape", [(3, 3, 1), (3, 4, 1), (2, 5, 1), (4, 3, 1)])
def test_every_set_of_words_in_normal_form_meets_the_lps_bounds(shape):
    space, rng, symbols = Space(*shape), np.random.default_rng(0), shape[0]
    sharp_floors = sharp_caps = 0
    for _ in range(10 if symbols == 4 else 60):
        words = rng.permutation(space.words)[: rng.integers(space.words // 3, space.words)]
        cells = in_normal_form(space, words)
        [corner] = form_of(space).corners(cells[0].sum(), table_row(space, cells)[None])
        cube = cells.reshape([symbols] * space.matches)
        for later in range(2, space.matches):
            counts = np.moveaxis(cube, later, 2).reshape(symbols, symbols, symbols, -1).sum(axis=3)
            lightest = counts.sum(axis=(0, 1)).min()
            largest = np.r_[counts[0].sum(axis=0).max(), counts.sum(axis=0).max(axis=1)[:-1]]
            assert lightest >= corner[2 * symbols] and (largest <= corner[-symbols:]).all()
            sharp_floors += lightest == corner[2 * symbols]
            sharp_caps += (largest == corner[-symbols:]).any()
    assert sharp_floors and sharp_caps


HARD_ROOT = np.uint8([[0, 1, 12, 32, 52, 71, 72]])  # It has symmetry, and outlasts the folded LP.


@pytest.mark.slow
def test_a_search_that_is_unloaded_again_and_again_adds_up_to_a_proof():
    search, checker, top = BlockSearch(SIX), Checker(3, 6, 1), Case(67, 7, HARD_ROOT)
    cases, balance, letters = [top], 0, set()
    while cases:
        starts = cases
        search.waiting += reversed(starts)
        search.advance(0.005)
        cases = search.unload()
        letters |= {case.step[:1] for case in starts}
        receipt = checker.check_inflated(steps.PieceWriter().write(starts))
        balance += len(receipt.opened) - len(receipt.started)
        assert balance + 1 == len(cases)
    assert letters >= {b"B", b"L"}
    assert search.mass_closed[67] == pytest.approx(search.mass_made[67], rel=1e-4)


def test_a_root_that_the_tables_rule_out_by_far_does_not_set_the_iteration_swinging():
    search, tables = BlockSearch(SIX), form_of(SIX).tables(66, 7)
    search.waiting.append(Case(66, 7, np.uint8([[0, 1, 5, 39, 43, 76, 78]]), tables))
    while not search.finished and search.settled < 5:
        search.advance(0)
    assert search.finished


@pytest.mark.parametrize("fault", ["a cell is overfull", "a word has no coverer"])
def test_a_node_with_much_slack_and_one_row_that_cannot_hold_is_soon_closed(fault):
    root, fixings = np.uint8([[0, 13, 26, 32, 42, 46, 61]]), UNFIXED.copy()
    if fault == "a cell is overfull":
        fixings[[83, 93, 103, 113, 123, 133, 143, 153]] = ONE
    else:
        fixings[SIX.balls[400]] = ZERO
    table = np.uint8([[7, 7, 10, 19, 19, 18, 21]])
    search = BlockSearch(SIX)
    search.waiting.append(Case(80, 7, root, table, fixings))
    while not search.finished and search.settled < 500:
        search.advance(0)
    assert search.finished


@pytest.mark.parametrize(
    ("shape", "size", "least"),
    [
        ((3, 6, 1), 69, 7),
        ((3, 6, 1), 66, 6),
        ((3, 5, 1), 27, 2),
        ((2, 8, 1), 32, 7),
        ((4, 3, 1), 8, 0),
    ],
)
def test_the_checker_and_the_search_list_the_same_tables(shape, size, least):
    listed = form_of(Space(*shape)).tables(size, least)
    assert len(listed) and listed_tables(*shape, size, least, "pair").tolist() == listed.tolist()


def test_checking_as_it_goes_catches_a_search_that_prunes_too_much(monkeypatch):
    act_on = BlockSearch._act_on

    def boastful(self, verdict):
        nothing = np.zeros(self._engines[0].multiplier_count, np.uint16)
        act_on(self, verdict._replace(margin=1, root_margins=None, multipliers=nothing))

    monkeypatch.setattr(BlockSearch, "_act_on", boastful)
    words = ["--matches", "5", "--refute", "26", "--check"]
    checked = mwpy.run(FootballPool, words, transport="inline", progress=False)
    assert (checked.status, checked.result["status"]) == ("failed", "unknown")
    assert "the inequality leaves" in checked.error


def test_the_block_form_of_format_1_is_searched_too():
    tables = NormalForm(SIX, "block").tables(66, 7)
    assert not codes_found(SIX, Case(66, 7, HARD_ROOT, tables), "block")


def test_an_engine_that_fills_up_loses_no_node(monkeypatch):
    monkeypatch.setattr("mwpy_apps.footballpool.engine._MAX_BOUNDS", 200)
    assert not codes_found(SIX, Case(67, 7, HARD_ROOT))


@pytest.mark.slow
def test_a_processor_without_vector_instructions_proves_the_same():
    script = f"from {__name__} import *; assert not codes_found(SIX, Case(67, 7, HARD_ROOT))"
    plain = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "PYTHONPATH": str(REPOSITORY)}
    assert subprocess.run([sys.executable, "-c", script], env=os.environ | plain).returncode == 0
