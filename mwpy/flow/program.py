"""An external program in a scratch folder, with files staged in and out."""

import contextlib
import dataclasses
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import IO, Any

from mwpy.common import posix
from mwpy.flow.worker import Evicted

MAX_STREAM_BYTES = 16 * 2**20
MAX_FILES_BYTES = 400 * 2**20


def checked_name(name: str) -> str:
    """A file's name within a folder."""
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or not path.parts or "\0" in name:
        raise ValueError(f"{name!r} is not a name within the program's folder")
    return str(path)


def read_inputs(
    inputs: Collection[str | os.PathLike[str]] | Mapping[str, Any],
) -> tuple[dict[str, Any], list[str]]:
    """Return the content under each name, and the names of the files that are executable."""
    if not isinstance(inputs, Mapping):
        paths = map(Path, [inputs] if isinstance(inputs, str | os.PathLike) else inputs)
        pairs = [(Path(os.path.abspath(path)).name, path) for path in paths]
        if len(inputs := dict(pairs)) < len(pairs):
            raise ValueError("two inputs have the same name; give a mapping from names to paths")
    files, executable, total = {}, [], 0
    for name, source in inputs.items():
        if not isinstance(source, os.PathLike):
            files[checked_name(str(name))] = source
            continue
        top = Path(source)
        for file in sorted(filter(Path.is_file, top.rglob("*"))) if top.is_dir() else [top]:
            inner = checked_name(str(name / file.relative_to(top)))
            total = _count(total, file, "inputs")
            files[inner] = file.read_bytes()
            executable += [inner] if file.stat().st_mode & 0o100 else []
    return files, executable


@dataclasses.dataclass(frozen=True)
class ProgramResult:
    returncode: int
    """Negative if a signal ended the program."""
    stdout: str
    stderr: str
    """Each stream's last 16 MiB."""
    files: dict[str, bytes] = dataclasses.field(repr=False)
    """The declared outputs, by name."""
    seconds: float

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the files into a folder. A name that would lead out of it is refused."""
        home = Path(folder).resolve()
        places = {name: (home / checked_name(name)).resolve() for name in self.files}
        for name, place in places.items():
            if not place.is_relative_to(home):
                raise ValueError(f"{name!r} would lead out of {home}, through a link")
        for name, place in places.items():
            place.parent.mkdir(parents=True, exist_ok=True)
            place.write_bytes(self.files[name])


class Program:
    """A command with its declared outputs. `Executor.run` uses it, and so can an app's worker."""

    def __init__(
        self,
        command: Sequence[object],
        *,
        outputs: Collection[str] = (),
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> None:
        if isinstance(command, str | bytes) or not command:
            raise ValueError(f"a command is a list of words, and no shell reads it: {command!r}")
        self.command = [str(word) for word in command]
        names = [outputs] if isinstance(outputs, str) else outputs
        self.outputs = [checked_name(str(name)) for name in names]
        self.env = {name: str(value) for name, value in (env or {}).items()}
        self.timeout = timeout

    def run(
        self,
        files: Mapping[str, str | bytes] | None = None,
        executable: Collection[str] = (),
        stdin: str | bytes = b"",
    ) -> ProgramResult:
        """Run it here, in a new folder with these files. Past the time-out, raise TimeoutError.

        The program's whole process group is killed when it ends, or when this process does.
        """
        with tempfile.TemporaryDirectory(prefix="mwpy-", ignore_cleanup_errors=True) as scratch:
            folder = Path(scratch, "work").resolve()
            folder.mkdir()
            for name, content in (files or {}).items():
                file = folder / checked_name(name)
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(_as_bytes(content))
                file.chmod(0o700 if name in executable else 0o600)
            Path(scratch, "in").write_bytes(_as_bytes(stdin))
            with (
                open(Path(scratch, "in"), "rb") as source,
                open(Path(scratch, "out"), "w+b") as output,
                open(Path(scratch, "err"), "w+b") as errors,
            ):
                started = time.monotonic()
                code = self._execute(folder, stdin=source, stdout=output, stderr=errors)
                seconds = time.monotonic() - started
                stdout, stderr = _end_of(output), _end_of(errors)
            if code is None:
                late = TimeoutError(f"{self.command[0]} took over {self.timeout:g} s")
                late.add_note(stderr[-2000:])
                raise late
            return ProgramResult(code, stdout, stderr, self._collect(folder, code), seconds)

    def _execute(self, folder: Path, **streams: Any) -> int | None:
        warnings: list[None] = []
        variables = os.environ | {"PWD": str(folder)} | self.env
        with posix.signal_handled(signal.SIGTERM, lambda: warnings.append(None)):
            with posix.process_group() as group:
                try:
                    child = subprocess.Popen(
                        self.command, cwd=folder, env=variables, **streams, **group
                    )
                except FileNotFoundError:
                    raise FileNotFoundError(
                        f"the worker has no program {self.command[0]}; "
                        "name it among the inputs, and run it as ./NAME"
                    ) from None
                with contextlib.suppress(subprocess.TimeoutExpired):
                    child.wait(self.timeout)
                code = child.returncode
            child.kill()  # It may have left the group.
            child.wait()
        if warnings:  # Slurm signals every process of a job, and this one may have ended early.
            raise Evicted
        return code

    def _collect(self, folder: Path, code: int) -> dict[str, bytes]:
        files, total = {}, 0
        for pattern in self.outputs:
            literal = folder / pattern
            found = [literal] if literal.exists() else sorted(folder.glob(pattern))
            if not found and code == 0 and not set(pattern) & set("*?["):
                raise FileNotFoundError(f"{self.command[0]} did not write {pattern}")
            for top in found:
                for file in sorted(top.rglob("*")) if top.is_dir() else [top]:
                    name = str(file.relative_to(folder))
                    if not file.resolve().is_relative_to(folder):
                        raise ValueError(f"the output {name} is a link out of its folder")
                    if file.is_file():
                        total = _count(total, file, "outputs")
                        files[name] = file.read_bytes()
        return files


def _count(total: int, file: Path, what: str) -> int:
    total += file.stat().st_size
    if total > MAX_FILES_BYTES:
        raise ValueError(f"a program's {what} are over 400 MiB, the limit, at {file.name}")
    return total


def _as_bytes(content: object) -> bytes:
    if not isinstance(content, str | bytes):
        raise TypeError(f"a program's input is text or bytes, not {type(content).__name__}")
    return content.encode() if isinstance(content, str) else content


def _end_of(stream: IO[bytes]) -> str:
    stream.seek(max(stream.seek(0, os.SEEK_END) - MAX_STREAM_BYTES, 0))
    return stream.read().decode(errors="replace")
