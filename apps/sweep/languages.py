"""Whether a name in braces belongs to the language around it: a shell, Python, R, C and more."""

import bisect
import enum
import functools
import re
from collections.abc import Sequence
from pathlib import PurePath
from typing import NamedTuple

from mwpy_apps.sweep.variables import Variables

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
    # Python joins adjacent strings before it formats them.
    r"(?P<call>(?:\s*(?:\\\n\s*)?[rR]?(?:\"[^\"\n]*\"|'[^'\n]*')){0,50}\s*(?:\)\s*)?"
    r"\.format(?:_map)?\()?)"
)
_LINE_OF_ITS_OWN = re.compile(r"""[ \t]*[\w.]+ *= *("[^"\n]+"|'[^'\n]+')[ \t]*\n""")
_LATEX_COMMAND = re.compile(r"\\([A-Za-z]+)\*?(\[[^\[\]]*\]|\{([^{}]|\{[^{}]*\})*\})*\Z")
_TAKES_A_NAME = re.compile(r"begin|end|documentclass|usepackage|label|(eq|page|auto|c)?ref|cite\w*")
_TAKES_WORDS = re.compile(
    r"(text|math)(bf|it|rm|sf|tt|sc)?|emph|(sub)*section|chapter|paragraph|caption|title|author"
)
_TAKES_A_NUMBER = re.compile(r"num|SI|qty|ang|numprint")
_R_BLOCK = re.compile(
    r"(?:(\bfunction|\\|\bfor|\bif|\bwhile) *(\((?:[^()]|\([^()]*\))*\))|\belse|\brepeat"
    r"|\b(?:try|tryCatch|local)\(|%do(?:par)?%)\s*\Z"
)
_R_WORD = re.compile(r"next|break|NULL|NA(_\w+_)?|NaN|Inf|TRUE|FALSE")
_DECLARATION = re.compile(
    r"(?:#define|\b(?:int|long|float|double|char|auto|bool|\w+_t))(?=[ *]+(\w+))"
)
_C_SUFFIXES = ".c", ".h", ".cc", ".cpp", ".hpp", ".cu", ".java", ".go", ".cs"


