"""Different instruments never share a name in the store."""

import json
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from lobtui.data import catalog
from lobtui.errors import InputError

DAYS = [date(2023, 1, 2) + timedelta(k) for k in range(40) if k % 7 < 5]
QUOTES = "exchange,symbol,timestamp,local_timestamp,ask_amount,ask_price,bid_price,bid_amount\n"


def walk(seed):
    return (50 * np.exp(np.random.default_rng(seed).normal(0, 0.02, len(DAYS)).cumsum())).round(2)


def prices(folder, closes, rows=slice(None), symbol="ACME"):
    folder.mkdir()
    pl.DataFrame({"date": DAYS, "symbol": symbol, "close": closes})[rows].write_csv(folder / "prices.csv")
    return folder / "prices.csv"


def tardis(folder, exchange, day=0, bid=99.99):
    start = 1678183200 + 86_400 * day
    rows = (f"{exchange},ABCUSDT,{start + k}000000,{start + k}000900,1,{bid + 0.01},{bid},1\n" for k in range(5))
    path = folder / f"{exchange}_quotes_{day}_{bid}.csv"
    path.write_text(QUOTES + "".join(rows))
    return path


def closes(lab):
    return lab.sql("SELECT close FROM bars ORDER BY symbol, seq")["close"].to_list()


def test_another_company_under_a_stored_symbol_is_refused_until_it_is_to_replace(lab, tmp_path):
    (first,) = lab.import_data(prices(tmp_path / "a", walk(0)))
    other = prices(tmp_path / "b", walk(1), slice(10, None))
    with pytest.raises(InputError, match=r"ACME in prices.csv differs from .* --symbol.* --replace"):
        lab.import_data(other)
    assert closes(lab) == list(walk(0))
    lab.import_data(other, replace=True)
    assert closes(lab) == list(walk(1)[10:])
    assert catalog.versions(lab.workspace, [first.id]).scan(first).collect()["close"].to_list() == list(walk(0))


def test_a_panel_with_one_other_company_imports_as_the_message_says(lab, tmp_path):
    lab.import_data(prices(tmp_path / "a", walk(0)))
    panel = [pl.DataFrame({"date": DAYS, "symbol": name, "close": walk(1)}) for name in ("ACME", "BOLT")]
    pl.concat(panel).write_csv(tmp_path / "panel.csv")
    with pytest.raises(InputError, match="--select") as refusal:
        lab.import_data(tmp_path / "panel.csv")
    lab.import_data(tmp_path / "panel.csv", select=str(refusal.value).split('"')[1])
    assert closes(lab) == [*walk(0), *walk(1)]


def test_a_file_that_0_2_0_read_in_another_zone_is_not_doubled(lab, tmp_path):
    (file := tmp_path / "EURUSD.csv").write_text("time,close\n2023-03-07 10:00,1.1\n2023-03-07 10:01,1.2\n")
    lab.import_data(file, timezone="America/New_York")
    path = lab.workspace.store / "manifest.json"
    parts = [part | {"file": "", "stated": {}} for part in json.loads(path.read_text())["parts"]]
    path.write_text(json.dumps({"format": 2, "parts": parts, "seen": {}}))
    lab.import_data(file)
    assert lab.sql("SELECT hour(ts) AS hour FROM bars")["hour"].to_list() == [10, 10]


def test_two_companies_in_one_import_are_refused_even_with_replace(lab, tmp_path):
    files = [prices(tmp_path / name, walk(seed)) for seed, name in enumerate("ab")]
    with pytest.raises(InputError, match="import each alone"):
        lab.import_data(files, replace=True)
    assert not catalog.own_store(lab.workspace).parts()


@pytest.mark.parametrize(
    ("later", "rows"),
    [
        ((walk(0) / 3).round(2), slice(10, None)),  # adjusted for a split since
        (walk(0).astype(np.float32).astype(float), slice(10, None)),
        (walk(0) + (np.arange(len(DAYS)) == 15), slice(10, None)),  # one day was revised
        (walk(0) * 1.02, slice(19, None)),  # the only shared bar was unfinished
    ],
)
def test_a_later_download_of_the_same_stock_is_united(lab, tmp_path, later, rows):
    lab.import_data(prices(tmp_path / "a", walk(0), slice(20)))
    lab.import_data(prices(tmp_path / "b", later, rows))
    assert closes(lab) == [*walk(0)[: rows.start], *later[rows]]


def test_mark_prices_do_not_cover_traded_ones(lab, tmp_path):
    lab.import_data(prices(tmp_path / "a", (walk(0) * 400).round(1), symbol="BTCUSDT"))
    with pytest.raises(InputError, match="differs from"):
        lab.import_data(prices(tmp_path / "b", walk(0) * 400 * 1.0001, symbol="BTCUSDT"))


def test_a_symbol_has_one_venue_across_imports_unless_stored_by_venue(lab, tmp_path):
    lab.import_data(tardis(tmp_path, "binance"))
    other = tardis(tmp_path, "bybit", day=1)
    with pytest.raises(InputError, match=r"both binance .* and bybit .* --by-venue"):
        lab.import_data(other, venue="binance")
    lab.import_data(other, by_venue=True)
    assert lab.sql("SELECT symbol, count(*) FROM book GROUP BY 1 ORDER BY 1").rows() == [
        ("ABCUSDT", 5),
        ("ABCUSDT@bybit", 5),
    ]


def test_stated_venues_keep_stocks_apart_and_can_be_corrected(lab, tmp_path):
    first = prices(tmp_path / "a", walk(0), slice(10), "A1")
    lab.import_data(first, venue="simulated")
    lab.import_data(first, venue="fx")
    second = prices(tmp_path / "b", walk(1), slice(10, None), "A1")
    with pytest.raises(InputError, match=r"both fx .* and binance"):
        lab.import_data(second, venue="binance")
    assert lab.import_data(second, venue="binance", by_venue=True)[0].symbol == "A1@binance"


def test_another_book_for_a_stored_day_is_refused(lab, tmp_path):
    lab.import_data(tardis(tmp_path, "binance"))
    with pytest.raises(InputError, match="differs from"):
        lab.import_data(tardis(tmp_path, "binance", bid=24.99))


def test_letter_case_makes_no_second_symbol(lab, tmp_path):
    lab.import_data(prices(tmp_path / "a", walk(0), slice(10)))
    lab.import_data(prices(tmp_path / "b", walk(0), slice(10, None), "acme"))
    assert lab.sql("SELECT symbol, count(*) FROM bars GROUP BY 1").rows() == [("ACME", len(DAYS))]
