import json
from datetime import date, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from lobtui.cli import invoke
from lobtui.data import catalog, facts
from lobtui.data.holdings import holdings
from lobtui.errors import InputError
from tests.helpers import sampled

NEW_YORK = ((9.5, 16),)
SHANGHAI = ((9.5, 11.5), (13, 15))


def times(hours=NEW_YORK, minutes=5, first=date(2024, 2, 20), days=30, shift=0, without=()):
    """The starts of bars on weekdays. From the default date, they run across a change of the clocks."""
    dates = [day for day in np.busday_offset(first, np.arange(days)).tolist() if day not in without]
    after = [m for start, end in hours for m in np.arange(start * 60, end * 60, minutes).tolist()]
    return pl.Series([datetime(*day.timetuple()[:3]) + timedelta(minutes=m + shift) for day in dates for m in after])


def in_zone(ts, zone, venue="America/New_York"):
    return ts.dt.replace_time_zone(venue).dt.convert_time_zone(zone).dt.replace_time_zone(None)


def walk(count):
    return (100 + np.random.default_rng(0).normal(0, 0.1, count).cumsum()).round(2)


def bars(name, ts, **columns):
    pl.DataFrame({"datetime": ts, "close": walk(len(ts)), "volume": 1000, **columns}).write_csv(f"{name}.csv")
    return f"{name}.csv"


def book(name, ts):
    bid = walk(len(ts))
    levels = {"bid_px_1": bid, "bid_sz_1": 100, "ask_px_1": (bid + 0.01).round(2), "ask_sz_1": 200}
    pl.DataFrame({"time": ts, **levels}).write_csv(f"{name}.csv")
    return f"{name}.csv"


def known(lab, *symbols, joined=True):
    parts = catalog.available(lab.workspace).parts
    return facts.of(lab.workspace, [part for part in parts if part.symbol in symbols], parts, joined)


def doubts(found):
    return " ".join(each.doubt for each in found.assumptions if each.doubt)


def clock(lab, symbol, view="bars"):
    return lab.sql(f"SELECT * EXCLUDE (symbol) FROM {view} WHERE symbol = '{symbol}' ORDER BY ts")


WRONG = {
    "chicago": (lambda ts, _: ts - timedelta(hours=1), {"timezone": "America/Chicago"}),
    "utc": (lambda ts, _: in_zone(ts, "UTC"), {"timezone": "UTC"}),
    "no daylight saving": (lambda ts, _: in_zone(ts, "Etc/GMT+5"), {"timezone": "Etc/GMT+5"}),
    "close": (lambda ts, minutes: ts + timedelta(minutes=minutes), {"stamp": "close"}),
}


@pytest.mark.parametrize("hours", [NEW_YORK, ((4, 20),)])
@pytest.mark.parametrize("minutes", [1, 15, 60])
@pytest.mark.parametrize("fault", WRONG)
def test_a_wrong_clock_is_doubted_until_it_is_stated(lab, fault, minutes, hours):
    (written, cure), ts = WRONG[fault], times(hours, minutes, days=18)
    files = [bars("SPY", ts), bars("LEAD", written(ts, minutes))]
    lab.import_data(files, venue="XNYS", prices="adjusted")
    assert "LEAD runs from" in (doubt := doubts(known(lab, "SPY"))) and f"--{next(iter(cure))}" in doubt
    lab.state("LEAD", **cure)
    assert not doubts(known(lab, "SPY"))
    assert_frame_equal(clock(lab, "LEAD"), clock(lab, "SPY"))
    assert lab.pool(files).parts == catalog.available(lab.workspace).parts


@pytest.mark.parametrize("fault", ["chicago", "close"])
def test_a_wrong_clock_is_doubted_in_a_symbol_with_no_venue(lab, fault):
    lab.import_data(bars("SPY", times()), venue="XNYS")
    lab.import_data(bars("LEAD", WRONG[fault][0](times(), 5)))
    assert "LEAD runs from" in doubts(known(lab, "SPY"))


@pytest.mark.parametrize(
    ("venue", "hours", "shift"),
    [("XSHG", SHANGHAI, 5), ("XLON", ((8, 16.5),), 60), ("XTKS", ((9, 11.5), (12.5, 15)), -540)],
)
def test_other_venues_have_their_own_sessions(lab, venue, hours, shift):
    (right,) = lab.import_data(bars("AAA", times(hours)), venue=venue)
    (wrong,) = lab.import_data(bars("BBB", times(hours, shift=shift)), venue=venue)
    assert right.fits_session and not right.doubt and wrong.doubt


