"""Plain tables as their vendors write them. The values are made up."""

import json
from datetime import date, datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from lobtui import api
from lobtui.data import catalog, facts, resample, restating, table, timeseries
from lobtui.data.local_times import NEW_YORK
from lobtui.data.readers import layouts
from lobtui.data.statement import Statement
from lobtui.errors import InputError
from tests.data.layout_samples import FILES, OHLC
from tests.helpers import dataset, sampled


def written(name, header, row):
    def filled(k):
        second = 183_200 + 60 * k
        return row.format(k=k, n=k + 1, minute_s=second, minute_ms=second * 1000, minute_end_ms=second * 1000 + 59_999)

    return write(name, *filter(None, [header, *map(filled, range(3))]))


def write(name, *lines):
    Path(name).write_text("\n".join(lines) + "\n")
    return name


def days(count, first="2023-01-02"):
    return np.busday_offset(first, np.arange(count)).tolist()


def column(lab, name, view="bars"):
    return lab.sql(f"SELECT {name} FROM {view} ORDER BY symbol, date, seq").to_series().to_list()


@pytest.mark.parametrize(("name", "header", "row", "expected"), FILES, ids=[name for name, *_ in FILES])
def test_a_vendors_file_needs_no_option(lab, name, header, row, expected):
    (part,) = lab.import_data(written(name, header, row))
    first = lab.sql(f"FROM {part.kind} ORDER BY seq").row(0, named=True)
    first |= {"venue": facts.said(part).venue, "instrument": part.instrument}
    found = {key: str(first[key]) if key.endswith("ts") else first[key] for key in expected}
    assert (part.rows, found) == (3, expected)


KLINE_HEADER = (
    "open_time,open,high,low,close,volume,close_time,quote_volume,count,taker_buy_volume,taker_buy_quote_volume,ignore"
)


def test_klines_are_spot_or_futures_only_where_something_tells(lab):
    cases = {
        "AUSDT": ("futures", KLINE_HEADER, "5.10000000", ("binance", "file")),
        "BUSDT": ("futures/um/daily/klines", "", "5.1", ("binance-futures", "file")),
        "CUSDT": ("futures/spot", KLINE_HEADER, "5.1", ("binance", "file")),
        "DUSDT": ("mine", KLINE_HEADER, "5.1", ("binance-futures", "file")),
        "EUSDT": ("mine", KLINE_HEADER, "5.12345", ("binance", "guess")),
        "FUSDT": ("spot_and_futures", "", "5.1", ("binance", "guess")),
    }
    for symbol, (folder, header, volume, _) in cases.items():
        Path("in", folder).mkdir(parents=True, exist_ok=True)
        row = f"1678{{minute_ms}},10,12,9,11,{volume},1678{{minute_end_ms}},55,7,3,33,0"
        written(f"in/{folder}/{symbol}-1m-2023-03-07.csv", header, row)
    parts = {part.symbol: part for part in lab.import_data("in")}
    assert {symbol: facts.venue(part) for symbol, part in parts.items()} == {s: case[-1] for s, case in cases.items()}
    venue, *_ = facts.of(lab.workspace, [parts["FUSDT"]], []).assumptions
    assert "lobtui data FUSDT --venue" in venue.doubt


@pytest.mark.parametrize(("resolution", "interval"), [("minute", "1m"), ("second", "1s")])
def test_quantconnects_short_bars_take_their_date_from_the_name(lab, resolution, interval):
    rows = [f"{34_200_000 + 120_000 * k},6448000,6448100,6447900,6448050,90" for k in range(2)]
    parts = lab.import_data([write(f"{day}_brk.b_{resolution}_trade.csv", *rows) for day in (20140307, 20140310)])
    assert {(part.symbol, part.interval) for part in parts} == {("BRK.B", interval)}
    assert column(lab, "close") == [644.805] * 4
    assert column(lab, "ts")[::2] == [datetime(2014, 3, 7, 14, 30), datetime(2014, 3, 10, 13, 30)]
    with pytest.raises(InputError, match="line 3: '86400000' is not milliseconds"):
        lab.import_data(write(f"20140311_brk.b_{resolution}_trade.csv", *rows, "86400000,1,1,1,1,1"))


