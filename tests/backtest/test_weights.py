import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from lobtui.charts.report import as_html
from lobtui.errors import InputError
from tests.helpers import SHORT_PANEL

PRICES = ["open", "high", "low", "close"]
WEIGHTS = SHORT_PANEL | {"backtest.strategy": "weights", "backtest.k": None}


def prices(panel):
    """Twelve stocks that never stop."""
    table = pl.read_csv(panel / "SIM_prices.csv", try_parse_dates=True)
    whole = table.filter(pl.len().over("symbol") == pl.col("date").n_unique())
    return whole.filter(pl.col("symbol").rank("dense") <= 12)


def saved(table, path):
    table.write_csv(path)
    return path


def wide(table, column):
    return table.sort("symbol").pivot("symbol", index="date", values=column).sort("date").drop("date").to_numpy()


def plain_return(close, fills_at, scores, first, settings, fee):
    """`fills_at` has the price that each day's orders meet."""
    cash, held, every = 1.0, np.zeros(close.shape[1]), settings["rebalance_bars"]
    for step, day in enumerate(range(first, len(fills_at) - 1)):
        volatility = np.sqrt(np.mean(np.diff(np.log(close[day - 10 : day + 1]), axis=0) ** 2, axis=0))
        volatility, score = np.maximum(volatility, np.median(volatility) / 2), scores[step]
        if settings["neutral"]:
            score = score - np.average(score, weights=1 / volatility)
        size = (score if settings["shorts"] else np.maximum(score, 0)) / volatility
        weights = np.clip(size / (np.abs(size).sum() or 1), -settings["max_weight"], settings["max_weight"])
        price = fills_at[day]
        equity, band = cash + held @ price, settings["band"] / len(held)
        if step % 100 % every == 0:  # each fold starts with a rebalancing
            wanted = np.clip(held * price / equity, weights - band, weights + band) * equity / price
            cash -= (wanted - held) @ price + fee * np.abs(wanted - held) @ price
            held = wanted
    return cash + held @ fills_at[-1] - fee * np.abs(held) @ fills_at[-1] - 1


@pytest.mark.parametrize(
    "settings",
    [
        {"rebalance_bars": 1, "band": 0, "neutral": False, "shorts": True, "max_weight": 1},
        {"rebalance_bars": 7, "band": 0.5, "neutral": True, "shorts": True, "max_weight": 0.15},
        {"rebalance_bars": 2, "band": 0.25, "neutral": True, "shorts": False, "max_weight": 0.3},
    ],
)
def test_the_portfolio_matches_a_plain_loop(lab, panel, tmp_path, settings):
    table = prices(panel)
    terms = settings | {"volatility_bars": 10, "slippage_bps": 0, "impact": 0, "capital": 1, "fee_bps": 5}
    terms |= {"borrow_bps": 0} if settings["shorts"] else {}
    lab.import_data(saved(table, tmp_path / "p.csv"), venue="simulated")  # which has no taxes
    result = lab.run("long-short", WEIGHTS | {f"backtest.{key}": value for key, value in terms.items()})
    close, opens, ladder = wide(table, "close"), wide(table, "open"), result.summary["backtests"]["logistic"]
    scores = wide(result.predictions().filter(split="test"), "score").astype(float)
    for rung, fills_at, fee in (("mid", close, 0), ("latency", opens[1:], 0), ("net", opens[1:], 5e-4)):
        assert ladder[rung]["total_return"] == pytest.approx(plain_return(close, fills_at, scores, 199, settings, fee))


def test_later_prices_change_no_earlier_trade(lab, panel, tmp_path):
    table = prices(panel)
    cut = table["date"].unique().sort()[350]
    noise = pl.Series(np.random.default_rng(0).lognormal(0, 0.1, table.height))
    changed = table.with_columns(pl.col(PRICES) * pl.when(pl.col("date") > cut).then(noise).otherwise(1))
    first, second = (
        lab.run("long-short", WEIGHTS, data=saved(own, tmp_path / f"{k}.csv")).trades().drop("run")
        for k, own in enumerate((table, changed))
    )
    assert_frame_equal(first.filter(pl.col("date") <= cut), second.filter(pl.col("date") <= cut))
    assert first.filter(pl.col("date") <= cut, strategy="logistic").height > 500 and not first.equals(second)


def test_a_pegged_price_does_not_take_the_portfolio(lab, panel, tmp_path):
    table = prices(panel)
    pegged = pl.col("symbol") == table["symbol"].min()
    table = table.with_columns(
        pl.when(pegged).then(pl.col(name) ** 1e-3).otherwise(name).alias(name) for name in PRICES
    )
    settings = WEIGHTS | {"backtest.max_weight": 1, "backtest.neutral": False, "backtest.band": 0}
    fills = lab.run("long-short", settings, data=saved(table, tmp_path / "p.csv")).trades().filter(strategy="logistic")
    held = (pl.col("position") * pl.col("price")).abs()
    assert fills.select(held.filter(pegged).sum() / held.sum()).item() < 0.2


def test_a_finished_run_is_repriced_as_weights_and_dear_trading_is_tuned_down(lab, panel):
    ranked = lab.run("long-short", SHORT_PANEL | {"backtest.enabled": False}, data=panel)
    cheap = lab.reprice(ranked, {"backtest.strategy": "weights", "backtest.fee_bps": 0})
    dear = lab.reprice(cheap, {"backtest.fee_bps": 100})
    assert not cheap.run.state().fits and cheap.verdict["grade"] == "tradable"
    often, seldom = (run.summary["backtests"]["logistic"]["net"]["average_turnover"] for run in (cheap, dear))
    assert seldom < often / 3 and "Set backtest.rebalance_bars and backtest.band" in str(dear.verdict["reasons"])
    page = as_html(dear.run)
    assert "rebalance bars" in page and "Does the edge decay?" in page and "What if k changes?" not in page


def test_equal_scores_hold_nothing_and_one_symbol_is_refused(lab, panel):
    guess = WEIGHTS | {"only": "majority", "models.majority.kind": "majority"}
    assert not lab.run("long-short", guess, data=panel).summary["backtests"]["majority"]["net"]["trades"]
    with pytest.raises(InputError, match="needs the bars of several"):
        lab.run("long-short", WEIGHTS | {"data.symbols": "SIM01", "label.kind": "direction"}, data=panel)


def test_a_collapsed_price_is_never_sold_below_zero(lab, panel, tmp_path):
    table = prices(panel)
    failing, last_day = pl.col("symbol") == table["symbol"].min(), table["date"].unique().sort()[300]
    fall = pl.when(failing & (pl.col("date") == last_day)).then(1e-5).otherwise(1)
    table = table.filter(~failing | (pl.col("date") <= last_day)).with_columns(pl.col("low", "close") * fall)
    lab.import_data(saved(table, tmp_path / "p.csv"), venue="XNYS", prices="adjusted")
    assert lab.run("long-short", WEIGHTS).trades()["price"].min() > 0
