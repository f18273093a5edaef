"""A sweep's rows with their outcomes, and which of them are in a table that has been edited."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple

import mwpy
from mwpy_apps.sweep.placeholders import matching


class Outcome(NamedTuple):
    status: str
    exit_code: int | str = ""
    seconds: str = ""
    stdout: str = ""
    stderr: str = ""
    figures: dict[str, str] | None = None  # Of the `--column` options that it ran with.
    files: dict[str, str] | None = None  # The digests of those that its values name.


class Rows:
    """The rows by number, in the table's order. Each change goes to the master's records.

    A number is never given twice, and the values that its program gets never change once it has
    an outcome. So a row's outcome and its folder stay its own through any edit and any crash.
    """

    def __init__(self, master: mwpy.Master, columns: list[str]) -> None:
        self._master, self.columns = master, columns
        every: dict[int, list[str]] = dict(master.recorded("parameters"))
        self.last_number = max(every, default=0)
        order: Iterable[int] = every
        for order in master.recorded("order"):  # noqa: B007 (The last one holds.)
            pass
        self.values = {number: every[number] for number in order}
        # Whether each row that has an outcome succeeded.
        self.done = {number: each.status == "ok" for number, each in self.outcomes().items()}
        self.failed = len(self.done) - sum(self.done.values())

    def outcomes(self) -> dict[int, Outcome]:
        last: dict[int, Any] = dict(self._master.recorded("rows"))
        return {n: Outcome(*cells) for n, cells in last.items() if cells and n in self.values}

    def finish(self, number: int, outcome: Outcome) -> None:
        self._master.record("rows", [number, list(outcome)])
        self.done[number] = outcome.status == "ok"
        self.failed += outcome.status != "ok"

    def forget_outcomes(self, numbers: Collection[int]) -> None:
        for number in numbers:
            self._master.record("rows", [number, None])
            self.failed -= not self.done.pop(number)

    def reader(self, names: Sequence[str]) -> Callable[[list[str]], list[str]]:
        """From a row's values, those that the program gets."""
        places = [matching(name, self.columns)[0] for name in names]
        return lambda values: [values[at] for at in places]

    def put(self, values: dict[int, list[str]]) -> None:
        for number, row in values.items():
            if self.values.get(number) != row:
                self._master.record("parameters", [number, row])
        if list(values) != list(self.values):
            self._master.record("order", list(values))
        self.forget_outcomes(self.done.keys() - values.keys())
        self.values, self.last_number = values, max([self.last_number, *values])

    def follow(self, columns: list[str], table: list[list[str]], names: Sequence[str]) -> None:
        """Take a table's rows. One keeps its number if it has the same values for `names`."""
        numbers: dict[int, int] = {}  # By place in the table.
        if all(len(matching(name, self.columns)) == 1 for name in names):
            common = [name for name in columns if name in self.columns]
            # Rows that give the program the same values may differ in a label, as replicates do.
            for compared in [*names, *common], names:
                self._pair(numbers, columns, table, compared)
        new = iter(range(self.last_number + 1, self.last_number + 1 + len(table)))
        self.columns = columns
        self.put({numbers.get(at) or next(new): row for at, row in enumerate(table)})

    def _pair(
        self,
        numbers: dict[int, int],
        columns: list[str],
        table: list[list[str]],
        names: Sequence[str],
    ) -> None:
        read, taken = self.reader(names), set(numbers.values())
        places = [matching(name, columns)[0] for name in names]
        old, new = defaultdict(list), defaultdict(list)
        for number, row in self.values.items():
            if number not in taken:
                old[tuple(read(row))].append(number)
        for at, row in enumerate(table):
            if at not in numbers:
                new[tuple(row[place] for place in places)].append(at)
        for values, equals in new.items():
            best = sorted(old[values], key=lambda number: not self.done.get(number))[: len(equals)]
            numbers.update(zip(equals, sorted(best), strict=False))
