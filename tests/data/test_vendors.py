import gzip
import json
import zipfile
from pathlib import Path

import databento_dbn as dbn
import numpy as np
import polars as pl
import pyarrow as pa
import pytest

from lobtui.data import table
from lobtui.data.columns import level_columns
from lobtui.errors import InputError
from tests.helpers import dataset

MBP = """ts_recv,ts_event,publisher_id,instrument_id,action,side,price,size,flags,\
bid_px_00,ask_px_00,bid_sz_00,ask_sz_00,symbol
1729511669221230963,1,2,38,A,B,233670000000,2,130,233670000000,233740000000,139,200,AAPL
1729511669221230964,1,2,39,A,A,10010000000,5,130,9223372036854775807,10010000000,0,5,F
1729511670000000000,1,2,38,T,B,233740000000,200,0,233670000000,233740000000,139,200,AAPL
1729511670000000000,1,2,38,C,A,233740000000,200,130,233670000000,233750000000,139,7,AAPL
1729598070000000000,1,2,38,C,A,233750000000,1,130,233670000000,233750000000,139,6,AAPL
"""
TARDIS = "exchange,symbol,timestamp,local_timestamp,"
T0 = 1598918403000000


def write(name, text):
    Path(name).write_text(text)
    return name


def test_databento_splits_instruments_and_days_and_reads_both_spellings(lab):
    parts = lab.import_data(write("a.csv", MBP))
    assert sorted((p.symbol, p.date, p.rows) for p in parts) == [
        ("AAPL", "2024-10-21", 3),
        ("AAPL", "2024-10-22", 1),
        ("F", "2024-10-21", 1),
    ]
    assert lab.sql("SELECT side, price, mid FROM trades").rows() == [(1, 233.74, 233.705)]
    assert lab.sql("SELECT bid_px_1, bid_sz_1, ask_px_1 FROM book WHERE symbol = 'F'").rows() == [(None, None, 10.01)]
    prices = pl.col("price", "^.*_px_00$")
    pretty = pl.read_csv("a.csv").with_columns(
        pl.when(prices < 9e18).then((prices / 1e9).round(2)),
        pl.col("ts_recv").cast(pl.Datetime("ns")).dt.to_string("%Y-%m-%dT%H:%M:%S%.9fZ"),
    )
    assert lab.import_data(write("b.csv", pretty.write_csv()))[0].id == parts[0].id


def test_files_that_follow_on_within_a_day_are_joined(lab):
    header, *lines = MBP.splitlines(keepends=True)
    halves = [write("2.csv", header + "".join(lines[2:])), write("1.csv", header + "".join(lines[:2]))]
    assert {part.id for part in lab.import_data(halves)} == {part.id for part in lab.import_data(write("a.csv", MBP))}


@pytest.mark.parametrize("name", ["futures.mbp-1.dbn.zst", "test_data.mbp-10.dbn.zst"])
def test_dbn_agrees_with_its_makers_decoder(lab, real_data, name):
    raw = pa.input_stream(real_data / "databento" / name).read()
    decoder = dbn.DBNDecoder()
    decoder.write(raw)
    records = decoder.decode()[1:]
    part = lab.import_data(real_data / "databento" / name)[0]
    last = f"ask_px_{part.levels}, bid_sz_{part.levels}"
    shown = {r.ts_event: r.ts_recv for r in reversed(records) if str(r.action) != "T"}  # when each event's book came
    times = [shown.get(r.ts_event, r.ts_recv) if str(r.action) == "T" else r.ts_recv for r in records]
    assert lab.sql(f"SELECT epoch_ns(ts), price, size, {last} FROM book ORDER BY seq").rows() == [
        (ts, r.price / 1e9, r.size, r.levels[-1].ask_px / 1e9, r.levels[-1].bid_sz)
        for ts, r in zip(times, records, strict=True)
    ]
    assert part.instrument == "futures"
    Path("cut.dbn").write_bytes(raw[:-9])
    with pytest.raises(InputError, match="cut short"):
        lab.import_data("cut.dbn")


