"""The lemmas of docs/certificates.md, against every code of a small space."""

import functools
import itertools
import struct

import numpy as np
import pytest

from mwpy_apps.footballpool.checker import Checker
from mwpy_apps.footballpool.checker_lists import folded_tables, listed_tables
from mwpy_apps.footballpool.statements import FREE, ONE, ZERO, Rejected, Statement
from tests.apps.footballpool.prover import Prover, Step, branch_text, piece, rows_of

SMALL = [((3, 3, 1), 5), ((3, 3, 1), 6), ((3, 4, 2), 3), ((2, 4, 1), 6)]


class Codes:
    """Every code of one size, and what a statement says of each."""

    def __init__(self, shape, size):
        self.prover = prover = Prover(*shape)
        sets = itertools.chain.from_iterable(itertools.combinations(range(prover.words), size))
        sets = np.fromiter(sets, np.uint8).reshape(-1, size)
        for ball in prover.covers:
            sets = sets[ball[sets].any(axis=1)]
        self.lists, self.vectors = sets, np.zeros((len(sets), prover.words), bool)
        np.put_along_axis(self.vectors, sets, True, axis=1)
        self.blocks = self.vectors @ prover.blocks.T.astype(int)
        self.least_slab = (self.vectors @ prover.slabs.T.astype(int)).min(axis=1)
        self.tables = self.blocks[:, : prover.cells]
        squares = self.tables.reshape(-1, prover.q, prover.q)
        self.folded = np.full_like(self.tables, 255)
        self.folded[:, : 2 * prover.q] = np.hstack([squares[:, 0], squares[:, 1:].sum(axis=1)])

    @functools.cached_property
    def normal(self):
        """Rules 1 to 3."""
        q = self.prover.q
        squares = self.blocks.reshape(len(self.lists), -1, q, q)
        beside = squares.sum(axis=2, keepdims=True) + squares.sum(axis=3, keepdims=True)
        keys = (1000 * squares + beside).reshape(len(self.lists), -1)
        tables, which = np.unique(self.tables, axis=0, return_inverse=True)
        oriented = np.array([is_oriented(table, q) for table in tables])
        return (keys[:, 0] == keys.min(axis=1)) & oriented[which.ravel()]

    def meeting(self, statement):
        meets = np.ones(len(self.lists), bool)
        if statement.least is not None:
            meets &= self.blocks.min(axis=1) >= statement.least
        if statement.tables is None and statement.fixings is None:
            meets &= self.normal & (statement.least is None or self.tables[:, 0] == statement.least)
        if statement.roots is not None:
            inside, words = self.vectors[:, : self.prover.block], np.arange(self.prover.block)
            meets &= np.any([(inside == np.isin(words, r)).all(axis=1) for r in statement.roots], 0)
        if statement.fixings is not None:
            marks = self.prover.marks(statement)
            meets &= ((self.vectors == marks) | (marks == FREE)).all(axis=1)
        if statement.tables is not None:
            some = np.flatnonzero(meets)
            own = (self.folded if self.prover.is_folded(statement) else self.tables)[some, None]
            floors = self.least_slab[some, None] >= statement.tables[:, -1]
            meets[some] = ((own == statement.tables[:, :-1]).all(axis=2) & floors).any(axis=1)
        return meets

    @functools.cached_property
    def classes(self):
        _, images = self.prover.equivalences(list(itertools.permutations(range(self.prover.n))))
        numbers = {code: number for number, code in enumerate(map(bytes, self.lists))}
        classes = np.full(len(numbers), -1)
        for number, code in enumerate(self.lists):
            if classes[number] < 0:
                orbit = set(map(bytes, np.sort(images[:, code]).astype(np.uint8)))
                classes[[numbers[each] for each in orbit]] = number
        return classes

    def classes_meeting(self, *statements):
        return {each for one in statements for each in self.classes[self.meeting(one)].tolist()}


codes_of = functools.cache(Codes)


@functools.cache
def cell_maps(q):
    names, square = list(itertools.permutations(range(q))), np.arange(q * q).reshape(q, q)
    maps = [side[np.ix_(a, b)] for side in (square, square.T) for a in names for b in names]
    return np.reshape(maps, (-1, q * q))


def is_oriented(table, q):
    images = np.asarray(table)[cell_maps(q)]
    beside = images[:, 1:q].sum(axis=1) + images[:, q::q].sum(axis=1)
    keys = np.column_stack([images[:, 0], beside, images]).tolist()
    return min(keys) == keys[0]


def accepted_children(checker, step):
    children = [child.statement for child in step.children]
    opened = checker.check(piece(step.alone())).opened
    assert opened == [(each.size, each.digest()) for each in children]
    return children


