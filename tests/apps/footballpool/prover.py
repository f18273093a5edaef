"""A slow prover, written from docs/certificates.md, so that the checker's tests need no search."""

import functools
import itertools
import struct
import zlib
from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import linprog

from mwpy_apps.footballpool.certificate import Writer
from mwpy_apps.footballpool.checker_lists import listed_tables
from mwpy_apps.footballpool.statements import FREE, ONE, UNSET, ZERO, Statement

FORMS = "pair", "block"


@dataclass
class Step:
    statement: Statement
    text: bytes = b"O"
    children: list["Step"] = field(default_factory=list)
    multipliers: np.ndarray | None = None

    def below(self):
        yield self
        for child in self.children:
            yield from child.below()

    def first(self, letter, condition=lambda step: True):
        return next(step for step in self.below() if step.text[:1] == letter and condition(step))

    def copy(self):
        children = [child.copy() for child in self.children]
        return Step(self.statement, self.text, children, self.multipliers)

    def alone(self):
        """This step, with its children left open."""
        children = [Step(child.statement) for child in self.children]
        return Step(self.statement, self.text, children, self.multipliers)


def spelled(statement):
    lists = statement[3:]
    numbers = [statement.size, UNSET if statement.least is None else statement.least]
    numbers += [statement.depth, *(UNSET if rows is None else len(rows) for rows in lists)]
    return struct.pack("<6I", *numbers) + b"".join(r.tobytes() for r in lists if r is not None)


def piece(*trees, level=1):
    steps = [step for tree in trees for step in tree.below()]
    rows = np.array([step.multipliers for step in steps if step.multipliers is not None], "<u2")
    planes = rows.tobytes()[::2] + rows.tobytes()[1::2]
    texts = [spelled(tree.statement) + b"".join(s.text for s in tree.below()) for tree in trees]
    return zlib.compress(struct.pack("<I", len(rows)) + planes + b"".join(texts), level)


def branch_text(word, witnesses=()):
    return struct.pack("<cHH", b"B", word, len(witnesses)) + b"".join(witnesses)


