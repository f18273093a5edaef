"""An app's arguments on a resume: those that may change, and the rest."""

import argparse
import shlex
from collections.abc import Sequence
from typing import Any, NamedTuple

from mwpy.errors import UsageError
from mwpy.resuming.master_state import declared


class Arguments(NamedTuple):
    changeable: dict[str, list[str]]  # The words of each such option, by its name.
    fixed: list[str]


def app_parser(master_class: Any, **details: Any) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(add_help=False, **details)
    master_class.add_arguments(master_class(), parser)
    return parser


def divide(master_class: Any, words: Sequence[str]) -> Arguments:
    """An option takes one value, unless `add_arguments` says otherwise."""
    names = declared(master_class, "resume_options")
    actions = app_parser(master_class)._option_string_actions if names else {}
    spellings = {name: name for name in names}
    for name in filter(actions.__contains__, names):
        spellings |= dict.fromkeys(actions[name].option_strings, name)
    found, rest = Arguments({}, []), list(words)
    while rest and rest[0] != "--":
        spelling, equals, value = (word := rest.pop(0)).partition("=")
        if spelling not in spellings:
            found.fixed.append(word)
            continue
        count = getattr(actions.get(name := spellings[spelling]), "nargs", None)
        if isinstance(count, str):  # As many as there are.
            values = next((at for at, each in enumerate(rest) if each[:2] == "--"), len(rest))
            count = min(values, 1) if count == "?" else values
        count = 0 if equals else 1 if count is None else count
        if count > len(rest):
            raise UsageError(f"{spelling} needs a value")
        is_one_word = equals and value.startswith("-")  # Apart, it would be taken for an option.
        own = [f"{name}={value}"] if is_one_word else [name, *[value][: len(equals)], *rest[:count]]
        found.changeable.setdefault(name, []).extend(own)
        del rest[:count]
    found.fixed.extend(rest)
    return found


def with_options(
    master_class: Any, argv: list[str], words: Sequence[str]
) -> tuple[list[str], list[str]]:
    """The run's arguments with the options that a resume was given, and the names of those."""
    if not words:
        return argv, []
    given = divide(master_class, words)
    if given.fixed:
        names = ", ".join(dict.fromkeys(declared(master_class, "resume_options")))
        way = f"of the app's options, only {names} can" if names else "the app lets no option"
        raise UsageError(
            f"{given.fixed[0].partition('=')[0]} cannot be given to a resume: {way} change. "
            "Resume without it, or start a new run"
        )
    changeable, fixed = divide(master_class, argv)
    end = fixed.index("--") if "--" in fixed else len(fixed)
    options = [word for each in (changeable | given.changeable).values() for word in each]
    return [*fixed[:end], *options, *fixed[end:]], list(given.changeable)


def changed_options(master_class: Any, argv: list[str], again: list[str], run: str) -> list[str]:
    """The names of the options in which a repeated command differs. It may differ in no other."""
    if argv == again:
        return []
    old, new = divide(master_class, argv), divide(master_class, again)
    if old.fixed != new.fixed:
        raise UsageError(
            f"the run in {run} began with the arguments `{shlex.join(argv)}`, and not "
            f"`{shlex.join(again)}`. Choose another run directory, or go on with that run: "
            f"mwpy resume {shlex.quote(run)}"
        )
    names = old.changeable | new.changeable
    return [name for name in names if old.changeable.get(name) != new.changeable.get(name)]
