"""Simulated markets in which a backtest that trusts its data finds a profit that nobody could have."""

import numpy as np
import polars as pl
import pytest

from tests.helpers import assert_round_trips_add_up

US = {"venue": "XNYS", "prices": "adjusted"}
STUDY = """
[data]
kind = "bars"
[features]
groups = ["last_return"]
window = 2
[label]
kind = "direction"
[models.idea]
kind = "signal"
sql = "{signal}"
"""


def days(count):
    return np.busday_offset("2004-01-05", np.arange(count))


def table(close, symbol="AAA", open_=None, **columns):
    open_ = np.append(close[0], close[:-1]) if open_ is None else open_
    prices = {"open": open_, "high": np.maximum(open_, close), "low": np.minimum(open_, close), "close": close}
    return pl.DataFrame({"date": days(len(close)), "symbol": symbol, **prices, "volume": 1e7} | columns)


def verdict(lab, tmp_path, rows, signal, settings=(), **facts):
    rows.write_csv(tmp_path / "prices.csv")
    (tmp_path / "s.toml").write_text(STUDY.format(signal=signal))
    lab.import_data(tmp_path / "prices.csv", **facts)
    return lab.run(tmp_path / "s.toml", dict(settings)).verdict


def doubts(found):
    return [each["name"] for each in found["assumptions"] if each.get("doubt")]


def with_an_edge(seed, symbol="AAA", count=1200):
    """The volume's last digit tells tomorrow's drift."""
    random = np.random.default_rng(seed)
    state = np.repeat(random.choice([-1, 1], count // 10), 10)
    close = 80 * np.cumprod(1 + random.normal(0, 0.01, count) + 0.004 * np.append(0, state[:-1]))
    return table(close, symbol, volume=1e7 + (state > 0))


EDGE = "volume % 2 - 0.5"


@pytest.mark.parametrize(("price", "ticks"), [(3, 1), (20, 8)])
def test_the_bounce_between_bid_and_ask_does_not_pay(lab, tmp_path, price, ticks):
    random, count = np.random.default_rng(ticks), 3000 * 6
    bid = price + 0.01 * random.choice([-1, 0, 1], count, p=[0.002, 0.996, 0.002]).cumsum()
    trades = (bid + 0.01 * ticks * (np.cumsum(random.random(count) > 0.75) % 2)).round(2).reshape(-1, 6)
    rows = table(trades[:, -1], open_=trades[:, 0], high=trades.max(1), low=trades.min(1))
    assert verdict(lab, tmp_path, rows, "high + low - 2 * close", **US)["grade"] == "not-tradable"


@pytest.mark.parametrize("volume", [True, False])
def test_a_price_that_is_only_repeated_cannot_be_traded_at(lab, tmp_path, volume):
    random, count = np.random.default_rng(0), 3000
    fair, traded = 50 * np.cumprod(1 + random.normal(0, 0.01, 2 * count)).reshape(-1, 2), random.random(count) < 0.4
    close = pl.Series(np.where(traded, fair[:, 1], np.nan), nan_to_null=True).forward_fill().fill_null(50).to_numpy()
    rows = table(close, open_=np.where(traded, fair[:, 0], close), volume=traded * 1e7, market_cap=fair[:, 1])
    found = verdict(lab, tmp_path, rows if volume else rows.drop("volume"), "market_cap / close - 1", **US)
    assert found["grade"] == "not-tradable"


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        (US, []),
        (US | {"prices": "raw"}, ["prices"]),
        ({"venue": "XNYS"}, ["prices"]),
        ({"prices": "adjusted"}, ["venue"]),
    ],
)
def test_an_edge_is_tradable_only_once_the_venue_and_the_prices_are_known(lab, tmp_path, facts, expected):
    found = verdict(lab, tmp_path, with_an_edge(0), EDGE, **facts)
    assert (found["grade"], doubts(found)) == ("unproven" if expected else "tradable", expected)


def test_a_venue_with_no_known_fees_has_no_net_until_they_are_stated(lab, tmp_path):
    found = verdict(lab, tmp_path, with_an_edge(0), EDGE, venue="XSWX", prices="adjusted")
    assert (found["grade"], doubts(found)) == ("unproven", ["fees"])
    assert not doubts(lab.reprice("last", {"backtest.fee_bps": 3}).verdict)


def test_a_large_position_needs_volume_to_show_that_it_fills(lab, tmp_path):
    rows = with_an_edge(0).rename({"volume": "market_cap"})
    assert verdict(lab, tmp_path, rows, "market_cap % 2 - 0.5", **US)["grade"] == "tradable"
    assert doubts(lab.reprice("last", {"backtest.capital": 1e7}).verdict) == ["size"]


