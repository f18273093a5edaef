"""Whether a name in braces belongs to the language around it: a shell, awk, Python, C or LaTeX."""

import bisect
import enum
import functools
import re
from collections.abc import Sequence
from pathlib import PurePath
from typing import NamedTuple

NAME = re.compile(r"[^\W\d]\w*([ -]\w+)*")
_LOOK_BACK = 300
_AWK = r"\b[gmn]?awk\b"
_SHELL = r"\b(ba|da|k|z)?sh\b"
_AWK_COMMAND = re.compile(_AWK + r"""([^'"|;\n]|'[^']*'|"[^"]*")*""")
_STATEMENT = re.compile(
    r"(printf?|next|nextfile|exit|getline|break|continue|return|delete|last)( .*)?"
)
_FORMAT_STRING = re.compile(
    r"(?P<prefix>(?<![\w\\%./-])(?:[rR]?[fF]|[fF][rR])\\?|\w!\()?"
    r"(?P<quote>\"{3}|'{3}|[\"'])"
    r"(?=(?P<rest>(?:(?<=\"{3})|(?<='{3}))(?s:.)*?(?P=quote)|.{0,2000}?(?P=quote))"
    r"(?P<call>\s*\.format(?:_map)?\()?)"
)
_LATEX_COMMAND = re.compile(r"\\([A-Za-z]+)\*?(\[[^\[\]]*\]|\{([^{}]|\{[^{}]*\})*\})*\Z")
_TAKES_A_NAME = re.compile(r"begin|end|documentclass|usepackage|label|(eq|page|auto|c)?ref|cite\w*")
_TAKES_WORDS = re.compile(
    r"(text|math)(bf|it|rm|sf|tt|sc)?|emph|(sub)*section|chapter|paragraph|caption|title|author"
)
_DECLARATION = re.compile(
    r"(?:#define|\b(?:int|long|float|double|char|auto|bool|\w+_t))(?=[ *]+(\w+))"
)
_C_SUFFIXES = ".c", ".h", ".cc", ".cpp", ".hpp", ".cu", ".java", ".go", ".cs"


class Claim(enum.IntEnum):
    """How strongly a text's own language claims a name in braces."""

    NONE = enum.auto()  # It must be a column.
    SLIGHT = enum.auto()  # A column, or a misspelling of one, is meant as a column.
    WEAK = enum.auto()  # A column is meant as a column.
    EVEN = enum.auto()  # With a column's name, either may be meant.
    STRONG = enum.auto()  # It is in doubt only if that column would otherwise go unused.
    CERTAIN = enum.auto()


class Text(NamedTuple):
    """A word of the command, a template, or the name of an output."""

    content: str
    file: str = ""  # Of a template.
    after: Sequence[str] = ()  # The words of the command that come before it, or before its name.


class _Spans:
    """Parts of a text, which do not overlap."""

    def __init__(self, spans: list[tuple[int, int]]) -> None:
        self._edges = [edge for span in spans for edge in span]

    def __contains__(self, place: int) -> bool:
        return bisect.bisect_right(self._edges, place) % 2 == 1


