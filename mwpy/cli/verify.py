"""`mwpy verify`.

A certificate is a folder whose `claim.json` names a registered app, and that app's master has a
static method `verify_certificate(folder, say)`. It returns what is proved, or raises `ValueError`.
Certificates come from strangers, so nothing that they or their run directories name is imported.
"""

import argparse
import json
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from mwpy.errors import UsageError
from mwpy.runtime.console import say

_CLAIM = "claim.json"
_MAX_CLAIM_BYTES = 2**24


def verify_command(words: list[str]) -> int:
    parser = argparse.ArgumentParser(
        "mwpy verify",
        description="Check the certificate of a run that was started with --certificate.",
        epilog="Exit codes: 0 accepted, 1 rejected, 2 no certificate.",
        allow_abbrev=False,
    )
    parser.add_argument("folder", metavar="DIR", help="the run's directory, or its certificate/")
    parser.add_argument("--json", action="store_true", help="print the verdict as one JSON object")
    arguments = parser.parse_args(words)
    folder = Path(arguments.folder)
    if (folder / "certificate").is_dir():
        folder /= "certificate"
    try:
        verdict = {"status": "accepted", **_checker(folder)(folder, say)}
    except ValueError as error:
        say(f"rejected: {error}")
        verdict = {"status": "rejected", "error": str(error)}
    if arguments.json:
        print(json.dumps(verdict))
    elif verdict["status"] == "accepted":
        print("\n".join(f"{name}: {value}" for name, value in verdict.items()))
    return 0 if verdict["status"] == "accepted" else 1


def _checker(folder: Path) -> Any:
    try:
        with open(folder / _CLAIM, "rb") as file:
            name = json.loads(file.read(_MAX_CLAIM_BYTES))["app"]
    except OSError as error:
        raise UsageError(
            f"{folder} has no certificate ({_CLAIM}: {error.strerror}); a run with --certificate "
            "writes one when it finishes or is stopped"
        ) from None
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise ValueError(f"{_CLAIM}: it is damaged, or names no app: {error}") from None
    for app in entry_points(group="mwpy.apps"):
        if app.name == name and (verify := getattr(app.load(), "verify_certificate", None)):
            return verify
    raise UsageError(f"no installed app checks the certificates of {name!r:.100}")
