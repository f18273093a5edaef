"""Orbital branching: a code with any word of an orbit has an image with the word branched on."""

from typing import NamedTuple

from mwpy_apps.common.compiling import compiled
from mwpy_apps.footballpool.space import Array

MAX_SYMMETRIES = 512  # Any subset is sound, and roots with more are easy.


class Symmetries(NamedTuple):
    maps: Array
    """Of the words, one a row."""
    spelled: Array
    """The same, as a certificate has them."""


@compiled(_nrt=False)
def refuse_orbit(
    maps: Array, marks: Array, zero: int, one: int, word: int, witnesses: Array
) -> tuple[int, int]:
    """Mark a free word `zero`, and its images under those of `maps` that keep the marks.

    A word with any other mark than those two is free. Returns how many maps kept the marks, and
    how many were written to `witnesses`, one for each image but the word itself.
    """
    keeping = count = 0
    for number in range(len(maps)):
        image, is_kept = maps[number], True
        for at in range(len(marks)):
            if (marks[at] == zero or marks[at] == one) and marks[image[at]] != marks[at]:
                is_kept = False
                break
        if is_kept:
            witnesses[keeping] = number
            keeping += 1
    marks[word] = zero
    for at in range(keeping):
        other = maps[witnesses[at], word]
        if marks[other] != zero:
            marks[other], witnesses[count] = zero, witnesses[at]
            count += 1
    return keeping, count