class Language:
    """Judges the braces of one text. `whole` is all the sweep's texts, which share variables."""

    def __init__(self, text: Text, whole: str) -> None:
        self._text, self._whole = text.content, whole
        suffix, words = PurePath(text.file).suffix, " ".join(text.after)
        first_line = text.content[:200].partition("\n")[0]
        readers = f"{suffix} {first_line if first_line.startswith('#!') else ''}"
        is_script = bool(text.file) or bool(re.search(r" -\w*c$", words))
        self._is_shell = bool(re.search(_SHELL, f"{readers} {words if is_script else ''}"))
        self._is_awk = bool(re.search(_AWK, f"{readers} {words}"))
        self._is_latex = suffix == ".tex" or bool(
            re.search(r"\\(begin|documentclass)\b", text.content)
        )
        self._is_c = suffix in _C_SUFFIXES or "#include <" in text.content
        self._has = functools.cache(lambda pattern, within: bool(re.search(pattern, within)))

    def claim(self, name: str, start: int, end: int) -> Claim:
        """For the braces from `start` to `end`."""
        before, after = self._text[max(start - _LOOK_BACK, 0) : start], self._text[end : end + 80]
        line = before.rpartition("\n")[2]
        if not NAME.fullmatch(name):  # As for JSON, of which a template may have a great deal.
            return Claim.EVEN if before.endswith("$") else Claim.NONE
        if before.endswith("$"):
            return self._of_variable(name, start, line)
        if before.endswith("{") and after.startswith("}"):
            if start in self._format_strings:
                return Claim.CERTAIN
            return Claim.NONE if _LATEX_COMMAND.search(before[:-1]) else Claim.SLIGHT
        return max(
            self._of_statement(name, start, line),
            self._of_python(name, start, line),
            self._of_latex(before),
            self._of_c(name, start, line),
            Claim.SLIGHT if self._is_marked(name, start, line, after) else Claim.NONE,
        )

    def _of_variable(self, name: str, start: int, line: str) -> Claim:
        """The dollar may also be that of a price, or of a field in awk."""
        word = re.escape(name)
        opening = (
            r"(?m)(^|[;&|({]|\b(export|local|readonly|declare|env|then|do|else|const|let|set)\b)"
            r"([ \t]*(-\w+|\w+=\S*)[ \t])*[ \t]*"
        )
        assignment = rf"{word}[ \t]*[:+?]?=(?![ \t\"'\\]*\$\{{{word}\}})"
        reading = rf"read([ \t]+[-\w]+)*[ \t]+{word}\b|for(each)?[ \t]+{word}[ \t]+in\b"
        if self._has(rf"{opening}({assignment}|{reading})", self._whole):
            return Claim.CERTAIN
        is_expanded = line.count("'") % 2 == 0 and not line.endswith("\\$")
        return Claim.STRONG if name.isupper() or (self._is_shell and is_expanded) else Claim.EVEN

    def _of_statement(self, name: str, start: int, line: str) -> Claim:
        if not _STATEMENT.fullmatch(name):
            return Claim.NONE
        is_operand = re.search(r"([-=<>+*%,(~_]|\bprintf?)\s*$", line)
        if (self._is_awk or start in self._awk_commands) and not is_operand:
            return Claim.STRONG
        if self._has(rf"{_AWK}|\bperl\b", self._whole) and not is_operand:
            return Claim.WEAK
        return Claim.SLIGHT if " " in name else Claim.NONE

    def _of_python(self, name: str, start: int, line: str) -> Claim:
        word = re.escape(name)
        is_quoted = start in self._format_strings or re.search(r"[\"']", line)
        if is_quoted and self._has(rf"\.format\((.*,)?\s*{word}\s*=", self._text):
            return Claim.CERTAIN if start in self._format_strings else Claim.WEAK
        if start not in self._format_strings:
            return Claim.NONE
        binding = (
            rf"(?<![\w.-]){word}\s*(,[\w\s,]*|:[\w .\[\]]*)?=(?!=)|\b(as|import) {word}\b"
            rf"|\b(for|lambda)\b[\w ,()]*\b{word}\b[\w ,()]*(\bin\b|:)|\bdef \w+\([^)]*\b{word}\b"
        )
        if self._has(binding, self._code):
            return Claim.CERTAIN
        is_known = self._has(rf"(?<![\w{{]){word}\b|\.format(_map\(|\(\*\*)", self._code)
        return Claim.WEAK if is_known or name.startswith("__") else Claim.NONE

    def _of_latex(self, before: str) -> Claim:
        if "\\" in before and (command := _LATEX_COMMAND.search(before)):
            if _TAKES_A_NAME.fullmatch(command[1]):
                return Claim.CERTAIN if not command[2] else Claim.EVEN
            if _TAKES_WORDS.fullmatch(command[1]):
                return Claim.STRONG if not command[2] else Claim.EVEN
            if self._is_latex or not re.match(r"[ntr]|.$", command[1]):  # Not printf's \n or \t.
                return Claim.EVEN
        if self._is_latex and before.endswith(("^", "_")):
            return Claim.EVEN
        return Claim.WEAK if self._is_latex and before.endswith(("}", "]")) else Claim.NONE

    def _of_c(self, name: str, start: int, line: str) -> Claim:
        if re.search(r"\w \**\w+(\[\w*\])+\s*=\s*$", line):
            return Claim.EVEN if self._is_c else Claim.SLIGHT
        if not self._is_c:
            return Claim.NONE
        if name in ("NULL", "nullptr", "true", "false") or re.search(r"\benum\b", line):
            return Claim.WEAK
        is_declared = self._declarations.get(name, start) < start
        is_its_own_value = re.search(rf"\b{re.escape(name)}\s*=?\s*$", line)
        return Claim.WEAK if is_declared and not is_its_own_value else Claim.NONE

    def _is_marked(self, name: str, start: int, line: str, after: str) -> bool:
        """As padding, curl, Perl, regular expressions, plot labels and sed mark their braces."""
        return bool(
            self._text[start + 1].isspace()
            or re.search(r"(%|(?<!\w)[@#]|\$\w*[^\W_]|->|\\[pPNxukg]|\^|\bexec )$", line)
            or (re.search(r"\$[^$\s]*_$", line) and re.match(r"[^$\s]*\$", after))
            or (
                re.fullmatch(r"[dpqnNDPgGhHx]", name)
                and re.search(r"[/\d!]$", line)
                and re.match(r"$|['\";]", after)
                and self._has(r"\bsed\b", self._whole)
            )
        )

    @functools.cached_property
    def _declarations(self) -> dict[str, int]:
        """Where each of C's names is first declared."""
        return {match[1]: match.start() for match in [*_DECLARATION.finditer(self._text)][::-1]}

    @functools.cached_property
    def _awk_commands(self) -> _Spans:
        return _Spans([match.span() for match in _AWK_COMMAND.finditer(self._text)])

    @functools.cached_property
    def _format_spans(self) -> list[tuple[int, int]]:
        spans: list[tuple[int, int]] = []
        if re.search(r"""\b[rR]?[fF][rR]?\\?["']|\.format|\w!\(""", self._text):
            for match in _FORMAT_STRING.finditer(self._text):
                if (match["prefix"] or match["call"]) and (not spans or match.end() > spans[-1][1]):
                    spans.append(match.span("rest"))
        return spans

    @functools.cached_property
    def _format_strings(self) -> _Spans:
        return _Spans(self._format_spans)

    @functools.cached_property
    def _code(self) -> str:
        """The text without its format strings."""
        edges = [0, *(edge for span in self._format_spans for edge in span), len(self._text)]
        return "\n".join(self._text[a:b] for a, b in zip(edges[::2], edges[1::2], strict=True))
