import pytest

from mwpy_apps.integer import highs


@pytest.fixture(autouse=True)
def _no_threads_of_earlier_tests():
    highs.release_threads()
