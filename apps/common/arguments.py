"""Parsing an app's own arguments."""

import argparse
from typing import NoReturn

from mwpy import UsageError


class AppParser(argparse.ArgumentParser):
    """It raises `UsageError` where argparse would exit, with the cause at the {} of `wording`."""

    def __init__(self, wording: str = "{}") -> None:
        super().__init__(add_help=False, allow_abbrev=False)
        self._wording = wording

    def error(self, message: str) -> NoReturn:
        raise UsageError(self._wording.format(message))