def test_the_real_databento_csv_has_a_damaged_number(lab, real_data):
    source = real_data / "databento" / "aapl.mbp-10.csv.gz"
    with pytest.raises(InputError, match=r"line 22: column 'bid_px_02' holds '2 33.53'"):
        lab.import_data(source)
    lab.import_data(write("mended.csv", gzip.decompress(source.read_bytes()).decode().replace(" ", "")))
    raw = pl.read_csv("mended.csv").select("bid_px_09", "ask_sz_03")
    assert lab.sql("SELECT bid_px_10, ask_sz_4 FROM book ORDER BY seq").rows() == raw.rows()


def test_real_tardis_files(lab, real_data):
    assert {p.symbol: (p.levels, p.rows) for p in lab.import_data(real_data / "tardis")} == {
        "BTCUSDT": (5, 10),
        "XBTUSD": (0, 10),
        "BTC-PERPETUAL": (10, 1),
    }
    first = lab.sql("SELECT mid, spread, ask_sz_1, bid_px_5 FROM book WHERE symbol = 'BTCUSDT' AND seq = 0")
    assert first.row(0) == (11657.075, 0.01, 1.714, 11655.68)
    with pytest.raises(InputError, match="only trades"):
        lab.run(settings={"data.symbols": "XBTUSD"})


@pytest.mark.parametrize(
    "order", [[["book.csv", "trades.csv"]], ["book.csv", "trades.csv"], ["trades.csv", "book.csv"]]
)
def test_tardis_trades_meet_the_book_that_was_known(lab, order):
    header = TARDIS + "asks[0].price,asks[0].amount,bids[0].price,bids[0].amount\n"
    write("book.csv", header + f"x,PEPE,1,{T0 + 10},0.00000121,5,0.00000119,0.5\nx,PEPE,1,{T0 + 30},3e-6,1,1e-6,1\n")
    trades = "".join(f"x,PEPE,1,{T0 + at},a,buy,0.00000121,2\n" for at in (5, 30, 40))
    write("trades.csv", TARDIS + "id,side,price,amount\n" + trades)
    for paths in order:
        lab.import_data(paths)
    rows = lab.sql("SELECT type, mid FROM book ORDER BY seq").rows()
    assert rows == [(4, None), (0, 1.2e-6), (4, 1.2e-6), (0, 2e-6), (4, 2e-6)]


def test_incremental_l2_matches_a_book_kept_in_dicts(lab, monkeypatch):
    monkeypatch.setattr(table, "BLOCK_BYTES", 3000)
    random, lines, expected, book = np.random.default_rng(0), [], [], None
    for message in range(300):
        snapshot = message in (3, 150, 151)
        book = {"ask": {}, "bid": {}} if snapshot else book
        for _ in range(random.integers(1, 6)):
            side = random.choice(["ask", "bid"])
            price, amount = 100 + random.integers(1, 9) * (0.5 if side == "ask" else -0.5), random.integers(0, 3)
            lines.append(f"x,S,1,{T0 + message},{str(snapshot).lower()},{side},{price},{amount}\n")
            if book:
                book[side][price] = amount
        sides = [
            sorted((i for i in (book or {}).get(s, {}).items() if i[1]), reverse=s == "bid") for s in ("ask", "bid")
        ]
        expected.append(
            tuple(v for k in range(3) for side in sides for v in (side[k] if k < len(side) else (None,) * 2))
        )
    lab.import_data(write("l2.csv", TARDIS + "is_snapshot,side,price,amount\n" + "".join(lines)), levels=3)
    assert lab.sql("SELECT COLUMNS('_(px|sz)_') FROM book ORDER BY seq").rows() == expected


def tardis_trade(exchange, symbol, trade_id="a"):
    return TARDIS + f"id,side,price,amount\n{exchange},{symbol},1,{T0},{trade_id},buy,200,50\n"


