"""Sizes as people type them."""

import re

from mwpy.errors import UsageError

_SIZE = re.compile(r"(\d{1,20}(?:\.\d*)?|\.\d+)\s*(?:([KMGT])I?)?B?", re.IGNORECASE)


def parse_size(size: int | str) -> int:
    """Bytes in a size such as 500M, 1.5GB or 2 GiB. Every prefix is a power of 1024."""
    match = _SIZE.fullmatch(str(size).strip())
    if match is None:
        raise UsageError(f"{size!r} is not a size; write it like 500M or 4G")
    power = " KMGT".index((match[2] or " ").upper())
    return int(float(match[1]) * 1024**power)
