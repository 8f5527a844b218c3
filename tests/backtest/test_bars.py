"""Bars as a market: spreads, volume, impact, limits, gaps, delistings and funding."""

from datetime import datetime, timedelta

import bidask
import numpy as np
import polars as pl
import pytest

from lobtui.dataset.sources.bars import spreads
from lobtui.errors import InputError

DAYS = np.busday_offset("2021-01-04", np.arange(120))
STUDY = """
[data]
kind = "bars"
[features]
groups = ["last_return"]
window = 2
[models.idea]
kind = "signal"
sql = "1"
[backtest]
strategy = "long_short"
"""
FREE = {"backtest.fee_bps": 0, "backtest.slippage_bps": 0, "backtest.impact": 0, "backtest.borrow_bps": 0}


def bars(symbol="AAA", times=DAYS, **columns):
    """Prices go from 100 to 101 and back, with some that stay."""
    close = 100.0 + np.arange(len(times)) // 2 % 2
    return pl.DataFrame({"time": times, "symbol": symbol, "open": close, "close": close, "volume": 1e9} | columns)


def run(lab, tmp_path, frames, settings=None, **facts):
    pl.concat(frames).write_csv(tmp_path / "prices.csv")
    (tmp_path / "s.toml").write_text(STUDY)
    lab.import_data(tmp_path / "prices.csv", **facts)
    return lab.run(tmp_path / "s.toml", FREE | (settings or {}))


def fills(result):
    return result.trades().filter(strategy="idea")


def net(result):
    return result.summary["backtests"]["idea"]["net"]


def trade_prices(spread, count, seed):
    """Bars of 30 trades, each at the bid or the ask of a random walk."""
    random = np.random.default_rng(seed)
    walk = random.normal(0, 0.001, count * 30).cumsum() + random.choice([-0.5, 0.5], count * 30) * spread
    trades = 50 * np.exp(walk).reshape(count, 30)
    return pl.DataFrame(
        {"open": trades[:, 0], "high": trades.max(1), "low": trades.min(1), "close": trades[:, -1], "volume": 30}
    )


def test_the_spread_of_each_block_agrees_with_the_bidask_package():
    prices = trade_prices(0.002, 300, 0).drop("volume").select(pl.all().round(1))
    squares, _ = spreads.squared_spreads(np.log(prices.to_numpy().T), np.array([0, 120]))
    theirs = [bidask.edge(*block.to_numpy().T, sign=True) for block in (prices[:120], prices[120:])]
    assert np.sign(squares) * np.sqrt(np.abs(squares)) == pytest.approx(theirs)


@pytest.mark.parametrize("spread", [0, 0.005])
def test_the_estimate_finds_a_spread_only_where_there_is_one_and_reads_no_later_bar(spread):
    prices = trade_prices(spread, 2000, 1)
    found = spreads.estimated(prices, np.array([0, 2000]))
    assert found[1000:] == pytest.approx(spread, abs=3e-4)
    assert np.array_equal(found[:1050], spreads.estimated(prices[:1050], np.array([0, 1050])))


def test_rows_that_a_forward_fill_copied_show_no_spread():
    prices = trade_prices(0, 1500, 2)[np.repeat(np.arange(1500), np.where(np.arange(1500) % 5, 1, 3))]
    assert not spreads.estimated(prices, np.array([0, prices.height])).any()


def test_a_trade_loses_at_least_half_a_tick(lab, tmp_path):
    penny = bars().with_columns(pl.col("open", "close") / 100 + 1)
    first = fills(run(lab, tmp_path, [penny], {"backtest.slippage_bps": None})).row(0, named=True)
    assert first["price"] == pytest.approx(penny.filter(time=first["date"])["open"].item() + 0.005, abs=1e-4)


def test_an_order_waits_for_volume_takes_a_share_of_it_and_moves_the_price(lab, tmp_path):
    volume = np.where(np.arange(120) < 70, 0, 500.0)
    first = fills(run(lab, tmp_path, [bars(volume=volume)], {"backtest.impact": 2})).row(0, named=True)
    volatility = np.log(1.01) * np.sqrt(0.5)
    assert (first["date"], first["quantity"]) == (DAYS[70].item(), pytest.approx(50))
    assert first["price"] == pytest.approx(101 * (1 + 2 * volatility * np.sqrt(0.1)))


@pytest.mark.parametrize("strategy", ["long_short", "top_k"])
def test_a_position_is_held_through_a_gap(lab, tmp_path, strategy):
    fallen = pl.when(pl.col("time") > DAYS[90].item()).then(0.75).otherwise(1)
    halted = bars().filter(pl.col("time") != DAYS[90].item()).with_columns(pl.col("open", "close") * fallen)
    settings = {"backtest.strategy": strategy, "models.idea.sql": "(symbol = 'AAA')::INT", "backtest.shorts": False}
    settings |= {"backtest.borrow_bps": None}
    share = 1 if strategy == "top_k" else 0.5
    assert net(run(lab, tmp_path, [halted, bars("BBB")], settings))["total_return"] == pytest.approx(
        -0.25 * share, abs=0.02
    )


