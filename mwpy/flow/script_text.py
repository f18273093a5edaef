"""The script's statements that have run, and what their names stand for."""

import ast
import contextlib
import functools
import inspect
import linecache
import sys
import threading
import warnings
from collections import ChainMap
from collections.abc import Collection, Iterator, Mapping
from types import CodeType, FrameType, FunctionType, MethodType
from typing import Any, NamedTuple

from mwpy.flow import ownership
from mwpy.flow.watch import ABSENT

_DEFINITIONS = ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda
_LOOPS = ast.For, ast.While, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp
_is_users = functools.lru_cache(2**14)(ownership.is_users)


class Text(NamedTuple):
    """A module, a notebook's cell or a function, and what its names stand for."""

    tree: ast.AST
    scope: Mapping[str, Any]
    last_line: int = sys.maxsize  # That has run.


Step = tuple[ast.AST, Mapping[str, Any]]
"""A node, and what its names stand for."""


def position() -> object:
    """`texts_run` gives the same while this does. Each cell of a notebook adds a variable."""
    places = [(id(frame.f_code), frame.f_lasti) for frame in _running_frames()]
    return len(sys.modules), len(vars(sys.modules["__main__"])), *places


def texts_run(skipped_modules: Collection[str]) -> list[Text]:
    """The functions that are running, the user's modules, and a notebook's earlier cells."""
    frames, main = _running_frames(), vars(sys.modules["__main__"])
    texts = [
        Text(tree, ChainMap(dict(frame.f_locals), frame.f_globals), frame.f_lineno)
        for frame in frames
        if (tree := tree_of(frame.f_code))
    ]
    unfinished = {id(frame.f_globals) for frame in frames if frame.f_code.co_name == "<module>"}
    for name, module in list(sys.modules.items()):
        if name not in skipped_modules and _is_users(name):
            scope = getattr(module, "__dict__", {})
            if id(scope) not in unfinished and isinstance(file := scope.get("__file__"), str):
                texts.append(Text(_tree_of_file(file), scope))
    if "get_ipython" in main:
        texts += [Text(_parsed(cell), main) for cell in main.get("In", [])[:-1]]
    return texts


def _running_frames() -> list[FrameType]:
    """Of the user's code, in this thread and in the main one."""
    frames, main = [], threading.main_thread().ident
    starts: list[FrameType | None] = [sys._getframe()]
    if main is not None and main != threading.get_ident():
        starts.append(sys._current_frames().get(main))
    for frame in starts:
        while frame is not None:
            if _is_users(str(frame.f_globals.get("__name__", "__main__"))):
                frames.append(frame)
            frame = frame.f_back
    return frames


def tree_of(code: CodeType) -> ast.AST | None:
    tree = _tree_of_file(code.co_filename)
    if code.co_name == "<module>":
        return tree
    return _definitions(tree).get((code.co_name, code.co_firstlineno))


def nodes_run(text: Text) -> Iterator[ast.AST]:
    """Those that may have run, but not those within the functions that it defines."""
    waiting = [(node, text.last_line) for node in ast.iter_child_nodes(text.tree)]
    while waiting:
        node, last = waiting.pop()
        if isinstance(node, ast.stmt) and node.lineno > last:
            continue
        if not isinstance(node, _DEFINITIONS):
            yield node
            last = sys.maxsize if isinstance(node, _LOOPS) else last
            waiting += [(child, last) for child in ast.iter_child_nodes(node)]


def value_of(node: ast.AST, scope: Mapping[str, Any]) -> Any:
    """What a name with attributes and constant keys stands for, or `ABSENT`. It runs no code."""
    if isinstance(node, ast.Name):
        return scope.get(node.id, ABSENT)
    if not isinstance(node, ast.Attribute | ast.Subscript):
        return ABSENT
    holder = value_of(node.value, scope)
    if holder is ABSENT:
        return ABSENT
    if isinstance(node, ast.Attribute):
        found = inspect.getattr_static(holder, node.attr, ABSENT)
        is_method = type(found) is FunctionType and found is inspect.getattr_static(
            type(holder), node.attr, None
        )
        if type(found) in (staticmethod, classmethod):
            return (
                MethodType(found.__func__, holder) if type(found) is classmethod else found.__func__
            )
        return MethodType(found, holder) if is_method else found
    if type(holder) in (dict, list, tuple) and isinstance(node.slice, ast.Constant):
        with contextlib.suppress(LookupError, TypeError):
            return holder[node.slice.value]
    return ABSENT


def called_text(call: ast.Call, scope: Mapping[str, Any]) -> tuple[CodeType, Text] | None:
    """If it calls a function of the user's: that, with the arguments that can be told."""
    function, values = value_of(call.func, scope), [value_of(each, scope) for each in call.args]
    if issubclass(type(function), type):
        function, values = inspect.getattr_static(function, "__init__"), [ABSENT, *values]
    elif type(function) is MethodType:
        values.insert(0, function.__self__)
        function = function.__func__
    if type(function) is FunctionType:
        function = inspect.unwrap(function)
    if not ownership.is_users_function(function) or not (tree := tree_of(function.__code__)):
        return None
    code = function.__code__
    own = dict.fromkeys([*code.co_varnames, *code.co_cellvars], ABSENT)
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # It is not yet set.
            own[name] = cell.cell_contents
    own |= zip(code.co_varnames[: code.co_argcount], values, strict=False)
    own |= {each.arg: value_of(each.value, scope) for each in call.keywords if each.arg}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            own |= _imported_by(node)
    return code, Text(tree, ChainMap(own, function.__globals__))


def _imported_by(node: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, Any]]:
    for each in node.names:
        if isinstance(node, ast.ImportFrom):
            fields = getattr(sys.modules.get(node.module or ""), "__dict__", {})
            yield each.asname or each.name, fields.get(each.name, ABSENT)
        else:
            name = each.name if each.asname else each.name.partition(".")[0]
            yield each.asname or name, sys.modules.get(name, ABSENT)


def _tree_of_file(file: str) -> ast.AST:
    return _parsed("".join(linecache.getlines(file)))


@functools.lru_cache(1024)
def _parsed(text: str) -> ast.AST:
    with warnings.catch_warnings(action="ignore"), contextlib.suppress(SyntaxError, ValueError):
        return ast.parse(text)
    return ast.Module([], [])


@functools.lru_cache(256)
def _definitions(tree: ast.AST) -> dict[tuple[str, int], ast.AST]:
    """By their code's name and first line."""
    found: dict[tuple[str, int], ast.AST] = {}
    for node in ast.walk(tree):
        if isinstance(node, _DEFINITIONS):
            first = min(each.lineno for each in [node, *getattr(node, "decorator_list", ())])
            found[getattr(node, "name", "<lambda>"), first] = node
    return found
