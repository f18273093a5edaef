"""An instance, and the reader of QAPLIB's files."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, Any]

MAX_SIZE = 256
MAX_COST = 10**15  # Of n² · max|A| · max|B|. The bounds rely on it to stay within 64 bits.
_MAX_CHARACTERS = 2**23
_WORD = re.compile(r'[^\s,;"]+')
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?])")  # Not a spreadsheet's error, such as #DIV/0!.
_TIGHT_COMMA = re.compile(r"[0-9]{1,15},[0-9]+")
_OTHER_SEPARATOR = re.compile(r'[;\t]|[0-9]"? +"?[+-]?[0-9]|"[+-]?[0-9]+,[0-9]')
_INTEGER = re.compile(r"([+-]?[0-9]+)(\.0?)?")  # Not 1.000, which may be a thousand.


class InstanceError(ValueError):
    """A file that is no instance. The message names the file, the line and the cause."""


@dataclass(frozen=True, eq=False)
class Instance:
    """Give each facility i its own location p[i], for the least sum of A[i, k] · B[p[i], p[k]]."""

    flow: Array
    distance: Array

    @property
    def size(self) -> int:
        return len(self.flow)

    def cost(self, permutation: Sequence[int]) -> int:
        """Raise ValueError unless it holds each of 0 to n - 1 once."""
        if sorted(permutation) != list(range(self.size)):
            raise ValueError(f"{permutation} is not a permutation of 0 to {self.size - 1}")
        return int((self.flow * self.distance[np.ix_(permutation, permutation)]).sum())


def read_instance(path: str) -> Instance:
    """Read n and then the two matrices, row by row. Rows may wrap."""
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            text = file.read(_MAX_CHARACTERS + 1)
    except OSError as error:
        raise InstanceError(f"cannot read {path}: {error.strerror}") from None
    try:
        return _parse(text)
    except _Fault as fault:
        raise InstanceError("{}, line {}: {}".format(path, *fault.args)) from None


class _Fault(Exception):
    """A line's number, and what is wrong there."""


def _parse(text: str) -> Instance:
    if len(text) > _MAX_CHARACTERS:
        raise _Fault(
            text.count("\n") + 1, f"the file is longer than {_MAX_CHARACTERS:,} characters"
        )
    if "\0" in text:
        raise _Fault(text.count("\n", 0, text.index("\0")) + 1, "this is not UTF-8 text")
    numbers = _numbers(text.split("\n"))
    line, size = next(numbers, (1, None))
    if size is None:
        raise _Fault(line, "the file is empty; expected the size n and two n by n matrices")
    if not 1 <= size <= MAX_SIZE:
        raise _Fault(line, f"the size must be from 1 to {MAX_SIZE}, not {size}")
    wanted = 2 * size**2
    entries = list(itertools.islice(numbers, wanted + 1))
    layout = f"the {wanted:,} entries of two {size} by {size} matrices"
    if len(entries) < wanted:
        last = entries[-1][0] if entries else line
        raise _Fault(last, f"the file ends after {len(entries):,} of {layout}")
    if len(entries) > wanted:
        if entries[0][0] == line != entries[size - 1][0]:
            raise _Fault(line, f"expected the size alone, and then {layout}")
        raise _Fault(entries[-1][0], f"there are more numbers than {layout}")
    lines, values = np.array(entries, np.int64).T.reshape(2, 2, size**2)
    first, second = (int(largest) for largest in np.abs(values).max(axis=1))
    if size**2 * first * second > MAX_COST:
        raise _Fault(
            lines.flat[np.abs(values).argmax()],
            f"costs could overflow: {size}^2 * {first} * {second}, from the size and each "
            "matrix's largest entry, is above the limit of 10^15",
        )
    return Instance(*np.ascontiguousarray(values).reshape(2, size, size))


def _numbers(lines: Iterable[str]) -> Iterator[tuple[int, int]]:
    for line, content in enumerate(lines, 1):
        content = _COMMENT.split(content, 1)[0].strip()
        if (comma := _TIGHT_COMMA.search(content)) and _OTHER_SEPARATOR.search(content):
            cause = "its line has another separator, so it may be one number"
            raise _Fault(line, f"expected an integer, found {comma[0][:30]!r}; {cause}")
        for word in _WORD.finditer(content):
            if not (match := _INTEGER.fullmatch(word[0])):
                raise _Fault(line, f"expected an integer, found {word[0][:30]!r}")
            if len(match[1]) > 30 or abs(int(match[1])) > MAX_COST:
                raise _Fault(line, f"{word[0][:30]} is past the limit of 10^15 for an entry")
            yield line, int(match[1])
