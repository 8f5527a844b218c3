import pickle
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from lobtui import api
from lobtui.audit import ledger
from lobtui.data import catalog, timeseries
from lobtui.data.simulate import Market, write_days
from lobtui.errors import InputError
from lobtui.jobs import process
from lobtui.streaming import bars
from tests.helpers import spawn_inline
from tests.streaming.support import assert_as_backtest, batches, book_rows, gathered, played, start_of

QUICK = {"only": "logistic", "features.window": 5, "split.test": 0.5, "models.logistic.max_rows": 1000}
QUOTE = {"backtest.strategy": "quote", "backtest.half_spread": 0.5, "backtest.inventory_skew": 0.1}
BOOK_STUDIES = {
    "threshold": {"backtest.threshold": 0.1, "backtest.hold_ms": 2000, "backtest.latency_ms": 300},
    "quote": QUOTE | {"backtest.signal_weight": 0.3, "backtest.latency_jitter": 0.5, "backtest.quote_levels": 2},
    "passive": {"backtest.strategy": "long_short", "backtest.execution": "passive", "samples.clock": "time"}
    | {"samples.interval_ms": 500, "samples.trim_minutes": 0.2},
    "schedule": {"backtest.strategy": "schedule", "backtest.parent_ms": 20_000}
    | {"backtest.cross_above": 1, "backtest.wait_below": -1},
}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """A workspace with four short simulated days of two symbols, and its runs by name, each made when first wanted."""
    folder = tmp_path_factory.mktemp("streams")
    write_days(folder / "data", Market("planted", minutes=2, levels=3, seed=2), ["AAA", "BBB"], date(2024, 1, 2), 4)
    lab, made = api.open(folder), {}
    lab.import_data(folder / "data")

    def run(name):
        if name not in made:
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(process, "spawn", spawn_inline)
                made[name] = lab.run("imbalance", QUICK | BOOK_STUDIES[name])
        return made[name]

    return lab, run


def last_days(lab):
    return book_rows(lab.pool()).filter(pl.col("date") >= date(2024, 1, 4))


def one_day(lab):
    return last_days(lab).filter(symbol="AAA", date=date(2024, 1, 4))


@pytest.mark.parametrize(("seed", "name"), list(enumerate(BOOK_STUDIES)))
def test_it_gives_the_backtests_scores_fills_and_orders_whatever_the_batches(shared, seed, name):
    lab, result = shared[0], shared[1](name)
    stream = lab.stream(result, foresee=lab.pool(), **start_of(result, "logistic"))
    found = played(stream, batches(last_days(lab), seed, 400))
    assert assert_as_backtest(found, result, "logistic")[1] > 10
    assert found["features"].columns[4:] == stream.features and len(found["features"]) == len(found["predictions"])
    if name != "schedule":
        assert found["accounts"]["profit"].sum() == pytest.approx(result.summary["backtests"]["logistic"]["net"]["pnl"])


@pytest.mark.parametrize("name", ["threshold", "quote", "schedule"])
def test_an_export_with_no_foresight_differs_only_at_the_close(shared, lab, tmp_path, name):
    origin, result = shared[0], shared[1](name)
    origin.export_model(result, tmp_path / "exported")
    rows = one_day(origin)
    found = played(lab.stream(tmp_path / "exported"), [rows.drop("seq", "local_time")])
    early = pl.col("ts") < rows["ts"][-1] - timedelta(seconds=30)
    expected = result.trades().filter(early, symbol="AAA", strategy="logistic").drop("run")
    assert len(expected) > 3
    assert_frame_equal(found["fills"].filter(early), expected, check_row_order=False)
    assert found["accounts"]["position"].to_list() == [0]


def just_after_a_fill(lab, result, rows):
    """A row that starts a timestamp, while the position is that of the first fill."""
    return rows["ts"].search_sorted(lab.stream(result).push(rows).fills["ts"][0] + timedelta(microseconds=1))


def test_a_gap_cancels_every_order_keeps_the_position_and_starts_the_features_again(shared):
    lab, result = shared[0], shared[1]("quote")
    rows, stream = one_day(lab), lab.stream(result)
    half = just_after_a_fill(lab, result, rows)
    stream.rehearse(rows)  # which leaves no trace
    before, gap = stream.push(rows[:half], complete=True), stream.gap("AAA")
    assert len(before.resting) and gap.resting.is_empty() and gap.fills.is_empty()
    assert gap.accounts["position"].item() == before.accounts["position"].item() != 0
    after = gathered([stream.push(rows[half:]), stream.close()])
    assert_frame_equal(after["predictions"], played(lab.stream(result), [rows[half:]])["predictions"])
    cut = after["orders"].filter(pl.col("order_id").is_in(before.resting["order_id"].implode()))
    assert cut["status"].to_list() == ["cancelled"] * len(before.resting)
    assert (cut["end_ts"] == rows["ts"][half - 1 : half]).all()


def test_a_position_that_a_gap_leaves_is_written_off_at_the_worst_price_last_shown(shared):
    lab, result = shared[0], shared[1]("quote")
    rows, stream = one_day(lab), lab.stream(result)
    rows = rows[: just_after_a_fill(lab, result, rows)]
    stream.push(rows)
    position = stream.gap("AAA").accounts["position"].item()
    assert stream.close().fills.select("quantity", "price").rows() == [
        (-position, rows["bid_px_3" if position > 0 else "ask_px_3"][-1])
    ]
    with pytest.raises(InputError, match="closed"):
        stream.push(rows)


