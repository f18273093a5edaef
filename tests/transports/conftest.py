import pytest

from mwpy.transports import files_link, zeromq_link
from tests.transports.ends import Ends


@pytest.fixture
def ends(transport, tmp_path, monkeypatch):
    monkeypatch.setattr(zeromq_link, "_REDIAL_SECONDS", 0.02)
    monkeypatch.setattr(files_link, "_LOOK_SECONDS", 0.02)
    ends = Ends(transport, tmp_path)
    yield ends
    ends.close()
