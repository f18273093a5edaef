import json

import pytest

from mwpy.cli.main import main
from tests.support.processes import REPOSITORY


@pytest.fixture(autouse=True)
def _let_commands_import_the_app(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(REPOSITORY))


@pytest.fixture
def status(capsys):
    """Runs `mwpy status run`, and returns its object, or with `text` its view."""

    def run(text=False):
        capsys.readouterr()
        assert main(["status", "run", *([] if text else ["--json"])]) == 0
        printed = capsys.readouterr().out
        return printed if text else json.loads(printed)

    return run