@pytest.mark.parametrize("tables", [b"T", b"F"])
@pytest.mark.parametrize(("shape", "size"), SMALL)
def test_no_step_loses_a_class_of_codes(shape, size, tables):
    codes, checker = codes_of(shape, size), Checker(*shape)
    top = codes.prover.prove(Statement(size), tables=tables, deepest=9)
    assert codes.classes_meeting(top.statement) == set(codes.classes.tolist()) != set()
    for step in top.below():
        if step.text != b"O":
            children = accepted_children(checker, step)
            assert codes.classes_meeting(step.statement) <= codes.classes_meeting(*children)
    assert top.first(b"B", lambda step: len(step.text) > 5)
    assert top.first(tables)


@pytest.mark.parametrize("listing", [listed_tables, folded_tables])
def test_a_branch_on_two_tables_loses_no_class_of_either(listing):
    codes, checker, tables = codes_of((3, 3, 1), 6), Checker(3, 3, 1), listing(3, 3, 1, 6, 0)
    rng, refused = np.random.default_rng(0), 0
    for _ in range(60):
        both = Statement(6, 0, 3, np.zeros((1, 0), np.uint8), rng.permutation(tables)[:2])
        word = int(rng.integers(3, 27))
        step = codes.prover.branch(both, word)
        children = accepted_children(checker, step)
        for row in (0, 1):
            parent, *below = (
                each._replace(tables=both.tables[[row]]) for each in (both, *children)
            )
            assert codes.classes_meeting(parent) == codes.classes_meeting(*below)
            alone = codes.prover.branch(parent, word)
            if len(alone.text) > len(step.text):  # It has a witness that the other table lacks.
                refused += 1
                with pytest.raises(Rejected, match="does not keep"):
                    checker.check(piece(Step(both, alone.text, alone.children)))
    assert refused


@pytest.mark.parametrize(
    ("shape", "size"), [*SMALL, pytest.param((4, 3, 2), 4, marks=pytest.mark.slow)]
)
def test_every_code_in_normal_form_has_a_listed_table_and_a_folded_one(shape, size):
    codes = codes_of(shape, size)
    assert codes.normal.any()
    for least in set(codes.tables[codes.normal, 0].tolist()):
        normal = codes.meeting(Statement(size, least))
        for listing in (listed_tables, folded_tables):
            tables = listing(*shape, size, least)
            assert codes.meeting(Statement(size, least, tables=tables))[normal].all()
            assert list(map(bytes, tables)) == sorted(set(map(bytes, tables)))


@pytest.mark.parametrize(
    ("shape", "size", "least"),
    [((3, 6, 1), 69, 7), ((3, 5, 1), 27, 2), ((2, 8, 1), 32, 7), ((3, 3, 1), 20, 1)],
)
def test_the_lists_of_tables_are_as_documented(shape, size, least):
    prover = Prover(*shape)
    q, cells, block = prover.q, prover.cells, prover.block
    reach = prover.covers[::block].reshape(cells, cells, block).sum(axis=2)
    extras = itertools.combinations_with_replacement(range(1, cells), size - cells * least)
    tables = np.array([np.bincount(each, minlength=cells) for each in extras]) + least
    tables = tables[((tables <= block) & (tables @ reach >= block)).all(axis=1)]
    listed, folded = [], set()
    for table in sorted(each for each in tables.tolist() if is_oriented(each, q)):
        crossing, top = sum(table[:q]) + sum(table[::q]), q * (least + 1)
        passing = [
            t
            for t in range(q * least, top)
            if (top - t) * max(crossing - t, t) + (q - top + t) * t <= size
        ]
        listed.append([*table, min(passing, default=top)])
        sums = [sum(table[q + column :: q]) for column in range(q)]
        folded.add((*table[:q], *sums, *[255] * (cells - 2 * q), listed[-1][-1]))
    assert listed_tables(*shape, size, least).tolist() == listed != []
    assert folded_tables(*shape, size, least).tolist() == sorted(map(list, folded))


@pytest.mark.parametrize("count", [1, 2, 3, 50])
def test_the_parts_share_out_the_codes_of_a_dealt_statement(count):
    codes, checker = codes_of((2, 4, 1), 9), Checker(2, 4, 1)
    whole = Statement(9, 2, 2, codes.prover.roots(2))
    shares = np.zeros(len(codes.lists), int)
    for number in range(1, count + 1):
        step = codes.prover.prove(whole, (number, count), deepest=3)
        assert checker.check(piece(step)).dealt == [(9, whole.digest(), number, count)]
        shares += sum(map(codes.meeting, accepted_children(checker, step)))
    assert len(whole.roots) > 1 and shares.any()
    assert (shares == codes.meeting(whole)).all()


