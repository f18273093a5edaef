"""Which functions and statements differ between two versions of an app's source files.

Comments, docstrings, layout, and the order of definitions and imports are no change. Nor is the
code that only starts the run, under `if __name__ == "__main__":`.
"""

import ast
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from mwpy.shipping.sources import is_main_guard, module_of

_STARTING_CALLS = {"run", "resume", "solve"}
_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


class _File(NamedTuple):
    parts: dict[str, list[ast.AST]]  # By name, as `Class.method`.
    orders: dict[str, list[str]]  # By scope: the parts whose order matters.
    mentioned: Counter[str]
    tree: ast.Module


def changed_names(
    old: Mapping[str, bytes], new: Mapping[str, bytes], may_gain_fields: Collection[str] = ()
) -> dict[str, list[str]]:
    """By the key of each old file that differs. The list is empty if no part can be named.

    The classes in `may_gain_fields` may gain a field that has a default.
    """
    edited = [key for key in old if new.get(key) != old[key]]
    files = {key: _parse(content) for key, content in new.items() if edited}
    parsed = [file for file in files.values() if file is not None]
    modules = {module_of(key).partition(".")[0] for key in new}
    found: dict[str, list[str]] = {}
    for key in edited:
        before, after = _parse(old[key]), files.get(key)
        if before is None or after is None:
            found[key] = []
            continue
        names = [
            name
            for name in _differences(before, after)
            if not _only_starts_the_run(name, before, after, parsed)
            and not _is_idle_import(name, before, after, modules)
            and not _is_new_field(name, before, after, parsed, may_gain_fields)
        ]
        if names:
            found[key] = names
    return found


def _parse(content: bytes) -> _File | None:
    try:
        tree = ast.parse(content)
    except (SyntaxError, ValueError, RecursionError):
        return None
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant):
            node.kind = None
        elif isinstance(node, ast.Module | _Definition):
            node.body = [each for each in node.body if not _does_nothing(each)]
    body = [each for each in tree.body if not is_main_guard(each)]
    file = _File(defaultdict(list), {}, _mentioned(body), tree)
    _divide(body, "", file)
    for guard in filter(is_main_guard, tree.body):
        for name, statement in _settings(guard):
            if file.mentioned[name]:
                file.parts[f"{name}, as the script sets it"].append(statement)
    return file._replace(parts=dict(file.parts))


def _does_nothing(statement: ast.stmt) -> bool:
    is_text = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return is_text or isinstance(statement, ast.Pass)


def _mentioned(statements: Iterable[ast.AST]) -> Counter[str]:
    names: Counter[str] = Counter()
    for node in (node for statement in statements for node in ast.walk(statement)):
        match node:
            case ast.Name(name) | ast.Attribute(_, name) | ast.Constant(str(name)):
                names[name] += 1
            case ast.alias(name):
                names[f"import {name}"] += 1
    return names


def _settings(guard: ast.stmt) -> Iterator[tuple[str, ast.stmt]]:
    """The variables and attributes that it sets, but for the outcome of a run."""
    for node in ast.walk(guard):
        if isinstance(node, ast.Assign) and _STARTING_CALLS.isdisjoint(_mentioned([node.value])):
            yield from ((name, node) for name in list(_mentioned(node.targets)))


def _divide(body: list[ast.stmt], scope: str, file: _File) -> None:
    order = file.orders.setdefault(scope, [])
    for statement in body:
        match statement:
            case ast.ClassDef(name, bases, keywords, members, decorators):
                file.parts[scope + name] += [*bases, *keywords, *decorators]
                _divide(members, f"{scope}{name}.", file)
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name):
                file.parts[scope + name].append(statement)
                order += [scope + name] if statement.decorator_list and not scope else []
            case ast.Import(aliases):
                for alias in aliases:
                    file.parts[scope + (alias.asname or alias.name)].append(ast.Import([alias]))
            case ast.ImportFrom(module, aliases, level):
                for alias in aliases:
                    part = ast.ImportFrom(module, [alias], level)
                    file.parts[scope + (alias.asname or alias.name)].append(part)
            case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
                file.parts[scope + name].append(statement)
                order.append(scope + name)
            case _:
                file.parts[name := f"{scope}(other statements)"].append(statement)
                order.append(name)


