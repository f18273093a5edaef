"""The lemmas of docs/certificates.md, against every code of a small space."""

import functools
import itertools
import math
import struct

import numpy as np
import pytest

from mwpy_apps.footballpool.checker import Checker
from mwpy_apps.footballpool.claims import Claim
from mwpy_apps.footballpool.statements import FREE, ONE, ZERO, Rejected, Statement
from tests.apps.footballpool.prover import FORMS, Prover, Step, branch_text, piece, rows_of

SMALL = [((3, 3, 1), 5), ((3, 3, 1), 6), ((3, 4, 2), 3), ((2, 4, 1), 6)]
# In these, cell 0 of a code in normal form need not be empty.
DENSE = [((3, 3, 1), 23), ((2, 4, 1), 9), ((2, 4, 1), 12)]
ALL = [*SMALL, *DENSE, pytest.param((4, 3, 2), 4, marks=pytest.mark.slow)]
both_forms = pytest.mark.parametrize("form", FORMS)


@functools.cache
def every_code(shape, size):
    prover = Prover(*shape)
    sets = itertools.chain.from_iterable(itertools.combinations(range(prover.words), size))
    sets = np.fromiter(sets, np.uint8).reshape(-1, size)
    for ball in prover.covers:
        sets = sets[ball[sets].any(axis=1)]
    return sets


@functools.cache
def codes_of(shape, size, form="pair"):
    return Codes(Prover(*shape, form), every_code(shape, size))


class Codes:
    """Codes of one size, and what a statement says of each."""

    def __init__(self, prover, sets):
        self.prover, self.checker, q = prover, Checker(*prover.shape, prover.form), prover.q
        self.lists, self.vectors = sets, np.zeros((len(sets), prover.words), bool)
        np.put_along_axis(self.vectors, sets, True, axis=1)
        self.blocks = self.vectors @ prover.blocks.T.astype(int)
        self.least_slab = (self.vectors @ prover.slabs.T.astype(int)).min(axis=1)
        self.tables = self.blocks[:, : prover.cells]
        self.groups = self.vectors @ prover.groups.T.astype(int)
        self.squares = squares = self.blocks.reshape(len(sets), -1, q, q)
        self.lines = np.hstack([squares, squares.swapaxes(2, 3)]).reshape(len(sets), -1, q)
        self.least_light = light_part(self.lines).min(axis=1)

    @functools.cached_property
    def normal(self):
        """Rules 1 and 2."""
        if self.prover.is_pair:
            keys = 1000 * light_part(self.lines) + self.lines.sum(axis=2)
        else:
            beside = sum(self.squares.sum(axis=axis, keepdims=True) for axis in (2, 3))
            keys = (1000 * self.squares + beside).reshape(len(self.lists), -1)
        normal = keys[:, 0] == keys.min(axis=1)
        normal[normal] = are_oriented(self.tables[normal], self.prover)
        return normal

    def meeting_least(self, least):
        """The field s alone."""
        if not self.prover.is_pair:
            return self.blocks.min(axis=1) >= least
        q = self.prover.q
        return (self.tables[:, :q].min(axis=1) >= least) & (self.least_light >= (q - 1) * least)

    def meeting(self, statement):
        meets = np.ones(len(self.lists), bool)
        if statement.least is not None:
            meets &= self.meeting_least(statement.least)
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
            fits = (self.groups[some, None] == statement.tables[:, :-1]).all(axis=2)
            fits &= self.least_slab[some, None] >= statement.tables[:, -1]
            if self.prover.is_pair:
                lights = statement.tables[:, : self.prover.q - 1].sum(axis=1)
                fits &= self.least_light[some, None] >= lights
            meets[some] = fits.any(axis=1)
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


def light_part(lines):
    return lines.sum(axis=-1) - lines.max(axis=-1)


@functools.cache
def cell_maps(q):
    names, square = list(itertools.permutations(range(q))), np.arange(q * q).reshape(q, q)
    maps = [side[np.ix_(a, b)] for side in (square, square.T) for a in names for b in names]
    return np.reshape(maps, (-1, q * q))


def folded(tables, q):
    squares = tables.reshape(-1, q, q)
    return np.hstack([squares[:, 0], squares[:, 1:].sum(axis=1)])


