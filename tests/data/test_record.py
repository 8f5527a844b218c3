import itertools
import os
import signal
import subprocess
import time
from datetime import date
from pathlib import Path

import pytest

from lobtui import chunks
from lobtui.data import catalog, recording, resample
from lobtui.data.feeds import Record, book_builder, stream
from lobtui.data.feeds.book_builder import Row
from lobtui.data.feeds.record import RecordedBooks, RecorderCallbacks, record
from lobtui.dataset.sources.book import clocks
from lobtui.errors import InputError, LobtuiError
from lobtui.jobs import feeds, process
from lobtui.sessions.paper import PaperRequest
from tests.data import servers
from tests.data.servers import depth, quote, trade
from tests.data.test_identity import tardis
from tests.tui.test_journeys import workstation


@pytest.fixture(autouse=True)
def no_rest_api(loopback_only, monkeypatch):
    """Every test names its stream, and with no API named beside that, none is asked."""
    monkeypatch.delenv("LOBTUI_BINANCE_URL")


def recorded(lab, rows, *scripts, levels=20):
    """Record until so many rows are stored."""
    seen, deadline = [0], time.monotonic() + 60
    watch = RecorderCallbacks(lambda: seen[-1] >= rows or time.monotonic() > deadline, seen.append)
    with servers.stream(*scripts) as (url, paths):
        assert record(catalog.own_store(lab.workspace), Record(["btc"], levels, base_url=url), watch) == rows
    return paths


def sizes(lab):
    return lab.sql("SELECT size FROM trades WHERE symbol = 'BTCUSDT' ORDER BY date, seq")["size"].to_list()


def test_another_venues_symbol_is_neither_recorded_nor_followed_live(lab, tmp_path, monkeypatch):
    with servers.stream([depth(10)]) as (url, _):
        monkeypatch.setenv("LOBTUI_STREAM_URL", url)
        job = Record(["ABCUSDT"], seconds=0.1)
        live = PaperRequest("model", job.symbols, 1, 0, live=True, hosts=job.hosts)
        lab.import_data(tardis(tmp_path, "binance"))
        lab.import_data(tardis(tmp_path, "bybit"), by_venue=True)
        feeds.require_live_feed(lab.workspace, live)
        catalog.own_store(lab.workspace).remove(lab.pool().parts)
        lab.import_data(tardis(tmp_path, "bybit"))
        with pytest.raises(InputError, match="ABCUSDT comes from bybit"):
            feeds.require_live_feed(lab.workspace, live)
        with pytest.raises(InputError, match="ABCUSDT comes from bybit"):
            feeds.record(lab.workspace, lab.session, job)


def test_depth_quotes_and_trades_become_one_book(lab):
    stale = quote(9, 1, 2)
    paths = recorded(
        lab, 5, [depth(10), stale, quote(12, 99.98, 100.0), depth(11), trade(1), trade(1), trade(2, False)]
    )
    assert paths[0][1] == "/stream?streams=btcusdt@depth20@100ms/btcusdt@bookTicker/btcusdt@trade"
    book = lab.sql("SELECT type, bid_px_1, bid_sz_1, bid_px_2, ask_px_1, ask_px_2, mid FROM book ORDER BY ts")
    moved = (99.98, 7, 99.97, 100.0, 100.01, 99.99)
    assert book.rows() == [
        (0, 100.0, 1.5, 99.99, 100.01, 100.02, 100.005),
        (0, *moved),
        (0, *moved),
        (4, *moved),
        (4, *moved),
    ]
    assert lab.sql("SELECT size, side FROM trades ORDER BY ts").rows() == [(1, -1), (2, 1)]


def test_a_cut_a_refusal_and_a_second_recording_are_marked_gaps(lab):
    paths = recorded(lab, 7, [depth(1), trade(1)], 429, [depth(5), trade(2), "{damaged", depth(6)])
    assert paths[2][0] - paths[1][0] >= 1
    before = catalog.available(lab.workspace)
    recorded(lab, 3, [depth(9), trade(3)], levels=5)
    assert sizes(lab) == [1, 2, 3]
    pool = catalog.available(lab.workspace)
    assert [len(own) for part in pool.parts for own in clocks.segments(pool.scan(part).collect(), part.closures)] == [
        2,
        2,
        1,
        2,
    ]
    assert sum(part.quality.halts for part in pool.parts) == 3 and pool.parts[0].levels == 20
    earlier = catalog.versions(lab.workspace, [part.id for part in before.parts])
    assert earlier.read(earlier.parts[0], ["seq"])["seq"].to_list() == list(range(7))


@pytest.mark.parametrize("wrapping", ['{"stream": "!serverShutdown", "data": %s}', "%s"])
def test_a_notice_of_shutdown_makes_the_connection_again(wrapping):
    notice, rows, remarks = wrapping % '{"e": "serverShutdown", "E": 1}', [], []
    with servers.stream([depth(1), notice, trade(1)], 403, [depth(2)]) as (url, _):
        job = Record(["btc"], seconds=60, base_url=url)
        stream.follow(job, lambda _, row: rows.append(row.type), lambda: len(rows) >= 4, remarks.append)
    assert rows == [7, 0, 7, 0]
    assert ["shutting" in text for text in remarks] == [True, False] and "403" in remarks[1]


@pytest.mark.parametrize(("scripts", "cause"), [([404], "status 404"), ([[]] * 9, "it was closed")])
def test_a_stream_that_never_starts_fails(lab, scripts, cause):
    with pytest.raises(LobtuiError, match=cause):
        recorded(lab, 1, *scripts)


