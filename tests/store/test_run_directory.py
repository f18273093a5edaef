import pytest

from mwpy.errors import UsageError
from mwpy.store.run_directory import RunDirectory


def create(directory):
    try:
        directory.create({}).close()
    finally:
        directory.release()


def test_a_crash_before_a_run_is_described_does_not_block_its_directory(monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(RunDirectory, "describe", lambda *_: 1 / 0)
        create(RunDirectory("run"))
    directory = RunDirectory("run")
    create(directory)
    directory.description_file.unlink()
    with pytest.raises(UsageError, match="already holds a run"):
        create(directory)
