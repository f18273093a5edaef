"""`--column`: a figure in a program's output, as a column of the results."""

import argparse
import io
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

_BLOCK_CHARACTERS = 2**22
_OVERLAP_CHARACTERS = 2**16  # For a match of several lines.
# Fortran writes D for E, drops the letter from an exponent of three digits, and fills a field that
# is too narrow with stars.
_NUMBER = (
    r"[-+\u2212]?(?>\d*\.\d+[-+]\d{3}(?!\d)|(?:\d+\.?\d*|\.\d+)(?:[eEdD][-+]?\d+)?"
    r"|(?i:nan|inf(?:inity)?)\b)"
)
# Dates, times, versions and grouped digits are taken whole, so that no part passes for the number.
_VALUE = rf"0[xX][\da-fA-F]+|{_NUMBER}(?:[.,:/-]\d+)*|\*{{3,}}"
_AFTER_A_LABEL = (
    r"""["']?[ \t]*+(?:[(\[][^()\[\]\n]{1,20}[)\]][ \t]*)?(?:[:=]+|is\b)?[ \t]*+["']?"""
)


@dataclass(frozen=True)
class Figure:
    name: str
    source: str  # "stdout", "stderr", or a file that the program writes.
    pattern: str

    @classmethod
    def parse(cls, word: str) -> "Figure":
        """From NAME[@FILE][=PATTERN]."""
        head, _, pattern = word.partition("=")
        name, _, source = head.partition("@")
        if not name.strip():
            raise argparse.ArgumentTypeError("give NAME, NAME@FILE or NAME[@FILE]=PATTERN")
        try:
            groups = re.compile(pattern).groups
            figure = cls(name.strip(), source or "stdout", pattern)
            figure._expressions()
        except re.error as error:
            raise argparse.ArgumentTypeError(f"{pattern} is no pattern: {error}") from None
        if groups > 1:
            raise argparse.ArgumentTypeError(
                f"{pattern} has {groups} groups; write (?:...) for all but one"
            )
        return figure

    def __str__(self) -> str:
        return f"{self.name}@{self.source}={self.pattern}"

    def in_file(self, path: Path) -> str:
        """The last match, or "". The file may be larger than memory."""
        if not path.is_file():
            return ""
        with open(path, encoding="utf-8", errors="replace") as file:
            return self._last(file, self._expressions())

    def in_text(self, text: str, *, is_whole: bool) -> str:
        """The end of an output counts only for a match that nothing before it could outrank."""
        lines = io.StringIO(text, newline=None)
        if not is_whole:
            lines.readline()
        return self._last(lines, self._expressions()[: None if is_whole else 1])

    def _expressions(self) -> list[re.Pattern[str]]:
        """Each has one group. A later one is for an output in which the earlier find nothing."""
        if self.pattern:
            if (own := re.compile(self.pattern, re.MULTILINE)).groups:
                return [own]
            flags, label = re.findall(r"(?s)^(\(\?[a-z]+\))?(.*)", self.pattern)[0]
            return [re.compile(rf"{flags}(?:{label}){_AFTER_A_LABEL}({_VALUE})", re.MULTILINE)]
        label = "[ _]".join(map(re.escape, re.split("[ _]", self.name)))
        labelled = rf"(?<!\w){label}(?![\w-]){_AFTER_A_LABEL}({_VALUE})"
        alone = rf"\A\s*({_VALUE})\s*\Z"
        return [re.compile(labelled), re.compile(labelled, re.IGNORECASE), re.compile(alone)]

    def _last(self, lines: TextIO, expressions: list[re.Pattern[str]]) -> str:
        found: list[str | None] = [None] * len(expressions)
        text = ""
        while block := lines.read(_BLOCK_CHARACTERS) + lines.readline(_BLOCK_CHARACTERS):
            text = text[-_OVERLAP_CHARACTERS:].partition("\n")[2] + block
            for rank, expression in enumerate(expressions):
                for match in expression.finditer(text):
                    found[rank] = match[1] or ""
                if found[rank] is not None:
                    break
        return _as_number(next((each for each in found if each is not None), "").strip())


def _as_number(text: str) -> str:
    """As spreadsheets and data frames read numbers. The digits stay, and so does any other text."""
    if not re.fullmatch(_NUMBER, text):
        return text
    text = text.replace("\u2212", "-").removeprefix("+")
    if word := re.search(r"(?i)nan|inf", text):
        return "nan" if word[0].lower() == "nan" else text[: word.start()] + "inf"
    return re.sub(r"[dD]|(?<=\d)(?=[-+])", "E", text)
