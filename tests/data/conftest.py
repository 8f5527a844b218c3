import pytest

from lobtui.data.feeds import record, web


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    """A test that forgets its base URL fails in the parsing of these, before any connection."""
    for source in ("BINANCE", "FRED", "STREAM"):
        monkeypatch.setenv(f"LOBTUI_{source}_URL", "unset")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(web, "FIRST_WAIT_S", 0.01)
    monkeypatch.setattr(record, "FLUSH_S", 0.05)
