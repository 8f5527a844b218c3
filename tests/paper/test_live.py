import itertools
import json
import math
import time
import types
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from lobtui.audit import ledger
from lobtui.data import catalog, export, extracts, restating
from lobtui.data.feeds.book_builder import BookBuilder
from lobtui.data.feeds.record import RecordedBooks
from lobtui.data.parts import UNKNOWN_DELAY
from lobtui.data.statement import Statement
from lobtui.data.store import Pool
from lobtui.errors import InputError
from lobtui.jobs import runs
from lobtui.monitoring.delays import Delays
from lobtui.sessions.paper import made_ns
from tests.data import servers
from tests.helpers import write_pair
from tests.paper.support import assert_same_scores, killed_at_checkpoint, table

QUOTING = {"only": "logistic", "features.window": 3, "samples.clock": "events", "backtest.latency_ms": 0.01}
QUOTING |= {"backtest.strategy": "long_short", "backtest.execution": "passive", "label.horizon": 3}


def market(first, count):
    """A book that wanders by a tick, with trades that sweep its best level. The first 2,000 were sent long ago."""
    random, bid = np.random.default_rng(first), 100.0
    for number in range(first, first + count):
        bid += 0.01 * random.choice([-1, 0, 1])
        yield servers.depth(number, bid)
        seller_took = bool(random.random() < 0.5)
        price, sent_ms = f"{bid + 0.01 * (not seller_took):.2f}", time.time_ns() // 10**6 if number >= 2000 else number
        trade = {"t": number, "T": sent_ms, "p": price, "q": "200", "m": seller_took}
        yield json.dumps({"stream": "btcusdt@trade", "data": trade})


def slowly(messages):
    for message in messages:
        time.sleep(0.001)
        yield message