def are_oriented(tables, prover):
    """Rule 2, by comparing each table with each of its images."""
    q = prover.q

    def keys(some):
        if prover.is_pair:
            row = some[:, :q]
            return np.column_stack([light_part(row), row.sum(axis=1), folded(some, q)])
        beside = some[:, 1:q].sum(axis=1) + some[:, q::q].sum(axis=1)
        return np.column_stack([some[:, 0], beside, some])

    left, own = np.arange(len(tables)), keys(tables)
    for cell_map in cell_maps(q):
        leads = keys(tables[left][:, cell_map]) - own[left]
        left = left[leads[np.arange(len(left)), (leads != 0).argmax(axis=1)] >= 0]
    return np.isin(np.arange(len(tables)), left)


def accepted_children(checker, step):
    children = [child.statement for child in step.children]
    opened = checker.check(piece(step.alone())).opened
    assert opened == [(each.size, each.digest()) for each in children]
    return children


@pytest.mark.parametrize("shape", [(2, 3, 1), (2, 4, 1), (2, 4, 2)])
def test_lemma_1_the_sizes_of_codes_have_no_gap_and_counting_refutes_none(shape):
    sizes = range(1, shape[0] ** shape[1])
    exist = [len(every_code(shape, size)) > 0 for size in sizes]
    needed = [Claim(*shape, size).needs_pieces for size in sizes]
    assert exist == sorted(exist) and all(itertools.compress(needed, exist))
    assert not needed[0] and exist[-1]


@both_forms
@pytest.mark.parametrize(("shape", "size"), ALL)
def test_lemmas_2_to_4_every_code_has_a_normal_equivalent_with_a_listed_root(shape, size, form):
    codes = codes_of(shape, size, form)
    every_class, cases = set(codes.classes.tolist()), []
    assert codes.classes_meeting(Statement(size)) == every_class != set()
    split = codes.prover.prove(Statement(size), deepest=2)
    by_least = accepted_children(codes.checker, split)
    assert (sum(map(codes.meeting, by_least)) == codes.normal).all()
    for step in split.children:
        cases += accepted_children(codes.checker, step)
    assert codes.classes_meeting(*cases) == every_class
    assert codes.tables[codes.normal, 0].any() or (shape, size) not in DENSE


def check_tables(codes):
    size = codes.lists.shape[1]
    assert codes.normal.any()
    for least in set(codes.tables[codes.normal, 0].tolist()):
        normal = codes.normal & (codes.tables[:, 0] == least)
        tables = codes.prover.tables(size, least)
        own = np.isin(hexes(tables[:, :-1]), hexes(codes.groups[normal]))
        assert codes.meeting(Statement(size, least, tables=tables[own]))[normal].all()
        assert list(map(bytes, tables)) == sorted(set(map(bytes, tables)))


def check_side_rows(codes):
    """Return which side rows some code meets with equality, without tables and with them.

    For each side row, the checker must let the code through that comes closest to failing it.
    """
    prover, size = codes.prover, codes.lists.shape[1]
    side_rows = np.arange(prover.words, len(prover.matrix) - 1)
    sums = codes.vectors @ prover.matrix[side_rows].T
    tight, steps = np.zeros((2, len(side_rows)), bool), []
    for least in np.unique(codes.tables[:, 0]).tolist():
        # With fixings, a statement speaks of codes that are not in normal form too.
        meeting = np.flatnonzero(codes.meeting_least(least) & (codes.tables[:, 0] == least))
        if not len(meeting):
            continue
        cases = [(None, meeting)]
        tables = prover.tables(size, least)
        for table in tables[np.isin(hexes(tables[:, :-1]), hexes(codes.groups[meeting]))]:
            meets = codes.meeting(Statement(size, least, tables=table[None]))
            cases.append((table[None], np.flatnonzero(meets)))
        for table, some in filter(lambda case: len(case[1]), cases):
            sides = prover.sides(Statement(size, least, tables=table), 0)[side_rows]
            slacks, found = sums[some] - sides, tight[int(table is not None)]
            assert (slacks >= 0).all()
            for row in np.flatnonzero((slacks.min(axis=0) == 0) & ~found):
                marks = codes.vectors[some[slacks[:, row].argmin()]].astype(np.uint8)
                root = np.uint8([np.flatnonzero(marks[: prover.block])])
                marks[: prover.block] = ZERO
                unit = np.arange(len(prover.matrix)) == side_rows[row]
                steps.append(prover.bound(Statement(size, least, 3, root, table, marks), unit))
                found[row] = True
    assert len(codes.checker.check(piece(*steps)).opened) == len(steps) > 0
    return tight