def test_the_manual_lists_every_layout():
    manual = (Path(__file__).parents[2] / "docs" / "layouts.md").read_text()
    assert not [layout.name for layout in layouts.LAYOUTS if layout.name not in manual]


@pytest.mark.parametrize(
    ("name", "lines", "message"),
    [
        ("HistoricalQuotes.csv", ["Date,Close", "2023-03-01,1"], "--symbol"),
        ("HistoricalData_1678183200.csv", ["Date,Close", "2023-03-01,1"], "--symbol"),
        ("ACME.csv", ["2023-03-01,7,8,9", "2023-03-02,7,8,9"], r"no header.*\n  2023-03-01, 7, 8, 9\n.*\n.*ts=1"),
        ("ACME.csv", ["1678183200,3,1,4,1,5", "1678183260,9,2,6,5,3"], "no header"),
        ("EURUSD.csv", ["1678183200,1.25,1.26", "1678183201,1.25,1.26"], "no header"),
        ("ACME.csv", ["when,what", "soon,1"], r"when, what\n.*\n.*--column ts=NAME.*--select"),
        (
            "a.csv",
            ["instrument_name,trade_id,side,price,size,created_time", "A-USD-SWAP,1,buy,9,2,1678183200000"],
            "contracts",
        ),
        ("ABCUSD_PERP-trades-2023-03-07.csv", ["1,99.5,2,2.01,1678183200000,true"], "contracts"),
        ("ACME.csv", ["date,close", *(f"2023-03-0{n},{p}" for n in (1, 2, 3, 6) for p in (9, 10))], "second row"),
        ("ACME.csv", ["date,close", *(f"2023-03-0{n},9" for n in (1, 2, 3, 6)), "2023-03-06,90"], "second row"),
    ],
)
def test_what_a_file_cannot_say_is_asked_for(lab, name, lines, message):
    with pytest.raises(InputError, match=message):
        lab.import_data(write(name, *lines))


def test_columns_count_from_1(lab):
    file = write("ACME.csv", "7,2023-03-01,8,9", "7,2023-03-02,8,10")
    with pytest.raises(InputError, match="'0'"):
        lab.import_data(file, columns={"ts": "2", "close": "0"})
    lab.import_data(file, columns={"ts": "2", "close": "4"})
    assert column(lab, "close") == [9, 10]


@pytest.mark.parametrize("times", [("44992.41667", "44992.41668"), ("0.41667", "0.41668")])
def test_a_spreadsheets_serial_times_do_not_become_seconds(lab, times):
    file = write("ACME.csv", "time,bid,bid size,ask,ask size", *(f"{time},1,2,3,4" for time in times))
    for options in ({}, {"date": "2023-03-07"}):
        with pytest.raises(InputError, match=r"spreadsheet.*--column seconds="):
            lab.import_data(file, **options)
    lab.import_data(file, date="2023-03-07", columns={"seconds": "time"})
    assert lab.sql("SELECT epoch(min(ts)::TIMESTAMP) % 86400 FROM book").item() == pytest.approx(float(times[0]))


