"""What the commands' parsers have in common."""

import argparse
from typing import Any


def command_parser(name: str, description: str, **details: Any) -> argparse.ArgumentParser:
    """Abbreviations are off, or a new option could change what an old command line means."""
    options = {"description": description, "allow_abbrev": False, **details}
    return argparse.ArgumentParser(f"mwpy {name}", **options)
