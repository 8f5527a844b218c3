from concurrent.futures import ThreadPoolExecutor

import pytest

from lobtui import resources
from lobtui.sweeps.workers import Workers
from lobtui.worker import sweeps


class Died(Exception):
    pass


class InProcess(Workers):
    """Spares loading torch for each sweep."""

    lost, name, size = Died, "threads", 2

    def __init__(self, *arguments):
        self._pool = ThreadPoolExecutor(1)

    def count(self):
        return self.size

    def submit(self, function, *arguments):
        return self._pool.submit(resources.load(function), *arguments)

    def close(self):
        self._pool.shutdown()


@pytest.fixture
def threads(monkeypatch):
    monkeypatch.setattr(sweeps, "Local", InProcess)
    return InProcess