def test_sizes_in_dollars_or_contracts_become_coins(lab):
    expected = {
        ("deribit", "BTC-PERPETUAL"): 0.25,
        ("deribit", "BTC_USDC-PERPETUAL"): 50,
        ("bitmex", "XBTUSD"): 0.25,
        ("okex-swap", "BTC-USD-SWAP"): 25,
        ("okex-swap", "BTC-USDT-SWAP"): 0.5,
        ("okex", "BTC-USDT"): 50,
    }
    header = "asks[0].price,asks[0].amount,bids[0].price,bids[0].amount\n"
    book = write("book.csv", TARDIS + header + f"deribit,ETH-PERPETUAL,1,{T0},200,50,100,50\n")
    lab.import_data([book, *(write(f"{k}.csv", tardis_trade(*key)) for k, key in enumerate(expected))])
    assert dict(lab.sql("SELECT symbol, size FROM trades").rows()) == {key[1]: size for key, size in expected.items()}
    assert lab.sql("SELECT ask_sz_1, bid_sz_1 FROM book WHERE mid > 0").rows() == [(0.25, 0.5)]
    with pytest.raises(InputError, match="--instrument futures"):
        lab.import_data(write("a.csv", tardis_trade("okex-swap", "XYZ-USDT-SWAP")))
    assert lab.import_data("a.csv", instrument="futures")[0].instrument == "futures"


def test_tardis_tells_forced_sales_from_the_rest(lab):
    for name, trade_id in (("x_liquidations_2020-09-01_S.csv", "a"), ("renamed.csv", "")):
        with pytest.raises(InputError, match="holds liquidations"):
            lab.import_data(write(name, tardis_trade("binance-futures", "S", trade_id)))
    assert lab.import_data(write("liquidation study trades.csv", tardis_trade("binance-futures", "S")))


def test_tardis_never_pairs_a_book_with_another_exchanges_trades(lab):
    book = write("book.csv", TARDIS + f"ask_amount,ask_price,bid_price,bid_amount\nbinance,S,1,{T0},1,3,2,1\n")
    trades = write("trades.csv", tardis_trade("bybit", "S"))
    with pytest.raises(InputError, match="--by-venue"):
        lab.import_data([book, trades])
    parts = lab.import_data([book, trades], by_venue=True)
    assert {part.symbol: (part.levels, part.rows) for part in parts} == {"S@binance": (1, 1), "S@bybit": (0, 1)}


def bybit(kind, second, bids, asks):
    data = {"s": "ABCUSDT", "b": bids, "a": asks, "u": second, "seq": 1}
    return json.dumps(
        {"topic": "orderbook.500.ABCUSDT", "type": kind, "ts": 1678183200000 + 1000 * second, "data": data}
    )


def test_bybits_dumps_are_rebuilt(lab, monkeypatch):
    monkeypatch.setattr(table, "BLOCK_BYTES", 1000)
    lines = [
        bybit("snapshot", 0, [["99.99", "5"], ["99.98", "7"]], [["100.00", "6"]]),
        bybit("delta", 1, [["99.99", "6"]], []),
        "",
        bybit("delta", 2, [["99.99", "0"]], [["99.99", "1.5"]]),
        bybit("snapshot", 3, [["99.5", "1"]], []),
    ]
    with zipfile.ZipFile("2023-03-07_ABCUSDT_ob500.data.zip", "w") as archive:
        archive.writestr("2023-03-07_ABCUSDT_ob500.data", "\r\n".join(lines))
    (part,) = lab.import_data(archive.filename, levels=2)
    assert (part.symbol, part.in_file.venue, part.first_ts_ns) == ("ABCUSDT", "bybit", 1678183200 * 10**9)
    assert lab.sql("SELECT bid_px_1, bid_sz_1, bid_px_2, ask_sz_1 FROM book ORDER BY seq").rows() == [
        (99.99, 5, 99.98, 6),
        (99.99, 6, 99.98, 6),
        (99.98, 7, None, 1.5),
        (99.5, 1, None, None),
    ]
    for damaged, cause in ((lines[4][:-20], "this is not a whole"), (lines[4].replace("99.5", "x"), "a level")):
        with pytest.raises(InputError, match=f"line 5: {cause}"):
            lab.import_data(write("a.data", "\n".join([*lines[:4], damaged])))


