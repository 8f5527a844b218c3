import json
from datetime import date, datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from lobtui import api, resources
from lobtui.cli import invoke
from lobtui.data import catalog, extracts, intervals, reference, timeseries
from lobtui.data.importer import import_paths
from lobtui.data.simulate import timed
from lobtui.data.store import Pool
from lobtui.errors import InputError
from tests.helpers import write_pair


def imported(lab, name, text, **options):
    Path(name).write_text(text)
    return Pool(catalog.own_store(lab.workspace), lab.import_data(name, **options))


def times(frame):
    return [(str(ts), str(known)) for ts, known in frame.select("ts", "known_ts").rows()]


def klines(*bars):
    """Each is its open and close in minutes from the start of 2024, and a price."""
    start = 1_704_067_200_000
    return "".join(f"{start + a * 60_000},{p},{p},{p},{p},1,{start + b * 60_000 - 1},5,1,0,0,0\n" for a, b, p in bars)


def test_intervals_have_one_spelling():
    assert [intervals.normal(text) for text in ("60min", "24H", "7 days", "1M", "1000ms")] == [
        "1h",
        "1d",
        "1w",
        "1mo",
        "1s",
    ]
    for text in ("", "0m", "m", "1x", "-1h", "99999999d"):
        with pytest.raises(InputError):
            intervals.length_ns(text)


def test_an_outage_leaves_short_merged_and_missing_bars(lab):
    text = klines((0, 60, 1), (60, 70, 1.1), (88, 148, 1.2), (148, 180, 1.3), (180, 240, 1.4), (360, 420, 1.5))
    pool = imported(lab, "BTCUSDT-1h-2024-01.csv", text)
    bars, quality = timeseries.bars(pool), pool.parts[0].quality
    assert (bars["seq"] - bars["seq"][0]).to_list() == [0, 1, 2, 3, 6]
    assert bars.select("open", "close", "volume").row(1) == (1.1, 1.2, 2)
    assert times(bars)[1:3] == [
        ("2024-01-01 01:00:00", "2024-01-01 02:28:00"),
        ("2024-01-01 02:28:00", "2024-01-01 03:00:00"),
    ]
    assert (quality.gaps, quality.short_bars, quality.tied_times) == (1, 1, 1)


def test_the_newest_piece_wins_and_nothing_doubles(lab):
    old = imported(lab, "BTCUSDT-1h-a.csv", klines((0, 60, 1), (60, 120, 2), (120, 180, 3)), symbol="BTCUSDT")
    imported(lab, "BTCUSDT-1h-b.csv", klines((60, 120, 2.5), (240, 300, 8)), symbol="BTCUSDT")
    stored = old.store.parts()
    lab.import_data("BTCUSDT-1h-a.csv", symbol="BTCUSDT", interval="60m")
    assert old.store.parts() == stored
    assert_frame_equal(lab.sql("FROM bars ORDER BY seq"), united := timeseries.bars(lab.pool()))
    assert united["close"].to_list() == [1, 2.5, 3, 8]
    assert timeseries.bars(catalog.versions(lab.workspace, [old.parts[0].id]))["close"].to_list() == [1, 2, 3]
    assert lab.sql("FROM trades").is_empty() and "value" in lab.sql("FROM series").columns


def test_missing_versions_are_named_and_leave_the_sample_packed(lab):
    with pytest.raises(InputError, match=r"differ: GOOG 2012-06-21 from goog\.csv\. Import"):
        catalog.requested(lab.workspace, [{"id": "a", "symbol": "GOOG", "date": "2012-06-21", "origin": "goog.csv"}])
    assert not lab.workspace.root.exists()


def test_pieces_adjusted_before_and_after_a_split_meet_without_a_jump(lab):
    imported(lab, "a.csv", "date,symbol,close\n2024-01-02,X,100\n2024-01-03,X,110\n2024-01-04,X,120\n")
    imported(lab, "b.csv", "date,symbol,close\n2024-01-04,X,30\n2024-01-05,X,33\n")
    assert timeseries.bars(lab.pool()).select(pl.coalesce("adj_close", "close")).to_series().to_list() == [
        25,
        27.5,
        30,
        33,
    ]