@pytest.mark.parametrize("shape", [(3, 6, 1), (3, 6, 6), (2, 8, 2), (4, 4, 1), (3, 3, 0)])
def test_margins_are_exact_for_any_multipliers(shape):
    """Each margin is brought to 0 and to 1, where an error of 1 changes the rows that are left."""
    prover, rng, trees = Prover(*shape), np.random.default_rng(0), []
    for trial in range(150):  # More than are priced at once.
        least, kind = int(rng.integers(1, prover.block + 1)), trial % 4
        roots = [np.sort(rng.permutation(prover.block)[:least]) for _ in range(1 if kind else 5)]
        tables = rng.integers(0, 255, (5, prover.cells + 1), np.uint8) if kind > 1 else None
        if kind == 3:
            tables[:, 2 * prover.q : -1] = 255
        marks = prover.fixings(Statement(0)) // 2 * rng.integers(0, 3, prover.words, np.uint8)
        case = Statement(0, least, 0, np.uint8(roots), tables, marks if kind else None)
        row = rng.integers(0, rng.choice([2, 300, 65_536]), len(prover.matrix))
        row = np.where(trial % 7 == 0, 65_535, row)
        trees.append(prover.bound(case._replace(size=int(rng.integers(prover.words))), row))
        # With nu = 1 and little else, the size sets the margin.
        row = np.r_[rng.integers(0, 4, len(row) - 1) * (rng.random(len(row) - 1) < 0.02), 1]
        row[prover.words :][: prover.cells] = rng.integers(0, 2, prover.cells) * (trial % 3 == 0)
        if 0 < (margin := int(prover.margins(case, row)[0])) <= prover.words:
            trees += [prover.bound(case._replace(size=margin - less), row) for less in (0, 1)]
    children = [child.statement for tree in trees for child in tree.children]
    opened = Checker(*shape).check(piece(*trees)).opened
    assert opened == [(each.size, each.digest()) for each in children]
    if shape == (3, 6, 6):  # Here for its sums, the largest there are. They are all far below 0.
        return
    assert len(trees) > 150
    assert 0 < sum(map(len, map(rows_of, children))) < sum(len(rows_of(t.statement)) for t in trees)


def is_accepted(checker, statement, word, witness):
    try:
        checker.check(piece(Step(statement, branch_text(word, [witness]), 2 * [Step(None)])))
    except Rejected as error:
        assert "a witness" in str(error)
        return False
    return True


def test_a_witness_is_accepted_exactly_if_it_keeps_the_statement():
    prover, checker, root = Prover(3, 3, 1), Checker(3, 3, 1), np.uint8([[0]])
    even, uneven = [1, 2, 2, 2, 3, 3, 2, 3, 3, 0], [1, 2, 2, 1, 3, 3, 2, 3, 3, 0]
    folded = [1, 2, 2, 1, 2, 2, 255, 255, 255, 0]
    # Cell 3 is marked as cell 0 is, so only the rule on row 0 forbids swapping rows 0 and 1.
    marks = prover.fixings(Statement(0))
    marks[9:12] = ONE, ZERO, ZERO
    for tables, fixings, count in [
        (None, None, 16),
        ([even], None, 16),
        ([even, uneven], None, 4),
        ([folded], marks, 4),
    ]:
        case = Statement(20, 1, 3, root, tables and np.uint8(tables), fixings)
        accepted = [is_accepted(checker, case, 26, each) for each in prover.witnesses[0]]
        assert accepted == prover.keeping(case).tolist()
        assert sum(accepted) == count


@pytest.mark.parametrize(
    "witness",
    [
        [0, 2, 1, *[0, 1, 2] * 3],
        [0, 0, 2, *[0, 1, 2] * 3],
        [0, 1, 255, *[0, 1, 2] * 3],
        [0, 1, 2, *[0, 1, 2] * 2, 0, 1, 1],
        [0, 1, 2, *[0, 1, 2] * 2, 0, 1, 66],
    ],
)
def test_a_witness_must_be_an_equivalence(witness):
    case = Statement(6, 0, 2, np.zeros((1, 0), np.uint8))
    with pytest.raises(Rejected, match="not an equivalence"):
        Checker(3, 3, 1).check(piece(Step(case, branch_text(26, [bytes(witness)]))))


@pytest.mark.parametrize("part", [(0, 2), (3, 2), (0, 0)])
def test_there_is_no_part_outside_1_to_n(part):
    case = Statement(6, 0, 2, np.zeros((1, 0), np.uint8))
    with pytest.raises(Rejected, match="there is no part"):
        Checker(3, 3, 1).check(piece(Step(case, struct.pack("<cII", b"D", *part))))
