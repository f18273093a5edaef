"""The football-pool problem: covering codes of radius 1 over three symbols."""

from collections.abc import Callable
from pathlib import Path
from typing import Any


def verify_folder(folder: Path, say: Callable[[str], None]) -> dict[str, Any]:
    """For `mwpy verify`, which finds it here without loading the master or the search."""
    from mwpy_apps.footballpool.parts import verify_all

    return verify_all(folder, say)
