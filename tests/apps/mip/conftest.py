import pytest


@pytest.fixture(autouse=True)
def _no_plain_tree(monkeypatch):
    """It would close most of these small models before their cuts and symmetries are tried."""
    monkeypatch.setattr("mwpy_apps.mip.root._PLAIN_SECONDS", 0)
