"""The lines of MPS and SMPS files, split into fields in the free or the fixed form."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple, NoReturn, TypeVar

from mwpy_apps.common.decimals import number_of, why_no_number
from mwpy_apps.common.linear_program import as_limit
from mwpy_apps.common.model_text import BadInstance, FilePath, numbered_lines, quoted, refuse

T = TypeVar("T")

MAX_LINE = 10_000
# The fields start in columns 2, 5, 15, 25, 40 and 50. A line's last number may run over.
_FIXED = re.compile(r" (..) (.{8})  (.{8})  (?:(.{12})   (.{8})  )? *(\S*) *")


class Line(NamedTuple):
    path: FilePath
    position: int
    fields: list[str]
    indented: bool

    @property
    def keyword(self) -> str:
        return self.fields[0].upper()

    @property
    def is_comment(self) -> bool:
        return not self.indented and self.fields[0][0] == "*"

    def refuse(self, cause: str) -> NoReturn:
        refuse(self.path, self.position, cause)

    def expect(self, layout: str, *counts: int) -> None:
        if len(self.fields) not in counts:
            self.refuse(f"expected {layout}, found {quoted(self.fields)}")

    def limit(self, word: str) -> float:
        """A number that may be infinite."""
        if (value := number_of(word)) is None:
            self.refuse(why_no_number(word))
        return as_limit(value)

    def number(self, word: str, largest: float) -> float:
        if (value := number_of(word)) is None:
            self.refuse(why_no_number(word))
        if abs(value) >= largest:
            self.refuse(f"{word[:30]} is too large; rescale it to below {largest:g}")
        return value

    def look_up(self, names: Mapping[str, int], name: str, kind: str) -> int:
        if name not in names:
            self.refuse(f"there is no {kind} named {quoted(name)}")
        return names[name]


def in_either_form(path: FilePath, read: Callable[[Iterator[Line]], T]) -> T:
    """Read the lines before ENDATA. The fixed form differs only where a name has a blank."""
    try:
        return read(_lines(path, fixed=False))
    except BadInstance as error:
        free = error.with_traceback(None)  # Which frees what was read.
    try:
        return read(_lines(path, fixed=True))
    except BadInstance as error:
        raise (error if error.position > free.position else free) from None


def _lines(path: FilePath, fixed: bool) -> Iterator[Line]:
    position, texts, blank_in_name = 1, numbered_lines(path, MAX_LINE), False
    for position, text in texts:
        if not (fields := text.split()):
            continue
        line = Line(path, position, fields, text[0].isspace())
        if len(fields) == 1 and line.keyword == "ENDATA":
            _check_the_rest(path, texts)
            return
        if fixed and line.indented and len(fields) > 1 and fields[0] != "*":
            if not (match := _FIXED.fullmatch(re.sub(r" \$ .*", "", text).rstrip().ljust(49))):
                if not blank_in_name:  # With no line, so that the free form's fault is reported.
                    raise BadInstance(f"{path} is not in the fixed form")
                line.refuse("a name has a blank, so all fields must be in the fixed form's columns")
            fields[:] = filter(None, map(str.strip, match.groups("")))
            blank_in_name |= " " in "".join(fields)
        yield line
    refuse(path, position, "the file ends without ENDATA; it may be cut short")


def _check_the_rest(path: FilePath, texts: Iterator[tuple[int, str]]) -> None:
    priorities = False  # For branching. One file of MIPLIB has them.
    for position, text in texts:
        fields = text.split()
        if fields == ["IMPORTANCES"]:
            priorities = True
        elif fields not in ([], ["ENDATA"]) and fields[0][0] != "*":
            if priorities and len(fields) == 2 and number_of(fields[1]) is not None:
                continue
            refuse(path, position, f"{quoted(fields)} follows ENDATA; move it up or delete it")