def record(lab, first, count, from_ns, sent_ms=None):
    """Store a message a millisecond from then on, as `record` would. `sent_ms` is each trade's own time."""
    rows, books = [], RecordedBooks(catalog.own_store(lab.workspace), 20)
    builder = BookBuilder(20, rows.append)
    for k, message in enumerate(map(json.loads, market(first, count))):
        data = message["data"] | {"T": (sent_ms or from_ns // 10**6) + k}
        builder.take(from_ns + k * 10**6, message["stream"].split("@")[1], data)
    books.append(list(books.numbered("BTCUSDT", rows)))
    books.close()


def before_the_end(result, name, until):
    """Only a backtest knows which decision is the last, and closes its position there."""
    return table(result, name).filter(pl.col("ts" if name == "trades" else "end_ts") < until)


def test_a_live_book_is_traded_through_a_cut_and_a_kill_as_its_backtest_is(lab, monkeypatch, tmp_path):
    if datetime.now(UTC).strftime("%H:%M") >= "23:58":
        pytest.skip("the recording would be cut into two days")
    record(lab, 1, 400, 1_704_153_600 * 10**9)
    run = lab.run("imbalance", QUOTING)
    shares = write_pair(tmp_path / "shares", [(34200.1, 1, 1, 5, 1000000, 1)], [(1000100, 5, 1000000, 5)])
    with pytest.raises(InputError, match="XYZ is in another market"):
        lab.paper(run, data=shares)
    monkeypatch.delenv("LOBTUI_BINANCE_URL")

    def has_saved_rows_after_the_cut(checkpoint):
        counts.append(sum(checkpoint.fed.values()))
        return counts[-2] > 240

    def once_the_first_are_traded():
        while counts[-1] < 110:
            time.sleep(0.01)
        yield from market(2000, 10**4)

    counts, connections = [0], (market(1000, 60), once_the_first_are_traded(), market(20_000, 10**4))
    with servers.stream(*map(slowly, connections)) as (url, _):
        monkeypatch.setenv("LOBTUI_STREAM_URL", url)
        with killed_at_checkpoint(has_saved_rows_after_the_cut):
            lab.paper(run, live=True, seconds=600)
        paper = lab.result("last")
        kept = paper.trades()
        monkeypatch.setenv("LOBTUI_STREAM_URL", "ws://127.0.0.1:1")
        with pytest.raises(InputError, match="another host"):
            runs.resume(lab.workspace, paper.run)
        monkeypatch.setenv("LOBTUI_STREAM_URL", url)
        monkeypatch.setattr("lobtui.paper.trading.FIRST_MESSAGE_S", 0.5)
        followed_s = paper.run.stored("checkpoint.json")["followed_s"]
        paper.run.store("paper.json", paper.run.stored("paper.json") | {"seconds": followed_s + 1})
        runs.resume(lab.workspace, paper.run)
    findings = paper.wait().summary["findings"]
    assert findings["verdict"]["period"] == "forward" and findings["decisions"]["seen"] > 100
    assert ledger.tries(lab.workspace, {"BTCUSDT ": [made_ns(run.run), ledger.END_OF_TIME]}) == 1
    assert_frame_equal(paper.trades().head(len(kept)), kept)
    backtest = lab.confirm(paper)
    assert_same_scores(paper, backtest)
    until = backtest.predictions()["ts"].max()
    for name in ("trades", "orders"):
        assert_frame_equal(before_the_end(paper, name, until), before_the_end(backtest, name, until))
    book = lab.sql("SELECT ts, type FROM book WHERE date > '2024-01-02' ORDER BY seq")
    assert len(book) == paper.summary["paper"]["rows"]
    gaps = book.with_columns(until=pl.col("ts").shift(-1)).filter(pl.col("type") == 7, pl.col("type").shift() != 7)
    assert len(gaps) == 2
    for began, _, ended in gaps.rows():
        orders, fills = paper.orders(), paper.trades()
        assert orders.filter(pl.col("sent_ts") < began, pl.col("end_ts").dt.truncate("1us") > began).is_empty()
        assert fills["ts"].min() < began < ended < fills["ts"].max()


def test_a_live_run_that_is_killed_in_its_last_second_finishes_when_resumed(lab, monkeypatch):
    record(lab, 1, 400, 1_704_153_600 * 10**9)
    run = lab.run("imbalance", QUOTING)
    monkeypatch.delenv("LOBTUI_BINANCE_URL")
    checkpoints = itertools.count()
    with servers.stream(slowly(market(2000, 10**4))) as (url, paths):
        monkeypatch.setenv("LOBTUI_STREAM_URL", url)
        with killed_at_checkpoint(lambda _: next(checkpoints) > 0):
            lab.paper(run, live=True, seconds=600)
        paper = lab.result("last")
        followed_s = paper.run.stored("checkpoint.json")["followed_s"]
        paper.run.store("paper.json", paper.run.stored("paper.json") | {"seconds": followed_s + 0.2})
        runs.resume(lab.workspace, paper.run)
    assert paper.wait().summary["status"] == "finished" and len(paths) == 1


def test_a_recording_of_a_stream_that_was_played_back_is_no_forward_test(lab, monkeypatch, tmp_path):
    day_ns, hour_ns = 1_704_153_600 * 10**9, 3600 * 10**9
    record(lab, 1, 400, day_ns)
    run = lab.run("imbalance", QUOTING)
    monkeypatch.setattr("lobtui.monitoring.origin.made_ns", lambda run: day_ns + 25 * hour_ns)
    # All are stamped after the model was made: its own rows again, older ones, newer ones that came late, live ones.
    for hour, sent_hour in ((26, 0), (27, 2), (28, 26), (29, 29)):
        record(lab, 1, 100, day_ns + hour * hour_ns, (day_ns + sent_hour * hour_ns) // 10**6)
    paper = lab.paper(run, speed=math.inf)
    hours = paper.predictions().filter(pl.col("date").dt.day() == 3)["ts"].dt.hour()
    decisions = paper.summary["findings"]["decisions"]
    assert decisions["forward"] == (hours == 5).sum() > 100 and len(hours) == 4 * decisions["forward"]
    store = catalog.own_store(lab.workspace)
    store.retire(replace(store.parts()[-1], delays=()))  # as an earlier release recorded it
    assert lab.paper(run, speed=math.inf).summary["findings"]["decisions"]["forward"] == 0
    extracts.write(lab.workspace, Pool(store, store.parts()[-1:]), tmp_path / "book.csv")
    decisions = lab.paper(run, data=tmp_path / "book.csv").summary["findings"]["decisions"]
    assert decisions["forward"] == 0 < decisions["later"]


@pytest.mark.parametrize(("late_ms", "delay_ns"), [(0, 0), (61_000, UNKNOWN_DELAY)])
def test_bars_that_are_made_of_a_late_recording_stay_in_doubt(lab, tmp_path, late_ms, delay_ns):
    record(lab, 1, 100, 1_704_153_600 * 10**9, 1_704_153_600_000 - late_ms)
    export.to_file(extracts.resampled(lab.pool(), "10ms"), tmp_path / "bars.parquet")
    (part,) = lab.pool(tmp_path / "bars.parquet").parts
    assert Delays([part]).at("BTCUSDT", np.array([part.last_ts_ns])) == delay_ns


def kline(opened, closed=True):
    return json.dumps(
        {
            "stream": "btcusdt@kline_1h",
            "data": {"k": dict(zip("tohlcvTqnVQ", servers.kline(opened), strict=False), x=closed)},
        }
    )


def test_live_bars_go_on_from_the_stored_ones_and_those_that_are_missed_are_fetched(lab, monkeypatch):
    hours = [servers.ms("2025-03") + k * servers.HOUR for k in range(330)]
    prices = 100 + np.random.default_rng(0).normal(size=len(hours)).round(2)
    plain = servers.kline

    def wandering(opened, factor=1):
        before, price = (prices[hours.index(opened) + k] for k in (-1, 0))
        return [opened, *map(str, [before, max(before, price), min(before, price), price, 1e6]), *plain(opened)[6:]]

    monkeypatch.setattr(servers, "kline", wandering)
    exchange = servers.Exchange(hours[:300], archived=lambda month: False)

    def after_the_cut():
        exchange.times = hours[:316]
        yield from map(kline, hours[315:])

    first = [kline(hours[305], closed=False), *map(kline, [hours[304], *hours[305:310]])]
    with servers.web(exchange) as api_url, servers.stream(first, after_the_cut()) as (url, paths):
        monkeypatch.setenv("LOBTUI_BINANCE_URL", api_url)
        monkeypatch.setenv("LOBTUI_STREAM_URL", url)
        lab.fetch("BTC", start="2025-03-01", end="2025-03-31")
        settings = {
            "only": "logistic",
            "data.kind": "bars",
            "label.kind": "direction",
            "features.groups": "returns",
            "features.window": 2,
        }
        run = lab.run("imbalance", settings | {"backtest.strategy": "long_short"})
        exchange.times = hours[:305]
        monkeypatch.setattr("lobtui.jobs.paper.time", types.SimpleNamespace(time_ns=lambda: hours[305] * 10**6 + 1))
        with killed_at_checkpoint(lambda checkpoint: checkpoint.fed["BTCUSDT"] == len(hours)):
            lab.paper(run, live=True, seconds=600)
        paper = lab.result("last")
        paper.run.store("paper.json", paper.run.stored("paper.json") | {"seconds": 0})
        runs.resume(lab.workspace, paper.run)
    assert paths[0][1] == "/stream?streams=btcusdt@kline_1h"
    assert any("bars came late" in remark for remark in paper.wait().summary["remarks"])
    assert lab.sql("SELECT close FROM bars ORDER BY ts")["close"].to_list() == prices.tolist()
    assert paper.predictions()["ts"].dt.epoch("ms").to_list() == [opened + servers.HOUR for opened in hours[305:]]
    backtest = lab.confirm(paper)
    assert_same_scores(paper, backtest)
    until = backtest.predictions()["ts"].max()
    trades = before_the_end(paper, "trades", until)
    assert len(trades) > 3
    assert_frame_equal(trades, before_the_end(backtest, "trades", until))
    restating.state(lab.workspace, lab.pool().parts, Statement("binance-futures"))
    with pytest.raises(InputError, match="BTCUSDT is Binance's futures"):
        lab.paper(run, live=True, seconds=1)
