"""The sections of an LP file. A variable may be spelt like one."""

from collections.abc import Container, Iterator
from typing import NamedTuple

from mwpy_apps.common.lp_tokens import RELATIONS, SIGNS, Tokens
from mwpy_apps.common.model_text import quoted, refuse

_SPELLINGS = {
    "minimize": "min, minimize, minimise, minimum",
    "maximize": "max, maximize, maximise, maximum",
    "rows": "st, st., s.t., s.t, subject to, such that, subjectto, lazy constraints, user cuts",
    "bounds": "bound, bounds",
    "general": "gen, general, generals, int, integer, integers",
    "binary": "bin, binary, binaries",
    "semi": "semi, semis, semi-continuous, semi - continuous, semicontinuous",
    "end": "end",
    "SOS constraints": "sos, sos1, sos2",
    "general constraints": "general constraints, general constraint, gencons, g.c.",
    "piecewise linear objectives": "pwlobj, pwl",
    "scenarios": "scenario",
}
_SECTIONS = {
    tuple(spelling.split()): section
    for section, spellings in _SPELLINGS.items()
    for spelling in spellings.split(", ")
}
_FIRST_WORDS = {words[0] for words in _SECTIONS}
OBJECTIVES, LISTS = ("minimize", "maximize"), ("general", "binary", "semi")


class Part(NamedTuple):
    """A line, without the header that it may start with."""

    section: str
    position: int
    tokens: list[str]
    starts_section: bool


def read_parts(source: Tokens, columns: Container[str]) -> Iterator[Part]:
    """`columns` are those that the parts so far have named."""
    path, section, position, previous = source.path, "", 1, ""
    header_indented = capitals = False
    lines = source.lines()
    following = next(lines, None)
    while following:
        (position, tokens, indented), following = following, next(lines, None)
        if section == "end":
            refuse(path, position, f"{quoted(tokens)} follows END; move it up or delete it")
        header, size = "", 0
        if tokens[0].lower() in _FIRST_WORDS and previous not in SIGNS:
            header, size = _header(tokens, section)
        if size == 1 and section in LISTS and tokens[0] in columns and following:
            # PuLP indents nothing, but it writes its headers with a capital.
            by_pulp = source.by_another_program and capitals and tokens[0].islower()
            if indented <= header_indented and not by_pulp:
                cause = f"{tokens[0]} may be a section or the variable; rename the variable"
                refuse(path, position, cause)
            header = ""
        if header:
            _check_order(source, position, section, header, tokens)
            header_indented, capitals = indented, tokens[0].istitle()
            section, tokens = header, tokens[size:]
            if tokens in (["1"], ["2"], ["3"]) and header == "rows":  # Gurobi's level of laziness.
                tokens = []
            if tokens and header == "end":
                refuse(path, position, f"{quoted(tokens)} follows END; move it up or delete it")
        elif not section:
            refuse(path, position, f"expected Minimize or Maximize, found {quoted(tokens)}")
        previous = tokens[-1] if tokens else ""
        yield Part(section, position, tokens, bool(header))
    if section not in ("", "end"):
        refuse(path, position, "the file ends without END; it may be cut short")


def _header(tokens: list[str], section: str) -> tuple[str, int]:
    """The section that the line starts, if any, and the number of tokens that name it."""
    for size in 3, 2, 1:
        words = tuple(token.lower() for token in tokens[:size])
        if len(words) < size or not (header := _SECTIONS.get(words)):
            continue
        after = tokens[size].lower() if len(tokens) > size else ""
        may_start_with_sign = (
            (header in OBJECTIVES and not section)
            or (header == "rows" and section in OBJECTIVES)
            or (header == "bounds" and section != "rows")
        )
        is_name = after in RELATIONS or after in (":", "free")
        if not is_name and (after not in SIGNS or may_start_with_sign or size > 1):
            return header, size
    return "", 0


def _check_order(source: Tokens, position: int, last: str, new: str, tokens: list[str]) -> None:
    if (new in OBJECTIVES and last) or "multi-objectives" in "".join(tokens).lower():
        cause = "there must be one objective, at the top; combine several objectives into one"
        refuse(source.path, position, cause)
    is_pool = tokens[0].lower() in ("lazy", "user")
    if new == "rows" and last not in ("", *OBJECTIVES) and not is_pool:
        refuse(source.path, position, f"{tokens[0]} must come once, straight after the objective")
