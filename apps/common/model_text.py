"""The lines of a model file, and the error that names one."""

import gzip
import os
import zlib
from collections.abc import Iterator
from typing import NoReturn

FilePath = str | os.PathLike[str]


class BadInstance(ValueError):
    """A file that cannot be used. The message names the file, the line and the cause."""

    position = 0


def refuse(path: FilePath, position: int, cause: str) -> NoReturn:
    error = BadInstance(f"{path}, line {position}: {cause}")
    error.position = position
    raise error from None


def quoted(words: str | list[str]) -> str:
    text = words if isinstance(words, str) else " ".join(words)
    return repr(text if len(text) <= 80 else text[:77] + "...")


def numbered_lines(path: FilePath, longest: int) -> Iterator[tuple[int, str]]:
    """Bytes that are not UTF-8 become escapes, so that names which differ in them stay apart."""
    opener = gzip.open if str(path).lower().endswith(".gz") else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", errors="backslashreplace") as file:
            for position, text in enumerate(iter(lambda: file.readline(longest + 1), ""), 1):
                if "\0" in text:
                    cause = "this is not UTF-8 text; if it is gzipped, its name must end in .gz"
                    refuse(path, position, cause)
                if len(text) > longest:
                    refuse(path, position, f"the line is longer than {longest:,} characters")
                yield position, text.replace("\x1a", " ")  # DOS ends a file with Ctrl-Z.
    except (OSError, EOFError, zlib.error) as error:
        raise BadInstance(f"cannot read {path}: {getattr(error, 'strerror', 0) or error}") from None
