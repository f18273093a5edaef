"""Finds the slips in an LP file that would pass as new variables."""

import difflib
import itertools
import re
from collections import defaultdict
from collections.abc import Container, Iterator, Set

from mwpy_apps.common.linear_program import Draft
from mwpy_apps.common.lp_tokens import is_name, split

_LINOPY_NAME = re.compile(r"x\d+|.+#\d+")
_DIGITS, _WORDS = re.compile(r"\d+"), re.compile(r"[^\W\d_]+")
_MOST_COMPARED = 300  # Each stem is compared with each other one.


def misspelt(draft: Draft, unused: Set[int], binary: Set[int], generated: bool) -> Iterator[str]:
    """The names among the `unused`, which are in no row, that may be meant for other columns."""
    names = [name for name, column in draft.columns.items() if column in unused]
    if generated:  # The program spells rightly, but someone may have added a line.
        stems = {_stem(name) for name, column in draft.columns.items() if column not in unused}
        others = {_stem(name) for name in names} - stems
        if len(stems) * len(others) <= _MOST_COMPARED**2:
            slips = {other for other in others if any(_is_slip(other, stem) for stem in stems)}
            yield from (name for name in names if _stem(name) in slips)
        yield from _near_names_in_use(draft, unused)
        return
    # linopy leaves no comment, but it gives every column two bounds or lists it as binary. Then
    # no column is left that a line could have been meant for.
    bounded = draft.lower.keys() & draft.upper.keys()
    all_declared = len(bounded | binary) == len(draft.columns)
    for name in names:
        if not (all_declared and (draft.columns[name] in bounded or _LINOPY_NAME.fullmatch(name))):
            yield name


def _near_names_in_use(draft: Draft, unused: Set[int]) -> Iterator[str]:
    """Slips past the stem, as in make_chiars, and in punctuation, as in x1 for x_1.

    A program declares a family of variables alike, so the name that was meant lacks something.
    """
    if not unused:
        return
    families: set[str] = set()
    by_numbers = defaultdict[tuple[str, ...], list[str]](list)
    for name, column in draft.columns.items():
        if column not in unused:
            families.add(_DIGITS.sub("#", name))
            by_numbers[tuple(_DIGITS.findall(name))].append(name)
    strays = [
        name
        for name, column in draft.columns.items()
        if column in unused and _DIGITS.sub("#", name) not in families
    ]
    pairs = ((name, other) for name in strays for other in by_numbers[tuple(_DIGITS.findall(name))])
    for name, other in itertools.islice(pairs, _MOST_COMPARED**2):
        own, meant = draft.columns[name], draft.columns[other]
        if any(
            own in each and meant not in each for each in (draft.integer, draft.lower, draft.upper)
        ):
            words, others = _WORDS.findall(name), _WORDS.findall(other)
            if len(words) == len(others) and all(
                a == b or _is_slip(a, b) for a, b in zip(words, others, strict=True)
            ):
                yield name


def _stem(name: str) -> str:
    return re.split(r"[\W\d_]", name, maxsplit=1)[0]


def _is_slip(one: str, other: str) -> bool:
    if min(len(one), len(other)) < 4:
        return False
    one, other = one.lower(), other.lower()
    return sorted(one) == sorted(other) or difflib.SequenceMatcher(a=one, b=other).ratio() > 0.85


def is_arithmetic(name: str, columns: Container[str]) -> bool:
    """Whether a name is more likely an expression in other columns, such as x/2."""
    if name.isidentifier():
        return False
    if (stem := re.fullmatch(r"(.+)/[0-9.]+", name)) and stem[1] in columns:
        return True
    if name.rstrip(";,!") != name and name.rstrip(";,!") in columns:
        return True
    if name[0] + name[-1] == "()" and name[1:-1] in columns:
        return True
    tokens = split(name)
    if len(tokens) == 1 or not is_name(tokens[-1]):  # x-1 may well be a name beside x.
        return False
    return all(token in columns for token in tokens if is_name(token))