def write_fi2010(name, labels_look_back, seed=0):
    mid = np.random.default_rng(seed).choice([-1, 0, 1], 600).cumsum() / 100
    matrix = np.random.default_rng(seed).standard_normal((149, 600))
    matrix[0], matrix[2] = mid + 0.01, mid - 0.01
    matrix[-5:] = 2 - np.sign(np.diff(mid, prepend=0) if labels_look_back else np.diff(mid, append=0)).round()
    np.savetxt(name, matrix, "%16.7e", "")
    return name


@pytest.mark.parametrize("labels_look_back", [False, True])
def test_fi2010_labels_always_describe_the_future(lab, labels_look_back):
    names = [write_fi2010(f"{part}_Dst_NoAuction_ZScore_CF_7.txt", labels_look_back) for part in ("Train", "Test")]
    data = dataset(lab, names, name="deeplob")
    fold, samples = data.folds[0], data.source
    assert {samples.dates[day] for day in samples.day[fold.test]} == {"2010-06-10"}
    moves = np.sign((samples.mid[fold.train + 1] - samples.mid[fold.train]).round(6))
    assert np.array_equal(data.target.values(data.labels, 0)[fold.train] - 1, moves)


@pytest.mark.parametrize("horizon", [20, 100])
def test_real_fi2010_labels_start_at_their_own_row(lab, real_data, horizon):
    data = dataset(lab, real_data / "fi2010" / "KESBV.parquet", f"label.horizon={horizon}", name="deeplob")
    rows, mid = data.folds[0].train, data.source.mid

    def likeness(ahead):
        return np.corrcoef(data.labels.moves[rows, 0], np.sign(mid[rows + ahead] - mid[rows + ahead - 1]))[0, 1]

    assert likeness(0) < 0.2 and likeness(1) > 0.3


def test_fi2010_labels_are_moved_by_one_row_less_than_their_span(lab):
    matrix = np.loadtxt(name := write_fi2010("Train_CF_7.txt", labels_look_back=True))
    mid = matrix[0]
    ahead = np.sign((np.convolve(mid, np.ones(5) / 5, "valid")[1:] - mid[:-5]).round(9))  # of the next five rows
    matrix[-2] = 2 - np.concatenate([np.zeros(4), ahead, [0]])
    np.savetxt(name, matrix, "%16.7e", "")
    data = dataset(lab, name, "label.horizon=50", "split.validation=0.5", name="deeplob")
    rows = data.folds[0].train
    assert np.array_equal(data.labels.moves[rows, 0], ahead[data.source.seq[rows]])


@pytest.mark.parametrize("rounds", [1, 2])
def test_fi2010s_five_stocks_stay_apart(lab, rounds):
    stocks = np.tile(np.repeat(range(5), [20, 50, 30, 40, 100]), rounds)
    matrix = np.ones((149, len(stocks)))
    matrix[0] = np.array([0.4, -1, -0.5, -1, 1.4])[stocks] + np.random.default_rng(0).normal(0, 0.01, len(stocks))
    matrix[1] = stocks + 1
    np.savetxt("Train_CF_7.txt", matrix, "%16.7e", "")
    lab.import_data("Train_CF_7.txt")
    found = lab.sql(
        "SELECT symbol, ask_sz_1, count(*), round(epoch_ns(max(ts)) % 1e9 / 1e8) FROM book GROUP BY ALL ORDER BY 1"
    )
    assert found.rows() == [(f"FI-2010-{k + 1}", k + 1, count, rounds) for k, count in enumerate(np.bincount(stocks))]


def test_real_fi2010_stocks_stay_apart_with_or_without_their_names(lab, real_data):
    stocks = {path.stem: pl.read_parquet(path).filter(Day=8) for path in sorted((real_data / "fi2010").iterdir())}
    order = ["KESBV", "RTRKS", "SAMPO", "RTRKS", "KESBV"]
    pl.concat(stocks[name] for name in order).write_parquet("five.parquet")
    assert [part.rows for part in lab.import_data("five.parquet")] == [stocks[name].height for name in order]
    assert len(lab.import_data(real_data / "fi2010")) == 30


