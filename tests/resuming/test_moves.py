"""A project that is moved or copied with its run directory."""

import os
import shutil
from pathlib import Path

import pytest

from tests.resuming.project import SQUARES, SUM, edit, write

FROM_FILE = """
class FromFile(Sum):
    def get_userinfo(self, argv):
        self.declare_input(argv[0])
        self.output = pathlib.Path("total.txt").absolute()
        super().get_userinfo([pathlib.Path(argv[0]).read_text()])
    def result(self):
        self.output.write_text(str(self.total))
        return self.total
"""


@pytest.fixture(autouse=True)
def _stopped(project):
    write("draft/app.py", SUM + FROM_FILE)
    write("draft/size.txt", "20")
    size = Path("draft/size.txt").absolute()
    project.stop_half_way("app.py:FromFile", size, run="runs/first", cwd="draft")


def test_a_renamed_project_resumes_from_any_folder(project):
    os.renames("draft", "deeper/thesis")
    assert project.result("resume", "deeper/thesis/runs/first", "--workers", 1) == SQUARES
    assert Path("deeper/thesis/total.txt").read_text() == str(SQUARES)


def test_a_copy_leaves_alone_the_project_at_its_old_path(project):
    shutil.copytree("draft", "thesis")
    write("draft/total.txt", "its own")
    edit("draft/app.py", "task.n ** self.power", "-task.n")
    write("draft/size.txt", "7")
    assert project.result("resume", "runs/first", "--workers", 1, cwd="thesis") == SQUARES
    assert Path("draft/total.txt").read_text() == "its own"


def test_the_run_directory_alone_moves_and_still_finds_its_project(project):
    os.renames("draft/runs/first", "scratch/run")
    assert project.result("resume", "scratch/run") == SQUARES


def test_a_run_directory_without_its_project_is_refused(project):
    os.rename("draft/runs/first", "run")
    shutil.rmtree("draft")
    assert "draft is gone" in project.refusal("resume", "run")
