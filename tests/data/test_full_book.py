import gzip
import json
import random
import threading
import time
from bisect import bisect_right

import pytest

from lobtui.data import catalog
from lobtui.data.feeds import Record, book_builder, full_book
from lobtui.data.feeds.book_builder import BookBuilder
from lobtui.data.feeds.record import RecorderCallbacks, record
from lobtui.errors import InputError, LobtuiError
from tests.data import servers


class Market:
    """A made-up book of 60 levels a side. Each change has two update ids, and `shown` has its best 30 levels."""

    def __init__(self):
        self.random, self.update_id = random.Random(0), 100
        self.sides = {"a": dict.fromkeys(range(501, 561), 1), "b": dict.fromkeys(range(440, 500), 1)}

    def best(self, side, count):
        return sorted(self.sides[side].items(), reverse=side == "b")[:count]

    def shown(self):
        return tuple(
            value for pair in zip(self.best("a", 30), self.best("b", 30), strict=True) for own in pair for value in own
        )

    def snapshot(self, limit=1000):
        asks, bids = ([[str(price), str(size)] for price, size in self.best(side, limit)] for side in "ab")
        return {"lastUpdateId": self.update_id, "asks": asks, "bids": bids}

    def change(self, **levels):
        levels = levels or {
            side: [(500 + sign * self.random.randint(1, 40), self.random.randrange(4))]
            for side, sign in (("a", 1), ("b", -1))
        }
        for side, pairs in levels.items():
            self.sides[side] = {price: size for price, size in (self.sides[side] | dict(pairs)).items() if size}
        self.update_id += 2
        spelled = {side: [[str(price), str(size)] for price, size in levels.get(side, [])] for side in "ab"}
        return {"e": "depthUpdate", "U": self.update_id - 1, "u": self.update_id, **spelled}


def message(change):
    return json.dumps({"stream": "btcusdt@depth@100ms", "data": change})


def record_until(lab, script, snapshots, is_over, levels):
    exchange, stored, deadline = servers.Exchange([]), [0], time.monotonic() + 120
    exchange.faults = {"/api/v3/depth": snapshots}
    callbacks = RecorderCallbacks(lambda: is_over(stored[-1]) or time.monotonic() > deadline, stored.append)
    with servers.web(exchange) as api_url, servers.stream(script(stored)) as (url, paths):
        record(catalog.own_store(lab.workspace), Record(["btc"], levels, base_url=url, api_url=api_url), callbacks)
    assert paths[0][1] == "/stream?streams=btcusdt@depth@100ms/btcusdt@bookTicker/btcusdt@trade"
    return [path for _, path in exchange.asked]


def reply(snapshot):
    return 200, json.dumps(snapshot).encode()


def test_changes_and_snapshots_keep_the_book_through_a_gap(lab):
    market, stale, snapshots, expected, finished = Market(), Market().snapshot(), [], [], threading.Event()

    def script(stored):
        def until_stored(rows):
            """The last change comes again and again, which alters nothing, until the snapshot has been taken."""
            while stored[-1] < rows:
                time.sleep(0.02)
                yield message(last)

        for _ in range(2):
            market.change()  # this one is lost
            rows, early = stored[-1], [market.change()]
            snapshots.extend([reply(stale), (429, b""), reply(market.snapshot())])
            early.append(last := market.change())
            expected.append(market.shown())
            yield from map(message, early)
            yield from until_stored(rows + 2)
            for _ in range(50):
                yield message(last := market.change())
                expected.append(market.shown())
            yield servers.trade(len(expected))
            while lab.sql(f"FROM trades WHERE symbol = 'BTCUSDT' AND size = {len(expected)}").is_empty():
                time.sleep(0.05)
            time.sleep(0.1)
        finished.set()

    asked = record_until(lab, script, snapshots, lambda _: finished.is_set(), levels=30)
    assert asked == ["/api/v3/depth?symbol=BTCUSDT&limit=5000"] * 6
    books = lab.sql("SELECT COLUMNS('_(px|sz)_') FROM book WHERE NOT halted ORDER BY date, seq").rows()
    assert without_repeats(books) == without_repeats(expected)
    assert lab.sql("SELECT count(*) FROM book WHERE type = 7").item() == 1


def without_repeats(rows):
    return [row for row, before in zip(rows, [None, *rows], strict=False) if row != before]