def test_a_profit_made_on_bad_prices_is_in_doubt(lab, tmp_path):
    random = np.random.default_rng(0)
    close = 80 * np.cumprod(1 + random.normal(0, 0.01, 2000))
    bad = np.repeat(np.arange(1000) % 20 == 7, 2)
    found = verdict(lab, tmp_path, table(np.where(bad, close / 2, close)), "(close / open < 0.6)::INT", **US)
    again = lab.reprice("last", {"backtest.strategy": "threshold", "backtest.hold_ms": 3 * 86_400_000}).verdict
    assert "tradable" not in (found["grade"], again["grade"]) and doubts(again) == ["jumps"]


def test_a_panel_is_unproven_until_its_universe_is_known_to_hold_the_failures(lab, tmp_path):
    rows = pl.concat(with_an_edge(seed, f"S{seed}", 400) for seed in range(8))
    panel = {"label.kind": "median", "backtest.strategy": "top_k", "backtest.k": 4}
    found = verdict(lab, tmp_path, rows, EDGE, panel, **US)
    assert (found["grade"], doubts(found)) == ("unproven", ["universe"])
    assert not doubts(verdict(lab, tmp_path, rows, EDGE, panel | {"data.survivorship_free": True}, **US))


@pytest.mark.parametrize("facts", [{"venue": "XSHG"}, {"timezone": "Asia/Shanghai"}])
def test_a_shares_trade_under_shanghais_tax_and_rules(lab, real_data, facts):
    lab.import_data(real_data / "ashare" / "CN2.parquet", **facts)
    result = lab.run("imbalance", {"samples.clock": "events", "label.horizon": 10, "only": "logistic"})
    reasons, fills = " ".join(result.verdict["reasons"]), result.trades().filter(strategy="logistic")
    assert result.verdict["grade"] == "not-tradable" and "stamp duty of 10 bp" in reasons and "T+1" in reasons
    assert fills["position"].min() == 0 and (fills["quantity"] % 100 == 0).all()
    assert_round_trips_add_up(result)


def test_a_bounce_that_stale_opens_hide_is_in_doubt(lab, tmp_path):
    random = np.random.default_rng(0)
    close = 80 * np.cumprod(1 + random.normal(0, 0.005, 2000)) * (1 + random.choice([-0.005, 0.005], 2000))
    found = verdict(lab, tmp_path, table(close), "open - close", **US)
    assert (found["grade"], doubts(found)) == ("unproven", ["opens"])


def test_interpolated_closes_are_in_doubt(lab, tmp_path):
    weekly = 80 * np.cumprod(1 + np.random.default_rng(0).normal(0, 0.03, 300))
    found = verdict(lab, tmp_path, table(np.interp(np.arange(1495) / 5, np.arange(300), weekly)), "close - open", **US)
    assert (found["grade"], doubts(found)) == ("unproven", ["closes"])


@pytest.mark.parametrize(
    ("symbol", "facts", "expected"),
    [
        ("CL=F", {"venue": "XNYM"}, ["rolls"]),
        ("CL=F", {"venue": "XNYM", "prices": "adjusted"}, []),
        ("CLZ8", {"venue": "XNYM"}, []),
        ("USDTRY", {"venue": "fx"}, ["interest"]),
        ("USDTRY", {"venue": "fx", "prices": "adjusted"}, []),
    ],
)
def test_rolls_and_interest_are_in_doubt_until_the_prices_allow_for_them(lab, tmp_path, symbol, facts, expected):
    assert doubts(verdict(lab, tmp_path, with_an_edge(0, symbol), EDGE, **facts)) == expected


def test_bars_from_a_book_say_nothing_of_its_depth(lab, week):
    settings = {"data.kind": "bars", "features.groups": "last_move", "only": "logistic"}
    assert doubts(lab.run("imbalance", settings, data=week).verdict) == ["size"]


@pytest.mark.parametrize(
    ("first", "step", "start"), [("2024-01-05", "1w", "2024-01-01"), ("2024-01-31", "1mo", "2024-01-01")]
)
def test_a_bar_that_is_dated_by_its_last_day_is_known_then(lab, tmp_path, first, step, start):
    dates = pl.select(
        pl.lit(first).str.to_date().dt.offset_by(pl.format("{}" + step[1:], pl.int_range(12)))
    ).to_series()
    table(np.linspace(50, 60, 12), date=dates).write_csv(tmp_path / "AAA.csv")
    lab.import_data(tmp_path / "AAA.csv", **US)
    ts, known = lab.sql("SELECT ts, known_ts FROM bars ORDER BY ts").row(0)
    assert str(ts.date()) == start and 0 <= (known.date() - dates[0]).days <= 2
