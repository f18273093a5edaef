"""What the script has run so far, outside of its calls, as far as its text tells."""

import ast
import sys
from collections.abc import Collection, Iterator, Mapping
from types import CodeType
from typing import Any

from mwpy.flow import ownership
from mwpy.flow.script_text import (
    Text,
    called_text,
    module_texts,
    nodes_run,
    running_frames,
    script_texts,
)

Step = tuple[ast.AST, Mapping[str, Any]]
"""A node, and what its names stand for."""


def position() -> list[tuple[CodeType, int]]:
    """`steps` gives the same for as long as this does."""
    return [(frame.f_code, frame.f_lineno) for frame in running_frames()]


def extent() -> tuple[int, int]:
    """It changes with each import and each cell of a notebook, as the `whole` steps may."""
    return len(sys.modules), len(vars(sys.modules["__main__"]))


def steps(
    calls_codes: Collection[CodeType], calls_names: Collection[str], *, whole: bool = False
) -> Iterator[Step]:
    """With those of the functions that it calls, unless a worker runs them too for this call.

    With `whole`, those that it has yet to run come too, and those of its imports.
    """
    waiting = [Text(*text[:2]) if whole else text for text in script_texts()]
    if whole:
        modules = list(sys.modules.items())
        waiting += module_texts(
            [
                vars(each)
                for name, each in modules
                if ownership.is_users(name) and hasattr(each, "__dict__")
            ]
        )
    seen: set[Any] = set()
    passed = {*calls_names, *(name for text in waiting for name in _passed_on(text))}
    while waiting:
        text = waiting.pop()
        for node in nodes_run(text):
            yield node, text.scope
            if isinstance(node, ast.Call) and node not in seen:
                seen.add(node)
                code, inner = called_text(node, text.scope) or (None, None)
                # A class travels whole, so a method is the call's only if something names it.
                if code and inner and not (code in calls_codes and code.co_name in passed):
                    waiting.append(inner)


def _passed_on(text: Text) -> Iterator[str]:
    """The names that it uses without calling them, as that of a function that it submits."""
    nodes = list(nodes_run(text))
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    for node in nodes:
        if isinstance(node, ast.Name | ast.Attribute) and node not in called:
            yield node.id if isinstance(node, ast.Name) else node.attr
