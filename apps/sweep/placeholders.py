"""Which braces stand for a row's values, and text with those filled in."""

import difflib
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from mwpy_apps.sweep.languages import NAME, Claim, Language, Text

BRACES = re.compile(r"\{([^{}\n]{1,200})\}")
_COLUMN, _LITERAL = "column:", "literal:"

Form = list[str]
"""A text in pieces: what stays, a column's name, what stays, and so on."""


class _Braces(NamedTuple):
    start: int
    end: int
    name: str
    claim: Claim


class Complaint(NamedTuple):
    """Of braces that may not do what was meant."""

    braces: str
    cause: str
    way: str


def key(name: str) -> str:
    return "_".join(name.casefold().replace("_", " ").split())


def matching(name: str, columns: Sequence[str]) -> list[int]:
    """Letter case counts only where it tells columns apart."""
    exact = [at for at, column in enumerate(columns) if column == name.strip()]
    return exact or [at for at, column in enumerate(columns) if key(column) == key(name)]


def fill(form: Form, values: Mapping[str, str]) -> str:
    """In one pass, so that braces in a value stay as they are."""
    return "".join(values[piece] if at % 2 else piece for at, piece in enumerate(form))


class Placeholders:
    """The braces in a sweep's texts. What they mean is settled once the columns are known."""

    def __init__(self, texts: Sequence[Text]) -> None:
        self._texts = texts
        whole = "\n".join(f"{text.file}\n{text.content}" for text in texts)
        self._found = [list(_scan(text, whole)) for text in texts]

    def names(self, strongest: Claim = Claim.WEAK) -> set[str]:
        """By default, those that are filled in if they are columns."""
        return {each.name for found in self._found for each in found if each.claim <= strongest}

    def settle(self, columns: Sequence[str]) -> tuple[list[Form], list[Complaint]]:
        """A form for each text. Braces that draw a complaint are filled in if they can be."""
        places = {name: matching(name, columns) for name in self.names(Claim.CERTAIN)}
        used = {at for name in self.names() for at in places[name]}
        forms, complaints = [], []
        for text, found in zip(self._texts, self._found, strict=True):
            form, done = [""], 0
            for each in found:
                if text.content.startswith(_LITERAL, inside := each.start + 1):
                    form[-1] += text.content[done:inside]
                    done = inside + len(_LITERAL)
                elif not places[each.name]:
                    complaints += _if_unknown(text, each, columns, used)
                elif not _stays(each, columns, is_used=places[each.name][0] in used):
                    form[-1] += text.content[done : each.start]
                    form += [each.name, ""]
                    done = each.end
                    complaints += [_doubt(text, each)] if each.claim > Claim.WEAK else []
            form[-1] += text.content[done:]
            forms.append(form)
        return forms, complaints


def _scan(text: Text, whole: str) -> Iterator[_Braces]:
    language = Language(text, whole)
    for match in BRACES.finditer(text.content):
        name = match[1].strip()
        if match[1].startswith(_LITERAL):
            claim = Claim.CERTAIN
        elif match[1].startswith(_COLUMN):
            name, claim = name.removeprefix(_COLUMN).strip(), Claim.NONE
        else:
            claim = language.claim(name, *match.span())
        yield _Braces(*match.span(), name, claim)


def _stays(braces: _Braces, columns: Sequence[str], *, is_used: bool) -> bool:
    is_in_capitals = braces.name.isupper() and braces.name not in columns
    return braces.claim is Claim.CERTAIN or (
        braces.claim is Claim.STRONG and (is_used or is_in_capitals)
    )


def _place(text: Text, braces: _Braces) -> str:
    if not text.file:
        return f"in {text.content[max(braces.start - 20, 0) : braces.end + 20]!r}"
    line = text.content.count("\n", 0, braces.start) + 1
    return f"{text.file}, line {line}"


def _if_unknown(
    text: Text, braces: _Braces, columns: Sequence[str], used: set[int]
) -> list[Complaint]:
    name = braces.name
    if (
        braces.claim is Claim.EVEN
    ):  # It may well be the program's own, unless a column is left over.
        columns = [column for at, column in enumerate(columns) if at not in used]
    elif braces.claim not in (Claim.NONE, Claim.SLIGHT, Claim.ODD):
        return []
    is_plain = bool(NAME.fullmatch(name))
    # `{rate++}` is code, but `{mass (gk)}` may be meant for a column that has such signs too.
    keys = {key(each): each for each in columns if is_plain or _signs(each) == _signs(name)}
    near = difflib.get_close_matches(key(name), keys, n=1, cutoff=0.75)
    if not near and not (is_plain and braces.claim in (Claim.NONE, Claim.ODD)):
        return []
    hint = f"did you mean {{{keys[near[0]]}}}?" if near else f"the table has {', '.join(columns)}."
    way = f"If the program is to get {{{name}}} with its braces, write {{{_LITERAL}{name}}}"
    cause = f"{_place(text, braces)}: no column is named {name}"
    return [Complaint(f"{{{name}}}", cause, f"{hint:.300} {way}")]


def _signs(name: str) -> set[str]:
    return set(re.findall(r"[^\w\s]", name))


def _doubt(text: Text, braces: _Braces) -> Complaint:
    name, sign = braces.name, "$" if text.content.endswith("$", 0, braces.start) else ""
    cause = f"{_place(text, braces)}: {sign}{{{name}}} may be the column, or the program's own"
    value = "a dollar sign and the row's value" if sign else "the row's value"
    way = (
        f"write {sign}{{{_COLUMN}{name}}} for {value}, "
        f"or {sign}{{{_LITERAL}{name}}} to pass {sign}{{{name}}} with its braces"
    )
    return Complaint(f"{sign}{{{name}}}", cause, way)
