"""Finding a project that has moved with its run directory, and mending the paths that it stored."""

import inspect
import operator
import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path, PurePath
from typing import Any

from mwpy.errors import UsageError

Matches = Callable[[str, str], bool]  # Whether a stored file is unchanged at another path.


class Moves:
    """Folders that have new paths. A path follows the innermost one that it is in."""

    def __init__(self, folders: Mapping[str, str] | None = None) -> None:
        self.folders = {old: new for old, new in (folders or {}).items() if old not in (new, "/")}
        olds = "|".join(map(re.escape, sorted(self.folders, key=len, reverse=True)))
        self._pattern = re.compile(f"(?:^|(?<==))(?:{olds})(?=/|$)")  # As in `--file=PATH` too.

    def __bool__(self) -> bool:
        return bool(self.folders)

    def path(self, text: str) -> str:
        return self._pattern.sub(lambda found: self.folders[found[0]], text) if self else text

    def with_spellings(self, cwd: str, words: Iterable[str]) -> "Moves":
        """With the words that name a moved file by a link, or from a folder that has stayed."""
        more = {}
        for word in words if self else ():
            word = word.partition("=")[2] if word.startswith("-") else word
            if not word or "\0" in word:
                continue
            new = self.path(old := os.path.realpath(os.path.join(cwd, word)))
            as_it_is = os.path.realpath(os.path.join(self.path(cwd), self.path(word)))
            if new not in (old, as_it_is) and os.path.exists(new):
                relative = os.path.relpath(new, self.path(cwd))
                more[word.rstrip("/")] = new if os.path.isabs(word) else relative
        return Moves(more | self.folders)

    def may_be_in(self, packed: bytes) -> bool:
        return any(os.fsencode(old) in packed for old in self.folders)

    def value(self, value: Any) -> Any:
        """A copy of a plain value, with its paths mended."""
        if isinstance(value, str):
            return self.path(value)
        if isinstance(value, dict):
            return {self.value(key): self.value(each) for key, each in value.items()}
        if type(value) in (list, tuple, set, frozenset):
            return type(value)(map(self.value, value))
        return value

    def mend(self, root: Any, left_alone: object) -> Any:
        """Mend the paths in and below an object, in place where it can be changed."""
        return _mend(root, self, {id(left_alone): left_alone}) if self else root


def find_moves(
    old_run: Path | None, run: Path, cwd: Path, files: list[str], matches: Matches
) -> Moves:
    """`files` are the app's code and inputs, by which its project is known.

    A project is where the run directory has them around it, as it had before. Failing that it is
    in its old place, or in the present directory if more of them are unchanged there.
    """
    own = {str(old_run): str(run)} if old_run else {}
    if old_run is None and not run.is_relative_to(cwd):  # Format 1 did not store that place.
        guesses = [{str(cwd): str(each)} for each in [run, *run.parents]]
    elif old_run in (None, run):
        guesses = []
    else:
        assert old_run is not None
        pairs = [
            (str(old), str(new)) for old, new in zip(old_run.parents, run.parents, strict=False)
        ]
        guesses = [dict(pairs[:count]) for count in range(len(pairs), 0, -1)] + [{}]
    for folders in guesses:
        moves, inner = Moves(folders | own), Moves(dict([*folders.items()][:-1]) | own)
        outermost = [file for file in files if moves.path(file) != inner.path(file) or not folders]
        if any(moves.path(file) != file and os.path.exists(moves.path(file)) for file in outermost):
            return _with_cwd(moves, cwd, guesses, own)
    stay, here = Moves(own), Moves({str(cwd): os.getcwd()} | own)
    inside = [file for file in files if Path(file).is_relative_to(cwd)]
    if old_run and not inside and old_run.is_relative_to(cwd):  # It has no file to be known by.
        below = old_run.relative_to(cwd).parts
        if below and run.parts[-len(below) :] == below:
            return Moves({str(cwd): str(run.parents[len(below) - 1])} | own)
    if os.path.isdir(stay.path(str(cwd))):
        scores = [sum(matches(file, each.path(file)) for file in inside) for each in (stay, here)]
        return here if scores[1] > scores[0] else stay
    if not inside or any(os.path.exists(here.path(file)) for file in inside):
        return here
    raise UsageError(
        f"the run's working directory {cwd} is gone. If it has moved, resume from its new place"
    )


def _with_cwd(moves: Moves, cwd: Path, guesses: list[dict[str, str]], own: dict[str, str]) -> Moves:
    """The working directory may be above all the files, and have gone with them."""
    for folders in reversed(guesses if not os.path.isdir(moves.path(str(cwd))) else []):
        if (wider := Moves(folders | own)).path(str(cwd)) != str(cwd):
            return wider
    return moves


def _mend(item: Any, moves: Moves, seen: dict[int, Any]) -> Any:
    if type(item) is str or isinstance(item, PurePath):
        return item if (text := moves.path(str(item))) == str(item) else type(item)(text)
    is_code = inspect.isclass(item) or inspect.ismodule(item) or inspect.isroutine(item)
    if isinstance(item, int | float) or id(item) in seen or is_code:
        return item
    if not isinstance(item, tuple | frozenset):
        seen[id(item)] = item
    if type(fields := getattr(item, "__dict__", None)) is dict:
        _mend(fields, moves, seen)
    if not isinstance(item, dict | list | set | tuple | frozenset):
        return item
    old = list(item.items() if isinstance(item, dict) else item)
    new = [_mend(each, moves, seen) for each in old]
    if all(map(operator.is_, new, old)):
        return item
    if isinstance(item, tuple | frozenset):
        return getattr(type(item), "_make", type(item))(new)
    item.clear()
    if isinstance(item, list):
        item += new
    else:
        item.update(dict(new) if isinstance(item, dict) else new)
    return item