class Claim(enum.IntEnum):
    """How strongly a text's own language claims a name in braces."""

    NONE = enum.auto()  # It must be a column.
    SLIGHT = enum.auto()  # A column, or a misspelling of one, is meant as a column.
    WEAK = enum.auto()  # A column is meant as a column.
    ODD = enum.auto()  # As EVEN, but any other name is a mistake.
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
        # The program that reads this text, where the text is not a shell's.
        own = "" if self._is_shell else f"{readers} {words if text.file else ''}"
        if not text.file and not self._is_shell and re.search(r" -[ce]$", words):
            own = words
        self._is_r = bool(re.search(r"^\.[rR] |\bRscript\b|(^| )R ", own))
        self._is_python = not self._is_r and bool(re.search(r"^\.py |\bpython", own))
        # A file that a script is merely given, or a word after it, is not in its language.
        if text.file and suffix.lower() not in ("", ".py", ".r"):
            self._is_r = self._is_python = False
        self._is_alone = self._is_r or self._is_python
        if not self._is_alone:
            self._is_python = bool(re.search(r"\bpython[\d.]* +(-c|- |<<)", text.content))
            self._is_r = not self._is_python and bool(
                re.search(r"\bR(script)? .*(-e|<<)|```\{r", text.content)
            )
        self._has_format = ".format" in text.content
        self._is_perl = bool(re.search(r"\.p[lm] |\bperl\b", f"{readers} {words} {text.content}"))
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
            self._of_r(name, start, before),
            self._of_latex(before),
            self._of_label(start, line, after),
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
        lammps = rf"variable[ \t]+{word}[ \t]+\w+[ \t](?![ \t]*\$\{{{word}\}})"
        if self._has(rf"{opening}({assignment}|{reading}|{lammps})|^-var\n+{word}$", self._whole):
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
        if self._is_r or not (self._is_python or self._format_spans or self._has_format):
            return Claim.NONE
        script = self._variables
        if start in self._format_strings:
            # After `a = "..."`, a string on the next line may begin another statement.
            if _LINE_OF_ITS_OWN.match(self._text, start - len(line)):
                return Claim.EVEN
            if name in script.bound or name in script.keywords:
                return Claim.CERTAIN
            if name in script.mentioned or script.has_unseen or "**" in script.keywords:
                return Claim.EVEN
            is_known = script.bound.issuperset(re.findall(r"[^\W\d]\w*", name))  # As in {k-1}.
            return Claim.WEAK if is_known or name.startswith("__") else Claim.NONE
        is_quoted = start in self._strings or (not self._is_alone and re.search(r"[\"']", line))
        if is_quoted and script.indirect_keywords & {name, "**"}:
            return Claim.EVEN
        return Claim.WEAK if self._is_python and re.search(r" for .+ in ", name) else Claim.NONE

    def _of_r(self, name: str, start: int, before: str) -> Claim:
        if not self._is_r:
            return Claim.NONE
        script = self._variables
        is_known = name in script.bound or name in script.mentioned
        if start in self._glue_calls and (start in self._strings or not self._is_alone):
            if name in script.bound:
                return Claim.CERTAIN
            is_open = script.has_unseen or self._has(r"glue_data|\bmutate\(", self._text)
            return Claim.EVEN if is_known or is_open else Claim.NONE
        if start in self._strings and self._is_alone:
            is_glued = self._has(r"glue\w*\(\s*\w|\bcli_\w+\(|\blog_[a-z]+\(", self._text)
            return Claim.EVEN if is_glued and is_known else Claim.NONE
        if not (head := _R_BLOCK.search(before)):
            return Claim.NONE
        if head[1] in ("function", "\\", "for") and re.search(rf"[(,]\s*{name}\b", head[2]):
            return Claim.CERTAIN
        words = set(re.findall(r"[^\W\d]\w*", name))
        if _R_WORD.fullmatch(name) or (name not in words and words <= script.bound):  # As {x-1}.
            return Claim.WEAK
        return Claim.EVEN if is_known else Claim.NONE

    def _of_latex(self, before: str) -> Claim:
        if "\\" in before and (command := _LATEX_COMMAND.search(before)):
            if _TAKES_A_NAME.fullmatch(command[1]):
                return Claim.CERTAIN if not command[2] else Claim.EVEN
            if _TAKES_WORDS.fullmatch(command[1]):
                return Claim.STRONG if not command[2] else Claim.EVEN
            if _TAKES_A_NUMBER.fullmatch(command[1]) and not (command[2] or "").endswith("}"):
                return Claim.ODD
            if self._is_latex or not re.match(r"[ntr]|.$", command[1]):  # Not printf's \n or \t.
                return Claim.EVEN
        if self._is_latex and before.endswith(("^", "_")):
            return Claim.EVEN
        return Claim.WEAK if self._is_latex and before.endswith(("}", "]")) else Claim.NONE

    def _of_label(self, start: int, line: str, after: str) -> Claim:
        """A subscript or a power in a plot's label, as in "$k_{B} T$"."""
        if not line.endswith(("^", "_")) or self._is_shell:
            return Claim.NONE
        quoted = re.split(r"[\"']", line)
        if len(quoted) > 1 and quoted[-1].count("$") % 2 and re.match(r"[^\"'\n]*\$", after):
            # There, Python would take the braces for its own, and LaTeX would never see them.
            return Claim.NONE if start in self._format_strings else Claim.EVEN
        is_gnuplot = len(quoted) > 1 and re.match(r"\s*(set \w*(label|title)|s?plot)\b", line)
        return Claim.SLIGHT if is_gnuplot and line.endswith("^") else Claim.NONE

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
        has_blocks = self._is_awk or self._is_perl or self._is_c or start in self._awk_commands
        return bool(
            (self._text[start + 1].isspace() and (has_blocks or " " in name))
            or (self._is_perl and re.search(r"(\$\w*[^\W_]|->)$", line))
            or (line.endswith("^") and self._has(r"\bgit\b", self._text))
            or re.search(r"(%|(?<!\w)[@#]|\\[pPNxukg]|\bexec )$", line)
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
    def _variables(self) -> Variables:
        text = self._text
        if not self._is_alone:  # What a format string holds is no code.
            pieces, done = [], 0
            for start, end in self._format_spans:
                pieces += [text[done:start], " " * (end - 1 - start)]
                done = end - 1
            text = "".join([*pieces, text[done:]])
        return Variables(text, is_r=self._is_r, is_alone=self._is_alone)

    @functools.cached_property
    def _strings(self) -> _Spans:
        return _Spans(self._variables.strings)

    @functools.cached_property
    def _glue_calls(self) -> _Spans:
        return _Spans(self._variables.glue_calls)