def test_memory_does_not_grow_with_time(shared):
    lab, result = shared[0], shared[1]("quote")
    rows, stream, sizes = one_day(lab), lab.stream(result), []
    span = rows["ts"][-1] - rows["ts"][0] + timedelta(seconds=1)
    for k in range(40):
        stream.push(rows.with_columns(pl.col("ts") + k * span, pl.col("order_id") + k * 10**7))
        follower = stream._followers["AAA"]
        held = [vars(follower._segment[1]), follower._joins, follower._trader._session.orders]
        sizes.append(len(pickle.dumps(held)))
    assert max(sizes[20:]) < 1.1 * max(sizes[:20]) and follower._trader._session._state.orders.size < 5000


def test_bad_rows_are_refused_and_change_nothing(shared):
    lab, result = shared[0], shared[1]("threshold")
    rows, stream = one_day(lab), lab.stream(result)
    first, rest = stream.push(rows[:500]), rows[500:]
    faults = {
        "out of order": rows[:10],
        "rows of AAA are out of order": pl.concat([rest.with_columns(symbol=pl.lit("BBB")), rest.reverse()]),
        "lack mid, spread": rest.drop("mid", "spread"),
        "2 book levels, and the model was fitted on 3": rest.drop("^.*_3$"),
        "price holds String": rest.cast({"price": pl.String}),
        "no ts": rest.with_columns(ts=pl.when(pl.col("seq") % 2 == 0).then("ts")),
        "its ts is 'noon'": rest.row(0, named=True) | {"ts": "noon"},
        "not list": [],
    }
    for message, pushed in faults.items():
        with pytest.raises(InputError, match=message):
            stream.push(pushed)
    found = gathered([first, stream.push(rest), stream.close()])
    for name, expected in played(lab.stream(result), [rows]).items():
        assert_frame_equal(found[name], expected)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('sql = ""', 'sql = "SELECT symbol, date, seq, mid FROM book"', "features.sql cannot stream"),
        ('"last_move",\n]', '"last_move",\n"mine",\n]', "group mine cannot stream.*look_back"),
    ],
)
def test_what_cannot_stream_is_refused_by_name(shared, lab, tmp_path, old, new, message):
    shared[0].export_model(shared[1]("threshold"), folder := tmp_path / "exported")
    api.feature("mine")(lambda book: {"mine": book.at(pl.col("mid"))})
    text = (folder / "study.toml").read_text()
    assert old in text
    (folder / "study.toml").write_text(text.replace(old, new, 1))
    with pytest.raises(InputError, match=message):
        lab.stream(folder)


def test_a_folder_from_an_earlier_release_and_a_symbol_with_no_quotes_are_refused(shared, lab, tmp_path):
    shared[0].export_model(shared[1]("quote"), folder := tmp_path / "exported")
    with pytest.raises(InputError, match="CCC cannot stream"):
        lab.stream(folder).push(one_day(shared[0]).with_columns(symbol=pl.lit("CCC")))
    lab.stream(folder).push(one_day(shared[0]))
    assert ledger.seen(lab.workspace, {"AAA ": [0, ledger.END_OF_TIME]}) == 1
    (folder / "plan.json").unlink()
    with pytest.raises(InputError, match="Export the run again"):
        lab.stream(folder)


def test_bars_give_the_backtests_scores_and_fills(lab, coins):
    groups = (
        "returns,averages,macd,oscillators,trend,money_flow,volatility,calendar"  # among them, all that never forget
    )
    settings = {"only": "nlinear,ridge", "features.window": 12, "features.groups": groups, "split.test": 0.1}
    result = lab.run("crypto-forecast", settings | {"backtest.threshold": 1, "backtest.hold_ms": 0}, data=coins)
    pool = catalog.requested(lab.workspace, result.run.request().parts)
    rows = timeseries.bars(pool).sort("ts", maintain_order=True)
    warm = 2 * (bars.KEPT_BARS + 150)
    for model, pushed in {"nlinear": [rows[warm:]], "ridge": batches(rows[warm:], 3, 600)}.items():
        stream = lab.stream(result, model, foresee=pool, **start_of(result, model))
        assert assert_as_backtest(played(stream, [rows[:warm], *pushed]), result, model)[1] > 10
    stream = lab.stream(result, "ridge")
    with pytest.raises(InputError, match="bars of 1h, and these are of 1m"):
        stream.push(rows.with_columns(interval=pl.lit("1m")))
    held = stream.push(rows[:400]).accounts["position"]
    assert np.allclose(stream.close().fills.sort("symbol")["quantity"], -held.filter(held != 0)) and held.abs().sum()
    with pytest.raises(InputError, match="group forecast cannot stream"):
        bars.kept_bars(["returns", "forecast"])


def test_a_real_day_gives_the_backtests_scores_and_fills(lab, real_data):
    lab.import_data(real_data / "lobster" / "LOBSTER_SampleFile_AMZN_2012-06-21_5.zip")
    settings = {"only": "logistic", "data.hours": ["15:00:00", "16:00:00"], "backtest.signal_weight": 1}
    result = lab.run("market-making", QUOTE | settings)
    stream = lab.stream(result, foresee=lab.pool(), **start_of(result, "logistic"))
    assert assert_as_backtest(played(stream, batches(book_rows(lab.pool()), 0, 50_000)), result, "logistic")[1] > 10
