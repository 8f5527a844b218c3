from datetime import date

import polars as pl
import pytest

from lobtui import api
from lobtui.data import catalog, timeseries
from lobtui.data.simulate import Market, write_days
from lobtui.jobs import process
from tests.helpers import spawn_inline
from tests.streaming.support import assert_as_backtest, batches, book_rows, played, start_of

QUICK = {"only": "logistic", "features.window": 5, "split.test": 0.5}
QUOTE = {"backtest.strategy": "quote", "backtest.half_spread": 1, "backtest.inventory_skew": 0.1}
BOOK_STUDIES = {
    "threshold": {"backtest.threshold": 0.1, "backtest.hold_ms": 2000, "backtest.latency_ms": 300},
    "quote": QUOTE | {"backtest.signal_weight": 3, "backtest.latency_jitter": 0.5, "backtest.quote_levels": 2},
    "passive": {"backtest.strategy": "long_short", "backtest.execution": "passive", "samples.clock": "time"}
    | {"samples.interval_ms": 500, "samples.trim_minutes": 0.2},
    "schedule": {"backtest.strategy": "schedule", "backtest.parent_ms": 20_000}
    | {"backtest.cross_above": 1, "backtest.wait_below": -1},
}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """A workspace with four short simulated days of two symbols, and its runs by name, each made when first wanted."""
    folder = tmp_path_factory.mktemp("streams")
    write_days(folder / "data", Market("planted", minutes=3, levels=3, seed=2), ["AAA", "BBB"], date(2024, 1, 2), 4)
    lab, made = api.open(folder), {}
    lab.import_data(folder / "data")

    def run(name):
        if name not in made:
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(process, "spawn", spawn_inline)
                made[name] = lab.run("imbalance", QUICK | BOOK_STUDIES[name])
        return made[name]

    return lab, run


def pool_of(lab, result):
    return catalog.requested(lab.workspace, result.run.request().parts)


def last_days(lab):
    return book_rows(lab.pool()).filter(pl.col("date") >= date(2024, 1, 4))


@pytest.mark.parametrize("name", BOOK_STUDIES)
def test_it_gives_the_backtests_scores_fills_and_orders_whatever_the_batches(shared, name):
    lab, result = shared[0], shared[1](name)
    for seed, largest in enumerate([100, 5000]):
        stream = lab.stream(result, foresee=lab.pool(), **start_of(result, "logistic"))
        found = played(stream, batches(last_days(lab), seed, largest))
        assert assert_as_backtest(found, result, "logistic")[1] > 10


@pytest.mark.parametrize("model", ["nlinear", "ridge"])
def test_bars_give_the_backtests_scores_and_fills(lab, coins, model):
    settings = {"only": model, "features.window": 12, "backtest.threshold": 1, "backtest.hold_ms": 0, "split.test": 0.1}
    result = lab.run("crypto-forecast", settings, data=coins)
    pool = pool_of(lab, result)
    bars = timeseries.bars(pool).sort("ts", maintain_order=True)
    stream = lab.stream(result, foresee=pool, **start_of(result, model))
    found = played(stream, [bars.head(4300), *batches(bars.slice(4300), 1, 400)])
    assert assert_as_backtest(found, result, model)[1] > 10