def _differences(before: _File, after: _File) -> Iterator[str]:
    def text(file: _File, name: str) -> list[str] | None:
        return list(map(ast.dump, file.parts[name])) if name in file.parts else None

    same = set()
    for name in before.parts | after.parts:
        owner = name.rpartition(".")[0]
        if text(before, name) == text(after, name):
            same.add(name)
        elif owner + "." not in before.orders.keys() ^ after.orders.keys():  # Its class is named.
            yield name
    for scope in before.orders.keys() & after.orders.keys():
        orders = ([name for name in each.orders[scope] if name in same] for each in (before, after))
        if next(orders) != next(orders):
            yield f"{scope}(the order of statements)"


def _only_starts_the_run(name: str, before: _File, after: _File, files: list[_File]) -> bool:
    """Whether it is a function such as `main`, which nothing but the guard calls."""
    parts = [*before.parts.get(name, ()), *after.parts.get(name, ())]
    guards = [each for file in (before, after) for each in file.tree.body if is_main_guard(each)]
    return (
        bool(parts and _mentioned(guards)[name])
        and all(isinstance(each, ast.FunctionDef) and not each.decorator_list for each in parts)
        and not any(file.mentioned[name] or file.mentioned[f"import {name}"] for file in files)
        and _assignments(before.parts.get(name, ())) == _assignments(after.parts.get(name, ()))
    )


def _assignments(parts: Iterable[ast.AST]) -> list[str]:
    """The statements of functions that may set something which the app reads."""
    nodes = [node for part in parts for node in ast.walk(part)]
    declared = {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
    return [
        ast.dump(node)
        for node in nodes
        if isinstance(node, ast.Assign)
        and any(not isinstance(each, ast.Name) or each.id in declared for each in node.targets)
    ]


def _is_idle_import(name: str, before: _File, after: _File, users_modules: set[str]) -> bool:
    """Whether it is an import of a library that comes or goes, and hides no name in use."""
    if (name in before.parts) == (name in after.parts):
        return False
    having, lacking = (before, after) if name in before.parts else (after, before)
    match having.parts[name]:
        case [ast.Import([ast.alias(module)])] | [ast.ImportFrom(str(module), _, 0)]:
            is_library = module.partition(".")[0] not in {"__future__", *users_modules}
            return is_library and name != "*" and not lacking.mentioned[name]
    return False


def _is_new_field(
    name: str, before: _File, after: _File, files: list[_File], classes: Collection[str]
) -> bool:
    owner, _, field = name.rpartition(".")
    if name in before.parts or owner not in classes or field == "duplicable":
        return False
    match after.parts.get(name):
        case [ast.AnnAssign(annotation=annotation, value=value)] if value is not None:
            if "ClassVar" in ast.dump(annotation):
                return False
        case _:
            return False
    later = after.orders[owner + "."][after.orders[owner + "."].index(name) + 1 :]
    if not any(each in before.parts and _is_positional(after.parts[each]) for each in later):
        return True
    # In the middle, it takes an argument that was meant for a later field.
    earlier = after.orders[owner + "."][: -len(later) - 1]
    place = sum(_is_positional(after.parts[each]) for each in earlier)
    return not _is_positional(after.parts[name]) or not any(
        len(call.args) > place or any(isinstance(each, ast.Starred) for each in call.args)
        for file in files
        for call in ast.walk(file.tree)
        if isinstance(call, ast.Call) and _mentioned([call.func])[owner.rpartition(".")[2]]
    )


def _is_positional(part: list[ast.AST]) -> bool:
    return isinstance(part[0], ast.AnnAssign) and not _mentioned(part)["result_field"]
