"""What every row runs: the command, with the templates and the files that go with it."""

import argparse
import contextlib
import hashlib
import os
import re
import shutil
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from mwpy.flow import MpiProgram, Program, read_inputs
from mwpy.flow.program import MAX_FILES_BYTES
from mwpy_apps.sweep import table
from mwpy_apps.sweep.languages import Text
from mwpy_apps.sweep.placeholders import Complaint, Placeholders, fill

_ABSOLUTE_PATH = re.compile(r"""(>\s*["']?)?(?<![\w.}/:])(/[^\s'"=;,|&<>(){}]+)""")
_SYSTEM = "/bin/", "/sbin/", "/usr/bin/", "/usr/sbin/", "/usr/lib", "/etc/", "/proc/", "/sys/"
_OUTPUT = re.compile(r"(?i)(?<![a-z])(out|output|log|results?)(?![a-z])")
_SCRIPT = re.compile(r"(?i).*\.((ba|z|c)?sh|py|r|pl|rb|jl|m|js|lua|tcl|awk|sed|jar|exe)")
_LARGE_BYTES, _NEAR = 2**28, 512


def texts_of(
    command: Sequence[str], templates: Mapping[str, str], outputs: Sequence[str]
) -> list[Text]:
    words = [Text(word, after=command[:at]) for at, word in enumerate(command)]
    before = {os.path.normpath(word): command[:at] for at, word in enumerate(command)}
    files = [Text(content, name, before.get(name, ())) for name, content in templates.items()]
    return [*words, *files, *map(Text, outputs)]


