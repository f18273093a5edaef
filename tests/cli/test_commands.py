import json
import stat
from pathlib import Path

import pytest

from mwpy.cli.main import main
from mwpy.common.units import parse_size
from tests.support.processes import REPOSITORY
from tests.support.scripted import SCRIPTED

ECHO = '''
import math
import mwpy
from tests.support.scripted import Scripted

class Echo(Scripted):
    """Repeats its arguments."""

    def add_arguments(self, parser):
        parser.add_argument("--task-tries", help="the app's own")

    def get_userinfo(self, argv):
        if "refuse" in argv:
            raise mwpy.UsageError("line 3 of the file is wrong")
        self.argv, self.actions = argv, []

    def result(self):
        return self.argv

class Odd(Echo):
    def result(self):
        import numpy as np
        return {"bound": -math.inf, (1, 2): np.array([math.nan, 1]), 3: {10, 9}, "n": np.int8(4)}
'''
INLINE = "--transport", "inline", "--no-progress"


@pytest.fixture(autouse=True)
def _echo_app(_work_in_a_scratch_folder):
    Path("echo.py").write_text(ECHO)


@pytest.mark.parametrize(
    ("words", "argv"),
    [
        ("a --workers 1 --size 3 b", "a --size 3 b"),
        ("--workers=1 --work 2 --time 5", "--work 2 --time 5"),
        ("-- --workers x --json", "--workers x --json"),
        ("file -- prog --workers 3", "file -- prog --workers 3"),
        ("--task-tries many -5", "--task-tries many -5"),
    ],
)
def test_what_mwpy_does_not_know_goes_to_the_app(capsys, words, argv):
    assert main(["run", *INLINE, "echo.py:Echo", *words.split()]) == 0
    assert capsys.readouterr().out == f"result: {json.dumps(argv.split())}\n"


def test_help_shows_both_sets_of_options(capsys):
    with pytest.raises(SystemExit) as exit_:
        main(["run", "echo.py:Echo", "--help"])
    shown = capsys.readouterr().out
    assert exit_.value.code == 0
    assert all(text in shown for text in ("Repeats its arguments", "the app's own", "--workers N"))
    assert not Path("mwpy-runs").exists()


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("run nothing", "footballpool"),
        ("run absent.py:Echo", "there is no file"),
        ("run no.such.module:Echo", "there is no module"),
        ("run echo.py:Absent", "defines no Absent"),
        ("run echo.py:math", "must be a subclass of mwpy.Master"),
        ("run echo.py:Echo refuse --run-dir run", "line 3 of the file is wrong"),
        ("run echo.py:Echo --workers -1", "workers must be"),
        ("run echo.py:Echo --time-limit nan", "time limit"),
        ("run echo.py:Echo --memory-limit lots", "not a size"),
        ("run echo.py:Echo --memory-limit 500", "give a unit"),
        ("run echo.py:Echo --listen host:port", "not HOST:PORT"),
        ("run echo.py:Echo --run-dir echo.py", "cannot use"),
        ("resume run", "not a run directory"),
        ("stop .", "not a run directory"),
        ("worker run/connect.json", "cannot read"),
        ("worker echo.py", "damaged"),
    ],
)
def test_bad_usage_gets_one_message_and_code_2(capsys, words, complaint):
    assert main(words.split()) == 2
    printed = capsys.readouterr()
    assert complaint in printed.err
    assert (printed.out, printed.err.count("\n")) == ("", 1)
    assert not Path("run").exists()


def test_a_newer_format_is_refused_untouched(capsys):
    main(["run", "echo.py:Echo", "--run-dir", "run", *INLINE])
    description = json.loads(Path("run/run.json").read_text())
    Path("run/run.json").write_text(json.dumps(description | {"format": 99}))
    assert main(["resume", "run"]) == 2
    assert "format 99" in capsys.readouterr().err


def test_json_is_alone_on_standard_output(shell):
    master = shell.run(SCRIPTED, "print", "--workers", 1)
    outcome = master.outcome()
    assert outcome["result"]["all_once"]
    for text in ("a worker's print", "a hook's print", "a hook's C output"):
        assert text in master.stderr
    for secret in ("connect.json", "transport.json"):
        assert stat.S_IMODE((shell.run_dir / secret).stat().st_mode) == 0o600
    assert shell.resume().outcome() == outcome


def test_json_is_strict(shell):
    master = shell.run(f"{shell.folder}/echo.py:Odd", *INLINE, cwd=REPOSITORY)
    assert master.outcome()["result"] == {"bound": None, "[1, 2]": [None, 1], "3": [9, 10], "n": 4}


@pytest.mark.parametrize("text", ["1536M", "1.5g", " 1.5 GiB", "1572864kB", 1610612736])
def test_sizes_as_people_type_them(text):
    assert parse_size(text) == 3 * 2**29
