import json
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from benchmarks.flips import flip
from lobtui.cli import invoke
from lobtui.data import catalog
from lobtui.data.feeds import Fetch, web
from lobtui.errors import InputError, LobtuiError
from tests.data import servers
from tests.data.servers import HOUR, Exchange, ms

WINTER = [t for t in range(ms("2024-11-10"), ms("2025-03"), HOUR) if not ms("2024-12-31T20") <= t < ms("2025-01-01T03")]
DATES = {"start": "2024-09-01", "end": "2025-02-28"}


def fetched(lab, url, symbols=("BTC",), **options):
    return lab.fetch(symbols, base_url=url, **options)


def holds(lab, times):
    rows = lab.sql("SELECT epoch_ms(ts::TIMESTAMP), epoch_ms(known_ts::TIMESTAMP), close FROM bars ORDER BY seq").rows()
    assert rows == [(t, t + HOUR, float(servers.kline(t)[4])) for t in times]
    assert sum(part.rows for part in catalog.own_store(lab.workspace).parts()) == len(times)


def test_archives_then_pages_then_nothing_again(lab):
    exchange = Exchange(WINTER, archived=lambda month: month < "2025")
    with servers.web(exchange) as url:
        assert fetched(lab, url, **DATES)[0]["new_rows"] == len(WINTER)
        holds(lab, WINTER)
        assert sum("CHECKSUM" in path for _, path in exchange.asked) == 2
        exchange.asked.clear()
        assert fetched(lab, url, **DATES)[0]["new_rows"] == 0
        assert not exchange.asked
        store = catalog.own_store(lab.workspace)
        store.remove([part for part in store.parts() if part.date == "2024-12-01"])
        fetched(lab, url, **DATES)
        assert all("2024-12" in path for _, path in exchange.asked)
        flip(store.path(max(store.parts(), key=lambda part: part.date)), 8 * 200)
        exchange.archived = lambda month: True  # so that other pieces take the damaged one's place
        assert fetched(lab, url, **DATES)[0]["new_rows"]
    holds(lab, WINTER)


def test_spot_bars_are_not_added_to_those_of_futures(lab):
    Path("futures").mkdir()
    Path("futures/BTCUSDT-1h-2024-12.csv").write_text("1733011200000,10,12,9,11,5,1733014799999,55,7,3,33,0\n")
    lab.import_data("futures")
    with servers.web(Exchange(WINTER)) as url:
        (report,) = fetched(lab, url, **DATES)
    assert "is Binance's futures" in report["error"]
    assert report["new_rows"] == 0


def test_days_that_an_archive_lacks_come_from_the_api_once(lab):
    closed = range(ms("2024-12-20"), ms("2024-12-22"), HOUR)
    exchange = Exchange(t for t in range(ms("2024-12"), ms("2025-01"), HOUR) if t not in closed)
    exchange.unarchived, dates = (
        range(ms("2024-12-05"), ms("2024-12-06"), HOUR),
        {"start": "2024-12-01", "end": "2024-12-31"},
    )
    with servers.web(exchange) as url:
        fetched(lab, url, **dates)
        exchange.asked.clear()
        fetched(lab, url, **dates)
    holds(lab, exchange.times)
    assert lab.sql("SELECT DISTINCT trade_count, taker_volume FROM bars").rows() == [(9, 1)]
    assert not exchange.asked
    assert [agent.partition("/")[0] for agent in exchange.agents] == ["python-httpx"]


def test_the_tail_stops_short_of_the_unfinished_bar(lab):
    now = round(time.time() * 1000) // HOUR * HOUR
    exchange = Exchange(range(now - 30 * HOUR, now - 9 * HOUR, HOUR))
    start = time.strftime("%Y-%m-%d", time.gmtime(now / 1000 - 3 * 86_400))
    with servers.web(exchange) as url:
        assert "no bars after" in fetched(lab, url, start=start)[0]["notes"][0]
        exchange.times = list(range(now - 30 * HOUR, now + 2 * HOUR, HOUR))
        exchange.archived = lambda month: False
        fetched(lab, url, start=start)
    last = lab.sql("SELECT max(epoch_ms(known_ts::TIMESTAMP)) FROM bars").item()
    assert now - HOUR <= last <= time.time() * 1000  # the hour may turn meanwhile
    holds(lab, range(now - 30 * HOUR, last, HOUR))