@pytest.mark.parametrize(
    ("name", "stamps", "options", "first"),
    [
        ("X", ("2024-03-08", "2024-03-11"), {}, ("2024-03-08 14:30:00", "2024-03-08 21:00:00")),
        ("X", ("1926-07-01", "1926-07-02"), {}, ("1926-07-01 13:30:00", "1926-07-01 20:00:00")),
        ("X", ("1709856000", "1710115200"), {}, ("2024-03-08 14:30:00", "2024-03-08 21:00:00")),
        (
            "X",
            ("2024-03-08 00:00:00-05:00", "2024-03-11 00:00:00-04:00"),
            {},
            ("2024-03-08 14:30:00", "2024-03-08 21:00:00"),
        ),
        ("X", ("2024-03-08", "2024-03-11"), {"timezone": "Asia/Tokyo"}, ("2024-03-08 00:30:00", "2024-03-08 10:00:00")),
        ("X", ("2024-03-04", "2024-03-11"), {}, ("2024-03-04 14:30:00", "2024-03-10 20:00:00")),
        ("X", ("2024-03-08 09:30", "2024-03-08 09:35"), {}, ("2024-03-08 14:30:00", "2024-03-08 14:35:00")),
        ("BTC-USD", ("2024-03-08", "2024-03-09"), {}, ("2024-03-08 00:00:00", "2024-03-09 00:00:00")),
        ("BTC-USD", ("2024-03-08 08:00", "2024-03-09 08:00"), {}, ("2024-03-08 08:00:00", "2024-03-09 08:00:00")),
    ],
)
def test_when_a_bar_opens_and_is_known(lab, name, stamps, options, first):
    bars = timeseries.bars(imported(lab, f"{name}.csv", "Date,Close\n{},1\n{},2\n".format(*stamps), **options))
    assert times(bars)[0] == first and bars["symbol"][0] == name and str(bars["date"][0]) == first[0][:10]


def test_fred_values_are_known_on_the_next_business_day(lab):
    days = "".join(f"2024-08-{day},5.33\n" for day in (29, 30, 31))
    series = timeseries.series(imported(lab, "DFF.csv", f"DATE,DFF\n2024-08-28,.\n{days}2024-09-01,5.3\n"))
    assert [known[:16] for _, known in times(series)] == ["2024-08-30 20:30", *["2024-09-03 20:29"] * 3]
    assert series["known_ts"].is_sorted() and series["known_ts"].is_unique().all()
    monthly = timeseries.series(
        imported(lab, "fredgraph.csv", "observation_date,CPI\n1969-12-01,37.7\n1970-01-01,37.9\n")
    )
    assert monthly.select("interval", "seq", "known_ts").row(0) == ("1mo", -1, datetime(1970, 3, 1))


def test_a_wide_table_is_bars_or_series_by_its_names_and_values(lab):
    text = "Date,{},DAY,BID\n2024-01-02,10,{},\n2024-01-03,10.1,20.2,5\n2024-01-04,10.2,20.1,5.01\n"
    assert [(p.kind, p.symbol, p.rows) for p in imported(lab, "a.csv", text.format("BRK.B", 20)).parts] == [
        ("bars", "BID", 2),
        ("bars", "BRK.B", 3),
        ("bars", "DAY", 3),
    ]
    assert imported(lab, "b.csv", text.format("AAPL", -20)).parts[0].kind == "series"
    assert imported(lab, "c.csv", text.format("oil temperature", 20)).parts[0].kind == "series"
    assert imported(lab, "d.csv", text.format("AAPL", 20), kind="series").parts[0].kind == "series"
    assert imported(lab, "e.csv", text.format("oil temperature", 20), kind="bars").parts[0].kind == "bars"


def test_the_report_counts_and_stays_short(lab, capsys):
    days = np.busday_offset("2024-01-02", np.arange(30))
    rows = [f"{day},S{k},{50 if (k, n) >= (99, 20) else 100},9" for k in range(100) for n, day in enumerate(days)]
    rows = [rows[0], *rows[:40], *rows[41:70], rows[70].replace("100,9", "null,null"), *rows[71:]]
    Path("panel.csv").write_text("\n".join(["date,ticker,close,market cap", *rows]))
    invoke(["import", "panel.csv"])
    assert capsys.readouterr().out.splitlines()[-2:] == [
        "  counted        gaps 2, duplicates 1, missing values 1, short bars 0, suspect jumps 1",
        "  largest jumps  S99 2024-01-30 -50%",
    ]
    assert api.open().sql("SELECT count(*), min(market_cap) FROM bars").row(0) == (2998, 9)
    with pytest.raises(InputError, match="removed whole"):
        invoke(["data", "s1", "2024-02", "--remove"])
    invoke(["data", "--file", "panel.csv", "--remove"])
    assert not catalog.own_store(api.open().workspace).parts()


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("2024-01-04,1,x\n", "line 4: column 'close' holds 'x'"),
        ("2024-01-04,1", "line 4: the line is cut off"),
        ("2024-01-04,1,\n", "line 4: the close is empty"),
        ("2024-01-01,1,2\n2024-01-05,1,2\n", "line 4: time runs backwards"),
        ("2024-01-03,1,3\n", "line 4: X has a second row"),
        ("soon,1,3\n", "line 4: 'soon' is not a time"),
    ],
)
def test_a_broken_table_is_refused_with_its_line(lab, rows, message):
    with pytest.raises(InputError, match=message):
        imported(lab, "X.csv", "date,open,close\n2024-01-02,1,2\n2024-01-03,1,2\n" + rows)
    assert not catalog.own_store(lab.workspace).parts()


def test_a_log_beside_order_books_is_passed_over(lab):
    folder = write_pair(Path("day"), [(34_200, 1, 1, 10, 100, 1)], [(200, 1, 100, 1)])
    (folder / "my orders.csv").write_text("date,quantity\n2012-06-21,5\n2012-06-21,7\n")
    assert import_paths(catalog.own_store(lab.workspace), [folder]).passed_over == ["day/my orders.csv"]
    with pytest.raises(InputError, match="a second row"):
        lab.import_data(folder / "my orders.csv")