@pytest.mark.parametrize(
    ("symbol", "stamps", "zone", "venue", "known"),
    [
        ("7777.T", ["2023-03-07", "2023-03-08"], "Asia/Tokyo", ("XTKS", "file"), "2023-03-07 06:00"),
        ("7777.T", ["1678114800", "1678201200"], "Asia/Tokyo", ("XTKS", "file"), "2023-03-07 06:00"),
        (
            "TOYO",
            ["2023-03-07 00:00+09:00", "2023-03-08 00:00+09:00"],
            "Asia/Tokyo",
            ("XTKS", "guess"),
            "2023-03-07 10:00",
        ),
        (
            "VOD",
            ["2023-03-24 00:00+00:00", "2023-03-27 00:00+01:00"],
            "Europe/London",
            ("XLON", "guess"),
            "2023-03-24 19:00",
        ),
        ("ACME.NS", ["2023-03-07", "2023-03-08"], "Asia/Kolkata", ("XBOM", "guess"), "2023-03-07 13:30"),
        ("BRK.B", ["2023-03-07", "2023-03-08"], "America/New_York", ("XNYS", "guess"), "2023-03-07 21:00"),
        (
            "NIFTY",
            ["2023-03-06 09:15", "2023-03-06 09:30", "2023-03-06 15:15"],
            "Asia/Kolkata",
            ("XBOM", "guess"),
            "2023-03-06 04:00",
        ),
    ],
)
def test_a_market_is_known_by_its_suffix_offset_or_hours(lab, symbol, stamps, zone, venue, known):
    (part,) = lab.import_data(write("a.csv", "date,symbol,close", *(f"{stamp},{symbol},9" for stamp in stamps)))
    assert (part.timezone, facts.venue(part), str(column(lab, "known_ts")[0])[:16]) == (zone, venue, known)


def test_a_table_of_several_markets_and_exchanges_keeps_each_ones_clock(lab):
    rows = [f"2023-03-07,{symbol},{venue},9" for symbol, venue in (("0005.HK", ""), ("ACME", "NYSE"), ("ETH-USD", "x"))]
    parts = lab.import_data(write("a.csv", "date,symbol,exchange,close", *rows))
    assert [part.in_file.venue for part in parts] == ["XHKG", "NYSE", "x"]
    assert [known.hour for known in column(lab, "known_ts")] == [8, 21, 0]


def test_odd_bars_are_mended_and_counted(lab):
    rows = [f"{day},10,12,9,11,5.5,5" for day in days(12)]
    rows[1] = rows[1].replace(",10,", ",0,")
    rows[2] = rows[2].replace(",11,5.5", ",16,8")
    rows[3] = rows[3].replace(",5.5", ",-inf")
    rows[4] = rows[4].replace(",11,5.5", ",inf,inf")
    rows[5] = rows[5].replace("10,12,9,11,5.5", "0,0,0,0,0")
    rows.append(rows[-1].removesuffix("5") + "6")
    (part,) = lab.import_data(write("ACME.csv", "date,open,high,low,close,adj close,volume", *rows))
    counts = {name: count for name, count in vars(part.quality).items() if count}
    assert counts == {"zero_prices": 2, "outside_range": 1, "missing": 3, "revised": 1}
    assert column(lab, "open")[:3] == [10, None, 10] and column(lab, "adj_close")[3] == 5.5
    assert (part.rows, column(lab, "volume")[-1]) == (10, 6)


def bars_read(lab, files):
    settings = ("data.kind=bars", "features.groups=last_return", "features.window=2")
    with sampled(lab, files, *settings) as source:
        return source.bars


def test_a_study_does_not_see_a_close_outside_the_range(lab):
    rows = [f"{day},{13 if k == 30 else 10},12,9,{16 if k == 20 else 11}" for k, day in enumerate(days(200))]
    bars = bars_read(lab, write("ACME.csv", "date,open,high,low,close", *rows))
    assert (bars.height, bars["close"].max(), bars["open"].max()) == (199, 11, 10)


@pytest.mark.parametrize("second", [slice(90, 200), slice(100, 200)], ids=["overlapping", "following"])
def test_an_absent_adjusted_close_carries_the_factor(lab, second):
    factors = [0.6] * 50 + [0.8] * 50
    old = [f"{day},100,{100 * factor}" for day, factor in zip(days(100), factors, strict=True)]
    old[10] = old[10].rpartition(",")[0] + ","
    new = [f"{day},100" for day in days(200)[second]]
    files = [write("ACME_2023.csv", "date,close,adj close", *old), write("ACME_2024.csv", "date,close", *new)]
    assert bars_read(lab, files)["close"].to_list() == pytest.approx([100] * 50 + [100 * 0.8 / 0.6] * 150)