def hexes(rows):
    return [bytes(row).hex() for row in rows.astype(np.uint8)]


@both_forms
@pytest.mark.parametrize(("shape", "size"), ALL)
def test_lemmas_5_and_6_every_code_in_normal_form_meets_a_listed_table(shape, size, form):
    check_tables(codes_of(shape, size, form))


@both_forms
@pytest.mark.parametrize(("shape", "size"), ALL)
def test_lemma_7_every_code_that_meets_a_statement_meets_its_side_rows(shape, size, form):
    without_tables, with_tables = check_side_rows(codes_of(shape, size, form))
    assert without_tables.any() and with_tables.any()


@pytest.mark.parametrize("shape", [(2, 4, 1), (3, 4, 1), (4, 3, 1)])
def test_no_side_row_of_the_pair_form_could_be_stronger(shape):
    """The words whose symbols add up to 0 modulo q are a code whose blocks are all alike."""
    prover = Prover(*shape)
    code = np.flatnonzero(prover.digits.sum(axis=1) % prover.q == 0)
    assert check_side_rows(Codes(prover, code[None])).all()


@both_forms
@pytest.mark.parametrize(
    ("shape", "size"), [((3, 4, 2), 20), pytest.param((4, 3, 2), 11, marks=pytest.mark.slow)]
)
def test_lemmas_5_to_7_hold_for_random_codes_of_larger_spaces(shape, size, form):
    prover, rng, n = Prover(*shape, form), np.random.default_rng(0), shape[1]
    sets = np.array([rng.permutation(prover.words)[:size] for _ in range(12)])
    sets = sets[prover.covers[:, sets].any(axis=2).all(axis=0)]
    # Each with any block moved to cell 0, and its table turned in every way.
    images = []
    for pair in itertools.combinations(range(n), 2):
        order = [*pair, *(c for c in range(n) if c not in pair)]
        moved = prover.digits[:, order] @ prover.q ** np.arange(n)[::-1]
        cells, places = np.divmod(moved[sets], prover.block)
        images += [*cell_maps(prover.q)[:, cells] * prover.block + places]
    codes = Codes(prover, np.vstack(images))
    assert codes.normal.reshape(-1, len(sets)).any(axis=0).all()
    check_tables(codes)
    assert check_side_rows(codes).any(axis=1).all()


@both_forms
@pytest.mark.parametrize(("shape", "size"), SMALL)
def test_lemmas_8_to_10_no_step_loses_a_class_of_codes(shape, size, form):
    codes = codes_of(shape, size, form)
    top, checker = codes.prover.prove(Statement(size), deepest=9), codes.checker
    assert codes.classes_meeting(top.statement) == set(codes.classes.tolist()) != set()
    for step in top.below():
        if step.text != b"O":
            children = accepted_children(checker, step)
            assert codes.classes_meeting(step.statement) <= codes.classes_meeting(*children)
    assert top.first(b"B", lambda step: len(step.text) > 5)
    assert top.first(b"T") and top.first(b"L")


