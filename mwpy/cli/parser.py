"""What the commands' parsers have in common."""

import argparse
from collections.abc import Iterable
from typing import Any


def command_parser(name: str, description: str, **details: Any) -> argparse.ArgumentParser:
    """Abbreviations are off, or a new option could change what an old command line means."""
    options = {"description": description, "allow_abbrev": False, **details}
    return argparse.ArgumentParser(f"mwpy {name}", **options)


def add_options(group: Any, defaults: type, rows: Iterable[tuple[str, type, str, str]]) -> None:
    """Each row is a field of `defaults`, its type, its placeholder and its purpose."""
    for name, kind, metavar, purpose in rows:
        default = getattr(defaults, name)
        text = purpose if default is None else f"{purpose} (default: {default:g})"
        group.add_argument("--" + name.replace("_", "-"), type=kind, metavar=metavar, help=text)
