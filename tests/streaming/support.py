"""Playing stored rows to a stream, and comparing what comes back with a run's own tables."""

import numpy as np
import polars as pl
from polars.testing import assert_frame_equal

TABLES = ("predictions", "features", "fills", "orders")
KEYS = ["symbol", "date", "seq", "ts"]


def book_rows(pool):
    return pl.concat(pool.scan(part).collect() for part in pool.of("book").parts).sort("ts", maintain_order=True)


def batches(rows, seed, largest):
    """Frames of random sizes, many of one row. Half of those come as a dict."""
    random, start = np.random.default_rng(seed), 0
    while start < rows.height:
        size = int(largest ** random.random()) if random.random() < 0.5 else 1
        batch = rows.slice(start, size)
        as_dict = size == 1 and random.random() < 0.5
        yield batch.row(0, named=True) | {"ts": batch["ts"].to_numpy()[0]} if as_dict else batch
        start += size


def gathered(updates):
    """Each table, over all the updates."""
    updates = list(updates)
    holds = {"predictions": "predicted", "features": "predicted", "fills": "filled", "orders": "ended"}
    return {
        name: pl.concat([getattr(own, name) for own in updates if getattr(own, holds[name]) or own is updates[-1]])
        for name in TABLES
    } | {"accounts": updates[-1].accounts}


def played(stream, pushed):
    return gathered([*map(stream.push, pushed), stream.close()])


def scored(result, model):
    split = "validation" if result.summary["dev"] else "test"
    return result.predictions().filter(model=model, split=split)


def start_of(result, model):
    """The options that start trading where the run's backtest did."""
    first = scored(result, model).sort("ts", "seq").head(1)
    alone = result.predictions()["symbol"].n_unique() == 1
    return {"trade_from_ns": first["ts"].cast(pl.Int64).item(), "trade_from_seq": first["seq"].item() * alone}


def assert_as_backtest(found, result, model):
    """Gives the largest difference of a score, and the number of fills."""
    expected = scored(result, model).sort(KEYS)
    own = found["predictions"].join(expected, KEYS, how="semi").sort(KEYS)
    assert own.columns == [name for name in expected.columns if name in own.columns]
    numbers = own.select(pl.selectors.float()).columns
    tolerance = 1e-5 * max(expected["score"].abs().max(), 1)  # a forecast is in basis points, and is a float32
    assert_frame_equal(own.select(*KEYS, *numbers), expected.select(*KEYS, *numbers), abs_tol=tolerance)
    error = (own["score"] - expected["score"]).abs().max()
    if not result.run.table("fills").exists():
        assert found["fills"].is_empty()
        return error, 0
    fills, order = result.trades().filter(strategy=model).drop("run"), [*KEYS, "quantity", "price", "position"]
    assert_frame_equal(found["fills"].sort(order), fills.sort(order), rel_tol=1e-9, abs_tol=1e-7)
    if result.run.table("orders").exists():
        orders = result.orders().filter(strategy=model).drop("run")
        if result.summary.get("execution"):  # a backtest numbers a parent's buys before its sells
            orders, own_orders = (own.drop("order_id").sort(pl.all()) for own in (orders, found["orders"]))
        else:
            orders, own_orders = (own.sort("symbol", "date", "order_id") for own in (orders, found["orders"]))
        assert_frame_equal(own_orders, orders)
    return error, fills.height