def test_extended_hours_half_days_and_a_futures_day_session_are_no_fault(lab):
    ts = times(first=date(2024, 11, 18), days=15, without=[date(2024, 11, 28)])
    half = ts.filter((ts.dt.date() != date(2024, 11, 29)) | (ts.dt.hour() < 13))
    early = times(((7, 16),))
    sparse = (wide := times(((4, 20),))).filter(np.random.default_rng(0).random(len(wide)) < 0.1)
    parts = lab.import_data([bars("HALF", half), bars("PRE", early), bars("THIN", sparse)], venue="XNYS", interval="5m")
    assert not any(part.doubt for part in parts) and parts[0].quality.gaps == 0
    (future,) = lab.import_data(bars("ES", times()), venue="XCME")
    assert (future.instrument, future.quality.gaps) == ("futures", 0)
    assert not doubts(facts.of(lab.workspace, [future], [future]))


def test_a_clock_that_hours_cannot_confirm_matters_only_between_symbols(lab):
    lab.import_data(bars("ES", times()), venue="XCME")
    lab.import_data(bars("SPY", times()), venue="XNYS")
    assert "lobtui data ES --timezone ZONE --stamp" in doubts(known(lab, "ES"))
    assert not doubts(known(lab, "ES", joined=False))
    lab.state("ES", timezone="America/New_York", stamp="open")
    assert not doubts(known(lab, "ES")) and clock(lab, "ES")["ts"].equals(clock(lab, "SPY")["ts"])