def test_crsp_is_keyed_by_permno_and_adjusted_by_its_returns(lab):
    rows = ["20230301,OLD,100,C,2", "20230302,OLD,-102,0.02,2", "20230303,NEW,50,0.0,1", "20230306,NEW,55,B,1"]
    lab.import_data(write("crsp.csv", "PERMNO,date,TICKER,PRC,RET,CFACPR", *(f"90001,{row}" for row in rows)))
    assert column(lab, "symbol") == ["90001"] * 4 and column(lab, "close") == [50, 51, 50, 55]
    assert column(lab, "adj_close") == pytest.approx([50 / 1.02, 50, 50, 55])


def test_pieces_with_and_without_a_trade_count_are_one_table(lab):
    rows = [f"{day},ETHUSDT,9" for day in days(9)]
    lab.import_data(write("a.csv", "date,symbol,close", *rows[:3]))
    assert column(lab, "trade_count") == [None] * 3
    lab.import_data(write("b.csv", "date,symbol,close,trades", *(f"{row},7" for row in rows[2:4])))
    lab.import_data(write("c.csv", "date,symbol,close,trades", *(f"{row},8" for row in rows[7:])))
    counts = [None, None, 7, 7, 8, 8]
    assert column(lab, "trade_count") == timeseries.bars(lab.pool())["trade_count"].to_list() == counts
    stored = json.loads((lab.workspace.store / "manifest.json").read_text())["parts"][0]
    assert "extras" not in stored and "trade_count" not in lab.pool().scan(lab.pool().parts[0]).collect_schema()


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(table, "BLOCK_BYTES", 150)


def test_interleaved_quotes_are_sorted_and_counted(lab, small_blocks):
    order = [0, 6, 1, 7, 3, 8, 2, 9, 4, 10, 5, 11]
    rows = [f"{k},1.25,{k + 1},1.26,4,{1678183200000 + k // 2},1678183200999" for k in order]
    (part,) = lab.import_data(write("ABCUSDT-bookTicker-2023-03-07.csv", *rows))
    assert (column(lab, "bid_sz_1", "book"), part.quality.reordered) == (list(range(1, 13)), 5)


def test_ctp_totals_become_each_rows_own(lab, small_blocks):
    header = "TradingDay,InstrumentID,LastPrice,Volume,Turnover,UpdateTime,UpdateMillisec,BidPrice1,BidVolume1,"
    rows = [
        f"20230308,{name},3999,{total},{total * 10},21:00:0{k // 2},{k % 2 * 500},3999,6,4000,6,20230307"
        for k, total in enumerate([100, 101, 104, 104, 110, 2])
        for name in ("rb2305", "rb2310")
    ]
    lab.import_data(write("ticks.csv", header + "AskPrice1,AskVolume1,ActionDay", *rows))
    assert column(lab, "volume", "book") == [None, 1, 3, 0, 6, 2] * 2
    assert column(lab, "ts", "book")[1] == datetime(2023, 3, 7, 13, 0, 0, 500_000)
    assert resample.book(lab.pool(), "1s").select("volume", "quote_volume").rows()[:3] == [(1, 10), (3, 30), (8, 80)]


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        (
            "<DATE>\t<TIME>\t<BID>\t<ASK>\t<LAST>\t<VOLUME>\t<FLAGS>",
            [f"2023.03.07\t10:00:0{k}.000\t{quote}\t\t\t6" for k, quote in enumerate(["1\t3", "2\t", "\t4", "\t"] * 2)],
        ),
        (
            "#RIC,Date-Time,Type,Price,Volume,Bid Price,Bid Size,Ask Price,Ask Size",
            [
                f"ESH3,2023-03-07T10:00:0{k}Z,{row}"
                for k, row in enumerate(["Quote,,,1,5,3,5", "Quote,,,2,5,,", "Quote,,,,,4,5", "Trade,4,1,,,,"] * 2)
            ],
        ),
    ],
    ids=["MetaTrader", "LSEG"],
)
def test_an_empty_quote_is_an_unchanged_one_where_only_changes_are_sent(lab, small_blocks, header, rows):
    lab.import_data(write("EURUSD.csv", header, *rows))
    assert column(lab, "mid", "book") == [2, 2.5, 3, 3] * 2


