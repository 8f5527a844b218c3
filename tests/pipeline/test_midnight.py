"""A crypto book that is cut into two dates gives what the same rows give within one date."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from lobtui import api
from lobtui.dataset import prepared
from lobtui.jobs import process
from tests.helpers import sampled, spawn_inline
from tests.streaming.support import assert_as_backtest, batches, book_rows, played, start_of

MIDNIGHT, NOON = datetime(2024, 1, 3), datetime(2024, 1, 2, 12)
SHIFT_NS = 12 * 3600 * 10**9
SHIFT = pl.duration(nanoseconds=SHIFT_NS)
FEATURES = "features.groups=imbalance,returns,volatility,path,bursts,trades", "features.window=5"


@pytest.fixture(scope="module")
def shared(tmp_path_factory, day):
    """A workspace, and files of two coins whose twelfth minute of sixteen ends at midnight, or at noon."""
    folder = tmp_path_factory.mktemp("midnight")
    lab = api.open(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(process, "spawn", spawn_inline)
        rows = lab.pool(day).scan(lab.pool(day).parts[0]).collect().drop("date", "seq", "local_time")
        elapsed, coins = pl.col("ts") - pl.col("ts").first(), []
        for name, skipped in (("AUSDT", 0), ("BUSDT", 20)):
            own = rows.filter((elapsed - timedelta(minutes=skipped)).is_between(timedelta(0), timedelta(minutes=16)))
            coins.append(
                own.with_columns(
                    symbol=pl.lit(name), ts=elapsed + pl.lit(MIDNIGHT - timedelta(minutes=12), pl.Datetime("ns"))
                )
            )
        across = pl.concat(coins)
        across.write_parquet(folder / "across.parquet")
        across.with_columns(pl.col("ts") - SHIFT).write_parquet(folder / "within.parquet")
        later = pl.col("ts") + pl.when(pl.col("ts") >= MIDNIGHT).then(timedelta(minutes=6)).otherwise(timedelta(0))
        across.with_columns(ts=later).write_parquet(folder / "gap.parquet")
        yield lab, {name: folder / f"{name}.parquet" for name in ("across", "within", "gap")}


@pytest.mark.parametrize(
    "settings",
    [
        ("samples.clock=executions", "label.horizon=20"),
        ("samples.clock=time", "samples.interval_ms=50", "label.horizon_ms=3000"),
        ("samples.clock=volume", "samples.volume=333", "label.kind=barrier", "label.horizon=30"),
        ("samples.clock=mid_changes", "label.kind=smoothed", "label.horizon=9", "data.symbols=BUSDT"),
    ],
    ids=lambda settings: settings[0],
)
def test_samples_features_and_labels_run_on(shared, settings):
    (lab, data), found = shared, []
    for name in ("across", "within"):
        with sampled(lab, data[name], *FEATURES, *settings) as source:
            labels = prepared.label_kind(source).measure(source, source.periods()[0])
            found.append((source, source.x[:], labels))
    (across, x, labels), (within, expected_x, expected) = found
    assert (len(across.dates), len(within.dates), len(across.starts)) == (2, 1, len(across.symbols))
    assert np.array_equal(across.ts - SHIFT_NS, within.ts)
    assert np.array_equal(across.decisions(), within.decisions())
    np.testing.assert_allclose(x, expected_x, atol=1e-5)
    assert np.array_equal(labels.known_row, expected.known_row)
    np.testing.assert_array_equal(labels.moves, expected.moves)
    mids = across.keys(np.arange(len(across))).join(
        pl.concat(
            across.pool.scan(part).select("symbol", "date", "seq", "mid") for part in across.pool.parts
        ).collect(),
        ["symbol", "date", "seq"],
        maintain_order="left",
    )
    assert np.array_equal(mids["mid"], across.mid)


def test_a_gap_or_chosen_hours_still_cut_and_periods_are_purged(shared):
    lab, data = shared
    for name, settings in (("gap", ()), ("across", ("samples.trim_minutes=0.1",))):
        with sampled(lab, data[name], *FEATURES, *settings) as source:
            assert len(source.starts) == 4
    with sampled(lab, data["across"], *FEATURES, "label.horizon=20") as source:
        dataset = prepared.prepare(source)
    (fold,), (period,) = dataset.folds, dataset.periods
    assert set(source.day[fold.test]) == {1} and set(source.day[fold.validation]) == {0}
    assert dataset.labels.labelled[period.validation].all()
    assert dataset.labels.known_ns[fold.validation].max() <= source.ts[fold.test].min()


@pytest.mark.parametrize(
    ("study", "settings"),
    [
        ("imbalance", {"backtest.threshold": 0, "backtest.hold_ms": 0, "backtest.latency_ms": 1500}),
        ("market-making", {"backtest.half_spread": 0.5, "backtest.signal_weight": 1, "samples.clock": "time"}),
    ],
)
def test_scores_fills_and_orders_run_on(shared, study, settings):
    (lab, data), results = shared, []
    settings = settings | {"only": "logistic", "features.window": 5, "backtest.fee_bps": 0.1}
    for name, cut in (("across", MIDNIGHT), ("within", NOON)):
        start = {"split.test_start": str(cut - timedelta(minutes=3))}
        results.append(lab.run(study, settings | start, data=data[name]))

    def tables(name, order):
        """Both runs' on one clock, without what counts within a date."""
        found = [pl.read_parquet(result.run.table(name)) for result in results]
        found[0] = found[0].with_columns(pl.selectors.datetime() - SHIFT)
        return [
            own.drop("run", "date", "seq", "order_id", strict=False).sort(order, maintain_order=True) for own in found
        ]

    assert_frame_equal(*tables("predictions", ["symbol", "ts"]), abs_tol=1e-5)
    fills = [own.filter(strategy="logistic") for own in tables("fills", ["symbol", "ts"])]
    assert_frame_equal(*fills)
    assert (fills[0]["ts"] < NOON).any() and (fills[0]["ts"] > NOON).any()
    (across, within) = (result.summary["backtests"]["logistic"]["net"] for result in results)
    assert across["pnl_parts"] == pytest.approx(within["pnl_parts"])
    rows = lab.pool(data["across"])
    rows = pl.concat(rows.scan(part).select("symbol", "date", "seq", met_ts="ts") for part in rows.parts).collect()
    met = results[0].trades().filter(strategy="logistic").join(rows, ["symbol", "date", "seq"], how="left")
    assert (met["ts"] - met["met_ts"]).is_between(timedelta(0), timedelta(seconds=10)).all(ignore_nulls=False)
    pool = lab.pool(data["across"])
    stream = lab.stream(results[0], foresee=pool, **start_of(results[0], "logistic"))
    assert_as_backtest(played(stream, batches(book_rows(pool), 0, 3000)), results[0], "logistic")
    if study == "market-making":
        orders = tables("orders", ["strategy", "symbol", "sent_ts"])
        assert_frame_equal(*orders)
        assert orders[0].filter(pl.col("live_ts") < NOON, pl.col("end_ts") > NOON + timedelta(seconds=0.1)).height
