"""Checks one piece of a certificate. docs/certificates.md gives the format and the argument.

It imports nothing from the search, and all of its arithmetic is in integers. A piece starts from
statements and leaves others open. That they link up is for the caller to check.
"""

import itertools
import math
import struct
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

from mwpy_apps.footballpool.checker_lists import (
    check_roots,
    digits_of,
    group_cells,
    listed_tables,
)
from mwpy_apps.footballpool.checker_steps import (
    COMPLAINTS,
    LANES,
    STATEMENT_BYTES,
    TERMS_A_BATCH,
    Layout,
    walk,
)
from mwpy_apps.footballpool.statements import (
    FREE,
    MAX_PIECE_BYTES,
    PAIR_FORM,
    UNSET,
    ZERO,
    Array,
    Checked,
    Rejected,
    Statement,
    require,
)

MAX_PENDING_BYTES = 2**29  # Of the statements that wait, or have left a digest, in one piece.
_NO_FIXINGS = np.empty(0, np.uint8)


class _Reader:
    def __init__(self, data: Array) -> None:
        self.data, self.at = data, 0
        self.used = 0  # Rows of multipliers.

    def numbers(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack_from(layout, self.data.data, self._skip(struct.calcsize(layout)))

    def array(self, *shape: int) -> Array:
        return self.data[self._skip(math.prod(shape)) : self.at].reshape(shape)

    def _skip(self, count: int) -> int:
        require(self.at + count <= len(self.data), "the piece ends where a step should follow")
        self.at += count
        return self.at - count


class Checker:
    """It works in buffers of its own, so each thread needs its own checker."""

    def __init__(self, symbols: int, length: int, radius: int, form: str = PAIR_FORM) -> None:
        self._space, self._form = (symbols, length, radius), form
        self._words, self._cells = symbols**length, symbols**2
        self._block = self._words // self._cells
        self._layout = _layout(symbols, length, radius, form)
        self._complete_roots: dict[int, Array] = {}  # By length. Every size lists the same ones.

    def check(self, piece: bytes, name: Callable[[Statement], None] = lambda _: None) -> Checked:
        """`name` is shown each statement that is started, left open or dealt."""
        return self.check_inflated(_inflated(piece), name)

    def check_inflated(
        self, data: memoryview, name: Callable[[Statement], None] = lambda _: None
    ) -> Checked:
        reader = _Reader(np.frombuffer(data.toreadonly(), np.uint8))
        (count,) = reader.numbers("<I")
        reader.array(2, count, self._layout.multipliers.shape[1])
        checked, room = Checked(bounds=count), MAX_PENDING_BYTES
        while reader.at < len(reader.data):
            start = self._statement(reader)
            name(start)
            checked.started.append((start.size, start.digest()))
            stack = [start]
            room -= _bytes_of(start) + STATEMENT_BYTES
            while stack:
                statement = stack.pop()
                room += _bytes_of(statement)
                try:
                    require(room >= _bytes_of(statement), "too many statements wait")
                    (step,) = reader.numbers("c")
                    if step == b"O" and statement is not start:
                        name(statement)
                        checked.opened.append((statement.size, statement.digest()))
                        room -= STATEMENT_BYTES
                        continue
                    if step in b"PLB" and statement.roots is not None:
                        children, complaint = self._walk(statement, reader, room)
                        if complaint:
                            statement = children[0]
                            raise Rejected(complaint)
                    elif step == b"D" and self._form == PAIR_FORM:
                        name(statement)
                        children = _dealt(statement, reader, checked)
                        room -= STATEMENT_BYTES
                    else:
                        children = self._listed(step, statement, reader)
                except Rejected as error:
                    raise Rejected(f"{statement}: {error}") from None
                room -= sum(map(_bytes_of, children))
                stack += reversed(children)
        require(reader.used == count, "some multipliers belong to no step")
        return checked

    def _statement(self, reader: _Reader) -> Statement:
        size, least, depth, roots, tables, fixings = reader.numbers("<6I")
        require(
            size <= self._words
            and depth < 2**31
            and (least <= self._block or least == roots == UNSET)
            and (roots == 1 or (roots > 0 and tables == fixings == UNSET))
            and fixings in (UNSET, self._words)
            and tables > 0
            and (least > 0 or roots in (1, UNSET)),
            "a statement is malformed",
        )
        statement = Statement(
            size,
            None if least == UNSET else least,
            depth,
            None if roots == UNSET else reader.array(roots, least),
            None if tables == UNSET else reader.array(tables, len(self._layout.no_table)),
            None if fixings == UNSET else reader.array(fixings),
        )
        require(_below(statement.roots, self._block), "a bad root")
        require(_below(statement.fixings, FREE + 1), "a bad mark")
        return statement

    def _listed(self, step: bytes, case: Statement, reader: _Reader) -> list[Statement]:
        """The children of S, R and T, which each set the next field."""
        case = case._replace(depth=case.depth + 1)
        if case.least is None:
            require(step == b"S", f"the step {step!r} does not split by the count in cell 0")
            return [case._replace(least=least) for least in range(case.size // self._cells + 1)]
        if case.roots is None:
            require(step == b"R", f"the step {step!r} does not list the roots")
            (count,) = reader.numbers("<I")
            require(count <= math.comb(self._block, case.least), "there are too many roots")
            roots = reader.array(count, case.least).copy()
            if not np.array_equal(roots, self._complete_roots.get(case.least, ())):
                check_roots(*self._space[:2], roots)
                self._complete_roots[case.least] = roots
            return [case._replace(roots=roots)]
        require(step == b"T", f"{step!r} is no step that can come here")
        require(len(case.roots) == 1, "a step for one root is taken on several")
        # Branching may use the symmetry that orients a table, so the table must come first.
        require(case.tables is None and case.fixings is None, "tables come after other steps")
        tables = listed_tables(*self._space, case.size, case.least, self._form)
        return [case._replace(tables=tables)] if len(tables) else []

    def _walk(self, case: Statement, reader: _Reader, room: int) -> tuple[list[Statement], str]:
        """Take P, L and B steps while they last, from the one whose letter was just read.

        Returns the statements that then wait, and a complaint if the first one's step is unsound.
        """
        size, least, depth, roots, tables, fixings = case
        assert least is not None and roots is not None
        tabled = tables is not None
        rows = (roots if tables is None else tables).T.copy()
        start = depth, rows, _NO_FIXINGS if fixings is None else fixings.copy()
        root = roots[0].copy()
        waiting, reader.at, reader.used, (complaint, *numbers) = walk(
            self._layout, reader.data, reader.at - 1, reader.used, size, least, root, tabled, start,
            room,
        )  # fmt: skip
        statements = []
        for depth, rows, marks in reversed(waiting):
            roots, tables = (roots, rows.T) if tabled else (rows.T, None)
            fixings = marks if len(marks) else None
            statements.append(Statement(size, least, depth, roots, tables, fixings))
        return statements, COMPLAINTS[complaint].format(*numbers)


def _inflated(piece: bytes) -> memoryview:
    inflater = zlib.decompressobj()
    try:
        data = inflater.decompress(piece, MAX_PIECE_BYTES + 1)
    except zlib.error as error:
        raise Rejected(f"the piece is damaged: {error}") from None
    require(len(data) <= MAX_PIECE_BYTES and not inflater.unused_data, "the piece is too long")
    require(inflater.eof, "the piece is cut short")
    return memoryview(data)


def _dealt(case: Statement, reader: _Reader, checked: Checked) -> list[Statement]:
    number, count = reader.numbers("<II")
    require(1 <= number <= count, f"there is no part {number}/{count}")
    if case.roots is None or case.tables is not None or case.fixings is not None:
        raise Rejected("only roots, without tables or fixings, can be dealt")
    checked.dealt.append((case.size, case.digest(), number, count))
    roots = case.roots[number - 1 :: count]
    return [case._replace(depth=case.depth + 1, roots=roots)] if len(roots) else []


def _pair_sides(symbols: int, length: int) -> tuple[Array, Array, Array]:
    """The side rows but for the slabs: g by [row, word], and b by [row, (a table's bytes, M, s)].

    Then the bytes that stand for no table, over s.
    """
    digits, groups = digits_of(symbols, length), group_cells(symbols)
    in_group = groups[:, digits[:, :2] @ [symbols, 1]]
    unit, every = np.eye(2 * symbols + 3, dtype=np.int64), np.arange(2 * symbols)
    rows, bounds = [*in_group], [*unit[every]]
    for inside in every < symbols, *(every % symbols == column for column in range(symbols)):
        total = unit[-2] - unit[every[~inside]].sum(axis=0)
        for coordinate, symbol in itertools.product(range(2, length), range(symbols)):
            rows.append(-in_group[inside].sum(axis=0) * (digits[:, coordinate] == symbol))
            bounds.append(unit[: symbols - 1].sum(axis=0) - total)
    no_table = np.repeat([1, symbols - 1, symbols], [symbols, symbols, 1])
    return np.array(rows), np.array(bounds), no_table


def _block_sides(symbols: int, length: int) -> tuple[Array, Array, Array]:
    """The same for the block form."""
    digits, cells = digits_of(symbols, length), symbols**2
    rows = [
        (digits[:, pair] == values).all(axis=1)
        for pair in itertools.combinations(range(length), 2)
        for values in itertools.product(range(symbols), repeat=2)
    ]
    bounds = np.eye(cells + 3, dtype=np.int64)[[*range(cells)] + [-1] * (len(rows) - cells)]
    return np.array(rows), bounds, np.repeat([1, 0], [cells, 1])


def _layout(symbols: int, length: int, radius: int, form: str) -> Layout:
    digits, words = digits_of(symbols, length), symbols**length
    covers = sum(digits[:, c, None] != digits[:, c] for c in range(length)) <= radius
    sides, bounds, no_table = (_pair_sides if form == PAIR_FORM else _block_sides)(symbols, length)
    slabs = [digits[:, c] == a for c in range(2, length) for a in range(symbols)]
    floors = np.eye(bounds.shape[1], dtype=np.int64)[[-3] * len(slabs)]
    # One row for each word, and one column for each multiplier but the last, which is nu.
    matrix = np.vstack([covers, sides, slabs]).T
    width = matrix.shape[1] + 1
    lowering, raising = _terms(matrix > 0, width), _terms(matrix < 0, width)
    return Layout(
        symbols,
        length,
        form == PAIR_FORM,
        np.concatenate([lowering, raising], axis=1),
        lowering.shape[1],
        np.ascontiguousarray(np.vstack([bounds, floors]).T, np.int32),
        no_table,
        np.ascontiguousarray(sides[: len(no_table) - 1].argmax(axis=0)),
        np.where(np.arange(words) < words // symbols**2, ZERO, FREE).astype(np.uint8),
        np.zeros((LANES, width), np.uint16),
        np.zeros((width + 1, LANES), np.uint16),
        np.zeros((words, LANES + 16), np.int32),  # Padded, or a lane would fill few cache sets.
        np.zeros((LANES, words), np.int32),
    )


def _terms(holds: Array, padding: int) -> Array:
    """The columns that are set in each row, as [row, batch, place in the batch]."""
    batches = -(-int(holds.sum(axis=1).max()) // TERMS_A_BATCH)
    terms = np.full((len(holds), batches * TERMS_A_BATCH), padding, np.uint16)
    terms[np.arange(terms.shape[1]) < holds.sum(axis=1, keepdims=True)] = np.nonzero(holds)[1]
    return terms.reshape(len(holds), batches, TERMS_A_BATCH)


def _below(entries: Array | None, limit: int) -> bool:
    return entries is None or bool(entries.max(initial=0) < limit)


def _bytes_of(statement: Statement) -> int:
    return STATEMENT_BYTES + sum([rows.size for rows in statement[3:] if rows is not None])
