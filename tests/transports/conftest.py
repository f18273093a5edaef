import pytest

from tests.transports.ends import Ends


@pytest.fixture
def ends(transport, tmp_path):
    ends = Ends(transport, tmp_path)
    yield ends
    ends.close()