class Prover:
    def __init__(self, symbols, length, radius, form="pair", most_tables=8):
        self.form, self.is_pair = form, form == "pair"
        self.most_tables = most_tables  # In one tree of branches.
        self.shape, self.q, self.n = (symbols, length, radius), symbols, length
        self.digits = digits = np.array(list(itertools.product(range(symbols), repeat=length)))
        self.words, self.cells = len(digits), symbols**2
        self.block = self.words // self.cells
        self.covers = (digits[:, None] != digits).sum(axis=2) <= radius
        self.blocks = np.array(
            [
                (digits[:, i] == a) & (digits[:, j] == b)
                for i, j in itertools.combinations(range(length), 2)
                for a, b in itertools.product(range(symbols), repeat=2)
            ]
        )
        slabs = itertools.product(range(2, length), range(symbols))
        self.slabs = np.array([digits[:, c] == a for c, a in slabs])
        self.groups, sides = self.blocks[: self.cells], self.blocks
        if self.is_pair:
            square = self.groups.reshape(symbols, symbols, -1)
            self.groups = np.vstack([square[0], square[1:].any(axis=0)])
            self.lines = np.vstack([square[0].any(axis=0), square.any(axis=0)])  # Those with caps.
            caps = [-1 * (line & slab) for line in self.lines for slab in self.slabs]
            sides = np.vstack([self.groups, caps])
        self.matrix = np.vstack([self.covers, sides, self.slabs, -np.ones(self.words, int)])

    def write(self, folder, pieces, size, **claim):
        folder.parent.mkdir(parents=True, exist_ok=True)
        writer = Writer(folder)
        for each in pieces:
            writer.append(each)
        space = dict(zip(("symbols", "matches", "radius"), self.shape, strict=True))
        writer.claim(space | {"refuted": size, "form": self.form} | claim)
        return folder

    def equivalences(self, orders, fixed=0):
        """Witnesses and their images. The first `fixed` coordinates keep their symbols."""
        renamings = list(itertools.permutations(range(self.q)))
        choices = [renamings[:1]] * fixed + [renamings] * (self.n - fixed)
        places, found = self.q ** np.arange(self.n)[::-1], {}
        for order, names in itertools.product(orders, itertools.product(*choices)):
            moved = np.array(names)[np.arange(self.n), self.digits[:, order]]
            found[bytes(itertools.chain(order, *names))] = moved @ places
        return list(found), np.array(list(found.values()))

    @functools.cached_property
    def witnesses(self):
        rests = list(itertools.permutations(range(2, self.n)))
        return self.equivalences([(*pair, *rest) for pair in ((0, 1), (1, 0)) for rest in rests])

    def roots(self, least):
        orders = [(0, 1, *rest) for rest in itertools.permutations(range(2, self.n))]
        _, images = self.equivalences(orders, fixed=2)
        seen, roots = set(), []
        for root in itertools.combinations(range(self.block), least):
            if root not in seen:
                roots.append(root)
                seen.update(map(tuple, np.sort(images[:, root]).tolist()))
        return np.array(roots, np.uint8).reshape(len(roots), least)

    def tables(self, size, least):
        return listed_tables(*self.shape, size, least, self.form)

    def fixings(self, statement):
        unfixed = np.where(np.arange(self.words) < self.block, ZERO, FREE).astype(np.uint8)
        return unfixed if statement.fixings is None else statement.fixings

    def marks(self, statement, row=0):
        marks = self.fixings(statement).copy()
        marks[statement.roots[row if statement.tables is None else 0]] = ONE
        return marks

    def keeping(self, statement):
        """Which of `witnesses` keep the statement."""
        marks, images = self.marks(statement), self.witnesses[1]
        keeps = (marks[images] == marks).all(axis=1)
        cell_maps, group_of = images[:, :: self.block] // self.block, self.groups.argmax(axis=0)
        for table in () if statement.tables is None else statement.tables:
            counts = table[group_of[:: self.block]]
            keeps &= (counts[cell_maps] == counts).all(axis=1)
        if self.is_pair:
            keeps &= (cell_maps[:, : self.q] < self.q).all(axis=1)
        return keeps

    def sides(self, statement, row):
        """The right-hand side of each row of `matrix`."""
        q, s = self.q, statement.least
        if statement.tables is not None:
            *counts, floor = statement.tables[row].tolist()
        elif self.is_pair:
            counts, floor = [s] * q + [(q - 1) * s] * q, q * s
        else:
            counts, floor = [s] * self.cells, 0
        if self.is_pair:
            totals = statement.size - ~(self.lines @ self.groups.T) @ counts
            others = np.repeat(sum(counts[: q - 1]) - totals, len(self.slabs))
        else:
            others = [s] * (len(self.blocks) - self.cells)
        floors = [floor] * len(self.slabs)
        return np.concatenate([np.ones(self.words, int), counts, others, floors, [-statement.size]])

    def margins(self, statement, multipliers):
        multipliers, used = multipliers.astype(np.int64), multipliers != 0
        costs, margins = np.einsum("i,ij", -multipliers[used], self.matrix[used]), []
        for row in range(len(rows_of(statement))):
            marks = self.marks(statement, row)
            margin = multipliers @ self.sides(statement, row) + costs[marks == ONE].sum()
            margins.append(margin + np.minimum(costs[marks == FREE], 0).sum())
        return np.array(margins)

    def relaxed(self, statement):
        """The multipliers and the point of the first row's LP, in which every row may give way."""
        marks, count = self.marks(statement), len(self.matrix)
        bounds = [*zip(marks == ONE, marks != ZERO, strict=True), *[(0, None)] * count]
        prices = np.arange(self.words + count) >= self.words
        matrix = np.hstack([self.matrix, np.eye(count)])
        solved = linprog(prices, -matrix, -self.sides(statement, 0), bounds=bounds)
        multipliers = np.round(-60_000 * solved.ineqlin.marginals).astype(np.uint16)
        return multipliers, solved.x[: self.words]

    def bound(self, statement, multipliers):
        rows = rows_of(statement)[self.margins(statement, multipliers) <= 0]
        text = struct.pack("<cI", b"L", len(rows))
        return _step(statement, text, _with_rows(statement, rows), multipliers)

    def branch(self, statement, word):
        texts, images = self.witnesses
        orbit = {images[i, word]: texts[i] for i in np.flatnonzero(self.keeping(statement))}
        taken, refused = self.fixings(statement).copy(), self.fixings(statement).copy()
        taken[word], refused[list(orbit)] = ONE, ZERO
        del orbit[word]
        text = branch_text(word, list(orbit.values()))
        return _step(statement, text, [{"fixings": taken}, {"fixings": refused}])

    def prove(self, statement, part=None, deepest=1000):
        """The tree, which is left open where it is too deep or has reached a code."""
        if statement.depth >= deepest:
            return Step(statement)
        step = self._step(statement, part)
        step.children = [self.prove(c.statement, part, deepest) for c in step.children]
        return step

    def _step(self, case, part):
        if case.least is None:
            return _step(case, b"S", [{"least": s} for s in range(case.size // self.cells + 1)])
        if case.roots is None:
            roots = self.roots(case.least)
            text = struct.pack("<cI", b"R", len(roots)) + roots.tobytes()
            return _step(case, text, [{"roots": roots}])
        if part and case.depth == 2:
            rows = case.roots[part[0] - 1 :: part[1]]
            return _step(case, struct.pack("<cII", b"D", *part), _with_rows(case, rows))
        multipliers, point = self.relaxed(case)
        if self.margins(case, multipliers)[0] > 0:
            return self.bound(case, multipliers)
        rows = rows_of(case)
        if len(case.roots) > 1 or len(rows) > self.most_tables:
            start, stop = len(rows) // 3, len(rows) // 3 + len(rows) // 2
            halves = rows[start:stop], np.vstack([rows[:start], rows[stop:]])
            changes = [change for half in halves for change in _with_rows(case, half)]
            return _step(case, struct.pack("<cII", b"P", start, stop), changes)
        if case.tables is None:
            rows = self.tables(case.size, case.least)
            return _step(case, b"T", [{"tables": rows}] if len(rows) else [])
        free = np.flatnonzero(self.fixings(case) == FREE)
        return self.branch(case, free[point[free].argmax()]) if len(free) else Step(case)


def rows_of(statement):
    return statement.roots if statement.tables is None else statement.tables


def _with_rows(statement, rows):
    return [{"roots" if statement.tables is None else "tables": rows}] if len(rows) else []


def _step(statement, text, changes, multipliers=None):
    children = [Step(statement._replace(depth=statement.depth + 1, **each)) for each in changes]
    return Step(statement, text, children, multipliers)
