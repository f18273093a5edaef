"""`--column`: a figure in a program's output, as a column of the results."""

import argparse
import io
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

_BLOCK_CHARACTERS = 2**22
_OVERLAP_CHARACTERS = 2**16  # For a match of several lines.
# Fortran writes D or Q for E, drops the letter from an exponent of three digits, and fills a field
# that is too narrow with stars. Windows writes 1.#INF.
_NUMBER = (
    r"[-+\u2212]?(?>1\.#(?:INF|IND|[QS]NAN)\d*|\d*\.\d+[-+]\d{3}(?![\d.ij])"
    r"|(?:\d+\.?\d*|\.\d+)(?:[eEdDqQ][-+\u2212]?\d+)?|(?i:nan|inf(?:inity)?)\b)"
)
_RAISED = r"\u207b\u00b9\u00b2\u00b3\u2070-\u2079"
_TIME = r"(?:[dhms]|(?:day|hour|hr|min|minute|sec|second)s?)\b"
# These are taken with the number, so that no part passes for the whole.
_MORE = "|".join(
    [
        r"[.,:/_'\u2019-]\d+(?:[eE][-+]?\d+)?",  # Dates, times, versions and grouped digits.
        r" ?[-+] ?[\d.]+(?:[eE][-+]?\d+)?(?:[ij]|im)\b",
        rf"(?: ?{_TIME},? \d[\d.:]*)+ ?{_TIME}",
        r"[a-zA-Z]+\d[\d.]*[a-z]*|[ijkMG]\b",  # 1m30.5s, 2j and 12k.
        r"(?:\(\d+\))? ?[eEdD][-+]?\d+\b(?! *[:=])",
        rf"(?:\(\d+\))? ?[x*\u00d7\u00b7] ?10(?=\^|\*\*|[-\u2212{_RAISED}])",
        rf"(?:\^|\*\*|\u2212)[({{]?[-+\u2212]?[\d.]+[)}}]?|[{_RAISED}]+|#\w+",
    ]
)
_VALUE = rf"0[xX][\da-fA-F]+|{_NUMBER}(?:{_MORE})*|\*{{3,}}"
_NO_VALUE = r"(?:(?i:n/?a|none|null|nil|undefined|missing)\b|<NA>)"
_WORD = r"""[(\[][^\n)\]]{0,200}[)\]]|(?:[-+] )?[^\s,;"']+|(?:(?<==)|(?<== ))$"""
# Any word after a sign is the value, or else an earlier number would pass for the last.
_AFTER_A_LABEL = (
    r"""["']?[ \t]*+(?:[(\[][^()\[\]\n]{1,20}[)\]][ \t]*)?"""
    r"""(?:[:=]{3,}+|is\b|(?P<sign>[:=]++>?))?+[ \t]*+["']?"""
    r"(?:(?:(?:np|numpy)\.\w+|tensor|[aA]rray|Some|Decimal)\('?)?"
    rf"""(?P<value>{_VALUE}|{_NO_VALUE}|(?(sign)(?:{_WORD})|(?!)))"""
)
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
# A word that makes another label of it, as in "kinetic energy". Values and units do not.
_QUALIFIER = re.compile(r"(?<![\w=])(?<!= )(?:[^\W\d]\w*[/.]|[^\W\d_]{3,} )\Z")
_NO_QUALIFIER = re.compile(r"(?i)(the|and|with|has|info|debug|warning|sec|min) ")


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
            figure._expression()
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
            return self._last(file, is_whole=True)

    def in_text(self, text: str, *, is_whole: bool) -> str:
        """The end of an output counts only for a match that nothing before it could outrank."""
        lines = io.StringIO(text, newline=None)
        if not is_whole:
            lines.readline()
        return self._last(lines, is_whole=is_whole)

    def _expression(self) -> re.Pattern[str]:
        """Its last group is the value."""
        if self.pattern:
            if (own := re.compile(self.pattern, re.MULTILINE)).groups:
                return own
            flags, label = re.findall(r"(?s)^(\(\?[a-z]+\))?(.*)", self.pattern)[0]
            return re.compile(rf"{flags}(?:{label})(?!(?<=\w)\w){_AFTER_A_LABEL}", re.MULTILINE)
        label = "[ _]".join(map(re.escape, re.split("[ _]", self.name)))
        labelled = rf"(?<!\w)(?<![^\W\d]-)(?P<label>(?i:{label}))(?![\w-]){_AFTER_A_LABEL}"
        return re.compile(labelled, re.MULTILINE)

    def _rank(self, match: re.Match[str]) -> tuple[int, str]:
        """0 is the best. Also returns the word that qualifies the label."""
        if self.pattern:
            return 0, ""
        word = _QUALIFIER.search(match.string, max(match.start() - 30, 0), match.start())
        qualifier = word[0].lower() if word and not _NO_QUALIFIER.fullmatch(word[0]) else ""
        differs = match["label"].replace("_", " ") != self.name.replace("_", " ")
        # Energy is energy, but T is seldom t.
        return 2 * bool(qualifier) + differs * (1 if len(self.name) > 2 else 4), qualifier

    def _last(self, lines: TextIO, *, is_whole: bool) -> str:
        expression, text, blocks = self._expression(), "", 0
        best, found = 9 if is_whole else 0, dict[str, str]()  # By qualifier.
        while block := lines.read(_BLOCK_CHARACTERS) + lines.readline(_BLOCK_CHARACTERS):
            block = block if self.pattern else _COLOUR.sub("", block)
            text, blocks = text[-_OVERLAP_CHARACTERS:].partition("\n")[2] + block, blocks + 1
            for match in expression.finditer(text):
                rank, qualifier = self._rank(match)
                if rank < best:
                    best, found = rank, {}
                if rank == best and (len(found) < 4 or qualifier in found):
                    found[qualifier] = match[expression.groups] or ""
        if len(found) > 1:
            return f"ambiguous: {', '.join(qualifier + self.name for qualifier in found)}"
        if not found and is_whole and blocks == 1 and not self.pattern:
            return _as_number(text.strip()) if re.fullmatch(_VALUE, text.strip()) else ""
        return _as_number("".join(found.values()).strip())


def _as_number(text: str) -> str:
    """As spreadsheets and data frames read numbers. The digits stay, and so does any other text."""
    if not re.fullmatch(_NUMBER, text):
        return text
    text = text.replace("\u2212", "-").removeprefix("+")
    if word := re.search(r"(?i)(1\.#[QS]?)?(nan|ind|inf)", text):
        return text[: word.start()] + "inf" if word[2].lower() == "inf" else "nan"
    return re.sub(r"[dDqQ]|(?<=\d)(?=[-+])", "E", text)
