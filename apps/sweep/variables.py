"""What a Python or R script does with a name, as far as its text shows.

A template does not parse until it is filled in, and a script may be part of a shell's command.
"""

import re

_STRING = r"""(?s:"{3}.*?"{3}|'{3}.*?'{3})|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'"""
_R_STRING = r"""(?s:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""
_WORD = re.compile(r"(?<![\w.$-])[^\W\d]\w*")
_TOKEN = re.compile(
    r"\b(?P<call>\w++)\(|[(\[{]|(?P<close>[)\]}])"
    r"|(?<=[(,])\s*+(?:(?P<keyword>\w+)\s*=(?!=)|(?P<stars>\*\*))"
)
_PARAMETERS = re.compile(
    r"(?:\bdef \w+|\bfunction|\\) *\(((?:[^()]|\([^()]*\))*)\)|\blambda ([^:\n]*):"
)
_TARGETS = r"[\w \t,*()\[\].]+"
_PYTHON_BINDINGS = re.compile(
    rf"""(?m)(?:^|[;:]|-c ["'])((?:{_TARGETS}=(?!=))+)|(?:^|;)[ \t]*(\w+) *:[\w .,|\[\]]+=(?!=)"""
    rf"|\bfor\b({_TARGETS}?)\bin\b|\bas (\w+|\([\w ,]+\))|\bimport (\([\w\s,]+\)|[\w ,]+)"
    r"|\b(\w+) *:=|\blet (?:mut )?(\w+)"
)
_R_BINDINGS = re.compile(
    r"(?m)([\w.$]+) *<<?-|->>? *(\w+)|\bfor *\( *(\w+) +in\b|(?:^|[;{])[ \t]*(\w+) *=(?!=)"
)


class Variables:
    """`is_alone` says that the text is all in the one language, so that its quotes are strings."""

    def __init__(self, text: str, *, is_r: bool, is_alone: bool) -> None:
        self.strings: list[tuple[int, int]] = []
        self.keywords: set[str] = set()  # Of `.format`, after any string.
        self.indirect_keywords: set[str] = set()  # After a variable; "**" stands for any.
        self.glue_calls: list[tuple[int, int]] = []
        code = re.sub(rf"#.*|{_R_STRING if is_r else _STRING}", self._blank, text)
        code = code if is_alone else text
        self.bound = {
            name
            for match in _PARAMETERS.finditer(code)
            for name in re.findall(r"(?:^|,)[\s*]*(\w+)", match[1] or match[2] or "")
        }
        code = self._without_keywords(code)
        for match in (_R_BINDINGS if is_r else _PYTHON_BINDINGS).finditer(code):
            # Neither name is set by `a[b] = 1`.
            targets = re.sub(
                r"\w+(\[[^\[\]]*\]|\.\w+)+", "", " ".join(filter(None, match.groups()))
            )
            self.bound.update(_WORD.findall(targets))
        # These may be set in a way that is not seen here.
        self.mentioned = set(_WORD.findall(re.sub(r"""\{\w+\}|["']\w+""", "", code)))
        self.has_unseen = bool(
            re.search(r"\bimport \*|\b(exec|globals|source|load|attach)\(", code)
        )

    def _blank(self, match: re.Match[str]) -> str:
        if match[0].startswith("#"):
            return " " * len(match[0])
        self.strings.append(match.span())
        return f'"{" " * (len(match[0]) - 2)}"'

    def _without_keywords(self, code: str) -> str:
        """`f(a=1)` sets no variable, except for the strings of a call that formats them."""
        calls: list[tuple[str, int]] = []

        def visit(match: re.Match[str]) -> str:
            call, start = calls[-1] if calls else ("", 0)
            if match["close"]:
                del calls[-1:]
                if "glue" in call and not any("glue" in outer for outer, _ in calls):
                    self.glue_calls.append((start, match.end()))
            elif not (match["keyword"] or match["stars"]):
                calls.append((match["call"] or "", match.start()))
                if match["call"] == "format_map":
                    self._note("**", code, match.start())
            elif calls:
                if call == "format" and code.endswith(".", 0, start):
                    self._note(match["keyword"] or "**", code, start)
                return match[0] if "glue" in call else " "
            return match[0]

        return _TOKEN.sub(visit, code)

    def _note(self, keyword: str, code: str, start: int) -> None:
        self.keywords.add(keyword)
        if not code[max(start - 200, 0) : start].rstrip(". \t\n").endswith(("'", '"')):
            self.indirect_keywords.add(keyword)