def test_a_lunch_break_and_a_long_holiday_are_not_gaps(lab):
    shut = [date(2024, 2, 9) + timedelta(k) for k in range(10)]
    ts = times(SHANGHAI, first=date(2024, 1, 22), without=shut)
    days = ts.dt.date().unique().sort()
    for name, own in [("AAA", ts), ("BBB", days), ("CCC", ts.filter(np.arange(len(ts)) // 4 != 2))]:
        (part,) = lab.import_data(bars(name, own), venue="XSHG")
        with sampled(lab, f"{name}.csv", "data.kind=bars", "features.groups=last_return") as source:
            assert part.quality.gaps == len(source.starts) - 1 == (name == "CCC")
    halves = [bars(f"DDD_{year}", own) for year, own in ((2023, days[:14]), (2024, days[14:]))]
    assert holdings(lab.import_data(halves, venue="XSHG"))[0].count("gaps") == 0


def test_daily_bars_open_and_close_with_their_venue(lab):
    days = pl.Series([date(2024, 11, 27), date(2024, 11, 28), date(2024, 11, 29)])
    lab.import_data(bars("SPY", days), venue="XNYS")
    assert clock(lab, "SPY")["known_ts"].dt.hour().to_list() == [21, 21, 18]
    lab.state(venue="XTKS")
    assert clock(lab, "SPY").select("ts", "known_ts").row(0) == (datetime(2024, 11, 27), datetime(2024, 11, 27, 6, 30))


def test_a_book_runs_through_lunch_with_no_samples_in_it(lab):
    file = book("CN", times(((9.67, 11.33), (13.17, 14.83)), 0.25, days=3))
    assert all(part.doubt for part in lab.import_data(file))
    parts = lab.import_data(file, venue="XSHG")
    assert catalog.available(lab.workspace).parts == parts
    assert [(part.quality.gaps, part.doubt, part.fits_session) for part in parts] == [(0, "", True)] * 3
    with sampled(lab, file, "samples.clock=time", "samples.interval_ms=10000", "features.groups=imbalance") as source:
        assert len(source.starts) == 3 and not np.any(source.ts // (3600 * 10**9) % 24 == 4)
        assert source.facts.venues["CN"].name == "XSHG" and (source.facts.prices, source.facts.prices_source) == (
            "raw",
            "file",
        )


def test_a_book_in_another_zone_is_cut_at_its_venues_midnights(lab):
    ts = times(((10, 16),), 1, days=3)
    lab.import_data(book("AAA", ts), venue="XASX")
    parts = lab.import_data(file := book("BBB", in_zone(ts, "UTC", "Australia/Sydney")), venue="XASX")
    assert any(part.doubt for part in parts)
    parts = lab.state("BBB", timezone="UTC")
    assert len(parts) == 3 and not any(part.doubt for part in parts)
    assert_frame_equal(clock(lab, "BBB", "book"), clock(lab, "AAA", "book"))
    assert lab.pool(file).parts == parts


def test_facts_stay_with_a_file_and_runs_keep_the_version_that_they_read(lab, capsys):
    file = bars("SPY", times())
    run = lab.run(
        "imbalance", {"data.kind": "bars", "only": "logistic", "features.groups": "last_return"}, data=file, dev=True
    )
    guessed = known(lab, "SPY")
    assert "--venue" in doubts(guessed) and (guessed.prices, guessed.prices_source) == ("raw", "guess")
    invoke(["data", "spy", "--venue", "xnas", "-w", str(lab.workspace.root)])
    assert "venue XNAS (user)" in capsys.readouterr().out
    (stated,) = lab.import_data(file, prices="adjusted")
    Path("SPY_2023.csv").write_text(Path(file).read_text().replace(",", ";"))
    assert lab.pool("SPY_2023.csv").parts == [stated]
    assert lab.pool(Path(file).rename("SPY_2024.csv")).parts == catalog.available(lab.workspace).parts == [stated]
    found = known(lab, "SPY")
    assert (found.venues["SPY"].name, found.prices, found.prices_source, doubts(found)) == (
        "XNAS",
        "adjusted",
        "user",
        "",
    )
    (earlier,) = catalog.requested(lab.workspace, run.run.request().parts).parts
    assert not earlier.stated and lab.confirm(run).status == "finished"
    store = catalog.own_store(lab.workspace)
    store.remove([stated])
    assert not store.versions() and not list(store.root.glob("bars/*"))


def test_one_symbol_of_a_file_can_have_its_own_facts(lab):
    ts = times(days=4)
    file = bars("both", pl.concat([ts, ts]), symbol=["AAA"] * len(ts) + ["BBB"] * len(ts))
    lab.import_data(file)
    lab.state("BBB", venue="XHKG")
    stored = catalog.available(lab.workspace).parts
    assert lab.import_data(file) == stored == catalog.available(lab.workspace).parts


def test_a_mistaken_statement_changes_nothing(lab):
    parts = lab.import_data(bars("SPY", times(days=2)))
    for mistake in ({"venue": "NOWHERE"}, {"stamp": "middle"}, {"prices": "split"}, {"timezone": "Mars"}, {}):
        with pytest.raises(InputError):
            lab.state(**mistake)
    assert catalog.available(lab.workspace).parts == parts


def test_files_say_their_venue_and_a_zone_suggests_one(lab, day, coins):
    lab.import_data([day, coins])
    found = known(lab, "SIM", "SIMAUSDT")
    assert {symbol: venue.name for symbol, venue in found.venues.items()} == {"SIM": "simulated", "SIMAUSDT": "binance"}
    assert {each.source for each in found.assumptions} == {"file"} and found.prices == "adjusted"
    for zone, name in [("Asia/Shanghai", "XSHG"), ("Europe/Paris", "XPAR")]:
        lab.import_data(bars(name, times(days=9).dt.date().unique(), adj_close=50.0), timezone=zone)
        found = known(lab, name)
        assert found.venues[name].name == name and found.venues[name].fees and "--venue" in doubts(found)
        assert (found.prices, found.prices_source) == ("adjusted", "file")


def test_parts_of_the_second_format_get_their_facts(lab):
    file = bars("AAA", times(days=9).dt.date().unique().sort(), adj_close=50.0)
    lab.import_data(file, timezone="Asia/Tokyo")
    path = lab.workspace.store / "manifest.json"
    (part,) = json.loads(path.read_text())["parts"]
    older = {key: value for key, value in part.items() if key not in ("file", "stated", "in_file", "closures")}
    path.write_text(json.dumps({"format": 2, "parts": [older], "seen": {}}))
    found = known(lab, "AAA")
    assert (found.venues["AAA"].name, found.prices, found.assumptions[1].source) == ("XTKS", "adjusted", "user")
    (stated,) = lab.state(venue="XTKS")
    assert lab.pool(file).parts == catalog.available(lab.workspace).parts == [stated]


def test_funding_rates_are_a_series(lab):
    lines = [f"{1704067200000 + k * 8 * 3_600_000 + k},8,{rate}" for k, rate in enumerate([0.0001, -0.0002, 0.0003])]
    Path("BTCUSDT-fundingRate-2024-01.csv").write_text(
        "\n".join(["calc_time,funding_interval_hours,last_funding_rate", *lines])
    )
    lab.import_data("BTCUSDT-fundingRate-2024-01.csv", venue="binance-futures")
    assert lab.sql("SELECT name, interval, ts, value FROM series").row(1) == (
        "BTCUSDT_funding",
        "8h",
        datetime(2024, 1, 1, 8),
        -0.0002,
    )


def test_real_a_shares_fit_shanghai(lab, real_data):
    parts = lab.import_data(real_data / "ashare" / "CN2.parquet", venue="XSHG")
    assert not any(part.doubt or part.quality.gaps for part in parts)
    assert all(part.doubt for part in lab.state(timezone="Asia/Tokyo") if part.rows > 3900)