class Job:
    """The command and its files as they are now. `settle` makes `packed` for a table's columns."""

    packed: dict[str, Any]  # The workers' init data.

    def __init__(
        self, given: argparse.Namespace, command: list[str], is_written: Callable[[Path], bool]
    ) -> None:
        """A word of the command that names a file here is an input too, unless it is an output."""
        self._given, self._command, self._is_written = given, command, is_written
        self._digests: dict[object, str] = {}
        paths = [Path(each) for each in given.template]
        self._templates = {_name_there(path): table.read_text(path) for path in paths}
        named = [Path(word) for word in command if os.path.isfile(word) and _is_local(Path(word))]
        read = [figure.source for figure in given.column]
        written = [*given.output, *(each for each in read if each not in ("stdout", "stderr"))]
        program = Program(command, outputs=written)
        if given.ranks:  # So that a bad command is refused once, and not for each row.
            MpiProgram(command, ranks=given.ranks)
        asked = [*map(Path, given.input), *paths]
        # A file that a trial has left would pass for the result of a row that writes none.
        self._outputs = set(program.outputs) - {*map(_name_there, asked), str(Path(command[0]))}
        self._withheld: set[str] = set()
        self._doubtful = [
            path
            for path in named
            if program.declares(str(path))
            and str(path) not in self._outputs
            and not (_is_program(path) or any(map(path.is_relative_to, asked)))
        ]
        tops = {_name_there(path): path for path in [*map(Path, given.input), *named, *paths]}
        self.named = list(tops.values())
        self.sources: dict[str, Path] = {}  # By its name beside the program.
        self._files: dict[str, Any] = {}
        self._executable: list[str] = []
        for there, top in tops.items():
            self._read(there, top)
        self.texts = texts_of(command, self._templates, [*given.output, *read])
        self.placeholders = Placeholders(self.texts)

    def _read(self, there: str, top: Path) -> None:
        files, executable = read_inputs({there: top})
        may_hold_the_run = top.is_dir() and not self._is_written(top)
        for name, content in files.items():
            path = top / Path(name).relative_to(there)
            if name in self._outputs:
                self._withheld.add(name)
            elif not (may_hold_the_run and self._is_written(path)):
                self.sources[name], self._files[name] = path, content
        self._executable += [name for name in executable if name in self._files]
        if sum(map(len, self._files.values())) > MAX_FILES_BYTES:
            raise ValueError(f"the inputs are over 400 MiB, the limit, at {top}")

    def check_leftovers(self) -> None:
        """For a new run. An output's pattern or folder may cover an input as well."""
        if self._doubtful:
            path = self._doubtful[0]
            raise ValueError(
                f"{path} is here already, and would be kept as an output of every row; "
                f"give --input {path} if the program reads it, or else remove it"
            )
        for name in sorted(self._withheld):
            way = f"give --input {name} if the program reads it"
            print(f"{name} is an output, so the file here is not sent; {way}", file=sys.stderr)

    def keep_sending(self, earlier: Mapping[str, Any]) -> bool:
        """Take over the outputs that an earlier release sent, since the program may read them."""
        names = sorted(self._withheld & earlier["files"].keys())
        for name in names:
            self._files[name] = earlier["files"][name]
            self._executable += [name] * (name in earlier["executable"])
            cause = f"{name} is sent as when the run began"
            print(f"{cause}, and is the output of any row that writes none", file=sys.stderr)
        return bool(names)

    def settle(self, columns: Sequence[str]) -> list[Complaint]:
        forms, complaints = self.placeholders.settle(columns)
        given, rest = self._given, iter(forms)
        self.packed = {
            "names": sorted({name for form in forms for name in form[1::2]}),
            "command": [next(rest) for _ in self._command],
            "templates": {name: next(rest) for name in self._templates},
            "outputs": [next(rest) for _ in given.output],
            "figures": {str(figure): next(rest) for figure in given.column},
            "files": self._files,
            "executable": self._executable,
            "timeout": given.timeout,
        }
        if given.ranks:
            self.packed["mpi"] = {"ranks": given.ranks, "cores": given.cores}
        return complaints

    def differences(self, earlier: Mapping[str, Any], *, with_new: bool) -> list[str]:
        """The files that are not as an earlier job sent them."""
        old, found = earlier["files"], []
        modes = set(earlier["executable"]).symmetric_difference(self._executable)
        for name in sorted(old.keys() | self._files.keys()):
            if name not in self._files:
                found.append(f"the input {name}, which is gone")
            elif name not in old:
                found += [f"the input {self.sources[name]}, which is new"] if with_new else []
            elif old[name] != self._files[name] or name in modes:
                found.append(f"the input {self.sources[name]}")
        return found

    def is_filled_otherwise(self, earlier: Mapping[str, Any]) -> bool:
        """Whether a text that has not changed has other placeholders, as for a new column."""
        now = self.packed
        return any(now[part] != earlier[part] for part in ("command", "outputs")) or any(
            form != earlier["templates"][name]
            for name, form in now["templates"].items()
            if earlier["files"].get(name) == self._files[name]
        )

    def files_in_place(self) -> dict[int, tuple[str, str]]:
        """Those that workers find by themselves, with their digests. The program has the key 0.

        The keys are places in the command, so that they hold when the project moves.
        """
        program = "" if "/" in self._command[0] else shutil.which(self._command[0])
        paths = [program or self._command[0] * os.path.isabs(self._command[0])]
        paths += [path for word in self._command[1:] for path in _read_in(word)]
        places = dict(enumerate(paths))
        # Any word may be the program that env, mpirun or a shell starts.
        for at, word in enumerate(re.findall(r"""[^\s'"`;|&<>()]+""", " ".join(self._command))):
            if at and "/" not in word and word not in self._files:
                places[-at] = shutil.which(word) or ""
        digests = {at: (path, self._digest(path)) for at, path in places.items() if path}
        return {at: each for at, each in digests.items() if each[1]}

    def files_of_a_row(self, values: Sequence[str]) -> dict[str, str]:
        """Those that its values name by absolute paths, alone or in a text, with their digests."""
        by_name = dict(zip(self.packed["names"], values, strict=True))
        forms = [*self.packed["command"], *self.packed["templates"].values()]
        texts = [fill(list(map(_ends, form)), by_name) for form in forms if form[1:]]
        paths = [value for value in values if os.path.isabs(value)]
        paths += [path for text in texts for path in _read_in(text)]
        digests = {path: self.digest_now(path) for path in paths if path}
        return {path: digest for path, digest in digests.items() if digest}

    def digest_now(self, path: str) -> str:
        """Nothing if it is gone."""
        with contextlib.suppress(OSError, ValueError):
            facts = os.stat(path)
            version = path, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns
            if version not in self._digests:  # Many rows may name it.
                self._digests[version] = self._digest(path)
            return self._digests[version]
        return ""

    def _digest(self, name: str) -> str:
        """Nothing for what is installed, or is likely to be written."""
        with contextlib.suppress(OSError):
            path = Path(os.path.realpath(name))
            is_installed = str(path).startswith(_SYSTEM) or path == Path(sys.executable).resolve()
            if path.is_file() and not is_installed and not self._is_written(path):
                facts = path.stat()
                if facts.st_size > _LARGE_BYTES:
                    return f"{facts.st_size} {facts.st_mtime_ns}"
                with open(path, "rb") as file:
                    return hashlib.file_digest(file, "sha256").hexdigest() if facts.st_size else ""
        return ""


def _read_in(text: str) -> list[str]:
    """Its absolute paths, with an empty one for each that looks like an output."""
    is_path = text.startswith("/") and "\n" not in text
    found = [("", text)] if is_path else _ABSOLUTE_PATH.findall(text)
    return ["" if redirects or _looks_written(Path(path)) else path for redirects, path in found]


def _ends(text: str) -> str:
    """Only what is near a placeholder can be in one path with it."""
    return f"{text[:_NEAR]}\n{text[-_NEAR:]}" if len(text) > 2 * _NEAR else text


def _is_program(path: Path) -> bool:
    with contextlib.suppress(OSError):
        if path.is_file():
            # Not by its mode, since on some file systems every file is executable.
            with open(path, "rb") as file:
                starts = b"#!", b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"
                return bool(_SCRIPT.fullmatch(path.name)) or file.read(4).startswith(starts)
    return False


def _looks_written(path: Path) -> bool:
    return bool(_OUTPUT.search(path.name)) and not _is_program(path)


def _is_local(path: Path) -> bool:
    return not path.is_absolute() and ".." not in path.parts


def _name_there(path: Path) -> str:
    return str(path) if _is_local(path) else path.name
