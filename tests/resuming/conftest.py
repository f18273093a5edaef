import pytest

from tests.resuming.project import Project


@pytest.fixture
def project(shell):
    return Project(shell)
