"""`mwpy new`."""

import keyword
import re
import shlex
import string
import sys
from importlib.metadata import packages_distributions
from pathlib import Path

from mwpy.cli.parser import command_parser
from mwpy.errors import UsageError, os_error_as

_TEMPLATES = Path(__file__).with_name("templates")
_TEMPLATES_OWN = {"Span", "Sieve", "SPAN", "ValueError"}


def new_command(words: list[str]) -> int:
    parser = command_parser(
        "new", "Write a working solver and its test into a new folder, for you to edit."
    )
    parser.add_argument("folder", type=Path, metavar="NAME", help="the folder, such as my_solver")
    parser.add_argument(
        "--search",
        action="store_true",
        help="a branch-and-bound Problem of five methods, in place of the ten hooks",
    )
    given = parser.parse_args(words)
    names = _names(given.folder.resolve().name)
    template = "search" if given.search else "hooks"
    files = {
        given.folder / f"{names['name']}.py": f"{template}.txt",
        given.folder / f"test_{names['name']}.py": f"{template}_test.txt",
    }
    for file in files:
        if file.exists():
            raise UsageError(f"{file} exists already; choose another name")
    with os_error_as(UsageError, f"cannot write in {given.folder}"):
        given.folder.mkdir(parents=True, exist_ok=True)
        for file, source in files.items():
            text = (_TEMPLATES / source).read_text(encoding="utf-8")
            file.write_text(string.Template(text).substitute(names), encoding="utf-8")
    print(f"Wrote {' and '.join(map(str, files))}. Try them:")
    print(f"  cd {shlex.quote(str(given.folder))}")
    print(f"  mwpy run {names['name']}.py:{names['Class']} {14 if given.search else 1000000}")
    print("  pytest")
    return 0


def _names(folder_name: str) -> dict[str, str]:
    name = re.sub(r"[-. ]+", "_", folder_name)
    if not re.fullmatch(r"[A-Za-z]\w{0,99}", name, re.ASCII) or keyword.iskeyword(name):
        raise UsageError(f"{folder_name!r} cannot name a Python module; try one like my_solver")
    if name in {*sys.stdlib_module_names, *packages_distributions(), "mwpy"}:
        raise UsageError(f"Python has a module {name} already; try my_{name}")
    class_name = "".join(word[:1].upper() + word[1:] for word in name.split("_"))
    if class_name in _TEMPLATES_OWN or keyword.iskeyword(class_name):
        class_name += "Solver"
    return {"name": name, "Class": class_name}