def test_reference_data_matches_across_spellings(lab):
    imported(lab, "old.csv", "ticker,start_date,end_date\nBRK.B,2010-02-16,\nBF.B,,2001-01-02\nBFB,2005-01-03,\n")
    imported(lab, "new.csv", "ticker,start_date,end_date\nBRK.B,2010-02-16,2020-01-02\n")
    imported(lab, "sectors.csv", "Symbol,Sector\nBRK-B,Financials\n")
    imported(
        lab,
        "f.csv",
        "Prose, and more.\n\n,Mkt-RF,RF\n19260701,  1.50, 0.01\n19260702,-99.99, 0.02\n\nCopyright 2024 K\n",
    )
    pool = lab.pool()
    assert reference.members(pool, ["BRKB", "BF.B", "Z"]).rows() == [
        ("BF.B", date(1900, 1, 1), date(2001, 1, 2)),
        ("BF.B", date(2005, 1, 3), None),
        ("BRKB", date(2010, 2, 16), date(2020, 1, 2)),
    ]
    assert len(reference.members(pool, ["BF.B", "BFB"])) == 2
    assert reference.sectors(pool, ["brk.b"]).rows() == [("brk.b", "Financials", None)]
    assert reference.factors(pool).drop("date").to_dict(as_series=False) == {
        "market": [0.015, None],
        "risk_free": [0.0001, 0.0002],
    }
    assert reference.members(pool.of("bars"), ["Z"]) is None and lab.sql("SELECT count(*) FROM members").item() == 3


def test_an_old_workspace_opens_and_its_sample_is_completed(lab, day):
    store = catalog.sample_store(lab.workspace)
    (part,) = import_paths(store, [day]).parts
    stored = json.loads((store.root / "manifest.json").read_text())
    for key in ("interval", "last_date", "jumps"):
        del stored["parts"][0][key]
    stored["parts"][0]["quality"] = dict(list(stored["parts"][0]["quality"].items())[:7])
    (store.root / "manifest.json").write_text(json.dumps(stored | {"format": 1}))
    assert store.parts() == [part] and catalog.current(lab.workspace) is None
    pool = catalog.available(lab.workspace)
    assert len({part.kind for part in pool.parts}) == 5 and catalog.current(lab.workspace)
    assert all(part.simulated and part.symbol.startswith("SIM") for part in pool.parts)
    assert sum(path.stat().st_size for path in resources.bundled("sample_data").iterdir()) < 5e6


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_what_is_exported_imports_again(lab, suffix):
    timed.write_klines(Path("all"), days=2)
    timed.write_panel(Path("all"), 10, days=9, members=True, factors=True)
    timed.write_rate(Path("all"), days=9)
    timed.write_channels(Path("all"), days=2)
    lab.import_data("all")
    other = api.open("other")
    for kind in ("bars", "series", "members", "sectors"):
        extracts.write(lab.workspace, lab.pool(), Path(f"{kind}.{suffix}"), kind)
        other.import_data(f"{kind}.{suffix}")
        assert_frame_equal(timeseries.united(other.pool(), kind), timeseries.united(lab.pool(), kind))
    assert {part.timezone for part in other.pool().of("bars").parts} == {"UTC", "America/New_York"}


@pytest.mark.parametrize(("kind", "low", "high"), [("bars", 0.1, 1), ("panel", -1, -0.1)])
def test_simulated_returns_are_predictable_only_where_planted(lab, kind, low, high):
    found = {}
    for edge in ("none", "planted"):
        invoke(["simulate", edge, "--kind", kind, "--edge", edge, *["--stocks", "8"] * (kind == "panel")])
        own = api.open(f"{edge} workspace")
        assert all(part.simulated for part in own.import_data(edge))
        found[edge] = own.sql("return_autocorrelation")["with_last_5"].item()
        assert own.sql("SELECT bool_and(low <= least(open, close) AND high >= greatest(open, close)) FROM bars").item()
    assert abs(found["none"]) < 0.04 and low < found["planted"] < high


def test_real_files(lab, real_data):
    def count(path):
        parts = lab.import_data(real_data / path)
        return {part.kind for part in parts}, len(parts), sum(part.rows for part in parts)

    assert count("fred") == ({"series"}, 1, 15_661)
    assert count("ltsf") == ({"series"}, 7, 7 * 17_420)
    assert count("famafrench") == ({"series"}, 5, 4 * 25_795 + 25_694)
    assert count("sp500/wide_20_stocks.csv.gz") == ({"bars"}, 20, 166_260)
    assert count("sp500/as_downloaded") == ({"bars"}, 3, 1307)
    assert count("sp500/sp500.csv") == ({"sectors"}, 1, 503)
    assert count("sp500/sp500_ticker_start_end.csv") == ({"members"}, 1, 1230)
    assert lab.sql("SELECT min(date) FROM bars WHERE symbol = 'LIFE'").item() == date(2015, 5, 7)
    assert reference.factors(lab.pool()).row(0)[:3] == (date(1926, 7, 1), 0.001, -0.0025)
