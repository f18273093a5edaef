"""What the script has changed so far, outside of its calls, where no pickle can show it."""

import ast
import functools
import sys
from collections.abc import Collection, Iterator, Mapping
from types import CodeType
from typing import Any, NamedTuple

from mwpy.flow import script_text, settings, unsent
from mwpy.flow.script_text import Step, Text, called_text, nodes_run

_POSITIONS_KEPT = 256


class Changes(NamedTuple):
    settings: set[settings.Setting]
    objects: set[int]  # The ids of those that a worker's own import cannot stand in for.


class ScriptChanges:
    """Those that bear on one call's code. The text is read once for each place that submits."""

    def __init__(
        self,
        codes: Collection[CodeType],
        names: Collection[str],
        libraries: Collection[str],
        imported: Collection[str],
        objects: Mapping[int, Any],
    ) -> None:
        """`imported` are the user's modules that a worker imports, and so makes `objects`."""
        self._codes, self._names, self._imported, self._objects = codes, names, imported, objects
        self._libraries = {name.partition(".")[0] for name in libraries} & sys.modules.keys()
        self._reads_text = bool(objects or self._libraries - sys.stdlib_module_names)
        self._at = functools.lru_cache(_POSITIONS_KEPT)(self._find)

    def now(self) -> Changes:
        return self._at(script_text.position() if self._reads_text else None)

    def _find(self, _position: object) -> Changes:
        made = settings.made_in(self._steps(()), self._libraries)
        if not self._objects:
            return Changes(made, set())
        return Changes(made, unsent.changed_in(self._steps(self._imported), self._objects))

    def _steps(self, skipped_modules: Collection[str]) -> Iterator[Step]:
        """With those of the functions that it calls, unless a worker runs them for this call."""
        waiting, seen = script_text.texts_run(skipped_modules), set()
        passed = {*self._names, *(name for text in waiting for name in _passed_on(text))}
        while waiting:
            text = waiting.pop()
            for node in nodes_run(text):
                yield node, text.scope
                if isinstance(node, ast.Call) and node not in seen:
                    seen.add(node)
                    code, inner = called_text(node, text.scope) or (None, None)
                    # A class travels whole, so a method is the call's only if something names it.
                    if code and inner and not (code in self._codes and code.co_name in passed):
                        waiting.append(inner)


def _passed_on(text: Text) -> Iterator[str]:
    """The names that it uses without calling them, as that of a function that it submits."""
    nodes = list(nodes_run(text))
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    for node in nodes:
        if isinstance(node, ast.Name | ast.Attribute) and node not in called:
            yield node.id if isinstance(node, ast.Name) else node.attr
