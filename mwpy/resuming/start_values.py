"""What an app's variables hold before any hook has run.

Unchanged code may give them other values: from a file that a module reads as it is imported, from
the environment, or from the script that starts the run.
"""

import ast
import contextlib
import dataclasses
import json
import linecache
import os
import subprocess
import sys
import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path

from mwpy.common.interpreter import python_command
from mwpy.resuming.moves import Moves
from mwpy.resuming.reach import Reach
from mwpy.shipping import global_generators
from mwpy.shipping.app import App
from mwpy.shipping.sources import is_main_guard
from mwpy.shipping.user_code import UserCode
from mwpy.shipping.value_digest import is_time_of_start, value_digest
from mwpy.store.origin import Origin

Digests = Mapping[str, str | None]
_CHANGING_METHODS = {
    "add",
    "append",
    "clear",
    "extend",
    "insert",
    "pop",
    "remove",
    "seed",
    "update",
}


class StartValues:
    """Digests by label. `set_by_script` are those that a plain import would not give."""

    def __init__(self, reach: Reach, app: App) -> None:
        self._reach, self._app = reach, app
        self.digests = _digests(reach, Moves())
        self.generators = {k: value_digest(v) for k, v in global_generators.states().items()}
        names = _set_by_script(reach) if self.digests else set()
        self.set_by_script = {k for k in self.digests if reach.variables[k].name in names}

    def unchanged(self, origin: Origin) -> set[str]:
        """The variables and the global generators that start as they did the last time."""
        now = self.digests | self.generators
        return {k for k, digest in now.items() if digest and origin.start_values.get(k) == digest}

    def changed(self, origin: Origin, moves: Moves, *, repeats: bool) -> list[str]:
        """What a checkpoint holds is restored, so only a repeated command can differ in that."""
        old, back = origin.start_values, Moves({new: old for old, new in moves.folders.items()})
        as_if_unmoved = _digests(self._reach, back) if moves else {}
        differing = {
            label
            for label, digest in self.digests.items()
            if old.get(label, digest) not in (digest, as_if_unmoved.get(label, digest))
        }
        changed = differing & self.set_by_script if repeats else set()
        differing -= {*self.set_by_script, *origin.saved_variables, *origin.unsaved_variables}
        if differing and (first := self._imported(back)) is not None:
            # One that differs from import to import is a time or is random.
            second = self._imported(back) or {}
            differing = {
                label
                for label in differing
                if first.get(label) == second.get(label)
                and (repeats or first.get(label) != old[label])
            }
        return sorted(changed | differing)

    def _imported(self, moves: Moves) -> Digests | None:
        """In a new process. None if that fails."""
        with tempfile.TemporaryDirectory() as folder:
            job = {"app": dataclasses.asdict(self._app), "moves": moves.folders}
            (file := Path(folder, "job")).write_text(json.dumps(job))
            command = python_command(__name__, file)
            ended = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
            return None if ended.returncode else json.loads(file.read_bytes())


def main() -> None:
    """That process."""
    job = json.loads((file := Path(sys.argv[1])).read_bytes())
    del sys.argv[1:]
    master_class = App(**job["app"]).load()
    reach = Reach([master_class], UserCode.of(master_class))
    file.write_text(json.dumps(_digests(reach, Moves(job["moves"]))))


def _digests(reach: Reach, moves: Moves) -> dict[str, str | None]:
    values = {label: each.get() for label, each in reach.variables.items()}
    return {
        label: value_digest(value, rename=moves.path if moves else None)
        for label, value in values.items()
        if not is_time_of_start(value) and value is not os.environ and value is not sys.argv
    }


def _set_by_script(reach: Reach) -> set[str]:
    """The names that the main script changes, outside the app's import and the app's hooks."""
    script = sys.modules["__main__"]
    tree = ast.Module([], [])
    with contextlib.suppress(SyntaxError, ValueError, AttributeError):
        tree = ast.parse("".join(linecache.getlines(str(script.__file__))))
    body = tree.body
    if has_app := "__main__" in reach.modules:
        functions = [each for each in body if isinstance(each, ast.FunctionDef)]
        imported = [each for each in body if each not in functions and not is_main_guard(each)]
        nodes = ast.walk(ast.Module(imported, []))
        apps_own = {*reach.functions, *(each.id for each in nodes if isinstance(each, ast.Name))}
        body = [each for each in functions if each.name not in apps_own]
        body += filter(is_main_guard, tree.body)
    return {name for each in body for name in _changed_names(each, has_app)}


def _changed_names(statement: ast.stmt, shares_globals: bool) -> Collection[str]:
    names: set[str] = set()
    for node in ast.walk(statement):
        match node:
            case ast.Global(declared) if shares_globals:
                names.update(declared)
            case ast.Name(name, ast.Store()) if shares_globals and is_main_guard(statement):
                names.add(name)
            case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
                names.update(_path_of(node))
            case ast.Call(ast.Attribute(owner, method)) if method in _CHANGING_METHODS:
                names.update(_path_of(owner))
    return names


def _path_of(node: ast.expr) -> list[str]:
    """As `model` and `TABLE` for `model.TABLE[0]`."""
    match node:
        case ast.Attribute(owner, name):
            return [*_path_of(owner), name]
        case ast.Subscript(owner):
            return _path_of(owner)
    return [node.id] if isinstance(node, ast.Name) else []