@pytest.mark.parametrize(
    "faults",
    [
        {"api": [None, (200, b"[]")]},
        {"12.zip$": [(404, b"")]},
        {"12.zip$": ["cut", (500, b"")], "api": [None, "cut", "cut"]},
        {"12.zip$": [(200, b"not what the checksum is of")]},
        {"12.zip.CHECKSUM": [(200, b"0" * 64)] * 2},
        {"api": [lambda: time.sleep(1.2)]},
        {"api": [(403, b"")] * 2},
    ],
    ids=["empty page", "404", "cut", "bad download", "bad checksum", "time-out", "403"],
)
def test_a_fault_loses_and_doubles_nothing(lab, faults, request):
    exchange = Exchange(WINTER, archived=lambda month: month < "2025")
    exchange.faults, case = faults, request.node.callspec.id
    with servers.web(exchange) as url:
        (report,) = fetched(lab, url, **DATES, timeout_s=1 if case == "time-out" else 30)
    assert not any(faults.values()) and not report["error"]
    assert ("checksum" in "".join(report["notes"])) == (case == "bad checksum")
    holds(lab, WINTER)


def test_retry_after_is_honoured_and_retries_are_bounded(lab):
    exchange = Exchange(WINTER, archived=lambda month: month < "2025")
    exchange.faults = {"api": [(429, b"", ("Retry-After", 1)), None, None, *[(503, b"")] * web.ATTEMPTS]}
    with servers.web(exchange) as url:
        with pytest.raises(LobtuiError, match="failed 5 times, lastly with status 503"):
            fetched(lab, url, **DATES)
        first, second, *_ = (at for at, path in exchange.asked if "api" in path)
        assert second - first >= 1
        holds(lab, [t for t in WINTER if t < ms("2025-01-01T03") + 997 * HOUR + 3 * HOUR])
        exchange.faults = {"api": [(418, b"", ("Retry-After", 86_400))]}
        with pytest.raises(LobtuiError, match="1440 minutes"):
            fetched(lab, url, **DATES)
        fetched(lab, url, **DATES)
    holds(lab, WINTER)


def test_a_kill_then_a_fetch_completes_the_store(lab):
    exchange, reached = Exchange(WINTER), threading.Event()
    with servers.web(exchange) as url:
        fetched(lab, url, start="2024-12-10", end="2025-01-20")
        exchange.faults = {"api": [lambda: reached.set() or time.sleep(1)]}
        options = ["--start", DATES["start"], "--end", DATES["end"], "--base-url", url, "-w", lab.workspace.root]
        with subprocess.Popen([sys.executable, "-m", "lobtui", "fetch", "BTC", *options]) as process:
            assert reached.wait(120)
            process.kill()
        assert lab.sql("SELECT count(*) FROM bars").item() >= 1000
        fetched(lab, url, **DATES)
    holds(lab, WINTER)


def test_an_unknown_symbol_does_not_stop_the_others(lab, capsys):
    with servers.web(Exchange(WINTER)) as url, pytest.raises(InputError, match="no symbol NOPEUSDT"):
        options = f"--start 2025-01-01 --end 2025-01-31 --base-url {url} --json".split()
        invoke(["fetch", "nope", "btc/usdt", *options, "-w", str(lab.workspace.root)])
    assert [row["new_rows"] for row in json.loads(capsys.readouterr().out)] == [0, 741]


def test_fred_adds_only_new_values(lab):
    exchange = Exchange([])
    exchange.fred = ["2024-07-01,", "2024-07-02,4.39", "2024-07-03,4.33", "2024-07-04,.", "2024-07-05,4.22"]
    with servers.web(exchange) as url:
        assert fetched(lab, url, ["dgs5"], source="fred", start="2024-07-03")[0]["new_rows"] == 2
        assert fetched(lab, url, ["dgs5"], source="fred")[0]["new_rows"] == 1
        exchange.fred += ["2024-07-08,4.23"]
        exchange.faults = {"fred": ["cut", (429, b"")]}
        assert [row["new_rows"] for row in fetched(lab, url, ["DGS5", "NOPE"], source="fred")] == [1, 0]
        assert "cosd=2024-07-06" in exchange.asked[-2][1]
        assert fetched(lab, url, ["DGS5"], source="fred")[0]["new_rows"] == 0
    rows = lab.sql("SELECT day(date), day(known_ts), value FROM series ORDER BY seq").rows()
    assert rows == [(2, 3, 4.39), (3, 5, 4.33), (5, 8, 4.22), (8, 9, 4.23)]


@pytest.mark.parametrize(
    "options",
    [{"symbols": ["../x"]}, {"interval": "7m"}, {"start": "1/2/24"}, {"base_url": "file:///x"}, {"source": "fred"}],
)
def test_a_bad_request_is_refused(options):
    assert len(Fetch(base_url="http://127.0.0.1").symbols) == 13
    with pytest.raises(InputError):
        Fetch(**{"base_url": "http://127.0.0.1"} | options)
