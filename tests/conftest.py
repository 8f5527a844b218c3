import gc
import os
from datetime import date
from pathlib import Path

import pytest
from hypothesis import settings

from lobtui import api, plugins
from lobtui.data.simulate import Market, timed, write_days
from lobtui.jobs import process
from tests.helpers import spawn_inline

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


def pytest_configure(config):
    """Parallel workers already fill the cores, and on small frames more threads only add work."""
    if config.getoption("numprocesses", None):
        os.environ["POLARS_MAX_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"


def pytest_collection_finish():
    """By now the libraries are loaded. At Python's defaults, looking for garbage takes 3% of the tests' time."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(autouse=True, scope="session")
def own_cache(tmp_path_factory):
    """So that the tests neither read nor change what `auto` remembers of this machine."""
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("WORKSPACE", "THEME", "GLYPHS", "SLOTS", "MEMORY_GB", "CACHE_GB"):
        monkeypatch.delenv(f"LOBTUI_{name}", raising=False)
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setattr(plugins, "NETWORKS", {})
    monkeypatch.setattr(plugins, "FEATURES", {})
    monkeypatch.setattr(plugins, "STRATEGIES", {})
    monkeypatch.setattr(plugins, "LOADED", [])


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("LOBTUI_TEST_DATA") or Path(__file__).parents[2] / "shared" / "data")
    if not folder.is_dir():
        pytest.skip("real market data is not here; set LOBTUI_TEST_DATA")
    return folder


@pytest.fixture(scope="session")
def day(tmp_path_factory):
    """One simulated hour of one symbol, as LOBSTER files."""
    folder = tmp_path_factory.mktemp("day")
    write_days(folder, Market(minutes=60, levels=5, seed=1), ["SIM"], date(2024, 1, 2), 1)
    return folder


@pytest.fixture(scope="session")
def week(tmp_path_factory):
    """Six short simulated days of two symbols."""
    folder = tmp_path_factory.mktemp("week")
    write_days(folder, Market("planted", minutes=8, levels=3, seed=2), ["AAA", "BBB"], date(2024, 1, 2), 6)
    return folder


@pytest.fixture(scope="session")
def coins(tmp_path_factory):
    """A hundred days of simulated hourly bars of two coins, with trends that exceed the fee."""
    folder = tmp_path_factory.mktemp("coins")
    timed.write_klines(folder, ["SIMAUSDT", "SIMBUSDT"], days=100, drift_bps=timed.PLANTED_DRIFT_BPS)
    return folder


@pytest.fixture(scope="session")
def panel(tmp_path_factory):
    """Thirty simulated stocks with planted reversal, membership, delistings, sectors and factors."""
    folder = tmp_path_factory.mktemp("panel")
    timed.write_panel(folder, 30, days=500, reversal=timed.PLANTED_REVERSAL, members=True, factors=True)
    return folder


@pytest.fixture
def detached(tmp_path):
    """A workspace whose runs go to real worker processes."""
    return api.open(tmp_path / "work space [1]")


@pytest.fixture
def lab(detached, monkeypatch):
    """A workspace whose runs do the worker's task in this process, which spares loading torch for each."""
    monkeypatch.setattr(process, "spawn", spawn_inline)
    return detached