def test_a_flush_touches_a_bounded_number_of_files(lab, monkeypatch):
    monkeypatch.setattr(chunks, "FAN_IN", 3)
    monkeypatch.setattr(chunks, "KEEP_MERGED_S", 0)
    store, book = catalog.own_store(lab.workspace), ([(100.01, 1.0)], [(100.0, 1.0)])
    day, versions = recording.RecordedDay(store, "BTCUSDT", date(2024, 1, 2), 5), []
    for k in range(29):
        row = Row(1_704_153_600 * 10**9 + k * 10**9, 4, k + 1.0, 100.0, 1, *book)
        day.append([day.numbered([row])])
        versions.append(day.part.id)
    spans = sorted(path.stem.rpartition("-")[0] for path in store.path(day.part).iterdir())
    assert spans == ["0-9", "18-27", "27-28", "28-29", "9-18"]
    assert not store.read().parts and sizes(lab) == list(range(1, 30))
    assert resample.book(catalog.versions(lab.workspace, versions[12:13]), "1s")["volume"].to_list() == list(
        range(1, 14)
    )
    # As a kill leaves it: a file that the head does not count.
    (store.path(day.part) / "29-31.parquet").write_bytes(b"")
    again = recording.RecordedDay(store, "BTCUSDT", date(2024, 1, 2), 5)
    again.append([again.numbered([Row(0, 4, 30.0, 100.0, 1, *book)])])
    again.close()
    with pytest.raises(InputError, match="room for 20 levels"):
        recording.RecordedDay(store, "BTCUSDT", date(2024, 1, 2), 21)
    assert sizes(lab) == list(range(1, 31))
    store.remove(store.parts())
    assert not store.parts() and not store.path(day.part).exists()


def endless(first):
    for number in itertools.count(first):
        yield from (depth(number), trade(number))
        time.sleep(0.01)


def test_a_detached_recording_is_queried_killed_and_stopped(detached):
    def until_stored(least):
        deadline = time.monotonic() + 120
        while not catalog.own_store(detached.workspace).parts() or max(found := sizes(detached) or [0]) < least:
            assert time.monotonic() < deadline
            time.sleep(0.1)
        return found

    with servers.stream(endless(1)) as (url, _), pytest.MonkeyPatch.context() as patch:
        workers, start = [], subprocess.Popen
        patch.setattr(
            subprocess, "Popen", lambda *args, **options: workers.append(start(*args, **options)) or workers[-1]
        )
        run = feeds.record(detached.workspace, detached.session, Record(["BTCUSDT"], base_url=url))
        try:
            seen = until_stored(20)
            assert [(row["status"], row["data"]) for row in detached.runs()] == [("running", "BTCUSDT")]
            with pytest.raises(InputError, match="is being recorded"):
                feeds.record(detached.workspace, detached.session, Record(["BTCUSDT"], base_url=url))
        finally:
            os.kill(workers[0].pid, signal.SIGKILL)
        assert process.follow(run).status == "crashed"
    kept = sizes(detached)
    assert len(kept) >= len(seen) and kept == list(range(1, len(kept) + 1))
    with servers.stream(endless(10**6)) as (url, _):
        run = feeds.record(detached.workspace, detached.session, Record(["BTCUSDT"], base_url=url))
        try:
            until_stored(10**6)
        finally:
            process.stop(run)
        assert process.follow(run).status == "stopped"
    both = sizes(detached)
    assert both == kept + list(range(10**6, 10**6 + len(both) - len(kept)))


async def test_the_data_screen_fetches_charts_and_records(lab, monkeypatch):
    exchange = servers.Exchange(range(servers.ms("2025-01"), servers.ms("2025-02"), servers.HOUR))
    with servers.web(exchange) as url, servers.stream([depth(1), trade(1)]) as (stream_url, _):
        monkeypatch.setenv("LOBTUI_BINANCE_URL", url)
        monkeypatch.setenv("LOBTUI_STREAM_URL", stream_url)
        Path("rate.csv").write_text("observation_date,RATE\n2024-01-02,1\n2024-01-03,2\n")
        lab.import_data("rate.csv")
        async with workstation(lab) as user:
            await user.does("1", "RATE, 1d value")
            await user.does("f", "Fetch bars")
            await user.answers("b!", "is not a symbol")
            for name, text in (("start", "2025-01-01"), ("end", "2025-01-31")):
                user.app.screen.query_one(f"#{name}").value = text
            await user.answers("btc", "Fetched 744 new rows")
            await user.does("up", "BTCUSDT, 1h close")
            await user.does("e enter", "Wrote")
            await user.does("r", "Record Binance")
            user.app.screen.query_one("#seconds").value = "1"
            await user.answers("btc", "book L20")
    assert (lab.workspace.exports / "BTCUSDT_1h.parquet").exists() and sizes(lab) == [1]


def test_a_gap_across_midnight_is_marked(lab):
    books, midnight_ns = RecordedBooks(catalog.own_store(lab.workspace), 5), 1_704_153_600 * 10**9
    for ts_ns in (midnight_ns - 10**9, midnight_ns + 10**9):
        rows = [book_builder.gap(ts_ns), Row(ts_ns, 4, 1.0, 100.0, 1, [(100.01, 1.0)], [(100.0, 1.0)])]
        books.append(list(books.numbered("BTCUSDT", rows)))
    assert lab.sql("SELECT day(date), type FROM book ORDER BY date, seq").rows() == [(1, 4), (2, 7), (2, 4)]
