import errno
import os
import shutil
from pathlib import Path

import numpy
import pytest

import mwpy
from mwpy.errors import UsageError
from mwpy.store.run_directory import RunDirectory
from mwpy.version import RUN_FORMAT_VERSION
from tests.support.scripted import Scripted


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


def test_a_disk_with_no_room_for_a_small_file_stops_the_run_cleanly(monkeypatch):
    def full(_descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    mwpy.run(Scripted, ["quick"], workers=0, run_dir="run", time_limit=0.1)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        outcome = mwpy.resume("run")
        assert outcome.status == "stopped"
        assert "No space left" in outcome.error
        with pytest.raises(UsageError, match="No space left"):
            mwpy.resume("run", transport="inline")
    assert mwpy.resume("run", transport="inline").result["all_once"]


@pytest.mark.parametrize("version", range(1, RUN_FORMAT_VERSION + 1))
def test_a_stored_run_of_each_format_resumes(version):
    """Each was stopped with three of its five tasks done. Never write one again."""
    shutil.copytree(Path(__file__).parent / "formats" / str(version), "run")
    Path("go").touch()
    outcome = mwpy.resume("run")
    assert (outcome.result["all_once"], outcome.result["done"]) == (True, 5)
    assert outcome.stats.restarts == 1


def test_any_whole_number_of_workers_can_be_stored():
    mwpy.run(Scripted, ["quick"], workers=numpy.int64(1), transport="inline", run_dir="run")
    assert RunDirectory("run").description()["options"]["workers"] == 1
