"""Checks one piece of a certificate. docs/certificates.md gives the format and the argument.

It imports nothing from the search, and all of its arithmetic is in 64-bit integers or Python's.
A piece starts from statements and leaves others open. That they link up is for the caller to
check, with the piece's `Receipt`.
"""

import functools
import hashlib
import itertools
import math
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

Array = NDArray[Any]

MAX_PIECE_BYTES = 2**27
MAX_LABELLED_TABLES = 3_000_000
MAX_PENDING_BYTES = 2**29  # Of the statements that wait, or are in the receipt, of one piece.
_ZERO, _ONE, _FREE = 0, 1, 2
_UNSET = 2**32 - 1
_CHUNK = 256
_STATEMENT_BYTES = 500


class Rejected(ValueError):
    """The certificate does not prove what it claims."""


def require(condition: Any, complaint: str) -> None:
    if not condition:
        raise Rejected(complaint)


class Statement(NamedTuple):
    """No code of `size` words, in normal form, meets every field that is not None."""

    size: int
    least: int | None = None
    depth: int = 0  # Grows with each step, so that no statement can rest on itself.
    roots: Array | None = None
    tables: Array | None = None
    fixings: Array | None = None

    def digest(self) -> int:
        lists = self[3:]
        numbers = [self.size, _UNSET if self.least is None else self.least, self.depth]
        numbers += [_UNSET if rows is None else len(rows) for rows in lists]
        body = b"".join(rows.tobytes() for rows in lists if rows is not None)
        return int.from_bytes(hashlib.sha256(struct.pack("<6I", *numbers) + body).digest())

    def __str__(self) -> str:
        parts = [f"size {self.size}"]
        if self.least is not None:
            parts.append(f"smallest block {self.least}")
        for name, rows in (("root", self.roots), ("table", self.tables)):
            if rows is not None and len(rows):
                more = f" and {len(rows) - 1} more" if len(rows) > 1 else ""
                parts.append(f"{name} {rows[0].tolist()}{more}")
        if self.fixings is not None:
            parts.append(f"further words {np.flatnonzero(self.fixings == _ONE).tolist()}")
        return ", ".join([*parts, f"depth {self.depth}"])


@dataclass
class Receipt:
    """What a sound piece shows: the `started` statements hold if the `opened` ones do."""

    started: list[tuple[int, int, str]] = field(default_factory=list)  # Size, digest, in words.
    opened: list[tuple[int, int, str]] = field(default_factory=list)
    bounds: int = 0

    def tally(self) -> list[Any]:
        balances: dict[int, int] = {}
        for sign, statements in ((1, self.started), (-1, self.opened)):
            for size, digest, _ in statements:
                balances[size] = balances.get(size, 0) + sign * digest
        return [balances, self.bounds]


@dataclass
class Tally:
    """Receipts in constant space: for each size, the digests started less those opened."""

    balances: dict[int, int] = field(default_factory=dict)
    pieces: int = 0
    bounds: int = 0

    def add(self, tally: list[Any]) -> None:
        balances, bounds = tally
        for size, change in balances.items():
            self.balances[size] = self.balances.get(size, 0) + change
        self.pieces += 1
        self.bounds += bounds

    def closes(self, size: int) -> bool:
        """Whether all that was opened has been started, and the whole claim besides."""
        return self.balances.get(size) == Statement(size).digest()


