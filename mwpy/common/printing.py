"""Printing text that may come from another machine."""

import contextlib
import sys

_CONTROLS = dict.fromkeys(
    [
        *(*range(9), *range(11, 32), *range(127, 160)),  # Control characters.
        *(0x61C, 0x200E, 0x200F, *range(0x2028, 0x202F), *range(0x2066, 0x206A)),  # They reorder.
        *(0xFFFE, 0xFFFF),  # XML forbids them.
    ],
    "?",
)


def printable(text: str) -> str:
    """Text that cannot command a terminal. Newlines and tabs stay."""
    return text.translate(_CONTROLS).encode(errors="replace").decode()


def say(text: str) -> None:
    """Print a line on standard error, without control characters."""
    with contextlib.suppress(OSError, ValueError):  # A closed terminal must not end a week's run.
        print(f"mwpy: {printable(text)}\n", end="", file=sys.stderr, flush=True)