@pytest.mark.parametrize(
    ("strategy", "sign", "stated", "expected"),
    [("top_k", 1, None, -0.3), ("top_k", -1, None, 0), ("top_k", -1, -0.5, 0.5), ("long_short", 1, None, -0.15)],
)
def test_a_delisting_costs_a_long_and_pays_a_short_only_what_is_stated(lab, tmp_path, strategy, sign, stated, expected):
    settings = {"backtest.strategy": strategy, "backtest.delisting_return": stated}
    settings |= {"models.idea.sql": f"(symbol = 'AAA')::INT * {sign}"}
    result = run(lab, tmp_path, [bars(times=DAYS[:90]), bars("BBB")], settings)
    assert net(result)["total_return"] == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(("strategy", "expected"), [("top_k", -0.3), ("long_short", -0.15)])
def test_a_ticker_that_comes_back_as_another_instrument_was_delisted(lab, tmp_path, strategy, expected):
    relaunched = bars(times=DAYS[95:]).with_columns(pl.col("open", "close") * 1000)
    settings = {"backtest.strategy": strategy, "models.idea.sql": "(symbol = 'AAA')::INT"}
    result = run(lab, tmp_path, [bars(times=DAYS[:90]), relaunched, bars("BBB")], settings)
    assert net(result)["total_return"] == pytest.approx(expected, abs=0.03)


def test_a_short_is_liquidated_by_a_high_that_no_close_shows(lab, tmp_path):
    squeezed = bars(high=np.where(np.arange(120) == 90, 250.0, 101), low=100.0)
    found = net(run(lab, tmp_path, [squeezed], {"models.idea.sql": "-1"}))
    assert (found["total_return"], found["liquidated"]) == (-1, 1)


@pytest.mark.parametrize("strategy", ["long_short", "top_k"])
def test_an_empty_signal_holds_nothing(lab, tmp_path, strategy):
    signal = "CASE symbol WHEN 'AAA' THEN 2 WHEN 'BBB' THEN 1 WHEN 'CCC' THEN CASE WHEN seq % 2 THEN 3 END END"
    settings = {"backtest.strategy": strategy, "label.kind": "direction", "models.idea.sql": signal}
    held = fills(run(lab, tmp_path, [bars(name) for name in ("AAA", "BBB", "CCC", "DDD")], settings))
    assert set(held["symbol"]) == {"AAA", "BBB", "CCC"} and held.filter(symbol="CCC", position=0).height > 10


@pytest.mark.parametrize("strategy", ["long_short", "top_k"])
def test_shanghai_buys_whole_lots_not_at_the_limit_and_never_sells_short(lab, tmp_path, strategy):
    up = pl.when(pl.col("time") >= DAYS[60].item()).then(1.1).otherwise(1) * 100.0
    locked = bars().with_columns(open=up, close=up)
    settings = {"backtest.strategy": strategy, "models.idea.sql": "CASE symbol WHEN 'AAA' THEN 1 ELSE -1 END"}
    held = fills(run(lab, tmp_path, [locked, bars("BBB")], settings, timezone="Asia/Shanghai"))
    assert set(held["symbol"]) == {"AAA"} and held["date"].min() == DAYS[61].item()
    assert (held["quantity"] % 100 == 0).all()


def test_symbols_whose_venues_have_other_terms_are_not_traded_together(lab, tmp_path):
    bars("BBB").write_csv(tmp_path / "other.csv")
    lab.import_data(tmp_path / "other.csv", timezone="Asia/Shanghai")
    with pytest.raises(InputError, match=r"cannot mix .*BBB on XSHG"):
        run(lab, tmp_path, [bars()], {"data.symbols": "AAA,BBB"})


def test_the_usual_capital_buys_several_contracts(lab, tmp_path):
    future = bars("ES").with_columns(pl.col("open", "close") * 50)
    result = run(lab, tmp_path, [future], {"backtest.borrow_bps": None}, instrument="futures")
    assert fills(result)["quantity"][0] >= 4


@pytest.mark.parametrize(("sign", "rate", "daily_bps"), [(1, 1e-3, -30), (-1, 1e-3, 30), (-1, None, -3)])
def test_perpetuals_pay_the_given_funding_and_otherwise_the_usual_on_either_side(lab, tmp_path, sign, rate, daily_bps):
    hours = [datetime(2024, 1, 1) + timedelta(hours=k) for k in range(480)]
    if rate:
        paid = {"calc_time": [1704067200000 + k * 28_800_000 for k in range(61)], "funding_interval_hours": 8}
        pl.DataFrame(paid | {"last_funding_rate": rate}).write_csv(tmp_path / "XUSDT-fundingRate-2024-01.csv")
        lab.import_data(tmp_path / "XUSDT-fundingRate-2024-01.csv")
    result = run(lab, tmp_path, [bars("XUSDT", hours)], {"models.idea.sql": str(sign)}, venue="binance-futures")
    rungs = result.summary["backtests"]["idea"]
    assert rungs["net"]["total_return"] - rungs["spread"]["total_return"] == pytest.approx(daily_bps / 1e3, rel=0.06)
