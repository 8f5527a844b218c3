import pytest

from lobtui.paper import trading
from tests.data.conftest import loopback_only  # noqa: F401


@pytest.fixture(autouse=True)
def frequent_checkpoints(monkeypatch):
    monkeypatch.setattr(trading, "FLUSH_S", 0.05)