def test_an_fi2010_table_is_split_by_its_symbols(lab):
    values = dict.fromkeys([*level_columns(10), *(f"Label_{horizon}" for horizon in (10, 20, 30, 50, 100))], 1)
    pl.DataFrame({"Symbol": ["A", "B", "A"], **values}).write_csv("two.csv")
    assert {part.symbol: part.rows for part in lab.import_data("two.csv")} == {"A": 2, "B": 1}
    with pytest.raises(InputError, match="A and B, which --symbol would merge"):
        lab.import_data("two.csv", symbol="C")


def test_fi2010_says_what_it_lacks_and_gives_no_free_skill(lab):
    data = write_fi2010("Train_CF_7.txt", labels_look_back=True)
    with pytest.raises(InputError, match="no real prices or sizes"):
        lab.run(data=data)
    summary = lab.run("deeplob", {"only": "last_move", "label.kind": "given"}, data=data).summary
    assert summary["models"]["last_move"]["test"]["accuracy"] == 1
    assert (summary["verdict"]["grade"], summary["backtests"]) == ("inconclusive", {})
    with pytest.raises(InputError, match="label_10"):
        lab.run(
            "deeplob", {"only": "logistic", "features.sql": "SELECT symbol, date, seq, label_10 FROM book"}, data=data
        )
    with pytest.raises(InputError, match="repeats days"):
        lab.import_data(write_fi2010("Train_CF_9.txt", False))


@pytest.mark.parametrize(
    ("header", "time", "options"),
    [
        ("timestamp", "2024-03-14T10:00:00.25Z", {}),
        ("Time", "2024-03-14 11:00:00.250+01:00", {}),
        ("time", "2024/03/14 06:00:00.25", {"timezone": "America/New_York"}),
        ("date,time", "14.03.2024,10:00:00.25", {}),
        ("datetime", "3/14/2024 10:00:00.25 AM", {}),
        ("date,time", "3/14/24,10:00:00.25", {}),
        ("time", "14-Mar-2024 10:00:00.25", {}),
        ("time", '"March 14, 2024 10:00:00.25"', {}),
        ("ts", "1710410400250", {}),
        ("ts", "1710410400.25", {}),
        ("time", "36000.25", {"date": "2024-03-14"}),
        ("when", "10:00:00.25", {"date": "2024-03-14", "columns": {"ts": "When"}}),
    ],
)
def test_snapshots_with_any_spelling_of_time(lab, header, time, options):
    text = f"{header},Bid,Ask,Bid Size,Ask Size\n{time},0.1,0.2,3,4\n"
    assert lab.import_data(write("abc.csv", text), **options)[0].symbol == "ABC"
    rows = lab.sql("SELECT epoch_ns(ts), mid, spread, bid_sz_1, ask_sz_1 FROM book").rows()
    assert rows == [(1710410400250_000_000, 0.15, 0.1, 3, 4)]


def test_half_a_level_is_damage(lab):
    with pytest.raises(InputError, match="line 3: a level has a price but no size"):
        lab.import_data(write("abc.csv", "ts,bid,ask,bid size,ask size\n1710410400,,2,,4\n1710410401,,2,3,4\n"))


def test_snapshots_say_what_they_need(lab):
    write("abc.csv", "time,bid,offer px,bid qty,on offer\n03/04/2024 10:00:00,1,2,3,4\n")
    with pytest.raises(InputError, match="--column ask_sz_1=NAME"):
        lab.import_data("abc.csv")
    with pytest.raises(InputError, match="--day-first"):
        lab.import_data("abc.csv", columns={"ask_sz_1": "on offer"})
    assert lab.import_data("abc.csv", columns={"ask_sz_1": "on offer"}, day_first=True)[0].date == "2024-04-03"


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_an_exported_dataset_imports_again(lab, day, suffix):
    from lobtui.data import extracts

    query = "SELECT * EXCLUDE (order_id) FROM book ORDER BY seq"
    books = lab.pool(day)
    before = lab.sql(query)
    extracts.write(lab.workspace, books, Path(f"out.{suffix}"))
    books.store.remove(books.parts)
    lab.import_data(f"out.{suffix}", timezone="America/New_York")
    assert lab.sql(query).equals(before)