@both_forms
@pytest.mark.parametrize(("shape", "size"), DENSE)
def test_lemma_10_a_branch_without_tables_loses_no_class_of_codes(shape, size, form):
    codes, rng, witnessed = codes_of(shape, size, form), np.random.default_rng(0), 0
    for least in range(size // codes.prover.cells + 1):
        for root in codes.prover.roots(least):
            case = Statement(size, least, 2, root[None])
            for word in rng.permutation(range(codes.prover.block, codes.prover.words))[:4]:
                if codes.prover.fixings(case)[word] == FREE:
                    step = codes.prover.branch(case, word)
                    children = accepted_children(codes.checker, step)
                    assert codes.classes_meeting(case) <= codes.classes_meeting(*children)
                    witnessed += len(step.text) > 5 and codes.meeting(case).any()
                    case = children[0]
    assert witnessed


@both_forms
def test_lemma_10_a_branch_on_two_tables_loses_no_class_of_either(form):
    codes = codes_of((3, 3, 1), 6, form)
    checker, tables = codes.checker, codes.prover.tables(6, 0)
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


def splits(total, count):
    """Every way to write `total` as a sum of `count` numbers from 0 on."""
    bars = itertools.chain.from_iterable(
        itertools.combinations(range(total + count - 1), count - 1)
    )
    bars = np.fromiter(bars, int).reshape(-1, count - 1)
    return np.diff(bars, axis=1, prepend=-1, append=total + count - 1) - 1


def floor_of(table, prover):
    q, row, size = prover.q, table[: prover.q], sum(table)
    if prover.is_pair:
        return min(sum(row), math.ceil(q * (sum(row) - max(row) + 1) / (q - 1)))
    crossing, top = sum(row) + sum(table[::q]), q * (table[0] + 1)
    passing = [
        t
        for t in range(q * table[0], top)
        if (top - t) * max(crossing - t, t) + (q - top + t) * t <= size
    ]
    return min(passing, default=top)


@pytest.mark.parametrize(
    ("shape", "size", "least", "form"),
    [
        ((3, 6, 1), 69, 7, "block"),
        ((3, 5, 1), 27, 2, "block"),
        ((2, 8, 1), 32, 7, "block"),
        ((3, 3, 1), 20, 1, "block"),
        ((3, 4, 1), 12, 0, "pair"),
        ((3, 4, 1), 14, 1, "pair"),
        ((3, 5, 2), 11, 0, "pair"),
        ((3, 3, 1), 15, 1, "pair"),
        ((2, 8, 1), 32, 7, "pair"),
        ((4, 3, 2), 6, 0, "pair"),
    ],
)
def test_the_lists_of_tables_are_as_documented(shape, size, least, form):
    prover = Prover(*shape, form)
    q, cells, block = prover.q, prover.cells, prover.block
    reach = prover.covers[::block].reshape(cells, cells, block).sum(axis=2)
    # In the pair form, a cell of a later row may hold less than cell 0.
    lows = np.where(np.arange(cells) < (q if prover.is_pair else cells), least, 0)
    tables = np.pad(splits(size - lows.sum(), cells - 1), [(0, 0), (1, 0)]) + lows
    tables = tables[((tables <= block) & (tables @ reach >= block)).all(axis=1)]
    tables = tables[are_oriented(tables, prover)]
    counts = folded(tables, q) if prover.is_pair else tables
    floors = [floor_of(table, prover) for table in tables.tolist()]
    listed = np.unique(np.column_stack([counts, floors]), axis=0)
    assert prover.tables(size, least).tolist() == listed.tolist() != []


@pytest.mark.parametrize("count", [1, 2, 3, 50])
def test_lemma_12_the_parts_share_out_the_codes_of_a_dealt_statement(count):
    codes, checker = codes_of((2, 4, 1), 9), Checker(2, 4, 1)
    whole = Statement(9, 2, 2, codes.prover.roots(2))
    shares = np.zeros(len(codes.lists), int)
    for number in range(1, count + 1):
        step = codes.prover.prove(whole, (number, count), deepest=3)
        assert checker.check(piece(step)).dealt == [(9, whole.digest(), number, count)]
        shares += sum(map(codes.meeting, accepted_children(checker, step)))
    assert len(whole.roots) > 1 and shares.any()
    assert (shares == codes.meeting(whole)).all()


@both_forms
@pytest.mark.parametrize("shape", [(3, 6, 1), (3, 6, 6), (2, 8, 2), (4, 4, 1), (3, 3, 0)])
def test_margins_are_exact_for_any_multipliers(shape, form):
    """Each margin is brought to 0 and to 1, where an error of 1 changes the rows that are left."""
    prover, rng, trees = Prover(*shape, form), np.random.default_rng(0), []
    hits = [0, 0]
    for trial in range(150):  # More than are priced at once.
        least, kind = int(rng.integers(1, prover.block + 1)), trial % 4
        roots = [np.sort(rng.permutation(prover.block)[:least]) for _ in range(1 if kind else 5)]
        tables = rng.integers(0, 256, (5, len(prover.groups) + 1), np.uint8) if kind > 1 else None
        marks = prover.fixings(Statement(0)) // 2 * rng.integers(0, 3, prover.words, np.uint8)
        case = Statement(0, least, 0, np.uint8(roots), tables, marks if kind else None)
        row = rng.integers(0, rng.choice([2, 300, 65_536]), len(prover.matrix))
        row = np.where(trial % 7 == 0, 65_535, row)
        trees.append(prover.bound(case._replace(size=int(rng.integers(prover.words))), row))
        # With nu = 1 and little else, the size sets the margin.
        row = np.r_[rng.integers(0, 4, len(row) - 1) * (rng.random(len(row) - 1) < 0.02), 1]
        groups = len(prover.groups)
        row[prover.words :][:groups] = rng.integers(0, 2, groups) * (trial % 3 == 0)
        top, then = (prover.margins(case._replace(size=size), row)[0] for size in (0, 1))
        for wanted in (0, 1):  # A cap falls with the size too, so some margins are stepped over.
            if 0 <= (size := (top - wanted) // (top - then)) <= prover.words:
                trees.append(prover.bound(case._replace(size=int(size)), row))
                hits[wanted] += top - size * (top - then) == wanted
    children = [child.statement for tree in trees for child in tree.children]
    opened = Checker(*shape, form).check(piece(*trees)).opened
    assert opened == [(each.size, each.digest()) for each in children]
    if shape == (3, 6, 6):  # Here for its sums, the largest there are. They are all far below 0.
        return
    assert min(hits) > 0
    assert 0 < sum(map(len, map(rows_of, children))) < sum(len(rows_of(t.statement)) for t in trees)


def is_accepted(checker, statement, word, witness):
    try:
        checker.check(piece(Step(statement, branch_text(word, [witness]), 2 * [Step(None)])))
    except Rejected as error:
        assert "a witness" in str(error)
        return False
    return True


EVEN, UNEVEN = [1, 2, 2, 2, 3, 3, 2, 3, 3, 0], [1, 2, 2, 1, 3, 3, 2, 3, 3, 0]


@pytest.mark.parametrize(
    ("form", "tables", "twin", "count"),
    [
        ("block", None, None, 16),
        ("block", [EVEN], None, 16),
        ("block", [EVEN, UNEVEN], None, 4),
        ("block", None, 3, 8),
        ("pair", None, None, 8),
        ("pair", [[1, 2, 2, 3, 6, 6, 0]], None, 8),
        ("pair", [[1, 2, 2, 3, 6, 6, 0], [1, 2, 2, 3, 5, 7, 0]], None, 4),
        ("pair", [[1, 2, 3, 2, 6, 6, 0]], None, 4),
        # Only the rule on row 0 forbids swapping rows 0 and 1.
        ("pair", [[1, 2, 2, 1, 2, 2, 0]], 3, 4),
        # Cell 0 may move within row 0.
        ("pair", [[1, 1, 2, 5, 5, 6, 0]], 1, 8),
    ],
)
def test_a_witness_is_accepted_exactly_if_it_keeps_the_statement(form, tables, twin, count):
    """The cell `twin` is marked as cell 0 is."""
    prover, checker, marks = Prover(3, 3, 1, form), Checker(3, 3, 1, form), None
    if twin:
        marks = prover.fixings(Statement(0))
        marks[3 * twin :][:3] = ONE, ZERO, ZERO
    case = Statement(20, 1, 3, np.uint8([[0]]), tables and np.uint8(tables), marks)
    accepted = [is_accepted(checker, case, 26, each) for each in prover.witnesses[0]]
    assert accepted == prover.keeping(case).tolist()
    assert sum(accepted) == count


@both_forms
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
def test_a_witness_must_be_an_equivalence(witness, form):
    case = Statement(6, 0, 2, np.zeros((1, 0), np.uint8))
    with pytest.raises(Rejected, match="not an equivalence"):
        Checker(3, 3, 1, form).check(piece(Step(case, branch_text(26, [bytes(witness)]))))


@pytest.mark.parametrize("part", [(0, 2), (3, 2), (0, 0)])
def test_there_is_no_part_outside_1_to_n(part):
    case = Statement(6, 0, 2, np.zeros((1, 0), np.uint8))
    with pytest.raises(Rejected, match="there is no part"):
        Checker(3, 3, 1).check(piece(Step(case, struct.pack("<cII", b"D", *part))))