def test_trades_make_the_bars_that_a_plain_loop_does(lab):
    rng = np.random.default_rng(0)
    ms, sizes = np.sort(rng.integers(0, 630_000, 300)), rng.integers(1, 9, 300)
    prices, buys = 100 + rng.integers(0, 50, 300) / 4, rng.random(300) < 0.5
    sides = np.where(buys, "Buy", "Sell")
    frame = pl.DataFrame({"time": ms + 1678183200000, "price": prices, "qty": sizes, "side": sides})
    frame.reverse().write_csv("ETHUSDT.csv")
    lab.import_data("ETHUSDT.csv")
    expected = []
    for minute in range(10):
        own = ms // 60_000 == minute
        p = prices[own]
        expected.append((p[0], p.max(), p.min(), p[-1], sizes[own].sum(), own.sum(), sizes[own & buys].sum()))
    assert resample.book(lab.pool(), "1m").select(*OHLC, "volume", "trade_count", "taker_volume").rows() == expected
    with pytest.raises(InputError, match=r"only trades.*data\.kind"):
        dataset(lab, "ETHUSDT.csv")


def test_quotes_with_no_sizes_serve_as_bars(lab):
    rows = [f"{1678183200 + k},{1 + k % 7 / 100:.2f},{1.02 + k % 7 / 100:.2f}" for k in range(300)]
    file = write("EURUSD.csv", "timestamp,bid,ask", *rows)
    with pytest.raises(InputError, match=r"no sizes.*data\.kind"):
        dataset(lab, file)
    assert bars_read(lab, file).select("date", "close", "bid", "volume").row(1) == (date(2023, 3, 7), 1.02, 1.01, None)
    assert catalog.own_store(lab.workspace).parts()[0].instrument == "currencies"


@pytest.mark.parametrize(("shut", "stretches"), [(6, 2), (20, 4)])
def test_a_holiday_that_all_symbols_share_is_no_gap(lab, shut, stretches):
    dates = days(100) + days(200)[100 + shut :]
    file = write("panel.csv", "date,symbol,close", *(f"{day},{symbol},9" for day in dates for symbol in "AB"))
    assert bars_read(lab, file)["stretch"].n_unique() == stretches


@pytest.mark.parametrize(
    ("header", "rows", "options", "message"),
    [
        ("symbol,price,size", ["AAA,40,1", "BBB,400,1"], {"symbol": "AAA"}, "would merge"),
        ("symbol,strike,bid,ask", ["SPY,390,12,13", "SPY,400,5,6"], {}, 'several contracts.*"strike"'),
        ("contract,price,size", ["ESH3,4000,1", "ESM3,4040,1"], {}, 'several contracts.*"contract"'),
        ("side,price,size", ["bid,40,1", "ask,41,1"], {}, "'bid' is not buy or sell"),
        ("order_id,action,side,price,size", ["1,add,B,40,1", "1,cancel,B,40,1"], {}, "events of orders"),
    ],
)
def test_rows_of_several_instruments_or_of_orders_do_not_become_one_stream(lab, header, rows, options, message):
    file = write("ES.csv", f"time,{header}", *(f"2023-03-07T15:00:0{k}.5Z,{row}" for k, row in enumerate(rows)))
    with pytest.raises(InputError, match=message):
        lab.import_data(file, **options)