class _Reader:
    def __init__(self, data: bytes) -> None:
        self.data, self.at = data, 0

    def numbers(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack_from(layout, self.data, self._skip(struct.calcsize(layout)))

    def array(self, *shape: int) -> Array:
        count = math.prod(shape)
        return np.frombuffer(self.data, np.uint8, count, self._skip(count)).reshape(shape)

    def _skip(self, count: int) -> int:
        require(self.at + count <= len(self.data), "the piece ends where a step should follow")
        self.at += count
        return self.at - count


class Checker:
    def __init__(self, symbols: int, length: int, radius: int) -> None:
        self._symbols, self._length = symbols, length
        self._digits = np.array(list(itertools.product(range(symbols), repeat=length)))
        self._words, self._cells = symbols**length, symbols**2
        self._block = self._words // self._cells
        self._covers = (self._digits[:, None] != self._digits).sum(axis=2) <= radius
        blocks = [
            (self._digits[:, pair] == values).all(axis=1)
            for pair in itertools.combinations(range(length), 2)
            for values in itertools.product(range(symbols), repeat=2)
        ]
        slabs = [self._digits[:, c] == a for c in range(2, length) for a in range(symbols)]
        self._first_slab = self._words + len(blocks)
        # One row for each word, and one column for each multiplier but the last.
        self._columns = csr_array(np.vstack([self._covers, blocks, slabs]).T.astype(np.int64))
        self._unfixed = np.where(np.arange(self._words) < self._block, _ZERO, _FREE).astype("u1")
        self._tables = functools.lru_cache(4)(self._oriented_tables)
        self._complete_roots: dict[int, Array] = {}  # By length. Every size lists the same ones.

    def check(self, piece: bytes) -> Receipt:
        inflater = zlib.decompressobj()
        try:
            reader = _Reader(inflater.decompress(piece, MAX_PIECE_BYTES))
        except zlib.error as error:
            raise Rejected(f"the piece is damaged: {error}") from None
        require(inflater.eof and not inflater.unused_data, "the piece is cut short or too long")
        (count,) = reader.numbers("<I")
        multipliers = self._priced(*reader.array(2, count, self._columns.shape[1] + 1))
        receipt, pending_bytes = Receipt(bounds=count), 0
        while reader.at < len(reader.data):
            start = self._statement(reader)
            receipt.started.append((start.size, start.digest(), str(start)))
            stack = [start]
            pending_bytes += _bytes_of(start) + _STATEMENT_BYTES
            while stack:
                statement = stack.pop()
                try:
                    (step,) = reader.numbers("c")
                    children = []
                    if step == b"O" and statement is not start:
                        receipt.opened.append((start.size, statement.digest(), str(statement)))
                        pending_bytes += _STATEMENT_BYTES
                    else:
                        deeper = statement._replace(depth=statement.depth + 1)
                        children = self._children(step, deeper, reader, multipliers)
                    pending_bytes += sum(map(_bytes_of, children)) - _bytes_of(statement)
                    require(pending_bytes < MAX_PENDING_BYTES, "too many statements wait")
                except Rejected as error:
                    raise Rejected(f"{statement}: {error}") from None
                stack += reversed(children)
        require(next(multipliers, None) is None, "some multipliers belong to no step")
        return receipt

    def _statement(self, reader: _Reader) -> Statement:
        size, least, depth, roots, tables, fixings = reader.numbers("<6I")
        require(
            size <= self._words
            and depth < 2**31
            and (least <= self._block or least == roots == _UNSET)
            and (roots == 1 or (roots > 0 and tables == fixings == _UNSET))
            and (fixings == _UNSET or (fixings == self._words and tables in (1, _UNSET)))
            and tables > 0
            and (least > 0 or roots in (1, _UNSET)),
            "a statement is malformed",
        )
        statement = Statement(
            size,
            None if least == _UNSET else least,
            depth,
            None if roots == _UNSET else reader.array(roots, least),
            None if tables == _UNSET else reader.array(tables, self._cells + 1),
            None if fixings == _UNSET else reader.array(fixings),
        )
        require(statement.roots is None or (statement.roots < self._block).all(), "a bad root")
        return statement

    def _children(
        self, step: bytes, case: Statement, reader: _Reader, multipliers: Iterator[Any]
    ) -> list[Statement]:
        """The statements that together imply this one, by the step that the reader is at."""
        if case.least is None:
            require(step == b"S", f"the step {step!r} does not split by the smallest block")
            return [case._replace(least=least) for least in range(case.size // self._cells + 1)]
        if case.roots is None:
            require(step == b"R", f"the step {step!r} does not list the roots")
            (count,) = reader.numbers("<I")
            require(count <= math.comb(self._block, case.least), "there are too many roots")
            roots = reader.array(count, case.least)
            if not np.array_equal(roots, self._complete_roots.get(case.least, ())):
                self._check_roots(roots)
                self._complete_roots[case.least] = roots.copy()
            return [case._replace(roots=roots)]
        axis, members = ("roots", case.roots) if case.tables is None else ("tables", case.tables)
        changed: Any = case._replace
        if step == b"L":
            (left,) = reader.numbers("<I")
            priced = next(multipliers, None)
            require(priced is not None, "a bound has no multipliers")
            standing = members[self._margins(case, *priced or ()) <= 0]
            require(len(standing) == left, f"the inequality leaves {len(standing)}, not {left}")
            return [changed(**{axis: standing})] if left else []
        if step == b"P":
            start, stop = reader.numbers("<II")
            require(0 < stop - start < len(members) >= stop, "a part is empty")
            others = np.delete(members, slice(start, stop), axis=0)
            return [changed(**{axis: members[start:stop]}), changed(**{axis: others})]
        require(step in (b"T", b"B"), f"{step!r} is no step that can come here")
        require(len(members) == 1, "a step for one root and table is taken on several")
        if step == b"B":
            return self._branches(case, reader)
        # Branching may use the symmetry that orients a table, so the table must come first.
        require(case.tables is None and case.fixings is None, "tables come after other steps")
        tables = self._tables(case.size, case.least)
        return [case._replace(tables=tables)] if len(tables) else []

    def _priced(self, low: Array, high: Array) -> Iterator[tuple[Array, Array, int]]:
        """For each row of multipliers: itself, each word's reduced cost, and the sum of lambda."""
        for start in range(0, len(low), _CHUNK):
            rows = low[start : start + _CHUNK] + 256 * high[start : start + _CHUNK].astype(np.int64)
            costs = np.ascontiguousarray((rows[:, -1] - self._columns @ rows[:, :-1].T).T)
            yield from zip(rows, costs, rows[:, : self._words].sum(axis=1).tolist(), strict=True)

    def _margins(self, case: Statement, row: Array, costs: Array, lambda_sum: int) -> Array:
        assert case.least is not None
        fixings = self._unfixed if case.fixings is None else case.fixings
        mu, nu = row[self._words : self._first_slab], int(row[-1])
        margin = lambda_sum + int(mu.sum()) * case.least - nu * case.size
        margin += int(costs @ (fixings == _ONE)) + int(np.minimum(costs, 0) @ (fixings == _FREE))
        margins: Array = margin + costs[case.roots].sum(axis=1)
        if case.tables is not None:
            tables = case.tables.astype(np.int64)
            margins = margins + (tables[:, :-1] - case.least) @ mu[: self._cells]
            margins += tables[:, -1] * row[self._first_slab : -1].sum()
        return margins

    def _branches(self, case: Statement, reader: _Reader) -> list[Statement]:
        assert case.roots is not None
        word, witnesses = reader.numbers("<HH")
        fixings = self._unfixed if case.fixings is None else case.fixings
        require(word < self._words and fixings[word] == _FREE, f"word {word} is not free")
        taken, refused = fixings.copy(), fixings.copy()
        taken[word], refused[word] = _ONE, _ZERO
        if witnesses:
            marks = fixings.astype(np.int64)  # All that the statement says of each word.
            marks[case.roots[0]] = _ONE
            if case.tables is not None:
                marks += 4 * np.repeat(case.tables[0, :-1].astype(np.int64), self._block)
        for _ in range(witnesses):
            order, renaming = reader.array(self._length), reader.array(self._length, self._symbols)
            require(
                sorted(order[:2]) + sorted(order[2:]) == list(range(self._length))
                and (np.sort(renaming) == np.arange(self._symbols)).all(),
                "a witness is not an equivalence that keeps the first two coordinates",
            )
            image = self._image(self._digits, order, renaming)
            require((marks[image] == marks).all(), "a witness does not keep the statement")
            refused[image[word]] = _ZERO
        return [case._replace(fixings=taken), case._replace(fixings=refused)]

    def _image(self, digits: Array, order: Any, renaming: Any) -> Array:
        coordinates = np.arange(len(order))
        moved = np.asarray(renaming)[coordinates, digits[:, order]]
        image: Array = moved @ self._symbols ** coordinates[::-1]
        return image

    @functools.cache  # noqa: B019 - a process has one checker
    def _equivalences(self, length: int) -> Array:
        """Where each equivalence of words of this length sends each word."""
        digits = self._digits[: self._symbols**length, self._length - length :]
        renamings = itertools.product(itertools.permutations(range(self._symbols)), repeat=length)
        orders = list(itertools.permutations(range(length)))
        maps = [self._image(digits, order, names) for names in renamings for order in orders]
        return np.array(maps, np.uint8)

    def _check_roots(self, roots: Array) -> None:
        """Roots are complete if they are of different classes and the classes' sizes add up."""
        count, least = roots.shape
        require((roots < self._block).all() and (roots[:, 1:] > roots[:, :-1]).all(), "a bad root")
        group = self._equivalences(self._length - 2)
        covered = count  # The empty root's class has one member.
        if least:
            # A set's label is the sum of its words' labels, and a class is known by the greatest
            # label of its members that hold word 0. Labels that clash can only cause a rejection:
            # they merge classes, or swell a stabiliser and so shrink the total.
            labels = np.frombuffer(hashlib.shake_128(b"").digest(8 * self._block), "<u8")
            table = np.stack([labels[group[group[:, w] == 0]].T for w in range(self._block)])
            names, covered = np.empty(count, np.uint64), 0
            for start in range(0, count, 32):
                some = roots[start : start + 32]
                sums: Any = table[some, some[:, :1]]
                for place in range(1, least):
                    sums += table[some, some[:, place, None]]
                greatest = names[start : start + 32] = sums.max(axis=(1, 2))
                stabilisers = (sums == greatest[:, None, None]).sum(axis=(1, 2))
                covered += int((len(group) // stabilisers).sum())
            require(len(np.unique(names)) == count, "two roots are equivalent")
        whole = math.comb(self._block, least)
        require(covered == whole, f"the roots stand for {covered} of the {whole} possible blocks")

    def _oriented_tables(self, size: int, least: int) -> Array:
        """Every oriented table with this least count in cell 0 that could cover, in order."""
        spare, others = size - self._cells * least, self._cells - 1
        require(spare >= 0, "the blocks hold more than the code")
        require(math.comb(spare + others - 1, spare) <= MAX_LABELLED_TABLES, "too many tables")
        # Stars and bars, which come in lexicographic order.
        bars = itertools.combinations(range(spare + others - 1), others - 1)
        places = np.fromiter(itertools.chain.from_iterable(bars), np.int16).reshape(-1, others - 1)
        gaps = np.diff(places, prepend=np.int16(-1), append=np.int16(spare + others - 1)) - 1
        tables = np.pad(gaps, ((0, 0), (1, 0))) + np.int16(least)
        tables = tables[(tables <= self._block).all(axis=1)]
        for cell in self._covers.reshape(self._cells, self._block, -1):
            # How many words of this cell one word of each cell covers; any word will do.
            reach = cell[:, :: self._block].sum(axis=0)
            tables = tables[tables @ reach >= self._block]
        beside = [cell for cell in range(1, self._cells) if 0 in divmod(cell, self._symbols)]

        def keys(rows: Array) -> Array:
            return np.column_stack([rows[:, 0], rows[:, beside].sum(axis=1), rows])

        for image in self._equivalences(2):
            lead = keys(tables[:, image]) - keys(tables)
            tables = tables[lead[np.arange(len(lead)), (lead != 0).argmax(axis=1)] >= 0]
        # The least count of a slab: the first that the ties among smallest blocks allow.
        crossing, floor = tables[:, beside].sum(axis=1) + 2 * least, self._symbols * (least + 1)
        floors = np.full(len(tables), floor)
        for tied in range(1, self._symbols + 1):
            slab = floor - tied
            across = tied * np.maximum(crossing - slab, slab) + (self._symbols - tied) * slab
            floors[across <= size] = slab
        tables = np.column_stack([tables, floors])
        return np.array(tables, np.uint8)


def _bytes_of(statement: Statement) -> int:
    return _STATEMENT_BYTES + sum(rows.nbytes for rows in statement[3:] if rows is not None)
