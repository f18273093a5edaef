"""The names that a piece of compiled code uses, with those of the code inside it."""

import dis
import functools
from dataclasses import dataclass, field
from types import CodeType

_ATTRIBUTE = "LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR", "DELETE_ATTR"
_GLOBAL = "LOAD_GLOBAL", "STORE_GLOBAL", "DELETE_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"
_VARIABLE = "LOAD_GLOBAL", "LOAD_NAME", "LOAD_FAST", "LOAD_DEREF", "LOAD_FROM", "STORE_FAST_LOAD"
_STORE = "STORE_FAST", "STORE_NAME", "STORE_GLOBAL", "STORE_DEREF"


@dataclass
class Names:
    every: set[str] = field(default_factory=set)  # Of variables outside it, and of attributes.
    globals: set[str] = field(default_factory=set)
    chains: set[tuple[str, ...]] = field(default_factory=set)  # As ("np", "random", "rand").
    imports: set[str] = field(default_factory=set)  # A relative one starts with its dots.
    aliases: dict[str, str] = field(default_factory=dict)  # What its imports bind each name to.
    strings: set[str] = field(default_factory=set)


@functools.lru_cache(2**14)
def names_in(code: CodeType) -> Names:
    names = Names(every=set(code.co_names))
    instructions = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
    chain: list[str] = []
    for instruction in instructions:
        operation, argument = instruction.opname, instruction.argval
        if operation in _GLOBAL:
            names.globals.add(argument)
        if chain and operation in _ATTRIBUTE:
            chain.append(argument)
            continue
        names.chains.update([tuple(chain)] if chain else ())
        chain = []
        if operation.startswith(_VARIABLE):
            *others, last = argument if isinstance(argument, tuple) else [argument]
            names.chains.update((name,) for name in others)
            chain = [last]
    _add_imports(names, instructions)
    constants = list(code.co_consts)
    for constant in constants:  # It grows.
        if isinstance(constant, tuple | frozenset):
            constants += constant
        elif isinstance(constant, str):
            names.strings.add(constant)
        elif isinstance(constant, CodeType):
            for name, found in vars(names_in(constant)).items():
                getattr(names, name).update(found)
    return names


def _add_imports(names: Names, instructions: list[dis.Instruction]) -> None:
    module = bound = ""
    for at, instruction in enumerate(instructions):
        if instruction.opname == "IMPORT_NAME":
            module = "." * instructions[at - 2].argval + instruction.argval
            names.imports.add(module)
            bound = module.partition(".")[0]
        elif instruction.opname == "IMPORT_FROM":
            is_alias = module.endswith(f".{instruction.argval}")  # As in `import a.b as c`.
            joined = module + "." * (not module.endswith(".")) + instruction.argval
            names.imports.add(joined)
            bound = module if is_alias else joined
        elif bound and instruction.opname.startswith(_STORE):
            target = instruction.argval
            names.aliases[target[0] if isinstance(target, tuple) else target] = bound
            bound = ""