def test_a_symbol_in_two_cases_keeps_all_its_quotes(lab, small_blocks):
    rows = (f"{1678201200 + k},{name},9,10,1,1" for k, name in enumerate(["acme", "ACME", "Acme"] * 4))
    lab.import_data(write("quotes.csv", "time,product_id,bid,ask,bid_size,ask_size", *rows))
    assert column(lab, "symbol", "book") == ["acme"] * 12


@pytest.mark.parametrize(
    ("header", "row", "view"),
    [("price,size,side", "9,2,buy", "book"), ("price,size,side", "9,2,buy", "trades"), ("bid,ask", "9,10", "book")],
)
def test_trades_alone_and_quotes_with_no_sizes_import_again(lab, header, row, view):
    lab.import_data(write("ETHUSDT.csv", f"time,{header}", *(f"{1678201200 + k},{row}" for k in range(3))))
    lab.sql(f"FROM {view}").write_csv("out.csv")
    other = api.open("other")
    other.import_data("out.csv")
    assert other.sql("FROM book").equals(lab.sql("FROM book"))


@pytest.mark.parametrize(
    "options", [{"columns": {"close": "Kurs"}}, {"select": "SELECT date, Kurs AS close FROM file"}]
)
def test_a_read_me_is_not_held_to_the_columns_of_the_data(lab, options):
    Path("all").mkdir()
    write("all/ACME.csv", "date,Kurs", "2023-03-01,7", "2023-03-02,8")
    write("all/README.txt", "Rows, 2, from the vendor", "They were downloaded by hand on a Thursday in March.")
    lab.import_data("all", **options)
    assert column(lab, "close") == [7, 8]


@pytest.mark.parametrize(
    "document",
    [
        {"Meta": {"Symbol": "ACME"}, "Daily": {"2023-03-02": {"4. close": "8"}, "2023-03-01": {"4. close": "7"}}},
        {"Open": {"1677628800000": 1, "1677715200000": 1}, "Close": {"1677628800000": 7, "1677715200000": 8}},
        {"results": [{"t": f"2023-03-0{n}T05:00:00Z", "o": 7, "h": 9, "l": 6, "c": 6 + n, "v": 5} for n in (1, 2)]},
    ],
    ids=["Alpha Vantage", "pandas", "Alpaca"],
)
def test_bars_in_json_are_bars(lab, document):
    lab.import_data(write("ACME.json", json.dumps(document)))
    assert lab.sql("SELECT date, close FROM bars ORDER BY seq").rows() == [(date(2023, 3, 1), 7), (date(2023, 3, 2), 8)]


@pytest.mark.parametrize(
    ("header", "row", "venue", "zone"),
    [
        ("time,close", "2023-03-0{n}T06:00:00Z,7", ("XNYS", "guess"), ("UTC", "file")),
        ("time,close", "2023-03-0{n}T00:00:00+09:00,7", ("XTKS", "guess"), ("Asia/Tokyo", "file")),
        ("date,exchange,close", "2023-03-0{n},XTKS,7", ("XTKS", "file"), ("Asia/Tokyo", "venue")),
        ("date,ticker,close", "2023-03-0{n},7203 JP Equity,7", ("XTKS", "file"), ("Asia/Tokyo", "venue")),
        ("date,exchange,close", "2023-03-0{n},OTC,7", ("OTC with the costs of XNYS", "guess"), (NEW_YORK, "guess")),
    ],
)
def test_only_what_a_file_says_is_reported_as_known(lab, header, row, venue, zone):
    (part,) = lab.import_data(written("ACME.csv", header, row))
    assert (facts.of_part(part)["venue"], facts.of_part(part)["timezone"]) == (venue, zone)


def test_restating_keeps_the_count_of_rows_put_in_order(lab):
    file = write("ACME.csv", "time,price,size", *(f"2023-03-07 10:00:0{k},9,1" for k in (0, 2, 1, 3)))
    (part,) = restating.state(lab.workspace, lab.import_data(file), Statement(timezone=NEW_YORK))
    assert (part.timezone, part.quality.reordered) == (NEW_YORK, 1)
