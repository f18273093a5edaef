"""The site's settings as options."""

import argparse
from typing import Any

from mwpy.launchers.site import KEYS, OWN_KEYS, Settings, overlay, read_settings

_PREFIX = "site:"  # Of the names in the parsed options.


def add_launcher_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("workers elsewhere", argument_default=argparse.SUPPRESS)
    group.add_argument("--condor", type=int, metavar="N", help="keep N HTCondor jobs")
    group.add_argument("--slurm", type=int, metavar="N", help="keep N Slurm jobs")
    group.add_argument(
        "--ssh", action="append", metavar="HOST[/CORES]", help="keep a worker there; repeatable"
    )
    add_site_options(parser)


def add_site_options(
    parser: argparse.ArgumentParser, only: str = "", leave_out: tuple[str, ...] = ()
) -> None:
    """Beside an app's options these need a prefix. For `only` one scheduler it may be dropped."""
    group = parser.add_argument_group("what jobs ask for", argument_default=argparse.SUPPRESS)
    group.add_argument(
        "--site-file", metavar="FILE", help="these settings in TOML; options win over it"
    )
    for name, key in KEYS.items():
        if (only and only not in key.kinds) or name in leave_out:
            continue
        word = (name.removesuffix("s") if key.many else name).replace("_", "-")
        tables = [only] if only else key.kinds
        for table in tables if name in OWN_KEYS else [""]:
            flag = f"--{word}" if name == "submit_host" else f"--{table or 'job'}-{word}"
            group.add_argument(
                *dict.fromkeys([f"--{word}", flag] if only else [flag]),
                dest=f"{_PREFIX}{table}:{name}",
                action="append" if key.many else "store",
                metavar=key.metavar,
                help=key.purpose + ("; repeatable" if key.many else ""),
            )


def take_settings(options: dict[str, Any]) -> Settings:
    """Take the site's settings out of parsed options."""
    given: Settings = {}
    for dest in [each for each in options if each.startswith(_PREFIX)]:
        _, table, name = dest.split(":")
        (given.setdefault(table, {}) if table else given)[name] = options.pop(dest)
    return overlay(read_settings(options.pop("site_file", {})), read_settings(given))