def test_rows_are_halted_until_the_depth_is_known_and_stop_at_the_snapshots_edge(monkeypatch):
    monkeypatch.setattr(full_book, "LEAST_SNAPSHOT", 5)
    monkeypatch.setattr(book_builder, "_FEW_LEVELS", 3)
    market, rows = Market(), []
    builder = BookBuilder(4, rows.append)
    builder.take(1, "depth", market.change(a=[(501, 2)]))
    builder.take(2, "trade", json.loads(servers.trade(1))["data"])
    builder.take_snapshot(3, market.snapshot(5))
    assert [(row.type, row.halted) for row in rows] == [(7, True), (4, True), (0, False)] and not builder.wants_snapshot
    builder.take(4, "depth", market.change(a=[(501, 0), (502, 0), (503, 0), (520, 9)]))
    assert rows[-1].asks == [(504, 1), (505, 1)] and rows[-1].halted and builder.wants_snapshot
    builder.take_snapshot(5, market.snapshot(5))
    assert (rows[-1].asks, rows[-1].halted, len(rows)) == (market.best("a", 4), False, 5)


def test_a_recording_that_can_have_no_snapshot_says_why(lab, monkeypatch):
    with pytest.raises(LobtuiError, match=r"no snapshot of BTCUSDT.*does not serve this region"):
        record_until(lab, lambda _: [message(Market().change())], [(451, b"")], lambda _: False, levels=5)
    monkeypatch.delenv("LOBTUI_BINANCE_URL")
    with pytest.raises(InputError, match="--api-url"):
        Record(["btc"], 30, base_url="ws://127.0.0.1:1")


def real_messages(real_data):
    paths = sorted((real_data / "streams").iterdir())
    return [
        line.partition(" ")[2] for path in paths for line in gzip.decompress(path.read_bytes()).decode().splitlines()
    ]


def test_the_book_from_real_changes_has_the_streams_own_best_quotes(real_data):
    """The builder gets no quotes, so they are independent of it. The last one up to a change's id must be its best."""
    messages, rows, books = list(map(json.loads, real_messages(real_data))), [], {}
    builder = BookBuilder(5, rows.append)
    for own in messages:
        if "stream" not in own:
            builder.take_snapshot(0, own)
        elif "@depth" in own["stream"]:
            builder.take(0, "depth", own["data"])
            books |= {own["data"]["u"]: (rows[-1].asks[0], rows[-1].bids[0])} if rows and not rows[-1].halted else {}
    quotes = [own["data"] for own in messages if own.get("stream", "").endswith("bookTicker")]
    ids = [quote["u"] for quote in quotes]
    for update_id, book in books.items():
        quote = quotes[bisect_right(ids, update_id) - 1]
        assert (
            book == tuple((float(quote[price]), float(quote[price.upper()])) for price in "ab") or update_id > ids[-1]
        )
    assert len(books) == 5490  # for the other 1,003, the price had passed the edge of the only snapshot


def test_a_real_stream_is_recorded_over_loopback(lab, real_data):
    messages, finished = real_messages(real_data)[:6000], threading.Event()
    snapshot = messages.pop(7)

    def script(stored):
        yield from messages[:7]
        while not (stored[-1] and lab.sql("SELECT bool_or(NOT halted) FROM book WHERE symbol = 'BTCUSDT'").item()):
            time.sleep(0.05)
        yield from (*messages[7:], servers.trade(10**6))
        while lab.sql("FROM trades WHERE symbol = 'BTCUSDT' AND size = 1e6").is_empty():
            time.sleep(0.2)
        finished.set()

    record_until(lab, script, [(200, snapshot.encode())], lambda _: finished.is_set(), levels=20)
    sent = [json.loads(own) for own in messages]
    assert lab.sql("SELECT size FROM trades ORDER BY date, seq")["size"].to_list()[:-1] == [
        float(own["data"]["q"]) for own in sent if own["stream"].endswith("trade")
    ]
    quotes = {tuple(float(own["data"][key]) for key in "aAbB") for own in sent if own["stream"].endswith("Ticker")}
    book = lab.sql("SELECT ask_px_1, ask_sz_1, bid_px_1, bid_sz_1, bid_px_20 FROM book WHERE NOT halted").rows()
    assert len(book) > 5000 and all(row[:4] in quotes and row[4] for row in book)
